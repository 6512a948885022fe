"""Means of encoded features over some of a node's neighbours: those along one kind of edge, or with its keys.

A network passes messages along all edges alike. These let friends count for a class, and rivals against it.
"""

from collections.abc import Iterator, Sequence
from typing import Literal, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict, NonNegativeInt
from scipy.sparse import csr_array

from nodecwr.core.types import Features, FloatArray
from nodecwr.data.columns import category_positions
from nodecwr.data.encoders import dense, divide_rows
from nodecwr.data.encoders.keys import keys_of
from nodecwr.data.encoders.summaries import EdgeSummaries, edges_of
from nodecwr.data.encoders.vocabularies import commonest
from nodecwr.data.graph import Graph
from nodecwr.data.neighbours import simple_edges
from nodecwr.data.relations import LONE_TABLE

MAX_KINDS = 16
MAX_KEY_MEANS = 64  # features, for each column of keys
_PAIRS = 10_000
_FEATURES = 100_000  # for all kinds together, as are the cells
_CELLS, _CELLS_A_NODE = 2**25, 128  # whichever is more


class Means(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    positions: list[NonNegativeInt]
    """Which of the nodes' own features are averaged."""

    @property
    def over(self) -> str:
        raise NotImplementedError

    @property
    def statistics(self) -> list[str]:
        """Each has a feature for every position."""
        return [f"mean of {self.over}"]

    def encode(self, graph: Graph, own: Features) -> Features:
        raise NotImplementedError


class KindMeans(Means):
    """A kind is a whole table, or the rows of one that have a `value` in a `column`."""

    kind: Literal["kind"] = "kind"
    table: str
    column: str | None = None
    value: str = ""
    gain: float = 1
    """The root of the usual number of neighbours, by which averaging shrinks a feature."""

    @classmethod
    def commonest(cls, graph: Graph, tables: Sequence[EdgeSummaries]) -> list[Self]:
        """Whole tables come first."""
        found = [kind for table in tables for kind in cls._kinds(graph, table)]
        found.sort(key=lambda kind: (kind[0].column is not None, -kind[1]))
        return [kind for kind, _ in found[:MAX_KINDS]]

    def fit(self, graph: Graph, own: Features, kinds: int) -> Self:
        """With the features that most neighbours have, up to this kind's share of a budget that keeps memory linear."""
        joined = self._joined(graph)
        cells = ((own != 0).T @ joined.sum(axis=0)).clip(max=graph.num_nodes).astype(np.int64)
        ranked = np.argsort(-cells, kind="stable")[: _FEATURES // kinds]
        fits = cells[ranked].cumsum() <= max(_CELLS, _CELLS_A_NODE * graph.num_nodes) / kinds
        gain = float(joined.nnz / np.count_nonzero(np.diff(joined.indptr))) ** 0.5
        return self.model_copy(update={"positions": sorted(ranked[fits & (cells[ranked] > 1)].tolist()), "gain": gain})

    @classmethod
    def _kinds(cls, graph: Graph, table: EdgeSummaries) -> Iterator[tuple[Self, int]]:
        """With their numbers of edges. A number that takes two values, such as a sign, is a kind too."""
        edges = table.edges(graph)
        if len(graph.edge_tables) > 1:
            yield cls(table=table.table, positions=[]), len(edges)
        for name, column in edges.columns.items():
            if isinstance(column, np.ndarray):
                if not ((column == column.min()) | (column == column.max())).all():
                    continue
                column = pd.Categorical(column).rename_categories(lambda value: f"{value}".removesuffix(".0"))
            counts = np.bincount(column.codes)
            for at in commonest(counts, MAX_KINDS):
                yield cls(table=table.table, column=name, value=column.categories[at], positions=[]), counts[at]

    @property
    def name(self) -> str:
        parts = [self.table] * (self.table != LONE_TABLE or self.column is None)
        return ", ".join(parts + [f"{self.column} = {self.value}"] * (self.column is not None))

    @property
    def over(self) -> str:
        return f"neighbours by {self.name}"

    def encode(self, graph: Graph, own: Features) -> Features:
        joined = self._joined(graph)
        return divide_rows(joined, np.diff(joined.indptr) / self.gain) @ own[:, self.positions]

    def likeness(self, graph: Graph, words: csr_array) -> FloatArray:
        """For a sample of its edges, the cosine between the words of the two ends."""
        pairs = np.unique(np.sort(self._joined(graph).tocoo().coords, axis=0).T @ [graph.num_nodes, 1])
        first, second = np.divmod(pairs[:: 1 + len(pairs) // _PAIRS], graph.num_nodes)
        return (words[first] * words[second]).sum(axis=1)

    def _joined(self, graph: Graph) -> csr_array:
        """Row i marks the nodes that send to i along this kind."""
        edges = edges_of(graph, self.table, [] if self.column is None else [self.column])
        if self.column is not None:
            edges = edges.where(category_positions(edges.columns[self.column], [self.value]) == 0)
        source, target = simple_edges(edges.ends, graph.num_nodes, directed=graph.is_directed)
        return csr_array((np.ones(len(source), np.float32), (target, source)), (graph.num_nodes,) * 2)


class KeyMeans(Means):
    """Over the other nodes that have a node's keys: each key's sum, less the node's own share.

    Also how far it lies from their extremes, which tells a card's first, last and largest payments.
    """

    kind: Literal["key"] = "key"
    column: str

    @property
    def over(self) -> str:
        return f"others with the same {self.column}"

    @property
    def statistics(self) -> list[str]:
        gaps = "below the highest", "above the lowest"
        return [*super().statistics, *(f"{gap} with the same {self.column}" for gap in gaps)]

    def encode(self, graph: Graph, own: Features) -> Features:
        keys, x = keys_of(graph, self.column), own[:, self.positions]
        x = dense(x).astype(np.float64)
        sums = keys.members @ (keys.members.T @ x) - np.diff(keys.members.indptr)[:, None] * x
        means = sums / (keys.members @ (keys.sizes - 1)).clip(1)[:, None]
        return np.hstack([means, _below_highest(keys.members, x), _below_highest(keys.members, -x)], dtype=np.float32)


def _below_highest(members: csr_array, x: FloatArray) -> FloatArray:
    """The root, which widens small gaps, of a node's mean distance from the highest value under each of its keys."""
    nodes, keys = members.tocoo().coords
    highest, counts = np.full((members.shape[1], x.shape[1]), -np.inf), np.diff(members.indptr)[:, None]
    for column, values in zip(highest.T, x.T, strict=True):
        np.maximum.at(column, keys, values[nodes])
    return np.sqrt((members @ highest - counts * x).clip(0) / counts.clip(1))
