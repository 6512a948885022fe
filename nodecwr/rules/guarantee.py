"""This module finds a cut whose error rate is certified, by Learn-then-Test with a fixed sequence.

The candidate cuts and their order are chosen without calibration labels. The calibration nodes then test them from
strict to loose, and stop at the first failure (Angelopoulos et al., 2021). A cut must pass for nodes like the
calibration nodes in general, and for the finite pool of unlabelled nodes that it will answer.

A precision is one less the error rate of the flags, so it is certified in the same way.
"""

from math import ceil, log

import numpy as np
import scipy  # loads scipy.special on first use

from nodecwr.core.types import BoolArray, FloatArray, IntArray
from nodecwr.errors import InputError
from nodecwr.rules.certificates import PrecisionCertificate, RiskCertificate
from nodecwr.rules.p_values import binomial_p_value, each_passes, passes

# These were set by judgement. More cuts waste less coverage between steps, but offer more places to fail by chance. So
# the first cut is planned on coarse steps, which are then divided for as long as each adds so many calibration nodes.
# More rehearsals steady the choice of the first cut, and take longer.
COARSE_STEPS = 40
MOST_DIVISIONS = 10
NODES_PER_STEP = 12
REHEARSALS = 200

WHOLE_PERCENTS = np.arange(1, 100) / 100


