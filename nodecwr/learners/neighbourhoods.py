"""A table with a row for each node, for learners that know nothing of graphs: its columns, and its neighbours'."""

import threading
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from numpy import ndarray
from scipy.sparse import csr_array

from nodecwr.core.arrays import GraphArrays
from nodecwr.core.ops.compile import kernel
from nodecwr.core.sparse_product import spread
from nodecwr.core.types import FloatArray, IntArray

MOST_KEPT, COMPONENTS = 64, 48
FILLED = 0.2  # the share of non-zeros from which a column, be it a word's, is worth a place of its own
VARIANCE = 0.04  # so is one that varies this much, which no word does. It would also swamp the components
SAMPLE_ROWS = 50_000
FEW_NODES = 1_000
_ONE_AT_A_TIME = threading.Lock()  # folds train side by side, and would each spread the same


@dataclass(frozen=True, eq=False)
class Neighbourhoods:
    """The features numbered in `kept` stay as they are. The rest, and all words, count through `projection`."""

    kept: IntArray
    projection: FloatArray

    @classmethod
    def of(cls, graph: GraphArrays) -> Self:
        return graph.of_features.recall("reader", (), lambda: cls._fitted(graph))

    @classmethod
    def _fitted(cls, graph: GraphArrays) -> Self:
        x, features = graph.x[sample_rows(graph)], graph.x.shape[1]
        if features <= MOST_KEPT + COMPONENTS:
            return cls(np.arange(features), np.zeros((features, 0), np.float32))
        from sklearn.utils.extmath import randomized_svd  # slow to import

        variances = (x * x).mean(0) - x.mean(0) ** 2
        worthy = np.flatnonzero(((x != 0).mean(0) >= FILLED) | (variances >= VARIANCE))
        kept = np.sort(worthy[np.argsort(-variances[worthy], kind="stable")[:MOST_KEPT]])
        rest = np.delete(np.arange(features), kept[variances[kept] >= VARIANCE])
        _, strengths, components = randomized_svd(x[:, rest], COMPONENTS, n_iter=3, random_state=0)
        # Halfway to white, and then of about unit variance, as the kept columns are.
        scales = (x.shape[0] / (strengths.mean() * strengths).clip(1e-6)) ** 0.5
        projection = np.zeros((features, len(components)), np.float32)
        projection[rest] = components.T * scales
        return cls(kept, projection)

    @classmethod
    def restore(cls, arrays: dict[str, ndarray], features: int) -> Self:
        reader = cls(arrays["kept"], arrays["projection"])
        if len(reader.projection) != features or not np.isin(reader.kept, range(features)).all():
            raise ValueError(f"the table of neighbourhoods does not suit {features:,} features")
        return reader

    @property
    def columns(self) -> int:
        return len(self.kept) + self.projection.shape[1]

    def hops(self, graph: GraphArrays, nodes: IntArray, count: int) -> list[FloatArray]:
        """The nodes' own columns, their mean over the neighbours, and so on outwards."""
        with _ONE_AT_A_TIME:
            found = self._found(graph)
            if graph.is_large and len(nodes) <= FEW_NODES and len(found) <= count:
                gather = partial(_gathered, graph.mean, found[0], nodes, count)
                return graph.of_features.recall(f"{count} hops", (self.kept, self.projection, nodes), gather)
            while len(found) <= count:
                found.append(spread(graph.mean, found[-1]))
        return [hop[nodes] for hop in found[: count + 1]]

    def _found(self, graph: GraphArrays) -> list[FloatArray]:
        return graph.of_features.recall("hops", (self.kept, self.projection), lambda: [self._own(graph)])

    def _own(self, graph: GraphArrays) -> FloatArray:
        kept = graph.x if len(self.kept) == graph.x.shape[1] else graph.x[:, self.kept]
        kept = np.ascontiguousarray(kept if isinstance(kept, ndarray) else kept.toarray(), np.float32)
        return np.hstack([kept, graph.x @ self.projection], dtype=np.float32) if self.projection.size else kept

    @property
    def width(self) -> int:
        return 3 * self.columns + 2 * len(self.kept) + 1

    def table(self, graph: GraphArrays, nodes: IntArray) -> FloatArray:
        """The columns at up to two hops; the neighbours' lowest and highest of those kept; and the degree."""
        hops, links = self.hops(graph, nodes, 2), graph.neighbours
        extremes = _extremes(links.indptr, links.indices, nodes, self._found(graph)[0], len(self.kept))
        degrees = links.indptr[nodes + 1] - links.indptr[nodes]
        return np.hstack([*hops, extremes, degrees[:, None]], dtype=np.float32)


def sample_rows(graph: GraphArrays) -> IntArray:
    return np.arange(0, graph.num_nodes, -(-graph.num_nodes // SAMPLE_ROWS))


def _gathered(mean: csr_array, own: FloatArray, nodes: IntArray, count: int) -> list[FloatArray]:
    """The same hops from the nodes' receptive field alone."""
    links = mean[nodes]
    if count == 1:
        return [own[nodes], spread(links, own)]
    reached, columns = np.unique(links.indices, return_inverse=True)
    cut = csr_array((links.data, columns, links.indptr), (len(nodes), len(reached)))
    return [own[nodes], *(spread(cut, hop) for hop in _gathered(mean, own, reached, count - 1))]


@kernel
def _extremes(pointers: ndarray, columns: ndarray, rows: ndarray, values: ndarray, width: int) -> ndarray:
    """Of the first `width` values. NaN, which trees take for missing, where a row has no entry."""
    out = np.full((len(rows), 2 * width), np.nan, np.float32)
    for place, row in enumerate(rows):
        if pointers[row] < pointers[row + 1]:
            low, high = out[place, :width], out[place, width:]
            low[:], high[:] = np.inf, -np.inf
            for column in columns[pointers[row] : pointers[row + 1]]:
                own = values[column]
                for at in range(width):
                    low[at], high[at] = min(low[at], own[at]), max(high[at], own[at])
    return out
