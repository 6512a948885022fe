"""A graph's named columns hold numbers or categories. This module makes them, and matches their spellings."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nodecwr.core.types import FloatArray, IntArray
from nodecwr.data.schema import folded
from nodecwr.errors import InputError

Column: TypeAlias = FloatArray | pd.Categorical  # a missing value is NaN, or the category ""

TRUTHS = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}


def as_column(name: str, values: Any) -> Column:
    """Return a caller's values as floats if they are numbers, and otherwise as categories of text."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "biuf":
        if np.isinf(values).any():
            raise InputError.of("not_finite", 'column "{name}" holds an infinite value', name=name)
        return values if values.dtype in (np.float32, np.float64) else values.astype(np.float64)
    if np.ndim(values) != 1:
        raise InputError.of("wrong_shape", 'column "{name}" must be 1-D', name=name)
    if not isinstance(values, pd.Categorical):
        values = pd.Series(values).array
    if pd.api.types.is_numeric_dtype(values):
        return as_column(name, values.to_numpy(np.float64, na_value=np.nan))
    values = pd.Categorical(values)
    if values.categories.dtype == "str" and not values.isna().any():
        return values
    words = pa.array([*map(str, values.categories), ""])  # a missing value has the code -1, and so the last word
    return categorical(without_point_zero(words), values.codes).remove_unused_categories()


def find_column(columns: Mapping[str, Column], name: str) -> Column | None:
    """Return the column of this name, even in another letter case or with other word separators."""
    if name in columns:
        return columns[name]
    return {folded(title): column for title, column in columns.items()}.get(folded(name))


def categorical(words: pa.Array, codes: IntArray) -> pd.Categorical:
    """Return `words[codes]` as categories. The words may repeat."""
    distinct = words.dictionary_encode()
    return pd.Categorical.from_codes(distinct.indices.to_numpy()[codes], pd.Index(distinct.dictionary, dtype="str"))


def without_point_zero(words: pa.Array) -> pa.Array:
    """Return the words with 3 for 3.0, which is how pandas writes it in a column that has gaps."""
    return pc.replace_substring_regex(words, r"^(-?\d+)\.0$", r"\1")


def respelled(words: pa.Array) -> pa.Array:
    """Return one spelling for words that differ in letter case or Unicode form, and for 3 and 3.0."""
    words = pc.utf8_lower(pc.utf8_normalize(words, "NFKC"))
    words = pc.replace_substring(words, "’", "'")
    return without_point_zero(pc.utf8_trim_whitespace(words))


def name_positions(names: Sequence[str], among: Sequence[str]) -> IntArray:
    """Return the position in `among` of each name, as it is written or else in another spelling, or -1."""
    exact_position = {name: position for position, name in enumerate(among)}
    if all(name in exact_position for name in names):
        return np.array([exact_position[name] for name in names], int)
    loose_position = {name: position for position, name in enumerate(loose_spellings(among))}
    positions = [
        exact_position.get(name, loose_position.get(loose_name, -1))
        for name, loose_name in zip(names, loose_spellings(names), strict=True)
    ]
    return np.array(positions, int)


def loose_spellings(names: Sequence[str]) -> list[str]:
    """Return the names `respelled`, and without any points at their ends."""
    return pc.utf8_rtrim(respelled(pa.array(names, pa.string())), ".").to_pylist()


def category_positions(values: Column, categories: Sequence[str]) -> IntArray:
    """Return the position in `categories` of each value, or -1. A number matches the category that spells it."""
    if isinstance(values, pd.Categorical):
        # An index of Arrow strings takes twenty times as long as this to look up a few.
        position_of_category = {category: position for position, category in enumerate(categories)}
        positions = [position_of_category.get(category, -1) for category in values.categories.tolist()]
        return np.array(positions, int)[values.codes]
    numbers = pd.to_numeric(pd.Series([TRUTHS.get(name, name) for name in categories]), errors="coerce")
    is_blank = pd.Series(categories) == ""  # it keeps its NaN, and so matches a missing number
    numbers = numbers[numbers.notna() | is_blank].astype(values.dtype).drop_duplicates()
    position_of_number = np.append(numbers.index, -1).astype(int)
    return position_of_number[pd.Index(numbers).get_indexer(values)]
