"""An arm is what a sweep's report shows as one row or point: one cell under one rule, with all its seeds.

This module reads arms from sweeps, groups them, and chooses among them on validation nodes.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import inf, isnan, nan
from typing import Any, TypeVar

from nodecwr.experiment.graph_names import graph_name, is_data_key
from nodecwr.experiment.measurement import GENERAL_METRICS
from nodecwr.experiment.results import RULE_COLUMNS, Sweep
from nodecwr.flat_keys import RULE_COST, RULE_COVERAGE, RULE_DELTA, RULE_RISK, TRAINED_COST, TRAINED_COVERAGE
from nodecwr.reporting.wording import format_mean

# These ask for something else than right answers: to find one class, or prediction sets. Each value is another task.
TASK_KEYS = ["rule.miss_cost", "rule.recall", "rule.precision", "rule.alpha"]
# An aim is what a rule is asked to meet: a cost of rejection d, a coverage c, a risk, so many reviews, or such a task.
AIM_KEYS = [RULE_COST, RULE_COVERAGE, RULE_RISK, "rule.reviews", *TASK_KEYS]
# These usually follow from an aim, and are shown only where they do not.
SECONDARY_AIM_KEYS = [RULE_DELTA, TRAINED_COST, TRAINED_COVERAGE]

# Together these tell a sweep's arms apart.
ARM_COLUMNS = ["cell", *RULE_COLUMNS]
RUN_COLUMNS = [
    "seed",
    "status",
    "epochs",
    "seconds",
    "fit",
    "threshold",
    "positive_number",
    "val_coverage",
    "val_accuracy",
    "val_error",
    "test_coverage",
    "test_accuracy",
    "test_error",
    "test_risk",
    "jackknife",
]

Item = TypeVar("Item")


@dataclass(frozen=True, eq=False)
class Arm:
    """An arm is one cell under one rule, with all its seeds.

    Attributes:
        keys: The keys that have a value, with the sweep's name under "sweep", and the graph's under "data".
        tuned: The keys whose values a search chose. They are not in `keys`, except for d and c, which place a
            frontier's points as they do a grid's.
        summary: The arm's row of `Sweep.summary`.
        runs: Its rows of `Sweep.results`, one for each seed.
    """

    sweep: Sweep
    keys: dict[str, Any]
    tuned: dict[str, Any]
    summary: dict[str, Any]
    runs: list[dict[str, Any]]

    @property
    def rejects(self) -> bool:
        """Return whether the arm may reject nodes. Only a plain model under its native rule never does."""
        return self.keys["objective"] != "plain" or self.keys["rule"] != "native"

    @property
    def is_selective(self) -> bool:
        """Return whether it only aims at right answers, so that accuracy at a coverage and 0-d-1 risk can judge it."""
        return not any(key in self.keys for key in TASK_KEYS)

    @property
    def cost(self) -> float | None:
        """Return the cost of a rejection, d. A frontier's point has none: its d is a setting that the search moved."""
        return None if self.on_frontier else self.keys.get(RULE_COST)

    @property
    def aims_at_cost(self) -> bool:
        """Return whether d decides what is rejected. Other rules may have a d too, but only to report a risk."""
        has_other_aim = any(key in self.keys for key in AIM_KEYS if key != RULE_COST)
        return self.rejects and bool(self.cost) and not has_other_aim

    @property
    def on_frontier(self) -> bool:
        """Return whether the arm is a point on the frontier that a search for accuracy and coverage found."""
        return self.keys.get("variant") == "frontier"

    @property
    def has_test_metrics(self) -> bool:
        """Return whether any seed finished and had test nodes."""
        return not isnan(self.mean("coverage"))

    @property
    def finished_runs(self) -> list[dict[str, Any]]:
        """Return the runs that did not diverge."""
        return [run for run in self.runs if run["status"] == "ok"]

    def values(self, keys: Iterable[str]) -> tuple:
        """Return the arm's value of each key, or None where it has none."""
        return tuple(map(self.keys.get, keys))

    def mean(self, metric: str, part: str = "test") -> float:
        """Return a metric's mean over seeds, on the "test" or the "val" nodes. It is NaN if the arm lacks it."""
        return self.summary.get(f"{part}_{metric}_mean", nan)

    def deviation(self, metric: str) -> float:
        """Return a metric's standard deviation over seeds, on the test nodes."""
        return self.summary.get(f"test_{metric}_std", nan)

    def num_defined(self, metric: str) -> int:
        """Return the number of seeds for which a test metric is defined."""
        return self.summary.get(f"test_{metric}_n", 0)

    def format(self, metric: str, separator: str = " ± ") -> str:
        """Return a test metric as mean ± deviation, with the number of seeds if it is undefined for some."""
        text = format_mean(metric, self.mean(metric), self.deviation(metric), separator)
        num_seeds = self.num_defined(metric)
        if 0 < num_seeds < len(self.finished_runs):
            return f"{text} (n={num_seeds})"
        return text


