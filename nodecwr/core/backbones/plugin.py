"""This module runs a user's class as a backbone: `backbone=module:Class`.

The class is either a subclass of `Backbone`, which trains as the built-in ones do, or else a torch module.
"""

from dataclasses import replace
from inspect import Parameter, Signature
from typing import Any, ClassVar

import torch
from torch import Generator, Tensor

from nodecwr.core.arrays import GraphArrays
from nodecwr.core.backbones.base import Backbone, BackboneState
from nodecwr.core.backbones.module import ModuleBackbone
from nodecwr.core.backbones.module_training import ModuleBackboneState
from nodecwr.core.ops.dropout import Dropouts
from nodecwr.core.plugin_part import Plugin
from nodecwr.core.plugins import load_plugin
from nodecwr.core.subgraph import Subgraph
from nodecwr.core.types import IntArray
from nodecwr.core.untrained_parameters import ParameterGuard, untrained_parameter_error
from nodecwr.core.weights import Weights
from nodecwr.errors import InputError

PARAMETER_ADVICE = "Return it from initial_weights as a torch.nn.Parameter, and read it from weights."
# This weight marks a network that was trained with labels as inputs. One that lacks it is never shown any.
TRAINED_WITH_LABELS = "nodecwr.trained_with_labels"


class PluginBackbone(Plugin, Backbone):
    """This backbone stands in for a user's class, and passes everything on to `implementation`.

    Only importing the class tells which of the two kinds it is, and building a part must import nothing.
    """

    role: ClassVar[str] = "backbone"
    supplied_arguments: ClassVar[tuple[str, ...]] = ModuleBackbone.supplied_arguments
    _implementation: Any = None

    @property
    def implementation(self) -> Backbone:
        """This is the user's backbone as it was when first used, since a notebook may then redefine its class."""
        if self._implementation is None:
            self._implementation = self._import_implementation()
        return self._implementation

    def check(self) -> None:
        super().check()
        implementation = self._import_implementation()  # a `Backbone` validates its keys as it is built
        if isinstance(implementation, ModuleBackbone):
            implementation.check_extra_keywords()

    @property
    def batches_replicas(self) -> bool:  # type: ignore[override]
        return self.implementation.batches_replicas

    @property
    def depth(self) -> int:
        return self.implementation.depth

    @property
    def width(self) -> int:
        return self.implementation.width

    @property
    def hidden_layers(self) -> int:
        return self.implementation.hidden_layers

    @property
    def has_hidden_layer(self) -> bool:
        return self.implementation.has_hidden_layer

    @property
    def shown_labels(self) -> float:
        return self.implementation.shown_labels

    def subgraph(self, graph: GraphArrays, targets: IntArray | None, device: torch.device) -> Subgraph:
        return self.implementation.subgraph(graph, targets, device)

    def training_subgraph(self, graph: GraphArrays, targets: IntArray, device: torch.device) -> Subgraph:
        return self.implementation.training_subgraph(graph, targets, device)

    def initial_weights(self, features: int, outputs: int, generator: Generator) -> Weights:
        weights = self.implementation.initial_weights(features, outputs, generator)
        self._check_weights_are_trained(weights)
        if self.shown_labels:
            return weights | {TRAINED_WITH_LABELS: torch.ones(1)}
        return weights

    def logits(self, weights: Weights, subgraph: Subgraph, dropouts: Dropouts) -> Tensor:
        if subgraph.labels is not None and TRAINED_WITH_LABELS not in weights:
            subgraph = replace(subgraph, labels=None)
        return self.implementation.logits(weights, subgraph, dropouts)

    def training_state(self, weights: Weights, subgraph: Subgraph, lr: float, weight_decay: float) -> BackboneState:
        if isinstance(self.implementation, ModuleBackbone):
            return ModuleBackboneState(self.implementation, weights, subgraph, lr, weight_decay)
        return GuardedBackboneState(self)

    def _backbone_subclass(self) -> type[Backbone] | None:
        """Return the user's class if it is a subclass of `Backbone`."""
        plugin = load_plugin(self.kind)
        if isinstance(plugin, type) and issubclass(plugin, Backbone):
            return plugin
        return None

    def _import_implementation(self) -> Backbone:
        subclass = self._backbone_subclass()
        if subclass is None:
            return ModuleBackbone(kind=self.kind, arguments=self.arguments)
        # A subclass of a built-in backbone inherits a `kind` that can have one value only.
        kind = self.kind if subclass.is_plugin() else subclass.model_fields["kind"].default
        return subclass.from_part_keys(self.role, kind, self.to_part_keys())

    def _signature(self) -> Signature:
        """Return a module's signature, or one that lists the fields of a `Backbone` as keyword arguments."""
        subclass = self._backbone_subclass()
        if subclass is None:
            return super()._signature()
        parameters = [Parameter(name, Parameter.POSITIONAL_ONLY) for name in self.supplied_arguments]
        for name, field in subclass.model_fields.items():
            if name != "kind":
                keyword = Parameter(name, Parameter.KEYWORD_ONLY, default=field.default, annotation=field.annotation)
                parameters.append(keyword)
        return Signature(parameters)

    def _check_weights_are_trained(self, weights: Weights) -> None:
        """Refuse weights that were meant to be trained but are plain tensors, which the loop leaves as they are."""
        plain = {name: weight for name, weight in weights.items() if not isinstance(weight, torch.nn.Parameter)}
        for name, weight in plain.items():
            if weight.requires_grad:
                raise untrained_parameter_error(self.kind, name, PARAMETER_ADVICE)
        if plain and len(plain) == len(weights):
            raise InputError.of(
                "untrained_parameter",
                "{plugin}.initial_weights returns plain tensors alone, so nothing would train {name}. "
                "Make each weight that should train a torch.nn.Parameter.",
                plugin=self.kind,
                name=", ".join(plain),
            )


class GuardedBackboneState(BackboneState):
    """This state runs a user's `Backbone`, and refuses it if it uses a parameter that is not among its weights."""

    def __init__(self, plugin: PluginBackbone) -> None:
        super().__init__(plugin.implementation)
        self._guard = ParameterGuard(plugin.kind, self.backbone.logits, PARAMETER_ADVICE)

    def logits(self, weights: Weights, subgraph: Subgraph, dropouts: Dropouts) -> Tensor:
        logits = super().logits(weights, subgraph, dropouts)
        self._guard.check(logits, allowed=weights.values())
        return logits
