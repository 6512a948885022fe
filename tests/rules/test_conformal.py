"""Prediction sets, against their formulas and by simulation."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mapie.classification import SplitConformalClassifier
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin

from nodecwr.core.types import Scores
from nodecwr.rules import ConformalRule
from nodecwr.rules.conformal import aps, diffuse
from nodecwr.rules.rule import Evidence
from tests.rules.simulated import simulated


@pytest.mark.parametrize("set_score", ["lac", "aps", "daps"])
@pytest.mark.parametrize("count", [19, 200])
def test_sets_hold_the_true_class_as_often_as_promised_though_the_model_is_overconfident(set_score, count):
    rule, rng = ConformalRule(alpha=0.1, set_score=set_score), np.random.default_rng(0)
    scores, labels = simulated(600, temperature=3)
    scores, coverages = Scores(scores.logits).with_edges(rng.integers(600, size=(2, 2000))), []
    for _ in range(300):
        val, calibration, test = np.split(rng.permutation(600), [50, 50 + count])
        threshold = rule.calibrate(Evidence((scores[val], labels[val]), (scores[calibration], labels[calibration])))
        decisions = rule.decide(scores[test], threshold)
        coverages.append(decisions.sets[np.arange(len(test)), labels[test]].mean())
    np.testing.assert_array_equal(decisions.accepted, decisions.sets.sum(axis=1) == 1)
    assert decisions.sets[decisions.accepted, decisions.best_guess[decisions.accepted]].all()
    exact = np.ceil((count + 1) * 0.9 - 1e-9) / (count + 1)
    assert np.mean(coverages) == pytest.approx(exact, abs=3 * np.std(coverages) / 300**0.5)


@given(st.integers(0, 1000), st.integers(2, 6))
def test_aps_and_daps_follow_their_formulas(seed, classes):
    rng = np.random.default_rng(seed)
    probabilities, uniform = softmax(rng.normal(size=(12, classes)), axis=1), rng.random(12)
    expected = np.array(
        [[p[p >= own].sum() - u * own for own in p] for p, u in zip(probabilities, uniform, strict=True)]
    )
    np.testing.assert_allclose(aps(probabilities, uniform), expected)

    senders, receivers = edge_index = rng.integers(12, size=(2, 20))
    for node, diffused in enumerate(diffuse(expected, edge_index)):
        neighbours = list(set(senders[receivers == node]) - {node}) or [node]
        np.testing.assert_allclose(diffused, (expected[node] + expected[neighbours].mean(axis=0)) / 2)


def test_too_few_calibration_nodes_give_every_class_and_sets_may_be_empty():
    val, (scores, _) = simulated(100), simulated(500, seed=2)
    few = ConformalRule(alpha=0.1)
    assert few.decide(scores, few.calibrate(Evidence(val, simulated(8, seed=1)))).sets.all()
    loose = ConformalRule(alpha=0.6)
    assert not loose.decide(scores, loose.calibrate(Evidence(val, simulated(300, seed=1)))).sets.any(axis=1).all()


class GivenProbabilities(ClassifierMixin, BaseEstimator):
    """This is a fitted classifier for MAPIE, whose input is its output."""

    def fit(self, x, y):
        self.classes_ = np.arange(x.shape[1])
        self.n_features_in_ = x.shape[1]
        return self

    def predict_proba(self, x):
        return np.asarray(x)

    def predict(self, x):
        return np.argmax(x, axis=1)


@pytest.mark.parametrize(("set_score", "tolerance"), [("lac", 0.002), ("aps", 0.04)])
def test_coverage_and_size_are_mapies_on_the_same_probabilities(set_score, tolerance):
    rule, calibration, (scores, labels) = ConformalRule(set_score=set_score), simulated(3000, seed=1), simulated(5000)
    threshold = rule.calibrate(Evidence(simulated(300, seed=2), calibration))
    ours = rule.decide(scores, threshold).sets

    of_calibration, of_test = (softmax(rule.calibrated(part, threshold), axis=1) for part in (calibration[0], scores))
    estimator = GivenProbabilities().fit(of_calibration, None)
    mapie = SplitConformalClassifier(estimator, confidence_level=0.9, conformity_score=set_score, random_state=0)
    mapie.conformalize(of_calibration, calibration[1])
    theirs = mapie.predict_set(of_test, conformity_score_params={"include_last_label": "randomized"})[1][:, :, 0]
    rows = np.arange(len(labels))
    assert ours[rows, labels].mean() == pytest.approx(theirs[rows, labels].mean(), abs=tolerance / 2)
    assert ours.sum(axis=1).mean() == pytest.approx(theirs.sum(axis=1).mean(), rel=tolerance)
