"""This module defines what an objective is: the number that training minimises, made from the nodes' losses.

Logits and label weights are (replicas, outputs, nodes). Labels and losses are (replicas, nodes).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple

import torch
from torch import Generator, Tensor

from nodecwr.core.arrays import GraphArrays
from nodecwr.core.ops import NativeArray
from nodecwr.core.settings import Part
from nodecwr.core.types import Aim, IntArray, Labelled
from nodecwr.core.weights import Weights

Monitor = Literal["objective", "loss", "error", "calibrated"]  # what early stopping watches on the validation nodes


def smoothed_one_hot(labels: Tensor, num_outputs: int, smoothing: float) -> Tensor:
    """Return the label weights (1 - ε) one_hot(labels) + ε / num_outputs, where ε is `smoothing`."""
    one_hot = labels[:, None] == torch.arange(num_outputs, device=labels.device)[:, None]
    return (1 - smoothing) * one_hot + smoothing / num_outputs


class Outputs(NamedTuple):
    """These are the backbone's outputs in one step, each as (replicas, channels, nodes).

    Attributes:
        logits: Those of each replica's labelled nodes.
        all_logits: Those of all `StepNodes.targets`, which are the whole graph if the objective `reads_all_logits`.
        hidden: The labelled nodes' last hidden layer, if the objective `reads_hidden`.
    """

    logits: Tensor
    all_logits: Tensor
    hidden: Tensor | None


class StepNodes(NamedTuple):
    """These are the nodes of the training step or of the validation step.

    Attributes:
        graph: The graph that the step reads.
        targets: The nodes that get logits, in the order of those logits.
        labelled: Each replica's labelled nodes.
    """

    graph: GraphArrays
    targets: IntArray
    labelled: Sequence[Labelled]


@dataclass(frozen=True)
class ObjectiveSetup:
    """This is what an objective may know of a pass before its first epoch. `seeds` has one for each replica."""

    num_classes: int
    seeds: Sequence[int]
    train: StepNodes
    val: StepNodes
    lr: float
    weight_decay: float
    device: torch.device


class Objective(Part):
    """An objective turns the nodes' losses into one number for each replica, by default their mean.

    Its fields are its keys.
    """

    extra_outputs: ClassVar[int] = 0  # the backbone's outputs after the classes', such as one for rejecting

    @property
    def default_monitor(self) -> Monitor:
        """This is what early stopping watches unless the key `monitor` is set. Finding it needs no training."""
        return "objective"

    @property
    def reads_all_logits(self) -> bool:
        """This says whether training must compute the logits of every node, and not only of the labelled ones."""
        return False

    @property
    def reads_hidden(self) -> bool:
        """This says whether the objective or its selection score needs the backbone's last hidden layer."""
        return False

    def aim(self) -> Aim:
        """Return the cost or coverage that the objective trains for, if any."""
        return Aim()

    def initial_weights(self, classes: int, generator: Generator) -> Weights:
        """Return one replica's weights for the objective itself. They train, and are saved, with the backbone's."""
        return {}

    def label_weights(self, labels: Tensor, classes: int, smoothing: float) -> Tensor:
        """Return how much the price of each output counts towards a node's loss."""
        return smoothed_one_hot(labels, classes + self.extra_outputs, smoothing)

    def value(self, losses: Tensor, logits: Tensor, weights: Weights, training: bool) -> Tensor:
        """Return the number to minimise, for each replica."""
        return losses.mean(1)

    def selection(
        self, logits: Tensor, weights: Weights, training: bool = False, hidden: Tensor | None = None
    ) -> Tensor | None:
        """Return the objective's own score (replicas, nodes) for answering, on a logit scale, if it has one."""
        return None

    def training_state(self, setup: ObjectiveSetup) -> "ObjectiveState":
        """Return what the training loop calls during one pass."""
        return ObjectiveState(self)


class ObjectiveState:
    """This is an objective during one pass of training. A built-in one needs no state, but a plug-in's instances do."""

    def __init__(self, objective: Objective) -> None:
        self.objective = objective

    def training_value(self, losses: Tensor, outputs: Outputs, weights: Weights, random_keys: Tensor) -> Tensor:
        """Return each replica's objective on its training nodes. `random_keys` seeds what it draws in this epoch."""
        return self.objective.value(losses, outputs.logits, weights, training=True)

    def backward(self, total: Tensor, weights: Sequence[Tensor]) -> Sequence[Tensor]:
        """Return the gradients of `total` for the loop's weights. A state with parameters of its own updates those."""
        return torch.autograd.grad(total, weights, materialize_grads=True)

    def validation_value(self, losses: Tensor, outputs: Outputs, weights: Weights) -> Tensor:
        """Return each replica's objective on its validation nodes."""
        return self.objective.value(losses, outputs.logits, weights, training=False)

    def keep_best(self, improved: NativeArray) -> None:
        """Remember the state of the replicas marked in `improved`, whose latest validation was their best."""

    def current_weights(self, row: int) -> Weights:
        """Return what this state holds now for the replica in this row, besides the loop's weights."""
        return {}

    def finish(self, row: int) -> Weights:
        """Return what to store, besides the loop's weights, for a replica that stopped without diverging."""
        return {}

    def keep(self, running: Tensor) -> None:
        """Keep the state of the replicas that are marked in `running`, and drop that of the others."""
