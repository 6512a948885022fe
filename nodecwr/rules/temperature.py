"""Temperature scaling: one number that makes a network's softmax honest about how often it is right.

A class that matters gets two more of its own, since the temperature hardly hears a rare one.
"""

import numpy as np
import scipy  # loads scipy.special and scipy.optimize on first use

from nodecwr.core.types import BoolArray, FloatArray, IntArray

WIDEST_FACTOR = 1e4  # how far the answer may lie from the logits' own scale, either way
TOLERANCE = 1e-6
MAX_STEPS = 60
FLATTEST = 0.01  # a slope stays positive, so that calibration never turns the ranking round


def fit_temperature(logits: FloatArray, labels: IntArray) -> float:
    """The T that minimises the log-loss of softmax(logits / T).

    As in Platt scaling, the n labels are smoothed by 1 / (n + 2). Without that, a small validation set
    with no mistake in it would send T to zero and every confidence to 1.

    The loss is convex in 1 / T, with slope E[logit] - target and curvature Var[logit] under the softmax,
    so Newton's method inside a shrinking bracket takes a handful of steps.
    """
    gaps = np.array(logits.T, dtype=float, order="C")  # classes first: reductions run along whole rows
    gaps -= gaps.max(axis=0)
    scale = -gaps.mean()
    if scale == 0:
        return 1.0
    gaps /= scale
    smoothing = 1 / (len(labels) + 2)
    target = (1 - smoothing) * gaps[labels, np.arange(len(labels))].mean() + smoothing * gaps.mean()

    low, inverse, high = 1 / WIDEST_FACTOR, 2.0, WIDEST_FACTOR
    for _ in range(MAX_STEPS):
        weights = np.exp(inverse * gaps)
        weighted = weights * gaps / weights.sum(axis=0)
        means = weighted.sum(axis=0)
        slope = means.mean() - target
        curvature = ((weighted * gaps).sum(axis=0) - means**2).mean()
        low, high = (inverse, high) if slope < 0 else (low, inverse)
        newton = inverse - slope / max(curvature, TOLERANCE**4)
        previous, inverse = inverse, newton if low <= newton <= high else np.sqrt(low * high)
        if abs(inverse - previous) < TOLERANCE * previous:
            break
    return float(scale / inverse)


def fit_odds(odds: FloatArray, positive: BoolArray, base_rate: float | None) -> tuple[float, float]:
    """The slope and shift that calibrate one class's log-odds: Platt scaling, with a unit normal prior on no change.

    A `base_rate` then replaces the class's share of these labels, by Bayes' rule.
    """
    centre = odds[positive].mean() if positive.any() else 0.0  # where the labels say most
    inputs = np.column_stack([odds - centre, np.ones(len(odds))])

    def loss_and_gradient(change: FloatArray) -> tuple[float, FloatArray]:
        z = odds + inputs @ change
        loss = np.logaddexp(0, z).sum() - z[positive].sum() + change @ change / 2
        return loss, (scipy.special.expit(z) - positive) @ inputs + change

    bounds = [(FLATTEST - 1, None), (None, None)]
    steeper, higher = scipy.optimize.minimize(loss_and_gradient, np.zeros(2), jac=True, bounds=bounds).x
    shift = higher - steeper * centre
    if base_rate is not None:
        shift += scipy.special.logit(base_rate) - np.log((positive.sum() + 0.5) / ((~positive).sum() + 0.5))
    return float(1 + steeper), float(shift)
