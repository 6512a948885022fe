"""This module runs a user's function as a loss: `loss=module:function`."""

from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor

from nodecwr.core.base_loss import Loss, LossState
from nodecwr.core.plugin_part import Plugin
from nodecwr.core.plugins import describe_result, isolated_globals, load_plugin, reseed, tensors_agree
from nodecwr.core.untrained_parameters import ParameterGuard
from nodecwr.errors import InputError

PARAMETER_ADVICE = "A loss can have no parameters: put it in the backbone."

# A function that was found to keep state stays refused: once it is past a warm-up, a second fit would not tell.
_stateful_functions: list[Any] = []


class PluginLoss(Plugin, Loss):
    """This loss is a user's function from logits (nodes, outputs) to prices of the same shape."""

    role: ClassVar[str] = "loss"
    supplied_arguments: ClassVar[tuple[str, ...]] = ("logits",)

    def check(self) -> None:
        """Refuse the usual `loss(logits, labels)` with advice, since its labels would look like a missing key."""
        missing = self.missing_arguments()
        if missing:
            raise InputError.of(
                "loss_needs_argument",
                "Cannot call {plugin}(logits): it needs a value for loss.{name}. A loss takes no labels: "
                "from logits (nodes, outputs) it gives each node's price if each label were the true one, as in "
                "-logits.log_softmax(1).",
                plugin=self.kind,
                name=missing[0],
            )
        super().check()

    def prices(self, logits: Tensor) -> Tensor:
        return self.training_state().prices(logits, random_keys=torch.arange(len(logits)))

    def training_state(self) -> "PluginLossState":
        return PluginLossState(self)


class _Call(NamedTuple):
    logits: Tensor
    seed: int
    prices: Tensor


class PluginLossState(LossState):
    """This state calls the function on one replica's nodes at a time, so that no seed's result depends on another."""

    def __init__(self, loss: PluginLoss) -> None:
        super().__init__(loss)
        self._function = load_plugin(loss.kind)
        self._function_with_keys = loss.with_keys(self._function)
        self._guard = ParameterGuard(loss.kind, self._function, PARAMETER_ADVICE)
        self._first_call: _Call | None = None

    def prices(self, logits: Tensor, random_keys: Tensor) -> Tensor:
        prices_by_replica = []
        with isolated_globals(seed=0):
            for replica_logits, seed in zip(logits, random_keys.tolist(), strict=True):
                prices_by_replica.append(self._call(replica_logits.T, seed).T)
        prices = torch.stack(prices_by_replica)
        self._guard.check(prices, allowed=[logits])
        return prices

    def finish(self) -> None:
        """Repeat the first call, and refuse a loss whose prices have changed. Its state would pass between seeds."""
        first_call = self._first_call
        assert first_call is not None
        with isolated_globals(seed=0):
            prices = self._call(first_call.logits.requires_grad_(), first_call.seed)
        if not tensors_agree(first_call.prices, prices):
            _stateful_functions.append(self._function)
        if self._function in _stateful_functions:
            raise InputError.of(
                "loss_keeps_state",
                "{plugin} gave the same logits other prices at the end of training than at the start. "
                "All seeds share a loss, so it must keep no state between calls, such as a counter or an average.",
                plugin=self.loss.kind,
            )

    def _call(self, logits: Tensor, seed: int) -> Tensor:
        """Return the prices of one replica's logits (nodes, outputs). The function gets a copy, which it may change."""
        reseed(seed)
        prices = self._function_with_keys(logits.clone(memory_format=torch.contiguous_format))
        if not isinstance(prices, Tensor) or prices.shape != logits.shape:
            raise InputError.of(
                "plugin_result_shape",
                "{plugin} returned {result}; a loss gives a price per label: {shape}.",
                plugin=self.loss.kind,
                result=describe_result(prices),
                shape=tuple(logits.shape),
            )
        if self._first_call is None:
            self._first_call = _Call(logits.detach().clone(), seed, prices.detach().clone())
        return prices
