"""This module holds `backbone=mlp`."""

from typing import Literal

from torch import Generator, Tensor

from nodecwr.core.backbones.base import Backbone, Rate, Width
from nodecwr.core.backbones.hidden import report_hidden
from nodecwr.core.ops import project
from nodecwr.core.ops.dropout import Dropouts
from nodecwr.core.subgraph import Subgraph
from nodecwr.core.weights import Weights, linear_layers


class Mlp(Backbone):
    """The MLP computes ReLU(X W₁ + b₁) W₂ + b₂. It ignores the edges, for when the graph does not help."""

    kind: Literal["mlp"] = "mlp"
    hidden: Width = 64
    dropout: Rate = 0.5

    @property
    def depth(self) -> int:
        return 0

    @property
    def has_hidden_layer(self) -> bool:
        return True

    def initial_weights(self, features: int, outputs: int, generator: Generator) -> Weights:
        return linear_layers([features, self.hidden, outputs], generator)

    def logits(self, weights: Weights, subgraph: Subgraph, dropouts: Dropouts) -> Tensor:
        h = project(subgraph.x, weights["weight1"], subgraph.nodes, dropouts.next(self.dropout))
        h.add_(weights["bias1"])
        report_hidden(h, "relu")
        logits = project(h, weights["weight2"], subgraph.nodes, dropouts.next(self.dropout), activation="relu")
        return logits + weights["bias2"]
