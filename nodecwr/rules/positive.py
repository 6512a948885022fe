"""These rules set one class against all others. A node is flagged as that class, cleared, or left for a person."""

from math import ceil
from typing import Literal, NamedTuple, Self

import numpy as np
import scipy  # loads scipy.special on first use
from pydantic import model_validator

from nodecwr.core.types import Aim, BoolArray, FloatArray, IntArray, Scores
from nodecwr.errors import InputError
from nodecwr.rules.confidence_scores import log_odds
from nodecwr.rules.groups import PromisingRule
from nodecwr.rules.guarantee import candidate_cuts, certify_precision, refuse_base_rate, successes_needed
from nodecwr.rules.miss_costs import MissCost, MissCostRule, likeliest_other_class
from nodecwr.rules.recall import certify_recall
from nodecwr.rules.rule import Decisions, Evidence, Probability, Rule, Share, Threshold, softmax


class ProbabilityCuts(NamedTuple):
    """These are the probabilities of the positive class below which a node is cleared, and from which it is flagged."""

    clear_below: float
    flag_from: float

    @classmethod
    def of(cls, threshold: Threshold) -> Self:
        """Return a threshold's cuts, which are log-odds, as probabilities. Where the two overlap, a flag wins."""
        flag_from = scipy.special.expit(threshold.flag_from)
        return cls(min(scipy.special.expit(threshold.clear_below), flag_from), flag_from)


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

    def actions(
        self, logits: FloatArray, other_class: IntArray, scores: Scores, threshold: Threshold
    ) -> tuple[BoolArray, BoolArray]:
        """Return which nodes to flag and which to clear, from their calibrated `logits`. A flag wins."""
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
        other_class = likeliest_other_class(logits, self.positive)
        flagged, cleared = self.actions(logits, other_class, scores, threshold)
        best_guess = np.select([flagged, cleared], [self.positive, other_class], logits.argmax(axis=1))
        best_odds = log_odds(logits, best_guess)
        return Decisions(
            best_guess=best_guess,
            confidence=scipy.special.expit(best_odds),
            score=best_odds,
            accepted=flagged | cleared,
            probabilities=softmax(logits),
            groups=None if self.by is None else self.groups_of(scores),
            miss_costs=self.miss_costs_of(scores),
        )


class CostsRule(PositiveRule, MissCostRule):
    """This rule takes the cheapest action. A missed positive costs `miss_cost`, another mistake 1, a review `cost`."""

    name: Literal["costs"] = "costs"
    cost: Share
    miss_cost: MissCost

    def actions(
        self, logits: FloatArray, other_class: IntArray, scores: Scores, threshold: Threshold
    ) -> tuple[BoolArray, BoolArray]:
        cost_of_flagging, cost_of_clearing = self.expected_costs(logits, other_class, scores)
        flagged = cost_of_flagging <= np.minimum(cost_of_clearing, self.cost)
        return flagged, cost_of_clearing <= self.cost

    def probability_cuts(self) -> ProbabilityCuts:
        """Return the cuts that the costs imply. There are such only if every miss costs the same."""
        assert not isinstance(self.miss_cost, str)
        break_even = 1 / (1 + self.miss_cost)  # the probability at which flagging and clearing cost the same
        return ProbabilityCuts(
            clear_below=min(self.cost / self.miss_cost, break_even), flag_from=max(1 - self.cost, break_even)
        )

    def describe(self, threshold: Threshold) -> str:
        if isinstance(self.miss_cost, str):
            return f'flags, clears or leaves each node, whichever is cheapest where a miss costs its "{self.miss_cost}"'
        return _describe_cuts(*self.probability_cuts())


class CertifiedRule(PositiveRule, PromisingRule):
    """This rule clears as much as a certified `recall` allows, and flags as much as a certified `precision` does."""

    name: Literal["certified"] = "certified"
    recall: Probability | None = None
    precision: Probability | None = None
    delta: Probability = 0.1

    @model_validator(mode="after")
    def _require_promise(self) -> Self:
        if not (self.recall or self.precision):
            raise InputError.of("missing_rule_key", "The certified rule needs rule.recall, rule.precision or both.")
        if self.precision:
            refuse_base_rate(self.base_rate, "precision")
        return self

    def labels_needed(self, num_groups: int) -> int:
        shares = [share for share in (self.recall, self.precision) if share]
        return successes_needed(min(shares), self._delta_of_each(num_groups))

    def count_labels(self, labels: IntArray) -> int:
        """A recall rests on the positives alone. The test of a precision must not be chosen by the labels it tests."""
        return len(labels) if self.precision else int(np.count_nonzero(labels == self.positive))

    def certify(self, evidence: Evidence, threshold: Threshold, num_groups: int) -> Threshold:
        assert evidence.calibration, "a guarantee needs calibration nodes"
        delta = self._delta_of_each(num_groups)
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

    def actions(
        self, logits: FloatArray, other_class: IntArray, scores: Scores, threshold: Threshold
    ) -> tuple[BoolArray, BoolArray]:
        odds = self.positive_odds(logits)
        groups = None if self.by is None else self.groups_of(scores)
        return odds >= threshold.for_nodes("flag_from", groups), odds < threshold.for_nodes("clear_below", groups)

    def describe_cuts(self, threshold: Threshold) -> str:
        return _describe_cuts(*ProbabilityCuts.of(threshold))

    def _delta_of_each(self, num_groups: int) -> float:
        """All the promises must hold together, so they share δ."""
        return self.delta / num_groups / (2 if self.recall and self.precision else 1)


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
