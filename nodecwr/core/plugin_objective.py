"""This module runs a user's class as an objective: `objective=module:Class`. `objective_training` trains it."""

from collections.abc import Iterator
from functools import partial
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.nn.parameter import is_lazy

from nodecwr.core.base_objective import Monitor, Objective, ObjectiveSetup
from nodecwr.core.devices import CPU
from nodecwr.core.module_snapshot import move_to_device
from nodecwr.core.objective_instance import NODE_ARGUMENTS, ObjectiveInstance, load_instance
from nodecwr.core.objective_training import PluginObjectiveState, nodes_first
from nodecwr.core.plugin_part import Plugin
from nodecwr.core.plugins import isolated_globals, load_plugin
from nodecwr.core.types import Aim
from nodecwr.core.weights import Weights
from nodecwr.errors import InputError

# Before the data is read, an objective is built for the first of these numbers of classes that it accepts.
PROBE_CLASSES = (3, 2, 100)
# It is tried on these made-up nodes. Some class may have none, as may happen among validation nodes.
PROBE_LABELS = (0, 1, 0, 1, 1, 0, 0)


class PluginObjective(Plugin, Objective):
    """This objective is a user's class, with `loss(logits, labels)` and perhaps `extra_outputs` and `selection`."""

    role: ClassVar[str] = "objective"
    offered_arguments: ClassVar[tuple[str, ...]] = ("num_classes",)

    def new(self, num_classes: int = PROBE_CLASSES[0], seed: int = 0) -> Any:
        """Return a new instance of the user's class, built with this objective's keys. `seed` decides its draws."""
        offered = dict.fromkeys(self.accepted_offers(), num_classes)
        with isolated_globals(seed):
            try:
                return self.with_keys(load_plugin(self.kind))(**offered)
            except (TypeError, ValueError, AssertionError) as error:
                template = "Cannot build {plugin}: {error}"
                raise InputError.of("plugin_not_built", template, plugin=self.kind, error=str(error)) from error

    def optional_arguments(self) -> list[str]:
        """Return the arguments that its `loss` method names, besides the logits and labels."""
        return self._probe_instance().loss_arguments

    def check(self) -> None:
        super().check()
        instance = self._probe_instance()
        instance.check_signatures()
        self._check_extra_outputs()

        other_parameters = {id(parameter) for parameter in self._probe_instance().parameters().values()}
        for name, parameter in instance.parameters().items():
            if parameter.requires_grad and id(parameter) in other_parameters:
                raise InputError.of(
                    "parameter_shared_by_seeds",
                    "All instances of {plugin} hold the same parameter {name}, so each seed would train the others'. "
                    "Make it in __init__.",
                    plugin=self.kind,
                    name=name,
                )

    @property
    def extra_outputs(self) -> int:  # type: ignore[override]
        """This is the number of outputs that the user's class wants after the classes'."""
        return getattr(self._probe_instance().plugin, "extra_outputs", 0)

    @property
    def reads_all_logits(self) -> bool:
        return "all_logits" in self.optional_arguments()

    @property
    def reads_hidden(self) -> bool:
        instance = self._probe_instance()
        return "hidden" in [*instance.loss_arguments, *instance.selection_arguments]

    @property
    def default_monitor(self) -> Monitor:
        """Early stopping watches what it would if the objective were built in: its own value on validation nodes.

        Where that value cannot be compared between epochs, or measures more than these nodes' logits, it watches the
        loss, as `plain` and `coverage` do. Extra outputs would distort that loss, so with them it watches the
        calibrated log-loss of the classes alone.

        Finding this out runs the user's code.
        """
        instance = self._probe_instance()
        has_parameters = any(parameter.requires_grad for parameter in instance.parameters().values())
        reads_more_than_logits = any(name in NODE_ARGUMENTS for name in instance.loss_arguments)
        if not has_parameters and not reads_more_than_logits and self.can_be_monitored(hidden_channels=0):
            return "objective"
        return "calibrated" if self.extra_outputs else "loss"

    def can_be_monitored(self, hidden_channels: int) -> bool:
        """Return whether `loss` takes no epoch, gives a number for any nodes, and leaves its instance as it was."""
        num_classes, instance = next(self._probe_instances())
        if "epoch" in instance.loss_arguments:
            return False
        if instance.module is not None:
            instance.module.eval()
        num_outputs = num_classes + self.extra_outputs
        with isolated_globals(seed=0), torch.inference_mode():
            try:
                if any(is_lazy(parameter) for parameter in instance.parameters().values()):
                    _loss_on_made_up_nodes(instance, num_outputs, hidden_channels)  # which gives them their shapes
                state_before = repr(instance.plugin.__getstate__())
                value = _loss_on_made_up_nodes(instance, num_outputs, hidden_channels)
                return bool(value.isfinite()) and repr(instance.plugin.__getstate__()) == state_before
            except Exception:  # it may be written for the training nodes alone, or need their gradients
                return False

    def aim(self) -> Aim:
        keys = self.defaults() | self.to_part_keys()
        has_selection = hasattr(load_plugin(self.kind), "selection")
        return Aim(keys.get("cost"), keys.get("coverage"), ranks=has_selection)

    def selection(
        self, logits: Tensor, weights: Weights, training: bool = False, hidden: Tensor | None = None
    ) -> Tensor | None:
        """Return the scores of each replica's saved torch module or, for a plain class, of a new instance."""
        if not self._probe_instance().has_selection:
            return None
        build = partial(self._build, logits.shape[1] - self.extra_outputs, CPU)
        scores = []
        for row in range(len(logits)):
            with torch.inference_mode(False):
                instance = load_instance(build, {name: weight[row] for name, weight in weights.items()})
                if instance.module is not None:
                    move_to_device(instance.module, logits.device)
            replica_hidden = None if hidden is None else nodes_first(hidden, row)
            scores.append(instance.selection(nodes_first(logits, row), replica_hidden))
        return torch.stack(scores).detach().float()

    def training_state(self, setup: ObjectiveSetup) -> PluginObjectiveState:
        return PluginObjectiveState(self, partial(self._build, setup.num_classes, setup.device), setup)

    def _build(self, num_classes: int, device: torch.device, seed: int) -> ObjectiveInstance:
        instance = ObjectiveInstance(self.kind, self.new(num_classes, seed))
        if instance.module is not None:
            move_to_device(instance.module, device)
        return instance

    def _probe_instance(self) -> ObjectiveInstance:
        _, instance = next(self._probe_instances())
        return instance

    def _probe_instances(self) -> Iterator[tuple[int, ObjectiveInstance]]:
        """Yield each of `PROBE_CLASSES` that the class accepts, with a new instance. Raise if it accepts none."""
        class_counts = PROBE_CLASSES if self.accepted_offers() else PROBE_CLASSES[:1]
        errors = []
        for num_classes in class_counts:
            try:
                plugin = self.new(num_classes)
            except InputError as error:
                errors.append(error)
            else:
                yield num_classes, ObjectiveInstance(self.kind, plugin)
        if len(errors) == len(class_counts):
            raise errors[0]

    def _check_extra_outputs(self) -> None:
        extra_outputs = self.extra_outputs
        if type(extra_outputs) is not int or extra_outputs < 0:
            template = "{plugin}.extra_outputs should be 0 or more, not {value}."
            raise InputError.of("invalid_extra_outputs", template, plugin=self.kind, value=repr(extra_outputs))
        for _, instance in self._probe_instances():
            if getattr(instance.plugin, "extra_outputs", 0) != extra_outputs:
                template = "{plugin}.extra_outputs may not depend on num_classes. Set it by a key, or read hidden."
                raise InputError.of("invalid_extra_outputs", template, plugin=self.kind)


def _loss_on_made_up_nodes(instance: ObjectiveInstance, num_outputs: int, hidden_channels: int) -> Tensor:
    labels = torch.tensor(PROBE_LABELS, device="cpu")
    nodes = torch.arange(len(labels), device="cpu")
    logits = torch.randn(len(labels), num_outputs, dtype=torch.float32, device="cpu")
    available = {
        "losses": logits.new_ones(len(labels)),
        "hidden": logits.new_ones(len(labels), hidden_channels),
        "nodes": nodes,
        "all_logits": logits.clone(),
        "edge_index": torch.stack([nodes, nodes.roll(1)]),
    }
    keywords = {name: available[name] for name in instance.loss_arguments}
    return instance.loss(logits, labels, keywords, training=False)
