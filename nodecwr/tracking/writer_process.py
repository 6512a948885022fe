"""This module starts the child process `writer`. It imports little, so that a command can do that before all else."""

from collections.abc import Iterator
from contextlib import contextmanager

from nodecwr.child import Child
from nodecwr.tracking.store import client_environment

_started_early: list[Child] = []


def start_writer() -> Child:
    """Return a writer that has had no message yet. The caller stops it."""
    if _started_early:
        return _started_early.pop()
    return Child("nodecwr.tracking.writer", client_environment())


@contextmanager
def writer_started_early() -> Iterator[None]:
    """Start the writer of a sweep in this block now, so that it imports MLflow while this process imports torch."""
    _started_early.append(start_writer())
    try:
        yield
    finally:
        if _started_early:  # no sweep took it
            _started_early.pop().stop()
