"""The operations from which backbones are built. They are the only code that exists twice.

Each op checks its shapes here, and then runs in the form that suits its tensors: `numba_form` on the CPU, or
`triton_form` on a GPU. A form wraps its kernels in autograd functions. Tests hold both forms to plain torch.

Several networks, called replicas, train in one pass. So activations are (replicas, nodes, channels), and every weight
has the replica axis first.

| Subject | Modules |
|---|---|
| Shared by both forms | `sparse`, `dropout`, `adam`, `slicing` |
| The CPU's kernels | `dense_kernels`, `sparse_kernels`, `attention_kernels`, `norm_kernels`, run by `row_chunks` |
| What those are written with | `activations`, `vectors`, `vector_type`, and `core.compile` |
| Replaying an epoch on the CPU | `tape`, `torch_internals` |
| The GPU's kernels | `triton_kernels`, run by `triton_launch` |
"""

from collections.abc import Sequence
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from nodecwr.core.ops import numba_form, triton_form
from nodecwr.core.ops.adam import Adam
from nodecwr.core.ops.dropout import Dropout
from nodecwr.core.ops.sparse import SparseRows
from nodecwr.findings import Finding

NativeArray = Any  # a NumPy array on the CPU and a tensor on a GPU, which have no type in common


def project(
    x: Tensor | SparseRows,
    weight: Tensor,
    nodes: Tensor | None = None,
    dropout: Dropout | None = None,
    activation: str = "none",
) -> Tensor:
    """Return dropout(activation(x)) @ weight, which is (replicas, nodes, outputs).

    Args:
        x: Dense (1 or replicas, nodes, inputs), or sparse (nodes, inputs). A sparse `x` takes no activation.
        weight: (replicas, inputs, outputs).
        nodes: Each row's number in the whole graph, which fixes its dropout mask. Entries past the last row are
            ignored.
        dropout: The dropout to apply to the input, if any.
        activation: "none", "relu" or "elu".
    """
    return _project(x, (weight,), (x.shape[-2],), nodes, dropout, activation)[0]


def project_each(
    x: Tensor | SparseRows,
    weights: Sequence[Tensor],
    rows: tuple[int, ...],
    nodes: Tensor | None = None,
    dropout: Dropout | None = None,
    activation: str = "none",
) -> Sequence[Tensor]:
    """Return `project` for each of several weights of one shape, with one dropout mask and in one pass over `x`.

    `rows` says how many leading rows of `x` each weight is applied to. The first weight must take them all.
    """
    _check(len({weight.shape for weight in weights}), 1, "weights of {given} shapes meet a need for {needed}")
    num_rows = x.shape[-2]
    _check((rows[0], max(rows)), (num_rows, num_rows), "the first and the most rows are {given}, and x has {needed}")
    return _project(x, weights, rows, nodes, dropout, activation)


def _project(
    x: Tensor | SparseRows,
    weights: Sequence[Tensor],
    rows: tuple[int, ...],
    nodes: Tensor | None,
    dropout: Dropout | None,
    activation: str,
) -> Sequence[Tensor]:
    _check(x.shape[-1], weights[0].shape[1], "{given} features meet weights for {needed}")
    if isinstance(x, SparseRows):  # this is the same product as a propagation, from features to nodes
        return [propagate(x.head(num_rows), weight, dropout) for num_rows, weight in zip(rows, weights, strict=True)]
    if nodes is None:
        nodes = torch.arange(x.shape[1], device=x.device)
    return _form(weights[0]).dense_products(x, nodes, activation, dropout, rows, *weights)


