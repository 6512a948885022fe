"""A case holds what a reviewer sees of one node: its own row, the rows that it leads to, and its reasons.

Cases hold the user's data. They are made for the report alone, and are no part of a saved model.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd

from nodecwr.core.arrays import GraphArrays
from nodecwr.core.types import FloatArray, IntArray
from nodecwr.data.encoding import Encoding
from nodecwr.data.graph import Graph
from nodecwr.data.tables import CASES
from nodecwr.diagnostics.reasons import Reason
from nodecwr.diagnostics.related_rows import NO_CASE, Entries, Relation, RelationKind, relations_of
from nodecwr.diagnostics.shown_columns import MAX_CELL_LENGTH, MAX_OWN_COLUMNS, Field, ShownColumn, ShownColumns
from nodecwr.diagnostics.value_wording import format_statistics
from nodecwr.phrases import clipped

# These were set by judgement. More would be more to scroll past, and a larger page.
MAX_RELATIONS = 12
MAX_ROWS = 20
MAX_ROW_COLUMNS = 8
MAX_CASE_COLUMNS = 4  # of another case, in a row of a table
MAX_COUNTED_CLASSES = 4
MAX_LIKELY_CLASSES = 5
MAX_DRAWN_NEIGHBOURS = 12  # these three are for the picture
MAX_DRAWN_MEMBERS = 7
MAX_SECOND_NEIGHBOURS = 3
# Summing a hub's rows for each of its cases would take quadratic time, and say little.
MAX_SUMMED_ROWS = 10_000


BY_EDGES = "outgoing", "incoming", "joined"


class OtherCase(NamedTuple):
    """This is a case that a row names. `label` is its known class or -1, and `guess` a class with its `percent`."""

    node: int
    node_id: str
    label: int
    guess: int
    percent: int


class RelatedRow(NamedTuple):
    """This is the text of a row, with the other case that it is or names, if any."""

    other: OtherCase | None
    cells: list[str]


class _Totals(NamedTuple):
    """These are the fields of `RelatedRows` that are about all of a node's rows, and not only those shown."""

    num_rows: int
    num_labelled: int
    label_counts: list[tuple[int, int]]
    summaries: dict[str, list[str]]


@dataclass(frozen=True)
class RelatedRows:
    """These are the first of the `count` rows that a relation leads to. The counts and summaries are of them all."""

    title: str
    kind: RelationKind
    count: int
    headings: list[str]
    rows: list[RelatedRow]
    num_labelled: int
    """So many of the distinct other cases have a known label."""
    label_counts: list[tuple[int, int]]
    """These are the commonest classes among those, each with its count."""
    summaries: dict[str, list[str]]
    """These are rows such as the largest value of each column."""
    drawn: list[OtherCase]
    """These stand for all the other cases in the picture. They have the labels in proportion, or are the latest."""


@dataclass(frozen=True)
class ListedCase:
    """This is one listed node, as the report opens it."""

    fields: list[Field]
    likeliest: list[tuple[int, float]]
    """These are its likeliest classes, each with its probability."""
    reasons: list[Reason]
    related: list[RelatedRows]
    further: dict[int, list[OtherCase]] = field(default_factory=dict)
    """These are a few neighbours of each of its first neighbours, with the labels in proportion."""


@dataclass(frozen=True)
class ListedCases:
    """These are the cases that a report lists, by their nodes, and the names of the columns that it may not show."""

    by_node: dict[int, ListedCase]
    withheld_columns: list[str]


