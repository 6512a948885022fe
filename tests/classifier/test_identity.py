"""Row numbers identify a fit's nodes only in a graph that starts with the same rows."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

import nodecwr
from nodecwr.data.identity import RowSketch

QUICK = {"cost": 0.3, "backbone": "trees", "max_epochs": 10}


def arrays(seed, count=300):
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=count)
    return {"x": rng.normal(size=(count, 3)) + y[:, None], "edge_index": rng.integers(count, size=(2, 900)), "y": y}


@pytest.fixture(scope="module")
def model():
    return nodecwr.fit(nodecwr.Graph(**arrays(0)), **QUICK)


def test_another_graph_of_the_same_size_has_only_new_nodes(model):
    other = nodecwr.Graph(**arrays(1))
    with pytest.warns(nodecwr.ChangedGraphWarning, match="only positions"):
        assert model.evaluate(other).to_json()["test_nodes"] == 300
    # Under ids that the fit never saw, the mean of all the folds' models scores every node.
    named = nodecwr.Graph(**arrays(1), node_ids=np.arange(1000, 1300))
    np.testing.assert_array_equal(model.predict_proba(other), model.predict_proba(named))
    assert model.predict(other)["part"].isna().all()


def test_a_grown_graph_keeps_its_old_nodes(model):
    old, new = arrays(0), arrays(1, 100)
    edge_index = np.hstack([new["edge_index"][:, :300] + [[300], [0]], old["edge_index"]])
    grown = nodecwr.Graph(x=np.vstack([old["x"], new["x"]]), edge_index=edge_index, y=np.append(old["y"], new["y"]))
    assert model.evaluate(grown).to_json()["test_nodes"] == 100
    pd.testing.assert_series_equal(model.predict(grown)["part"][:300], model.predictions["part"])


def test_graphml_positions_in_another_order_are_not_taken_for_new_labels(tmp_path):
    parts = arrays(0)

    def written(order, name):
        graph = nx.Graph()
        for place, row in enumerate(order):
            graph.add_node(f"n{place}", x=parts["x"][row, 0], label="ab"[parts["y"][row]] if row < 150 else "")
        graph.add_edges_from((f"n{a}", f"n{b}") for a, b in order.argsort()[parts["edge_index"]].T)
        nx.write_graphml(graph, tmp_path / name)
        return tmp_path / name

    fitted = nodecwr.fit(nodecwr.load_graph(written(np.arange(300), "first.graphml")), **QUICK)
    reordered = written(np.random.default_rng(0).permutation(300), "second.graphml")
    with pytest.raises(nodecwr.InputError, match="another order"):
        fitted.evaluate(nodecwr.load_graph(reordered, expected=fitted.reads))


def test_without_features_the_edges_tell_graphs_apart():
    first, second = (nodecwr.Graph(x=np.eye(300), edge_index=arrays(seed)["edge_index"]) for seed in (0, 1))
    sketch = RowSketch.of(first, [])
    assert sketch.matches(first) and not sketch.matches(second)


@given(st.integers(0, 1000), st.integers(1, 500), st.sampled_from([np.float32, np.float64, csr_array]))
def test_rows_match_whatever_their_storage(seed, count, stored_as):
    x = np.random.default_rng(seed).normal(size=(count + 5, 4)).clip(min=0)
    sketch = RowSketch.of(nodecwr.Graph(x=x[:count]), [])
    assert sketch.matches(nodecwr.Graph(x=stored_as(x)))
    assert not sketch.matches(nodecwr.Graph(x=stored_as(x + 1)))
