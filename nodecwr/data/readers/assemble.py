"""`assemble` reads the tables that refer to the nodes, and returns all that was read as the arguments of `Graph`."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from nodecwr.core.types import IntArray
from nodecwr.data.neighbours import simple_edges
from nodecwr.data.readers import GraphArguments
from nodecwr.data.readers.context import ReadingContext
from nodecwr.data.readers.describing import list_ids, read_describing_tables
from nodecwr.data.readers.edges import read_edges, tables_by_kind
from nodecwr.data.readers.features import read_features
from nodecwr.data.readers.join_notes import describe_tables, refuse_unjoined, warn_of_unmatched_keys
from nodecwr.data.readers.key_roles import DescribingTable, KeyRoles
from nodecwr.data.readers.keys import KeyReader
from nodecwr.data.readers.nodes import Nodes
from nodecwr.data.readers.table import Table
from nodecwr.data.readers.totals import refuse_totals
from nodecwr.data.relations import IDS_SUFFIX, Edges
from nodecwr.data.schema import Schema
from nodecwr.data.tables import CASES, TypedTable
from nodecwr.errors import InputError
from nodecwr.findings import Finding, Option


def assemble(
    nodes: Nodes,
    key_roles: KeyRoles,
    edge_tables: Mapping[str, Table],
    describing: Mapping[str, DescribingTable],
    feature_table: Table | None,
    link_table: Table | None,
) -> GraphArguments:
    """Return the arguments of `Graph`. Each edge table is under the name of its kind, such as its file's stem."""
    context = nodes.context
    _require_tables(context, has_edges=bool(edge_tables), has_link_table=link_table is not None)
    edge_tables = tables_by_kind(edge_tables, context.fitted)
    link_tables = [link_table] if link_table else []
    describing_tables = [other.table for other in describing.values()]
    context.require_named_columns([nodes.table, *edge_tables.values(), *link_tables, *describing_tables])
    arguments = node_arguments(nodes)
    schema = _node_schema(nodes)

    typed_tables = {}
    listed_edges = None
    if edge_tables:
        edges_by_kind = {}
        layouts = {}
        for kind, table in edge_tables.items():
            edges_by_kind[kind], layouts[kind] = read_edges(kind, table, nodes)
        listed_edges = np.hstack([edges.ends for edges in edges_by_kind.values()])
        _note_self_loops(nodes.table, listed_edges)
        edge_index = simple_edges(listed_edges, len(nodes), directed=schema.directed)
        arguments["edge_index"] = edge_index
        for kind, edges in edges_by_kind.items():
            typed_tables[kind] = Edges.of(edges.ends, edges.columns, edges.time).as_table()
        first_layout = next(iter(layouts.values()))
        schema = replace(schema, has_edges=edge_index.size > 0, ends=first_layout.ends, edge_tables=layouts)

    keys = KeyReader(nodes)
    table_layouts = context.fitted.tables if context.fitted else key_roles.layouts(nodes.id_name)
    list_ids(describing, table_layouts, nodes, keys, has_link_table=link_table is not None)
    keys.read_node_keys()
    if link_table:
        key_name, time_type = keys.read_link_table(link_table, table_layouts)
        schema = replace(schema, link_table=key_name, link_table_time=time_type)
    described, table_layouts = read_describing_tables(describing, table_layouts, nodes, keys)
    schema = replace(schema, tables=table_layouts)
    typed_tables |= described | keys.links | keys.tables_of_ids()
    arguments |= {"tables": typed_tables, "foreign_keys": keys.foreign_keys}
    cases = TypedTable("cases", len(nodes), keys=keys.foreign_keys, time=nodes.time)
    nodes.table.notes += _join_notes(describing, {CASES: cases} | typed_tables, schema, context)

    if context.rules.refuses_totals:
        refuse_totals(nodes, listed_edges)
    if feature_table:
        features = read_features(feature_table, nodes)
        arguments |= {"x": features.x, "feature_names": features.names}
        schema = replace(schema, feature_values=features.value_type)

    _note_assumed_decimal_point(nodes.table, schema)
    tables = [nodes.table, *edge_tables.values(), feature_table, link_table, *describing_tables]
    notes = [note for table in tables if table for note in table.notes]
    return arguments | {"schema": schema, "notes": notes}


