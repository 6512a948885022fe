"""This module shows what the sweeps' searches did: tuned beside untuned, progress, importance and every trial."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import nan
from typing import Any

import numpy as np
import pandas as pd

from nodecwr.flat_keys import SYMBOLS
from nodecwr.metrics import METRICS
from nodecwr.reporting.arms import Arm, group_by
from nodecwr.reporting.charts import ANSWER_ALL_STYLE, BLUE, GUIDE_STYLE, ORANGE, Axis, Chart, Line, Style
from nodecwr.reporting.grouping import GroupedResults
from nodecwr.reporting.page import Block
from nodecwr.reporting.sweep_tables import arm_columns, exact_metrics, shown_metrics
from nodecwr.reporting.tables import MAX_UNFOLDED_ROWS, ReportTable, Row
from nodecwr.reporting.wording import ANSWER_ALL, REJECT_ALL, describe_keys, format_metric, key_name, value_name

GOAL_NAMES = {
    "aurc": "AURC",
    "augrc": "AUGRC",
    "ece": "ECE",
    "ap": "AP",
    "roc_auc": "ROC-AUC",
    "macro_f1": "macro F1",
    "brier": "Brier score",
}


@dataclass(frozen=True)
class SearchedCell:
    """This holds what the search of one grid cell left.

    `arms` are its untuned arms and its tuned ones or its frontier's. `goals` are the metrics that it optimised.
    `trials` and `importance` are its rows of the sweep's tables of those names.
    """

    name: str
    arms: list[Arm]
    goals: list[str]
    minimizes: bool
    trials: pd.DataFrame
    importance: pd.DataFrame

    def trials_in(self, state: str) -> pd.DataFrame:
        """Return the trials that are "complete", "pruned" or "failed"."""
        return self.trials[self.trials["state"] == state]

    def winning_trials(self) -> set[int]:
        """Return the number of the best complete trial or, with several goals, those of the frontier."""
        if len(self.goals) > 1:
            return {arm.summary["number"] for arm in self.arms if arm.on_frontier}
        complete = self.trials_in("complete")
        if complete.empty:
            return set()
        best_row = complete["value"].idxmin() if self.minimizes else complete["value"].idxmax()
        return {complete["number"][best_row]}


def search_blocks(results: GroupedResults) -> list[Block]:
    """Return the blocks of the section on searches."""
    searched_arms = [arm for arm in results.arms if "variant" in arm.keys]
    arms_by_search = group_by(searched_arms, lambda arm: (arm.keys["sweep"], arm.summary["grid_cell"]))
    searches = [_read_search(results, arms) for arms in arms_by_search]
    return [
        _tuned_table(results, searches),
        _progress_chart(results, [search for search in searches if len(search.goals) == 1]),
        _importance_chart(searches),
        _trials_table(searches),
    ]


def _read_search(results: GroupedResults, arms: list[Arm]) -> SearchedCell:
    arm = arms[0]
    sweep = arm.sweep
    grid_cell = arm.summary["grid_cell"]
    # A search is named by the keys that it did not move. A rule's d or c moves with the objective's.
    moved_keys = {key for key in arm.keys if key in sweep.trials}
    moved_keys |= {key.replace("objective.", "rule.") for key in moved_keys}
    naming_keys = [key for key in results.keys if key not in {"rule", "variant", *moved_keys}]
    return SearchedCell(
        name=describe_keys(arm.keys, naming_keys),
        arms=arms,
        goals=[sweep.plan.minimize] if sweep.plan.minimize else sweep.plan.maximize,
        minimizes=bool(sweep.plan.minimize),
        trials=sweep.trials[sweep.trials["cell"] == grid_cell],
        importance=sweep.importance[sweep.importance["cell"] == grid_cell],
    )


def _goal_name(goal: str) -> str:
    metric = goal.removeprefix("val_")
    return f"Validation {GOAL_NAMES.get(metric, metric.replace('_', ' '))}"


def _tuned_table(results: GroupedResults, searches: Sequence[SearchedCell]) -> ReportTable:
    tuned_keys = list(dict.fromkeys(key for arm in results.arms for key in arm.tuned))
    rows = []
    for search in searches:
        searched_rule = search.arms[0].keys["rule"]
        for arm in search.arms:
            if arm.keys["rule"] != searched_rule:
                continue
            shown, exact = arm_columns(results, [arm])
            values = arm.keys | arm.tuned
            for key in tuned_keys:
                shown[key_name(key)] = value_name(key, values.get(key))
                exact[key] = values.get(key)
            shown |= shown_metrics(results, arm)
            exact |= exact_metrics(results, arm, [*METRICS, *results.extra_metrics])
            rows.append(Row(shown, exact))
    note = "Test figures, under the rule that the search used. Validation nodes alone chose the tuned values."
    return ReportTable("tuned", "Tuned beside untuned", note, rows)


def _trials_table(searches: Sequence[SearchedCell]) -> ReportTable:
    rows = []
    for search in searches:
        trials = search.trials
        sweep_keys = search.arms[0].sweep.key_columns
        searched_keys = [key for key in sweep_keys if key in trials and trials[key].notna().any()]
        winners = search.winning_trials()
        for trial in trials.to_dict("records"):
            won = trial["number"] in winners
            shown = {"Search": search.name} if len(searches) > 1 else {}
            shown |= _shown_trial(search, trial, won)
            for key in searched_keys:
                shown[SYMBOLS.get(key, key_name(key))] = value_name(key, trial[key])
            exact = {"search": search.name, **trial, "chosen": won}
            rows.append(Row(shown, exact, tone="good" if won else ""))
    note = "Means over each trial's seeds. A pruned trial shows its first seed, at the epoch at which it was stopped."
    folded = len(rows) > MAX_UNFOLDED_ROWS
    return ReportTable("trials", "Every trial", note, rows, folded=folded, leading=("Search", "Trial", "Outcome"))


def _shown_trial(search: SearchedCell, trial: Mapping[str, Any], won: bool) -> dict[str, str]:
    shown = {"Trial": str(trial["number"]), "Outcome": trial["state"]}
    if won:
        shown["Outcome"] = "chosen" if len(search.goals) == 1 else "on the frontier"
    for goal in search.goals:
        # Every goal is shown as AURC is: as a fraction with four decimals.
        shown[_goal_name(goal)] = format_metric("aurc", trial.get(goal, trial["value"]))
    # A count that a manifest does not record is left blank.
    shown["Fits"] = str(trial.get("fits", ""))
    shown["Epochs"] = str(trial.get("epochs", ""))
    return shown


def _progress_chart(results: GroupedResults, searches: Sequence[SearchedCell]) -> Chart:
    """Return the chart of each trial's value and the best so far, for searches that have one goal."""
    panels = {}
    for search in searches:
        num_failed = len(search.trials_in("failed"))
        title = f"{search.name} ({num_failed} failed)" if num_failed else search.name
        panels[title] = _progress_lines(results, search)
    directions = dict.fromkeys("lower" if search.minimizes else "higher" for search in searches)
    note = (
        f"{' or '.join(directions).capitalize()} is better. A pruned trial shows its first seed when it was stopped, "
        "unless that is off the chart."
    )
    goal_names = dict.fromkeys(_goal_name(search.goals[0]) for search in searches)
    x_axis = Axis("Trial", integer=True)
    return Chart("search_progress", "Search progress", note, x_axis, Axis(" or ".join(goal_names)), panels)


