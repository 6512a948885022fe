"""The example objectives go all the way: through Ray and a search, into the report and MLflow, and out as models."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from mlflow import MlflowClient

import nodecwr
from nodecwr.cli import main
from nodecwr.experiment.space.files import write_document
from tests.experiment.support import Command
from tests.tracking.helpers import all_runs

OBJECTIVES = {
    "confidnet:ConfidNet": "objective.width",
    "forward_correction:ForwardCorrection": "objective.trace_weight",
}
SPACE = {
    "seeds": 5,
    "rules": "native",  # the rule that reads the objective's own selection score
    "base": {"data": "tiny.npz", "backbone": "gcn", "max_epochs": 30, "lr": 0.05, "noise": 0.1},
    "grid": {"objective": list(OBJECTIVES)},
    "tune": {
        "minimize": "val_aurc",
        "trials": 3,
        "seeds": 2,
        "params": {"objective.width": {"low": 4, "high": 16}, "objective.trace_weight": {"low": 0.01, "high": 1}},
    },
}


@pytest.fixture(autouse=True)
def examples(folder):
    modules = [objective.partition(":")[0] for objective in OBJECTIVES]
    for module in modules:
        shutil.copy(Path(__file__).parents[2] / "examples" / f"{module}.py", folder)
    yield
    for module in modules:
        sys.modules.pop(module, None)


@pytest.mark.slow
def test_the_examples_are_tuned_on_ray_reported_tracked_and_exported():
    write_document(SPACE, Path("examples.yaml"))
    Command("examples.yaml").finished()
    sweep = nodecwr.load_sweep("runs", "examples")
    report = Path("runs/examples/report.html").read_text()
    runs = all_runs(MlflowClient(f"sqlite:///{Path('runs/mlflow.db').resolve()}"))
    assert set(sweep.results["status"]) == {"ok"} and sweep.results["test_error"].mean() < 0.25

    for objective, searched_key in OBJECTIVES.items():
        rows = sweep.results[sweep.results["objective"] == objective]
        assert rows.groupby("variant")["seed"].nunique().tolist() == [5, 5]
        assert sweep.trials[searched_key].nunique() > 1
        assert objective in report
        assert any(run.data.params.get("objective") == objective and run.data.metrics for run in runs)

        main(["export", "examples", f"objective={objective}", "variant=tuned", "--to", "model", "--overwrite"])
        model = nodecwr.load_model("model", trust_code=True)
        predicted = model.predict(nodecwr.load_graph("tiny.npz"))
        decisions = sweep.decisions(rows.query("variant == 'tuned' and seed == 0").iloc[0])
        np.testing.assert_array_equal(predicted["accepted"][100:], decisions.accepted)
        if objective == "confidnet:ConfidNet":
            scores = model.model.scores(model.encoding.apply(nodecwr.load_graph("tiny.npz")))
            np.testing.assert_allclose(scores.selection[100:], decisions.score, atol=1e-5)


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_fit_trains_an_example_in_each_fold_and_its_model_predicts_after_loading(objective):
    graph = nodecwr.Graph(**{name: np.load("tiny.npz")[name] for name in ("x", "edge_index", "y")})
    model = nodecwr.fit(graph, coverage=0.7, backbone="gcn", objective=objective, folds=3, max_epochs=10, ensemble=1)
    parts = model.model.parts()
    name = min(name for name in parts[0].arrays if name.endswith(("transition_logits", "head.2.weight")))
    assert len({part.arrays[name].tobytes() for part in parts}) == 3
    model.save("model")
    pd.testing.assert_frame_equal(nodecwr.load_model("model", trust_code=True).predict(graph), model.predict(graph))
