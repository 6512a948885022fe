"""One or more sweeps, sorted into problems, methods and the points along each method's curve."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from math import inf, isnan
from statistics import median_low
from typing import Any, TypeVar

from nodecwr.data.splits import SplitConfig
from nodecwr.experiment.results import RULE_COLUMNS, Sweep
from nodecwr.flat_keys import RULE_COST, RULE_COVERAGE, RULE_DELTA, RULE_RISK, TRAINED_COST, TRAINED_COVERAGE
from nodecwr.reporting.wording import describe_keys, format_mean

LEVELS = ("noise", "labels_per_class")
PROBLEM_KEYS = list(dict.fromkeys(["data", *LEVELS, *SplitConfig.known_keys()]))
AIM_KEYS = [RULE_COST, RULE_COVERAGE, RULE_RISK]
LESSER_AIM_KEYS = [RULE_DELTA, TRAINED_COST, TRAINED_COVERAGE]
NAMING_KEYS = ["objective", "backbone", "loss", "rule"]
MOST_LEVELS = 4  # a number that takes more values than this is an axis, not a choice between methods
RUN_COLUMNS = ["seed", "status", "epochs", "seconds", "fit", "threshold"]
RUN_COLUMNS += ["val_coverage", "val_accuracy", "test_coverage", "test_accuracy"]

Item = TypeVar("Item")


@dataclass(frozen=True, eq=False)
class Arm:
    """One cell under one rule, with all its seeds.

    `keys` holds only the keys that have a value, and not those that a search chose, which are in `tuned`. The
    exceptions are d and c, which place a frontier's points as they do a grid's.
    `summary` is the arm's row of `Sweep.summary`, and `runs` are its rows of `Sweep.results`.
    """

    sweep: Sweep
    keys: dict[str, Any]
    tuned: dict[str, Any]
    summary: dict[str, Any]
    runs: list[dict[str, Any]]

    @property
    def rejects(self) -> bool:
        return (self.keys["objective"], self.keys["rule"]) != ("plain", "native")

    @property
    def cost(self) -> float | None:
        """The price of a rejection. On a frontier d is none, but a setting that the search moved."""
        return None if self.on_frontier else self.keys.get(RULE_COST)

    @property
    def aims_at_cost(self) -> bool:
        """Other rules may have a d too, but only to put a price on what they decide."""
        return bool(self.rejects and self.cost and not any(self.values(AIM_KEYS[1:])))

    @property
    def on_frontier(self) -> bool:
        return self.keys.get("variant") == "frontier"

    @property
    def finished(self) -> list[dict[str, Any]]:
        return [run for run in self.runs if run["status"] == "ok"]

    def values(self, keys: Iterable[str]) -> tuple:
        return tuple(map(self.keys.get, keys))

    def mean(self, metric: str, part: str = "test") -> float:
        return self.summary[f"{part}_{metric}_mean"]

    def deviation(self, metric: str) -> float:
        return self.summary[f"test_{metric}_std"]

    def shown(self, metric: str) -> str:
        """Mean ± deviation, and the number of seeds where the metric is undefined for some."""
        text = format_mean(metric, self.mean(metric), self.deviation(metric))
        seeds = self.summary[f"test_{metric}_n"]
        return f"{text} (n={seeds})" if 0 < seeds < len(self.finished) else text


class GroupedResults:
    """The keys that tell arms apart, by role. A key that merely follows from others has no role.

    - `problem_keys` set the graph, its split and its label noise. Only arms of one problem are compared.
    - `method_keys` name a line in a figure.
    - `aim_keys` (d, c, ...) and `swept_keys` (numbers that take many values) give the points along it.

    `axis_keys` are those, other than d and c, that deserve a chart of their own.
    """

    def __init__(self, sweeps: Sequence[Sweep]) -> None:
        self.sweeps = list(sweeps)
        repeated = [sweep.name for sweep in sweeps]
        self.names = [
            f"{sweep.name}@{sweep.invocation}" if repeated.count(sweep.name) > 1 else sweep.name for sweep in sweeps
        ]
        self.arms = _distinct(arm for named in zip(sweeps, self.names, strict=True) for arm in _arms(*named))
        self.rejects = any(arm.rejects for arm in self.arms)
        self.graphs = list(dict.fromkeys(arm.keys["data"] for arm in self.arms))
        self.diverged = len({run["fit"] for arm in self.arms for run in arm.runs if run["status"] == "diverged"})

        levels = self._varying(LEVELS)
        self.problem_keys = ["data", *levels, *self._needed(PROBLEM_KEYS[3:], ["data", *levels])]
        self.arms = [arm for problem in split_by(self.arms, self.problem_keys) for arm in problem]
        self._most_accurate = {
            problem[0].values(self.problem_keys): best_on_validation(problem, "error")
            for problem in split_by(self.arms, self.problem_keys)
        }
        named = self._varying(["method"])
        naming = [key for key in self._varying(NAMING_KEYS) if self._needed([key], named)]
        naming = [*named, *naming, *self._varying(["variant"])]
        aims = [key for key in AIM_KEYS if any(key in arm.keys for arm in self.arms)]

        placed = {*PROBLEM_KEYS, *AIM_KEYS, *LESSER_AIM_KEYS, *NAMING_KEYS, "method", "variant", "sweep"}
        others = [key for key in dict.fromkeys(key for arm in self.arms for key in arm.keys) if key not in placed]
        axes = self._varying(key for key in others if any(key in sweep.varied_keys for sweep in sweeps))
        given = [*self.problem_keys, *naming, *aims, *axes]
        needed = self._needed([*LESSER_AIM_KEYS, *(key for key in others if key not in axes), "sweep"], given)
        settings = [*axes, *(key for key in needed if key not in LESSER_AIM_KEYS)]

        self.aim_keys = [*aims, *(key for key in needed if key in LESSER_AIM_KEYS)]
        self.swept_keys = [key for key in settings if self._is_swept(key)]
        self.method_keys = [*naming, *(key for key in settings if key not in self.swept_keys)]
        self.point_keys = [*self.aim_keys, *self.swept_keys]
        self.keys = [*self.problem_keys, *self.method_keys, *self.point_keys]
        self.axis_keys = [key for key in self.keys if key in LEVELS or (key not in AIM_KEYS and self._is_swept(key))]

    def method(self, arm: Arm) -> str:
        unnamed = ["objective"] if arm.rejects and "method" not in arm.keys else []
        return describe_keys(arm.keys, dict.fromkeys([*unnamed, *self.method_keys])) or describe_keys(
            arm.keys, NAMING_KEYS[:2]
        )

    def problem(self, arm: Arm) -> str:
        return describe_keys(arm.keys, self.problem_keys)

    def model(self, arm: Arm) -> str:
        """Its name without the rule, which is all that matters when no node is rejected."""
        keys = dict.fromkeys(["objective", *self.method_keys, TRAINED_COST, TRAINED_COVERAGE, *self.swept_keys])
        return describe_keys(arm.keys, [key for key in keys if key not in RULE_COLUMNS])

    def most_accurate(self, arm: Arm) -> Arm:
        """The model behind "answer all": of those with this arm's problem, that with the lowest validation error."""
        return self._most_accurate[arm.values(self.problem_keys)]

    def answer_all(self, arm: Arm, part: str = "test") -> float:
        return self.most_accurate(arm).mean("error", part)

    def of_frontier_searches(self) -> list[Arm]:
        """Their points, and the untuned cells that they started from."""
        searched = {arm.summary["grid_cell"] for arm in self.arms if arm.on_frontier}
        return [arm for arm in self.arms if arm.summary["grid_cell"] in searched]

    def best_rankers(self) -> list[Arm]:
        """For each problem and way of ranking nodes, the arm with the lowest validation AURC."""
        arms = [arm for arm in self.arms if self.rejects and not isnan(arm.mean("aurc"))]
        methods = split_by(arms, [*self.problem_keys, *self.method_keys])
        best = [best_on_validation(method, "aurc") for method in methods]
        same_curve = grouped(best, lambda arm: (arm.summary["cell"], arm.mean("aurc")))
        return [max(arms, key=lambda arm: arm.rejects) for arms in same_curve]

    def _varying(self, keys: Iterable[str]) -> list[str]:
        return [key for key in keys if self._count([key]) > 1]

    def _count(self, keys: Sequence[str]) -> int:
        return len({arm.values(keys) for arm in self.arms})

    def _needed(self, candidates: Sequence[str], given: Sequence[str]) -> list[str]:
        """Drop, last first, each candidate that the remaining keys determine."""
        kept = self._varying(candidates)
        distinct = self._count([*given, *kept])
        for key in kept[::-1]:
            rest = [other for other in kept if other != key]
            if self._count([*given, *rest]) == distinct:
                kept = rest
        return kept

    def _is_swept(self, key: str) -> bool:
        values = {arm.keys[key] for arm in self.arms if key in arm.keys}
        return len(values) > MOST_LEVELS and all(isinstance(value, int | float) for value in values)


