"""Whole sweeps as real commands, on a real Ray, while things go wrong around them."""

import os
import re
import signal
import socket
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import psutil
import pytest

from nodecwr.experiment.executors.scratch import MARK, scratch_folder
from nodecwr.experiment.results import load_sweep
from tests.experiment.support import (
    GRID,
    SEARCH,
    Command,
    assert_same_results,
    namespace,
    run,
    stored_files,
    wait_until,
    waiting_workers,
)

COSTS = {"objective.cost": [0.1, 0.2, 0.3, 0.4, 0.5, 0.6]}
SIX_CELLS = ["objective.cost=0.1,0.2,0.3,0.4,0.5,0.6"]
GATED = "loss=sweep_plugins:gated"
SLOTS = min(2, len(os.sched_getaffinity(0)))
TWO_CORES = ["taskset", "--cpu-list", ",".join(map(str, sorted(os.sched_getaffinity(0))[:SLOTS]))]


def mlflow_runs():
    with closing(sqlite3.connect("runs/mlflow.db")) as database:
        return sorted(database.execute("select name, status from runs where lifecycle_stage = 'active'"))


def scratch_once_running(command, program):
    """Waits until that program of Ray's has started."""

    def look():
        for process in command.family():
            with suppress(psutil.Error):
                if program in process.name():
                    return Path(process.info["environ"][MARK])
        return None

    return wait_until(look, command)


def assert_one_finished_run_each(*sweeps):
    """For each cell and rule, each search and each trial."""
    runs = sum(len(sweep.summary) + len(set(sweep.trials.get("cell", ()))) + len(sweep.trials) for sweep in sweeps)
    assert [status for _, status in mlflow_runs()] == ["FINISHED"] * runs


@pytest.mark.parametrize(
    ("file", "space", "arguments", "keys"),
    [("grid", GRID, SIX_CELLS, COSTS), ("search", SEARCH, [], {})],
    ids=["sweep", "search"],
)
@pytest.mark.slow
def test_after_kill_9_the_same_command_finishes_the_job(file, space, arguments, keys):
    arguments = [f"{file}.yaml", GATED, *arguments]
    Path("gate").write_text("4")
    with Command(*arguments, prefix=TWO_CORES) as killed:
        wait_until(waiting_workers, killed)
        scratch = scratch_once_running(killed, "raylet")
        killed.kill()
        wait_until(lambda: not killed.family(), seconds=20)
    assert not scratch.exists()
    kept = stored_files("runs")
    Path("gate").unlink()

    output = Command(*arguments, prefix=TWO_CORES).finished()
    resumed = load_sweep("runs", file)
    inline, total = run(space, out="inline", loss="sweep_plugins:gated", **keys)
    assert 4 <= len(kept) < total
    assert f"Trained {total - len(kept)} fits" in output
    assert kept.items() < stored_files("runs").items()
    assert_same_results(resumed, inline)
    assert_one_finished_run_each(resumed)
    assert not re.search(r"\bray\b|\btrial train|pid=|warning", output, re.IGNORECASE), output

    runs = mlflow_runs()
    output = Command(*arguments, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}).finished()
    assert "Trained 0 fits" in output and "| nodecwr.api" in output
    assert not re.search(r"\| +ray$", output, re.MULTILINE), "with nothing to train, Ray should not even load"
    assert mlflow_runs() == runs


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_it_promptly_and_quietly_and_keeps_finished_fits(stop):
    Path("gate").write_text("4")
    with Command("grid.yaml", GATED, *SIX_CELLS, prefix=TWO_CORES) as command:
        wait_until(waiting_workers, command)
        assert_stops_cleanly(command, stop, "raylet")
    assert 4 <= len(stored_files("runs")) == 12 - run(GRID, loss="sweep_plugins:gated", **COSTS)[1]


@pytest.mark.parametrize("program", ["gcs_server", pytest.param("raylet", marks=pytest.mark.slow)])
def test_ctrl_c_stops_it_while_ray_starts(program):
    Path("gate").write_text("0")
    with Command("grid.yaml", GATED, prefix=TWO_CORES) as command:
        assert_stops_cleanly(command, signal.SIGINT, program)


def assert_stops_cleanly(command, stop, once_running):
    scratch = scratch_once_running(command, once_running)
    os.killpg(command.pid, stop)
    assert command.wait(30) == 128 + stop, command.output()
    wait_until(lambda: not command.family(), seconds=10)
    assert command.output().splitlines()[-1].startswith("Interrupted")
    assert not re.search("Traceback|SIGTERM", command.output())
    assert not scratch.exists()


