"""What a worker does: train one cell's seeds, and return their scores. It writes nothing."""

from dataclasses import dataclass
from functools import partial
from itertools import groupby
from operator import attrgetter
from typing import Any

import numpy as np

from nodecwr.core.arrays import GraphArrays
from nodecwr.core.passes import part_of
from nodecwr.core.probe import gpu_works
from nodecwr.core.types import IntArray, Labelled, Progress, Task
from nodecwr.errors import NodecwrError
from nodecwr.experiment.executors.plugin_payload import Parcel
from nodecwr.experiment.executors.resources import Resources
from nodecwr.experiment.store.code_hash import running
from nodecwr.experiment.store.fits import StoredFit
from nodecwr.learners import learner_from_keys
from nodecwr.learners.learner import Fit
from nodecwr.learners.seeds import fit_seeds

# A fit, or why there is none. Errors travel as data, because a trial that raises costs Tune its worker.
Outcome = StoredFit | str


@dataclass(frozen=True)
class Problem:
    """What one seed learns from, and the nodes of `whole` whose scores to return, by part.

    Unless the split is inductive, `graph` is `whole`, and `known` is the task's training labels.
    """

    graph: GraphArrays
    task: Task
    whole: GraphArrays
    known: Labelled
    scored: dict[str, IntArray]


@dataclass(frozen=True)
class Inputs:
    problems: dict[str, Problem]
    parcel: Parcel


@dataclass(frozen=True)
class Job:
    """One Tune trial. `fits` maps the hash of each fit to that of its problem."""

    data: str
    train_keys: dict[str, Any]
    code: str
    fits: dict[str, str]


def run_job(job: Job, inputs: Inputs, resources: Resources, gpu_share: float, progress: Progress) -> list[Outcome]:
    """An outcome for each of the job's fits, in order. To ask for a share of a GPU is to insist on one."""
    device = "cuda" if resources.gpus_per_trial else None if gpu_share and gpu_works() else "cpu"
    fit = partial(fit_seeds, device=device, threads=resources.cpus_per_trial, gpu_share=gpu_share)

    def train(problems: list[Problem], progress: Progress) -> list[Outcome]:
        try:
            config = learner_from_keys(job.train_keys)
            with running(config, job.code):
                fits = fit(problems[0].graph, config, [problem.task for problem in problems], progress=progress)
                return [_scored(*pair) for pair in zip(fits, problems, strict=True)]
        except Exception as error:
            if len(problems) == 1:
                return [str(error) if isinstance(error, NodecwrError) else f"{type(error).__name__}: {error}"]
        # Out here the traceback is gone, and with it the tensors that it held.
        return [train([problem], progress)[0] for problem in problems]

    groups = [list(own) for _, own in groupby(map(inputs.problems.__getitem__, job.fits.values()), attrgetter("graph"))]
    return [outcome for n, group in enumerate(groups) for outcome in train(group, part_of(progress, n, len(groups)))]


def _scored(fit: Fit, problem: Problem) -> StoredFit:
    arrays = {"curve": fit.curve}
    if fit.model:
        nodes = np.unique(np.concatenate(list(problem.scored.values())))
        scores = fit.model.scores(problem.whole, nodes, fit.device, problem.known)
        for part, own in problem.scored.items():
            found = vars(scores[np.searchsorted(nodes, own)])
            arrays |= {f"{part}.{name}": array for name, array in found.items() if array is not None}
    description = fit.model.describe() if fit.model else ""
    facts = fit.status, int(fit.epochs), int(fit.best_epoch), float(fit.seconds), description, fit.device
    return StoredFit(*facts, arrays=arrays)
