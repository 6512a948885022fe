"""This module follows keys from the cases to the rows of other tables, and says when each case could know of each row.

Data without times is the case in which every row always existed, and every decision is infinitely late.
"""

from dataclasses import dataclass, replace
from typing import Self, TypeVar

import numpy as np
import pandas as pd

from nodecwr.core.types import BoolArray, FloatArray, IntArray
from nodecwr.data.aggregator import Aggregator
from nodecwr.data.graph import Graph
from nodecwr.data.relations import IDS_SUFFIX, LINKS_SUFFIX, LONE_TABLE, Edges
from nodecwr.data.tables import CASES, ForeignKey, Step, TypedTable
from nodecwr.data.timeline import Timeline
from nodecwr.errors import InputError

# The foreign keys that lead from the cases to another table, in order.
KeyPath = tuple[Step, ...]
_SomePairs = TypeVar("_SomePairs", bound="Pairs")


@dataclass(frozen=True, eq=False)
class Pairs:
    """Each pair joins one of `cases` to one of a table's `rows`, and can be known from its entry in `times` on."""

    cases: IntArray
    rows: IntArray
    times: FloatArray

    def where(self, keep: BoolArray | IntArray) -> Self:
        """Return some of the pairs."""
        return replace(self, cases=self.cases[keep], rows=self.rows[keep], times=self.times[keep])

    def no_earlier_than(self, times: FloatArray) -> Self:
        """Return the same pairs, each known from its own time or from its entry in `times`, whichever is later."""
        return replace(self, times=np.maximum(self.times, times))

    def without_repeats(self) -> Self:
        """Return each pair once, with its earliest time. A case may come to one key by many rows."""
        pairs = self.where(self.times.argsort(kind="stable"))
        return pairs.where(~pd.Index(pairs.cases.astype(np.int64) << 32 | pairs.rows).duplicated())


@dataclass(frozen=True, eq=False)
class JoinedPairs(Pairs):
    """These pairs come from `Joins`, with what it takes to sum them up in an excerpt of a held graph."""

    is_new: BoolArray
    """Whether each pair needs a row that was added to a held graph."""
    row_ids: IntArray
    """For each value that `rows` can take, a number that stays the same when rows are added or left out."""

    def where(self, keep: BoolArray | IntArray) -> Self:
        return type(self)(self.cases[keep], self.rows[keep], self.times[keep], self.is_new[keep], self.row_ids)


