"""What differs between a CPU and a GPU outside the ops: threads, memory, and how epochs are launched."""

import ctypes
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

import torch

EPOCHS_BETWEEN_CHECKS = 25
WARM_UP_EPOCHS = 3
MALLOC_OPTIONS = {-1: 2**28, -2: 2**26, -3: 2**25}  # glibc's M_TRIM_THRESHOLD, M_TOP_PAD and M_MMAP_THRESHOLD


def best_device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def arithmetic(threads: int) -> Iterator[None]:
    """Set torch's threads, and flush denormals, which weight decay breeds and CPUs are slow on."""
    _keep_freed_memory()
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(before)


@cache
def _keep_freed_memory() -> None:
    """Left alone, glibc hands each epoch's activations back to the system, and a fifth of the time is page faults."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        for option, size in MALLOC_OPTIONS.items():
            mallopt(option, size)


def repeater(epoch: Callable[[], None], device: torch.device, capturable: bool) -> Callable[[], None]:
    """A function that runs as many epochs as should pass between two looks at who has stopped.

    On a GPU a look stalls the queue and launches cost more than the kernels, so it replays a CUDA graph.
    A user's code may do what a graph cannot record.
    """
    if device.type != "cuda" or not capturable:
        return epoch
    graph: torch.cuda.CUDAGraph | None = None

    def run() -> None:
        nonlocal graph
        with torch.cuda.device(device):
            if graph is None:
                graph = _record(epoch)
            for _ in range(EPOCHS_BETWEEN_CHECKS):
                graph.replay()

    return run


def _record(epoch: Callable[[], None]) -> torch.cuda.CUDAGraph:
    """Recording needs a few real epochs first, on a side stream."""
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(WARM_UP_EPOCHS):
            epoch()
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        epoch()
    return graph
