"""This module defines what an objective is: the number that training minimises, made from the nodes' losses.

Logits and label weights are (replicas, outputs, nodes). Labels and losses are (replicas, nodes).
"""

from typing import ClassVar, Literal

import torch
from torch import Generator, Tensor

from nodecwr.core.settings import Part
from nodecwr.core.types import Aim
from nodecwr.core.weights import Weights

Monitor = Literal["objective", "loss", "error", "calibrated"]  # what early stopping watches on the validation nodes


def smoothed_one_hot(labels: Tensor, num_outputs: int, smoothing: float) -> Tensor:
    """Return the label weights (1 - ε) one_hot(labels) + ε / num_outputs, where ε is `smoothing`."""
    one_hot = labels[:, None] == torch.arange(num_outputs, device=labels.device)[:, None]
    return (1 - smoothing) * one_hot + smoothing / num_outputs


class Objective(Part):
    """An objective turns the nodes' losses into one number for each replica, by default their mean.

    Its fields are its keys.
    """

    extra_outputs: ClassVar[int] = 0  # the backbone's outputs after the classes', such as one for rejecting

    @property
    def default_monitor(self) -> Monitor:
        """This is what early stopping watches unless the key `monitor` is set. Finding it needs no training."""
        return "objective"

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

    def selection(self, logits: Tensor, weights: Weights, training: bool = False) -> Tensor | None:
        """Return the objective's own score (replicas, nodes) for answering, on a logit scale, if it has one."""
        return None

    def training_state(self, train_labels: Tensor, val_labels: Tensor) -> "ObjectiveState":
        """Return what the training loop calls during one pass, whose replicas have these labels."""
        return ObjectiveState(self)


class ObjectiveState:
    """This is an objective during one pass of training. A built-in one needs no state, but a plug-in's instances do."""

    def __init__(self, objective: Objective) -> None:
        self.objective = objective

    def training_value(self, losses: Tensor, logits: Tensor, weights: Weights, random_keys: Tensor) -> Tensor:
        """Return each replica's objective on its training nodes. `random_keys` seeds what it draws in this epoch."""
        return self.objective.value(losses, logits, weights, training=True)

    def validation_value(self, losses: Tensor, logits: Tensor, weights: Weights) -> Tensor:
        """Return each replica's objective on its validation nodes."""
        return self.objective.value(losses, logits, weights, training=False)

    def keep(self, running: Tensor) -> None:
        """Keep the state of the replicas that are marked in `running`, and drop that of the others."""
