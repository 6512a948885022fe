"""This module lets any scorer score new nodes of a held graph, on a small local graph around them.

The local graph has all the edges into the nodes that changed, and a sample of those further out, weighted as in the
whole graph. That alone would be noisy at hubs and at depth. So the scorer runs once on the held graph, where each of
its products with the whole adjacency is recorded. The record is a control variate for the same product on the local
graph (Chen, Zhu and Song, 2018):

    A H  ≈  A_sampled H - (A_sampled H_held - A H_held)

So only the change that the new rows make is sampled, and that is small. A network's layers are corrected in another
way, which `held_messages.py` describes.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from nodecwr.core.arrays import GraphArrays, Weighting
from nodecwr.core.sparse_product import HookedMatrix, sparse_matmul
from nodecwr.core.types import BoolArray, FloatArray, IntArray, Labelled
from nodecwr.data.held.graph import Growth, stacked
from nodecwr.data.held.index import positions_in, ranges

MIN_HOPS = 3  # set by judgement


class Product(NamedTuple):
    """This is one product of the held graph's adjacency: its input and its result, with a row for each node."""

    x: FloatArray
    result: FloatArray


@dataclass
class RunRecord:
    """A record holds what one run of a scorer worked out from the whole of the held graph."""

    products: dict[Weighting, list[Product]] = field(default_factory=lambda: {"mean": [], "symmetric": []})
    messages: list[FloatArray] = field(default_factory=list)
    """For each layer of each network in turn, what every node sent."""
    labelled_share: float = 0


@dataclass(frozen=True, eq=False, kw_only=True)
class RecordingGraph(GraphArrays):
    """This is the held graph, on which a scorer's run leaves a record."""

    held: GraphArrays
    record: RunRecord = field(default_factory=RunRecord)

    @classmethod
    def of(cls, held: GraphArrays) -> Self:
        """Return the graph for one run."""
        return cls(held.x, held.edge_index, time=held.time, monotone=held.monotone, routes=held.routes, held=held)

    @property
    def is_large(self) -> bool:
        """False, so that a scorer takes the same steps here as on a local graph."""
        return False

    def labelled_share(self, known: Labelled) -> float:
        self.record.labelled_share = super().labelled_share(known)
        return self.record.labelled_share

    @cached_property
    def rescaled(self) -> GraphArrays:
        return replace(self, x=super().rescaled.x)

    @cached_property
    def neighbours(self) -> csr_array:
        return self.held.neighbours

    @cached_property
    def mean(self) -> csr_array:
        return self._recorded(super().mean, self.record.products["mean"])

    @cached_property
    def symmetric(self) -> csr_array:
        return self._recorded(super().symmetric, self.record.products["symmetric"])

    @staticmethod
    def _recorded(adjacency: csr_array, products: list[Product]) -> csr_array:
        def multiply(x: FloatArray) -> FloatArray:
            if products and np.array_equal(x, products[-1].result):  # as in a power of the adjacency
                x = products[-1].result  # which halves the record's memory
            products.append(Product(x, sparse_matmul(adjacency, x)))
            return products[-1].result.copy()  # the caller may change it

        hooked = HookedMatrix(adjacency)
        hooked.hook = multiply
        return hooked


