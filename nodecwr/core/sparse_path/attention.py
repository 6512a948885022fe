"""This module computes the two halves of PyG's `GATConv` on the CPU: the coefficients α, and the sums that they weight.

`ops.attend` does both at once, and so draws its own dropout. Here α is a tensor, in the order of PyG's edges, so
torch's dropout draws what it would in PyG.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy import float32, ndarray
from torch import Tensor
from torch.autograd.function import Function, once_differentiable

from nodecwr.core.compile import Kernel, kernel
from nodecwr.core.ops.activations import leaky_relu
from nodecwr.core.ops.vectors import add_to, exp, fold, if_positive, load, store

EdgeList = tuple[ndarray, ndarray]  # each edge's source and target, as uint32. Every node must be some edge's target.


class EdgeSoftmax(Function):
    """This computes α_ij = softmax_j(LeakyReLU(s_j + t_i)) as (edges, heads), from s and t as (nodes, 2, heads)."""

    @staticmethod
    def forward(ctx: Any, edges: EdgeList, scores: Tensor, slope: float) -> Tensor:
        ctx.arguments = (*edges, _array(scores), float32(slope))
        alpha = torch.from_numpy(_softmax_kernels(scores.shape[2]).forward(*ctx.arguments))
        ctx.save_for_backward(alpha)
        return alpha

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, alpha_grad: Tensor) -> tuple[Tensor | None, ...]:
        (alpha,) = ctx.saved_tensors
        scores_grad = _softmax_kernels(alpha.shape[1]).backward(*ctx.arguments, _array(alpha), _array(alpha_grad))
        return None, torch.from_numpy(scores_grad), None


class WeightedSum(Function):
    """This computes out_i = Σ_j α_ij h_j for each head, from α (edges, heads) and h (nodes, heads, channels)."""

    @staticmethod
    def forward(ctx: Any, edges: EdgeList, alpha: Tensor, h: Tensor) -> Tensor:
        ctx.edges = edges
        ctx.save_for_backward(alpha, h)
        return torch.from_numpy(_sum_kernels(*h.shape[1:]).weighted_sum(*edges, _array(alpha), _array(h)))

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, out_grad: Tensor) -> tuple[Tensor | None, ...]:
        alpha, h = ctx.saved_tensors
        sources, targets = ctx.edges
        kernels = _sum_kernels(*h.shape[1:])
        grad = _array(out_grad)
        alpha_grad = kernels.dot_products(sources, targets, _array(h), grad)
        h_grad = kernels.weighted_sum(targets, sources, _array(alpha), grad)  # along the reversed edges
        return None, torch.from_numpy(alpha_grad), torch.from_numpy(h_grad)


def _array(tensor: Tensor) -> ndarray:
    return tensor.detach().contiguous().numpy()


class _SoftmaxKernels(NamedTuple):
    forward: Kernel
    backward: Kernel


class _SumKernels(NamedTuple):
    weighted_sum: Kernel
    dot_products: Kernel


@cache
def _softmax_kernels(heads: int) -> _SoftmaxKernels:
    @kernel
    def edge_softmax(sources: ndarray, targets: ndarray, scores: ndarray, slope: float32) -> ndarray:
        """Return α. The largest logit at each target is subtracted first, so that no exponential overflows."""
        alpha = np.empty((len(sources), heads), float32)
        max_logits = np.full((len(scores), heads), -np.inf, float32)
        for edge in range(len(sources)):
            target_offset = targets[edge] * heads
            score = load(scores, 2 * sources[edge] * heads, heads) + load(scores, 2 * target_offset + heads, heads)
            logit = leaky_relu(score, slope)
            store(alpha, edge * heads, logit)
            max_logit = load(max_logits, target_offset, heads)
            store(max_logits, target_offset, if_positive(logit - max_logit, logit, max_logit))

        denominators = np.zeros((len(scores), heads), float32)
        for edge in range(len(sources)):
            target_offset = targets[edge] * heads
            numerator = exp(load(alpha, edge * heads, heads) - load(max_logits, target_offset, heads))
            store(alpha, edge * heads, numerator)
            add_to(denominators, target_offset, numerator)

        for edge in range(len(sources)):
            denominator = load(denominators, targets[edge] * heads, heads)
            store(alpha, edge * heads, load(alpha, edge * heads, heads) / denominator)
        return alpha

    @kernel
    def edge_softmax_backward(
        sources: ndarray, targets: ndarray, scores: ndarray, slope: float32, alpha: ndarray, grad: ndarray
    ) -> ndarray:
        """Return the gradient of `scores`. That of an edge's logit is α_ij (grad_ij − Σ_k α_ik grad_ik)."""
        mean_grads = np.zeros((len(scores), heads), float32)
        for edge in range(len(sources)):
            weighted_grad = load(alpha, edge * heads, heads) * load(grad, edge * heads, heads)
            add_to(mean_grads, targets[edge] * heads, weighted_grad)

        scores_grad = np.zeros((len(scores), 2, heads), float32)
        for edge in range(len(sources)):
            centred_grad = load(grad, edge * heads, heads) - load(mean_grads, targets[edge] * heads, heads)
            logit_grad = load(alpha, edge * heads, heads) * centred_grad
            source_offset = 2 * sources[edge] * heads
            target_offset = (2 * targets[edge] + 1) * heads
            score = load(scores, source_offset, heads) + load(scores, target_offset, heads)
            score_grad = if_positive(score, logit_grad, logit_grad * slope)
            add_to(scores_grad, source_offset, score_grad)
            add_to(scores_grad, target_offset, score_grad)
        return scores_grad

    return _SoftmaxKernels(edge_softmax, edge_softmax_backward)


@cache
def _sum_kernels(heads: int, channels: int) -> _SumKernels:
    @kernel
    def weighted_sum(sources: ndarray, targets: ndarray, alpha: ndarray, h: ndarray) -> ndarray:
        """Return the sum at each target of its sources' rows of h, weighted by α."""
        sums = np.zeros((len(h), heads, channels), float32)
        for edge in range(len(sources)):
            source = sources[edge]
            target = targets[edge]
            for head in range(heads):
                message = load(h, (source * heads + head) * channels, channels) * alpha[edge, head]
                add_to(sums, (target * heads + head) * channels, message)
        return sums

    @kernel
    def dot_products(sources: ndarray, targets: ndarray, h: ndarray, grad: ndarray) -> ndarray:
        """Return, for each edge and head, the dot product of its source's row of h and its target's row of grad."""
        products = np.empty((len(sources), heads), float32)
        for edge in range(len(sources)):
            source = sources[edge]
            target = targets[edge]
            for head in range(heads):
                source_row = load(h, (source * heads + head) * channels, channels)
                target_row = load(grad, (target * heads + head) * channels, channels)
                store(products, edge * heads + head, fold(source_row * target_row, 1))
        return products

    return _SumKernels(weighted_sum, dot_products)
