"""What the training and validation passes see of a graph, and which of it belongs to each replica."""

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
    """Each covers the nodes of all the tasks, so that folds share a pass. Consistency needs every node in both."""

    train: Subgraph
    val: Subgraph | None
    train_targets: IntArray
    val_targets: IntArray
    features: int
    device: torch.device

    @classmethod
    def of(cls, graph: GraphArrays, config: TrainConfig, tasks: Sequence[Task], device: torch.device) -> Self:
        seen, graph, backbone = config.view(graph.seen), config.view(graph), config.backbone
        train, val = _union([task.train.nodes for task in tasks]), _union([task.val.nodes for task in tasks])
        if config.consistency or tasks[0].pooled:
            every = graph.all_nodes(train[:0] if tasks[0].pooled else _union([train, val]))
            whole = backbone.subgraph(graph, every, device)
            return cls(whole, whole, every, every, graph.x.shape[1], device)
        first = backbone.training_subgraph(seen, train, device)
        second = backbone.subgraph(graph, val, device) if len(val) else None
        return cls(first, second, train, val, graph.x.shape[1], device)


@dataclass(frozen=True)
class View:
    """A subgraph with each replica's known labels, and the rows of its own nodes unless those are all the targets."""

    subgraph: Subgraph
    rows: Tensor | None

    @classmethod
    def of(cls, subgraph: Subgraph, targets: IntArray, own: Sequence[Labelled], known: Sequence[Labelled]) -> Self:
        subgraph, nodes = subgraph.showing(known), np.stack([one.nodes for one in own])
        if nodes.shape[1] == len(targets) and (nodes == targets).all():
            return cls(subgraph, None)
        order = targets.argsort()
        return cls(
            subgraph, torch.tensor(order[targets.searchsorted(nodes, sorter=order)], device=subgraph.nodes.device)
        )

    def own(self, values: Tensor) -> Tensor:
        """Of (replicas, channels, targets), each replica's own nodes."""
        return values if self.rows is None else values.gather(2, self.rows[:, None].expand(-1, values.shape[1], -1))

    def __getitem__(self, replicas: Tensor) -> "View":
        labels, rows = (None if own is None else own[replicas] for own in (self.subgraph.labels, self.rows))
        return View(self.subgraph if labels is None else replace(self.subgraph, labels=labels), rows)


def _union(groups: Sequence[IntArray]) -> IntArray:
    """In the order of first appearance."""
    nodes = np.concatenate(groups)
    return nodes[np.sort(np.unique(nodes, return_index=True)[1])]
