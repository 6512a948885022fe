"""This is the sweep's side of tracking. It hands results to the child process `writer`, and does not wait for it.

In a process of its own, MLflow is imported and its store is created while training goes on. That process can be
abandoned when a server hangs, and it finishes the run in hand when the sweep is killed.
"""

import time
from collections import deque
from pathlib import Path
from queue import SimpleQueue
from threading import Event, Thread, Timer
from typing import Any, Self

from nodecwr.experiment.results import Result
from nodecwr.findings import Finding
from nodecwr.tracking.failure import NO_ANSWER, Failure
from nodecwr.tracking.private_tables import ended_run_identities
from nodecwr.tracking.runs import run_identities
from nodecwr.tracking.store import TrackingStore
from nodecwr.tracking.writer_process import start_writer

# These limits were set by judgement. Longer ones suit a slow machine, and hold a sweep up longer when MLflow hangs.
CONNECT_SECONDS = 20  # to import MLflow and hear from a server; training waits for this
ANSWER_SECONDS = 180  # to write one result, or to create a SQLite store; training goes on meanwhile
RETRY_SECONDS = 10  # between a failure and the next attempt
STOP_SECONDS = 2  # for the writer to finish the run in hand


class Tracker:
    """A tracker logs each result of a sweep to MLflow once, however often the sweep is run.

    Runs go to `tracking_uri`, else to MLFLOW_TRACKING_URI, else to a SQLite file in `out`. Use the tracker in a `with`
    block. After the block, `unsynced` counts the results that MLflow lacks, and `problem` says why.
    """

    def __init__(self, out: Path, sweep_name: str, tracking_uri: str | None = None) -> None:
        self.store = TrackingStore.choose(out, tracking_uri)
        self.sweep_name = sweep_name
        self.problem: Finding | None = None
        self._already_written = ended_run_identities(self.store)
        self._num_queued = 0
        self._num_written = 0

        # `log` puts results on the queue, and None ends it. A thread moves them to the backlog, and from there to the
        # writer. A result stays in the backlog until MLflow has taken it.
        self._queue: SimpleQueue[Result | None] = SimpleQueue()
        self._backlog: deque[Result] = deque()
        self._next_attempt_time = 0.0
        self._stopping = Event()

    @property
    def unsynced(self) -> int:
        """The number of results that MLflow still lacks."""
        return self._num_queued - self._num_written

    def __enter__(self) -> Self:
        self._writer = start_writer()
        try:
            if self.store.file is None:  # a wrong URI or password should stop the sweep before it trains
                failure = self._connect(CONNECT_SECONDS)
                if failure and failure.permanent:
                    raise failure.to_error()
        except BaseException:
            self._stop_writer(0)
            raise
        self._sender = Thread(target=self._send_results, daemon=True)
        self._sender.start()
        return self

    def log(self, result: Result) -> None:
        """Queue a result for writing, unless the store is known to have its runs."""
        if not run_identities(self.sweep_name, result) <= self._already_written:
            self._num_queued += 1
            self._queue.put(result)

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self._queue.put(None)
        try:
            if error_type is None and self.unsynced:
                self._sender.join()
        finally:
            self._stopping.set()
            self._stop_writer(STOP_SECONDS if self.unsynced else 0)
            if not self.unsynced:
                self.problem = None

    def _connect(self, timeout: float) -> Failure | None:
        return self._ask_writer((self.store, self.sweep_name), timeout)

    def _send_results(self) -> None:
        if self.store.file is not None:
            self._connect(ANSWER_SECONDS)
        for result in iter(self._queue.get, None):
            self._backlog.append(result)
            self._send_backlog()
        self._send_backlog()

    def _send_backlog(self) -> None:
        while self._backlog and time.monotonic() >= self._next_attempt_time and not self._stopping.is_set():
            failure = self._ask_writer(self._backlog[0], ANSWER_SECONDS)
            if failure:
                self._backlog.rotate(-1)  # a result that MLflow will not take must not hold up the rest
            else:
                self._backlog.popleft()
                self._num_written += 1

    def _ask_writer(self, request: Any, timeout: float) -> Failure | None:
        """Send a request and wait for the answer. A writer that takes longer than `timeout` seconds is killed."""
        watchdog = Timer(timeout, self._writer.process.kill)
        watchdog.start()
        try:
            self._writer.send(request)
            failure: Failure | None = self._writer.receive()
        except EOFError:
            failure = Failure(self.store, NO_ANSWER)
        finally:
            watchdog.cancel()
        if failure:
            self.problem = failure.finding
            self._next_attempt_time = time.monotonic() + RETRY_SECONDS
        return failure

    def _stop_writer(self, timeout: float) -> None:
        self._writer.process.terminate()  # it finishes the run in hand first
        self._writer.stop(timeout)
