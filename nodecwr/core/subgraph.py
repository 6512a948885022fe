"""The receptive field of some nodes: the part of the graph on which their outputs depend.

It is like PyG's `k_hop_subgraph`, with two differences. Each layer gets only the edges that it needs, and the edges
keep the weights that they have in the whole graph, so the outputs are exactly those of the whole graph.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, singledispatch

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from nodecwr.core.arrays import GraphArrays, Weighting
from nodecwr.core.ops.sparse import SparseRows
from nodecwr.core.types import Features, IntArray, Labelled

NOT_REACHED = -1


@dataclass(frozen=True)
class Subgraph:
    """A subgraph holds all that the outputs of some target nodes depend on, on the device that computes them.

    Attributes:
        nodes: Each row's number in the whole graph. The targets come first, then their neighbours, and so outwards.
        x: The features of `nodes`: dense (1, nodes, features), or sparse (nodes, features).
        hops: An adjacency (receivers, senders) for each layer, from the outermost hop inwards. The receivers are the
            first of the senders, and are the senders of the next hop.
        targets: The rows of the targets, if the last layer's output also has other rows.
        labels: (replicas, nodes). It holds 1 + the class where a node's label is an input, and 0 elsewhere.
    """

    nodes: Tensor
    x: Tensor | SparseRows
    hops: tuple[SparseRows, ...]
    targets: Tensor | None = None
    labels: Tensor | None = None

    def with_known_labels(self, known: Sequence[Labelled]) -> "Subgraph":
        """Return this subgraph with labels as inputs. `known` has the labels of each replica, or is empty."""
        if not known:
            return self
        # The size of the whole graph is not known here, so all nodes past the last labelled one share a column of 0.
        last_column = 1 + int(max(labelled.nodes.max(initial=0) for labelled in known))
        labels_by_node = np.zeros((len(known), last_column + 1), np.int32)
        for replica, labelled in enumerate(known):
            labels_by_node[replica, labelled.nodes] = 1 + labelled.labels
        columns = self.nodes.clamp(max=last_column)
        return replace(self, labels=torch.tensor(labels_by_node, device=self.nodes.device)[:, columns])

    @cached_property
    @torch.inference_mode(False)  # the copies are cached, and training may use them later
    def as_pyg(self) -> tuple[Tensor, Tensor]:
        """Copies of the features and of the outermost hop, as a dense `x` and an `edge_index`."""
        x = self.x.matrix.toarray() if isinstance(self.x, SparseRows) else self.x[0].numpy(force=True)
        edge_index = edge_index_of(self.hops[0].matrix)
        device = self.nodes.device
        return torch.tensor(x, device=device), torch.tensor(edge_index, device=device)


def edge_index_of(adjacency: csr_array) -> IntArray:
    """Return PyG's `edge_index` (2, edges) of an adjacency (receivers, senders), in the order of the receivers."""
    entries = adjacency.tocoo()
    return np.stack([entries.col, entries.row], dtype=np.int64)


@singledispatch  # a graph that stands in for a larger one has its own: see `learners/held_messages.py`
def receptive_field(
    graph: GraphArrays, targets: IntArray | None, depth: int, weighting: Weighting, device: torch.device
) -> Subgraph:
    """Return the subgraph within `depth` hops of `targets`, which are distinct nodes, or None for all of them."""
    nodes = targets
    hops: tuple[SparseRows, ...] = ()
    if depth:
        adjacency = getattr(graph, weighting)
        if targets is None:
            hops = (SparseRows(adjacency, adjacency.indptr[:-1], device),) * depth
        else:
            nodes, hops = _breadth_first_hops(graph, adjacency, targets, depth, device)
    node_numbers = np.arange(graph.num_nodes) if nodes is None else nodes
    x = feature_rows(graph.x, nodes, device)
    return Subgraph(torch.tensor(node_numbers.astype(np.int64), device=device), x, hops)


def _breadth_first_hops(
    graph: GraphArrays, adjacency: csr_array, targets: IntArray, depth: int, device: torch.device
) -> tuple[IntArray, tuple[SparseRows, ...]]:
    """Search outwards from the targets, and return `Subgraph.nodes` and `Subgraph.hops`."""
    nodes = targets
    row_of_node = np.full(graph.num_nodes, NOT_REACHED, np.int32)
    row_of_node[targets] = np.arange(len(targets))
    hops: list[SparseRows] = []
    for _ in range(depth):
        if hops and hops[-1].shape[0] == len(nodes):  # the last hop reached nothing new, so it repeats
            hops.append(hops[-1])
            continue
        incoming = adjacency[nodes]
        is_sender = np.zeros(graph.num_nodes, bool)
        is_sender[incoming.indices] = True
        new_nodes = graph.by_degree(np.flatnonzero(is_sender & (row_of_node == NOT_REACHED)))
        row_of_node[new_nodes] = len(nodes) + np.arange(len(new_nodes))

        shape = (len(nodes), len(nodes) + len(new_nodes))
        renumbered = csr_array((incoming.data, row_of_node[incoming.indices], incoming.indptr), shape)
        hops.append(SparseRows(renumbered, adjacency.indptr[nodes], device))
        nodes = np.concatenate([nodes, new_nodes])
    return nodes, tuple(reversed(hops))


def feature_rows(x: Features, nodes: IntArray | None, device: torch.device) -> Tensor | SparseRows:
    """Return the rows of `x` for `nodes`, or all of them for None, in the form that `ops.project` takes."""
    rows = x if nodes is None else x[nodes]
    rows = rows.astype(np.float32, copy=False)
    if isinstance(x, np.ndarray):
        shareable = np.require(rows, requirements=["C_CONTIGUOUS", "WRITEABLE"])
        return torch.from_numpy(shareable)[None].to(device)
    starts = x.indptr[:-1] if nodes is None else x.indptr[nodes]
    return SparseRows(rows, starts, device)
