"""The process that writes a sweep's runs. It answers each request from `Tracker` with None or a `Failure`."""

import getpass
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunInfo

from nodecwr.child import Channel
from nodecwr.experiment.results import CellResult
from nodecwr.tracking.client import connect, explain, find_experiment, save_view
from nodecwr.tracking.runs import Run, describe_runs, experiment_name
from nodecwr.tracking.store import RUN_TAG, Store
from nodecwr.tracking.view import CELLS

CELL_TAG = "nodecwr.cell"
EXPERIMENT_TAGS = {"mlflow.experimentKind": "custom_model_development"}


class Writer:
    def __init__(self, store: Store, sweep: str) -> None:
        self.store, self.sweep = store, sweep
        self.user = os.environ.get("MLFLOW_TRACKING_USERNAME") or _login_name()
        self._experiments: dict[str, str] = {}

    @cached_property
    def client(self) -> MlflowClient:
        return connect(self.store)

    def write(self, cell: CellResult) -> None:
        """Add the cell's runs that are missing, and complete any that an earlier attempt left halfway."""
        client = self.client
        with self.store.lock():
            experiment = self._experiment(experiment_name(cell))
            found = client.search_runs([experiment], f"tags.`{CELL_TAG}` = '{cell.cell}'", max_results=50_000)
            begun = {run.data.tags.get(RUN_TAG): run.info for run in found}
            for run in describe_runs(self.sweep, cell):
                info = begun.get(run.identity)
                if info is None or info.status not in ("FINISHED", "FAILED"):
                    tags = {RUN_TAG: run.identity, CELL_TAG: cell.cell, "sweep": self.sweep}
                    tags |= {"mlflow.user": self.user, "mlflow.runColor": run.colour}
                    with _uninterrupted():
                        self._complete(info or self._begin(experiment, run, tags), run)

    def _begin(self, experiment: str, run: Run, tags: dict[str, str]) -> RunInfo:
        started = _milliseconds(time.time() - run.seconds)
        return self.client.create_run(experiment, started, tags, run.name).info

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
        with TemporaryDirectory() as folder:
            for name, text in run.files.items():
                Path(folder, name).write_text(text, encoding="utf-8")
            self.client.log_artifacts(info.run_id, folder)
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
