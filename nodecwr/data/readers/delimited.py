"""This module reads CSV, TSV and their kin. The first lines show the layout, and Arrow reads the rest."""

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
from nodecwr.data.readers.sniffing import (
    PADDING,
    IsHeader,
    RawRecord,
    find_separator,
    records,
    title_length,
    usual_width,
)
from nodecwr.data.readers.table import Table, within_limit
from nodecwr.errors import InputError
from nodecwr.findings import Option

# These were set by judgement. Arrow needs blocks larger than any line, and a larger sample takes longer to parse.
MAX_LINE = 2**22  # bytes
_SAMPLED_ROWS = 200
_SAMPLED_CHARACTERS = 2**18
_MIN_SAMPLED_LINES = 20
_PADDED_BATCH_ROWS = 2_000

# No encoding helps with a file that starts so, and the message says what it is.
_BINARY_SIGNATURES = {
    b"PAR1": "Parquet. End its name in .parquet",
    b"ARROW1": "a Feather (Arrow) file. End its name in .feather",
    b"PK\x03\x04": "a zip archive or a workbook. Unpack it, or save it as .xlsx or CSV",
    b"\xd0\xcf\x11\xe0": "an old or encrypted Excel workbook. Save it as .xlsx without a password, or as CSV",
    b"\x1f\x8b": "packed with gzip. End its name in .gz",
    b"SQLite format": "an SQLite database. Export its tables as CSV or Parquet",
    b"\x93NUMPY": "one NumPy array. Save the graph's arrays together with numpy.savez",
    b"\x80\x04": "a pickle, which is never opened. Save it as CSV or Parquet",
    b"\x80\x05": "a pickle, which is never opened. Save it as CSV or Parquet",
}


class RaggedRows(InputError):
    """A row has more or fewer cells than the others."""


