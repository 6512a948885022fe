"""An online model holds a graph, and decides on new cases as `predict` would if they were added to it.

read_new_rows  ->  HeldGraph.growth  ->  LocalGraph  ->  the model's own scorer and rule
"""

from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from nodecwr.classifier.classifier import Classifier, warn_about
from nodecwr.classifier.compatibility import allowed_changes, check_content, check_reading
from nodecwr.classifier.split_record import NodeParts, SplitRecord
from nodecwr.core.arrays import GraphArrays
from nodecwr.core.backbones.base import Backbone
from nodecwr.core.devices import thread_limit
from nodecwr.core.types import IntArray, Labelled, Scores
from nodecwr.data.folds import NO_FOLD
from nodecwr.data.graph import Graph
from nodecwr.data.held.graph import Growth, HeldGraph
from nodecwr.data.held.index import positions_in
from nodecwr.data.held.new_rows import NewRows, read_new_rows
from nodecwr.findings import Finding
from nodecwr.learners.local_graph import LocalGraph, Record, RecordingGraph, Surroundings, grown_graph, held_rows
from nodecwr.learners.scoring import NO_GROUP, KnownLabels, masking_groups

# These are the edges that are followed at each hop after the first, for each new case. More take longer. A network
# needs more than other scorers, since no record makes up for those that are left out.
EDGES_PER_HOP = 500
NETWORK_EDGES_PER_HOP = 3_000
MIN_DEPTH = 3
# A new case whose label was in the fit is scored with some labels hidden, which needs a record of its own.
MAX_RECORDS = 4
DEVICE = "cpu"  # a local graph is too small to gain from a GPU


