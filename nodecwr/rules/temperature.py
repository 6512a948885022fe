"""This module calibrates logits, so that a probability says how often the class is right.

Temperature scaling fits one number for all classes. A rare class hardly moves that number, so a positive class also
gets Platt scaling of its own.
"""

import numpy as np
import scipy  # loads scipy.special and scipy.optimize on first use

from nodecwr.core.types import BoolArray, FloatArray, IntArray

# These bound the search for a temperature, and were set by judgement to lie far from where a real one ends.
MAX_FACTOR = 1e4  # how far the temperature may lie from the logits' own scale, either way
TOLERANCE = 1e-6  # the relative step at which the search stops
MIN_CURVATURE = TOLERANCE**4  # Newton's step divides by the curvature, which can round to 0
MAX_STEPS = 60  # bisection alone would reach the tolerance in fewer

MIN_SLOPE = 0.01  # Platt's slope stays positive, so that calibration never reverses the ranking


def fit_temperature(logits: FloatArray, labels: IntArray) -> float:
    """Return the T that minimises the log-loss of softmax(logits / T), for logits (nodes, classes).

    As in Platt scaling, the n labels are smoothed by 1 / (n + 2). Without that, a small validation set with no mistake
    in it would send T to zero and every confidence to 1.

    The loss is convex in 1 / T, so Newton's method inside a shrinking bracket takes a handful of steps.
    """
    # Each node's largest logit becomes 0, and the mean of all logits -1, so that one search suits any scale.
    z = np.array(logits.T, dtype=float, order="C")  # classes first, so that reductions run along whole rows
    z -= z.max(axis=0)
    scale = -z.mean()
    if scale == 0:
        return 1.0
    z /= scale
    smoothing = 1 / (len(labels) + 2)
    label_logits = z[labels, np.arange(len(labels))]
    target = (1 - smoothing) * label_logits.mean() + smoothing * z.mean()

    low = 1 / MAX_FACTOR
    high = MAX_FACTOR
    inverse_temperature = 2.0
    for _ in range(MAX_STEPS):
        mean, variance = _softmax_moments(z, inverse_temperature)
        slope = mean - target  # of the loss, whose curvature is the variance
        if slope < 0:
            low = inverse_temperature
        else:
            high = inverse_temperature
        previous = inverse_temperature
        inverse_temperature = previous - slope / max(variance, MIN_CURVATURE)
        if not low <= inverse_temperature <= high:
            inverse_temperature = np.sqrt(low * high)
        if abs(inverse_temperature - previous) < TOLERANCE * previous:
            break
    return float(scale / inverse_temperature)


def _softmax_moments(z: FloatArray, inverse_temperature: float) -> tuple[float, float]:
    """Return the mean and variance of a node's logits under its own softmax, averaged over z (classes, nodes)."""
    unnormalised = np.exp(inverse_temperature * z)
    weighted_logits = unnormalised * z / unnormalised.sum(axis=0)
    means = weighted_logits.sum(axis=0)
    variances = (weighted_logits * z).sum(axis=0) - means**2
    return means.mean(), variances.mean()


def fit_platt_scaling(log_odds: FloatArray, is_positive: BoolArray, base_rate: float | None) -> tuple[float, float]:
    """Return the slope and shift for which slope · log_odds + shift are one class's calibrated log-odds.

    This is Platt scaling, with a unit normal prior on changing nothing. A `base_rate` then replaces the class's share
    of these labels, by Bayes' rule.
    """
    # The prior on the shift applies where the positives lie, since the labels say most there.
    centre = log_odds[is_positive].mean() if is_positive.any() else 0.0
    inputs = np.column_stack([log_odds - centre, np.ones(len(log_odds))])

    def loss_and_gradient(changes: FloatArray) -> tuple[float, FloatArray]:
        calibrated = log_odds + inputs @ changes
        log_loss = np.logaddexp(0, calibrated).sum() - calibrated[is_positive].sum()
        residuals = scipy.special.expit(calibrated) - is_positive
        return log_loss + changes @ changes / 2, residuals @ inputs + changes

    bounds = [(MIN_SLOPE - 1, None), (None, None)]
    slope_change, shift_at_centre = scipy.optimize.minimize(loss_and_gradient, np.zeros(2), jac=True, bounds=bounds).x
    shift = shift_at_centre - slope_change * centre
    if base_rate is not None:
        labelled_odds = (is_positive.sum() + 0.5) / ((~is_positive).sum() + 0.5)  # the halves keep it finite
        shift += scipy.special.logit(base_rate) - np.log(labelled_odds)
    return float(1 + slope_change), float(shift)
