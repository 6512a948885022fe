import numpy as np
import pandas as pd
import pytest

import nodecwr
from nodecwr.data.inductive import InductiveView
from nodecwr.data.splits import SplitConfig, make_split
from nodecwr.errors import InputError
from nodecwr.experiment.retrain import retrain
from tests.accounts import accounts
from tests.experiment.support import run, tiny_graph

SPACE = {"seeds": 2, "base": {"data": "tiny.npz", "inductive": True, "max_epochs": 6}}


def curves(changed=None, **keys):
    """Of a sweep on the tiny graph, after giving one part's nodes other features and more edges."""
    graph, rng = tiny_graph(), np.random.default_rng(1)
    if changed:
        nodes = np.flatnonzero(graph[f"{changed}_mask"])
        graph["x"][nodes] = 5 * rng.normal(size=(len(nodes), 8))
        graph["edge_index"] = np.hstack([graph["edge_index"], [nodes, rng.integers(50, size=len(nodes))]])
    np.savez("tiny.npz", **graph)
    sweep, _ = run(SPACE, **keys)
    assert not sweep.missing
    return np.stack(list(next(sweep.cells()).curves.values()))


@pytest.mark.parametrize(
    "keys",
    [
        {"backbone": "gat"},
        {"backbone": "sage", "backbone.norm": "batch", "backbone.labels": 0.5},
        {"backbone": "trees", "backbone.reads_labels": True},
        {"backbone": "torch_geometric.nn.models:GCN", "backbone.hidden_channels": 4, "backbone.num_layers": 2},
    ],
    ids=lambda keys: keys["backbone"],
)
def test_training_sees_no_held_out_node_and_stopping_no_test_node(keys):
    before, other_val = curves(**keys), curves("val", **keys)
    np.testing.assert_array_equal(curves("test", **keys), before)
    np.testing.assert_array_equal(other_val[..., 0], before[..., 0])
    assert (other_val[..., 1] != before[..., 1]).any()
    assert (curves("test", inductive=False, **keys) != curves(inductive=False, **keys))[..., 0].any()


def test_test_nodes_are_scored_with_their_edges_and_an_export_agrees():
    sweep, _ = run(
        SPACE, split="random", backbone=["mlp", "gcn"], max_epochs=60, lr=0.05, rules="chow", **{"rule.cost": 0.3}
    )
    mlp, gcn = sweep.summary["test_error_mean"]
    assert gcn < 0.2 < mlp
    row = sweep.results.iloc[-1]
    model, unchanged = retrain(sweep, row)
    assert unchanged
    np.testing.assert_allclose(model.evaluation.decisions.confidence, sweep.decisions(row).confidence, atol=1e-5)


def test_tables_are_encoded_as_if_the_held_out_rows_were_not_there():
    nodes, edges = accounts(200)
    nodes["card"], edges["amount"] = [f"c{number % 40}" for number in range(200)], np.arange(len(edges)) % 7
    graph = nodecwr.Graph.from_pandas(nodes, edges, link=["card"])
    split = make_split(graph, SplitConfig(), 0)
    kept = nodes.drop(np.concatenate([own.nodes for own in split.held_out.values()]))
    among = edges[edges[["source", "target"]].isin(set(kept.iloc[:, 0])).all(axis=1)]
    without = nodecwr.Graph.from_pandas(kept.reset_index(drop=True), among, link=["card"])
    induced = InductiveView.of(graph, split)
    seen, expected = induced.arrays.seen, induced.encoding.apply(without)
    np.testing.assert_allclose(*(pd.DataFrame(one.x @ np.eye(one.x.shape[1])) for one in (seen, expected)), atol=1e-6)
    assert (seen.neighbours != expected.neighbours).nnz == 0
    model = nodecwr.fit(graph, cost=0.3, backbone="gcn", inductive=True, max_epochs=2)
    assert model.predict(graph)["best_guess"].equals(model.predictions["best_guess"])


@pytest.mark.parametrize("keys", [{"backbone": "auto"}, {"backbone": "gcn", "consistency": 1}])
def test_what_learns_from_the_whole_graph_is_refused(keys):
    with pytest.raises(InputError, match="cannot hide nodes"):
        run(SPACE, **keys)
    with pytest.raises(InputError, match="cannot hide nodes"):
        nodecwr.fit(nodecwr.load_graph("tiny.npz"), cost=0.3, inductive=True, **keys)


def test_a_module_that_caches_its_graph_is_refused():
    keys = {"backbone.hidden_channels": 4, "backbone.num_layers": 2, "backbone.cached": True}
    sweep, _ = run(SPACE, backbone="torch_geometric.nn.models:GCN", **keys)
    assert "cached=False" in sweep.missing[0].reason


def test_a_split_that_leaves_training_no_edge_is_refused():
    np.savez("tiny.npz", **tiny_graph() | {"edge_index": np.array([[0, 1], [60, 120]])})
    with pytest.raises(InputError, match="no edge"):
        run(SPACE)
