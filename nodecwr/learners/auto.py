"""`backbone=auto` is the default model: a blend of unlike learners, chosen by the graph's size and its labels.

The members' settings and the limits below were chosen on the tasks that docs/default-model.md lists. A limit trades
the time that a member takes to train against the chance that the blend has a use for it.
"""

from collections.abc import Sequence
from math import ceil
from typing import Literal

import numpy as np

from nodecwr.core.arrays import GraphArrays
from nodecwr.core.backbones import AnyBackbone, Appnp, Mlp, Sage
from nodecwr.core.base_objective import Monitor
from nodecwr.core.config import EnsembleSize, EpochConfig, EpochLimit, LearningRate, Smoothing
from nodecwr.core.devices import Hardware, standard_torch_settings
from nodecwr.core.losses import CrossEntropy, GeneralisedCrossEntropy
from nodecwr.core.settings import Part
from nodecwr.core.types import Progress, Task
from nodecwr.learners.blend import blend_fits, fit_members
from nodecwr.learners.learner import Fit, Learner
from nodecwr.learners.network import Network
from nodecwr.learners.propagation import Propagation
from nodecwr.learners.sign import Sign
from nodecwr.learners.trees import TreeKeys, Trees

# Up to this size, a network may read the whole graph in every epoch.
SMALL_NODES = 50_000
SMALL_EDGES = 2_000_000
# With fewer labels a class, consistency training on the unlabelled nodes is worth its time.
SCARCE_LABELS_PER_CLASS = 50
# A deep network is tried from this many labels, and up to this adjusted homophily. Where neighbours agree more,
# averaging over them does as well.
DEEP_MIN_LABELS = 1_000
DEEP_MAX_HOMOPHILY = 0.5
# With fewer labels than this and than there are features, trees find only chance patterns.
TREES_MIN_LABELS = 100
# Every round of boosting adds a tree for each class.
TREES_MAX_CLASSES = 50
# On a large graph, running all classes' trees on every node takes longer than training, so they learn this much
# faster and are fewer.
LARGE_GRAPH_RATE_FACTOR = 2.5


class AutoKeys(Part):
    """`backbone=auto` has no `backbone.*` keys."""

    kind: Literal["auto"] = "auto"


