"""What GCN, SAGE and GAT share: any number of layers, and what happens between them."""

from abc import abstractmethod
from dataclasses import replace
from typing import ClassVar, Literal

import torch
from pydantic import Field
from torch import Generator, Tensor
from torch.nn import Parameter, functional

from nodecwr.core.arrays import GraphArrays
from nodecwr.core.backbones.base import Backbone, Rate, first_rows, plus_labels
from nodecwr.core.ops import batch_norm, project
from nodecwr.core.ops.dropout import Dropouts
from nodecwr.core.ops.sparse import SparseRows
from nodecwr.core.subgraph import Subgraph
from nodecwr.core.types import IntArray
from nodecwr.core.weights import Weights, bias, uniform, xavier

Inputs = Tensor | SparseRows


class Stacked(Backbone):
    """H ← activation(norm(layer(H))), where the last layer gives the logits and has neither.

    With `residual`, H ← H + activation(norm(layer(H))) in every layer, between two linear ones that change the width
    (Luo et al., 2024). Known `labels` join the first hidden H.
    """

    layers: int = Field(2, ge=1, le=32)
    residual: bool = False
    norm: Literal["none", "layer", "batch"] = "none"
    labels: Rate = 0
    dropout: Rate
    activation: ClassVar[str] = "relu"

    @abstractmethod
    def layer_weights(self, sizes: list[int], generator: Generator) -> Weights:
        """Those of every layer. Layer n, from 1, goes from `sizes[n - 1]` channels to `sizes[n]`."""

    @abstractmethod
    def layer(self, n: int, h: Inputs, activation: str, weights: Weights, on: Subgraph, dropouts: Dropouts) -> Tensor:
        """`activation` applies to its input, since `project` does that in passing."""

    @property
    def depth(self) -> int:
        return self.layers

    @property
    def hidden_layers(self) -> int:
        return max(self.layers - 1 + self.residual, 1) * (1 if self.norm == "none" else 2)

    def training_subgraph(self, graph: GraphArrays, targets: IntArray, device: torch.device) -> Subgraph:
        """Batch statistics are those of the whole graph, so then every node matters."""
        if self.norm != "batch":
            return self.subgraph(graph, targets, device)
        whole = self.subgraph(graph, graph.all_nodes(targets), device)
        if self.residual:  # the last layer has a norm too
            return replace(whole, targets=torch.arange(len(targets), device=device))
        return replace(whole, hops=(*whole.hops[:-1], whole.hops[-1].head(len(targets))))

    def initial_weights(self, features: int, outputs: int, generator: Generator) -> Weights:
        width, hidden = self.width, self.layers - 1 + self.residual
        sizes = [width] * (hidden + 1) if self.residual else [features, *[width] * hidden, outputs]
        weights = self.layer_weights(sizes, generator)
        for n in range(1, hidden + 1):
            if self.norm != "none":
                weights |= {f"scale{n}": Parameter(torch.ones(1, width)), f"shift{n}": bias(width)}
            if self.norm == "batch":
                weights |= {f"mean{n}": torch.zeros(width), f"variance{n}": torch.ones(width)}
                weights.pop(f"bias{n}", None)  # the norm would cancel it
        if self.residual:
            weights |= {"weight_in": xavier(features, width, generator), "bias_in": bias(width)}
            weights |= {"weight_out": xavier(width, outputs, generator), "bias_out": bias(outputs)}
        return weights | ({"classes": uniform((outputs, width), 1, generator)} if self.labels else {})

    def logits(self, weights: Weights, subgraph: Subgraph, dropouts: Dropouts) -> Tensor:
        if self.residual:
            return self._residual_logits(weights, subgraph, dropouts)
        z = plus_labels(self.layer(1, subgraph.x, "none", weights, subgraph, dropouts), weights, subgraph)
        for n in range(1, self.layers):
            z = self.layer(n + 1, self._normed(n, z, weights, dropouts), self.activation, weights, subgraph, dropouts)
        return z

    def _residual_logits(self, weights: Weights, subgraph: Subgraph, dropouts: Dropouts) -> Tensor:
        def linear(h: Inputs, end: str) -> Tensor:
            weight, dropout = weights[f"weight_{end}"], dropouts.next(self.dropout)
            return project(h, weight, subgraph.nodes, dropout).add_(weights[f"bias_{end}"])

        h = plus_labels(linear(subgraph.x, "in"), weights, subgraph)
        for n in range(1, self.layers + 1):
            z = self.layer(n, h, "none", weights, subgraph, dropouts)
            h = self._normed(n, z, weights, dropouts, onto=first_rows(h, z.shape[1]))
        return linear(h if subgraph.targets is None else first_rows(h, len(subgraph.targets)), "out")

    def _normed(self, n: int, z: Tensor, weights: Weights, dropouts: Dropouts, onto: Tensor | None = None) -> Tensor:
        """With `onto`, it is also activated and added to that. Otherwise the next layer activates it."""
        if self.norm == "batch":
            own = weights[f"scale{n}"], weights[f"shift{n}"], (weights[f"mean{n}"], weights[f"variance{n}"])
            return batch_norm(z, *own, dropouts.training, "none" if onto is None else self.activation, onto)
        if self.norm == "layer":
            z = torch.addcmul(weights[f"shift{n}"], functional.layer_norm(z, z.shape[2:]), weights[f"scale{n}"])
        return z if onto is None else getattr(functional, self.activation)(z) + onto
