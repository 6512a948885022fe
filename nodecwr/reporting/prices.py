"""Which method for my d? Whatever a model was trained for, its decisions have a 0-d-1 risk at every d."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import isnan, nan

import numpy as np

from nodecwr.core.types import FloatArray
from nodecwr.flat_keys import RULE_COST
from nodecwr.reporting.grouping import Arm, GroupedResults, priced, split_by
from nodecwr.reporting.wording import describe_keys

USUAL_COSTS = {0.1, 0.2, 0.3, 0.5}  # for sweeps that do not vary d
ANSWER_ALL, REJECT_ALL = "Answer all", "Reject all"


@dataclass(frozen=True)
class Price:
    """What a method costs at one d, and at which of its settings. A trivial policy has no `arm`."""

    method: str
    setting: str
    arm: Arm | None
    cost: float
    val_risk: float
    risk: float
    deviation: float


@dataclass(frozen=True)
class Choice:
    """Each method's price at one d, by validation risk. So the first is the choice. `keys` are the problem's."""

    problem: str
    keys: dict
    cost: float
    prices: list[Price]

    @property
    def chosen(self) -> Price:
        return self.prices[0]

    def risk_of(self, method: str) -> float:
        return next(price.risk for price in self.prices if price.method == method)


def choices(results: GroupedResults) -> list[list[Choice]]:
    """For each problem that has methods to choose between, the choice at each d."""
    arms, found = [arm for arm in results.arms if not isnan(arm.mean("coverage"))], []
    for problem in split_by(arms, results.problem_keys):
        methods = split_by([arm for arm in problem if arm.rejects], results.method_keys)
        if len(methods) < 2:
            continue
        first, costs = problem[0], _costs(problem)
        keys = {key: first.keys.get(key) for key in results.problem_keys}
        curves = [_trivial(results, first, costs), *(_prices(results, method, costs) for method in methods)]
        prices = [price for curve in curves for price in curve]
        by_cost = {cost: sorted((one for one in prices if one.cost == cost), key=_merit) for cost in costs}
        found.append([Choice(results.problem(first), keys, cost, own) for cost, own in by_cost.items()])
    return found


def _costs(arms: Sequence[Arm]) -> list[float]:
    named = {arm.keys[RULE_COST] for arm in priced(arms)}
    return sorted(named if len(named) > 1 else named | USUAL_COSTS)


def _prices(results: GroupedResults, arms: Sequence[Arm], costs: Sequence[float]) -> list[Price]:
    """At each d, the setting with the lowest validation risk, be it trained for another d or for a coverage."""
    val_risks = np.array([_risks(arm, "val", costs).mean(axis=1) for arm in arms])
    prices = []
    for cost, own in zip(costs, val_risks.T, strict=True):
        # Of equals, the one that was meant for this d.
        arm = min(
            (arms[place] for place in np.flatnonzero(own <= own.min() + 1e-12).tolist()),
            key=lambda arm: arm.cost != cost,
        )
        [risks] = _risks(arm, "test", [cost])
        deviation = risks.std(ddof=1) if len(risks) > 1 else nan
        setting = describe_keys(arm.keys, results.point_keys)
        prices.append(Price(results.method(arm), setting, arm, cost, own.min(), risks.mean(), deviation))
    return prices


def _risks(arm: Arm, part: str, costs: Sequence[float]) -> FloatArray:
    """(costs, seeds). A seed that answers nothing has no accuracy, and no wrong answer."""
    coverage, accuracy = np.array([(run[f"{part}_coverage"], run[f"{part}_accuracy"]) for run in arm.finished]).T
    return np.nan_to_num(coverage * (1 - accuracy)) + np.outer(costs, 1 - coverage)


def _trivial(results: GroupedResults, arm: Arm, costs: Sequence[float]) -> list[Price]:
    best = results.most_accurate(arm)
    figures = best.mean("error", "val"), best.mean("error"), best.deviation("error")
    return [
        *(Price(ANSWER_ALL, results.model(best), None, cost, *figures) for cost in costs),
        *(Price(REJECT_ALL, "", None, cost, cost, cost, nan) for cost in costs),
    ]


def _merit(price: Price) -> float:
    """Rounded, so that a method that only matches a trivial policy comes after it."""
    return round(price.val_risk, 12)
