"""This is what a worker does with a job: it trains one cell's seeds and returns their scores. It writes nothing.

`train_problems` calls the pipeline that `fit` does. `run_job` adds the check of the code, retries and errors.
"""

import traceback
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Self

import numpy as np

from nodecwr.classifier.pipeline import Problem, ScoredFit, train_and_score
from nodecwr.core.passes import progress_of_part
from nodecwr.core.probe import gpu_works
from nodecwr.core.types import Progress
from nodecwr.errors import InputError, NodecwrError
from nodecwr.experiment.executors.plugin_payload import PluginPayload
from nodecwr.experiment.executors.resources import Resources
from nodecwr.experiment.store.code_hash import CodeHash, require_same_code
from nodecwr.experiment.store.fits import StoredFit
from nodecwr.learners import learner_from_keys
from nodecwr.learners.learner import Learner


@dataclass(frozen=True)
class WorkerInputs:
    """These are sent to a worker once for each graph: its problems by their hashes, and plug-ins it cannot import."""

    problems: dict[str, Problem]
    plugins: PluginPayload


@dataclass(frozen=True)
class Job:
    """A job is the fits of one cell that the store lacks. It runs as one Ray Tune trial.

    Attributes:
        data: The name of the graph.
        train_keys: The learner, as flat keys.
        code: The code that the fits will be stored under, or None if they will not be stored.
        fits: The hash of each fit's problem, by the hash of the fit.
    """

    data: str
    train_keys: dict[str, Any]
    code: CodeHash | None
    fits: dict[str, str]

    @property
    def first_fit(self) -> str:
        """The hash of its first fit, which also identifies the job, since no fit is queued twice."""
        return next(iter(self.fits))


@dataclass(frozen=True)
class FitFailure:
    """A failure says why a fit has no result. It travels as data, because a trial that raises costs Tune its worker.

    It `is_refusal` if the cause is the user's input, such as a plug-in whose fault shows only once it trains.
    """

    reason: str
    traceback: str = ""
    is_refusal: bool = False

    @classmethod
    def from_error(cls, error: Exception) -> Self:
        """Describe an exception. One of our own explains itself, and has a traceback only if it wraps another."""
        formatted = "".join(traceback.format_exception(error)).rstrip()
        if not isinstance(error, NodecwrError):
            return cls(f"{type(error).__name__}: {error}", formatted)
        # A worker's broken GPU is that machine's fault, and the same command may succeed on another.
        is_refusal = isinstance(error, InputError) and error.kind != "gpu_unusable"
        return cls(str(error), formatted if error.__cause__ else "", is_refusal)


Outcome = StoredFit | FitFailure


@dataclass(frozen=True)
class TrialHardware:
    """This is what one job trains on. With `device` None, a GPU trains what it can and the CPU the rest."""

    device: str | None
    threads: int
    gpu_share: float

    @classmethod
    def choose(cls, requested: Resources, gpu_share: float) -> Self:
        """Choose the device. A share that the user named insists on the GPU, and the default share does not."""
        if requested.gpus_per_trial:
            device = "cuda"
        elif gpu_share and gpu_works():
            device = None
        else:
            device = "cpu"
        return cls(device, requested.cpus_per_trial, gpu_share)


def train_problems(
    learner: Learner, problems: list[Problem], hardware: TrialHardware, progress: Progress
) -> list[StoredFit]:
    """Train the learner on problems that share their training graph, and return each one's curve and scores."""
    scored_fits = train_and_score(
        problems,
        learner,
        device=hardware.device,
        threads=hardware.threads,
        gpu_share=hardware.gpu_share,
        progress=progress,
    )
    return [_to_stored_fit(scored) for scored in scored_fits]


def _to_stored_fit(scored: ScoredFit) -> StoredFit:
    fit = scored.fit
    arrays: dict[str, np.ndarray] = {"curve": fit.curve}
    for part, scores in scored.scores.items():
        arrays[f"{part}.logits"] = scores.logits
        if scores.selection is not None:
            arrays[f"{part}.selection"] = scores.selection
        if scores.graph and scores.nodes is not None:
            arrays[f"{part}.rows"] = scores.nodes
            arrays |= {"all_logits": scores.graph.logits, "edge_index": scores.graph.edge_index}
    return StoredFit(
        status=fit.status,
        epochs=int(fit.epochs),
        best_epoch=int(fit.best_epoch),
        seconds=float(fit.seconds),
        description=fit.model.describe() if fit.model else "",
        device=fit.device,
        arrays=arrays,
    )


def run_job(
    job: Job, inputs: WorkerInputs, requested: Resources, gpu_share: float, progress: Progress
) -> list[Outcome]:
    """Return an outcome for each of the job's fits, in their order. An error in training is an outcome too."""
    hardware = TrialHardware.choose(requested, gpu_share)
    problems = [inputs.problems[problem_hash] for problem_hash in job.fits.values()]
    groups = [list(group) for _, group in groupby(problems, key=lambda problem: problem.training_graph)]
    outcomes = []
    for number, group in enumerate(groups):
        outcomes += _train_or_fail(job, group, hardware, progress_of_part(progress, number, len(groups)))
    return outcomes


def _train_or_fail(job: Job, problems: list[Problem], hardware: TrialHardware, progress: Progress) -> list[Outcome]:
    """Train the problems together. If that raises, train each alone, so that one bad seed costs only itself."""
    try:
        return list(_train_with_code_checked(job, problems, hardware, progress))
    except Exception as error:  # a plug-in may raise anything
        if len(problems) == 1:
            return [FitFailure.from_error(error)]
    # The retry is outside the handler, so that the tensors which the traceback held are freed first.
    return [_train_or_fail(job, [problem], hardware, progress)[0] for problem in problems]


def _train_with_code_checked(
    job: Job, problems: list[Problem], hardware: TrialHardware, progress: Progress
) -> list[StoredFit]:
    require_same_code(job.code)
    fits = train_problems(learner_from_keys(job.train_keys), problems, hardware, progress)
    require_same_code(job.code)  # a plug-in may have imported another file as it ran
    return fits
