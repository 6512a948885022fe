"""A threshold whose error rate is certified, by Learn-then-Test with a fixed sequence.

The candidate thresholds and their order come from validation nodes alone. Calibration nodes then test
them from strict to loose and stop at the first failure, so the chance of passing any bad one is at most δ.
A precision is one less the error rate of the flags. A recall needs no sequence: it is an order statistic.
"""

from math import ceil, log

import numpy as np
import scipy  # loads scipy.special on first use

from nodecwr.core.settings import Settings
from nodecwr.core.types import BoolArray, FloatArray, IntArray

COVERAGES = np.linspace(0, 1, 41)[1:]
REHEARSALS = 200
ROUNDING = 1e-4  # of log-odds: how far another device may move a score

Counts = IntArray | FloatArray  # planning and advice use expected counts, which need not be whole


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
            sentences.append(f"{_percent(self.risk)} would take {self.labels_needed:,} calibration nodes or more.")
        else:
            sentences.append("Even the surest answers are wrong too often for more calibration nodes to help.")
        return " ".join(sentences)


class PrecisionCertificate(Settings):
    """`flags_needed` is the fewest flagged calibration nodes that could pass, with no mistake among them."""

    certified: bool
    precision: float
    delta: float
    calibration_nodes: int
    flagged: int
    errors: int
    flags_needed: int
    labels_needed: int | None = None

    def describe(self) -> str:
        aim, confidence = _percent(self.precision), _percent(1 - self.delta)
        evidence = f"{self.flagged - self.errors:,} of {self.flagged:,} flags on calibration nodes were right"
        if self.certified:
            return f"With {confidence} confidence, at least {aim} of the flags are right ({evidence})."
        more = f", which would take about {self.labels_needed:,} calibration nodes" if self.labels_needed else ""
        return (
            f"Cannot certify a precision of {aim} with {confidence} confidence, so no node is flagged: {evidence}, "
            f"at the most promising threshold. It needs at least {self.flags_needed:,} positives among the "
            f"{self.calibration_nodes:,} calibration nodes, and more for each wrong flag{more}."
        )


class RecallCertificate(Settings):
    """Of the `positives` among the calibration nodes, the threshold clears `missed`."""

    certified: bool
    recall: float
    delta: float
    calibration_nodes: int
    positives: int
    missed: int
    positives_needed: int

    def describe(self) -> str:
        aim, confidence = _percent(self.recall), _percent(1 - self.delta)
        if self.certified:
            evidence = f"{self.missed:,} of {self.positives:,} among the calibration nodes were"
            return f"With {confidence} confidence, at least {aim} of the positives are not cleared ({evidence})."
        said = (
            f"Cannot certify a recall of {aim} with {confidence} confidence, so no node is cleared: that needs "
            f"{self.positives_needed:,} positives among the calibration nodes, and there are {self.positives:,}."
        )
        if not self.positives:
            return said
        most = int(100 * self.delta ** (1 / self.positives))
        return f"{said} Label {self.positives_needed / self.positives:.1f} times as many nodes, or ask for {most}%."


def certify_recall(
    score: FloatArray, positive: BoolArray, recall: float, delta: float
) -> tuple[float, RecallCertificate]:
    """The highest cut below which nodes may be cleared, or minus infinity.

    A cut just under the (k + 1)th lowest of n positives misses more than 1 - `recall` of all positives with
    chance BinomCDF(k; n, 1 - `recall`), so the largest k that passes is taken.
    """
    ranked = np.sort(score[positive])
    passes = int(_passes(np.arange(len(ranked)), np.array(len(ranked)), 1 - recall, delta).sum())
    cut = float(ranked[passes - 1]) - ROUNDING if passes else -np.inf
    return cut, RecallCertificate(
        certified=passes > 0,
        recall=recall,
        delta=delta,
        calibration_nodes=len(score),
        positives=len(ranked),
        missed=int((ranked < cut).sum()),
        positives_needed=_fewest(recall, delta),
    )


def certify_precision(
    cuts: FloatArray, score: FloatArray, positive: BoolArray, precision: float, delta: float
) -> tuple[float, PrecisionCertificate]:
    """As `certify`, where a flag is an answer."""
    within = score >= cuts[-1]
    cut, tests = certify(cuts, score[within], ~positive[within], 1 - precision, delta)
    return cut, PrecisionCertificate(
        certified=tests.certified,
        precision=precision,
        delta=delta,
        calibration_nodes=len(score),
        flagged=tests.accepted,
        errors=tests.errors,
        flags_needed=_fewest(precision, delta),
        labels_needed=tests.labels_needed and _rounded(tests.labels_needed / within.mean()),
    )


