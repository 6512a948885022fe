"""Which replicas train in one pass, and on which threads or device."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from math import ceil

import numpy as np
import torch

from nodecwr.core.arrays import GraphArrays
from nodecwr.core.config import TrainConfig
from nodecwr.core.devices import CPU, GPU, Device, Hardware, arithmetic, is_out_of_gpu_memory
from nodecwr.core.memory import passes_that_fit, replica_bytes, replicas_that_fit
from nodecwr.core.threads import Job, as_threads_come_free
from nodecwr.core.training import Replica, Trained, train
from nodecwr.core.types import Progress, Task
from nodecwr.core.views import Subgraphs
from nodecwr.errors import NodecwrError

CPU_PASS_BYTES = 30 * 2**20  # more replicas share the cost of dispatch, until they overflow the CPU's cache
GPU_PASS_REPLICAS = 128
POOLED_REPLICAS = 10  # in a pass; fewer save less dispatch than the whole graph costs
POOLED_SHARE = 0.7  # of the nodes, that the first layer works on anyway


def pooling_pays(graph: GraphArrays, config: TrainConfig, task: Task, device: Device) -> bool:
    """Judged on this task alone, so that its result does not depend on which others there are."""
    crowded = POOLED_REPLICAS * replica_bytes(graph, config, task, graph.num_nodes) > CPU_PASS_BYTES
    if graph.earlier or not config.backbone.batches_replicas or (crowded and device == "cpu"):
        return False
    own = Subgraphs.of(graph, config, [replace(task, pooled=False)], CPU)
    rows = [field.hops[0].shape[0] if field and field.hops else 0 for field in (own.train, own.val)]
    return bool(np.mean(rows) >= POOLED_SHARE * graph.num_nodes)


def train_in_passes(
    graph: GraphArrays, configs: Sequence[TrainConfig], tasks: Sequence[Task], hardware: Hardware, progress: Progress
) -> list[Trained]:
    """Each config's ensemble for each task. The tasks have equal sizes. On a CPU, the passes change no bit."""
    work = [(one, [Replica(task, member) for task in tasks for member in range(one.ensemble)]) for one in configs]
    if hardware.device == "cpu":
        return _on_cpu(graph, work, hardware.threads, progress)
    trained: list[Trained] = []
    for number, (config, replicas) in enumerate(work):
        own_progress = part_of(progress, number, len(work))
        with arithmetic(hardware.threads):
            own = _on_gpu(graph, config, replicas, hardware.gpu_share, own_progress)
        if left := replicas[len(own) :]:
            problem = f"The GPU has too little free memory for one {config.backbone.kind} network on this graph"
            if hardware.gpu_required:
                raise NodecwrError(f"{problem}. Give it more of the card, choose a narrower backbone, or use the CPU.")
            logging.getLogger(__name__).warning(f"{problem}, so it trains on the CPU.")
            own += _on_cpu(graph, [(config, left)], hardware.threads, own_progress)
        trained += own
    return trained


def part_of(progress: Progress | None, number: int, parts: int) -> Progress:
    return lambda share: progress((number + share) / parts) if progress else None


def _on_gpu(
    graph: GraphArrays, config: TrainConfig, replicas: Sequence[Replica], share: float, progress: Progress
) -> list[Trained]:
    """The replicas that memory allowed, from the first. Others may hold some of the card, so a pass may not fit."""
    task, room = replicas[0].task, share * torch.cuda.get_device_properties().total_memory
    trained: list[Trained] = []
    subgraphs, size = None, GPU_PASS_REPLICAS if config.backbone.batches_replicas else 1

    def on_epochs(epochs: int) -> None:
        progress((len(trained) + epochs / config.max_epochs) / len(replicas))

    while size and (left := replicas[len(trained) :]):
        try:
            if subgraphs is None:
                subgraphs = Subgraphs.of(graph, config, [one.task for one in replicas], GPU)
                size = min(size, replicas_that_fit(graph, config, task, len(subgraphs.train.nodes), room))
            size = ceil(len(left) / ceil(len(left) / size))  # passes of even size
            trained += train(config, subgraphs, left[:size], on_epochs)
        except RuntimeError as error:
            if not is_out_of_gpu_memory(error):
                raise
            size = size // 2 if subgraphs else 0
    return trained


def _on_cpu(
    graph: GraphArrays, work: Sequence[tuple[TrainConfig, list[Replica]]], threads: int, progress: Progress
) -> list[Trained]:
    task = work[0][1][0].task
    room = min(passes_that_fit(graph, config, task) for config, _ in work)
    threaded = all(config.backbone.batches_replicas for config, _ in work)
    workers = min(threads, sum(len(replicas) for _, replicas in work), room) if threaded else 1
    count = sum(len(replicas) for _, replicas in work)

    def run(
        config: TrainConfig, subgraphs: Subgraphs, batch: list[Replica], cores: int, hear: Progress
    ) -> list[Trained]:
        with arithmetic(cores):
            return train(config, subgraphs, batch, lambda epochs: hear(epochs / config.max_epochs / len(batch)))

    def passes() -> Iterator[tuple[float, Job[list[Trained]]]]:
        for config, replicas in work:
            subgraphs = Subgraphs.of(graph, config, [one.task for one in replicas], CPU)
            bytes_each = replica_bytes(graph, config, task, len(subgraphs.train.nodes))
            in_cache = CPU_PASS_BYTES * min(config.backbone.hidden_layers, 2) // bytes_each  # not all layers at once
            size = max(1, in_cache) if config.backbone.batches_replicas else 1
            for places in np.array_split(
                range(len(replicas)), max(ceil(workers / len(work)), ceil(len(replicas) / size))
            ):
                yield len(places) / count, partial(run, config, subgraphs, [replicas[place] for place in places])

    with arithmetic(threads if workers == 1 else 1):  # the kernels release the GIL
        return [trained for one in as_threads_come_free(passes(), workers, threads, progress) for trained in one]
