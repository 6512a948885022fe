"""This module says what time did to a fit: which rows came too late to be used, and how each test period went."""

from collections.abc import Sequence
from math import isnan

import numpy as np

from nodecwr.core.settings import Settings
from nodecwr.core.types import FloatArray
from nodecwr.data.folds import fold_name
from nodecwr.data.graph import Graph
from nodecwr.data.joins import Joins, table_title
from nodecwr.data.schema import NO_TABLES
from nodecwr.data.splits import Split
from nodecwr.data.tables import CASES, paths_from_cases
from nodecwr.data.timing import is_provisional
from nodecwr.findings import Finding, Option
from nodecwr.rules.protocol import LabelledDecisions

_SECONDS_IN_UNIT = {"d": 86_400, "h": 3_600, "s": 1}


class Period(Settings):
    """A period is one forward fold, with the metrics of its nodes. One that is undefined there is None."""

    first: str
    last: str
    nodes: int
    coverage: float
    accuracy: float | None
    risk: float | None
    ap: float | None


def measure_periods(graph: Graph, split: Split, tested: LabelledDecisions) -> tuple[Period, ...]:
    """Return the metrics of each forward fold that serves as a test. `tested` has the decisions on `split.test`."""
    if not split.in_time:
        return ()
    assert graph.time is not None
    periods = []
    for fold in split.test_folds:
        nodes = split.held_out[fold_name(fold)].nodes
        rows = np.isin(split.test.nodes, nodes)
        metrics = LabelledDecisions(
            labels=tested.labels[rows], decisions=tested.decisions[rows], rule=tested.rule, rare_class=tested.rare_class
        ).metrics()
        defined = {name: value for name, value in metrics.items() if not isnan(value)}
        period = Period(
            first=_format_time(graph, graph.time[nodes].min()),
            last=_format_time(graph, graph.time[nodes].max()),
            nodes=len(nodes),
            coverage=defined["coverage"],
            accuracy=defined.get("accuracy"),
            risk=defined.get("risk"),
            ap=defined.get("ap"),
        )
        periods.append(period)
    return tuple(periods)


def period_lines(periods: Sequence[Period]) -> list[str]:
    """Return a line for each period, under a heading."""
    if not periods:
        return []
    lines = ["By period, each scored by a model that was trained on the labels known at its start:"]
    for period in periods:
        parts = [f"{period.nodes:,} nodes", f"coverage {period.coverage:.1%}"]
        if period.accuracy is not None:
            parts.append(f"accuracy of the answers {period.accuracy:.1%}")
        if period.risk is not None:
            parts.append(f"risk {period.risk:.3f}")
        if period.ap is not None:
            parts.append(f"average precision {period.ap:.3f}")
        lines.append(f"  {period.first} to {period.last}: {', '.join(parts)}")
    return lines


def describe_timing(graph: Graph) -> list[Finding]:
    """Return the lines that say when nodes are decided, and what comes too late for that."""
    if graph.time is None:
        return []
    template = "A node is decided {wait} after its time, and its label is known just after that"
    if (graph.label_delay or 0) > graph.wait:
        template = "A node is decided {wait} after its time, and its label is known {delay} after its time"
    spans = {"wait": _format_span(graph, graph.wait), "delay": _format_span(graph, graph.label_delay or 0)}
    lines = [Finding("timing", template, **spans)]

    for table, lags in _lags_by_table(Joins(graph)).items():
        late = lags[lags > graph.wait]
        if len(late):
            template = (
                "Too late for their node's decision, and not used for it: {share:.1%} of the rows of {table}. "
                "With {wait} that would be {half:.1%}"
            )
            longer_wait = float(np.quantile(late, 0.5, method="lower"))
            wait = Option("wait", _format_span(graph, longer_wait))
            shares = {"share": len(late) / len(lags), "half": float(np.mean(lags > longer_wait))}
            lines.append(Finding("late_rows", template, table=table_title(table), wait=wait, **shares))

    num_provisional = int(is_provisional(graph).sum())
    if num_provisional:
        template = "Provisional, since their wait has not ended, and so scored but not trained on: {count:,} nodes"
        lines.append(Finding("provisional", template, count=num_provisional))
    return lines


def suggest_time(graph: Graph) -> list[Finding]:
    """Return a caution if the nodes have a column of dates, and the fit was not told to follow any."""
    dates = [name for name, column in (graph.schema or NO_TABLES).columns.items() if column.is_date]
    has_own_split = any(mask is not None for mask in (graph.train_mask, graph.val_mask, graph.test_mask))
    if graph.time is not None or not dates or has_own_split:
        return []
    template = (
        'The metrics are for a random split, in which later nodes train too. If "{column}" says when each node came '
        "and the model is for later ones, pass {time}."
    )
    return [Finding("random_split_of_dates", template, column=dates[0], time=Option("time", dates[0]))]


def _lags_by_table(joins: Joins) -> dict[str, FloatArray]:
    """Return how long after its case each directly related row came. An edge counts once for each end."""
    assert joins.graph.time is not None
    lags: dict[str, FloatArray] = {}
    for path in paths_from_cases(joins.tables):
        table = path[-1].end
        if len(path) == 1 and table != CASES:
            pairs = joins.follow(path)
            pairs = pairs.where(pairs.rows < joins.tables[table].num_listed)
            lags[table] = np.append(lags.get(table, []), pairs.times - joins.graph.time[pairs.cases])
    return lags


def _format_span(graph: Graph, span: float) -> str:
    """Write a span as an option takes it, in the largest unit that it fills twice."""
    if not (graph.schema or NO_TABLES).has_times_in_seconds:
        return f"{span:.10g}"
    unit = next((unit for unit, seconds in _SECONDS_IN_UNIT.items() if span >= 2 * seconds), "s")
    return f"{round(span / _SECONDS_IN_UNIT[unit], 2):.10g}{unit}"


def _format_time(graph: Graph, time: float) -> str:
    time_type = (graph.schema or NO_TABLES).time_type
    if time_type is None or not time_type.is_date:
        return f"{time:.10g}"
    return str(np.datetime64(int(time), "s").astype("datetime64[m]")).replace("T", " ").removesuffix(" 00:00")
