"""Adam's state, and its update on the CPU.

`torch.optim` is not used because it takes a second to import, and cannot drop the replicas that have stopped.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy import float32, ndarray
from torch import Tensor

from nodecwr.core.compile import kernel

# These are the defaults of `torch.optim.Adam`.
BETA1 = 0.9
BETA2 = 0.999
EPSILON = 1e-8


@dataclass(frozen=True)
class Adam:
    """The optimiser's state is the tensors that `ops.adam_step` changes in place, and its two settings.

    `momenta` and `variances` are the first and second moments of each weight's gradient, and `step` is a scalar that
    counts the updates. Weight decay is added to the gradient, as in `torch.optim.Adam`.
    """

    weights: list[Tensor]
    momenta: list[Tensor]
    variances: list[Tensor]
    step: Tensor
    lr: float
    weight_decay: float

    @cached_property
    def flat_arrays(self) -> list[list[ndarray]]:
        """For each weight, flat NumPy views of it and of its two moments."""
        states = zip(self.weights, self.momenta, self.variances, strict=True)
        return [[tensor.detach().view(-1).numpy() for tensor in state] for state in states]


@kernel
def adam_update(
    weight: ndarray, momentum: ndarray, variance: ndarray, grad: ndarray, steps: ndarray, lr: float, decay: float
) -> None:
    """Apply step number t = `steps[0]` to flat arrays, in place.

    g = grad + decay × w,   m ← β1 m + (1 − β1) g,   v ← β2 v + (1 − β2) g²
    w ← w − lr × (m / (1 − β1^t)) / (√(v / (1 − β2^t)) + ε)
    """
    # With both bias corrections moved into these constants, each weight costs one division.
    step = np.float64(steps[0])
    variance_correction = np.sqrt(1 - BETA2**step)
    step_size = float32(lr * variance_correction / (1 - BETA1**step))
    epsilon = float32(EPSILON * variance_correction)
    for i in range(len(weight)):
        decayed_grad = grad[i] + float32(decay) * weight[i]
        new_momentum = momentum[i] + float32(1 - BETA1) * (decayed_grad - momentum[i])
        new_variance = float32(BETA2) * variance[i] + float32(1 - BETA2) * decayed_grad * decayed_grad
        weight[i] -= step_size * new_momentum / (np.sqrt(new_variance) + epsilon)
        momentum[i] = new_momentum
        variance[i] = new_variance
