import json
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from nodecwr import fit, load_model
from nodecwr.data.graph import Graph
from nodecwr.data.splits import SplitConfig, make_split
from nodecwr.errors import ChangedGraphWarning, InputError, NodecwrError
from tests.accounts import CLASSES, QUICK, accounts
from tests.core.graphs import learnable_graph

NODES, EDGES = accounts(900)
GRAPH = Graph.from_pandas(NODES, EDGES)


@pytest.fixture(scope="module")
def certified():
    return fit(GRAPH, risk=0.15, **QUICK)


def with_masks(y):
    part = np.arange(GRAPH.num_nodes) % 3
    masks = {"train_mask": part == 0, "val_mask": part == 1, "test_mask": part == 2}
    return Graph(columns=GRAPH.columns, edge_index=GRAPH.edge_index, y=np.where(part == 2, y, GRAPH.y), **masks)


def test_a_cost_is_met_by_chows_rule_and_figures_come_from_test_nodes():
    classifier = fit(GRAPH, cost=0.1, split="fit", **QUICK)
    predictions = classifier.predictions
    assert list(predictions)[:5] == ["node_id", "prediction", "best_guess", "confidence", "accepted"]
    assert predictions["node_id"].equals(NODES["id"]) and classifier.class_names == CLASSES
    assert predictions["accepted"].equals(predictions["confidence"] >= 0.9)
    assert predictions["prediction"].isna().equals(~predictions["accepted"])

    test = make_split(GRAPH, SplitConfig(), 0, as_fit=True).test.nodes
    right, accepted = (predictions["best_guess"] == NODES["label"])[test], predictions["accepted"][test]
    metrics = classifier.metrics()
    assert 0 < accepted.mean() < 1 and right[accepted].mean() > 0.85
    assert metrics["test_accuracy"] == pytest.approx(right[accepted].mean())
    assert metrics["test_risk"] == pytest.approx((~right & accepted).mean() + 0.1 * (~accepted).mean())
    exact = stats.binomtest(accepted.sum(), len(test)).proportion_ci()
    assert metrics["test_coverage_interval"] == pytest.approx(list(exact))
    by_class = accepted.groupby(NODES["label"][test]).mean()
    assert {one["name"]: one["coverage"] for one in metrics["classes"]} == pytest.approx(by_class.to_dict())


@pytest.mark.parametrize("coverage", [0.3, 0.7, 0.9])
@pytest.mark.parametrize("labels", [60, 450])
def test_a_coverage_is_met_on_the_unlabelled_nodes_or_else_on_all_that_did_not_train(labels, coverage):
    arrays, y = learnable_graph(nodes=500, signal=0.4)
    rows = np.arange(500)
    masks = {"train_mask": rows < 30, "val_mask": (rows >= 30) & (rows < 45)}
    graph = Graph(x=arrays.x, edge_index=arrays.edge_index, y=np.where(rows < labels, y, -1), **masks)
    accepted = fit(graph, coverage=coverage, **QUICK).predictions["accepted"]
    covered = accepted[60:] if labels == 60 else accepted[30:]
    assert covered.sum() == round(coverage * len(covered))


def test_a_risk_is_certified_on_this_graph_only(certified):
    assert certified.threshold.certificate.certified and "random sample" in certified.promise()
    with warnings.catch_warnings(action="error", category=ChangedGraphWarning):
        pd.testing.assert_frame_equal(certified.predict(GRAPH), certified.predictions)
    with pytest.warns(ChangedGraphWarning):
        certified.predict(Graph.from_pandas(NODES, EDGES[10:]))


def test_a_risk_that_cannot_be_certified_rejects_every_node():
    classifier = fit(GRAPH, risk=0.001, **QUICK)
    assert not classifier.predictions["accepted"].any() and "Cannot certify" in classifier.promise()
    assert classifier.metrics()["test_accuracy"] is None


