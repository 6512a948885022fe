"""A team can review only so many nodes. This rule gives them those where a review is expected to save the most."""

from dataclasses import replace
from typing import Literal, Self

import numpy as np
import scipy  # loads scipy.special on first use
from pydantic import NonNegativeInt, model_validator

from nodecwr.core.types import BoolArray, FloatArray, IntArray, Scores
from nodecwr.errors import InputError
from nodecwr.rules.confidence_scores import log_odds
from nodecwr.rules.miss_costs import MissCostRule, likeliest_other_class
from nodecwr.rules.rule import HIGHEST_CUT, LOWEST_CUT, UNLABELLED, Decisions, Evidence, Threshold


class ReviewsRule(MissCostRule):
    """This rule leaves exactly `reviews` of the unlabelled nodes that it is given, or all of them if they are fewer.

    A review saves what the node's best answer is expected to cost. Without a `miss_cost` all mistakes cost alike, and
    the least sure nodes are left. A labelled node takes no place in the queue: it is held against the threshold's cut,
    which is where the queue ended in the fit.
    """

    name: Literal["reviews"] = "reviews"
    reviews: NonNegativeInt

    @model_validator(mode="after")
    def _refuse_contradictions(self) -> Self:
        if self.miss_cost is not None and not self.has_positive:
            raise InputError.of("missing_rule_key", "rule.miss_cost is about one class; name it with rule.positive.")
        if self.miss_cost is not None and self.score:
            raise InputError.of("unused_rule_key", "rule.score means nothing beside rule.miss_cost, which ranks nodes.")
        return self

    @property
    def reads_unlabelled(self) -> bool:
        return True

    def calibrate(self, evidence: Evidence) -> Threshold:
        threshold = super().calibrate(evidence)
        scores = evidence.covered or evidence.val[0]
        is_unlabelled = _is_unlabelled(scores)
        ranking = self.ranking(scores, threshold)
        ascending = np.sort(ranking[is_unlabelled] if is_unlabelled.any() else ranking)
        if self.reviews == 0:
            return threshold.replace(cut=LOWEST_CUT)
        if self.reviews >= len(ascending):
            return threshold.replace(cut=HIGHEST_CUT)
        return threshold.replace(cut=float(ascending[self.reviews - 1 : self.reviews + 1].mean()))

    def decide(self, scores: Scores, threshold: Threshold) -> Decisions:
        decisions = super().decide(scores, threshold)
        if self.miss_cost is None:
            return replace(decisions, accepted=self._accepted(decisions.score, scores, threshold))

        logits = self.calibrated(scores, threshold)
        answers, expected_costs = self._cheapest_answers(logits, scores)
        accepted = self._accepted(-expected_costs, scores, threshold)
        best_guess = np.where(accepted, answers, decisions.best_guess)
        confidence = scipy.special.expit(log_odds(logits, best_guess))
        return replace(
            decisions, best_guess=best_guess, confidence=confidence, score=-expected_costs, accepted=accepted
        )

    def describe(self, threshold: Threshold) -> str:
        which = "that it is least sure of" if self.miss_cost is None else "whose answers are expected to cost the most"
        return f"leaves for a person the {self.reviews:,} unlabelled nodes {which}"

    def _cheapest_answers(self, logits: FloatArray, scores: Scores) -> tuple[IntArray, FloatArray]:
        """Return each node's cheaper answer, of flagging and clearing it, and what that is expected to cost."""
        assert self.positive is not None, "the class has not been looked up"
        other_class = likeliest_other_class(logits, self.positive)
        cost_of_flagging, cost_of_clearing = self.expected_costs(logits, other_class, scores)
        answers = np.where(cost_of_flagging <= cost_of_clearing, self.positive, other_class)
        return answers, np.minimum(cost_of_flagging, cost_of_clearing)

    def _accepted(self, score: FloatArray, scores: Scores, threshold: Threshold) -> BoolArray:
        """Of unlabelled nodes with equal scores, the earlier rows are reviewed."""
        is_unlabelled = _is_unlabelled(scores)
        accepted = is_unlabelled | (score >= threshold.cut)
        unlabelled = np.flatnonzero(is_unlabelled)
        least_sure_first = unlabelled[score[unlabelled].argsort(kind="stable")]
        accepted[least_sure_first[: self.reviews]] = False
        return accepted


def _is_unlabelled(scores: Scores) -> BoolArray:
    return scores.columns.get(UNLABELLED, np.zeros(len(scores.logits), bool))
