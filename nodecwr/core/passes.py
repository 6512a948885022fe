"""This module decides which replicas train together in one pass, and on which threads or device.

A pass is one call of `training.train`. On a CPU, the way in which replicas are grouped changes no bit of a result.
"""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from math import ceil
from typing import NamedTuple, Self

import numpy as np
import torch

from nodecwr.core.arrays import GraphArrays
from nodecwr.core.config import TrainConfig
from nodecwr.core.devices import CPU, GPU, Device, Hardware, is_out_of_gpu_memory, standard_torch_settings
from nodecwr.core.memory import passes_that_fit, replica_bytes, replicas_that_fit
from nodecwr.core.subgraph import Subgraph
from nodecwr.core.threads import ThreadJob, run_weighted_jobs
from nodecwr.core.training import Replica, Trained, train
from nodecwr.core.types import Progress, Task
from nodecwr.core.views import Subgraphs
from nodecwr.errors import NodecwrError
from nodecwr.findings import Finding

logger = logging.getLogger(__name__)

# These constants decide speed, and were set by judgement.
# More replicas in a pass share the cost of dispatching each op, until they overflow the CPU's last-level cache.
CPU_PASS_BYTES = 30 * 2**20
# More replicas fill a GPU better, but each pass lasts as long as its slowest replica.
GPU_PASS_REPLICAS = 128
# Pooled seeds save dispatch, and pay for it by reading the whole graph. That is worth it if this many replicas fit in
# one pass, and if the first layer reads at least this share of the nodes anyway.
MIN_POOLED_REPLICAS = 10
MIN_POOLED_SHARE = 0.7


class Workload(NamedTuple):
    """A workload is a network's configuration, its graph, and all the replicas to train with them."""

    config: TrainConfig
    graph: GraphArrays
    replicas: list[Replica]

    @classmethod
    def of(cls, config: TrainConfig, graph: GraphArrays, tasks: Sequence[Task]) -> Self:
        """Return the config's ensemble for each task. The tasks have equal numbers of training and validation nodes."""
        return cls(config, graph, [Replica(task, member) for task in tasks for member in range(config.ensemble)])


def train_in_passes(workloads: Sequence[Workload], hardware: Hardware, progress: Progress) -> list[Trained]:
    """Train all the workloads' replicas, and return the results in their order."""
    if hardware.device == "cpu":
        return _train_on_cpu(workloads, hardware.threads, progress)

    results: list[Trained] = []
    for number, workload in enumerate(workloads):
        results += _train_on_gpu_or_cpu(workload, hardware, progress_of_part(progress, number, len(workloads)))
    return results


def pooling_pays(graph: GraphArrays, config: TrainConfig, task: Task, device: Device) -> bool:
    """Return whether this task should train on the whole graph, to share a pass with seeds that have other splits.

    The answer rests on this task alone, so that its result does not depend on which other tasks there are.
    """
    if graph.earlier or not config.backbone.batches_replicas:
        return False
    pass_bytes = MIN_POOLED_REPLICAS * replica_bytes(graph, config, task, graph.num_nodes)
    if device == "cpu" and pass_bytes > CPU_PASS_BYTES:
        return False
    unpooled = Subgraphs.of(graph, config, [replace(task, pooled=False)], CPU)
    mean_rows = (_first_layer_rows(unpooled.train) + _first_layer_rows(unpooled.val)) / 2
    return mean_rows >= MIN_POOLED_SHARE * graph.num_nodes


def progress_of_part(progress: Progress | None, number: int, parts: int) -> Progress:
    """Return the progress callback for one of several equal parts of some work. `number` counts from 0."""

    def report(share: float) -> None:
        if progress:
            progress((number + share) / parts)

    return report


def _first_layer_rows(subgraph: Subgraph | None) -> int:
    if subgraph is None or not subgraph.hops:
        return 0
    return subgraph.hops[0].shape[0]


def _train_on_gpu_or_cpu(workload: Workload, hardware: Hardware, progress: Progress) -> list[Trained]:
    """Train on the GPU, and on the CPU whatever the GPU has no memory for."""
    with standard_torch_settings(hardware.threads):
        results = _train_on_gpu(workload, hardware.gpu_share, progress)
    remaining = workload.replicas[len(results) :]
    if not remaining:
        return results

    backbone = workload.config.backbone.kind
    if hardware.gpu_required:
        raise NodecwrError.of(
            "gpu_memory_too_small",
            "The GPU has too little free memory for one {backbone} network on this graph. "
            "Give it more of the card, choose a narrower backbone, or use the CPU.",
            backbone=backbone,
        )
    template = "The GPU has too little free memory for one {backbone} network on this graph, so it trains on the CPU."
    logger.warning(Finding("trains_on_cpu", template, backbone=backbone))
    return results + _train_on_cpu([workload._replace(replicas=remaining)], hardware.threads, progress)


