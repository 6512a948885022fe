"""This module defines what a loss is.

A loss gives the price of a prediction for each label that might be the true one. Label smoothing and the reject term
are then only weights on those prices, and are the same for every loss.
"""

from abc import abstractmethod

from torch import Tensor

from nodecwr.core.settings import Part


class Loss(Part):
    """A loss prices predictions. Its fields are its keys."""

    @abstractmethod
    def prices(self, logits: Tensor) -> Tensor:
        """Return each node's loss if each output were its true label. Both are (replicas, outputs, nodes)."""

    def training_state(self) -> "LossState":
        """Return what the training loop calls during one pass."""
        return LossState(self)


class LossState:
    """This is a loss during one pass of training. A built-in loss needs no state, but a plug-in's checks do."""

    def __init__(self, loss: Loss) -> None:
        self.loss = loss

    def prices(self, logits: Tensor, random_keys: Tensor) -> Tensor:
        """Return the loss's prices. `random_keys` seeds each replica's epoch, for a loss that draws random numbers."""
        return self.loss.prices(logits)

    def finish(self) -> None:
        """Make any checks that are due when a replica stops."""