@dataclass(frozen=True, eq=False)
class Surroundings:
    """These are the nodes and edges of a local graph. Its first nodes are the rows of the `Growth`.

    Attributes:
        rows: Each node's row in the grown graph.
        edge_index: The edges in local numbers, sorted by target.
        is_held: Whether the held graph has each edge.
        held_degrees: The number of edges into each node in the held graph.
        num_held: The number of rows of the held graph.
    """

    rows: IntArray
    edge_index: IntArray
    is_held: BoolArray
    held_degrees: IntArray
    num_held: int

    @classmethod
    def of(cls, held: GraphArrays, growth: Growth, depth: int, edges_per_hop: float) -> Self:
        """Search outwards from the changed cases, which keep all their edges. Any other node may keep a sample.

        After `MIN_HOPS`, the search goes on to `depth` only for as long as it can afford every edge.
        """
        adjacency = held.neighbours
        cases = growth.rows[: growth.num_cases]
        # A new edge changes its target more than any other node, so those targets have a budget of their own.
        other_targets = np.setdiff1d(growth.edge_index[1], cases)
        held_edges = [_sampled_edges(adjacency, cases, np.inf), _sampled_edges(adjacency, other_targets, edges_per_hop)]
        ends = np.hstack([growth.edge_index, *held_edges])
        rows = np.append(growth.rows, np.setdiff1d(ends, growth.rows))
        frontier = np.setdiff1d(rows[growth.num_cases :], other_targets)
        for hop in range(1, max(depth, MIN_HOPS)):
            if hop >= MIN_HOPS and _degrees(adjacency, frontier).sum() > edges_per_hop:
                break
            held_edges.append(_sampled_edges(adjacency, frontier, edges_per_hop))
            frontier = np.setdiff1d(held_edges[-1][0], rows)
            rows = np.append(rows, frontier)

        edge_index = positions_in(np.hstack([*held_edges, growth.edge_index]), rows)
        by_target = edge_index[1].argsort(kind="stable")  # so each sum has the order that it has in the whole graph
        is_held = by_target < edge_index.shape[1] - growth.edge_index.shape[1]
        return cls(rows, edge_index[:, by_target], is_held, _degrees(held.neighbours, rows), held.num_nodes)

    @cached_property
    def num_sampled(self) -> IntArray:
        """The number of each node's held edges that are here."""
        return np.bincount(self.edge_index[1, self.is_held], minlength=len(self.rows))

    @property
    def is_partial(self) -> BoolArray:
        """Whether each node lacks some of its edges here."""
        return self.num_sampled < self.held_degrees


@dataclass(frozen=True, eq=False, kw_only=True)
class LocalGraph(GraphArrays):
    """This is a small graph that stands in for the grown one, during one run of the scorer that left `record`."""

    surroundings: Surroundings
    record: RunRecord
    recorded_messages: Iterator[FloatArray]
    """The record's messages that this run has not used yet."""

    @classmethod
    def of(cls, held: GraphArrays, growth: Growth, surroundings: Surroundings, record: RunRecord) -> Self:
        """Return the graph for one run."""
        rows = surroundings.rows
        x = stacked([growth.x, held.x[rows[len(growth.rows) :]]], as_dense=isinstance(held.x, np.ndarray))
        routes = [positions_in(route, rows) for route in growth.routes]
        routes_inside = tuple(route[:, (route >= 0).all(axis=0)] for route in routes)
        return cls(
            x,
            surroundings.edge_index,
            routes=routes_inside,
            surroundings=surroundings,
            record=record,
            recorded_messages=iter(record.messages),
        )

    @property
    def is_large(self) -> bool:
        """False, so that a scorer takes the same steps here as it did for the record."""
        return False

    def labelled_share(self, known: Labelled) -> float:
        return self.record.labelled_share

    @cached_property
    def rescaled(self) -> GraphArrays:
        return replace(self, x=super().rescaled.x)

    @cached_property
    def neighbours(self) -> csr_array:
        return self._matrix(self.edge_index, np.ones(self.edge_index.shape[1], bool))

    @cached_property
    def mean(self) -> csr_array:
        held_degrees, degrees = self._degrees
        targets = self.edge_index[1]
        is_held = self.surroundings.is_held
        return self._weighted("mean", self.edge_index, is_held, 1 / degrees[targets], held_degrees / degrees.clip(1))

    @cached_property
    def symmetric(self) -> csr_array:
        held_degrees, degrees = self._degrees
        nodes = np.arange(self.num_nodes)
        with_loops = np.hstack([self.edge_index, [nodes, nodes]])
        by_target = with_loops[1].argsort(kind="stable")
        sources, targets = edge_index = with_loops[:, by_target]
        is_held = np.append(self.surroundings.is_held, self.surroundings.rows < self.surroundings.num_held)[by_target]
        roots = (1 + degrees) ** -0.5
        shrinkage = roots * (1 + held_degrees) ** 0.5
        return self._weighted("symmetric", edge_index, is_held, roots[targets] * roots[sources], shrinkage, shrinkage)

    @cached_property
    def _degrees(self) -> tuple[FloatArray, FloatArray]:
        """Each node's number of incoming edges in the held graph, and in the grown one."""
        held_degrees = self.surroundings.held_degrees.astype(np.float32)
        num_new = np.bincount(self.edge_index[1, ~self.surroundings.is_held], minlength=self.num_nodes)
        return held_degrees, held_degrees + num_new.astype(np.float32)

    def _weighted(
        self,
        weighting: Weighting,
        edge_index: IntArray,
        is_held: BoolArray,
        weights: FloatArray,
        target_shrinkage: FloatArray,
        source_shrinkage: FloatArray | None = None,
    ) -> csr_array:
        """Return an adjacency, given its edges' weights in the grown graph and how much new edges shrank those.

        The sampled edges are weighted up, to stand for the others. In a product, the record then corrects their error.
        """
        sources, targets = edge_index
        held_degrees = self.surroundings.held_degrees
        gains = (held_degrees / self.surroundings.num_sampled.clip(1)).astype(np.float32)
        weights = np.where(is_held & (sources != targets), gains[targets], 1) * weights
        sampled = self._matrix(edge_index, weights)

        # A row with all its edges needs no correction, which would only add rounding errors.
        is_partial = self.surroundings.is_partial
        held_weights = weights if source_shrinkage is None else weights / source_shrinkage[sources]
        held_sample = self._matrix(edge_index, held_weights * (is_held & is_partial[targets]))
        record_weights = (target_shrinkage * is_partial)[:, None]
        products = iter(self.record.products[weighting])
        rows = self.surroundings.rows

        def multiply(x: FloatArray) -> FloatArray:
            recorded = next(products)
            errors = held_sample @ held_rows(recorded.x, rows) - record_weights * held_rows(recorded.result, rows)
            return sparse_matmul(sampled, x) - errors

        adjacency = HookedMatrix(sampled)
        adjacency.hook = multiply
        return adjacency

    def _matrix(self, edge_index: IntArray, values: np.ndarray) -> csr_array:
        sources, targets = edge_index
        starts = targets.searchsorted(np.arange(self.num_nodes + 1))
        return csr_array((values, sources.astype(np.int32), starts.astype(np.int32)), (self.num_nodes, self.num_nodes))


