"""A class without a training node gets no output. This module hides such classes from a learner.

Left in, its logit would be pushed down in every epoch and all the others up, which blurs scores such as the energy.
Outside the learner every class keeps its number, and an absent one has the logit `NO_OUTPUT`.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nodecwr.core.arrays import GraphArrays
from nodecwr.core.types import NO_LABELS, NO_OUTPUT, IntArray, Labelled, Scores, Task
from nodecwr.learners.scorer import Scorer, StoredPart


@dataclass(frozen=True)
class OutputClasses:
    """`classes` lists, in order, those of the `num_classes` that have an output."""

    classes: tuple[int, ...]
    num_classes: int

    @classmethod
    def of(cls, task: Task) -> Self | None:
        """Return the classes that the task trains, or None if no class is to be hidden. A learner needs two."""
        trained = np.unique(task.train.labels).tolist()
        return cls(tuple(trained), task.classes) if 1 < len(trained) < task.classes else None

    def narrow_labels(self, labelled: Labelled) -> Labelled:
        """Return the labels that have an output, numbered by it."""
        kept = labelled[np.isin(labelled.labels, self.classes)]
        return Labelled(kept.nodes, np.searchsorted(self.classes, kept.labels))

    def narrow_task(self, task: Task) -> Task:
        """Return the task as a learner sees it."""

        def watch(epoch: int, val_scores: Callable[[], Scores]) -> None:
            assert task.watch
            task.watch(epoch, lambda: self.widen(val_scores()))

        return replace(
            task,
            classes=len(self.classes),
            train=self.narrow_labels(task.train),
            val=self.narrow_labels(task.val),
            watch=watch if task.watch else None,
        )

    def widen(self, scores: Scores) -> Scores:
        """Return a learner's scores with a column for every class."""
        logits = np.full((len(scores.logits), self.num_classes), NO_OUTPUT, scores.logits.dtype)
        logits[:, self.classes] = scores.logits
        return replace(scores, logits=logits)


@dataclass(frozen=True)
class WidenedScorer(Scorer):
    """This scorer gives every class a column, though its `inner` scorer was trained on only some."""

    inner: Scorer
    outputs: OutputClasses

    def scores(
        self, graph: GraphArrays, nodes: IntArray | None = None, device: str = "cpu", known: Labelled = NO_LABELS
    ) -> Scores:
        return self.outputs.widen(self.inner.scores(graph, nodes, device, self.outputs.narrow_labels(known)))

    def describe(self) -> str:
        return self.inner.describe()

    def describe_savings(self) -> str:
        return self.inner.describe_savings()

    def parts(self) -> list[StoredPart]:
        return self.inner.parts()

    def reads_edges(self) -> bool:
        return self.inner.reads_edges()

    def reads_labels(self) -> bool:
        return self.inner.reads_labels()

    @property
    def folds(self) -> int:
        return self.inner.folds

    def fold(self, number: int) -> Scorer:
        return replace(self, inner=self.inner.fold(number))
