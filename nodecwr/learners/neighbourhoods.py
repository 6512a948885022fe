"""This module describes each node by a row of numbers: its own columns, and summaries of its neighbours' columns.

Trees and SIGN read these rows, and so need to know nothing of graphs.
"""

import threading
from dataclasses import dataclass
from functools import partial
from math import ceil
from typing import Self

import numpy as np
from numpy import ndarray
from scipy.sparse import csr_array

from nodecwr.core.arrays import GraphArrays
from nodecwr.core.compile import kernel
from nodecwr.core.sparse_product import sparse_matmul
from nodecwr.core.types import Features, FloatArray, IntArray
from nodecwr.errors import InputError

# The constants below were set by judgement.

# Many features are reduced to this many kept ones and this many SVD components. More lose less, and slow the trees.
MAX_KEPT = 64
COMPONENTS = 48
# With times, histories make many dense features, which the trees read without most of their summaries.
MAX_KEPT_IN_TIME = 600
# A feature is worth keeping if it is non-zero for this share of the nodes, even if it is a word.
COMMON_SHARE = 0.2
# So is one with this variance, which no word reaches. It stays out of the SVD, whose components it would swamp.
HIGH_VARIANCE = 0.04
# Statistics come from at most this many nodes. More would change them little, and take longer.
SAMPLE_NODES = 50_000
# For up to this many nodes of a large graph, reading their receptive field is quicker than a pass over the graph.
FEW_NODES = 1_000

_HOPS_LOCK = threading.Lock()  # folds train side by side, and would each compute the same hops


@dataclass(frozen=True, eq=False)
class Neighbourhoods:
    """This reduces a graph's features to a few dense columns, and summarises those over each node's neighbours.

    A node's columns are `x[kept]`, then `x @ projection`. `projection` is (features, components), and has no
    components where the features are few enough to keep them all.

    With times, the features already sum up what is around a node. `mean_hops` is then 0, or 1 if there are edges, and
    the table has only the columns and their means at so many hops.
    """

    kept: IntArray
    projection: FloatArray
    mean_hops: int | None = None

    @classmethod
    def of(cls, graph: GraphArrays) -> Self:
        """Return the reduction that suits this graph's features. It is fitted once for each graph."""
        return graph.feature_cache.get_or_compute("neighbourhoods", (), partial(cls._fit, graph))

    @classmethod
    def _fit(cls, graph: GraphArrays) -> Self:
        num_features = graph.x.shape[1]
        max_kept = MAX_KEPT if graph.time is None else MAX_KEPT_IN_TIME
        mean_hops = None if graph.time is None else min(graph.edge_index.size, 1)
        if num_features <= max_kept + COMPONENTS:
            return cls(np.arange(num_features), np.zeros((num_features, 0), np.float32), mean_hops)
        from sklearn.utils.extmath import randomized_svd  # slow to import

        x = graph.x[sample_nodes(graph)]
        variances = (x * x).mean(0) - x.mean(0) ** 2
        is_common = (x != 0).mean(0) >= COMMON_SHARE
        varies_much = variances >= HIGH_VARIANCE
        candidates = np.flatnonzero(is_common | varies_much)
        by_variance = candidates[np.argsort(-variances[candidates], kind="stable")]
        kept = np.sort(by_variance[:max_kept])

        projected = np.delete(np.arange(num_features), kept[varies_much[kept]])
        _, singular_values, components = randomized_svd(x[:, projected], COMPONENTS, n_iter=3, random_state=0)
        # This whitens the components halfway, and gives them about unit variance, as the kept columns have.
        scales = (x.shape[0] / (singular_values.mean() * singular_values).clip(1e-6)) ** 0.5
        projection = np.zeros((num_features, len(components)), np.float32)
        projection[projected] = components.T * scales
        return cls(kept, projection, mean_hops)

    @classmethod
    def restore(cls, arrays: dict[str, ndarray], features: int) -> Self:
        """Rebuild the reduction from `to_arrays`. Raise `ValueError` unless it is for this number of features."""
        kept = arrays["kept"]
        projection = arrays["projection"]
        if len(projection) != features or not np.isin(kept, range(features)).all():
            template = "the table of neighbourhoods does not suit {features:,} features"
            raise InputError.of("damaged_neighbourhoods", template, features=features)
        return cls(kept, projection, len(arrays["mean_hops"]) - 1 if "mean_hops" in arrays else None)

    def to_arrays(self) -> dict[str, ndarray]:
        """Return the arrays to store."""
        arrays = {"kept": self.kept, "projection": self.projection}
        if self.mean_hops is not None:
            arrays["mean_hops"] = np.arange(self.mean_hops + 1)
        return arrays

    @property
    def num_columns(self) -> int:
        """The number of a node's own columns."""
        return len(self.kept) + self.projection.shape[1]

    @property
    def width(self) -> int:
        """The number of columns in `table`."""
        if self.mean_hops is not None:
            return (1 + self.mean_hops) * self.num_columns
        return 3 * self.num_columns + 2 * len(self.kept) + 1

    def table(self, graph: GraphArrays, nodes: IntArray) -> FloatArray:
        """Return the table (nodes, `width`) that trees read.

        A row holds the node's columns, their means at one hop and at two, the minimum and the maximum of each kept
        column over the neighbours, and the degree.
        """
        if self.mean_hops == 0:
            return self._columns(graph.x[nodes])
        if self.mean_hops is not None:
            return np.hstack(self.hops(graph, nodes, self.mean_hops))
        hops = self.hops(graph, nodes, 2)
        adjacency = graph.neighbours
        all_columns = self._cached_hops(graph)[0]
        extremes = _neighbour_extremes(adjacency.indptr, adjacency.indices, nodes, all_columns, len(self.kept))
        degrees = adjacency.indptr[nodes + 1] - adjacency.indptr[nodes]
        return np.hstack([*hops, extremes, degrees[:, None]], dtype=np.float32)

    def hops(self, graph: GraphArrays, nodes: IntArray, num_hops: int) -> list[FloatArray]:
        """Return the nodes' rows of X, AX, ... up to A^num_hops X, where A averages over a node's neighbours."""
        with _HOPS_LOCK:
            all_hops = self._cached_hops(graph)
            is_cached = len(all_hops) > num_hops
            if not is_cached and graph.is_large and len(nodes) <= FEW_NODES:
                compute = partial(_hops_from_receptive_field, graph.mean, all_hops[0], nodes, num_hops)
                return graph.feature_cache.get_or_compute(
                    f"{num_hops} hops", (self.kept, self.projection, nodes), compute
                )
            while len(all_hops) <= num_hops:
                all_hops.append(sparse_matmul(graph.mean, all_hops[-1]))
        return [hop[nodes] for hop in all_hops[: num_hops + 1]]

    def _cached_hops(self, graph: GraphArrays) -> list[FloatArray]:
        """Return the list X, AX, ... for all nodes, as far as it is known. `hops` extends it in place."""
        return graph.feature_cache.get_or_compute(
            "hops", (self.kept, self.projection), lambda: [self._columns(graph.x)]
        )

    def _columns(self, x: Features) -> FloatArray:
        keeps_all = len(self.kept) == x.shape[1]
        kept_columns = x if keeps_all else x[:, self.kept]
        if not isinstance(kept_columns, ndarray):
            kept_columns = kept_columns.toarray()
        kept_columns = np.ascontiguousarray(kept_columns, np.float32)
        if not self.projection.size:
            return kept_columns
        if self.mean_hops is not None:
            # A dense product's last bits depend on the number of rows, and a tree may split between them.
            x = csr_array(x)
        return np.hstack([kept_columns, x @ self.projection], dtype=np.float32)


