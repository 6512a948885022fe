"""Replaying epochs on a GPU as a CUDA graph, because there a small kernel costs less to run than to launch."""

from collections.abc import Callable
from functools import cache

import torch

# Each look at which replicas have stopped makes the CPU wait for the GPU. Looking less often wastes more epochs after
# the last one stops. The number was set by judgement.
EPOCHS_BETWEEN_CHECKS = 25


class CudaGraphReplay:
    """A replay is a callable that runs `EPOCHS_BETWEEN_CHECKS` epochs without waiting for the GPU.

    Its first call also runs one more epoch in the ordinary way, which compiles the kernels, and records the graph.
    `epoch` must therefore change its tensors in place, and read none of their values in Python.
    """

    def __init__(self, epoch: Callable[[], None]) -> None:
        self._epoch = epoch
        self._cuda_graph: torch.cuda.CUDAGraph | None = None

    def __call__(self) -> None:
        if self._cuda_graph is None:
            self._cuda_graph = self._record()
        for _ in range(EPOCHS_BETWEEN_CHECKS):
            self._cuda_graph.replay()

    def _record(self) -> torch.cuda.CUDAGraph:
        stream = _recording_stream(torch.cuda.current_device())
        cuda_graph = torch.cuda.CUDAGraph()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            self._epoch()
            # "thread_local" lets the caller's other threads use the card meanwhile.
            with torch.cuda.graph(cuda_graph, stream=stream, capture_error_mode="thread_local"):
                self._epoch()
        torch.cuda.current_stream().wait_stream(stream)
        return cuda_graph


@cache
def _recording_stream(card: int) -> torch.cuda.Stream:
    """Return one lasting stream for each card, because torch keeps a cuBLAS workspace for every stream it meets."""
    return torch.cuda.Stream(card)
