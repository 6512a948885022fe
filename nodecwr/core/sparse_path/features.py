"""This module holds the sparse `x` that a user's module is given."""

from collections.abc import Callable
from typing import Any

import torch
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn import functional

from nodecwr.core.sparse_path.dropout import draw_kept
from nodecwr.core.sparse_path.matrix import SparseMatrix

_PROPERTIES = ("shape", "ndim", "dtype", "device", "layout", "is_sparse", "is_cuda", "is_nested", "requires_grad")
# These read none of a tensor's values. torch hands a property to `__torch_function__` as its getter.
METADATA_FUNCTIONS = {
    *(getattr(Tensor, name).__get__ for name in _PROPERTIES),
    Tensor.size,
    Tensor.dim,
    Tensor.__len__,
    Tensor.is_floating_point,
}


class SparseFeatures(Tensor):
    """This is a sparse COO tensor on which every function gives what it gives on the dense features.

    Linear layers, matrix products and dropout work on the stored values. Any other function is passed the dense
    features, so a module that first calls one after its probe, as when a warm-up ends, is slower but still right.

    Attributes:
        matrix: The values, laid out for products.
        coordinates: (2, entries), the row and column of each value.
        original: The features before any dropout, which record whether a dense form was ever needed.
        needed_dense: Whether these features, or any that dropout made of them, were needed in dense form.
    """

    matrix: SparseMatrix
    coordinates: Tensor
    original: "SparseFeatures | None"
    needed_dense: bool
    _dense: Tensor | None

    @classmethod
    def of(cls, x: csr_array) -> "SparseFeatures":
        """Return the features of a SciPy matrix (nodes, features)."""
        x = x.copy()
        x.sum_duplicates()
        entries = x.tocoo()
        coordinates = torch.stack([torch.tensor(entries.row), torch.tensor(entries.col)]).long()
        return cls._from_entries(SparseMatrix.of(x), coordinates, x.shape, original=None)

    @classmethod
    def _from_entries(
        cls, matrix: SparseMatrix, coordinates: Tensor, shape: tuple[int, ...], original: "SparseFeatures | None"
    ) -> "SparseFeatures":
        coo = torch.sparse_coo_tensor(coordinates, matrix.values, shape, is_coalesced=True, check_invariants=False)
        features = Tensor._make_subclass(cls, coo)
        features.matrix = matrix
        features.coordinates = coordinates
        features.original = original
        features.needed_dense = False
        features._dense = None
        return features

    def as_dense(self) -> Tensor:
        """Return the dense features. They are kept and used from then on, since a caller may change them in place."""
        if self._dense is None:
            self.needed_dense = True
            if self.original is not None:
                self.original.needed_dense = True
            with torch.inference_mode(False):
                self._dense = torch.zeros(self.shape).index_put(tuple(self.coordinates), self.matrix.values)
        return self._dense

    def was_changed_in_place(self) -> bool:
        """Return whether a function has written to the dense features."""
        return self._dense is not None and self._dense._version > 0

    @classmethod
    def __torch_function__(cls, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in METADATA_FUNCTIONS:
            return super().__torch_function__(func, types, args, kwargs)
        if func in SPARSE_FORMS and args and isinstance(args[0], cls) and args[0]._dense is None:
            result = SPARSE_FORMS[func](*args, **kwargs)
            if result is not NotImplemented:
                return result
        dense_kwargs = {name: _made_dense(value) for name, value in kwargs.items()}
        return func(*_made_dense(args), **dense_kwargs)


def _made_dense(argument: Any) -> Any:
    """Return an argument with dense features in place of sparse ones, which may be in a list, as for `torch.cat`."""
    if type(argument) in (list, tuple):
        return type(argument)(_made_dense(item) for item in argument)
    return argument.as_dense() if isinstance(argument, SparseFeatures) else argument


def _matmul(x: SparseFeatures, other: Any = None, **unsupported: Any) -> Any:
    if unsupported or not _is_float_matrix(other) or len(other) != x.shape[1]:
        return NotImplemented
    return x.matrix @ other


def _linear(x: SparseFeatures, weight: Tensor, bias: Tensor | None = None) -> Any:
    if not _is_float_matrix(weight) or weight.shape[1] != x.shape[1]:
        return NotImplemented
    product = x.matrix @ weight.T
    return product if bias is None else product + bias


def _dropout(x: SparseFeatures, p: float = 0.5, training: bool = True, inplace: bool = False) -> Any:
    """Drop stored values. The mask is drawn for the zeros too, so that a seed gives what it gives on dense features."""
    if not training or p == 0:
        return x
    if inplace or not 0 < p < 1:
        return NotImplemented
    factors = draw_kept(x.shape, p)[tuple(x.coordinates)] / (1 - p)
    original = x if x.original is None else x.original
    return SparseFeatures._from_entries(x.matrix.scaled(factors), x.coordinates, x.shape, original)


def _is_float_matrix(value: Any) -> bool:
    is_dense = isinstance(value, Tensor) and value.layout == torch.strided
    return is_dense and value.dim() == 2 and value.dtype == torch.float32 and value.numel() > 0


SPARSE_FORMS: dict[Callable[..., Any], Callable[..., Any]] = {
    functional.linear: _linear,
    functional.dropout: _dropout,
    torch.matmul: _matmul,
    torch.mm: _matmul,
    Tensor.matmul: _matmul,
    Tensor.mm: _matmul,
    Tensor.__matmul__: _matmul,
    Tensor.float: lambda x, **memory_format: x,
}
