"""A scorer is a trained model. This module does not import torch, which a user's own scores have no need of."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from nodecwr.core.arrays import GraphArrays
from nodecwr.core.types import NO_LABELS, IntArray, Labelled, Scores

if TYPE_CHECKING:
    from nodecwr.core.config import LearnerConfig

Arrays = dict[str, np.ndarray]


class Scorer(ABC):
    """A scorer is a trained model. It scores the nodes of any graph that has the features that it was trained on."""

    @abstractmethod
    def scores(
        self, graph: GraphArrays, nodes: IntArray | None = None, device: str = "cpu", known: Labelled = NO_LABELS
    ) -> Scores:
        """Return the scores of `nodes` in their order, or of all nodes.

        `known` holds the labels that may be read as inputs. The scores of a known node may echo its own label.
        """

    @abstractmethod
    def describe(self) -> str:
        """Return a short name for the model."""

    @abstractmethod
    def parts(self) -> list["StoredPart"]:
        """Return all that it takes to build the scorer again."""

    def describe_savings(self) -> str:
        """Return a sentence on what training skipped or shrank to save work, if it did."""
        return ""

    def reads_edges(self) -> bool:
        """Return whether a node's scores depend on the edges."""
        return True

    def reads_labels(self) -> bool:
        """Return whether a node's scores depend on the `known` labels."""
        return False

    def works_by_rows(self) -> bool:
        """Return whether scoring the nodes in chunks is no more work than scoring them all at once."""
        return True

    @property
    def folds(self) -> int:
        """The number of models whose scores are averaged, each of which left out one fold of the labels."""
        return 1

    def fold(self, number: int) -> "Scorer":
        """Return the model that left out this fold."""
        return self

    def plugins(self) -> list[str]:
        """Return the import paths of the user's own code that the scorer runs."""
        paths = [path for part in self.parts() for path in part.learner.plugins()]
        return list(dict.fromkeys(paths))


@dataclass(frozen=True)
class StoredPart:
    """A stored part is one trained model as plain data. `learner.restore(arrays, ...)` makes a scorer of it again."""

    learner: "LearnerConfig"
    arrays: Arrays
