"""This module defines what a backbone is, and holds the small steps that several backbones share.

Activations are (replicas, nodes, channels), and every weight has the replica axis first.
"""

from abc import abstractmethod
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

MAX_WIDTH = 1024  # kernels are compiled for each width, so there is a limit, which was set by judgement
Width = Annotated[int, Field(ge=1, le=MAX_WIDTH)]
Rate = Annotated[float, Field(ge=0, lt=1)]


class Backbone(Part):
    """A backbone makes a network's weights, and turns a subgraph into logits with them. Its fields are its keys.

    It holds no weights itself, so one instance serves any number of replicas.

    Attributes:
        weighting: How the edges of its subgraphs are weighted.
        batches_replicas: Whether several replicas can share a pass. Only a user's torch module trains alone.
    """

    weighting: ClassVar[Weighting] = "symmetric"
    batches_replicas: ClassVar[bool] = True

    @property
    def implementation(self) -> "Backbone":
        """This is the backbone that does the work: this one, unless it stands in for a plug-in."""
        return self

    @property
    def depth(self) -> int:
        """This is the number of hops that a node's output depends on."""
        return 2

    @property
    def width(self) -> int:
        """This is the number of channels in the widest hidden layer, which memory estimates use."""
        return getattr(self, "hidden", 0)

    @property
    def hidden_layers(self) -> int:
        """This is the number of activations of that width which training keeps, which memory estimates use."""
        return 1

    @property
    def has_hidden_layer(self) -> bool:
        """This says whether `logits` calls `report_hidden`, so that an objective may ask for `hidden`."""
        return False

    @property
    def shown_labels(self) -> float:
        """This is the share of the training labels that are inputs in each epoch. The others are its targets."""
        return getattr(self, "labels", 0)

    def subgraph(self, graph: GraphArrays, targets: IntArray | None, device: torch.device) -> Subgraph:
        """Return what `logits` needs of the graph to score the nodes `targets`, or all nodes if that is None."""
        return receptive_field(graph, targets, self.depth, self.weighting, device)

    def training_subgraph(self, graph: GraphArrays, targets: IntArray, device: torch.device) -> Subgraph:
        """Return what `logits` needs of the graph to train on the nodes `targets`. It is made once for each fit."""
        return self.subgraph(graph, targets, device)

    @abstractmethod
    def initial_weights(self, features: int, outputs: int, generator: Generator) -> Weights:
        """Return one replica's weights, without the replica axis. Those that are `Parameter`s are trained."""

    @abstractmethod
    def logits(self, weights: Weights, subgraph: Subgraph, dropouts: Dropouts) -> Tensor:
        """Return the logits of the subgraph's targets, as (replicas, targets, outputs)."""

    def training_state(self, weights: Weights, subgraph: Subgraph, lr: float, weight_decay: float) -> "BackboneState":
        """Return what the training loop calls during one pass, whose replicas start from `weights`."""
        return BackboneState(self)


class BackboneState:
    """This is a backbone during one pass of training.

    All the state of a built-in backbone is in the loop's weights, but a user's torch module has its own.
    """

    def __init__(self, backbone: Backbone) -> None:
        self.backbone = backbone

    def logits(self, weights: Weights, subgraph: Subgraph, dropouts: Dropouts) -> Tensor:
        """Return the backbone's logits, for a training step or for validation."""
        return self.backbone.logits(weights, subgraph, dropouts)

    def keep_best(self, improved: NativeArray) -> None:
        """Remember the state of the replicas marked in `improved`, whose latest validation was their best."""

    def finish(self, weights: Weights) -> Weights:
        """Return the weights to store for a replica that stopped without diverging, given its best `weights`."""
        return weights


def add_label_embeddings(h: Tensor, weights: Weights, subgraph: Subgraph) -> Tensor:
    """Add its class's learnt vector to the row of each node whose label is an input (Shi et al., 2021)."""
    if subgraph.labels is None:
        return h
    embeddings = weights["classes"]  # (replicas, classes, channels)
    label_codes = torch.arange(1, 1 + embeddings.shape[1], device=h.device)  # 0 stands for no label
    one_hot = (subgraph.labels[:, : h.shape[1], None] == label_codes).float()
    return h + project(one_hot, embeddings)