class Joins:
    """This joins the tables of one graph.

    Attributes:
        tables: the graph's, and one for its `edge_index` if that came from no table.
        decision_times: when each case is decided.
    """

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._aggregator = graph.aggregator or Aggregator()
        self.tables = dict(graph.tables)
        if graph.edges_given and not graph.edge_tables:
            self.tables[LONE_TABLE] = Edges.of(graph.edge_index, {}).as_table()
        decision_times = graph.decision_time
        self.decision_times = np.full(graph.num_nodes, np.inf) if decision_times is None else decision_times

    def table(self, name: str) -> TypedTable:
        """Return the table of this name, or raise `InputError`."""
        if name not in self.tables:
            template = (
                'The model was fitted with the table "{table}", which {data} lacks. Give the same tables and keys, '
                "under the same names. In Python, read them with expected=model.reads."
            )
            raise InputError.of("missing_table", template, table=table_title(name), data=self.graph.name or "the data")
        return self.tables[name]

    def key(self, step: Step) -> ForeignKey:
        """Return the key that a step follows, or raise `InputError`."""
        key = self.table(step.table).keys.get(step.column)
        if key is None or key.target != step.target:
            template = (
                'The model uses the key "{column}" of {table}, which {data} lacks. '
                "In Python, read it with expected=model.reads."
            )
            data = self.graph.name or "the data"
            raise InputError.of("missing_key_column", template, column=step.column, table=step.table, data=data)
        return key

    def row_times(self, name: str) -> FloatArray:
        """Return when each of a table's rows came, or -inf. An edge or a link comes no earlier than its cases."""
        table = self.table(name)
        if self.graph.time is None:
            return np.full(table.num_rows, -np.inf)
        times = np.full(table.num_rows, -np.inf) if table.time is None else table.time
        if table.role in ("edges", "links"):
            for key in table.keys.values():
                if key.target == CASES:
                    times = np.maximum(times, self.graph.time[key.rows])
        return times

    def row_ids(self, name: str) -> IntArray:
        """Return a number for each of a table's rows, which stays the same when rows are added or left out."""
        return self._aggregator.row_ids(name, self.table(name))

    def is_new(self, name: str) -> BoolArray:
        """Return whether each of a table's rows was added to a held graph."""
        return self._aggregator.is_new(name, self.table(name))

    def timeline(self, pairs: JoinedPairs) -> Timeline:
        """Return the timeline in which each pair is an entry, and its row is its key."""
        return self._aggregator.timeline(pairs.rows, pairs.times, pairs.row_ids, pairs.is_new)

    def each_case(self) -> JoinedPairs:
        """Return the pairs of each case with itself."""
        cases = np.arange(self.graph.num_nodes)
        return JoinedPairs(cases, cases, np.full(len(cases), -np.inf), self.is_new(CASES), self.row_ids(CASES))

    def reversed(self, pairs: JoinedPairs) -> JoinedPairs:
        """Return the pairs with their rows in the place of their cases, and their cases in the place of their rows."""
        return replace(pairs, cases=pairs.rows, rows=pairs.cases, row_ids=self.row_ids(CASES))

    def follow(self, path: KeyPath, key_value_only: bool = False) -> JoinedPairs:
        """Return the rows that a path leads to from each case. It may not go back after it has gone forwards.

        `key_value_only` asks for the last key's value, which is known before the row that it names exists.
        """
        pairs = self.each_case()
        for number, step in enumerate(path, start=1):
            pairs = self._forwards(pairs, step) if step.is_forward else self._backwards(pairs, step)
            # A key to a case that does not exist yet is read as blank, so it has no value before then.
            if number < len(path) or not key_value_only or step.end == CASES:
                pairs = pairs.no_earlier_than(self.row_times(step.end)[pairs.rows])
                pairs = replace(pairs, is_new=pairs.is_new | self.is_new(step.end)[pairs.rows])
        return pairs

    def known_by_decision(self, pairs: _SomePairs) -> _SomePairs:
        """Return the pairs that are known when their cases are decided."""
        return pairs.where(pairs.times <= self.decision_times[pairs.cases])

    def row_of_case(self, path: KeyPath, key_value_only: bool = False) -> IntArray:
        """Return the one row that a path of forward steps leads each case to by its decision, or -1."""
        pairs = self.known_by_decision(self.follow(path, key_value_only))
        rows = np.full(self.graph.num_nodes, -1)
        rows[pairs.cases] = pairs.rows
        return rows

    def _forwards(self, pairs: JoinedPairs, step: Step) -> JoinedPairs:
        rows = self.key(step).rows[pairs.rows]
        return replace(pairs, rows=rows, row_ids=self.row_ids(step.end)).where(rows >= 0)

    def _backwards(self, pairs: JoinedPairs, step: Step) -> JoinedPairs:
        # No forward step came before, so a row is in at most one pair. A blank key indexes the last entry.
        pair_of_target = np.full(self.table(step.target).num_rows + 1, -1)
        pair_of_target[pairs.rows] = np.arange(len(pairs.rows))
        pair_of_row = pair_of_target[self.key(step).rows]
        rows = np.flatnonzero(pair_of_row >= 0)
        return replace(pairs.where(pair_of_row[rows]), rows=rows, row_ids=self.row_ids(step.end))


def past_edges(graph: Graph) -> IntArray:
    """Return the `edge_index` along which each case hears only of cases no later than itself, by its decision.

    A sender's features and its own incoming edges are then settled by that decision too, and so on at any hop.
    """
    assert graph.time is not None
    joins = Joins(graph)
    edges = [np.zeros((2, 0), np.int32)]
    for name, table in joins.tables.items():
        if table.role != "edges":
            continue
        times = joins.row_times(name)
        ends = Edges.in_table(table).ends
        directions = [ends] if graph.is_directed else [ends, ends[::-1]]
        for source, target in directions:
            is_past = (graph.time[source] <= graph.time[target]) & (times <= joins.decision_times[target])
            edges.append(np.stack([source[is_past], target[is_past]]))
    return np.hstack(edges, dtype=np.int32)


def is_forward(path: KeyPath) -> bool:
    """Return whether the path leads each case to at most one row."""
    return all(step.is_forward for step in path)


def table_title(name: str) -> str:
    """Return what a user calls a table."""
    return name.removesuffix(IDS_SUFFIX).removesuffix(LINKS_SUFFIX)


def path_title(path: KeyPath) -> str:
    """Return a name for what a path leads to, such as `origin` or `weather (by faa) of origin`."""
    names = []
    for step in path:
        if step.table.endswith(LINKS_SUFFIX):
            names.append(table_title(step.table))
        elif step.is_forward:
            names.append(step.column)
        else:
            names.append(f"{step.table} (by {step.column})")
    return " of ".join(dict.fromkeys(reversed(names)))
