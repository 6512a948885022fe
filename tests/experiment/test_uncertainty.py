"""Conformal sets, unseen classes, and scores that read the graph or are fitted, in sweeps and in `fit`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from mlflow import MlflowClient
from scipy.special import logsumexp
from sklearn.metrics import roc_auc_score, roc_curve

import nodecwr
from examples.propagated_energy import propagated_energy
from nodecwr.experiment.retrain import retrain
from nodecwr.rules.rule import Threshold
from tests.experiment.support import run
from tests.tracking.helpers import all_runs

ENERGY = "examples.propagated_energy:propagated_energy"
QUICK = {"backbone": "gcn", "max_epochs": 30, "lr": 0.05}
SCORES = """
import torch

class Correctness(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.head = torch.nn.LazyLinear(1, dtype=torch.float64)

    def fit(self, logits, labels):
        self.head(logits)
        optimiser = torch.optim.SGD(self.parameters(), 0.1)
        for _ in range(5):
            optimiser.zero_grad()
            right = (logits.argmax(1) == labels).double()
            torch.nn.functional.binary_cross_entropy_with_logits(self(logits), right).backward()
            optimiser.step()

    def forward(self, logits):
        return self.head(logits.sort(1).values)[:, 0]

def greedy(logits, features):
    return logits[:, 0]
"""


def planted(shown=1.0, classes=4, count=800):
    rng = np.random.default_rng(0)
    y = rng.integers(classes, size=count)
    edges = rng.integers(count, size=(2, 8 * count))
    edges = edges[:, (y[edges[0]] == y[edges[1]]) | (rng.random(edges.shape[1]) < 0.1)]
    x = rng.normal(size=(count, classes)) + np.eye(classes)[y]
    parts = {"x": x, "edge_index": np.hstack([edges, edges[::-1]]), "y": np.where(rng.random(count) < shown, y, -1)}
    np.savez("planted.npz", **parts)
    return nodecwr.load_graph("planted.npz"), y


def test_unseen_classes_have_no_output_and_their_metrics_are_scikit_learns():
    _, y = planted()
    base = QUICK | {"data": "planted.npz", "unseen_classes": 1, "rule.score": "energy", "rule.coverage": 0.7}
    sweep, _ = run({"seeds": 1, "base": base, "rules": ["coverage"]})
    row = sweep.results.iloc[0]
    split, decisions = sweep.split(row), sweep.decisions(row)
    assert y[split["train"]].max() == y[split["val"]].max() == 2 and not decisions.probabilities[:, 3].any()

    is_seen = y[split["test"]] < 3
    false_rates, true_rates, _ = roc_curve(is_seen, decisions.score, drop_intermediate=False)
    assert row["test_ood_auroc"] == pytest.approx(roc_auc_score(is_seen, decisions.score))
    assert row["test_ood_fpr95"] == pytest.approx(false_rates[true_rates >= 0.95][0])


@pytest.mark.parametrize("backbone", ["gcn", "auto"])
def test_a_class_without_a_training_node_changes_no_other_classes_probability(backbone, tmp_path):
    graph, y = planted()
    rows = np.arange(800)
    masks = {"train_mask": (rows < 300) & (y != 1), "val_mask": (rows >= 300) & (rows < 500), "test_mask": rows >= 500}
    common = {"x": graph.x, "edge_index": graph.edge_index, **masks}
    keys = {"cost": 0.3, "backbone": backbone, "max_epochs": 15}
    with_class = nodecwr.fit(nodecwr.Graph(y=y, **common), **keys)
    without = nodecwr.fit(nodecwr.Graph(y=np.array([0, -1, 1, 2])[y], **common), **keys)
    probabilities = with_class.predictions[["p_0", "p_2", "p_3"]].to_numpy()
    np.testing.assert_allclose(probabilities, without.predictions[["p_0", "p_1", "p_2"]], atol=1e-6)
    with_class.save(tmp_path / "model")
    loaded = nodecwr.load_model(tmp_path / "model")
    pd.testing.assert_frame_equal(loaded.predict(nodecwr.Graph(y=y, **common)), with_class.predictions)
    assert loaded.metrics()["test_ood_auroc"] == with_class.metrics()["test_ood_auroc"]


def test_propagated_energy_is_its_formula_in_dense_torch():
    torch.manual_seed(0)
    logits, adjacency = torch.randn(30, 4, dtype=torch.float64), (torch.rand(30, 30) < 0.3).double()
    expected = logits.logsumexp(1)
    for _ in range(2):
        expected = (expected + adjacency @ expected / adjacency.sum(1)) / 2
    torch.testing.assert_close(propagated_energy(logits, adjacency.T.nonzero().T), expected)


@pytest.mark.parametrize("keys", [{}, {"split": "fit", "folds": "auto"}], ids=["one split", "folds"])
def test_a_score_that_names_the_edges_gets_every_nodes_logits(keys):
    graph, _ = planted()
    base = QUICK | keys | {"data": "planted.npz", "rule.score": ENERGY, "rule.coverage": 0.7}
    sweep, _ = run({"seeds": 1, "base": base, "rules": ["coverage"]})
    row = sweep.results.iloc[0]
    logits = sweep.stored_fit(row["fit"]).arrays["all_logits"].astype(float)
    logits /= Threshold.model_validate_json(row["threshold"]).temperature
    expected = propagated_energy(torch.tensor(logits), torch.tensor(graph.edge_index, dtype=torch.int64)).numpy()
    split = sweep.split(row)
    np.testing.assert_allclose(sweep.decisions(row).score, expected[split["test"]])
    assert not np.allclose(expected, logsumexp(logits, axis=1)) and not np.isin(split["test"], split["train"]).any()
    exported, unchanged = retrain(sweep, row)
    assert unchanged and exported.predict(graph).equals(exported.predictions)


def test_a_fitted_score_is_swept_saved_and_loaded(tmp_path):
    graph, _ = planted()
    Path("fitted_scores.py").write_text(SCORES)
    keys = QUICK | {"rule.score": "fitted_scores:Correctness", "split": "fit"}
    model = nodecwr.fit(graph, coverage=0.7, **keys)
    model.save(tmp_path / "model")
    assert nodecwr.load_model(tmp_path / "model", trust_code=True).predict(graph).equals(model.predictions)
    base = model.keys | keys | {"data": "planted.npz", "rule.coverage": 0.7}
    sweep, _ = run({"seeds": 1, "base": base, "rules": ["coverage"]})
    np.testing.assert_allclose(sweep.decisions(sweep.results.iloc[0]).score, model.evaluation.decisions.score)
    with pytest.raises(nodecwr.InputError, match="asks for features"):
        nodecwr.fit(graph, coverage=0.7, **QUICK | {"rule.score": "fitted_scores:greedy"})


@pytest.mark.parametrize("set_score", ["lac", "aps", "daps"])
def test_fit_gives_sets_and_no_certificate(set_score, tmp_path):
    graph, y = planted(shown=0.5, count=3000)
    model = nodecwr.fit(graph, sets=0.9, **QUICK, **{"rule.set_score": set_score})
    sets = model.predictions["prediction_set"].str.split("|")
    holds_label = np.array([str(label) in names for label, names in zip(y, sets, strict=True)])
    assert holds_label[graph.y < 0].mean() == pytest.approx(0.9, abs=0.045)
    answered = model.predictions[model.predictions["accepted"]]
    assert answered["prediction"].equals(answered["prediction_set"])
    assert model.certified is None and "with probability 90%" in model.promise()

    model.save(tmp_path / "model")
    loaded = nodecwr.load_model(tmp_path / "model")
    assert loaded.predict(graph).equals(model.predictions)
    assert loaded.metrics()["test_set_size"] == model.metrics()["test_set_size"]


@pytest.mark.slow
def test_the_propagated_energy_runs_through_ray_is_tuned_and_is_reported():
    planted()
    space = {
        "seeds": 5,
        "base": QUICK
        | {"data": "planted.npz", "unseen_classes": 1, "rule.score": [ENERGY, "energy"], "rule.cost": 0.3},
        "rules": ["chow"],
        "tune": {"minimize": "val_aurc", "trials": 2, "seeds": 1, "params": {"weight_decay": [0.0001, 0.01]}},
    }
    sweep = nodecwr.sweep(space, gpus_per_trial=0)
    rows = sweep.results[sweep.results["rule.score"] == ENERGY]
    assert rows.groupby("variant")["test_ood_auroc"].count().to_dict() == {"tuned": 5, "untuned": 5}
    assert "propagated_energy" in (sweep.folder / "report.html").read_text()
    runs = all_runs(MlflowClient(f"sqlite:///{Path('runs/mlflow.db').resolve()}"))
    logged = [run for run in runs if run.data.params.get("rule.score") == ENERGY]
    assert any("test_ood_auroc" in run.data.metrics for run in logged)
