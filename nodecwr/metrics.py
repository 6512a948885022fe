"""How good a set of accept-or-reject decisions is. A figure that is undefined is NaN, never 0 or 1."""

from math import nan
from typing import NamedTuple

import numpy as np
import scipy  # loads scipy.special on first use
from numpy.typing import ArrayLike

from nodecwr.core.types import BoolArray, FloatArray, IntArray

METRICS = ("accuracy", "coverage", "risk", "aurc", "augrc")
PROBABILITY_METRICS = ("ece", "brier", "macro_f1", "ap")
CALIBRATION_BINS = 15
LEVEL = 0.95  # of every interval


class Curve(NamedTuple):
    """A point per distinct score, from strict to loose. `error` is the share of wrong answers given."""

    threshold: FloatArray
    coverage: FloatArray
    error: FloatArray


class Interval(NamedTuple):
    estimate: float
    low: float
    high: float


def selective_metrics(
    correct: BoolArray, accepted: BoolArray, confidence: FloatArray, cost: float | None
) -> dict[str, float]:
    """Each of `METRICS`. The two areas rank nodes by `confidence`, best given on a logit scale."""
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
    """Mean price per node: 0 if right, 1 if wrong, `cost` if rejected (Chow, 1970)."""
    return float(np.where(accepted, ~correct, cost).mean())


def risk_coverage_curve(correct: BoolArray, confidence: FloatArray) -> Curve:
    """Coverage and error at every threshold. Tied nodes enter together, so row order changes nothing."""
    order = np.argsort(-confidence)
    ranked = confidence[order]
    answered = np.flatnonzero(np.diff(ranked, append=-np.inf)) + 1
    wrong = np.cumsum(~correct[order])[answered - 1]
    return Curve(ranked[answered - 1], answered / len(correct), wrong / answered)


def aurc(curve: Curve) -> float:
    """Area under the risk-coverage curve: the error among answers, integrated over coverage."""
    return float(np.diff(curve.coverage, prepend=0) @ curve.error)


def augrc(curve: Curve) -> float:
    """Area under the generalised curve, which counts wrong answers as a share of all nodes."""
    return float(np.trapezoid(np.append(0, curve.error * curve.coverage), np.append(0, curve.coverage)))


def probability_metrics(probabilities: FloatArray, labels: IntArray, positive: int | None = None) -> dict[str, float]:
    """Each of `PROBABILITY_METRICS`, as if every node were answered. `ap` is for two classes, and `positive` or 1."""
    if not len(labels):
        return dict.fromkeys(PROBABILITY_METRICS, nan)
    guesses, positive = probabilities.argmax(1), 1 if positive is None else positive
    probabilities = probabilities.astype(float)
    return {
        "ece": calibration_error(probabilities.max(1), guesses == labels),
        "brier": brier_score(probabilities, labels),
        "macro_f1": macro_f1(guesses, labels),
        "ap": average_precision(probabilities[:, positive], labels == positive) if probabilities.shape[1] == 2 else nan,
    }


def calibration_error(confidence: FloatArray, correct: BoolArray) -> float:
    """The gap between confidence and accuracy, averaged over bins of equal width by their nodes (Guo et al., 2017)."""
    bins = np.ceil(confidence * CALIBRATION_BINS).astype(int).clip(1, CALIBRATION_BINS)
    return float(np.abs(np.bincount(bins, confidence - correct)).sum() / len(correct))


def brier_score(probabilities: FloatArray, labels: IntArray) -> float:
    """The mean of Σ_k ([k = y] - p_k)², from 0 to 2."""
    true = probabilities[np.arange(len(labels)), labels]
    return float((1 - 2 * true + np.einsum("nk,nk->n", probabilities, probabilities)).mean())


def macro_f1(guesses: IntArray, labels: IntArray) -> float:
    """The mean F1 of the classes that are guessed or true at least once."""
    named = np.bincount(np.concatenate([guesses, labels]))
    right = np.bincount(labels[guesses == labels], minlength=len(named))
    return float((2 * right[named > 0] / named[named > 0]).mean())


def average_precision(score: FloatArray, is_positive: BoolArray) -> float:
    """Precision at each distinct score, weighted by the recall that it adds."""
    if not is_positive.any():
        return nan
    curve = risk_coverage_curve(is_positive, score)
    precision = 1 - curve.error
    return float(np.diff(precision * curve.coverage, prepend=0) @ precision / is_positive.mean())


def proportion_interval(count: int, total: int) -> Interval:
    """`count / total` with its exact (Clopper-Pearson) interval."""
    if not total:
        return Interval(nan, nan, nan)
    tail = (1 - LEVEL) / 2
    low = scipy.special.betaincinv(count, total - count + 1, tail) if count else 0
    high = scipy.special.betaincinv(count + 1, total - count, 1 - tail) if count < total else 1
    return Interval(count / total, float(low), float(high))


def mean_interval(values: ArrayLike) -> Interval:
    """The mean of the values that are not NaN, with Student's interval. Pass differences to pair them."""
    sample = np.asarray(values, dtype=float)
    sample = sample[~np.isnan(sample)]
    if len(sample) < 2:
        return Interval(float(sample[0]) if len(sample) else nan, nan, nan)
    mean = float(sample.mean())
    margin = float(scipy.special.stdtrit(len(sample) - 1, (1 + LEVEL) / 2) * sample.std(ddof=1) / np.sqrt(len(sample)))
    return Interval(mean, mean - margin, mean + margin)
