"""This module holds `backbone=sage`."""

from itertools import pairwise
from typing import ClassVar, Literal

from torch import Generator, Tensor

from nodecwr.core.arrays import Weighting
from nodecwr.core.backbones.base import Rate, Width
from nodecwr.core.backbones.stacked import LayerInput, Stacked
from nodecwr.core.ops import project_each, propagate
from nodecwr.core.ops.dropout import Dropouts
from nodecwr.core.subgraph import Subgraph
from nodecwr.core.weights import Weights, linear_layers, xavier


class Sage(Stacked):
    """GraphSAGE stacks layers of H W + mean(neighbours' H) U + b (Hamilton et al., 2017).

    A node's own features stay apart from its neighbours', which matters where neighbours differ.
    """

    kind: Literal["sage"] = "sage"
    hidden: Width = 64
    dropout: Rate = 0.5
    weighting: ClassVar[Weighting] = "mean"

    def layer_weights(self, sizes: list[int], generator: Generator) -> Weights:
        weights = linear_layers(sizes, generator)
        for number, (inputs, outputs) in enumerate(pairwise(sizes), start=1):
            weights[f"neighbours{number}"] = xavier(inputs, outputs, generator)
        return weights

    def layer(
        self, number: int, h: LayerInput, activation: str, weights: Weights, subgraph: Subgraph, dropouts: Dropouts
    ) -> Tensor:
        hop = subgraph.hops[number - 1]
        num_targets, num_sources = hop.shape
        # Every source sends a message, but only the targets need their root term.
        matrices = (weights[f"neighbours{number}"], weights[f"weight{number}"])
        rows = (num_sources, num_targets)
        messages, root_terms = project_each(h, matrices, rows, subgraph.nodes, dropouts.next(self.dropout), activation)
        z = propagate(hop, messages, onto=root_terms)
        if f"bias{number}" in weights:
            z.add_(weights[f"bias{number}"])
        return z