class DelimitedTable(Table):
    """A text file with a separator between its cells, and maybe a title and a header above them."""

    def __init__(self, path: Path, options: TableOptions, is_header: IsHeader) -> None:
        self._path = path
        self._encoding = options.encoding or "utf-8"
        lines = self._first_lines()
        self._separator = find_separator(lines)
        head = list(islice(records(lines, self._separator), _SAMPLED_ROWS))
        if not head:
            raise InputError.of("empty_table", "{path} is empty.", path=str(path))
        self._width, _ = usual_width([record.cells for record in head])

        top, self.has_header = self._find_top(head, is_header)
        names = head[top].cells if self.has_header else self._column_numbers
        super().__init__(str(path), names)
        if top > 0:
            template = "{file}: the table starts on line {line}, below a title"
            self.note("title_skipped", template, file=path.name, line=head[top].line)

        body = head[top + 1 :] if self.has_header else head[top:]
        self._refuse_ragged(body[:-1])  # the sample may have cut the last one short
        self._first_body_line = body[0].line if body else None
        self._sample = [record.cells for record in body if len(record.cells) == self._width]
        self.decimal = decimal_mark(cell for row in self._sample for cell in row)
        self._has_decimal_points = (options.decimal or self.decimal) == "."

    def read(self, numeric: Collection[int] = ()) -> list[pa.ChunkedArray]:
        """Return every column as text, but for those in `numeric` that Arrow can parse as fractions."""
        # Text takes several times the memory of floats.
        float_columns = {column for column in numeric if self._starts_as_fractions(column)}
        try:
            columns = self._read_body(float_columns).columns
        except pa.ArrowInvalid as error:
            if float_columns:  # a later cell is no plain number
                return self.read()
            self._check_syntax()
            template = "{path} cannot be read as a table: {cause}"
            raise InputError.of("unreadable_file", template, path=self.name, cause=str(error)) from None
        text_columns = [cells for cells in columns if cells.type == pa.string()]
        if any(pc.any(pc.match_substring(cells, "\n")).as_py() for cells in text_columns):
            self._check_syntax()  # a stray quote swallows the rows below it
        return columns

    def place(self, row: int) -> str:
        """Return the line on which a row starts."""
        record = next(islice(self._body_records(), row, None))
        return f"line {record.line}"

    @property
    def _column_numbers(self) -> list[str]:
        return [str(column) for column in range(self._width)]

    def _find_top(self, head: list[RawRecord], is_header: IsHeader) -> tuple[int, bool]:
        """Return the position in `head` of the first row below any title, and whether it is a header."""
        rows = [record.cells for record in head]
        is_spaced = self._separator in (" ", PADDING)
        top = title_length(rows, self._width, has_header=True, is_spaced=is_spaced)
        if len(rows[top]) == self._width - 1 and not any(row[-1] for row in rows[top + 1 :]):
            rows[top].append("")  # every row but the header ends with a separator
        self._refuse_ragged([head[top]])
        if is_header([row for row in rows[top:] if len(row) == self._width]):
            return top, True
        top = title_length(rows, self._width, has_header=False, is_spaced=is_spaced)
        self._refuse_ragged([head[top]])
        return top, False

    def _starts_as_fractions(self, column: int) -> bool:
        if not self._has_decimal_points:
            return False
        cells = [row[column] for row in self._sample if row[column] not in MISSING]
        return any("." in cell for cell in cells) and all(map(is_number, cells))

    def _read_body(self, float_columns: Collection[int]) -> pa.Table:
        types = [pa.float64() if column in float_columns else pa.string() for column in range(self._width)]
        schema = pa.schema(zip(self._column_numbers, types, strict=True))
        if self._first_body_line is None:
            return schema.empty_table()
        batches = self._padded_batches() if self._separator == PADDING else self._arrow_batches(schema)
        return pa.Table.from_batches(within_limit(self.name, batches))

    def _padded_batches(self) -> Iterator[pa.RecordBatch]:
        """Yield the rows from Python's slower parser, since Arrow would take each space for a separator."""
        body = self._body_records(strict=True)
        while batch := list(islice(body, _PADDED_BATCH_ROWS)):
            self._refuse_ragged(batch)
            columns = zip(*(record.cells for record in batch), strict=True)
            yield pa.record_batch([pa.array(cells) for cells in columns], names=self._column_numbers)

    def _arrow_batches(self, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        assert self._first_body_line
        read_options = pyarrow.csv.ReadOptions(
            column_names=schema.names,
            skip_rows=self._first_body_line - 1,
            encoding=self._encoding,
            block_size=2 * MAX_LINE,
        )
        with _reading(self._path, self._encoding), _lending() as lend:
            # Nothing here may keep the reader or its options, or `_lending` would wait for them in vain.
            for batch in pyarrow.csv.open_csv(
                pa.input_stream(self._path),
                read_options,
                pyarrow.csv.ParseOptions(
                    delimiter=self._separator, newlines_in_values=True, invalid_row_handler=lend(self._skip_if_empty)
                ),
                pyarrow.csv.ConvertOptions(column_types=schema, null_values=[""]),
            ):
                yield _without_padding_or_empty_rows(batch)

    def _skip_if_empty(self, row: pyarrow.csv.InvalidRow) -> str:
        return "error" if any(records([row.text], self._separator)) else "skip"

    def _first_lines(self) -> list[str]:
        lines: list[str] = []
        characters = 0
        for line in self._lines():
            lines.append(line)
            characters += len(line)
            has_enough = characters > _SAMPLED_CHARACTERS and len(lines) > _MIN_SAMPLED_LINES
            if has_enough or characters > 4 * MAX_LINE:
                break
        return lines

    def _lines(self) -> Iterator[str]:
        with open_text(self._path, self._encoding) as text:
            for number, line in enumerate(iter(lambda: text.readline(MAX_LINE), ""), start=1):
                if len(line) == MAX_LINE:
                    template = "{path}, line {line}: a line may hold at most {limit} MiB."
                    raise InputError.of("too_large", template, path=str(self._path), line=number, limit=MAX_LINE >> 20)
                if "\0" in line:  # UTF-16 without a byte-order mark decodes as UTF-8, with these in it
                    raise UnicodeError
                yield line

    def _body_records(self, strict: bool = False) -> Iterator[RawRecord]:
        assert self._first_body_line
        lines = islice(self._lines(), self._first_body_line - 1, None)
        return records(lines, self._separator, self._first_body_line, strict_in=self.name if strict else None)

    def _check_syntax(self) -> None:
        """Parse the whole file in Python, which can name the line that is wrong."""
        self._refuse_ragged(self._body_records(strict=True))

    def _refuse_ragged(self, rows: Iterable[RawRecord]) -> None:
        for line, cells in rows:
            if len(cells) != self._width:
                raise RaggedRows.of(
                    "ragged_rows",
                    "{path}, line {line}: other rows have {width} cells, but this has {count}. "
                    "Look for a missing or extra {separator!r}, or missing quotes.",
                    path=str(self._path),
                    line=line,
                    width=self._width,
                    count=len(cells),
                    separator=self._separator[0],
                )


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[TextIO]:
    """Open a file as text, unpacking it if its name says so. A failure to read it becomes an `InputError`."""
    with _reading(path, encoding):
        codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
        with io.TextIOWrapper(pa.input_stream(path), codec, newline="") as text:
            yield text


@contextmanager
def _reading(path: Path, encoding: str) -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        raise _not_text(path, encoding) from None
    except LookupError:
        template = "{option}: there is no such text encoding."
        raise InputError.of("unknown_name", template, option=Option("encoding", encoding)) from None
    except OSError as error:
        template = "{path} cannot be read: {cause}"
        raise InputError.of("unreadable_file", template, path=str(path), cause=str(error)) from None


def _not_text(path: Path, encoding: str) -> InputError:
    with path.open("rb") as file:
        start = file.read(16)
    for signature, description in _BINARY_SIGNATURES.items():
        if start.startswith(signature) and path.suffix != ".gz":
            template = "{path} is not text, but {description}."
            return InputError.of("wrong_format", template, path=str(path), description=description)
    return InputError.of(
        "wrong_encoding",
        "{path} is not {encoding} text. Save it as UTF-8 CSV or as Parquet, "
        "or name its encoding, such as {windows} or {wide}.",
        path=str(path),
        encoding=encoding,
        windows=Option("encoding", "cp1252"),
        wide=Option("encoding", "utf-16"),
    )


@contextmanager
def _lending() -> Iterator[Callable[[Callable], Callable]]:
    """Yield a function that lends a callback to Arrow, and afterwards wait until its threads have dropped them all.

    A callback that a thread drops while Python exits aborts the process.
    """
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


def _without_padding_or_empty_rows(batch: pa.RecordBatch) -> pa.RecordBatch:
    columns = [pc.utf8_trim_whitespace(cells) if cells.type == pa.string() else cells for cells in batch]
    batch = pa.RecordBatch.from_arrays(columns, schema=batch.schema)
    if pc.all(_is_filled(columns[0])).as_py():
        return batch
    return batch.filter(reduce(pc.or_, map(_is_filled, columns)))


def _is_filled(cells: pa.Array) -> pa.Array:
    return pc.not_equal(cells, "") if cells.type == pa.string() else cells.is_valid()
