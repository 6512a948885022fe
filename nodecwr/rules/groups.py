"""A rule that makes a promise makes it for each group of nodes apart, if `rule.by` names their column.

The probabilities are calibrated once, for all groups. Each group then gets cuts of its own, from its own calibration
nodes and for its own unlabelled ones. The groups share δ equally (Bonferroni), so that their promises hold together.
A group with too few labels to pass even without a mistake takes no share (Tarone, 1990), and is left to people.
"""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from nodecwr.core.types import IntArray
from nodecwr.rules.rule import HIGHEST_CUT, Evidence, Rule, Threshold

# A group's own validation nodes plan its tests if it has this many. Otherwise all do. It was set by judgement.
FEWEST_TO_PLAN_ON = 50


class PromisingRule(Rule):
    """A subclass finds the cuts that keep its promise in `certify`, which is called once for each group."""

    needs_calibration: ClassVar[bool] = True

    def certify(self, evidence: Evidence, threshold: Threshold, num_groups: int) -> Threshold:
        """Return `threshold` with the cuts for these nodes, as one of `num_groups` whose promises must all hold."""
        raise NotImplementedError

    def labels_needed(self, num_groups: int) -> int:
        """Return the fewest calibration nodes with which one of so many groups could get a promise."""
        raise NotImplementedError

    def count_labels(self, labels: IntArray) -> int:
        """Return how many of a group's calibration nodes count towards `labels_needed`."""
        return len(labels)

    def describe_cuts(self, threshold: Threshold) -> str:
        """Return what `decide` does under one group's cuts, in words that follow "It"."""
        return super().describe(threshold)

    def calibrate_probabilities(self, evidence: Evidence) -> Threshold:
        """Return the part of the threshold that all groups share, which only the validation nodes choose."""
        return super().calibrate(evidence)

    def calibrate(self, evidence: Evidence) -> Threshold:
        assert evidence.calibration, "a promise needs calibration nodes"
        shared = self.calibrate_probabilities(evidence)
        if self.by is None:
            return self.certify(evidence, shared, num_groups=1)

        scores, labels = evidence.calibration
        groups = self.groups_of(scores)
        counts = [self.count_labels(labels[groups == group]) for group in range(groups.max(initial=0) + 1)]
        num_groups = self._count_testable(counts)
        needed = self.labels_needed(num_groups)
        thresholds: list[Threshold | None] = [None] * len(counts)
        for group, count in enumerate(counts):
            if count >= needed:
                certified = self.certify(self._within(group, evidence), shared, num_groups)
                thresholds[group] = certified.replace(fitted_score=None)
        # The shared cuts are for any other group, so they settle no node.
        return shared.replace(
            cut=HIGHEST_CUT, set_quantile=HIGHEST_CUT, groups=tuple(thresholds), group_labels_needed=needed
        )

    def calibrate_for_fold(self, evidence: Evidence, of_model: Threshold) -> Threshold:
        """Keep the model's cuts. Certified again, they could fail by chance, and the fold would show another model."""
        of_fold = self.calibrate_probabilities(evidence)
        return of_model.replace(
            temperature=of_fold.temperature, slope=of_fold.slope, shift=of_fold.shift, fitted_score=of_fold.fitted_score
        )

    def describe(self, threshold: Threshold) -> str:
        if threshold.groups:
            return f'has a threshold for each group of "{self.by}"'
        return self.describe_cuts(threshold)

    def _count_testable(self, counts: Sequence[int]) -> int:
        """Return the smallest number of shares of δ at which no more groups than that could pass."""
        num_groups = 1
        while np.count_nonzero(np.array(counts) >= self.labels_needed(num_groups)) > num_groups:
            num_groups += 1
        return num_groups

    def _within(self, group: int, evidence: Evidence) -> Evidence:
        assert evidence.calibration
        val_scores, val_labels = evidence.val
        plans = self.groups_of(val_scores) == group
        val = (val_scores[plans], val_labels[plans]) if plans.sum() >= FEWEST_TO_PLAN_ON else evidence.val
        scores, labels = evidence.calibration
        calibrates = self.groups_of(scores) == group
        pool = None if evidence.pool is None else evidence.pool[self.groups_of(evidence.pool) == group]
        return Evidence(val, (scores[calibrates], labels[calibrates]), pool=pool)
