"""`inductive=true`: training and its encoding see a graph from which the held-out nodes are gone."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nodecwr.core.arrays import GraphArrays
from nodecwr.core.types import IntArray, Labelled, Task
from nodecwr.data.encoding import Encoding
from nodecwr.data.graph import Graph
from nodecwr.data.relations import Edges, Keys
from nodecwr.data.splits import Split
from nodecwr.errors import InputError


@dataclass(frozen=True)
class Induced:
    """`arrays.seen` has the nodes that are not held out, and `arrays` the validation nodes after them.

    `rows` says where each node of the whole graph stands in those.
    """

    encoding: Encoding
    arrays: GraphArrays
    rows: IntArray

    @classmethod
    def of(cls, graph: Graph, split: Split) -> Self:
        held_out = np.concatenate([own.nodes for own in split.held_out.values()])
        seen = np.setdiff1d(np.arange(graph.num_nodes), held_out)
        validated = np.concatenate([seen, split.task.val.nodes])
        training = _among(graph, seen)
        if graph.num_edges and not training.num_edges:
            raise InputError("inductive=true leaves training no edge: each ends at a held-out node. Hold out fewer.")
        encoding = Encoding.fit(training)
        grown = encoding.apply(_among(graph, validated))
        arrays = GraphArrays(grown.x, grown.edge_index, encoding.apply(training))
        return cls(encoding, arrays, _rows(validated, graph.num_nodes))

    def renumbered(self, task: Task) -> Task:
        train, val = (Labelled(self.rows[own.nodes], own.labels) for own in (task.train, task.val))
        return replace(task, train=train, val=val)


def _rows(nodes: IntArray, count: int) -> IntArray:
    rows = np.full(count, -1)
    rows[nodes] = np.arange(len(nodes))
    return rows


def _among(graph: Graph, nodes: IntArray) -> Graph:
    """These nodes in this order, and the edges between them, without labels."""
    rows = _rows(nodes, graph.num_nodes)

    def inside(edges: Edges) -> Edges:
        ends = rows[edges.ends].astype(np.int32)
        return Edges(ends, edges.columns).where((ends[0] >= 0) & (ends[1] >= 0))

    return Graph(
        name=graph.name,
        schema=graph.schema,
        feature_names=graph.feature_names,
        node_ids=np.asarray(graph.node_ids)[nodes],
        x=None if graph.x is None else graph.x[nodes],
        columns={name: column[nodes] for name, column in graph.columns.items()},
        vectors={name: vectors[nodes] for name, vectors in graph.vectors.items()},
        edge_index=inside(Edges(graph.edge_index)).ends if graph.edges_given else None,
        edge_tables={name: inside(table) for name, table in graph.edge_tables.items()},
        keys={name: Keys(keys.members[nodes], keys.names) for name, keys in graph.keys.items()},
        time=None if graph.time is None else graph.time[nodes],
    )
