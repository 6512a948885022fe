"""This module defines what every learner takes and gives: `Learner.fit` returns a `Fit`, which holds a `Scorer`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from nodecwr.core.arrays import GraphArrays
from nodecwr.core.config import LearnerConfig
from nodecwr.core.devices import Hardware
from nodecwr.core.passes import progress_of_part
from nodecwr.core.types import NO_LABELS, FloatArray, IntArray, Labelled, Progress, Scores, Task
from nodecwr.errors import InputError

Arrays = dict[str, np.ndarray]

# The most nodes that are scored at once. More take more memory, and fewer take more calls. Set by judgement: this
# many rows of the widest table for trees take about 110 MB.
CHUNK_ROWS = 50_000


class Learner(LearnerConfig):
    """A learner is a frozen config that can train. It holds no trained state: that is in the scorers it returns."""

    @abstractmethod
    def fit(self, graph: GraphArrays, tasks: Sequence[Task], hardware: Hardware, progress: Progress) -> list["Fit"]:
        """Return a fit for each task. The tasks have equal numbers of training nodes, and of validation nodes."""

    @classmethod
    def fit_each(
        cls, learners: Sequence[Self], graph: GraphArrays, tasks: Sequence[Task], hardware: Hardware, progress: Progress
    ) -> list[list["Fit"]]:
        """Return each learner's fits. They take turns, unless their class has a better way to share the hardware."""
        return [
            learner.fit(graph, tasks, hardware, progress_of_part(progress, number, len(learners)))
            for number, learner in enumerate(learners)
        ]

    def members(self, graph: GraphArrays, task: Task) -> list["Learner"]:
        """Return the learners to train and blend for this task. All but `auto` are their own only member."""
        return [self]

    @property
    def trains_inductively(self) -> bool:
        """Whether the learner reads only `graph.seen` while it trains, so that held-out nodes can be hidden from it."""
        return False

    def require_inductive(self) -> None:
        """Raise an `InputError` unless the learner trains inductively."""
        if not self.trains_inductively:
            raise not_inductive_error(f"backbone={self.backbone.kind}")

    def restore(self, arrays: Arrays, features: int, classes: int) -> "Scorer":
        """Rebuild the scorer that stored these arrays. Raise `ValueError` if they cannot be this learner's."""
        raise InputError.of("nothing_stored", "backbone={name} stores nothing of its own", name=self.backbone.kind)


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

    learner: Learner
    arrays: Arrays


@dataclass(frozen=True)
class Fit:
    """A fit is one learner trained on one task. For a blend, the curve and the epochs are its leading member's."""

    model: Scorer | None  # None if training diverged
    best_epoch: int
    curve: FloatArray  # (epochs, 2): the training objective, and the monitored validation value
    device: str = "cpu"  # a GPU if any of it trained on one
    seconds: float = 0.0

    @property
    def status(self) -> Literal["ok", "diverged"]:
        """Whether training gave a model, as the results table words it."""
        return "ok" if self.model else "diverged"

    @property
    def epochs(self) -> int:
        """The number of epochs that were run."""
        return len(self.curve)


def score_in_chunks(score: Callable[[IntArray], Scores], graph: GraphArrays, nodes: IntArray | None) -> Scores:
    """Score `nodes`, or all nodes, a chunk at a time. A table of them all could be larger than the memory."""
    if nodes is None:
        nodes = np.arange(graph.num_nodes)
    num_chunks = 1 + len(nodes) // (CHUNK_ROWS + 1)
    return Scores.joined([score(chunk) for chunk in np.array_split(nodes, num_chunks)])


def not_inductive_error(setting: str) -> InputError:
    """Return the error for a setting that needs the whole graph, where `inductive=true` hides some of it."""
    return InputError.of(
        "not_inductive",
        "inductive=true cannot hide nodes from {setting}, which learns from the whole graph. "
        "Name a network, such as backbone=sage, without consistency, or backbone=trees.",
        setting=setting,
    )
