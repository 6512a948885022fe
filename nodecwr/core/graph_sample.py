"""This module cuts a graph down to a size that a network can afford to read in every epoch.

The sample is the labels' receptive field if that fits. Otherwise it is the surroundings of some of the labels, which
lie in a few connected regions, as in Cluster-GCN (Chiang et al., 2019), so that few of them are at a border.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np
from scipy.sparse import csr_array

from nodecwr.core.arrays import GraphArrays
from nodecwr.core.types import BoolArray, IntArray, Labelled, Task

# All four were set by judgement.
NUM_REGIONS = 32  # More regions stand better for the whole graph, and have longer borders.
COMPLETE_HOPS = 2  # A sampled label keeps its neighbourhood to this depth,
MOST_NODES_PER_LABEL = 50  # unless the sample would then hold fewer labels than one in so many nodes.
HUB_FAN_OUT = 25  # A neighbourhood counts as complete with this many of a node's neighbours.
NOT_REACHED = np.iinfo(np.int32).max


def sample_for_training(
    graph: GraphArrays, tasks: Sequence[Task], depth: int, max_nodes: int, max_edges: int
) -> tuple[GraphArrays, list[Task]]:
    """Return a graph of about `max_nodes` and `max_edges` at most, and the tasks with the labels that it holds.

    `depth` is the number of hops that the network reads. The tasks keep equal numbers of labels.
    """
    if graph.num_nodes > max_nodes:
        labelled = np.unique(np.concatenate([part.nodes for task in tasks for part in (task.train, task.val)]))
        nodes, kept_labelled = _choose_nodes(graph, labelled, depth, max_nodes)
        graph = graph.subgraph(nodes)
        train_sets = _in_rows([task.train for task in tasks], kept_labelled, nodes)
        val_sets = _in_rows([task.val for task in tasks], kept_labelled, nodes)
        parts = zip(tasks, train_sets, val_sets, strict=True)
        tasks = [replace(task, train=train, val=val) for task, train, val in parts]

    if graph.edge_index.shape[1] > max_edges:
        receivers = graph.edge_index[1]
        degrees = np.bincount(receivers)
        is_kept = _keep_some(degrees[receivers], _fan_out_for(degrees, max_edges))
        graph = GraphArrays(graph.x, graph.edge_index[:, is_kept])
    return graph, list(tasks)


def _choose_nodes(graph: GraphArrays, labelled: IntArray, depth: int, max_nodes: int) -> tuple[IntArray, IntArray]:
    """Return the sample's nodes, sorted, and those of `labelled` whose neighbourhoods it holds."""
    adjacency = graph.edge_cache.get_or_compute("without hubs", (), lambda: _without_hubs(graph.neighbours))
    labelled = graph.edge_cache.get_or_compute("by region", (labelled,), lambda: _by_region(adjacency, labelled))
    enough_labels = min(len(labelled), max_nodes // MOST_NODES_PER_LABEL)

    for hops in range(min(depth, COMPLETE_HOPS), -1, -1):
        first_reader = _first_reader(adjacency, labelled, hops)
        num_kept = min(len(labelled), np.partition(first_reader, max_nodes)[max_nodes])
        if num_kept >= enough_labels:
            break
    nodes = np.flatnonzero(first_reader < num_kept)

    # The ring beyond the last one that is read gives that one its true degrees.
    outer_rings = islice(_rings(graph.neighbours, nodes), depth + 1)
    for ring in outer_rings:
        room = max_nodes - len(nodes)
        nodes = np.append(nodes, np.random.default_rng(0).permutation(ring)[:room])
        if len(ring) >= room:
            break
    return np.sort(nodes), labelled[:num_kept]


def _without_hubs(adjacency: csr_array) -> csr_array:
    """Return the adjacency with about `HUB_FAN_OUT` senders at most for each node."""
    degrees = np.diff(adjacency.indptr)
    is_kept = _keep_some(degrees.repeat(degrees), HUB_FAN_OUT)
    kept_before = np.concatenate([[0], is_kept.cumsum()])
    senders = adjacency.indices[is_kept]
    return csr_array((np.ones(len(senders), bool), senders, kept_before[adjacency.indptr]), adjacency.shape)


def _by_region(adjacency: csr_array, labelled: IntArray) -> IntArray:
    """Return the labelled nodes in the order of their distance from a few of them. Ties are in a random order."""
    shuffled = np.random.default_rng(0).permutation(labelled)
    distances = np.full(adjacency.shape[0], NOT_REACHED, np.int32)
    distances[shuffled[:NUM_REGIONS]] = 0
    for distance, ring in enumerate(_rings(adjacency, shuffled[:NUM_REGIONS]), start=1):
        distances[ring] = distance
    return shuffled[distances[shuffled].argsort(kind="stable")]


def _first_reader(adjacency: csr_array, labelled: IntArray, hops: int) -> IntArray:
    """Return for each node the position in `labelled` of the first node that reads it within `hops`."""
    first_reader = np.full(adjacency.shape[0], NOT_REACHED, np.int32)
    first_reader[labelled] = np.arange(len(labelled))
    for _ in range(hops):
        np.minimum.at(first_reader, adjacency.indices, first_reader.repeat(np.diff(adjacency.indptr)))
    return first_reader


def _rings(adjacency: csr_array, start: IntArray) -> Iterator[IntArray]:
    """Yield the nodes at one hop from `start`, then those at two, until no more are reached."""
    is_reached = np.zeros(adjacency.shape[0], bool)
    ring = start
    while len(ring):
        is_reached[ring] = True
        senders = adjacency[ring].indices
        ring = np.unique(senders[~is_reached[senders]])
        yield ring


def _in_rows(label_sets: Sequence[Labelled], kept: IntArray, nodes: IntArray) -> list[Labelled]:
    """Return equally many of each set's labels that are among `kept`, with their nodes as positions in `nodes`."""
    kept_sets = [labels[np.isin(labels.nodes, kept)] for labels in label_sets]
    size = min(len(labels.nodes) for labels in kept_sets)
    # The extra ones are dropped at even steps, since the nodes may be sorted by class.
    equal_sets = [labels[np.linspace(0, len(labels.nodes), size, endpoint=False, dtype=int)] for labels in kept_sets]
    return [Labelled(nodes.searchsorted(labels.nodes), labels.labels) for labels in equal_sets]


def _fan_out_for(degrees: IntArray, max_edges: int) -> float:
    """Return the limit on each node's degree that leaves `max_edges` edges."""
    limits = np.arange(degrees.max() + 1)
    nodes_above_limit = len(degrees) - np.bincount(degrees).cumsum()
    edges_at_limit = np.concatenate([[0], nodes_above_limit[:-1].cumsum()])
    return float(np.interp(max_edges, edges_at_limit, limits))


def _keep_some(receiver_degrees: IntArray, fan_out: float) -> BoolArray:
    """Return which edges to keep, so that a node has `fan_out` of them on average, or all if it has fewer."""
    draws = np.random.default_rng(0).random(len(receiver_degrees), np.float32)
    return draws * receiver_degrees < fan_out
