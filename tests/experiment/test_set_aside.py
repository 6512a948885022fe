"""No test or calibration node trains or judges a trial, and `Sweep.split` shows it."""

from pathlib import Path

import numpy as np
import pytest

from nodecwr.classifier import pipeline
from nodecwr.errors import InputError
from nodecwr.experiment.results import load_sweep
from nodecwr.experiment.retrain import retrain
from nodecwr.experiment.space.files import read_document
from nodecwr.reporting.sweep_report import write_report
from tests.experiment.support import GRID, SEARCH, run, tiny_graph

SHORT = {"backbone": "gcn", "tune.trials": 3}
RISK = {"rules": ["native", "risk"], "rule.risk": 0.5}


@pytest.fixture
def tasks(monkeypatch):
    """All that training was given."""

    def fit_seeds(graph, config, tasks, real=pipeline.fit_seeds, **options):
        seen.extend(tasks)
        return real(graph, config, tasks, **options)

    seen = []
    monkeypatch.setattr(pipeline, "fit_seeds", fit_seeds)
    return seen


def write_three_splits():
    graph = tiny_graph()
    masks = {key: np.stack([np.roll(graph[key], 50 * turn) for turn in range(3)], 1) for key in graph if "mask" in key}
    np.savez("three.npz", **graph | masks)


def rows(table):
    return [row for _, row in table.iterrows()]


@pytest.mark.parametrize(
    "keys",
    [{}, {"split": "random", "noise": 0.3, "noisy_validation": True}, {"labels_per_class": 5}, {"data": "three.npz"}],
    ids=str,
)
def test_training_never_gets_a_node_that_any_row_is_tested_or_calibrated_on(keys, tasks):
    write_three_splits()
    sweep, _ = run(SEARCH, **SHORT, **RISK, **keys)
    used = np.concatenate([part.nodes for task in tasks for part in (task.train, task.val)])
    for row in rows(sweep.results):
        for part in ("test", "calibration"):
            nodes = sweep.stored_fit(row["fit"]).held_out[part].nodes
            assert len(nodes) and not np.isin(nodes, used).any()
            np.testing.assert_array_equal(nodes, sweep.split(sweep.trials.iloc[0])[part])


@pytest.mark.parametrize("space", [GRID, SEARCH], ids=["grid", "search"])
def test_the_split_of_a_result_is_what_its_fit_was_given(space, tasks):
    run(space, split="random", backbone="gcn")
    sweep, by_seed = load_sweep("runs", "tiny"), {task.seed: task for task in tasks}
    for row in sweep.results.to_dict("records"):
        task, test = by_seed[row["seed"]], sweep.stored_fit(row["fit"]).test.nodes
        expected = {"train": task.train.nodes, "val": task.val.nodes, "calibration": [], "test": test}
        np.testing.assert_equal(dict(sweep.split(row)), expected)
    with pytest.raises(InputError, match="a row of results or of trials"):
        sweep.split(sweep.summary.iloc[0])


def test_the_split_of_a_trial_covers_the_seeds_that_it_ran(tasks):
    sweep, _ = run(SEARCH, split="random", backbone="gcn", seeds=1, **{"tune.prune": True})
    val = {task.seed: set(task.val.nodes) for task in tasks}
    expected = {"pruned": val[0], "complete": val[0] | val[1]}
    assert set(sweep.trials["state"]) == expected.keys() and val[0] != val[1]
    for row in rows(sweep.trials):
        assert set(sweep.split(row)["val"]) == expected[row["state"]]


def test_a_search_says_that_it_uses_the_first_of_several_splits(caplog):
    write_three_splits()
    assert run(GRID, data="three.npz")[0].notes == run(SEARCH, **SHORT)[0].notes == []
    sweep, _ = run(SEARCH, data="three.npz", **SHORT)
    assert list(sweep.split(sweep.results.iloc[-1])["test"]) == list(range(100, 150))
    write_report([sweep], Path("report.html"))
    for text in (caplog.text, Path("report.html").read_text()):
        assert "three.npz has 3 splits of its own. Every seed uses the first" in text


def test_the_winners_are_judged_on_the_nodes_that_were_set_aside():
    sweep, _ = run(SEARCH, split="random", **SHORT)
    winners = read_document(Path("runs/tiny/winners.yaml"))
    again, trained = run(winners, seeds=4)
    assert trained == 1
    np.testing.assert_array_equal(
        again.split(again.results.iloc[-1])["test"], sweep.split(sweep.trials.iloc[0])["test"]
    )
    with pytest.raises(InputError, match="would calibrate on nodes that chose these settings"):
        run(winners, **RISK)
    run(SEARCH, split="random", **SHORT, **RISK)
    assert run(read_document(Path("runs/tiny/winners.yaml")))[1] == 0


def test_an_exported_row_of_a_search_has_its_split_and_its_threshold():
    rules = {"rules": ["coverage", "risk"], "rule.coverage": 0.7, "rule.risk": 0.5}
    sweep, _ = run(SEARCH, split="random", noise=0.2, **SHORT, **rules)
    for row in rows(sweep.results.query("seed == 2")):
        classifier, unchanged = retrain(sweep, row)
        assert unchanged
        accepted = classifier.predictions["accepted"].to_numpy()[sweep.split(row)["test"]]
        np.testing.assert_array_equal(accepted, sweep.decisions(row).accepted)
