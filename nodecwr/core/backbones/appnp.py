"""This module holds `backbone=appnp`."""

from typing import Literal

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional

from nodecwr.core.backbones.base import Rate
from nodecwr.core.backbones.mlp import Mlp
from nodecwr.core.ops import propagate
from nodecwr.core.ops.dropout import Dropouts
from nodecwr.core.ops.slicing import first_rows
from nodecwr.core.subgraph import Subgraph
from nodecwr.core.weights import Weights

VECTOR_FLOATS = 8  # fill one AVX2 register


class Appnp(Mlp):
    """APPNP spreads an MLP's logits H by repeating Z ← (1 - teleport) Â Z + teleport H (Gasteiger et al., 2019).

    `node_dropout` drops whole rows of H, so that nodes learn to rely on their surroundings (Feng et al., 2020).
    """

    kind: Literal["appnp"] = "appnp"  # type: ignore[assignment]
    steps: int = Field(10, ge=1, le=100)
    teleport: float = Field(0.1, ge=0, le=1)
    node_dropout: Rate = 0

    @property
    def depth(self) -> int:
        return self.steps

    def logits(self, weights: Weights, subgraph: Subgraph, dropouts: Dropouts) -> Tensor:
        h = super().logits(weights, subgraph, dropouts)
        node_dropout = dropouts.next(self.node_dropout)
        if node_dropout:
            h = h * node_dropout.mask(subgraph.nodes)[..., None]

        # Logits are narrow, so all replicas cross each edge as one row, padded to a width that vectorises.
        num_replicas, _, num_outputs = h.shape
        h = torch.cat(h.unbind(), 1)[None]
        h = functional.pad(h, (0, -h.shape[2] % VECTOR_FLOATS))

        teleported = self.teleport * h
        z = h
        for hop in subgraph.hops:
            num_targets = hop.shape[0]
            z = torch.add(first_rows(teleported, num_targets), propagate(hop, z), alpha=1 - self.teleport)

        unpadded = z[0, :, : num_replicas * num_outputs]
        return unpadded.unflatten(1, (num_replicas, num_outputs)).transpose(0, 1)
