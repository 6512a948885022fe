"""This module holds `backbone=gcn`."""

from typing import Literal

from torch import Generator, Tensor

from nodecwr.core.backbones.base import Rate, Width
from nodecwr.core.backbones.stacked import LayerInput, Stacked
from nodecwr.core.ops import project, propagate
from nodecwr.core.ops.dropout import Dropouts
from nodecwr.core.subgraph import Subgraph
from nodecwr.core.weights import Weights, linear_layers


class Gcn(Stacked):
    """GCN stacks layers of Â H W + b (Kipf and Welling, 2017)."""

    kind: Literal["gcn"] = "gcn"
    hidden: Width = 16
    dropout: Rate = 0.5

    def layer_weights(self, sizes: list[int], generator: Generator) -> Weights:
        return linear_layers(sizes, generator)

    def layer(
        self, number: int, h: LayerInput, activation: str, weights: Weights, subgraph: Subgraph, dropouts: Dropouts
    ) -> Tensor:
        hop = subgraph.hops[number - 1]
        messages = project(h, weights[f"weight{number}"], subgraph.nodes, dropouts.next(self.dropout), activation)
        return propagate(hop, messages, onto=weights.get(f"bias{number}"))
