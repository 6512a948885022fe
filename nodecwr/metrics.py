"""This module measures a classifier that may reject nodes, and puts intervals on the results.

A metric that is undefined, such as the accuracy of no answers, is NaN and never 0 or 1.
"""

from math import nan
from typing import NamedTuple

import numpy as np
import scipy  # loads scipy.special on first use
from numpy.typing import ArrayLike

from nodecwr.core.types import BoolArray, FloatArray, IntArray

METRICS = ("accuracy", "coverage", "risk", "aurc", "augrc")
PROBABILITY_METRICS = ("ece", "brier", "macro_f1", "ap", "roc_auc")
CALIBRATION_BINS = 15  # as in Guo et al. (2017), so that results compare with published ones
INTERVAL_LEVEL = 0.95  # the confidence level of every interval


class Curve(NamedTuple):
    """A risk-coverage curve has a point for each distinct score, from the strictest threshold to the loosest.

    `coverage` is the share of nodes that score at least `threshold`, and `error` the share of those that are wrong.
    """

    threshold: FloatArray
    coverage: FloatArray
    error: FloatArray


class Interval(NamedTuple):
    """An interval holds an estimate, and its confidence bounds at `INTERVAL_LEVEL`."""

    estimate: float
    low: float
    high: float


def selective_metrics(
    correct: BoolArray, accepted: BoolArray, confidence: FloatArray, cost: float | None
) -> dict[str, float]:
    """Return each of `METRICS`, from arrays with a value for each node.

    Args:
        correct: Whether the node's best class is its label, be it accepted or not.
        accepted: Whether the node is answered.
        confidence: What ranks the nodes for the two areas. Log-odds are best, since probabilities round to 1 and tie.
        cost: The price of a rejection. Without one, the risk is undefined.
    """
    if not len(correct):
        return dict.fromkeys(METRICS, nan)
    curve = risk_coverage_curve(correct, confidence)
    return {
        "accuracy": float(correct[accepted].mean()) if accepted.any() else nan,
        "coverage": float(accepted.mean()),
        "risk": nan if cost is None else zero_d_one_risk(correct, accepted, cost),
        "aurc": aurc(curve),
        "augrc": augrc(curve),
    }


def zero_d_one_risk(correct: BoolArray, accepted: BoolArray, cost: float) -> float:
    """Return the mean price of a node: 0 if it is right, 1 if wrong, and `cost` if rejected (Chow, 1970)."""
    return float(np.where(accepted, ~correct, cost).mean())


def risk_coverage_curve(correct: BoolArray, confidence: FloatArray) -> Curve:
    """Return the coverage and error at every threshold. Tied nodes enter together, so their order changes nothing."""
    order = np.argsort(-confidence)
    sorted_confidence = confidence[order]
    last_of_each_tie = np.flatnonzero(np.diff(sorted_confidence, append=-np.inf))
    num_answered = last_of_each_tie + 1
    num_wrong = np.cumsum(~correct[order])[last_of_each_tie]
    return Curve(
        threshold=sorted_confidence[last_of_each_tie],
        coverage=num_answered / len(correct),
        error=num_wrong / num_answered,
    )


def aurc(curve: Curve) -> float:
    """Return the area under the risk-coverage curve: the error among the answers, integrated over the coverage."""
    return float(np.diff(curve.coverage, prepend=0) @ curve.error)


def augrc(curve: Curve) -> float:
    """Return the area under the generalised curve, which counts the wrong answers as a share of all nodes."""
    generalised_risk = np.append(0, curve.error * curve.coverage)
    return float(np.trapezoid(generalised_risk, np.append(0, curve.coverage)))


def probability_metrics(probabilities: FloatArray, labels: IntArray, positive: int | None = None) -> dict[str, float]:
    """Return each of `PROBABILITY_METRICS` for probabilities (nodes, classes), as if every node were answered.

    `ap` and `roc_auc` are defined for two classes only. They rank by the class `positive`, which is 1 by default.
    """
    if not len(labels):
        return dict.fromkeys(PROBABILITY_METRICS, nan)
    if positive is None:
        positive = 1
    predictions = probabilities.argmax(1)
    probabilities = probabilities.astype(float)
    metrics = {
        "ece": calibration_error(probabilities.max(1), predictions == labels),
        "brier": brier_score(probabilities, labels),
        "macro_f1": macro_f1(predictions, labels),
        "ap": nan,
        "roc_auc": nan,
    }
    if probabilities.shape[1] == 2:
        metrics["ap"] = average_precision(probabilities[:, positive], labels == positive)
        metrics["roc_auc"] = roc_auc(probabilities[:, positive], labels == positive)
    return metrics


