"""The product of a sparse matrix and a dense one, for code outside training, which needs no gradient."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import DTypeLike
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn.functional import embedding_bag

from nodecwr.core.devices import allowed_threads
from nodecwr.core.library_threads import torch_threads
from nodecwr.core.types import FloatArray


class HookedMatrix(csr_array):
    """A matrix whose products go through its `hook`. A matrix that is cut or computed from it has no hook."""

    hook: Callable[[FloatArray], FloatArray] | None = None


def sparse_matmul(matrix: csr_array, dense: FloatArray) -> FloatArray:
    """Return `matrix @ dense` in float32: (rows, columns) @ (columns, channels).

    A weighted `embedding_bag` is this product. It prefetches rows and uses threads, so it is several times as fast as
    SciPy's. Unlike `ops.propagate`, it compiles nothing for a new number of channels.
    """
    if isinstance(matrix, HookedMatrix) and matrix.hook:
        return matrix.hook(dense)
    columns = _as_tensor(matrix.indices, matrix.indptr.dtype)
    row_starts = _as_tensor(matrix.indptr[:-1], matrix.indptr.dtype)
    values = _as_tensor(matrix.data, np.float32)
    with torch_threads(allowed_threads(torch.get_num_threads())):
        product = embedding_bag(
            columns, _as_tensor(dense, np.float32), row_starts, mode="sum", per_sample_weights=values
        )
    return product.numpy()


def _as_tensor(array: np.ndarray, dtype: DTypeLike) -> Tensor:
    """Share the array's memory if torch can: it warns about an array that is read-only."""
    return torch.from_numpy(np.require(array, dtype, ["C_CONTIGUOUS", "WRITEABLE"]))
