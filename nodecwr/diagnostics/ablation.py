"""This module takes an input away from a model by putting something ordinary in its place.

A column is taken away from every node at once. What replaces it must look usual, also once it is averaged over
neighbours: so a measurement gets its mean, and a category, text or label that of a random ordinary node.
"""

from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from nodecwr.core.arrays import GraphArrays
from nodecwr.core.types import BoolArray, Features, FloatArray, IntArray, Labelled
from nodecwr.data.encoders import dense, sampled

# These three were set by judgement.
_MAX_TIED_SHARE = 0.25  # A feature with more of the nodes at its median is no measurement: no node has its mean.
_MAX_RARE_SHARE = 0.25  # The nodes of a larger class are ordinary, and may stand in for others.
_SLOPE_PRIOR_NODES = 10  # More would trust a rare word's slope less, and pass over rare words that do matter.


class Ablation:
    """An ablation knows what is usual among a graph's features, and makes copies of them without some input.

    Args:
        arrays: the encoded graph. Any rows after the nodes' are hubs of shared keys.
        probabilities: the model's, of shape (nodes, classes).
        rare_class: the class whose nodes stand in for no others, if there is one.
    """

    def __init__(self, arrays: GraphArrays, probabilities: FloatArray, rare_class: int | None) -> None:
        self.arrays = arrays
        self.num_nodes = len(probabilities)
        self._probabilities = probabilities
        self._rare_class = rare_class
        sampled_nodes = sampled(np.arange(self.num_nodes))
        self._sampled_x = arrays.x[sampled_nodes]
        self._sampled_probabilities = probabilities[sampled_nodes]
        self._is_measurement, self.usual_values = _measurements_and_usual_values(self._sampled_x)

    @cached_property
    def variances(self) -> FloatArray:
        """This is each feature's variance over the nodes, kept above 0."""
        x = self._sampled_x
        return np.maximum((x * x).mean(axis=0, dtype=float) - x.mean(axis=0, dtype=float) ** 2, 1e-12)

    def slopes(self, label: int) -> FloatArray:
        """Return the regression slope of a class's log-odds on each feature alone, shrunk where few nodes have it."""
        x = self._sampled_x
        probabilities = self._sampled_probabilities[:, label].clip(1e-6, 1 - 1e-6)
        log_odds = np.log(probabilities / (1 - probabilities))
        covariances = (log_odds - log_odds.mean()) @ x / len(log_odds)
        num_users = (x != 0).sum(axis=0)
        return covariances / self.variances * num_users / (num_users + _SLOPE_PRIOR_NODES)

    def without_features(self, features: IntArray) -> Features:
        """Return a copy of the features in which these say nothing about any node."""
        x = self.arrays.x
        levelled = features[self._is_measurement[features]]
        swapped = features[~self._is_measurement[features]]
        if isinstance(x, np.ndarray):
            ablated = x.copy()
            ablated[: self.num_nodes, levelled] = self.usual_values[levelled]
            ablated[:, swapped] = x[self._donors[:, None], swapped]
            return ablated

        untouched = _only_columns(x, np.delete(np.arange(x.shape[1]), features))
        donated = _only_columns(x, swapped)[self._donors]
        rows = np.arange(self.num_nodes).repeat(len(levelled))
        columns = np.tile(levelled, self.num_nodes)
        return untouched + donated + _sparse_like(x, self.usual_values[columns], rows, columns)

    def without_cells(self, nodes: IntArray, features: IntArray) -> Features:
        """Return a copy of the features in which `features[i]` has its usual value for `nodes[i]`."""
        x = self.arrays.x
        usual = self.usual_values[features]
        if isinstance(x, np.ndarray):
            ablated = x.copy()
            ablated[nodes, features] = usual
            return ablated
        return x + _sparse_like(x, usual - x[nodes, features], nodes, features)

    def shuffled_labels(self, labelled: Labelled) -> Labelled:
        """Return the same nodes, each with the label of a random ordinary one."""
        return Labelled(labelled.nodes, labelled.labels[self._draw_ordinary(labelled.labels)])

    @cached_property
    def _donors(self) -> IntArray:
        """Each row takes the values of this ordinary node. Hubs keep their own."""
        donors_of_nodes = self._draw_ordinary(self._probabilities.argmax(axis=1))
        hubs = np.arange(self.num_nodes, self.arrays.num_nodes)
        return np.append(donors_of_nodes, hubs)

    def _draw_ordinary(self, classes: IntArray) -> IntArray:
        """Return for each position in `classes` a random position that holds no rare class."""
        is_ordinary = classes != self._rare_class
        is_common_after_all = is_ordinary.mean() < 1 - _MAX_RARE_SHARE
        pool = np.arange(len(classes)) if is_common_after_all else np.flatnonzero(is_ordinary)
        return np.random.default_rng(0).permutation(np.resize(pool, len(classes)))


def _measurements_and_usual_values(x: Features) -> tuple[BoolArray, FloatArray]:
    """Return which features are measurements, and each one's usual value: their mean, and the others' median."""
    is_measurement = np.zeros(x.shape[1], bool)
    usual_values = np.zeros(x.shape[1], np.float32)
    mostly_filled = np.flatnonzero(2 * (x != 0).sum(axis=0) >= x.shape[0])  # the median of any other is 0
    values = dense(x[:, mostly_filled])
    medians = np.quantile(values, 0.5, axis=0, method="lower")
    means = values.mean(axis=0, dtype=float)
    is_measurement[mostly_filled] = (values == medians).mean(axis=0) < _MAX_TIED_SHARE
    usual_values[mostly_filled] = np.where(is_measurement[mostly_filled], means, medians)
    return is_measurement, usual_values


def _only_columns(x: csr_array, columns: IntArray) -> csr_array:
    """Return a matrix of the same shape whose other columns are empty."""
    kept = csr_array((x.data * np.isin(x.indices, columns), x.indices.copy(), x.indptr.copy()), x.shape)
    kept.eliminate_zeros()
    return kept


def _sparse_like(x: csr_array, values: FloatArray, rows: IntArray, columns: IntArray) -> csr_array:
    """Return a matrix with these entries, and the shape and index type of `x`."""
    index_type = x.indices.dtype
    return csr_array((values, (rows.astype(index_type), columns.astype(index_type))), x.shape)
