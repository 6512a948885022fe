"""Adam's state and its CPU kernel. `torch.optim` takes a second to import, and cannot drop replicas."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy import float32, ndarray
from torch import Tensor

from nodecwr.core.ops.compile import kernel

BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8


@dataclass(frozen=True)
class Adam:
    """What a step changes in place. Weight decay is added to the gradient, as in `torch.optim.Adam`."""

    weights: list[Tensor]
    momenta: list[Tensor]
    variances: list[Tensor]
    step: Tensor
    lr: float
    weight_decay: float

    @cached_property
    def arrays(self) -> list[list[ndarray]]:
        """Flat views of each weight and its moments."""
        states = zip(self.weights, self.momenta, self.variances, strict=True)
        return [[tensor.detach().view(-1).numpy() for tensor in state] for state in states]


@kernel
def adam_update(
    weight: ndarray, momentum: ndarray, variance: ndarray, grad: ndarray, steps: ndarray, lr: float, decay: float
) -> None:
    # With both bias corrections moved into these constants, a weight costs one division.
    step = np.float64(steps[0])
    correction = np.sqrt(1 - BETA2**step)
    pace, floor = float32(lr * correction / (1 - BETA1**step)), float32(EPSILON * correction)
    for at in range(len(weight)):
        pull = grad[at] + float32(decay) * weight[at]
        mean = momentum[at] + float32(1 - BETA1) * (pull - momentum[at])
        square = float32(BETA2) * variance[at] + float32(1 - BETA2) * pull * pull
        weight[at] -= pace * mean / (np.sqrt(square) + floor)
        momentum[at], variance[at] = mean, square
