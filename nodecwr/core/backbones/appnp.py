from typing import Literal

import pydantic
from torch import Tensor

from nodecwr.core.backbones.mlp import Mlp
from nodecwr.core.graph import Field
from nodecwr.core.ops import propagate
from nodecwr.core.ops.dropout import Noise
from nodecwr.core.weights import Weights


class Appnp(Mlp):
    """An MLP's logits H, spread by Z ← (1 - teleport) Â Z + teleport H (Gasteiger et al., 2019)."""

    kind: Literal["appnp"] = "appnp"  # type: ignore[assignment]
    steps: int = pydantic.Field(10, ge=1, le=100)
    teleport: float = pydantic.Field(0.1, ge=0, le=1)

    @property
    def depth(self) -> int:
        return self.steps

    def logits(self, weights: Weights, field: Field, noise: Noise) -> Tensor:
        z = own = super().logits(weights, field, noise)
        for hop in field.hops:
            z = propagate(hop, z).lerp(own[:, : hop.shape[0]], self.teleport)
        return z
