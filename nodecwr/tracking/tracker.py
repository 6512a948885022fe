"""The sweep's side of tracking: it hands results to a writer process and never waits for MLflow mid-sweep.

A process of its own lets MLflow's import and the store's creation overlap training, can be abandoned when
a server hangs, and finishes the run in hand when the sweep is killed.
"""

import time
from collections import deque
from pathlib import Path
from queue import SimpleQueue
from threading import Event, Thread, Timer
from typing import Any, Self

from nodecwr.child import Child
from nodecwr.experiment.results import CellResult, TrialResult
from nodecwr.tracking.runs import run_identities
from nodecwr.tracking.store import IMPATIENT, Failure, Store, quiet_environment

SERVER_SECONDS = 20  # to import MLflow and hear from a server
ANSWER_SECONDS = 180
RETRY_SECONDS = 10
FAREWELL_SECONDS = 2


class Tracker:
    """Logs one MLflow run per trial and per cell and rule, once, however often a sweep is run.

    Runs go to `tracking_uri`, else to MLFLOW_TRACKING_URI, else to a SQLite file in `out`. After the
    `with` block, `unsynced` counts the cells and trials that MLflow lacks and `problem` says why.
    """

    def __init__(self, out: Path, sweep_name: str, tracking_uri: str | None = None) -> None:
        self.store = Store.choose(out, tracking_uri)
        self.sweep_name = sweep_name
        self.problem: str | None = None
        self._finished = self.store.finished_runs()
        self._arrivals: SimpleQueue[CellResult | TrialResult | None] = SimpleQueue()
        self._backlog: deque[CellResult | TrialResult] = deque()
        self._retry_at = 0.0
        self._sent = self._synced = 0
        self._abandoned = Event()

    @property
    def unsynced(self) -> int:
        return self._sent - self._synced

    def __enter__(self) -> Self:
        self._writer = Child("nodecwr.tracking.writer", quiet_environment(**IMPATIENT))
        self._feeder = Thread(target=self._feed, daemon=True)
        try:
            if self.store.file is None:
                self._connect(SERVER_SECONDS, strict=True)
        except BaseException:
            self._stop_writer(0)
            raise
        self._feeder.start()
        return self

    def log(self, result: CellResult | TrialResult) -> None:
        if not self._finished.issuperset(run_identities(self.sweep_name, result)):
            self._sent += 1
            self._arrivals.put(result)

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self._arrivals.put(None)
        try:
            if error_type is None and self.unsynced:
                self._feeder.join()
        finally:
            self._abandoned.set()
            self._stop_writer(FAREWELL_SECONDS if self.unsynced else 0)
            self.problem = self.problem if self.unsynced else None

    def _connect(self, seconds: float, *, strict: bool = False) -> None:
        failure = self._ask((self.store, self.sweep_name), seconds)
        if strict and failure and failure.refused:
            raise failure.error()

    def _feed(self) -> None:
        if self.store.file:
            self._connect(ANSWER_SECONDS)
        while (result := self._arrivals.get()) is not None:
            self._backlog.append(result)
            self._send_backlog()
        self._send_backlog()

    def _send_backlog(self) -> None:
        while self._backlog and time.monotonic() >= self._retry_at and not self._abandoned.is_set():
            if self._ask(self._backlog[0], ANSWER_SECONDS):
                self._backlog.rotate(-1)  # one that MLflow will not take must not hold up the rest
            else:
                self._backlog.popleft()
                self._synced += 1

    def _ask(self, request: Any, seconds: float) -> Failure | None:
        deadline = Timer(seconds, self._writer.process.kill)
        deadline.start()
        try:
            self._writer.send(request)
            failure = self._writer.receive()
        except EOFError:
            failure = Failure.at(self.store, "it did not answer")
        finally:
            deadline.cancel()
        if failure:
            self.problem = failure.message
            self._retry_at = time.monotonic() + RETRY_SECONDS
        return failure

    def _stop_writer(self, patience: float) -> None:
        self._writer.process.terminate()  # it finishes the run in hand first
        self._writer.stop(patience)
