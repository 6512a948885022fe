"""This module defines the array aliases, and the plain records that go into training and come out of it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

BoolArray = NDArray[np.bool_]
IntArray = NDArray[np.integer]
FloatArray = NDArray[np.floating]
Features = FloatArray | csr_array
Progress = Callable[[float], None]  # is called with the share of the work that is done, from 0 to 1


class Aim(NamedTuple):
    """An aim is what an objective trains for, and so what its native rule delivers.

    Attributes:
        cost: The cost of a rejection, where a mistake costs 1.
        coverage: The share of the nodes to answer.
        ranks: Whether it is a plug-in with a selection score, which can meet any coverage that a rule asks for.
    """

    cost: float | None = None
    coverage: float | None = None
    ranks: bool = False


@dataclass(frozen=True)
class Labelled:
    """This record holds some nodes' numbers and, in the same order, their classes."""

    nodes: IntArray
    labels: IntArray

    def __getitem__(self, rows: IntArray | BoolArray | slice) -> "Labelled":
        return Labelled(self.nodes[rows], self.labels[rows])

    def without(self, nodes: IntArray) -> "Labelled":
        """Return the labelled nodes that are not among `nodes`."""
        return self[~np.isin(self.nodes, nodes)]


NO_LABELS = Labelled(np.zeros(0, np.int64), np.zeros(0, np.int64))


@dataclass(frozen=True)
class Task:
    """A task is all that one seed may learn from. Test labels have no place in it.

    Attributes:
        seed: Decides the initial weights and the dropout.
        classes: The number of classes.
        train: The nodes to train on.
        val: The nodes that early stopping watches. With none, training runs for `max_epochs`.
        pooled: Whether to train on the whole graph, and not on the training nodes' receptive field. Seeds with
            different splits can then share a pass, without changing each other's sums.
        watch: For a network that trains alone, a callback that gets each epoch's number, and a function that returns
            that epoch's validation scores.
    """

    seed: int
    classes: int
    train: Labelled
    val: Labelled
    pooled: bool = field(default=False, kw_only=True)
    watch: Callable[[int, Callable[[], "Scores"]], None] | None = field(default=None, kw_only=True)


# This is the logit of a class that the model has no output for. It is finite, so that differences stay numbers.
NO_OUTPUT = -1e30


def has_output(logits: FloatArray) -> BoolArray:
    """Return whether each class has an output, from logits (nodes, classes) at any temperature."""
    return logits[:1].min(axis=0, initial=0) > NO_OUTPUT * 1e-15


class ScoredGraph(NamedTuple):
    """These are every node's logits and the edges between the nodes, for a rule that reads the graph."""

    logits: FloatArray
    edge_index: IntArray


@dataclass(frozen=True)
class Scores:
    """Scores are a model's outputs for some nodes.

    Attributes:
        logits: (nodes, classes), without any reject output.
        selection: (nodes,), the objective's own score on a logit scale, higher for nodes that it would rather answer.
            For `cost` it is the best class's lead over the reject output, for `coverage` the logit of g, and for
            `plain` None.
        graph, nodes: For a rule that reads the graph, the whole of it and the rows of these nodes in it.
        columns: What else a rule reads of each node, such as its group, as arrays of shape (nodes,).
    """

    logits: FloatArray
    selection: FloatArray | None = None
    graph: ScoredGraph | None = field(default=None, kw_only=True)
    nodes: IntArray | None = field(default=None, kw_only=True)
    columns: Mapping[str, np.ndarray] = field(default_factory=dict, kw_only=True)

    def __getitem__(self, rows: IntArray | BoolArray | slice) -> "Scores":
        selection = None if self.selection is None else self.selection[rows]
        nodes = None if self.nodes is None else self.nodes[rows]
        columns = {name: column[rows] for name, column in self.columns.items()}
        return Scores(self.logits[rows], selection, graph=self.graph, nodes=nodes, columns=columns)

    def with_edges(self, edge_index: IntArray) -> "Scores":
        """Return these scores, which are every node's, with their graph. Edges to shared keys are left out."""
        between_nodes = edge_index[:, edge_index.max(axis=0) < len(self.logits)]
        return replace(self, graph=ScoredGraph(self.logits, between_nodes), nodes=np.arange(len(self.logits)))

    def every_node(self) -> "Scores":
        """Return the whole graph's logits. These nodes keep their own, which may come from another blend."""
        assert self.graph and self.nodes is not None, "these scores came without their graph"
        logits = self.graph.logits.copy()
        logits[self.nodes] = self.logits
        return Scores(logits)

    @staticmethod
    def joined(parts: Sequence["Scores"]) -> "Scores":
        """Concatenate the scores of several groups of nodes."""
        logits = np.vstack([part.logits for part in parts])
        selections = [part.selection for part in parts if part.selection is not None]
        return Scores(logits, np.hstack(selections) if selections else None)