@dataclass(frozen=True, eq=False)
class CaseReader:
    """A case reader looks nodes up in a graph, given a model's `probabilities` for every node."""

    graph: Graph
    encoding: Encoding
    arrays: GraphArrays
    probabilities: FloatArray
    positive: int | None
    columns: ShownColumns

    def read(self, nodes: IntArray, reasons: list[list[Reason]]) -> ListedCases:
        """Return the cases of these nodes, each with its reasons."""
        if not len(nodes):
            return ListedCases({}, [])
        relations = islice(relations_of(nodes, self.graph, self.encoding, self.arrays), MAX_RELATIONS)
        rows_by_relation = [self._related_rows(relation, nodes) for relation in relations]
        cases = {}
        for position, (node, fields) in enumerate(zip(nodes.tolist(), self.columns.own_fields(nodes), strict=True)):
            related = [rows[position] for rows in rows_by_relation if rows[position].count]
            cases[node] = ListedCase(
                fields, self._likeliest(node), reasons[position], related, self._further(node, related)
            )
        return ListedCases(cases, self.columns.withheld)

    def _likeliest(self, node: int) -> list[tuple[int, float]]:
        probabilities = self.probabilities[node]
        classes = np.argsort(-probabilities, kind="stable")[:MAX_LIKELY_CLASSES].tolist()
        return [(label, round(float(probabilities[label]), 4)) for label in classes]

    def _related_rows(self, relation: Relation, nodes: IntArray) -> list[RelatedRows]:
        """Return each node's rows. Their cells are written for all the nodes at once, which is far quicker."""
        limit = MAX_CASE_COLUMNS if relation.table_name == CASES else MAX_ROW_COLUMNS
        if relation.kind == "lookup":
            limit = MAX_OWN_COLUMNS
        columns = self.columns.of_table(relation.table_name, relation.table, limit)
        relation = relation.sorted_by(self._urgency(relation, columns))
        entries = relation.entries

        shown_positions = []
        totals_of_nodes = []
        drawn = []
        for node in nodes.tolist():
            positions = relation.entries_of(node, self._decision_times[node])
            shown_positions.append(positions[:MAX_ROWS].copy())  # a view would keep all of a hub's positions
            others = entries.cases[positions]
            if relation.table_name != CASES:  # several rows may name one case
                others = pd.unique(others)
            drawn.append(self._drawn(others[others != NO_CASE], relation))
            summaries = _summaries(columns, entries.rows[positions]) if 1 < len(positions) <= MAX_SUMMED_ROWS else {}
            num_labelled, label_counts = self._count_labels(others, node)
            totals_of_nodes.append(_Totals(len(positions), num_labelled, label_counts, summaries))

        shown = entries[np.concatenate(shown_positions)]
        askers = nodes.repeat(list(map(len, shown_positions)))
        headings, rows = self._written_rows(relation, columns, shown, askers)
        title = clipped(relation.title, 2 * MAX_CELL_LENGTH)
        return [
            RelatedRows(
                title=title,
                kind=relation.kind,
                count=totals.num_rows,
                headings=headings,
                rows=list(islice(rows, min(totals.num_rows, MAX_ROWS))),
                num_labelled=totals.num_labelled,
                label_counts=totals.label_counts,
                summaries=totals.summaries,
                drawn=drawn_cases,
            )
            for totals, drawn_cases in zip(totals_of_nodes, self._other_cases_of_each(drawn, nodes), strict=True)
        ]

    def _written_rows(
        self, relation: Relation, columns: list[ShownColumn], shown: Entries, askers: IntArray
    ) -> tuple[list[str], Iterator[RelatedRow]]:
        """Return the headings, and the text of each entry. `askers` has the node that each entry is shown for."""
        key_cells = self.columns.keys(relation.table, shown.rows)
        key_cells.pop(relation.shared_key or "", None)
        names = [column.name for column in columns] + list(key_cells)
        cells = [column.cells(shown.rows) for column in columns] + list(key_cells.values())
        others = self._other_cases(shown.cases, askers)
        rows = (RelatedRow(other, row_cells) for other, *row_cells in zip(others, *cells, strict=True))
        return [clipped(name, MAX_CELL_LENGTH) for name in names], rows

    def _drawn(self, others: IntArray, relation: Relation) -> IntArray:
        limit = MAX_DRAWN_NEIGHBOURS if relation.kind in BY_EDGES else MAX_DRAWN_MEMBERS
        return others[:limit].copy() if self.graph.time is not None else _evenly_spaced(others, limit)

    def _other_cases_of_each(self, others: list[IntArray], askers: IntArray) -> list[list[OtherCase]]:
        lengths = list(map(len, others))
        cases = filter(None, self._other_cases(np.concatenate(others), askers.repeat(lengths)))
        return [list(islice(cases, length)) for length in lengths]

    def _urgency(self, relation: Relation, columns: list[ShownColumn]) -> FloatArray:
        """Rank the entries: any of the positive class first, then other labelled ones, each by their first amount."""
        entries = relation.entries
        urgency = self._interest[entries.cases].astype(float)
        amounts = [column.values for column in columns if column.is_quantity]
        if amounts and relation.table_name != CASES:
            urgency += pd.Series(amounts[0][entries.rows]).rank(pct=True).fillna(0).to_numpy() / 2
        elif self.positive is not None:
            urgency += self.probabilities[entries.cases, self.positive] / 2
        return urgency

    @cached_property
    def _interest(self) -> IntArray:
        """This is 2 for a positive label, 1 for another and 0 for none. A last 0 is for `NO_CASE`."""
        y = self.graph.y
        return np.append((y >= 0).astype(np.int8) + (y == self.positive), 0)

    @cached_property
    def _decision_times(self) -> FloatArray:
        times = self.graph.decision_time
        return np.full(self.graph.num_nodes, np.inf) if times is None else times

    @cached_property
    def _label_times(self) -> FloatArray | None:
        return self.graph.label_time

    def _known_labels(self, others: IntArray, askers: IntArray | int) -> IntArray:
        """Return the label of each other case if that was known when its asker was decided, and otherwise -1."""
        is_known = others != NO_CASE
        if self._label_times is not None:
            is_known &= self._label_times[others] <= self._decision_times[askers]
        return np.where(is_known, self.graph.y[others], -1)

    def _count_labels(self, others: IntArray, node: int) -> tuple[int, list[tuple[int, int]]]:
        counts = np.bincount(self._known_labels(others, node) + 1, minlength=1)[1:]
        classes = sorted(np.flatnonzero(counts).tolist(), key=lambda label: (label != self.positive, -counts[label]))
        return int(counts.sum()), [(label, int(counts[label])) for label in classes[:MAX_COUNTED_CLASSES]]

    @cached_property
    def _node_ids(self) -> pd.Series:
        return pd.Series(self.graph.node_ids)

    def _other_cases(self, others: IntArray, askers: IntArray) -> list[OtherCase | None]:
        probabilities = self.probabilities[others]
        guesses = probabilities.argmax(axis=1) if self.positive is None else np.full(len(others), self.positive)
        percents = (100 * probabilities[np.arange(len(others)), guesses]).round().astype(int)
        ids = [clipped(str(node_id), MAX_CELL_LENGTH) for node_id in self._node_ids.array[others].tolist()]
        labels = self._known_labels(others, askers)
        cases = map(OtherCase, others.tolist(), ids, labels.tolist(), guesses.tolist(), percents.tolist())
        return [None if case.node == NO_CASE else case for case in cases]

    def _further(self, node: int, related: list[RelatedRows]) -> dict[int, list[OtherCase]]:
        """Return some neighbours' own neighbours. With times there are none, since their edges may have come later."""
        if self.graph.time is not None:
            return {}
        drawn = [other.node for rows in related if rows.kind in BY_EDGES for other in rows.drawn]
        first = list(dict.fromkeys(drawn))[: 2 * MAX_DRAWN_NEIGHBOURS]
        if not first:
            return {}
        adjacency = self.arrays.neighbours
        chosen = []
        for neighbour in first:
            second = adjacency.indices[adjacency.indptr[neighbour] : adjacency.indptr[neighbour + 1]][:MAX_SUMMED_ROWS]
            second = second[(second != node) & (second < self.graph.num_nodes)]
            chosen.append(_evenly_spaced(second[self._interest[second].argsort(kind="stable")], MAX_SECOND_NEIGHBOURS))
        return dict(zip(first, self._other_cases_of_each(chosen, np.full(len(first), node)), strict=True))


def _evenly_spaced(nodes: IntArray, limit: int) -> IntArray:
    """Return up to `limit` of nodes that are sorted by their labels. The first ones would all be positive."""
    count = min(limit, len(nodes))
    return nodes[((np.arange(count) + 0.5) * len(nodes) / max(count, 1)).astype(int)]


def _summaries(columns: list[ShownColumn], rows: IntArray) -> dict[str, list[str]]:
    """Return the largest value, the mean and the sum of each column of quantities at these rows."""
    summaries: dict[str, list[str]] = {"Largest": [], "Mean": [], "Sum": []}
    for column in columns:
        texts = [""] * len(summaries)
        if column.is_quantity:
            values = np.asarray(column.values[rows], float)
            values = values[~np.isnan(values)]
            if len(values):
                texts = format_statistics(np.array([values.max(), values.mean(), values.sum()]), column.type)
        for cells, text in zip(summaries.values(), texts, strict=True):
            cells.append(text)
    return summaries if any(summaries["Sum"]) else {}
