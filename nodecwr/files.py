"""Writing files so that a reader finds the old content or the new, never half of either."""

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
_CHUNK_ROWS = 100_000
_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_SIGNED_NUMBER = r"^[+-]\d+(\.\d+)?([eE][+-]?\d+)?$"


def temporary_sibling(path: Path) -> Path:
    """A hidden, unused name beside `path` with the same suffix, from which a rename is atomic."""
    return path.with_name(f".{secrets.token_hex(4)}.{path.name}")


@contextmanager
def writing(path: str | Path) -> Iterator[None]:
    """Turn the system's refusal to write into a message that names `path`."""
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error


@contextmanager
def atomic_write(path: str | Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` if the block ends well and is removed if not."""
    path = Path(path)
    if path.is_dir():
        raise InputError(f"Cannot write {path}: it is a folder.")
    draft = temporary_sibling(path)
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def write_csv(frame: pd.DataFrame, path: str | Path) -> None:
    """Write `frame` atomically. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    with atomic_write(path) as draft, draft.open("wb") as file, ThreadPoolExecutor(pa.cpu_count()) as pool:
        file.write(_lines([_cells(pd.Series([name])) for name in frame.columns]))
        for first in range(0, len(frame), _CHUNK_ROWS):
            columns = (column for _, column in frame.iloc[first : first + _CHUNK_ROWS].items())
            file.write(_lines(list(pool.map(_cells, columns))))


def write_table(frame: pd.DataFrame, path: Path) -> None:
    """Write Parquet, which keeps every cell exact, if the name says so, and otherwise CSV."""
    if path.suffix.lower() not in PARQUET_SUFFIXES:
        return write_csv(frame, path)
    with atomic_write(path) as draft:
        return frame.to_parquet(draft, index=False)


def _defused(text: pa.Array) -> pa.Array:
    formula = pc.match_substring_regex(text, _FORMULA)
    if not pc.any(formula).as_py():
        return text
    risky = pc.and_not(formula, pc.match_substring_regex(text, _SIGNED_NUMBER))
    return pc.if_else(risky, pc.binary_join_element_wise("'", text, ""), text)


def _cells(column: pd.Series) -> pa.Array:
    """As pandas would write them, which is several times slower. Arrow's own writer would quote all text."""
    if pd.api.types.is_bool_dtype(column):
        return pc.if_else(pa.array(column), "True", "False")
    if not pd.api.types.is_numeric_dtype(column):
        encoded = pa.table({"": column.astype("str")})[0].cast(pa.string()).combine_chunks().dictionary_encode()
        text = _defused(encoded.dictionary)
        quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
        return pc.if_else(pc.match_substring_regex(text, r'[",\r\n]'), quoted, text).take(encoded.indices)
    text = pa.array(column).cast(pa.string())
    if not (pd.api.types.is_float_dtype(column) and (column.round() == column).any()):
        return text
    return pc.if_else(pc.utf8_is_digit(pc.utf8_ltrim(text, "-")), pc.binary_join_element_wise(text, ".0", ""), text)


def _lines(columns: list[pa.Array]) -> pa.Buffer:
    rows = pc.binary_join_element_wise(*columns, ",", null_handling="replace") if columns else pa.array([""])
    rows = pa.concat_arrays([pc.if_else(pc.equal(rows, ""), '""', rows), pa.array([""])])
    return pc.binary_join(pa.ListArray.from_arrays([0, len(rows)], rows), "\r\n")[0].as_buffer()
