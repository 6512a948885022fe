"""A spreadsheet's row of totals, which as a node would be an outlier in every column."""

from collections import Counter

import numpy as np
import pyarrow as pa

from nodecwr.core.types import BoolArray, FloatArray, IntArray
from nodecwr.data.readers.nodes import Nodes
from nodecwr.data.readers.table import matching, quoted
from nodecwr.errors import InputError

_TOTAL = r"(?i)^((grand|sub)[ _-]?)?totals?\W*$"
_SUMMARY = _TOTAL + r"|^(sum|average|avg|mean|median|count|all|overall)\W*$"
_MARGIN = 3  # rows at either end of the table
_COLUMNS = 50
_MIN_TERMS = 10


def refuse_totals(nodes: Nodes, edge_index: IntArray | None) -> None:
    """A row that an edge names is a node, whatever it is called and whatever it holds."""
    count = len(nodes.ids)
    alone = np.ones(count, bool)
    if edge_index is not None:
        alone[edge_index] = False
    numbers = [column for column in nodes.columns.values() if isinstance(column, np.ndarray)][:_COLUMNS]
    suspects = _sums(numbers)
    if nodes.ids.type == pa.string() and (named := matching(nodes.ids, _SUMMARY)).any():
        among_numbers = count > _MIN_TERMS and (named | matching(nodes.ids, r"^\d+$")).all()
        for row in np.flatnonzero(named & alone).tolist():
            at_margin = min(row, count - 1 - row) < _MARGIN
            is_total = at_margin and matching(nodes.ids[row : row + 1], _TOTAL)[0]
            if among_numbers or is_total or (at_margin and _is_mean(numbers, row, ~named)):
                suspects.append(row)
            elif row == count - 1:
                last = quoted(nodes.ids[row])
                nodes.table.notes.append(
                    f"Warning: the last row, {last}, is read as a node; remove it if it is a summary"
                )
    for row in suspects:
        if alone[row]:
            called = "this row" if nodes.id_name is None else f"the row {quoted(nodes.ids[row])}"
            raise InputError(
                f"{nodes.table.name}, {nodes.table.place(row)}: {called} looks like a total or other summary of the "
                "rest, not a node. Remove it, and any subtotals. If it is a node, give it an edge, if only to itself."
            )


def _sums(numbers: list[FloatArray]) -> list[int]:
    """The rows that hold the sum of all others in at least half of the columns that they fill."""
    columns = [values for column in numbers if np.count_nonzero(values := np.nan_to_num(column)) > _MIN_TERMS]
    votes, sure = Counter[int](), set()
    for values in columns:
        row = int(np.abs(values).argmax())
        shares = values / np.float64(values[row])
        if abs(shares.sum() - 2) < 1e-3 and np.count_nonzero(np.abs(shares) == 1) == 1:
            votes[row] += 1
            if votes[row] > 1 or shares.min() >= 0:  # one column of both signs may add up by chance
                sure.add(row)
    return [row for row in sorted(sure) if 2 * votes[row] >= sum(bool(values[row]) for values in columns)]


def _is_mean(numbers: list[FloatArray], row: int, others: BoolArray) -> bool:
    filled = [(column[row], column[others & ~np.isnan(column)]) for column in numbers if not np.isnan(column[row])]
    near = [abs(value - rest.mean()) < 0.02 * rest.std() for value, rest in filled if len(rest) > _MIN_TERMS]
    return bool(near) and 2 * sum(near) > len(near)
