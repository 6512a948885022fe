"""The rules for one class, on scores whose true probabilities, recall and precision are known by formula."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit, logit, softmax

from nodecwr.core.types import Scores
from nodecwr.rules import CertifiedRule, ChowRule, CostsRule
from nodecwr.rules.recall import certify_recall
from nodecwr.rules.rule import Evidence, Threshold
from tests.rules.simulated import simulated

GAP, RATE = 3.0, 0.05


def as_scores(x):
    """Miscalibrated on purpose, in both scale and offset."""
    return Scores(np.column_stack([np.zeros(len(x)), 0.7 * x - 1]))


def drawn(count, seed, rate=RATE):
    """x is N(0, 1) for a negative and N(GAP, 1) for a positive."""
    rng = np.random.default_rng(seed)
    labels = (rng.random(count) < rate).astype(int)
    return as_scores(rng.normal(GAP * labels)), labels


@given(st.floats(0.01, 1), st.floats(0.1, 100), st.integers(0, 3))
def test_each_node_gets_its_cheapest_action(cost, miss_cost, positive):
    scores, _ = simulated(300, classes=4)
    decisions = CostsRule(cost=cost, miss_cost=miss_cost, positive=positive).decide(scores, Threshold(temperature=1))
    matrix = 1 - np.eye(4)
    matrix[positive] *= miss_cost
    expected = softmax(scores.logits.astype(float), axis=1) @ matrix
    paid = np.where(decisions.accepted, expected[np.arange(300), decisions.best_guess], cost)
    np.testing.assert_allclose(paid, np.minimum(expected.min(axis=1), cost), atol=1e-9)
    np.testing.assert_allclose(decisions.confidence, decisions.probabilities[range(300), decisions.best_guess], 1e-5)


@pytest.mark.parametrize(("labelled_rate", "base_rate"), [(RATE, None), (0.4, RATE)])
def test_probabilities_are_those_of_the_nodes_to_decide_on(labelled_rate, base_rate):
    rule, x = ChowRule(cost=0.3, positive=1, base_rate=base_rate), np.linspace(-1, 5, 50)
    threshold = rule.calibrate(Evidence(drawn(20_000, 0, labelled_rate)))
    true = expit(GAP * x - GAP**2 / 2 + logit(RATE))
    np.testing.assert_allclose(rule.decide(as_scores(x), threshold).probabilities[:, 1], true, atol=0.04)


@pytest.mark.parametrize("aims", [{"recall": 0.9}, {"precision": 0.7}, {"recall": 0.9, "precision": 0.7}])
def test_the_promises_hold_over_redraws_and_leave_little_for_a_person(aims):
    rule, val, x = CertifiedRule(positive=1, **aims), drawn(2000, 0), np.linspace(-4, 8, 2001)
    broken, recalls, found = 0, [], []
    for seed in range(1, 201):
        threshold = rule.calibrate(Evidence(val, drawn(2000, seed)))
        decisions = rule.decide(as_scores(x), threshold)
        flagged, cleared = (decisions.accepted & (decisions.best_guess == label) for label in (1, 0))
        assert ("precision" in aims or not flagged.any()) and ("recall" in aims or not cleared.any())
        assert {one.delta for one in threshold.certificates} == {0.1 / len(aims)}
        recalls.append(stats.norm.sf(x[cleared].max(initial=-np.inf), GAP))
        right, wrong = stats.norm.sf(x[flagged].min(initial=np.inf), [GAP, 0]) * [RATE, 1 - RATE]
        found.append(right / RATE)
        broken += recalls[-1] < 0.9 or right < 0.7 * (right + wrong)
    assert broken <= stats.binom.ppf(0.99, 200, 0.1)
    assert "recall" not in aims or np.mean(recalls) < 0.96
    assert "precision" not in aims or np.mean(found) > 0.75  # 0.86 with every label known


@given(st.integers(0, 200), st.floats(0.5, 0.99), st.floats(0.01, 0.3))
def test_a_recall_misses_as_many_positives_as_the_binomial_tail_allows(count, recall, delta):
    _, certificate = certify_recall(np.arange(count, dtype=float), np.ones(count, bool), recall, delta)
    assert certificate.certified == (count >= certificate.positives_needed)
    if certificate.certified:
        assert stats.binom.cdf(certificate.missed, count, 1 - recall) <= delta
        assert stats.binom.cdf(certificate.missed + 1, count, 1 - recall) > delta


@pytest.mark.parametrize("count", [1, 100])
def test_too_few_positives_settle_nothing_and_say_how_many_it_takes(count):
    rule = CertifiedRule(positive=1, recall=0.9, precision=0.9)
    threshold = rule.calibrate(Evidence(drawn(count, 0), drawn(count, 1)))
    assert not rule.decide(drawn(1000, 2)[0], threshold).accepted.any()
    assert "Cannot certify a recall of 90%" in threshold.recall.describe()
    assert "needs 29 positives" in threshold.recall.describe() and "29 positives" in threshold.precision.describe()
    assert Threshold.model_validate_json(threshold.model_dump_json()) == threshold
