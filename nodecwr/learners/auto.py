"""`backbone=auto`: a blend of unlike learners, chosen for the graph's size and its number of labels."""

from collections.abc import Callable, Sequence
from math import ceil
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from nodecwr.core.arrays import GraphArrays
from nodecwr.core.devices import Hardware, arithmetic
from nodecwr.core.settings import Part
from nodecwr.core.types import Progress, Task
from nodecwr.learners.blend import blended, fit_members
from nodecwr.learners.learner import Fit, Learner
from nodecwr.learners.network import Network
from nodecwr.learners.propagation import Propagation
from nodecwr.learners.sign import Sign
from nodecwr.learners.trees import Trees

SMALL_NODES, SMALL_EDGES = 50_000, 2_000_000  # up to here, a network may read the whole graph in every epoch
SCARCE = 50  # labels a class
PLENTY = 1_000  # labels
AGREEING = 0.5  # adjusted homophily (Platonov et al., 2023)
FEWEST_TREE_LABELS = 100
MOST_TREE_CLASSES = 50  # each has a tree in every round


class Candidate(NamedTuple):
    learner: type[Learner]
    keys: dict[str, Any]
    suits: Callable[[GraphArrays, Task], bool] = lambda graph, task: True
    prior: float = 0  # weight decay times the number of labels: a prior weighs less against more data
    pace: float = 1  # multiplies lr
    patience: float = 0.3  # multiplies patience


def _small(graph: GraphArrays) -> bool:
    return graph.num_nodes <= SMALL_NODES and graph.edge_index.shape[1] <= SMALL_EDGES


def _scarce_labels(graph: GraphArrays, task: Task) -> bool:
    return _small(graph) and len(task.train.nodes) < SCARCE * task.classes


def _depth_may_pay(graph: GraphArrays, task: Task) -> bool:
    """With plenty of labels, unless neighbours mostly share a class: averaging over them then does as well."""
    if not _small(graph) or len(task.train.nodes) < PLENTY:
        return False
    ends = task.train.labels[np.stack(graph.neighbours[task.train.nodes][:, task.train.nodes].tocoo().coords)]
    by_chance = np.square(np.bincount(ends[0]) / ends.shape[1]).sum()
    return bool((ends[0] == ends[1]).sum() <= ends.shape[1] * (by_chance + AGREEING * (1 - by_chance)))


def _trees_may_pay(graph: GraphArrays, task: Task) -> bool:
    """With a handful of labels and many columns, they find only chance."""
    return task.classes <= MOST_TREE_CLASSES and len(task.train.nodes) >= min(FEWEST_TREE_LABELS, graph.x.shape[1])


TREES = {"backbone": "trees", "backbone.leaves": 10, "backbone.rate": 0.08}
SMOOTH = {"backbone": "appnp", "backbone.hidden": 32, "backbone.node_dropout": 0.5, "consistency": 3}
DEEP = {"backbone": "sage", "backbone.layers": 8, "backbone.residual": True, "backbone.norm": "batch"}
DEEP |= {"backbone.hidden": 16, "backbone.dropout": 0, "backbone.labels": 0.7}
CANDIDATES = [
    Candidate(Propagation, {"backbone": "propagation"}),
    Candidate(Trees, TREES | {"backbone.reads_labels": True}, _trees_may_pay, patience=0.2),
    Candidate(Trees, TREES | {"backbone.rate": 0.12, "backbone.random_cuts": True}, _trees_may_pay, patience=0.2),
    Candidate(Sign, {"backbone": "sign"}, prior=5, patience=0.2),
    Candidate(Network, DEEP, _depth_may_pay, prior=2, pace=2, patience=0.5),
    Candidate(Network, SMOOTH, _scarce_labels, prior=0.4, pace=3, patience=1),
    Candidate(Network, SMOOTH | {"loss": "gce"}, _scarce_labels, prior=0.2, patience=1),
    Candidate(Network, {"backbone": "mlp", "backbone.hidden": 32}, prior=1),
]


class AutoKeys(Part):
    kind: Literal["auto"] = "auto"


class Auto(Learner):
    backbone: AutoKeys = AutoKeys()
    sets_itself: ClassVar = ("loss", "objective", "weight_decay", "consistency", "rescale")

    def fit(self, graph: GraphArrays, tasks: Sequence[Task], hardware: Hardware, progress: Progress) -> list[Fit]:
        fits = fit_members(self.members(graph, tasks[0]), graph, tasks, hardware, progress)
        with arithmetic(hardware.threads):
            return [blended(graph, own, task) for task, *own in zip(tasks, *fits, strict=True)]

    def members(self, graph: GraphArrays, task: Task) -> list[Learner]:
        """Each candidate that suits, on this learner's schedule. Only networks gain from an ensemble."""
        members = []
        for learner, keys, suits, prior, pace, patience in CANDIDATES:
            own = self.to_keys() | {"weight_decay": prior / len(task.train.nodes), "lr": pace * self.lr}
            own |= {"patience": ceil(patience * self.patience), "rescale": True}
            own |= {} if learner is Network and not keys.get("backbone.residual") else {"ensemble": 1}
            if learner is Trees and graph.is_large and task.classes > 2:  # each class has trees for every node to pass
                keys = keys | {"backbone.rate": 2.5 * keys["backbone.rate"]}
            if suits(graph, task):
                members.append(learner.from_keys({key: own[key] for key in own.keys() - learner.sets_itself} | keys))
        return members
