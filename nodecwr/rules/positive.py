"""The rules for one class against all others. A node is flagged as that class, cleared, or left for a person."""

from math import ceil
from typing import ClassVar, Literal

import numpy as np
import scipy  # loads scipy.special on first use
from pydantic import Field

from nodecwr.core.types import BoolArray, FloatArray, IntArray, Scores
from nodecwr.rules.guarantee import candidate_cuts, certify_precision, certify_recall
from nodecwr.rules.rule import Chance, Decisions, Evidence, Rule, Share, Threshold, probabilities
from nodecwr.rules.sureness import log_odds


class PositiveRule(Rule):
    """A cleared node gets its likeliest other class. The best guess at an answered node is its answer."""

    positive: int = Field(ge=0)

    def actions(self, logits: FloatArray, other: IntArray, threshold: Threshold) -> tuple[BoolArray, BoolArray]:
        """Which nodes to flag and which to clear, from calibrated logits. A flag wins."""
        raise NotImplementedError

    def decide(self, scores: Scores, threshold: Threshold) -> Decisions:
        logits = self.calibrated(scores, threshold)
        other = np.where(np.arange(logits.shape[1]) == self.positive, -np.inf, logits).argmax(axis=1)
        flagged, cleared = self.actions(logits, other, threshold)
        best_guess = np.select([flagged, cleared], [self.positive, other], logits.argmax(axis=1))
        odds = log_odds(logits, best_guess)
        return Decisions(best_guess, scipy.special.expit(odds), odds, flagged | cleared, probabilities(logits))


class CostsRule(PositiveRule):
    """The cheapest action, where a missed positive costs `miss_cost`, another mistake 1 and a review `cost`."""

    name: Literal["costs"] = "costs"
    cost: Share
    miss_cost: float = Field(gt=0)

    @property
    def dearest_mistake(self) -> float:
        return max(self.miss_cost, 1)

    def actions(self, logits: FloatArray, other: IntArray, threshold: Threshold) -> tuple[BoolArray, BoolArray]:
        p, p_other = (scipy.special.expit(log_odds(logits, classes)) for classes in (self.positive, other))
        flagging, clearing = 1 - p, self.miss_cost * p + (1 - p - p_other)
        return flagging <= np.minimum(clearing, self.cost), clearing <= self.cost

    def prices(self, decisions: Decisions, labels: IntArray) -> FloatArray:
        mistake = np.where(labels == self.positive, self.miss_cost, 1)
        return np.where(decisions.accepted, mistake * (decisions.best_guess != labels), self.cost)

    def describe(self, threshold: Threshold) -> str:
        even = 1 / (1 + self.miss_cost)  # where flagging and clearing cost the same
        return _described(min(self.cost / self.miss_cost, even), max(1 - self.cost, even))


class CertifiedRule(PositiveRule):
    """Clear as much as a certified `recall` allows, and flag as much as a certified `precision` does."""

    name: Literal["certified"] = "certified"
    recall: Chance | None = None
    precision: Chance | None = None
    delta: Chance = 0.1
    needs_calibration: ClassVar[bool] = True

    def calibrate(self, evidence: Evidence) -> Threshold:
        assert evidence.calibration, "a guarantee needs calibration nodes"
        threshold, delta = super().calibrate(evidence), self.delta / (2 if self.recall and self.precision else 1)
        val, held_out = (
            (log_odds(self.calibrated(scores, threshold), self.positive), labels == self.positive)
            for scores, labels in (evidence.val, evidence.calibration)
        )
        if self.recall:
            cut, recall = certify_recall(*held_out, self.recall, delta)
            threshold = threshold.but(clear_below=max(cut, threshold.clear_below), recall=recall)
        if self.precision:
            cuts = _flag_cuts(*val, len(held_out[0]), self.precision, delta)
            # Every cut that passes is certified, so stop before flagging what could be cleared.
            cuts = cuts[: np.count_nonzero(cuts > threshold.clear_below) + 1]
            cut, precision = certify_precision(cuts, *held_out, self.precision, delta)
            threshold = threshold.but(flag_from=min(cut, threshold.flag_from), precision=precision)
        return threshold

    def actions(self, logits: FloatArray, other: IntArray, threshold: Threshold) -> tuple[BoolArray, BoolArray]:
        odds = log_odds(logits, self.positive)
        return odds >= threshold.flag_from, odds < threshold.clear_below

    def describe(self, threshold: Threshold) -> str:
        return _described(*scipy.special.expit([min(threshold.clear_below, threshold.flag_from), threshold.flag_from]))


def _flag_cuts(odds: FloatArray, positive: BoolArray, count: int, precision: float, delta: float) -> FloatArray:
    """Planned on the top of the ranking alone: more flags than positives / `precision` cannot be precise enough."""
    top = np.argsort(-odds)[: ceil(max(positive.sum(), 1) / precision)]
    error_chance = (scipy.special.expit(-odds[top]) + ~positive[top]) / 2
    cuts = candidate_cuts(odds[top], error_chance, round(count * len(top) / len(odds)), 1 - precision, delta)
    return cuts.clip(min=odds[top].min())


def _described(clear_below: float, flag_from: float) -> str:
    clears = f"clears those below {100 * clear_below:.3g}%" if clear_below > 0 else "clears none"
    if flag_from < 1:
        return f"flags nodes that are at least {100 * flag_from:.3g}% likely to be positive, and {clears}"
    return f"flags no node, and {clears}" + " likely to be positive" * bool(clear_below > 0)
