"""These features sum up the edges at each node: how many there are, of which categories, and with what numbers."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Literal, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from nodecwr.core.types import Features, FloatArray, IntArray
from nodecwr.data.columns import Column, category_positions, find_column
from nodecwr.data.encoders import hstack_features
from nodecwr.data.encoders.base import Encoder
from nodecwr.data.encoders.curves import EDGE_COUNT, ScalingCurve, log_degrees
from nodecwr.data.encoders.direction import Listing, listing_of
from nodecwr.data.encoders.vocabularies import Category
from nodecwr.data.graph import Graph
from nodecwr.data.relations import LONE_TABLE, Edges
from nodecwr.errors import InputError
from nodecwr.findings import Finding, Option

_NUMBER_STATISTICS = ("mean", "minimum", "maximum", "sum", "deviation", "blank share")
_DATE_STATISTICS = ("mean", "earliest", "latest", "span", "deviation", "blank share")
_MIN_ROWS_TO_TELL_DIRECTION = 100  # by judgement; fewer may be in order by chance
_MAX_MAGNITUDE = 1e100  # keeps sums of squares finite


class EdgeSummary(NamedTuple):
    """This is one statistic of an edge column, with a value for each node. A count of edges has no column."""

    column: str | None
    name: str
    values: FloatArray


class _Side(NamedTuple):
    """These are edges as seen from one of their ends: `nodes` has that end for each row of the columns."""

    name: str
    nodes: IntArray
    columns: Mapping[str, Column]


class EdgeSummaries(Encoder):
    """This encodes one edge table, over each node's outgoing and incoming edges apart.

    If the table's direction is no fact, all of a node's edges are summed up together.
    """

    kind: Literal["edges"] = "edges"
    table: str
    listing: Listing
    numbers: list[str]
    dates: list[str]
    categories: dict[str, list[str]]
    curves: dict[str, ScalingCurve]
    """A summary has a curve, and so a feature, if it differed between the fit's nodes and from those before it."""
    weight: float = 1
    """A node's words have length 1 in all, so features beside them are shrunk to about that, or would drown them."""

    @classmethod
    def fit(cls, graph: Graph, table: str, edges: Edges, beside_words: bool) -> Self:
        """Fit the encoder to the table `table`, of which `edges` has the columns to use."""
        layout = graph.schema.edge_tables.get(table) if graph.schema else None
        numbers = []
        dates = []
        categories = {}
        for name, column in edges.columns.items():
            if isinstance(column, pd.Categorical):
                categories[name] = Category.fit(name, column).categories
            elif layout and layout.columns[name].is_date:
                dates.append(name)
            else:
                numbers.append(name)
        listing = listing_of(edges, graph)
        unfitted = cls(table=table, listing=listing, numbers=numbers, dates=dates, categories=categories, curves={})

        curves = unfitted._fit_curves(graph)
        weight = max(len(curves) + len(categories), 1) ** -0.5 if beside_words else 1
        return unfitted.model_copy(update={"curves": curves, "weight": weight})

    def _fit_curves(self, graph: Graph) -> dict[str, ScalingCurve]:
        seen = set()
        if graph.schema:  # a graph from tables has its degrees as a feature already
            seen.add(_digest(log_degrees(graph)))
        curves = {}
        for summary in self.summaries(graph):
            varies = np.fmin.reduce(summary.values) < np.fmax.reduce(summary.values)
            if not varies:
                continue
            digest = _digest(summary.values)
            if digest not in seen:
                seen.add(digest)
                curves[summary.name] = ScalingCurve.fit(summary.values)
        return curves

    @property
    def columns(self) -> list[str]:
        """These are the names of the table's columns that are used."""
        return [*self.numbers, *self.dates, *self.categories]

    @property
    def feature_names(self) -> list[str]:
        return [name for name, _ in self._features()]

    @property
    def feature_sources(self) -> list[str]:
        return [
            EDGE_COUNT if column is None else f"{self._full_name(column)} (on edges)" for _, column in self._features()
        ]

    def _features(self) -> Iterator[tuple[str, str | None]]:
        """Yield each feature's name and column. They are sorted, since JSON does not promise to keep an order."""
        column_of_summary = {}
        for side, column in product(self._side_names, [*self.numbers, *self.dates]):
            for statistic in self._statistic_names(column):
                column_of_summary[self._summary_name(column, statistic, side)] = column
        for name in sorted(self.curves):
            yield name, column_of_summary.get(name)
        for side, column in product(self._side_names, sorted(self.categories)):
            for category in self.categories[column]:
                yield f"{self._full_name(column)} = {category}: count of {side}", column

    def encode(self, graph: Graph) -> Features:
        """Return the features. A node without edges has the usual value of each summary, and a count that says so."""
        scaled = np.zeros((graph.num_nodes, len(self.curves)), np.float32)
        positions = {name: position for position, name in enumerate(sorted(self.curves))}
        for summary in self.summaries(graph):
            if summary.name in self.curves:
                scaled[:, positions[summary.name]] = np.nan_to_num(self.curves[summary.name].transform(summary.values))
        log_counts = [counts.log1p() for _, counts in self.category_counts(graph)]
        return hstack_features([scaled, *log_counts]) * np.float32(self.weight)

    def summaries(self, graph: Graph) -> Iterator[EdgeSummary]:
        """Yield the count of edges and every statistic of the numbers and dates, for each side and before scaling."""
        for side in self._sides(graph):
            num_edges = np.bincount(side.nodes, minlength=graph.num_nodes)
            yield EdgeSummary(None, f"{self.table}: count of {side.name}", np.log1p(num_edges))
            for column in *self.numbers, *self.dates:
                statistics = _statistics_by_node(side.nodes, side.columns[column], graph.num_nodes)
                for statistic in self._statistic_names(column):
                    yield EdgeSummary(column, self._summary_name(column, statistic, side.name), statistics[statistic])

    def category_counts(self, graph: Graph) -> Iterator[tuple[str, csr_array]]:
        """Yield, for each side and categorical column, its name and the counts of shape (nodes, categories)."""
        if not self.categories:
            return
        for side in self._sides(graph):
            for column, categories in sorted(self.categories.items()):
                positions = category_positions(side.columns[column], categories)
                is_known = positions >= 0
                ones = np.ones(is_known.sum(), np.float32)
                coordinates = side.nodes[is_known], positions[is_known].astype(np.int32)
                yield column, csr_array((ones, coordinates), (graph.num_nodes, len(categories)))

    def edges(self, graph: Graph) -> Edges:
        """Return the graph's table with the columns that are used, or raise `InputError` if they are not as fitted."""
        edges = required_edges(graph, self.table, self.columns)
        for name in *self.numbers, *self.dates:
            if isinstance(edges.columns[name], pd.Categorical):
                template = 'The edge column "{column}" holds text, but the model was fitted on numbers there.'
                raise InputError.of("text_for_numbers", template, column=name)
        return edges

    def lost_direction(self, graph: Graph) -> bool:
        """Return whether the fit's edges had a direction, and this graph's have none."""
        if self.listing != "directed":
            return False
        edges = self.edges(graph)
        return len(edges) >= _MIN_ROWS_TO_TELL_DIRECTION and listing_of(edges, graph) != "directed"

    def describe(self) -> list[Finding]:
        title = "Edge" if self.table == LONE_TABLE else f'In "{self.table}", edge'
        columns_by_treatment = {
            "sum, mean, minimum, maximum and deviation": self.numbers,
            "mean, earliest, latest, span and deviation": self.dates,
            "a count of each category": list(self.categories),
        }
        column_lines = [
            Finding("edge_columns", "{title} columns, as {how}: {names}", title=title, how=how, names=", ".join(names))
            for how, names in columns_by_treatment.items()
            if names
        ]
        template = {
            "directed": "{title} {what}: over each node's outgoing and incoming edges apart",
            "mirrored": "{title} {what}: over each node's edges (they are listed both ways)",
            "sorted": "{title} {what}: over each node's edges (their direction only follows the nodes' order; "
            "{directed} keeps it)",
        }[self.listing]
        what = "counts and columns" if column_lines else "counts"
        heading = Finding("edge_summaries", template, title=title, what=what, directed=Option("directed", True))
        return [heading, *column_lines]

    @property
    def _side_names(self) -> tuple[str, ...]:
        return ("outgoing", "incoming") if self.listing == "directed" else ("edges",)

    def _sides(self, graph: Graph) -> Iterator[_Side]:
        edges = self.edges(graph)
        if self.listing == "directed":
            for name, nodes in zip(self._side_names, edges.ends, strict=True):
                yield _Side(name, nodes, edges.columns)
        else:
            edges = edges.undirected()
            each_row_twice = np.tile(np.arange(len(edges)), 2)
            columns = {name: column[each_row_twice] for name, column in edges.columns.items()}
            yield _Side(self._side_names[0], edges.ends.ravel(), columns)

    def _statistic_names(self, column: str) -> tuple[str, ...]:
        return _DATE_STATISTICS if column in self.dates else _NUMBER_STATISTICS

    def _full_name(self, column: str) -> str:
        return column if self.table == LONE_TABLE else f"{self.table}, {column}"

    def _summary_name(self, column: str, statistic: str, side: str) -> str:
        return f"{self._full_name(column)}: {statistic} of {side}"