@pytest.mark.slow
def test_a_private_ray_runs_no_process_that_a_sweep_does_not_use():
    Path("gate").write_text("0")
    with Command("grid.yaml", GATED, prefix=TWO_CORES) as command:
        wait_until(waiting_workers, command)
        family = psutil.Process(command.pid).children(recursive=True)
        programs = {Path(argument).name for process in family for argument in process.cmdline()[:3]}
        Path("gate").unlink()
        command.finished()
    assert {"gcs_server", "raylet"} <= programs
    assert not {"monitor.py", "log_monitor.py", "dashboard.py"} & programs


@pytest.mark.slow
@pytest.mark.parametrize("whole_sweep", [False, True])
def test_rays_agents_and_folder_go_even_if_the_process_that_started_them_is_killed(whole_sweep):
    Path("gate").write_text("0")
    with Command("grid.yaml", GATED, prefix=TWO_CORES) as command:
        wait_until(waiting_workers, command)
        scratch = scratch_once_running(command, "raylet")
        (tune,) = (child for child in psutil.Process(command.pid).children() if MARK in child.environ())
        if whole_sweep:
            tune.suspend()
            command.kill()
        tune.kill()
        if whole_sweep:
            command.wait()
            with scratch_folder():  # as the next sweep does
                pass
        else:
            assert command.wait(30) == 1 and "Ray stopped unexpectedly" in command.output()
        wait_until(lambda: not command.family(), seconds=10)
    assert not scratch.exists()


@pytest.mark.slow
def test_a_killed_worker_and_a_raising_fit_cost_only_their_own_work():
    """Trials here end far faster than a worker boots, which is when Tune loses a dead worker's slot."""
    costs = "objective.cost={low: 0.01, high: 1, samples: 60}"
    losses = "loss=sweep_plugins:raising,sweep_plugins:paced"
    Path("gate").write_text("0")
    with Command("grid.yaml", losses, costs, "seeds=1", "max_epochs=1", "rules=native", prefix=TWO_CORES) as command:
        victim, *_ = wait_until(lambda: len(found := waiting_workers()) == SLOTS and found, command)
        os.kill(victim["pid"], signal.SIGKILL)
        Path("gate").unlink()
        output = command.finished(code=1)
    assert len(list(Path().glob("paced-*"))) == SLOTS + 1, "a new worker should have taken the dead one's slot"
    assert "Missing fits: 60" in output
    assert "d=0.01 sweep_plugins:raising, seed 0: ZeroDivisionError: this loss is broken" in output
    assert re.search(r'sweep_plugins.py", line \d+, in raising', output), "the worker's traceback should be shown"
    results = load_sweep("runs", "grid").results
    assert list(results["loss"]) == ["sweep_plugins:paced"] * 60


@pytest.mark.slow
def test_a_fit_that_always_kills_its_worker_is_given_up_and_named():
    command = Command("grid.yaml", "loss=ce,sweep_plugins:fatal", "objective.cost=0.3", prefix=TWO_CORES)
    assert "sweep_plugins:fatal d=0.3, seed 0, 1: its worker died 3 times" in command.finished(code=1)
    assert set(load_sweep("runs", "grid").results["loss"]) == {"ce"}


@pytest.mark.slow
def test_a_sweep_outlives_its_tracking_server_and_a_later_command_fills_mlflow_in():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        uri = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        assert "MLflow lacks" in Command("grid.yaml", "--inline", "--tracking-uri", uri).finished()
    assert Path("runs/grid/report.html").exists()
    assert "Trained 0 fits" in Command("grid.yaml").finished()
    assert_one_finished_run_each(load_sweep("runs", "grid"))


@pytest.mark.slow
def test_a_full_disk_gives_a_message_and_no_wrong_table():
    script = 'mount -t tmpfs -o size=24k none small && "$@"; code=$?; cp -r small runs; exit $code'
    prefix = [*namespace("--mount"), "sh", "-c", script, "sh", *TWO_CORES]
    Path("small").mkdir()
    output = Command("grid.yaml", *SIX_CELLS, "--out", "small", prefix=prefix).finished(code=2)
    assert "No space left on device" in output and "Traceback" not in output
    assert not Path("runs/grid/results.csv").exists()
    assert_same_results(run(GRID, **COSTS)[0], run(GRID, out="fresh", **COSTS)[0])


@pytest.mark.slow
def test_two_sweeps_started_at_once_on_a_new_folder_both_finish():
    with (
        Command("grid.yaml", "--name", "one", prefix=TWO_CORES) as one,
        Command("grid.yaml", "--name", "other", *SIX_CELLS, prefix=TWO_CORES) as other,
    ):
        one.finished()
        other.finished()
    sweeps = load_sweep("runs", "one"), load_sweep("runs", "other")
    assert_same_results(sweeps[0], run(GRID, out="inline")[0])
    assert_same_results(sweeps[1], run(GRID, out="inline", **COSTS)[0])
    assert_one_finished_run_each(*sweeps)
