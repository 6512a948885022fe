"""A networkx graph becomes a table of nodes and a table of edges."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any

import networkx as nx
import pandas as pd

from nodecwr.data.readers.frames import FrameTable
from nodecwr.data.readers.table import refuse_size
from nodecwr.data.schema import folded
from nodecwr.errors import InputError
from nodecwr.phrases import quoted


class NetworkTable(FrameTable):
    """A network's nodes or edges have a row each: first the node ids that identify it, and then its attributes."""

    is_network = True

    def __init__(
        self, name: str, id_names: Sequence[str], elements: Iterable[Sequence[Any]], defaults: Mapping[Any, Any]
    ) -> None:
        """Each of `elements` is as networkx lists it: a node or an edge's two nodes, and then a mapping."""
        self._elements = list(elements)
        attributes = [element[-1] for element in self._elements]
        keys = dict.fromkeys([*defaults, *(key for mapping in attributes for key in mapping)])
        refuse_size(name, 8 * len(attributes) * len(keys))

        columns = {}
        for position, id_name in enumerate(id_names):
            columns[id_name] = [_as_id(element[position]) for element in self._elements]
        for key in keys:
            is_taken = folded(str(key)) in map(folded, id_names)
            title = f"{key} attribute" if is_taken else key
            columns[title] = [mapping.get(key, defaults.get(key)) for mapping in attributes]
        frame = pd.DataFrame({title: pd.Series(cells, dtype=object) for title, cells in columns.items()})
        super().__init__(name, frame)

    def place(self, row: int) -> str:
        """Return the node, or the edge's two nodes."""
        return " to ".join(f"node {quoted(node)}" for node in self._elements[row][:-1])


def network_tables(graph: nx.Graph, name: str = "graph") -> tuple[NetworkTable, NetworkTable]:
    """Return the tables of a graph's nodes and of its edges. An undirected edge is listed in both directions."""
    if not isinstance(graph, nx.Graph):
        template = "from_networkx takes a networkx graph, not {type}."
        raise InputError.of("wrong_type", template, type=type(graph).__name__)
    edges = list(graph.edges(data=True))
    if not graph.is_directed():  # networkx lists the older node first, which is no fact about the edge
        edges += [(target, source, attributes) for source, target, attributes in edges if source != target]
    return (
        NetworkTable(name, ["node_id"], graph.nodes(data=True), graph.graph.get("node_default", {})),
        NetworkTable(name, ["source", "target"], edges, graph.graph.get("edge_default", {})),
    )


def _as_id(node: Any) -> int | str:
    return int(node) if isinstance(node, Integral) else str(node)
