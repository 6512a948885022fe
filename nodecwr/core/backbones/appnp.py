from typing import Literal

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional

from nodecwr.core.backbones.base import Rate, first_rows
from nodecwr.core.backbones.mlp import Mlp
from nodecwr.core.ops import propagate
from nodecwr.core.ops.dropout import Dropouts
from nodecwr.core.subgraph import Subgraph
from nodecwr.core.weights import Weights


class Appnp(Mlp):
    """An MLP's logits H, spread by Z ← (1 - teleport) Â Z + teleport H (Gasteiger et al., 2019).

    `node_dropout` silences whole rows of H, so that nodes learn to rely on their surroundings (Feng et al., 2020).
    """

    kind: Literal["appnp"] = "appnp"  # type: ignore[assignment]
    steps: int = Field(10, ge=1, le=100)
    teleport: float = Field(0.1, ge=0, le=1)
    node_dropout: Rate = 0

    @property
    def depth(self) -> int:
        return self.steps

    def logits(self, weights: Weights, subgraph: Subgraph, dropouts: Dropouts) -> Tensor:
        own = super().logits(weights, subgraph, dropouts)
        if dropout := dropouts.next(self.node_dropout):
            own = own * dropout.mask(subgraph.nodes)[..., None]
        replicas, _, outputs = own.shape
        # Logits are narrow, so all replicas cross each edge as one row, padded to a width that vectorises.
        own = torch.cat(own.unbind(), 1)[None]
        z = own = functional.pad(own, (0, -own.shape[2] % 8))
        teleported = self.teleport * own
        for hop in subgraph.hops:
            z = first_rows(teleported, hop.shape[0]).add(propagate(hop, z), alpha=1 - self.teleport)
        return z[0, :, : replicas * outputs].unflatten(1, (replicas, outputs)).transpose(0, 1)
