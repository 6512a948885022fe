"""These encoders describe a case by the earlier cases that share a key with it, and by the time at which it came."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd
from scipy.special import logit

from nodecwr.core.settings import Settings
from nodecwr.core.types import FloatArray, IntArray
from nodecwr.data.columns import category_positions
from nodecwr.data.encoders.base import numeric_columns
from nodecwr.data.encoders.labels import LabelHistory, RatedClasses, rate_name
from nodecwr.data.encoders.related import RECENT_ROWS, UsedColumns, time_statistics
from nodecwr.data.encoders.statistics import MEMORY_ROWS, Statistic, StatisticsEncoder, difference
from nodecwr.data.joins import JoinedPairs, Joins, KeyPath, is_forward, path_title
from nodecwr.data.tables import CASES

# The recent rates of a key follow about so many labels. They are a decade apart, so that one suits any pace of change.
HALF_LIVES = (3, 30, 300, np.inf)
BRIEF_HALF_LIVES = (30, np.inf)
OVERALL_HALF_LIVES = (30, 300)
HABIT_HALF_LIFE = 15

_HOUR = 3_600
_DAY = 24 * _HOUR
_WEEKDAY_OF_EPOCH = 3  # 1 January 1970 was a Thursday


class Grouping(Settings):
    """A grouping says which cases go together: those that `path` leads to one row, or to one category of `column`."""

    path: KeyPath = ()
    column: str | None = None

    @property
    def title(self) -> str:
        """This is the name of what the cases share."""
        return " of ".join(filter(None, [self.column, path_title(self.path)]))

    def members(self, joins: Joins) -> JoinedPairs:
        """Return each case with each of its keys, and the time from which it has that key."""
        assert joins.graph.time is not None
        pairs = joins.follow(self.path, key_value_only=self.column is None)
        if self.column is not None:
            pairs = self._with_categories(joins, pairs, self.column)
        pairs = pairs.no_earlier_than(joins.graph.time[pairs.cases])
        return pairs if is_forward(self.path) else pairs.without_repeats()

    def _with_categories(self, joins: Joins, pairs: JoinedPairs, name: str) -> JoinedPairs:
        """Return the pairs with each row's category in the place of the row. A blank one makes no pair."""
        table = self.path[-1].end if self.path else CASES
        column = UsedColumns(table=table, numbers=[], categories={}).column(joins, name)
        codes, categories = pd.factorize(column)
        is_filled = category_positions(column, [""]) != 0
        category_ids = _hashes(np.asarray(categories))
        return replace(pairs, rows=codes[pairs.rows], row_ids=category_ids).where(is_filled[pairs.rows])


