"""A `Table` has named columns of Arrow cells, whatever format it came from, and makes errors that point into it."""

import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Any, SupportsInt, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from nodecwr.core.types import BoolArray
from nodecwr.data.schema import DecimalMark, folded
from nodecwr.errors import InputError, unknown
from nodecwr.findings import Finding, Option
from nodecwr.phrases import quoted

Cells: TypeAlias = pa.Array | pa.ChunkedArray

# Both limits were set by judgement. They give a message where a small packed file would exhaust the memory.
MAX_BYTES = 8 * 2**30  # of one table, unpacked
MAX_COLUMNS = 100_000
MAX_SUGGESTED_COLUMNS = 100  # how many of a wide table's names a message may offer

_PACKED_SUFFIXES = (".gz", ".bz2", ".zst")
_ROUNDED_ID = r"(?i)^\d([.,]\d+)?e\+(1[1-9]|[2-9]\d)$"  # as a spreadsheet writes twelve digits or more
_ZEROED_ID = r"^\d{15}0+$"  # as it writes them in full, having kept fifteen
_DIGITS_ARE_LOST = Finding(
    "rounded_id", "Its last digits are lost: export the table from its source again, with this column as text."
)


class Table:
    """A table refers to its columns by position. Its rows count from 0, without the header or any empty rows.

    A subclass for each format gives the names to `__init__`, and implements `read`.
    """

    has_header = True
    index_column: int | None = None
    """The column that holds a pandas index, unless that only counts the rows."""
    index_may_be_row_numbers = False
    """Whether that index may be left over from filtering a frame, so that a first column of ids wins over it."""
    is_network = False
    """Whether it lists a network's nodes or edges, whose leading columns hold the network's own ids."""
    decimal: DecimalMark | None = None
    """The decimal mark that the table's numbers show, if any."""

    def __init__(self, name: str, column_names: Sequence[str]) -> None:
        if len(column_names) > MAX_COLUMNS:
            template = "{table} has {count:,} columns; the limit is {limit:,}."
            raise InputError.of("too_large", template, table=name, count=len(column_names), limit=MAX_COLUMNS)
        self.name = name
        self.names = [column_name.strip() for column_name in column_names]
        self.notes: list[Finding] = []
        self._columns_with_zeroed_ids: set[int] = set()
        self._position_of_name: dict[str, int] = {}
        self._position_of_folded_name: dict[str, int] = {}
        for position, column_name in enumerate(self.names):
            first = self._position_of_name.setdefault(column_name, position)
            if column_name and first != position:
                template = '{table}: columns {first} and {second} are both named "{column}".'
                raise InputError.of(
                    "duplicate_column", template, table=name, first=first, second=position, column=column_name
                )
            self._position_of_folded_name.setdefault(folded(column_name), position)

    def read(self, numeric: Collection[int] = ()) -> list[pa.ChunkedArray]:
        """Return every column. Text stays text, except that a column in `numeric` may arrive already parsed."""
        raise NotImplementedError

    def place(self, row: int) -> str:
        """Return where a user finds this row, such as "line 12"."""
        return f"row {row + 1}"

    @property
    def file_name(self) -> str:
        """The table's name without its folders."""
        return Path(self.name).name

    def title(self, column: int) -> str:
        """Return a column's name, or the one that pandas would give it if it has none."""
        return self.names[column] or f"Unnamed: {column}"

    def position(self, *names: str) -> int | None:
        """Return the position of the first of `names` that the table has, in any letter case, or None."""
        for name in names:
            if name in self._position_of_name:
                return self._position_of_name[name]
            if folded(name) in self._position_of_folded_name:
                return self._position_of_folded_name[folded(name)]
        return None

    def find(self, column: str, option: str) -> int:
        """Return the position of the column that an option gives by name or by position, which must exist."""
        position = self.position(column)
        if position is not None:
            return position
        if not re.fullmatch(r"-?\d+", column):
            raise self.unknown_column(column, option, self.names[:MAX_SUGGESTED_COLUMNS])
        width = len(self.names)
        if not -width <= int(column) < width:
            template = "{table}, {option}: positions run from 0 to {last}; -1 is the last."
            raise InputError.of(
                "unknown_name", template, table=self.name, option=Option(option, int(column)), last=width - 1
            )
        return int(column) % width

    def unknown_column(self, column: str, option: str, known: Iterable[str]) -> InputError:
        """Return the error for an option that names a column which does not exist."""
        problem = unknown("column", column, known).finding
        template = "{table}, {option}: {problem}"
        return InputError.of(problem.kind, template, table=self.name, option=Option(option), problem=problem)

    def note(self, kind: str, template: str, /, **fields: Any) -> None:
        """Record something that was decided for the user. The arguments are those of a `Finding`."""
        note = Finding(kind, template, **fields)
        if note not in self.notes:
            self.notes.append(note)

    def cell_finding(self, row: SupportsInt, column: int, kind: str, template: str, /, **fields: Any) -> Finding:
        """Return a finding that starts with the place of a cell. The other arguments are those of a `Finding`."""
        place = {"table": self.name, "place": self.place(int(row)), "column": self.names[column]}
        return Finding(kind, '{table}, {place}, column "{column}": ' + template, **place, **fields)

    def cell_error(self, row: SupportsInt, column: int, kind: str, template: str, /, **fields: Any) -> InputError:
        """Return the error for a `cell_finding`."""
        return InputError(self.cell_finding(row, column, kind, template, **fields))

    def as_text(self, cells: pa.ChunkedArray, column: int) -> pa.ChunkedArray:
        """Return a column's cells as text, or raise if each of them holds several values."""
        if pa.types.is_boolean(cells.type):
            return pc.if_else(cells, "True", "False")
        try:
            return cells.cast(pa.string())
        except pa.ArrowException:
            raise self._neither_number_nor_text(cells.type, column) from None

    def as_names(self, cells: pa.ChunkedArray, column: int) -> pa.ChunkedArray:
        """Return a column's cells as whole numbers if that is their type, and otherwise as text. Blanks are null."""
        if pa.types.is_floating(cells.type):
            cells = pc.if_else(pc.is_nan(cells), None, cells)
            is_exact_integer = pc.and_(pc.equal(pc.floor(cells), cells), pc.less(pc.abs(cells), 2.0**53))
            if pc.all(is_exact_integer).as_py():
                return cells.cast(pa.int64(), safe=False)  # integers that a missing value turned into floats
        if pa.types.is_integer(cells.type):
            return cells
        text = self.as_text(cells, column)
        is_blank = pc.equal(pc.utf8_trim_whitespace(text), "")
        return pc.if_else(is_blank, None, text) if pc.any(is_blank).as_py() else text

    def as_ids(self, cells: pa.ChunkedArray, column: int) -> pa.ChunkedArray:
        """Return ids, keys or labels `as_names`. Rounded ones are refused, since unlike ones may have become alike."""
        ids = self.as_names(cells, column)
        first_ids = ids[:100].cast(pa.string())
        long_ids = first_ids.filter(pc.match_substring_regex(first_ids, r"^\d{16}"))
        if pc.all(pc.match_substring_regex(long_ids, _ZEROED_ID)).as_py():
            self._columns_with_zeroed_ids.add(column)
        if ids.type == pa.string() and pc.any(pc.match_substring(ids, "+")).as_py():  # far quicker than the pattern
            row = first_true(pc.match_substring_regex(ids, _ROUNDED_ID))
            if row is not None:
                template = "{id} is a long id that a spreadsheet, or a column of floats, has rounded. {lost}"
                raise self.cell_error(row, column, "rounded_id", template, id=quoted(ids[row]), lost=_DIGITS_ARE_LOST)
        return ids

    def rounding_advice(self, column: int) -> Finding | None:
        """Return why a column's ids clash or do not match, if they end in zeros. Such ids are fine while they match."""
        if column not in self._columns_with_zeroed_ids:
            return None
        template = "Each long id ends in zeros, as if a spreadsheet rounded it. {lost}"
        return Finding("rounded_id", template, lost=_DIGITS_ARE_LOST)

    def _neither_number_nor_text(self, cell_type: pa.DataType, column: int) -> InputError:
        field_names = [field.name for field in cell_type] if pa.types.is_struct(cell_type) else []
        if field_names == ["type", "size", "indices", "values"]:
            template = (
                '{table}, column "{column}": these are vectors of Spark ML. Save each as a list, with '
                "pyspark.ml.functions.vector_to_array, or leave the column out with {drop}."
            )
        else:
            template = (
                '{table}, column "{column}": {type} is neither number nor text. '
                "Give each value a column of its own, or leave this one out with {drop}."
            )
        name = self.title(column)
        return InputError.of(
            "nested_cells", template, table=self.name, column=name, type=str(cell_type), drop=Option("drop", name)
        )


