"""The child process that starts or joins Ray. It ends, with all that it started, as soon as its parent does."""

import gc
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from threading import Thread
from typing import Any

from nodecwr.child import Channel
from nodecwr.errors import InputError, NodecwrError
from nodecwr.experiment.executors.scratch import clear


def serve(parent: Channel) -> None:
    scratch, options = parent.receive()
    inbox = SimpleQueue[Any]()
    listener = Thread(target=_listen, args=(parent, inbox.put, scratch), daemon=True)
    listener.start()

    def tell(message: Any) -> None:
        try:
            parent.send(message)
        except EOFError:
            listener.join()  # it is clearing up, and ends this process

    gc.set_threshold(500_000)  # imports make many lasting objects
    try:
        _init(options)
        from nodecwr.experiment.executors.dispatch import run_trials

        run_trials(tell, inbox.get, scratch, shared=options["address"] != "local")
    except NodecwrError as error:
        tell(error)


def _listen(parent: Channel, deliver: Callable[[Any], None], scratch: Path) -> None:
    with suppress(EOFError):
        while True:
            deliver(parent.receive())
    clear(scratch)
    os._exit(1)


def _init(options: dict[str, Any]) -> None:
    import ray

    try:
        ray.init(**options, log_to_driver=False)
    except Exception as error:  # Ray raises a bare Exception when it times out
        if options["address"] == "local":
            raise NodecwrError(
                f"Ray did not start: {error}\nTry again, or pass --inline to train without it."
            ) from None
        raise InputError(f"Cannot join the Ray cluster at {options['address']}: {error}") from None