def candidate_cuts(
    score: FloatArray,
    error_probability: FloatArray,
    calibration_size: int,
    risk: float,
    delta: float,
    pool_score: FloatArray | None = None,
) -> FloatArray:
    """Return the cuts to test, from strict to loose, planned on the validation nodes' `score`."""
    first = _first_cut(score, error_probability, calibration_size, risk, delta, pool_score)
    divisions = np.clip(calibration_size // (COARSE_STEPS * NODES_PER_STEP), 1, MOST_DIVISIONS)
    cuts = _evenly_covering_cuts(score, COARSE_STEPS * divisions)
    return np.append(first, cuts[cuts < first])


def _evenly_covering_cuts(score: FloatArray, num_steps: int) -> FloatArray:
    """Return cuts from strict to loose, each of which answers one more of `num_steps` equal shares of the nodes."""
    quantiles = np.unique(np.quantile(score, 1 - np.linspace(0, 1, num_steps + 1)[1:-1]))
    return np.append(quantiles[::-1], -np.inf)


def _first_cut(
    score: FloatArray,
    error_probability: FloatArray,
    calibration_size: int,
    risk: float,
    delta: float,
    pool_score: FloatArray | None,
) -> float:
    """Return the cut to start from. A strict start has too few nodes to pass, and a loose one has too many errors.

    So this rehearses the tests on simulated calibration sets, and starts where they reach the most coverage on average.
    """
    cuts = _evenly_covering_cuts(score, COARSE_STEPS)
    answered, errors = _count_at_cuts(score, error_probability, cuts)
    coverage = answered / len(score)
    expected_answered = coverage * calibration_size

    rehearsed_answered, rehearsed_errors = _rehearse(answered, errors, calibration_size)
    passed = binomial_p_value(rehearsed_errors, rehearsed_answered, risk) <= delta
    if pool_score is not None:
        # The finite test is too slow to run on every rehearsal, so the highest rate that passes stands in for it.
        in_pool = _answered_in_pool(pool_score, cuts)
        highest_rates = _highest_passing_rates(expected_answered.round().astype(int), in_pool, risk, delta)
        passed &= rehearsed_errors <= rehearsed_answered * highest_rates
    if not passed.any():
        expected_errors = errors / len(score) * calibration_size
        return cuts[_error_bound(expected_errors, expected_answered, delta).argmin()]

    # Row i holds the coverage that each rehearsal reaches if the tests start at cut i.
    reached = np.zeros((len(cuts) + 1, REHEARSALS))
    for start in reversed(range(len(cuts))):
        reached[start] = passed[:, start] * np.maximum(coverage[start], reached[start + 1])
    return cuts[reached.mean(axis=1).argmax()]


def certify_risk(
    cuts: FloatArray,
    score: FloatArray,
    is_wrong: BoolArray,
    risk: float,
    delta: float,
    pool_score: FloatArray | None = None,
) -> tuple[float, RiskCertificate]:
    """Return the loosest cut before the first that fails, or infinity if none passes, and its certificate.

    `score` and `is_wrong` are the calibration nodes', and `pool_score` is the unlabelled nodes'.
    """
    answered, errors = _count_at_cuts(score, is_wrong, cuts)
    pool_answered = _answered_in_pool(pool_score, cuts)

    passed = each_passes(errors, answered, pool_answered, risk, delta)
    num_passed = int(np.logical_and.accumulate(passed).sum())

    last = max(num_passed - 1, 0)
    certificate = RiskCertificate(
        certified=num_passed > 0,
        risk=risk,
        delta=delta,
        calibration_nodes=len(score),
        accepted=answered[last],
        errors=errors[last],
        pool_size=None if pool_score is None else len(pool_score),
    )
    if certificate.certified:
        return float(cuts[last]), certificate

    higher_risks = WHOLE_PERCENTS[risk < WHOLE_PERCENTS].tolist()
    first_in_pool = None if pool_answered is None else pool_answered[0]
    certifiable = (higher for higher in higher_risks if passes(errors[0], answered[0], first_in_pool, higher, delta))
    advice = {
        "certifiable_risk": next(certifiable, None),
        "labels_needed": _labels_needed(score, is_wrong, pool_score, risk, delta),
        "pool_too_small": passes(errors[0], answered[0], None, risk, delta),
    }
    return np.inf, certificate.model_copy(update=advice)


def certify_precision(
    cuts: FloatArray,
    score: FloatArray,
    is_positive: BoolArray,
    precision: float,
    delta: float,
    pool_score: FloatArray | None = None,
) -> tuple[float, PrecisionCertificate]:
    """Return the cut from which nodes may be flagged, as `certify_risk` does where a flag is an answer."""
    in_reach = score >= cuts[-1]
    pool_in_reach = None if pool_score is None else pool_score[pool_score >= cuts[-1]]
    cut, tested = certify_risk(cuts, score[in_reach], ~is_positive[in_reach], 1 - precision, delta, pool_in_reach)

    labels_needed = None
    if tested.labels_needed:
        labels_needed = _two_digits(tested.labels_needed / in_reach.mean())
    return cut, PrecisionCertificate(
        certified=tested.certified,
        precision=precision,
        delta=delta,
        calibration_nodes=len(score),
        flagged=tested.accepted,
        errors=tested.errors,
        flags_needed=successes_needed(precision, delta),
        labels_needed=labels_needed,
        pool_size=None if pool_score is None else len(pool_score),
        pool_too_small=tested.pool_too_small,
    )


def refuse_base_rate(base_rate: float | None, aim: str) -> None:
    """Raise `InputError` if there is a base rate, under which only a recall can be certified."""
    if base_rate is not None:
        raise InputError.of(
            "base_rate_voids_guarantee",
            "With a base rate the labels are no random sample, so a {aim} cannot be certified. "
            "Ask for a recall, or give the costs of a review and of a miss.",
            aim=aim,
        )


def successes_needed(share: float, delta: float) -> int:
    """Return how many successes in a row certify that share of successes, in an endless pool."""
    return ceil(log(delta) / log(share))


def _count_at_cuts(score: FloatArray, is_wrong: BoolArray | FloatArray, cuts: FloatArray) -> tuple[IntArray, IntArray]:
    """Return, for each cut, the number of nodes that it answers and the sum of `is_wrong` over them."""
    order = np.argsort(-score)
    answered = np.searchsorted(-score[order], -cuts, side="right")
    cumulative_errors = np.append(0, np.cumsum(is_wrong[order]))
    return answered, cumulative_errors[answered]


def _answered_in_pool(pool_score: FloatArray | None, cuts: FloatArray) -> IntArray | None:
    """Return the number of the pool's nodes that each cut answers, or None for an endless pool."""
    if pool_score is None:
        return None
    return len(pool_score) - np.sort(pool_score).searchsorted(cuts)


def _rehearse(answered: IntArray, errors: IntArray, calibration_size: int) -> tuple[IntArray, IntArray]:
    """Return the answers and the errors of simulated calibration sets, each with shape (rehearsals, cuts).

    Each rehearsal draws its own error rates (a Bayesian bootstrap), since a few hundred nodes fix them only roughly.
    """
    counts_between_cuts = np.diff([errors, answered - errors], prepend=0).clip(min=0)
    rng = np.random.default_rng(0)
    rates = rng.dirichlet(counts_between_cuts.ravel(), REHEARSALS)
    drawn = rng.multinomial(calibration_size, rates)
    cumulative = drawn.reshape(REHEARSALS, 2, -1).cumsum(axis=2)
    wrong = cumulative[:, 0]
    right = cumulative[:, 1]
    return wrong + right, wrong


def _highest_passing_rates(answered: IntArray, pool_answered: IntArray | None, risk: float, delta: float) -> FloatArray:
    """Return, for each cut, the error rate halfway between the most errors that pass and the fewest that fail.

    This is a bisection, for all the cuts at once.
    """
    most_passing = np.full(len(answered), -1)
    fewest_failing = answered.copy()
    while (is_open := fewest_failing - most_passing > 1).any():
        errors = (most_passing + fewest_failing) // 2
        passed = is_open & each_passes(errors.clip(min=0), answered, pool_answered, risk, delta)
        most_passing = np.where(passed, errors, most_passing)
        fewest_failing = np.where(is_open & ~passed, errors, fewest_failing)
    return (fewest_failing - 0.5) / np.maximum(answered, 1)


def _error_bound(errors: FloatArray, answered: FloatArray, delta: float) -> FloatArray:
    """Return the lowest risk that each cut could certify for an endless pool (Clopper-Pearson)."""
    bound = scipy.special.betaincinv(errors + 1, answered - errors, 1 - delta)
    return np.where(errors < answered, bound, 1.0)


def _labels_needed(
    score: FloatArray, is_wrong: BoolArray, pool_score: FloatArray | None, risk: float, delta: float
) -> int | None:
    """Return how many calibration nodes would let some cut pass, if the error rates seen here held."""
    if not len(score):
        return None
    cuts = np.quantile(score, np.linspace(0, 0.9, 10))
    answered, errors = _count_at_cuts(score, is_wrong, cuts)
    pool_answered = _answered_in_pool(pool_score, cuts)
    for growth in np.geomspace(1.1, 1000, 40):
        grown_errors, grown_answered = (growth * np.array([errors, answered])).round().astype(int)
        if each_passes(grown_errors, grown_answered, pool_answered, risk, delta).any():
            return _two_digits(growth * len(score))
    return None


def _two_digits(count: float) -> int:
    return int(float(f"{count:.2g}"))
