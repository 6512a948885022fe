from typing import Literal

from torch import Generator, Tensor

from nodecwr.core.backbones.base import Rate, Width
from nodecwr.core.backbones.stacked import Inputs, Stacked
from nodecwr.core.ops import project, propagate
from nodecwr.core.ops.dropout import Dropouts
from nodecwr.core.subgraph import Subgraph
from nodecwr.core.weights import Weights, linear_layers


class Gcn(Stacked):
    """Layers of Â H W + b (Kipf and Welling, 2017)."""

    kind: Literal["gcn"] = "gcn"
    hidden: Width = 16
    dropout: Rate = 0.5

    def layer_weights(self, sizes: list[int], generator: Generator) -> Weights:
        return linear_layers(sizes, generator)

    def layer(self, n: int, h: Inputs, activation: str, weights: Weights, on: Subgraph, dropouts: Dropouts) -> Tensor:
        sent = project(h, weights[f"weight{n}"], on.nodes, dropouts.next(self.dropout), activation)
        return propagate(on.hops[n - 1], sent, onto=weights.get(f"bias{n}"))
