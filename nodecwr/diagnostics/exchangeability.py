"""This module tests the one assumption of a guarantee: that calibration nodes are like the unlabelled nodes.

Neither kind takes any part in training. So if the labels were drawn at random, the model cannot tell them apart, and
their scores have one distribution. The test looks at that outcome, and need not know what spoilt it.
"""

import numpy as np
import scipy  # loads scipy.special on first use

from nodecwr.core.types import FloatArray, IntArray

# With random labels, this share of the fits loses its certificate for nothing. A higher level would notice smaller
# differences. It leaves room under 2% for the false alarms of the comparison of means.
LEVEL = 0.01
PERMUTATIONS = 999

# The scores are binned at these quantiles, which crowd towards both ends, where rare positives and errors are.
_TAIL = 2.0 ** -np.array([3.5, 4, 4.5, 5, 5.5, 6, 7, 8, 9, 10])
QUANTILES = np.concatenate([_TAIL, np.arange(2, 15) / 16, 1 - _TAIL])


def scores_differ(calibration_scores: FloatArray, unlabelled_scores: FloatArray) -> bool:
    """Return whether the two samples differ by more than chance explains, at `LEVEL`.

    This is an exact permutation test. Its statistic is the largest likelihood ratio of any interval of scores, so it
    sees a missing tail or band, which the Kolmogorov-Smirnov test would overlook.
    """
    if not (len(calibration_scores) and len(unlabelled_scores)):
        return False
    all_scores = np.concatenate([calibration_scores, unlabelled_scores])
    edges = np.unique(np.quantile(all_scores, QUANTILES, method="lower"))
    totals = np.bincount(np.searchsorted(edges, all_scores), minlength=len(edges) + 1)
    observed = np.bincount(np.searchsorted(edges, calibration_scores), minlength=len(edges) + 1)

    # To permute the nodes is to draw the calibration nodes from the bins again.
    rng = np.random.default_rng(0)
    permuted = rng.multivariate_hypergeometric(totals, len(calibration_scores), PERMUTATIONS)
    statistics = _scan_statistic(np.vstack([observed, permuted]), totals)
    p_value = np.mean(statistics >= statistics[0])
    return bool(p_value <= LEVEL)


def _scan_statistic(counts: IntArray, totals: IntArray) -> FloatArray:
    """Return, for each row of calibration `counts` by bin, the largest log-likelihood ratio of any run of bins."""
    starts, ends = np.triu_indices(len(totals) + 1, k=1)
    running_counts = np.pad(counts.cumsum(axis=1), ((0, 0), (1, 0)))
    running_totals = np.pad(totals.cumsum(), (1, 0))
    inside = running_counts[:, ends] - running_counts[:, starts]
    total_inside = running_totals[ends] - running_totals[starts]
    outside = running_counts[:, -1:] - inside
    total_outside = running_totals[-1] - total_inside
    # The likelihood under one common rate is the same for every row, so it is left out.
    return (_log_likelihood(inside, total_inside) + _log_likelihood(outside, total_outside)).max(axis=1)


def _log_likelihood(successes: IntArray, trials: IntArray) -> FloatArray:
    """Return the binomial log-likelihood at the observed rate."""
    rate = successes / np.maximum(trials, 1)
    return scipy.special.xlogy(successes, rate) + scipy.special.xlogy(trials - successes, 1 - rate)
