"""Which method for my d, against each node's own price."""

import numpy as np
import pytest

from nodecwr.experiment.results import Sweep, rule_of
from nodecwr.reporting.choice_by_cost import RiskLine, costs_where_the_lowest_changes
from nodecwr.reporting.sweep_report import sweep_page
from nodecwr.rules.protocol import evaluate
from tests.reporting.conftest import blocks

COSTS = [0.02, 0.2, 0.5]
NAMES = {"cost": "NodeCwR-Cost", "coverage": "NodeCwR-Cov"}


@pytest.fixture
def sweeps(make_sweep):
    cost = make_sweep({"objective": ["cost"], "objective.cost": COSTS}, name="cost", rules=["native", "chow"])
    return [cost, make_sweep({"objective": ["coverage"], "objective.coverage": [0.3, 0.6, 0.9]}, name="coverage")]


def priced_node_by_node(sweeps, cost):
    """For each method, the validation and test risk of each of its settings."""
    by_name = {}
    for sweep in sweeps:
        for (objective, rule, _), rows in sweep.results.groupby(["objective", "rule", "cell"]):
            risks = []
            for row in rows.to_dict("records"):
                fit = sweep.stored_fit(row["fit"])
                evaluations = evaluate(fit.scores, fit.held_out, rule_of(row))[1].values()
                risks.append([np.where(part.decisions.accepted, ~part.correct, cost).mean() for part in evaluations])
            by_name.setdefault(f"{NAMES[objective]}, {rule} rule", []).append(tuple(np.mean(risks, axis=0)))
    return by_name


def test_every_method_is_priced_at_each_d_at_the_setting_that_validation_chooses(sweeps):
    page = sweep_page(sweeps)
    by_name = blocks(page)
    lines = {line.label: line for line in by_name["price_cost"].panels["digits"]}
    for index, cost in enumerate([0.02, 0.1, 0.2, 0.3, 0.4, 0.5]):
        rows = {row.exact["method"]: row.exact for row in by_name["prices"].rows if row.exact["d"] == cost}
        expected = {method: min(settings) for method, settings in priced_node_by_node(sweeps, cost).items()}
        assert rows.keys() == {*expected, "Answer all", "Reject all"} and len(expected) == 3
        for method, risks in expected.items():
            assert (rows[method]["val_risk"], rows[method]["risk_mean"]) == pytest.approx(risks)
            assert lines[method].y[index] == pytest.approx(risks[1])
        choice = by_name["choices"].rows[index].exact
        assert choice["val_risk"] == pytest.approx(min(row["val_risk"] for row in rows.values()))
        assert rows[choice["method"]]["chosen"]
        assert cost != 0.2 or f"“{choice['method']}”, with the setting {choice['setting']}" in page.highlights[0].text
        assert (
            choice["risk_answer_all"] == lines["Answer all"].y[0] == by_name["results"].rows[0].exact["risk_answer_all"]
        )


def test_the_opening_table_gives_the_choice_and_its_test_risk_at_any_d(sweeps):
    [table] = sweep_page(sweeps).opening_tables
    ranges = [row.exact for row in table.rows]
    assert [row["d_low"] for row in ranges] + [np.inf] == [0] + [row["d_high"] for row in ranges]
    assert len(ranges) > 3 and ranges[-1]["method"] == "Answer all"
    for row in ranges[:-1]:
        for cost in np.interp([0.01, 0.99], [0, 1], [row["d_low"], row["d_high"]]):
            priced = priced_node_by_node(sweeps, cost)
            (_, test_risk), method = min((min(settings), method) for method, settings in priced.items())
            assert row["method"] == method and row["setting"]
            assert row["wrong_mean"] + cost * row["rejected_mean"] == pytest.approx(test_risk)


def test_the_lowest_line_changes_where_a_fine_grid_says_and_nowhere_else():
    random = np.random.default_rng(0)
    for _ in range(200):
        # Few nodes give equal lines, and three that meet in a point.
        wrong, rejected = random.integers(8, size=(2, random.integers(1, 12))) / 8
        changes = costs_where_the_lowest_changes([RiskLine(*line) for line in np.c_[wrong, rejected][:, :, None]])
        grid = np.arange(0.001, 8, 0.002) + 1e-7
        slopes = rejected[(wrong + grid[:, None] * rejected).argmin(axis=1)]
        assert changes == pytest.approx(grid[1:][np.diff(slopes) != 0], abs=0.0021)


def test_methods_of_equal_skill_tie_and_a_weak_one_does_not(make_sweep):
    grid = {"objective": ["cost"], "objective.cost": [0.3], "loss": ["ce", "mse", "mae"]}
    page = sweep_page([make_sweep(grid, skill=lambda keys, seed: 1 if keys["loss"] == "mae" else 2.5, rules=["chow"])])
    [row] = (row for row in blocks(page)["choices"].rows if row.exact["d"] == 0.3)
    assert {row.exact["method"], row.exact["ties_with"]} == {"NodeCwR-Cost, CE", "NodeCwR-Cost, MSE"}
    assert page.highlights[0].text.endswith(f"It ties with “{row.exact['ties_with']}”.")


def test_a_clear_winner_ties_with_nothing_and_one_seed_cannot_tell(make_sweep):
    grid = {"objective": ["cost"], "objective.cost": [0.3], "loss": ["ce", "mae"]}
    more = {"skill": lambda keys, seed: 1 if keys["loss"] == "mae" else 2.5, "rules": ["chow"]}
    assert sweep_page([make_sweep(grid, **more)]).highlights[0].text.endswith("It ties with no other method.")
    one_seed = sweep_page([make_sweep(grid, seeds=1, **more)])
    assert "perhaps 3 others (to tell takes 2 seeds" in one_seed.highlights[0].text
    assert {row.shown["Ties with"] for row in one_seed.opening_tables[0].rows} == {"0 to 3 others"}


def test_no_test_label_or_figure_moves_a_choice_or_a_tie(sweeps):
    def advice(sweeps):
        by_name = blocks(sweep_page(sweeps))
        rows = by_name["choice_ranges"].rows + by_name["choices"].rows
        return [[row.shown[heading] for heading in ("Your d", "Method", "Setting", "Ties with")] for row in rows]

    before = advice(sweeps)
    random = np.random.default_rng(0)
    for sweep in sweeps:
        for fit_hash in set(sweep.results["fit"]):
            fit = sweep.store.load(fit_hash)
            fit.arrays["test.labels"] = random.permutation(fit.arrays["test.labels"])
            sweep.store.save(fit_hash, fit)
    reread = [Sweep(sweep.manifest) for sweep in sweeps]
    for sweep in reread:
        for column in "test_accuracy", "test_coverage", "test_error", "test_risk":
            sweep.results[column] = random.random(len(sweep.results))
    assert advice(reread) == before


def test_rejecting_all_is_chosen_where_no_method_beats_it(make_sweep):
    grid = {"objective": ["coverage"], "objective.coverage": [0.5, 0.9], "loss": ["ce", "mse"]}
    page = sweep_page([make_sweep(grid, skill=lambda keys, seed: 0, test_nodes=40)])
    assert page.highlights[0].text.startswith("At d = 0.3, validation chooses to reject all.")
    assert page.opening_tables[0].rows[0].exact["d_high"] > 0.5
