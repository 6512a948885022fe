"""What the sweeps' Optuna searches did: progress, what mattered, and tuned beside untuned."""

from collections.abc import Mapping, Sequence
from math import nan
from typing import Any

import numpy as np
import pandas as pd

from nodecwr.experiment.results import Sweep
from nodecwr.flat_keys import SYMBOLS
from nodecwr.metrics import METRICS
from nodecwr.reporting.charts import ANSWER_ALL_STYLE, GUIDE_STYLE, Axis, Chart, Line, Style
from nodecwr.reporting.grouping import Arm, GroupedResults, grouped
from nodecwr.reporting.sweep_tables import FOLDED_ABOVE, exact_figures, headline_figures, identity
from nodecwr.reporting.tables import Row, Table
from nodecwr.reporting.wording import describe_keys, format_metric, key_name, value_name

TRIAL_STYLES = {
    "complete": Style.nth(0).unjoined(),
    "pruned": Style("#888888", "x", "none"),
}
GOAL_NAMES = {
    "aurc": "AURC",
    "augrc": "AUGRC",
    "ece": "ECE",
    "ap": "AP",
    "macro_f1": "macro F1",
    "brier": "Brier score",
}
BEST = Style(Style.nth(1).colour)


def search_blocks(results: GroupedResults) -> list[Chart | Table]:
    searches = [arms[0] for arms in _searched_cells(results)]
    for_one_figure = [arm for arm in searches if len(_goals(arm.sweep)) == 1]
    return [_winners(results), _progress(results, for_one_figure), _importance(searches), _trials(results)]


def trials_made(sweeps: Sequence[Sweep]) -> tuple[int, int]:
    """How many trials, and how many fits they took."""
    fits = [_fits(sweep, trial) for sweep in sweeps for trial in sweep.trials.to_dict("records")]
    return len(fits), sum(fits)


def _fits(sweep: Sweep, trial: Mapping[str, Any]) -> int:
    if "fits" in trial:
        return trial["fits"]
    return 1 if trial["state"] == "pruned" else sweep.plan.space["tune"]["seeds"]  # as format 1 pruned


def _goals(sweep: Sweep) -> list[str]:
    return [sweep.plan.minimize] if sweep.plan.minimize else sweep.plan.maximize


def _goal_name(goal: str) -> str:
    name = goal.removeprefix("val_")
    return f"Validation {GOAL_NAMES.get(name, name.replace('_', ' '))}"


def _search_name(results: GroupedResults, arm: Arm) -> str:
    """By the keys that it did not move."""
    moved = {key for key in arm.keys if key in arm.sweep.trials}
    moved |= {key.replace("objective.", "rule.") for key in moved}
    return describe_keys(arm.keys, [key for key in results.keys if key not in {"rule", "variant", *moved}])


def _trials(results: GroupedResults) -> Table:
    rows, searches = [], _searched_cells(results)
    for arms in searches:
        sweep, name, goals = arms[0].sweep, _search_name(results, arms[0]), _goals(arms[0].sweep)
        tried = _own_rows(sweep.trials, arms[0])
        searched = [key for key in sweep.key_columns if key in tried and tried[key].notna().any()]
        chosen = {arm.summary["number"] for arm in arms if arm.on_frontier}
        if len(goals) == 1 and len(values := tried["value"][tried["state"] == "complete"]):
            chosen = {tried["number"][values.idxmin() if sweep.plan.minimize else values.idxmax()]}
        for trial in tried.to_dict("records"):
            won = trial["number"] in chosen
            shown = {"Search": name if searches[1:] else "", "Trial": str(trial["number"])}
            shown["Outcome"] = ("on the frontier" if goals[1:] else "chosen") if won else trial["state"]
            shown |= {_goal_name(goal): format_metric("aurc", trial.get(goal, trial["value"])) for goal in goals}
            shown |= {"Fits": str(_fits(sweep, trial)), "Epochs": str(trial.get("epochs", ""))}
            shown |= {SYMBOLS.get(key, key_name(key)): value_name(key, trial[key]) for key in searched}
            rows.append(Row(shown, {"search": name, **trial, "chosen": won}, "good" if won else ""))
    note = "Means over each trial's seeds. A pruned trial shows its first seed, at the epoch at which it was stopped."
    return Table("trials", "Every trial", note, rows, len(rows) > FOLDED_ABOVE, leading=("Search", "Trial", "Outcome"))


