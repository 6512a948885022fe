"""The reports of real searches."""

from pathlib import Path

import numpy as np
import pytest

from nodecwr.api import plan_sweep
from nodecwr.experiment.executors.resources import Resources
from nodecwr.experiment.results import load_sweep
from nodecwr.experiment.runner import Runner
from nodecwr.experiment.space.data_sources import find_sources
from nodecwr.reporting.sweep_report import sweep_page
from tests.reporting.conftest import blocks


def search(out, space, **keys):
    plan = plan_sweep(space, backbone="sgc", seeds=2, **{"tune.trials": 6, "tune.seeds": 1} | keys)
    runner = Runner(plan, find_sources(plan.data, {}), out, "search", lambda done, total: None)
    return runner.run(Resources(True, None, 1, None), lambda cell: None)


def test_a_search_shows_its_progress_its_winner_and_every_trial(tmp_path):
    sweep = search(tmp_path, "tune_cost", max_epochs=15, **{"objective.cost": 0.7})
    page, trials = sweep_page([sweep]), sweep.trials
    by_name, winner = blocks(page), trials.loc[trials["value"][trials["state"] == "complete"].idxmin()]
    untuned, tuned = (row.exact for row in by_name["tuned"].rows)
    assert (untuned["lr"], tuned["lr"]) == (5e-3, winner["lr"])
    [lines] = by_name["search_progress"].panels.values()
    [best] = (np.asarray(line.y) for line in lines if line.label == "Best so far")
    assert (np.diff(best) <= 0).all() and best[-1] == winner["value"]
    assert set(by_name["search_importance"].y.names) == {"lr", "weight decay", "ε"}
    assert "Tuned against untuned" in page.to_html()

    assert f"6 trials and {trials['fits'].sum()} fits" in page.subtitle
    outcomes = trials["state"].mask(trials["number"] == winner["number"], "chosen")
    assert [row.shown["Outcome"] for row in by_name["trials"].rows] == list(outcomes)
    assert [float(row.shown["lr"]) for row in by_name["trials"].rows] == pytest.approx(list(trials["lr"]), rel=1e-3)


def test_a_search_for_the_highest_figure_is_shown_rising(tmp_path):
    tune = {"maximize": "val_macro_f1", "prune": False, "params": {"lr": {"low": 1e-4, "high": 0.1, "log": True}}}
    sweep = search(tmp_path, {"base": {"data": "digits", "max_epochs": 5}, "tune": tune})
    by_name = blocks(sweep_page([sweep]))
    [[*_, best]] = by_name["search_progress"].panels.values()
    [chosen] = (row.exact["value"] for row in by_name["trials"].rows if row.exact["chosen"])
    assert np.asarray(best.y)[-1] == chosen == sweep.trials["value"].max() > sweep.trials["value"].min()


def test_both_frontiers_are_drawn_on_test_nodes_and_compared(tmp_path):
    sweep = search(tmp_path, "tune_frontier", max_epochs=30)
    page = sweep_page([sweep])
    by_name = blocks(page)
    assert page.sections[0].blocks[0] is by_name["frontier"]
    lines = {line.label: line for line in by_name["frontier"].panels["digits"]}
    for objective, name in ("cost", "NodeCwR-Cost"), ("coverage", "NodeCwR-Cov"):
        points = sweep.frontier[sweep.frontier["objective"] == objective].dropna(subset="test_accuracy_mean")
        expected = sorted(zip(points["test_coverage_mean"], points["test_accuracy_mean"], strict=True))
        line = lines[f"{name}, frontier"]
        assert expected and sorted(zip(line.x, line.y, strict=True)) == expected
    assert sum(row.shown["Outcome"] == "on the frontier" for row in by_name["trials"].rows) == len(sweep.frontier)
    assert "NodeCwR-Cost, frontier" in {row.exact["method"] for row in by_name["prices"].rows}
    assert any("NodeCwR-Cost frontier against NodeCwR-Cov frontier" in paragraph.lead for paragraph in page.highlights)
    assert "nan" not in {text for row in by_name["trials"].rows for text in row.shown.values()}


@pytest.mark.parametrize(("store", "size"), [("fit_store_v1", "2 trials and 4 fits"), ("fit_store_v2", "2 trials")])
def test_a_search_that_an_earlier_release_stored_has_a_report(store, size):
    page = sweep_page([load_sweep(Path(__file__).parents[1] / "fixtures" / store, "tiny")])
    assert f"Searching took {size}" in page.subtitle
    assert "lr: 0.01" in blocks(page)["verdicts_variant"].rows[0].exact["settings_that_differ"]
