"""This module makes initial weights.

A network's weights are a dict of tensors. Those that are `Parameter`s are trained. The others are fixed values or
running statistics.
"""

import math
from itertools import pairwise

import torch
from torch import Generator, Tensor
from torch.nn import Parameter

Weights = dict[str, Tensor]


def uniform(shape: tuple[int, ...], bound: float, generator: Generator) -> Parameter:
    """Return a parameter that is drawn uniformly between -bound and bound."""
    return Parameter(torch.empty(shape).uniform_(-bound, bound, generator=generator))


def xavier(inputs: int, outputs: int, generator: Generator) -> Parameter:
    """Return a matrix (inputs, outputs) with Xavier's uniform initialisation."""
    return uniform((inputs, outputs), xavier_bound(inputs, outputs), generator)


def xavier_bound(fan_in: int, fan_out: int) -> float:
    """Return the bound of Xavier's uniform initialisation (Glorot and Bengio, 2010)."""
    return math.sqrt(6 / (fan_in + fan_out))


def bias(outputs: int) -> Parameter:
    """Return a bias of zeros. Its shape (1, outputs) broadcasts over nodes."""
    return Parameter(torch.zeros(1, outputs))


def linear_layers(sizes: list[int], generator: Generator) -> Weights:
    """Return `weight1`, `bias1`, `weight2` and so on, for a linear layer from each size to the next."""
    weights: Weights = {}
    for number, (inputs, outputs) in enumerate(pairwise(sizes), start=1):
        weights[f"weight{number}"] = xavier(inputs, outputs, generator)
        weights[f"bias{number}"] = bias(outputs)
    return weights
