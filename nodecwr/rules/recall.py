"""This module finds a cut below which nodes may be cleared, with a certified recall.

A recall needs no sequence of tests, since the cut is an order statistic. It lies just under the (k + 1)th lowest score
of the calibration positives, for the largest k that passes. A missed positive plays the part of an error, and the
positives play the part of the answered nodes.
"""

from bisect import bisect_left
from dataclasses import dataclass

import numpy as np
import scipy  # loads scipy.special and scipy.stats on first use

from nodecwr.core.types import BoolArray, FloatArray, IntArray
from nodecwr.rules.certificates import RecallCertificate
from nodecwr.rules.guarantee import WHOLE_PERCENTS, successes_needed
from nodecwr.rules.p_values import binomial_p_value, fewest_errors_above, finite_pool_p_value

# Another device may move a node's log-odds by this much, which must not take it across the cut.
ROUNDING_MARGIN = 1e-4
# This share of δ pays for the range of the pool's positives. More would narrow the range, which gains little, and
# would leave less for the test itself. It was set by judgement.
RANGE_SHARE_OF_DELTA = 0.01
# A user's base rate is a guess, so the pool is allowed as little as this share of it. It was set by judgement.
BASE_RATE_MARGIN = 0.5
# The p-value falls as the pool's positives grow, but for a ripple that one miss makes. So the worst case is among
# the first few teeth of the saw that `_worst_counts` describes.
TEETH_TRIED = 20


@dataclass(frozen=True)
class _PoolPositives:
    """The pool holds from `fewest` to `most` positives."""

    fewest: int
    most: int


def certify_recall(
    score: FloatArray,
    is_positive: BoolArray,
    recall: float,
    delta: float,
    pool_size: int | None = None,
    base_rate: float | None = None,
) -> tuple[float, RecallCertificate]:
    """Return the highest cut below which nodes may be cleared, or minus infinity, and its certificate.

    `score` and `is_positive` are the calibration nodes'. `pool_size` counts the unlabelled nodes, and `base_rate` is
    the share of positives among them, where that differs from the calibration nodes' share.
    """
    positive_scores = np.sort(score[is_positive])
    num_positives = len(positive_scores)
    pool = None
    if pool_size is not None:
        fewest = _fewest_in_pool(is_positive, pool_size, base_rate, RANGE_SHARE_OF_DELTA * delta)
        pool = _PoolPositives(fewest, pool_size)

    # Each further miss only raises the p-value, so the numbers of misses that pass come first.
    num_passing = bisect_left(
        range(num_positives), True, key=lambda missed: not _passes(missed, num_positives, pool, recall, delta)
    )
    certified = num_passing > 0
    cut = float(positive_scores[num_passing - 1]) - ROUNDING_MARGIN if certified else -np.inf
    return cut, RecallCertificate(
        certified=certified,
        recall=recall,
        delta=delta,
        calibration_nodes=len(score),
        positives=num_positives,
        missed=int((positive_scores < cut).sum()),
        positives_needed=_positives_needed(pool, recall, delta),
        certifiable_recall=None if certified else _certifiable_recall(num_positives, pool, recall, delta),
        pool_size=pool_size,
        pool_too_small=not certified and _passes(0, num_positives, None, recall, delta),
    )


def _passes(missed: int, num_positives: int, pool: _PoolPositives | None, recall: float, delta: float) -> bool:
    """Return whether a cut that misses so many calibration positives passes, however many positives the pool has."""
    if binomial_p_value(missed, num_positives, 1 - recall) > delta:
        return False
    if pool is None:
        return True
    p_values = finite_pool_p_value(missed, num_positives, _worst_counts(pool, 1 - recall), 1 - recall)
    return bool(p_values.max() <= (1 - RANGE_SHARE_OF_DELTA) * delta)


def _worst_counts(pool: _PoolPositives, miss_rate: float) -> IntArray:
    """Return the numbers of positives in the pool at which the promise is likeliest to break.

    That probability is a saw. It rises with each positive, until the promise allows one more miss.
    """
    breaking_misses = fewest_errors_above(miss_rate, pool.fewest) + np.arange(TEETH_TRIED)
    allowing_them = np.ceil(np.round(breaking_misses / miss_rate, 6)).astype(np.int64)
    return np.unique(np.minimum(allowing_them - 1, pool.most))


def _fewest_in_pool(is_positive: BoolArray, pool_size: int, base_rate: float | None, error_probability: float) -> int:
    """Return a lower confidence bound on the pool's positives.

    Half of `error_probability` pays for their rate (Clopper-Pearson), and half for their number at that rate.
    """
    num_positives = int(is_positive.sum())
    num_others = len(is_positive) - num_positives
    if base_rate is not None:
        lowest_rate = BASE_RATE_MARGIN * base_rate
    elif num_positives:
        lowest_rate = scipy.special.betaincinv(num_positives, num_others + 1, error_probability / 2)
    else:
        return 0
    return int(scipy.stats.binom.ppf(error_probability / 2, pool_size, lowest_rate))


def _positives_needed(pool: _PoolPositives | None, recall: float, delta: float) -> int:
    """Return the fewest calibration positives that pass, with none of them missed."""
    too_few = successes_needed(recall, delta) - 1
    enough = too_few + 1
    while not _passes(0, enough, pool, recall, delta):
        too_few = enough
        enough *= 2
    counts = range(too_few + 1, enough + 1)
    return counts[bisect_left(counts, True, key=lambda count: _passes(0, count, pool, recall, delta))]


def _certifiable_recall(num_positives: int, pool: _PoolPositives | None, recall: float, delta: float) -> float | None:
    """Return the highest whole percent below `recall` that these positives could certify, if there is one."""
    for lower_recall in WHOLE_PERCENTS[recall > WHOLE_PERCENTS][::-1]:
        if _passes(0, num_positives, pool, lower_recall, delta):
            return float(lower_recall)
    return None
