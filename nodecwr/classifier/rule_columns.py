"""A rule may read more of a node than its scores: its group, or what missing it costs. This module finds those."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from nodecwr.core.types import FloatArray, IntArray
from nodecwr.data.checked_columns import filled_numbers, refuse_rows
from nodecwr.data.columns import categorical, name_positions
from nodecwr.data.encoders.base import required_column
from nodecwr.data.graph import Graph
from nodecwr.data.schema import NO_TABLES, ColumnType, Schema, folded
from nodecwr.data.tables import CASES
from nodecwr.diagnostics.value_wording import format_statistics
from nodecwr.errors import InputError
from nodecwr.findings import Option
from nodecwr.phrases import listing
from nodecwr.rules.rule import UNLABELLED, Rule, column_key

# More groups than this would leave each too few labels, and are more likely a column of ids. Set by judgement.
MOST_GROUPS = 500


def require_rule_columns(graph: Graph, rule: Rule) -> None:
    """Raise `InputError` if the graph of a fit lacks a column that the rule names, or has too many groups."""
    if rule.cost_column is not None and graph.column(rule.cost_column) is None:
        raise unknown_column_error(graph, Option("miss_cost", rule.cost_column))
    if rule.by is None:
        return
    if graph.column(rule.by) is None and _key_names(graph, rule.by) is None:
        raise unknown_column_error(graph, Option("by", rule.by))
    num_groups = len(group_names(graph, rule))
    if num_groups > MOST_GROUPS:
        template = "{option} makes {count:,} groups; the limit is {limit}. Name a column with fewer values."
        option = Option("by", rule.by)
        raise InputError.of("too_many_groups", template, option=option, count=num_groups, limit=MOST_GROUPS)


def unknown_column_error(graph: Graph, option: Option) -> InputError:
    """Return the error for an option that names none of the nodes' columns."""
    return InputError.of(
        "unknown_column",
        "{option}: {data} has no such column. Besides ids, labels, times and dropped columns, it has: {names}.",
        option=option,
        column=option.value,
        data=graph.name or "the data",
        names=listing(list(graph.columns)) or "none",
    )


def column_name(graph: Graph, typed: str) -> str:
    """Return a column's name as its table has it, given that name in any letter case."""
    if typed in graph.columns:
        return typed
    return next((name for name in graph.columns if folded(name) == folded(typed)), typed)


def group_names(graph: Graph, rule: Rule, fitted_names: Sequence[str] = ()) -> tuple[str, ...]:
    """Return the names of the groups in the order of their numbers: a model's `fitted_names`, and then any others."""
    if rule.by is None:
        return ()
    names = sorted(_groups(graph, rule.by).categories)
    is_new = name_positions(names, fitted_names) < 0
    return (*fitted_names, *(name for name, new in zip(names, is_new, strict=True) if new))


def read_rule_columns(graph: Graph, rules: Iterable[Rule], fitted_names: Sequence[str] = ()) -> dict[str, np.ndarray]:
    """Return what the rules need as `Scores.columns`, for every node. Groups are numbered as by `group_names`."""
    columns: dict[str, np.ndarray] = {}
    for rule in rules:
        if rule.by is not None:
            columns[column_key("by", rule.by)] = _group_numbers(graph, rule.by, group_names(graph, rule, fitted_names))
        if rule.cost_column is not None:
            columns[column_key("miss_cost", rule.cost_column)] = _miss_costs(graph, rule.cost_column)
        if rule.reads_unlabelled:
            columns[UNLABELLED] = graph.y < 0
    return columns


def with_rule_columns(reads: Schema, graph: Graph, rule: Rule) -> Schema:
    """Return a model's schema with the rule's columns too, so that `predict` reads them though they are no features."""
    types = (graph.schema or NO_TABLES).columns
    columns = dict(reads.columns)
    for wanted in filter(None, (rule.by, rule.cost_column)):
        name = column_name(graph, wanted)
        kind = ColumnType("number" if isinstance(graph.column(name), np.ndarray) else "category")
        columns.setdefault(name, types.get(name, kind))
    return replace(reads, columns=columns)


def _miss_costs(graph: Graph, column: str) -> FloatArray:
    if _holds_dates(graph, column):
        raise InputError.of("bad_cost", 'Column "{column}" holds dates, but a cost is an amount.', column=column)
    costs = filled_numbers(graph, column, "cost")
    refuse_rows(graph, costs < 0, f'column "{column}"', "negative_cost", "the cost {value:g} is negative", costs)
    return costs


def _holds_dates(graph: Graph, column: str) -> bool:
    column_type = (graph.schema or NO_TABLES).columns.get(column_name(graph, column))
    return column_type is not None and column_type.is_date


def _group_numbers(graph: Graph, column: str, names: Sequence[str]) -> IntArray:
    groups = _groups(graph, column)
    return name_positions(list(groups.categories), names).astype(np.int32)[groups.codes]


def _groups(graph: Graph, column: str) -> pd.Categorical:
    """Return each node's group as text. Blank cells are a group, whose name is empty."""
    values = _key_names(graph, column)
    if values is None:
        values = required_column(graph, column)
    if isinstance(values, pd.Categorical):
        spellings = graph.spellings.get(column_name(graph, column))
        if spellings:
            values = values.rename_categories(spellings)
        return values.remove_unused_categories()
    if values.ndim > 1:
        raise InputError.of("bad_group", 'Column "{column}" holds lists, so it names no groups.', column=column)
    codes, numbers = pd.factorize(values + 0, use_na_sentinel=False)  # adding 0 makes -0 the same as 0
    if _holds_dates(graph, column):
        names = format_statistics(numbers, ColumnType("number", "date"))
    else:
        names = [np.format_float_positional(number, trim="-") for number in numbers]
    return categorical(pa.array(np.where(np.isnan(numbers), "", names)), codes)


def _key_names(graph: Graph, column: str) -> pd.Categorical | None:
    """Return the cells of a column of keys, or None if there is no such column."""
    for name, key in graph.tables[CASES].keys.items():
        ids = graph.tables[key.target].ids
        if folded(name) == folded(column) and ids is not None:
            return pd.Categorical(np.append(ids.to_numpy(object), "")[key.rows])
    return None
