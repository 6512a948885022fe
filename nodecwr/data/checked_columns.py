"""A decision cannot do without its score or its cost. This module refuses a bad cell of those, with row and column."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from nodecwr.core.types import BoolArray, FloatArray
from nodecwr.data.encoders.base import required_column
from nodecwr.data.graph import Graph
from nodecwr.errors import InputError
from nodecwr.findings import Finding


def filled_numbers(graph: Graph, name: str, what: str) -> FloatArray:
    """Return a column in float64, or raise `InputError` for a cell that is no number. `what` is a score or a cost."""
    column = required_column(graph, name)
    title = f'column "{name}"'
    if isinstance(column, pd.Categorical):
        numbers = pd.to_numeric(column.categories, errors="coerce").to_numpy(float)[column.codes]
        is_text = ~np.isfinite(numbers) & (column != "")
        refuse_rows(graph, is_text, title, f"bad_{what}", '"{value}" is not a number', column)
        column = numbers
    if column.ndim > 1:
        template = 'Column "{column}" holds lists, but a {what} is one number.'
        raise InputError.of(f"bad_{what}", template, column=name, what=what)
    refuse_rows(graph, np.isnan(column), title, f"blank_{what}", f"the {what} is blank", column)
    return column.astype(np.float64, copy=False)


def refuse_rows(
    graph: Graph, is_bad: BoolArray, columns: str, kind: str, problem: str, values: Sequence | np.ndarray
) -> None:
    """Raise `InputError` for the first bad row, if there is one. The template `problem` may name its `value`."""
    if not is_bad.any():
        return
    node = int(is_bad.argmax())
    # The rows of an array are counted as Python does, and those of a table as people do.
    row = node if graph.schema is None else node + 1
    node_id = str(pd.Series(graph.node_ids).iloc[node])
    template = "{data}, row {row}" if graph.ids_are_positions else '{data}, row {row} (id "{id}")'
    template += ", {columns}: {problem}."
    if is_bad.sum() > 1:
        template += " There are {count:,} such rows."
    raise InputError.of(
        kind,
        template,
        data=graph.name or "The data",
        row=row,
        id=node_id,
        columns=columns,
        problem=Finding(kind, problem, value=values[node]),
        count=int(is_bad.sum()),
    )
