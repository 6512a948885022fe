"""This module shows the choices of `choice_by_cost.py`: as a paragraph, three tables and a chart."""

from collections.abc import Callable, Mapping, Sequence
from math import inf, isnan
from typing import Any, TypeAlias

import numpy as np

from nodecwr.flat_keys import RULE_COST
from nodecwr.phrases import counted, join_with_and
from nodecwr.reporting.arms import Arm
from nodecwr.reporting.charts import Chart, Line, Style
from nodecwr.reporting.choice_by_cost import Candidate, Choice, CostRange, ProblemChoices
from nodecwr.reporting.choice_ties import Ties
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
    value_name,
)

# With more rivals than this, a page counts the rest. An export names them all. Set by judgement.
MAX_RIVALS_NAMED = 6
MAX_OPENING_ROWS = 40  # A longer table opens on a click, or it would bury the rest. This holds about five graphs.
COST_HEADING = "Your d"
TIES_HEADING = "Ties with"
LEADING_HEADINGS = (COST_HEADING, "Method")

# It lacks the choices whose stored fits could not be read.
TiesOfChoice: TypeAlias = Mapping[Choice, Ties]


def range_table(results: GroupedResults, problems: Sequence[ProblemChoices], ties: TiesOfChoice) -> ReportTable:
    """Return the table that opens a report: the method and the setting to use, for each range of d."""
    rows = []
    for problem in problems:
        for cost_range in problem.ranges:
            winner = cost_range.choice.winner
            wrong = winner.test_risk.wrong.mean()
            rejected = winner.test_risk.rejected.mean()
            row = _joined(
                Row(problem_columns(results, [problem.keys]), problem.keys),
                Row({COST_HEADING: _describe_range(cost_range)}, {"d_low": cost_range.low, "d_high": cost_range.high}),
                _name_columns(winner),
                _tie_columns(cost_range.choice, ties, _count_ties),
                Row({"Test risk": f"{wrong:.3f} + {rejected:.3f} d"}, {"wrong_mean": wrong, "rejected_mean": rejected}),
                _answer_columns(winner),
            )
            rows.append(row)
    note = (
        "A wrong answer costs 1 and a rejection your d, so a setting that was made for another d may serve best. "
        "Validation nodes choose, and the figures are on test nodes. Methods that validation cannot tell from the "
        "choice, at the middle of its range, tie with it: see “The choice at each d” for their names."
    )
    folded = len(rows) > MAX_OPENING_ROWS
    return ReportTable("choice_ranges", "Which method for my d?", note, rows, folded, leading=[COST_HEADING])


def choice_blocks(results: GroupedResults, problems: Sequence[ProblemChoices], ties: TiesOfChoice) -> list[Block]:
    """Return the blocks of the section that prices the choice, and every other method, at some values of d."""
    return [_winner_table(results, problems, ties), _risk_chart(results, problems), _candidate_table(results, problems)]


def choice_paragraph(problem: ProblemChoices, ties: TiesOfChoice) -> Paragraph:
    """Return a paragraph on one problem's choice at one d: what it is, what ties with it, and how it does."""
    choice = problem.example
    winner = choice.winner
    setting = f", with the setting {winner.setting}" if winner.setting else ""
    name = f"“{winner.method}”" if winner.arm else f"to {winner.method.lower()}"
    risk = format_mean("risk", winner.test_risk.mean(choice.cost), winner.test_risk.deviation(choice.cost))
    outcome = f"has a test risk of {risk}"
    if winner.arm is not None and not isnan(winner.arm.mean("accuracy")):
        coverage = winner.arm.mean("coverage")
        accuracy = winner.arm.mean("accuracy")
        outcome = f"answers {coverage:.1%} of test nodes, is right on {accuracy:.1%} of those and {outcome}"
    answer_all_risk = format_metric("risk", problem.most_accurate.mean("error"))
    reject_all_risk = format_metric("risk", choice.cost)
    sentences = [
        f"At d = {value_name(RULE_COST, choice.cost)}, validation chooses {name}{setting}.",
        f"It {outcome}, against {answer_all_risk} for answering all and {reject_all_risk} for rejecting all.",
    ]
    if choice in ties:
        sentences.append(f"It ties with {_name_ties(ties[choice])}.")
    return Paragraph(f"On {problem.name}:", " ".join(sentences))


def _name_ties(ties: Ties) -> str:
    """Return what follows "ties with". Of many methods, it names those that come closest."""
    phrases = [f"“{rival.method}”" for rival in ties.tied]
    if len(phrases) > MAX_RIVALS_NAMED:
        phrases[MAX_RIVALS_NAMED - 1 :] = [f"{len(phrases) - MAX_RIVALS_NAMED + 1} others"]
    if ties.unpaired:
        others = counted(len(ties.unpaired), "other")
        phrases.append(f"perhaps {others} (to tell takes 2 seeds on the same validation nodes)")
    return join_with_and(phrases) or "no other method"


def _count_ties(ties: Ties) -> str:
    if ties.unpaired:
        return f"{len(ties.tied)} to {len(ties.tied) + len(ties.unpaired)} others"
    return counted(len(ties.tied), "other") if ties.tied else "no other"


def _describe_range(cost_range: CostRange) -> str:
    if cost_range.high == inf:
        return f"{cost_range.low:.3g} or more"
    return f"{cost_range.low:.3g} to {cost_range.high:.3g}"


