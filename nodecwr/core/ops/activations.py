"""The activations that the CPU's kernels apply in passing, and their gradients, on vectors."""

from typing import Any

from nodecwr.core.compile import inlined
from nodecwr.core.ops.vectors import exp, if_positive

NO_ACTIVATION = 0
RELU = 1
ELU = 2
ACTIVATION_CODES = {"none": NO_ACTIVATION, "relu": RELU, "elu": ELU}


@inlined
def activate(x: Any, activation: int) -> Any:
    """Return the activation of the vector `x`."""
    if activation == RELU:
        return if_positive(x, x, 0)
    if activation == ELU:
        return if_positive(x, x, exp(x) - 1)
    return x


@inlined
def activation_backward(out_grad: Any, x: Any, activation: int) -> Any:
    """Return the gradient at `x`, given the gradient at `activate(x, activation)`."""
    if activation == RELU:
        return if_positive(x, out_grad, 0)
    if activation == ELU:
        return if_positive(x, out_grad, out_grad * exp(x))
    return out_grad


@inlined
def leaky_relu(x: Any, slope: float) -> Any:
    """Return `x` where it is positive, and slope × x elsewhere."""
    return if_positive(x, x, x * slope)
