"""This module estimates the work of training a learner once, and shrinks a learner to the work that is allowed.

Work is counted from sizes alone, so the same data always gets the same learners, on any machine. The rates below were
fitted to timings, in which a unit took about a nanosecond of one core. They need to be right only within a factor of
two or so.
"""

from dataclasses import dataclass
from math import ceil
from typing import NamedTuple, Self

import numpy as np

from nodecwr.core.arrays import GraphArrays
from nodecwr.core.backbones import Appnp, Gat
from nodecwr.core.types import Task
from nodecwr.data.folds import DEFAULT_FOLDS
from nodecwr.learners.label_features import num_label_columns
from nodecwr.learners.learner import Learner
from nodecwr.learners.neighbourhoods import table_shape
from nodecwr.learners.network import Network, SampledNetwork
from nodecwr.learners.propagation import Propagation
from nodecwr.learners.scoring import num_masking_groups
from nodecwr.learners.sign import HOPS, Sign
from nodecwr.learners.trees import Trees

# The work in one epoch of a network: a training step, and a pass for validation.
PER_EPOCH = 300_000
PER_DENSE_PRODUCT = 0.04  # for each multiply-add of the forward pass
PER_SPARSE_PRODUCT = 0.2  # the same, for sparse features and for messages
PER_ACTIVATION = 4
PER_LOGIT = 10
PER_WEIGHT = 1.5
ATTENTION_FACTOR = 4  # on a message
TYPICAL_BEST_EPOCH = 70

# The work for one tree.
PER_TREE = 500_000
PER_TABLE_CELL = 5
PER_SCORED_ROW = 2
TYPICAL_RATE_TIMES_ROUNDS = 8  # at the best round
# Trees that never stop early take several times the typical rounds, which on a large graph is minutes. So between these
# numbers of nodes, the estimate moves evenly from the typical rounds to the limit. Set by judgement.
NODES_TO_EXPECT_ALL_ROUNDS = (50_000, 200_000)

# A learner is not shrunk beyond these limits, at which it has next to nothing left to add. Set by judgement.
MAX_TREE_RATE = 0.4
MIN_ROUNDS = 3
MIN_EPOCHS = 30
MIN_STEPS = 3
MIN_SAMPLE_NODES = 2_000
MIN_SAMPLE_NODES_PER_CLASS = 20
SAMPLE_DEGREE = 16  # Edges beyond so many a node go before any node does.


@dataclass(frozen=True)
class Sizes:
    """These are the sizes on which the work of training depends. `stored` is the number of stored features a node."""

    nodes: int
    edges: int
    features: int
    stored: float
    is_sparse: bool
    labels: int
    classes: int
    routes: int
    in_time: bool

    @classmethod
    def of(cls, graph: GraphArrays, task: Task) -> Self:
        """Return the sizes. With times they rest on the task alone, so that later rows change no earlier model."""
        num_labels = len(task.train.nodes)
        num_features = graph.x.shape[1]
        in_time = graph.time is not None
        is_sparse = not (in_time or isinstance(graph.x, np.ndarray))
        return cls(
            nodes=num_labels if in_time else graph.num_nodes,
            edges=min(graph.edge_index.shape[1], 1) if in_time else graph.edge_index.shape[1],
            features=num_features,
            stored=graph.x.size / graph.num_nodes if is_sparse else num_features,
            is_sparse=is_sparse,
            labels=num_labels,
            classes=task.classes,
            routes=len(graph.routes),
            in_time=in_time,
        )


class Sized(NamedTuple):
    """This is a learner as it will train, with its work."""

    learner: Learner
    work: float
    is_shrunk: bool


def within(learner: Learner, sizes: Sizes, allowed: float) -> Sized | None:
    """Return the learner, shrunk to about the `allowed` work if it needs more. Return None if too little would be left.

    Label propagation and the networks that read only labelled rows are quick on most data and are all that suits the
    rest, so they may exceed what is allowed.
    """
    if isinstance(learner, Trees):
        return _trees_within(learner, sizes, allowed)
    if isinstance(learner, Network) and (learner.backbone.depth or learner.consistency):
        return _graph_network_within(learner, sizes, allowed)
    if isinstance(learner, Network | Sign):
        return _row_network_within(learner, sizes, allowed)
    assert isinstance(learner, Propagation)
    return _propagation_within(learner, sizes, allowed)


def _propagation_within(propagation: Propagation, sizes: Sizes, allowed: float) -> Sized:
    """Label propagation runs again for each masking group, and shrinks by taking fewer steps."""
    runs = DEFAULT_FOLDS * num_masking_groups(sizes.nodes)
    per_step = runs * sizes.classes * (PER_SPARSE_PRODUCT * sizes.edges + sizes.nodes)
    keys = propagation.backbone
    steps = int(np.clip(allowed / per_step, MIN_STEPS, keys.steps))
    shrunk = propagation.model_copy(update={"backbone": keys.model_copy(update={"steps": steps})})
    return Sized(shrunk, steps * per_step, is_shrunk=steps < keys.steps)


