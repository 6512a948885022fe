"""An edge table gives each row's two ends, and the other columns that can be read."""

from collections.abc import Mapping

import pyarrow as pa

from nodecwr.core.types import IntArray
from nodecwr.data.readers.attributes import TypedColumns, readable_columns
from nodecwr.data.readers.context import ReadingContext, types_by_position
from nodecwr.data.readers.end_kinds import different_kinds
from nodecwr.data.readers.ends import ONE_EDGE_A_ROW, end_columns
from nodecwr.data.readers.node_lookup import node_rows
from nodecwr.data.readers.nodes import Nodes
from nodecwr.data.readers.table import Table
from nodecwr.data.relations import LONE_TABLE, MAX_EDGE_COLUMNS, MAX_EDGE_TABLES, Edges
from nodecwr.data.schema import EdgeLayout, Schema
from nodecwr.errors import InputError
from nodecwr.findings import Option


def tables_by_kind(tables: Mapping[str, Table], fitted: Schema | None) -> dict[str, Table]:
    """Return the edge tables under the names that a model knows them by, in an order that no option changes."""
    if len(tables) > MAX_EDGE_TABLES:
        template = (
            "There are {count:,} edge tables; the limit is {limit}. "
            "Put the rows in one table, with a column for their kind."
        )
        raise InputError.of("too_large", template, count=len(tables), limit=MAX_EDGE_TABLES)
    by_kind = {LONE_TABLE: next(iter(tables.values()))} if len(tables) == 1 else dict(sorted(tables.items()))
    fitted_kinds = list(fitted.edge_tables) if fitted else []
    if by_kind and fitted_kinds and set(by_kind) != set(fitted_kinds):
        raise InputError.of(
            "other_edge_tables",
            "The model was fitted with {fitted}, but these are: {given}. A table's name says what kind its edges are, "
            "so give the same tables under the same names, even if one is empty.",
            fitted=f"the edge tables {', '.join(fitted_kinds)}" if len(fitted_kinds) > 1 else "one edge table",
            given=", ".join(tables),
        )
    return by_kind


def read_edges(kind: str, table: Table, nodes: Nodes) -> tuple[Edges, EdgeLayout]:
    """Return every row of an edge table, self-loops too, and the layout by which a model reads such a table again."""
    context = nodes.context
    _check_width(table, context)
    fitted_layout = context.fitted.edge_tables.get(kind) if context.fitted else None
    cells = table.read()
    source, target = end_columns(table, cells, nodes, fitted_layout)
    _note_ends(kind, table, source, target)
    ends = _read_ends(table, cells, source, target, nodes)
    time, time_type = nodes.times_of(table, cells, fitted_layout.time if fitted_layout else None)

    if not context.fitted:
        taken = source, target, nodes.time_column_in(table)
        other_cells = {column: cells[column] for column in range(len(cells)) if column not in taken}
        columns = readable_columns(table, other_cells, context, "edge column")
    elif fitted_layout and len(cells[0]) > 0:
        columns = _fitted_columns(table, cells, fitted_layout, context)
    else:
        columns = {}
    # Positions that nobody gave say nothing of another file.
    end_names = (table.names[source], table.names[target]) if table.has_header or context.options.ends else None
    layout = EdgeLayout(end_names, {name: column_type for name, (_, column_type) in columns.items()}, time_type)
    return Edges(ends, {name: values for name, (values, _) in columns.items()}, time), layout


def _read_ends(table: Table, cells: list[pa.ChunkedArray], source: int, target: int, nodes: Nodes) -> IntArray:
    try:
        return node_rows(table, {source: cells[source], target: cells[target]}, nodes, "edge")
    except InputError as error:
        advice = different_kinds(table.names[source], table.names[target], nodes.id_name)
        if advice is None or error.kind != "unknown_node" or nodes.context.fitted:
            raise
        raise InputError.of(error.kind, "{problem}\n{advice}", problem=error.finding, advice=advice) from None


def _check_width(table: Table, context: ReadingContext) -> None:
    if len(table.names) < 2:
        template = "{table} has one column, but edges need two: the source and the target."
        raise InputError.of("one_column", template, table=table.name)
    num_attributes = len(table.names) - 2 - len(context.other_columns_given_to("drop", table))
    if num_attributes > MAX_EDGE_COLUMNS and not context.fitted:
        raise InputError.of(
            "too_large",
            "{table} has {count:,} columns; the limit is {limit} beside the two ends. Leave some out with {drop}. "
            "An adjacency matrix is not read. {advice}",
            table=table.name,
            count=len(table.names),
            limit=MAX_EDGE_COLUMNS,
            drop=Option("drop"),
            advice=ONE_EDGE_A_ROW,
        )


def _note_ends(kind: str, table: Table, source: int, target: int) -> None:
    if not table.has_header:
        table.note("no_header", "{file} has no header: its first row is an edge", file=table.file_name)
    if len(table.names) > 2:
        template = 'Edges run from "{source}" to "{target}"'
        if kind != LONE_TABLE:
            template += ' in "{table}"'
        table.note("edge_ends", template, source=table.names[source], target=table.names[target], table=kind)


def _fitted_columns(
    table: Table, cells: list[pa.ChunkedArray], layout: EdgeLayout, context: ReadingContext
) -> TypedColumns:
    columns = {}
    for column, wanted in types_by_position(table, layout.columns).items():
        columns[table.title(column)] = context.read_column(table, column, cells[column], wanted)
    return columns