def read_arms(sweeps: Mapping[str, Sweep]) -> list[Arm]:
    """Return the arms of the sweeps, which are keyed by the names to show.

    Sweeps share stored fits, so two may hold the same arm. The copy with the most seeds, and then metrics, is kept.
    """

    def identity(arm: Arm) -> Hashable:
        keys = frozenset((key, value) for key, value in arm.keys.items() if key != "sweep")
        return arm.runs[0]["fit"], keys

    arms = [arm for name, sweep in sweeps.items() for arm in _arms_of_sweep(sweep, name)]
    return [max(copies, key=lambda arm: (len(arm.runs), len(arm.runs[0]))) for copies in group_by(arms, identity)]


def extra_metrics(sweep: Sweep) -> list[str]:
    """Return the metrics that only some sweeps have, such as a user's own, and that this one has for some fit."""
    candidates = [metric for metric in sweep.metrics if metric not in GENERAL_METRICS]
    return [metric for metric in candidates if sweep.results[f"test_{metric}"].notna().any()]


def _arms_of_sweep(sweep: Sweep, name: str) -> list[Arm]:
    columns = [*ARM_COLUMNS, *RUN_COLUMNS, *(f"test_{metric}" for metric in extra_metrics(sweep))]
    runs_of_arm = defaultdict(list)
    for table in (sweep.results, sweep.frontier_results):
        for run in table.reindex(columns=columns).to_dict("records"):
            runs_of_arm[_arm_id(run)].append(run)

    searched_keys = [key for key in sweep.key_columns if key in sweep.trials and key not in SECONDARY_AIM_KEYS]
    arms = []
    for summary in [*sweep.summary.to_dict("records"), *sweep.frontier.to_dict("records")]:
        keys = _with_values(summary, [*sweep.key_columns, "variant", *RULE_COLUMNS])
        keys["data"] = graph_name(keys)
        keys = {key: value for key, value in keys.items() if not is_data_key(key)}
        keys["sweep"] = name
        tuned = {}
        if summary["variant"] != "untuned":
            tuned = {key: keys[key] for key in searched_keys if key in keys}
        untuned = {key: value for key, value in keys.items() if key not in tuned}
        arms.append(Arm(sweep, untuned, tuned, summary, runs_of_arm[_arm_id(summary)]))
    return arms


def _arm_id(row: Mapping[str, Any]) -> Hashable:
    return tuple(_with_values(row, ARM_COLUMNS).items())


def _with_values(row: Mapping[str, Any], columns: Iterable[str]) -> dict[str, Any]:
    """Return those of a row's `columns` that are not empty."""
    return {column: row[column] for column in columns if not _is_empty(row[column])}


def _is_empty(value: Any) -> bool:
    return value in (None, "") or (isinstance(value, float) and isnan(value))


def group_by(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    """Return the groups of items that have the same `key`, in order of first appearance."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def split_by(arms: Iterable[Arm], keys: Sequence[str]) -> list[list[Arm]]:
    """Return the groups of arms that agree on `keys`, in order of first appearance."""
    return group_by(arms, lambda arm: arm.values(keys))


def distinct_values(arms: Iterable[Arm], keys: Sequence[str]) -> list[tuple]:
    """Return the combinations of values that `keys` take among the arms, in order of first appearance."""
    return list(dict.fromkeys(arm.values(keys) for arm in arms))


def varies(arms: Iterable[Arm], keys: Sequence[str]) -> bool:
    """Return whether the arms disagree on any of `keys`."""
    return len(distinct_values(arms, keys)) > 1


def shared_keys(arm: Arm, other: Arm, keys: Iterable[str]) -> list[str]:
    """Return those of `keys` that both arms have."""
    return [key for key in keys if key in arm.keys and key in other.keys]


def conflicting_keys(arm: Arm, other: Arm, keys: Iterable[str]) -> list[str]:
    """Return those of `keys` that both arms have, with different values."""
    return [key for key in shared_keys(arm, other, keys) if arm.keys[key] != other.keys[key]]


def judged_by_risk(arms: Sequence[Arm]) -> list[Arm]:
    """Return the arms that risk is a fair judge of: those that aim at a d or, failing any, those that have one."""
    aiming_at_cost = [arm for arm in arms if arm.aims_at_cost]
    return aiming_at_cost or [arm for arm in arms if arm.rejects and arm.cost and arm.is_selective]


def best_on_validation(arms: Sequence[Arm], metric: str) -> Arm:
    """Return the arm with the lowest validation `metric`."""

    def value(arm: Arm) -> float:
        mean = arm.mean(metric, "val")
        return inf if isnan(mean) else mean

    return min(arms, key=value)


def best_at_middle_aim(arms: Sequence[Arm]) -> Arm:
    """Return the arm that is best on validation at the middle d or, without one, at the middle of another aim."""
    candidates = judged_by_risk(arms) or arms
    for aim_key in AIM_KEYS:
        aims = {arm.keys[aim_key] for arm in candidates if aim_key in arm.keys}
        if aims:
            in_order = sorted(aims, key=lambda aim: (isinstance(aim, str), aim))  # a miss cost may name a column
            middle = in_order[(len(aims) - 1) // 2]
            candidates = [arm for arm in candidates if arm.keys.get(aim_key) == middle]
    if "rule.alpha" in candidates[0].keys:
        return best_on_validation(candidates, "set_size")
    if all(arm.cost for arm in candidates):
        return best_on_validation(candidates, "risk")
    if any(arm.rejects for arm in candidates):
        return best_on_validation(candidates, "aurc")
    return best_on_validation(candidates, "error")