class OnlineModel:
    """An online model holds a graph, and scores new cases in a time that does not depend on its size.

    `Model.online` makes one. It never changes, so several threads may share it.

    Example:
        >>> online = model.online(nodecwr.load_graph("demo", expected=model.reads))
        >>> online.predict(new_accounts, their_payments)

    Attributes:
        findings: How the held graph differs from the fit's.
    """

    def __init__(self, classifier: Classifier, graph: Graph, allow_drift: bool = False) -> None:
        self._classifier = classifier
        encoding = classifier.encoding
        graph = encoding.timed(graph)
        self.findings = check_reading(classifier, graph)
        self._held = HeldGraph(graph, encoding)
        self.findings += check_content(classifier, graph, allow_drift) + classifier._check_classes(graph)
        self._row_encoding = encoding.model_copy(update={"encoders": encoding.row_encoders})
        record = classifier.split_record
        self._split_record = SplitRecord(record.id_hashes if record.can_identify(graph) else {})
        self._known = classifier._known_labels(graph, self._parts(graph))
        self._input_labels = _labels_by_node(self._known)
        self._hiding_groups = set(_folds_and_groups(self._known, self._known.labels.nodes))

        backbones = [part.learner.backbone for part in classifier.model.parts()]
        network_depth = max((backbone.depth for backbone in backbones if isinstance(backbone, Backbone)), default=0)
        self._depth = max(MIN_DEPTH, network_depth)
        self._edges_per_hop = NETWORK_EDGES_PER_HOP if network_depth else EDGES_PER_HOP
        self._reads_whole_graph = any(backbone.is_plugin() for backbone in backbones)
        self._record = lru_cache(MAX_RECORDS)(self._new_record)
        if not self._reads_whole_graph:
            self._record(NO_FOLD, NO_GROUP)
        if classifier.rule.reads_graph:
            self._held_logits = self._known.scores(classifier.model, self._held.arrays, DEVICE).logits

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self._classifier.model.describe()}; it holds {self._held.graph}>"

    def predict(
        self,
        nodes: Any,
        edges: Any = None,
        tables: Any = None,
        *,
        features: Any = None,
        link_table: Any = None,
        allow_drift: bool = False,
    ) -> pd.DataFrame:
        """Decide on new cases, as `Model.predict` does on the held graph with these rows added. They are not kept.

        Args:
            nodes: a frame with a row for each new case, in the columns of the fit. If the held graph was made of
                arrays, the new rows of `x`.
            edges: a frame of their edges, to held nodes or to each other, or a mapping from each kind to its frame.
                For arrays, an `edge_index` in which the new nodes are numbered on from the held ones.
            tables: the new rows of other tables, by the tables' names.
            features: their sparse features, as for `Graph.from_pandas`.
            link_table: their rows of node and key.
            allow_drift: go on even if the new rows are plainly broken.

        Returns:
            A row for each new case, with the columns of `predictions.csv`.

        Example:
            >>> account = pd.DataFrame([{"id": "b1", "age_days": 12, "balance": 80, "country": "Ghana"}])
            >>> online.predict(account, pd.DataFrame([{"source": "a0007", "target": "b1", "amount": 900}]))
        """
        predictions, findings = self.predict_with_findings(
            nodes, edges, tables, features=features, link_table=link_table, allow_drift=allow_drift
        )
        warn_about(findings)
        return predictions

    def predict_with_findings(
        self,
        nodes: Any,
        edges: Any = None,
        tables: Any = None,
        *,
        features: Any = None,
        link_table: Any = None,
        allow_drift: bool = False,
    ) -> tuple[pd.DataFrame, list[Finding]]:
        """Return what `predict` does, and its warnings as a list instead of raising them."""
        classifier = self._classifier
        request = read_new_rows(self._held.index, classifier.reads, nodes, edges, tables, features, link_table)
        request.cases.latest_time = self._latest_time(request)
        cases = classifier.encoding.timed(request.cases)
        with thread_limit(1):
            growth = self._held.growth(request)
            changes = classifier.profile.column_changes(cases, self._row_encoding, classifier.reads)
            findings = allowed_changes(changes, allow_drift)
            parts = self._parts(cases)
            known = classifier._known_labels(cases, parts)
            decisions = classifier.decide(cases, self._scores(growth, known), as_batch=False)
        findings += classifier._check_classes(cases)
        findings += classifier._check_guarantee(GraphArrays(growth.x, growth.edge_index), known, decisions.groups)
        findings += classifier._check_groups(cases, decisions)
        return classifier.decision_table(cases, decisions, parts), findings

    def _parts(self, graph: Graph) -> NodeParts:
        return self._split_record.find_parts(graph, has_folds=self._classifier.model.folds > 1)

    def _latest_time(self, request: NewRows) -> float | None:
        if self._held.latest_time is None:
            return None
        times = [table.time[: table.num_listed] for table in request.tables.values() if table.time is not None]
        return float(np.concatenate(times).max(initial=self._held.latest_time))

    def _scores(self, growth: Growth, new_known: KnownLabels) -> Scores:
        """Return the new cases' scores. Those that hide the same labels share a run of the scorer."""
        model = self._classifier.model
        held = self._held.arrays
        num_new = len(new_known.fold_of_node)
        if self._reads_whole_graph:
            graph = grown_graph(held, growth)
            rows = np.arange(graph.num_nodes)
            new_nodes = growth.rows[:num_new]
            scores = self._known_in(rows, new_nodes, new_known).scores(model, graph, DEVICE, new_nodes)
            return self._with_graph(scores, graph, rows, new_nodes)

        surroundings = Surroundings.of(held, growth, self._depth, self._edges_per_hop * num_new)
        new_nodes = np.arange(num_new)
        known = self._known_in(surroundings.rows, new_nodes, new_known)
        batches: dict[tuple[int, int], list[int]] = {}
        for node, fold_and_group in enumerate(_folds_and_groups(known, new_nodes)):
            batches.setdefault(fold_and_group, []).append(node)
        batch_scores = []
        for fold_and_group, nodes in batches.items():
            hides_labels = model.reads_labels() and fold_and_group in self._hiding_groups
            record = self._record(*fold_and_group) if hides_labels else self._record(NO_FOLD, NO_GROUP)
            graph = LocalGraph.of(held, growth, surroundings, record)
            batch_scores.append(known.scores(model, graph, DEVICE, np.array(nodes)))
        scores = Scores.joined(batch_scores)[np.concatenate(list(batches.values())).argsort()]
        return self._with_graph(scores, graph, surroundings.rows, new_nodes)

    def _known_in(self, rows: IntArray, new_nodes: IntArray, new_known: KnownLabels) -> KnownLabels:
        """Return the labels, folds and masking groups of a graph whose nodes are these rows of the grown one."""
        labels = held_rows(self._input_labels, rows, -1)
        folds = held_rows(self._known.fold_of_node, rows, NO_FOLD)
        groups = held_rows(self._known.group_of_node, rows, NO_GROUP)
        labels[new_nodes] = _labels_by_node(new_known)
        folds[new_nodes] = new_known.fold_of_node
        new_groups = masking_groups(new_known.group_of_node, self._held.graph.num_nodes + len(new_nodes))
        groups[new_nodes] = np.where(new_known.group_of_node == NO_GROUP, NO_GROUP, new_groups)
        labelled = np.flatnonzero(labels >= 0)
        return KnownLabels(Labelled(labelled, labels[labelled]), folds, groups)

    def _with_graph(self, scores: Scores, graph: GraphArrays, rows: IntArray, new_nodes: IntArray) -> Scores:
        """Give a rule that reads the graph the cases around the new ones, with the scores that they had before."""
        if not self._classifier.rule.reads_graph:
            return scores
        logits = held_rows(self._held_logits, rows)
        logits[new_nodes] = scores.logits
        cases = np.union1d(np.flatnonzero(rows < self._held.graph.num_nodes), new_nodes)
        edge_index = positions_in(graph.edge_index, cases)
        around = Scores(logits[cases]).with_edges(edge_index[:, (edge_index >= 0).all(axis=0)])
        return replace(scores, graph=around.graph, nodes=cases.searchsorted(new_nodes))

    def _new_record(self, fold: int, group: int) -> Record:
        """Run the scorer on the held graph, for one node that is taken to be in this fold and masking group."""
        in_group = (self._known.fold_of_node == fold) & (self._known.group_of_node == group)
        node = np.array([in_group.argmax()])
        known = replace(
            self._known, fold_of_node=self._known.fold_of_node.copy(), group_of_node=self._known.group_of_node.copy()
        )
        known.fold_of_node[node] = fold
        known.group_of_node[node] = group
        graph = RecordingGraph.of(self._held.arrays)
        known.scores(self._classifier.model, graph, DEVICE, node)
        return graph.record


def _labels_by_node(known: KnownLabels) -> IntArray:
    labels = np.full(len(known.fold_of_node), -1)
    labels[known.labels.nodes] = known.labels.labels
    return labels


def _folds_and_groups(known: KnownLabels, nodes: IntArray) -> list[tuple[int, int]]:
    return list(zip(known.fold_of_node[nodes].tolist(), known.group_of_node[nodes].tolist(), strict=True))
