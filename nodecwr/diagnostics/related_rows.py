"""This module finds the rows that a reviewer would look up for a case: its edges, and whatever its keys lead to.

Every relation has one form. A case has some keys, and each key has some rows. For edges the key is the case itself.
With times, a case has only the rows that had come by its decision.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from nodecwr.core.arrays import GraphArrays
from nodecwr.core.types import FloatArray, IntArray
from nodecwr.data.encoding import Encoding
from nodecwr.data.graph import Graph
from nodecwr.data.joins import Joins, KeyPath, Pairs, is_forward, path_title
from nodecwr.data.relations import LONE_TABLE, Edges
from nodecwr.data.tables import CASES, Step, TypedTable, paths_from_cases

RelationKind = Literal["outgoing", "incoming", "joined", "shared", "lookup", "rows"]
NO_CASE = -1


@dataclass(frozen=True)
class Entries:
    """Each entry puts one of a table's `rows` under one of `keys`, from its time on. It may name another case."""

    keys: IntArray
    rows: IntArray
    times: FloatArray
    cases: IntArray

    def __getitem__(self, chosen: IntArray) -> "Entries":
        return Entries(self.keys[chosen], self.rows[chosen], self.times[chosen], self.cases[chosen])


@dataclass(frozen=True, eq=False)
class Relation:
    """A relation leads from some cases, by the keys in `asked`, to the `entries` of the table `table_name`."""

    title: str
    kind: RelationKind
    table_name: str
    table: TypedTable
    asked: Pairs
    entries: Entries
    shared_key: str | None = None
    """This column is the same in all of a case's rows, so it needs no showing."""

    def sorted_by(self, urgency: FloatArray) -> "Relation":
        """Return the same with each key's entries together: the latest first, and then those with most `urgency`."""
        order = np.lexsort((-urgency, -self.entries.times, self.entries.keys))
        return replace(self, entries=self.entries[order])

    def entries_of(self, case: int, decision_time: float) -> IntArray:
        """Return the positions of a case's entries in a sorted relation. Each row comes once, and never its own."""
        keys = np.unique(self.asked.rows[self.asked.cases == case])
        starts = self.entries.keys.searchsorted(keys, "left")
        ends = self.entries.keys.searchsorted(keys, "right")
        spans = [np.empty(0, int)]
        for start, end in zip(starts, ends, strict=True):
            num_later = self._negated_times[start:end].searchsorted(-decision_time, "left")
            spans.append(np.arange(start + num_later, end))
        positions = np.concatenate(spans)
        if self.table_name == CASES:
            positions = positions[self.entries.rows[positions] != case]
        if len(keys) > 1:
            positions = positions[~pd.Index(self.entries.rows[positions]).duplicated()]
        return positions

    @cached_property
    def _negated_times(self) -> FloatArray:
        return -self.entries.times


def relations_of(nodes: IntArray, graph: Graph, encoding: Encoding, arrays: GraphArrays) -> Iterator[Relation]:
    """Yield every relation of these nodes, with only the entries that they may need."""
    joins = Joins(graph)
    for name, table in joins.tables.items():
        if table.role == "edges":
            yield from _edge_relations(nodes, joins, name, encoding)
    if encoding.joins_neighbours:
        yield _nearest_neighbours(nodes, joins, arrays)
    for path in paths_from_cases(joins.tables):
        first, last = path[0], path[-1]
        if joins.tables[first.end].role == "edges" or (len(path) == 2 and first.end == CASES):
            continue
        end_role = joins.tables[last.end].role
        if is_forward(path) and end_role in ("described", "cases"):
            yield _named_row(nodes, joins, path)
        if not last.is_forward and (end_role == "described" or first.end == CASES):
            yield _rows_that_name(nodes, joins, path)
        if last.is_forward and last.end != CASES and (len(path) == 1 or not first.is_forward):
            yield _cases_with_the_same_key(nodes, joins, path)


def _themselves(nodes: IntArray) -> Pairs:
    return Pairs(nodes, nodes, np.full(len(nodes), -np.inf))


