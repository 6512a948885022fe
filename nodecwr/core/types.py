"""Array aliases, and the plain records that go into and come out of training."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

BoolArray = NDArray[np.bool_]
IntArray = NDArray[np.integer]
FloatArray = NDArray[np.floating]
Features = FloatArray | csr_array
Progress = Callable[[float], None]  # hears the share of the work that is done


class Aim(NamedTuple):
    """What an objective trains for: the price of a rejection, or the share of nodes to answer."""

    cost: float | None = None
    coverage: float | None = None
    ranks: bool = False  # a plug-in's selection score may meet any coverage that a rule asks for


@dataclass(frozen=True)
class Labelled:
    """Some nodes and their classes."""

    nodes: IntArray
    labels: IntArray

    def __getitem__(self, rows: IntArray | BoolArray | slice) -> "Labelled":
        return Labelled(self.nodes[rows], self.labels[rows])

    def without(self, nodes: IntArray) -> "Labelled":
        return self[~np.isin(self.nodes, nodes)]


NO_LABELS = Labelled(np.zeros(0, np.int64), np.zeros(0, np.int64))


@dataclass(frozen=True)
class Task:
    """All that one seed may learn from. Test labels have no place here. Without `val`, it runs for `max_epochs`."""

    seed: int
    classes: int
    train: Labelled
    val: Labelled
    pooled: bool = field(default=False, kw_only=True)
    """Other seeds have other nodes. By training on the whole graph, they share a pass and change none of its sums."""
    watch: Callable[[int, Callable[[], "Scores"]], None] | None = field(default=None, kw_only=True)
    """For a network that trains alone: hears each epoch's number, and may ask for its validation scores."""


@dataclass(frozen=True)
class Scores:
    """A fit's outputs for some nodes.

    `logits` is (nodes, classes), without a reject output. `selection` is the objective's own score
    on a logit scale, higher for nodes that it would rather answer: the best class's lead over the reject
    output for `cost`, the logit of g for `coverage`, and None for `plain`.
    """

    logits: FloatArray
    selection: FloatArray | None = None

    def __getitem__(self, rows: IntArray | BoolArray | slice) -> "Scores":
        return Scores(self.logits[rows], None if self.selection is None else self.selection[rows])

    @staticmethod
    def joined(parts: Sequence["Scores"]) -> "Scores":
        selections = [part.selection for part in parts if part.selection is not None]
        return Scores(np.vstack([part.logits for part in parts]), np.hstack(selections) if selections else None)
