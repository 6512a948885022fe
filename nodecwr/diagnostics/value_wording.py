"""This module writes a table's values as a person would look for them there. Reasons and the report share it."""

import numpy as np
import pandas as pd

from nodecwr.core.types import FloatArray, IntArray
from nodecwr.data.columns import Column
from nodecwr.data.encoders import sampled
from nodecwr.data.graph import Graph
from nodecwr.data.schema import ColumnType
from nodecwr.phrases import clipped

BLANK = "blank"
DURATION = ColumnType("number", "duration")

_SECONDS_IN_UNIT = {"days": 86_400, "h": 3_600, "min": 60}
_GROUPED_FROM = 10_000  # so that a year has no comma


def as_written(graph: Graph, name: str, column: Column) -> Column:
    """Return one of the nodes' columns with its categories in their own letter case, if the reader kept that."""
    if isinstance(column, pd.Categorical) and name in graph.spellings:
        return column.rename_categories(graph.spellings[name])
    return column


def format_cells(column: Column, rows: IntArray, column_type: ColumnType | None, length: int) -> list[str]:
    """Return the column's cells at these rows: numbers to six decimals, and text cut to `length`."""
    if isinstance(column, pd.Categorical):
        words = column.categories.take(column.codes[rows]).tolist()
        return [clipped(word, length) or BLANK for word in words]
    if column_type and (column_type.is_date or column_type.is_duration):
        return format_statistics(column[rows], column_type)
    # NumPy prints the fewest digits that give the same float, so a float32 of 0.1 does not become 0.100000001.
    return [_format_number(_without_tail(float(digits))) for digits in column[rows].astype(str)]


def format_statistics(values: FloatArray, column_type: ColumnType | None = None) -> list[str]:
    """Return values that were worked out from a column, to two decimals or else three significant digits."""
    if column_type and column_type.is_date:
        return _format_dates(values)
    if column_type and column_type.is_duration:
        return [_format_duration(seconds) for seconds in values.tolist()]
    return [_format_number(_rounded(value)) for value in values.tolist()]


def format_median(values: FloatArray, column_type: ColumnType | None = None) -> str:
    """Return the median of the values that are not missing. For very many, it is that of a sample."""
    values = sampled(values)
    filled = values[np.isfinite(values)].astype(float)
    return format_statistics(np.median(filled, keepdims=True), column_type)[0] if len(filled) else BLANK


def _without_tail(value: float) -> float:
    """Return a ratio such as 0.018518519 to six decimals."""
    return round(value, 6) if abs(value) >= 0.001 else float(f"{value:.4g}")


def _rounded(value: float) -> float:
    return round(value, 2) if abs(value) >= 1 else float(f"{value:.3g}")


def _format_number(value: float) -> str:
    if not np.isfinite(value):
        return BLANK
    return format(value + 0.0, ",.15g" if abs(value) >= _GROUPED_FROM else ".15g")


def _format_dates(seconds: FloatArray) -> list[str]:
    moments = np.where(np.isfinite(seconds), seconds, np.nan).astype("datetime64[s]")
    texts = np.where(np.isnat(moments), BLANK, moments.astype(str)).tolist()
    return [text.removesuffix("T00:00:00").replace("T", " ") for text in texts]


def _format_duration(seconds: float) -> str:
    if not np.isfinite(seconds):
        return BLANK
    for unit, length in _SECONDS_IN_UNIT.items():
        if abs(seconds) >= 2 * length:
            return f"{_format_number(round(seconds / length, 1))} {unit}"
    return f"{_format_number(_rounded(seconds))} s"