def _progress_lines(results: GroupedResults, search: SearchedCell) -> list[Line]:
    complete = search.trials_in("complete")
    pruned = search.trials_in("pruned")
    lines = []
    if not complete.empty:
        lines.append(Line("Complete trial", complete["number"], complete["value"], Style.nth(0).unjoined()))
    if not pruned.empty:
        lines.append(Line("Pruned trial", pruned["number"], pruned["value"], Style.scatter("#888888", "x"), guide=True))
    if not complete.empty:
        best_so_far = complete["value"].cummin() if search.minimizes else complete["value"].cummax()
        # Each value is held from its own trial to the next, which draws a staircase.
        corners = np.append(np.repeat(complete["number"], 2)[1:], search.trials["number"].max())
        lines.append(Line("Best so far", corners, np.repeat(best_so_far, 2), Style(ORANGE)))
    if search.goals == ["val_risk"]:
        arm = search.arms[0]
        ends = [0, len(search.trials) - 1]
        lines.append(Line(ANSWER_ALL, ends, [results.answer_all_risk(arm, "val")] * 2, ANSWER_ALL_STYLE))
        lines.append(Line(REJECT_ALL, ends, [arm.cost or nan] * 2, GUIDE_STYLE, guide=True))
    return lines


def _importance_chart(searches: Sequence[SearchedCell]) -> Chart:
    """Return the chart of each parameter's importance in each search, with the most important on top."""
    tables = [search.importance for search in searches if not search.importance.empty]
    # It has a row for each search and a column for each parameter.
    importance = pd.DataFrame([table.set_index("param")["importance"] for table in tables]).rename(columns=key_name)
    means = importance.mean().sort_values()
    heights = range(len(means))
    points = importance[means.index].set_axis(heights, axis="columns").melt(var_name="height").dropna()
    lines = [
        Line("One search", points["value"], points["height"], Style.scatter(BLUE, "o", hollow=True)),
        Line("Mean", means, heights, Style.scatter(ORANGE, "D", size=7)),
    ]
    note = "Optuna's estimate of each parameter's share in what sets the best trials apart; rough with few trials."
    x_axis = Axis("Importance (%)", percent=True)
    y_axis = Axis(names=list(means.index))
    return Chart("search_importance", "Parameter importance", note, x_axis, y_axis, {"": lines} if tables else {})
