"""This module tells whether the direction in which an edge table lists its edges is a fact about them."""

from typing import Literal

import numpy as np
import pandas as pd

from nodecwr.data.graph import Graph
from nodecwr.data.relations import Edges

Listing = Literal["directed", "mirrored", "sorted"]

# The share of a sorted table's rows that run one way. By judgement, it allows for a few that were added by hand.
_MIN_SORTED_SHARE = 0.95


def listing_of(edges: Edges, graph: Graph) -> Listing:
    """Return how the edges are listed: both ways, in the nodes' order, or with a direction of their own.

    An undirected list often puts the lower id or the earlier row first, which says only how nodes were numbered.
    """
    if edges.is_mirrored:
        return "mirrored"
    if graph.is_directed:
        return "directed"

    ids = pd.Series(graph.node_ids).astype("str")
    by_row = np.arange(len(ids))
    by_text = ids.array.argsort()
    lengths = ids.str.len().to_numpy()
    by_number = by_text[lengths[by_text].argsort(kind="stable")]  # 9 before 10, and u9 before u10

    source, target = edges.ends
    rank = np.empty(len(ids), np.int32)
    for order in by_row, by_text, by_number:
        rank[order] = by_row
        ascending_share = np.mean(rank[source] < rank[target])
        if not 1 - _MIN_SORTED_SHARE < ascending_share < _MIN_SORTED_SHARE:
            return "sorted"
    return "directed"
