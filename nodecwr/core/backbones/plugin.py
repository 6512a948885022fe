from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
import torch
from torch import Generator, Tensor
from torch.nn import Module, Parameter

from nodecwr.core.backbones.base import Backbone
from nodecwr.core.graph import GraphArrays
from nodecwr.core.ops.dropout import Noise
from nodecwr.core.plugins import ImportPath, load_plugin
from nodecwr.core.types import IntArray
from nodecwr.core.weights import Weights
from nodecwr.errors import InputError

OUTPUTS = "nodecwr.outputs"  # an empty weight whose shape remembers how to build the module again


@dataclass
class WholeGraph:
    nodes: range
    x: Tensor
    edge_index: Tensor
    targets: Tensor | slice
    module: Module | None = field(default=None, init=False)


class PluginBackbone(Backbone):
    """A user's module: `Net(in_channels, out_channels)`, called as `net(x, edge_index)` on the whole graph."""

    kind: ImportPath
    batches_replicas: ClassVar[bool] = False

    def field(self, graph: GraphArrays, targets: IntArray | None, device: torch.device) -> WholeGraph:
        x = graph.x if isinstance(graph.x, np.ndarray) else graph.x.toarray()
        links = graph.neighbours.tocoo()
        return WholeGraph(
            range(graph.num_nodes),
            torch.tensor(x, dtype=torch.float32, device=device),
            torch.tensor(np.stack([links.col, links.row]), dtype=torch.int64, device=device),
            slice(None) if targets is None else torch.tensor(targets, dtype=torch.int64, device=device),
        )

    def initial_weights(self, features: int, outputs: int, generator: Generator) -> Weights:
        torch.manual_seed(generator.initial_seed())  # a module draws its weights and dropout from torch's own
        module = self._build(features, outputs)
        named = [*module.named_parameters(), *module.named_buffers()]
        if any(torch.nn.parameter.is_lazy(value) for _, value in named):
            raise InputError(f"{self.kind} has lazy layers; size them from in_channels instead of -1.")
        weights = {name: Parameter(value) if value.requires_grad else value.data for name, value in named}
        return weights | {OUTPUTS: torch.empty(outputs, 0)}

    def logits(self, weights: Weights, field: WholeGraph, noise: Noise) -> Tensor:
        replicas, outputs, _ = weights[OUTPUTS].shape
        if field.module is None:
            with torch.random.fork_rng([]):  # its own weights are never used, so they must not spend the seed
                field.module = self._build(field.x.shape[1], outputs).to(field.x.device)
        field.module.train(noise.training)
        results = []
        for replica in range(replicas):
            own = {name: value[replica] for name, value in weights.items() if name != OUTPUTS}
            logits = torch.func.functional_call(field.module, own, (field.x, field.edge_index))
            if logits.shape != (len(field.x), outputs):
                raise InputError(
                    f"{self.kind} returned shape {tuple(logits.shape)}; "
                    f"it must return (nodes, out_channels) = {(len(field.x), outputs)}."
                )
            results.append(logits[field.targets])
        return torch.stack(results)

    def _build(self, features: int, outputs: int) -> Module:
        try:
            module = load_plugin(self.kind)(features, outputs)
        except TypeError as error:
            raise InputError(f"Cannot build {self.kind}(in_channels, out_channels): {error}") from error
        if not isinstance(module, Module):
            raise InputError(f"{self.kind} must make a torch.nn.Module, not {type(module).__name__}.")
        return module
