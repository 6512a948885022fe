"""The process that writes a sweep's runs. It answers each request from `Tracker` with None or a `Failure`."""

import getpass
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property, partial

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunInfo

from nodecwr.child import Channel
from nodecwr.experiment.results import CellResult, TrialResult
from nodecwr.tracking.client import connect, explain, find_experiment, save_view
from nodecwr.tracking.runs import Run, describe_runs, describe_search, describe_trial, experiment_name
from nodecwr.tracking.store import RUN_TAG, Store
from nodecwr.tracking.view import CELLS, search_view

EXPERIMENT_TAGS = {"mlflow.experimentKind": "custom_model_development"}


class Writer:
    def __init__(self, store: Store, sweep: str) -> None:
        self.store, self.sweep = store, sweep
        self.user = os.environ.get("MLFLOW_TRACKING_USERNAME") or _login_name()
        self._experiments: dict[str, str] = {}
        self._searches: dict[str, tuple[str, int]] = {}  # each one's run, and when it ends

    @cached_property
    def client(self) -> MlflowClient:
        return connect(self.store)

    def write(self, result: CellResult | TrialResult) -> None:
        """Add its runs that are missing, and complete any that an earlier attempt left halfway."""
        _ = self.client  # before the lock, which connecting takes too
        with self.store.lock():
            if isinstance(result, TrialResult):
                self._write_trial(self._experiment(experiment_name(result.search_keys)), result)
                return
            experiment = self._experiment(experiment_name(result.keys))
            for run in describe_runs(self.sweep, result):
                self._put(experiment, run)

    def _write_trial(self, experiment: str, trial: TrialResult) -> None:
        search, run = describe_search(self.sweep, trial), describe_trial(self.sweep, trial)
        if search.identity not in self._searches:
            view = search_view(search.identity, search.name, list(trial.params), trial.goals, trial.maximize)
            save_view(self.client, experiment, view)
            self._put(experiment, search)
            [info] = self._find(experiment, search)
            self._searches[search.identity] = info.run_id, info.end_time
        parent, end = self._searches[search.identity]
        if self._put(experiment, replace(run, tags=run.tags | {"mlflow.parentRunId": parent})):
            end += _milliseconds(run.seconds)  # a search lasts as long as all its trials
            self.client.set_terminated(parent, end_time=end)
            self._searches[search.identity] = parent, end

    def _find(self, experiment: str, run: Run) -> list[RunInfo]:
        found = self.client.search_runs([experiment], f"tags.`{RUN_TAG}` = '{run.identity}'", max_results=1)
        return [one.info for one in found]

    def _put(self, experiment: str, run: Run) -> bool:
        """Whether it had to be written."""
        begun = self._find(experiment, run)
        if begun and begun[0].status in ("FINISHED", "FAILED"):
            return False
        tags = run.tags | {RUN_TAG: run.identity, "sweep": self.sweep, "mlflow.user": self.user}
        started = _milliseconds(time.time() - run.seconds)
        with _uninterrupted():
            self._complete(begun[0] if begun else self.client.create_run(experiment, started, tags, run.name).info, run)
        return True

    def _complete(self, info: RunInfo, run: Run) -> None:
        # Stamped from the run's start, a metric that is logged twice is stored once.
        metrics = [Metric(name, value, info.start_time, 0) for name, value in run.metrics.items()]
        for name, points in run.curves.items():
            each_epoch = run.seconds / points[-1][0]
            metrics += [
                Metric(name, value, info.start_time + _milliseconds(epoch * each_epoch), epoch)
                for epoch, value in points
            ]
        self.client.log_batch(info.run_id, metrics, [Param(*pair) for pair in run.params.items()], synchronous=True)
        for name, text in run.files.items():
            self.client.log_text(info.run_id, text, name)
        self.client.set_terminated(info.run_id, run.status, info.start_time + _milliseconds(run.seconds))

    def _experiment(self, name: str) -> str:
        if name not in self._experiments:
            experiment = find_experiment(self.client, self.store, name, EXPERIMENT_TAGS)
            save_view(self.client, experiment, CELLS)
            self._close_leftovers(experiment)
            self._experiments[name] = experiment
        return self._experiments[name]

    def _close_leftovers(self, experiment: str) -> None:
        """A run of this sweep that is still open lost its writer, and its cell may never come again."""
        for run in self.client.search_runs([experiment], "attributes.status = 'RUNNING'"):
            tags = run.data.tags
            if RUN_TAG in tags and (tags.get("sweep"), tags.get("mlflow.user")) == (self.sweep, self.user):
                self.client.set_terminated(run.info.run_id, "KILLED")


def serve(parent: Channel) -> None:
    writer = Writer(*parent.receive())

    def answer(action: Callable[[], object]) -> None:
        try:
            action()
            failure = None
        except Exception as error:
            failure = explain(error, writer.store)
        parent.send(failure)

    answer(lambda: writer.client)
    while True:
        answer(partial(writer.write, parent.receive()))


def _milliseconds(seconds: float) -> int:
    return round(1000 * seconds)


def _login_name() -> str:
    with suppress(KeyError, OSError, ImportError):  # a container's user may have no name
        return getpass.getuser()
    return "unknown"


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Put off a request to terminate until the block ends."""
    asked = []
    previous = signal.signal(signal.SIGTERM, lambda *_: asked.append(True))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
        if asked:
            sys.exit()
