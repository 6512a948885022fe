"""What every learner takes and gives."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import model_validator

from nodecwr.core.arrays import GraphArrays
from nodecwr.core.config import SharedKeys
from nodecwr.core.devices import Hardware
from nodecwr.core.passes import part_of
from nodecwr.core.types import NO_LABELS, FloatArray, IntArray, Labelled, Progress, Scores, Task
from nodecwr.errors import InputError

Arrays = dict[str, np.ndarray]
NETWORKS_ONLY = ("loss", "objective", "smoothing", "consistency", "lr", "weight_decay", "monitor", "rescale")
CHUNK_ROWS = 50_000


def in_chunks(scores: Callable[[IntArray], Scores], graph: GraphArrays, nodes: IntArray | None) -> Scores:
    """Of some or all nodes. A table of them all at once could be larger than the memory."""
    nodes = np.arange(graph.num_nodes) if nodes is None else nodes
    return Scores.joined([scores(own) for own in np.array_split(nodes, 1 + len(nodes) // (CHUNK_ROWS + 1))])


class Scorer(ABC):
    """Something trained, which scores the nodes of any graph that has the same features."""

    def reads_edges(self) -> bool:
        return True

    def reads_labels(self) -> bool:
        return False

    def works_by_rows(self) -> bool:
        """Whether scoring the nodes in chunks is no more work than all at once."""
        return True

    @property
    def folds(self) -> int:
        """Its scores are the mean of this many models', each of which left out a fold of the labels."""
        return 1

    def fold(self, number: int) -> "Scorer":
        return self

    def plugins(self) -> list[str]:
        """The import paths of the user's own code that it was trained with."""
        return list(dict.fromkeys(path for part in self.parts() for path in part.learner.plugins()))

    @abstractmethod
    def scores(
        self, graph: GraphArrays, nodes: IntArray | None = None, device: str = "cpu", known: Labelled = NO_LABELS
    ) -> Scores:
        """The scores of `nodes`, in their order, or of all nodes. Those of a `known` node may echo its own label."""

    @abstractmethod
    def describe(self) -> str:
        """A short name."""

    @abstractmethod
    def parts(self) -> list["StoredPart"]:
        """All that it takes to build it again."""


@dataclass(frozen=True)
class StoredPart:
    """`learner.restore(arrays, ...)` gives a scorer."""

    learner: "Learner"
    arrays: Arrays


@dataclass(frozen=True)
class Fit:
    """One learner trained with one seed. Of several models, the curve and epochs are the leading one's."""

    model: Scorer | None
    best_epoch: int
    curve: FloatArray  # (epochs, 2): the training objective, and the monitored validation value
    device: str = "cpu"  # a GPU if any of it trained on one
    seconds: float = 0.0

    @property
    def status(self) -> Literal["ok", "diverged"]:
        return "ok" if self.model else "diverged"

    @property
    def epochs(self) -> int:
        return len(self.curve)


class Learner(SharedKeys):
    """Its `backbone` holds its name and its `backbone.*` keys. It holds no trained state."""

    sets_itself: ClassVar[tuple[str, ...]] = ()  # shared keys that users may not change

    @model_validator(mode="after")
    def _refuse_what_it_sets_itself(self) -> Self:
        for key in self.sets_itself:
            if getattr(self, key) != type(self).model_fields[key].default:
                raise ValueError(f"backbone={self.backbone.kind} sets {key} itself; name a backbone to set it.")
        return self

    @abstractmethod
    def fit(self, graph: GraphArrays, tasks: Sequence[Task], hardware: Hardware, progress: Progress) -> list[Fit]:
        """A fit for each task. They have the same numbers of nodes."""

    @property
    def trains_inductively(self) -> bool:
        """Whether it learns from `graph.seen` alone."""
        return False

    def require_inductive(self) -> None:
        if not self.trains_inductively:
            culprit = "consistency" if self.consistency else f"backbone={self.backbone.kind}"
            raise InputError(
                f"inductive=true cannot hide nodes from {culprit}, which learns from the whole graph. "
                "Name a network, such as backbone=sage, without consistency, or backbone=trees."
            )

    def members(self, graph: GraphArrays, task: Task) -> list["Learner"]:
        """What to train and blend."""
        return [self]

    @classmethod
    def fit_each(
        cls, learners: Sequence[Self], graph: GraphArrays, tasks: Sequence[Task], hardware: Hardware, progress: Progress
    ) -> list[list[Fit]]:
        """`fit` for several of one class, which may have a better way to share the hardware than to take turns."""
        return [one.fit(graph, tasks, hardware, part_of(progress, n, len(learners))) for n, one in enumerate(learners)]

    def restore(self, arrays: Arrays, features: int, classes: int) -> Scorer:
        """The scorer that stored these arrays. Raises `ValueError` if they cannot be its own."""
        raise ValueError(f"backbone={self.backbone.kind} stores nothing of its own")
