"""This module finds a spreadsheet's row of totals, which as a node would be an outlier in every column."""

from collections import Counter

import numpy as np
import pyarrow as pa

from nodecwr.core.types import BoolArray, FloatArray, IntArray
from nodecwr.data.readers.nodes import Nodes
from nodecwr.data.readers.table import matching
from nodecwr.errors import InputError
from nodecwr.phrases import quoted

_TOTAL = r"((grand|sub)[ _-]?)?totals?"
TOTAL_NAME = rf"(?i)^{_TOTAL}\W*$"
SUMMARY_NAME = rf"(?i)^({_TOTAL}|sum|average|avg|mean|median|count|all|overall)\W*$"

# These were set by judgement. Looser ones would find more summaries, and refuse more real nodes.
_ROWS_AT_MARGIN = 3  # at either end of the table
_EXAMINED_COLUMNS = 50
_MIN_TERMS = 10  # among fewer numbers, one may well be the sum or the mean of the others by chance
_SUM_TOLERANCE = 1e-3  # as a share of the total, whose terms may have been rounded
_MEAN_TOLERANCE = 0.02  # in standard deviations


def refuse_totals(nodes: Nodes, listed_edges: IntArray | None) -> None:
    """Raise if a row sums up the others. One that an edge names is a node, whatever it is called or holds."""
    is_isolated = np.ones(len(nodes), bool)
    if listed_edges is not None:
        is_isolated[listed_edges] = False
    numeric_columns = [column for column in nodes.columns.values() if isinstance(column, np.ndarray)]
    numeric_columns = numeric_columns[:_EXAMINED_COLUMNS]
    for row in [*_rows_of_sums(numeric_columns), *_rows_named_as_summaries(nodes, numeric_columns, is_isolated)]:
        if is_isolated[row]:
            raise InputError.of(
                "total_row",
                "{table}, {place}: {row} looks like a total or other summary of the rest, not a node. "
                "Remove it, and any subtotals. If it is a node, give it an edge, if only to itself.",
                table=nodes.table.name,
                place=nodes.table.place(row),
                row="this row" if nodes.id_name is None else f"the row {quoted(nodes.ids[row])}",
            )


def _rows_of_sums(numeric_columns: list[FloatArray]) -> list[int]:
    """Return the rows that hold the sum of all others in at least half of the columns that they fill."""
    columns = [np.nan_to_num(column) for column in numeric_columns]
    columns = [column for column in columns if np.count_nonzero(column) > _MIN_TERMS]
    sums_in_row = Counter[int]()
    suspects = set()
    for column in columns:
        row = int(np.abs(column).argmax())
        shares = column / np.float64(column[row])  # a total's own share is 1, and the others add up to 1
        if abs(shares.sum() - 2) < _SUM_TOLERANCE and np.count_nonzero(np.abs(shares) == 1) == 1:
            sums_in_row[row] += 1
            if sums_in_row[row] > 1 or shares.min() >= 0:  # one column of both signs may add up by chance
                suspects.add(row)
    filled_in_row = {row: sum(column[row] != 0 for column in columns) for row in suspects}
    return [row for row in sorted(suspects) if 2 * sums_in_row[row] >= filled_in_row[row]]


def _rows_named_as_summaries(nodes: Nodes, numeric_columns: list[FloatArray], is_isolated: BoolArray) -> list[int]:
    """Return the rows whose id is Total or the like, where their place or their values bear that out."""
    if nodes.ids.type != pa.string():
        return []
    is_named = matching(nodes.ids, SUMMARY_NAME)
    if not is_named.any():
        return []
    other_ids_are_numbers = len(nodes) > _MIN_TERMS and (is_named | matching(nodes.ids, r"^\d+$")).all()
    last_row = len(nodes) - 1
    rows = []
    for row in np.flatnonzero(is_named & is_isolated).tolist():
        is_at_margin = min(row, last_row - row) < _ROWS_AT_MARGIN
        is_named_total = matching(nodes.ids[row : row + 1], TOTAL_NAME)[0]
        if other_ids_are_numbers or (
            is_at_margin and (is_named_total or _holds_means(numeric_columns, row, ~is_named))
        ):
            rows.append(row)
        elif row == last_row:
            template = "Warning: the last row, {id}, is read as a node; remove it if it is a summary"
            nodes.table.note("possible_total", template, id=quoted(nodes.ids[row]))
    return rows


def _holds_means(numeric_columns: list[FloatArray], row: int, is_other_row: BoolArray) -> bool:
    """Return whether most of the row's numbers are the means of their columns."""
    is_mean = []
    for column in numeric_columns:
        others = column[is_other_row & ~np.isnan(column)]
        if not np.isnan(column[row]) and len(others) > _MIN_TERMS:
            is_mean.append(abs(column[row] - others.mean()) < _MEAN_TOLERANCE * others.std())
    return 2 * sum(is_mean) > len(is_mean)
