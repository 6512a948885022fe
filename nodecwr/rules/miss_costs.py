"""Clearing a positive has a price, which is one number or stands in a column. Any other mistake costs 1."""

from contextlib import suppress
from typing import Annotated, Any

import numpy as np
import scipy  # loads scipy.special on first use
from pydantic import BeforeValidator, Field

from nodecwr.core.types import FloatArray, IntArray, Scores
from nodecwr.rules.confidence_scores import log_odds
from nodecwr.rules.rule import Decisions, Rule, column_key


def _number_if_it_is_one(value: Any) -> Any:
    """The command line gives numbers as text."""
    if isinstance(value, str):
        with suppress(ValueError):
            return float(value)
    return value


MissCost = Annotated[Annotated[float, Field(gt=0)] | str, BeforeValidator(_number_if_it_is_one)]


class MissCostRule(Rule):
    """A subclass weighs flagging a node against clearing it, where a positive that is cleared costs `miss_cost`."""

    miss_cost: MissCost | None = None

    @property
    def cost_column(self) -> str | None:
        return self.miss_cost if isinstance(self.miss_cost, str) else None

    def miss_costs_of(self, scores: Scores) -> FloatArray | None:
        return None if self.cost_column is None else scores.columns[column_key("miss_cost", self.cost_column)]

    def expected_costs(
        self, logits: FloatArray, other_class: IntArray, scores: Scores
    ) -> tuple[FloatArray, FloatArray]:
        """Return what flagging each node is expected to cost, and what clearing it as `other_class` is."""
        assert self.positive is not None, "the class has not been looked up"
        positive_odds = log_odds(logits, self.positive)
        p_positive = scipy.special.expit(positive_odds)
        p_not_other = scipy.special.expit(-log_odds(logits, other_class))
        p_third_class = (p_not_other - p_positive).clip(min=0)
        cost_of_clearing = self._price_of_miss(self.miss_costs_of(scores)) * p_positive + p_third_class
        return scipy.special.expit(-positive_odds), cost_of_clearing

    def costs(self, decisions: Decisions, labels: IntArray) -> FloatArray | None:
        if self.miss_cost is None:
            return super().costs(decisions, labels)
        cost_of_mistake = np.where(labels == self.positive, self._price_of_miss(decisions.miss_costs), 1)
        return np.where(decisions.accepted, cost_of_mistake * (decisions.best_guess != labels), self.cost or 0.0)

    def cost_of_a_mistake(self, decisions: Decisions) -> float:
        """With a cost for each node, a miss is a cleared node's, as likely as that node is to be positive."""
        if decisions.miss_costs is None:
            return max(float(self.miss_cost or 1), 1)
        assert decisions.probabilities is not None
        is_cleared = decisions.accepted & (decisions.best_guess != self.positive)
        miss_probabilities = is_cleared * decisions.probabilities[:, self.positive].astype(float)
        if not miss_probabilities.any():
            return 1
        # Sorted terms give the same sums when a saved model has its test nodes in another order.
        return max(np.sort(miss_probabilities * decisions.miss_costs).sum() / np.sort(miss_probabilities).sum(), 1)

    def _price_of_miss(self, of_nodes: FloatArray | None) -> FloatArray | float:
        if of_nodes is not None:
            return of_nodes
        assert isinstance(self.miss_cost, float)
        return self.miss_cost


def likeliest_other_class(logits: FloatArray, positive: int) -> IntArray:
    """Return the class that each node gets if it is cleared."""
    is_positive_column = np.arange(logits.shape[1]) == positive
    return np.where(is_positive_column, -np.inf, logits).argmax(axis=1)
