"""Estimates of the memory that training takes: whether a graph fits at all, and how many networks can train at once.

They count the arrays that training holds, and err on the high side. `tests/core/test_gpu_memory.py` holds them to what
the GPU's path allocates.
"""

from pathlib import Path

import numpy as np
import psutil

from nodecwr.core.arrays import GraphArrays
from nodecwr.core.config import TrainConfig
from nodecwr.core.objectives import SELECTOR_WIDTH, Coverage
from nodecwr.core.types import Task
from nodecwr.errors import InputError

FLOAT_BYTES = 4
EDGE_BYTES = 24  # for the edge list and the adjacency, and again for a pass's hops and their transposes
WEIGHT_COPIES = 6  # the initial, current and best weights, the gradient, and Adam's two moments
HIDDEN_COPIES = 3  # a hidden layer's projection, its aggregate, and a gradient
LOGIT_COPIES = 8  # the logits, the loss's intermediate values, and their gradients
GPU_OVERHEAD = 3  # there a sparse matrix also has positions and a sorted transpose, and attention saves more
CONTAINER_MEMORY_LIMIT = Path("/sys/fs/cgroup/memory.max")


def replica_bytes(graph: GraphArrays, config: TrainConfig, task: Task, nodes: int) -> int:
    """Return the bytes that one replica takes while it trains on a receptive field of `nodes` nodes."""
    width = config.backbone.width or task.classes
    floats_per_node = HIDDEN_COPIES * width * config.backbone.hidden_layers + LOGIT_COPIES * task.classes
    floats = nodes * floats_per_node + WEIGHT_COPIES * graph.x.shape[1] * width
    if isinstance(config.objective, Coverage):  # its selector has a hidden layer, with a gradient
        floats += 2 * SELECTOR_WIDTH * len(task.train.nodes)
    return FLOAT_BYTES * floats


def passes_that_fit(graph: GraphArrays, config: TrainConfig, task: Task) -> int:
    """Return how many passes of one replica, each with its own subgraphs, the machine's memory holds at once.

    Raises:
        InputError: If it does not hold even one.
    """
    graph_bytes = _graph_bytes(graph, config, feature_copies=1)
    pass_bytes = _pass_bytes(graph, config, task)
    available_bytes = machine_bytes()
    if graph_bytes + pass_bytes > available_bytes:
        raise InputError.of(
            "too_little_memory",
            "Training {backbone} on {nodes:,} nodes, {edges:,} edges, {features:,} features and {classes:,} classes "
            "needs about {needed_gb:,.1f} GB of memory, and this machine has {available_gb:,.1f} GB. "
            "Use fewer features or a smaller backbone.hidden.",
            backbone=config.backbone.kind,
            nodes=graph.num_nodes,
            edges=graph.edge_index.shape[1],
            features=graph.x.shape[1],
            classes=task.classes,
            needed_gb=(graph_bytes + pass_bytes) / 1e9,
            available_gb=available_bytes / 1e9,
        )
    return (available_bytes - graph_bytes) // pass_bytes


def replicas_that_fit(graph: GraphArrays, config: TrainConfig, task: Task, nodes: int, gpu_bytes: float) -> int:
    """Return how many replicas to put in a pass that may take `gpu_bytes`. One is always worth a try."""
    free_bytes = gpu_bytes / GPU_OVERHEAD - _graph_bytes(graph, config, feature_copies=2)
    return max(1, int(free_bytes // replica_bytes(graph, config, task, nodes)))


def machine_bytes() -> int:
    """Return the machine's memory, or the container's limit if that is lower."""
    physical_bytes = psutil.virtual_memory().total
    if not CONTAINER_MEMORY_LIMIT.exists():
        return physical_bytes
    limit = CONTAINER_MEMORY_LIMIT.read_text().strip()
    return physical_bytes if limit == "max" else min(physical_bytes, int(limit))


def _pass_bytes(graph: GraphArrays, config: TrainConfig, task: Task) -> int:
    backbone = config.backbone
    needs_all_logits = config.consistency or config.objective.reads_all_logits
    reads_only_labelled_rows = backbone.batches_replicas and not backbone.depth and not needs_all_logits
    if reads_only_labelled_rows:
        rows = len(task.train.nodes) + len(task.val.nodes)
        subgraph_bytes = _graph_bytes(graph, config, feature_copies=1) * rows // graph.num_nodes
    else:  # the training and the validation subgraph may each hold the whole graph's features
        rows = graph.num_nodes
        subgraph_bytes = _graph_bytes(graph, config, feature_copies=2)
    return subgraph_bytes + replica_bytes(graph, config, task, rows)


def _graph_bytes(graph: GraphArrays, config: TrainConfig, feature_copies: int) -> int:
    # A user's module, which is the one backbone that does not batch replicas, is tried and scored on dense features.
    is_dense = isinstance(graph.x, np.ndarray) or not config.backbone.batches_replicas
    # A sparse entry is a value and a column number.
    feature_floats = graph.num_nodes * graph.x.shape[1] if is_dense else 2 * graph.x.size
    return feature_copies * FLOAT_BYTES * feature_floats + EDGE_BYTES * graph.edge_index.shape[1]