def grouped(items: Iterable[Item], by: Callable[[Item], Hashable]) -> list[list[Item]]:
    """Groups of items that agree on `by`, in order of first appearance."""
    groups = defaultdict(list)
    for item in items:
        groups[by(item)].append(item)
    return list(groups.values())


def split_by(arms: Iterable[Arm], keys: Sequence[str]) -> list[list[Arm]]:
    return grouped(arms, lambda arm: arm.values(keys))


def best_on_validation(arms: Sequence[Arm], metric: str | None = None) -> Arm:
    """The arm with the lowest validation `metric`: by default risk, or AURC without a d, or else error."""
    if metric is None:
        metric = "risk" if all(arm.cost for arm in arms) else "aurc" if any(arm.rejects for arm in arms) else "error"
    return min(arms, key=lambda arm: inf if isnan(value := arm.mean(metric, "val")) else value)


def best_at_middle_aim(arms: Sequence[Arm]) -> Arm:
    """The best on validation at the middle d or, without one, at the middle c."""
    arms = priced(arms) or arms
    for aim in AIM_KEYS:
        if values := [arm.keys[aim] for arm in arms if aim in arm.keys]:
            middle = median_low(set(values))
            arms = [arm for arm in arms if arm.keys.get(aim) == middle]
    return best_on_validation(arms)


