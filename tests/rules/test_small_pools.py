"""A promise is about one graph's unlabelled nodes, so it must hold for a few hundred of them as for many."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit

from nodecwr.core.types import Scores
from nodecwr.rules import CertifiedRule, RiskRule
from nodecwr.rules.p_values import finite_pool_p_value
from nodecwr.rules.recall import certify_recall
from nodecwr.rules.rule import Evidence

DELTA = 0.1
RULES = {
    "risk": RiskRule(risk=0.05),
    "recall": CertifiedRule(positive=1, recall=0.9),
    "precision": CertifiedRule(positive=1, precision=0.8),
}


def draw(count, rng):
    """Return calibrated scores of two classes, and labels of which about a fifth are positive."""
    odds = rng.normal(-2.5, 2.5, count)
    return Scores(np.column_stack([np.zeros(count), odds])), (rng.random(count) < expit(odds)).astype(int)


def outcome(aim, decisions, labels):
    """Return whether the promise is broken on these nodes, and the share of them that is settled."""
    answers = np.where(decisions.accepted, decisions.best_guess, -1)
    if aim == "risk":
        broken = 20 * (decisions.accepted & (answers != labels)).sum() > decisions.accepted.sum()
    elif aim == "recall":
        broken = 10 * (answers[labels == 1] == 0).sum() > labels.sum()
    else:
        broken = 5 * (labels[answers == 1] == 0).sum() > (answers == 1).sum()
    return broken, decisions.accepted.mean()


@pytest.mark.parametrize("pool_size", [300, 2000])
@pytest.mark.parametrize("aim", RULES)
def test_a_promise_breaks_in_at_most_delta_of_the_draws(aim, pool_size):
    rule, rng = RULES[aim], np.random.default_rng(0)
    val, outcomes = draw(500, rng), []
    for _ in range(100):
        pool, labels = draw(pool_size, rng)
        threshold = rule.calibrate(Evidence(val, draw(2500, rng), pool=pool))
        decisions = rule.decide(pool, threshold)
        # The labels are drawn again and again, since the threshold has not seen them.
        for _ in range(20):
            labels = (rng.random(pool_size) < expit(pool.logits[:, 1])).astype(int)
            outcomes.append(outcome(aim, decisions, labels))
    broken, settled = np.mean(outcomes, axis=0)
    assert broken <= DELTA and settled > 0.03


@pytest.mark.parametrize("aim", RULES)
def test_a_large_pool_loses_next_to_no_coverage(aim):
    rule, rng = RULES[aim], np.random.default_rng(0)
    val, (pool, _) = draw(1000, rng), draw(200_000, rng)
    losses = []
    for _ in range(5):
        calibration = draw(2500, rng)
        endless, finite = (rule.calibrate(Evidence(val, calibration, pool=nodes)) for nodes in (None, pool))
        sample = pool[:20_000]
        losses.append(rule.decide(sample, endless).accepted.mean() - rule.decide(sample, finite).accepted.mean())
    assert np.mean(losses) < 0.01


@given(st.integers(1, 300), st.floats(0, 0.2), st.integers(1, 300), st.integers(1, 40))
def test_the_finite_test_is_fishers_exact_test(answered, rate, pool_answered, percent):
    errors, pool_errors = int(rate * answered), percent * pool_answered // 100 + 1
    table = [[errors, answered - errors], [pool_errors, pool_answered - pool_errors]]
    expected = stats.fisher_exact(table, alternative="less").pvalue
    assert finite_pool_p_value(errors, answered, pool_answered, percent / 100) == pytest.approx(expected)


@given(st.integers(20, 300), st.integers(1, 600), st.sampled_from([70, 85, 90, 93]))
def test_a_recall_holds_for_every_likely_number_of_positives_in_the_pool(positives, pool_size, percent):
    is_positive = np.arange(4 * positives) < positives
    _, certificate = certify_recall(np.arange(4.0 * positives), is_positive, percent / 100, DELTA, pool_size)
    assert certificate.certified == (positives >= certificate.positives_needed)
    if certificate.certified:
        counts = np.arange(max(stats.binom.ppf(0.001, pool_size, 0.25), 1), pool_size + 1)
        # The pool's positives below the (k + 1)th lowest of n others are beta-binomial.
        missed = stats.betabinom(counts, certificate.missed + 1, positives - certificate.missed)
        assert missed.sf((100 - percent) * counts // 100).max() <= DELTA


def test_a_pool_that_is_too_small_is_named_as_the_cause():
    _, certificate = certify_recall(np.arange(300.0), np.arange(300) < 30, 0.9, DELTA, pool_size=100)
    assert not certificate.certified and "among 100 a few unlucky ones" in certificate.describe()
