"""The only code that exists twice: in Numba for the CPU, and in Triton for a GPU.

Activations are (replicas, nodes, channels), and every weight has the replica axis first.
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

NativeArray = Any  # NumPy's on the CPU and torch's on a GPU, which share no type


def _form(tensor: Tensor) -> ModuleType:
    return numba_form if tensor.is_cpu else triton_form


def project(
    x: Tensor | SparseRows,
    weight: Tensor,
    nodes: Tensor | None = None,
    dropout: Dropout | None = None,
    activation: str = "none",
) -> Tensor:
    """dropout(activation(x)) @ weight.

    x: sparse (nodes, inputs), which takes no activation, or dense (1 or replicas, nodes, inputs).
    weight: (replicas, inputs, outputs). `nodes` begins with each row's number in the whole graph, for dropout.
    """
    return project_each(x, (weight,), (x.shape[-2],), nodes, dropout, activation)[0]


def project_each(
    x: Tensor | SparseRows,
    weights: Sequence[Tensor],
    rows: tuple[int, ...],
    nodes: Tensor | None = None,
    dropout: Dropout | None = None,
    activation: str = "none",
) -> Sequence[Tensor]:
    """`project` with weights of one shape, in one pass. The first takes all `rows` of x; others may take fewer."""
    _match(x.shape[-1], weights[0].shape[1], "{} features meet weights for {}")
    _match(len({weight.shape for weight in weights}), 1, "weights of {} shapes meet a need for {}")
    _match((rows[0], max(rows)), (x.shape[-2],) * 2, "the first and the most rows are {}, and x has {}")
    form = _form(weights[0])
    if isinstance(x, SparseRows):
        return [form.sparse_product(x.head(own), one, dropout, None) for own, one in zip(rows, weights, strict=True)]
    nodes = torch.arange(x.shape[1], device=x.device) if nodes is None else nodes
    return form.dense_products(x, nodes, activation, dropout, rows, *weights)


def propagate(edges: SparseRows, h: Tensor, dropout: Dropout | None = None, onto: Tensor | None = None) -> Tensor:
    """The weighted sum of each target's neighbours: edges (targets, sources) @ h (replicas, sources, channels).

    It is added to `onto`, which has a row for each target, or one for all.
    """
    _match(edges.shape[1], h.shape[1], "edges from {} nodes meet {} rows")
    if onto is not None:
        wanted = len(h), 1 if onto.shape[1] == 1 else edges.shape[0], h.shape[2]
        _match(tuple(onto.shape), wanted, "an addend of shape {} meets sums of {}")
    return _form(h).sparse_product(edges, h, dropout, onto)


def attend(edges: SparseRows, h: Tensor, attention: Tensor, slope: float, dropout: Dropout | None = None) -> Tensor:
    """For each head, Σ_j dropout(softmax_j(LeakyReLU(a_source · h_j + a_target · h_i))) h_j.

    edges: (targets, sources), where the targets are the first sources and each has a self-loop.
    h: (replicas, sources, channels × heads), the head innermost. attention: (replicas, 2, channels, heads).
    """
    _match(edges.shape[1], h.shape[1], "edges from {} nodes meet {} rows")
    _match(attention.numel(), 2 * h.shape[0] * h.shape[2], "{} attention weights meet a need for {}")
    return _form(h).attend(edges, h, attention, slope, dropout)


def batch_norm(
    z: Tensor,
    scale: Tensor,
    shift: Tensor,
    running: tuple[Tensor, Tensor],
    training: bool,
    activation: str = "none",
    onto: Tensor | None = None,
) -> Tensor:
    """onto + activation(scale × (z − mean) / deviation + shift), as `torch.nn.BatchNorm1d` for each replica.

    scale, shift: (replicas, 1, channels). running: the means and variances, (replicas, channels), which training moves.
    """
    _match(scale.numel(), z.shape[0] * z.shape[2], "{} scales meet {} channels")
    return _form(z).batch_norm(z, scale, shift, running, training, activation, onto)


def adam_step(adam: Adam, grads: Sequence[Tensor]) -> None:
    adam.step.add_(1)
    _form(adam.step).adam_step(adam, [grad.contiguous() for grad in grads])


def native_view(tensor: Tensor) -> NativeArray:
    """The same memory, as the kind of array on which small operations cost least: NumPy's on the CPU."""
    return _form(tensor).native_view(tensor)


def copy_replicas(targets: list[NativeArray], sources: list[NativeArray], chosen: NativeArray) -> None:
    """target[chosen] = source[chosen] for each pair of native views, given a boolean `chosen`."""
    (triton_form if isinstance(chosen, Tensor) else numba_form).copy_replicas(targets, sources, chosen)


def _match(given: object, needed: object, problem: str) -> None:
    if given != needed:  # the kernels check no bounds
        raise ValueError(problem.format(given, needed))
