"""What training minimises. To add an objective, write its class and name it in `AnyObjective`.

Logits and label weights are (replicas, outputs, nodes).
"""

from inspect import signature
from itertools import compress
from typing import Any, ClassVar, Literal

import torch
from pydantic import Field
from torch import Generator, Tensor
from torch.nn import Module, Parameter, functional

from nodecwr.core.ops import project
from nodecwr.core.ops.norm_kernels import EPSILON, MOMENTUM
from nodecwr.core.plugin_part import Plugin
from nodecwr.core.plugins import load_plugin, reseed, set_apart
from nodecwr.core.settings import Part
from nodecwr.core.types import Aim
from nodecwr.core.weights import Weights, bias, uniform
from nodecwr.errors import InputError

Monitor = Literal["objective", "loss", "error", "calibrated"]
EXTRAS = {"epoch", "losses"}
SELECTOR_WIDTH = 512


def smoothed(labels: Tensor, outputs: int, smoothing: float) -> Tensor:
    """(1 - ε) one-hot + ε / outputs, from labels (replicas, nodes)."""
    one_hot = labels[:, None] == torch.arange(outputs, device=labels.device)[:, None]
    return (1 - smoothing) * one_hot + smoothing / outputs


class Objective(Part):
    """By default, the mean loss."""

    extra_outputs: ClassVar[int] = 0
    default_monitor: ClassVar[Monitor] = "objective"

    def aim(self) -> Aim:
        return Aim()

    def initial_weights(self, classes: int, generator: Generator) -> Weights:
        return {}

    def label_weights(self, labels: Tensor, classes: int, smoothing: float) -> Tensor:
        """How much each output's price counts towards a node's loss."""
        return smoothed(labels, classes + self.extra_outputs, smoothing)

    def value(self, losses: Tensor, logits: Tensor, weights: Weights, training: bool) -> Tensor:
        """One number per replica, from the nodes' losses (replicas, nodes)."""
        return losses.mean(1)

    def selection(self, logits: Tensor, weights: Weights, training: bool = False) -> Tensor | None:
        """The objective's own score for answering each node, on a logit scale, if it has one."""
        return None

    def valuer(self, labels: Tensor) -> "Valuer":
        """What the training loop calls for one pass, whose replicas have these training labels."""
        return Valuer(self)


class Valuer:
    """An objective in training."""

    def __init__(self, objective: Objective) -> None:
        self.objective = objective

    def value(self, losses: Tensor, logits: Tensor, weights: Weights, keys: Tensor) -> Tensor:
        """`keys` seeds each replica's epoch, for an objective that draws random numbers."""
        return self.objective.value(losses, logits, weights, training=True)

    def keep(self, running: Tensor) -> None:
        """Hears which replicas go on."""


class Plain(Objective):
    kind: Literal["plain"] = "plain"


class Cost(Objective):
    """NodeCwR-Cost: one more output, and loss(y) + (1 - d) loss(reject) (Cao et al., 2022)."""

    kind: Literal["cost"] = "cost"
    cost: float = Field(0.5, gt=0, le=1)
    extra_outputs: ClassVar[int] = 1

    def aim(self) -> Aim:
        return Aim(cost=self.cost)

    def label_weights(self, labels: Tensor, classes: int, smoothing: float) -> Tensor:
        reject = super().label_weights(torch.full_like(labels, classes), classes, smoothing)
        return super().label_weights(labels, classes, smoothing) + (1 - self.cost) * reject

    def selection(self, logits: Tensor, weights: Weights, training: bool = False) -> Tensor:
        return logits[:, :-1].amax(1) - logits[:, -1]


class Coverage(Objective):
    """NodeCwR-Cov: α (mean(loss g) / φ + λ max(0, c - φ)²) + (1 - α) mean(loss), with φ = mean(g).

    The selector g reads the logits through Linear, BatchNorm, ReLU, Linear and a sigmoid
    (Geifman and El-Yaniv, 2019).
    """

    kind: Literal["coverage"] = "coverage"
    coverage: float = Field(0.7, gt=0, le=1)
    penalty: float = Field(32, ge=0)
    mix: float = Field(0.5, gt=0, le=1)
    default_monitor: ClassVar[Monitor] = "loss"

    def aim(self) -> Aim:
        return Aim(coverage=self.coverage)

    def initial_weights(self, classes: int, generator: Generator) -> Weights:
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
        covered = g.mean(1)
        selective = (losses * g).mean(1) / covered + self.penalty * (self.coverage - covered).relu().square()
        return self.mix * selective + (1 - self.mix) * losses.mean(1)

    def selection(self, logits: Tensor, weights: Weights, training: bool = False) -> Tensor:
        weight, mean, variance = (weights[f"selector.{name}"] for name in ("weight1", "mean", "variance"))
        if training:
            mean, variance = _batch_statistics(logits, weight, mean, variance)
        scale = weights["selector.scale"] * (variance + EPSILON).rsqrt()
        normalised = torch.cat([weight * scale, weights["selector.shift"] - mean * scale], 1)
        hidden = project(functional.pad(logits.mT, (0, 1), value=1), normalised)  # the ones carry the shift
        return project(hidden, weights["selector.weight2"], activation="relu")[..., 0] + weights["selector.bias2"]


