"""A graph from a node table, edge tables, sparse features and a link table."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from nodecwr.data.graph import Parts
from nodecwr.data.neighbours import simple_edges
from nodecwr.data.readers.edges import as_fitted, read_edges
from nodecwr.data.readers.features import read_features
from nodecwr.data.readers.keys import column_keys, table_keys
from nodecwr.data.readers.nodes import Nodes
from nodecwr.data.readers.table import Table
from nodecwr.data.readers.totals import refuse_totals
from nodecwr.data.relations import Edges
from nodecwr.data.schema import Schema
from nodecwr.errors import InputError


def assemble(
    nodes: Nodes, edges: Mapping[str, Table], features: Table | None, link_table: Table | None = None
) -> Parts:
    """`edges` are by name, such as a file's stem: that is their kind. A lone table's name is not used."""
    options, fitted = nodes.options, nodes.fitted
    if fitted and fitted.has_edges and not edges:
        raise InputError("The model was fitted with edges; pass them with --edges, even if the table is empty.")
    if fitted and fitted.link_table and not link_table:
        raise InputError("The model was fitted with a link table; pass it with --link-table, even if it is empty.")
    if options.ends and not edges:
        raise InputError("--ends names columns of the edge table; pass that with --edges.")
    edges = as_fitted(edges, nodes)
    nodes.require_named([*edges.values(), *filter(None, [link_table])])
    parts = {"node_ids": nodes.ids.to_pandas().array, "columns": nodes.columns, "vectors": nodes.vectors}
    parts |= nodes.labelling
    parts["ids_are_positions"] = nodes.ids_are_positions()
    schema = Schema(
        id=nodes.id_name,
        label=nodes.label_name,
        directed=options.directed or bool(fitted and fitted.directed),
        no_header=not nodes.table.has_header,
        has_edges=False,
        neighbour_features=options.neighbour_features,
        encoding=options.encoding or "utf-8",
        no_header_given=options.no_header,
        unlabelled=tuple(options.unlabelled),
        merge_labels=options.merge_labels,
        columns=nodes.types,
        time=nodes.time_name,
        text_model=options.text_model,
    )
    listed = None
    if edges:
        read = {name: read_edges(name, table, nodes) for name, table in edges.items()}
        listed = np.hstack([own.ends for own, _ in read.values()])
        parts["edge_index"] = simple_edges(listed, len(nodes.ids), directed=schema.directed)
        parts["edge_tables"] = {name: Edges.of(own.ends, own.columns) for name, (own, _) in read.items()}
        if loops := (listed[0] == listed[1]).sum():
            nodes.table.notes.append(f"Self-loops, which add nothing: {loops:,}")
        layouts = {name: layout for name, (_, layout) in read.items()}
        schema = replace(
            schema, has_edges=parts["edge_index"].size > 0, ends=next(iter(layouts.values())).ends, edge_tables=layouts
        )
    listed_keys = table_keys(link_table, nodes) if link_table else {}
    parts["keys"] = column_keys(nodes) | listed_keys
    schema = replace(schema, links=tuple(nodes.key_cells), link_table=next(iter(listed_keys), None))
    if not fitted or fitted.rules.refuses_totals:
        refuse_totals(nodes, listed)
    if features:
        parts["x"], parts["feature_names"], values = read_features(features, nodes)
        schema = replace(schema, feature_values=values)
    if assumed := [name for name, column in schema.types.items() if column.assumed]:
        nodes.table.notes.append(
            f'In "{assumed[0]}", a number such as 1.250 is read as 1.25; pass --decimal , if it means 1250'
        )
    notes = [note for table in (nodes.table, *edges.values(), features, link_table) if table for note in table.notes]
    return parts | {"schema": schema, "notes": notes}
