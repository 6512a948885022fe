"""With a user's own scores nothing trains, so this split spends every label on calibrating and testing."""

import numpy as np

from nodecwr.core.types import NO_LABELS, IntArray, Labelled, Task
from nodecwr.data.graph import Graph
from nodecwr.data.splits import Split, nodes_to_cover, require_labels
from nodecwr.data.timing import is_provisional

# These were set by judgement. A guarantee gains from every further label, and a curve of four weights does not.
TEST_SHARE = 0.3
TEST_SHARE_IF_CALIBRATED = 0.15
VALIDATION_SHARE_IF_CALIBRATED = 0.15


def split_for_scores(graph: Graph, seed: int, calibrated: bool) -> Split:
    """Return the validation, test and any calibration nodes, drawn uniformly. With times, the earliest validate."""
    sample = graph.without_labels(is_provisional(graph) | graph.extra)
    require_labels(sample, num_extra=int(graph.extra.sum()))
    rng = np.random.default_rng(seed)
    nodes = rng.permutation(_not_trained_on(sample))
    if graph.time is not None:
        nodes = nodes[graph.time[nodes].argsort(kind="stable")]

    num_test = round(len(nodes) * (TEST_SHARE_IF_CALIBRATED if calibrated else TEST_SHARE))
    num_val = round(len(nodes) * VALIDATION_SHARE_IF_CALIBRATED) if calibrated else len(nodes) - num_test
    val, others = np.split(nodes, [num_val])
    test, calibration = np.split(rng.permutation(others), [num_test])
    parts = {"test": test, "calibration": calibration, "val": val} if calibrated else {"test": test, "val": val}

    held_out = {part: Labelled(np.sort(rows), graph.y[np.sort(rows)]) for part, rows in parts.items()}
    task = Task(seed, graph.num_classes, NO_LABELS, held_out["val"])
    covered = nodes_to_cover(graph, trained=NO_LABELS.nodes)
    return Split(task, held_out, covered=covered, in_time=graph.time is not None)


def _not_trained_on(graph: Graph) -> IntArray:
    """Return the labelled nodes, less any that the data marks for training, since the user's model has seen those."""
    is_labelled = graph.y >= 0
    if graph.train_mask is None or graph.train_mask.ndim > 1:
        return np.flatnonzero(is_labelled)
    require_labels(graph.without_labels(graph.train_mask), num_training=int((is_labelled & graph.train_mask).sum()))
    return np.flatnonzero(is_labelled & ~graph.train_mask)
