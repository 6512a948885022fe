"""This module shows the choices of `choice_by_cost.py`: as a paragraph, two tables and a chart."""

from collections.abc import Sequence
from itertools import groupby
from math import isnan
from typing import Any

import numpy as np

from nodecwr.flat_keys import RULE_COST
from nodecwr.reporting.arms import Arm
from nodecwr.reporting.charts import Chart, Line, Style
from nodecwr.reporting.choice_by_cost import Candidate, Choice
from nodecwr.reporting.grouping import GroupedResults
from nodecwr.reporting.page import Block, Paragraph
from nodecwr.reporting.panels import make_panels
from nodecwr.reporting.sweep_charts import BARS_NOTE, COST_AXIS, RISK_AXIS, trivial_lines_along_cost
from nodecwr.reporting.sweep_tables import problem_columns
from nodecwr.reporting.tables import MAX_UNFOLDED_ROWS, ReportTable, Row
from nodecwr.reporting.wording import (
    ANSWER_ALL,
    ANSWER_ALL_MEANS,
    METRIC_NAMES,
    REJECT_ALL,
    format_mean,
    format_metric,
    join_with_and,
    value_name,
)

# With more winners than this along d, a sentence counts the changes and does not list them. Set by judgement.
MAX_WINNERS_LISTED = 4
LEADING_HEADINGS = ("d", "Method")


def choice_blocks(results: GroupedResults, choices_by_problem: Sequence[Sequence[Choice]]) -> list[Block]:
    """Return the blocks of the section "Which method for my d?"."""
    choices = [choice for problem_choices in choices_by_problem for choice in problem_choices]
    return [_winner_table(results, choices), _risk_chart(results, choices), _candidate_table(results, choices)]


def choice_paragraph(choices: Sequence[Choice]) -> Paragraph:
    """Return a paragraph on one problem: what validation chooses as d moves, and how it does at the middle d."""
    middle = choices[(len(choices) - 1) // 2]
    winner = middle.winner
    subject = f"At d = {_cost_range([middle])} its choice"
    streaks = [list(streak) for _, streak in groupby(choices, lambda choice: choice.winner.method)]
    if len(streaks) > MAX_WINNERS_LISTED:
        overview = f"What validation chooses changes {len(streaks) - 1} times from d = {_cost_range(choices)}."
        subject += f", {_phrase(winner)},"
    else:
        winners = [f"{_phrase(streak[0].winner)} at d = {_cost_range(streak)}" for streak in streaks]
        overview = f"Validation chooses {join_with_and(winners)}."

    outcome = f"has a test risk of {format_mean('risk', winner.test_risk, winner.test_deviation)}"
    if winner.arm is not None and not isnan(winner.arm.mean("accuracy")):
        coverage = winner.arm.mean("coverage")
        accuracy = winner.arm.mean("accuracy")
        outcome = f"answers {coverage:.1%} of test nodes, is right on {accuracy:.1%} of those and {outcome}"
    return Paragraph(
        f"Which method for your d, on {middle.problem_name}.",
        f"{overview} {subject} {outcome}, against {format_metric('risk', middle.answer_all_risk)} "
        f"for answering all and {format_metric('risk', middle.cost)} for rejecting all.",
    )


def _phrase(candidate: Candidate) -> str:
    """Return what follows "chooses": a method's name in quotes, or "to answer all"."""
    if candidate.arm is None:
        return f"to {candidate.method.lower()}"
    return f"“{candidate.method}”"


def _cost_range(choices: Sequence[Choice]) -> str:
    first = value_name(RULE_COST, choices[0].cost)
    last = value_name(RULE_COST, choices[-1].cost)
    return first if first == last else f"{first} to {last}"


def _winner_table(results: GroupedResults, choices: Sequence[Choice]) -> ReportTable:
    rows = []
    for choice in choices:
        shown, exact = _candidate_columns(results, choice, choice.winner)
        shown[ANSWER_ALL] = format_metric("risk", choice.answer_all_risk)
        shown[REJECT_ALL] = format_metric("risk", choice.cost)
        exact["risk_answer_all"] = choice.answer_all_risk
        exact["risk_reject_all"] = choice.cost
        rows.append(Row(shown, exact))
    note = (
        "A wrong answer costs 1 and a rejection d. Every method is priced at each d, whatever it was trained for. "
        "The lowest validation risk chooses the method and its setting; the other figures are on test nodes. "
        "A narrow lead may be luck, so see the others below."
    )
    folded = len(rows) > MAX_UNFOLDED_ROWS
    return ReportTable("choices", "The choice at each d", note, rows, folded=folded, leading=LEADING_HEADINGS)


def _candidate_table(results: GroupedResults, choices: Sequence[Choice]) -> ReportTable:
    rows = []
    for choice in choices:
        for candidate in choice.candidates:
            shown, exact = _candidate_columns(results, choice, candidate)
            exact["chosen"] = candidate is choice.winner
            rows.append(Row(shown, exact, tone="good" if exact["chosen"] else ""))
    note = "Each method at its best setting for each d, by validation risk. The tinted rows are the choices."
    return ReportTable("prices", "Every method at each d", note, rows, folded=True, leading=LEADING_HEADINGS)


def _candidate_columns(
    results: GroupedResults, choice: Choice, candidate: Candidate
) -> tuple[dict[str, str], dict[str, Any]]:
    shown = problem_columns(results, [choice.problem]) | {
        "d": _cost_range([choice]),
        "Method": candidate.method,
        "Setting": candidate.setting,
        "Validation risk": format_metric("risk", candidate.val_risk),
        "Test risk": format_mean("risk", candidate.test_risk, candidate.test_deviation),
    }
    exact = choice.problem | {
        "d": choice.cost,
        "method": candidate.method,
        "setting": candidate.setting,
        "val_risk": candidate.val_risk,
        "risk_mean": candidate.test_risk,
        "risk_std": candidate.test_deviation,
    }
    if candidate.arm is not None:
        for metric in ("coverage", "accuracy"):
            shown[METRIC_NAMES[metric]] = format_metric(metric, candidate.arm.mean(metric))
            exact[f"{metric}_mean"] = candidate.arm.mean(metric)
    return shown, exact


def _risk_chart(results: GroupedResults, choices: Sequence[Choice]) -> Chart:
    all_candidates = [candidate for choice in choices for candidate in choice.candidates]

    def candidates_among(arms: Sequence[Arm]) -> list[Candidate]:
        return [candidate for candidate in all_candidates if candidate.arm in arms]

    def method_line(label: str, arms: list[Arm], style: Style) -> Line:
        candidates = candidates_among(arms)
        costs = [candidate.cost for candidate in candidates]
        risks = np.array([candidate.test_risk for candidate in candidates])
        deviations = np.array([candidate.test_deviation for candidate in candidates])
        return Line(label, costs, risks, style, error_bars=((risks - deviations).clip(0, 1), risks + deviations))

    def trivial_lines(arms: list[Arm]) -> list[Line]:
        costs = [candidate.cost for candidate in candidates_among(arms)]
        return trivial_lines_along_cost(costs, results.answer_all_risk(arms[0]))

    chosen_arms = list(dict.fromkeys(candidate.arm for candidate in all_candidates if candidate.arm is not None))
    panels = make_panels(results, chosen_arms, results.problem_keys, results.method_keys, method_line, trivial_lines)
    note = (
        "Each method at the setting that validation chooses for each d. Lower is better. "
        f"{ANSWER_ALL_MEANS} {BARS_NOTE}"
    )
    return Chart("price_cost", "The price of each method", note, COST_AXIS, RISK_AXIS, panels)
