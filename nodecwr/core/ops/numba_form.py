"""The ops on the CPU: Numba kernels under torch's autograd."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd import Function

from nodecwr.core.ops import attention_kernels, dense_kernels, sparse_kernels
from nodecwr.core.ops.compile import Mask
from nodecwr.core.ops.dropout import Dropout
from nodecwr.core.ops.sparse import SparseRows

HUGE = 2**23  # floats
KEEP_ALL: Mask = (np.zeros(1, np.int32), 0, 1.0)


def _mask(dropout: Dropout | None) -> Mask:
    return (dropout.keys.numpy(), dropout.threshold, dropout.scale) if dropout else KEEP_ALL


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.contiguous().numpy()


def _empty(*shape: int) -> Tensor:
    if (size := math.prod(shape)) < HUGE:
        return torch.empty(shape, dtype=torch.float32)
    # Memory this large is new each time. NumPy asks for it in huge pages, so it faults far less often.
    spare = np.empty(size + 16, np.float32)
    return torch.from_numpy(spare[-spare.ctypes.data % 64 // 4 :][:size].reshape(shape))


class DenseProduct(Function):
    @staticmethod
    def forward(
        context: Any, x: Tensor, weight: Tensor, nodes: Tensor, activation: str, dropout: Dropout | None
    ) -> Tensor:
        context.save_for_backward(x, weight)
        context.options = nodes.numpy(), dense_kernels.ACTIVATIONS[activation], bool(dropout), _mask(dropout)
        replicas, _, width = weight.shape
        out = _empty(replicas, x.shape[1], width)
        dense_kernels.forward(width)(_array(x), _array(weight), *context.options, out.numpy())
        return out

    @staticmethod
    def backward(context: Any, out_grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = context.saved_tensors
        replicas, inputs, width = weight.shape
        arrays, x_grad, weight_grad = (_array(x), _array(out_grad)), None, _empty(replicas, inputs, width)
        dense_kernels.weight_backward(width)(*arrays, *context.options, weight_grad.numpy())
        if context.needs_input_grad[0]:
            x_grad = _empty(*x.shape)
            dense_kernels.input_backward(inputs)(*arrays, _array(weight.mT), *context.options, x_grad.numpy())
        return x_grad, weight_grad, None, None, None


class SparseProduct(Function):
    @staticmethod
    def forward(context: Any, sparse: SparseRows, dense: Tensor, dropout: Dropout | None) -> Tensor:
        context.inputs = sparse, dropout
        replicas, _, width = dense.shape
        out = _empty(replicas, sparse.shape[0], width)
        sparse_kernels.forward(width, bool(dropout))(sparse.csr, _array(dense), _mask(dropout), out.numpy())
        return out

    @staticmethod
    def backward(context: Any, out_grad: Tensor) -> tuple[Tensor | None, ...]:
        sparse, dropout = context.inputs
        replicas, _, width = out_grad.shape
        grad = _empty(replicas, sparse.shape[1], width)
        sparse_kernels.backward(width, bool(dropout))(sparse.csr, _array(out_grad), _mask(dropout), grad.numpy())
        return None, grad, None


class Attend(Function):
    @staticmethod
    def forward(
        context: Any, edges: SparseRows, h: Tensor, attention: Tensor, slope: float, dropout: Dropout | None
    ) -> Tensor:
        (replicas, _, width), heads, (targets, sources) = h.shape, attention.shape[3], edges.shape
        out = _empty(replicas, targets, width)
        saved = np.empty((replicas, sources, heads), np.float32), np.empty((replicas, targets, 3 * heads), np.float32)
        context.form = width, heads, bool(dropout)
        context.arguments = edges.csr, _array(h), _array(attention), float(slope), _mask(dropout), saved
        context.save_for_backward(out)
        attention_kernels.forward(*context.form)(*context.arguments, out.numpy())
        return out

    @staticmethod
    def backward(context: Any, out_grad: Tensor) -> tuple[Tensor | None, ...]:
        h_grad, attention_grad = (_empty(*array.shape) for array in context.arguments[1:3])
        tensors = *context.saved_tensors, out_grad, h_grad, attention_grad
        attention_kernels.backward(*context.form)(*context.arguments, *map(_array, tensors))
        return None, h_grad, attention_grad, None, None


class Unrecorded:
    """Stands in for autograd's context when no gradient is wanted."""

    def save_for_backward(self, *tensors: Tensor) -> None:
        pass


def _op(function: type[Function]) -> Callable[..., Tensor]:
    """`Function.apply` costs as much as a small kernel, so evaluation passes go round it."""
    return lambda *inputs: (
        function.apply(*inputs) if torch.is_grad_enabled() else function.forward(Unrecorded(), *inputs)
    )


dense_product, sparse_product, attend = _op(DenseProduct), _op(SparseProduct), _op(Attend)


def copy_replicas(targets: list[Tensor], sources: list[Tensor], chosen: Tensor) -> None:
    if replicas := chosen.numpy().nonzero()[0].tolist():
        for target, source in zip(targets, sources, strict=True):
            into, values = target.numpy(), source.numpy()
            for replica in replicas:
                into[replica] = values[replica]
