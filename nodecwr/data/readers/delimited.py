"""CSV, TSV and their kin. The first lines show the separator, title and header; Arrow reads the rest."""

import codecs
import io
import weakref
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import reduce
from itertools import islice
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import TextIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from nodecwr.data.readers.numbers import MISSING, decimal_mark, is_number
from nodecwr.data.readers.options import TableOptions
from nodecwr.data.readers.sniffing import PADDING, IsHeader, Record, find_separator, records, title_length, usual_width
from nodecwr.data.readers.table import Table, within_limit
from nodecwr.errors import InputError

MAX_LINE = 2**22  # bytes
_HEAD_ROWS, _HEAD_CHARACTERS = 200, 2**18


class RaggedRows(InputError):
    pass


class Delimited(Table):
    def __init__(self, path: Path, options: TableOptions, is_header: IsHeader) -> None:
        self._path, self._encoding = path, options.encoding or "utf-8"
        lines = self._first_lines()
        self._separator = find_separator(lines)
        head = list(islice(records(lines, self._separator), _HEAD_ROWS))
        if not head:
            raise InputError(f"{path} is empty.")
        rows = [cells for _, cells in head]
        self._width, spaced = usual_width(rows)[0], self._separator in (" ", PADDING)
        top = title_length(rows, self._width, headed=True, spaced=spaced)
        if len(rows[top]) == self._width - 1 and not any(row[-1] for row in rows[top + 1 :]):
            rows[top].append("")  # every row but the header ends with a separator
        self._refuse_ragged(head[top : top + 1])
        self.has_header = is_header([row for row in rows[top:] if len(row) == self._width])
        if not self.has_header:
            top = title_length(rows, self._width, headed=False, spaced=spaced)
            self._refuse_ragged(head[top : top + 1])
        super().__init__(str(path), rows[top] if self.has_header else list(map(str, range(self._width))))
        if top:
            self.notes.append(f"{path.name}: the table starts on line {head[top][0]}, below a title")
        body = head[top + self.has_header :]
        self._refuse_ragged(body[:-1])  # the last may have been cut short
        self._first_line = body[0][0] if body else None
        self._sample = [cells for _, cells in body if len(cells) == self._width]
        self.decimal = decimal_mark(cell for row in self._sample for cell in row)
        self._points = (options.decimal or self.decimal) == "."

    def read(self, numeric: Collection[int] = ()) -> list[pa.ChunkedArray]:
        # Text takes several times the memory of floats, so Arrow parses the columns that start as fractions.
        floats = {column for column in numeric if self._points and self._starts_as_fractions(column)}
        try:
            columns = self._read(floats).columns
        except pa.ArrowInvalid as error:
            if floats:
                return self.read()
            self._check_syntax()
            raise InputError(f"{self.name} cannot be read as a table: {error}") from None
        text = (column for column in columns if column.type == pa.string())
        if any(pc.any(pc.match_substring(column, "\n")).as_py() for column in text):
            self._check_syntax()  # a stray quote swallows the rows below it
        return columns

    def place(self, row: int) -> str:
        return f"line {next(islice(self._body(), row, None))[0]}"

    def _starts_as_fractions(self, column: int) -> bool:
        cells = [row[column] for row in self._sample if row[column] not in MISSING]
        return any("." in cell for cell in cells) and all(map(is_number, cells))

    def _read(self, floats: Collection[int]) -> pa.Table:
        schema = pa.schema({str(at): pa.float64() if at in floats else pa.string() for at in range(self._width)})
        if self._first_line is None:
            return schema.empty_table()
        batches = self._padded_batches() if self._separator == PADDING else self._batches(schema)
        return pa.Table.from_batches(within_limit(self.name, batches))

    def _padded_batches(self) -> Iterator[pa.RecordBatch]:
        """Arrow takes each space for a separator, so these rows come from the slower parser."""
        body = self._body(strict=True)
        while found := list(islice(body, _HEAD_ROWS * 10)):
            self._refuse_ragged(found)
            columns = [pa.array(cells) for cells in zip(*(cells for _, cells in found), strict=True)]
            yield pa.record_batch(columns, names=list(map(str, range(self._width))))

    def _batches(self, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        assert self._first_line
        with _reading(self._path, self._encoding), _lending() as lend:
            for batch in pyarrow.csv.open_csv(
                pa.input_stream(self._path),
                pyarrow.csv.ReadOptions(
                    column_names=schema.names,
                    skip_rows=self._first_line - 1,
                    encoding=self._encoding,
                    block_size=2 * MAX_LINE,
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self._separator,
                    newlines_in_values=True,
                    invalid_row_handler=lend(self._skip_if_empty),
                ),
                pyarrow.csv.ConvertOptions(column_types=schema, null_values=[""]),
            ):
                yield _tidy(batch)

    def _skip_if_empty(self, row: pyarrow.csv.InvalidRow) -> str:
        return "error" if any(records([row.text], self._separator)) else "skip"

    def _first_lines(self) -> list[str]:
        lines: list[str] = []
        size = 0
        for line in self._lines():
            lines.append(line)
            size += len(line)
            if size > (_HEAD_CHARACTERS if len(lines) > 20 else 4 * MAX_LINE):
                break
        return lines

    def _lines(self) -> Iterator[str]:
        with open_text(self._path, self._encoding) as text:
            for number, line in enumerate(iter(lambda: text.readline(MAX_LINE), ""), 1):
                if len(line) == MAX_LINE:
                    raise InputError(f"{self._path}, line {number}: a line may hold at most 4 MiB.")
                if "\0" in line:
                    raise UnicodeError
                yield line

    def _body(self, strict: bool = False) -> Iterator[Record]:
        assert self._first_line
        lines = islice(self._lines(), self._first_line - 1, None)
        return records(lines, self._separator, self._first_line, self.name if strict else None)

    def _check_syntax(self) -> None:
        self._refuse_ragged(self._body(strict=True))

    def _refuse_ragged(self, found: Iterable[Record]) -> None:
        for line, cells in found:
            if len(cells) != self._width:
                raise RaggedRows(
                    f"{self._path}, line {line}: other rows have {self._width} cells, but this has "
                    f"{len(cells)}. Look for a missing or extra {self._separator[0]!r}, or missing quotes."
                )


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[TextIO]:
    """The file as text, unpacked if its name says so."""
    with _reading(path, encoding):
        codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
        with io.TextIOWrapper(pa.input_stream(path), codec, newline="") as text:
            yield text


@contextmanager
def _reading(path: Path, encoding: str) -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        raise InputError(
            f"{path} is not {encoding} text. Save it as UTF-8 CSV or as Parquet, "
            "or name its encoding, such as --encoding cp1252 or --encoding utf-16."
        ) from None
    except LookupError:
        raise InputError(f"--encoding {encoding}: there is no such text encoding.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error}") from None


@contextmanager
def _lending() -> Iterator[Callable[[Callable], Callable]]:
    """Waits for Arrow's threads to drop the callbacks lent to them. One dropped as Python exits aborts the process."""
    loans: list[weakref.ref] = []
    returned = SimpleQueue[weakref.ref]()

    def lend(callback: Callable) -> Callable:
        loans.append(weakref.ref(callback, returned.put))
        return callback

    try:
        yield lend
    finally:
        with suppress(Empty):
            for _ in loans:
                returned.get(timeout=1)


def _tidy(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Without the spaces around cells, and without rows that hold nothing."""
    columns = [pc.utf8_trim_whitespace(cells) if cells.type == pa.string() else cells for cells in batch]
    batch = pa.RecordBatch.from_arrays(columns, schema=batch.schema)
    if pc.all(_filled(columns[0])).as_py():
        return batch
    return batch.filter(reduce(pc.or_, map(_filled, columns)))


def _filled(cells: pa.Array) -> pa.Array:
    return pc.not_equal(cells, "") if cells.type == pa.string() else cells.is_valid()
