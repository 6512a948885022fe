from pathlib import Path

import numpy as np
import pytest

import nodecwr
from nodecwr.experiment.retrain import retrain
from tests.accounts import QUICK, accounts
from tests.experiment.support import run


@pytest.fixture
def graph():
    nodes, edges = accounts(700)
    nodes.loc[450:, "label"] = None
    Path("accounts").mkdir()
    nodes.to_csv("accounts/nodes.csv", index=False)
    edges.to_csv("accounts/edges.csv", index=False)
    return nodecwr.load_graph("accounts")


@pytest.mark.parametrize(
    ("rule", "aim"),
    [
        ("reviews", {"reviews": 30, "positive": "reject", "miss_cost": "balance"}),
        ("risk", {"risk": 0.3, "by": "country"}),
    ],
)
def test_a_sweep_reads_a_rules_columns_as_fit_does(graph, rule, aim):
    model = nodecwr.fit(graph, **aim, device="cpu", **QUICK)
    keys = {f"rule.{name}": value for name, value in aim.items()} | {
        "data": "accounts",
        "split": "fit",
        "folds": "auto",
    }
    sweep, _ = run({"seeds": 1, "base": model.keys | keys, "rules": [rule]})
    row = sweep.results.iloc[0]

    assert row["threshold"] == model.threshold.model_dump_json(exclude={"fitted_score"})
    np.testing.assert_equal(vars(sweep.decisions(row)), vars(model.evaluation.decisions))
    exported, unchanged = retrain(sweep, row)
    assert unchanged and exported.predictions.equals(model.predictions)
    if "by" in aim:
        assert row["test_worst_group_coverage"] == min(group.coverage.estimate for group in model.evaluation.groups)


@pytest.mark.slow
def test_several_values_of_each_key_share_one_fit_and_one_report(graph):
    keys = {"rule.positive": "reject", "rule.cost": 0.3, "rule.miss_cost": [5, "balance"], "rule.reviews": [10, 60]}
    keys |= QUICK | {"rule.by": ["country", "verified"], "data": "accounts", "rules": ["costs", "reviews"]}
    sweep = nodecwr.sweep("default_model", inline=True, gpus_per_trial=0, seeds=2, **keys)
    results = sweep.results
    assert len(results) == 24 and results["fit"].nunique() == 2
    assert set(results["rule.miss_cost"]) == {5, "balance"} and results["test_worst_group_error"].notna().all()
    coverage = results[results["rule"] == "reviews"].groupby("rule.reviews")["test_coverage"].mean()
    assert coverage[10] > coverage[60]
    assert "balance" in (sweep.folder / "report.html").read_text()
