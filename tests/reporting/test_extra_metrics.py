"""A report shows and compares whichever extra metrics a sweep has, and only between arms that have the same task."""

import sys

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm, ttest_rel

from nodecwr.core.types import Labelled, Scores
from nodecwr.experiment.measurement import jackknife, measure
from nodecwr.reporting.choice_by_cost import choose_by_cost
from nodecwr.reporting.comparisons import Verdict, compare
from nodecwr.reporting.grouping import GroupedResults
from nodecwr.reporting.paired import Jackknife, PairedDifference
from nodecwr.reporting.sweep_report import sweep_page
from nodecwr.rules import RULES
from tests.experiment.support import run, tiny_graph
from tests.reporting.conftest import blocks, printed

TASK_KEYS = ["rule.alpha", "rule.miss_cost", "rule.recall", "rule.precision", "rule.positive", "unseen_classes"]


def mistakes(probabilities, labels, accepted):
    return (probabilities.argmax(1) != labels).mean()


def test_a_users_metric_is_shown_compared_and_exported_without_being_run(make_sweep, tmp_path, monkeypatch):
    skill = {"gcn": 3.0, "mlp": 1.0}
    grid = {"backbone": ["gcn", "mlp"]}
    sweep = make_sweep(grid, skill=lambda keys, seed: skill[keys["backbone"]], metrics=f"{__name__}:mistakes")
    monkeypatch.delattr(sys.modules[__name__], "mistakes")
    page = sweep_page([sweep])
    errors = sweep.results.pivot(index="seed", columns="backbone", values="test_error")

    [verdict] = [row.exact for row in blocks(page)["verdicts_backbone"].rows if row.exact["measure"] == "mistakes"]
    expected = ttest_rel(errors["mlp"], errors["gcn"]).confidence_interval()
    assert (verdict["seeds_only_low"], verdict["seeds_only_high"]) == pytest.approx(tuple(expected))
    assert verdict["low"] < verdict["seeds_only_low"]
    assert verdict["verdict"] == Verdict.HIGHER  # nothing says whether that is better

    assert f"{errors['mlp'].mean():.4f}±" in printed(sweep)
    page.export(tmp_path / "paper", "svg")
    np.testing.assert_allclose(pd.read_csv(tmp_path / "paper/results.csv")["mistakes_mean"], errors.mean(), atol=1e-6)
    assert "mistakes" in (tmp_path / "paper/results.tex").read_text()


def test_sweeps_with_and_without_a_metric_share_a_page(make_sweep):
    without = make_sweep({"backbone": ["gcn", "mlp"]}, name="without")
    with_metric = make_sweep({"backbone": ["gcn"]}, name="with", metrics=f"{__name__}:mistakes")
    rows = blocks(sweep_page([without, with_metric]))["results"].rows
    assert [row.exact["mistakes_n"] for row in rows] == [3, 0]


def test_the_interval_for_roc_auc_covers_the_luck_of_the_test_nodes():
    """Seeds that agree exactly have no interval of their own, and the true AUC of two normals is known."""
    rng = np.random.default_rng(0)
    gaps = (1.5, 1.0)
    true_difference = norm.cdf(gaps[0] / np.sqrt(2)) - norm.cdf(gaps[1] / np.sqrt(2))
    nodes = np.arange(300)
    covered = []
    for _ in range(200):
        test = Labelled(nodes, rng.integers(2, size=len(nodes)))
        sides = []
        for gap in gaps:
            log_odds = gap * (test.labels - 0.5) + rng.normal(size=len(nodes))
            scores = Scores(np.stack([np.zeros(len(nodes)), log_odds], axis=1))
            measured = measure({"val": scores, "test": scores}, {"val": test, "test": test}, RULES["native"](), "plain")
            left_out = jackknife(measured, nodes, [])["roc_auc"]
            sides.append(Jackknife(np.full(2, measured.metrics["test_roc_auc"]), np.array([left_out, left_out])))
        _, low, high = PairedDifference.in_metric(*sides, np.ones(2, bool)).over_seeds_and_nodes()
        covered.append(low <= true_difference <= high)
    assert 0.91 <= np.mean(covered) <= 0.99


def test_no_comparison_crosses_a_task_and_only_selective_rules_are_chosen_for_a_d(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("graph.npz", **tiny_graph(300, classes=4))
    aims = {"cost": 0.3, "alpha": [0.1, 0.2], "miss_cost": [2, 5], "recall": [0.5, 0.6], "positive": ["0", "1"]}
    space = {
        "seeds": 2,
        "base": {"data": "graph.npz", "max_epochs": 10, "lr": 0.1}
        | {f"rule.{aim}": values for aim, values in aims.items()},
        "grid": {"backbone": ["gcn", "mlp"], "unseen_classes": [0, 1]},
        "rules": ["chow", "conformal", "costs", "certified"],
    }
    sweep, _ = run(space)
    results = GroupedResults([sweep])
    comparisons = compare(results)
    for comparison in [*comparisons.pooled, *comparisons.pointwise]:
        assert len({arm.values(TASK_KEYS) for arm in (*comparison.arms, *comparison.others)}) == 1
    compared = {(comparison.arms[0].keys["rule"], comparison.metric) for comparison in comparisons.pooled}
    assert {("conformal", "set_size"), ("costs", "risk"), ("certified", "recall"), ("chow", "ood_auroc")} <= compared
    assert {rule for rule, metric in compared if metric == "accuracy"} == {"chow"}

    # The costs rule is compared in the risk that it minimises, in which a miss costs more than 1.
    for comparison in comparisons.pointwise:
        if comparison.metric == "risk":
            assert comparison.value == pytest.approx(comparison.arms[0].mean("risk"))

    choices = [choice for problem in choose_by_cost(results) for choice in problem.listed]
    candidates = [candidate.arm for choice in choices for candidate in choice.candidates if candidate.arm]
    assert {arm.values(["rule", "unseen_classes", "rule.positive"]) for arm in candidates} == {
        ("chow", 0, "0"),
        ("chow", 0, "1"),
    }
