"""The ops on the CPU: Numba kernels under torch's autograd."""

import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd import Function

from nodecwr.core.ops import attention_kernels, dense_kernels, norm_kernels, sparse_kernels
from nodecwr.core.ops.adam import Adam, adam_update
from nodecwr.core.ops.compile import Mask
from nodecwr.core.ops.dropout import Dropout
from nodecwr.core.ops.spans import is_one_span, over_rows, summed_over_rows
from nodecwr.core.ops.sparse import SparseRows
from nodecwr.core.ops.tape import taped

Rows = tuple[int, ...]
HUGE = 2**23  # floats
NO_ROWS = (0, 0)
NOTHING = np.zeros((0, 0, 0), np.float32)
KEEP_ALL: Mask = (np.zeros(1, np.int32), 0, 1.0)


def _mask(dropout: Dropout | None) -> Mask:
    if not dropout:
        return KEEP_ALL
    return taped(np.add, dropout.keys.numpy(), dropout.offset), dropout.threshold, dropout.scale


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.contiguous().numpy()


def _arrays(tensors: Iterable[Tensor]) -> tuple[np.ndarray, ...]:
    return tuple(map(_array, tensors))


def _empty(*shape: int) -> Tensor:
    if (size := math.prod(shape)) < HUGE:
        return torch.empty(shape, dtype=torch.float32)
    # Memory this large is new each time. NumPy asks for it in huge pages, so it faults far less often.
    spare = np.empty(size + 16, np.float32)
    return torch.from_numpy(spare[-spare.ctypes.data % 64 // 4 :][:size].reshape(shape))


class DenseProducts(Function):
    @staticmethod
    def forward(
        context: Any, x: Tensor, nodes: Tensor, activation: str, dropout: Dropout | None, rows: Rows, *weights: Tensor
    ) -> tuple[Tensor, ...]:
        context.save_for_backward(x, *weights)
        context.options = nodes.numpy(), dense_kernels.ACTIVATIONS[activation], bool(dropout), _mask(dropout)
        replicas, _, width = weights[0].shape
        outs, kernel = tuple(_empty(replicas, own, width) for own in rows), dense_kernels.forward(width, len(weights))
        taped(over_rows, kernel, x.shape[1], _array(x), _arrays(weights), *context.options, _arrays(outs))
        return outs

    @staticmethod
    def backward(context: Any, *out_grads: Tensor) -> tuple[Tensor | None, ...]:
        (x, *weights), pulled = context.saved_tensors, context.needs_input_grad[0]
        (replicas, inputs, width), rows = weights[0].shape, x.shape[1]
        x_grad = _empty(replicas, rows if pulled else 0, inputs)
        kernel = dense_kernels.backward(width, len(weights), inputs if pulled else 0)
        arrays = _array(x), _arrays(weights), *context.options, _arrays(out_grads), x_grad.numpy()
        weight_grads = map(torch.from_numpy, taped(summed_over_rows, kernel, rows, *arrays))
        return x_grad if pulled else None, None, None, None, None, *weight_grads


class SparseProduct(Function):
    @staticmethod
    def forward(
        context: Any, sparse: SparseRows, dense: Tensor, dropout: Dropout | None, onto: Tensor | None
    ) -> Tensor:
        context.inputs = sparse, dropout
        return _sparse_product(sparse, dense, dropout, onto)

    @staticmethod
    def backward(context: Any, out_grad: Tensor) -> tuple[Tensor | None, ...]:
        sparse, dropout = context.inputs
        onto_grad = out_grad if context.needs_input_grad[3] else None  # autograd sums it, if one row served all
        if not dropout:
            return None, _sparse_product(sparse.transposed, out_grad, None, None), None, onto_grad
        replicas, _, width = out_grad.shape
        grad = _empty(replicas, sparse.shape[1], width)
        kernel = sparse_kernels.dropped_product(width, True)
        taped(kernel, (0, sparse.shape[0]), sparse.csr, _array(out_grad), grad.numpy(), _mask(dropout))
        return None, grad, None, onto_grad


def _sparse_product(sparse: SparseRows, dense: Tensor, dropout: Dropout | None, onto: Tensor | None) -> Tensor:
    (replicas, _, width), rows = dense.shape, sparse.shape[0]
    out = _empty(replicas, rows, width)
    arrays = sparse.csr, _array(dense), out.numpy()
    if dropout:
        taped(over_rows, sparse_kernels.dropped_product(width, False), rows, *arrays, _mask(dropout))
        return out if onto is None else out.add_(onto)
    taped(over_rows, sparse_kernels.product(width), rows, *arrays, NOTHING if onto is None else _array(onto))
    return out


class Attend(Function):
    @staticmethod
    def forward(
        context: Any, edges: SparseRows, h: Tensor, attention: Tensor, slope: float, dropout: Dropout | None
    ) -> Tensor:
        (replicas, _, width), heads, (targets, sources) = h.shape, attention.shape[3], edges.shape
        out = _empty(replicas, targets, width)
        saved = np.empty((replicas, sources, heads), np.float32), np.empty((replicas, targets, 3 * heads), np.float32)
        context.options = edges.csr, float(slope), bool(dropout), _mask(dropout), saved
        context.save_for_backward(h, attention, out)
        kernel, arguments = attention_kernels.forward(width, heads), (*context.options, *_arrays((h, attention, out)))
        if is_one_span(targets):  # scoring a replica's rows brings them into the cache for its sums
            taped(kernel, (0, targets), (0, sources), *arguments)
        else:
            taped(over_rows, partial(kernel, NO_ROWS), sources, *arguments)
            taped(over_rows, kernel, targets, NO_ROWS, *arguments)
        return out

    @staticmethod
    def backward(context: Any, out_grad: Tensor) -> tuple[Tensor | None, ...]:
        h, attention, out = context.saved_tensors
        h_grad, attention_grad = _empty(*h.shape), _empty(*attention.shape)
        arrays = _arrays((h, attention, out, out_grad, h_grad, attention_grad))
        taped(attention_kernels.backward(h.shape[2], attention.shape[3]), *context.options, *arrays)
        return None, h_grad, attention_grad, None, None


class BatchNorm(Function):
    @staticmethod
    def forward(
        context: Any,
        z: Tensor,
        scale: Tensor,
        shift: Tensor,
        running: tuple[Tensor, Tensor],
        training: bool,
        activation: str,
        onto: Tensor | None,
    ) -> Tensor:
        context.form, context.adds = (z.shape[2], dense_kernels.ACTIVATIONS[activation]), onto is not None
        context.training = training
        context.save_for_backward(z, scale, shift)
        out, arrays = _empty(*z.shape), map(_array, (z, z[:, :0] if onto is None else onto, scale, shift))
        context.used = taped(norm_kernels.forward(*context.form), *arrays, _arrays(running), training, out.numpy())
        return out

    @staticmethod
    def backward(context: Any, out_grad: Tensor) -> tuple[Tensor | None, ...]:
        z_grad, arrays = _empty(*out_grad.shape), map(_array, context.saved_tensors)
        kernel = norm_kernels.backward(*context.form)
        grads = taped(kernel, *arrays, context.used, context.training, _array(out_grad), z_grad.numpy())
        return z_grad, *map(torch.from_numpy, grads), None, None, None, out_grad if context.adds else None


class Unrecorded:
    """Stands in for autograd's context when no gradient is wanted."""

    def save_for_backward(self, *tensors: Tensor) -> None:
        pass


def _op(function: type[Function]) -> Callable[..., Any]:
    """`Function.apply` costs as much as a small kernel, so evaluation passes go round it."""
    return lambda *inputs: (
        function.apply(*inputs) if torch.is_grad_enabled() else function.forward(Unrecorded(), *inputs)
    )


dense_products, sparse_product, attend, batch_norm = map(_op, (DenseProducts, SparseProduct, Attend, BatchNorm))


def adam_step(adam: Adam, grads: list[Tensor]) -> None:
    settings = adam.step.view(1).numpy(), float(adam.lr), float(adam.weight_decay)
    for state, grad in zip(adam.arrays, grads, strict=True):
        taped(adam_update, *state, grad.numpy().ravel(), *settings)


def native_view(tensor: Tensor) -> np.ndarray:
    return tensor.detach().numpy()


def copy_replicas(targets: list[np.ndarray], sources: list[np.ndarray], chosen: np.ndarray) -> None:
    for replica in chosen.nonzero()[0].tolist():
        for target, source in zip(targets, sources, strict=True):
            target[replica] = source[replica]
