"""From a learner and its seeds' tasks to fits."""

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from nodecwr.core.arrays import GraphArrays
from nodecwr.core.devices import Hardware
from nodecwr.core.passes import part_of, pooling_pays
from nodecwr.core.probe import choose_device
from nodecwr.core.types import Progress, Task
from nodecwr.learners.learner import Fit, Learner
from nodecwr.learners.network import Network


def hardware_for(device: str | None, threads: int, gpu_share: float = 1) -> Hardware:
    """With `device` None, a GPU trains what it can and the CPU the rest."""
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
    """A fit for each task. Tasks with the same nodes train together, as do pooled ones, and share the time equally."""
    hardware = hardware_for(device, threads, gpu_share)

    def pools(task: Task) -> bool:
        return task.pooled and isinstance(learner, Network) and pooling_pays(graph, learner, task, hardware.device)

    tasks, groups = [replace(task, pooled=pools(task)) for task in tasks], defaultdict(list)
    for place, task in enumerate(tasks):
        own = task.train.nodes, task.val.nodes
        groups[task.classes, *(len(nodes) if task.pooled else nodes.tobytes() for nodes in own)].append(place)
    fits: dict[int, Fit] = {}
    for number, places in enumerate(groups.values()):
        started = time.perf_counter()
        found = learner.fit(graph, [tasks[place] for place in places], hardware, part_of(progress, number, len(groups)))
        seconds = (time.perf_counter() - started) / len(places)
        fits |= {place: replace(fit, seconds=seconds) for place, fit in zip(places, found, strict=True)}
    return [fits[place] for place in range(len(tasks))]
