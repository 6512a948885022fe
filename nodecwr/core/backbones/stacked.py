"""This module holds what GCN, SAGE and GAT share: any number of layers, and what happens between them."""

from abc import abstractmethod
from dataclasses import replace
from typing import ClassVar, Literal

import torch
from pydantic import Field
from torch import Generator, Tensor
from torch.nn import Parameter, functional

from nodecwr.core.arrays import GraphArrays
from nodecwr.core.backbones.base import Backbone, Rate, add_label_embeddings
from nodecwr.core.backbones.hidden import report_hidden
from nodecwr.core.ops import batch_norm, project
from nodecwr.core.ops.dropout import Dropouts
from nodecwr.core.ops.slicing import first_rows
from nodecwr.core.ops.sparse import SparseRows
from nodecwr.core.subgraph import Subgraph
from nodecwr.core.types import IntArray
from nodecwr.core.weights import Weights, bias, uniform, xavier

LayerInput = Tensor | SparseRows  # only the features can be sparse


class Stacked(Backbone):
    """A stacked backbone repeats H ← activation(norm(layer(H))). Its last layer gives the logits, and has neither.

    With `residual`, every layer is H ← H + activation(norm(layer(H))), and a linear layer before them and one after
    them change the width (Luo et al., 2024). With `labels`, the known labels join the first hidden H.

    Layers are numbered from 1, as are the names of their weights.
    """

    layers: int = Field(2, ge=1, le=32)
    residual: bool = False
    norm: Literal["none", "layer", "batch"] = "none"
    labels: Rate = 0
    dropout: Rate
    activation: ClassVar[str] = "relu"

    @abstractmethod
    def layer_weights(self, sizes: list[int], generator: Generator) -> Weights:
        """Return the weights of all layers, where layer n goes from `sizes[n - 1]` channels to `sizes[n]`."""

    @abstractmethod
    def layer(
        self, number: int, h: LayerInput, activation: str, weights: Weights, subgraph: Subgraph, dropouts: Dropouts
    ) -> Tensor:
        """Return layer(activation(h)). The activation belongs to the input, because `project` applies it in passing."""

    @property
    def depth(self) -> int:
        return self.layers

    @property
    def hidden_layers(self) -> int:
        activations_per_layer = 1 if self.norm == "none" else 2
        return max(self._num_hidden_outputs, 1) * activations_per_layer

    @property
    def has_hidden_layer(self) -> bool:
        return self._num_hidden_outputs > 0

    @property
    def _num_hidden_outputs(self) -> int:
        """This is the number of layers that do not give the logits."""
        return self.layers if self.residual else self.layers - 1

    def training_subgraph(self, graph: GraphArrays, targets: IntArray, device: torch.device) -> Subgraph:
        """Return the targets' receptive field or, since batch norm takes its statistics from all nodes, the graph."""
        if self.norm != "batch":
            return self.subgraph(graph, targets, device)
        whole = self.subgraph(graph, graph.all_nodes(targets), device)  # the targets come first
        if self.residual:  # the last layer has a norm too, so it needs every node
            return replace(whole, targets=torch.arange(len(targets), device=device))
        last_hop = whole.hops[-1].head(len(targets))
        return replace(whole, hops=(*whole.hops[:-1], last_hop))

    def initial_weights(self, features: int, outputs: int, generator: Generator) -> Weights:
        width = self.width
        hidden_sizes = [width] * self._num_hidden_outputs
        sizes = [width, *hidden_sizes] if self.residual else [features, *hidden_sizes, outputs]
        weights = self.layer_weights(sizes, generator)

        for number in range(1, self._num_hidden_outputs + 1):
            if self.norm != "none":
                weights[f"scale{number}"] = Parameter(torch.ones(1, width))
                weights[f"shift{number}"] = bias(width)
            if self.norm == "batch":
                weights[f"mean{number}"] = torch.zeros(width)
                weights[f"variance{number}"] = torch.ones(width)
                weights.pop(f"bias{number}", None)  # the norm would cancel it
        if self.residual:
            weights["weight_in"] = xavier(features, width, generator)
            weights["bias_in"] = bias(width)
            weights["weight_out"] = xavier(width, outputs, generator)
            weights["bias_out"] = bias(outputs)
        if self.labels:
            weights["classes"] = uniform((outputs, sizes[1]), 1, generator)
        return weights

    def logits(self, weights: Weights, subgraph: Subgraph, dropouts: Dropouts) -> Tensor:
        if self.residual:
            return self._residual_logits(weights, subgraph, dropouts)
        h = self.layer(1, subgraph.x, "none", weights, subgraph, dropouts)
        h = add_label_embeddings(h, weights, subgraph)
        for number in range(1, self.layers):
            h = self._normalise(number, h, weights, dropouts.training)
            report_hidden(h, self.activation)
            h = self.layer(number + 1, h, self.activation, weights, subgraph, dropouts)
        return h

    def _residual_logits(self, weights: Weights, subgraph: Subgraph, dropouts: Dropouts) -> Tensor:
        h = project(subgraph.x, weights["weight_in"], subgraph.nodes, dropouts.next(self.dropout))
        h.add_(weights["bias_in"])
        h = add_label_embeddings(h, weights, subgraph)

        for number in range(1, self.layers + 1):
            z = self.layer(number, h, "none", weights, subgraph, dropouts)
            h = first_rows(h, z.shape[1])
            if self.norm == "batch":  # one kernel normalises, activates and adds
                h = _batch_norm(number, z, weights, dropouts.training, self.activation, onto=h)
            else:
                activate = getattr(functional, self.activation)
                h = activate(self._normalise(number, z, weights, dropouts.training)) + h

        if subgraph.targets is not None:
            h = first_rows(h, len(subgraph.targets))
        report_hidden(h)
        logits = project(h, weights["weight_out"], subgraph.nodes, dropouts.next(self.dropout))
        return logits.add_(weights["bias_out"])

    def _normalise(self, number: int, z: Tensor, weights: Weights, training: bool) -> Tensor:
        if self.norm == "batch":
            return _batch_norm(number, z, weights, training)
        if self.norm == "layer":
            standardised = functional.layer_norm(z, z.shape[2:])
            return torch.addcmul(weights[f"shift{number}"], standardised, weights[f"scale{number}"])
        return z


def _batch_norm(
    number: int, z: Tensor, weights: Weights, training: bool, activation: str = "none", onto: Tensor | None = None
) -> Tensor:
    """Return onto + activation(norm(z)), with the batch norm of layer `number`."""
    scale = weights[f"scale{number}"]
    shift = weights[f"shift{number}"]
    running_statistics = (weights[f"mean{number}"], weights[f"variance{number}"])
    return batch_norm(z, scale, shift, running_statistics, training, activation, onto)
