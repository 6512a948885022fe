"""Edges for data that has none, and the undirected form of any edges."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from nodecwr.core.types import Features, FloatArray, IntArray

NEIGHBOURS = 10
EXACT_UP_TO = 20_000  # nodes; the exact search is quadratic
_TREES = 4
_BLOCK = 1024


def simple_edges(edge_index: IntArray, num_nodes: int, *, directed: bool) -> IntArray:
    """Each edge once, sorted, without self-loops, and in both directions unless `directed`."""
    source, target = edge_index[:, edge_index[0] != edge_index[1]].astype(np.int32, copy=False)
    adjacency = csr_array((np.ones(len(source), bool), (source, target)), shape=(num_nodes, num_nodes))
    return np.stack((adjacency if directed else adjacency + adjacency.T).tocoo().coords)


def nearest_neighbour_edges(x: Features, k: int = NEIGHBOURS) -> IntArray:
    """Undirected edges from each row to the `k` rows nearest in Euclidean distance.

    Above `EXACT_UP_TO` rows, the candidates are those that share a leaf of one of a few random
    projection trees (Dasgupta and Freund, 2008), so that time grows as n log n.
    """
    nodes = np.arange(x.shape[0], dtype=np.int32)
    k = min(k, len(nodes) - 1)
    if k < 1:
        return np.empty((2, 0), np.int32)
    if len(nodes) <= EXACT_UP_TO:
        nearest, _ = _nearest(x, k)
    else:
        nearest = _approximately_nearest(x, nodes, k)
    return simple_edges(np.stack([nodes.repeat(k), nearest.ravel()]), len(nodes), directed=False)


def _nearest(x: Features, k: int) -> tuple[IntArray, FloatArray]:
    """Each row's `k` nearest other rows, and their squared distances less the row's own squared norm."""
    norms = (x * x).sum(axis=1)
    nearest, distances = [], []
    for start in range(0, x.shape[0], _BLOCK):
        products = (-2 * x[start : start + _BLOCK]) @ x.T
        block = products if isinstance(products, np.ndarray) else products.toarray()
        block += norms
        np.fill_diagonal(block[:, start:], np.inf)
        nearest.append(np.argpartition(block, k - 1, axis=1)[:, :k].copy())
        distances.append(np.take_along_axis(block, nearest[-1], axis=1))
    return np.concatenate(nearest), np.concatenate(distances)


def _approximately_nearest(x: Features, nodes: IntArray, k: int) -> IntArray:
    rng = np.random.default_rng(0)
    best = np.full((len(nodes), k), -1, np.int32)
    best_distances = np.full(best.shape, np.inf, np.float32)
    for _ in range(_TREES):
        for leaf in _leaves(x, nodes, max(_BLOCK, 4 * k), rng):
            nearest, distances = _nearest(x[leaf], k)
            distances[(leaf[nearest][:, :, None] == best[leaf][:, None, :]).any(axis=2)] = np.inf
            candidates = np.hstack([best[leaf], leaf[nearest]])
            distances = np.hstack([best_distances[leaf], distances])
            kept = np.argsort(distances, axis=1)[:, :k]
            best[leaf] = np.take_along_axis(candidates, kept, axis=1)
            best_distances[leaf] = np.take_along_axis(distances, kept, axis=1)
    return best


def _leaves(x: Features, nodes: IntArray, size: int, rng: np.random.Generator) -> Iterator[IntArray]:
    """Halve `nodes` along the line between two of them, until at most `size` are left."""
    if len(nodes) <= size:
        yield nodes
        return
    direction = x[rng.choice(nodes, 2, replace=False)].T @ np.array([1, -1], np.float32)
    for half in np.array_split(nodes[np.argsort(x[nodes] @ direction, kind="stable")], 2):
        yield from _leaves(x, half, size, rng)