def priced(arms: Sequence[Arm]) -> list[Arm]:
    """The arms that risk is a fair judge of: those that aim at a d or, failing any, those that have one."""
    return [arm for arm in arms if arm.aims_at_cost] or [arm for arm in arms if arm.rejects and arm.cost]


def _arms(sweep: Sweep, name: str) -> Iterable[Arm]:
    identity, by_arm = ["cell", *RULE_COLUMNS], defaultdict(list)
    for table in sweep.results, sweep.frontier_results:
        for run in table[[*identity, *RUN_COLUMNS]].to_dict("records"):
            by_arm[tuple(_given(run, identity).items())].append(run)
    searched = [key for key in sweep.key_columns if key in sweep.trials and key not in LESSER_AIM_KEYS]
    for summary in (row for table in (sweep.summary, sweep.frontier) for row in table.to_dict("records")):
        keys = {**_given(summary, [*sweep.key_columns, "variant", *RULE_COLUMNS]), "sweep": name}
        tuned = {key: keys.pop(key) for key in searched if key in keys and summary["variant"] != "untuned"}
        yield Arm(sweep, keys, tuned, summary, by_arm[tuple(_given(summary, identity).items())])


def _given(row: dict[str, Any], keys: Iterable[str]) -> dict[str, Any]:
    return {key: value for key in keys if (value := row[key]) not in (None, "") and value == value}


def _distinct(arms: Iterable[Arm]) -> list[Arm]:
    """Sweeps share stored fits, so two may hold the same arm. Keep the one with most seeds."""
    same = grouped(arms, lambda arm: (arm.runs[0]["fit"], frozenset((arm.keys | {"sweep": None}).items())))
    return [max(copies, key=lambda arm: len(arm.runs)) for copies in same]