def _train_on_gpu(workload: Workload, gpu_share: float, progress: Progress) -> list[Trained]:
    """Train as many replicas as memory allows, starting from the first, and return their results.

    Other processes may hold some of the card, so a pass that runs out of memory is tried again at half its size.
    """
    config, graph, replicas = workload
    tasks = [replica.task for replica in replicas]
    gpu_bytes = gpu_share * torch.cuda.get_device_properties().total_memory
    pass_size = GPU_PASS_REPLICAS if config.backbone.batches_replicas else 1
    subgraphs = None
    results: list[Trained] = []

    def on_epochs(epochs: int) -> None:
        progress((len(results) + epochs / config.max_epochs) / len(replicas))

    while pass_size and len(results) < len(replicas):
        remaining = replicas[len(results) :]
        try:
            if subgraphs is None:
                subgraphs = Subgraphs.of(graph, config, tasks, GPU)
                num_nodes = len(subgraphs.train.nodes)
                pass_size = min(pass_size, replicas_that_fit(graph, config, tasks[0], num_nodes, gpu_bytes))
            num_passes = ceil(len(remaining) / pass_size)
            pass_size = ceil(len(remaining) / num_passes)  # so that the passes are of even size
            results += train(config, subgraphs, remaining[:pass_size], on_epochs)
        except RuntimeError as error:
            if not is_out_of_gpu_memory(error):
                raise
            if subgraphs is None:  # not even the graph fits
                break
            pass_size //= 2
    return results


def _train_on_cpu(workloads: Sequence[Workload], threads: int, progress: Progress) -> list[Trained]:
    """Train passes side by side in threads. The kernels release the GIL, which a user's torch module need not."""
    num_replicas = sum(len(workload.replicas) for workload in workloads)
    passes_in_memory = min(passes_that_fit(graph, config, replicas[0].task) for config, graph, replicas in workloads)
    if all(workload.config.backbone.batches_replicas for workload in workloads):
        workers = min(threads, num_replicas, passes_in_memory)
    else:
        workers = 1
    min_passes = ceil(workers / len(workloads))  # for each workload, so that no worker is idle

    def weighted_jobs() -> Iterator[tuple[float, ThreadJob[list[Trained]]]]:
        """Yield the passes lazily, since a workload's subgraphs take memory."""
        for config, graph, replicas in workloads:
            subgraphs = Subgraphs.of(graph, config, [replica.task for replica in replicas], CPU)
            pass_size = _replicas_in_cache(graph, config, replicas[0].task, len(subgraphs.train.nodes))
            num_passes = max(min_passes, ceil(len(replicas) / pass_size))
            for indices in np.array_split(range(len(replicas)), num_passes):
                in_pass = [replicas[index] for index in indices]
                yield len(in_pass) / num_replicas, partial(_run_cpu_pass, config, subgraphs, in_pass)

    with standard_torch_settings(threads if workers == 1 else 1):
        results_by_pass = run_weighted_jobs(weighted_jobs(), workers, threads, progress)
    return [result for results in results_by_pass for result in results]


def _replicas_in_cache(graph: GraphArrays, config: TrainConfig, task: Task, num_nodes: int) -> int:
    """Return the most replicas to put in one pass on a CPU, which is at least one."""
    if not config.backbone.batches_replicas:
        return 1
    # A deep network does not need all its layers in the cache at once, so it is allowed twice the bytes.
    allowed_bytes = CPU_PASS_BYTES * min(config.backbone.hidden_layers, 2)
    return max(1, allowed_bytes // replica_bytes(graph, config, task, num_nodes))


def _run_cpu_pass(
    config: TrainConfig, subgraphs: Subgraphs, replicas: list[Replica], threads: int, progress: Progress
) -> list[Trained]:
    def on_epochs(epochs: int) -> None:
        progress(epochs / config.max_epochs / len(replicas))

    with standard_torch_settings(threads):
        return train(config, subgraphs, replicas, on_epochs)
