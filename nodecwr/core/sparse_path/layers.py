"""This module stands in for the `forward` of PyG's `GCNConv` and `GATConv`, and of `torch.nn.Dropout`.

With sparse features, most of a module's time goes into these layers. Any other layer, subclass or option runs its own
code, and so does a call with other edges than the graph's.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import Module

from nodecwr.core.arrays import GraphArrays
from nodecwr.core.ops.sparse import SparseRows
from nodecwr.core.sparse_path.attention import EdgeList, EdgeSoftmax, WeightedSum
from nodecwr.core.sparse_path.dropout import dropout
from nodecwr.core.sparse_path.features import SparseFeatures
from nodecwr.core.sparse_path.matrix import SparseMatrix

# Classes are known by name, because importing PyG takes seconds, and a module need not use it.
GCN_CONV = "torch_geometric.nn.conv.gcn_conv.GCNConv"
GAT_CONV = "torch_geometric.nn.conv.gat_conv.GATConv"
DROPOUT = "torch.nn.modules.dropout.Dropout"


class SparseInputs:
    """These are a module's inputs on the sparse path, with the layouts of the edges that its layers need."""

    def __init__(self, x: SparseRows, edge_index: Tensor) -> None:
        self.x = SparseFeatures.of(x.matrix)
        self.edge_index = edge_index
        self._graph = GraphArrays(x.matrix, edge_index.numpy())

    def call(self, module: Module) -> Any:
        """Return `module(x, edge_index)`."""
        with self._forwards_replaced(module):
            return module(self.x, self.edge_index)

    @contextmanager
    def _forwards_replaced(self, module: Module) -> Iterator[None]:
        forwards: dict[str, Callable[..., Any]] = {
            GCN_CONV: self._gcn_forward,
            GAT_CONV: self._gat_forward,
            DROPOUT: _dropout_forward,
        }
        replaced = []
        for layer in module.modules():
            forward = forwards.get(f"{type(layer).__module__}.{type(layer).__name__}")
            if forward and "forward" not in vars(layer):
                vars(layer)["forward"] = partial(forward, layer)
                replaced.append(layer)
        try:
            yield
        finally:
            for layer in replaced:
                del vars(layer)["forward"]

    @cached_property
    def _normalised_adjacency(self) -> SparseMatrix:
        return SparseMatrix.of(self._graph.symmetric)

    @cached_property
    def _edges_and_loops(self) -> EdgeList:
        loops = np.arange(self._graph.num_nodes)
        sources, targets = self._graph.edge_index
        return np.append(sources, loops).astype(np.uint32), np.append(targets, loops).astype(np.uint32)

    def _gcn_forward(self, layer: Any, x: Any, edge_index: Any, *args: Any, **kwargs: Any) -> Any:
        # `cached=True` must fill its cache as usual, since saving the module and `inductive` look for it.
        must_fill_cache = layer.cached and layer._cached_edge_index is None
        has_usual_weights = layer.normalize and not layer.improved and not must_fill_cache
        if not (has_usual_weights and self._is_usual_call(layer, x, edge_index, [*args, *kwargs.values()])):
            return type(layer).forward(layer, x, edge_index, *args, **kwargs)
        out = self._normalised_adjacency @ layer.lin(x)
        return out if layer.bias is None else out + layer.bias

    def _gat_forward(self, layer: Any, x: Any, edge_index: Any, *args: Any, **kwargs: Any) -> Any:
        if layer.lin is None or not self._is_usual_call(layer, x, edge_index, [*args, *kwargs.values()]):
            return type(layer).forward(layer, x, edge_index, *args, **kwargs)
        h = layer.lin(x).view(len(x), layer.heads, layer.out_channels)
        alpha = EdgeSoftmax.apply(self._edges_and_loops, _attention_scores(layer, h), layer.negative_slope)
        alpha = dropout(alpha, layer.dropout, layer.training)
        sums = WeightedSum.apply(self._edges_and_loops, alpha, h)

        out = sums.flatten(1) if layer.concat else sums.mean(1)
        if layer.res is not None:
            out = out + layer.res(x)
        return out if layer.bias is None else out + layer.bias

    def _is_usual_call(self, layer: Any, x: Any, edge_index: Any, other_arguments: list[Any]) -> bool:
        """Return whether the layer sums over the graph's edges and self-loops, with one float32 row for each node."""
        if edge_index is not self.edge_index or any(argument is not None for argument in other_arguments):
            return False
        if not (layer.add_self_loops and layer.aggr in ("add", "sum") and layer.flow == "source_to_target"):
            return False
        if not isinstance(x, Tensor) or torch.is_autocast_enabled("cpu"):
            return False
        return x.dim() == 2 and len(x) == self._graph.num_nodes and x.dtype == torch.float32


def _attention_scores(layer: Any, h: Tensor) -> Tensor:
    """Return each node's score as a source and as a target, (nodes, 2, heads), from h (nodes, heads, channels).

    They are (h * layer.att_src).sum(2) and (h * layer.att_dst).sum(2), which one matrix product gives sooner.
    """
    attention = torch.cat([layer.att_src, layer.att_dst])
    block_diagonals = torch.eye(layer.heads)[:, :, None] * attention[:, None]  # (2, heads, heads, channels)
    scores = h.flatten(1) @ block_diagonals.view(2 * layer.heads, -1).T
    return scores.view(len(h), 2, layer.heads)


def _dropout_forward(layer: Any, input: Tensor) -> Tensor:
    if layer.inplace:
        return type(layer).forward(layer, input)
    return dropout(input, layer.p, layer.training)
