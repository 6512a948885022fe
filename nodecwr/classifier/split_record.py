"""A split record says which nodes had a label in the fit, and what each was used for.

It holds no label, and ids only as hashes. With it, `predict` scores a node as the fit did, and `evaluate` can tell
which labels are new.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from nodecwr.core.types import IntArray, Labelled
from nodecwr.data.folds import NO_FOLD, fold_name
from nodecwr.data.graph import Graph
from nodecwr.data.identity import RowSketch, hash_ids, ids_of
from nodecwr.data.splits import Split
from nodecwr.learners.scoring import NO_GROUP, KnownLabels, masking_groups

NO_PART = -1
# The labels of these parts are never inputs.
HELD_OUT_PARTS = ("validation", "calibration", "test", "unused")


@dataclass(frozen=True, eq=False)
class NodeParts:
    """`part_of_node` gives each node of a graph its place in `names`, or `NO_PART` if it had no label in the fit."""

    names: Sequence[str]
    part_of_node: IntArray

    @classmethod
    def of(cls, graph: Graph, split: Split) -> Self:
        """Return what the split uses each label for."""
        trained = split.task.train.nodes
        parts = {}
        if split.folds:
            parts = {fold_name(fold): split.folds.nodes(fold) for fold in range(split.folds.count)}
        parts["extra"] = trained[graph.extra[trained]]
        parts["training"] = trained
        for part, name in {"val": "validation", "calibration": "calibration", "test": "test"}.items():
            if part in split.held_out:
                parts[name] = split.held_out[part].nodes
        parts["unused"] = np.flatnonzero(graph.y >= 0)

        # A node belongs to the first part that lists it, so the first is written last.
        part_of_node = np.full(graph.num_nodes, NO_PART, np.int8)
        for number, nodes in reversed(list(enumerate(parts.values()))):
            part_of_node[nodes] = number
        return cls(list(parts), part_of_node)

    def is_in(self, *names: str) -> np.ndarray:
        """Return whether each node is in one of these parts."""
        numbers = [number for number, name in enumerate(self.names) if name in names]
        return np.isin(self.part_of_node, numbers)

    def known_labels(self, graph: Graph, class_names: Sequence[str], num_folds: int) -> KnownLabels:
        """Return the graph's labels that a model of these classes may read: all but those that its fit held out."""
        y = graph.labels_among(class_names)
        is_known = (y >= 0) & ~self.is_in(*HELD_OUT_PARTS)
        fold_of_node = np.full(graph.num_nodes, NO_FOLD, np.int8)
        for fold in range(num_folds):
            fold_of_node[self.is_in(fold_name(fold))] = fold

        # A fold's node keeps its group without its label, so that taking the label away changes nothing for it.
        grouped = np.flatnonzero(is_known | (fold_of_node != NO_FOLD))
        group_of_node = np.full(graph.num_nodes, NO_GROUP, np.int8)
        group_of_node[grouped] = masking_groups(hash_ids(ids_of(graph, grouped)), graph.num_nodes)
        known_nodes = np.flatnonzero(is_known)
        return KnownLabels(Labelled(known_nodes, y[known_nodes]), fold_of_node, group_of_node)


@dataclass(frozen=True, eq=False)
class SplitRecord:
    """This is the form in which a model keeps its `NodeParts`, to find them again in another graph."""

    id_hashes: dict[str, IntArray]
    """The sorted hashes of each part's ids."""
    sketch: RowSketch | None = None
    """A sketch of the fit's graph. Without one, positions are taken on trust."""

    @classmethod
    def of(cls, graph: Graph, parts: NodeParts, columns: Sequence[str]) -> Self:
        """Return the record of the parts of a graph, of which a model uses these columns."""
        id_hashes = {}
        for name in parts.names:
            nodes = np.flatnonzero(parts.is_in(name))
            if len(nodes):
                id_hashes[name] = np.sort(hash_ids(ids_of(graph, nodes)))
        return cls(id_hashes, RowSketch.of(graph, columns))

    def can_identify(self, graph: Graph) -> bool:
        """Return whether the graph's ids say which nodes are the fit's. Positions do if the leading rows match."""
        return not graph.ids_are_positions or self.sketch is None or self.sketch.matches(graph)

    def find_parts(self, graph: Graph, has_folds: bool) -> NodeParts:
        """Return the part that each node of `graph` had in the fit.

        Only the nodes of folds matter without their labels, so otherwise just the labelled ones are looked up.
        """
        part_of_node = np.full(graph.num_nodes, NO_PART, np.int8)
        if self.id_hashes and self.can_identify(graph):
            nodes = np.arange(graph.num_nodes) if has_folds else np.flatnonzero(graph.y >= 0)
            hashes = hash_ids(ids_of(graph, nodes))
            for number, part_hashes in enumerate(self.id_hashes.values()):
                # The hashes are sorted, so a few nodes are looked up as quickly in a large record as in a small one.
                is_in_part = part_hashes.searchsorted(hashes, "left") < part_hashes.searchsorted(hashes, "right")
                part_of_node[nodes[is_in_part]] = number
        return NodeParts(list(self.id_hashes), part_of_node)