def candidate_cuts(score: FloatArray, error_chance: FloatArray, count: int, risk: float, delta: float) -> FloatArray:
    """The thresholds to test on `count` calibration nodes, planned on validation nodes.

    A strict start has too few nodes to pass and a loose one too many errors. So rehearse the tests on
    simulated calibration sets, and start where the coverage reached is highest on average. Each rehearsal
    draws its own error rates (a Bayesian bootstrap), since a few hundred nodes fix them only roughly.
    """
    cuts = np.append(np.unique(np.quantile(score, 1 - COVERAGES[:-1]))[::-1], -np.inf)
    answered, wrong = _tally(score, error_chance, cuts)
    coverage = answered / len(score)
    outcomes = np.diff([wrong, answered - wrong], prepend=0).clip(min=0).ravel()
    random = np.random.default_rng(0)
    drawn = random.multinomial(count, random.dirichlet(outcomes, REHEARSALS))
    errors, right = drawn.reshape(REHEARSALS, 2, -1).cumsum(axis=2).transpose(1, 2, 0)
    passed = _passes(errors, errors + right, risk, delta)

    reached = np.zeros((len(cuts) + 1, REHEARSALS))
    for start in reversed(range(len(cuts))):
        reached[start] = passed[start] * np.maximum(coverage[start], reached[start + 1])
    if passed.any():
        return cuts[reached.mean(axis=1).argmax() :]
    return cuts[_error_bound(wrong / len(score) * count, coverage * count, delta).argmin() :]


def certify(
    cuts: FloatArray, score: FloatArray, wrong: BoolArray, risk: float, delta: float
) -> tuple[float, Certificate]:
    """The loosest cut before the first that fails on the calibration nodes, or infinity if none passes."""
    answered, errors = _tally(score, wrong, cuts)
    passes = int(np.logical_and.accumulate(_passes(errors, answered, risk, delta)).sum())
    last = max(passes - 1, 0)
    bound = ceil(100 * _error_bound(errors, answered, delta)[last]) / 100
    return float(cuts[last]) if passes else np.inf, Certificate(
        certified=passes > 0,
        risk=risk,
        delta=delta,
        calibration_nodes=len(score),
        accepted=answered[last],
        errors=errors[last],
        certifiable_risk=None if passes or bound == 1 else bound,
        labels_needed=None if passes else _labels_needed(score, wrong, risk, delta),
    )


def _tally(score: FloatArray, wrong: BoolArray | FloatArray, cuts: FloatArray) -> tuple[IntArray, IntArray]:
    """For each cut, the number of nodes that it answers and the sum of `wrong` over them."""
    order = np.argsort(-score)
    answered = np.searchsorted(-score[order], -cuts, side="right")
    return answered, np.append(0, np.cumsum(wrong[order]))[answered]


def _passes(errors: Counts, answered: Counts, risk: float, delta: float) -> BoolArray:
    """Whether BinomCDF(errors; answered, risk) <= δ: so few errors would be a fluke, were the rate above `risk`."""
    return (errors < answered) & (scipy.special.betainc(answered - errors, errors + 1, 1 - risk) <= delta)


def _error_bound(errors: Counts, answered: Counts, delta: float) -> FloatArray:
    """The lowest risk that would pass."""
    return np.where(errors < answered, scipy.special.betaincinv(errors + 1, answered - errors, 1 - delta), 1.0)


def _labels_needed(score: FloatArray, wrong: BoolArray, risk: float, delta: float) -> int | None:
    """How many calibration nodes would let some threshold pass, if the error rates seen here held."""
    if not len(score):
        return None
    answered, errors = _tally(score, wrong, np.quantile(score, np.linspace(0, 0.9, 10)))
    growth = np.geomspace(1.1, 1000, 40)[:, None]
    enough = growth[_passes(growth * errors, growth * answered, risk, delta).any(axis=1), 0]
    return _rounded(enough[0] * len(score)) if len(enough) else None


def _fewest(share: float, delta: float) -> int:
    """How many successes in a row certify that share of successes."""
    return ceil(log(delta) / log(share))


def _rounded(count: float) -> int:
    return int(float(f"{count:.2g}"))


def _percent(share: float) -> str:
    return f"{100 * share:.4g}%"
