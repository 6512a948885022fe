"""What the training and validation steps see of a graph, and which of its nodes belong to each replica."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from nodecwr.core.arrays import GraphArrays
from nodecwr.core.config import TrainConfig
from nodecwr.core.subgraph import Subgraph
from nodecwr.core.types import IntArray, Labelled, Task


@dataclass(frozen=True)
class Subgraphs:
    """The subgraphs for training and for validation cover the nodes of several tasks, so that folds can share a pass.

    Attributes:
        train: The receptive field of `train_targets`.
        val: The receptive field of `val_targets`, or None if there are none.
        train_targets: The nodes for which a training step gives logits, in the order of those logits.
        val_targets: The same for a validation step.
        graph: The whole graph. Training reads `graph.seen`.
    """

    train: Subgraph
    val: Subgraph | None
    train_targets: IntArray
    val_targets: IntArray
    graph: GraphArrays
    device: torch.device

    @classmethod
    def of(cls, graph: GraphArrays, config: TrainConfig, tasks: Sequence[Task], device: torch.device) -> Self:
        """Cut the subgraphs that the backbone of `config` needs for all of `tasks`."""
        training_graph = config.view(graph.seen)
        whole_graph = config.view(graph)
        train_nodes = _union([task.train.nodes for task in tasks])
        val_nodes = _union([task.val.nodes for task in tasks])

        pooled = tasks[0].pooled
        if pooled or config.consistency:  # then both steps need the logits of every node
            # Pooled tasks put no nodes first, so that the order of a seed's sums does not depend on the other seeds.
            first_nodes = train_nodes[:0] if pooled else _union([train_nodes, val_nodes])
            nodes = whole_graph.all_nodes(first_nodes)
            subgraph = config.backbone.subgraph(whole_graph, nodes, device)
            return cls(subgraph, subgraph, nodes, nodes, graph, device)

        if config.objective.reads_all_logits:
            train_nodes = training_graph.all_nodes(train_nodes)
            if len(val_nodes) and config.monitor_used == "objective":
                val_nodes = whole_graph.all_nodes(val_nodes)
        train_subgraph = config.backbone.training_subgraph(training_graph, train_nodes, device)
        val_subgraph = config.backbone.subgraph(whole_graph, val_nodes, device) if len(val_nodes) else None
        return cls(train_subgraph, val_subgraph, train_nodes, val_nodes, graph, device)


@dataclass(frozen=True)
class ReplicaView:
    """A view is a shared subgraph with what differs between replicas: their known labels and their labelled nodes.

    `rows` is (replicas, labelled nodes), and says where among the subgraph's targets each replica's nodes are. It is
    None if every replica has all the targets, in their order.
    """

    subgraph: Subgraph
    rows: Tensor | None

    @classmethod
    def of(cls, subgraph: Subgraph, targets: IntArray, labelled: Sequence[Labelled], known: Sequence[Labelled]) -> Self:
        """Make the view in which each replica is scored on its `labelled` nodes, and reads its `known` labels."""
        subgraph = subgraph.with_known_labels(known)
        nodes = np.stack([replica_labels.nodes for replica_labels in labelled])
        if nodes.shape[1] == len(targets) and (nodes == targets).all():
            return cls(subgraph, None)
        order = targets.argsort()
        rows = order[targets.searchsorted(nodes, sorter=order)]
        return cls(subgraph, torch.tensor(rows, device=subgraph.nodes.device))

    def select_labelled(self, values: Tensor) -> Tensor:
        """Select each replica's nodes: from (replicas, channels, targets) to (replicas, channels, labelled nodes)."""
        if self.rows is None:
            return values
        return values.gather(2, self.rows[:, None].expand(-1, values.shape[1], -1))

    def __getitem__(self, replicas: Tensor) -> "ReplicaView":
        """Return the view of some of the replicas."""
        subgraph = self.subgraph
        if subgraph.labels is not None:
            subgraph = replace(subgraph, labels=subgraph.labels[replicas])
        return ReplicaView(subgraph, None if self.rows is None else self.rows[replicas])


def _union(groups: Sequence[IntArray]) -> IntArray:
    """Return the distinct nodes of all the groups, in the order in which they first appear."""
    nodes = np.concatenate(groups)
    _, first_positions = np.unique(nodes, return_index=True)
    return nodes[np.sort(first_positions)]
