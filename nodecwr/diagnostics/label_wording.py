"""This module words the reasons that are about other cases: how many there are, and what labels they have.

Each count is one that a reviewer can repeat in the tables, and each takes time linear in the edges and keys.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from nodecwr.core.arrays import GraphArrays
from nodecwr.core.types import FloatArray, IntArray
from nodecwr.data.encoders.history import History
from nodecwr.data.graph import Graph
from nodecwr.data.joins import Joins, KeyPath, Pairs
from nodecwr.data.schema import NO_TABLES
from nodecwr.data.timeline import Timeline
from nodecwr.diagnostics.value_wording import DURATION, format_cells, format_statistics
from nodecwr.phrases import clipped

RECENT_LABELS = 100  # of all cases, as an example of the recent rates
MAX_CLASS_LENGTH = 40


@dataclass(frozen=True, eq=False)
class LabelWording:
    """Each method returns a text for each of `nodes`, about the labels of its entry in `classes`."""

    graph: Graph
    arrays: GraphArrays
    class_names: Sequence[str]

    def of_neighbours(self, nodes: IntArray, classes: IntArray, effects: FloatArray, keys: Sequence[str]) -> list[str]:
        """Count the labels of the neighbours and of those with each of the `keys`.

        Where none of those speaks for the effect, it must come from further away, so a count of that is added.
        """
        counts_by_title = {}
        if self._adjacency.nnz:
            counts_by_title["neighbours"] = self._adjacency[nodes] @ self._one_hot
        for key in keys:
            counts_by_title[f"same {key}"] = self._counts_with_same_key(key, nodes)

        parts = []
        is_supported = np.zeros(len(nodes), bool)
        for title, counts in counts_by_title.items():
            totals = counts.sum(axis=1)
            in_class = counts[np.arange(len(nodes)), classes]
            is_supported |= np.where(effects > 0, in_class, totals - in_class) > 0
            parts.append([f"{title}: {text}" for text in self._shares(in_class, totals, classes)])
        texts = [", ".join(node_parts) for node_parts in zip(*parts, strict=True)] or ["no neighbours"] * len(nodes)

        degrees = np.diff(self._adjacency.indptr)[nodes]
        for label in np.unique(classes[~is_supported]):
            rows = np.flatnonzero(~is_supported & (classes == label) & (degrees > 0))
            for row, count in zip(rows, self._count_next_to(nodes[rows], label), strict=True):
                texts[row] += f", and {count:,.0f} of {degrees[row]:,} are next to a node that is {self._name(label)}"
        return texts

    def of_key(self, key: str, nodes: IntArray, classes: IntArray) -> list[str]:
        """Count the others with the same key, whose value is private, and their labels."""
        membership = self.graph.keys[key]
        num_others = membership.members[nodes] @ (membership.sizes - 1)
        counts = self._counts_with_same_key(key, nodes)
        shares = self._shares(counts[np.arange(len(nodes)), classes], counts.sum(axis=1), classes)
        return [
            f"{key}: shared with {count:,} more, {share}" if count else f"{key}: shared with no other"
            for count, share in zip(num_others, shares, strict=True)
        ]

    def of_history(self, history: History, nodes: IntArray, classes: IntArray) -> list[str]:
        """Describe the earlier cases with the same key: their count, the last one's age, one mean, and their labels."""
        graph = self.graph
        assert graph.time is not None
        schema = graph.schema or NO_TABLES
        members = history.grouping.members(self._joins)
        askers = self._joins.known_by_decision(members.where(np.isin(members.cases, nodes)))
        members = members.where(np.isin(members.rows, askers.rows))
        timeline = Timeline(members.rows, members.times)
        earlier = timeline.moments_at(askers.rows, np.nextafter(graph.time[askers.cases], -np.inf))
        counts = self._sum_by_node(askers, timeline.count(earlier), nodes)

        last_times = np.full(graph.num_nodes, -np.inf)
        np.maximum.at(last_times, askers.cases, timeline.time_before(earlier, 0))
        span_type = DURATION if schema.has_times_in_seconds else None
        ages = format_statistics(graph.time[nodes] - last_times[nodes], span_type)
        details = ["" if history.is_brief else f" the last {age} before," for age in ages]
        for name in history.numbers[:1]:  # only a history with one key for each case has numbers
            column = np.asarray(graph.column(name), float)
            means = self._sum_by_node(askers, timeline.mean(column[members.cases], earlier), nodes)
            column_type = schema.columns.get(name)
            cells = format_cells(column, nodes, column_type, length=0)
            for row, mean in enumerate(format_statistics(means, column_type)):
                details[row] += f" {name} {cells[row]} against their mean of {mean},"

        shares = self._known_shares(members, askers, nodes, classes)
        return [
            f"{history.title}: {count:,.0f} earlier,{detail} {share}" if count else f"{history.title}: none earlier"
            for count, detail, share in zip(counts, details, shares, strict=True)
        ]

    def of_far_ends(self, path: KeyPath, nodes: IntArray, classes: IntArray) -> list[str]:
        """Count the known labels of the distinct cases that a path leads to, such as the far ends of edges."""
        pairs = self._joins.follow(path)
        pairs = pairs.where(np.isin(pairs.cases, nodes)).without_repeats()
        themselves = Pairs(nodes, nodes, self._joins.decision_times[nodes])
        return self._known_shares(Pairs(pairs.rows, pairs.cases, pairs.times), themselves, nodes, classes)

    def of_all_cases(self, nodes: IntArray, classes: IntArray) -> list[str]:
        """Count the latest labels that were known at each decision."""
        label_times = self.graph.label_time
        assert label_times is not None
        labelled = np.flatnonzero(self._labels >= 0)
        labelled = labelled[label_times[labelled].argsort(kind="stable")]
        ends = label_times[labelled].searchsorted(self._joins.decision_times[nodes], "right")
        starts = (ends - RECENT_LABELS).clip(0)
        in_class = np.zeros(len(nodes), int)
        for label in np.unique(classes):
            running_counts = np.append(0, np.cumsum(self._labels[labelled] == label))
            in_class = np.where(classes == label, running_counts[ends] - running_counts[starts], in_class)
        return [
            f"{count:,} of the last {total:,} known labels are {self._name(label)}"
            for count, total, label in zip(in_class, ends - starts, classes, strict=True)
        ]

    @cached_property
    def _joins(self) -> Joins:
        return Joins(self.graph)

    @cached_property
    def _labels(self) -> IntArray:
        return self.graph.labels_among(self.class_names)

    @cached_property
    def _one_hot(self) -> csr_array:
        labelled = np.flatnonzero(self._labels >= 0)
        shape = self.graph.num_nodes, len(self.class_names)
        return csr_array((np.ones(len(labelled), np.int64), (labelled, self._labels[labelled])), shape)

    @cached_property
    def _adjacency(self) -> csr_array:
        """This is without the hubs of shared keys."""
        num_nodes = self.graph.num_nodes
        neighbours = self.arrays.neighbours
        return neighbours if self.arrays.num_nodes == num_nodes else neighbours[:num_nodes, :num_nodes]

    def _counts_with_same_key(self, key: str, nodes: IntArray) -> csr_array:
        members = self.graph.keys[key].members
        own_labels = self._one_hot[nodes] * members[nodes].sum(axis=1)[:, None]  # each key hands a node's label back
        return csr_array(members[nodes] @ (members.T @ self._one_hot) - own_labels)

    def _count_next_to(self, nodes: IntArray, label: int) -> np.ndarray:
        """Return how many of each node's neighbours have another neighbour with this label."""
        has_label = self._labels == label
        num_adjacent = self._adjacency @ has_label.astype(np.int64)
        rows, neighbours = self._adjacency[nodes].tocoo().coords
        if not len(rows):
            return np.zeros(len(nodes))
        counts_itself = has_label[nodes[rows]] & self._adjacency[neighbours, nodes[rows]]
        return np.bincount(rows, num_adjacent[neighbours] > counts_itself, len(nodes))

    def _known_shares(self, members: Pairs, askers: Pairs, nodes: IntArray, classes: IntArray) -> list[str]:
        """Word the labels that were known at each decision, among the `members` with a key of the node's."""
        label_times = self.graph.label_time
        assert label_times is not None
        labelled = members.where(self._labels[members.cases] >= 0)
        timeline = Timeline(labelled.rows, np.maximum(labelled.times, label_times[labelled.cases]))
        moments = timeline.moments_at(askers.rows, self._joins.decision_times[askers.cases])
        in_class = np.zeros(len(nodes))
        for label in np.unique(classes):
            counts = self._sum_by_node(askers, timeline.sum(self._labels[labelled.cases] == label, moments), nodes)
            in_class = np.where(classes == label, counts, in_class)
        return self._shares(in_class, self._sum_by_node(askers, timeline.count(moments), nodes), classes)

    def _sum_by_node(self, askers: Pairs, values: FloatArray, nodes: IntArray) -> np.ndarray:
        return np.bincount(askers.cases, values, self.graph.num_nodes)[nodes]

    def _shares(self, in_class: np.ndarray, totals: np.ndarray, classes: IntArray) -> list[str]:
        return [
            f"{count:,.0f} of {total:,.0f} labelled are {self._name(label)}" if total else "0 labelled"
            for count, total, label in zip(in_class, totals, classes, strict=True)
        ]

    def _name(self, label: int) -> str:
        return f'"{clipped(self.class_names[label], MAX_CLASS_LENGTH)}"'
