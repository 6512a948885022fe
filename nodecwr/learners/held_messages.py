"""This module lets a network of any depth score new nodes on a local graph, by the messages of the held one.

A deep network is far too sensitive for a sample of the edges: its errors grow from layer to layer. So what each node
sends in each layer is recorded once, on the held graph. On a local graph, a node that has all its edges works out its
messages anew, and any other sends the recorded ones. These are the historical embeddings of Fey et al. (2021).

Importing this module gives `receptive_field` its forms for the two kinds of graph.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from nodecwr.core.arrays import GraphArrays, Weighting
from nodecwr.core.ops.sparse import SparseRows
from nodecwr.core.subgraph import Subgraph, feature_rows, receptive_field
from nodecwr.core.types import IntArray
from nodecwr.learners.local_graph import LocalGraph, RecordingGraph

_LARGEST_HALF = float(np.finfo(np.float16).max)


@dataclass(frozen=True, kw_only=True)
class _HookedRows(SparseRows):
    """The messages along these edges go through `hook`."""

    hook: Callable[[Tensor], Tensor]

    def messages(self, h: Tensor) -> Tensor:
        return self.hook(h)


@receptive_field.register
def _recording_field(
    graph: RecordingGraph, targets: IntArray | None, depth: int, weighting: Weighting, device: torch.device
) -> Subgraph:
    """Return the whole graph. The run's scores are not used, so the first nodes stand for the targets."""
    if not depth:
        return receptive_field(graph.held, targets, depth, weighting, device)
    # Half precision halves a large record. With times the answers are to be equal, so it will not do.
    is_compact = graph.held.is_large and graph.time is None

    def record(h: Tensor) -> Tensor:
        kept = h.clamp(-_LARGEST_HALF, _LARGEST_HALF).half() if is_compact else h.clone()
        graph.record.messages.append(kept.numpy())
        return h

    num_targets = graph.num_nodes if targets is None else len(targets)
    hops = _hops(getattr(graph, weighting), num_targets, depth, device, record)
    return Subgraph(torch.arange(graph.num_nodes), feature_rows(graph.x, None, device), hops)


@receptive_field.register
def _local_field(
    graph: LocalGraph, targets: IntArray | None, depth: int, weighting: Weighting, device: torch.device
) -> Subgraph:
    """Return the whole local graph, with the targets first. All the folds' networks share it."""
    first = np.arange(graph.num_nodes) if targets is None else targets

    def build() -> Subgraph:
        if not depth:
            return receptive_field(GraphArrays(graph.x, graph.edge_index), first, depth, weighting, device)
        nodes = np.append(first, np.setdiff1d(np.arange(graph.num_nodes), first))
        partial_rows = np.flatnonzero(graph.surroundings.is_partial[nodes])
        held_rows = graph.surroundings.rows[nodes[partial_rows]]

        def replay(h: Tensor) -> Tensor:
            # This overwrites only rows that were wrong for want of their edges.
            h.numpy()[:, partial_rows] = next(graph.recorded_messages).take(held_rows, axis=1)
            return h

        hops = _hops(getattr(graph, weighting)[nodes][:, nodes], len(first), depth, device, replay)
        return Subgraph(torch.from_numpy(nodes), feature_rows(graph.x, nodes, device), hops)

    return graph.feature_cache.get_or_compute(f"{depth} {weighting} hops", (first,), build)


def _hops(
    adjacency: csr_array, num_targets: int, depth: int, device: torch.device, hook: Callable[[Tensor], Tensor]
) -> tuple[SparseRows, ...]:
    """Return a hop for each layer, in which every node sends. In the last, only the first nodes receive."""
    to_all = _HookedRows(adjacency, adjacency.indptr[:-1], device, hook=hook)
    to_targets = _HookedRows(adjacency[:num_targets], adjacency.indptr[:num_targets], device, hook=hook)
    return (to_all,) * (depth - 1) + (to_targets,)