def unpacked_name(file: Path) -> Path:
    """Return a file's path without the extension of any compression."""
    return file.with_suffix("") if file.suffix.lower() in _PACKED_SUFFIXES else file


def table_name_of(file: Path) -> str:
    """Return the name that a model knows a file's table by, which holds in any folder and format."""
    return unpacked_name(file).stem


def matching(cells: Cells, pattern: str) -> BoolArray:
    """Return which cells, of which none may be null, contain a match of the regular expression."""
    return pc.match_substring_regex(cells, pattern).to_numpy(zero_copy_only=False)


def is_among(cells: Cells, words: Sequence[str]) -> BoolArray:
    """Return which cells are one of the words."""
    return pc.is_in(cells, pa.array(words)).to_numpy(zero_copy_only=False)


def first_true(flags: Cells) -> int | None:
    """Return the position of the first true flag, or None."""
    position = pc.index(flags, True).as_py()
    return None if position < 0 else position


def within_limit(name: str, batches: Iterable[pa.RecordBatch]) -> list[pa.RecordBatch]:
    """Return all of the batches, or raise as soon as they have unpacked to more than one table may hold."""
    kept = []
    size = 0
    for batch in batches:
        size += batch.nbytes
        refuse_size(name, size)
        kept.append(batch)
    return kept


def refuse_size(name: str, size: int) -> None:
    """Raise if `size` bytes are more than one table may hold."""
    if size > MAX_BYTES:
        template = "{table} holds more than {limit} GiB, the limit for one table."
        raise InputError.of("too_large", template, table=name, limit=MAX_BYTES // 2**30)


def require_file(path: Path) -> None:
    """Raise unless the path is a regular file within the limit for one table."""
    if not path.exists():
        raise InputError.of("no_such_file", "{path}: no such file.", path=str(path))
    if not path.is_file():
        raise InputError.of("no_such_file", "{path}: not a regular file.", path=str(path))
    refuse_size(str(path), path.stat().st_size)
