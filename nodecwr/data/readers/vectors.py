"""This module reads columns with a list in each cell: Parquet's lists, arrays in a frame, or text like [0.1, -2.4]."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nodecwr.core.types import FloatArray
from nodecwr.data.readers.numbers import MISSING, written_with
from nodecwr.data.readers.table import Table, is_among, matching, refuse_size
from nodecwr.errors import InputError
from nodecwr.phrases import quoted

# These were set by judgement.
MAX_LENGTH = 16_384  # well above any embedding's, and low enough that a row of features stays small
_SAMPLED_CELLS = 1_000  # a column with no vector among its first cells is not searched for one
_MIN_SHARE_OF_VECTORS = 0.9  # above it the other cells are broken vectors, and below it the column is text

_NUMBER = r"([-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf(inity)?)|nan|null|none)"
_ITEMS = rf"\s*{_NUMBER}((\s*[,;|]\s*|\s+){_NUMBER})+\s*"
_DECIMAL = r"[-+]?\d*\.\d+(e[-+]?\d+)?"
_GAP = r"([,;|] ?| )"
# Without brackets only decimals count, since 1,5 and 1 200 are numbers and 555 0100 is neither.
_BARE = rf"({_NUMBER}{_GAP})*{_DECIMAL}({_GAP}{_NUMBER})*{_GAP}{_DECIMAL}({_GAP}{_NUMBER})*"
_VECTOR = rf"(?i)^\s*(\[{_ITEMS}\]|\({_ITEMS}\)|\{{{_ITEMS}\}}|{_BARE})\s*$"
_BLANK = (*MISSING, "[]", "()", "{}")
# What Python prints around the numbers, in lower case, and what is left of it.
_WRAPPERS = {
    r"(?s)^[a-z][\w.]*\((\[.*\])[^\]]*\)$": r"\1",  # array([...], dtype=float32) and tensor([...])
    r"[a-z][\w.]*\(([^(),]*)\)": r"\1",  # np.float32(0.5) for each number
    r"^\[\s*(\[[^\[\]]*\])\s*\]$": r"\1",  # a batch of one
}
_WRAPPED = r"(?i)^\s*(\[\s*\[|\[?\s*[a-z][\w.]*\()"


class BrokenVectors(InputError):
    """Most cells of a column are vectors of one length, but not all."""


def read_vectors(table: Table, column: int, cells: pa.ChunkedArray, required: bool) -> FloatArray | None:
    """Return a column's vectors in the shape (rows, length), with NaN for blank cells.

    A column that holds something else gives None, unless vectors are `required` because a model's fit had them.
    """
    lists = cells if is_list(cells) else _lists_in_text(table, column, cells, required)
    if lists is None or not (required or pa.types.is_primitive(lists.type.value_type)):
        return None
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    is_filled = lengths > 0
    usual_length = int(np.bincount(lengths[is_filled], minlength=1).argmax())
    if usual_length > MAX_LENGTH:
        template = "a vector of {length:,} numbers; the limit is {limit:,}."
        raise table.cell_error(lengths.argmax(), column, "too_large", template, length=usual_length, limit=MAX_LENGTH)
    refuse_size(table.name, 4 * usual_length * len(lengths))
    try:
        values = pc.list_flatten(lists).cast(pa.float32(), safe=False).to_numpy()
    except pa.ArrowException:
        template = "in the fit, this column held vectors of numbers."
        raise table.cell_error(lengths.argmax(), column, "changed_type", template) from None

    has_odd_length = is_filled & (lengths != usual_length)
    if has_odd_length.any():
        if not required and (values % 1 == 0).all():  # lists of ids
            return None
        row = has_odd_length.argmax()
        template = "a vector of {length:,} numbers, where most have {usual:,}."
        fields = {"length": int(lengths[row]), "usual": usual_length}
        raise BrokenVectors(table.cell_finding(row, column, "broken_vector", template, **fields))
    vectors = np.full((len(lengths), usual_length), np.nan, np.float32)
    vectors[is_filled] = values.reshape(is_filled.sum(), usual_length)
    is_infinite = np.isinf(vectors).any(axis=1)
    if is_infinite.any():
        template = "the vector holds an infinite value."
        raise BrokenVectors(table.cell_finding(is_infinite.argmax(), column, "broken_vector", template))
    return vectors


def lists_as_text(cells: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """Return lists that are no vectors, such as tags or ids, as words with spaces. Other cells give None."""
    if not is_list(cells) or pa.types.is_nested(cells.type.value_type):
        return None
    return pc.binary_join(cells.cast(pa.list_(pa.string())), " ")


def is_list(cells: pa.ChunkedArray) -> bool:
    """Return whether the cells' type is a list."""
    return isinstance(cells.type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _lists_in_text(table: Table, column: int, cells: pa.ChunkedArray, required: bool) -> pa.ChunkedArray | None:
    """Return text as lists of numbers, or None if it holds something else."""
    if not (required or cells.type in (pa.string(), pa.large_string())):
        return None
    text = table.as_text(cells, column)
    sample = text.filter(pc.not_equal(text, ""))[:_SAMPLED_CELLS]
    if not (required or _starts_with_vectors(sample)):
        return None
    text = _unwrapped(text.fill_null(""))
    is_filled = ~is_among(text, _BLANK)
    is_vector = matching(text, _VECTOR)
    is_broken = is_filled & ~is_vector
    if is_broken.any():
        mostly_vectors = is_vector.sum() >= _MIN_SHARE_OF_VECTORS * is_filled.sum()
        has_decimals = matching(text.filter(is_vector), r"\.\d").any()
        if not (required or (mostly_vectors and has_decimals)):
            return None
        row = is_broken.argmax()
        template = "{cell} is not a vector."
        raise BrokenVectors(table.cell_finding(row, column, "broken_vector", template, cell=quoted(text[row])))
    for written, plain in {",": " ", ";": " ", "|": " ", "null": "nan", "none": "nan"}.items():
        text = pc.replace_substring(text, written, plain)
    items = pc.if_else(is_filled, pc.ascii_trim(text, "[](){} \t\r\n"), None)
    return pc.ascii_split_whitespace(items).cast(pa.list_(pa.float32()))


def _starts_with_vectors(sample: pa.ChunkedArray) -> bool:
    sample = _unwrapped(sample)
    is_amount = written_with(sample, ".") & matching(sample, r"\.\d")  # in accounts, (1,250.50) is no pair
    return bool((matching(sample, _VECTOR) & ~is_amount).any())


def _unwrapped(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return the text in lower case, and without what NumPy and torch print around a vector's numbers."""
    text = pc.utf8_lower(pc.utf8_trim_whitespace(text))
    if matching(text, _WRAPPED).any():
        for pattern, kept in _WRAPPERS.items():
            text = pc.replace_substring_regex(text, pattern, kept)
    return text
