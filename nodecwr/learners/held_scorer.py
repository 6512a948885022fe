"""This module runs any scorer for the new cases of a held graph, with the labels that each of them may read."""

from collections import defaultdict
from dataclasses import replace
from functools import lru_cache

import numpy as np

from nodecwr.core.arrays import GraphArrays
from nodecwr.core.backbones.base import Backbone
from nodecwr.core.types import IntArray, Labelled, Scores
from nodecwr.data.folds import NO_FOLD
from nodecwr.data.held.graph import Growth
from nodecwr.data.held.index import positions_in
from nodecwr.learners import held_messages  # noqa: F401  (it registers how networks read the graphs below)
from nodecwr.learners.local_graph import LocalGraph, RecordingGraph, RunRecord, Surroundings, grown_graph, held_rows
from nodecwr.learners.scorer import Scorer
from nodecwr.learners.scoring import NO_GROUP, KnownLabels, masking_groups

# A local graph follows so many edges at each hop after the first, for each new case. More are closer to the whole
# graph, and take longer.
EDGES_PER_HOP = 500
# A new case that had a label in the fit is scored with some labels hidden, which needs a record of its own.
MAX_RECORDS = 4
DEVICE = "cpu"  # a local graph is too small to gain from a GPU


class HeldScorer:
    """This is a scorer with the graph that it holds.

    Args:
        known: The held graph's labels, with a fold and a masking group for each of its cases.
        with_graph: Whether a rule reads the scores of the cases around the new ones too.
    """

    def __init__(self, model: Scorer, held: GraphArrays, known: KnownLabels, with_graph: bool) -> None:
        self._model = model
        self._held = held
        self._known = known
        self._num_cases = len(known.fold_of_node)
        self._label_of_case = _label_of_node(known)
        self._hiding_groups = set(_folds_and_groups(known, known.labels.nodes)) if model.reads_labels() else set()
        self._held_logits = known.scores(model, held, DEVICE).logits if with_graph else None

        backbones = [part.learner.backbone for part in model.parts()]
        self._depth = max((backbone.depth for backbone in backbones if isinstance(backbone, Backbone)), default=0)
        self._needs_whole_graph = any(backbone.is_plugin() for backbone in backbones)
        self._record = lru_cache(MAX_RECORDS)(self._new_record)
        if not self._needs_whole_graph:
            self._record(NO_FOLD, NO_GROUP)

    def scores(self, growth: Growth, new_known: KnownLabels) -> Scores:
        """Return the scores of the new cases, whose own labels, folds and masking groups are `new_known`."""
        num_new = len(new_known.fold_of_node)
        if self._needs_whole_graph:
            graph = grown_graph(self._held, growth)
            rows = np.arange(graph.num_nodes)
            new_nodes = growth.rows[:num_new]
            scores = self._known_in(rows, new_nodes, new_known).scores(self._model, graph, DEVICE, new_nodes)
            return self._with_graph(scores, graph.edge_index, rows, new_nodes)

        surroundings = Surroundings.of(self._held, growth, self._depth, EDGES_PER_HOP * num_new)
        new_nodes = np.arange(num_new)
        known = self._known_in(surroundings.rows, new_nodes, new_known)
        batches = defaultdict(list)
        for node, fold_and_group in enumerate(_folds_and_groups(known, new_nodes)):
            batches[fold_and_group].append(node)
        batch_scores = []
        for fold_and_group, nodes in batches.items():
            hidden = fold_and_group if fold_and_group in self._hiding_groups else (NO_FOLD, NO_GROUP)
            local_graph = LocalGraph.of(self._held, growth, surroundings, self._record(*hidden))
            batch_scores.append(known.scores(self._model, local_graph, DEVICE, np.array(nodes)))
        scores = Scores.joined(batch_scores)[np.concatenate(list(batches.values())).argsort()]
        return self._with_graph(scores, surroundings.edge_index, surroundings.rows, new_nodes)

    def _known_in(self, rows: IntArray, new_nodes: IntArray, new_known: KnownLabels) -> KnownLabels:
        """Return the labels, folds and masking groups of a graph whose nodes are these rows of the grown one."""
        labels = held_rows(self._label_of_case, rows, -1)
        folds = held_rows(self._known.fold_of_node, rows, NO_FOLD)
        groups = held_rows(self._known.group_of_node, rows, NO_GROUP)
        labels[new_nodes] = _label_of_node(new_known)
        folds[new_nodes] = new_known.fold_of_node
        # The request was dealt into the groups of a small graph, and a large one has fewer.
        new_groups = masking_groups(new_known.group_of_node, self._num_cases + len(new_nodes))
        groups[new_nodes] = np.where(new_known.group_of_node == NO_GROUP, NO_GROUP, new_groups)
        labelled = np.flatnonzero(labels >= 0)
        return KnownLabels(Labelled(labelled, labels[labelled]), folds, groups)

    def _with_graph(self, scores: Scores, edge_index: IntArray, rows: IntArray, new_nodes: IntArray) -> Scores:
        """Give a rule that reads the graph the cases around the new ones, with the scores that they had before."""
        if self._held_logits is None:
            return scores
        logits = held_rows(self._held_logits, rows)
        logits[new_nodes] = scores.logits
        cases = np.union1d(np.flatnonzero(rows < self._num_cases), new_nodes)
        ends = positions_in(edge_index, cases)
        around = Scores(logits[cases]).with_edges(ends[:, (ends >= 0).all(axis=0)])
        return replace(scores, graph=around.graph, nodes=cases.searchsorted(new_nodes))

    def _new_record(self, fold: int, group: int) -> RunRecord:
        """Run the scorer on the held graph, for one node that is taken to be in this fold and masking group."""
        folds = self._known.fold_of_node.copy()
        groups = self._known.group_of_node.copy()
        # A group that hides any labels has a node. For one that hides none, any node will do.
        node = ((folds == fold) & (groups == group)).argmax(keepdims=True)
        folds[node] = fold
        groups[node] = group
        graph = RecordingGraph.of(self._held)
        KnownLabels(self._known.labels, folds, groups).scores(self._model, graph, DEVICE, node)
        return graph.record


def _label_of_node(known: KnownLabels) -> IntArray:
    labels = np.full(len(known.fold_of_node), -1)
    labels[known.labels.nodes] = known.labels.labels
    return labels


def _folds_and_groups(known: KnownLabels, nodes: IntArray) -> list[tuple[int, int]]:
    return list(zip(known.fold_of_node[nodes].tolist(), known.group_of_node[nodes].tolist(), strict=True))
