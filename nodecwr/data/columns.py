"""A graph's named columns, which hold numbers or categories."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nodecwr.core.types import FloatArray, IntArray
from nodecwr.data.checks import require

Column: TypeAlias = FloatArray | pd.Categorical  # missing values are NaN, or the category ""

TRUTHS = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}


def as_column(name: str, values: Any) -> Column:
    if isinstance(values, np.ndarray) and values.dtype.kind in "biuf":
        require(not np.isinf(values).any(), f'column "{name}" holds an infinite value')
        return values if values.dtype in (np.float32, np.float64) else values.astype(np.float64)
    require(np.ndim(values) == 1, f'column "{name}" must be 1-D')
    values = values if isinstance(values, pd.Categorical) else pd.Series(values).array
    if pd.api.types.is_numeric_dtype(values):
        return as_column(name, values.to_numpy(np.float64, na_value=np.nan))
    values = pd.Categorical(values)
    if values.categories.dtype == "str" and not values.isna().any():
        return values
    words = without_point_zero(pa.array([*map(str, values.categories), ""]))
    return categorical(words, values.codes).remove_unused_categories()


def categorical(words: pa.Array, codes: IntArray) -> pd.Categorical:
    """`words[codes]`, where the words may repeat."""
    distinct = words.dictionary_encode()
    return pd.Categorical.from_codes(distinct.indices.to_numpy()[codes], pd.Index(distinct.dictionary, dtype="str"))


def respelled(words: pa.Array) -> pa.Array:
    """One spelling for words that differ in letter case or Unicode form, and for 3 and 3.0."""
    plain = pc.replace_substring(pc.utf8_lower(pc.utf8_normalize(words, "NFKC")), "’", "'")
    return without_point_zero(pc.utf8_trim_whitespace(plain))


def name_positions(names: Sequence[str], among: Sequence[str]) -> IntArray:
    """Where each name stands in `among`, as it is or else `respelled`, or -1."""
    loose, loose_among = (
        pc.utf8_rtrim(respelled(pa.array(own, pa.string())), ".").to_pylist() for own in (names, among)
    )
    exactly, loosely = ({name: at for at, name in enumerate(own)} for own in (among, loose_among))
    return np.array([exactly.get(name, loosely.get(word, -1)) for name, word in zip(names, loose, strict=True)], int)


def without_point_zero(words: pa.Array) -> pa.Array:
    """pandas writes 3 as 3.0 in a column that has gaps."""
    return pc.replace_substring_regex(words, r"^(-?\d+)\.0$", r"\1")


def category_positions(values: Column, categories: Sequence[str]) -> IntArray:
    """Where each value stands in `categories`, or -1. Numbers match the categories that spell them."""
    if isinstance(values, pd.Categorical):
        return pd.Index(categories).get_indexer(values.categories)[values.codes]
    spelled = pd.to_numeric(pd.Series([TRUTHS.get(name, name) for name in categories]), errors="coerce")
    spelled = spelled[spelled.notna() | (pd.Series(categories) == "")].astype(values.dtype).drop_duplicates()
    return np.append(spelled.index, -1).astype(int)[pd.Index(spelled).get_indexer(values)]
