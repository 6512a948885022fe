"""With `inductive=true`, training and its encoding see a graph from which the held-out nodes are gone."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nodecwr.core.arrays import GraphArrays
from nodecwr.core.types import IntArray, Labelled, Task
from nodecwr.data.encoding import Encoding
from nodecwr.data.graph import Graph
from nodecwr.data.splits import Split
from nodecwr.errors import InputError


@dataclass(frozen=True)
class InductiveView:
    """This is what an inductive fit may read of a graph.

    Attributes:
        encoding: The encoding, fitted without the held-out nodes.
        arrays: The nodes that are not held out, followed by the validation nodes, for early stopping. `arrays.seen`
            has the former alone, for training.
        row_of_node: For each node of the whole graph, its row in `arrays`, or -1 if it has none.
    """

    encoding: Encoding
    arrays: GraphArrays
    row_of_node: IntArray

    @classmethod
    def of(cls, graph: Graph, split: Split) -> Self:
        """Remove the nodes that `split` holds out, and encode what is left."""
        held_out = np.concatenate([part.nodes for part in split.held_out.values()])
        seen_nodes = np.setdiff1d(np.arange(graph.num_nodes), held_out)
        seen_graph = graph.subgraph(seen_nodes)
        if graph.num_edges and not seen_graph.num_edges:
            raise InputError.of(
                "inductive_without_edges",
                "inductive=true leaves training no edge: each ends at a held-out node. Hold out fewer.",
            )
        encoding = Encoding.fit(seen_graph)
        seen_and_val_nodes = np.concatenate([seen_nodes, split.task.val.nodes])
        with_val = encoding.apply(graph.subgraph(seen_and_val_nodes))
        arrays = GraphArrays(with_val.x, with_val.edge_index, encoding.apply(seen_graph), routes=with_val.routes)
        return cls(encoding, arrays, _row_of_node(seen_and_val_nodes, graph.num_nodes))

    def renumbered(self, task: Task) -> Task:
        """Return a task of the whole graph with its nodes numbered as in `arrays`."""
        train = Labelled(self.row_of_node[task.train.nodes], task.train.labels)
        val = Labelled(self.row_of_node[task.val.nodes], task.val.labels)
        return replace(task, train=train, val=val)


def _row_of_node(nodes: IntArray, num_nodes: int) -> IntArray:
    """Return each node's position in `nodes`, or -1 if it is not among them."""
    rows = np.full(num_nodes, -1)
    rows[nodes] = np.arange(len(nodes))
    return rows