class History(StatisticsEncoder):
    """This encodes the past of a case's key: how many cases had it and when, their numbers, and their known labels.

    A case with several keys of the kind gets the mean and the maximum over them.
    """

    kind: Literal["history"] = "history"
    grouping: Grouping
    classes: RatedClasses
    is_brief: bool = False
    """A brief history has only a count and the labels."""
    numbers: list[str] = []  # noqa: RUF012
    """A case's values in these columns are compared with those of the earlier cases."""
    habits: list[Grouping] = []  # noqa: RUF012
    """For each of these, it describes the earlier cases that shared that too, such as a payer's with this payee."""

    @property
    def title(self) -> str:
        return f"history of {self.grouping.title}"

    @property
    def monotone(self) -> list[int]:
        return self.classes.monotone(sorted(self.curves))

    def statistics(self, joins: Joins) -> Iterator[Statistic]:
        members = self.grouping.members(joins)
        askers = joins.known_by_decision(members)
        num_cases = joins.graph.num_nodes
        has_one_key = is_forward(self.grouping.path)
        num_keys = np.bincount(askers.cases, minlength=num_cases).astype(np.float64)
        yield "count of keys", num_keys
        for name, values in self._statistics_of_keys(joins, members, askers):
            maxima = np.full(num_cases, np.nan)
            if has_one_key:
                maxima[askers.cases] = values
                yield name, maxima
                continue
            np.fmax.at(maxima, askers.cases, values)
            yield f"highest {name}", maxima
            yield f"mean {name}", np.bincount(askers.cases, values, num_cases) / np.where(num_keys, num_keys, np.nan)

    def _statistics_of_keys(self, joins: Joins, members: JoinedPairs, askers: JoinedPairs) -> Iterator[Statistic]:
        """Yield statistics with a value for each of `askers`, which are the members known by their own decisions."""
        graph = joins.graph
        assert graph.time is not None
        now = graph.time[askers.cases]
        timeline = joins.timeline(members)
        earlier = timeline.moments_at(askers.rows, _just_before(now))
        num_earlier = timeline.count(earlier)
        yield "count of earlier cases", num_earlier.clip(max=MEMORY_ROWS)

        labels = LabelHistory(joins, self.classes)
        half_lives = BRIEF_HALF_LIVES if self.is_brief else HALF_LIVES
        yield from labels.statistics(members, askers, half_lives)
        if self.is_brief:
            return

        by_decision = timeline.moments_at(askers.rows, joins.decision_times[askers.cases])
        yield "count of cases until the decision", timeline.count(by_decision) - num_earlier
        yield from time_statistics(timeline, earlier, now)
        for name, column in zip(self.numbers, numeric_columns(graph, self.numbers), strict=True):
            # On this scale a difference between amounts is their ratio, and a negative number has a place too.
            logarithms = np.arcsinh(column, dtype=np.float64)
            values = logarithms[members.cases]
            current = logarithms[askers.cases]
            means = timeline.mean(values, earlier, MEMORY_ROWS)
            yield f"mean of {name}", means
            yield f"{name} against the mean", difference(current, means)
            yield f"{name} against the last", difference(current, timeline.mean(values, earlier, half_life=0))
            yield f"recent mean of {name}", timeline.mean(values, by_decision, RECENT_ROWS)
        for habit in self.habits:
            alike = _with_habit(joins, habit, members)
            alike_askers = joins.known_by_decision(alike)
            by_habit = joins.timeline(alike)
            earlier_alike = by_habit.moments_at(alike_askers.rows, _just_before(now))
            shares = by_habit.count(earlier_alike) / np.where(num_earlier, num_earlier, np.nan)
            yield f"share with this {habit.title}", shares
            yield f"time since this {habit.title}", now - by_habit.time_before(earlier_alike, 0)
            is_first = by_habit.count(by_habit.moments_at(alike.rows, _just_before(alike.times))) == 0
            yield f"share with a new {habit.title}", timeline.mean(is_first.astype(float), earlier, HABIT_HALF_LIFE)
            for name, rates in labels.rates(alike, alike_askers, HABIT_HALF_LIFE):
                yield f"{name} with this {habit.title}", rates


class RecentLabels(StatisticsEncoder):
    """This encodes the recent rates of the labels among all cases. Any more of their history would tell the date."""

    kind: Literal["recent"] = "recent"
    classes: RatedClasses

    @property
    def title(self) -> str:
        return "history of all cases"

    @property
    def monotone(self) -> list[int]:
        return self.classes.monotone(sorted(self.curves))

    def statistics(self, joins: Joins) -> Iterator[Statistic]:
        labels = LabelHistory(joins, self.classes)
        for half_life in OVERALL_HALF_LIVES:
            for name, rates in labels.overall_rates(half_life).items():
                yield rate_name(name, half_life), logit(rates)


class Clock(StatisticsEncoder):
    """This encodes the hour and the weekday of a case's time, and how long before it the case's other dates lie."""

    kind: Literal["clock"] = "clock"
    dates: list[str]

    @property
    def title(self) -> str:
        return "time"

    def statistics(self, joins: Joins) -> Iterator[Statistic]:
        seconds = joins.graph.time
        assert seconds is not None
        yield "hour", seconds % _DAY / _HOUR
        yield "weekday", (seconds // _DAY + _WEEKDAY_OF_EPOCH) % 7
        for name, column in zip(self.dates, numeric_columns(joins.graph, self.dates), strict=True):
            yield f"since {name}", seconds - column


def _with_habit(joins: Joins, habit: Grouping, members: JoinedPairs) -> JoinedPairs:
    """Return the members with a key for each pair of their key and their group in `habit`. Blanks are a group too."""
    grouped = habit.members(joins)
    group_of_case = np.zeros(joins.graph.num_nodes, np.int64)
    group_of_case[grouped.cases] = grouped.rows + 1
    codes, combinations = pd.factorize(members.rows.astype(np.int64) << 32 | group_of_case[members.cases])
    keys, groups = np.divmod(combinations, 2**32)
    group_ids = np.append(-1, grouped.row_ids)
    return replace(members, rows=codes, row_ids=_hashes(members.row_ids[keys]) + group_ids[groups])


def _hashes(values: np.ndarray) -> IntArray:
    return pd.util.hash_array(values, categorize=False).view(np.int64)


def _just_before(times: FloatArray) -> FloatArray:
    return np.nextafter(times, -np.inf)
