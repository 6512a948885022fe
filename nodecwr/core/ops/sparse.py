"""Rows cut from a sparse matrix, in the forms that the ops read."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from nodecwr.core.types import IntArray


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
    def coo(self) -> tuple[Tensor, ...]:
        """The row, column, value and position in the whole matrix of each entry."""
        pointers, columns, values, starts = self.csr
        rows = np.repeat(np.arange(self.shape[0]), np.diff(pointers))
        positions = np.arange(len(rows)) + (starts - pointers[:-1])[rows]
        arrays = rows, columns.astype(np.int64), values, positions
        return tuple(torch.tensor(array, device=self.device) for array in arrays)
