"""Known labels as inputs, without a network: `backbone=propagation`, and the columns that trees get."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from nodecwr.core.arrays import GraphArrays
from nodecwr.core.devices import Hardware
from nodecwr.core.settings import Part
from nodecwr.core.sparse_product import spread
from nodecwr.core.types import NO_LABELS, FloatArray, IntArray, Labelled, Progress, Scores, Task
from nodecwr.learners.learner import NETWORKS_ONLY, Arrays, Fit, Learner, Scorer, StoredPart

DOUBT = 0.05  # the weight of the class shares, against that of the labels that reach a usual node
NEAR_DOUBT, FAR_DOUBT = 0.2, 0.01  # the same in the trees' columns: in neighbours, and in the share of two-step walks


class PropagationKeys(Part):
    kind: Literal["propagation"] = "propagation"
    steps: int = Field(10, ge=1, le=100)
    teleport: float = Field(0.1, ge=0, le=1)


class Propagation(Learner):
    """Z ← (1 - teleport) Â Z + teleport Y, from the known labels Y (Zhou et al., 2004). It reads no feature."""

    backbone: PropagationKeys = PropagationKeys()
    sets_itself: ClassVar = NETWORKS_ONLY

    def fit(self, graph: GraphArrays, tasks: Sequence[Task], hardware: Hardware, progress: Progress) -> list[Fit]:
        doubt = DOUBT * len(tasks[0].train.nodes) / graph.num_nodes
        return [Fit(Spread(self, doubt * class_shares(task)), 0, np.zeros((0, 2), np.float32)) for task in tasks]

    def restore(self, arrays: Arrays, features: int, classes: int) -> "Spread":
        return Spread(self, arrays["prior"].reshape(classes))


@dataclass(frozen=True)
class Spread(Scorer):
    propagation: Propagation
    prior: FloatArray

    def reads_labels(self) -> bool:
        return True

    def scores(
        self, graph: GraphArrays, nodes: IntArray | None = None, device: str = "cpu", known: Labelled = NO_LABELS
    ) -> Scores:
        keys = self.propagation.backbone
        reached = graph.of_edges.recall(
            f"labels by {keys}", (known.nodes, known.labels), lambda: self._reached(graph, known)
        )
        votes = (reached if nodes is None else reached[nodes]) + self.prior
        return Scores(np.log(votes / votes.sum(1, keepdims=True)))

    def _reached(self, graph: GraphArrays, known: Labelled) -> FloatArray:
        keys, z = self.propagation.backbone, _one_hot(graph, known, len(self.prior))
        for _ in range(keys.steps):
            z = spread(graph.symmetric, z)
            z *= 1 - keys.teleport
            z[known.nodes, known.labels] += keys.teleport
        return z

    def describe(self) -> str:
        return "label propagation"

    def parts(self) -> list[StoredPart]:
        return [StoredPart(self.propagation, {"prior": self.prior})]


def class_shares(task: Task) -> FloatArray:
    counts = 1 + np.bincount(task.train.labels, minlength=task.classes)
    return (counts / counts.sum()).astype(np.float32)


def labels_around(graph: GraphArrays, known: Labelled, classes: int) -> FloatArray:
    """For each node and class, the share of its neighbours that are known to have it."""
    given = known.nodes, known.labels
    return graph.of_edges.recall("labels around", given, lambda: spread(graph.mean, _one_hot(graph, known, classes)))


def label_columns(graph: GraphArrays, nodes: IntArray, known: Labelled, shares: FloatArray) -> FloatArray:
    """At one hop and at two, each class's share of the known labels, drawn towards `shares`, and how many there are."""
    around, links, columns = labels_around(graph, known, len(shares)), graph.mean[nodes], []
    degrees = np.diff(links.indptr).clip(1)[:, None]
    for votes, doubt in (around[nodes], NEAR_DOUBT / degrees), (spread(links, around), FAR_DOUBT):
        total = votes.sum(1, keepdims=True)
        columns += [(votes + doubt * shares) / (total + doubt), total]
    return np.hstack(columns, dtype=np.float32)


def _one_hot(graph: GraphArrays, known: Labelled, classes: int) -> FloatArray:
    one_hot = np.zeros((graph.num_nodes, classes), np.float32)
    one_hot[known.nodes, known.labels] = 1
    return one_hot
