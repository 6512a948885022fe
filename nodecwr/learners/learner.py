"""This module defines what every learner takes and gives: `Learner.fit` returns a `Fit`, which holds a `Scorer`."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np

from nodecwr.core.arrays import GraphArrays
from nodecwr.core.config import LearnerConfig
from nodecwr.core.devices import Hardware
from nodecwr.core.passes import progress_of_part
from nodecwr.core.types import FloatArray, IntArray, Progress, Scores, Task
from nodecwr.errors import InputError
from nodecwr.learners.scorer import Arrays, Scorer
from nodecwr.learners.scorer import StoredPart as StoredPart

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

    @classmethod
    def trains_with(cls) -> type["Learner"]:
        """Return the class whose `fit_each` trains this learner, together with others of that class."""
        return cls

    def lineup(self, graph: GraphArrays, task: Task) -> "Lineup":
        """Return the learners to train and blend for this task. All but `auto` are their own only member."""
        return Lineup([Member(self)])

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


class Member(NamedTuple):
    """A member of a blend trains in all folds if it has `least_share` of the blend in the early-stopping ones."""

    learner: Learner
    least_share: float = 0


class Lineup(NamedTuple):
    """These are the members to train, with the names of the candidates that were shrunk or skipped to save work."""

    members: Sequence[Member]
    shrunk: tuple[str, ...] = ()
    skipped: tuple[str, ...] = ()

    @property
    def learners(self) -> list[Learner]:
        """The members' learners."""
        return [member.learner for member in self.members]

    def describe_savings(self) -> str:
        """Return a sentence on what was shrunk or skipped, or nothing if all candidates train in full."""
        names_by_saving = {"Skipped": self.skipped, "Shrunk": self.shrunk}
        savings = [f"{saving} to save work: {', '.join(names)}." for saving, names in names_by_saving.items() if names]
        return " ".join([*savings, "A higher effort, such as effort=10, trains more."]) if savings else ""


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
