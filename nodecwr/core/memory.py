"""How much memory training takes: whether a graph fits at all, how many passes may run at once, and how large."""

from pathlib import Path

import numpy as np
import psutil

from nodecwr.core.arrays import GraphArrays
from nodecwr.core.config import TrainConfig
from nodecwr.core.objectives import SELECTOR_WIDTH, Coverage
from nodecwr.core.types import Task
from nodecwr.errors import InputError

FLOAT_BYTES = 4
EDGE_BYTES = 24  # for the edge list and adjacency, and again for a pass's cuts of it and their transposes
WEIGHT_COPIES = 6  # the initial, current and best weights, the gradient, and Adam's two moments
GPU_COPIES = 3  # there a matrix has positions and a sorted transpose, and attention saves more
CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def replica_bytes(graph: GraphArrays, config: TrainConfig, task: Task, nodes: int) -> int:
    """A generous estimate for one replica whose receptive field has `nodes` nodes."""
    width = config.backbone.width or task.classes
    selector = 2 * SELECTOR_WIDTH * len(task.train.nodes) if isinstance(config.objective, Coverage) else 0
    activations = nodes * (3 * width * config.backbone.hidden_layers + 8 * task.classes) + selector
    return FLOAT_BYTES * (activations + WEIGHT_COPIES * graph.x.shape[1] * width)


def passes_that_fit(graph: GraphArrays, config: TrainConfig, task: Task) -> int:
    """How many passes, with their subgraphs, the machine can hold at once. Raises `InputError` if not even one."""
    (nodes, features), total, shared = graph.x.shape, machine_bytes(), _graph_bytes(graph, config, feature_copies=1)
    each = _graph_bytes(graph, config, feature_copies=2) + replica_bytes(graph, config, task, nodes)
    if config.backbone.batches_replicas and not (config.backbone.depth or config.consistency):  # it reads few rows
        rows = len(task.train.nodes) + len(task.val.nodes)
        each = shared * rows // nodes + replica_bytes(graph, config, task, rows)
    if shared + each > total:
        raise InputError(
            f"Training {config.backbone.kind} on {nodes:,} nodes, {graph.edge_index.shape[1]:,} edges, "
            f"{features:,} features and {task.classes:,} classes needs about {(shared + each) / 1e9:,.1f} GB "
            f"of memory, and this machine has {total / 1e9:,.1f} GB. Use fewer features or a smaller backbone.hidden."
        )
    return (total - shared) // each


def replicas_that_fit(graph: GraphArrays, config: TrainConfig, task: Task, nodes: int, gpu_bytes: float) -> int:
    """How many replicas to put in a pass that may take `gpu_bytes`. One is always worth a try."""
    room = gpu_bytes / GPU_COPIES - _graph_bytes(graph, config, feature_copies=2)
    return max(1, int(room // replica_bytes(graph, config, task, nodes)))


def _graph_bytes(graph: GraphArrays, config: TrainConfig, feature_copies: int) -> int:
    dense = isinstance(graph.x, np.ndarray) or not config.backbone.batches_replicas
    floats = graph.num_nodes * graph.x.shape[1] if dense else 2 * graph.x.size
    return feature_copies * FLOAT_BYTES * floats + EDGE_BYTES * graph.edge_index.shape[1]


def machine_bytes() -> int:
    physical = psutil.virtual_memory().total
    limit = CONTAINER_LIMIT.read_text().strip() if CONTAINER_LIMIT.exists() else "max"
    return physical if limit == "max" else min(physical, int(limit))
