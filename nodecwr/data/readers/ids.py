"""This module reads tables' ids, and turns the keys that name them into row numbers.

Ids and keys are text, so two that differ in letter case stay apart. A missing value such as NA is no key, unless a
table lists it as an id: it would join all the rows that have none.
"""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nodecwr.core.types import IntArray
from nodecwr.data.columns import without_point_zero
from nodecwr.data.readers.numbers import MISSING
from nodecwr.data.readers.table import Table, first_true, is_among, matching
from nodecwr.findings import Finding
from nodecwr.phrases import quoted

_SAMPLED_IDS = 1_000  # that are looked at to tell measurements from ids. Set by judgement


def id_problem(table: Table, column: int, cells: pa.ChunkedArray) -> Finding | None:
    """Return why a column cannot be its table's id, or None if it can."""
    name = table.title(column)
    if pa.types.is_nested(cells.type) or _are_mostly_fractions(table.as_names(cells[:_SAMPLED_IDS], column)):
        return Finding("not_ids", '"{column}" holds measurements or lists', column=name)
    names = table.as_names(cells, column)
    blank_row = first_true(names.is_null())
    if blank_row is not None:
        return Finding("blank_id", '"{column}" is blank on {place}', column=name, place=table.place(blank_row))
    if not pa.types.is_integer(names.type):
        names = _spelled_as_key(names)
    first_rows = pc.index_in(names, names).to_numpy()
    is_repeat = first_rows != np.arange(len(names))
    if not is_repeat.any():
        return None
    row = int(is_repeat.argmax())
    template = '"{column}" repeats: {id} is on {first} and on {second}'
    places = {"first": table.place(first_rows[row]), "second": table.place(row)}
    return Finding("duplicate_id", template, column=name, id=quoted(names[row]), **places)


def _are_mostly_fractions(names: pa.ChunkedArray) -> bool:
    is_fraction = matching(names.drop_null().cast(pa.string()), r"^-?\d*[.,]\d*[1-9]0*$")
    return bool(2 * is_fraction.sum() > len(is_fraction))


def read_keys(table: Table, column: int, cells: pa.ChunkedArray) -> tuple[pa.Array, IntArray]:
    """Return a column's keys as `words`, which may repeat, and `codes`, so that the rows have `words[codes]`."""
    encoded = pc.dictionary_encode(table.as_ids(cells, column), null_encoding="encode").combine_chunks()
    return _spelled_as_key(encoded.dictionary), encoded.indices.to_numpy()


def _spelled_as_key(names: pa.Array) -> pa.Array:
    text = names.cast(pa.string()).fill_null("")
    return text if pa.types.is_integer(names.type) else without_point_zero(pc.utf8_trim_whitespace(text))


class IdList:
    """An id list starts with the ids that a table lists, and grows by each other id that a key to it names."""

    def __init__(self, listed: pa.Array | None = None) -> None:
        self._ids = pa.array([], pa.string()) if listed is None else listed
        self.num_listed = len(self._ids)

    def __len__(self) -> int:
        return len(self._ids)

    def rows_of(self, words: pa.Array) -> IntArray:
        """Return the row of each word, adding rows for those that are new. A missing value gets -1."""
        is_new = ~pc.is_in(words, self._ids).to_numpy(zero_copy_only=False) & ~is_among(pc.utf8_lower(words), MISSING)
        self._ids = pa.concat_arrays([self._ids, words.filter(is_new).unique()])
        return pc.index_in(words, self._ids).fill_null(-1).to_numpy()

    def as_index(self) -> pd.Index:
        """Return the ids in the order of their rows."""
        return pd.Index(self._ids, dtype="str")
