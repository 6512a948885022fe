"""These encoders describe a case by the rows of other tables that its keys lead to, as they stood at its decision."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
import pandas as pd

from nodecwr.core.settings import Settings
from nodecwr.core.types import FloatArray, IntArray
from nodecwr.data.columns import Column, category_positions, find_column
from nodecwr.data.encoders.labels import LabelHistory, RatedClasses
from nodecwr.data.encoders.statistics import MEMORY_ROWS, Statistic, StatisticsEncoder
from nodecwr.data.joins import JoinedPairs, Joins, KeyPath, path_title
from nodecwr.data.tables import leads_to_shared_rows
from nodecwr.data.timeline import Timeline
from nodecwr.errors import InputError

MAX_MAGNITUDE = 1e18  # keeps sums and squares within float32
RECENT_ROWS = 4  # the half-life of a recent mean, by judgement


class UsedColumns(Settings):
    """These are the columns of one table that make features: its numbers, and the commonest of its categories."""

    table: str
    numbers: list[str]
    categories: dict[str, list[str]]

    @property
    def names(self) -> list[str]:
        """These are the names of all the columns."""
        return [*self.numbers, *self.categories]

    def only(self, *names: str) -> "UsedColumns":
        """Return the same without the other columns."""
        numbers = [name for name in self.numbers if name in names]
        categories = {name: known for name, known in self.categories.items() if name in names}
        return UsedColumns(table=self.table, numbers=numbers, categories=categories)

    def column(self, joins: Joins, name: str) -> Column:
        """Return one of the columns, or raise `InputError` if it is not as in the fit. An empty table needs none."""
        table = joins.table(self.table)
        if not table.num_listed:
            return np.full(table.num_rows, np.nan)
        column = find_column(table.columns, name)
        if column is None:
            template = 'The model uses the column "{column}" of {table}, which {data} lacks.'
            data = joins.graph.name or "the data"
            raise InputError.of("missing_column", template, column=name, table=self.table, data=data)
        if name in self.numbers and isinstance(column, pd.Categorical):
            template = 'Column "{column}" of {table} holds text, but the model was fitted on numbers there.'
            raise InputError.of("text_for_numbers", template, column=name, table=self.table)
        return column

    def number_values(self, joins: Joins, rows: IntArray) -> Iterator[Statistic]:
        """Yield each numeric column at these rows, with NaN for the row -1."""
        for name in self.numbers:
            values = np.asarray(self.column(joins, name), np.float64).clip(-MAX_MAGNITUDE, MAX_MAGNITUDE)
            yield name, np.append(values, np.nan)[rows]

    def category_flags(self, joins: Joins, rows: IntArray) -> Iterator[Statistic]:
        """Yield, for each category, 1 at the rows that have it and 0 at the others."""
        for name, categories in self.categories.items():
            positions = np.append(category_positions(self.column(joins, name), categories), -1)[rows]
            for position, category in enumerate(categories):
                yield f"{name} = {category}", (positions == position).astype(np.float64)


class Lookup(StatisticsEncoder):
    """This encodes the one row that a case's key names, or that a key of that row names, such as its merchant's."""

    kind: Literal["lookup"] = "lookup"
    path: KeyPath
    columns: UsedColumns

    @property
    def title(self) -> str:
        return f"row of {path_title(self.path)}"

    def statistics(self, joins: Joins) -> Iterator[Statistic]:
        table = joins.table(self.columns.table)
        rows = joins.row_of_case(self.path)
        rows[rows >= table.num_listed] = -1
        yield "not found", (rows < 0).astype(np.float64)
        if joins.graph.time is not None and table.time is not None:
            yield "age", joins.decision_times - np.append(table.time, np.nan)[rows]
        for name, values in self.columns.number_values(joins, rows):
            yield name, values
            yield f"{name} is blank", np.isnan(values).astype(np.float64)
        yield from self.columns.category_flags(joins, rows)


class Summary(StatisticsEncoder):
    """This sums up the many rows that a path leads to: a customer's transactions, or the weather at an airport.

    With `classes`, those rows are other cases, such as the far ends of edges, and their known labels count too.
    """

    kind: Literal["summary"] = "summary"
    path: KeyPath
    columns: UsedColumns
    classes: RatedClasses | None = None

    @property
    def title(self) -> str:
        return path_title(self.path)

    def statistics(self, joins: Joins) -> Iterator[Statistic]:
        pairs, key_of_case = self._rows_by_key(joins)
        # An excerpt of a held graph has all of a case's own rows, but not those that many cases share.
        timeline = joins.timeline(pairs) if self._shares_rows else Timeline(pairs.rows, pairs.times)
        moments = timeline.moments_at(key_of_case, joins.decision_times)
        is_timed = joins.graph.time is not None
        # A row that always existed is no later than any other.
        summed_tables = [joins.table(step.table) for step in self.path if not step.is_forward]
        has_latest = is_timed and any(table.time is not None for table in summed_tables)
        # The rows behind a shared key pile up from one case to the next, whereas a case's own are all about it.
        piles_up = has_latest and self._shares_rows
        yield "count", timeline.count(moments).clip(max=MEMORY_ROWS if piles_up else np.inf)
        if is_timed:
            yield from time_statistics(timeline, moments, joins.decision_times)

        for name, values in self.columns.number_values(joins, pairs.cases):
            if not piles_up:
                yield from _number_statistics(name, values, timeline, moments)
            if has_latest:
                recent = timeline.mean(values, moments, RECENT_ROWS)
                yield f"latest {name}", timeline.mean(values, moments, half_life=0)
                yield f"recent mean of {name}", recent
                yield f"trend of {name}", _trend(timeline.mean(values, moments, half_life=1), recent)
        for name, flags in self.columns.category_flags(joins, pairs.cases):
            yield f"share of {name}", timeline.mean(flags, moments, RECENT_ROWS if piles_up else np.inf)
            if has_latest:
                yield f"latest {name}", timeline.mean(flags, moments, half_life=0)
        if self.classes:
            yield from self._case_statistics(joins, pairs, timeline, moments)

    @property
    def monotone(self) -> list[int]:
        return self.classes.monotone(sorted(self.curves)) if self.classes else super().monotone

    @property
    def _shares_rows(self) -> bool:
        return leads_to_shared_rows(self.path)

    def _rows_by_key(self, joins: Joins) -> tuple[JoinedPairs, IntArray]:
        """Return the pairs of a row to sum up and its key, and the key under which each case finds its own rows.

        Many cases may share the rows behind one key, and listing those for each would take quadratic time.
        """
        if not self._shares_rows:
            return joins.reversed(joins.follow(self.path)), np.arange(joins.graph.num_nodes)
        first, last = self.path
        keys = joins.key(last).rows
        rows = np.arange(len(keys))
        pairs = JoinedPairs(
            rows, keys, joins.row_times(last.table), joins.is_new(last.table), joins.row_ids(last.target)
        )
        return pairs.where(keys >= 0), joins.row_of_case((first,), key_value_only=True)

    def _case_statistics(
        self, joins: Joins, members: JoinedPairs, timeline: Timeline, moments: IntArray
    ) -> Iterator[Statistic]:
        """Yield what the other cases were like: how old, how well connected, and with which labels.

        Among `members`, each case is the key under which it finds the others.
        """
        graph = joins.graph
        assert self.classes
        assert graph.time is not None
        pairs = joins.reversed(members)
        ages = pairs.times - graph.time[pairs.rows]
        yield "mean age", timeline.mean(np.log1p(ages), moments)
        yield "least age", -timeline.maximum(-ages, moments)
        in_time = joins.known_by_decision(pairs)
        # A row may name a case that is still to come, and makes no pair until then.
        by_far_end = joins.timeline(pairs.no_earlier_than(graph.time[pairs.cases]))
        degrees = by_far_end.count(by_far_end.moments_at(in_time.rows, joins.decision_times[in_time.cases]))
        counts = np.bincount(in_time.cases, minlength=graph.num_nodes)
        log_degrees = np.bincount(in_time.cases, np.log(degrees), graph.num_nodes)
        yield "mean count of such rows", log_degrees / np.where(counts, counts, np.nan)
        yield from LabelHistory(joins, self.classes).statistics(members, joins.each_case(), [np.inf])


def time_statistics(timeline: Timeline, moments: IntArray, now: FloatArray) -> Iterator[Statistic]:
    """Yield how long before `now` the latest rows came, which tells their pace, and how long before it the first."""
    yield "time since the last", now - timeline.time_before(moments, 0)
    yield "time since the 5th last", now - timeline.time_before(moments, 4)
    yield "time since the 30th last", now - timeline.time_before(moments, 29)
    ages = np.nan_to_num(now - timeline.first_time(moments))
    yield "time since the first", np.where(timeline.count(moments) < MEMORY_ROWS, ages, np.inf)


def _trend(latest: FloatArray, recent: FloatArray) -> FloatArray:
    """Return the difference of two means of any size, which is 0 where it would only be a rounding error."""
    return np.where(np.isclose(latest, recent, rtol=1e-12, atol=0), 0, latest - recent)


def _number_statistics(name: str, values: FloatArray, timeline: Timeline, moments: IntArray) -> Iterator[Statistic]:
    means = timeline.mean(values, moments)
    maxima = timeline.maximum(values, moments)
    minima = -timeline.maximum(-values, moments)
    variances = (timeline.mean(values**2, moments) - means**2).clip(0)
    yield f"mean of {name}", means
    yield f"maximum of {name}", maxima
    yield f"minimum of {name}", minima
    yield f"sum of {name}", timeline.sum(np.nan_to_num(values), moments)
    yield f"deviation of {name}", np.where(minima == maxima, 0, np.sqrt(variances))  # 0, not a rounding error
    yield f"blank share of {name}", timeline.mean(np.isnan(values).astype(np.float64), moments)
