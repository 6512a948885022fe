"""This module reads the sheets of an Excel workbook as tables."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from datetime import date, timedelta
from itertools import product
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import pyarrow as pa
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from nodecwr.data.readers.numbers import decimal_mark
from nodecwr.data.readers.options import TableOptions
from nodecwr.data.readers.sniffing import IsHeader, title_length
from nodecwr.data.readers.table import Table, require_file
from nodecwr.data.schema import DecimalMark, ReadingRules
from nodecwr.errors import InputError

# These were set by judgement. Each cell becomes a Python object, so a larger sheet would exhaust the memory.
MAX_UNPACKED = 2**30  # bytes
MAX_CELLS = 20_000_000  # of one sheet
_SAMPLED_ROWS = 200
_LARGEST_EXACT = 1e15  # a spreadsheet keeps 15 digits

Grid = list[list[Any]]


def sheet_names(path: Path) -> tuple[list[str], list[str]]:
    """Return the names of the visible worksheets, and those of the hidden ones."""
    with _opened(path) as book:
        sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    visible = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    return visible, [sheet.name for sheet in sheets if sheet.name not in visible]


def holds_a_table(path: Path, sheet: str) -> bool:
    """Return whether a sheet holds more than nothing, or one column of notes."""
    with _opened(path) as book:
        return book.get_sheet_by_name(sheet, load_merged_cells=False).width > 1


class SheetTable(Table):
    """A sheet's cells have their stored values, not their displayed ones. A merged cell fills all that it covers."""

    def __init__(self, path: Path, sheet: str, rules: ReadingRules, options: TableOptions, is_header: IsHeader) -> None:
        name = f'{path}, sheet "{sheet}"'
        self._rules = rules
        self._written_mark: DecimalMark = options.decimal or "."
        with _opened(path) as book:
            area = book.get_sheet_by_name(sheet, load_merged_cells=True)
        if area.height * area.width > MAX_CELLS:
            template = "{table} spans {count:,} cells; the limit is {limit:,}."
            raise InputError.of("too_large", template, table=name, count=area.height * area.width, limit=MAX_CELLS)
        grid: Grid = area.to_python(preserve_errors=True)
        filled_rows = [row for row, cells in enumerate(grid) if any(map(_cell_text, cells))]
        if not (filled_rows and area.start):
            raise InputError.of("empty_table", "{path} is empty.", path=name)
        filled_columns = [column for column in range(area.width) if any(_cell_text(cells[column]) for cells in grid)]
        self._first_row_number = area.start[0] + 1

        head = [[_cell_text(grid[row][column]) for column in filled_columns] for row in filled_rows[:_SAMPLED_ROWS]]
        top = title_length(head, len(filled_columns), has_header=True)
        self.has_header = is_header(head[top:])
        if not self.has_header:
            top = 0
        self._body_rows = filled_rows[top + 1 :] if self.has_header else filled_rows
        _fill_merged_cells(grid, area, below_row=filled_rows[top] if self.has_header else -1)

        names: list[str] = []
        self._columns = []
        for column, title in zip(filled_columns, head[top], strict=True):
            cells = [grid[row][column] for row in self._body_rows]
            if title or any(cell != "" for cell in cells):  # a title may have reached into an unused column
                names.append(title if self.has_header else str(len(names)))
                self._columns.append(self._as_arrow(cells))
        super().__init__(name, names)
        if top > 0:
            template = "{table}: the table starts on row {row}, below a title"
            self.note("title_skipped", template, table=name, row=self._first_row_number + filled_rows[top])
        self.decimal = decimal_mark(self._sampled_text()) or self.decimal

    def read(self, numeric: Collection[int] = ()) -> list[pa.ChunkedArray]:
        """Return every column, as numbers if it holds nothing else, and otherwise as text."""
        return [pa.chunked_array([column]) for column in self._columns]

    def place(self, row: int) -> str:
        """Return the row's number as the spreadsheet shows it."""
        return f"row {self._first_row_number + self._body_rows[row]}"

    def _as_arrow(self, cells: Sequence[Any]) -> pa.Array:
        """Return a column of numbers as numbers, and any other as the text that saving it as CSV would give."""
        numbers = [cell for cell in cells if type(cell) in (float, int)]
        has_fractions = any(number % 1 for number in numbers)
        holds_only_numbers = bool(numbers) and len(numbers) + cells.count("") == len(cells)
        if holds_only_numbers and max(map(abs, numbers)) < _LARGEST_EXACT:
            floats = pa.array([None if cell == "" else cell for cell in cells], pa.float64())
            return floats if has_fractions else floats.cast(pa.int64())
        if has_fractions:
            self.decimal = self._written_mark
        if not self._rules.converts_durations:
            cells = [cell.total_seconds() if isinstance(cell, timedelta) else cell for cell in cells]
        return pa.array([_cell_text(cell, self._written_mark) for cell in cells], pa.string())

    def _sampled_text(self) -> Iterator[str]:
        for column in self._columns:
            if column.type == pa.string():
                yield from column[:_SAMPLED_ROWS].to_pylist()


def _cell_text(cell: Any, decimal: DecimalMark = ".") -> str:
    if isinstance(cell, str):
        return cell.strip()
    if isinstance(cell, float):
        text = repr(cell).removesuffix(".0") if abs(cell) < _LARGEST_EXACT else f"{cell:.14e}"
        return text.replace(".", decimal)
    if isinstance(cell, CellError):
        return cell.value
    if isinstance(cell, date):
        return cell.isoformat()
    return str(cell)


def _fill_merged_cells(grid: Grid, area: CalamineSheet, below_row: int) -> None:
    top, left = area.start or (0, 0)
    for (first_row, first_column), (last_row, last_column) in area.merged_cell_ranges:
        rows = range(first_row - top, min(last_row - top + 1, area.height))
        columns = range(first_column - left, min(last_column - left + 1, area.width))
        if rows.start > below_row and columns.start >= 0:
            for row, column in product(rows, columns):
                grid[row][column] = grid[rows.start][columns.start]


@contextmanager
def _opened(path: Path) -> Iterator[CalamineWorkbook]:
    require_file(path)
    try:
        with ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED:
                template = "{path} unpacks to more than 1 GiB, the limit for a workbook. Save it as CSV."
                raise InputError.of("too_large", template, path=str(path))
        with CalamineWorkbook.from_path(path) as book:
            yield book
    except (OSError, BadZipFile, CalamineError) as error:
        template = "{path} cannot be read as a workbook: {cause}."
        raise InputError.of("unreadable_file", template, path=str(path), cause=str(error)) from None
