import numpy as np
import torch
from hypothesis import given, strategies
from torch_geometric.utils import grid, k_hop_subgraph

from nodecwr.core.arrays import GraphArrays
from nodecwr.core.graph_sample import sample_for_training
from nodecwr.core.types import Labelled, Task
from tests.core.graphs import graphs

NO_LIMIT = 10**9


def numbered(edge_index, num_nodes):
    """Each node's only feature is its number, so a sample says which nodes it holds."""
    return GraphArrays(np.arange(num_nodes, dtype=np.float32)[:, None], np.asarray(edge_index))


def task_on(train, val):
    return Task(0, 3, Labelled(train, train % 3), Labelled(val, val % 3))


def edges_of(graph):
    return {tuple(ends) for ends in graph.x[:, 0].astype(int)[graph.edge_index].T}


def test_a_receptive_field_that_fits_is_kept_whole_with_all_its_labels():
    edge_index, _ = grid(60, 60)
    train, val = np.arange(0, 120, 2), np.arange(1, 120, 6)
    sample, (task,) = sample_for_training(numbered(edge_index, 3_600), [task_on(train, val)], 4, 1_000, NO_LIMIT)
    field, _, _, _ = k_hop_subgraph(torch.tensor(np.append(train, val)), 4, edge_index)
    assert set(field.tolist()) <= set(sample.x[:, 0]) and sample.num_nodes <= 1_000
    np.testing.assert_array_equal(sample.x[task.train.nodes, 0], train)
    np.testing.assert_array_equal(sample.x[task.val.nodes, 0], val)


def test_labels_all_over_a_large_grid_are_sampled_in_regions_with_their_neighbours():
    edge_index, _ = grid(200, 200)
    graph = numbered(edge_index, 40_000)
    tasks = [task_on(np.arange(0, 40_000, 2), np.arange(1, 40_000, 8))]
    sample, (task,) = sample_for_training(graph, tasks, 8, 10_000, NO_LIMIT)
    assert sample.num_nodes <= 10_000
    assert len(task.train.nodes) > 0.3 * sample.num_nodes, "scattered labels would have more border than inside"
    originals = sample.x[task.train.nodes, 0].astype(int)
    np.testing.assert_array_equal(sample.neighbours.sum(1)[task.train.nodes], graph.neighbours.sum(1)[originals])


def test_a_hub_does_not_crowd_the_labels_out():
    leaves = np.arange(1, 20_000)
    star = numbered(np.hstack([[leaves, 0 * leaves], [0 * leaves, leaves]]), 20_000)
    _, (task,) = sample_for_training(star, [task_on(leaves[:500], leaves[500:600])], 2, 2_000, NO_LIMIT)
    assert len(task.train.nodes) == 500


def test_edges_are_taken_from_the_nodes_that_have_most():
    random = np.random.default_rng(0)
    to_hubs = np.stack([random.integers(2_000, size=40_000), random.integers(20, size=40_000)])
    ring = np.stack([np.arange(20, 1_999), np.arange(21, 2_000)])
    graph = numbered(np.hstack([to_hubs, ring]), 2_000)
    sample, _ = sample_for_training(graph, [task_on(np.arange(50), np.arange(50, 60))], 2, NO_LIMIT, 10_000)
    assert 9_500 < sample.edge_index.shape[1] < 10_500
    assert set(map(tuple, ring.T)) <= edges_of(sample)


@given(graph=graphs, depth=strategies.integers(1, 5), max_nodes=strategies.integers(3, 70))
def test_a_sample_is_a_part_of_the_graph_in_which_folds_keep_their_labels_and_one_size(graph, depth, max_nodes):
    graph = numbered(graph.edge_index, graph.num_nodes)
    first, second = np.arange(graph.num_nodes // 2 * 2).reshape(-1, 2).T
    sample, tasks = sample_for_training(graph, [task_on(first, second), task_on(second, first)], depth, max_nodes, 100)
    assert sample.num_nodes <= max_nodes and edges_of(sample) <= edges_of(graph)
    assert len({(len(task.train.nodes), len(task.val.nodes)) for task in tasks}) == 1
    for task, trains_on in zip(tasks, (first, second), strict=True):
        originals = sample.x[task.train.nodes, 0].astype(int)
        assert set(originals) <= set(trains_on)
        np.testing.assert_array_equal(task.train.labels, originals % 3)
