"""These rules set one class against all others. A node is flagged as that class, cleared, or left for a person."""

from math import ceil
from typing import ClassVar, Literal, Self

import numpy as np
import scipy  # loads scipy.special on first use
from pydantic import Field, model_validator

from nodecwr.core.types import Aim, BoolArray, FloatArray, IntArray, Scores
from nodecwr.errors import InputError
from nodecwr.rules.confidence_scores import log_odds
from nodecwr.rules.guarantee import candidate_cuts, certify_precision, refuse_base_rate
from nodecwr.rules.recall import certify_recall
from nodecwr.rules.rule import Decisions, Evidence, Probability, Rule, Share, Threshold, softmax


class PositiveRule(Rule):
    """A subclass says which nodes to flag and which to clear. A cleared node gets its likeliest other class."""

    @model_validator(mode="after")
    def _require_class(self) -> Self:
        if not self.has_positive:
            template = "The {rule} rule is about one class; name it with rule.positive."
            raise InputError.of("missing_rule_key", template, rule=self.name)
        return self

    @classmethod
    def fields_for(cls, aim: Aim) -> list[str]:
        return [field for field in super().fields_for(aim) if field != "score"]

    def actions(self, logits: FloatArray, other_class: IntArray, threshold: Threshold) -> tuple[BoolArray, BoolArray]:
        """Return which nodes to flag and which to clear, from calibrated logits. A flag wins."""
        raise NotImplementedError

    def positive_odds(self, logits: FloatArray) -> FloatArray:
        """Return the log-odds of the positive class."""
        assert self.positive is not None, "the class has not been looked up"
        return log_odds(logits, self.positive)

    def ranking(self, scores: Scores, threshold: Threshold) -> FloatArray:
        return self.positive_odds(self.calibrated(scores, threshold))

    def decide(self, scores: Scores, threshold: Threshold) -> Decisions:
        assert self.positive is not None, "the class has not been looked up"
        logits = self.calibrated(scores, threshold)
        is_positive_column = np.arange(logits.shape[1]) == self.positive
        other_class = np.where(is_positive_column, -np.inf, logits).argmax(axis=1)
        flagged, cleared = self.actions(logits, other_class, threshold)
        best_guess = np.select([flagged, cleared], [self.positive, other_class], logits.argmax(axis=1))
        best_odds = log_odds(logits, best_guess)
        return Decisions(best_guess, scipy.special.expit(best_odds), best_odds, flagged | cleared, softmax(logits))


class CostsRule(PositiveRule):
    """This rule takes the cheapest action. A missed positive costs `miss_cost`, another mistake 1, a review `cost`."""

    name: Literal["costs"] = "costs"
    cost: Share
    miss_cost: float = Field(gt=0)

    @property
    def highest_cost(self) -> float:
        return max(self.miss_cost, 1)

    def actions(self, logits: FloatArray, other_class: IntArray, threshold: Threshold) -> tuple[BoolArray, BoolArray]:
        p_positive = scipy.special.expit(self.positive_odds(logits))
        p_other = scipy.special.expit(log_odds(logits, other_class))
        cost_of_flagging = 1 - p_positive
        cost_of_clearing = self.miss_cost * p_positive + (1 - p_positive - p_other)
        flagged = cost_of_flagging <= np.minimum(cost_of_clearing, self.cost)
        return flagged, cost_of_clearing <= self.cost

    def costs(self, decisions: Decisions, labels: IntArray) -> FloatArray:
        cost_of_mistake = np.where(labels == self.positive, self.miss_cost, 1)
        return np.where(decisions.accepted, cost_of_mistake * (decisions.best_guess != labels), self.cost)

    def describe(self, threshold: Threshold) -> str:
        break_even = 1 / (1 + self.miss_cost)  # the probability at which flagging and clearing cost the same
        clear_below = min(self.cost / self.miss_cost, break_even)
        flag_from = max(1 - self.cost, break_even)
        return _describe_cuts(clear_below, flag_from)


