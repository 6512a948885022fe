"""Features that sum up the edges at each node: how many, of which categories, and with what numbers."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from nodecwr.core.types import Features, FloatArray, IntArray
from nodecwr.data.columns import Column, category_positions
from nodecwr.data.encoders import Encoder, side_by_side
from nodecwr.data.encoders.curves import Curve
from nodecwr.data.encoders.vocabularies import Category
from nodecwr.data.graph import Graph
from nodecwr.data.relations import LONE_TABLE, Edges
from nodecwr.data.schema import folded
from nodecwr.errors import InputError

Listing = Literal["directed", "mirrored", "sorted"]

_SORTED = 0.95  # share of the rows that run one way; a few may have been added by hand
_ENOUGH = 100  # rows; fewer may be in order by chance
_LARGEST = 1e100  # keeps sums of squares finite


class EdgeSummaries(Encoder):
    """One edge table, over each node's outgoing and incoming edges apart, or together if its direction is no fact."""

    kind: Literal["edges"] = "edges"
    table: str
    listing: Listing
    numbers: list[str]
    dates: list[str]
    categories: dict[str, list[str]]
    curves: dict[str, Curve]
    """For each summary that differed between the fit's nodes, and from those before it."""
    weight: float = 1

    @classmethod
    def fit(cls, graph: Graph, table: str, edges: Edges, beside_words: bool) -> Self:
        layout = graph.schema and graph.schema.edge_tables.get(table)
        dates = [name for name in edges.columns if layout and layout.columns[name].is_date]
        words = {name: column for name, column in edges.columns.items() if isinstance(column, pd.Categorical)}
        bare = cls(
            table=table,
            listing=listing_of(edges, graph),
            numbers=[name for name in edges.columns if name not in {*dates, *words}],
            dates=dates,
            curves={},
            categories={name: Category.fit(name, column).categories for name, column in words.items()},
        )
        degrees = np.bincount(graph.edge_index[1], minlength=graph.num_nodes)  # a feature already, for tables
        curves, seen = {}, {_digest(np.log1p(degrees))} if graph.schema else set()
        for _, name, values in bare.summaries(graph):
            if np.fmin.reduce(values) < np.fmax.reduce(values) and (digest := _digest(values)) not in seen:
                seen.add(digest)
                curves[name] = Curve.fit(values)
        weight = (len(curves) + len(words) or 1) ** -0.5 if beside_words else 1
        return bare.model_copy(update={"curves": curves, "weight": weight})

    @property
    def columns(self) -> list[str]:
        return [*self.numbers, *self.dates, *self.categories]

    @property
    def sides(self) -> tuple[str, ...]:
        return ("outgoing", "incoming") if self.listing == "directed" else ("edges",)

    @property
    def prefix(self) -> str:
        return "" if self.table == LONE_TABLE else f"{self.table}, "

    @property
    def feature_names(self) -> list[str]:
        counts = [
            f"{self.prefix}{column} = {value}: count of {side}"
            for side in self.sides
            for column, values in sorted(self.categories.items())
            for value in values
        ]
        return [*sorted(self.curves), *counts]  # JSON does not promise to keep an order

    @property
    def num_features(self) -> int:
        return len(self.feature_names)

    def encode(self, graph: Graph) -> Features:
        """A node without edges has the usual value of each summary, and a count that says so."""
        dense, places = np.zeros((graph.num_nodes, len(self.curves)), np.float32), sorted(self.curves)
        for _, name, values in self.summaries(graph):
            if name in self.curves:
                dense[:, places.index(name)] = np.nan_to_num(self.curves[name].map(values))
        return side_by_side([dense, *(counts.log1p() for _, counts in self.counts(graph))]) * np.float32(self.weight)

    def summaries(self, graph: Graph) -> Iterator[tuple[str | None, str, FloatArray]]:
        """Each one's column, name and value for every node."""
        for side, nodes, columns in self._sides(graph):
            yield None, f"{self.table}: count of {side}", np.log1p(np.bincount(nodes, minlength=graph.num_nodes))
            for column in *self.numbers, *self.dates:
                for name, values in _statistics(nodes, columns[column], graph.num_nodes, column in self.dates):
                    yield column, f"{self.prefix}{column}: {name} of {side}", values

    def counts(self, graph: Graph) -> Iterator[tuple[str, csr_array]]:
        """For each side and categorical column, (nodes, categories)."""
        for _, nodes, columns in self._sides(graph) if self.categories else ():
            for column, values in sorted(self.categories.items()):
                known = (positions := category_positions(columns[column], values)) >= 0
                cells = np.ones(known.sum(), np.float32), (nodes[known], positions[known].astype(np.int32))
                yield column, csr_array(cells, (graph.num_nodes, len(values)))

    def edges(self, graph: Graph) -> Edges:
        edges = edges_of(graph, self.table, self.columns)
        if text := [name for name in (*self.numbers, *self.dates) if isinstance(edges.columns[name], pd.Categorical)]:
            raise InputError(f'The edge column "{text[0]}" holds text, but the model was fitted on numbers there.')
        return edges

    def lost_direction(self, graph: Graph) -> bool:
        """Whether the fit's edges had a direction, and these have none."""
        if self.listing != "directed" or len(edges := self.edges(graph)) < _ENOUGH:
            return False
        return listing_of(edges, graph) != "directed"

    def _sides(self, graph: Graph) -> Iterator[tuple[str, IntArray, Mapping[str, Column]]]:
        edges = self.edges(graph)
        if self.listing == "directed":
            for side, nodes in zip(self.sides, edges.ends, strict=True):
                yield side, nodes, edges.columns
        else:
            edges = edges.once()
            twice = np.tile(np.arange(len(edges)), 2)
            yield self.sides[0], edges.ends.ravel(), {name: column[twice] for name, column in edges.columns.items()}

    def describe(self) -> list[str]:
        over = {
            "directed": "outgoing and incoming edges apart",
            "mirrored": "edges (they are listed both ways)",
            "sorted": "edges (their direction only follows the nodes' order; --directed keeps it)",
        }[self.listing]
        made = {
            "sum, mean, minimum, maximum and deviation": self.numbers,
            "mean, earliest, latest, span and deviation": self.dates,
            "a count of each category": list(self.categories),
        }
        title = "Edge" if self.table == LONE_TABLE else f'In "{self.table}", edge'
        lines = [f"{title} columns, as {how}: {', '.join(names)}" for how, names in made.items() if names]
        return [f"{title} counts{' and columns' * bool(lines)}: over each node's {over}", *lines]


