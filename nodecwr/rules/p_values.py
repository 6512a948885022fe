"""These p-values test the hypothesis that the answers in a pool of unlabelled nodes are wrong too often.

Each takes the `errors` among the `answered` calibration nodes.
"""

import numpy as np
import scipy  # loads scipy.special and scipy.stats on first use

from nodecwr.core.types import BoolArray, FloatArray, IntArray

Counts = IntArray | int


def binomial_p_value(errors: Counts, answered: Counts, risk: float) -> FloatArray:
    """Return BinomCDF(errors; answered, risk), which is the p-value for an endless pool."""
    cdf = scipy.special.betainc(answered - errors, errors + 1, 1 - risk)
    return np.where(errors < answered, cdf, 1.0)


def finite_pool_p_value(errors: Counts, answered: Counts, pool_answered: Counts, risk: float) -> FloatArray:
    """Return the p-value for a pool in which `pool_answered` nodes are answered. This is Fisher's exact test.

    Suppose that the pool holds just enough errors to break the promise. The calibration nodes are a random part of
    all the answered nodes, so their share of all the errors is hypergeometric.
    """
    pool_errors = fewest_errors_above(risk, pool_answered)
    cdf = scipy.stats.hypergeom.cdf(errors, answered + pool_answered, errors + pool_errors, answered)
    # A pool in which nothing is answered cannot break the promise.
    return np.where(pool_errors > pool_answered, 0.0, cdf)


def each_passes(
    errors: IntArray, answered: IntArray, pool_answered: IntArray | None, risk: float, delta: float
) -> BoolArray:
    """Return whether each cut passes at level `delta`, both for an endless pool and for any finite one."""
    passed = binomial_p_value(errors, answered, risk) <= delta
    if pool_answered is not None and passed.any():  # the second test is the slower
        passed[passed] = finite_pool_p_value(errors[passed], answered[passed], pool_answered[passed], risk) <= delta
    return passed


def passes(errors: int, answered: int, pool_answered: int | None, risk: float, delta: float) -> bool:
    """Return whether one cut passes."""
    in_pool = None if pool_answered is None else np.array([pool_answered])
    return bool(each_passes(np.array([errors]), np.array([answered]), in_pool, risk, delta)[0])


def fewest_errors_above(risk: float, answered: Counts) -> IntArray:
    """Return the fewest errors among `answered` nodes whose share is above `risk`."""
    # In floating point, 1 - 0.9 is a little less than 0.1, and one error in ten would seem too many.
    allowed = np.floor(np.round(risk * answered, 6))
    return allowed.astype(np.int64) + 1