def _own_rows(table: pd.DataFrame, arm: Arm) -> pd.DataFrame:
    return table[table["cell"] == arm.summary["grid_cell"]]


def _searched_cells(results: GroupedResults) -> list[list[Arm]]:
    arms = (arm for arm in results.arms if "variant" in arm.keys)
    return grouped(arms, lambda arm: (arm.keys["sweep"], arm.summary["grid_cell"]))


def _winners(results: GroupedResults) -> Table:
    rows, searched = [], list(dict.fromkeys(key for arm in results.arms for key in arm.tuned))
    for arms in _searched_cells(results):
        for arm in (arm for arm in arms if arm.keys["rule"] == arms[0].keys["rule"]):
            shown, exact = identity(results, [arm])
            values = {key: (arm.keys | arm.tuned).get(key) for key in searched}
            shown |= {key_name(key): value_name(key, value) for key, value in values.items()}
            shown |= {"Seeds": str(len(arm.finished))} | headline_figures(results, arm)
            exact |= values | exact_figures(results, arm, METRICS)
            rows.append(Row(shown, exact))
    note = "Test figures, under the rule that the search used. Validation nodes alone chose the tuned values."
    notes = dict.fromkeys(own for sweep in results.sweeps for own in sweep.notes)
    return Table("tuned", "Tuned beside untuned", " ".join([note, *notes]), rows)


def _progress(results: GroupedResults, searches: list[Arm]) -> Chart:
    panels = {}
    for arm in searches:
        tried = _own_rows(arm.sweep.trials, arm)
        by_state = {state: tried[tried["state"] == state] for state in TRIAL_STYLES}
        lines = [
            Line(
                f"{state.capitalize()} trial",
                trials["number"],
                trials["value"],
                TRIAL_STYLES[state],
                guide=state == "pruned",
            )
            for state, trials in by_state.items()
            if len(trials)
        ]
        if len(complete := by_state["complete"]):
            steps = np.append(np.repeat(complete["number"], 2)[1:], tried["number"].max())
            best = complete["value"].cummin() if arm.sweep.plan.minimize else complete["value"].cummax()
            lines.append(Line("Best so far", steps, np.repeat(best, 2), BEST))
        if arm.sweep.plan.minimize == "val_risk":
            ends = [0, len(tried) - 1]
            lines.append(Line("Answer all", ends, [results.answer_all(arm, "val")] * 2, ANSWER_ALL_STYLE))
            lines.append(Line("Reject all", ends, [arm.cost or nan] * 2, GUIDE_STYLE, guide=True))
        failed = (tried["state"] == "failed").sum()
        panels[_search_name(results, arm) + (f" ({failed} failed)" if failed else "")] = lines
    better = " or ".join(dict.fromkeys("lower" if arm.sweep.plan.minimize else "higher" for arm in searches))
    note = (
        f"{better.capitalize()} is better. A pruned trial shows its first seed when it was stopped, "
        "unless that is off the chart."
    )
    y = Axis(" or ".join(dict.fromkeys(_goal_name(_goals(arm.sweep)[0]) for arm in searches)))
    return Chart("search_progress", "Search progress", note, Axis("Trial", integer=True), y, panels)


def _importance(searches: list[Arm]) -> Chart:
    tables = [own for arm in searches if len(own := _own_rows(arm.sweep.importance, arm))]
    shares = pd.DataFrame([dict(zip(map(key_name, own["param"]), own["importance"], strict=True)) for own in tables])
    means = shares.mean().sort_values()
    points = shares[means.index].set_axis(range(len(means)), axis="columns").melt().dropna()
    lines = [
        Line(
            "One search",
            points["value"],
            points["variable"],
            Style(Style.nth(0).colour, "o", "none", hollow=True),
        ),
        Line("Mean", means, range(len(means)), Style(Style.nth(1).colour, "D", "none", size=7)),
    ]
    note = "Optuna's estimate of each parameter's share in what sets the best trials apart; rough with few trials."
    axes = Axis("Importance (%)", percent=True), Axis(names=list(means.index))
    return Chart("search_importance", "Parameter importance", note, *axes, {"": lines} if len(means) else {})
