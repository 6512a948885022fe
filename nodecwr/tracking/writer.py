"""This child process writes a sweep's runs to MLflow, as the `Tracker` sends it results."""

import getpass
import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

from mlflow.entities import Metric, Param, RunInfo, RunTag
from mlflow.exceptions import MlflowException

from nodecwr.child import Channel
from nodecwr.experiment.results import CellResult, Result, SearchResult, TrialResult
from nodecwr.tracking.client import connect, failure_from, get_or_create_experiment
from nodecwr.tracking.runs import (
    Run,
    describe_cell,
    describe_ended_search,
    describe_search,
    describe_trial,
    experiment_name,
)
from nodecwr.tracking.store import IDENTITY_TAG, TrackingStore
from nodecwr.tracking.views import View, cells_view, search_view

WINNER_SUFFIX = " · winner"
EXPERIMENT_TAGS = {"mlflow.experimentKind": "custom_model_development"}  # or the UI asks which kind it is


def serve(parent: Channel) -> None:
    """Receive a store and a sweep's name, and then results. Answer each message with None or a `Failure`."""
    store, sweep_name = parent.receive()
    writer = None
    result = None
    while True:
        failure = None
        try:
            if writer is None:  # a server that was down may be back
                writer = Writer(store, sweep_name)
            if result is not None:
                writer.write(result)
        except Exception as error:
            failure = failure_from(error, store)
        parent.send(failure)
        result = parent.receive()


@dataclass
class _SearchRun:
    """A search's run lasts as long as all its trials together, so its end moves with each one."""

    run_id: str
    end_time: int


