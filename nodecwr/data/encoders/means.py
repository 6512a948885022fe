"""These are means of encoded features over some of a node's neighbours: along one kind of edge, or with its keys.

A network passes messages along all edges alike. These let friends count for a class, and rivals against it.
"""

from collections.abc import Sequence
from typing import Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, NonNegativeInt
from scipy.sparse import csr_array, eye_array

from nodecwr.core.types import Features, FloatArray
from nodecwr.data.encoders import dense, divide_rows, hstack_features
from nodecwr.data.encoders.base import Encoder
from nodecwr.data.encoders.keys import KeyFeatures, required_keys
from nodecwr.data.encoders.kinds import EdgeKind
from nodecwr.data.encoders.summaries import EdgeSummaries
from nodecwr.data.encoders.vocabularies import Neighbours
from nodecwr.data.graph import Graph
from nodecwr.data.neighbours import simple_adjacency
from nodecwr.data.relations import KeyMembership

# Each kind repeats the nodes' features, so these limits trade detail for memory. All were set by judgement.
_MAX_FEATURES = 100_000  # of all kinds together
_MAX_ENTRIES_PER_NODE = 128  # of all kinds together, which keeps memory linear in the nodes
_ENTRIES_ALWAYS_ALLOWED = 2**25  # so that a small graph loses nothing
_MAX_SAMPLED_PAIRS = 10_000


class Means(BaseModel):
    """This is the base of the features that average other features over some of a node's neighbours."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    positions: list[NonNegativeInt]
    """These are the columns of `features_to_average` that are averaged."""

    @property
    def statistics(self) -> list[str]:
        """Each of these names a block of features, which has one for every position."""
        raise NotImplementedError

    def encode(self, graph: Graph, x: Features) -> Features:
        """Return a block of shape (nodes, statistics × positions), given the result `x` of `features_to_average`."""
        raise NotImplementedError


def features_to_average(graph: Graph, encoders: Sequence[Encoder], blocks: Sequence[Features]) -> Features:
    """Return what each node shows its neighbours, given each encoder's block of features.

    Where nodes are known by their neighbours' ids, a node shows its own id.
    """
    shown = []
    for encoder, block in zip(encoders, blocks, strict=True):
        if isinstance(encoder, Neighbours):
            identity = eye_array(graph.num_nodes, dtype=bool, format="csr")
            shown.append(encoder.align(identity, graph.node_ids))
        elif not isinstance(encoder, EdgeSummaries | KeyFeatures):
            shown.append(block)
    return hstack_features(shown)


class KindMeans(Means, EdgeKind):
    """This averages along one kind of edge."""

    kind: Literal["kind"] = "kind"
    gain: float = 1
    """Averaging n values shrinks their deviation by √n, so the means are multiplied by that for the usual n."""

    def fit(self, graph: Graph, x: Features, num_kinds: int) -> Self:
        """Return a copy that averages the features that most neighbours have, within its share of the limits."""
        adjacency = self.adjacency(graph)
        out_degrees = adjacency.sum(axis=0)
        entries = ((x != 0).T @ out_degrees).clip(max=graph.num_nodes).astype(np.int64)  # at most, for each mean

        ranked = np.argsort(-entries, kind="stable")[: _MAX_FEATURES // num_kinds]
        budget = max(_ENTRIES_ALWAYS_ALLOWED, _MAX_ENTRIES_PER_NODE * graph.num_nodes) / num_kinds
        within_budget = entries[ranked].cumsum() <= budget
        chosen = ranked[within_budget & (entries[ranked] > 1)]

        nodes_with_neighbours = np.count_nonzero(np.diff(adjacency.indptr))
        gain = float(adjacency.nnz / nodes_with_neighbours) ** 0.5
        return self.model_copy(update={"positions": sorted(chosen.tolist()), "gain": gain})

    @property
    def statistics(self) -> list[str]:
        return [f"mean of neighbours by {self.name}"]

    def encode(self, graph: Graph, x: Features) -> Features:
        adjacency = self.adjacency(graph)
        in_degrees = np.diff(adjacency.indptr)
        return divide_rows(adjacency, in_degrees / self.gain) @ x[:, self.positions]

    def cosine_similarities(self, graph: Graph, unit_x: csr_array) -> FloatArray:
        """Return the dot product of the two ends' rows, which have length 1, for a sample of this kind's edges."""
        lower, higher = np.sort(self.adjacency(graph).tocoo().coords, axis=0).astype(np.int64)
        pairs = np.unique(lower * graph.num_nodes + higher)
        sample = pairs[:: 1 + len(pairs) // _MAX_SAMPLED_PAIRS]
        lower, higher = np.divmod(sample, graph.num_nodes)
        return (unit_x[lower] * unit_x[higher]).sum(axis=1)

    def adjacency(self, graph: Graph) -> csr_array:
        """Return the matrix whose row i marks the nodes that send to i along this kind."""
        adjacency = simple_adjacency(self.ends(graph)[::-1], graph.num_nodes, directed=graph.is_directed)
        adjacency.data = adjacency.data.astype(np.float32)
        return adjacency


class KeyMeans(Means):
    """This averages over the other nodes that have a node's keys.

    It also measures how far the node lies from their extremes, which tells a card's first, last and largest payments.
    """

    kind: Literal["key"] = "key"
    column: str

    @property
    def statistics(self) -> list[str]:
        return [
            f"mean of others with the same {self.column}",
            f"below the highest with the same {self.column}",
            f"above the lowest with the same {self.column}",
        ]

    def encode(self, graph: Graph, x: Features) -> Features:
        keys = required_keys(graph, self.column)
        values = dense(x[:, self.positions]).astype(np.float64)
        keys_per_node = np.diff(keys.members.indptr)[:, None]

        sum_of_others = keys.members @ keys.sums(values) - keys_per_node * values
        num_others = keys.members @ (keys.sizes - 1)
        means = sum_of_others / num_others.clip(1)[:, None]

        below_highest = _gap_to_highest(keys, values)
        above_lowest = _gap_to_highest(keys, -values)
        return np.hstack([means, below_highest, above_lowest], dtype=np.float32)


def _gap_to_highest(keys: KeyMembership, values: FloatArray) -> FloatArray:
    """Return the root, which widens small gaps, of a node's mean distance from the highest value under each key."""
    keys_per_node = np.diff(keys.members.indptr)[:, None]
    summed_gaps = (keys.members @ keys.maxima(values) - keys_per_node * values).clip(0)
    return np.sqrt(summed_gaps / keys_per_node.clip(1))
