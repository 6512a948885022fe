"""Which method for my d, against each node's own price."""

import numpy as np
import pytest

from nodecwr.experiment.results import rule_of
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
    assert page.sections[0].title == "Which method for my d?"
    lines = {line.label: line for line in by_name["price_cost"].panels["digits"]}
    for index, cost in enumerate(COSTS):
        rows = {row.exact["method"]: row.exact for row in by_name["prices"].rows if row.exact["d"] == cost}
        expected = {method: min(settings) for method, settings in priced_node_by_node(sweeps, cost).items()}
        assert rows.keys() == {*expected, "Answer all", "Reject all"} and len(expected) == 3
        for method, risks in expected.items():
            assert (rows[method]["val_risk"], rows[method]["risk_mean"]) == pytest.approx(risks)
            assert lines[method].y[index] == pytest.approx(risks[1])
        choice = by_name["choices"].rows[index].exact
        assert choice["val_risk"] == pytest.approx(min(row["val_risk"] for row in rows.values()))
        assert rows[choice["method"]]["chosen"] and choice["method"] in page.highlights[0].text
        assert (
            choice["risk_answer_all"] == lines["Answer all"].y[0] == by_name["results"].rows[0].exact["risk_answer_all"]
        )


def test_no_test_figure_moves_the_choice(sweeps):
    def chosen():
        return [(row.exact["method"], row.exact["setting"]) for row in blocks(sweep_page(sweeps))["choices"].rows]

    before = chosen()
    sweeps[1].results[["test_accuracy", "test_coverage"]] = 1.0
    assert chosen() == before


def test_rejecting_all_is_chosen_where_no_method_beats_it(make_sweep):
    grid = {"objective": ["coverage"], "objective.coverage": [0.5, 0.9], "loss": ["ce", "mse"]}
    page = sweep_page([make_sweep(grid, skill=lambda keys, seed: 0, test_nodes=40)])
    assert page.highlights[0].text.startswith("Validation chooses to reject all at d = 0.1 to 0.5.")
