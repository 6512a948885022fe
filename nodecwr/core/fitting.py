"""From a config and its seeds' tasks to fits."""

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import torch

from nodecwr.core import portfolio
from nodecwr.core.backbones import Auto
from nodecwr.core.config import TrainConfig
from nodecwr.core.devices import arithmetic
from nodecwr.core.graph import GraphArrays
from nodecwr.core.model import Ensemble, Model
from nodecwr.core.passes import Hardware, Progress, train_in_passes
from nodecwr.core.training import Replica
from nodecwr.core.types import FloatArray, Task


@dataclass(frozen=True)
class Fit:
    """One config trained with one seed. Of several networks, the curve and epochs are the leading one's."""

    model: Model | None
    best_epoch: int
    curve: FloatArray  # (epochs, 2): the training objective, and the monitored validation value
    seconds: float = 0.0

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
    """A fit for each task. Tasks with the same nodes train together and share the time equally."""
    hardware = Hardware(torch.device(device), threads, max_replicas)
    groups = defaultdict(list)
    for place, task in enumerate(tasks):
        groups[task.classes, task.train.nodes.tobytes(), task.val.nodes.tobytes()].append(place)
    fit_group = _fit_portfolio if isinstance(config.backbone, Auto) else _fit_ensembles
    fits: dict[int, Fit] = {}
    for number, places in enumerate(groups.values()):
        started = time.perf_counter()
        own = fit_group(
            graph, config, [tasks[place] for place in places], hardware, _part(progress, number, len(groups))
        )
        seconds = (time.perf_counter() - started) / len(places)
        fits |= {place: replace(fit, seconds=seconds) for place, fit in zip(places, own, strict=True)}
    return [fits[place] for place in range(len(tasks))]


def _part(progress: Progress | None, number: int, parts: int) -> Progress:
    return lambda share: progress((number + share) / parts) if progress else None


def _fit_ensembles(
    graph: GraphArrays, config: TrainConfig, tasks: list[Task], hardware: Hardware, progress: Progress
) -> list[Fit]:
    gain = graph.unit_gain if config.rescale else 1.0
    replicas = [Replica(task, member) for task in tasks for member in range(config.ensemble)]
    trained = train_in_passes(graph.scaled(gain), config, replicas, hardware, progress)
    fits = []
    for first in range(0, len(trained), config.ensemble):
        members = [one.weights for one in trained[first : first + config.ensemble] if one.weights]
        model = None
        if len(members) == config.ensemble:
            weights = {name: torch.stack([member[name] for member in members]) for name in members[0]}
            model = Model((Ensemble(config, weights, gain),))
        fits.append(Fit(model, trained[first].best_epoch, trained[first].curve))
    return fits


def _fit_portfolio(
    graph: GraphArrays, config: TrainConfig, tasks: list[Task], hardware: Hardware, progress: Progress
) -> list[Fit]:
    configs = portfolio.candidates(config, len(tasks[0].train.nodes))
    by_candidate = [
        _fit_ensembles(graph, candidate, tasks, hardware, _part(progress, number, len(configs)))
        for number, candidate in enumerate(configs)
    ]
    with arithmetic(hardware.threads):
        return [
            _blend(graph, fits, task, hardware.device)
            for task, fits in zip(tasks, zip(*by_candidate, strict=True), strict=True)
        ]


def _blend(graph: GraphArrays, fits: Sequence[Fit], task: Task, device: torch.device) -> Fit:
    sound = [(fit, fit.model.ensembles[0]) for fit in fits if fit.model]
    if not sound:
        return fits[0]
    logits = [ensemble.scores(graph, task.val.nodes, device).logits for _, ensemble in sound]
    shares = portfolio.blend_shares(logits, task.val.labels)
    order = [number for number in shares.argsort()[::-1] if shares[number]]
    blend = tuple(replace(sound[number][1], share=float(shares[number])) for number in order)
    return replace(sound[order[0]][0], model=Model(blend))
