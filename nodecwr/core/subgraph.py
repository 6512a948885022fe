"""The exact receptive field of some nodes, on the device that trains."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from nodecwr.core.arrays import GraphArrays, Weighting
from nodecwr.core.ops.sparse import SparseRows
from nodecwr.core.types import Features, IntArray, Labelled


@dataclass(frozen=True)
class Subgraph:
    """All that some target nodes' outputs depend on.

    `nodes` lists the targets, then their neighbours, and so outwards; `x` has a row for each. `hops` go
    inwards, and each one's rows are the first of its columns. Their weights come from the whole graph.
    """

    nodes: Tensor
    x: Tensor | SparseRows
    hops: tuple[SparseRows, ...]
    targets: Tensor | None = None  # their rows, where they do not come first
    labels: Tensor | None = None  # (replicas, nodes): 1 + the class where it is an input, and 0 elsewhere

    def showing(self, known: Sequence[Labelled]) -> "Subgraph":
        """With each replica's `known` labels as inputs."""
        if not known:
            return self
        beyond = 1 + int(max(own.nodes.max(initial=0) for own in known))
        labels = np.zeros((len(known), beyond + 1), np.int32)
        for row, own in zip(labels, known, strict=True):
            row[own.nodes] = 1 + own.labels
        return replace(self, labels=torch.tensor(labels, device=self.nodes.device)[:, self.nodes.clamp(max=beyond)])

    @cached_property
    @torch.inference_mode(False)
    def as_pyg(self) -> tuple[Tensor, Tensor]:
        """Copies of the features, dense, and of the outermost hop, as an `edge_index`."""
        x = self.x.matrix.toarray() if isinstance(self.x, SparseRows) else self.x[0].numpy(force=True)
        links, device = self.hops[0].matrix.tocoo(), self.nodes.device
        edge_index = np.stack([links.col, links.row], dtype=np.int64)
        return torch.tensor(x, device=device), torch.tensor(edge_index, device=device)


def receptive_field(
    graph: GraphArrays, targets: IntArray | None, depth: int, weighting: Weighting, device: torch.device
) -> Subgraph:
    """The subgraph of the distinct nodes `targets`, or of all nodes, through `depth` layers."""
    nodes, hops = _reach(graph, getattr(graph, weighting), targets, depth, device) if depth else (targets, ())
    numbers = np.arange(graph.num_nodes) if nodes is None else nodes
    return Subgraph(torch.tensor(numbers.astype(np.int64), device=device), feature_rows(graph.x, nodes, device), hops)


def _reach(
    graph: GraphArrays, adjacency: csr_array, targets: IntArray | None, depth: int, device: torch.device
) -> tuple[IntArray | None, tuple[SparseRows, ...]]:
    if targets is None:
        return None, (SparseRows(adjacency, adjacency.indptr[:-1], device),) * depth
    place = np.full(graph.num_nodes, -1, np.int32)
    place[targets] = np.arange(len(targets))
    known, hops = targets, list[SparseRows]()
    for _ in range(depth):
        if hops and hops[-1].shape[0] == len(known):  # nothing new was reached, so the hops repeat
            hops.append(hops[-1])
            continue
        rows = adjacency[known]
        reached = np.zeros(graph.num_nodes, bool)
        reached[rows.indices] = True
        new = graph.by_degree(np.flatnonzero(reached & (place < 0)))
        place[new] = len(known) + np.arange(len(new))
        cut = csr_array((rows.data, place[rows.indices], rows.indptr), (len(known), len(known) + len(new)))
        hops.append(SparseRows(cut, adjacency.indptr[known], device))
        known = np.concatenate([known, new])
    return known, tuple(reversed(hops))


def feature_rows(x: Features, nodes: IntArray | None, device: torch.device) -> Tensor | SparseRows:
    """Some or all rows of `x`, as `ops.project` takes them."""
    rows = (x if nodes is None else x[nodes]).astype(np.float32, copy=False)
    if isinstance(x, np.ndarray):
        return torch.from_numpy(np.require(rows, requirements=["C", "W"]))[None].to(device)
    return SparseRows(rows, x.indptr[:-1] if nodes is None else x.indptr[nodes], device)
