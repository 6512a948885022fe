import shutil
import socket
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from mlflow.exceptions import MlflowException

from nodecwr.errors import InputError
from nodecwr.experiment.results import SearchResult
from nodecwr.tracking import migration
from nodecwr.tracking.client import connect, failure_from
from nodecwr.tracking.private_tables import ended_run_identities
from nodecwr.tracking.runs import describe_cell, describe_ended_search, describe_search, run_identities
from nodecwr.tracking.store import IDENTITY_TAG, TrackingStore
from nodecwr.tracking.tracker import Tracker
from nodecwr.tracking.writer import Writer
from nodecwr.tracking.writer_process import writer_started_early
from tests.tracking.helpers import all_runs, execute, made_up_cell, made_up_trial, make_older, track, unused_port

CELLS = [made_up_cell(0.5), made_up_cell(0.7, "coverage"), made_up_cell(0.5, data="/graphs/my 'own'.npz")]


def write(out, cells):
    """In this process, and as for a server, whose runs the tracker cannot look up beforehand."""
    writer = Writer(TrackingStore(out), "grid")
    for cell in cells:
        writer.write(cell)


def writers():
    return [child for child in psutil.Process().children() if "tracking.writer" in " ".join(child.cmdline())]


@pytest.fixture(scope="module")
def raced(tmp_path_factory):
    """A new folder with an awkward name, which two sweeps filled at once after a third died creating the store."""
    out = tmp_path_factory.mktemp("tracking") / "what? 100%41 é"
    out.mkdir()
    (out / ".mlflow.db.new").write_bytes(b"half a database")
    with ThreadPoolExecutor() as pool:
        trackers = list(pool.map(track, [out, out], [CELLS, CELLS]))
    assert [(tracker.unsynced, tracker.problem) for tracker in trackers] == [(0, None)] * 2
    return out


@pytest.fixture
def out(raced, tmp_path):
    shutil.copy(raced / "mlflow.db", tmp_path)
    return tmp_path


def test_two_sweeps_at_once_leave_one_finished_run_per_cell_and_rule(raced):
    client = connect(TrackingStore(raced))
    runs = all_runs(client)
    assert [run.info.status for run in runs] == ["FINISHED"] * 6
    assert len({run.data.tags[IDENTITY_TAG] for run in runs}) == 6
    assert {experiment.name for experiment in client.search_experiments()} == {"Default", "cora", "my 'own'.npz"}
    assert [path.name for path in raced.parent.iterdir()] == [raced.name]


def test_a_run_holds_the_keys_the_means_the_seeds_and_the_curves(raced):
    client = connect(TrackingStore(raced))
    (run,) = [run for run in all_runs(client) if run.info.run_name == "coverage c=0.7 · native"]
    assert run.data.tags["sweep"] == "grid"
    assert run.data.params.items() >= {"objective.coverage": "0.7", "rule": "native", "seeds": "3"}.items()
    assert [run.data.metrics[name] for name in ("c", "test_accuracy", "test_accuracy_std")] == pytest.approx(
        [0.7, 0.63, 0.07]
    )
    assert "d" not in run.data.metrics
    files = raced / "mlartifacts" / run.info.run_id / "artifacts"
    assert pd.read_csv(files / "seeds.csv")["test_accuracy"].tolist() == pytest.approx([0.56, 0.63, 0.7])
    assert pd.read_csv(files / "curves.csv").iloc[[0, -1]].to_numpy().tolist() == [[0, 1, 2, 3], [2, 300, 1, 1]]


def test_curves_are_metrics_by_epoch_and_a_run_lasts_as_long_as_its_training(raced):
    client = connect(TrackingStore(raced))
    run = all_runs(client)[0].info
    assert run.end_time - run.start_time == 3000
    for name, first in ("train_objective", 2), ("val_monitor", 3):
        points = sorted(client.get_metric_history(run.run_id, name), key=lambda point: point.step)
        steps = [point.step for point in points]
        assert (len(steps), steps[0], steps[-1], points[-1].timestamp) == (50, 1, 300, run.end_time)
        assert [point.value for point in points] == pytest.approx(np.interp(steps, [1, 300], [first, 1]))


def test_the_mean_curve_holds_a_seed_that_stopped_and_leaves_out_one_that_diverged():
    curves = [[[4, 4], [2, 2]], [[2, 2], [1, 1], [0, 0]], [[9, 9], [np.nan, np.inf]]]
    run, _ = describe_cell("grid", replace(made_up_cell(), curves=dict(enumerate(map(np.array, curves)))))
    assert run.curves["val_monitor"] == [(1, 3), (2, 1.5), (3, 1)]


