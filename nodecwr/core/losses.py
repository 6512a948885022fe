"""A loss gives the price of a prediction for each label that might be the true one.

Smoothing and the reject term are then only weights on those prices, the same for every loss. Logits
and prices are (replicas, outputs, nodes). To add a loss, write its class and name it in `AnyLoss`.
"""

from abc import abstractmethod
from typing import Any, ClassVar, Literal

import torch
from pydantic import Field
from torch import Tensor

from nodecwr.core.plugin_part import Plugin
from nodecwr.core.plugins import alike, load_plugin, reseed, set_apart
from nodecwr.core.settings import Part
from nodecwr.errors import InputError


class Loss(Part):
    @abstractmethod
    def prices(self, logits: Tensor) -> Tensor: ...

    def pricer(self) -> "Pricer":
        """What the training loop calls for one pass."""
        return Pricer(self)


class Pricer:
    """A loss in training."""

    def __init__(self, loss: Loss) -> None:
        self.loss = loss

    def prices(self, logits: Tensor, keys: Tensor) -> Tensor:
        """`keys` seeds each replica's epoch, for a loss that draws random numbers."""
        return self.loss.prices(logits)

    def finish(self) -> None:
        """Called when a replica stops."""


class CrossEntropy(Loss):
    """-log p_y."""

    kind: Literal["ce"] = "ce"

    def prices(self, logits: Tensor) -> Tensor:
        return -logits.log_softmax(1)


class SquaredError(Loss):
    """Σ_k ([k = y] - p_k)² = 1 - 2 p_y + Σ_k p_k²."""

    kind: Literal["mse"] = "mse"

    def prices(self, logits: Tensor) -> Tensor:
        p = logits.softmax(1)
        return (1 + p.square().sum(1, keepdim=True)) - 2 * p


class AbsoluteError(Loss):
    """Σ_k |[k = y] - p_k| = 2 (1 - p_y)."""

    kind: Literal["mae"] = "mae"

    def prices(self, logits: Tensor) -> Tensor:
        return 2 * (1 - logits.softmax(1))


class Hinge(Loss):
    """Σ_{k ≠ y} max(0, margin + p_k - p_y) (Weston and Watkins, 1999)."""

    kind: Literal["hinge"] = "hinge"
    margin: float = Field(1, gt=0)

    def prices(self, logits: Tensor) -> Tensor:
        p = logits.softmax(1)
        if self.margin >= 1:  # no term is clipped, so the sum over pairs collapses
            outputs = p.shape[1]
            return (outputs - 1) * self.margin + 1 - outputs * p
        return (self.margin + p[:, None] - p[:, :, None]).relu().sum(2) - self.margin


class GeneralisedCrossEntropy(Loss):
    """(1 - p_y^power) / power, which gives up on labels that look wrong (Zhang and Sabuncu, 2018)."""

    kind: Literal["gce"] = "gce"
    power: float = Field(0.7, gt=0, le=1)

    def prices(self, logits: Tensor) -> Tensor:
        return (1 - (self.power * logits.log_softmax(1)).exp()) / self.power


class PluginLoss(Plugin, Loss):
    """A user's function from logits (nodes, outputs) to prices of the same shape."""

    role: ClassVar[str] = "loss"
    given: ClassVar[tuple[str, ...]] = ("logits",)

    def check(self) -> None:
        """Refuse the usual `loss(logits, labels)` with advice, since its labels would look like a missing key."""
        if lacking := self.lacking():
            raise InputError(
                f"Cannot call {self.kind}(logits): it needs a value for loss.{lacking[0]}. A loss takes no labels: "
                "from logits (nodes, outputs) it gives each node's price if each label were the true one, as in "
                "-logits.log_softmax(1)."
            )
        super().check()

    def prices(self, logits: Tensor) -> Tensor:
        return self.pricer().prices(logits, torch.arange(len(logits)))

    def pricer(self) -> "PluginPricer":
        return PluginPricer(self)


class PluginPricer(Pricer):
    """Calls a user's function on one replica's nodes at a time, so that no seed's result depends on another."""

    # One that has counted past its warm-up would look steady at a second try.
    _found_stateful: ClassVar[list[Any]] = []

    def __init__(self, loss: PluginLoss) -> None:
        super().__init__(loss)
        self._function = load_plugin(loss.kind)
        self._with_keys = loss.with_keys(self._function)
        self._first_call: tuple[Tensor, int, Tensor] | None = None

    def prices(self, logits: Tensor, keys: Tensor) -> Tensor:
        with set_apart(seed=0):
            return torch.stack([self._call(own.T, key).T for own, key in zip(logits, keys.tolist(), strict=True)])

    def finish(self) -> None:
        """Make the first call again. State that a loss keeps would pass from each seed to the next."""
        assert self._first_call
        rows, key, prices = self._first_call
        with set_apart(seed=0):
            if not alike(prices, self._call(rows.requires_grad_(), key)):
                self._found_stateful.append(self._function)
        if self._function in self._found_stateful:
            raise InputError(
                f"{self.loss.kind} gave the same logits other prices at the end of training than at the start. "
                "All seeds share a loss, so it must keep no state between calls, such as a counter or an average."
            )

    def _call(self, rows: Tensor, key: int) -> Tensor:
        reseed(key)
        prices = self._with_keys(rows.clone(memory_format=torch.contiguous_format))
        if not isinstance(prices, Tensor) or prices.shape != rows.shape:
            got = f"shape {tuple(prices.shape)}" if isinstance(prices, Tensor) else type(prices).__name__
            raise InputError(f"{self.loss.kind} returned {got}; a loss gives a price per label: {tuple(rows.shape)}.")
        self._first_call = self._first_call or (rows.detach().clone(), key, prices.detach().clone())
        return prices


def calibrated_log_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Each replica's mean log-loss at the best of a few temperatures, from 1/4 to 4.

    Rules fit a temperature anyway, so growing overconfident is no reason to stop while the ranking improves.
    """
    scales = 2 ** (torch.arange(-4, 5, device=logits.device) / 2)
    log_p = (logits[:, :, None] * scales[:, None]).log_softmax(1)
    return -log_p.gather(1, labels[:, None, None].expand(-1, 1, len(scales), -1))[:, 0].mean(2).amax(1)


AnyLoss = CrossEntropy | SquaredError | AbsoluteError | Hinge | GeneralisedCrossEntropy | PluginLoss
