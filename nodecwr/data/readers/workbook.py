"""The sheets of an Excel workbook, as tables."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from datetime import date, timedelta
from itertools import product
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import pyarrow as pa
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError, SheetTypeEnum

from nodecwr.data.readers.numbers import decimal_mark
from nodecwr.data.readers.options import TableOptions
from nodecwr.data.readers.sniffing import IsHeader, title_length
from nodecwr.data.readers.sources import require_file
from nodecwr.data.readers.table import Table
from nodecwr.errors import InputError

MAX_UNPACKED = 2**30  # bytes
MAX_CELLS = 20_000_000  # of one sheet
_HEAD_ROWS = 200
_EXACT = 1e15  # a spreadsheet keeps 15 digits


def sheet_names(path: Path) -> list[str]:
    with _opened(path) as book:
        return [sheet.name for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]


def holds_a_table(path: Path, sheet: str) -> bool:
    """Rather than nothing, or one column of notes."""
    with _opened(path) as book:
        return book.get_sheet_by_name(sheet, load_merged_cells=False).width > 1


class Sheet(Table):
    """Cells have their stored values, not their displayed ones. A merged cell fills each place that it covers."""

    def __init__(self, path: Path, sheet: str, options: TableOptions, is_header: IsHeader) -> None:
        name = f'{path}, sheet "{sheet}"'
        with _opened(path) as book:
            area = book.get_sheet_by_name(sheet, load_merged_cells=True)
        if area.height * area.width > MAX_CELLS:
            raise InputError(f"{name} spans {area.height * area.width:,} cells; the limit is {MAX_CELLS:,}.")
        grid: list[list[Any]] = area.to_python(preserve_errors=True)
        filled = [at for at, row in enumerate(grid) if any(map(_text, row))]
        if not (filled and area.start):
            raise InputError(f"{name} is empty.")
        used = [at for at in range(area.width) if any(_text(row[at]) for row in grid)]
        head = [[_text(grid[row][at]) for at in used] for row in filled[:_HEAD_ROWS]]
        top = title_length(head, len(used), headed=True)
        self.has_header = is_header(head[top:])
        top *= self.has_header
        body, self._first_row = filled[top + self.has_header :], area.start[0] + 1
        _fill_merged(grid, area, below=filled[top] if self.has_header else -1)
        # A title may have reached into columns that the table does not use.
        titles = zip(used, head[top], strict=True)
        kept = {at: title for at, title in titles if title or any(grid[row][at] != "" for row in body)}
        super().__init__(name, list(kept.values()) if self.has_header else list(map(str, range(len(kept)))))
        if top:
            self.notes.append(f"{name}: the table starts on row {self._first_row + filled[top]}, below a title")
        self._rows, self._mark = body, options.decimal or "."
        self._columns = [self._column([grid[row][at] for row in body]) for at in kept]
        text = (column[:_HEAD_ROWS].to_pylist() for column in self._columns if column.type == pa.string())
        self.decimal = decimal_mark(cell for cells in text for cell in cells) or self.decimal

    def read(self, numeric: Collection[int] = ()) -> list[pa.ChunkedArray]:
        return [pa.chunked_array([column]) for column in self._columns]

    def place(self, row: int) -> str:
        return f"row {self._first_row + self._rows[row]}"

    def _column(self, cells: Sequence[Any]) -> pa.Array:
        """Numbers stay numbers. Any other column is text, as the sheet saved as CSV would have it."""
        numbers = [cell for cell in cells if type(cell) in (float, int)]
        if numbers and len(numbers) + cells.count("") == len(cells) and max(map(abs, numbers)) < _EXACT:
            kind = pa.float64() if any(number % 1 for number in numbers) else pa.int64()
            return pa.array([None if cell == "" else cell for cell in cells], pa.float64()).cast(kind)
        if any(number % 1 for number in numbers):
            self.decimal = self._mark
        return pa.array([_text(cell, self._mark) for cell in cells], pa.string())


def _text(cell: Any, mark: str = ".") -> str:
    if isinstance(cell, str):
        return cell.strip()
    if isinstance(cell, timedelta):
        cell = cell.total_seconds()
    if isinstance(cell, float):
        return (repr(cell).removesuffix(".0") if abs(cell) < _EXACT else f"{cell:.14e}").replace(".", mark)
    return cell.value if isinstance(cell, CellError) else cell.isoformat() if isinstance(cell, date) else str(cell)


def _fill_merged(grid: list[list[Any]], area: CalamineSheet, below: int) -> None:
    top, left = area.start or (0, 0)
    for (first_row, first_column), (last_row, last_column) in area.merged_cell_ranges:
        rows = range(first_row - top, min(last_row - top + 1, area.height))
        columns = range(first_column - left, min(last_column - left + 1, area.width))
        if rows.start > below and columns.start >= 0:
            for row, column in product(rows, columns):
                grid[row][column] = grid[rows.start][columns.start]


@contextmanager
def _opened(path: Path) -> Iterator[CalamineWorkbook]:
    require_file(path)
    try:
        with ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED:
                raise InputError(f"{path} unpacks to more than 1 GiB, the limit for a workbook. Save it as CSV.")
        with CalamineWorkbook.from_path(path) as book:
            yield book
    except (OSError, BadZipFile, CalamineError) as error:
        raise InputError(f"{path} cannot be read as a workbook: {error}.") from None
