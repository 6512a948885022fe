"""This module sorts a graph's edges into kinds, along each of which a model may read the known labels apart.

A friend's label counts for a class and a rival's against it, and who pays a node says something else than whom it pays.
"""

from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict

from nodecwr.core.types import IntArray
from nodecwr.data.columns import Column, category_positions
from nodecwr.data.encoders.summaries import EdgeSummaries, required_edges
from nodecwr.data.encoders.vocabularies import most_common
from nodecwr.data.graph import Graph
from nodecwr.data.relations import LONE_TABLE

MAX_KINDS = 16  # Each kind adds features and a pass over its edges. It was set by judgement.


class EdgeKind(BaseModel):
    """A kind of edge is a whole table, or those of its rows that have `value` in `column`."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    table: str
    column: str | None = None
    value: str = ""

    @property
    def name(self) -> str:
        """Users know the kind by this name, such as `knows, tie = rival`."""
        if self.column is None:
            return self.table
        if self.table == LONE_TABLE:
            return f"{self.column} = {self.value}"
        return f"{self.table}, {self.column} = {self.value}"

    def ends(self, graph: Graph) -> IntArray:
        """Return the ends (2, rows) of this kind's edges, as their table lists them."""
        if self.column is None:
            return required_edges(graph, self.table, []).ends
        edges = required_edges(graph, self.table, [self.column])
        return edges.ends[:, self._is_of_kind(edges.columns[self.column])]

    def _is_of_kind(self, column: Column) -> np.ndarray:
        return category_positions(column, [self.value]) == 0


class LabelRoute(EdgeKind):
    """A route is a kind of edge and a direction, along which known labels reach a node.

    With `by_sign`, the column holds numbers, and `value` says whether the kind has the negative ones or the others.
    """

    by_sign: bool = False
    direction: Literal["incoming", "outgoing", "both"] = "both"

    def edge_index(self, graph: Graph) -> IntArray:
        """Return the edges from the nodes whose labels are read to the nodes that read them."""
        ends = self.ends(graph)
        if self.direction == "incoming":
            return ends
        if self.direction == "outgoing":
            return ends[::-1]
        return np.hstack([ends, ends[::-1]])

    def _is_of_kind(self, column: Column) -> np.ndarray:
        if not self.by_sign:
            return super()._is_of_kind(column)
        return (np.asarray(column) < 0) == (self.value == "negative")


def commonest_kinds(graph: Graph, tables: Sequence[EdgeSummaries]) -> list[EdgeKind]:
    """Return the graph's kinds of edge: whole tables first, and then those with the most edges."""
    ranked = []
    for table in tables:
        for kind, num_edges in _kinds_in(graph, table):
            is_part_of_a_table = kind.column is not None
            ranked.append(((is_part_of_a_table, -num_edges), kind))
    ranked.sort(key=lambda entry: entry[0])
    return [kind for _, kind in ranked[:MAX_KINDS]]


def label_routes(graph: Graph, tables: Sequence[EdgeSummaries]) -> list[LabelRoute]:
    """Return a route for each kind of edge and each sign of a number, in each direction that its table has."""
    kinds = [LabelRoute(**dict(kind)) for kind in commonest_kinds(graph, tables)]
    kinds += [kind for table in tables for kind in _signs_in(graph, table)]
    directed_tables = {table.table for table in tables if table.listing == "directed"}
    if graph.is_directed:  # then messages only follow the edges, and so do labels
        return [kind.model_copy(update={"direction": "incoming"}) for kind in kinds[:MAX_KINDS]]
    if not kinds:
        kinds = [LabelRoute(table=table) for table in sorted(directed_tables)]

    routes = []
    for kind in kinds:
        directions = ("incoming", "outgoing") if kind.table in directed_tables else ("both",)
        routes += [kind.model_copy(update={"direction": direction}) for direction in directions]
    return routes[:MAX_KINDS]


def _kinds_in(graph: Graph, table: EdgeSummaries) -> Iterator[tuple[EdgeKind, int]]:
    """Yield each kind of one table, with its number of edges."""
    edges = table.edges(graph)
    if len(graph.edge_tables) > 1:
        yield EdgeKind(table=table.table), len(edges)
    for name, column in edges.columns.items():
        categories = _as_kinds(column)
        if categories is None:
            continue
        counts = np.bincount(categories.codes)
        for code in most_common(counts, MAX_KINDS):
            yield EdgeKind(table=table.table, column=name, value=categories.categories[code]), counts[code]


def _signs_in(graph: Graph, table: EdgeSummaries) -> Iterator[LabelRoute]:
    """Yield two kinds for each column of numbers with both signs, such as a rating from -10 to 10."""
    columns = table.edges(graph).columns
    for name in table.numbers:
        is_negative = np.asarray(columns[name]) < 0
        if is_negative.any() and not is_negative.all() and _as_kinds(columns[name]) is None:
            for value in "negative", "not negative":
                yield LabelRoute(table=table.table, column=name, value=value, by_sign=True)


def _as_kinds(column: Column) -> pd.Categorical | None:
    """Return the column as categories if it has any. A number that takes two values, such as a sign, has two."""
    if not isinstance(column, np.ndarray):
        return column
    is_extreme = (column == column.min()) | (column == column.max())
    if not is_extreme.all():
        return None
    return pd.Categorical(column).rename_categories(lambda value: f"{value}".removesuffix(".0"))
