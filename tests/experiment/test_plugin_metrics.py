"""A user's metric is reported, tuned on and tracked like ours, and so is ROC-AUC."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from nodecwr.errors import InputError
from nodecwr.experiment.results import load_sweep
from nodecwr.experiment.space.files import read_document
from nodecwr.tracking.runs import describe_cell
from tests.experiment.support import GRID, SEARCH, run, runner_for, tiny_graph

METRICS = """
from sklearn.metrics import balanced_accuracy_score

def balanced(probabilities, labels, accepted):
    return balanced_accuracy_score(labels, probabilities.argmax(1))

def answered(p, y, a, scale=1):
    share = a.mean()
    a[:] = False
    return scale * share

def infinite(probabilities, labels, accepted): return float("inf")
def accuracy(probabilities, labels, accepted): return 1
def size(probabilities, labels, accepted): return 1
def with_edges(probabilities, labels, accepted, edge_index): return 1
def edges_third(probabilities, labels, edge_index): return 1
def swapped(labels, probabilities, accepted): return 1
def short(probabilities, labels): return 1
def per_node(probabilities, labels, accepted): return labels
def in_torch(probabilities, labels, accepted): return accepted.float().mean()
def fiftieth(probabilities, labels, accepted): return labels[49]
constant = 3
"""
QUICK = {"backbone": "gcn", "objective.cost": 0.6}


@pytest.fixture(autouse=True)
def metrics_module(folder):
    Path("my_metrics.py").write_text(METRICS)
    yield
    sys.modules.pop("my_metrics", None)


def test_a_metric_is_added_to_stored_fits_and_reaches_every_table():
    before, _ = run(GRID, **QUICK)
    sweep, trained = run(GRID, **QUICK, metrics=["my_metrics:answered", "my_metrics:balanced", "my_metrics:infinite"])
    assert trained == 0
    results = load_sweep("runs", "tiny").results
    for _, row in results.iterrows():
        labels = sweep.stored_fit(row["fit"]).test.labels
        assert row["test_balanced"] == balanced_accuracy_score(labels, sweep.decisions(row).best_guess)
    for part in ("val", "test"):
        np.testing.assert_array_equal(results[f"{part}_answered"], before.results[f"{part}_coverage"])
        assert results[f"{part}_infinite"].isna().all()

    means = results.groupby("rule", sort=False)["test_balanced"].mean().to_numpy()
    np.testing.assert_allclose(pd.read_csv("runs/tiny/summary.csv")["test_balanced_mean"], means)
    [cell] = sweep.cells()
    np.testing.assert_allclose([run.metrics["test_balanced"] for run in describe_cell("tiny", cell)], means)
    assert cell.cell != before.results["cell"][0]  # or MLflow would keep the runs that lack the metric


@pytest.mark.parametrize(("direction", "best"), [("maximize", max), ("minimize", min)])
def test_a_search_may_go_either_way_in_a_metric(direction, best):
    keys = {f"tune.{direction}": "val_balanced", "tune.trials": 4, "seeds": 2, "metrics": "my_metrics:balanced"}
    sweep, _ = run(SEARCH, backbone="gcn", **keys)
    assert sweep.trials["value"].nunique() > 1
    tuned = sweep.summary.query("variant == 'tuned' and rule == 'native'").iloc[0]
    assert tuned["val_balanced_mean"] == pytest.approx(best(sweep.trials["value"]))
    assert read_document(Path("runs/tiny/winners.yaml"))["metrics"] == ["my_metrics:balanced"]


@pytest.mark.parametrize(
    ("metrics", "message"),
    [
        ("my_metrics:with_edges", "asks for edge_index"),
        ("my_metrics:edges_third", "asks for edge_index"),
        ("my_metrics:swapped", "asks for labels"),
        ("my_metrics:short", "should take three arguments"),
        ("my_metrics:per_node", "returns one number"),
        ("my_metrics:in_torch", "takes NumPy arrays"),
        ("my_metrics:constant", "not a Python function"),
        ("my_metrics:absent", "Cannot import my_metrics:absent"),
        ("my_metrics:accuracy", "val_accuracy, and that name is taken"),
        ("my_metrics:size", "val_size, and that name is taken"),
        (["my_metrics:balanced", "other:balanced"], "val_balanced, and that name is taken"),
        ("balanced", "should be module:function"),
    ],
)
def test_a_metric_that_cannot_work_is_refused_before_training(metrics, message):
    with pytest.raises(InputError, match=message):
        runner_for(GRID, metrics=metrics)


def test_a_metric_that_fails_on_a_subset_of_the_test_nodes_keeps_its_value():
    sweep, _ = run(GRID, **QUICK, metrics="my_metrics:fiftieth")
    assert set(sweep.results["test_fiftieth"]) == {tiny_graph()["y"][149]}


def test_a_goal_must_be_a_metric_that_the_sweep_has():
    with pytest.raises(InputError, match="must be listed in metrics"):
        runner_for(SEARCH, **{"tune.maximize": "val_balanced"})
    with pytest.raises(InputError, match="val_roc_auc needs two classes"):
        runner_for(SEARCH, **{"tune.maximize": "val_roc_auc"})


def test_roc_auc_is_scikit_learns_and_can_be_maximised():
    np.savez("two.npz", **tiny_graph(classes=2))
    sweep, _ = run(
        SEARCH, data="two.npz", backbone="gcn", seeds=2, **{"tune.maximize": "val_roc_auc", "tune.trials": 3}
    )
    for _, row in sweep.results.iterrows():
        fit = sweep.stored_fit(row["fit"])
        logits = fit.scores["test"].logits
        assert row["test_roc_auc"] == pytest.approx(roc_auc_score(fit.test.labels, logits[:, 1] - logits[:, 0]))
    tuned = sweep.summary.query("variant == 'tuned'").iloc[0]
    assert tuned["val_roc_auc_mean"] == pytest.approx(sweep.trials["value"].max())
