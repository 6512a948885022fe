"""Paired differences between two methods, with intervals over seeds and over test nodes.

Arrays are (seeds, nodes), with a column for each node that any seed tests on.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import hypot, nan, sqrt

import numpy as np
from scipy.special import stdtrit

from nodecwr.core.types import BoolArray, FloatArray, IntArray
from nodecwr.metrics import LEVEL, Interval, mean_interval


@dataclass(frozen=True)
class Outcomes:
    """What one method did. A seed that has no result tests no node; an untested node's score is -inf."""

    tested: BoolArray
    correct: BoolArray
    accepted: BoolArray
    score: FloatArray

    @cached_property
    def _rank(self) -> IntArray:
        order, rank = np.argsort(-self.score, axis=1), np.empty_like(self.score, dtype=np.int32)
        np.put_along_axis(rank, order, np.arange(order.shape[-1]), axis=1)
        return rank

    def matched_to(self, other: "Outcomes") -> "Outcomes":
        """Move each seed's threshold until it answers as many nodes as `other` does. Labels play no part."""
        return replace(self, accepted=self.tested & (self._rank < _count(other.accepted)))

    def accuracy_at_threshold_of(self, other: "Outcomes") -> float:
        """How often the nodes are right that `matched_to(other)` only just answers or only just rejects."""
        near = self.tested & (abs(self._rank - _count(other.accepted)) <= np.sqrt(_count(self.tested)))
        return float(self.correct[near].sum() / max(near.sum(), 1))


@dataclass(frozen=True)
class Difference:
    """Two methods' figures for each seed, NaN where they cannot be paired.

    `influence[s, i]` is how far node i pulls seed s's difference, to first order. Each row sums to zero.
    """

    first: FloatArray
    second: FloatArray
    influence: FloatArray

    @classmethod
    def in_risk(cls, first: Outcomes, second: Outcomes, cost: float) -> "Difference":
        prices = [(np.where(side.accepted, ~side.correct, cost), side.tested) for side in (first, second)]
        return cls._between(*prices, paired=_same_nodes(first, second))

    @classmethod
    def in_accuracy(cls, first: Outcomes, second: Outcomes) -> "Difference":
        """Accuracy on answered nodes, once `second` is matched to the coverage of `first`."""
        paired = _same_nodes(first, second)
        if np.array_equal(first.accepted, second.accepted):
            return cls._between((first.correct, first.accepted), (second.correct, second.accepted), paired=paired)
        matched = second.matched_to(first).accepted
        fixed = cls._between((first.correct, first.accepted), (second.correct, matched), paired=paired)
        # A node that only one side answers also moves the matched threshold, past a node of marginal accuracy.
        moved = (first.accepted.astype(float) - matched) / np.maximum(_count(matched), 1)
        shortfall = fixed.second[:, None] - second.accuracy_at_threshold_of(first)
        return replace(fixed, influence=fixed.influence + moved * shortfall)

    @classmethod
    def _between(cls, *sides: tuple[np.ndarray, BoolArray], paired: BoolArray) -> "Difference":
        """Each side is a value per node, and the nodes to average it over."""
        means, influences = [], []
        for values, counts in sides:
            total = _count(counts)
            weights = counts / np.maximum(total, 1)
            mean = (weights * values).sum(axis=1, keepdims=True)
            means.append(mean[:, 0])
            influences.append(weights * (values - mean))
            paired = paired & (total[:, 0] > 0)
        first, second = np.where(paired, means, nan)
        return cls(first, second, influences[0] - influences[1])

    @classmethod
    def average(cls, parts: Sequence["Difference"]) -> "Difference":
        """The mean of several settings' differences, over the seeds that all of them have."""
        return cls(*(np.mean([getattr(part, name) for part in parts], axis=0) for name in vars(parts[0])))

    @property
    def paired(self) -> BoolArray:
        return ~np.isnan(self.first)

    def over_seeds(self) -> Interval:
        """Student's paired interval: what other seeds might give on these test nodes."""
        return mean_interval(self.first - self.second)

    def over_seeds_and_nodes(self) -> Interval:
        """What other seeds might give on other test nodes.

        Seeds that share test nodes share those nodes' luck, which more seeds never average away. Its
        variance is the mean covariance between two seeds' influences (clustering in two ways), and its
        margin adds to that over seeds in quadrature, so each keeps its own degrees of freedom.
        """
        over_seeds, influence = self.over_seeds(), self.influence[self.paired]
        seeds, nodes = influence.shape
        if seeds < 2 or nodes < 2:
            return over_seeds
        cross_products = np.square(influence.sum(axis=0)).sum() - np.square(influence).sum()
        shared = max(cross_products, 0.0) / (seeds * (seeds - 1))
        estimate = over_seeds.estimate
        margin = hypot(over_seeds.high - estimate, stdtrit(nodes - 1, (1 + LEVEL) / 2) * sqrt(shared))
        return Interval(estimate, estimate - margin, estimate + margin)


def _count(flags: BoolArray) -> IntArray:
    return flags.sum(axis=1, keepdims=True)


def _same_nodes(first: Outcomes, second: Outcomes) -> BoolArray:
    return np.all(first.tested == second.tested, axis=1)
