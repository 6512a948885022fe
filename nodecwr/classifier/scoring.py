"""Scoring a graph with its labels as inputs: never a node's own, nor those that the fit held out."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from nodecwr.classifier.ledger import HELD_OUT, Ledger, fold_name, hashed
from nodecwr.core.arrays import LARGE_NODES, GraphArrays
from nodecwr.core.types import IntArray, Labelled, Scores
from nodecwr.data.graph import Graph
from nodecwr.learners.learner import Scorer

TURNS = 4  # a fold's nodes are scored in turns, so that each sees nearly all other labels


@dataclass(frozen=True)
class Inputs:
    """The labels that may be read. `turns` is -1 for a node that may see them all, and else its turn.

    A turn's labels are hidden together. A fold's model scores its own turns, and the mean of all the folds the rest.
    """

    known: Labelled
    turns: IntArray

    @classmethod
    def of(cls, graph: Graph, class_names: Sequence[str], ledger: Ledger | None, folds: int) -> Self:
        """By the nodes' ids, so that their order makes no difference. A model without a ledger reads no label."""
        y, turns = graph.labels_among(class_names), np.full(graph.num_nodes, -1)
        nodes = np.arange(graph.num_nodes if ledger else 0) if folds > 1 else np.flatnonzero((y >= 0) & bool(ledger))
        hashes, lists = hashed(graph, nodes), ledger.hashes if ledger else {}
        usable = (y[nodes] >= 0) & ~np.isin(hashes, np.hstack([lists.get(part, hashes[:0]) for part in HELD_OUT]))
        places = hashes % (TURNS if graph.num_nodes <= LARGE_NODES else 1)  # each turn is a pass over the graph
        turns[nodes[usable]] = folds * TURNS + places[usable]
        for fold in range(folds):
            own = np.isin(hashes, lists.get(fold_name(fold), hashes[:0]))
            turns[nodes[own]] = fold * TURNS + places[own]
        return cls(Labelled(nodes[usable], y[nodes[usable]]), turns)

    @property
    def digest(self) -> str:
        return hashlib.sha256(np.stack([self.known.nodes, self.known.labels], dtype="<i8").tobytes()).hexdigest()

    def scores(self, model: Scorer, arrays: GraphArrays, device: str, nodes: IntArray | None = None) -> Scores:
        """Of some or all of the graph's nodes, without the rows of its shared keys."""
        every, nodes = nodes is None, np.arange(len(self.turns)) if nodes is None else nodes
        turns = self.turns[nodes]
        if not model.reads_labels():
            turns = np.where(
                (turns >= 0) & (turns < TURNS * model.folds) & (model.folds > 1), turns - turns % TURNS, -1
            )
        # Those that see all labels come last, so that the graph remembers what it worked out for them.
        rows, parts = [np.flatnonzero(turns == turn) for turn in np.flatnonzero(np.bincount(turns + 1))[::-1] - 1], []
        for own in rows:
            if (turn := turns[own[0]]) >= 0:
                scorer = model.fold(turn // TURNS) if turn < TURNS * model.folds else model
                parts.append(
                    scorer.scores(arrays, nodes[own], device, self.known[self.turns[self.known.nodes] != turn])
                )
            elif 2 * len(own) > arrays.num_nodes:  # their receptive field would be the graph, only slower to cut
                parts.append(model.scores(arrays, None, device, self.known)[nodes[own]])
            else:
                parts.append(model.scores(arrays, nodes[own], device, self.known))
        if every:  # the hops of a large graph are several times its features, and have done their work
            arrays.of_features.clear()
        return Scores.joined(parts)[np.concatenate(rows).argsort(kind="stable")]
