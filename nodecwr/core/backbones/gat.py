"""This module holds `backbone=gat`."""

import math
from itertools import pairwise
from typing import ClassVar, Literal, Self

from pydantic import Field, model_validator
from torch import Generator, Tensor

from nodecwr.core.backbones.base import MAX_WIDTH, Rate, Width
from nodecwr.core.backbones.stacked import LayerInput, Stacked
from nodecwr.core.ops import attend, project
from nodecwr.core.ops.dropout import Dropouts
from nodecwr.core.subgraph import Subgraph
from nodecwr.core.weights import Weights, uniform, xavier_bound
from nodecwr.errors import InputError

XAVIER_GAIN = math.sqrt(2)  # as in pyGAT, which the NodeCwR paper builds on


class Gat(Stacked):
    """GAT stacks attention layers without bias (Veličković et al., 2018).

    A hidden layer has `heads` heads of `hidden` channels each, and the layer that gives the logits has one head.
    `slope` is that of the LeakyReLU in the attention scores.
    """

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
            template = "backbone.hidden × backbone.heads is {width}; the limit is {limit}."
            raise InputError.of("layer_too_wide", template, width=self.width, limit=MAX_WIDTH)
        return self

    def layer_weights(self, sizes: list[int], generator: Generator) -> Weights:
        weights: Weights = {}
        for number, (inputs, outputs) in enumerate(pairwise(sizes), start=1):
            gives_logits = number == self.layers and not self.residual
            heads = 1 if gives_logits else self.heads
            channels = outputs if gives_logits else self.hidden
            # pyGAT initialises each head by itself, so the fans are those of one head.
            weight_bound = XAVIER_GAIN * xavier_bound(inputs, channels)
            attention_bound = XAVIER_GAIN * xavier_bound(2 * channels, 1)
            weights[f"weight{number}"] = uniform((inputs, outputs), weight_bound, generator)
            weights[f"attention{number}"] = uniform((2, channels, heads), attention_bound, generator)
        return weights

    def layer(
        self, number: int, h: LayerInput, activation: str, weights: Weights, subgraph: Subgraph, dropouts: Dropouts
    ) -> Tensor:
        hop = subgraph.hops[number - 1]
        messages = project(h, weights[f"weight{number}"], subgraph.nodes, dropouts.next(self.dropout), activation)
        return attend(hop, messages, weights[f"attention{number}"], self.slope, dropouts.next(self.dropout))