def table_shape(num_features: int, in_time: bool, has_edges: bool) -> tuple[int, int]:
    """Return the largest `num_columns` and `width` that `Neighbourhoods` can have for so many features."""
    if in_time:
        num_columns = min(num_features, MAX_KEPT_IN_TIME + COMPONENTS)
        return num_columns, (1 + has_edges) * num_columns
    num_columns = min(num_features, MAX_KEPT + COMPONENTS)
    return num_columns, 3 * num_columns + 2 * min(num_features, MAX_KEPT) + 1


def sample_nodes(graph: GraphArrays) -> IntArray:
    """Return at most `SAMPLE_NODES` evenly spaced nodes."""
    return np.arange(0, graph.num_nodes, ceil(graph.num_nodes / SAMPLE_NODES))


def _hops_from_receptive_field(mean: csr_array, x: FloatArray, nodes: IntArray, num_hops: int) -> list[FloatArray]:
    """Return the same bits as `Neighbourhoods.hops`, reading only the nodes within `num_hops` of `nodes`."""
    adjacency = mean[nodes]
    if num_hops == 1:
        return [x[nodes], sparse_matmul(adjacency, x)]
    neighbours, renumbered_indices = np.unique(adjacency.indices, return_inverse=True)
    to_neighbours = csr_array((adjacency.data, renumbered_indices, adjacency.indptr), (len(nodes), len(neighbours)))
    neighbours_hops = _hops_from_receptive_field(mean, x, neighbours, num_hops - 1)
    return [x[nodes], *(sparse_matmul(to_neighbours, hop) for hop in neighbours_hops)]


@kernel
def _neighbour_extremes(indptr: ndarray, indices: ndarray, nodes: ndarray, x: ndarray, width: int) -> ndarray:
    """Return the minima, then the maxima, of the first `width` columns of `x` over each node's neighbours.

    A node without neighbours gets NaN, which trees take for a missing value.
    """
    extremes = np.full((len(nodes), 2 * width), np.nan, np.float32)
    for row, node in enumerate(nodes):
        if indptr[node] == indptr[node + 1]:
            continue
        minima = extremes[row, :width]
        maxima = extremes[row, width:]
        minima[:] = np.inf
        maxima[:] = -np.inf
        for neighbour in indices[indptr[node] : indptr[node + 1]]:
            values = x[neighbour]
            for column in range(width):
                minima[column] = min(minima[column], values[column])
                maxima[column] = max(maxima[column], values[column])
    return extremes
