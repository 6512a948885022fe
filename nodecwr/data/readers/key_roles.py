"""A fit settles which column is each table's id and which are keys: by the option `link`, or by their names.

A table's first column is its id if no value repeats. A column that is named as a table's id, other than `id`, is a
key to that table. The outcome is stored in the schema, so a model never decides any of this again.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pyarrow as pa

from nodecwr.data.readers.context import ReadingContext
from nodecwr.data.readers.ids import id_problem
from nodecwr.data.readers.numbers import is_number
from nodecwr.data.readers.table import Table, table_name_of
from nodecwr.data.relations import IDS_SUFFIX
from nodecwr.data.schema import TableLayout, folded
from nodecwr.data.tables import CASES
from nodecwr.errors import InputError
from nodecwr.findings import Finding, Option


class DescribingTable:
    """This is a table that was given to describe the cases, with its cells, which are read when first needed."""

    def __init__(self, table: Table) -> None:
        self.table = table

    @cached_property
    def cells(self) -> list[pa.ChunkedArray]:
        """The cells of every column. A frame that was made from no records has none, and counts as one empty one."""
        return self.table.read() or [pa.chunked_array([], pa.string())]

    @property
    def first_column(self) -> int:
        """The column that may be the id: a named index, or else the first column with a name."""
        named_columns = [column for column, name in enumerate(self.table.names) if name]
        if self.table.index_column is not None and self.table.index_column in named_columns:
            return self.table.index_column
        return named_columns[0] if named_columns else 0

    @cached_property
    def why_no_id(self) -> Finding | None:
        """Why the first column cannot be the id, or None if it can."""
        return id_problem(self.table, self.first_column, self.cells[self.first_column])


@dataclass(frozen=True)
class Link:
    """A link is one entry of the option `link`: a column of a table, and the table that it points at, if it says."""

    table: str
    column: int
    target: str | None


class KeyRoles:
    """This class settles the ids and keys of a new fit's tables. For a model it has none, as its schema holds them.

    Args:
        node_table: The table of the cases.
        describing: The other tables, by name.
        context: The options.
    """

    def __init__(self, node_table: Table, describing: Mapping[str, DescribingTable], context: ReadingContext) -> None:
        self._describing = {} if context.fitted else describing
        for other in self._describing.values():
            if len(other.cells[0]) == 0:
                raise InputError.of("empty_table", "{table} has no rows.", table=other.table.name)
        self._context = context
        self._tables = {CASES: node_table} | {name: other.table for name, other in self._describing.items()}
        links = [self._parse_link(entry) for entry in context.names_given_to("link", node_table)]
        self._links = [link for link in links if link.column not in self._dropped(link.table)]
        self._refuse_two_targets()
        self._linked_tables = {link.target for link in self._links}
        self._id_columns = self._find_id_columns()
        self._target_of_name = self._find_targets()

    @property
    def links_of_cases(self) -> list[Link]:
        """The links that name a column of the cases."""
        return [link for link in self._links if link.table == CASES]

    def is_in_other_tables(self, name: str) -> bool:
        """Return whether another table could refer to the cases by this column of theirs."""
        if CASES in self._linked_tables:
            return True
        return any(other.table.position(name) is not None for other in self._describing.values())

    def keys_of(self, name: str, id_of_cases: str | None = None) -> dict[int, str]:
        """Return the table that each column of keys points at. `id_of_cases` names their column of ids."""
        table = self._tables[name]
        targets = self._target_of_name
        if id_of_cases and folded(id_of_cases) != "id":
            targets = self._targets_beside_cases(name, folded(id_of_cases))
        left_out = self._dropped(name) | {self._time_column(name)}
        keys = {}
        for column, column_name in enumerate(table.names if targets else ()):
            target = targets.get(folded(column_name), name)
            if target != name and column not in left_out:
                keys[column] = target
        for link in self._links:
            if link.table == name:
                keys[link.column] = link.target or keys.get(link.column, table.title(link.column) + IDS_SUFFIX)
        return dict(sorted(keys.items()))

    def layouts(self, id_of_cases: str | None) -> dict[str, TableLayout]:
        """Return the id and the keys of each table but the cases'."""
        layouts = {}
        for name, other in self._describing.items():
            keys = self.keys_of(name, id_of_cases)
            id_column = self._id_columns.get(name)
            if id_column in keys and name not in self._linked_tables:
                id_column = None  # its values belong to another table, and may repeat here one day
            id_name = None if id_column is None else other.table.title(id_column)
            layouts[name] = TableLayout(id_name, {other.table.title(column): keys[column] for column in keys})
        return layouts

    def _targets_beside_cases(self, name: str, id_of_cases: str) -> dict[str, str]:
        """Return the table for each name of a key in the table `name`, now that the cases' ids have a name too.

        A table with the same ids as the cases only holds more of their columns, so the cases point at it. If it has
        times, its rows are events, and they point at the cases as those of any other table do.
        """
        twin = self._target_of_name.get(id_of_cases)
        twin_has_more_columns = twin in self._describing and self._time_column(str(twin)) is None
        if twin_has_more_columns and name in (CASES, twin):
            return self._target_of_name
        return self._target_of_name | {id_of_cases: CASES}

    def _find_id_columns(self) -> dict[str, int]:
        id_columns = {}
        for name, other in self._describing.items():
            if name in self._linked_tables and other.why_no_id is not None:
                template = "{option} needs the first column of {table} to be its id, but {problem}."
                fields = {"option": Option("link"), "table": other.table.name, "problem": other.why_no_id}
                raise InputError.of("no_table_id", template, **fields)
            has_other_role = other.first_column in self._dropped(name) | {self._time_column(name)}
            if name in self._linked_tables or (not has_other_role and other.why_no_id is None):
                id_columns[name] = other.first_column
        return id_columns

    def _find_targets(self) -> dict[str, str]:
        """Return the table that a column points at, by the column's folded name."""

        def precedence(name: str) -> tuple[bool, int, str]:
            """Of tables whose ids have one name, that without times and with most rows is taken to list them all."""
            return self._time_column(name) is not None, -len(self._describing[name].cells[0]), name

        linked_columns = {(link.table, link.column) for link in self._links if link.target is not None}
        targets: dict[str, str] = {}
        for name in sorted(self._id_columns, key=precedence):
            if (name, self._id_columns[name]) not in linked_columns:
                targets.setdefault(folded(self._tables[name].title(self._id_columns[name])), name)
        for link in self._links:
            if link.target is None and self._describing:  # so that other tables with this column share its keys
                title = self._tables[link.table].title(link.column)
                targets.setdefault(folded(title), title + IDS_SUFFIX)
        targets.pop("id", None)
        return targets

    def _parse_link(self, entry: str) -> Link:
        """Read [TABLE.]COLUMN[=TABLE]. A column of the cases may have a point or an equals sign in its own name."""
        cases = self._tables[CASES]
        source = entry
        target = None
        if "=" in entry and cases.position(entry) is None:
            source, _, target_name = (part.strip() for part in entry.rpartition("="))
            target = self._table_called(target_name) or self._table_called(table_name_of(Path(target_name)))
            if target is None:
                raise self._table_not_given(entry, target_name)
        if "." not in source or cases.position(source) is not None or is_number(source):
            return Link(CASES, cases.find(source, "link"), target)
        for point in (position for position, character in enumerate(source) if character == "."):
            name = self._table_called(source[:point])
            if name is not None:
                return Link(name, self._tables[name].find(source[point + 1 :], "link"), target)
        raise self._table_not_given(entry, source.partition(".")[0])

    def _table_called(self, name: str) -> str | None:
        names_of_cases = ["cases", "nodes", table_name_of(Path(self._tables[CASES].name))]
        by_folded_name = dict.fromkeys(map(folded, names_of_cases), CASES)
        by_folded_name |= {folded(other): other for other in self._describing}
        return name if name in self._describing else by_folded_name.get(folded(name))

    def _table_not_given(self, entry: str, name: str) -> InputError:
        template = '{link} names the table "{name}", which was not given. Pass it with {table}'
        template += "; the tables are {given}." if self._describing else "."
        fields = {"link": Option("link", entry), "name": name, "given": ", ".join(self._describing)}
        return InputError.of("unknown_table", template, **fields, table=Option("table"))

    def _refuse_two_targets(self) -> None:
        target_of_column: dict[tuple[str, int], str | None] = {}
        for link in self._links:
            if target_of_column.setdefault((link.table, link.column), link.target) != link.target:
                table = self._tables[link.table]
                template = '{table}, {option}: "{column}" is given twice, but can be a key to only one table.'
                fields = {"table": table.name, "column": table.title(link.column)}
                raise InputError.of("two_roles", template, option=Option("link"), **fields)

    def _dropped(self, name: str) -> set[int]:
        if name == CASES:
            return self._context.node_columns_given_to("drop", self._tables[name])
        return self._context.other_columns_given_to("drop", self._tables[name])

    def _time_column(self, name: str) -> int | None:
        if self._context.fitted or self._context.options.time is None:
            return None
        cases = self._tables[CASES]
        return self._tables[name].position(cases.title(cases.find(self._context.options.time, "time")))


def table_with_id(column: str, layouts: Mapping[str, TableLayout]) -> str | None:
    """Return the name of the table that a column of this name is a key to, if there is one."""
    for name, layout in layouts.items():
        if layout.id is not None and layout.id not in layout.keys and folded(layout.id) == folded(column) != "id":
            return name
    return None
