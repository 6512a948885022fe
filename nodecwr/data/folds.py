"""Folds let every label both train and validate: a model is trained for each fold, without that fold's labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from typing import Literal, Self

import numpy as np

from nodecwr.core.arrays import LARGE_NODES
from nodecwr.core.types import BoolArray, FloatArray, IntArray, Task
from nodecwr.data.graph import Graph

NO_FOLD = -1

# These were set by judgement, and trade time against accuracy. Each model of five folds has 80% of the labels.
DEFAULT_FOLDS = 5
# One fold of this many labels finds the stopping point well enough. Smaller ones take two.
LABELS_FOR_ONE_STOPPING_FOLD = 300
# With more labels than this, folds are left out one by one, down to the two that stop training and test. The labels
# that are in no fold train every model. A class counts as a label more for each so many, since it adds an output.
LABELS_FOR_ALL_FOLDS = 20_000
CLASSES_PER_LABEL = 20
FEWEST_FOLDS = 2
# On a large graph each model takes long to score every node, so that number of labels falls, as far as this.
LABELS_FOR_ALL_FOLDS_IF_HUGE = 2_000
MOST_LABELS_IN_A_FOLD = 5_000  # More would hardly narrow the estimates.
# A forward fold trains on at most so many labels, the latest. Older ones cost time and memory, and are the least like
# what is to come. Set by judgement.
MOST_LABELS_IN_TIME = 300_000


@dataclass(frozen=True, eq=False)
class Folds:
    """`fold_of_node` gives each node of the graph its fold, or `NO_FOLD`. A labelled node in no fold always trains.

    The first `num_stopping` folds are for early stopping. Their labels choose how long every model trains, so they
    cannot serve as tests. With `time`, the folds run forwards: a model trains only on the labels whose
    `label_time` has come by its fold's first decision, which is `wait` after that node's time. If nodes outside the
    folds will test the last fold's model, `tested_from` is the time of the first.
    """

    fold_of_node: IntArray
    count: int
    num_stopping: int
    time: FloatArray | None = None
    label_time: FloatArray | None = None
    wait: float = 0
    tested_from: float = np.inf

    @classmethod
    def stratified(cls, graph: Graph, nodes: IntArray, count: int | Literal["auto"], seed: int) -> Self | None:
        """Deal `nodes` into folds of one size, with the classes in proportion. Return None if they are too few.

        Folds of one size can train in one pass, so a few nodes are left over. So is a class's only node. With "auto",
        many labels are dealt into more parts than there are folds.
        """
        if count == "auto":
            count = _affordable_folds(graph, len(nodes))
            num_parts = max(DEFAULT_FOLDS, ceil(len(nodes) / MOST_LABELS_IN_A_FOLD))
        else:
            num_parts = count
        shuffled = np.random.default_rng(seed).permutation(np.sort(nodes))
        class_sizes = np.bincount(graph.y[nodes])
        dealt = shuffled[class_sizes[graph.y[shuffled]] > 1]
        dealt = dealt[len(dealt) % num_parts :]
        if not len(dealt):
            return None
        by_class = dealt[graph.y[dealt].argsort(kind="stable")]
        parts = np.arange(len(by_class)) % num_parts
        fold_of_node = np.full(graph.num_nodes, NO_FOLD, np.int8)
        fold_of_node[by_class] = np.where(parts < count, parts, NO_FOLD)
        is_large_fold = len(dealt) // num_parts >= LABELS_FOR_ONE_STOPPING_FOLD
        num_stopping = 1 if is_large_fold or count == FEWEST_FOLDS else 2
        return cls(fold_of_node, count, num_stopping)

    @classmethod
    def forward(cls, graph: Graph, periods: Sequence[IntArray], tested_from: float = np.inf) -> Self:
        """Make a fold of each period's nodes, and a last one that is empty, so that its model has every label."""
        fold_of_node = np.full(graph.num_nodes, NO_FOLD, np.int8)
        for fold, nodes in enumerate(periods):
            fold_of_node[nodes] = fold
        return cls(
            fold_of_node,
            count=len(periods) + 1,
            num_stopping=1,
            time=graph.time,
            label_time=graph.label_time,
            wait=graph.wait,
            tested_from=tested_from,
        )

    def nodes(self, fold: int) -> IntArray:
        """Return the fold's nodes, sorted."""
        return np.flatnonzero(self.fold_of_node == fold)

    def tasks(self, task: Task) -> list[Task]:
        """Return a task for each fold, which validates on that fold. `task.train` holds all the labels."""
        labels = task.train
        fold_of_label = self.fold_of_node[labels.nodes]
        tasks = []
        for fold in range(self.count):
            in_fold = fold_of_label == fold
            trains = ~in_fold if self.time is None else self._known_before(labels.nodes, in_fold)
            tasks.append(Task(task.seed * self.count + fold, task.classes, labels[trains], labels[in_fold]))
        return tasks

    @property
    def starts(self) -> tuple[float, ...]:
        """The time at which each forward fold starts, the last just after the others' end. Other folds have none."""
        if self.time is None:
            return ()
        times = [self.time[self.nodes(fold)] for fold in range(self.count - 1)]
        return (*(float(period.min()) for period in times), float(np.nextafter(times[-1].max(), np.inf)))

    def _known_before(self, nodes: IntArray, in_fold: BoolArray) -> IntArray:
        """Return the positions among `nodes` of the latest labels that are known at the fold's first decision."""
        assert self.time is not None
        assert self.label_time is not None
        first_decision = self.time[nodes[in_fold]].min(initial=self.tested_from) + self.wait
        label_times = self.label_time[nodes]
        known = np.flatnonzero(label_times <= first_decision)
        return np.sort(known[label_times[known].argsort(kind="stable")[-MOST_LABELS_IN_TIME:]])


def fold_of_time(times: FloatArray, starts: Sequence[float]) -> IntArray:
    """Return the forward fold whose model scores a node of each time. That is the last for a time outside them all.

    The time alone decides, so a node keeps its model whatever rows are added.
    """
    folds = np.searchsorted(starts, times, side="right") - 1
    return (folds % len(starts)).astype(np.int8)


def _affordable_folds(graph: Graph, num_labels: int) -> int:
    """Return how many folds are worth their time, for so many labels on this graph."""
    labels_for_all = LABELS_FOR_ALL_FOLDS * min(1, LARGE_NODES / graph.num_nodes) ** 2
    labels_for_all = max(labels_for_all, LABELS_FOR_ALL_FOLDS_IF_HUGE)
    weighted_labels = num_labels * max(1, graph.num_classes / CLASSES_PER_LABEL)
    return int(np.clip(DEFAULT_FOLDS * labels_for_all / weighted_labels, FEWEST_FOLDS, DEFAULT_FOLDS))


def fold_name(fold: int) -> str:
    """Return what a split, a saved model and the column `part` call the fold."""
    return f"fold {fold + 1}"
