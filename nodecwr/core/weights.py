"""Weights are a dict of tensors. Those that are `Parameter`s are trained; the rest are running statistics."""

import math

import torch
from torch import Generator, Tensor
from torch.nn import Parameter

Weights = dict[str, Tensor]


def uniform(shape: tuple[int, ...], bound: float, generator: Generator) -> Parameter:
    return Parameter(torch.empty(shape).uniform_(-bound, bound, generator=generator))


def xavier(inputs: int, outputs: int, generator: Generator) -> Parameter:
    return uniform((inputs, outputs), xavier_bound(inputs, outputs), generator)


def xavier_bound(fan_in: int, fan_out: int) -> float:
    return math.sqrt(6 / (fan_in + fan_out))


def bias(outputs: int) -> Parameter:
    return Parameter(torch.zeros(1, outputs))


def two_layers(inputs: int, hidden: int, outputs: int, generator: Generator) -> Weights:
    return {
        "weight1": xavier(inputs, hidden, generator),
        "bias1": bias(hidden),
        "weight2": xavier(hidden, outputs, generator),
        "bias2": bias(outputs),
    }