def _batch_statistics(
    logits: Tensor, weight: Tensor, running_mean: Tensor, running_variance: Tensor
) -> tuple[Tensor, Tensor]:
    """The mean and variance of logitsᵀ @ weight over nodes, which also update the running ones.

    The layer is linear, so they follow from the logits' own moments without a pass over its wide output.
    """
    nodes = logits.shape[2]
    centre = logits.mean(2, keepdim=True)
    # BLAS rounds by alignment, so all replicas get the same.
    centred = functional.pad(logits - centre, (0, -nodes % 16))
    mean = (centre * weight).sum(1, keepdim=True)
    variance = ((centred @ centred.mT / nodes) @ weight * weight).sum(1, keepdim=True).relu()
    running_mean.lerp_(mean.detach(), MOMENTUM)
    running_variance.lerp_(variance.detach() * nodes / max(nodes - 1, 1), MOMENTUM)
    return mean, variance


class PluginObjective(Plugin, Objective):
    """A user's class, with `loss(logits, labels)` and perhaps `extra_outputs` and `selection(logits)`."""

    role: ClassVar[str] = "objective"
    default_monitor: ClassVar[Monitor] = "calibrated"

    def new(self) -> Any:
        with set_apart(seed=0):
            try:
                return self.with_keys(load_plugin(self.kind))()
            except (TypeError, ValueError) as error:
                raise InputError(f"Cannot build {self.kind}: {error}") from error

    def asks_for(self) -> set[str]:
        """Which of `EXTRAS` its `loss` takes."""
        return signature(self.new().loss).parameters.keys() & EXTRAS

    def check(self) -> None:
        super().check()
        own = self.new()
        try:
            signature(own.loss).bind("logits", "labels", **dict.fromkeys(self.asks_for()))
        except (AttributeError, TypeError) as error:
            raise InputError(
                f"{self.kind} needs a method loss(logits, labels), which may also take epoch and losses: {error}."
            ) from None
        if isinstance(own, Module) and list(own.parameters()):
            raise InputError(f"{self.kind} has parameters, which nothing would train. Ask for extra_outputs instead.")
        if type(self.extra_outputs) is not int or self.extra_outputs < 0:
            raise InputError(f"{self.kind}.extra_outputs should be 0 or more, not {self.extra_outputs!r}.")

    @property
    def extra_outputs(self) -> int:  # type: ignore[override]
        return getattr(self.new(), "extra_outputs", 0)

    def aim(self) -> Aim:
        keys = self.defaults() | self.own_keys()
        return Aim(keys.get("cost"), keys.get("coverage"), ranks=hasattr(load_plugin(self.kind), "selection"))

    def selection(self, logits: Tensor, weights: Weights, training: bool = False) -> Tensor | None:
        """Asks a new instance, since a model saves nothing of the one that trained it."""
        if not hasattr(own := self.new(), "selection"):
            return None
        with set_apart(seed=0):
            scores = [own.selection(_rows(one)) for one in logits]
        return self.stacked("selection", scores, (logits.shape[2],))

    def valuer(self, labels: Tensor) -> "PluginValuer":
        return PluginValuer(self, labels)

    def stacked(self, method: str, results: list[Any], shape: tuple[int, ...]) -> Tensor:
        if not isinstance(first := results[0], Tensor) or first.shape != shape:
            got = f"shape {tuple(first.shape)}" if isinstance(first, Tensor) else type(first).__name__
            wanted = f"a score for each node, of shape {shape}" if shape else "one number, such as the nodes' mean"
            raise InputError(f"{self.kind}.{method} returned {got}; it must return a tensor with {wanted}.")
        return torch.stack(results).float()


class PluginValuer(Valuer):
    """Each replica has an instance of its own, which is called once an epoch and so may keep state."""

    objective: PluginObjective

    def __init__(self, objective: PluginObjective, labels: Tensor) -> None:
        super().__init__(objective)
        self._replicas = [(objective.new(), own.long()) for own in labels]
        self._asked, self._epoch = objective.asks_for(), 0

    def value(self, losses: Tensor, logits: Tensor, weights: Weights, keys: Tensor) -> Tensor:
        self._epoch += 1
        values = []
        with set_apart(seed=0):
            for (own, labels), own_losses, rows, key in zip(self._replicas, losses, logits, keys.tolist(), strict=True):
                reseed(key)
                extras = {"epoch": self._epoch, "losses": own_losses}
                values.append(own.loss(_rows(rows), labels.clone(), **{name: extras[name] for name in self._asked}))
        return self.objective.stacked("loss", values, ())

    def keep(self, running: Tensor) -> None:
        self._replicas = list(compress(self._replicas, running.tolist()))


def _rows(logits: Tensor) -> Tensor:
    """One replica's logits as (nodes, outputs), in a copy that a user's code may change."""
    return logits.T.clone(memory_format=torch.contiguous_format)


AnyObjective = Plain | Cost | Coverage | PluginObjective
