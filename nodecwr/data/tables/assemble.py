"""A graph from a node table, an edge table and sparse features, as files or as frames."""

from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from nodecwr.data.graph import Expected, Graph, Layout
from nodecwr.data.neighbours import simple_edges
from nodecwr.data.tables import links
from nodecwr.data.tables.features import FeatureLists, read_features
from nodecwr.data.tables.nodes import Nodes, read_nodes, starts_with_header
from nodecwr.data.tables.options import TableOptions
from nodecwr.data.tables.sources import open_table
from nodecwr.data.tables.table import Frame, Table
from nodecwr.errors import InputError


def graph_from_files(
    name: str,
    path: Path,
    edges: Path | None,
    features: Path | None,
    options: TableOptions,
    expected: Expected | None,
) -> Graph:
    table = open_table(path, options, lambda rows: starts_with_header(rows, str(path), options, expected))
    nodes = read_nodes(table, options, expected, linked=bool(edges or features))

    def linked(path: Path) -> Table:
        return open_table(path, options, lambda rows: links.starts_with_header(rows, nodes, options))

    def listed(path: Path) -> Table:
        is_json = ".json" in path.name.lower()
        return FeatureLists.from_json(path, options.encoding) if is_json else linked(path)

    edge_table, feature_table = linked(edges) if edges else None, listed(features) if features else None
    graph = _assemble(name, nodes, edge_table, feature_table, options, expected)
    pa.default_memory_pool().release_unused()
    return graph


def graph_from_frames(
    nodes: pd.DataFrame, edges: Any, features: Any, options: TableOptions, expected: Expected | None = None
) -> Graph:
    feature_table: Table | None = None
    if features is not None:
        feature_table = (Frame if isinstance(features, pd.DataFrame) else FeatureLists)("features", features)
    node_table = Frame("nodes", nodes, with_index=True)
    edge_table = None if edges is None else Frame("edges", edges)
    read = read_nodes(node_table, options, expected, linked=False)
    return _assemble("", read, edge_table, feature_table, options, expected)


def _assemble(
    name: str,
    nodes: Nodes,
    edges: Table | None,
    features: Table | None,
    options: TableOptions,
    expected: Expected | None,
) -> Graph:
    fitted = expected.layout if expected else None
    if fitted and fitted.has_edges and edges is None:
        raise InputError("The model was fitted with edges; pass them with --edges, even if the table is empty.")
    directed = options.directed or bool(fitted and fitted.directed)
    parts: dict[str, Any] = {}
    has_edges = False
    if edges:
        listed = links.read_edges(edges, nodes)
        parts["edge_index"] = simple_edges(listed, len(nodes.ids), directed=directed)
        kept = parts["edge_index"].shape[1] // (1 if directed else 2)
        loops, has_edges = int((listed[0] == listed[1]).sum()), kept > 0
        if kept < listed.shape[1]:
            repeats = listed.shape[1] - loops - kept
            edges.notes.append(f"Edge rows that add nothing: {repeats:,} duplicates, {loops:,} self-loops")
    if features:
        parts["x"], parts["feature_names"] = read_features(features, nodes, options.decimal)
    return Graph(
        name=name,
        node_ids=nodes.ids.to_pandas().array,
        columns=nodes.columns,
        layout=Layout(
            nodes.id_name, nodes.label_name, directed, not nodes.table.has_header, has_edges, options.neighbour_features
        ),
        notes=[note for table in (nodes.table, edges, features) if table for note in table.notes],
        **nodes.labelling,
        **parts,
    )
