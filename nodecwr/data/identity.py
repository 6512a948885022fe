"""This module recognises a fit's nodes in a later graph: by their ids or, where they have none, by their rows."""

from collections.abc import Sequence
from hashlib import blake2b
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array

from nodecwr.core.settings import Settings
from nodecwr.core.types import IntArray
from nodecwr.data.graph import Graph

# All three were set by judgement. A sample of this size tells one graph from another, and adds little to a model.
SAMPLE_SIZE = 200
# A grown graph may have had a few rows corrected, and some of its edges removed.
ROWS_TO_MATCH = 0.9
EDGES_TO_MATCH = 0.5


def ids_of(graph: Graph, nodes: IntArray) -> pd.Series:
    """Return the ids of some nodes."""
    return pd.Series(graph.node_ids, copy=False).iloc[nodes]


def hash_ids(ids: pd.Series) -> IntArray:
    """Return a hash of each id as text, so that a table's format makes no difference.

    Stored models hold these, so they may never change.
    """
    digests = b"".join(blake2b(str(node_id).encode(), digest_size=8).digest() for node_id in ids.tolist())
    return np.frombuffer(digests, "<i8")


class RowSketch(Settings):
    """A sketch holds short hashes of some rows and edges, to tell whether another graph starts with the same nodes."""

    columns: list[str]
    """The columns of a table that the hashes cover, besides any matrix of features."""
    nodes: list[int]
    row_hashes: list[int]
    senders: list[int]
    """The sampled edges start at these nodes."""
    edge_hashes: list[int]

    @classmethod
    def of(cls, graph: Graph, columns: Sequence[str]) -> Self:
        """Return the sketch of a graph, with evenly spaced rows and edges."""
        nodes = _evenly_spaced(graph.num_nodes)
        edges = graph.edge_index[:, _evenly_spaced(graph.num_edges)]
        return cls(
            columns=list(columns),
            nodes=nodes.tolist(),
            row_hashes=_hash_rows(graph, columns, nodes).tolist(),
            senders=edges[0].tolist(),
            edge_hashes=_hash_edges(edges).tolist(),
        )

    def matches(self, graph: Graph) -> bool:
        """Return whether the graph's leading rows are the sketched ones, as they are in a grown graph."""
        return self._rows_match(graph) and self._edges_match(graph)

    def is_reordered_in(self, graph: Graph) -> bool:
        """Return whether the graph has the sketched rows in other places. Rows that often repeat cannot show that."""
        if len(set(self.row_hashes)) < ROWS_TO_MATCH * len(self.row_hashes) or self._rows_match(graph):
            return False
        all_hashes = _hash_rows(graph, self.columns, np.arange(graph.num_nodes))
        return bool(np.isin(self.row_hashes, all_hashes).mean() >= ROWS_TO_MATCH)

    def _rows_match(self, graph: Graph) -> bool:
        nodes = np.array(self.nodes)
        present = nodes < graph.num_nodes
        is_same = _hash_rows(graph, self.columns, nodes[present]) == np.array(self.row_hashes)[present]
        return bool(is_same.mean() >= ROWS_TO_MATCH)

    def _edges_match(self, graph: Graph) -> bool:
        """The rows of a graph without features are all alike, so its edges must tell."""
        present = np.array(self.senders) < graph.num_nodes
        if not (present.any() and graph.num_edges):
            return True
        candidates = graph.edge_index[:, np.isin(graph.edge_index[0], self.senders)]
        is_kept = np.isin(np.array(self.edge_hashes)[present], _hash_edges(candidates))
        return bool(is_kept.mean() >= EDGES_TO_MATCH)


def _evenly_spaced(count: int) -> IntArray:
    return np.linspace(0, count - 1, min(count, SAMPLE_SIZE)).astype(np.int64)


def _hash_edges(edge_index: IntArray) -> NDArray[np.uint32]:
    senders, receivers = edge_index.astype(np.uint64)
    return pd.util.hash_array(senders << np.uint64(32) | receivers).astype(np.uint32)


def _hash_rows(graph: Graph, columns: Sequence[str], nodes: IntArray) -> NDArray[np.uint32]:
    """Return a hash of each node's raw features. Numbers count as float32, so that a file's precision does not."""
    hashes = np.zeros(len(nodes), np.uint64)
    if graph.x is not None:
        hashes += _hash_matrix_rows(graph.x[nodes], graph.feature_names)
    for name in columns:
        column = graph.column(name)
        if isinstance(column, np.ndarray):
            column_hashes = _hash_matrix_rows(column[nodes].reshape(len(nodes), -1))
        elif column is not None:
            column_hashes = pd.util.hash_array(np.asarray(column[nodes], dtype=object))
        else:
            continue
        hashes = pd.util.hash_array(hashes) + column_hashes
    return pd.util.hash_array(hashes).astype(np.uint32)


def _hash_matrix_rows(matrix: np.ndarray | csr_array, names: Sequence[str] | None = None) -> NDArray[np.uint64]:
    """Return the sum of the hashes of each row's non-zeros, which is the same for a dense and a sparse matrix."""
    sparse = csr_array(matrix, dtype=np.float32)
    column_keys = np.arange(sparse.shape[1]) if names is None else np.asarray(names, dtype=object)
    column_hashes = pd.util.hash_array(column_keys)[sparse.indices]
    value_bits = np.nan_to_num(sparse.data).view(np.uint32).astype(np.uint64)
    entry_hashes = np.where(value_bits != 0, pd.util.hash_array(column_hashes + value_bits), np.uint64(0))
    running_sums = np.append(np.uint64(0), entry_hashes.cumsum())
    return np.diff(running_sums[sparse.indptr])