def test_test_labels_choose_nothing_and_may_be_missing(tmp_path):
    true, wrong, blank = (fit(with_masks(y), cost=0.2, **QUICK) for y in (GRAPH.y, 0, -1))
    decided = [one.predictions.drop(columns=["label", "part", "priority"]) for one in (true, wrong, blank)]
    assert decided[0].equals(decided[1]) and decided[0].equals(decided[2])
    blank.save(tmp_path / "model")
    assert load_model(tmp_path / "model").metrics()["test_coverage"] is None


def test_the_seed_decides_the_result(certified):
    assert fit(GRAPH, risk=0.15, **QUICK).predictions.equals(certified.predictions)
    assert not fit(GRAPH, risk=0.15, seed=1, **QUICK).predictions.equals(certified.predictions)


@pytest.mark.filterwarnings("ignore::nodecwr.classifier.ChangedGraphWarning")
def test_another_graph_is_read_as_the_first_was(certified):
    nodes, edges = accounts(400, seed=5)
    shuffled = nodes.drop(columns="label").sample(frac=1, random_state=0).iloc[:, ::-1]
    predictions = certified.predict(Graph.from_pandas(shuffled, edges, expected=certified.reads))
    both = predictions.drop(columns="label").merge(nodes.dropna(subset="label"), left_on="node_id", right_on="id")
    assert (both["best_guess"] == both["label"]).mean() > 0.8
    with pytest.raises(InputError, match="fitted on undirected"):
        certified.predict(Graph.from_pandas(nodes, edges, directed=True))


def test_a_column_that_gives_the_label_away_is_pointed_out(certified):
    rng = np.random.default_rng(0)
    leaky = NODES.assign(verdict=NODES["label"].str.upper(), score=GRAPH.y + rng.random(len(NODES)) / 2)
    cautions = fit(Graph.from_pandas(leaky, EDGES), cost=0.3, **QUICK).evaluation.cautions
    assert [caution.split('"')[1] for caution in cautions] == ["score", "verdict"]
    assert certified.evaluation.cautions == ()


def test_a_class_that_is_never_found_is_pointed_out():
    noise = NODES.assign(label=NODES["label"].mask(np.arange(len(NODES)) % 25 == 0, "rare"))
    evaluation = fit(Graph.from_pandas(noise, EDGES), cost=0.3, **QUICK).evaluation
    assert evaluation.cautions == ("No node is answered with these classes: rare.",)
    assert [one.name for one in evaluation.neglected] == ["rare"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "exactly one aim"),
        ({"cost": 0.2, "risk": 0.1}, "exactly one aim"),
        ({"cost": 1.5}, "cost=1.5"),
        ({"risk": float("nan")}, "risk=nan"),
        ({"cost": 0.2, "seed": -1}, "seed=-1"),
        ({"cost": 0.2, "backbon": "gcn"}, 'Did you mean "backbone"'),
        ({"cost": 0.2, "rule.delta": 0.1}, "needs risk="),
        ({"cost": 0.2, "rule.cost": 0.4}, "same thing"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(InputError, match=message):
        fit(GRAPH, **arguments)


def test_a_diverged_fit_is_an_error():
    with pytest.raises(NodecwrError, match="diverged"):
        fit(GRAPH, cost=0.3, **QUICK | {"lr": 1e30})


def test_a_reloaded_model_is_the_same_model(certified, tmp_path):
    certified.save(tmp_path / "model")
    loaded = load_model(tmp_path / "model")
    pd.testing.assert_frame_equal(loaded.predict(GRAPH), certified.predictions, check_exact=True)
    assert loaded.metrics() == certified.metrics() == json.loads((tmp_path / "model" / "metrics.json").read_text())


def test_only_a_model_is_replaced_and_only_on_request(certified, tmp_path):
    model = tmp_path / "model"
    certified.save(model)
    (model / "notes.txt").write_text("mine")
    (model / "report.html").write_text("stale")
    with pytest.raises(InputError, match="overwrite=True"):
        certified.save(model)
    certified.save(model, overwrite=True)
    assert (model / "notes.txt").read_text() == "mine" and "Predicting" in (model / "report.html").read_text()
    for other in (tmp_path, model / "notes.txt"):
        with pytest.raises(InputError, match="not a model"):
            certified.save(other, overwrite=True)
    assert list(tmp_path.iterdir()) == [model]