class Auto(EpochConfig, Learner):
    """This learner trains every member that suits the task, and blends their logits.

    Its defaults are those of `nodecwr fit`. Each member scales `lr` and `patience` by factors of its own.
    """

    backbone: AutoKeys = AutoKeys()
    smoothing: Smoothing = 0
    lr: LearningRate = 0.02
    max_epochs: EpochLimit = 300
    monitor: Monitor | None = "calibrated"
    ensemble: EnsembleSize = 2

    @property
    def monitor_used(self) -> Monitor:
        """What stops the members that are networks. The trees always watch the log-loss."""
        return self.monitor or self.objective.default_monitor

    def fit(self, graph: GraphArrays, tasks: Sequence[Task], hardware: Hardware, progress: Progress) -> list[Fit]:
        """Return a blend for each task, whose weights are chosen on the task's validation nodes."""
        fits_by_member = fit_members(self.members(graph, tasks[0]), graph, tasks, hardware, progress)
        fits_by_task = zip(*fits_by_member, strict=True)
        with standard_torch_settings(hardware.threads):
            return [blend_fits(graph, fits, task) for fits, task in zip(fits_by_task, tasks, strict=True)]

    def members(self, graph: GraphArrays, task: Task) -> list[Learner]:
        """Return the candidates that suit this graph and task. Those of one class are adjacent, to train together."""
        num_labels = len(task.train.nodes)
        is_small = graph.num_nodes <= SMALL_NODES and graph.edge_index.shape[1] <= SMALL_EDGES

        if graph.time is not None:
            return self._members_in_time(graph, task)

        members: list[Learner] = [Propagation()]
        if task.classes <= TREES_MAX_CLASSES and num_labels >= min(TREES_MIN_LABELS, graph.x.shape[1]):
            members += self._trees(graph, task)
        members.append(self._sign(num_labels))
        if is_small and num_labels >= DEEP_MIN_LABELS and not _is_homophilous(graph, task):
            members.append(self._deep_sage(num_labels))
        if is_small and num_labels < SCARCE_LABELS_PER_CLASS * task.classes:
            members += self._appnps(num_labels)
        members.append(self._mlp(num_labels))
        return members

    def _members_in_time(self, graph: GraphArrays, task: Task) -> list[Learner]:
        """With times the features hold the labels and the histories, so no member reads labels itself."""
        num_labels = len(task.train.nodes)
        members: list[Learner] = []
        if task.classes <= TREES_MAX_CLASSES:
            backbones = [
                TreeKeys(leaves=10, rate=0.07, columns=0.5),
                TreeKeys(leaves=20, rate=0.08, columns=0.5, random_cuts=True),
            ]
            patience = ceil(0.3 * self.patience)
            members += [Trees(backbone=keys, max_epochs=self.max_epochs, patience=patience) for keys in backbones]
        if graph.edge_index.size:
            members.append(self._sign(num_labels))
        return [*members, self._mlp(num_labels)]

    # Below, weight decay is a constant over the number of labels, since a prior weighs less against more data.

    def _trees(self, graph: GraphArrays, task: Task) -> list[Trees]:
        """Return trees that read the known labels, and trees that still work when `predict` gets none."""
        rate_factor = LARGE_GRAPH_RATE_FACTOR if graph.is_large and task.classes > 2 else 1
        backbones = [
            TreeKeys(leaves=10, rate=rate_factor * 0.08, reads_labels=True),
            TreeKeys(leaves=10, rate=rate_factor * 0.12, random_cuts=True),
        ]
        patience = ceil(0.2 * self.patience)
        return [Trees(backbone=backbone, max_epochs=self.max_epochs, patience=patience) for backbone in backbones]

    def _sign(self, num_labels: int) -> Sign:
        return Sign(
            smoothing=self.smoothing,
            lr=self.lr,
            weight_decay=5 / num_labels,
            max_epochs=self.max_epochs,
            patience=ceil(0.2 * self.patience),
            monitor=self.monitor,
        )

    def _deep_sage(self, num_labels: int) -> Network:
        backbone = Sage(layers=8, residual=True, norm="batch", hidden=16, dropout=0, labels=0.7)
        return self._network(backbone, weight_decay=2 / num_labels, lr_factor=2, patience_factor=0.5, ensemble=1)

    def _appnps(self, num_labels: int) -> list[Network]:
        """Return APPNP with consistency training, once with cross-entropy and once with a loss for wrong labels."""
        backbone = Appnp(hidden=32, node_dropout=0.5)
        return [
            self._network(backbone, weight_decay=0.4 / num_labels, lr_factor=3, consistency=3),
            self._network(backbone, weight_decay=0.2 / num_labels, consistency=3, robust=True),
        ]

    def _mlp(self, num_labels: int) -> Network:
        return self._network(Mlp(hidden=32), weight_decay=1 / num_labels, patience_factor=0.3)

    def _network(
        self,
        backbone: AnyBackbone,
        *,
        weight_decay: float,
        lr_factor: float = 1,
        patience_factor: float = 1,
        consistency: float = 0,
        robust: bool = False,
        ensemble: int | None = None,
    ) -> Network:
        return Network(
            backbone=backbone,
            loss=GeneralisedCrossEntropy() if robust else CrossEntropy(),
            smoothing=self.smoothing,
            consistency=consistency,
            lr=lr_factor * self.lr,
            weight_decay=weight_decay,
            max_epochs=self.max_epochs,
            patience=ceil(patience_factor * self.patience),
            monitor=self.monitor,
            ensemble=ensemble or self.ensemble,
            rescale=True,
        )


def _is_homophilous(graph: GraphArrays, task: Task) -> bool:
    """Return whether the training nodes' adjusted homophily (Platonov et al., 2023) is above `DEEP_MAX_HOMOPHILY`.

    That is (h - c) / (1 - c), where h is the share of the edges among them that join one class, and c is that share
    by chance. It is compared without dividing, so that nodes with no edge among them count as not homophilous.
    """
    train = task.train
    targets, sources = graph.neighbours[train.nodes][:, train.nodes].tocoo().coords
    num_edges = len(targets)
    num_agreeing = (train.labels[targets] == train.labels[sources]).sum()
    by_chance = np.square(np.bincount(train.labels[targets]) / num_edges).sum()
    return bool(num_agreeing > num_edges * (by_chance + DEEP_MAX_HOMOPHILY * (1 - by_chance)))
