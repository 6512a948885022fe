"""How much memory training takes: whether a graph fits at all, and how many passes may run at once."""

import os
from pathlib import Path

import numpy as np

from nodecwr.core.config import TrainConfig
from nodecwr.core.graph import GraphArrays
from nodecwr.core.objectives import SELECTOR_WIDTH, Coverage
from nodecwr.core.types import Task
from nodecwr.errors import InputError

FLOAT_BYTES = 4
EDGE_BYTES = 24  # for the edge list and adjacency, and again for a pass's cuts of it and their transposes
WEIGHT_COPIES = 6  # the initial, current and best weights, the gradient, and Adam's two moments
CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def replica_bytes(graph: GraphArrays, config: TrainConfig, task: Task, nodes: int) -> int:
    """A generous estimate for one replica whose receptive field has `nodes` nodes."""
    width = config.network.width or task.classes
    selector = 2 * SELECTOR_WIDTH * len(task.train.nodes) if isinstance(config.objective, Coverage) else 0
    activations = nodes * (3 * width + 8 * task.classes) + selector
    return FLOAT_BYTES * (activations + WEIGHT_COPIES * graph.x.shape[1] * width)


def passes_that_fit(graph: GraphArrays, config: TrainConfig, task: Task) -> int:
    """How many passes, each with its own fields, the machine can hold at once. Raises `InputError` if not even one."""
    nodes, features = graph.x.shape
    dense = isinstance(graph.x, np.ndarray) or config.network.is_plugin()
    x_bytes = FLOAT_BYTES * (nodes * features if dense else 2 * graph.x.size)
    edge_bytes, total = EDGE_BYTES * graph.edge_index.shape[1], machine_bytes()
    shared = x_bytes + edge_bytes
    each = 2 * x_bytes + edge_bytes + replica_bytes(graph, config, task, nodes)
    if shared + each > total:
        raise InputError(
            f"Training {config.backbone.kind} on {nodes:,} nodes, {graph.edge_index.shape[1]:,} edges, "
            f"{features:,} features and {task.classes:,} classes needs about {(shared + each) / 1e9:,.1f} GB "
            f"of memory, and this machine has {total / 1e9:,.1f} GB. Use fewer features or a smaller backbone.hidden."
        )
    return (total - shared) // each


def machine_bytes() -> int:
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    limit = CONTAINER_LIMIT.read_text().strip() if CONTAINER_LIMIT.exists() else "max"
    return physical if limit == "max" else min(physical, int(limit))
