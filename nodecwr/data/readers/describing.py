"""This module reads the tables whose rows describe the cases, such as a payment's merchant."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from nodecwr.data.columns import Column
from nodecwr.data.readers.attributes import readable_columns
from nodecwr.data.readers.ids import IdList, id_problem, read_keys
from nodecwr.data.readers.key_roles import DescribingTable
from nodecwr.data.readers.keys import KeyReader
from nodecwr.data.readers.nodes import Nodes
from nodecwr.data.readers.table import Table
from nodecwr.data.relations import IDS_SUFFIX, LINKS_SUFFIX, LONE_TABLE, MAX_EDGE_COLUMNS
from nodecwr.data.schema import Schema, TableLayout, folded
from nodecwr.data.tables import CASES, MAX_TABLES, ForeignKey, TypedTable
from nodecwr.errors import InputError
from nodecwr.findings import Option


def check_table_names(names: Collection[str], edge_kinds: Collection[str], fitted: Schema | None) -> None:
    """Raise unless the tables are few enough, have names of their own, and include all of a model's."""
    if len(names) > MAX_TABLES:
        template = "{option} gives {count:,} tables; the limit is {limit}."
        raise InputError.of("too_large", template, option=Option("table"), count=len(names), limit=MAX_TABLES)
    taken_names = {CASES, LONE_TABLE} if len(edge_kinds) == 1 else {CASES, *edge_kinds}
    for name in names:
        if name in taken_names or name.endswith((IDS_SUFFIX, LINKS_SUFFIX)):
            template = '{option}: the name "{name}" stands for the edges, the cases or their keys. Rename the table.'
            raise InputError.of("same_table_name", template, option=Option("table"), name=name)
    missing = [name for name in fitted.tables if name not in names] if fitted else []
    if missing:
        raise InputError.of(
            "missing_table",
            "The model was fitted with the tables {missing}. Pass each with {option} under the same name, "
            "even if it is empty.",
            missing=", ".join(missing),
            option=Option("table"),
        )


def list_ids(
    describing: Mapping[str, DescribingTable],
    layouts: Mapping[str, TableLayout],
    nodes: Nodes,
    keys: KeyReader,
    has_link_table: bool,
) -> None:
    """Give `keys` the ids of the tables, which it needs before it reads any key."""
    targets = set(nodes.key_targets.values())
    for layout in layouts.values():
        targets.update(layout.keys.values())
    for name, layout in layouts.items():
        other = describing[name]
        if layout.id is None or not (name in targets or has_link_table):  # the ids of events would only take memory
            continue
        if len(other.cells[0]) == 0:
            keys.ids[name] = IdList()
            continue
        column = _required_column(other.table, layout.id)
        problem = id_problem(other.table, column, other.cells[column]) if nodes.context.fitted else None
        if problem is not None:
            template = "{table} had an id for each row in the fit, but now {problem}."
            raise InputError.of(problem.kind, template, table=other.table.name, problem=problem)
        words, codes = read_keys(other.table, column, other.cells[column])
        keys.ids[name] = IdList(words.take(codes))


def read_describing_tables(
    describing: Mapping[str, DescribingTable], layouts: Mapping[str, TableLayout], nodes: Nodes, keys: KeyReader
) -> tuple[dict[str, TypedTable], dict[str, TableLayout]]:
    """Return the tables and their full layouts. `keys` must have read all other keys, which may add rows to them."""
    tables = {}
    full_layouts = {}
    for name, layout in layouts.items():
        tables[name], full_layouts[name] = _read_listed_rows(describing[name], layout, nodes, keys)
    for name in tables.keys() & keys.ids.keys():
        tables[name] = _with_unlisted_rows(tables[name], keys.ids[name])
    for name in sorted(describing.keys() - layouts.keys()):
        template = "Warning: the model was fitted without the table {table}, so it is not used"
        describing[name].table.note("table_not_used", template, table=name)
    return tables, full_layouts


