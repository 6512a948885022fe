"""This module writes files so that a reader finds the old content or the new, and never half of either."""

import secrets
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nodecwr.errors import InputError

PARQUET_SUFFIXES = (".parquet", ".pq")

# This many rows are held as text at once. More would take memory, and fewer would take more calls. Set by judgement.
_CHUNK_ROWS = 100_000
# A spreadsheet runs a cell that starts like this as a formula, unless it is only a number with a sign.
_FORMULA_START = r"^(\s*[=+\-@]|[\t\r])"
_SIGNED_NUMBER = r"^[+-]\d+(\.\d+)?([eE][+-]?\d+)?$"
_NEEDS_QUOTES = r'[",\r\n]'


def temporary_sibling(path: Path) -> Path:
    """Return a hidden, unused path beside `path` with the same suffix, from which a rename is atomic."""
    return path.with_name(f".{secrets.token_hex(4)}.{path.name}")


@contextmanager
def writing(path: str | Path) -> Iterator[None]:
    """Turn the system's refusal to write into an `InputError` that names `path`."""
    try:
        yield
    except OSError as error:
        raise _cannot_write(path, reason=error.strerror or str(error)) from error


@contextmanager
def atomic_write(path: str | Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` if the block ends well and is removed if not."""
    path = Path(path)
    if path.is_dir():
        raise _cannot_write(path, reason="it is a folder")
    draft = temporary_sibling(path)
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def _cannot_write(path: str | Path, reason: str) -> InputError:
    return InputError.of("cannot_write", "Cannot write {path}: {reason}.", path=str(path), reason=reason)


def write_table(frame: pd.DataFrame, path: Path) -> None:
    """Write `frame` atomically: as Parquet, which keeps every cell exact, if the suffix says so, and else as CSV."""
    if path.suffix.lower() in PARQUET_SUFFIXES:
        with atomic_write(path) as draft:
            frame.to_parquet(draft, index=False)
    else:
        write_csv(frame, path)


def write_csv(frame: pd.DataFrame, path: str | Path) -> None:
    """Write `frame` atomically as CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe.

    The cells are spelled as pandas spells them, but by Arrow's string functions. For a million rows of predictions,
    `DataFrame.to_csv` took 2.4 s of CPU time and this 0.9 s. Arrow's own CSV writer is quicker still, but it would
    change the file: it quotes all text, and writes True as true and 1.0 as 1.
    """
    with atomic_write(path) as draft, draft.open("wb") as file, ThreadPoolExecutor(pa.cpu_count()) as pool:
        header = [_format_column(pd.Series([name])) for name in frame.columns]
        file.write(_join_into_lines(header))
        for start in range(0, len(frame), _CHUNK_ROWS):
            chunk = frame.iloc[start : start + _CHUNK_ROWS]
            columns = [column for _, column in chunk.items()]
            file.write(_join_into_lines(list(pool.map(_format_column, columns))))


def _format_column(column: pd.Series) -> pa.Array:
    """Return the text of each cell, or null where it is missing."""
    if pd.api.types.is_bool_dtype(column):
        return pc.if_else(pa.array(column), "True", "False")
    if pd.api.types.is_numeric_dtype(column):
        return _format_numbers(column)
    return _format_text(column)


def _format_numbers(column: pd.Series) -> pa.Array:
    text = pa.array(column).cast(pa.string())
    has_whole_floats = pd.api.types.is_float_dtype(column) and (column.round() == column).any()
    if not has_whole_floats:
        return text
    looks_like_integer = pc.utf8_is_digit(pc.utf8_ltrim(text, "-"))
    return pc.if_else(looks_like_integer, _concatenate(text, ".0"), text)


def _format_text(column: pd.Series) -> pa.Array:
    # Going through a table gives a chunked array whether or not pandas holds the column in chunks.
    strings = pa.table({"text": column.astype("str")})["text"].cast(pa.string()).combine_chunks()
    # Most columns repeat a few values, so each distinct one is checked only once.
    encoded = strings.dictionary_encode()
    distinct = _defuse_formulas(encoded.dictionary)
    quoted = _concatenate('"', pc.replace_substring(distinct, '"', '""'), '"')
    escaped = pc.if_else(pc.match_substring_regex(distinct, _NEEDS_QUOTES), quoted, distinct)
    return escaped.take(encoded.indices)


def _defuse_formulas(text: pa.Array) -> pa.Array:
    starts_like_formula = pc.match_substring_regex(text, _FORMULA_START)
    if not pc.any(starts_like_formula).as_py():
        return text
    is_formula = pc.and_not(starts_like_formula, pc.match_substring_regex(text, _SIGNED_NUMBER))
    return pc.if_else(is_formula, _concatenate("'", text), text)


def _concatenate(*parts: pa.Array | str) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "")  # The last argument is the separator.


def _join_into_lines(columns: list[pa.Array]) -> pa.Buffer:
    """Return the bytes of the rows, each ended by CRLF."""
    rows = pc.binary_join_element_wise(*columns, ",", null_handling="replace") if columns else pa.array([""])
    rows = pc.if_else(pc.equal(rows, ""), '""', rows)  # Readers would skip a blank line.
    rows = pa.concat_arrays([rows, pa.array([""])])  # This puts a line break after the last row too.
    as_one_list = pa.ListArray.from_arrays([0, len(rows)], rows)
    return pc.binary_join(as_one_list, "\r\n")[0].as_buffer()