def required_edges(graph: Graph, table: str, columns: Sequence[str]) -> Edges:
    """Return an edge table with just these columns, or raise `InputError`. An empty table need not name them."""
    tables = graph.edge_tables or {LONE_TABLE: Edges.of(graph.edge_index, {})}
    if table not in tables:
        template = (
            'The model was fitted with the edge table "{table}", but the data has: {tables}. '
            "Give the same tables, under the same names."
        )
        raise InputError.of("missing_edge_table", template, table=table, tables=", ".join(tables))
    edges = tables[table]
    if not len(edges):
        return Edges(edges.ends, dict.fromkeys(columns, np.empty(0)))

    chosen = {}
    for name in columns:
        column = find_column(edges.columns, name)
        if column is None:
            template = 'The edges of {data} lack the column "{column}" that the model uses.'
            raise InputError.of("missing_edge_column", template, data=graph.name or "the data", column=name)
        chosen[name] = column
    return Edges(edges.ends, chosen)


def _statistics_by_node(nodes: IntArray, column: Column, num_nodes: int) -> dict[str, FloatArray]:
    """Return every statistic of a column's values, grouped by `nodes`. Most are NaN for a node without any value."""
    values = np.asarray(column, np.float64).clip(-_MAX_MAGNITUDE, _MAX_MAGNITUDE)
    is_blank = np.isnan(values)
    num_blank = np.bincount(nodes[is_blank], minlength=num_nodes)
    nodes = nodes[~is_blank]
    values = values[~is_blank]

    num_filled = np.bincount(nodes, minlength=num_nodes)
    divisors = np.where(num_filled, num_filled, np.nan)
    sums = np.bincount(nodes, values, num_nodes)
    means = sums / divisors
    minima = np.full(num_nodes, np.nan)
    maxima = np.full(num_nodes, np.nan)
    np.fmin.at(minima, nodes, values)
    np.fmax.at(maxima, nodes, values)
    squared_errors = np.bincount(nodes, np.square(values - means[nodes]), num_nodes)
    deviations = np.where(minima == maxima, 0, np.sqrt(squared_errors / divisors))  # exactly 0, not a rounding error
    return {
        "mean": means,
        "minimum": minima,
        "maximum": maxima,
        "sum": sums,
        "earliest": minima,
        "latest": maxima,
        "span": maxima - minima,
        "deviation": deviations,
        "blank share": num_blank / (num_blank + num_filled).clip(1),
    }


def _digest(values: FloatArray) -> bytes:
    return hashlib.sha256(values.astype(np.float64).data).digest()
