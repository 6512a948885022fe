"""This module turns known labels into inputs, for label propagation and for the trees' table."""

import numpy as np

from nodecwr.core.arrays import GraphArrays
from nodecwr.core.sparse_product import sparse_matmul
from nodecwr.core.types import FloatArray, IntArray, Labelled, Task

# How strongly a node's shares of labels are drawn towards the class shares: at one hop in units of neighbours, and at
# two hops as a share of all two-step walks. More steadies nodes with few labels nearby, and blurs what those say.
# Both were set by judgement.
ONE_HOP_PRIOR = 0.2
TWO_HOP_PRIOR = 0.01


def class_shares(task: Task) -> FloatArray:
    """Return each class's share of the training labels. One is added to each count, so that no share is 0."""
    counts = 1 + np.bincount(task.train.labels, minlength=task.classes)
    return (counts / counts.sum()).astype(np.float32)


def one_hot_labels(graph: GraphArrays, known: Labelled, num_classes: int) -> FloatArray:
    """Return the known labels as a matrix (nodes, classes), in which the other nodes' rows are 0."""
    one_hot = np.zeros((graph.num_nodes, num_classes), np.float32)
    one_hot[known.nodes, known.labels] = 1
    return one_hot


def label_columns(graph: GraphArrays, nodes: IntArray, known: Labelled, shares: FloatArray, routes: int) -> FloatArray:
    """Return the columns that describe the known labels around `nodes`: (nodes, `num_label_columns`).

    At one hop and then at two, they hold each class's share of those labels, drawn towards `shares`, and the share
    of the neighbourhood that is labelled. That is along all edges, and then with the first hop along each of the
    graph's first `routes` routes.
    """

    def labels_and_their_means() -> tuple[FloatArray, FloatArray]:
        one_hot = one_hot_labels(graph, known, len(shares))
        return one_hot, sparse_matmul(graph.mean, one_hot)

    def votes_along_each_route() -> list[tuple[FloatArray, FloatArray, IntArray]]:
        one_hot, one_hop = graph.edge_cache.get_or_compute("labels around", cache_key, labels_and_their_means)
        route_means = graph.route_means[:routes] if routes else []
        votes = []
        for mean in graph.mean, *route_means:
            adjacency = mean[nodes]
            degrees = np.diff(adjacency.indptr).clip(1)[:, None]
            votes.append((sparse_matmul(adjacency, one_hot), sparse_matmul(adjacency, one_hop), degrees))
        return votes

    cache_key = known.nodes, known.labels
    # The folds' trees differ in their shares, but read the same votes.
    votes = graph.edge_cache.get_or_compute(f"votes along {routes} routes", (nodes, *cache_key), votes_along_each_route)
    columns = []
    for near, far, degrees in votes:
        columns += _shares_and_total(near, shares, ONE_HOP_PRIOR / degrees)
        columns += _shares_and_total(far, shares, TWO_HOP_PRIOR)
    return np.hstack(columns, dtype=np.float32)


def num_label_columns(num_classes: int, routes: int) -> int:
    """Return the width of `label_columns`."""
    return 2 * (num_classes + 1) * (1 + routes)


def _shares_and_total(votes: FloatArray, prior: FloatArray, prior_weight: FloatArray | float) -> list[FloatArray]:
    total = votes.sum(1, keepdims=True)
    return [(votes + prior_weight * prior) / (total + prior_weight), total]
