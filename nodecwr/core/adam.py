"""torch's fused Adam, called directly: `torch.optim` takes a second to import and cannot drop replicas."""

from collections.abc import Iterable

import torch
from torch import Tensor

from nodecwr.core.config import TrainConfig

DEFAULTS = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "amsgrad": False, "maximize": False}
LANES = 16


@torch.no_grad()
def adam_step(
    weights: Iterable[Tensor],
    grads: Iterable[Tensor],
    momenta: Iterable[Tensor],
    variances: Iterable[Tensor],
    step: Tensor,
    config: TrainConfig,
) -> None:
    """Advance `step`, and update the weights and both moments in place."""
    lists = [_aligned(tensors) for tensors in (weights, map(Tensor.contiguous, grads), momenta, variances)]
    steps = [step.add_(1)] * len(lists[0])
    torch._fused_adam_(*lists, [], steps, lr=config.lr, weight_decay=config.weight_decay, **DEFAULTS)  # type: ignore


def _aligned(tensors: Iterable[Tensor]) -> list[Tensor]:
    """The kernel rounds a tensor's ragged end differently, so ragged replicas go in one by one."""
    return [
        part
        for tensor in tensors
        for part in (tensor.unbind() if tensor.numel() // tensor.shape[0] % LANES else [tensor])
    ]
