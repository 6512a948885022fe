import numpy as np
import pandas as pd
import pytest

import nodecwr
from nodecwr.core.arrays import GraphArrays
from nodecwr.core.types import Labelled
from nodecwr.learners.label_features import ONE_HOP_PRIOR, label_columns

NUM_NODES = 900
TREES = {"backbone": "trees", "backbone.reads_labels": True}


def tables(column, for_same_class, for_other_class):
    """Return nodes whose columns say nothing, edges of which only `column` tells anything, and the true classes."""
    random = np.random.default_rng(0)
    y = random.integers(2, size=NUM_NODES)
    source, target = random.integers(NUM_NODES, size=(2, 6 * NUM_NODES))
    values = np.where(y[source] == y[target], for_same_class(len(source)), for_other_class(len(source)))
    labels = pd.Series(y, dtype="Int64").where(random.random(NUM_NODES) < 0.5)
    nodes = pd.DataFrame({"id": range(NUM_NODES), "noise": random.normal(size=NUM_NODES), "label": labels})
    return nodes, pd.DataFrame({"source": source, "target": target, column: values}), y


def error(predictions, nodes, y):
    return (predictions["best_guess"].astype(int) != y)[nodes["label"].isna()].mean()


@pytest.mark.parametrize(
    "edge_column",
    [
        ("tie", lambda size: "friend", lambda size: "rival"),
        ("rating", lambda size: 1 + np.arange(size) % 9, lambda size: -1 - np.arange(size) % 9),
    ],
)
def test_labels_count_for_a_class_along_one_kind_of_edge_and_against_it_along_another(edge_column, tmp_path):
    nodes, edges, y = tables(*edge_column)
    graph = nodecwr.Graph.from_pandas(nodes, edges)
    model = nodecwr.fit(graph, cost=0.3, **TREES)
    assert error(model.predictions, nodes, y) < 0.05
    assert error(nodecwr.fit(graph, cost=0.3, **TREES, **{"backbone.routes": 0}).predictions, nodes, y) > 0.3

    model.save(tmp_path / "model")
    again = nodecwr.load_model(tmp_path / "model").predict(graph)
    np.testing.assert_allclose(again["confidence"], model.predictions["confidence"], atol=1e-6)


def test_labels_are_read_apart_along_incoming_and_outgoing_edges():
    random = np.random.default_rng(0)
    y = np.arange(NUM_NODES) % 3
    source = random.integers(NUM_NODES, size=6 * NUM_NODES)
    target = 3 * random.integers(NUM_NODES // 3, size=len(source)) + (y[source] + 1) % 3  # each class sends to the next
    labels = pd.Series(y, dtype="Int64").where(random.random(NUM_NODES) < 0.15)
    nodes = pd.DataFrame({"id": range(NUM_NODES), "noise": random.normal(size=NUM_NODES), "label": labels})
    graph = nodecwr.Graph.from_pandas(nodes, pd.DataFrame({"source": source, "target": target}))
    model = nodecwr.fit(graph, cost=0.3, **TREES)
    assert [route.direction for route in model.encoding.routes] == ["incoming", "outgoing"]
    assert error(model.predictions, nodes, y) < 0.05


def test_a_routes_columns_count_the_labels_of_its_own_senders():
    route = np.array([[1, 2, 3], [0, 0, 0]])
    graph = GraphArrays(np.zeros((5, 1), np.float32), np.hstack([route, [[4], [0]]]), routes=(route,))
    known = Labelled(np.array([1, 2, 4]), np.array([0, 0, 1]))
    columns = label_columns(graph, np.array([0]), known, np.array([0.5, 0.5], np.float32), routes=1)[0]
    first_class_share = (2 + ONE_HOP_PRIOR / 2) / (2 + ONE_HOP_PRIOR)
    np.testing.assert_allclose(columns[6:9], [first_class_share, 1 - first_class_share, 2 / 3], rtol=1e-5)
