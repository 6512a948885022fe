"""This module holds the built-in losses. To add one, write its class and name it in `AnyLoss`.

Logits and prices are (replicas, outputs, nodes). In the formulas, p is the softmax and y is the candidate label.
"""

from typing import Literal

from pydantic import Field
from torch import Tensor

from nodecwr.core.base_loss import Loss
from nodecwr.core.plugin_loss import PluginLoss


class CrossEntropy(Loss):
    """The price is -log p_y."""

    kind: Literal["ce"] = "ce"

    def prices(self, logits: Tensor) -> Tensor:
        return -logits.log_softmax(1)


class SquaredError(Loss):
    """The price is Σ_k ([k = y] - p_k)², which equals 1 + Σ_k p_k² - 2 p_y."""

    kind: Literal["mse"] = "mse"

    def prices(self, logits: Tensor) -> Tensor:
        p = logits.softmax(1)
        return (1 + p.square().sum(1, keepdim=True)) - 2 * p


class AbsoluteError(Loss):
    """The price is Σ_k |[k = y] - p_k|, which equals 2 (1 - p_y)."""

    kind: Literal["mae"] = "mae"

    def prices(self, logits: Tensor) -> Tensor:
        return 2 * (1 - logits.softmax(1))


class Hinge(Loss):
    """The price is Σ_{k ≠ y} max(0, margin + p_k - p_y) (Weston and Watkins, 1999)."""

    kind: Literal["hinge"] = "hinge"
    margin: float = Field(1, gt=0)

    def prices(self, logits: Tensor) -> Tensor:
        p = logits.softmax(1)
        if self.margin >= 1:  # no term is clipped, so the sum over pairs collapses
            num_outputs = p.shape[1]
            return (num_outputs - 1) * self.margin + 1 - num_outputs * p
        terms = (self.margin + p[:, None] - p[:, :, None]).relu()  # (replicas, y, k, nodes)
        return terms.sum(2) - self.margin  # the term for k = y is the margin


class GeneralisedCrossEntropy(Loss):
    """The price is (1 - p_y^power) / power, which gives up on labels that look wrong (Zhang and Sabuncu, 2018)."""

    kind: Literal["gce"] = "gce"
    power: float = Field(0.7, gt=0, le=1)

    def prices(self, logits: Tensor) -> Tensor:
        p_to_the_power = (self.power * logits.log_softmax(1)).exp()
        return (1 - p_to_the_power) / self.power


AnyLoss = CrossEntropy | SquaredError | AbsoluteError | Hinge | GeneralisedCrossEntropy | PluginLoss
