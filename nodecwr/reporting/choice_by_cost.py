"""This module answers "Which method for my d?", by choosing on validation nodes at each cost of rejection.

Whatever a model was trained for, its decisions have a 0-d-1 risk at every d:

    risk(d) = coverage * (1 - accuracy) + d * (1 - coverage)
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import nan
from typing import Any

import numpy as np

from nodecwr.core.types import FloatArray
from nodecwr.flat_keys import RULE_COST
from nodecwr.reporting.arms import Arm, judged_by_risk, split_by
from nodecwr.reporting.grouping import GroupedResults
from nodecwr.reporting.wording import ANSWER_ALL, REJECT_ALL, describe_keys

# These are added for sweeps that do not vary d. They were chosen by judgement.
USUAL_COSTS = {0.1, 0.2, 0.3, 0.5}
# Risks that agree to this many decimals are equal but for floating-point error.
RISK_DECIMALS = 12


@dataclass(frozen=True)
class Candidate:
    """A candidate is a method at its best setting for one d, or a trivial policy, which has no `arm`."""

    method: str
    setting: str
    arm: Arm | None
    cost: float
    val_risk: float
    test_risk: float
    test_deviation: float


@dataclass(frozen=True)
class Choice:
    """A choice ranks the candidates for one problem at one d, by validation risk.

    `problem` maps the problem keys to their values.
    """

    problem: dict[str, Any]
    problem_name: str
    cost: float
    candidates: list[Candidate]
    answer_all_risk: float

    @property
    def winner(self) -> Candidate:
        """Return the candidate with the lowest validation risk."""
        return self.candidates[0]


def choose_by_cost(results: GroupedResults) -> list[list[Choice]]:
    """Return the choice at each d, for each problem that has at least two rejecting methods to choose between."""
    choices_by_problem = []
    arms = [arm for arm in results.arms if arm.has_test_metrics and arm.is_selective]
    # Validation nodes have none of the unseen classes, so they would choose to answer too much.
    arms = [arm for arm in arms if not arm.keys.get("unseen_classes")]
    for problem_arms in split_by(arms, results.problem_keys):
        methods = split_by([arm for arm in problem_arms if arm.rejects], results.method_keys)
        if len(methods) >= 2:
            choices_by_problem.append(_choices_for_problem(results, methods, _costs_to_try(problem_arms)))
    return choices_by_problem


def _costs_to_try(arms: Sequence[Arm]) -> list[float]:
    costs = {arm.keys[RULE_COST] for arm in judged_by_risk(arms)}
    return sorted(costs if len(costs) > 1 else costs | USUAL_COSTS)


def _choices_for_problem(results: GroupedResults, methods: Sequence[list[Arm]], costs: list[float]) -> list[Choice]:
    any_arm = methods[0][0]
    problem = {key: any_arm.keys.get(key) for key in results.problem_keys}
    best_settings = [_best_setting_at_each_cost(results, arms, costs) for arms in methods]
    choices = []
    for cost in costs:
        candidates = _trivial_policies(results, any_arm, cost) + [by_cost[cost] for by_cost in best_settings]
        # The sort is stable, so a method that only equals a trivial policy comes after it.
        candidates.sort(key=lambda candidate: round(candidate.val_risk, RISK_DECIMALS))
        choices.append(
            Choice(problem, results.problem_name(any_arm), cost, candidates, results.answer_all_risk(any_arm))
        )
    return choices


def _trivial_policies(results: GroupedResults, arm: Arm, cost: float) -> list[Candidate]:
    model = results.most_accurate(arm)
    answer_all = Candidate(
        method=ANSWER_ALL,
        setting=results.model_name(model),
        arm=None,
        cost=cost,
        val_risk=model.mean("error", "val"),
        test_risk=model.mean("error"),
        test_deviation=model.deviation("error"),
    )
    reject_all = Candidate(REJECT_ALL, "", None, cost, val_risk=cost, test_risk=cost, test_deviation=nan)
    return [answer_all, reject_all]


def _best_setting_at_each_cost(
    results: GroupedResults, arms: Sequence[Arm], costs: Sequence[float]
) -> dict[float, Candidate]:
    """Return a method's arm with the lowest validation risk at each d, even one trained for another d or a coverage."""
    val_risks_by_arm = np.array([_risks(arm, "val", costs).mean(axis=1) for arm in arms])
    candidates = {}
    for cost, val_risks in zip(costs, val_risks_by_arm.T, strict=True):
        lowest = val_risks.min()
        tied = [arm for arm, risk in zip(arms, val_risks, strict=True) if risk <= lowest + 10.0**-RISK_DECIMALS]
        meant_for_this_cost = [arm for arm in tied if arm.cost == cost]
        best = (meant_for_this_cost or tied)[0]
        [test_risks] = _risks(best, "test", [cost])
        candidates[cost] = Candidate(
            method=results.method_name(best),
            setting=describe_keys(best.keys, results.point_keys),
            arm=best,
            cost=cost,
            val_risk=lowest,
            test_risk=test_risks.mean(),
            test_deviation=test_risks.std(ddof=1) if len(test_risks) > 1 else nan,
        )
    return candidates


def _risks(arm: Arm, part: str, costs: Sequence[float]) -> FloatArray:
    """Return an arm's risk on the "val" or "test" nodes, with shape (costs, seeds)."""
    runs = arm.finished_runs
    coverage = np.array([run[f"{part}_coverage"] for run in runs])
    accuracy = np.array([run[f"{part}_accuracy"] for run in runs])
    # A seed that answers nothing has no accuracy, and no wrong answer.
    wrong_share = np.nan_to_num(coverage * (1 - accuracy))
    return wrong_share + np.outer(costs, 1 - coverage)
