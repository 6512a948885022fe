"""This module reads the columns of a table that is not the node table's: those of edges, or of rows that describe."""

from collections.abc import Mapping

import pyarrow as pa

from nodecwr.data.columns import Column
from nodecwr.data.readers.context import ReadingContext
from nodecwr.data.readers.table import Table
from nodecwr.data.schema import ColumnType
from nodecwr.errors import InputError
from nodecwr.findings import Option

TypedColumns = dict[str, tuple[Column, ColumnType]]


def readable_columns(
    table: Table, cells: Mapping[int, pa.ChunkedArray], context: ReadingContext, noun: str = "column"
) -> TypedColumns:
    """Return the columns of a new fit. The table is useful without one that cannot be read, so that is a warning.

    `noun` is what the warning calls a column.
    """
    dropped = context.other_columns_given_to("drop", table)
    categorical = context.other_columns_given_to("categorical", table)
    columns = {}
    for column, column_cells in cells.items():
        name = table.title(column)
        if column in dropped:
            template = "Left out ({option}): {column} of {file}"
            table.note("dropped_columns", template, option=Option("drop"), column=name, file=table.file_name)
            continue
        if len(column_cells) == 0:
            continue
        wanted = ColumnType("category", asked=True) if column in categorical else None
        try:
            columns[name] = context.read_column(table, column, column_cells, wanted)
        except InputError as error:
            template = 'Warning: the {noun} "{column}" is left out. {problem}'
            table.note("column_left_out", template, noun=noun, column=name, problem=error.finding)
    return columns
