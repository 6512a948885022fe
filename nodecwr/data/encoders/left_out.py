"""This module tells which columns, of nodes or of edges, there is nothing to learn from, and why."""

import re
from enum import StrEnum

import numpy as np
import pandas as pd

from nodecwr.core.types import FloatArray, IntArray
from nodecwr.data.columns import Column
from nodecwr.data.schema import ID_LIKE

# The share of a text column's cells that must occur again. Less would keep more ids as categories; set by judgement.
_MIN_REPEATED_SHARE = 0.2
_TIME_STEP_NAME = re.compile(r"(time|step|tick|day|week|month|period|seq|sequence)([ _]?(step|stamp))?", re.IGNORECASE)


class LeftOut(StrEnum):
    """These are the reasons for which a column gets no encoder. A model stores their values."""

    CONSTANT = "constant"
    ID = "id"
    RARELY_REPEATS = "rarely_repeats"
    NO_REPEATED_WORD = "no_repeated_word"
    NO_SHARED_KEY = "no_shared_key"


LEFT_OUT_WORDING = {
    LeftOut.CONSTANT: "one value",
    LeftOut.ID: "an id",
    LeftOut.RARELY_REPEATS: "ids, or words that hardly repeat",
    LeftOut.NO_REPEATED_WORD: "no word occurs twice",
    LeftOut.NO_SHARED_KEY: "no key is shared",
}


def reason_to_leave_out(name: str, column: Column) -> LeftOut | None:
    """Return why a column of numbers or categories is of no use, or None if it may be."""
    if isinstance(column, np.ndarray):
        if np.isnan(column).all() or (column == column[0]).all():
            return LeftOut.CONSTANT
        return LeftOut.ID if _is_numeric_id(name, column) else None

    if len(column.categories) == 1:
        return LeftOut.CONSTANT
    counts = filled_category_counts(column)
    if counts[counts > 1].sum() < _MIN_REPEATED_SHARE * counts.sum():
        return LeftOut.RARELY_REPEATS
    return None


def filled_category_counts(column: pd.Categorical) -> IntArray:
    """Return how many cells hold each category but the blank one."""
    return np.bincount(column.codes, minlength=len(column.categories))[column.categories != ""]


def _is_numeric_id(name: str, column: FloatArray) -> bool:
    """Return whether the column holds distinct whole numbers that count the rows, or are named like an id."""
    spans_the_rows = column.min() in (0, 1) and np.ptp(column) == len(column) - 1
    counts_rows = spans_the_rows and not _TIME_STEP_NAME.fullmatch(name)
    if not (counts_rows or ID_LIKE.fullmatch(name)):
        return False
    return bool((column % 1 == 0).all()) and len(np.unique(column)) == len(column)
