"""A user's backbone: a `Backbone` written on our ops, which trains as ours do, or else a torch module."""

from collections.abc import Sequence
from inspect import Parameter, Signature
from typing import Any, ClassVar

import torch
from torch import Generator, Tensor

from nodecwr.core.arrays import GraphArrays
from nodecwr.core.backbones.base import Backbone, Trainee
from nodecwr.core.backbones.module import ModuleBackbone
from nodecwr.core.ops.dropout import Dropouts
from nodecwr.core.plugin_part import Plugin
from nodecwr.core.plugins import load_plugin
from nodecwr.core.subgraph import Subgraph
from nodecwr.core.types import IntArray
from nodecwr.core.weights import Weights


class PluginBackbone(Plugin, Backbone):
    """Only importing it tells which of the two it is, so this stands in for either."""

    role: ClassVar[str] = "backbone"
    given: ClassVar[tuple[str, ...]] = ModuleBackbone.given
    _inner: Any = None  # as it was when first used, since a notebook may then redefine it

    @property
    def inner(self) -> Backbone:
        self._inner = self._inner or self._resolved()
        return self._inner

    def _resolved(self) -> Backbone:
        if written := self._written_on_ops():
            return written.from_own_keys(
                self.role, self.kind if written.is_plugin() else written.model_fields["kind"].default, self.own_keys()
            )
        return ModuleBackbone(kind=self.kind, arguments=self.arguments)

    def _written_on_ops(self) -> type[Backbone] | None:
        plugin = load_plugin(self.kind)
        return plugin if isinstance(plugin, type) and issubclass(plugin, Backbone) else None

    def _signature(self) -> Signature:
        if not (written := self._written_on_ops()):
            return super()._signature()
        keys = [
            Parameter(name, Parameter.KEYWORD_ONLY, default=field.default, annotation=field.annotation)
            for name, field in written.model_fields.items()
            if name != "kind"
        ]
        return Signature([*(Parameter(name, Parameter.POSITIONAL_ONLY) for name in self.given), *keys])

    def check(self) -> None:
        super().check()
        if isinstance(resolved := self._resolved(), ModuleBackbone):
            resolved.check_passed_on()

    @property
    def batches_replicas(self) -> bool:  # type: ignore[override]
        return self.inner.batches_replicas

    @property
    def depth(self) -> int:
        return self.inner.depth

    @property
    def width(self) -> int:
        return self.inner.width

    @property
    def hidden_layers(self) -> int:
        return self.inner.hidden_layers

    def subgraph(self, graph: GraphArrays, targets: IntArray | None, device: torch.device) -> Subgraph:
        return self.inner.subgraph(graph, targets, device)

    def training_subgraph(self, graph: GraphArrays, targets: IntArray, device: torch.device) -> Subgraph:
        return self.inner.training_subgraph(graph, targets, device)

    def initial_weights(self, features: int, outputs: int, generator: Generator) -> Weights:
        return self.inner.initial_weights(features, outputs, generator)

    def logits(self, weights: Weights, subgraph: Subgraph, dropouts: Dropouts) -> Tensor:
        return self.inner.logits(weights, subgraph, dropouts)

    def trainee(self, weights: Weights, subgraph: Subgraph, lr: float, weight_decay: float) -> Trainee:
        return self.inner.trainee(weights, subgraph, lr, weight_decay)

    def stack(self, members: Sequence[Weights]) -> Weights:
        return self.inner.stack(members)
