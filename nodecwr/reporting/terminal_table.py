"""This module makes the table that `nodecwr sweep` prints when it ends."""

from collections.abc import Sequence
from math import ceil

from rich.console import Group
from rich.table import Table
from rich.text import Text

from nodecwr.experiment.results import Sweep
from nodecwr.flat_keys import PUBLISHED_SPLIT
from nodecwr.phrases import counted, join_with_and
from nodecwr.reporting.arms import Arm, best_at_middle_aim, split_by, varies
from nodecwr.reporting.differing_settings import unnamed_settings
from nodecwr.reporting.grouping import PART_KEYS, GroupedResults
from nodecwr.reporting.split_means import means_over_splits
from nodecwr.reporting.wording import PERCENT_METRICS, UNDEFINED, format_metric, key_name, value_name

# With its title and caption, a table of this many rows about fills a terminal. Set by judgement.
MAX_ROWS = 24
# To fit in 80 characters, these keys share one column, and these objectives have short names.
METHOD_COLUMN_KEYS = ("method", *PART_KEYS, "variant")
SHORT_OBJECTIVE_NAMES = {"cost": "Cost", "coverage": "Cov"}
EXTRA_METRICS_PER_TABLE = 3  # more would not fit in 80 characters beside the settings


def summary_table(sweep: Sweep) -> Group:
    """Return the sweep's title, tables and caption, for a Rich console to print."""
    results = GroupedResults([sweep])
    split_means = means_over_splits(results)
    if 0 < len(split_means) <= MAX_ROWS and all(PUBLISHED_SPLIT in arm.keys for arm in results.arms):
        arms = split_means
        metric_columns = _metric_columns(results, arms)
        caption = "Test mean ± deviation over the published splits, of each one's mean over seeds."
    else:
        arms, selection = _select_arms(results)
        metric_columns = _metric_columns(results, arms) | _answer_all_column(results, arms)
        caption = _caption(results, len(arms), selection)

    setting_columns = _setting_columns(results, arms)
    tables = [_table(setting_columns, metric_columns)]
    for start in range(0, len(results.extra_metrics), EXTRA_METRICS_PER_TABLE):
        metrics = results.extra_metrics[start : start + EXTRA_METRICS_PER_TABLE]
        tables.append(_table(setting_columns, {_heading(metric): _column(arms, metric) for metric in metrics}))
    title = Text(f"{sweep.name} on {', '.join(results.graphs)}", style="bold")
    return Group(title, *tables, Text(" ".join([caption, *_cautions(results)]), style="dim"))


def _table(setting_columns: dict[str, list[str]], metric_columns: dict[str, list[str]]) -> Table:
    # Users' names are wrapped in `Text`, so that Rich does not read their brackets as markup.
    table = Table(box=None, padding=(0, 1, 0, 0))
    for heading in setting_columns:
        table.add_column(Text(heading.replace(" ", "\n")), overflow="fold")
    for heading in metric_columns:
        table.add_column(heading, justify="right", no_wrap=True)
    for cells in zip(*setting_columns.values(), *metric_columns.values(), strict=True):
        table.add_row(*map(Text, cells))
    return table


def _select_arms(results: GroupedResults) -> tuple[list[Arm], str]:
    """Return the arms to show, which are all if they are few, and a phrase that says how they were selected."""
    if len(results.arms) <= MAX_ROWS:
        return results.arms, "all"
    problems = results.first_problem_of_each_graph(results.arms)
    methods = [method for problem in problems for method in split_by(problem, results.method_keys)]
    if results.aim_keys and len(methods) <= MAX_ROWS:
        return [best_at_middle_aim(method) for method in methods], "each method at its middle d or c"
    winners = [best_at_middle_aim(problem) for problem in split_by(results.arms, results.problem_keys)]
    step = ceil(len(winners) / MAX_ROWS)
    return winners[::step], "the best on validation for each setting shown"


def _setting_columns(results: GroupedResults, arms: Sequence[Arm]) -> dict[str, list[str]]:
    """Return the cells of a column for each aim and each key that varies, by heading."""
    keys_by_heading: dict[str, list[str]] = {}
    for key in results.keys:
        is_telling = key in results.aim_keys or varies(results.arms, [key])
        if is_telling and any(key in arm.keys for arm in arms):
            heading = "method" if key in METHOD_COLUMN_KEYS else key_name(key)
            keys_by_heading.setdefault(heading, []).append(key)
    return {heading: [_setting_cell(arm, keys) for arm in arms] for heading, keys in keys_by_heading.items()}


def _setting_cell(arm: Arm, keys: Sequence[str]) -> str:
    return " ".join(_short_name(key, arm) for key in keys if key in arm.keys)


def _short_name(key: str, arm: Arm) -> str:
    value = arm.keys[key]
    if key == "objective" and value in SHORT_OBJECTIVE_NAMES:
        return SHORT_OBJECTIVE_NAMES[value]
    return value_name(key, value)


def _metric_columns(results: GroupedResults, arms: Sequence[Arm]) -> dict[str, list[str]]:
    columns = {_heading("accuracy"): _column(arms, "accuracy")}
    if results.any_rejects:
        columns[_heading("coverage")] = _column(arms, "coverage")
    if any(arm.cost for arm in arms):
        columns["0-d-1\nrisk"] = _column(arms, "risk")
    return columns


def _answer_all_column(results: GroupedResults, arms: Sequence[Arm]) -> dict[str, list[str]]:
    cells = [format_metric("risk", results.answer_all_risk(arm)) if arm.cost else UNDEFINED for arm in arms]
    return {"answer\nall": cells} if set(cells) - {UNDEFINED} else {}


def _heading(metric: str) -> str:
    return f"{metric}\n%" if metric in PERCENT_METRICS else metric


def _column(arms: Sequence[Arm], metric: str) -> list[str]:
    return [arm.format(metric, separator="±") for arm in arms]


def _caption(results: GroupedResults, num_rows: int, selection: str) -> str:
    seed_counts = [len(arm.finished_runs) for arm in results.arms] or [0]
    seeds = counted(max(seed_counts), "seed")
    if min(seed_counts) < max(seed_counts):
        seeds = f"{min(seed_counts)} to {seeds}"
    sentences = [f"Test mean ± deviation over {seeds}."]
    if any(arm.cost and arm.is_selective for arm in results.arms):
        sentences.append("Answer all is the most accurate model on validation. Rejecting all has risk d.")
    if num_rows < len(results.arms):
        sentences.append(f"{num_rows} of {len(results.arms):,} rows: {selection}.")
    return " ".join(sentences)


def _cautions(results: GroupedResults) -> list[str]:
    sentences = []
    if results.num_diverged:
        sentences.append(f"{counted(results.num_diverged, 'fit')} diverged.")
    unnamed_keys = unnamed_settings(results)
    if unnamed_keys:
        sentences.append(f"The rows also differ in {join_with_and(unnamed_keys)}; summary.csv has their values.")
    return sentences
