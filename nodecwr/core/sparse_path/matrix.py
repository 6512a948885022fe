"""This module multiplies a constant sparse matrix by a dense one, with a gradient for the dense one.

torch's own sparse product sorts the transpose again in each backward pass. `ops.propagate` does not, but it compiles a
kernel for each width, and a user's layers may have any.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor
from torch.autograd.function import Function, once_differentiable
from torch.nn.functional import embedding_bag


class _Rows(NamedTuple):
    """These are the columns of a matrix's entries, row by row, and where each row starts among them."""

    columns: Tensor
    starts: Tensor

    @classmethod
    def of(cls, matrix: csr_array) -> Self:
        return cls(torch.tensor(matrix.indices, dtype=torch.int64), torch.tensor(matrix.indptr[:-1], dtype=torch.int64))

    def multiply(self, values: Tensor, dense: Tensor) -> Tensor:
        """Return the product of these rows and `dense`, which is what a weighted `embedding_bag` computes."""
        table = dense.detach().contiguous()
        return embedding_bag(self.columns, table, self.starts, mode="sum", per_sample_weights=values)


@dataclass(frozen=True)
class SparseMatrix:
    """A sparse matrix is laid out by rows for its product, and by columns for that product's gradient.

    Attributes:
        values: The entries, row by row.
        order_by_column: The positions in `values` of the entries, column by column.
    """

    values: Tensor
    rows: _Rows
    columns: _Rows
    order_by_column: Tensor

    @classmethod
    def of(cls, matrix: csr_array) -> Self:
        """Lay out a SciPy matrix."""
        positions = csr_array((np.arange(matrix.nnz), matrix.indices, matrix.indptr), matrix.shape).T.tocsr()
        values = torch.tensor(matrix.data, dtype=torch.float32)
        return cls(values, _Rows.of(matrix), _Rows.of(positions), torch.tensor(positions.data))

    def scaled(self, factors: Tensor) -> Self:
        """Return the matrix with each entry multiplied by its factor."""
        return replace(self, values=self.values * factors)

    def __matmul__(self, dense: Tensor) -> Tensor:
        return _Product.apply(self, dense)


class _Product(Function):
    @staticmethod
    def forward(ctx: Any, matrix: SparseMatrix, dense: Tensor) -> Tensor:
        ctx.matrix = matrix
        return matrix.rows.multiply(matrix.values, dense)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, out_grad: Tensor) -> tuple[None, Tensor]:
        matrix = ctx.matrix
        return None, matrix.columns.multiply(matrix.values.index_select(0, matrix.order_by_column), out_grad)
