"""A table of verdicts holds only `extra` labels. The report's page saves one, and it adds to any other labels.

People open it in spreadsheets, which run some text as a formula, and readers trim the spaces around a cell. So an
apostrophe guards each such end of an id or a class. This module has both directions, so that they stay inverses.
"""

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from nodecwr.data.columns import respelled
from nodecwr.data.readers.locating import Opener
from nodecwr.data.readers.options import TableOptions
from nodecwr.data.readers.table import Table
from nodecwr.errors import InputError

SPLIT_COLUMN = "split"
EXTRA = "extra"

# Text that already has apostrophes there gets one more, so that no two texts are written alike.
_UNSAFE_START = r"'*[=+\-@\s]"
_UNSAFE_END = r"\s'*\Z"
_NEGATIVE_NUMBER = r"-[0-9]+(\.[0-9]+)?"


def as_csv_cell(text: str) -> str:
    """Return an id, a class or a column's name as it is written in a table of verdicts."""
    if re.match(_UNSAFE_START, text) and not re.fullmatch(_NEGATIVE_NUMBER, text):
        text = "'" + text
    if re.search(_UNSAFE_END, text):
        text += "'"
    if re.fullmatch(r"[\w.\-]+", text):
        return text
    return '"' + text.replace('"', '""') + '"'  # a spreadsheet may split at semicolons and tabs too


def _unguarded(cell: str) -> str:
    if cell.startswith("'") and re.match(_UNSAFE_START, cell):
        cell = cell[1:]
    if cell.endswith("'") and re.search(_UNSAFE_END, cell):
        cell = cell[:-1]
    return cell


class VerdictTable(Table):
    """This is another table's content, without the apostrophes that `as_csv_cell` adds."""

    def __init__(self, written: Table, cells: list[pa.ChunkedArray]) -> None:
        super().__init__(written.name, [_unguarded(name) for name in written.names])
        self.index_column = written.index_column
        self.notes = written.notes
        self._written = written
        self._cells = cells

    @classmethod
    def open(cls, open_table: Opener, options: TableOptions) -> "VerdictTable | None":
        """Return the table if its column `split` says `extra` in every row, and otherwise None."""
        # The page saves UTF-8, whatever the other tables are in.
        for encoding in dict.fromkeys([None, options.encoding]):
            with suppress(InputError):  # it is then opened as any table of labels, which reports the fault
                table = open_table(replace(options, encoding=encoding), lambda rows: True)
                split_column = table.position(SPLIT_COLUMN)
                if split_column is None:
                    continue
                cells = table.read()
                parts = respelled(table.as_text(cells[split_column], split_column).unique()).to_pylist()
                return cls(table, cells) if set(parts) <= {EXTRA} else None
        return None

    def read(self, numeric: Collection[int] = ()) -> list[pa.ChunkedArray]:
        return [_without_guards(cells) for cells in self._cells]

    def place(self, row: int) -> str:
        return self._written.place(row)


def _without_guards(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    if cells.type != pa.string() or not pc.any(pc.match_substring(cells, "'")).as_py():
        return cells
    return pa.chunked_array([[cell and _unguarded(cell) for cell in cells.to_pylist()]], pa.string())
