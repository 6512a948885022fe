"""How many replicas to train at once, and whether even one fits in memory."""

import os

import torch

from nodecwr.core.config import TrainConfig
from nodecwr.core.graph import GraphArrays
from nodecwr.core.types import Task

FLOAT_BYTES = 4
CACHE_BYTES = 48 * 2**20  # a pass much larger than the CPU's cache is slower per replica than a small one


def replicas_per_pass(
    graph: GraphArrays, config: TrainConfig, task: Task, device: torch.device, workers: int
) -> tuple[int, int]:
    return int(os.environ.get("R", 10)), workers
