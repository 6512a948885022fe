"""This module reads columns of keys, in the node table, a link table or any other, as foreign keys to their tables."""

from collections import defaultdict

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nodecwr.core.types import FloatArray, IntArray
from nodecwr.data.readers.ids import IdList, read_keys
from nodecwr.data.readers.key_roles import table_with_id
from nodecwr.data.readers.node_lookup import node_rows
from nodecwr.data.readers.nodes import Nodes
from nodecwr.data.readers.roles import ID_NAMES
from nodecwr.data.readers.table import Table
from nodecwr.data.readers.vectors import is_list
from nodecwr.data.relations import IDS_SUFFIX, LINKS_SUFFIX
from nodecwr.data.schema import ColumnType, TableLayout
from nodecwr.data.tables import CASES, ForeignKey, TypedTable
from nodecwr.errors import InputError
from nodecwr.findings import Option


class KeyReader:
    """A key reader gives all keys to one table the same row for the same id, even if the table does not list it.

    Attributes:
        ids: The ids of each table that a key points at. Put a table's listed ids here before reading keys to it.
        foreign_keys: The cases' columns of keys that have been read.
        links: The tables of links that have been read, by name.
    """

    def __init__(self, nodes: Nodes) -> None:
        self._nodes = nodes
        self.ids: defaultdict[str, IdList] = defaultdict(IdList)
        self.foreign_keys: dict[str, ForeignKey] = {}
        self.links: dict[str, TypedTable] = {}

    def read(self, table: Table, column: int, cells: pa.ChunkedArray, target: str) -> ForeignKey:
        """Return a column as a key to the table `target`."""
        words, codes = read_keys(table, column, cells)
        if target != CASES:
            return ForeignKey(target, self.ids[target].rows_of(words)[codes])
        if self._nodes.id_name is None:
            template = '{table}: "{column}" is a key to the cases, which have no ids. Name their column with {option}.'
            raise InputError.of("no_ids", template, table=table.name, column=table.title(column), option=Option("id"))
        rows = self._nodes.rows_of(pa.chunked_array([words]), table).fill_null(-1).to_numpy()
        waiting = np.flatnonzero(rows[codes] < 0)
        awaited = pd.Series(words.take(codes[waiting]), waiting, dtype="str")
        return ForeignKey(CASES, rows[codes], awaited)

    def read_node_keys(self) -> None:
        """Read the node table's columns of keys. One whose cells are lists becomes a table of links."""
        nodes = self._nodes
        for name, column in sorted(nodes.key_columns.items()):
            cells = nodes.key_cells.pop(name)
            target = nodes.key_targets[name]
            if is_list(cells):
                self._add_links(name, nodes.table, column, cells, target, np.arange(len(nodes), dtype=np.int32), None)
            else:
                self.foreign_keys[name] = self.read(nodes.table, column, cells, target)

    def read_link_table(self, table: Table, layouts: dict[str, TableLayout]) -> tuple[str | None, ColumnType | None]:
        """Read a table of node and key. Return the name of its keys, if they are used, and the type of any times."""
        nodes = self._nodes
        fitted = nodes.context.fitted
        fitted_name = fitted.link_table if fitted else None
        if fitted and fitted_name is None:
            template = "Warning: the model was fitted without a link table, so {table} is not used"
            table.note("link_table_not_used", template, table=table.name)
            return None, None
        node_column = table.position(*([nodes.id_name] if nodes.id_name else []), *ID_NAMES) or 0
        key_column = self._key_column_of_links(table, node_column, fitted_name)
        if key_column is None:
            return None, None
        name = fitted_name or (table.names[key_column] if table.has_header else "key")
        if name in nodes.key_columns:
            template = '{table} and {link} both have keys called "{name}". Rename one of the columns.'
            raise InputError.of("same_key_name", template, table=table.name, link=Option("link"), name=name)

        cells = table.read()
        [cases] = node_rows(table, {node_column: cells[node_column]}, nodes, "link")
        time, time_type = nodes.times_of(table, cells, fitted.link_table_time if fitted else None)
        target = table_with_id(name, layouts) or name + IDS_SUFFIX
        self._add_links(name, table, key_column, cells[key_column], target, cases, time)
        return name, time_type

    def tables_of_ids(self) -> dict[str, TypedTable]:
        """Return a table for the values of each column of keys that has no table of its own."""
        id_lists = {name: ids for name, ids in self.ids.items() if name.endswith(IDS_SUFFIX)}
        return {name: TypedTable("ids", len(ids), ids=ids.as_index()) for name, ids in id_lists.items()}

    def _key_column_of_links(self, table: Table, node_column: int, fitted_name: str | None) -> int | None:
        taken = node_column, self._nodes.time_column_in(table)
        candidates = [column for column, name in enumerate(table.names) if name and column not in taken]
        named_column = table.position(fitted_name or "key")
        if named_column is not None and named_column in candidates:
            candidates = [named_column]
        dropped = self._nodes.context.other_columns_given_to("drop", table)
        kept = [column for column in candidates if column not in dropped]
        if candidates and not kept:
            template = "Left out ({drop}): the keys of {table}"
            table.note("dropped_columns", template, drop=Option("drop"), table=table.name)
            return None
        if len(kept) != 1:
            template = (
                "{table} has {count} columns, but a link table has two: the node and its key. "
                'Name them "node" and "key", or leave others out with {drop}.'
            )
            raise InputError.of("which_key", template, table=table.name, count=len(table.names), drop=Option("drop"))
        return kept[0]

    def _add_links(
        self,
        name: str,
        table: Table,
        column: int,
        cells: pa.ChunkedArray,
        target: str,
        cases: IntArray,
        time: FloatArray | None,
    ) -> None:
        """Add a table with a link for each key in `cells`. `cases` and `time` have an entry for each cell."""
        if is_list(cells):
            cell_of_key = pc.list_parent_indices(cells).to_numpy()
            cases = cases[cell_of_key]
            time = None if time is None else time[cell_of_key]
            cells = table.as_names(pc.list_flatten(cells), column)
        key = self.read(table, column, cells, target)
        links = TypedTable("links", len(cases), keys={"case": ForeignKey(CASES, cases), "key": key}, time=time)
        self.links[name + LINKS_SUFFIX] = links.where(key.rows >= 0)
