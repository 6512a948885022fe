"""Columns, of nodes or of edges, that there is nothing to learn from."""

import re

import numpy as np

from nodecwr.data.columns import Column
from nodecwr.data.schema import ID_LIKE

_MIN_REPEATED = 0.2  # share of a text column's cells whose word occurs again
_TIME_LIKE = re.compile(r"(time|step|tick|day|week|month|period|seq|sequence)([ _]?(step|stamp))?", re.IGNORECASE)


def why_useless(name: str, column: Column) -> str | None:
    if not isinstance(column, np.ndarray):
        if len(column.categories) == 1:
            return "one value"
        counts = np.bincount(column.codes, minlength=len(column.categories))[column.categories != ""]
        return "ids, or words that hardly repeat" if counts[counts > 1].sum() < _MIN_REPEATED * counts.sum() else None
    if np.isnan(column).all() or (column == column[0]).all():
        return "one value"
    counts_rows = column.min() in (0, 1) and np.ptp(column) == len(column) - 1 and not _TIME_LIKE.fullmatch(name)
    if (counts_rows or ID_LIKE.fullmatch(name)) and (column % 1 == 0).all():
        return "an id" if len(np.unique(column)) == len(column) else None
    return None