def _winner_table(results: GroupedResults, problems: Sequence[ProblemChoices], ties: TiesOfChoice) -> ReportTable:
    rows = []
    for problem in problems:
        answer_all_risk = problem.most_accurate.mean("error")
        for choice in problem.listed:
            trivial_risks = Row(
                {ANSWER_ALL: format_metric("risk", answer_all_risk), REJECT_ALL: format_metric("risk", choice.cost)},
                {"risk_answer_all": answer_all_risk, "risk_reject_all": choice.cost},
            )
            winner = _priced_columns(results, problem, choice.cost, choice.winner)
            rows.append(_joined(winner, trivial_risks, _tie_columns(choice, ties, _name_ties)))
    note = (
        "The choice at the usual values of d, and at those of the sweep. A method ties with it if the "
        "95% interval of their paired difference in validation risk, over seeds and nodes, holds zero."
    )
    folded = len(rows) > MAX_UNFOLDED_ROWS
    return ReportTable("choices", "The choice at each d", note, rows, folded, LEADING_HEADINGS, below=TIES_HEADING)


def _candidate_table(results: GroupedResults, problems: Sequence[ProblemChoices]) -> ReportTable:
    rows = []
    for problem in problems:
        for choice in problem.listed:
            for candidate in choice.candidates:
                row = _priced_columns(results, problem, choice.cost, candidate)
                is_chosen = candidate is choice.winner
                rows.append(Row(row.shown, row.exact | {"chosen": is_chosen}, tone="good" if is_chosen else ""))
    note = "Each method at its best setting for each d, by validation risk. The tinted rows are the choices."
    return ReportTable("prices", "Every method at each d", note, rows, folded=True, leading=LEADING_HEADINGS)


def _joined(*parts: Row) -> Row:
    """Return one row with the columns of all the parts."""
    shown: dict[str, str] = {}
    exact: dict[str, Any] = {}
    for part in parts:
        shown |= part.shown
        exact |= part.exact
    return Row(shown, exact)


def _priced_columns(results: GroupedResults, problem: ProblemChoices, cost: float, candidate: Candidate) -> Row:
    val_risk = candidate.val_risk.mean(cost)
    test_risk = candidate.test_risk.mean(cost)
    deviation = candidate.test_risk.deviation(cost)
    return _joined(
        Row(problem_columns(results, [problem.keys]), problem.keys),
        Row({COST_HEADING: value_name(RULE_COST, cost)}, {"d": cost}),
        _name_columns(candidate),
        Row({"Validation risk": format_metric("risk", val_risk)}, {"val_risk": val_risk}),
        Row({"Test risk": format_mean("risk", test_risk, deviation)}, {"risk_mean": test_risk, "risk_std": deviation}),
        _answer_columns(candidate),
    )


def _name_columns(candidate: Candidate) -> Row:
    return Row(
        {"Method": candidate.method, "Setting": candidate.setting},
        {"method": candidate.method, "setting": candidate.setting},
    )


def _answer_columns(candidate: Candidate) -> Row:
    if candidate.arm is None:
        return Row({})
    means = {metric: candidate.arm.mean(metric) for metric in ("coverage", "accuracy")}
    return Row(
        {METRIC_NAMES[metric]: format_metric(metric, mean) for metric, mean in means.items()},
        {f"{metric}_mean": mean for metric, mean in means.items()},
    )


def _tie_columns(choice: Choice, ties: TiesOfChoice, describe: Callable[[Ties], str]) -> Row:
    if choice not in ties:
        return Row({TIES_HEADING: "not known"})
    return Row(
        {TIES_HEADING: describe(ties[choice])},
        {
            "ties_with": "; ".join(rival.method for rival in ties[choice].tied),
            "not_paired_with": "; ".join(rival.method for rival in ties[choice].unpaired),
        },
    )


def _risk_chart(results: GroupedResults, problems: Sequence[ProblemChoices]) -> Chart:
    points = [
        (choice.cost, candidate) for problem in problems for choice in problem.listed for candidate in choice.candidates
    ]

    def points_of(arms: Sequence[Arm]) -> list[tuple[float, Candidate]]:
        return [(cost, candidate) for cost, candidate in points if candidate.arm in arms]

    def method_line(label: str, arms: list[Arm], style: Style) -> Line:
        line_points = points_of(arms)
        costs = [cost for cost, _ in line_points]
        risks = np.array([candidate.test_risk.mean(cost) for cost, candidate in line_points])
        deviations = np.array([candidate.test_risk.deviation(cost) for cost, candidate in line_points])
        return Line(label, costs, risks, style, error_bars=((risks - deviations).clip(0, 1), risks + deviations))

    def trivial_lines(arms: list[Arm]) -> list[Line]:
        return trivial_lines_along_cost([cost for cost, _ in points_of(arms)], results.answer_all_risk(arms[0]))

    chosen_arms = list(dict.fromkeys(candidate.arm for _, candidate in points if candidate.arm is not None))
    panels = make_panels(results, chosen_arms, results.problem_keys, results.method_keys, method_line, trivial_lines)
    note = (
        "Each method at the setting that validation chooses for each d. Lower is better. "
        f"{ANSWER_ALL_MEANS} {BARS_NOTE}"
    )
    return Chart("price_cost", "The price of each method", note, COST_AXIS, RISK_AXIS, panels)
