"""`sweep` and `export` as a user calls them, in this process."""

import re
import socket
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from threading import Thread

import pytest

import nodecwr
from nodecwr.api import IncompleteSweep
from nodecwr.cli import main
from nodecwr.errors import InputError
from nodecwr.experiment import runner
from nodecwr.experiment.executors.resources import Resources
from nodecwr.experiment.results import load_sweep
from tests.experiment.support import GRID, SEARCH, run


def refusal(capsys, *arguments):
    with pytest.raises(SystemExit) as stopped:
        main(arguments)
    assert stopped.value.code == 2
    return capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["cost_gird"], 'Did you mean "cost_grid"'),
        (["nowhere.yaml"], "no space file nowhere.yaml"),
        (["grid.yaml", "smothing=0.1"], 'Did you mean "smoothing"'),
        (["grid.yaml", "--data", "coraa"], 'Did you mean "cora"'),
        (["grid.yaml", "--data", "coraa", "--dry-run"], 'Did you mean "cora"'),
        (["grid.yaml", "--data", "broken.npz"], "broken.npz"),
        (["grid.yaml", "--name", "../up"], "cannot name a sweep"),
        (["grid.yaml", "--name", "fits"], "cannot name a sweep"),
        (["grid.yaml", "--gpus-per-trial", "1.5"], "--gpus-per-trial 1.5"),
        (["grid.yaml", "--cpus-per-trial", "9999"], "No node can give a trial 9999 CPU"),
        (["grid.yaml", "--address", "head"], "HOST:PORT"),
        (["grid.yaml", "--address", "auto", "--inline"], "cannot be combined"),
        (["grid.yaml", "--out", "tiny.npz"], "tiny.npz"),
    ],
)
def test_bad_input_is_refused_before_ray_starts(arguments, message, capsys, monkeypatch):
    monkeypatch.delattr(runner, "RayTuneExecutor")
    Path("broken.npz").write_text("not an archive")
    assert message in refusal(capsys, "sweep", *arguments)
    assert not Path("runs").exists()


def test_an_unreachable_cluster_is_refused(capsys):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        assert f"No Ray cluster answers at {address}" in refusal(capsys, "sweep", "grid.yaml", "--address", address)


def test_a_port_that_is_not_rays_is_refused(capsys):
    with HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as dashboard:
        Thread(target=dashboard.handle_request).start()
        address = f"127.0.0.1:{dashboard.server_port}"
        assert "No Ray cluster answers" in refusal(capsys, "sweep", "grid.yaml", "--address", address)


def test_slots_follow_the_scarcer_resource():
    nodes = [{"CPU": 16, "GPU": 2}, {"CPU": 3, "GPU": 1}, {"CPU": 8}]
    assert Resources().count_slots(nodes) == 8 + 3
    assert Resources(gpus_per_trial=0.3).count_slots(nodes) == 6 + 3
    assert Resources(gpus_per_trial=0, cpus_per_trial=4).count_slots(nodes) == 4 + 0 + 2
    assert Resources().count_slots([{"CPU": 8}]) == 8
    with pytest.raises(InputError, match="8 CPU and 0 GPU"):
        Resources(gpus_per_trial=0.25).require_slots([{"CPU": 8}])


def test_the_default_sweep_says_what_it_runs_on_and_what_to_try_next(capsys):
    main(["sweep", "cost_grid", "--inline", "max_epochs=2", "seeds=1", "smoothing=0", "objective.cost=0.5"])
    output = capsys.readouterr().out
    assert "handwritten digits" in output and "Trained 1 fit" in output
    assert "nodecwr ui" in output and "sweep cost_grid --data cora,citeseer,pubmed" in output
    assert all(Path("runs/cost_grid", name).is_file() for name in ("report.html", "results.csv", "summary.csv"))


@pytest.mark.parametrize(
    ("plugin", "exit_code"), [("backbone=sweep_plugins:InPlace", 2), ("loss=sweep_plugins:raising", 1)]
)
def test_a_plug_in_that_is_refused_in_training_is_bad_input_and_one_that_crashes_is_not(
    plugin, exit_code, tables_only, capsys
):
    with pytest.raises(SystemExit) as stopped:
        main(["sweep", "grid.yaml", "--inline", plugin])
    assert stopped.value.code == exit_code
    assert "Missing fits" in capsys.readouterr().err


def test_the_api_raises_for_missing_fits_and_keeps_the_rest(tables_only):
    with pytest.raises(IncompleteSweep, match=r"sweep_plugins:raising d=0\.3, seed 0, 1: ZeroDivisionError") as raised:
        nodecwr.sweep(GRID, inline=True, loss=["ce", "sweep_plugins:raising"], **{"objective.cost": 0.3})
    assert set(raised.value.sweep.results["loss"]) == {"ce"}
    (traceback,) = load_sweep("runs", "sweep").tracebacks
    assert re.search(r'sweep_plugins.py", line \d+, in raising', traceback) and traceback in str(raised.value)


@pytest.mark.parametrize(
    ("space", "keys", "choice", "query"),
    [
        (GRID, {}, ["objective.cost=0.6"], "`objective.cost` == 0.6 and rule == 'native' and seed == 0"),
        (GRID, {"noise": 0.2}, ["objective.cost=0.3", "rule=chow", "seed=1"], "rule == 'chow' and seed == 1"),
        (GRID, {"objective.cost": 0.3, "rules": ["chow", "risk"], "rule.risk": 0.6}, ["rule=risk"], "rule == 'risk'"),
        (SEARCH, {"tune.trials": 2}, [], "variant == 'tuned'"),
    ],
)
def test_an_exported_model_decides_as_its_row_did(space, keys, choice, query, folder, monkeypatch, capsys):
    sweep, _ = run(space, out=folder / "runs", **keys)
    (folder / "elsewhere").mkdir()
    monkeypatch.chdir(folder / "elsewhere")
    main(["export", "tiny", *choice, "--out", "../runs", "--to", "model"])
    assert "has changed" not in capsys.readouterr().out
    row = sweep.results.query(query).iloc[0]
    decisions = sweep.decisions(row)
    predictions = nodecwr.load_model("model").predict(nodecwr.load_graph("../tiny.npz"))[100:]
    assert list(predictions["accepted"]) == list(decisions.accepted)
    assert list(predictions["best_guess"].astype(int)) == list(decisions.best_guess)
    assert list(predictions["confidence"]) == pytest.approx(decisions.confidence, abs=1e-3)


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ([], "Choose one value of each: objective.cost=0.3,0.6"),
        (["objective.cost=0.5"], "objective.cost=0.5, only 0.3,0.6"),
        (["objective.cots=0.3"], 'Did you mean "objective.cost"'),
    ],
)
def test_export_needs_exactly_one_cell(choice, message, capsys):
    run(GRID)
    assert message in refusal(capsys, "export", "tiny", *choice, "--to", "model")
    assert not Path("model").exists()