class CertifiedRule(PositiveRule):
    """This rule clears as much as a certified `recall` allows, and flags as much as a certified `precision` does."""

    name: Literal["certified"] = "certified"
    recall: Probability | None = None
    precision: Probability | None = None
    delta: Probability = 0.1
    needs_calibration: ClassVar[bool] = True

    @model_validator(mode="after")
    def _require_promise(self) -> Self:
        if not (self.recall or self.precision):
            raise InputError.of("missing_rule_key", "The certified rule needs rule.recall, rule.precision or both.")
        if self.precision:
            refuse_base_rate(self.base_rate, "precision")
        return self

    def calibrate(self, evidence: Evidence) -> Threshold:
        assert evidence.calibration, "a guarantee needs calibration nodes"
        threshold = super().calibrate(evidence)
        # Both promises must hold together, so they share δ.
        delta = self.delta / 2 if self.recall and self.precision else self.delta
        scores, labels = evidence.calibration
        odds = self.ranking(scores, threshold)
        is_positive = labels == self.positive
        pool_odds = None if evidence.pool is None else self.ranking(evidence.pool, threshold)

        if self.recall:
            pool_size = None if pool_odds is None else len(pool_odds)
            cut, recall = certify_recall(odds, is_positive, self.recall, delta, pool_size, self.base_rate)
            threshold = threshold.replace(clear_below=max(cut, threshold.clear_below), recall=recall)
        if self.precision:
            val_scores, val_labels = evidence.val
            val_odds = self.ranking(val_scores, threshold)
            cuts = _flag_cuts(val_odds, val_labels == self.positive, len(odds), self.precision, delta, pool_odds)
            # Every cut that passes is certified, so stop before flagging what could be cleared.
            cuts = cuts[: np.count_nonzero(cuts > threshold.clear_below) + 1]
            cut, precision = certify_precision(cuts, odds, is_positive, self.precision, delta, pool_odds)
            threshold = threshold.replace(flag_from=min(cut, threshold.flag_from), precision=precision)
        return threshold

    def actions(self, logits: FloatArray, other_class: IntArray, threshold: Threshold) -> tuple[BoolArray, BoolArray]:
        odds = self.positive_odds(logits)
        return odds >= threshold.flag_from, odds < threshold.clear_below

    def describe(self, threshold: Threshold) -> str:
        clear_below = scipy.special.expit(min(threshold.clear_below, threshold.flag_from))
        return _describe_cuts(clear_below, scipy.special.expit(threshold.flag_from))


def _flag_cuts(
    val_odds: FloatArray,
    is_positive: BoolArray,
    calibration_size: int,
    precision: float,
    delta: float,
    pool_odds: FloatArray | None,
) -> FloatArray:
    """Return the cuts to test for a precision, planned on the top of the validation nodes' ranking.

    More flags than positives / `precision` cannot be precise enough, so the rest of the ranking is left out.
    """
    most_flags = ceil(max(is_positive.sum(), 1) / precision)
    top = np.argsort(-val_odds)[:most_flags]
    top_odds = val_odds[top]
    lowest_odds = top_odds.min()
    error_probability = (scipy.special.expit(-top_odds) + ~is_positive[top]) / 2
    calibration_in_top = round(calibration_size * len(top) / len(val_odds))
    pool_in_top = None if pool_odds is None else pool_odds[pool_odds >= lowest_odds]
    cuts = candidate_cuts(top_odds, error_probability, calibration_in_top, 1 - precision, delta, pool_in_top)
    return cuts.clip(min=lowest_odds)


def _describe_cuts(clear_below: float, flag_from: float) -> str:
    """Put two probabilities of the positive class into words that follow "It"."""
    clears = f"clears those below {100 * clear_below:.3g}%" if clear_below > 0 else "clears none"
    if flag_from < 1:
        return f"flags nodes that are at least {100 * flag_from:.3g}% likely to be positive, and {clears}"
    if clear_below > 0:
        return f"flags no node, and {clears} likely to be positive"
    return f"flags no node, and {clears}"
