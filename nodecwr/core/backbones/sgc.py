"""This module holds `backbone=sgc`."""

from typing import Literal

import numpy as np
import torch
from torch import Generator, Tensor

from nodecwr.core.arrays import GraphArrays
from nodecwr.core.backbones.base import Backbone
from nodecwr.core.ops import project, propagate
from nodecwr.core.ops.dropout import Dropouts
from nodecwr.core.ops.sparse import SparseRows
from nodecwr.core.subgraph import Subgraph, feature_rows
from nodecwr.core.types import IntArray
from nodecwr.core.weights import Weights, bias, uniform

# Both were set by judgement. Propagating sparse features once saves time in each epoch, but fills them in, so it is
# done only up to a gigabyte of floats.
MAX_PROPAGATED_VALUES = 2**28
# Above this share of non-zeros, a dense product is taken to be quicker than a sparse one.
MAX_SPARSE_DENSITY = 0.3


class Sgc(Backbone):
    """SGC computes Â² X W + b (Wu et al., 2019)."""

    kind: Literal["sgc"] = "sgc"

    def subgraph(self, graph: GraphArrays, targets: IntArray | None, device: torch.device) -> Subgraph:
        """Return a subgraph with the features Â² X and no hops, or the ordinary one if those would be too large."""
        field = super().subgraph(graph, targets, torch.device("cpu"))
        if isinstance(field.x, SparseRows):
            values_after_one_hop = field.hops[0].shape[0] * graph.x.shape[1]
            if values_after_one_hop > MAX_PROPAGATED_VALUES:
                return super().subgraph(graph, targets, device)
            x = field.x.matrix
        else:
            x = field.x[0].numpy()

        for hop in field.hops:
            x = hop.matrix @ x
            if not isinstance(x, np.ndarray) and x.nnz > MAX_SPARSE_DENSITY * x.shape[0] * x.shape[1]:
                x = x.toarray()
        target_nodes = field.nodes[: x.shape[0]].to(device)
        return Subgraph(target_nodes, feature_rows(x, None, device), hops=())

    def initial_weights(self, features: int, outputs: int, generator: Generator) -> Weights:
        return {"weight": uniform((features, outputs), features**-0.5, generator), "bias": bias(outputs)}

    def logits(self, weights: Weights, subgraph: Subgraph, dropouts: Dropouts) -> Tensor:
        h = project(subgraph.x, weights["weight"], subgraph.nodes)
        for hop in subgraph.hops:
            h = propagate(hop, h)
        return h + weights["bias"]
