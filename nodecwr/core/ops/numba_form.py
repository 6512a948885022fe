"""The ops on the CPU: Numba's kernels, wrapped in autograd functions. `ops/__init__.py` says what each op computes.

Every call of a kernel goes through `taped`, so that a tape can replay it.
"""

import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd import Function

from nodecwr.core.compile import DropoutArgs
from nodecwr.core.ops import attention_kernels, dense_kernels, norm_kernels, sparse_kernels
from nodecwr.core.ops.activations import ACTIVATION_CODES
from nodecwr.core.ops.adam import Adam, adam_update
from nodecwr.core.ops.dropout import Dropout
from nodecwr.core.ops.row_chunks import for_each_chunk, is_one_chunk, sum_over_chunks
from nodecwr.core.ops.sparse import SparseRows
from nodecwr.core.ops.tape import taped

HUGE_FLOATS = 2**23  # 32 MB, from which size glibc always asks the system for new memory
CACHE_LINE_BYTES = 64
FLOAT_BYTES = 4

# Numba would compile a kernel again for None, so a missing argument is a value of the usual type.
EMPTY_CHUNK = (0, 0)
NO_ADDEND = np.zeros((0, 0, 0), np.float32)
NO_DROPOUT: DropoutArgs = (np.zeros(1, np.int32), 0, 0, 1.0)


class DenseProducts(Function):
    """This computes dropout(activation(x[:, :n])) @ weight, for each weight and its number of rows n."""

    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        nodes: Tensor,
        activation: str,
        dropout: Dropout | None,
        rows: tuple[int, ...],
        *weights: Tensor,
    ) -> tuple[Tensor, ...]:
        ctx.save_for_backward(x, *weights)
        ctx.options = (nodes.numpy(), ACTIVATION_CODES[activation], dropout is not None, _dropout_args(dropout))
        num_replicas, _, out_channels = weights[0].shape
        outs = tuple(_empty(num_replicas, num_rows, out_channels) for num_rows in rows)
        kernel = dense_kernels.forward(out_channels, len(weights))
        taped(for_each_chunk, kernel, x.shape[1], _array(x), _arrays(weights), *ctx.options, _arrays(outs))
        return outs

    @staticmethod
    def backward(ctx: Any, *out_grads: Tensor) -> tuple[Tensor | None, ...]:
        x, *weights = ctx.saved_tensors
        num_replicas, in_channels, out_channels = weights[0].shape
        num_rows = x.shape[1]
        needs_x_grad = ctx.needs_input_grad[0]
        x_grad = _empty(num_replicas, num_rows if needs_x_grad else 0, in_channels)
        kernel = dense_kernels.backward(out_channels, len(weights), in_channels if needs_x_grad else 0)
        arguments = (_array(x), _arrays(weights), *ctx.options, _arrays(out_grads), x_grad.numpy())
        weight_grads = taped(sum_over_chunks, kernel, num_rows, *arguments)
        return x_grad if needs_x_grad else None, None, None, None, None, *map(torch.from_numpy, weight_grads)


class SparseProduct(Function):
    """This computes onto + sparse @ dense."""

    @staticmethod
    def forward(ctx: Any, sparse: SparseRows, dense: Tensor, onto: Tensor | None) -> Tensor:
        ctx.sparse = sparse
        return _multiply_sparse(sparse, dense, onto)

    @staticmethod
    def backward(ctx: Any, out_grad: Tensor) -> tuple[Tensor | None, ...]:
        dense_grad = _multiply_sparse(ctx.sparse.transposed, out_grad, None)
        onto_grad = out_grad if ctx.needs_input_grad[2] else None  # for a bias, autograd sums it over the rows
        return None, dense_grad, onto_grad


def _multiply_sparse(sparse: SparseRows, dense: Tensor, onto: Tensor | None) -> Tensor:
    num_replicas, _, width = dense.shape
    num_rows = sparse.shape[0]
    out = _empty(num_replicas, num_rows, width)
    addend = NO_ADDEND if onto is None else _array(onto)
    taped(for_each_chunk, sparse_kernels.product(width), num_rows, sparse.csr, _array(dense), out.numpy(), addend)
    return out


class DroppedSparseProduct(Function):
    """This computes dropout(sparse) @ dense."""

    @staticmethod
    def forward(ctx: Any, sparse: SparseRows, dense: Tensor, dropout: Dropout) -> Tensor:
        ctx.sparse = sparse
        ctx.dropout_args = _dropout_args(dropout)
        num_replicas, _, width = dense.shape
        num_rows = sparse.shape[0]
        out = _empty(num_replicas, num_rows, width)
        kernel = sparse_kernels.dropped_product(width)
        taped(for_each_chunk, kernel, num_rows, sparse.csr, _array(dense), out.numpy(), ctx.dropout_args)
        return out

    @staticmethod
    def backward(ctx: Any, out_grad: Tensor) -> tuple[Tensor | None, ...]:
        num_replicas, _, width = out_grad.shape
        dense_grad = _empty(num_replicas, ctx.sparse.shape[1], width)
        kernel = sparse_kernels.dropped_product_backward(width)
        taped(kernel, ctx.sparse.csr, _array(out_grad), dense_grad.numpy(), ctx.dropout_args)
        return None, dense_grad, None