def _trees_within(trees: Trees, sizes: Sizes, allowed: float) -> Sized | None:
    """Trees shrink by taking fewer and longer steps."""
    keys = trees.backbone
    _, width = table_shape(sizes.features, sizes.in_time, sizes.edges > 0)
    if keys.reads_labels:
        width += num_label_columns(sizes.classes, sizes.routes)
    per_tree = PER_TREE + PER_TABLE_CELL * sizes.labels * width * keys.columns + PER_SCORED_ROW * sizes.nodes
    trees_per_round = 1 if sizes.classes == 2 else sizes.classes
    typical_rounds = min(trees.max_epochs, TYPICAL_RATE_TIMES_ROUNDS / keys.rate + trees.patience)
    rounds = float(np.interp(sizes.nodes, NODES_TO_EXPECT_ALL_ROUNDS, (typical_rounds, trees.max_epochs)))
    work = rounds * trees_per_round * per_tree
    if work <= allowed:
        return Sized(trees, work, is_shrunk=False)

    share = allowed / work
    if share * rounds < MIN_ROUNDS:
        return None
    changes = {
        "backbone": keys.model_copy(update={"rate": min(keys.rate / share, MAX_TREE_RATE)}),
        "max_epochs": ceil(share * trees.max_epochs),
        "patience": ceil(share**0.5 * trees.patience),
    }
    return Sized(trees.model_copy(update=changes), allowed, is_shrunk=True)


def _row_network_within(learner: Network | Sign, sizes: Sizes, allowed: float) -> Sized:
    """A network that reads only the labelled rows shrinks by training for fewer epochs."""
    if isinstance(learner, Sign):
        width = learner.backbone.hidden
        num_columns, _ = table_shape(sizes.features, sizes.in_time, sizes.edges > 0)
        first_layer = PER_DENSE_PRODUCT * (1 + HOPS) * num_columns * width
    else:
        width = learner.backbone.width
        first_layer = _first_layer_work(sizes, width)
    per_row = first_layer + PER_ACTIVATION * width + _logit_work(sizes, width)
    per_epoch = learner.ensemble * (PER_EPOCH + sizes.labels * per_row)
    epochs = _typical_epochs(learner)
    if epochs <= max(MIN_EPOCHS, allowed / per_epoch):
        return Sized(learner, epochs * per_epoch, is_shrunk=False)
    affordable_epochs = max(MIN_EPOCHS, int(allowed / per_epoch))
    shrunk = learner.model_copy(update={"max_epochs": affordable_epochs})
    return Sized(shrunk, affordable_epochs * per_epoch, is_shrunk=True)


def _graph_network_within(network: Network, sizes: Sizes, allowed: float) -> Sized | None:
    """A network that reads unlabelled nodes, along edges or for consistency, shrinks by training on a sample."""
    backbone = network.backbone
    width = backbone.width
    per_node = _first_layer_work(sizes, width) + _logit_work(sizes, width)
    if isinstance(backbone, Appnp):  # it spreads logits, and has one hidden layer
        per_node += PER_ACTIVATION * (width + backbone.depth * sizes.classes)
        per_edge = backbone.depth * PER_SPARSE_PRODUCT * max(sizes.classes, 8)
    else:
        per_node += max(backbone.depth, 1) * width * (PER_ACTIVATION + PER_DENSE_PRODUCT * width)
        per_edge = backbone.depth * PER_SPARSE_PRODUCT * width * (ATTENTION_FACTOR if isinstance(backbone, Gat) else 1)
    fixed = PER_EPOCH + PER_WEIGHT * sizes.features * width

    epochs = network.ensemble * _typical_epochs(network)
    work = epochs * (fixed + sizes.nodes * per_node + sizes.edges * per_edge)
    if work <= allowed:
        return Sized(network, work, is_shrunk=False)

    for_the_graph = allowed / epochs - fixed
    degree = min(sizes.edges / sizes.nodes, SAMPLE_DEGREE)
    max_nodes = int(for_the_graph / (per_node + degree * per_edge))
    if max_nodes < min(sizes.nodes, max(MIN_SAMPLE_NODES, MIN_SAMPLE_NODES_PER_CLASS * sizes.classes)):
        return None
    max_nodes = min(max_nodes, sizes.nodes)
    max_edges = int((for_the_graph - max_nodes * per_node) / per_edge) if per_edge else sizes.edges
    sampled = SampledNetwork(**dict(network), max_nodes=max_nodes, max_edges=max_edges)
    return Sized(sampled, allowed, is_shrunk=True)


def _first_layer_work(sizes: Sizes, width: int) -> float:
    return sizes.stored * width * (PER_SPARSE_PRODUCT if sizes.is_sparse else PER_DENSE_PRODUCT)


def _logit_work(sizes: Sizes, width: int) -> float:
    return sizes.classes * (PER_LOGIT + PER_DENSE_PRODUCT * width)


def _typical_epochs(learner: Network | Sign) -> int:
    return min(learner.max_epochs, TYPICAL_BEST_EPOCH + learner.patience)
