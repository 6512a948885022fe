import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from nodecwr.metrics import zero_d_one_risk
from nodecwr.reporting.paired import Outcomes, PairedDifference


def outcomes(correct, score=None, cut=-np.inf, tested=None):
    tested = np.ones_like(correct) if tested is None else tested
    score = np.where(tested, 0.0 if score is None else score, -np.inf)
    return Outcomes(tested, correct & tested, tested & (score >= cut), score)


def random_outcomes(random, cut=0.0, shape=(6, 80)):
    return outcomes(random.random(shape) < 0.7, random.normal(size=shape), cut)


def test_the_interval_over_seeds_is_scipys_paired_t():
    random = np.random.default_rng(0)
    pair = random_outcomes(random), random_outcomes(random, cut=0.5)
    risks = [[zero_d_one_risk(*seed, 0.3) for seed in zip(o.correct, o.accepted, strict=True)] for o in pair]
    _, low, high = PairedDifference.in_risk(*pair, 0.3).over_seeds()
    assert (low, high) == pytest.approx(stats.ttest_rel(*risks).confidence_interval())


def test_identical_seeds_leave_the_interval_over_nodes():
    first, second = np.random.default_rng(1).random((2, 1, 2000)) < 0.8
    difference = PairedDifference.in_accuracy(outcomes(first.repeat(5, axis=0)), outcomes(second.repeat(5, axis=0)))
    expected = stats.ttest_rel(first[0] * 1.0, second[0] * 1.0).confidence_interval()
    assert difference.over_seeds_and_nodes()[1:] == pytest.approx(expected, abs=1e-4)
    assert difference.over_seeds().low == pytest.approx(difference.over_seeds().high)


def test_seeds_with_their_own_test_nodes_share_no_luck():
    tested = np.eye(4, dtype=bool).repeat(50, axis=1)
    first, second = (outcomes(side, tested=tested) for side in np.random.default_rng(2).random((2, 4, 200)) < 0.7)
    difference = PairedDifference.in_accuracy(first, second)
    assert difference.over_seeds_and_nodes() == pytest.approx(difference.over_seeds())


@pytest.mark.parametrize("metric", ["risk", "accuracy"])
def test_equal_methods_are_seldom_told_apart(metric):
    """Each method has its other luck with each node and each seed, and neither is better."""
    random, shape, draws = np.random.default_rng(3), (10, 300), 1000
    errors = np.zeros(2)
    for _ in range(draws):
        margins = [random.normal(size=300) + 0.05 * random.normal(size=(10, 1)) for _ in range(2)]
        first, second = (
            outcomes(margin + 0.3 * random.normal(size=shape) > -0.5, margin + random.normal(size=300), cut=-0.5)
            for margin in margins
        )
        if metric == "risk":
            difference = PairedDifference.in_risk(first, second, 0.3)
        else:
            difference = PairedDifference.in_accuracy(first, second)
        errors += [
            not low <= 0 <= high for _, low, high in (difference.over_seeds(), difference.over_seeds_and_nodes())
        ]
    seeds_only, seeds_and_nodes = errors / draws
    assert seeds_only > 0.2
    assert 0.01 < seeds_and_nodes < 0.075


@given(seed=st.integers(0, 1000), cut=st.floats(-3, 3))
def test_matching_answers_as_many_nodes_and_the_surest(seed, cut):
    random = np.random.default_rng(seed)
    target, other = random_outcomes(random, cut), random_outcomes(random)
    matched = other.matched_to(target)
    assert (matched.accepted.sum(axis=1) == target.accepted.sum(axis=1)).all()
    for score, accepted in zip(other.score, matched.accepted, strict=True):
        assert score[accepted].min(initial=np.inf) > score[~accepted].max(initial=-np.inf)


def test_seeds_pair_only_on_the_same_test_nodes():
    correct, tested = np.ones((2, 3, 10), dtype=bool)
    tested[1, 0] = False
    difference = PairedDifference.in_risk(outcomes(correct), outcomes(correct, tested=tested), 0.5)
    assert difference.paired.tolist() == [True, False, True]