class Attend(Function):
    """This computes `ops.attend`."""

    @staticmethod
    def forward(
        ctx: Any, edges: SparseRows, h: Tensor, attention: Tensor, slope: float, dropout: Dropout | None
    ) -> Tensor:
        num_replicas, _, width = h.shape
        heads = attention.shape[3]
        num_targets, num_sources = edges.shape
        out = _empty(num_replicas, num_targets, width)
        source_scores = np.empty((num_replicas, num_sources, heads), np.float32)
        target_stats = np.empty((num_replicas, num_targets, 3 * heads), np.float32)
        saved = (source_scores, target_stats)
        ctx.edges = edges
        ctx.options = (float(slope), dropout is not None, _dropout_args(dropout), saved)
        ctx.save_for_backward(h, attention, out)

        kernel = attention_kernels.forward(width, heads)
        arguments = (edges.csr, *ctx.options, *_arrays((h, attention, out)))
        if is_one_chunk(num_targets):  # in one call, scoring a replica's rows brings them into the cache for its sums
            taped(kernel, (0, num_targets), (0, num_sources), *arguments)
        else:  # every source must be scored before any thread starts on the targets
            taped(for_each_chunk, partial(kernel, EMPTY_CHUNK), num_sources, *arguments)
            taped(for_each_chunk, kernel, num_targets, EMPTY_CHUNK, *arguments)
        return out

    @staticmethod
    def backward(ctx: Any, out_grad: Tensor) -> tuple[Tensor | None, ...]:
        h, attention, out = ctx.saved_tensors
        h_grad = _empty(*h.shape)
        attention_grad = _empty(*attention.shape)
        kernel = attention_kernels.backward(h.shape[2], attention.shape[3])
        arrays = _arrays((h, attention, out, out_grad, h_grad, attention_grad))
        taped(kernel, ctx.edges.by_column, *ctx.options, *arrays)
        return None, h_grad, attention_grad, None, None


class BatchNorm(Function):
    """This computes `ops.batch_norm`."""

    @staticmethod
    def forward(
        ctx: Any,
        z: Tensor,
        scale: Tensor,
        shift: Tensor,
        running: tuple[Tensor, Tensor],
        training: bool,
        activation: str,
        onto: Tensor | None,
    ) -> Tensor:
        ctx.save_for_backward(z, scale, shift)
        ctx.activation_code = ACTIVATION_CODES[activation]
        ctx.training = training
        ctx.has_residual = onto is not None
        out = _empty(*z.shape)
        residual = z[:, :0] if onto is None else onto
        kernel = norm_kernels.forward(z.shape[2], ctx.activation_code)
        ctx.stats = taped(kernel, *_arrays((z, residual, scale, shift)), _arrays(running), training, out.numpy())
        return out

    @staticmethod
    def backward(ctx: Any, out_grad: Tensor) -> tuple[Tensor | None, ...]:
        z_grad = _empty(*out_grad.shape)
        kernel = norm_kernels.backward(out_grad.shape[2], ctx.activation_code)
        arguments = (*_arrays(ctx.saved_tensors), ctx.stats, ctx.training, _array(out_grad), z_grad.numpy())
        scale_grad, shift_grad = map(torch.from_numpy, taped(kernel, *arguments))
        onto_grad = out_grad if ctx.has_residual else None
        return z_grad, scale_grad, shift_grad, None, None, None, onto_grad


class _NoGradContext:
    """This stands in for autograd's `ctx` when no gradient is wanted."""

    def save_for_backward(self, *tensors: Tensor) -> None:
        pass


def _as_op(function: type[Function]) -> Callable[..., Any]:
    """Return `function.apply`, with a short cut for evaluation: `apply` costs as much as a small kernel."""

    def op(*inputs: Any) -> Any:
        if torch.is_grad_enabled():
            return function.apply(*inputs)
        return function.forward(_NoGradContext(), *inputs)

    return op


dense_products = _as_op(DenseProducts)
sparse_product = _as_op(SparseProduct)
dropped_sparse_product = _as_op(DroppedSparseProduct)
attend = _as_op(Attend)
batch_norm = _as_op(BatchNorm)


def adam_step(adam: Adam, grads: list[Tensor]) -> None:
    """Update each weight with one call of the kernel."""
    steps = adam.step.view(1).numpy()  # an array, so that a replay reads the current step
    for state, grad in zip(adam.flat_arrays, grads, strict=True):
        taped(adam_update, *state, grad.numpy().ravel(), steps, float(adam.lr), float(adam.weight_decay))


def native_view(tensor: Tensor) -> np.ndarray:
    """Return the tensor's memory as a NumPy array."""
    return tensor.detach().numpy()


def copy_replicas(targets: list[np.ndarray], sources: list[np.ndarray], chosen: np.ndarray) -> None:
    """Copy the chosen replicas one by one, since a mask would make a temporary copy of them."""
    for replica in chosen.nonzero()[0].tolist():
        for target, source in zip(targets, sources, strict=True):
            target[replica] = source[replica]


def _dropout_args(dropout: Dropout | None) -> DropoutArgs:
    if dropout is None:
        return NO_DROPOUT
    return dropout.keys.numpy(), dropout.offset, dropout.threshold, dropout.scale


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.contiguous().numpy()


def _arrays(tensors: Iterable[Tensor]) -> tuple[np.ndarray, ...]:
    return tuple(map(_array, tensors))


def _empty(*shape: int) -> Tensor:
    """Return an uninitialised float32 tensor that starts on a cache line."""
    size = math.prod(shape)
    if size < HUGE_FLOATS:
        return torch.empty(shape, dtype=torch.float32)
    # Memory this large is new each time. NumPy asks for it in huge pages, so it faults far less often than torch's.
    padded = np.empty(size + CACHE_LINE_BYTES // FLOAT_BYTES, np.float32)
    start = (-padded.ctypes.data % CACHE_LINE_BYTES) // FLOAT_BYTES
    return torch.from_numpy(padded[start : start + size].reshape(shape))
