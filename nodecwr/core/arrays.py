"""A graph as learners see it: features and edges, as plain arrays."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeVar

import numpy as np
from scipy import sparse
from scipy.sparse import csr_array

from nodecwr.core.types import Features, IntArray

Weighting = Literal["symmetric", "mean"]
Value = TypeVar("Value")
LARGE_NODES = 100_000


class Memory(dict[str, tuple[tuple[np.ndarray, ...], Any]]):
    """What was last worked out under each name, since folds and members ask alike."""

    def recall(self, name: str, source: tuple[np.ndarray, ...], make: Callable[[], Value]) -> Value:
        """`make()`, unless the last call under this name had an equal `source`."""
        if (last := self.get(name)) is None or not all(map(np.array_equal, last[0], source)):
            last = self[name] = source, make()
        return last[1]


@dataclass(frozen=True, eq=False)
class GraphArrays:
    """Features ready to train on, and edges whose messages go from `edge_index[0]` to `edge_index[1]`."""

    x: Features
    edge_index: IntArray
    earlier: "GraphArrays | None" = None  # of an inductive split: its first nodes, before the validation nodes came

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return GraphArrays, (self.x, self.edge_index, self.earlier)

    @property
    def seen(self) -> "GraphArrays":
        """What training may read. Stopping reads it all."""
        return self.earlier or self

    @property
    def num_nodes(self) -> int:
        return self.x.shape[0]

    @property
    def is_large(self) -> bool:
        """Whether each pass over it is worth saving."""
        return self.num_nodes > LARGE_NODES

    @cached_property
    def digest(self) -> str:
        """A hash of its features and edges. Stored models know their graph by it, so it may never change."""
        x, state = self.x, hashlib.sha256()
        for part in (*((x,) if isinstance(x, np.ndarray) else (x.data, x.indices, x.indptr)), self.edge_index):
            state.update(np.ascontiguousarray(part, np.float32 if part.dtype.kind == "f" else np.int32).data)
        return state.hexdigest()

    @cached_property
    def rows_sum_to_one(self) -> bool:
        """Whether its features are sparse shares. A row may also be empty."""
        x = self.x
        return not (isinstance(x, np.ndarray) or (x.data < 0).any()) and bool(np.isin(x.sum(1).round(3), (0, 1)).all())

    @cached_property
    def rescaled(self) -> "GraphArrays":
        """This graph with sparse rows of length 1."""
        x = csr_array(self.x)
        lengths = np.sqrt(x.power(2).sum(1)).clip(1e-12).repeat(np.diff(x.indptr))
        return GraphArrays(csr_array((x.data / lengths, x.indices, x.indptr), x.shape), self.edge_index)

    def with_x(self, x: Features) -> "GraphArrays":
        """The same edges, with what has been worked out from them alone."""
        other, shared = GraphArrays(x, self.edge_index), {"neighbours", "symmetric", "mean"} & vars(self).keys()
        vars(other).update({name: vars(self)[name] for name in shared}, of_edges=Memory(self.of_edges))
        return other

    @cached_property
    def of_edges(self) -> Memory:
        return Memory()

    @cached_property
    def of_features(self) -> Memory:
        return Memory()

    def by_degree(self, nodes: IntArray) -> IntArray:
        """Runs of equal degree keep the CPU's branch guesses right."""
        pointers = self.neighbours.indptr
        return nodes[(pointers[nodes + 1] - pointers[nodes]).argsort(kind="stable")]

    def all_nodes(self, first: IntArray) -> IntArray:
        """Every node: `first` in its own order, then the others by degree."""
        return np.concatenate([first, self.by_degree(np.setdiff1d(np.arange(self.num_nodes), first))])

    @cached_property
    def neighbours(self) -> csr_array:
        """Row i marks the nodes that send to i, once each, without i itself."""
        sources, targets = self.edge_index.astype(np.int32)
        links = csr_array((sources != targets, (targets, sources)), shape=(self.num_nodes,) * 2)
        links.eliminate_zeros()
        return links

    @cached_property
    def symmetric(self) -> csr_array:
        """D^-1/2 (A + I) D^-1/2, where D counts the edges into a node."""
        links = self.neighbours + sparse.eye_array(self.num_nodes, dtype=bool, format="csr")
        degrees = np.diff(links.indptr)
        scale = degrees.astype(np.float32) ** -0.5
        return csr_array((scale.repeat(degrees) * scale[links.indices], links.indices, links.indptr), links.shape)

    @cached_property
    def mean(self) -> csr_array:
        """D^-1 A: the mean over a node's neighbours, without the node itself."""
        links = self.neighbours
        degrees = np.diff(links.indptr)
        return csr_array((1 / degrees.astype(np.float32).repeat(degrees), links.indices, links.indptr), links.shape)
