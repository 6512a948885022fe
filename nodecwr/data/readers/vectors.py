"""Columns with a list in each cell: Parquet's lists, arrays in a frame, or text such as [0.1, -2.4]."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nodecwr.core.types import FloatArray
from nodecwr.data.readers.numbers import MISSING
from nodecwr.data.readers.table import Table, matching, quoted, refuse_size
from nodecwr.errors import InputError

MAX_LENGTH = 16_384
_NUMBER = r"([-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf(inity)?)|nan|null|none)"
_ITEMS = rf"\s*{_NUMBER}((\s*[,;|]\s*|\s+){_NUMBER})+\s*"
_DECIMAL = r"[-+]?\d*\.\d+(e[-+]?\d+)?"
# Without brackets only decimals count, since 1,5 and 1 200 are numbers and 555 0100 is neither.
_BARE = rf"({_NUMBER}([,;|] ?| ))*{_DECIMAL}(([,;|] ?| ){_NUMBER})*([,;|] ?| ){_DECIMAL}(([,;|] ?| ){_NUMBER})*"
_VECTOR = rf"(?i)^\s*(\[{_ITEMS}\]|\({_ITEMS}\)|\{{{_ITEMS}\}}|{_BARE})\s*$"
_BLANK = (*MISSING, "[]", "()", "{}")
_GLANCE = 1_000  # cells


class BrokenVectors(InputError):
    """Most cells of a column are vectors of one length, but not all."""


def read_vectors(table: Table, at: int, cells: pa.ChunkedArray, required: bool) -> FloatArray | None:
    """(rows, length), with NaN for blanks. None if the column holds something else and vectors are not `required`."""
    lists = cells if _is_list(cells) else _split(table, at, cells, required)
    if lists is None or not (_holds_numbers(lists) or required):
        return None
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    length = int(np.bincount(lengths[lengths > 0], minlength=1).argmax())
    if length > MAX_LENGTH:
        raise table.error(lengths.argmax(), at, f"a vector of {length:,} numbers; the limit is {MAX_LENGTH:,}.")
    refuse_size(table.name, 4 * length * len(lengths))
    try:
        values = pc.list_flatten(lists).cast(pa.float32(), safe=False).to_numpy()
    except pa.ArrowException:
        raise table.error(lengths.argmax(), at, "in the fit, this column held vectors of numbers.") from None
    if (odd := (lengths != length) & (lengths > 0)).any():
        if not required and (values % 1 == 0).all():  # lists of ids
            return None
        problem = f"a vector of {lengths[odd][0]:,} numbers, where most have {length:,}"
        raise BrokenVectors(table.error(odd.argmax(), at, f"{problem}."))
    vectors = np.full((len(lengths), length), np.nan, np.float32)
    vectors[lengths > 0] = values.reshape(-1, length or 1)[:, :length]
    if (infinite := np.isinf(vectors).any(axis=1)).any():
        raise BrokenVectors(table.error(infinite.argmax(), at, "the vector holds an infinite value."))
    return vectors


def lists_as_text(cells: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """Lists that are no vectors, such as tags or ids, become words."""
    if not _is_list(cells) or pa.types.is_nested(cells.type.value_type):
        return None
    return pc.binary_join(cells.cast(pa.list_(pa.string())), " ")


def _is_list(cells: pa.ChunkedArray) -> bool:
    return isinstance(cells.type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _holds_numbers(lists: pa.ChunkedArray) -> bool:
    return pa.types.is_primitive(lists.type.value_type)


def _split(table: Table, at: int, cells: pa.ChunkedArray, required: bool) -> pa.ChunkedArray | None:
    """Text as lists of numbers, if its first cells are such. Odd ones out among decimals are an error."""
    if not (required or cells.type in (pa.string(), pa.large_string())):
        return None
    text = table.text(cells, at)
    if not (required or matching(text.filter(pc.not_equal(text, ""))[:_GLANCE], _VECTOR).any()):
        return None
    text = pc.utf8_lower(pc.utf8_trim_whitespace(text.fill_null("")))
    filled, sound = ~pc.is_in(text, pa.array(_BLANK)).to_numpy(), matching(text, _VECTOR)
    if (broken := filled & ~sound).any():
        if not required and (sound.sum() < 0.9 * filled.sum() or not matching(text.filter(sound), r"\.\d").any()):
            return None
        raise BrokenVectors(table.error(broken.argmax(), at, f"{quoted(text[broken.argmax()])} is not a vector."))
    for sign, plain in (",", " "), (";", " "), ("|", " "), ("null", "nan"), ("none", "nan"):
        text = pc.replace_substring(text, sign, plain)
    items = pc.ascii_split_whitespace(pc.if_else(filled, pc.ascii_trim(text, "[](){} \t\r\n"), None))
    return items.cast(pa.list_(pa.float32()))