def test_seeds_without_a_figure_are_counted_and_not_averaged():
    cell = made_up_cell(1.0, rules=["chow"])
    cell.results.loc[0, ["status", "test_accuracy"]] = "diverged", np.nan
    cell.results["test_risk"] = np.nan
    (run,) = describe_cell("grid", replace(cell, curves={0: np.empty((0, 2))}))
    assert [run.metrics[name] for name in ("test_accuracy", "test_accuracy_n", "diverged")] == [0.95, 2, 1]
    assert "test_risk" not in run.metrics
    assert pd.read_csv(StringIO(run.files["curves.csv"])).empty


def test_a_cell_whose_seeds_all_diverged_is_failed_and_logged_once(out):
    lost, partly = made_up_cell(0.1, rules=["chow"]), made_up_cell(0.2, rules=["chow"])
    lost.results["status"] = partly.results.loc[0, "status"] = "diverged"
    query = "SELECT name, status, end_time FROM runs WHERE name LIKE '%d=0.1 %' OR name LIKE '%d=0.2 %' ORDER BY name"
    write(out, [lost, partly])
    runs = execute(out, query)
    assert [status for _, status, _ in runs] == ["FAILED", "FINISHED"]
    assert len(ended_run_identities(TrackingStore(out))) == 6 + 2
    write(out, [lost])
    assert execute(out, query) == runs


def test_a_new_store_is_what_mlflow_itself_would_create(empty_store, tmp_path):
    def contents(file):
        """MLflow's migrations list a table's constraints in no fixed order."""
        with closing(sqlite3.connect(file)) as database:
            statements = list(database.iterdump())
        return sorted(sorted(line.strip(" \t,") for line in statement.splitlines()) for statement in statements)

    migration._migrate(tmp_path / "mlflow.db")
    assert contents(empty_store) == contents(tmp_path / "mlflow.db")


def test_a_store_from_an_older_mlflow_is_upgraded_whole_or_not_at_all(out, monkeypatch):
    make_older(TrackingStore(out).uri)
    before, migrate = (out / "mlflow.db").read_bytes(), migration._migrate

    def cut_short(file):
        migrate(file)
        raise KeyboardInterrupt

    monkeypatch.setattr(migration, "_migrate", cut_short)
    with pytest.raises(KeyboardInterrupt):
        connect(TrackingStore(out))
    assert (out / "mlflow.db").read_bytes() == before
    monkeypatch.setattr(migration, "_migrate", migrate)
    write(out, [made_up_cell(0.1)])
    assert len(all_runs(connect(TrackingStore(out)))) == 6 + 2


@pytest.mark.parametrize(("given", "advice"), [(False, "a newer MLflow wrote it"), (True, "mlflow db upgrade")])
def test_a_store_that_cannot_be_upgraded_is_left_alone_with_advice(out, given, advice):
    execute(out, "UPDATE alembic_version SET version_num = 'from_the_future'")
    before = (out / "mlflow.db").read_bytes()
    store = TrackingStore(out, TrackingStore(out).uri if given else None)
    with pytest.raises((InputError, MlflowException)) as refusal:
        connect(store)
    failure = failure_from(refusal.value, store)
    assert advice in failure.finding and failure.permanent
    assert (out / "mlflow.db").read_bytes() == before


def test_an_mlflow_whose_migrations_have_moved_is_left_to_create_and_upgrade_the_store_itself(out, monkeypatch):
    monkeypatch.setitem(sys.modules, "mlflow.db", None)
    monkeypatch.setattr(migration, "files", lambda package: out / "nowhere")
    write(out / "new", [made_up_cell()])
    assert execute(out / "new", "SELECT status FROM runs") == [("FINISHED",)] * 2
    make_older(TrackingStore(out).uri)
    before = (out / "mlflow.db").read_bytes()
    migration.prepare(TrackingStore(out))
    assert (out / "mlflow.db").read_bytes() == before


def test_where_the_tables_cannot_be_read_mlflow_is_asked_and_no_run_is_doubled(out):
    execute(out, "ALTER TABLE tags RENAME TO renamed_tags")
    tracker = Tracker(out, "grid")  # it reads the tables now
    execute(out, "ALTER TABLE renamed_tags RENAME TO tags")
    with tracker:
        for cell in [*CELLS, made_up_cell(0.1)]:
            tracker.log(cell)
    assert tracker.unsynced == 0
    assert execute(out, "SELECT status FROM runs") == [("FINISHED",)] * (6 + 2)


