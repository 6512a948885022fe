"""This module holds the statistics of a paired comparison: a difference, with intervals over seeds and test nodes.

Arrays have the shape (seeds, nodes), with a column for each node that any seed tests on.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import hypot, nan, sqrt
from typing import NamedTuple, Self

import numpy as np
from scipy.special import stdtrit

from nodecwr.core.types import BoolArray, FloatArray, IntArray
from nodecwr.metrics import INTERVAL_LEVEL, Interval, mean_interval


@dataclass(frozen=True)
class Outcomes:
    """Outcomes record what one arm did on each test node, for each seed.

    A seed that has no result tests no node. An untested node's score is -inf.
    """

    tested: BoolArray
    correct: BoolArray
    accepted: BoolArray
    score: FloatArray

    @cached_property
    def _rank(self) -> IntArray:
        """Return each node's rank within its seed, where 0 is the highest score."""
        order = np.argsort(-self.score, axis=1)
        rank = np.empty_like(self.score, dtype=np.int32)
        np.put_along_axis(rank, order, np.arange(order.shape[1]), axis=1)
        return rank

    def matched_to(self, other: "Outcomes") -> Self:
        """Move each seed's threshold until it answers as many nodes as `other` does. Labels play no part."""
        return replace(self, accepted=self.tested & (self._rank < _count_per_seed(other.accepted)))

    def accuracy_at_threshold_of(self, other: "Outcomes") -> float:
        """Return the accuracy on the nodes that `matched_to(other)` only just answers or only just rejects.

        Those are the √n nodes on either side of the threshold, which is the scale on which it moves by chance.
        """
        distance = abs(self._rank - _count_per_seed(other.accepted))
        near_threshold = self.tested & (distance <= np.sqrt(_count_per_seed(self.tested)))
        return float(self.correct[near_threshold].sum() / max(near_threshold.sum(), 1))


class SeedMeans(NamedTuple):
    """Seed means hold one side's mean for each seed, and how far each node moves it. NaN is a mean of no nodes."""

    means: FloatArray
    influence: FloatArray


class Jackknife(NamedTuple):
    """A jackknife holds a metric for each seed, and (seeds, groups) as it is without each group of the test nodes."""

    values: FloatArray
    left_out: FloatArray

    def seed_means(self) -> SeedMeans:
        """Return the values with influences whose squares sum to the jackknife's variance.

        For G groups that is (G - 1) / G times the sum of squared deviations of the left-out values. A group without
        which the metric is undefined is taken to leave it as it is.
        """
        left_out = np.nan_to_num(np.where(np.isnan(self.left_out), self.values[:, None], self.left_out))
        num_groups = left_out.shape[1]
        deviations = left_out - left_out.mean(axis=1, keepdims=True)
        return SeedMeans(self.values, -sqrt((num_groups - 1) / num_groups) * deviations)


