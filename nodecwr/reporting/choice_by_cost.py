"""This module answers "Which method for my d?", by choosing on validation nodes at every cost of rejection.

Whatever a model was trained for, its decisions have a 0-d-1 risk at every d, which is a straight line:

    risk(d) = share of nodes answered wrongly + d * share of nodes rejected

The lowest of these lines changes at only a few values of d, so the ranges between those answer for any d.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import inf, nan
from statistics import median_low
from typing import Any, NamedTuple

import numpy as np

from nodecwr.core.types import FloatArray
from nodecwr.flat_keys import RULE_COST
from nodecwr.reporting.arms import Arm, judged_by_risk, split_by
from nodecwr.reporting.grouping import GroupedResults
from nodecwr.reporting.wording import ANSWER_ALL, REJECT_ALL, describe_keys

# These get a row of their own, beside each d that a sweep names. They were chosen by judgement.
USUAL_COSTS = {0.1, 0.2, 0.3, 0.4, 0.5}
EXAMPLE_COST = 0.3  # for a sweep that names none
# Risks that agree to this many decimals are equal but for floating-point error.
RISK_DECIMALS = 12


@dataclass(frozen=True)
class RiskLine:
    """A risk line holds, for each seed, the shares of the nodes that were answered wrongly and that were rejected."""

    wrong: FloatArray
    rejected: FloatArray

    def mean(self, cost: float) -> float:
        """Return the mean risk over the seeds, if a rejection costs `cost`."""
        return float(np.mean(self.wrong + cost * self.rejected))

    def deviation(self, cost: float) -> float:
        """Return the standard deviation of that risk over the seeds, or NaN if there is only one."""
        return float(np.std(self.wrong + cost * self.rejected, ddof=1)) if len(self.wrong) > 1 else nan


@dataclass(frozen=True, eq=False)
class Candidate:
    """A candidate is one setting of a method, or a trivial policy.

    A trivial policy has no `arm`. Its `fixed_decision` is True to answer every node, and False to reject every node.
    """

    method: str
    setting: str
    val_risk: RiskLine
    test_risk: RiskLine
    arm: Arm | None = None
    fixed_decision: bool | None = None


@dataclass(frozen=True, eq=False)
class Choice:
    """A choice ranks the trivial policies, and the best setting of each method, by validation risk at one d."""

    cost: float
    candidates: list[Candidate]

    @property
    def winner(self) -> Candidate:
        """Return the candidate with the lowest validation risk."""
        return self.candidates[0]


class CostRange(NamedTuple):
    """One candidate wins at every d from `low` to `high`. The `choice` is that at the middle of the range."""

    low: float
    high: float
    choice: Choice


@dataclass(frozen=True)
class ProblemChoices:
    """These are the choices for one problem.

    Attributes:
        keys: The value of each problem key.
        most_accurate: The arm whose model is behind "answer all".
        ranges: The ranges of d in order, from 0 to infinity.
        listed: The choices at the usual values of d, and at those that the sweeps name.
        example: That of them which a summary spells out.
    """

    keys: dict[str, Any]
    name: str
    most_accurate: Arm
    ranges: list[CostRange]
    listed: list[Choice]
    example: Choice


def choose_by_cost(results: GroupedResults) -> list[ProblemChoices]:
    """Return the choices for each problem that has at least two rejecting arms to choose between."""
    arms = [arm for arm in results.arms if arm.has_test_metrics and arm.is_selective and arm.rejects]
    # Validation nodes have none of the unseen classes, so they would choose to answer too much.
    arms = [arm for arm in arms if not arm.keys.get("unseen_classes")]
    problems = split_by(arms, results.problem_keys)
    return [_choose_for_problem(results, problem_arms) for problem_arms in problems if len(problem_arms) >= 2]


def _choose_for_problem(results: GroupedResults, arms: Sequence[Arm]) -> ProblemChoices:
    most_accurate = results.most_accurate(arms[0])
    # The trivial policies come first, so that a method which only equals one does not win.
    methods = [[policy] for policy in _trivial_policies(results, most_accurate)]
    for method_arms in split_by(arms, results.method_keys):
        methods.append([_candidate_of(results, arm) for arm in method_arms])

    ranges = []
    changes = costs_where_the_lowest_changes([candidate.val_risk for method in methods for candidate in method])
    for low, high in pairwise([0, *changes, inf]):
        middle = (low + min(high, 1)) / 2  # From d = 1 on, it never pays to reject.
        ranges.append(CostRange(low, high, _choose(methods, middle)))

    named_costs = {arm.keys[RULE_COST] for arm in judged_by_risk(arms)}
    choice_at = {cost: _choose(methods, cost) for cost in sorted(named_costs | USUAL_COSTS)}
    return ProblemChoices(
        keys={key: most_accurate.keys.get(key) for key in results.problem_keys},
        name=results.problem_name(most_accurate),
        most_accurate=most_accurate,
        ranges=ranges,
        listed=list(choice_at.values()),
        example=choice_at[median_low(named_costs or [EXAMPLE_COST])],
    )


def costs_where_the_lowest_changes(lines: Sequence[RiskLine]) -> list[float]:
    """Return, in rising order, each d above 0 at which another of the lines becomes the lowest."""
    wrong = np.array([line.wrong.mean() for line in lines]).round(RISK_DECIMALS)
    rejected = np.array([line.rejected.mean() for line in lines]).round(RISK_DECIMALS)
    lowest = wrong.argmin()
    changes = [0.0]
    # Only a line that rejects less rises more slowly, and so can pass below the lowest.
    while len(flatter := np.flatnonzero(rejected < rejected[lowest])):
        crossings = (wrong[flatter] - wrong[lowest]) / (rejected[lowest] - rejected[flatter])
        lowest = flatter[crossings.argmin()]
        if not np.isclose(crossings.min(), changes[-1]):  # Several lines may meet in one point.
            changes.append(float(crossings.min()))
    return changes[1:]


def _choose(methods: Sequence[Sequence[Candidate]], cost: float) -> Choice:
    def val_risk(candidate: Candidate) -> float:
        return round(candidate.val_risk.mean(cost), RISK_DECIMALS)

    def risk_and_mismatch(candidate: Candidate) -> tuple[float, bool]:
        """Of equal settings, one that was meant for this d comes first."""
        return val_risk(candidate), candidate.arm is None or candidate.arm.cost != cost

    best_settings = [min(method, key=risk_and_mismatch) for method in methods]
    return Choice(cost, sorted(best_settings, key=val_risk))


def _trivial_policies(results: GroupedResults, most_accurate: Arm) -> list[Candidate]:
    def answering_all(part: str) -> RiskLine:
        errors = _by_seed(most_accurate, f"{part}_error")
        return RiskLine(wrong=errors, rejected=np.zeros_like(errors))

    rejecting_all = RiskLine(wrong=np.zeros(1), rejected=np.ones(1))
    model_name = results.model_name(most_accurate)
    return [
        Candidate(ANSWER_ALL, model_name, answering_all("val"), answering_all("test"), fixed_decision=True),
        Candidate(REJECT_ALL, "", rejecting_all, rejecting_all, fixed_decision=False),
    ]


def _candidate_of(results: GroupedResults, arm: Arm) -> Candidate:
    setting = describe_keys(arm.keys | arm.tuned, [*results.point_keys, *arm.tuned])
    return Candidate(results.method_name(arm), setting, _risk_line(arm, "val"), _risk_line(arm, "test"), arm)


def _risk_line(arm: Arm, part: str) -> RiskLine:
    coverage = _by_seed(arm, f"{part}_coverage")
    accuracy = _by_seed(arm, f"{part}_accuracy")
    # A seed that answers nothing has no accuracy, and no wrong answer.
    return RiskLine(wrong=np.nan_to_num(coverage * (1 - accuracy)), rejected=1 - coverage)


def _by_seed(arm: Arm, column: str) -> FloatArray:
    return np.array([run[column] for run in arm.finished_runs])
