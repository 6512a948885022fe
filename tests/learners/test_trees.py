import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from scipy import sparse
from scipy.special import softmax
from sklearn.metrics import log_loss
from torch_geometric.nn import APPNP
from torch_geometric.utils import coalesce

import nodecwr
from nodecwr.core.arrays import GraphArrays
from nodecwr.core.types import Labelled, Task
from nodecwr.learners import learner_from_keys
from nodecwr.learners.candidates import STATIC
from nodecwr.learners.neighbourhoods import COMPONENTS, Neighbourhoods
from nodecwr.learners.portfolio import Portfolio
from nodecwr.learners.seeds import fit_seeds
from tests.accounts import accounts
from tests.core.graphs import graphs
from tests.experiment.support import furnish, run


@given(graph=graphs)
def test_the_table_equals_its_definition(graph):
    x = graph.x if isinstance(graph.x, np.ndarray) else graph.x.toarray()
    nodes = np.arange(graph.num_nodes)
    sources, targets = graph.edge_index
    neighbours = [sorted(set(sources[targets == node]) - {node}) for node in nodes]

    def over_neighbours(values, reduce, if_none):
        return np.array([reduce(values[rows], 0) if rows else np.full(x.shape[1], if_none) for rows in neighbours])

    one_hop = over_neighbours(x, np.mean, 0)
    two_hops = over_neighbours(one_hop, np.mean, 0)
    extremes = over_neighbours(x, np.min, np.nan), over_neighbours(x, np.max, np.nan)
    degrees = [[len(rows)] for rows in neighbours]
    expected = np.hstack([x, one_hop, two_hops, *extremes, degrees])
    np.testing.assert_allclose(Neighbourhoods.of(graph).table(graph, nodes[::-2]), expected[::-2], atol=1e-5)


@given(graph=graphs)
def test_a_few_nodes_of_a_large_graph_get_the_same_hops_to_the_bit(graph):
    nodes = np.arange(graph.num_nodes)[::-3]
    neighbourhoods = Neighbourhoods.of(graph)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("nodecwr.core.arrays.LARGE_NODES", 0)
        gathered = neighbourhoods.hops(graph.with_x(graph.x), nodes, 3)
    np.testing.assert_array_equal(gathered, neighbourhoods.hops(graph, nodes, 3))


@given(graph=graphs)
def test_propagation_equals_pygs_appnp_on_the_known_labels(graph):
    nodes = np.arange(graph.num_nodes)[::2]
    known = Labelled(nodes, nodes % 3)
    (fit,) = fit_seeds(graph, learner_from_keys({"backbone": "propagation"}), [Task(0, 3, known, known)])
    one_hot = torch.zeros(graph.num_nodes, 3)
    one_hot[known.nodes, known.labels] = 1
    votes = APPNP(10, 0.1)(one_hot, coalesce(torch.tensor(graph.edge_index))).numpy() + fit.model.prior
    shares = np.exp(fit.model.scores(graph, known=known).logits)
    np.testing.assert_allclose(shares, votes / votes.sum(1, keepdims=True), rtol=1e-4)


def test_many_words_become_few_columns_and_a_number_among_them_stays():
    words = sparse.random_array((200, 500), density=0.02, rng=0, dtype=np.float32)
    x = sparse.hstack([words, np.linspace(1, 2, 200, dtype=np.float32)[:, None]], format="csr")
    graph = GraphArrays(x, np.zeros((2, 0), int))
    neighbourhoods = Neighbourhoods.of(graph)
    assert list(neighbourhoods.kept) == [500] and neighbourhoods.projection.shape == (501, COMPONENTS)
    assert neighbourhoods.table(graph, np.arange(3)).shape == (3, neighbourhoods.width)


