"""A table whose column names are known, whatever it came from, and errors that point into it."""

import re
from collections.abc import Collection, Iterable, Sequence
from typing import SupportsInt

import pyarrow as pa
import pyarrow.compute as pc

from nodecwr.core.types import BoolArray
from nodecwr.data.schema import DecimalMark, folded
from nodecwr.errors import InputError, unknown

MAX_BYTES = 8 * 2**30  # of one table, unpacked
MAX_COLUMNS = 100_000
_ROUNDED = r"(?i)^\d([.,]\d+)?e\+(1[1-9]|[2-9]\d)$"  # as a spreadsheet writes twelve digits or more
_ZEROED = r"^\d{15}0+$"  # as it writes them in full: it keeps fifteen
_LOST = "Its last digits are lost: export the table from its source again, with this column as text."


class Table:
    """Columns are referred to by position, and rows count from 0 without the header or empty rows."""

    has_header = True
    index_is_column = False
    """Whether the last column is a frame's index."""
    id_name: str | None = None
    """The column of ids, where the format settles it."""
    decimal: DecimalMark | None = None
    """The decimal mark that the table's own numbers show, if any."""

    def __init__(self, name: str, names: Sequence[str]) -> None:
        self.name = name
        self.names = [column.strip() for column in names]
        self.notes: list[str] = []
        self._zeroed: set[int] = set()
        if len(names) > MAX_COLUMNS:
            raise InputError(f"{name} has {len(names):,} columns; the limit is {MAX_COLUMNS:,}.")
        self._exact: dict[str, int] = {}
        for position, column in enumerate(self.names):
            if (first := self._exact.setdefault(column, position)) != position and column:
                raise InputError(f'{name}: columns {first} and {position} are both named "{column}".')
        self._folded = {folded(column): position for column, position in reversed(self._exact.items())}

    def read(self, numeric: Collection[int] = ()) -> list[pa.ChunkedArray]:
        """Every column. Text stays text, except that a column in `numeric` may arrive already parsed."""
        raise NotImplementedError

    def place(self, row: int) -> str:
        return f"row {row + 1}"

    def title(self, column: int) -> str:
        return self.names[column] or f"Unnamed: {column}"

    def named(self, *names: str) -> int | None:
        """The position of the first of `names` that the table has."""
        positions = (self._exact.get(name, self._folded.get(folded(name))) for name in names)
        return next((position for position in positions if position is not None), None)

    def find(self, column: str | int, option: str) -> int:
        """The position of a column that the user gave by name or by position."""
        column, width = str(column), len(self.names)
        if (position := self.named(column)) is not None:
            return position
        if not re.fullmatch(r"-?\d+", column):
            raise InputError(f"{self.name}, {option}: {unknown('column', column, self.names[:100])}")
        if not -width <= int(column) < width:
            raise InputError(f"{self.name}, {option} {column}: positions run from 0 to {width - 1}; -1 is the last.")
        return int(column) % width

    def error(self, row: SupportsInt, column: int, problem: str) -> InputError:
        if column in self._zeroed:  # such ids are fine as long as they match
            problem = f"{problem.splitlines()[0]} Each long id ends in zeros, as if a spreadsheet rounded it. {_LOST}"
        return InputError(f'{self.name}, {self.place(int(row))}, column "{self.names[column]}": {problem}')

    def keys(self, cells: pa.ChunkedArray, column: int) -> pa.ChunkedArray:
        """Ids, keys or labels. Those that have lost digits are refused, since unlike ones may have become alike."""
        keys = self.names_in(cells, column)
        head = keys[:100].cast(pa.string())
        if pc.all(pc.match_substring_regex(head.filter(pc.match_substring_regex(head, r"^\d{16}")), _ZEROED)).as_py():
            self._zeroed.add(column)
        if keys.type == pa.string() and pc.any(pc.match_substring(keys, "+")).as_py():
            row = first_true(pc.match_substring_regex(keys, _ROUNDED))
            if row is not None:
                raise self.error(
                    row,
                    column,
                    f"{quoted(keys[row])} is a long id that a spreadsheet, or a column of floats, has rounded. {_LOST}",
                )
        return keys

    def names_in(self, cells: pa.ChunkedArray, column: int) -> pa.ChunkedArray:
        """The cells as text, unless their type is a whole number. Blank cells are null."""
        if pa.types.is_floating(cells.type):
            cells = pc.if_else(pc.is_nan(cells), None, cells)
            if pc.all(pc.and_(pc.equal(pc.floor(cells), cells), pc.less(pc.abs(cells), 2.0**53))).as_py():
                return cells.cast(pa.int64(), safe=False)  # integers that a missing value turned into floats
        if pa.types.is_integer(cells.type):
            return cells
        text = self.text(cells, column)
        blank = pc.equal(pc.utf8_trim_whitespace(text), "")
        return pc.if_else(blank, None, text) if pc.any(blank).as_py() else text

    def text(self, cells: pa.ChunkedArray, column: int) -> pa.ChunkedArray:
        if pa.types.is_boolean(cells.type):
            return pc.if_else(cells, "True", "False")
        try:
            return cells.cast(pa.string())
        except pa.ArrowException:
            raise InputError(
                f'{self.name}, column "{self.names[column]}": {cells.type} is neither number nor text. '
                "Give each value a column of its own, or leave this one out with --drop."
            ) from None


def quoted(cell: object) -> str:
    """A cell for a message."""
    text = str(cell)
    return f'"{text[:80]}…"' if text[80:] else f'"{text}"'


def matching(cells: pa.Array | pa.ChunkedArray, pattern: str) -> BoolArray:
    return pc.match_substring_regex(cells, pattern).to_numpy(zero_copy_only=False)


def first_true(flags: pa.Array | pa.ChunkedArray) -> int | None:
    position = pc.index(flags, True).as_py()
    return None if position < 0 else position


def within_limit(name: str, batches: Iterable[pa.RecordBatch]) -> list[pa.RecordBatch]:
    """All of `batches`, unless they grow past the limit as they are unpacked."""
    kept, size = [], 0
    for batch in batches:
        refuse_size(name, size := size + batch.nbytes)
        kept.append(batch)
    return kept


def refuse_size(name: str, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{name} holds more than {MAX_BYTES // 2**30} GiB, the limit for one table.")
