"""The context of a reading is what is known before any table is opened: the options, and any model's schema."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from nodecwr.data.columns import Column
from nodecwr.data.readers.cells import read_column
from nodecwr.data.readers.numbers import is_number
from nodecwr.data.readers.options import TableOptions
from nodecwr.data.readers.table import MAX_SUGGESTED_COLUMNS, Table
from nodecwr.data.schema import RULES_OF_NEW_FITS, ColumnType, ReadingRules, Schema


@dataclass(frozen=True)
class ReadingContext:
    """Tables are read by the user's `options`. If a model is to read them, `fitted` is the schema of its fit."""

    options: TableOptions
    fitted: Schema | None

    @property
    def rules(self) -> ReadingRules:
        """The rules of the model's fit, or those of a new fit."""
        if self.fitted:
            return self.fitted.rules
        return replace(RULES_OF_NEW_FITS, is_causal=self.options.time is not None)

    def read_column(
        self, table: Table, column: int, cells: pa.ChunkedArray, wanted: ColumnType | None
    ) -> tuple[Column, ColumnType]:
        """Return a column's values and their type, which is `wanted` unless that is None."""
        return read_column(table, column, cells, wanted, self.options.decimal, self.rules)

    def names_given_to(self, option: str, *tables: Table) -> list[str]:
        """Return the columns that an option such as `drop` names. A model's columns are settled, so it gets none.

        An entry may list several with commas between them, unless one of the tables has a column of that very name.
        """
        if self.fitted:
            return []
        names: list[str] = []
        for entry in getattr(self.options, option):
            is_one_name = any(table.position(entry) is not None for table in tables)
            names += [entry] if is_one_name else entry.split(",")
        return names

    def node_columns_given_to(self, option: str, node_table: Table) -> set[int]:
        """Return the node table's columns that an option names, by name or by position."""
        names = self.names_given_to(option, node_table)
        names = [name for name in names if is_number(name) or node_table.position(name) is not None]
        return {node_table.find(name, option) for name in names}

    def other_columns_given_to(self, option: str, table: Table) -> set[int]:
        """Return another table's columns that an option names. A position always means the node table's."""
        if not table.has_header:
            return set()
        positions = map(table.position, self.names_given_to(option, table))
        return {position for position in positions if position is not None}

    def require_named_columns(self, tables: Sequence[Table]) -> None:
        """Raise if `drop` or `categorical` names a column that none of the tables has. The nodes' comes first."""
        for option in "drop", "categorical":
            for name in self.names_given_to(option, *tables):
                if not is_number(name) and all(table.position(name) is None for table in tables):
                    known = [column for table in tables for column in table.names[:MAX_SUGGESTED_COLUMNS]]
                    raise tables[0].unknown_column(name, option, known)


def types_by_position(table: Table, types: Mapping[str, ColumnType]) -> dict[int, ColumnType | None]:
    """Return the types of a fit's columns by their positions in this table, for those that it has."""
    unnamed = {table.title(column): column for column, name in enumerate(table.names) if not name}
    by_position: dict[int, ColumnType | None] = {}
    for name, column_type in types.items():
        column = unnamed.get(name, table.position(name))
        if column is not None:
            by_position[column] = column_type
    return by_position
