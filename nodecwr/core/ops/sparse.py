"""Rows cut from a sparse matrix, such as an adjacency or sparse features, in the layouts that the kernels read."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from nodecwr.core.compile import ByColumn, Csr
from nodecwr.core.types import IntArray

# A row with more entries than this has one of the GPU's programs to itself. Shorter rows share one, and wait for the
# longest among them. The number was set by judgement.
LONG_ROW = 64


@dataclass(frozen=True)
class SparseRows:
    """Some rows of a larger CSR matrix, which remember where they came from.

    Attributes:
        matrix: The rows, whose columns may have been renumbered.
        starts: The index of each row's first entry in the whole matrix, which fixes the row's dropout mask.
        device: Where the ops will run.
    """

    matrix: csr_array
    starts: IntArray
    device: torch.device
    _head_cache: dict[int, "SparseRows"] = field(default_factory=dict, repr=False)

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of columns."""
        return self.matrix.shape

    def messages(self, h: Tensor) -> Tensor:
        """Return what the sources send along these edges, which is `h`. Online scoring has a subclass that differs."""
        return h

    def head(self, count: int) -> "SparseRows":
        """Return the first `count` rows. They are cached, so that their layouts are not made again in each epoch."""
        if count == self.shape[0]:
            return self
        if count not in self._head_cache:
            indptr = self.matrix.indptr[: count + 1]
            values = self.matrix.data[: indptr[-1]]
            columns = self.matrix.indices[: indptr[-1]]
            matrix = csr_array((values, columns, indptr), (count, self.shape[1]))
            self._head_cache[count] = SparseRows(matrix, self.starts[:count], self.device)
        return self._head_cache[count]

    @cached_property
    def transposed(self) -> "SparseRows":
        """The transpose, for the CPU's backward pass. Its entries have new positions, so it suits no dropout."""
        matrix = self.matrix.T.tocsr()
        return SparseRows(matrix, matrix.indptr[:-1], self.device)

    @cached_property
    def csr(self) -> Csr:
        """The layout for the CPU's kernels: `indptr`, the entries' columns, their values, and `starts`."""
        matrix = self.matrix
        # Numba checks every signed index for being negative, so the columns are unsigned.
        columns = matrix.indices.astype(np.int32, copy=False).view(np.uint32)
        return matrix.indptr.astype(np.int64), columns, matrix.data, self.starts.astype(np.int64)

    @cached_property
    def by_column(self) -> ByColumn:
        """The layout for the backward pass of attention on the CPU, which goes through the entries column by column.

        It is the columns' `indptr`, each entry's row, and each entry's position in the whole matrix.
        """
        matrix = self.matrix
        positions = csr_array((self._positions(), matrix.indices, matrix.indptr), matrix.shape).tocsc()
        rows = positions.indices.astype(np.int32, copy=False).view(np.uint32)
        return positions.indptr.astype(np.int64), rows, positions.data

    @cached_property
    def on_device(self) -> "DeviceRows":
        """The layout for the GPU's kernels."""
        matrix = self.matrix
        row_lengths = np.diff(matrix.indptr)
        column_lengths = np.bincount(matrix.indices, minlength=self.shape[1])
        columns = matrix.indices.astype(np.int32, copy=False)
        entries = tuple(torch.tensor(array, device=self.device) for array in (columns, matrix.data, self._positions()))
        return DeviceRows(row_lengths, column_lengths, entries)

    def _positions(self) -> IntArray:
        """Return each entry's index in the whole matrix. One that overflows 32 bits wraps, as it does in the hash."""
        indptr = self.matrix.indptr
        row_shifts = (self.starts - indptr[:-1]).astype(np.int32)
        return np.arange(self.matrix.nnz, dtype=np.int32) + row_shifts.repeat(np.diff(indptr))


class DeviceRows:
    """A sparse matrix as the GPU's kernels read it.

    Attributes:
        entries: Three tensors, with each entry's column, its value, and its position in the whole matrix.
        row_table: (rows, 3), with each row's number, first entry and length. The longest row comes first, so that rows
            that share a program end together, and a hub starts early.
        num_long_rows: How many rows have more than `LONG_ROW` entries.
    """

    def __init__(self, row_lengths: IntArray, column_lengths: IntArray, entries: tuple[Tensor, ...]) -> None:
        self._row_lengths = row_lengths
        self._column_lengths = column_lengths
        self.entries = entries
        self.shape = (len(row_lengths), len(column_lengths))
        self.num_long_rows = int((row_lengths > LONG_ROW).sum())
        longest_first = (-row_lengths).argsort(kind="stable")
        first_entries = row_lengths.cumsum() - row_lengths
        table = np.stack([longest_first, first_entries[longest_first], row_lengths[longest_first]], axis=1)
        self.row_table = torch.tensor(table, device=entries[0].device)

    @cached_property
    def transposed(self) -> "DeviceRows":
        """The transpose, sorted on the device. Its entries keep their positions, and so their dropout."""
        columns, values, positions = self.entries
        row_lengths = torch.tensor(self._row_lengths, dtype=torch.int64, device=columns.device)
        rows = torch.repeat_interleave(row_lengths, output_size=len(columns)).int()
        by_column = columns.argsort(stable=True)
        entries = (rows[by_column], values[by_column], positions[by_column])
        return DeviceRows(self._column_lengths, self._row_lengths, entries)
