"""This module flips labels at random, for experiments on label noise."""

from typing import Literal

import numpy as np

from nodecwr.core.types import FloatArray, IntArray

NoiseKind = Literal["symmetric", "pair"]


def transition_matrix(num_classes: int, noise: float, kind: NoiseKind, targets: IntArray | None = None) -> FloatArray:
    """Return the matrix whose entry (i, j) is the probability that class i is recorded as class j.

    A label flips with probability `noise`: evenly to any other class (`symmetric`), or to the next one (`pair`).
    It flips only to the classes in `targets`, by default all. There must be two or more of them, in ascending order.
    """
    classes = np.arange(num_classes)
    if targets is None:
        targets = classes
    identity = np.eye(num_classes)
    if kind == "symmetric":
        may_flip_to = (1 - identity) * np.isin(classes, targets)
    else:
        next_target = targets[np.searchsorted(targets, classes, side="right") % len(targets)]
        may_flip_to = identity[next_target]
    flips = may_flip_to / may_flip_to.sum(axis=1, keepdims=True)
    return (1 - noise) * identity + noise * flips


def flip_labels(labels: IntArray, transition: FloatArray, draws: FloatArray) -> IntArray:
    """Return a noisy label for each label, sampled from its row of `transition` with its uniform draw in [0, 1).

    Each row is read starting from the true class, so with the same draws more noise only adds flips.
    """
    rows_from_true_class = np.stack([np.roll(row, -true_class) for true_class, row in enumerate(transition)])
    boundaries = rows_from_true_class.cumsum(axis=1)[labels, :-1]
    classes_ahead = (draws[:, None] >= boundaries).sum(axis=1)
    return (labels + classes_ahead) % len(transition)
