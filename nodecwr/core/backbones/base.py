from abc import abstractmethod
from typing import Annotated, Any, ClassVar

import pydantic
import torch
from torch import Generator, Tensor

from nodecwr.core.graph import GraphArrays, Weighting, receptive_field
from nodecwr.core.ops.dropout import Noise
from nodecwr.core.settings import Part
from nodecwr.core.types import IntArray
from nodecwr.core.weights import Weights

MAX_WIDTH = 1024
Width = Annotated[int, pydantic.Field(ge=1, le=MAX_WIDTH)]
Rate = Annotated[float, pydantic.Field(ge=0, lt=1)]


class Backbone(Part):
    """Its fields are its keys. It holds no weights, so one instance serves any number of replicas."""

    weighting: ClassVar[Weighting] = "symmetric"
    batches_replicas: ClassVar[bool] = True

    @property
    def depth(self) -> int:
        """How many hops a node's output depends on."""
        return 2

    @property
    def width(self) -> int:
        """The channels of its widest hidden layer, for memory estimates."""
        return getattr(self, "hidden", 0)

    def field(self, graph: GraphArrays, targets: IntArray | None, device: torch.device) -> Any:
        """Whatever `logits` needs of the graph, worked out once per fit. It lists the `nodes` that it reads."""
        return receptive_field(graph, targets, self.depth, self.weighting, device)

    @abstractmethod
    def initial_weights(self, features: int, outputs: int, generator: Generator) -> Weights:
        """One replica's weights, without the replica axis."""

    @abstractmethod
    def logits(self, weights: Weights, field: Any, noise: Noise) -> Tensor:
        """(replicas, the field's targets, outputs)."""
