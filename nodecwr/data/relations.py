"""These classes hold what joins a graph's nodes, as its owner listed it: edges with their columns, and shared keys."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from nodecwr.core.types import BoolArray, IntArray
from nodecwr.data.columns import Column, as_column
from nodecwr.errors import InputError

LONE_TABLE = "edges"  # the name of a graph's only edge table, whatever its file is called

# Each table and column adds a dozen features or more to every node. These limits were set by judgement.
MAX_EDGE_TABLES = 16
MAX_EDGE_COLUMNS = 200  # of one table
MAX_LINKS = 16  # columns of keys


@dataclass(frozen=True, eq=False)
class Edges:
    """An edge table has a row for each listed edge, repeats included. `ends` is (2, rows), like PyG's `edge_index`."""

    ends: IntArray
    columns: Mapping[str, Column] = field(default_factory=dict)

    @classmethod
    def of(cls, ends: IntArray, columns: Mapping[str, Any]) -> Self:
        """Make a table without self-loops, or raise `InputError` unless each column has a value for every edge."""
        num_edges = ends.shape[1]
        checked = {str(name): as_column(name, column) for name, column in columns.items()}
        for name, column in checked.items():
            if column.shape != (num_edges,):
                template = '"{column}" has shape {shape} for {edges:,} edges'
                raise InputError.of("edge_column_shape", template, column=name, shape=column.shape, edges=num_edges)
        source, target = ends
        return cls(ends.astype(np.int32, copy=False), checked).where(source != target)

    def __len__(self) -> int:
        return self.ends.shape[1]

    def where(self, keep: BoolArray) -> Self:
        """Return the table with only the rows for which `keep` is true."""
        if keep.all():
            return self
        return type(self)(self.ends[:, keep], {name: column[keep] for name, column in self.columns.items()})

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
    def of(cls, nodes: IntArray, keys: pd.Categorical, num_nodes: int) -> Self:
        """Make it from pairs of a node and a key, which may repeat. A blank key joins nothing."""
        is_filled = np.asarray(keys.categories != "")[keys.codes]
        keys = keys[is_filled].remove_unused_categories()
        keys = keys.reorder_categories(keys.categories.sort_values())
        coordinates = nodes[is_filled].astype(np.int32), keys.codes.astype(np.int32)
        members = csr_array((np.ones(len(keys), bool), coordinates), (num_nodes, len(keys.categories)))
        return cls(members, keys.categories)

    @cached_property
    def sizes(self) -> IntArray:
        """This is the number of nodes that have each key."""
        return np.bincount(self.members.indices, minlength=len(self.names))

    @cached_property
    def shared(self) -> csr_array:
        """These are the columns of `members` for the keys that two or more nodes have."""
        return self.members[:, self.sizes > 1]
