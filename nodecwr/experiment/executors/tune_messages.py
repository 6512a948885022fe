"""These messages pass between `RayTuneExecutor` and the child process that runs Tune.

Jobs, inputs and outcomes travel as pickled bytes. So the child needs no torch, and no array comes out of Ray's object
store read-only. The child may also send a `NodecwrError`, which ends the sweep.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nodecwr.experiment.executors.resources import Resources


@dataclass(frozen=True)
class StartRay:
    """The first message gives the sweep's temporary folder, and the arguments of `ray.init`."""

    scratch: Path
    ray_options: dict[str, Any]


@dataclass(frozen=True)
class StartTrials:
    """The second message gives what each trial asks for, and each graph's pickled `WorkerInputs` by its name."""

    resources: Resources
    inputs: dict[str, bytes]


@dataclass(frozen=True)
class QueuedJob:
    """This is a pickled `Job`. A list of these follows `StartTrials`, and answers each `JobEnded` and `WorkerDied`."""

    number: int
    job: bytes


@dataclass(frozen=True)
class Notice:
    """The child has a warning for the user."""

    text: str


@dataclass(frozen=True)
class JobProgress:
    """A job has done this share of its work."""

    number: int
    share: float


@dataclass(frozen=True)
class JobEnded:
    """A job has ended, with a pickled list of outcomes."""

    number: int
    outcomes: bytes


@dataclass(frozen=True)
class WorkerDied:
    """A job lost its worker. `error` is Ray's account of that, and `slots` is how many trials the nodes can run."""

    number: int
    error: str
    slots: int