def propagate(edges: SparseRows, h: Tensor, dropout: Dropout | None = None, onto: Tensor | None = None) -> Tensor:
    """Return onto + dropout(edges) @ h: the weighted sum of each target's neighbours, as (replicas, targets, channels).

    Args:
        edges: The weights of the edges, (targets, sources).
        h: (replicas, sources, channels).
        dropout: The dropout to apply to the edges, if any.
        onto: A term for each target (replicas, targets, channels), or a bias (replicas, 1, channels).
    """
    _check(edges.shape[1], h.shape[1], "edges from {given} nodes meet {needed} rows")
    h = edges.messages(h)
    if onto is not None:
        num_rows = 1 if onto.shape[1] == 1 else edges.shape[0]
        _check(tuple(onto.shape), (len(h), num_rows, h.shape[2]), "an addend of shape {given} meets sums of {needed}")
    if dropout is None:
        return _form(h).sparse_product(edges, h, onto)
    sums = _form(h).dropped_sparse_product(edges, h, dropout)
    return sums if onto is None else sums + onto


def attend(edges: SparseRows, h: Tensor, attention: Tensor, slope: float, dropout: Dropout | None = None) -> Tensor:
    """Return GAT's attention-weighted sum of each target's neighbours, as (replicas, targets, channels × heads).

    For each head, out_i = Σ_j dropout(α_ij) h_j, where α_ij = softmax_j(LeakyReLU(a_source · h_j + a_target · h_i)).

    Args:
        edges: (targets, sources). The targets are the first sources, and each has a self-loop. Values are ignored.
        h: (replicas, sources, channels × heads). Unlike in PyG, the head is the innermost axis.
        attention: a_source and a_target, as (replicas, 2, channels, heads).
        slope: LeakyReLU's slope below zero.
        dropout: The dropout to apply to α, if any.
    """
    _check(edges.shape[1], h.shape[1], "edges from {given} nodes meet {needed} rows")
    _check(attention.numel(), 2 * h.shape[0] * h.shape[2], "{given} attention weights meet a need for {needed}")
    return _form(h).attend(edges, edges.messages(h), attention, slope, dropout)


def batch_norm(
    z: Tensor,
    scale: Tensor,
    shift: Tensor,
    running: tuple[Tensor, Tensor],
    training: bool,
    activation: str = "none",
    onto: Tensor | None = None,
) -> Tensor:
    """Return onto + activation(scale × (z − mean) / std + shift), with a `torch.nn.BatchNorm1d` for each replica.

    Args:
        z: (replicas, nodes, channels).
        scale: (replicas, 1, channels).
        shift: (replicas, 1, channels).
        running: The running means and variances, each (replicas, channels).
        training: Whether to use the statistics of `z`, and update `running` in place. Otherwise `running` is used.
        activation: "none", "relu" or "elu".
        onto: A residual, shaped as `z`.
    """
    _check(scale.numel(), z.shape[0] * z.shape[2], "{given} scales meet {needed} channels")
    return _form(z).batch_norm(z, scale, shift, running, training, activation, onto)


def adam_step(adam: Adam, grads: Sequence[Tensor]) -> None:
    """Update the weights and moments of `adam` in place, given a gradient for each weight."""
    adam.step.add_(1)
    _form(adam.step).adam_step(adam, [grad.contiguous() for grad in grads])


def native_view(tensor: Tensor) -> NativeArray:
    """Return the tensor's memory as the kind of array on which small operations cost least: NumPy's on the CPU."""
    return _form(tensor).native_view(tensor)


def copy_replicas(targets: list[NativeArray], sources: list[NativeArray], chosen: NativeArray) -> None:
    """Set target[chosen] = source[chosen] for each pair of native views, where `chosen` is a mask of replicas."""
    form = triton_form if isinstance(chosen, Tensor) else numba_form
    form.copy_replicas(targets, sources, chosen)


def _form(tensor: Tensor) -> ModuleType:
    return numba_form if tensor.is_cpu else triton_form


def _check(given: object, needed: object, template: str) -> None:
    """Stop a wrong shape here, because the kernels check no bounds."""
    if given != needed:
        raise ValueError(Finding("shape_mismatch", template, given=given, needed=needed))
