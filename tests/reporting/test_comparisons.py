from math import nan

import numpy as np
import pytest
from scipy import stats

from nodecwr.reporting.comparisons import compare
from nodecwr.reporting.grouping import GroupedResults

COSTS = {"objective": ["cost"], "objective.cost": [0.3, 0.4, 0.6, 0.8]}


def verdicts(*sweeps, factor):
    return [verdict for verdict in compare(GroupedResults(sweeps)).pooled if verdict.factor == factor]


def test_smoothing_is_judged_apart_at_low_and_high_costs(make_sweep):
    def skill(keys, seed):
        return 2.5 + keys["smoothing"] * (3 if keys["objective.cost"] > 0.5 else -3)

    sweep = make_sweep({**COSTS, "smoothing": [0, 0.5]}, skill=skill, seeds=5, test_nodes=1000)
    judged = {
        (comparison.metric, *(arm.cost for arm in comparison.arms)): comparison.verdict
        for comparison in verdicts(sweep, factor="smoothing")
    }
    assert judged == {
        ("risk", 0.3, 0.4): "worse",
        ("risk", 0.6, 0.8): "better",
        ("accuracy", 0.3, 0.4): "worse",
        ("accuracy", 0.6, 0.8): "better",
    }


def test_risk_differences_are_those_of_the_results_table(make_sweep):
    sweep = make_sweep(COSTS, rules=["native", "chow"])
    risks = sweep.results.pivot_table("test_risk", "seed", "rule")
    [risk] = (comparison for comparison in verdicts(sweep, factor="rule") if comparison.metric == "risk")
    assert risk.over_seeds[1:] == pytest.approx(stats.ttest_rel(risks["chow"], risks["native"]).confidence_interval())


def test_cost_meets_coverage_and_plain_models_at_its_own_coverage(make_sweep):
    cost = make_sweep({"objective": ["cost"], "objective.cost": [0.5]}, name="cost")
    coverage = make_sweep({"objective": ["coverage"], "objective.coverage": [0.1, 0.5, 0.99]}, name="coverage")
    plain = make_sweep({"backbone": ["gcn", "gat"]}, name="plain", rules=["chow"], base={"rule.cost": 0.5})
    [against_coverage] = verdicts(coverage, cost, plain, factor="objective")
    assert against_coverage.arms[0].keys["objective"] == "cost"
    assert against_coverage.others[0].keys["objective.coverage"] == 0.5

    expected = []
    rivals = coverage.results[coverage.results["objective.coverage"] == 0.5].to_dict("records")
    for row, rival in zip(cost.results.to_dict("records"), rivals, strict=True):
        decisions, answers = coverage.decisions(rival), cost.decisions(row).accepted.sum()
        correct = decisions.best_guess == coverage.stored_fit(rival["fit"]).test.labels
        expected.append(row["test_accuracy"] - correct[np.argsort(-decisions.score)[:answers]].mean())
    assert against_coverage.over_seeds.estimate == pytest.approx(np.mean(expected))

    against_plain = verdicts(coverage, cost, plain, factor="plain")
    assert {
        (comparison.arms[0].keys["objective"], comparison.metric, comparison.others[0].keys["backbone"])
        for comparison in against_plain
    } == {
        ("cost", "risk", "gat"),
        ("cost", "accuracy", "gat"),
        ("coverage", "accuracy", "gat"),
    }


def test_losses_are_pooled_over_noise_although_their_settings_differ(make_sweep):
    sweep = make_sweep(
        {"loss": ["ce", "mse", "mae"], "noise": [0, 0.1, 0.2]},
        cases=[{"when": {"loss": "mse"}, "base": {"lr": 0.1}}],
        skill=lambda keys, seed: 1 if keys["loss"] == "mae" else 2.5,
    )
    noisy = [
        comparison
        for comparison in verdicts(sweep, factor="loss")
        if [arm.keys["noise"] for arm in comparison.arms] == [0.1, 0.2]
    ]
    judged = {
        (comparison.arms[0].keys["loss"], comparison.others[0].keys["loss"]): comparison.verdict for comparison in noisy
    }
    assert judged == {("mse", "ce"): "no clear difference", ("mae", "ce"): "worse", ("mae", "mse"): "worse"}


def test_different_problems_are_never_compared(make_sweep):
    clean, noisy = make_sweep({"loss": ["ce"]}, name="a"), make_sweep({"loss": ["mse"], "noise": [0.3]}, name="b")
    assert not compare(GroupedResults([clean, noisy])).pointwise


@pytest.mark.parametrize(
    ("diverged", "seeds", "verdict"), [({0}, 2, "no clear difference"), ({0, 1}, 1, "needs 2 seeds")]
)
def test_a_diverged_seed_is_dropped_from_both_sides(make_sweep, diverged, seeds, verdict):
    sweep = make_sweep(
        {"loss": ["ce", "mse"]}, skill=lambda keys, seed: nan if keys["loss"] == "mse" and seed in diverged else 2.5
    )
    [judged] = verdicts(sweep, factor="loss")
    rows = sweep.results[(sweep.results["loss"] == "ce") & ~sweep.results["seed"].isin(diverged)]
    assert (judged.num_seeds, judged.verdict) == (seeds, verdict)
    assert judged.other_value == pytest.approx(rows["test_accuracy"].mean())


def test_sweeps_share_a_fit_once_but_keep_different_results_apart(make_sweep):
    few, many = make_sweep({}, name="few", seeds=2), make_sweep({}, name="many", seeds=4)
    assert [len(arm.runs) for arm in GroupedResults([few, many]).arms] == [4]
    changed = make_sweep({}, name="few", skill=lambda keys, seed: 4)
    [judged] = verdicts(few, changed, factor="sweep")
    assert (judged.arms[0].keys["sweep"], judged.others[0].keys["sweep"]) == ("few@2", "few@1")
    assert judged.value > judged.other_value
