"""The part of a report that shows `prices.py`'s choices: a sentence, a table of them, a chart, and every price."""

from collections.abc import Sequence
from itertools import groupby
from math import isnan
from statistics import median_low

from nodecwr.flat_keys import RULE_COST
from nodecwr.reporting.charts import Chart
from nodecwr.reporting.grouping import GroupedResults
from nodecwr.reporting.page import Paragraph
from nodecwr.reporting.prices import ANSWER_ALL, REJECT_ALL, Choice, Price
from nodecwr.reporting.sweep_charts import price_against_cost
from nodecwr.reporting.sweep_tables import FOLDED_ABOVE, problem_columns
from nodecwr.reporting.tables import Row, Table
from nodecwr.reporting.wording import METRIC_NAMES, format_mean, format_metric, join_with_and, value_name

MOST_SPANS = 4
LEADING = ("d", "Method")


def price_blocks(results: GroupedResults, problems: Sequence[Sequence[Choice]]) -> list[Chart | Table]:
    choices = [choice for problem in problems for choice in problem]
    chosen = [_row(results, choice, choice.chosen, with_trivial=True) for choice in choices]
    every = [_row(results, choice, price, with_trivial=False) for choice in choices for price in choice.prices]
    note = (
        "A wrong answer costs 1 and a rejection d. Every method is priced at each d, whatever it was trained for. "
        "The lowest validation risk chooses the method and its setting; the other figures are on test nodes. "
        "A narrow lead may be luck, so see the others below."
    )
    every_note = "Each method at its best setting for each d, by validation risk. The tinted rows are the choices."
    return [
        Table("choices", "The choice at each d", note, chosen, folded=len(chosen) > FOLDED_ABOVE, leading=LEADING),
        *([price_against_cost(results, choices)] if choices else []),
        Table("prices", "Every method at each d", every_note, every, folded=True, leading=LEADING),
    ]


def choice_finding(choices: Sequence[Choice]) -> Paragraph:
    """For one problem: what validation chooses as d moves, and how the choice does at the middle d."""
    spans = [list(span) for _, span in groupby(choices, lambda choice: choice.chosen.method)]
    text = (
        f"Validation chooses {join_with_and([f'{_called(span[0].chosen)} at d = {_costs(span)}' for span in spans])}."
    )
    middle = choices[median_low(range(len(choices)))]
    price, at = middle.chosen, f"At d = {_costs([middle])} its choice"
    if len(spans) > MOST_SPANS:
        text = f"What validation chooses changes {len(spans) - 1} times from d = {_costs(choices)}."
        at = f"{at}, {_called(price)},"
    outcome = f"has a test risk of {format_mean('risk', price.risk, price.deviation)}"
    if price.arm and not isnan(right := price.arm.mean("accuracy")):
        outcome = (
            f"answers {price.arm.mean('coverage'):.1%} of test nodes, is right on {right:.1%} of those and {outcome}"
        )
    return Paragraph(
        f"Which method for your d, on {middle.problem}.",
        f"{text} {at} {outcome}, against {format_metric('risk', middle.risk_of(ANSWER_ALL))} "
        f"for answering all and {format_metric('risk', middle.cost)} for rejecting all.",
    )


def _called(price: Price) -> str:
    return f"“{price.method}”" if price.arm else f"to {price.method.lower()}"


def _costs(choices: Sequence[Choice]) -> str:
    return " to ".join(dict.fromkeys(value_name(RULE_COST, choice.cost) for choice in (choices[0], choices[-1])))


def _row(results: GroupedResults, choice: Choice, price: Price, *, with_trivial: bool) -> Row:
    figures = {metric: price.arm.mean(metric) for metric in ("coverage", "accuracy") if price.arm}
    shown = problem_columns(results, [choice.keys]) | {
        "d": _costs([choice]),
        "Method": price.method,
        "Setting": price.setting,
        "Validation risk": format_metric("risk", price.val_risk),
        "Test risk": format_mean("risk", price.risk, price.deviation),
        **{METRIC_NAMES[metric]: format_metric(metric, value) for metric, value in figures.items()},
    }
    exact = choice.keys | {"d": choice.cost, "method": price.method, "setting": price.setting}
    exact |= {"val_risk": price.val_risk, "risk_mean": price.risk, "risk_std": price.deviation}
    exact |= {f"{metric}_mean": value for metric, value in figures.items()}
    if not with_trivial:
        return Row(shown, exact | {"chosen": price is choice.chosen}, "good" if price is choice.chosen else "")
    shown |= {policy: format_metric("risk", choice.risk_of(policy)) for policy in (ANSWER_ALL, REJECT_ALL)}
    return Row(shown, exact | {"risk_answer_all": choice.risk_of(ANSWER_ALL), "risk_reject_all": choice.cost})