@pytest.mark.parametrize("classes", [2, 3])
def test_trees_find_a_class_that_only_the_highest_neighbour_tells_and_keep_their_best_round(classes, monkeypatch):
    monkeypatch.setattr("nodecwr.learners.boosting.ROWS_PER_THREAD", 1)
    random = np.random.default_rng(0)
    nodes = np.arange(2_000)
    x = random.random((2_000, 3), np.float32)
    sources = (nodes[:, None] + random.integers(1, 2_000, (2_000, 4))) % 2_000
    graph = GraphArrays(x, np.stack([sources.ravel(), nodes.repeat(4)]))
    y = pd.qcut(x[sources, 0].max(1), classes, labels=False)
    noisy = np.where(random.random(2_000) < 0.1, random.integers(classes, size=2_000), y)
    task = Task(0, classes, *(Labelled(part, noisy[part]) for part in (nodes[:800], nodes[800:1_200])))
    learner = learner_from_keys({"backbone": "trees", "patience": 10})
    (fit,) = fit_seeds(graph, learner, [task], threads=1)
    (threaded,) = fit_seeds(graph, learner, [task], threads=2)
    logits = fit.model.scores(graph).logits
    assert (logits.argmax(1) == y)[1_200:].mean() > 0.93
    assert fit.best_epoch == fit.curve[:, 1].argmin() + 1 == fit.epochs - 10
    assert log_loss(task.val.labels, softmax(logits[800:1_200], 1)) == pytest.approx(fit.curve[:, 1].min(), abs=1e-4)
    np.testing.assert_array_equal(threaded.model.scores(graph).logits, logits)


def test_a_large_graph_is_scored_in_chunks_to_the_same_result(monkeypatch):
    graph = nodecwr.Graph.from_pandas(*accounts())
    by_rows = [candidate for candidate in STATIC.usual if candidate.keys["backbone"] in ("trees", "mlp")]
    monkeypatch.setattr("nodecwr.learners.auto.STATIC", Portfolio(by_rows))
    model = nodecwr.fit(graph, cost=0.2, max_epochs=20)
    monkeypatch.setattr("nodecwr.core.arrays.LARGE_NODES", 0)
    monkeypatch.setattr("nodecwr.learners.learner.CHUNK_ROWS", 7)
    assert model.model.works_by_rows() and len(model.model.members) > 1
    pd.testing.assert_frame_equal(model.predict(graph), model.predictions)


def test_a_saved_model_answers_as_the_fit_did(tmp_path):
    graph = nodecwr.Graph.from_pandas(*accounts())
    model = nodecwr.fit(graph, cost=0.2, backbone="trees", **{"backbone.leaves": 4})
    model.save(tmp_path / "model")
    pd.testing.assert_frame_equal(nodecwr.load_model(tmp_path / "model").predict(graph), model.predictions)
    with pytest.raises(nodecwr.InputError, match="lr means nothing for backbone trees"):
        nodecwr.fit(graph, cost=0.2, backbone="trees", lr=0.1)


def test_a_sweep_compares_trees_with_a_network_and_tunes_their_keys(tmp_path, monkeypatch):
    monkeypatch.chdir(furnish(tmp_path))
    params = {"backbone.leaves": {"low": 2, "high": 8}, "backbone.hidden": [4, 8]}
    space = {
        "seeds": 2,
        "base": {"data": "tiny.npz", "max_epochs": 30, "lr": 0.02, "rule.cost": 0.3},
        "grid": {"backbone": ["trees", "gcn"]},
        "rules": ["chow"],
        "tune": {"minimize": "val_risk", "trials": 2, "seeds": 1, "params": params},
    }
    results = run(space)[0].results
    trees = results[results["backbone"] == "trees"]
    assert len(results) == 8 and trees["test_error"].max() < 0.3
    assert set(trees["backbone.leaves"]) <= {15, *range(2, 9)}
    assert trees["lr"].isna().all() and set(results["lr"].dropna()) == {0.02}
    assert set(results["objective"]) == {"plain"} and set(results["max_epochs"]) == {30}
