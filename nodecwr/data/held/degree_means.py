"""A new edge raises a held node's degree, and so each mean of degrees that its neighbours have as a feature.

Those neighbours are too many to be encoded again. A mean is linear, so their features are moved instead.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from nodecwr.core.types import FloatArray, IntArray
from nodecwr.data.encoders.curves import Degree
from nodecwr.data.encoders.means import KindMeans
from nodecwr.data.encoding import Encoding
from nodecwr.data.graph import Graph
from nodecwr.data.held.excerpt import Excerpt


class _Mean(NamedTuple):
    """This is one feature that averages degrees. `weights` is what one neighbour counts for at each held node."""

    feature: int
    kind: KindMeans
    weights: FloatArray


class DegreeMeans:
    """These are the features of a held graph that average the degrees of a node's neighbours. There may be none."""

    def __init__(self, graph: Graph, encoding: Encoding) -> None:
        self._num_features = encoding.num_features
        self._degrees = encoding.encoders_of(Degree)
        self._means = []
        degree_position = encoding.num_own_features - 1
        first_feature = sum(encoder.num_features for encoder in encoding.encoders)
        for means in encoding.means:
            if self._degrees and isinstance(means, KindMeans) and degree_position in means.positions:
                weights = means.gain / np.diff(means.adjacency(graph).indptr).clip(1)
                self._means.append(_Mean(first_feature + means.positions.index(degree_position), means, weights))
            first_feature += len(means.positions) * len(means.statistics)

    def __bool__(self) -> bool:
        return bool(self._means)

    def changes(self, excerpt: Excerpt, nodes: IntArray, held_rows: IntArray) -> csr_array:
        """Return what to add to the features of some of an excerpt's nodes, which are these rows of the held graph."""
        (degree,) = self._degrees
        raised_by = degree.encode(excerpt)[:, 0] - degree.transform(np.log1p(excerpt.held_in_degrees))
        changes = [mean.weights[held_rows] * (mean.kind.adjacency(excerpt) @ raised_by)[nodes] for mean in self._means]
        features = np.tile([mean.feature for mean in self._means], len(nodes))
        starts = len(self._means) * np.arange(len(nodes) + 1)
        values = np.column_stack(changes).astype(np.float32).ravel()
        return csr_array((values, features, starts), (len(nodes), self._num_features))