def _join_notes(
    describing: Mapping[str, DescribingTable], tables: Mapping[str, TypedTable], schema: Schema, context: ReadingContext
) -> list[Finding]:
    if context.fitted:
        warnings = warn_of_unmatched_keys(tables)  # a fit has these among its own
        return [Finding(warning.kind, "Warning: {problem}", problem=warning) for warning in warnings]
    refuse_unjoined(describing, tables)
    return list(describe_tables(tables, schema.tables))


def _require_tables(context: ReadingContext, has_edges: bool, has_link_table: bool) -> None:
    fitted = context.fitted
    if fitted and fitted.has_edges and not has_edges:
        template = "The model was fitted with edges; pass them with {option}, even if the table is empty."
        raise InputError.of("missing_table", template, option=Option("edges"))
    if fitted and fitted.link_table and not has_link_table:
        template = "The model was fitted with a link table; pass it with {option}, even if it is empty."
        raise InputError.of("missing_table", template, option=Option("link_table"))
    if context.options.ends and not has_edges:
        template = "{ends} names columns of the edge table; pass that with {option}."
        raise InputError.of("missing_table", template, ends=Option("ends"), option=Option("edges"))


def node_arguments(nodes: Nodes) -> GraphArguments:
    """Return the arguments of `Graph` that the node table gives."""
    arguments = {
        "node_ids": nodes.ids.to_pandas().array,
        "ids_are_positions": nodes.ids_are_positions(),
        "columns": nodes.columns,
        "spellings": nodes.spellings,
        "vectors": nodes.vectors,
        "time": nodes.time,
        **nodes.masks,
    }
    if nodes.time_reader:
        arguments |= {"wait": nodes.time_reader.wait, "label_delay": nodes.time_reader.label_delay}
    if nodes.labels is not None:
        arguments |= {"y": nodes.labels.y, "class_names": nodes.labels.class_names}
    return arguments


def _node_schema(nodes: Nodes) -> Schema:
    """Return the schema of a graph that has just this node table."""
    options = nodes.context.options
    fitted = nodes.context.fitted
    foreign_keys = {name: target for name, target in nodes.key_targets.items() if target != name + IDS_SUFFIX}
    schema = Schema(
        id=nodes.id_name,
        label=nodes.label_name,
        directed=options.directed or (fitted is not None and fitted.directed),
        no_header=not nodes.table.has_header,
        has_edges=False,
        neighbour_features=options.neighbour_features,
        encoding=options.encoding or "utf-8",
        no_header_given=options.no_header,
        unlabelled=tuple(options.unlabelled),
        merge_labels=options.merge_labels,
        columns=nodes.types,
        links=tuple(name for name in nodes.key_columns if name not in foreign_keys),
        foreign_keys=foreign_keys,
        text_model=options.text_model,
        rules=nodes.context.rules,
    )
    reader = nodes.time_reader
    if reader is None:
        return schema
    return replace(
        schema, time=reader.name, time_type=reader.time_type, wait=reader.wait, label_delay=reader.label_delay
    )


def _note_self_loops(table: Table, listed_edges: IntArray) -> None:
    count = int((listed_edges[0] == listed_edges[1]).sum())
    if count > 0:
        table.note("self_loops", "Self-loops, which add nothing: {count:,}", count=count)


def _note_assumed_decimal_point(table: Table, schema: Schema) -> None:
    assumed = [name for name, column_type in schema.types.items() if column_type.assumed]
    if assumed:
        template = 'In "{column}", a number such as 1.250 is read as 1.25; pass {option} if it means 1250'
        table.note("assumed_decimal_point", template, column=assumed[0], option=Option("decimal", ","))