class Writer:
    """A writer connects to a store, and writes the runs of one sweep there."""

    def __init__(self, store: TrackingStore, sweep_name: str) -> None:
        self.store = store
        self.sweep_name = sweep_name
        self.client = connect(store)
        self.user = os.environ.get("MLFLOW_TRACKING_USERNAME") or _login_name()
        self._experiment_ids: dict[str, str] = {}  # by name
        self._search_runs: dict[str, _SearchRun] = {}  # by identity

    def write(self, result: Result) -> None:
        """Add the result's runs that are missing, and complete any that an earlier attempt left halfway."""
        with self.store.lock():
            if isinstance(result, TrialResult):
                self._write_trial(result)
            elif isinstance(result, SearchResult):
                self._write_winners(result)
            else:
                self._write_cell(result)

    def _write_cell(self, cell: CellResult) -> None:
        experiment_id = self._open_experiment(experiment_name(cell.keys))
        for run in describe_cell(self.sweep_name, cell):
            self._write_run(experiment_id, run)

    def _write_trial(self, trial: TrialResult) -> None:
        experiment_id = self._open_experiment(experiment_name(trial.search_keys))
        search_run = self._open_search(experiment_id, trial)
        run = describe_trial(self.sweep_name, trial)
        run = replace(run, tags=run.tags | {"mlflow.parentRunId": search_run.run_id})
        was_missing = self._write_run(experiment_id, run)
        if was_missing:
            search_run.end_time += _milliseconds(run.seconds)
            self.client.set_terminated(search_run.run_id, end_time=search_run.end_time)

    def _write_winners(self, result: SearchResult) -> None:
        """Name a search's winners in its run and in theirs, unless the store has those of a longer search."""
        for trial in result.winners:
            self._write_trial(trial)  # an earlier attempt may have failed
        experiment_id = self._open_experiment(experiment_name(result.winners[0].search_keys))
        run_id = self._open_search(experiment_id, result.winners[0]).run_id
        if self.client.get_run(run_id).data.metrics.get("trials", 0) > result.num_trials:
            return

        search = describe_ended_search(self.sweep_name, result)
        earlier_winners = f"tags.search = '{search.identity}' AND attributes.run_name LIKE '%{WINNER_SUFFIX}'"
        with _termination_deferred():
            for run in self.client.search_runs([experiment_id], earlier_winners):
                self.client.update_run(run.info.run_id, name=run.info.run_name.removesuffix(WINNER_SUFFIX))
            for trial in result.winners:
                winner = describe_trial(self.sweep_name, trial)
                stored = self._find_run(experiment_id, winner.identity)
                assert stored is not None
                self.client.update_run(stored.run_id, name=winner.name + WINNER_SUFFIX)
            self.client.update_run(run_id, name=search.name)
            # MLflow shows the value with the highest step, which is then that of the longest search.
            now = _milliseconds(time.time())
            metrics = [Metric(name, value, now, step=result.num_trials) for name, value in search.metrics.items()]
            tags = [RunTag(key, value) for key, value in search.tags.items()]
            self.client.log_batch(run_id, metrics, tags=tags, synchronous=True)

    def _open_experiment(self, name: str) -> str:
        """Return the id of an experiment, which on first use is created and tidied."""
        if name not in self._experiment_ids:
            experiment_id = get_or_create_experiment(self.client, self.store, name, EXPERIMENT_TAGS)
            self._save_view(experiment_id, cells_view())
            self._close_abandoned_runs(experiment_id)
            self._experiment_ids[name] = experiment_id
        return self._experiment_ids[name]

    def _open_search(self, experiment_id: str, trial: TrialResult) -> _SearchRun:
        """Return the run of a trial's search, which on first use is written with its view."""
        search = describe_search(self.sweep_name, trial)
        if search.identity not in self._search_runs:
            view = search_view(search.identity, search.name, list(trial.params), trial.goals, trial.maximize)
            self._save_view(experiment_id, view)
            self._write_run(experiment_id, search)
            stored = self._find_run(experiment_id, search.identity)
            assert stored is not None
            self._search_runs[search.identity] = _SearchRun(stored.run_id, stored.end_time)
        return self._search_runs[search.identity]

    def _save_view(self, experiment_id: str, view: View) -> None:
        """Add a view, or replace an older form of it. A store that refuses the tag still gets the runs."""
        if not view.is_saved_in(self.client.get_experiment(experiment_id).tags):
            with suppress(MlflowException):
                self.client.set_experiment_tag(experiment_id, view.tag, view.to_json())

    def _close_abandoned_runs(self, experiment_id: str) -> None:
        """Close this sweep's open runs. They have lost their writer, and their cells may never come again."""
        for run in self.client.search_runs([experiment_id], "attributes.status = 'RUNNING'"):
            tags = run.data.tags
            if IDENTITY_TAG in tags and tags.get("sweep") == self.sweep_name and tags.get("mlflow.user") == self.user:
                self.client.set_terminated(run.info.run_id, "KILLED")

    def _find_run(self, experiment_id: str, identity: str) -> RunInfo | None:
        matches = self.client.search_runs([experiment_id], f"tags.`{IDENTITY_TAG}` = '{identity}'", max_results=1)
        return matches[0].info if matches else None

    def _write_run(self, experiment_id: str, run: Run) -> bool:
        """Write a run unless the store has all of it, and return whether it was written."""
        stored = self._find_run(experiment_id, run.identity)
        if stored is not None and stored.status in ("FINISHED", "FAILED"):
            return False
        with _termination_deferred():
            if stored is None:
                tags = run.tags | {IDENTITY_TAG: run.identity, "sweep": self.sweep_name, "mlflow.user": self.user}
                start_time = _milliseconds(time.time() - run.seconds)
                stored = self.client.create_run(experiment_id, start_time, tags, run.name).info
            params = [Param(key, value) for key, value in run.params.items()]
            self.client.log_batch(stored.run_id, _stamped_metrics(run, stored.start_time), params, synchronous=True)
            for file_name, text in run.files.items():
                self.client.log_text(stored.run_id, text, file_name)
            self.client.set_terminated(stored.run_id, run.status, stored.start_time + _milliseconds(run.seconds))
        return True


def _stamped_metrics(run: Run, start_time: int) -> list[Metric]:
    """Return a run's metrics and curves. Their times count from its start, so what is logged twice is stored once."""
    metrics = [Metric(name, value, start_time, step=0) for name, value in run.metrics.items()]
    for name, curve in run.curves.items():
        last_epoch, _ = curve[-1]
        seconds_per_epoch = run.seconds / last_epoch
        for epoch, value in curve:
            metrics.append(Metric(name, value, start_time + _milliseconds(epoch * seconds_per_epoch), step=epoch))
    return metrics


def _milliseconds(seconds: float) -> int:
    return round(1000 * seconds)


def _login_name() -> str:
    with suppress(KeyError, OSError, ImportError):  # a container's user may have no name
        return getpass.getuser()
    return "unknown"


@contextmanager
def _termination_deferred() -> Iterator[None]:
    """Put off a request to terminate until the block ends."""
    signals_received = []
    previous_handler = signal.signal(signal.SIGTERM, lambda number, _frame: signals_received.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
        if signals_received:
            sys.exit()
