"""The table that a sweep ends with."""

from math import ceil, nan

from rich.console import Group
from rich.table import Table
from rich.text import Text

from nodecwr.experiment.results import Sweep
from nodecwr.reporting.grouping import NAMING_KEYS, Arm, GroupedResults, best_at_middle_aim, split_by
from nodecwr.reporting.wording import counted, format_metric, key_name, value_name

MOST_ROWS = 24


def summary_table(sweep: Sweep) -> Group:
    results = GroupedResults([sweep])
    arms, choice = _rows(results)
    table = Table(box=None, padding=(0, 1, 0, 0))
    settings, figures = _settings(results, arms), _figures(results, arms)
    for heading in settings:
        table.add_column(Text(heading), overflow="fold")
    for heading in figures:
        table.add_column(heading, justify="right", no_wrap=True)
    for row in zip(*settings.values(), *figures.values(), strict=True):
        table.add_row(*map(Text, row))
    title = Text(f"{sweep.name} on {', '.join(results.graphs)}", style="bold")
    return Group(title, table, Text(_caption(results, len(arms), choice), style="dim"))


def _rows(results: GroupedResults) -> tuple[list[Arm], str]:
    """Every arm if they are few, or else a choice of them, and what that choice is."""
    if len(results.arms) <= MOST_ROWS:
        return results.arms, "all"
    firsts = [split_by(arms, results.problem_keys)[0] for arms in split_by(results.arms, ["data"])]
    methods = [method for arms in firsts for method in split_by(arms, results.method_keys)]
    if results.aim_keys and len(methods) <= MOST_ROWS:
        return list(map(best_at_middle_aim, methods)), "each method at its middle d or c"
    best = list(map(best_at_middle_aim, split_by(results.arms, results.problem_keys)))
    return best[:: ceil(len(best) / MOST_ROWS)], "the best on validation for each setting shown"


def _settings(results: GroupedResults, arms: list[Arm]) -> dict[str, list[str]]:
    """A column for each key that varies. Those whose values are names share one."""
    columns: dict[str, list[str]] = {}
    for key in results.keys:
        if key in results.aim_keys or len(split_by(results.arms, [key])) > 1:
            heading = "method" if key in (*NAMING_KEYS, "variant") else key_name(key)
            values = [value_name(key, arm.keys.get(key)) for arm in arms]
            if key == "objective":
                values = [value.removeprefix("NodeCwR-") for value in values]
            earlier = columns.get(heading, [""] * len(arms))
            columns[heading] = [f"{start} {value}".strip() for start, value in zip(earlier, values, strict=True)]
    return columns


def _figures(results: GroupedResults, arms: list[Arm]) -> dict[str, list[str]]:
    priced = any(arm.cost for arm in arms)
    headings = {"accuracy": "accuracy\n%", "coverage": "coverage\n%" * results.rejects, "risk": "0-d-1\nrisk" * priced}
    columns = {
        heading: [arm.shown(metric).replace(" ± ", "±") for arm in arms]
        for metric, heading in headings.items()
        if heading
    }
    return columns | (
        {"answer\nall": [format_metric("risk", results.answer_all(arm) if arm.cost else nan) for arm in arms]}
        if priced
        else {}
    )


def _caption(results: GroupedResults, rows: int, choice: str) -> str:
    seeds = [len(arm.finished) for arm in results.arms] or [0]
    fewest = f"{min(seeds)} to " if min(seeds) < max(seeds) else ""
    sentences = [f"Test mean ± deviation over {fewest}{counted(max(seeds), 'seed')}."]
    if any(arm.cost for arm in results.arms):
        sentences.append("Answer all is the most accurate model on validation. Rejecting all has risk d.")
    if rows < len(results.arms):
        sentences.append(f"{rows} of {len(results.arms):,} rows: {choice}.")
    if results.diverged:
        sentences.append(f"{counted(results.diverged, 'fit')} diverged.")
    return " ".join(sentences)
