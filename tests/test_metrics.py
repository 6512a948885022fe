import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import average_precision_score, brier_score_loss, f1_score, roc_auc_score

from nodecwr.metrics import (
    mean_interval,
    probability_metrics,
    proportion_interval,
    risk_coverage_curve,
    selective_metrics,
)

tied_nodes = st.lists(st.tuples(st.booleans(), st.integers(-3, 3)), min_size=2, max_size=40)


def metrics_of(nodes):
    correct, score = map(np.array, zip(*nodes, strict=True))
    return selective_metrics(correct, np.ones_like(correct), score.astype(float), None)


def test_a_worked_example():
    correct, score = np.array([True, False, True, True, False]), np.array([5.0, 4, 3, 2, 1])
    assert selective_metrics(correct, score >= 3, score, cost=0.25) == pytest.approx(
        {
            "accuracy": 2 / 3,
            "coverage": 0.6,
            "risk": (1 + 2 * 0.25) / 5,
            "aurc": (0 + 1 / 2 + 1 / 3 + 1 / 4 + 2 / 5) / 5,
            "augrc": (0 + 0.5 + 1 + 1 + 1.5) / 25,
        }
    )


def test_what_is_undefined_is_missing():
    correct, score = np.array([True, False]), np.array([1.0, 0.0])
    silent = selective_metrics(correct, score > 5, score, cost=0.3)
    assert np.isnan(silent["accuracy"]) and (silent["coverage"], silent["risk"]) == (0, 0.3)
    assert np.isnan(selective_metrics(correct, correct, score, cost=None)["risk"])
    assert np.isnan(list(selective_metrics(correct[:0], correct[:0], score[:0], 0.3).values())).all()


def test_tied_nodes_enter_the_curve_together():
    curve = risk_coverage_curve(np.array([True, False, True, False]), np.array([2.0, 2, 1, 2]))
    np.testing.assert_allclose(curve, [[2, 1], [0.75, 1], [2 / 3, 0.5]])


@given(tied_nodes)
def test_augrc_follows_from_auroc(nodes):
    correct, score = zip(*nodes, strict=True)
    error = 1 - np.mean(correct)
    assume(0 < error < 1)
    expected = (1 - roc_auc_score(correct, score)) * error * (1 - error) + error**2 / 2
    assert metrics_of(nodes)["augrc"] == pytest.approx(expected)


@given(tied_nodes)
def test_aurc_is_the_mean_error_at_each_nodes_own_threshold(nodes):
    errors = [np.mean([not right for right, other in nodes if other >= score]) for _, score in nodes]
    assert metrics_of(nodes)["aurc"] == metrics_of(nodes[::-1])["aurc"] == pytest.approx(np.mean(errors))


@pytest.mark.parametrize(("count", "total"), [(0, 10), (3, 10), (10, 10), (812, 1000)])
def test_proportion_interval_is_clopper_pearson(count, total):
    expected = (count / total, *stats.binomtest(count, total).proportion_ci(0.95))
    assert proportion_interval(count, total) == pytest.approx(expected)


def test_mean_interval_is_students_and_skips_missing_values():
    values = [0.3, 0.1, 0.4, 0.15]
    expected = (np.mean(values), *stats.ttest_1samp(values, 0).confidence_interval())
    assert mean_interval([*values, np.nan]) == pytest.approx(expected)
    assert mean_interval([0.3]) == pytest.approx((0.3, np.nan, np.nan), nan_ok=True)


@given(st.integers(0, 1000), st.integers(2, 5), st.integers(1, 60), st.integers(0, 1))
def test_the_metrics_of_probabilities_agree_with_scikit_learn_and_the_formula(seed, classes, nodes, positive):
    rng = np.random.default_rng(seed)
    p = rng.dirichlet(np.ones(classes), 8)[rng.integers(8, size=nodes)]  # with ties
    labels = rng.integers(classes, size=nodes)
    top, right = p.max(1), p.argmax(1) == labels
    bins = [(low / 15 < top) & (top <= (low + 1) / 15) for low in range(15)]
    has_ap = classes == 2 and positive in labels
    has_roc = classes == 2 and len(set(labels)) == 2
    assert probability_metrics(p, labels, positive) == pytest.approx(
        {
            "ece": sum(rows.mean() * abs(top[rows].mean() - right[rows].mean()) for rows in bins if rows.any()),
            "brier": brier_score_loss(labels, p, labels=range(classes), scale_by_half=False),
            "macro_f1": f1_score(labels, p.argmax(1), average="macro"),
            "ap": average_precision_score(labels == positive, p[:, positive]) if has_ap else np.nan,
            "roc_auc": roc_auc_score(labels == positive, p[:, positive]) if has_roc else np.nan,
        },
        nan_ok=True,
    )


def test_no_nodes_have_no_metrics_of_probabilities():
    assert np.isnan(list(probability_metrics(np.zeros((0, 2)), np.zeros(0, int)).values())).all()
