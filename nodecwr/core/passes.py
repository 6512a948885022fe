"""Which replicas train in one pass, and on which threads."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import partial
from math import ceil

import numpy as np
import torch

from nodecwr.core.config import TrainConfig
from nodecwr.core.devices import arithmetic
from nodecwr.core.graph import GraphArrays
from nodecwr.core.memory import passes_that_fit, replica_bytes
from nodecwr.core.training import Fields, Replica, Trained, train

Progress = Callable[[float], None]
Pass = Callable[[], list[Trained]]
CPU_PASS_BYTES = 30 * 2**20  # more replicas share the cost of dispatch, until they overflow the CPU's cache
GPU_PASS_REPLICAS = 64


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    threads: int
    max_replicas: int | None


def train_in_passes(
    graph: GraphArrays,
    configs: Sequence[TrainConfig],
    replicas: Sequence[Replica],
    hardware: Hardware,
    progress: Progress,
) -> list[Trained]:
    """Each config's replicas in turn. They share their nodes, and how they are divided changes no result."""
    task, device = replicas[0].task, hardware.device
    room = min(passes_that_fit(graph, config, task) for config in configs)
    threaded = device.type == "cpu" and all(config.network.batches_replicas for config in configs)
    workers = min(hardware.threads, len(configs) * len(replicas), room) if threaded else 1
    settled: dict[tuple[int, int], int] = {}
    epochs_in_all = len(replicas) * sum(config.max_epochs for config in configs)
    abandoned = threading.Event()

    def run(name: tuple[int, int], config: TrainConfig, fields: Fields, batch: list[Replica]) -> list[Trained]:
        def on_epochs(epochs: int) -> None:
            if abandoned.is_set():
                raise InterruptedError
            settled[name] = epochs
            progress(sum(list(settled.values())) / epochs_in_all)

        with arithmetic(hardware.threads // workers), torch.enable_grad():
            return train(config, fields, batch, on_epochs)

    def passes() -> Iterator[Pass]:
        for number, config in enumerate(configs):
            fields = Fields.of(graph, config, task, device)
            size = _pass_size(config, device, replica_bytes(graph, config, task, len(fields.train.nodes)))
            count = max(ceil(workers / len(configs)), ceil(len(replicas) / min(size, hardware.max_replicas or size)))
            for places in np.array_split(range(len(replicas)), count):
                yield partial(run, (number, places[0]), config, fields, [replicas[place] for place in places])

    if workers == 1:
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            return [trained for one in passes() for trained in one()]
    with arithmetic(1), ThreadPoolExecutor(workers) as pool:  # the kernels release the GIL
        try:
            return _as_threads_come_free(passes(), pool, workers)
        finally:
            abandoned.set()


def _pass_size(config: TrainConfig, device: torch.device, bytes_each: int) -> int:
    if not config.network.batches_replicas:
        return 1
    return max(1, CPU_PASS_BYTES // bytes_each) if device.type == "cpu" else GPU_PASS_REPLICAS


def _as_threads_come_free(passes: Iterator[Pass], pool: ThreadPoolExecutor, workers: int) -> list[Trained]:
    """Drawing a pass may build its fields, so none is drawn before it can start."""
    futures: list[Future[list[Trained]]] = []
    for one in passes:
        futures.append(pool.submit(one))
        if len(busy := [future for future in futures if not future.done()]) == workers:
            wait(busy, return_when=FIRST_COMPLETED)
    return [trained for future in futures for trained in future.result()]
