"""Which replicas train in one pass, and on which threads."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import torch

from nodecwr.core.config import TrainConfig
from nodecwr.core.devices import arithmetic
from nodecwr.core.graph import GraphArrays
from nodecwr.core.memory import replica_bytes, replicas_that_fit
from nodecwr.core.training import Fields, Replica, Trained, train

Progress = Callable[[float], None]
CPU_PASS_BYTES = 30 * 2**20  # more replicas share the cost of dispatch, until they overflow the CPU's cache
GPU_PASS_REPLICAS = 64


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    threads: int
    max_replicas: int | None


def train_in_passes(
    graph: GraphArrays, config: TrainConfig, replicas: Sequence[Replica], hardware: Hardware, progress: Progress
) -> list[Trained]:
    """Train replicas that share their nodes. How they are divided changes no result."""
    task, device = replicas[0].task, hardware.device
    room = replicas_that_fit(graph, config, task)
    fields = Fields.of(graph, config, task, device)
    if not config.network.batches_replicas:
        size, workers = 1, 1
    elif device.type == "cpu":
        size = max(1, CPU_PASS_BYTES // replica_bytes(graph, config, task, len(fields.train.nodes)))
        workers = min(hardware.threads, len(replicas), room)
    else:
        size, workers = GPU_PASS_REPLICAS, 1
    passes = max(workers, -(-len(replicas) // min(size, hardware.max_replicas or size)))
    batches = [[replicas[place] for place in places] for places in np.array_split(range(len(replicas)), passes)]
    settled, abandoned = [0] * passes, threading.Event()

    def run(number: int) -> list[Trained]:
        def on_epochs(epochs: int) -> None:
            if abandoned.is_set():
                raise InterruptedError
            settled[number] = epochs
            progress(sum(settled) / (len(replicas) * config.max_epochs))

        with arithmetic(hardware.threads // workers), torch.enable_grad():
            return train(config, fields, batches[number], on_epochs)

    if workers == 1:
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            return [trained for number in range(passes) for trained in run(number)]
    with arithmetic(1), ThreadPoolExecutor(workers) as pool:  # the kernels release the GIL
        try:
            return [trained for batch in pool.map(run, range(passes)) for trained in batch]
        finally:
            abandoned.set()