@dataclass(frozen=True)
class PairedDifference:
    """A paired difference holds two arms' values of a metric for each seed, or NaN where they cannot be paired.

    `influence[s, i]` is how far node i moves seed s's difference, to first order. Each row sums to zero.
    """

    first: FloatArray
    second: FloatArray
    influence: FloatArray

    @classmethod
    def in_risk(cls, first: Outcomes, second: Outcomes, cost: float) -> Self:
        """Return the difference in 0-d-1 risk, where a wrong answer costs 1 and a rejection `cost`."""
        first_risk = _seed_means(np.where(first.accepted, ~first.correct, cost), over=first.tested)
        second_risk = _seed_means(np.where(second.accepted, ~second.correct, cost), over=second.tested)
        return cls._between(first_risk, second_risk, have_same_nodes(first, second))

    @classmethod
    def in_accuracy(cls, first: Outcomes, second: Outcomes) -> Self:
        """Return the difference in accuracy on answered nodes, once `second` answers as many as `first`."""
        same_nodes = have_same_nodes(first, second)
        first_accuracy = _seed_means(first.correct, over=first.accepted)
        if np.array_equal(first.accepted, second.accepted):
            return cls._between(first_accuracy, _seed_means(second.correct, over=second.accepted), same_nodes)

        second_accepted = second.matched_to(first).accepted
        difference = cls._between(first_accuracy, _seed_means(second.correct, over=second_accepted), same_nodes)
        # A node that only one side answers also moves the matched threshold, past a node of marginal accuracy.
        num_answers = np.maximum(_count_per_seed(second_accepted), 1)
        threshold_shift = (first.accepted.astype(float) - second_accepted) / num_answers
        marginal_shortfall = difference.second[:, None] - second.accuracy_at_threshold_of(first)
        return replace(difference, influence=difference.influence + threshold_shift * marginal_shortfall)

    @classmethod
    def in_metric(cls, first: Jackknife, second: Jackknife, same_nodes: BoolArray) -> Self:
        """Return the difference in any metric. Its influences are those of groups of nodes, and not of single ones."""
        return cls._between(first.seed_means(), second.seed_means(), same_nodes)

    @classmethod
    def _between(cls, first: SeedMeans, second: SeedMeans, same_nodes: BoolArray) -> Self:
        paired = same_nodes & ~np.isnan(first.means) & ~np.isnan(second.means)
        return cls(
            first=np.where(paired, first.means, nan),
            second=np.where(paired, second.means, nan),
            influence=first.influence - second.influence,
        )

    @classmethod
    def average(cls, differences: Sequence[Self]) -> Self:
        """Return the mean of several differences, over the seeds that all of them have."""
        if len(differences) == 1:
            return differences[0]
        return cls(
            first=np.mean([difference.first for difference in differences], axis=0),
            second=np.mean([difference.second for difference in differences], axis=0),
            influence=np.mean([difference.influence for difference in differences], axis=0),
        )

    @classmethod
    def over_splits(cls, differences: Sequence[Self]) -> Self:
        """Return a difference with a row for each split in place of each seed. The row is its mean over seeds."""
        with_seeds = [split for split in differences if split.paired.any()]
        if len(with_seeds) < 2:
            return (with_seeds or differences)[0]
        return cls(
            first=np.array([split.first[split.paired].mean() for split in with_seeds]),
            second=np.array([split.second[split.paired].mean() for split in with_seeds]),
            influence=np.array([split.influence[split.paired].mean(axis=0) for split in with_seeds]),
        )

    @property
    def paired(self) -> BoolArray:
        """Return whether each seed has a value on both sides, from the same test nodes."""
        return ~np.isnan(self.first)

    def over_seeds(self) -> Interval:
        """Return Student's paired interval: what other seeds might give on these test nodes."""
        return mean_interval(self.first - self.second)

    def over_seeds_and_nodes(self) -> Interval:
        """Return the interval of what other seeds might give on other test nodes.

        Seeds that share test nodes share those nodes' luck, which more seeds never average away. Its variance is the
        mean covariance between two seeds' influences (two-way clustering). Its margin is added in quadrature to the
        margin over seeds, so that each keeps its own degrees of freedom.
        """
        over_seeds = self.over_seeds()
        influence = self.influence[self.paired]
        num_seeds, num_nodes = influence.shape
        if num_seeds < 2 or num_nodes < 2:
            return over_seeds
        cross_products = np.square(influence.sum(axis=0)).sum() - np.square(influence).sum()
        shared_variance = max(cross_products, 0.0) / (num_seeds * (num_seeds - 1))
        node_margin = stdtrit(num_nodes - 1, (1 + INTERVAL_LEVEL) / 2) * sqrt(shared_variance)
        estimate = over_seeds.estimate
        margin = hypot(over_seeds.high - estimate, node_margin)
        return Interval(estimate, estimate - margin, estimate + margin)


def _seed_means(values: np.ndarray, over: BoolArray) -> SeedMeans:
    num_nodes = _count_per_seed(over)
    weights = over / np.maximum(num_nodes, 1)
    means = (weights * values).sum(axis=1, keepdims=True)
    return SeedMeans(np.where(num_nodes > 0, means, nan)[:, 0], weights * (values - means))


def _count_per_seed(mask: BoolArray) -> IntArray:
    return mask.sum(axis=1, keepdims=True)


def have_same_nodes(first: Outcomes, second: Outcomes) -> BoolArray:
    """Return whether each seed tests both arms on the same nodes."""
    return np.all(first.tested == second.tested, axis=1)
