"""Edge tables: each row's ends, and the other columns that can be read."""

from collections.abc import Mapping
from pathlib import Path

import pyarrow as pa

from nodecwr.data.columns import Column
from nodecwr.data.readers.cells import read_column
from nodecwr.data.readers.ends import ONE_EDGE_A_ROW, end_columns
from nodecwr.data.readers.links import node_rows
from nodecwr.data.readers.nodes import Nodes, fitted_types
from nodecwr.data.readers.table import Table
from nodecwr.data.relations import LONE_TABLE, MAX_EDGE_COLUMNS, MAX_EDGE_TABLES, Edges
from nodecwr.data.schema import ColumnType, EdgeLayout
from nodecwr.errors import InputError


def as_fitted(tables: Mapping[str, Table], nodes: Nodes) -> Mapping[str, Table]:
    """The tables under the names that a model knows them by, in an order that the options' does not change."""
    if len(tables) > MAX_EDGE_TABLES:
        raise InputError(
            f"There are {len(tables):,} edge tables; the limit is {MAX_EDGE_TABLES}. "
            "Put the rows in one table, with a column for their kind."
        )
    named = {LONE_TABLE: next(iter(tables.values()))} if len(tables) == 1 else dict(sorted(tables.items()))
    if named and nodes.fitted and (known := nodes.fitted.edge_tables) and known.keys() != named.keys():
        wanted = f"the edge tables {', '.join(known)}" if len(known) > 1 else "one edge table"
        raise InputError(
            f"The model was fitted with {wanted}, but these are: {', '.join(tables)}. A table's name says what kind "
            "its edges are, so give the same tables under the same names, even if one is empty."
        )
    return named


def read_edges(name: str, table: Table, nodes: Nodes) -> tuple[Edges, EdgeLayout]:
    """Every row, self-loops too."""
    if len(table.names) < 2:
        raise InputError(f"{table.name} has one column, but edges need two: the source and the target.")
    dropped = nodes.claim(table, "--drop")
    if not nodes.fitted and len(table.names) - len(dropped) - 2 > MAX_EDGE_COLUMNS:
        raise InputError(
            f"{table.name} has {len(table.names):,} columns; the limit is {MAX_EDGE_COLUMNS} beside the two ends. "
            f"Leave some out with --drop. An adjacency matrix is not read. {ONE_EDGE_A_ROW}"
        )
    fitted = nodes.fitted.edge_tables.get(name) if nodes.fitted else None
    cells = table.read()
    ends = _fitted_ends(table, fitted, nodes) or end_columns(table, cells, nodes)
    source, target = (table.names[at] for at in ends)
    if not table.has_header:
        table.notes.append(f"{Path(table.name).name} has no header: its first row is an edge")
    if len(cells) > 2:
        table.notes.append(f'Edges run from "{source}" to "{target}"' + f' in "{name}"' * (name != LONE_TABLE))
    listed = node_rows(table, {at: cells[at] for at in ends}, nodes, "edge")
    if nodes.fitted:
        read = _fitted_columns(table, cells, fitted.columns if fitted and len(cells[0]) else {}, nodes)
    else:
        read = _readable_columns(table, {at: own for at, own in enumerate(cells) if at not in ends}, dropped, nodes)
    # Positions that nobody gave say nothing of another file.
    named = (source, target) if table.has_header or nodes.options.ends else None
    layout = EdgeLayout(named, {name: found for name, (_, found) in read.items()})
    return Edges(listed, {name: values for name, (values, _) in read.items()}), layout


def _fitted_ends(table: Table, fitted: EdgeLayout | None, nodes: Nodes) -> tuple[int, int] | None:
    if nodes.options.ends or not (fitted and fitted.ends):
        return None
    source, target = map(table.named, fitted.ends)
    return None if source is None or target is None else (source, target)


def _fitted_columns(
    table: Table, cells: list[pa.ChunkedArray], wanted: Mapping[str, ColumnType], nodes: Nodes
) -> dict[str, tuple[Column, ColumnType]]:
    found = fitted_types(table, wanted)
    return {table.title(at): read_column(table, at, cells[at], own, nodes.options.decimal) for at, own in found.items()}


def _readable_columns(
    table: Table, cells: Mapping[int, pa.ChunkedArray], dropped: set[int], nodes: Nodes
) -> dict[str, tuple[Column, ColumnType]]:
    categorical, time = nodes.claim(table, "--categorical"), nodes.options.time and table.named(nodes.options.time)
    read = {}
    for at, column in cells.items():
        name, why = table.title(at), "--drop" if at in dropped else "--time" if at == time else None
        if why is None and len(column):
            wanted = ColumnType("category") if at in categorical else None
            try:
                read[name] = read_column(table, at, column, wanted, nodes.options.decimal)
            except InputError as error:
                table.notes.append(f'Warning: the edge column "{name}" is left out. {error}')
        if why:
            table.notes.append(f"Left out ({why}): {name} of {Path(table.name).name}")
    return read
