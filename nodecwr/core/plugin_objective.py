"""This module runs a user's class as an objective: `objective=module:Class`."""

from dataclasses import dataclass
from inspect import signature
from itertools import compress
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.nn import Module

from nodecwr.core.base_objective import Monitor, Objective, ObjectiveState
from nodecwr.core.plugin_part import Plugin
from nodecwr.core.plugins import describe_result, isolated_globals, load_plugin, reseed
from nodecwr.core.types import Aim
from nodecwr.core.untrained_parameters import ParameterGuard, untrained_parameter_error
from nodecwr.core.weights import Weights
from nodecwr.errors import InputError

OPTIONAL_ARGUMENTS = {"epoch", "losses"}  # what `loss` may name, besides the logits and labels
PARAMETER_ADVICE = "An objective can have no parameters: ask for extra_outputs instead, or put it in the backbone."

# An objective is tried on these made-up nodes. The last class has none, as may happen among validation nodes.
TRIAL_CLASSES = 3
TRIAL_LABELS = (0, 1, 0, 1, 1, 0, 0)


class PluginObjective(Plugin, Objective):
    """This objective is a user's class, with `loss(logits, labels)` and perhaps `extra_outputs` and `selection`."""

    role: ClassVar[str] = "objective"

    def new(self) -> Any:
        """Return a new instance of the user's class, built with this objective's keys."""
        with isolated_globals(seed=0):
            try:
                return self.with_keys(load_plugin(self.kind))()
            except (TypeError, ValueError) as error:
                template = "Cannot build {plugin}: {error}"
                raise InputError.of("plugin_not_built", template, plugin=self.kind, error=str(error)) from error

    def optional_arguments(self) -> set[str]:
        """Return those of `OPTIONAL_ARGUMENTS` that its `loss` method names."""
        return signature(self.new().loss).parameters.keys() & OPTIONAL_ARGUMENTS

    def check(self) -> None:
        super().check()
        instance = self.new()
        try:
            signature(instance.loss).bind("logits", "labels", **dict.fromkeys(self.optional_arguments()))
        except (AttributeError, TypeError) as error:
            raise InputError.of(
                "objective_lacks_loss",
                "{plugin} needs a method loss(logits, labels), which may also take epoch and losses: {error}.",
                plugin=self.kind,
                error=str(error),
            ) from None
        if isinstance(instance, Module):  # these can be seen before training, and any others are found during it
            for name, parameter in instance.named_parameters():
                if parameter.requires_grad:
                    raise untrained_parameter_error(self.kind, name, PARAMETER_ADVICE)
        extra_outputs = self.extra_outputs
        if type(extra_outputs) is not int or extra_outputs < 0:
            template = "{plugin}.extra_outputs should be 0 or more, not {value}."
            raise InputError.of("invalid_extra_outputs", template, plugin=self.kind, value=repr(extra_outputs))

    @property
    def extra_outputs(self) -> int:  # type: ignore[override]
        """This is the number of outputs that the user's class wants after the classes'."""
        return getattr(self.new(), "extra_outputs", 0)

    @property
    def default_monitor(self) -> Monitor:
        """Early stopping watches what it would if the objective were built in: its own value on validation nodes.

        Where that value cannot be compared between epochs, it watches the loss, as `plain` does. Extra outputs would
        distort that loss, so with them it watches the calibrated log-loss of the classes alone.

        Finding this out runs the user's code.
        """
        if self._is_same_function_in_every_epoch():
            return "objective"
        return "calibrated" if self.extra_outputs else "loss"

    def aim(self) -> Aim:
        keys = self.defaults() | self.to_part_keys()
        has_selection = hasattr(load_plugin(self.kind), "selection")
        return Aim(keys.get("cost"), keys.get("coverage"), ranks=has_selection)

    def selection(self, logits: Tensor, weights: Weights, training: bool = False) -> Tensor | None:
        """Return the scores of a new instance, since a model saves nothing of the one that trained it."""
        instance = self.new()
        if not hasattr(instance, "selection"):
            return None
        with isolated_globals(seed=0):
            scores = [instance.selection(_nodes_first(replica_logits)) for replica_logits in logits]
        shape = (logits.shape[2],)
        if not isinstance(scores[0], Tensor) or scores[0].shape != shape:
            raise InputError.of(
                "plugin_result_shape",
                "{plugin}.selection returned {result}; it must return a tensor with a score for each node, "
                "of shape {shape}.",
                plugin=self.kind,
                result=describe_result(scores[0]),
                shape=shape,
            )
        return torch.stack(scores).float()

    def training_state(self, train_labels: Tensor, val_labels: Tensor) -> "PluginObjectiveState":
        return PluginObjectiveState(self, train_labels, val_labels)

    def _is_same_function_in_every_epoch(self) -> bool:
        """Return whether `loss` takes no epoch, gives a number for any nodes, and leaves its instance as it was."""
        arguments = self.optional_arguments()
        if "epoch" in arguments:
            return False
        instance = self.new()
        num_outputs = TRIAL_CLASSES + self.extra_outputs
        with isolated_globals(seed=0), torch.inference_mode():
            labels = torch.tensor(TRIAL_LABELS, device="cpu")
            logits = torch.randn(len(labels), num_outputs, dtype=torch.float32, device="cpu")
            keywords = dict.fromkeys(arguments, logits.new_ones(len(labels)))  # at most `losses`
            try:
                state_before = repr(instance.__getstate__())
                value = instance.loss(logits, labels, **keywords)
                return bool(value.isfinite()) and repr(instance.__getstate__()) == state_before
            except Exception:  # it may be written for the training nodes alone, or need their gradients
                return False


