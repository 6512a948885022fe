"""This module chooses and fits the encoders that follow keys: to other tables' rows, and to the earlier cases."""

from collections.abc import Iterator
from typing import TypeAlias

import numpy as np
import pandas as pd

from nodecwr.core.types import IntArray
from nodecwr.data.encoders import sampled
from nodecwr.data.encoders.history import Clock, Grouping, History, RecentLabels
from nodecwr.data.encoders.labels import RatedClasses
from nodecwr.data.encoders.left_out import LeftOut, filled_category_counts, reason_to_leave_out
from nodecwr.data.encoders.related import Lookup, Summary, UsedColumns
from nodecwr.data.encoders.vocabularies import most_common
from nodecwr.data.graph import Graph
from nodecwr.data.joins import Joins, KeyPath, is_forward
from nodecwr.data.schema import NO_TABLES
from nodecwr.data.tables import CASES, leads_to_shared_rows, paths_from_cases

TableEncoder: TypeAlias = Lookup | Summary | History | RecentLabels | Clock

# All these features are dense, so each limit trades detail for time and memory. They were set by judgement.
MAX_FLAGS = 16  # categories of one column
MAX_COMPARED_NUMBERS = 4  # of the cases' columns, in each key's history
MAX_HABITS = 3  # in each key's history
MAX_CATEGORY_HISTORIES = 12
MAX_NEIGHBOUR_COLUMNS = 16  # of the cases' columns, in each summary of other cases


def table_encoders(
    graph: Graph, cutoff: float, case_columns: UsedColumns
) -> tuple[list[TableEncoder], dict[str, LeftOut]]:
    """Return the fitted encoders, and the reason for each column of another table that is not used.

    They are fitted on what was known at `cutoff`. `case_columns` names the columns of the cases that are in use.
    """
    if graph.time is None and all(table.role != "described" for table in graph.tables.values()):
        return [], {}
    joins = Joins(graph)
    paths = paths_from_cases(joins.tables)
    if graph.time is None:
        # Edges, links and other cases are then left to message passing, and to the encoders that go with it.
        paths = [path for path in paths if joins.tables[path[-1].end].role == "described"]

    cases = np.flatnonzero(joins.decision_times <= cutoff)
    columns = {CASES: UsedColumns(table=CASES, numbers=case_columns.numbers[:MAX_NEIGHBOUR_COLUMNS], categories={})}
    left_out: dict[str, LeftOut] = {}
    for name in sorted({path[-1].end for path in paths} - {CASES}):
        columns[name], reasons = _used_columns(joins, name, cutoff)
        left_out |= reasons

    classes = None if graph.time is None else RatedClasses.fit(graph, cases)
    candidates: list[TableEncoder] = [*_row_encoders(joins, paths, columns, classes)]
    if classes:
        candidates += _histories(joins, paths, columns | {CASES: case_columns}, classes, cases)
        candidates += [RecentLabels(classes=classes), *_clocks(graph, case_columns)]
    seen: set[bytes] = set()
    fitted = [encoder.fitted(joins, sampled(cases), seen) for encoder in candidates]
    return [encoder for encoder in fitted if encoder.curves], left_out


def _used_columns(joins: Joins, name: str, cutoff: float) -> tuple[UsedColumns, dict[str, LeftOut]]:
    table = joins.tables[name]
    rows = np.flatnonzero(joins.row_times(name)[: table.num_listed] <= cutoff)
    numbers = []
    categories = {}
    left_out = {}
    for title in sorted(table.columns, key=str.casefold):
        column = table.columns[title][rows]
        if isinstance(column, pd.Categorical):
            column = column.remove_unused_categories()
        reason = reason_to_leave_out(title, column) if len(rows) else LeftOut.CONSTANT
        if reason:
            left_out[f"{title} of {name}"] = reason
        elif isinstance(column, pd.Categorical):
            filled = column.categories[column.categories != ""]
            categories[title] = sorted(filled[most_common(filled_category_counts(column), MAX_FLAGS)])
        else:
            numbers.append(title)
    return UsedColumns(table=name, numbers=numbers, categories=categories), left_out


def _row_encoders(
    joins: Joins, paths: list[KeyPath], columns: dict[str, UsedColumns], classes: RatedClasses | None
) -> Iterator[Lookup | Summary]:
    for path in paths:
        end = path[-1].end
        if joins.tables[end].role == "ids" or (end == CASES and leads_to_shared_rows(path)):
            continue  # these have a history
        if end == CASES:
            yield Summary(path=path, columns=columns[end], classes=classes)
        elif is_forward(path):
            yield Lookup(path=path, columns=columns[end])
        else:
            yield Summary(path=path, columns=columns[end])


def _histories(
    joins: Joins, paths: list[KeyPath], columns: dict[str, UsedColumns], classes: RatedClasses, cases: IntArray
) -> Iterator[History]:
    """Yield a history for each key, and a brief one for each column of categories."""
    graph = joins.graph
    case_columns = columns[CASES]
    # Columns with many values, such as amounts, say more against their past than flags do.
    by_variety = sorted(case_columns.numbers, key=lambda name: -len(np.unique(graph.columns[name][sampled(cases)])))
    numbers = by_variety[:MAX_COMPARED_NUMBERS]
    case_keys = [Grouping(path=path) for path in paths if len(path) == 1 and is_forward(path)]
    case_categories = [Grouping(column=name) for name in case_columns.categories]
    # A key to a case has its value only once that case exists, so it cannot stand for a habit from the start.
    habits = [grouping for grouping in case_keys if grouping.path[0].end != CASES] + case_categories

    for grouping in case_keys:
        others = [habit for habit in habits if habit != grouping]
        yield History(grouping=grouping, classes=classes, numbers=numbers, habits=others[:MAX_HABITS])

    categories = list(case_categories)
    for path in paths:
        end = path[-1].end
        if end == CASES or leads_to_shared_rows(path):
            continue
        if len(path) == 2 and path[-1].is_forward:
            yield History(grouping=Grouping(path=path), classes=classes)
        categories += [Grouping(path=path, column=name) for name in columns[end].categories]
    for grouping in categories[:MAX_CATEGORY_HISTORIES]:
        yield History(grouping=grouping, classes=classes, is_brief=True)


def _clocks(graph: Graph, case_columns: UsedColumns) -> Iterator[Clock]:
    schema = graph.schema or NO_TABLES
    if schema.time_type and schema.time_type.is_date:
        yield Clock(dates=[name for name in case_columns.numbers if schema.columns[name].is_date])
