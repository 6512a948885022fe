"""This module holds the built-in objectives. To add one, write its class and name it in `AnyObjective`.

Logits and label weights are (replicas, outputs, nodes). Labels and losses are (replicas, nodes).
"""

from typing import ClassVar, Literal

import torch
from pydantic import Field
from torch import Generator, Tensor
from torch.nn import Parameter, functional

from nodecwr.core.base_objective import Monitor, Objective
from nodecwr.core.ops import project
from nodecwr.core.ops.norm_kernels import EPSILON, MOMENTUM
from nodecwr.core.plugin_objective import PluginObjective
from nodecwr.core.types import Aim
from nodecwr.core.weights import Weights, bias, uniform

SELECTOR_WIDTH = 512  # as in the NodeCwR paper
ALIGNED_FLOATS = 16  # 64 bytes, the widest vector that BLAS loads


class Plain(Objective):
    """This objective is the mean loss."""

    kind: Literal["plain"] = "plain"


class Cost(Objective):
    """NodeCwR-Cost adds an output for rejecting, and minimises loss(y) + (1 - d) loss(reject) (Cao et al., 2022).

    The key `cost` is d, the cost of a rejection.
    """

    kind: Literal["cost"] = "cost"
    cost: float = Field(0.5, gt=0, le=1)
    extra_outputs: ClassVar[int] = 1

    def aim(self) -> Aim:
        return Aim(cost=self.cost)

    def label_weights(self, labels: Tensor, classes: int, smoothing: float) -> Tensor:
        reject_labels = torch.full_like(labels, classes)
        class_weights = super().label_weights(labels, classes, smoothing)
        reject_weights = super().label_weights(reject_labels, classes, smoothing)
        return class_weights + (1 - self.cost) * reject_weights

    def selection(
        self, logits: Tensor, weights: Weights, training: bool = False, hidden: Tensor | None = None
    ) -> Tensor:
        """Return the best class's lead over the reject output."""
        return logits[:, :-1].amax(1) - logits[:, -1]


class Coverage(Objective):
    """NodeCwR-Cov minimises α (mean(loss g) / φ + λ max(0, c - φ)²) + (1 - α) mean(loss), with φ = mean(g).

    The keys `coverage`, `penalty` and `mix` are c, λ and α. The selector g reads the logits through Linear, BatchNorm,
    ReLU, Linear and a sigmoid (Geifman and El-Yaniv, 2019).
    """

    kind: Literal["coverage"] = "coverage"
    coverage: float = Field(0.7, gt=0, le=1)
    penalty: float = Field(32, ge=0)
    mix: float = Field(0.5, gt=0, le=1)

    @property
    def default_monitor(self) -> Monitor:
        """Early stopping watches the bare loss, because the whole objective often stops training too soon."""
        return "loss"

    def aim(self) -> Aim:
        return Aim(coverage=self.coverage)

    def initial_weights(self, classes: int, generator: Generator) -> Weights:
        """Return the selector's weights, drawn as `torch.nn.Linear` draws them. BatchNorm would cancel a first bias."""
        return {
            "selector.weight1": uniform((classes, SELECTOR_WIDTH), classes**-0.5, generator),
            "selector.scale": Parameter(torch.ones(1, SELECTOR_WIDTH)),
            "selector.shift": bias(SELECTOR_WIDTH),
            "selector.mean": torch.zeros(1, SELECTOR_WIDTH),
            "selector.variance": torch.ones(1, SELECTOR_WIDTH),
            "selector.weight2": uniform((SELECTOR_WIDTH, 1), SELECTOR_WIDTH**-0.5, generator),
            "selector.bias2": uniform((1,), SELECTOR_WIDTH**-0.5, generator),
        }

    def value(self, losses: Tensor, logits: Tensor, weights: Weights, training: bool) -> Tensor:
        # torch's own sigmoid rounds by position in the tensor, which would tie a replica to its batch.
        g = functional.logsigmoid(self.selection(logits, weights, training)).exp()
        soft_coverage = g.mean(1)
        selective_risk = (losses * g).mean(1) / soft_coverage
        shortfall = (self.coverage - soft_coverage).relu()
        selective_loss = selective_risk + self.penalty * shortfall.square()
        return self.mix * selective_loss + (1 - self.mix) * losses.mean(1)

    def selection(
        self, logits: Tensor, weights: Weights, training: bool = False, hidden: Tensor | None = None
    ) -> Tensor:
        """Return the logit of g. BatchNorm is folded into the first Linear, which saves passes over its wide output."""
        weight = weights["selector.weight1"]
        mean = weights["selector.mean"]
        variance = weights["selector.variance"]
        if training:
            mean, variance = _batch_statistics(logits, weight, running_mean=mean, running_variance=variance)

        scale = weights["selector.scale"] * (variance + EPSILON).rsqrt()
        folded_weight = weight * scale
        folded_bias = weights["selector.shift"] - mean * scale
        weight_and_bias = torch.cat([folded_weight, folded_bias], 1)
        logits_and_ones = functional.pad(logits.mT, (0, 1), value=1)
        h = project(logits_and_ones, weight_and_bias)
        return project(h, weights["selector.weight2"], activation="relu")[..., 0] + weights["selector.bias2"]


def _batch_statistics(
    logits: Tensor, weight: Tensor, running_mean: Tensor, running_variance: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the mean and variance of logitsᵀ @ weight over the nodes, and update the running ones in place.

    The layer is linear, so both follow from the mean and covariance of the logits themselves.
    """
    num_nodes = logits.shape[2]
    mean_logits = logits.mean(2, keepdim=True)
    # BLAS rounds by memory alignment, so zeros are added until every replica's rows are aligned alike.
    centred = functional.pad(logits - mean_logits, (0, -num_nodes % ALIGNED_FLOATS))
    mean = (mean_logits * weight).sum(1, keepdim=True)
    covariance = centred @ centred.mT / num_nodes
    variance = (covariance @ weight * weight).sum(1, keepdim=True).relu()

    unbiased_variance = variance.detach() * num_nodes / max(num_nodes - 1, 1)
    running_mean.lerp_(mean.detach(), MOMENTUM)
    running_variance.lerp_(unbiased_variance, MOMENTUM)
    return mean, variance


AnyObjective = Plain | Cost | Coverage | PluginObjective
