"""This module calls, saves and loads one instance of a user's objective.

Tensors here belong to one replica and have the nodes first, as the user's code takes them.
"""

from collections.abc import Callable, Mapping
from inspect import signature
from typing import Any

from torch import Tensor
from torch.nn import Module, Parameter

from nodecwr.core.module_snapshot import Snapshot
from nodecwr.core.module_weights import ATTRIBUTES, fill_module, seed_and_attributes, snapshot_to_weights
from nodecwr.core.plugins import describe_result, isolated_globals
from nodecwr.core.weights import Weights
from nodecwr.errors import InputError

NODE_ARGUMENTS = ("hidden", "nodes", "all_logits", "edge_index")
LOSS_ARGUMENTS = ("epoch", "losses", *NODE_ARGUMENTS)  # what `loss` may name, besides the logits and labels
WEIGHTS_PREFIX = "nodecwr.objective."  # it keeps the objective's weights apart from the backbone's


class ObjectiveInstance:
    """This wraps an instance of the user's class, and passes its methods the arguments that they name.

    Attributes:
        kind: The class's import path.
        plugin: The instance.
        module: The instance if it is a torch module, whose state is then trained and saved. Otherwise None.
        loss_arguments: Those of `LOSS_ARGUMENTS` that its `loss` names.
        selection_arguments: Those of `NODE_ARGUMENTS` that its `selection` names.
    """

    def __init__(self, kind: str, plugin: Any) -> None:
        self.kind = kind
        self.plugin = plugin
        self.module = plugin if isinstance(plugin, Module) else None
        self.has_selection = hasattr(plugin, "selection")
        self.loss_arguments = _named_by(getattr(plugin, "loss", None), LOSS_ARGUMENTS)
        self.selection_arguments = _named_by(getattr(plugin, "selection", None), NODE_ARGUMENTS)

    def parameters(self) -> dict[str, Parameter]:
        """Return its parameters by name. Only a torch module has any."""
        return {} if self.module is None else dict(self.module.named_parameters())

    def check_signatures(self) -> None:
        """Raise an `InputError` that names the argument if `loss` or `selection` asks for what cannot be given."""
        try:
            signature(self.plugin.loss).bind("logits", "labels", **dict.fromkeys(self.loss_arguments))
        except (AttributeError, TypeError) as error:
            raise InputError.of(
                "objective_lacks_loss",
                "{plugin} needs a method loss(logits, labels), which may also take {optional}: {error}.",
                plugin=self.kind,
                optional=", ".join(LOSS_ARGUMENTS),
                error=str(error),
            ) from None
        if not self.has_selection:
            return
        for name in self.selection_arguments:
            if name != "hidden":
                raise InputError.of(
                    "selection_reads_graph",
                    "{plugin}.selection cannot be given {name}, since it scores each node from its own logits and "
                    "hidden layer. A score that is named as rule.score may read edge_index.",
                    plugin=self.kind,
                    name=name,
                )
        try:
            signature(self.plugin.selection).bind("logits", **dict.fromkeys(self.selection_arguments))
        except TypeError as error:
            template = "{plugin}.selection must take logits, and may also take hidden: {error}."
            raise InputError.of("selection_signature", template, plugin=self.kind, error=str(error)) from None

    def loss(self, logits: Tensor, labels: Tensor, keywords: Mapping[str, Any], training: bool) -> Tensor:
        """Return the number to minimise. Call it inside `isolated_globals`."""
        if self.module is not None:
            self.module.train(training)
        value = self.plugin.loss(logits, labels, **keywords)
        if not isinstance(value, Tensor) or value.dim():
            raise InputError.of(
                "plugin_result_shape",
                "{plugin}.loss returned {result}; it must return a tensor with one number, such as the nodes' mean.",
                plugin=self.kind,
                result=describe_result(value),
            )
        return value

    def selection(self, logits: Tensor, hidden: Tensor | None) -> Tensor:
        """Return a score for each node, from logits (nodes, outputs) and the hidden layer (nodes, channels)."""
        if self.module is not None:
            self.module.eval()
        with isolated_globals(seed=0):
            scores = self.plugin.selection(logits, **dict.fromkeys(self.selection_arguments, hidden))
        shape = (len(logits),)
        if not isinstance(scores, Tensor) or scores.shape != shape:
            raise InputError.of(
                "plugin_result_shape",
                "{plugin}.selection returned {result}; it must return a tensor with a score for each node, "
                "of shape {shape}.",
                plugin=self.kind,
                result=describe_result(scores),
                shape=shape,
            )
        return scores


Build = Callable[[int], ObjectiveInstance]  # returns a new instance, whose `__init__` draws from the given seed


def save_instance(build: Build, seed: int, snapshot: Snapshot) -> Weights:
    """Return one replica's weights, from a snapshot of the torch module that `build(seed)` returned."""
    weights = snapshot_to_weights(snapshot, build(seed).plugin, seed)
    return {WEIGHTS_PREFIX + name: weight for name, weight in weights.items()}


def load_instance(build: Build, weights: Weights) -> ObjectiveInstance:
    """Return the instance that is saved among one replica's weights, or a new one if its class has nothing to save."""
    saved = {
        name.removeprefix(WEIGHTS_PREFIX): weight for name, weight in weights.items() if name.startswith(WEIGHTS_PREFIX)
    }
    if ATTRIBUTES in saved:
        seed, attributes = seed_and_attributes(saved)
        instance = build(seed)
        fill_module(instance.plugin, saved, attributes, instance.kind)
        return instance

    instance = build(0)
    for name, parameter in instance.parameters().items():
        if parameter.requires_grad:
            template = "The saved weights lack the parameter {name} of {plugin}. Its code must be that of the fit."
            raise InputError.of("weights_do_not_fit_module", template, plugin=instance.kind, name=name)
    return instance


def _named_by(method: Any, names: tuple[str, ...]) -> list[str]:
    if not callable(method):
        return []
    parameters = signature(method).parameters
    return [name for name in names if name in parameters]
