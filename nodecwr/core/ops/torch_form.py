"""The ops in plain torch: their specification, and the CUDA path. None of them waits for the device."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from nodecwr.core.ops.adam import BETA1, BETA2, EPSILON, Adam
from nodecwr.core.ops.dropout import Dropout
from nodecwr.core.ops.sparse import SparseRows

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "none": lambda x: x,
    "relu": functional.relu,
    "elu": functional.elu,
}


def dense_product(x: Tensor, weight: Tensor, nodes: Tensor, activation: str, dropout: Dropout | None) -> Tensor:
    x = ACTIVATIONS[activation](x)
    if dropout:
        width = x.shape[2]
        x = x * dropout.mask(nodes[: x.shape[1], None] * width + torch.arange(width, device=x.device))
    return x @ weight


def sparse_product(sparse: SparseRows, dense: Tensor, dropout: Dropout | None) -> Tensor:
    rows, columns, values, positions = sparse.coo
    if dropout:
        values = values * dropout.mask(positions)
    return _sum_by_row(dense.index_select(1, columns) * values[..., None], rows, sparse.shape[0])


def attend(edges: SparseRows, h: Tensor, attention: Tensor, slope: float, dropout: Dropout | None) -> Tensor:
    targets, sources, _, positions = edges.coo
    count, heads = edges.shape[0], attention.shape[3]
    h = h.unflatten(2, (-1, heads))
    as_source, as_target = (h[:, None] * attention[:, :, None]).sum(3).unbind(1)
    score = functional.leaky_relu(as_source.index_select(1, sources) + as_target.index_select(1, targets), slope)
    top = score.new_zeros(len(h), count, heads).scatter_reduce_(
        1, targets[:, None].expand_as(score), score.detach(), "amax", include_self=False
    )
    share = (score - top.index_select(1, targets)).exp()
    share = share / _sum_by_row(share, targets, count).index_select(1, targets)
    if dropout:
        share = share * dropout.mask(positions[:, None] * heads + torch.arange(heads, device=h.device))
    return _sum_by_row(h.index_select(1, sources) * share[:, :, None], targets, count).flatten(2)


@torch.no_grad()
def adam_step(adam: Adam, grads: list[Tensor]) -> None:
    tensors, steps = (adam.weights, grads, adam.momenta, adam.variances), [adam.step] * len(grads)
    settings = {"lr": adam.lr, "weight_decay": adam.weight_decay, "beta1": BETA1, "beta2": BETA2, "eps": EPSILON}
    torch._fused_adam_(*tensors, [], steps, **settings, amsgrad=False, maximize=False)  # type: ignore[call-overload]


def quick_view(tensor: Tensor) -> Tensor:
    return tensor.detach()


def copy_replicas(targets: list[Tensor], sources: list[Tensor], chosen: Tensor) -> None:
    for target, source in zip(targets, sources, strict=True):
        torch.where(chosen.view(-1, *[1] * (source.dim() - 1)), source, target, out=target)


def _sum_by_row(entries: Tensor, rows: Tensor, count: int) -> Tensor:
    return entries.new_zeros(len(entries), count, *entries.shape[2:]).index_add_(1, rows, entries)
