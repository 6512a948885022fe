"""These views of a graph's tables show what joins its nodes: edges with their columns, and shared keys."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from nodecwr.core.types import BoolArray, FloatArray, IntArray
from nodecwr.data.columns import Column, as_column
from nodecwr.data.tables import CASES, ForeignKey, TypedTable
from nodecwr.errors import InputError

LONE_TABLE = "edges"  # the name of a graph's only edge table, whatever its file is called
# The values of a column "card" are the table "card (ids)". If a case may have several, "card (links)" lists them.
IDS_SUFFIX = " (ids)"
LINKS_SUFFIX = " (links)"

# Each table and column adds a dozen features or more to every node. These limits were set by judgement.
MAX_EDGE_TABLES = 16
MAX_EDGE_COLUMNS = 200  # of one table
MAX_LINKS = 16  # columns of keys


@dataclass(frozen=True, eq=False)
class Edges:
    """An edge table has a row for each listed edge, repeats included. `ends` is (2, rows), like PyG's `edge_index`."""

    ends: IntArray
    columns: Mapping[str, Column] = field(default_factory=dict)
    time: FloatArray | None = None
    """When each edge came, if its table says."""

    @classmethod
    def of(cls, ends: IntArray, columns: Mapping[str, Any], time: FloatArray | None = None) -> Self:
        """Make a table without self-loops, or raise `InputError` unless each column has a value for every edge."""
        num_edges = ends.shape[1]
        checked = {str(name): as_column(name, column) for name, column in columns.items()}
        for name, column in checked.items():
            if column.shape != (num_edges,):
                template = '"{column}" has shape {shape} for {edges:,} edges'
                raise InputError.of("edge_column_shape", template, column=name, shape=column.shape, edges=num_edges)
        source, target = ends
        return cls(ends.astype(np.int32, copy=False), checked, time).where(source != target)

    @classmethod
    def in_table(cls, table: TypedTable) -> Self:
        """Return the edges of a table whose role is "edges"."""
        return cls(np.stack([table.keys["source"].rows, table.keys["target"].rows]), table.columns, table.time)

    def as_table(self) -> TypedTable:
        """Return the edges as a table with two keys to the cases."""
        keys = {"source": ForeignKey(CASES, self.ends[0]), "target": ForeignKey(CASES, self.ends[1])}
        return TypedTable("edges", len(self), self.columns, keys, time=self.time)

    def __len__(self) -> int:
        return self.ends.shape[1]

    def where(self, keep: BoolArray) -> Self:
        """Return the table with only the rows for which `keep` is true."""
        if keep.all():
            return self
        columns = {name: column[keep] for name, column in self.columns.items()}
        return type(self)(self.ends[:, keep], columns, None if self.time is None else self.time[keep])

    @cached_property
    def is_mirrored(self) -> bool:
        """This is true if each row has a twin that runs the other way with the same values."""
        source, target = self.ends
        # A sum of hashes does not depend on the rows' order, so no sort is needed.
        return bool(self._row_hashes(source, target).sum() == self._row_hashes(target, source).sum())

    def undirected(self) -> Self:
        """Return each undirected edge once: a row and its twin are one edge, while a repeated row is another."""
        source, target = self.ends
        is_forward = source < target
        if is_forward.all() or not is_forward.any():
            return self
        if self.is_mirrored:
            return self.where(is_forward)

        # Of the rows that join the same two nodes with the same values, keep those that run the commoner way.
        group_of_row, groups = pd.factorize(self._row_hashes(np.minimum(source, target), np.maximum(source, target)))
        votes = np.where(is_forward, 1.0, -1.0)
        is_mostly_forward = np.bincount(group_of_row, votes, len(groups)) >= 0
        return self.where(is_forward == is_mostly_forward[group_of_row])

    def _row_hashes(self, first: IntArray, second: IntArray) -> IntArray:
        """Return a hash of each row's values together with these two ends."""
        pairs = first.astype(np.int64) << 32 | second
        rows = pd.DataFrame(dict(enumerate([pairs, *self.columns.values()])))
        return pd.util.hash_pandas_object(rows, index=False).to_numpy()


@dataclass(frozen=True, eq=False)
class KeyMembership:
    """This says which nodes have which keys of one column. `members` is (nodes, keys), and `names` is sorted."""

    members: csr_array
    names: pd.Index

    @classmethod
    def of(cls, nodes: IntArray, key_rows: IntArray, ids: pd.Index, num_nodes: int) -> Self:
        """Make it from pairs of a node and a position in `ids`, which may repeat. A -1 joins nothing."""
        is_filled = (nodes >= 0) & (key_rows >= 0)
        key_rows = key_rows[is_filled]
        used_rows = np.flatnonzero(np.bincount(key_rows, minlength=len(ids)))
        sorted_rows = used_rows[ids[used_rows].argsort()]
        column_of_row = np.zeros(len(ids), np.int32)
        column_of_row[sorted_rows] = np.arange(len(sorted_rows))
        coordinates = nodes[is_filled].astype(np.int32), column_of_row[key_rows]
        members = csr_array((np.ones(len(key_rows), bool), coordinates), (num_nodes, len(sorted_rows)))
        return cls(members, ids[sorted_rows])

    @cached_property
    def sizes(self) -> IntArray:
        """This is the number of nodes that have each key."""
        return np.bincount(self.members.indices, minlength=len(self.names))

    @cached_property
    def shared(self) -> csr_array:
        """These are the columns of `members` for the keys that two or more nodes have."""
        return self.members[:, self.sizes > 1]

    def sums(self, values: FloatArray) -> FloatArray:
        """Return the sums (keys, features) of the values (nodes, features) of each key's nodes."""
        return self.members.T @ values

    def maxima(self, values: FloatArray) -> FloatArray:
        """Return the same as `sums`, but the highest values."""
        nodes, keys = self.members.tocoo().coords
        highest = np.full((self.members.shape[1], values.shape[1]), -np.inf)
        for feature in range(values.shape[1]):
            np.maximum.at(highest[:, feature], keys, values[:, feature][nodes])
        return highest


def key_memberships(tables: Mapping[str, TypedTable]) -> dict[str, KeyMembership]:
    """Return the keys that cases can share: those in their own columns, and those of the rows that belong to them.

    Such a row is a link, or a row such as a transaction, which gives its customer the key of its merchant.
    """
    num_cases = tables[CASES].num_rows
    cases_and_keys: dict[str, tuple[IntArray, ForeignKey]]
    cases_and_keys = {name: (np.arange(num_cases), key) for name, key in tables[CASES].keys.items()}
    for name, table in tables.items():
        if table.role == "links":
            cases_and_keys[name.removesuffix(LINKS_SUFFIX)] = table.keys["case"].rows, table.keys["key"]
        elif table.role == "described":
            case_columns = [column for column, key in table.keys.items() if key.target == CASES]
            for case_column, column in product(case_columns, table.keys):
                title = f"{name}.{column}" if len(case_columns) == 1 else f"{name}.{column} by {case_column}"
                cases_and_keys[title] = table.keys[case_column].rows, table.keys[column]
    memberships = {}
    for name, (cases, key) in cases_and_keys.items():
        ids = tables[key.target].ids
        if ids is not None:
            memberships[name] = KeyMembership.of(cases, key.rows, ids, num_cases)
    return memberships
