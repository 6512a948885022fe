"""torch's fused Adam, called directly: `torch.optim` takes a second to import and cannot drop replicas."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor

from nodecwr.core.config import TrainConfig
from nodecwr.core.weights import Weights

DEFAULTS = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "amsgrad": False, "maximize": False}
LANES = 16


def adam(
    weights: Weights, momenta: Weights, variances: Weights, step: Tensor, config: TrainConfig
) -> Callable[[Iterable[Tensor]], None]:
    """A function that takes the gradients of the weights named in `momenta`, and updates everything in place."""
    values, first, second = (_aligned(own[name].detach() for name in momenta) for own in (weights, momenta, variances))
    steps, options = [step] * len(values), {"lr": config.lr, "weight_decay": config.weight_decay, **DEFAULTS}

    def update(grads: Iterable[Tensor]) -> None:
        step.add_(1)
        torch._fused_adam_(values, _aligned(map(Tensor.contiguous, grads)), first, second, [], steps, **options)  # type: ignore

    return update


def _aligned(tensors: Iterable[Tensor]) -> list[Tensor]:
    """The kernel rounds a tensor's ragged end differently, so ragged replicas go in one by one."""
    parts: list[Tensor] = []
    for tensor in tensors:
        parts += tensor.unbind() if tensor.shape[1:].numel() % LANES else [tensor]
    return parts