def test_a_rule_with_its_own_aim_is_named_for_it():
    cell = made_up_cell(0.5, rules=["chow"])
    cell.results["rule.cost"] = 0.2
    (run,) = describe_cell("grid", cell)
    assert (run.name, run.metrics["d"]) == ("cost d=0.5 · chow d=0.2", 0.2)


def test_each_trial_is_one_run_under_its_search_however_often_it_is_run_or_extended(out):
    trials = [made_up_trial(number, state) for number, state in enumerate(["complete", "pruned", "failed"])]
    assert track(out, trials[:2], "tune").problem is None
    again = Writer(TrackingStore(out), "tune")  # as for a server, whose runs the tracker cannot look up
    for trial in [*trials, made_up_trial(0, search="another")]:
        again.write(trial)
    runs = [run for run in all_runs(again.client) if run.data.tags["sweep"] == "tune"]
    searches = {run.info.run_id: run for run in runs if run.info.run_name == "cost d=0.5 in tune"}
    first, pruned, failed = sorted(
        (run for run in runs if run.data.tags.get("search") == describe_search("tune", trials[0]).identity),
        key=lambda run: run.data.metrics["trial"],
    )
    assert (len(runs), len(searches)) == (6, 2)
    [search] = {searches[run.data.tags["mlflow.parentRunId"]].info.run_id for run in (first, pruned, failed)}
    search = searches[search]
    assert search.info.end_time - search.info.start_time == 3 * 2000
    assert search.data.params["minimize"] == "val_risk" and "lr" not in search.data.params
    assert pruned.data.params == {"lr": "0.02", "loss": "mse", "state": "pruned"}
    assert pruned.data.metrics == {
        "last_val_risk": 0.25,
        "trial": 1,
        "epochs": 90,
        "train_objective": 1,
        "val_monitor": 0.25,
    }
    assert [run.info.status for run in (search, first, pruned, failed)] == [*["FINISHED"] * 3, "FAILED"]
    assert ended_run_identities(TrackingStore(out)) >= {
        identity for trial in trials for identity in run_identities("tune", trial)
    }


def test_a_search_names_the_winner_of_its_longest_run_and_holds_its_metrics(out):
    trials = [made_up_trial(number, state) for number, state in enumerate(["complete", "complete", "pruned"])]
    short, extended = SearchResult(1, [trials[0]]), SearchResult(3, [trials[1]])
    writer = Writer(TrackingStore(out), "tune")
    for result in trials[0], short, *trials, extended, short:
        writer.write(result)
    experiment_id = writer.client.get_experiment_by_name("cora").experiment_id
    [search] = writer.client.search_runs([experiment_id], "params.minimize = 'val_risk'")
    assert (search.info.run_name, search.info.status) == ("cost d=0.5 in tune · won by trial 1", "FINISHED")
    assert search.data.tags.items() >= {"winner": "trial 1", "winner.lr": "0.02", "winner.loss": "mse"}.items()
    assert search.data.metrics.items() >= {"val_risk": 0.25, "trial": 1, "trials": 3}.items()
    assert run_identities("tune", extended) <= ended_run_identities(TrackingStore(out))

    # The pruned trial has the lowest risk, on the one seed that it trained.
    for order, first_two in ("ASC", ["trial 1 · winner", "trial 0"]), ("DESC", ["trial 0", "trial 1 · winner"]):
        listed = writer.client.search_runs(
            [experiment_id], "metrics.trial >= 0", order_by=[f"metrics.val_risk {order}"]
        )
        names = [run.info.run_name for run in listed if "search" in run.data.tags]
        assert names == [*first_two, "trial 2 · pruned"]


def test_a_search_for_a_frontier_names_all_its_winners():
    run = describe_ended_search("tune", SearchResult(5, [made_up_trial(3), made_up_trial(1)]))
    assert (run.name, run.tags["winner"]) == ("cost d=0.5 in tune · 2 winners", "trial 3, trial 1")
    assert run.metrics == {"trials": 5}


def test_a_writer_that_was_started_early_serves_the_sweep_or_else_is_stopped(out):
    with writer_started_early():
        [early] = writers()
        with Tracker(out, "grid"):
            assert writers() == [early]
    with pytest.raises(InputError), writer_started_early():
        Tracker(out, "grid", "not a URI")
    assert not writers()


