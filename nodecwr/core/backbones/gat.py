import math
from typing import ClassVar, Literal, Self

from pydantic import Field, model_validator
from torch import Generator, Tensor

from nodecwr.core.backbones.base import MAX_WIDTH, Rate, Width
from nodecwr.core.backbones.stacked import Inputs, Stacked
from nodecwr.core.ops import attend, project
from nodecwr.core.ops.dropout import Dropouts
from nodecwr.core.subgraph import Subgraph
from nodecwr.core.weights import Weights, uniform, xavier_bound

GAIN = math.sqrt(2)


class Gat(Stacked):
    """Attention layers without bias, the last with one head (Veličković et al., 2018), initialised as pyGAT does."""

    kind: Literal["gat"] = "gat"
    hidden: Width = 8
    heads: Width = 8
    dropout: Rate = 0.6
    slope: float = Field(0.2, ge=0, le=1)
    activation: ClassVar[str] = "elu"

    @property
    def width(self) -> int:
        return self.hidden * self.heads

    @model_validator(mode="after")
    def _limit_width(self) -> Self:
        if self.width > MAX_WIDTH:
            raise ValueError(f"backbone.hidden × backbone.heads is {self.width}; the limit is {MAX_WIDTH}.")
        return self

    def layer_weights(self, sizes: list[int], generator: Generator) -> Weights:
        weights: Weights = {}
        for n in range(1, len(sizes)):
            channels, heads = (sizes[n], 1) if n == self.layers and not self.residual else (self.hidden, self.heads)
            bounds = GAIN * xavier_bound(sizes[n - 1], channels), GAIN * xavier_bound(2 * channels, 1)
            weights[f"weight{n}"] = uniform((sizes[n - 1], sizes[n]), bounds[0], generator)
            weights[f"attention{n}"] = uniform((2, channels, heads), bounds[1], generator)
        return weights

    def layer(self, n: int, h: Inputs, activation: str, weights: Weights, on: Subgraph, dropouts: Dropouts) -> Tensor:
        sent = project(h, weights[f"weight{n}"], on.nodes, dropouts.next(self.dropout), activation)
        return attend(on.hops[n - 1], sent, weights[f"attention{n}"], self.slope, dropouts.next(self.dropout))
