"""This module tests the one assumption of a guarantee: that calibration nodes are like the unlabelled nodes.

Neither kind takes any part in training. So if the labels were drawn at random, nothing can tell them apart, and any
score has one distribution for both. The test looks at that outcome, and need not know what spoilt it. It is run on
two scores: the model's own, and the distance to the nearest training row, which shows copies that a model may not.
"""

import numpy as np
import scipy  # loads scipy.special and scipy.spatial on first use

from nodecwr.core.types import Features, FloatArray, IntArray

# With random labels, each of the two tests takes its certificate from this share of the fits for nothing. A higher
# level would notice smaller differences. Together with the comparison of means, the false alarms stay under 2%.
LEVEL = 0.006
# Distances are taken in a random projection to this many dimensions, in which a k-d tree is quick and copies stay near.
PROJECTED_DIMENSIONS = 8
PERMUTATIONS = 999
BATCHES = 20  # of those; where the samples are alike, the first mostly settles it

# The scores are binned at these quantiles, which crowd towards both ends, where rare positives and errors are.
_TAIL = 2.0 ** -np.array([3.5, 4, 4.5, 5, 5.5, 6, 7, 8, 9, 10])
QUANTILES = np.concatenate([_TAIL, np.arange(2, 15) / 16, 1 - _TAIL])


def scores_differ(
    calibration_scores: FloatArray, unlabelled_scores: FloatArray, reviewed_scores: FloatArray | None = None
) -> bool:
    """Return whether the two samples differ by more than chance explains, at `LEVEL`.

    This is an exact permutation test. Its statistic is the largest likelihood ratio of any interval of scores, so it
    sees a missing tail or band, which the Kolmogorov-Smirnov test would overlook. With `reviewed_scores`, the
    question is whether they would still differ had those nodes not been taken from the unlabelled ones.
    """
    if not (len(calibration_scores) and len(unlabelled_scores)):
        return False
    all_scores = np.concatenate([calibration_scores, unlabelled_scores])
    edges = np.unique(np.quantile(all_scores, QUANTILES, method="lower"))
    observed = _count_in_bins(calibration_scores, edges)
    unlabelled = _count_in_bins(unlabelled_scores, edges)
    if reviewed_scores is not None:
        unlabelled = _put_back(_count_in_bins(reviewed_scores, edges), unlabelled, observed)
    totals = observed + unlabelled

    # To permute the nodes is to draw the calibration nodes from the bins again.
    rng = np.random.default_rng(0)
    permuted = rng.multivariate_hypergeometric(totals, len(calibration_scores), PERMUTATIONS)
    (statistic,) = _scan_statistic(observed[None], totals)
    num_as_extreme = 1  # the observed sample counts among its permutations
    for batch in np.array_split(permuted, BATCHES):
        num_as_extreme += int(np.count_nonzero(_scan_statistic(batch, totals) >= statistic))
        if num_as_extreme / (PERMUTATIONS + 1) > LEVEL:
            return False
    return True


def distances_to_nearest(x: Features, nodes: IntArray, training_nodes: IntArray) -> FloatArray:
    """Return about how far each of `nodes` lies from the nearest of `training_nodes`, by their features."""
    projection = np.random.default_rng(0).normal(size=(x.shape[1], PROJECTED_DIMENSIONS)).astype(np.float32)
    # Equal rows would make the tree a list.
    tree = scipy.spatial.KDTree(np.unique(x[training_nodes] @ projection, axis=0))
    distances, _ = tree.query(x[nodes] @ projection, eps=1)
    return distances.round(4)  # equal rows may differ in the last bits of their products


def _count_in_bins(scores: FloatArray, edges: FloatArray) -> IntArray:
    return np.bincount(np.searchsorted(edges, scores), minlength=len(edges) + 1)


def _put_back(reviewed: IntArray, unlabelled: IntArray, calibration: IntArray) -> IntArray:
    """Return the unlabelled nodes' counts by bin, with the reviewed nodes among them again.

    The model trained on those, so their scores tell only over which span of bins they were taken from. Within it,
    they go to the bins that fall short of the calibration nodes' shares.
    """
    first, last = np.flatnonzero(reviewed)[[0, -1]]
    in_span = (np.arange(len(reviewed)) >= first) & (np.arange(len(reviewed)) <= last)
    expected = calibration * (unlabelled.sum() + reviewed.sum()) / calibration.sum()
    shortfall = in_span * np.maximum(expected - unlabelled, 0)
    if shortfall.sum() < reviewed.sum():  # the rest of them fill no gap, and stay where their own scores are
        return unlabelled + np.round(shortfall + reviewed * (1 - shortfall.sum() / reviewed.sum())).astype(int)
    return unlabelled + np.round(shortfall * reviewed.sum() / shortfall.sum()).astype(int)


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
