from typing import ClassVar, Literal

from torch import Generator, Tensor

from nodecwr.core.arrays import Weighting
from nodecwr.core.backbones.base import Rate, Width
from nodecwr.core.backbones.stacked import Inputs, Stacked
from nodecwr.core.ops import project_each, propagate
from nodecwr.core.ops.dropout import Dropouts
from nodecwr.core.subgraph import Subgraph
from nodecwr.core.weights import Weights, linear_layers, xavier


class Sage(Stacked):
    """Layers of H W + mean(neighbours' H) U + b (Hamilton et al., 2017).

    A node's own features stay apart from its neighbours', which matters where neighbours differ.
    """

    kind: Literal["sage"] = "sage"
    hidden: Width = 64
    dropout: Rate = 0.5
    weighting: ClassVar[Weighting] = "mean"

    def layer_weights(self, sizes: list[int], generator: Generator) -> Weights:
        own = linear_layers(sizes, generator)
        return own | {f"neighbours{n}": xavier(sizes[n - 1], sizes[n], generator) for n in range(1, len(sizes))}

    def layer(self, n: int, h: Inputs, activation: str, weights: Weights, on: Subgraph, dropouts: Dropouts) -> Tensor:
        hop, both = on.hops[n - 1], (weights[f"neighbours{n}"], weights[f"weight{n}"])
        sent, own = project_each(h, both, hop.shape[::-1], on.nodes, dropouts.next(self.dropout), activation)
        z = propagate(hop, sent, onto=own)
        return z.add_(weights[f"bias{n}"]) if f"bias{n}" in weights else z
