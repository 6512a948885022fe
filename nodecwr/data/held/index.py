"""This module indexes a graph's tables, so that a row is found by id or by key in a time that ignores their size."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy import ndarray
from scipy.sparse import csr_array

from nodecwr.core.compile import kernel
from nodecwr.core.types import BoolArray, IntArray
from nodecwr.data.graph import Graph
from nodecwr.data.joins import Joins
from nodecwr.data.tables import CASES, ForeignKey, leads_to_shared_rows, paths_from_cases


class IdIndex:
    """This finds the position of an id, which is compared as text."""

    def __init__(self, ids: Any) -> None:
        self._position_of_id = {text: position for position, text in enumerate(pd.Index(ids).astype("str").tolist())}

    def positions(self, ids: Iterable[str | None]) -> IntArray:
        """Return each id's position, or -1."""
        return np.array([self._position_of_id.get(text, -1) for text in ids], np.int64)


class RowsByKey:
    """This lists the rows that have each key. A key is a number below `num_keys`, or -1 for none."""

    def __init__(self, keys: IntArray, num_keys: int) -> None:
        self._rows = keys.argsort(kind="stable").astype(np.int32)
        # The rows without a key sort first. The last key has no rows, and stands for any that is unknown.
        self._starts = np.bincount(keys + 1, minlength=num_keys + 2).cumsum()
        self._unknown_key = num_keys

    def sizes(self, keys: IntArray) -> IntArray:
        """Return the number of rows with each key."""
        keys = np.minimum(keys, self._unknown_key)
        return self._starts[keys + 1] - self._starts[keys]

    def rows(self, keys: IntArray) -> IntArray:
        """Return the rows that have any of these keys, key by key."""
        return self._rows[ranges(self._starts[np.minimum(keys, self._unknown_key)], self.sizes(keys))]


class AwaitingRows:
    """This finds the rows whose key names a case that the graph does not have yet."""

    def __init__(self, key: ForeignKey) -> None:
        assert key.awaited is not None
        codes, ids = pd.factorize(key.awaited)
        self._ids = IdIndex(ids)
        self._groups = RowsByKey(codes, len(ids))
        self._rows = key.awaited.index.to_numpy()

    def find(self, ids: Sequence[str]) -> tuple[IntArray, IntArray]:
        """Return the rows that name any of these ids, and for each the position of its id."""
        codes = self._ids.positions(ids)
        positions = np.flatnonzero(codes >= 0)
        return self._rows[self._groups.rows(codes[positions])], positions.repeat(self._groups.sizes(codes[positions]))


class TableIndex:
    """This holds a graph's tables with their indexes.

    Attributes:
        ids: For each table that has ids, their rows.
        referrers: For each table and key, the rows that name each row of the key's target.
        awaiting: For each table and key to the cases, the rows that name a case which is still to come.
        paths: The ways from a case to its own rows. They leave out the rows that it shares through a key.
        num_own_rows: How many rows each case has along those.
    """

    def __init__(self, graph: Graph) -> None:
        joins = Joins(graph)
        self.graph = graph
        self.tables = joins.tables
        self.ids = {name: IdIndex(table.ids) for name, table in self.tables.items() if table.ids is not None}
        if graph.schema:
            self.ids[CASES] = IdIndex(graph.node_ids)

        self.referrers: dict[tuple[str, str], RowsByKey] = {}
        self.awaiting: dict[tuple[str, str], AwaitingRows] = {}
        for name, table in self.tables.items():
            for column, key in table.keys.items():
                self.referrers[name, column] = RowsByKey(key.rows, self.tables[key.target].num_rows)
                if key.awaited is not None and len(key.awaited):
                    self.awaiting[name, column] = AwaitingRows(key)

        self.paths = [path for path in paths_from_cases(self.tables) if not leads_to_shared_rows(path)]
        self.num_own_rows = np.zeros(graph.num_nodes, np.int64)
        for path in self.paths:
            if not path[-1].is_forward:
                self.num_own_rows += np.bincount(joins.follow(path).cases, minlength=graph.num_nodes)


def ranges(starts: IntArray, lengths: IntArray) -> IntArray:
    """Return the concatenation of `range(start, start + length)` for each start and length."""
    ends = lengths.cumsum()
    return np.arange(lengths.sum()) + (starts - ends + lengths).repeat(lengths)


def positions_in(values: IntArray, among: IntArray) -> IntArray:
    """Return the position of each value among some distinct numbers, or -1."""
    if not len(among):
        return np.full(values.shape, -1)
    order = among.argsort()
    positions = order[among.searchsorted(values, sorter=order).clip(max=len(among) - 1)]
    return np.where(among[positions] == values, positions, -1)


def distinct_edges(edge_index: IntArray) -> IntArray:
    """Return each edge once, in the order of targets and then of sources, at a cost that ignores the graph's size."""
    sources, targets = edge_index.astype(np.int64, copy=False)
    targets, sources = np.divmod(np.unique(targets << 32 | sources), 2**32)
    return np.array([sources, targets])


def has_entries(matrix: csr_array, rows: IntArray, columns: IntArray) -> BoolArray:
    """Return whether a matrix with sorted indices stores each entry. One outside its shape is not stored."""
    return _has_entries(matrix.indptr, matrix.indices, rows.astype(np.int64), columns.astype(np.int64))


@kernel
def _has_entries(indptr: ndarray, indices: ndarray, rows: ndarray, columns: ndarray) -> ndarray:
    """SciPy would scan each row, which is slow at a hub."""
    is_stored = np.zeros(len(rows), np.bool_)
    for entry, row in enumerate(rows):
        if 0 <= row < len(indptr) - 1:
            stored = indices[indptr[row] : indptr[row + 1]]
            position = np.searchsorted(stored, columns[entry])
            is_stored[entry] = position < len(stored) and stored[position] == columns[entry]
    return is_stored