def grown_graph(held: GraphArrays, growth: Growth) -> GraphArrays:
    """Return the whole of the grown graph, for a user's module, which may read any node and know it by its number."""
    x = stacked([held.x, growth.x], as_dense=isinstance(held.x, np.ndarray))
    row_of_node = np.arange(growth.rows.max() + 1)
    row_of_node[growth.rows] = held.num_nodes + np.arange(len(growth.rows))
    return GraphArrays(x[row_of_node], np.hstack([held.edge_index, growth.edge_index]))


def held_rows(values: np.ndarray, rows: IntArray, default: int = 0) -> np.ndarray:
    """Return these rows of an array that has one for each held case or hub, and `default` for those past its end."""
    taken = values.take(rows, axis=0, mode="clip")
    taken[rows >= len(values)] = default
    return taken


def _degrees(adjacency: csr_array, rows: IntArray) -> IntArray:
    """Return the number of edges into each row, which is 0 for one that the adjacency lacks."""
    return adjacency.indptr.take(rows + 1, mode="clip") - adjacency.indptr.take(rows, mode="clip")


def _sampled_edges(adjacency: csr_array, targets: IntArray, budget: float) -> IntArray:
    """Return about `budget` of the edges into `targets`: all of those with few, and evenly spaced ones otherwise."""
    degrees = _degrees(adjacency, targets).astype(np.int64)
    counts = degrees.clip(max=_fair_share(degrees, budget)) if degrees.sum() > budget else degrees
    steps = (degrees / counts.clip(1)).repeat(counts)
    offsets = (ranges(np.zeros_like(counts), counts) + 0.5) * steps
    entries = adjacency.indptr.take(targets, mode="clip").repeat(counts) + offsets.astype(np.int64)
    return np.array([adjacency.indices[entries], targets.repeat(counts)])


def _fair_share(demands: IntArray, budget: float) -> int:
    """Return the highest limit, and at least 1, under which the demands add up to no more than `budget`."""
    ascending = np.sort(demands)
    already_met = ascending.cumsum() - ascending
    limits = (budget - already_met) // np.arange(len(demands), 0, -1)
    return max(1, int(limits[(limits < ascending).argmax()]))
