"""A threshold whose error rate is certified, by Learn-then-Test with a fixed sequence.

The candidate thresholds and their order come from validation nodes alone. Calibration nodes then test
them from strict to loose and stop at the first failure, so the chance of passing any bad one is at most δ.
"""

from math import ceil

import numpy as np

from nodecwr.core.settings import Settings
from nodecwr.core.types import BoolArray, FloatArray, IntArray

COVERAGES = np.linspace(0, 1, 41)[1:]
REHEARSALS = 200
MOST_LABELS = 1_000_000


class Certificate(Settings):
    """The outcome of the tests. The counts are those of the threshold chosen, or of the one that failed.

    Where nothing is `certified`, `certifiable_risk` and `labels_needed` estimate what would be.
    `labels_needed` counts calibration nodes, and is None where more of them would not help.
    """

    certified: bool
    risk: float
    delta: float
    calibration_nodes: int
    accepted: int
    errors: int
    certifiable_risk: float | None = None
    labels_needed: int | None = None

    def describe(self) -> str:
        evidence = (
            f"{self.errors:,} of {self.accepted:,} answers were wrong on {self.calibration_nodes:,} calibration nodes"
        )
        if self.certified:
            return (
                f"With {_percent(1 - self.delta)} confidence, at most {_percent(self.risk)} "
                f"of the answers are wrong ({evidence})."
            )
        sentences = [
            f"Cannot certify an error rate of {_percent(self.risk)} with {_percent(1 - self.delta)} "
            f"confidence, so every node is rejected: {evidence}, at the most promising threshold."
        ]
        if self.certifiable_risk:
            sentences.append(f"These labels could certify about {_percent(self.certifiable_risk)}.")
        if self.labels_needed:
            sentences.append(f"{_percent(self.risk)} would take about {self.labels_needed:,} calibration nodes.")
        else:
            sentences.append("Even the surest answers are wrong too often for more calibration nodes to help.")
        return " ".join(sentences)


def candidate_cuts(score: FloatArray, error_chance: FloatArray, count: int, risk: float, delta: float) -> FloatArray:
    """The thresholds to test on `count` calibration nodes, planned on validation nodes.

    A strict start has too few nodes to pass and a loose one too many errors. So rehearse the tests on
    simulated calibration sets, and start where the coverage reached is highest on average.
    """
    cuts = np.append(np.unique(np.quantile(score, 1 - COVERAGES[:-1]))[::-1], -np.inf)
    answered, wrong = _tally(score, error_chance, cuts)
    coverage = answered / len(score)
    outcomes = np.diff([wrong, answered - wrong], prepend=0).clip(min=0) / len(score)
    drawn = np.random.default_rng(0).multinomial(count, outcomes.ravel() / outcomes.sum(), REHEARSALS)
    errors, right = drawn.reshape(REHEARSALS, 2, -1).cumsum(axis=2).transpose(1, 2, 0)
    passed = _passes(errors, errors + right, risk, delta)

    reached = np.zeros((len(cuts) + 1, REHEARSALS))
    for start in reversed(range(len(cuts))):
        reached[start] = passed[start] * np.maximum(coverage[start], reached[start + 1])
    if passed.any():
        return cuts[reached.mean(axis=1).argmax() :]
    return cuts[_error_bound(coverage * count, wrong / len(score) * count, delta).argmin() :]


def certify(
    cuts: FloatArray, score: FloatArray, wrong: BoolArray, risk: float, delta: float
) -> tuple[float, Certificate]:
    """The loosest cut before the first that fails on the calibration nodes, or infinity if none passes."""
    answered, errors = _tally(score, wrong, cuts)
    passes = int(np.logical_and.accumulate(_passes(errors, answered, risk, delta)).sum())
    last = max(passes - 1, 0)
    certificate = Certificate(
        certified=passes > 0,
        risk=risk,
        delta=delta,
        calibration_nodes=len(score),
        accepted=answered[last],
        errors=errors[last],
        **({} if passes else _advice(score, wrong, answered[0], errors[0], risk, delta)),
    )
    return float(cuts[last]) if passes else np.inf, certificate


def _tally(score: FloatArray, wrong: BoolArray | FloatArray, cuts: FloatArray) -> tuple[IntArray, IntArray]:
    """For each cut, the number of nodes that it answers and the sum of `wrong` over them."""
    order = np.argsort(-score)
    answered = np.searchsorted(-score[order], -cuts, side="right")
    return answered, np.append(0, np.cumsum(wrong[order]))[answered]


def _passes(errors: IntArray, answered: IntArray, risk: float, delta: float) -> BoolArray:
    """Whether so few errors would be a fluke, of chance at most δ, were the true rate above `risk`."""
    from scipy.special import bdtr

    return bdtr(errors, answered, risk) <= delta


def _error_bound(answered: FloatArray | IntArray, errors: FloatArray | IntArray, delta: float) -> FloatArray:
    """The lowest risk that would pass, for counts that need not be whole."""
    from scipy.special import betaincinv

    return np.nan_to_num(betaincinv(errors + 1, answered - errors, 1 - delta), nan=1.0)


def _advice(
    score: FloatArray, wrong: BoolArray, first_answered: int, first_errors: int, risk: float, delta: float
) -> dict:
    bound = ceil(100 * _error_bound(np.array(first_answered), np.array(first_errors), delta)) / 100
    answered, errors = _tally(score, wrong, np.quantile(score, 1 - COVERAGES[3:]))
    # Half an error more: a handful of right answers does not show that the rate is zero.
    rate = (errors + 0.5 * (errors.any())) / answered
    labels = len(score) * 1.25 ** np.arange(1, 60)
    answered_then = labels[:, None] * answered / len(score)
    enough = labels[(_error_bound(answered_then, answered_then * rate, delta) <= risk).any(axis=1)]
    return {
        "certifiable_risk": bound if bound < 1 else None,
        "labels_needed": int(float(f"{enough[0]:.2g}")) if len(enough) and enough[0] <= MOST_LABELS else None,
    }


def _percent(share: float) -> str:
    return f"{100 * share:.4g}%"
