"""A shared key may have any number of nodes. So an excerpt adds its new ones to the held graph's totals for the key."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from nodecwr.core.types import FloatArray, IntArray
from nodecwr.data.held.index import IdIndex, has_entries
from nodecwr.data.relations import KeyMembership


@dataclass(frozen=True, eq=False)
class RecordedKeys(KeyMembership):
    """These are the keys of a whole graph, which keep every total that they are asked for."""

    totals: list[FloatArray] = field(default_factory=list)

    @cached_property
    def columns(self) -> IdIndex:
        """This finds each key's column of `members` by its name."""
        return IdIndex(self.names)

    @cached_property
    def hubs(self) -> IntArray:
        """This is each key's column of `shared`, or -1. It ends in a -1, for a key that is not here."""
        is_shared = self.sizes > 1
        return np.append(np.where(is_shared, is_shared.cumsum() - 1, -1), -1)

    def sums(self, values: FloatArray) -> FloatArray:
        self.totals.append(super().sums(values))
        return self.totals[-1]

    def maxima(self, values: FloatArray) -> FloatArray:
        self.totals.append(super().maxima(values))
        return self.totals[-1]


@dataclass(frozen=True, eq=False)
class ContinuedKeys(KeyMembership):
    """These are the keys of an excerpt. They must be asked for the same totals as the recorded ones, in that order.

    Attributes:
        held_columns: Each key's column among the recorded keys, or -1.
        added: The memberships that the recorded keys lack.
    """

    recorded: RecordedKeys
    held_columns: IntArray
    added: KeyMembership
    held_totals: Iterator[FloatArray]

    @classmethod
    def after(cls, recorded: RecordedKeys, keys: KeyMembership, node_numbers: IntArray) -> Self:
        """Continue the recorded keys with an excerpt's, whose nodes have these numbers in the grown graph."""
        held_columns = recorded.columns.positions(keys.names.tolist())
        members = keys.members
        numbers = node_numbers.repeat(np.diff(members.indptr))
        is_added = ~has_entries(recorded.members, numbers, held_columns[members.indices])
        starts = np.append(0, is_added.cumsum())[members.indptr]
        added = csr_array((members.data[is_added], members.indices[is_added], starts), members.shape)
        return cls(members, keys.names, recorded, held_columns, KeyMembership(added, keys.names), iter(recorded.totals))

    @cached_property
    def sizes(self) -> IntArray:
        return self._held(self.recorded.sizes, 0) + self.added.sizes

    def sums(self, values: FloatArray) -> FloatArray:
        return self._held(next(self.held_totals), 0) + self.added.sums(values)

    def maxima(self, values: FloatArray) -> FloatArray:
        return np.maximum(self._held(next(self.held_totals), -np.inf), self.added.maxima(values))

    def _held(self, totals: np.ndarray, default: float) -> np.ndarray:
        is_held = self.held_columns >= 0
        values = np.full((len(is_held), *totals.shape[1:]), default, totals.dtype)
        values[is_held] = totals[self.held_columns[is_held]]
        return values
