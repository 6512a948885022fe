"""This child process starts or joins Ray, and runs Tune. It ends, with all that it started, when its parent does."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from threading import Thread
from typing import Any

from nodecwr.child import Channel
from nodecwr.errors import InputError, NodecwrError
from nodecwr.experiment.executors.ray_internals import leave_out_unused_processes
from nodecwr.experiment.executors.scratch import clear
from nodecwr.experiment.executors.tune_messages import StartRay
from nodecwr.findings import Option

UNUSED_BY_TUNE = ("mlflow", "wandb")


class WatchedParent:
    """A thread reads all that the parent sends, so that its end is noticed even while Ray or Tune blocks."""

    def __init__(self, channel: Channel, scratch: Path) -> None:
        self._channel = channel
        self._scratch = scratch
        self._inbox: SimpleQueue[Any] = SimpleQueue()
        self._listener = Thread(target=self._listen, daemon=True)
        self._listener.start()

    def send(self, message: object) -> None:
        """Send a message. If the parent is gone, this never returns."""
        try:
            self._channel.send(message)
        except EOFError:
            self._listener.join()  # it is clearing up, and ends this process

    def receive(self) -> Any:
        """Return the parent's next message."""
        return self._inbox.get()

    def _listen(self) -> None:
        with suppress(EOFError):
            while True:
                self._inbox.put(self._channel.receive())
        clear(self._scratch)
        os._exit(1)


def serve(channel: Channel) -> None:
    """Run one sweep's trials for the parent. `child.Child` calls this."""
    start: StartRay = channel.receive()
    parent = WatchedParent(channel, start.scratch)
    # Tune would import these only to count its callbacks for a usage report. With None, they seem not to be installed.
    sys.modules.update(dict.fromkeys(UNUSED_BY_TUNE))  # type: ignore[arg-type]
    is_private = start.ray_options["address"] == "local"
    try:
        _start_ray(start.ray_options, is_private)
        # Ray is imported only now that the parent is watched, since that takes seconds.
        from nodecwr.experiment.executors.tune_experiment import run_trials

        run_trials(parent.send, parent.receive, start.scratch, is_private)
    except NodecwrError as error:
        parent.send(error)


def _start_ray(options: dict[str, Any], is_private: bool) -> None:
    import ray

    if is_private:
        leave_out_unused_processes()
    try:
        ray.init(**options, log_to_driver=False)
    except Exception as error:  # Ray raises a bare Exception when it times out
        if is_private:
            raise NodecwrError.of(
                "ray_did_not_start",
                "Ray did not start: {cause}\nTry again, or pass {inline} to train without it.",
                cause=str(error),
                inline=Option("inline", True),
            ) from None
        raise InputError.of(
            "cannot_join_cluster",
            "Cannot join the Ray cluster at {address}: {cause}",
            address=options["address"],
            cause=str(error),
        ) from None
