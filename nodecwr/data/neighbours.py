"""This module makes edges for data that has none, and brings any edges into their simple form."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from nodecwr.core.types import Features, FloatArray, IntArray

# These four were set by judgement.
NUM_NEIGHBOURS = 10  # More would smooth a node's features more, and blur the classes' borders.
MAX_NODES_FOR_EXACT_SEARCH = 20_000  # The exact search takes quadratic time.
_NUM_TREES = 4  # Each tree finds more of the true neighbours, and takes as long as the first.
_ROWS_PER_BLOCK = 1024  # The distances of so many rows are held at once. It is also the size of a tree's leaf.


def simple_edges(edge_index: IntArray, num_nodes: int, *, directed: bool) -> IntArray:
    """Return each edge once, sorted and without self-loops. Unless `directed`, it stands in both directions."""
    adjacency = simple_adjacency(edge_index, num_nodes, directed=directed)
    sources = np.arange(num_nodes, dtype=adjacency.indices.dtype).repeat(np.diff(adjacency.indptr))
    return np.stack([sources, adjacency.indices])


def simple_adjacency(edge_index: IntArray, num_nodes: int, *, directed: bool) -> csr_array:
    """Return `simple_edges` as a boolean matrix (sources, targets)."""
    is_loop = edge_index[0] == edge_index[1]
    ends = edge_index[:, ~is_loop].astype(np.int32, copy=False)
    source, target = ends if directed else np.hstack([ends, ends[::-1]])
    return csr_array((np.ones(len(source), bool), (source, target)), shape=(num_nodes, num_nodes))


def nearest_neighbour_edges(x: Features, k: int = NUM_NEIGHBOURS) -> IntArray:
    """Return undirected edges from each row to the `k` rows nearest to it in Euclidean distance.

    For many rows the candidates are those that share a leaf of one of a few random projection trees
    (Dasgupta and Freund, 2008), so that time grows as n log n.
    """
    num_nodes = x.shape[0]
    k = min(k, num_nodes - 1)
    if k < 1:
        return np.empty((2, 0), np.int32)
    if num_nodes <= MAX_NODES_FOR_EXACT_SEARCH:
        neighbours, _ = _exact_neighbours(x, k)
    else:
        neighbours = _approximate_neighbours(x, k)
    nodes = np.arange(num_nodes, dtype=np.int32)
    return simple_edges(np.stack([nodes.repeat(k), neighbours.ravel()]), num_nodes, directed=False)


def _exact_neighbours(x: Features, k: int) -> tuple[IntArray, FloatArray]:
    """Return each row's `k` nearest other rows, and their squared distances less the row's own squared norm.

    scikit-learn's `NearestNeighbors` chooses otherwise among equally near rows: on 5,000 rows of four categorical
    columns it gave only 40% of these edges. A saved model makes its edges again at `predict`, so its answers would
    change.
    """
    squared_norms = (x * x).sum(axis=1)
    neighbours = []
    distances = []
    for start in range(0, x.shape[0], _ROWS_PER_BLOCK):
        products = (-2 * x[start : start + _ROWS_PER_BLOCK]) @ x.T
        block = products if isinstance(products, np.ndarray) else products.toarray()
        block += squared_norms
        np.fill_diagonal(block[:, start:], np.inf)
        nearest = np.argpartition(block, k - 1, axis=1)[:, :k].copy()  # a view would keep the whole block alive
        neighbours.append(nearest)
        distances.append(np.take_along_axis(block, nearest, axis=1))
    return np.concatenate(neighbours), np.concatenate(distances)


def _approximate_neighbours(x: Features, k: int) -> IntArray:
    """Return each row's `k` nearest rows among those that share a leaf with it in any tree."""
    rng = np.random.default_rng(0)
    nodes = np.arange(x.shape[0], dtype=np.int32)
    best = np.full((len(nodes), k), -1, np.int32)
    best_distances = np.full(best.shape, np.inf, np.float32)
    leaf_size = max(_ROWS_PER_BLOCK, 4 * k)
    for _ in range(_NUM_TREES):
        for leaf in _leaves(x, nodes, leaf_size, rng):
            positions_in_leaf, distances = _exact_neighbours(x[leaf], k)
            neighbours = leaf[positions_in_leaf]
            is_already_best = (neighbours[:, :, None] == best[leaf][:, None, :]).any(axis=2)
            distances[is_already_best] = np.inf

            candidates = np.hstack([best[leaf], neighbours])
            candidate_distances = np.hstack([best_distances[leaf], distances])
            nearest = np.argsort(candidate_distances, axis=1)[:, :k]
            best[leaf] = np.take_along_axis(candidates, nearest, axis=1)
            best_distances[leaf] = np.take_along_axis(candidate_distances, nearest, axis=1)
    return best


def _leaves(x: Features, nodes: IntArray, leaf_size: int, rng: np.random.Generator) -> Iterator[IntArray]:
    """Halve `nodes` along the line between two of them, again and again, and yield the parts that are small enough."""
    if len(nodes) <= leaf_size:
        yield nodes
        return
    two_rows = x[rng.choice(nodes, 2, replace=False)]
    direction = two_rows.T @ np.array([1, -1], np.float32)
    along_direction = nodes[np.argsort(x[nodes] @ direction, kind="stable")]
    for half in np.array_split(along_direction, 2):
        yield from _leaves(x, half, leaf_size, rng)
