"""With times, labels are features, so a study of noisy or scarce labels must change those too."""

import numpy as np
import pytest

from nodecwr.data.splits import SplitConfig
from nodecwr.experiment.datasets import Dataset
from tests.timed import database, graph_of


def problem_of(graph, config):
    dataset = Dataset(graph)
    problem_hash = dataset.problem(config, 0, [])
    return dataset.inputs.problems[problem_hash], dataset.splits[problem_hash]


@pytest.mark.parametrize("keys", [{"noise": 0.4}, {"labels_per_class": 10}, {"train_size": 50}])
def test_histories_hold_only_the_labels_that_the_split_gives(keys):
    graph = graph_of(database(0))
    problem, split = problem_of(graph, SplitConfig(**keys))
    given = np.full(graph.num_nodes, -1)
    for labelled in split.task.train, split.task.val:
        given[labelled.nodes] = labelled.labels

    other = graph.without_labels(given < 0)
    other.y = given
    np.testing.assert_array_equal(problem.graph.x, Dataset(other).arrays(split.cutoff).x)
    assert not np.array_equal(problem.graph.x, Dataset(graph).arrays(split.cutoff).x)
