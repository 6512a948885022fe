"""Rows cut from a sparse matrix, in the forms that the ops read."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from nodecwr.core.types import IntArray

LONG_ROW = 64  # entries, above which a row has one of the GPU's programs to itself


@dataclass(frozen=True)
class SparseRows:
    """`starts` says where each row began in the whole matrix, which fixes its dropout mask."""

    matrix: csr_array
    starts: IntArray
    device: torch.device
    _heads: dict[int, "SparseRows"] = field(default_factory=dict, repr=False)

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape

    def head(self, count: int) -> "SparseRows":
        """The first `count` rows, which share this one's arrays."""
        if count == self.shape[0]:
            return self
        if count not in self._heads:
            pointers = self.matrix.indptr[: count + 1]
            entries = self.matrix.data[: pointers[-1]], self.matrix.indices[: pointers[-1]]
            matrix = csr_array((*entries, pointers), (count, self.shape[1]))
            self._heads[count] = SparseRows(matrix, self.starts[:count], self.device)
        return self._heads[count]

    @cached_property
    def transposed(self) -> "SparseRows":
        matrix = self.matrix.T.tocsr()
        return SparseRows(matrix, matrix.indptr[:-1], self.device)

    @cached_property
    def csr(self) -> tuple[np.ndarray, ...]:
        """Row pointers, columns, values and starts. Unsigned, so that Numba need not wrap indices."""
        matrix = self.matrix
        columns = matrix.indices.astype(np.int32, copy=False).view(np.uint32)
        return matrix.indptr.astype(np.int64), columns, matrix.data, self.starts.astype(np.int64)

    @cached_property
    def on_device(self) -> "DeviceRows":
        matrix, lengths = self.matrix, np.diff(self.matrix.indptr)
        shifts = (self.starts - matrix.indptr[:-1]).astype(np.int32)
        positions = np.arange(matrix.nnz, dtype=np.int32) + shifts.repeat(lengths)  # they wrap, as the hash does
        arrays = matrix.indices.astype(np.int32, copy=False), matrix.data, positions
        entries = tuple(torch.tensor(array, device=self.device) for array in arrays)
        return DeviceRows(lengths, np.bincount(matrix.indices, minlength=self.shape[1]), entries)


class DeviceRows:
    """A sparse matrix as the GPU's kernels read it.

    `entries` holds each entry's column, value and position in the whole matrix. `spans` has each row's number,
    first entry and length, longest first: rows that share a program then end together, and a hub starts early.
    """

    def __init__(self, row_lengths: IntArray, column_lengths: IntArray, entries: tuple[Tensor, ...]) -> None:
        self._lengths, self.entries = (row_lengths, column_lengths), entries
        self.shape, self.long_rows = (len(row_lengths), len(column_lengths)), int((row_lengths > LONG_ROW).sum())
        order, firsts = (-row_lengths).argsort(kind="stable"), row_lengths.cumsum() - row_lengths
        self.spans = torch.tensor(np.stack([order, firsts[order], row_lengths[order]], 1), device=entries[0].device)

    @cached_property
    def transposed(self) -> "DeviceRows":
        (columns, values, positions), (row_lengths, column_lengths) = self.entries, self._lengths
        lengths = torch.tensor(row_lengths, dtype=torch.int64, device=columns.device)
        rows, order = torch.repeat_interleave(lengths, output_size=len(columns)).int(), columns.argsort(stable=True)
        return DeviceRows(column_lengths, row_lengths, (rows[order], values[order], positions[order]))
