"""From tasks to fits: which replicas train together, on which threads."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch

from nodecwr.core.config import TrainConfig
from nodecwr.core.devices import arithmetic
from nodecwr.core.graph import GraphArrays
from nodecwr.core.memory import replicas_per_pass
from nodecwr.core.model import Ensemble, Model
from nodecwr.core.training import Fields, Replica, Trained, train
from nodecwr.core.types import FloatArray, Task

Progress = Callable[[float], None]


@dataclass(frozen=True)
class Fit:
    """One config trained with one seed. Of an ensemble, the curve and epochs are its first network's."""

    model: Model | None
    best_epoch: int
    curve: FloatArray  # (epochs, 2): the training objective, and the monitored validation value
    seconds: float

    @property
    def status(self) -> Literal["ok", "diverged"]:
        return "ok" if self.model else "diverged"

    @property
    def epochs(self) -> int:
        return len(self.curve)


def fit_seeds(
    graph: GraphArrays,
    config: TrainConfig,
    tasks: Sequence[Task],
    *,
    device: str = "cpu",
    threads: int = 1,
    max_replicas: int | None = None,
    progress: Progress | None = None,
) -> list[Fit]:
    """A fit for each task. Tasks with the same nodes train in one pass and share its time equally."""
    groups = defaultdict(list)
    for place, task in enumerate(tasks):
        groups[task.classes, task.train.nodes.tobytes(), task.val.nodes.tobytes()].append(place)
    fits: dict[int, Fit] = {}
    for places in groups.values():

        def report(share: float, group: int = len(places)) -> None:
            if progress:
                progress((len(fits) + share * group) / len(tasks))

        started = time.perf_counter()
        replicas = [Replica(tasks[place], member) for place in places for member in range(config.ensemble)]
        results = _train_all(graph, config, replicas, torch.device(device), threads, max_replicas, report)
        seconds = (time.perf_counter() - started) / len(places)
        for number, place in enumerate(places):
            members = results[number * config.ensemble : (number + 1) * config.ensemble]
            fits[place] = Fit(_model(config, members), members[0].best_epoch, members[0].curve, seconds)
    return [fits[place] for place in range(len(tasks))]


def _model(config: TrainConfig, members: Sequence[Trained]) -> Model | None:
    weights = [member.weights for member in members if member.weights is not None]
    if len(weights) < len(members):
        return None
    return Model((Ensemble(config, {name: torch.stack([own[name] for own in weights]) for name in weights[0]}),))


def _train_all(
    graph: GraphArrays,
    config: TrainConfig,
    replicas: list[Replica],
    device: torch.device,
    threads: int,
    max_replicas: int | None,
    report: Progress,
) -> list[Trained]:
    task, backbone = replicas[0].task, config.backbone
    workers = min(threads, len(replicas)) if device.type == "cpu" and backbone.batches_replicas else 1
    size, workers = replicas_per_pass(graph, config, task, device, workers)
    passes = max(workers, -(-len(replicas) // min(size, max_replicas or size)))
    batches = [[replicas[place] for place in places] for places in np.array_split(range(len(replicas)), passes)]
    fields = Fields(
        backbone.field(graph, task.train.nodes, device),
        backbone.field(graph, task.val.nodes, device),
        graph.x.shape[1],
        device,
    )
    settled = [0] * passes
    abandoned = threading.Event()

    def run(number: int) -> list[Trained]:
        def on_epochs(epochs: int) -> None:
            if abandoned.is_set():
                raise InterruptedError
            settled[number] = epochs
            report(sum(settled) / (len(replicas) * config.max_epochs))

        with arithmetic(threads // workers), torch.enable_grad():
            return train(config, fields, batches[number], on_epochs)

    if workers == 1:
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            return [trained for number in range(passes) for trained in run(number)]
    # The kernels release the GIL, so threads suffice.
    with arithmetic(1), ThreadPoolExecutor(workers) as pool:
        try:
            return [trained for batch in pool.map(run, range(passes)) for trained in batch]
        finally:
            abandoned.set()
