"""This module trains one learner for several seeds, in as few passes as their tasks allow."""

import time
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace

from nodecwr.core.arrays import GraphArrays
from nodecwr.core.devices import Hardware
from nodecwr.core.passes import pooling_pays, progress_of_part
from nodecwr.core.probe import choose_device
from nodecwr.core.types import Progress, Task
from nodecwr.learners.learner import Fit, Learner
from nodecwr.learners.network import Network


def hardware_for(device: str | None, threads: int, gpu_share: float = 1) -> Hardware:
    """Return the hardware to train on. With `device` None, a GPU trains what it can and the CPU the rest."""
    return Hardware(choose_device(device), threads, gpu_share, gpu_required=device == "cuda")


def fit_seeds(
    graph: GraphArrays,
    learner: Learner,
    tasks: Sequence[Task],
    *,
    device: str | None = "cpu",
    threads: int = 1,
    gpu_share: float = 1,
    progress: Progress | None = None,
) -> list[Fit]:
    """Return a fit for each task. Tasks that can train together do, and share their time equally."""
    hardware = hardware_for(device, threads, gpu_share)
    batches: dict[Hashable, dict[int, Task]] = defaultdict(dict)
    for position, task in enumerate(tasks):
        pooled = task.pooled and isinstance(learner, Network) and pooling_pays(graph, learner, task, hardware.device)
        task = replace(task, pooled=pooled)
        batches[_batch_key(task)][position] = task

    fits: dict[int, Fit] = {}
    for number, batch in enumerate(batches.values()):
        started = time.perf_counter()
        batch_fits = learner.fit(
            graph, list(batch.values()), hardware, progress_of_part(progress, number, len(batches))
        )
        seconds_each = (time.perf_counter() - started) / len(batch)
        for position, fit in zip(batch, batch_fits, strict=True):
            fits[position] = replace(fit, seconds=seconds_each)
    return [fits[position] for position in range(len(tasks))]


def _batch_key(task: Task) -> Hashable:
    """Return what tasks must share to train together: their nodes or, if they are pooled, only the numbers of them."""
    if task.pooled:
        return task.classes, len(task.train.nodes), len(task.val.nodes)
    return task.classes, task.train.nodes.tobytes(), task.val.nodes.tobytes()
