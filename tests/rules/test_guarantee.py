import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from nodecwr.rules import ChowRule, RiskRule
from nodecwr.rules.guarantee import certify_risk
from nodecwr.rules.rule import Evidence
from tests.rules.simulated import simulated


@pytest.mark.parametrize("sure_but_wrong", [0, 0.12])
def test_the_promise_holds_over_redraws_even_where_confidence_misleads(sure_but_wrong):
    rule, rng = RiskRule(risk=0.1, delta=0.1), np.random.default_rng(0)
    validation, (scores, labels) = simulated(250, spread=5), simulated(20_000, seed=1, spread=5)
    ranked = rule.decide(scores, ChowRule(cost=1).calibrate(Evidence(validation)))
    labels = np.where((ranked.confidence > 0.9) & (rng.random(len(labels)) < sure_but_wrong), -1, labels)
    wrong = ranked.best_guess != labels

    broken, coverages = 0, []
    for _ in range(200):
        drawn = rng.choice(len(labels), 500, replace=False)
        accepted = ranked.score >= rule.calibrate(Evidence(validation, (scores[drawn], labels[drawn]))).cut
        broken += wrong[accepted].sum() > 0.1 * accepted.sum()
        coverages.append(accepted.mean())
    assert broken <= stats.binom.ppf(0.99, 200, 0.1)
    if not sure_but_wrong:
        in_order = wrong[np.argsort(-ranked.score)]
        best_possible = np.mean(np.cumsum(in_order) <= 0.1 * np.arange(1, len(wrong) + 1))
        assert np.mean(coverages) > 0.8 * best_possible


@pytest.mark.parametrize(("count", "certified"), [(44, False), (45, True)])
def test_five_percent_takes_45_right_answers(count, certified):
    _, certificate = certify_risk(np.array([0.0]), np.ones(count), np.zeros(count, bool), risk=0.05, delta=0.1)
    assert certificate.certified == certified


@given(st.integers(0, 300), st.floats(0, 0.3), st.floats(0.01, 0.5), st.floats(0.01, 0.4))
def test_a_threshold_passes_by_the_binomial_tail(answered, rate, risk, delta):
    errors, rows = int(rate * answered), np.arange(400)
    _, certificate = certify_risk(np.array([0.5]), 1.0 * (rows < answered), rows < errors, risk, delta)
    assert certificate.certified == (stats.binom.cdf(errors, answered, risk) <= delta)


def test_testing_stops_at_the_first_failure():
    score = np.repeat([3.0, 2, 1], [100, 20, 2000])
    cut, certificate = certify_risk(np.array([3.0, 2, 1]), score, score == 2, risk=0.1, delta=0.1)
    assert (cut, certificate.accepted, certificate.errors) == (3, 100, 0)
    assert "With 90% confidence, at most 10% of the answers are wrong" in certificate.describe()


def test_too_few_labels_reject_every_node_and_say_what_would_do():
    validation, calibration = simulated(200, spread=8), simulated(60, seed=1, spread=8)
    threshold = RiskRule(risk=0.03).calibrate(Evidence(validation, calibration))
    certificate = threshold.certificate
    assert not certificate.certified and not RiskRule(risk=0.03).decide(validation[0], threshold).accepted.any()
    assert "Cannot certify an error rate of 3%" in certificate.describe()

    looser = RiskRule(risk=certificate.certifiable_risk).calibrate(Evidence(validation, calibration))
    more = simulated(2 * certificate.labels_needed, seed=2, spread=8)
    assert looser.certificate.certified
    assert RiskRule(risk=0.03).calibrate(Evidence(validation, more)).certificate.certified


def test_a_model_that_is_wrong_too_often_is_not_told_to_find_more_labels():
    threshold = RiskRule(risk=0.05).calibrate(Evidence(simulated(300, spread=0.1), simulated(300, 1, 1, spread=0.1)))
    assert threshold.certificate.labels_needed is None
    assert "wrong too often" in threshold.certificate.describe()


def test_one_node_each_is_a_result_and_not_a_crash():
    assert not RiskRule(risk=0.2).calibrate(Evidence(simulated(1), simulated(1, seed=1))).certificate.certified