def edges_of(graph: Graph, table: str, columns: Sequence[str]) -> Edges:
    """That table, with just these columns. An empty one need not name them."""
    tables = graph.edge_tables or {LONE_TABLE: Edges.of(graph.edge_index, {})}
    if table not in tables:
        raise InputError(
            f'The model was fitted with the edge table "{table}", but the data has: {", ".join(tables)}. '
            "Give the same tables, under the same names."
        )
    edges = tables[table]
    given = {folded(name): column for name, column in edges.columns.items()}
    if len(edges) and (absent := [name for name in columns if folded(name) not in given]):
        raise InputError(f'The edges of {graph.name or "the data"} lack the column "{absent[0]}" that the model uses.')
    found = {name: edges.columns.get(name, given.get(folded(name))) for name in columns if len(edges)}
    return Edges(edges.ends, dict.fromkeys(columns, np.empty(0)) | found)


def listing_of(edges: Edges, graph: Graph) -> Listing:
    """An undirected list often puts the lower id or earlier row first, which says only how nodes were numbered."""
    if edges.is_mirrored:
        return "mirrored"
    if graph.is_directed:
        return "directed"
    ids, (source, target) = pd.Series(graph.node_ids).astype("str"), edges.ends
    by_text = ids.array.argsort()
    by_number = by_text[ids.str.len().to_numpy()[by_text].argsort(kind="stable")]  # 9 before 10, and u9 before u10
    rank = np.empty(len(ids), np.int32)
    for order in np.arange(len(ids)), by_text, by_number:
        rank[order] = np.arange(len(ids))
        if not 1 - _SORTED < np.mean(rank[source] < rank[target]) < _SORTED:
            return "sorted"
    return "directed"


def _statistics(nodes: IntArray, column: Column, size: int, is_date: bool) -> Iterator[tuple[str, FloatArray]]:
    values = np.asarray(column, np.float64).clip(-_LARGEST, _LARGEST)
    blank = np.isnan(values)
    blanks, nodes, values = np.bincount(nodes[blank], minlength=size), nodes[~blank], values[~blank]
    counts = np.bincount(nodes, minlength=size)
    divisors, sums = np.where(counts, counts, np.nan), np.bincount(nodes, values, size)
    least, most, means = np.full(size, np.nan), np.full(size, np.nan), sums / divisors
    np.fmin.at(least, nodes, values)
    np.fmax.at(most, nodes, values)
    squares = np.bincount(nodes, np.square(values - means[nodes]), size)
    yield "mean", means
    if is_date:
        yield from {"earliest": least, "latest": most, "span": most - least}.items()
    else:
        yield from {"minimum": least, "maximum": most, "sum": sums}.items()
    yield "deviation", np.where(least == most, 0, np.sqrt(squares / divisors))  # not a rounding error
    yield "blank share", blanks / (blanks + counts).clip(1)


def _digest(values: FloatArray) -> bytes:
    return hashlib.sha256(values.astype(np.float64).data).digest()
