"""A child is a Python process of our own, which trades objects with its parent through pipes.

Ray and MLflow run only in these. Both read their settings from the environment, some once and for good, and both
change logging and more. Here they cannot touch the caller's process, and can be stopped at any moment.
"""

import gc
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import IO, Any

# The child's arguments are the module to serve, and then the parent's import path.
START_PROGRAM = "import sys; sys.path[:] = sys.argv[2:]; from nodecwr.child import run; run(sys.argv[1])"
NEW_PROCESS_GROUP = getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0)  # what Windows has for a new session
STDIN, STDOUT, STDERR = 0, 1, 2


def users_environment() -> dict[str, str]:
    """Return this process's environment, with a home named even if there is none, since MLflow's import needs one."""
    return {"HOME": home() or "/nonexistent"} | dict(os.environ)


def home() -> str | None:
    """Return the user's home folder, or None for a user who has none."""
    try:
        return str(Path.home())
    except RuntimeError:
        return None


class Channel:
    """A channel carries pickled objects both ways. Its methods raise `EOFError` once the other side is gone."""

    def __init__(self, incoming: IO[bytes], outgoing: IO[bytes]) -> None:
        self._incoming = incoming
        self._outgoing = outgoing

    def send(self, message: Any) -> None:
        """Send an object to the other side."""
        content = pickle.dumps(message)
        try:
            self._outgoing.write(content)
            self._outgoing.flush()
        except (OSError, ValueError) as error:
            raise EOFError from error

    def receive(self) -> Any:
        """Wait for the other side's next object, and return it."""
        try:
            return pickle.load(self._incoming)
        except (OSError, ValueError, pickle.UnpicklingError) as error:
            raise EOFError from error


class Child(Channel):
    """This starts a child, and is the channel to it. Ctrl-C does not reach a child: its parent decides when it stops.

    Args:
        module: The module whose `serve(parent: Channel)` the child runs.
        environment: The child's whole environment.
        log: Where the child's output goes.
    """

    def __init__(self, module: str, environment: Mapping[str, str], log: IO[bytes] | int = subprocess.DEVNULL) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-c", START_PROGRAM, module, *sys.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            env=environment,
            start_new_session=True,
            creationflags=NEW_PROCESS_GROUP,
        )
        assert self.process.stdin and self.process.stdout
        super().__init__(self.process.stdout, self.process.stdin)

    def stop(self, patience: float = 0) -> None:
        """Kill the child, unless it ends within `patience` seconds."""
        try:
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(patience)
        finally:
            self.process.kill()
            with suppress(OSError), self.process:  # leaving this block closes the pipes and reaps the process
                pass


def run(module: str) -> None:
    """Serve the parent with a module's `serve`. This is the child's main function."""
    parent = Channel(os.fdopen(os.dup(STDIN), "rb"), os.fdopen(os.dup(STDOUT), "wb"))
    # What a library prints, or a process that it starts reads, must stay out of the channel.
    os.dup2(os.open(os.devnull, os.O_RDONLY), STDIN)
    os.dup2(STDERR, STDOUT)
    gc.set_threshold(500_000)  # imports make many lasting objects, and collecting among them only costs time
    serve: Callable[[Channel], None] = import_module(module).serve
    with suppress(EOFError):
        serve(parent)