def _read_listed_rows(
    other: DescribingTable, layout: TableLayout, nodes: Nodes, keys: KeyReader
) -> tuple[TypedTable, TableLayout]:
    """Return a table's listed rows, and its layout with the types of its columns and times."""
    table = other.table
    cells = other.cells
    context = nodes.context
    num_rows = len(cells[0])
    time, time_type = nodes.times_of(table, cells, layout.time)
    if num_rows == 0:
        return _empty_table(layout, time), layout

    foreign_keys = {}
    for name, target in layout.keys.items():
        column = _required_column(table, name)
        foreign_keys[name] = keys.read(table, column, cells[column], target)
    if context.fitted:
        typed_columns = {}
        for name, wanted in layout.columns.items():
            column = _required_column(table, name)
            typed_columns[name] = context.read_column(table, column, cells[column], wanted)
    else:
        typed_columns = readable_columns(table, _attribute_cells(other, layout, nodes), context)
        _warn_of_labels(table, typed_columns, nodes)
    columns = {name: values for name, (values, _) in typed_columns.items()}
    types = {name: column_type for name, (_, column_type) in typed_columns.items()}
    typed_table = TypedTable("described", num_rows, columns, foreign_keys, time=time)
    return typed_table, replace(layout, columns=types, time=time_type)


def _empty_table(layout: TableLayout, time: np.ndarray | None) -> TypedTable:
    """An empty table needs no columns, since a list of no records has none."""
    columns: dict[str, Column] = {}
    for name, column_type in layout.columns.items():
        columns[name] = np.empty(0) if column_type.kind == "number" else pd.Categorical([], pd.Index([], dtype="str"))
    keys = {name: ForeignKey(target, np.empty(0, np.int32)) for name, target in layout.keys.items()}
    return TypedTable("described", 0, columns, keys, time=time)


def _required_column(table: Table, name: str) -> int:
    column = table.position(name)
    if column is None:
        template = '{table} has no column "{column}", which it had in the fit.'
        raise InputError.of("missing_column", template, table=table.name, column=name)
    return column


def _attribute_cells(other: DescribingTable, layout: TableLayout, nodes: Nodes) -> dict[int, pa.ChunkedArray]:
    """Return the columns that are no id, key or time. One without a name only numbers the rows."""
    table = other.table
    time_column = nodes.time_column_in(table)
    cells = {}
    for column, name in enumerate(table.names):
        if name and name != layout.id and name not in layout.keys and column != time_column:
            cells[column] = other.cells[column]
    if len(cells.keys() - nodes.context.other_columns_given_to("drop", table)) > MAX_EDGE_COLUMNS:
        template = "{table} has {count:,} columns beside its keys; the limit is {limit}. Leave some out with {drop}."
        fields = {"table": table.name, "count": len(cells), "limit": MAX_EDGE_COLUMNS}
        raise InputError.of("too_large", template, **fields, drop=Option("drop"))
    return cells


def _warn_of_labels(table: Table, columns: Collection[str], nodes: Nodes) -> None:
    for name in columns:
        if nodes.label_name and folded(name) == folded(nodes.label_name):
            template = 'Warning: "{column}" of {table} is a feature, but is named as the labels. Remove it if it is one'
            table.note("labels_in_table", template, column=name, table=table.file_name)


def _with_unlisted_rows(table: TypedTable, ids: IdList) -> TypedTable:
    """Return the table with its ids, and with a blank row for each id that only keys name."""
    count = len(ids) - ids.num_listed
    no_rows = np.full(count, -1, np.int32)
    return replace(
        table,
        num_rows=len(ids),
        num_unlisted=count,
        ids=ids.as_index(),
        columns={name: _with_blanks(column, count) for name, column in table.columns.items()},
        keys={name: replace(key, rows=np.append(key.rows, no_rows)) for name, key in table.keys.items()},
        time=None if table.time is None else np.append(table.time, np.full(count, np.inf)),
    )


def _with_blanks(column: Column, count: int) -> Column:
    if isinstance(column, np.ndarray):
        return np.append(column, np.full(count, np.nan, column.dtype))
    if count > 0 and "" not in column.categories:
        column = column.add_categories([""])
    blank_codes = np.full(count, column.categories.get_indexer([""])[0])
    return pd.Categorical.from_codes(np.append(column.codes, blank_codes), dtype=column.dtype)