def calibration_error(confidence: FloatArray, correct: BoolArray) -> float:
    """Return the expected calibration error (Guo et al., 2017).

    That is the gap between confidence and accuracy in bins of equal width, each weighted by its share of the nodes.
    """
    bin_of_node = np.ceil(confidence * CALIBRATION_BINS).astype(int).clip(1, CALIBRATION_BINS)
    summed_gaps = np.bincount(bin_of_node, weights=confidence - correct)
    return float(np.abs(summed_gaps).sum() / len(correct))


def brier_score(probabilities: FloatArray, labels: IntArray) -> float:
    """Return the mean of Σ_k ([k = y] - p_k)² = 1 - 2 p_y + Σ_k p_k², which lies between 0 and 2."""
    label_probabilities = probabilities[np.arange(len(labels)), labels]
    squared_norms = np.einsum("nk,nk->n", probabilities, probabilities)
    return float((1 - 2 * label_probabilities + squared_norms).mean())


# The next three equal scikit-learn's, as a test checks, but a sweep calls them twice for each of its thousands of rows.
# On 1,000 nodes, `f1_score` took 1.1 ms against 0.01 ms, and `average_precision_score` 0.6 ms against 0.04 ms.
# Importing `sklearn.metrics` took another 0.4 s.


def macro_f1(predictions: IntArray, labels: IntArray) -> float:
    """Return the mean F1 = 2 TP / (predicted + actual) of the classes that are predicted or actual at least once."""
    predicted_plus_actual = np.bincount(np.concatenate([predictions, labels]))
    true_positives = np.bincount(labels[predictions == labels], minlength=len(predicted_plus_actual))
    occurs = predicted_plus_actual > 0
    return float((2 * true_positives[occurs] / predicted_plus_actual[occurs]).mean())


def average_precision(score: FloatArray, is_positive: BoolArray) -> float:
    """Return the mean of the precision at each distinct score, weighted by the recall that the score adds."""
    if not is_positive.any():
        return nan
    curve = risk_coverage_curve(is_positive, score)
    precision = 1 - curve.error
    true_positive_share = precision * curve.coverage  # of all nodes
    return float(np.diff(true_positive_share, prepend=0) @ precision / is_positive.mean())


def roc_auc(score: FloatArray, is_positive: BoolArray) -> float:
    """Return the area under the ROC curve: how likely a positive is to outscore a negative, with a tie as half."""
    if is_positive.all() or not is_positive.any():
        return nan
    curve = risk_coverage_curve(is_positive, score)
    false_positive_rate = curve.error * curve.coverage / (~is_positive).mean()
    true_positive_rate = (1 - curve.error) * curve.coverage / is_positive.mean()
    return float(np.trapezoid(np.append(0, true_positive_rate), np.append(0, false_positive_rate)))


def proportion_interval(count: int, total: int) -> Interval:
    """Return `count / total` with its exact (Clopper-Pearson) interval."""
    if not total:
        return Interval(nan, nan, nan)
    tail = (1 - INTERVAL_LEVEL) / 2
    low = scipy.special.betaincinv(count, total - count + 1, tail) if count > 0 else 0
    high = scipy.special.betaincinv(count + 1, total - count, 1 - tail) if count < total else 1
    return Interval(count / total, float(low), float(high))


def mean_interval(values: ArrayLike) -> Interval:
    """Return the mean of the values that are not NaN, with Student's interval. Pass differences for a paired one."""
    sample = np.asarray(values, dtype=float)
    sample = sample[~np.isnan(sample)]
    if len(sample) == 0:
        return Interval(nan, nan, nan)
    mean = float(sample.mean())
    if len(sample) == 1:
        return Interval(mean, nan, nan)
    t_quantile = scipy.special.stdtrit(len(sample) - 1, (1 + INTERVAL_LEVEL) / 2)
    margin = float(t_quantile * sample.std(ddof=1) / np.sqrt(len(sample)))
    return Interval(mean, mean - margin, mean + margin)
