"""Where a graph's edges join nearest neighbours, this module finds those of new nodes."""

import numpy as np

from nodecwr.core.arrays import GraphArrays
from nodecwr.core.types import Features, IntArray
from nodecwr.data.encoders import dense
from nodecwr.data.held.index import distinct_edges
from nodecwr.data.neighbours import NUM_NEIGHBOURS

_EDGES_PER_BLOCK = 10_000  # whose lengths are measured at once


class NearestRows:
    """This holds the nodes' features, and for each node how near another must be to become one of its nearest."""

    def __init__(self, arrays: GraphArrays) -> None:
        x = arrays.x
        self._x = x
        self._squared_norms = (x * x).sum(axis=1)
        adjacency = arrays.neighbours
        targets, sources = adjacency.tocoo().coords
        lengths = np.zeros(len(targets), np.float32)
        for start in range(0, len(targets), _EDGES_PER_BLOCK):
            block = slice(start, start + _EDGES_PER_BLOCK)
            differences = x[targets[block]] - x[sources[block]]
            lengths[block] = (differences * differences).sum(axis=1)
        shortest_first = np.append(lengths[np.lexsort((lengths, targets))], np.inf)
        has_enough = np.diff(adjacency.indptr) >= NUM_NEIGHBOURS
        self._reach = shortest_first[np.where(has_enough, adjacency.indptr[:-1] + NUM_NEIGHBOURS - 1, -1)]

    def edges_of(self, new_x: Features) -> IntArray:
        """Return the edges, both ways, that new nodes would get. Each is compared with every node."""
        num_held = self._x.shape[0]
        squared_norms = np.append(self._squared_norms, (new_x * new_x).sum(axis=1))
        edges = []
        for row in range(new_x.shape[0]):
            node = num_held + row
            features = dense(new_x[[row]])[0]
            distances = squared_norms + squared_norms[node] - 2 * np.append(self._x @ features, new_x @ features)
            distances[node] = np.inf
            count = min(NUM_NEIGHBOURS, len(distances) - 1)
            nearest = np.argpartition(distances, count - 1)[:count]
            others = np.union1d(nearest, np.flatnonzero(distances[:num_held] < self._reach))
            outgoing = np.array([np.full(len(others), node), others])
            edges += [outgoing, outgoing[::-1]]
        return distinct_edges(np.hstack(edges))
