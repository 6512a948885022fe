"""This module scores a graph with its labels as inputs, without ever showing a node its own label.

It guards against two leaks. A label spreads to its node's neighbours and comes back after two hops, so it is hidden
while that node is scored. And a model knows the labels that it trained on, so a node in a fold is scored by the one
model that left that fold out.

Hiding one label at a time would take a pass over the graph for each. Labels are therefore hidden in masking groups.
"""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nodecwr.core.arrays import LARGE_NODES, GraphArrays
from nodecwr.core.types import NO_LABELS, FloatArray, IntArray, Labelled, Scores
from nodecwr.data.folds import NO_FOLD, fold_of_time
from nodecwr.learners.scorer import Scorer

NO_GROUP = -1
# Each fold has this many masking groups. With five folds, a node then sees 95% of the other labels, and scoring takes
# 20 small passes. It was set by judgement.
GROUPS_PER_FOLD = 4


@dataclass(frozen=True, eq=False)
class KnownLabels:
    """These are the labels that a model may read, and what it takes to hide them from their own nodes.

    Attributes:
        labels: the labels that are inputs. Those that the fit held out are never among them.
        fold_of_node: each node's fold, or `NO_FOLD` if the mean of all the folds' models scores it.
        group_of_node: each node's masking group within its fold, or `NO_GROUP` if it may see every label.
    """

    labels: Labelled
    fold_of_node: IntArray
    group_of_node: IntArray

    @classmethod
    def in_time(cls, time: FloatArray, fold_starts: Sequence[float], fold_of_node: IntArray) -> Self:
        """Return what a model reads on a graph with times: no label, since the features hold those that are known.

        If there are forward folds, a node's time says which of them scores it, in the place of `fold_of_node`.
        """
        if fold_starts:
            fold_of_node = fold_of_time(time, fold_starts)
        return cls(NO_LABELS, fold_of_node, np.full(len(time), NO_GROUP, np.int8))

    @property
    def digest(self) -> str:
        """A hash of the labels. Stored models know their labels by it, so it may never change."""
        return hashlib.sha256(np.stack([self.labels.nodes, self.labels.labels], dtype="<i8").tobytes()).hexdigest()

    def scores(self, model: Scorer, graph: GraphArrays, device: str, nodes: IntArray | None = None) -> Scores:
        """Return the scores of `nodes` in their order, or of every node. The rows of shared keys are no nodes."""
        scores_every_node = nodes is None
        if nodes is None:
            nodes = np.arange(len(self.fold_of_node))

        folds = self.fold_of_node[nodes]
        groups = self.group_of_node[nodes]
        # Only a model that reads labels needs a run for each group, and only one with folds for each fold.
        if not model.reads_labels():
            groups = np.full_like(groups, NO_GROUP)
            if model.folds == 1:
                folds = np.full_like(folds, NO_FOLD)

        batch_rows = []
        batch_scores = []
        for fold, group, rows in _batches(folds, groups):
            batch_rows.append(rows)
            batch_scores.append(self._score_batch(model, graph, device, nodes[rows], fold, group))
        if scores_every_node:
            # The cached hops of a large graph are several times the size of its features, and have done their work.
            graph.feature_cache.clear()
        return Scores.joined(batch_scores)[np.concatenate(batch_rows).argsort(kind="stable")]

    def largest_batch(self) -> IntArray:
        """Return the most nodes that share a fold and a masking group, and so one run of any model."""
        return max((rows for _, _, rows in _batches(self.fold_of_node, self.group_of_node)), key=len)

    def as_if_in_folds(self, nodes: IntArray, folds: list[int]) -> Self:
        """Return a copy in which unlabelled `nodes` are dealt to `folds`, to be scored as those folds' nodes are."""
        fold_of_node = self.fold_of_node.copy()
        fold_of_node[nodes] = np.resize(folds, len(nodes))
        group_of_node = self.group_of_node.copy()
        group_of_node[nodes] = 0
        return replace(self, fold_of_node=fold_of_node, group_of_node=group_of_node)

    def _score_batch(
        self, model: Scorer, graph: GraphArrays, device: str, nodes: IntArray, fold: int, group: int
    ) -> Scores:
        if fold != NO_FOLD and model.folds > 1:
            model = model.fold(fold)
        if group != NO_GROUP:
            labelled = self.labels.nodes
            is_hidden = (self.fold_of_node[labelled] == fold) & (self.group_of_node[labelled] == group)
            return model.scores(graph, nodes, device, self.labels[~is_hidden])
        if 2 * len(nodes) > graph.num_nodes:
            # Their receptive field would be the whole graph, only slower to cut out.
            return model.scores(graph, None, device, self.labels)[nodes]
        return model.scores(graph, nodes, device, self.labels)


def masking_groups(id_hashes: IntArray, num_nodes: int) -> IntArray:
    """Return the masking groups of some nodes, from their ids, so that the order of the rows changes no score."""
    return (id_hashes % num_masking_groups(num_nodes)).astype(np.int8)


def num_masking_groups(num_nodes: int) -> int:
    """Return the number of groups in a fold. Each costs a pass over the graph, so a large graph has only one."""
    return GROUPS_PER_FOLD if num_nodes <= LARGE_NODES else 1


def _batches(folds: IntArray, groups: IntArray) -> Iterator[tuple[int, int, IntArray]]:
    """Yield each fold and masking group that occurs, with its rows.

    The nodes that see every label come last, so that what was worked out for them stays in the graph's cache.
    """
    for fold in _distinct_descending(folds):
        fold_rows = np.flatnonzero(folds == fold)
        for group in _distinct_descending(groups[fold_rows]):
            yield fold, group, fold_rows[groups[fold_rows] == group]


def _distinct_descending(numbers: IntArray) -> list[int]:
    """Return the distinct values among small numbers from -1 up, the highest first. Counting beats sorting them."""
    present = np.flatnonzero(np.bincount(numbers + 1)) - 1
    return present[::-1].tolist()