@dataclass
class _Instance:
    """This pairs an instance of the user's class with the labels of the nodes that it is always called on."""

    plugin: Any
    labels: Tensor


class PluginObjectiveState(ObjectiveState):
    """This state gives each replica its own instance, which is called once an epoch and so may keep state.

    With `monitor=objective`, each replica has a second instance for its validation nodes.
    """

    objective: PluginObjective

    def __init__(self, objective: PluginObjective, train_labels: Tensor, val_labels: Tensor) -> None:
        super().__init__(objective)
        self._arguments = objective.optional_arguments()
        self._epoch = 0
        self._val_labels = val_labels
        self._training = self._new_instances(train_labels)
        self._validation: list[_Instance] = []  # made when first needed
        self._guards = [
            ParameterGuard(objective.kind, instance.plugin.loss, PARAMETER_ADVICE) for instance in self._training
        ]

    def training_value(self, losses: Tensor, logits: Tensor, weights: Weights, random_keys: Tensor) -> Tensor:
        self._epoch += 1
        values = self._call(self._training, losses, logits, seeds=random_keys.tolist())
        for guard, value in zip(self._guards, values, strict=True):
            guard.check(value, allowed=[losses, logits])
        if self._epoch == 1:
            self._check_selection_parameters(logits[0].detach())
        return torch.stack(values).float()

    def validation_value(self, losses: Tensor, logits: Tensor, weights: Weights) -> Tensor:
        if not self._validation:
            with torch.inference_mode(False):
                self._validation = self._new_instances(self._val_labels)
        # With the same seed in every epoch, a random objective does not pick its best epoch by luck.
        values = self._call(self._validation, losses, logits, seeds=[0] * len(logits))
        return torch.stack(values).float()

    def keep(self, running: Tensor) -> None:
        is_running = running.tolist()
        self._training = list(compress(self._training, is_running))
        self._validation = list(compress(self._validation, is_running))
        self._guards = list(compress(self._guards, is_running))
        self._val_labels = self._val_labels[running]

    def _new_instances(self, labels: Tensor) -> list[_Instance]:
        return [_Instance(self.objective.new(), replica_labels.long()) for replica_labels in labels]

    def _call(self, instances: list[_Instance], losses: Tensor, logits: Tensor, seeds: list[int]) -> list[Tensor]:
        """Return the value of each replica's instance."""
        values = []
        with isolated_globals(seed=0):
            for instance, replica_losses, replica_logits, seed in zip(instances, losses, logits, seeds, strict=True):
                available = {"epoch": self._epoch, "losses": replica_losses}
                keywords = {name: available[name] for name in self._arguments}
                reseed(seed)
                values.append(instance.plugin.loss(_nodes_first(replica_logits), instance.labels.clone(), **keywords))
        if not isinstance(values[0], Tensor) or values[0].dim():
            raise InputError.of(
                "plugin_result_shape",
                "{plugin}.loss returned {result}; it must return a tensor with one number, such as the nodes' mean.",
                plugin=self.objective.kind,
                result=describe_result(values[0]),
            )
        return values

    def _check_selection_parameters(self, logits: Tensor) -> None:
        """Refuse a parameter that only `selection` uses, which the gradient of `loss` would never reveal."""
        plugin = self.objective.new()
        if not hasattr(plugin, "selection"):
            return
        guard = ParameterGuard(self.objective.kind, plugin.selection, PARAMETER_ADVICE)
        with isolated_globals(seed=0):
            for _ in range(2):  # the guard needs two calls to tell a kept tensor from a temporary one
                scores = plugin.selection(_nodes_first(logits))
                if isinstance(scores, Tensor):
                    guard.check(scores, allowed=[])


def _nodes_first(logits: Tensor) -> Tensor:
    """Return one replica's logits as (nodes, outputs), in a copy that the user's code may change."""
    return logits.T.clone(memory_format=torch.contiguous_format)
