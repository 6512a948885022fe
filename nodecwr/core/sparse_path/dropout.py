"""This module draws the masks that torch's dropout would draw from the same generator, in less time."""

from functools import cache

import torch
from torch import Tensor
from torch.nn import functional

PROBE_DRAWS = 256  # two different streams agree on this many coin flips with probability 2^-256


def draw_kept(shape: torch.Size, rate: float) -> Tensor:
    """Return whether dropout keeps each value of a contiguous tensor of this shape."""
    if _bernoulli_compares_uniforms():
        return torch.rand(shape, dtype=torch.float64) < 1 - rate  # measured at a third of the time of `bernoulli_`
    return torch.empty(shape, dtype=torch.bool).bernoulli_(1 - rate)


def dropout(x: Tensor, rate: float, training: bool) -> Tensor:
    """Return `functional.dropout(x, rate, training)`."""
    is_usual = type(x) is Tensor and x.layout == torch.strided and x.dtype == torch.float32 and x.is_contiguous()
    if not (training and 0 < rate < 1 and is_usual):
        return functional.dropout(x, rate, training)
    return x * draw_kept(x.shape, rate).float().div_(1 - rate)


@cache
def _bernoulli_compares_uniforms() -> bool:
    """Return whether `bernoulli_` compares one uniform double with its probability. Some builds call MKL instead."""
    flips = torch.empty(PROBE_DRAWS, dtype=torch.bool).bernoulli_(0.5, generator=torch.Generator().manual_seed(0))
    uniforms = torch.rand(PROBE_DRAWS, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    return torch.equal(flips, uniforms < 0.5)
