from abc import abstractmethod
from collections.abc import Sequence
from typing import Annotated, ClassVar

import torch
from pydantic import Field
from torch import Generator, Tensor

from nodecwr.core.arrays import GraphArrays, Weighting
from nodecwr.core.ops import NativeArray, project
from nodecwr.core.ops.dropout import Dropouts
from nodecwr.core.settings import Part
from nodecwr.core.subgraph import Subgraph, receptive_field
from nodecwr.core.types import IntArray
from nodecwr.core.weights import Weights

MAX_WIDTH = 1024
Width = Annotated[int, Field(ge=1, le=MAX_WIDTH)]
Rate = Annotated[float, Field(ge=0, lt=1)]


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

    @property
    def hidden_layers(self) -> int:
        """How many layers of that width training keeps, for the same."""
        return 1

    @property
    def shown_labels(self) -> float:
        """The share of the training labels that are inputs in each epoch. The others are its targets."""
        return getattr(self, "labels", 0)

    def subgraph(self, graph: GraphArrays, targets: IntArray | None, device: torch.device) -> Subgraph:
        """Whatever `logits` needs of the graph, worked out once per fit."""
        return receptive_field(graph, targets, self.depth, self.weighting, device)

    def training_subgraph(self, graph: GraphArrays, targets: IntArray, device: torch.device) -> Subgraph:
        return self.subgraph(graph, targets, device)

    @abstractmethod
    def initial_weights(self, features: int, outputs: int, generator: Generator) -> Weights:
        """One replica's weights, without the replica axis."""

    @abstractmethod
    def logits(self, weights: Weights, subgraph: Subgraph, dropouts: Dropouts) -> Tensor:
        """(replicas, the subgraph's targets, outputs)."""

    def trainee(self, weights: Weights, subgraph: Subgraph, lr: float, weight_decay: float) -> "Trainee":
        """What the training loop runs for one pass, whose replicas start from `weights`."""
        return Trainee(self)

    def stack(self, members: Sequence[Weights]) -> Weights:
        """The weights of an ensemble, from those of its trained members."""
        return {name: torch.stack([own[name] for own in members]) for name in members[0]}


def first_rows(h: Tensor, count: int) -> Tensor:
    """A slice's gradient is a new array, even if it leaves nothing out."""
    return h if h.shape[1] == count else h[:, :count]


def plus_labels(h: Tensor, weights: Weights, subgraph: Subgraph) -> Tensor:
    """`h` plus, for each node whose label is an input, its class's learnt vector (Shi et al., 2021)."""
    if subgraph.labels is None:
        return h
    classes = torch.arange(1, 1 + weights["classes"].shape[1], device=h.device)
    return h + project((subgraph.labels[:, : h.shape[1], None] == classes).float(), weights["classes"])


class Trainee:
    """A backbone in training. All of a built-in one's state is in the loop's weights; a user's module has its own."""

    def __init__(self, backbone: Backbone) -> None:
        self.backbone = backbone

    def logits(self, weights: Weights, subgraph: Subgraph, dropouts: Dropouts) -> Tensor:
        return self.backbone.logits(weights, subgraph, dropouts)

    def keep_best(self, improved: NativeArray) -> None:
        """Hears after each validation which replicas did better than ever."""

    def finish(self, weights: Weights) -> Weights:
        """What to keep of a replica that has stopped without diverging, given its best `weights`."""
        return weights