def test_a_rerun_changes_nothing(out):
    before = (out / "mlflow.db").read_bytes()
    assert track(out, CELLS).unsynced == 0
    assert (out / "mlflow.db").read_bytes() == before
    assert not writers()


def test_runs_left_open_are_completed_or_closed_and_deleted_ones_come_back(out):
    client = connect(TrackingStore(out))
    cora = client.get_experiment_by_name("cora").experiment_id
    halfway, deleted, *_ = client.search_runs([cora])
    client.update_run(halfway.info.run_id, status="RUNNING")
    client.delete_run(deleted.info.run_id)
    client.delete_experiment(client.get_experiment_by_name("my 'own'.npz").experiment_id)
    orphan = client.create_run(cora, tags=halfway.data.tags | {IDENTITY_TAG: "a cell that is gone"})
    stranger = client.create_run(cora)

    assert track(out, CELLS).unsynced == 0
    statuses = {run.info.run_id: run.info.status for run in all_runs(client)}
    assert (statuses.pop(orphan.info.run_id), statuses.pop(stranger.info.run_id)) == ("KILLED", "RUNNING")
    assert list(statuses.values()) == ["FINISHED"] * 6
    assert halfway.info.run_id in statuses
    assert len(client.get_metric_history(halfway.info.run_id, "test_accuracy")) == 1
    assert len(client.get_metric_history(halfway.info.run_id, "val_monitor")) == 50


@pytest.mark.slow
def test_a_killed_sweep_leaves_no_open_run_and_no_writer(out):
    script = "from tests.tracking.helpers import *; import sys, pathlib\n"
    script += "track(pathlib.Path(sys.argv[1]), [made_up_cell(d / 1000) for d in range(1, 500)], 'long')"
    driver = subprocess.Popen([sys.executable, "-c", script, out], cwd=Path(__file__).parents[2])
    while len(ended_run_identities(TrackingStore(out))) < 10:
        assert driver.poll() is None
        time.sleep(0.05)
    (writer,) = psutil.Process(driver.pid).children()
    driver.kill()
    driver.wait()
    deadline = time.monotonic() + 60
    while psutil.wait_procs([writer], timeout=0.1)[1] and writer.status() != psutil.STATUS_ZOMBIE:
        assert time.monotonic() < deadline
    assert execute(out, "SELECT DISTINCT status FROM runs") == [("FINISHED",)]


def test_an_interrupt_does_not_wait_for_the_backlog(out):
    with pytest.raises(KeyboardInterrupt), Tracker(out, "long") as tracker:
        for step in range(1, 50):
            tracker.log(made_up_cell(step / 50))
        raise KeyboardInterrupt
    assert tracker.unsynced > 0
    assert not writers()


def test_a_server_that_is_down_is_reported_without_its_password(tmp_path, monkeypatch):
    port = unused_port()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://ann:s3cret@127.0.0.1:{port}")
    tracker = track(tmp_path, CELLS)
    assert tracker.unsynced == 3
    assert f"127.0.0.1:{port}" in tracker.problem and "refused" in tracker.problem
    assert "s3cret" not in tracker.problem
    assert not (tmp_path / "mlflow.db").exists()


@pytest.mark.slow
def test_a_server_that_hangs_does_not_hang_the_sweep(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        start = time.monotonic()
        tracker = track(tmp_path, CELLS * 10, uri=f"http://127.0.0.1:{silent.getsockname()[1]}")
    assert tracker.unsynced == 30
    assert time.monotonic() - start < 60


@pytest.mark.parametrize("uri", ["localhost:5000", "./mlruns", "htp://127.0.0.1:5000"])
def test_what_is_not_a_tracking_uri_is_refused(tmp_path, uri):
    with pytest.raises(InputError, match="not a tracking URI"):
        track(tmp_path, CELLS, uri=uri)
    assert not writers()


def test_a_damaged_store_is_reported_and_left_alone(tmp_path):
    (tmp_path / "mlflow.db").write_bytes(b"not a database, " * 100)
    tracker = track(tmp_path, CELLS)
    assert tracker.unsynced == 3
    assert "mlflow.db" in tracker.problem and "not a database" in tracker.problem
    assert (tmp_path / "mlflow.db").read_bytes() == b"not a database, " * 100


def test_runs_of_a_plug_in_stand_out_from_those_that_they_are_compared_with():
    cell = made_up_cell()
    cells = [replace(cell, keys=cell.keys | {"loss": loss}) for loss in ("ce", "mine:focal")]
    assert len({run.tags["mlflow.runColor"] for cell in cells for run in describe_cell("grid", cell)}) == 4
