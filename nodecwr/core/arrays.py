"""A graph as learners see it: features and edges as plain arrays, with what is derived from them cached."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeVar

import numpy as np
from scipy import sparse
from scipy.sparse import csr_array

from nodecwr.core.types import Features, FloatArray, IntArray, Labelled

Weighting = Literal["symmetric", "mean"]  # how an adjacency is normalised: each is a property of `GraphArrays`
Value = TypeVar("Value")

# Above this, callers take the paths that save time and memory at some cost in simplicity. It was set by judgement.
LARGE_NODES = 100_000
ADJACENCY_PROPERTIES = ("neighbours", "symmetric", "mean", "route_means")


class ArrayCache(dict[str, tuple[tuple[np.ndarray, ...], Any]]):
    """A cache holds the latest value for each name, with the arrays from which that value was computed.

    One entry for a name is enough, because the folds and members of a model ask for the same thing in turn.
    """

    def get_or_compute(self, name: str, inputs: tuple[np.ndarray, ...], compute: Callable[[], Value]) -> Value:
        """Return `compute()`, or the cached value if the last call with this name had equal `inputs`."""
        entry = self.get(name)
        if entry is not None:
            cached_inputs, cached_value = entry
            if all(map(np.array_equal, cached_inputs, inputs)):
                return cached_value
        value = compute()
        self[name] = (inputs, value)
        return value


@dataclass(frozen=True, eq=False)
class GraphArrays:
    """A graph's arrays are its encoded features and its edges.

    Attributes:
        x: (nodes, features), dense or CSR.
        edge_index: (2, edges). As in PyG, messages go from `edge_index[0]` to `edge_index[1]`.
        earlier: In an inductive split, the graph of the first nodes, before the validation nodes were added.
        time: (nodes,), if the data has times. No edge then comes from a later node, and the features hold all that a
            node may know of labels.
        monotone: (features,), with times and two classes. It is 1 for a feature with which the second class can only
            become likelier, -1 if it can only become less likely, and otherwise 0.
        routes: For each kind and direction of edge along which known labels may be read apart, those of the edges,
            in the form of `edge_index`.
    """

    x: Features
    edge_index: IntArray
    earlier: "GraphArrays | None" = None
    time: FloatArray | None = None
    monotone: IntArray | None = None
    routes: tuple[IntArray, ...] = ()

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        """Leave the cached properties out of what is sent to a worker."""
        return GraphArrays, (self.x, self.edge_index, self.earlier, self.time, self.monotone, self.routes)

    @property
    def seen(self) -> "GraphArrays":
        """The graph that training may read. Early stopping always reads the whole of this one."""
        return self.earlier or self

    @property
    def num_nodes(self) -> int:
        """The number of rows of `x`."""
        return self.x.shape[0]

    @property
    def is_large(self) -> bool:
        """Whether a pass over the graph takes long enough to be worth avoiding."""
        return self.num_nodes > LARGE_NODES

    def labelled_share(self, known: Labelled) -> float:
        """Return the share of the nodes that have a known label. A part of a graph answers for the whole."""
        return len(known.nodes) / self.num_nodes

    @cached_property
    def digest(self) -> str:
        """A hash of the features and edges. Stored models recognise their graph by it, so it may never change."""
        if isinstance(self.x, np.ndarray):
            arrays = [self.x, self.edge_index]
        else:
            arrays = [self.x.data, self.x.indices, self.x.indptr, self.edge_index]
        sha256 = hashlib.sha256()
        for array in *arrays, *self.routes:
            dtype = np.float32 if array.dtype.kind == "f" else np.int32
            sha256.update(np.ascontiguousarray(array, dtype).data)
        return sha256.hexdigest()

    @cached_property
    def rows_sum_to_one(self) -> bool:
        """Whether the features are sparse and not negative, and each row sums to 1 or is empty."""
        if isinstance(self.x, np.ndarray) or (self.x.data < 0).any():
            return False
        row_sums = self.x.sum(axis=1).round(3)
        return bool(np.isin(row_sums, (0, 1)).all())

    @cached_property
    def rescaled(self) -> "GraphArrays":
        """This graph with sparse features, whose rows have a Euclidean norm of 1."""
        x = csr_array(self.x)
        row_norms = np.sqrt(x.power(2).sum(axis=1)).clip(min=1e-12)
        values = x.data / row_norms.repeat(np.diff(x.indptr))
        return GraphArrays(_with_values(x, values), self.edge_index)

    def with_x(self, x: Features) -> "GraphArrays":
        """Return a graph with other features and the same edges, which inherits what was cached from the edges."""
        graph = GraphArrays(x, self.edge_index, time=self.time, monotone=self.monotone, routes=self.routes)
        # `cached_property` keeps its values in the instance's dictionary.
        for name in ADJACENCY_PROPERTIES:
            if name in vars(self):
                vars(graph)[name] = vars(self)[name]
        graph.edge_cache.update(self.edge_cache)
        return graph

    @cached_property
    def edge_cache(self) -> ArrayCache:
        """The cache for values that do not depend on the features, such as propagated labels."""
        return ArrayCache()

    @cached_property
    def feature_cache(self) -> ArrayCache:
        """The cache for values that depend on the features, such as their means over neighbours."""
        return ArrayCache()

    def by_degree(self, nodes: IntArray) -> IntArray:
        """Return `nodes` sorted by in-degree, which lets the CPU predict where each loop over neighbours ends."""
        indptr = self.neighbours.indptr
        degrees = indptr[nodes + 1] - indptr[nodes]
        return nodes[degrees.argsort(kind="stable")]

    def all_nodes(self, first: IntArray) -> IntArray:
        """Return every node: those of `first` in their given order, and then the others by degree."""
        others = np.setdiff1d(np.arange(self.num_nodes), first)
        return np.concatenate([first, self.by_degree(others)])

    @cached_property
    def neighbours(self) -> csr_array:
        """The boolean adjacency A, without self-loops or duplicates. Row i marks the nodes that send to i."""
        return _adjacency(self.edge_index, self.num_nodes)

    @cached_property
    def symmetric(self) -> csr_array:
        """GCN's adjacency D^-1/2 (A + I) D^-1/2, where D counts the edges of A + I into each node."""
        adjacency = self.neighbours + sparse.eye_array(self.num_nodes, dtype=bool, format="csr")
        degrees = np.diff(adjacency.indptr)
        inverse_roots = degrees.astype(np.float32) ** -0.5
        return _with_values(adjacency, inverse_roots.repeat(degrees) * inverse_roots[adjacency.indices])

    @cached_property
    def mean(self) -> csr_array:
        """The adjacency D^-1 A, which takes the mean over a node's neighbours, without the node itself."""
        return _row_means(self.neighbours)

    @cached_property
    def route_means(self) -> list[csr_array]:
        """For each of `routes`, the adjacency that takes the mean over a node's neighbours along it."""
        return [_row_means(_adjacency(route, self.num_nodes)) for route in self.routes]

    def subgraph(self, nodes: IntArray) -> "GraphArrays":
        """Return the graph of these distinct nodes, in their order, with the edges among them."""
        row_of_node = np.full(self.num_nodes, -1, np.int32)
        row_of_node[nodes] = np.arange(len(nodes))

        def among_nodes(edge_index: IntArray) -> IntArray:
            ends = row_of_node[edge_index]
            return ends[:, (ends >= 0).all(axis=0)]

        return GraphArrays(
            self.x[nodes],
            among_nodes(self.edge_index),
            time=None if self.time is None else self.time[nodes],
            monotone=self.monotone,
            routes=tuple(among_nodes(route) for route in self.routes),
        )


def _adjacency(edge_index: IntArray, num_nodes: int) -> csr_array:
    sources, targets = edge_index.astype(np.int32)
    is_not_loop = sources != targets
    adjacency = csr_array((is_not_loop, (targets, sources)), shape=(num_nodes, num_nodes))
    adjacency.eliminate_zeros()
    return adjacency


def _row_means(adjacency: csr_array) -> csr_array:
    degrees = np.diff(adjacency.indptr)
    return _with_values(adjacency, 1 / degrees.astype(np.float32).repeat(degrees))


def _with_values(matrix: csr_array, values: np.ndarray) -> csr_array:
    return csr_array((values, matrix.indices, matrix.indptr), matrix.shape)
