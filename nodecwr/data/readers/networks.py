"""A networkx graph, or a GraphML file, as frames of nodes and edges."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError

import networkx as nx
import pandas as pd
import pyarrow as pa
from networkx.readwrite.graphml import GraphMLReader

from nodecwr.data.readers.sources import Frame, require_file
from nodecwr.data.readers.table import quoted, refuse_size
from nodecwr.data.schema import folded
from nodecwr.errors import InputError

MAX_GRAPHML = 2**28  # bytes, unpacked


class Elements(Frame):
    """A row for each node or edge: the columns `ends` that identify it, then its attributes."""

    def __init__(self, name: str, ends: Sequence[str], rows: Iterable[Sequence[Any]], defaults: Mapping) -> None:
        self._rows = rows = list(rows)
        self.id_name = ends[0]
        columns = {end: [_id(row[at]) for row in rows] for at, end in enumerate(ends)}
        keys = dict.fromkeys([*defaults, *(key for row in rows for key in row[-1])])
        refuse_size(name, 8 * len(rows) * len(keys))
        for key in keys:
            title = f"{key} attribute" if folded(str(key)) in map(folded, ends) else key
            columns[title] = [row[-1].get(key, defaults.get(key)) for row in rows]
        super().__init__(name, pd.DataFrame({key: pd.Series(cells, dtype=object) for key, cells in columns.items()}))

    def place(self, row: int) -> str:
        return " to ".join(f"node {quoted(node)}" for node in self._rows[row][:-1])


def tables_of(graph: nx.Graph, name: str = "graph") -> tuple[Elements, Elements]:
    if not isinstance(graph, nx.Graph):
        raise InputError(f"from_networkx takes a networkx graph, not {type(graph).__name__}.")
    edges = list(graph.edges(data=True))
    if not graph.is_directed():  # networkx lists the older node first, which is no fact about the edge
        edges += [(target, source, attributes) for source, target, attributes in edges if source != target]
    return (
        Elements(name, ["node_id"], graph.nodes(data=True), graph.graph.get("node_default", {})),
        Elements(name, ["source", "target"], edges, graph.graph.get("edge_default", {})),
    )


def _id(node: Any) -> int | str:
    return int(node) if isinstance(node, Integral) else str(node)


class _Reader(GraphMLReader):
    """By itself, networkx merges nodes that share an id, skips nested ones and makes up those that edges name."""

    NS_GRAPHML = "*"

    def __init__(self) -> None:
        super().__init__(force_multigraph=True)
        self.declared: set[str] = set()

    def add_node(self, graph: nx.Graph, node: Element, *keys: Any) -> None:
        if not (id_ := node.get("id")):
            raise nx.NetworkXError("a node has no id")
        if node.find("{*}graph") is not None and node.get("yfiles.foldertype") != "group":
            raise nx.NetworkXError(f"node {quoted(id_)} holds a graph of its own, which is not read")
        if id_ in self.declared:
            raise nx.NetworkXError(f"duplicate node id {quoted(id_)}")
        self.declared.add(id_)
        super().add_node(graph, node, *keys)


def read_graphml(path: Path) -> nx.Graph:
    require_file(path)
    reader = _Reader()
    try:
        with pa.input_stream(path) as stream:
            xml = stream.read(MAX_GRAPHML + 1)
        if len(xml) > MAX_GRAPHML:
            raise nx.NetworkXError("it holds more than 256 MiB, the limit. Give so large a graph as tables")
        if b"<!ENTITY" in xml:
            raise nx.NetworkXError("it defines XML entities, which could unpack to any size")
        with warnings.catch_warnings(action="ignore"):  # of ports, and of keys that are text by default
            graphs = list(reader(string=xml))
        if len(graphs) != 1:
            raise nx.NetworkXError(f"it holds {len(graphs)} graphs, not one")
        if stray := graphs[0].nodes - reader.declared:
            raise nx.NetworkXError(f"an edge names the node {quoted(min(stray))}, which the graph does not list")
    except (OSError, ParseError, nx.NetworkXError, ValueError, RecursionError) as error:
        raise InputError(f"{path} cannot be read as GraphML: {error}.") from None
    except (LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{path} cannot be read as GraphML: a type or value is not valid ({error}).") from None
    return graphs[0]