def _edge_relations(nodes: IntArray, joins: Joins, name: str, encoding: Encoding) -> Iterator[Relation]:
    """Yield a table's outgoing and incoming edges apart if their direction is a fact, and otherwise together."""
    all_edges = replace(Edges.in_table(joins.tables[name]), time=joins.row_times(name))
    source_is_listed, target_is_listed = np.isin(all_edges.ends, nodes)
    edges = all_edges.where(source_is_listed | target_is_listed)
    listings = [encoder.listing for encoder in encoding.edge_tables if encoder.table == name]
    if listings:
        has_direction = listings == ["directed"]
    else:
        has_direction = (joins.graph.is_directed or encoding.timing is not None) and not edges.is_mirrored
    if not has_direction:
        edges = edges.undirected()

    assert edges.time is not None
    source, target = edges.ends
    rows = np.arange(len(edges))
    noun = "edges" if name == LONE_TABLE else name
    table = edges.as_table()
    if joins.tables[name].time is None:
        table = replace(table, time=None)
    asked = _themselves(nodes)
    if has_direction:
        yield Relation(f"Outgoing {noun}", "outgoing", name, table, asked, Entries(source, rows, edges.time, target))
        yield Relation(f"Incoming {noun}", "incoming", name, table, asked, Entries(target, rows, edges.time, source))
    else:
        both_ends = Entries(edges.ends.ravel(), np.tile(rows, 2), np.tile(edges.time, 2), edges.ends[::-1].ravel())
        yield Relation("Edges" if name == LONE_TABLE else f"Edges in {name}", "joined", name, table, asked, both_ends)


def _nearest_neighbours(nodes: IntArray, joins: Joins, arrays: GraphArrays) -> Relation:
    positions, neighbours = arrays.neighbours[nodes].tocoo().coords
    entries = Entries(nodes[positions], neighbours, np.full(len(neighbours), -np.inf), neighbours)
    return Relation("Most similar cases", "joined", CASES, joins.tables[CASES], _themselves(nodes), entries)


def _keys_of(nodes: IntArray, joins: Joins, pairs: Pairs) -> Pairs:
    return joins.known_by_decision(pairs.where(np.isin(pairs.cases, nodes)))


def _named_row(nodes: IntArray, joins: Joins, path: KeyPath) -> Relation:
    """Return the one row that a case's key names, such as its merchant's."""
    name = path[-1].end
    table = joins.tables[name]
    asked = _keys_of(nodes, joins, joins.follow(path))
    rows = np.unique(asked.rows[asked.rows < table.num_listed])
    cases = rows if name == CASES else np.full(len(rows), NO_CASE)
    entries = Entries(rows, rows, joins.row_times(name)[rows], cases)
    if name == CASES:
        return Relation(f"Its {path_title(path)}", "outgoing", name, table, asked, entries)
    return Relation(f"Its row of {name}, by {path_title(path)}", "lookup", name, table, asked, entries)


def _rows_that_name(nodes: IntArray, joins: Joins, path: KeyPath) -> Relation:
    """Return the rows that name a case, such as its transactions, or that name its key, such as the weather."""
    step = path[-1]
    table = joins.tables[step.table]
    asked = _themselves(nodes)
    if len(path) == 2:
        asked = _keys_of(nodes, joins, joins.follow(path[:1], key_value_only=True))
    keys = joins.key(step).rows
    rows = np.flatnonzero(np.isin(keys, asked.rows))
    entries = Entries(keys[rows], rows, joins.row_times(step.table)[rows], _other_cases(table, step, rows))
    if step.table == CASES:
        return Relation(f"Cases whose {step.column} it is", "incoming", CASES, table, asked, entries)
    return Relation(f"Rows of {path_title(path)}", "rows", step.table, table, asked, entries, step.column)


def _other_cases(table: TypedTable, step: Step, rows: IntArray) -> IntArray:
    """Return the case that each row is, or that it names by another key than the one that led to it."""
    if step.table == CASES:
        return rows
    for column, key in table.keys.items():
        if key.target == CASES and column != step.column:
            return key.rows[rows]
    return np.full(len(rows), NO_CASE)


def _cases_with_the_same_key(nodes: IntArray, joins: Joins, path: KeyPath) -> Relation:
    members: Pairs = joins.follow(path, key_value_only=True)
    asked = _keys_of(nodes, joins, members)
    members = members.where(np.isin(members.rows, asked.rows))
    members = members.no_earlier_than(joins.row_times(CASES)[members.cases])
    if not is_forward(path):
        members = members.without_repeats()
    entries = Entries(members.rows, members.cases, members.times, members.cases)
    key = path_title(path)
    return Relation(f"Same {key}", "shared", CASES, joins.tables[CASES], asked, entries, shared_key=key)
