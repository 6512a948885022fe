"""The charts of a sweep's report. Each has no panels when the results hold nothing for it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from math import isnan

import numpy as np

from nodecwr.flat_keys import RULE_COST
from nodecwr.metrics import risk_coverage_curve
from nodecwr.reporting.charts import (
    ANSWER_ALL_STYLE,
    COLOURS,
    COVERAGE_AXIS,
    DASHES,
    ERROR_AXIS,
    GUIDE_STYLE,
    Axis,
    Chart,
    Line,
    Style,
)
from nodecwr.reporting.grouping import MOST_LEVELS, Arm, GroupedResults, grouped, priced, split_by
from nodecwr.reporting.prices import Choice
from nodecwr.reporting.published import published
from nodecwr.reporting.wording import ANSWER_ALL_MEANS, METRIC_NAMES, axis_name, describe_keys, key_name

ACCURACY = Axis("Accuracy on answered nodes (%)", percent=True)
RISK = Axis("0-d-1 risk")
COST = Axis(axis_name(RULE_COST))
UNSEEN = Style("none")
MOST_LINES = 6
COVERAGES = np.linspace(0.02, 1, 99)
BARS = "Bars span one standard deviation over seeds."

Draw = Callable[[str, list[Arm], Style], Line]
Trivial = Callable[[list[Arm]], list[Line]]


def accuracy_against_coverage(results: GroupedResults) -> list[Chart]:
    """One chart, or where that would be crowded, one for native rules and one for thresholds on confidence."""
    arms = _along(results, results.arms if results.rejects else [], results.aim_keys)
    parts = {("", ""): arms}
    native = [arm for arm in arms if arm.keys["rule"] == "native"]
    thresholds = [arm for arm in arms if arm.keys["rule"] != "native"]
    if len(split_by(arms, results.method_keys)) > MOST_LINES and native and thresholds:
        plain = [arm for arm in thresholds if arm.keys["objective"] == "plain"]
        parts = {("", ": native rules"): [*native, *plain], ("_thresholds", ": thresholds on confidence"): thresholds}
    note = f"Each point is one d or c. Higher and further right is better. {BARS}"
    charts = [
        Chart(
            f"accuracy_coverage{suffix}",
            f"Accuracy against coverage{subject}",
            note,
            COVERAGE_AXIS,
            ACCURACY,
            _panels(results, part, results.problem_keys, results.method_keys, _accuracy_coverage_line(results)),
        )
        for (suffix, subject), part in parts.items()
    ]
    return [replace(chart, shares_limits_with=charts) for chart in charts]


def frontiers(results: GroupedResults) -> Chart:
    arms = results.of_frontier_searches()
    panels = _panels(results, arms, results.problem_keys, results.method_keys, _accuracy_coverage_line(results))
    note = (
        "Each point of a frontier is a trial that no other beat in both accuracy and coverage on validation nodes. "
        f"On test nodes, as here, it may fall behind. Higher and further right is better. {BARS}"
    )
    return Chart("frontier", "The tuned frontiers, on test nodes", note, COVERAGE_AXIS, ACCURACY, panels)


def risk_against_cost(results: GroupedResults) -> Chart:
    arms = _along(results, priced(results.arms), [RULE_COST])
    line = _metric_line(RULE_COST, "risk")
    panels = _panels(results, arms, results.problem_keys, results.method_keys, line, _trivial(results, RULE_COST))
    note = (
        "Each method at the d that it was trained or set for. A wrong answer costs 1 and a rejection d, so lower is "
        f"better. A method is worth having only below both trivial policies. {ANSWER_ALL_MEANS} {BARS}"
    )
    return Chart("risk_cost", "Risk against the cost of rejection", note, COST, RISK, panels)


def price_against_cost(results: GroupedResults, choices: Sequence[Choice]) -> Chart:
    def line(label: str, arms: list[Arm], style: Style) -> Line:
        own = prices[results.problem(arms[0]), results.method(arms[0])]
        costs, risk, deviation = np.array([(price.cost, price.risk, price.deviation) for price in own]).T
        return Line(label, costs, risk, style, ((risk - deviation).clip(0, 1), risk + deviation))

    def trivial(arms: list[Arm]) -> list[Line]:
        costs = [choice.cost for choice in choices if choice.problem == results.problem(arms[0])]
        return _trivial_along_cost(costs, results.answer_all(arms[0]))

    every = [(choice.problem, price) for choice in choices for price in choice.prices]
    prices = {
        (same[0][0], same[0][1].method): [price for _, price in same]
        for same in grouped(every, lambda pair: (pair[0], pair[1].method))
    }
    arms = list(dict.fromkeys(price.arm for _, price in every if price.arm))
    panels = _panels(results, arms, results.problem_keys, results.method_keys, line, trivial)
    note = f"Each method at the setting that validation chooses for each d. Lower is better. {ANSWER_ALL_MEANS} {BARS}"
    return Chart("price_cost", "The price of each method", note, COST, RISK, panels)


def noise_and_rejection(results: GroupedResults) -> Chart:
    arms = _along(results, [arm for arm in results.arms if arm.rejects and "noise" in results.keys], results.aim_keys)
    arms = [arm for arm in arms if arm.keys["rule"] == "native"] or arms
    smoothing = [key for key in results.method_keys if key == "smoothing"]
    facets = [key for key in (*results.problem_keys, *results.method_keys) if key not in ("noise", *smoothing)]
    panels = _panels(results, arms, facets, ["noise", *smoothing], _accuracy_coverage_line(results))
    title = "The effect of label noise" + (", with and without smoothing" if smoothing else "")
    return Chart("noise_coverage", title, f"Each point is one d or c. {BARS}", COVERAGE_AXIS, ACCURACY, panels)


def metric_against(results: GroupedResults, key: str) -> Chart:
    """Risk where every arm has a d and accuracy otherwise, along noise, labels per class or a swept key."""
    arms = [arm for arm in results.arms if key in arm.keys]
    problem, aims = ([other for other in keys if other != key] for keys in (results.problem_keys, results.aim_keys))
    if key in results.problem_keys and len(split_by(arms, aims)) > MOST_LEVELS:  # the curves along d or c show these
        arms, aims = [arm for arm in arms if not arm.rejects], []
    arms = [arm for same in split_by(arms, [*problem, *aims]) if len(split_by(same, [key])) > 1 for arm in same]
    by_risk = all(arm.cost and arm.rejects for arm in arms)
    y = RISK if by_risk else ACCURACY if any(arm.rejects for arm in arms) else Axis("Accuracy (%)", percent=True)
    name, trivial = ("risk", _trivial(results, key)) if by_risk else ("accuracy", None)
    panels = _panels(results, arms, [*problem, *aims], results.method_keys, _metric_line(key, name), trivial)
    values = [arm.keys[key] for arm in arms] or [0]
    x = Axis(axis_name(key), log=0 < 30 * min(values) < max(values))
    note = f"{ANSWER_ALL_MEANS} {BARS}" if by_risk else BARS
    return Chart(f"{name}_{key}", f"{name.capitalize()} against {key_name(key)}", note, x, y, panels)


def risk_coverage_curves(results: GroupedResults) -> Chart:
    def line(label: str, arms: list[Arm], style: Style) -> Line:
        [arm], errors = arms, []
        for run in arm.finished:
            decisions, labels = arm.sweep.decisions(run), arm.sweep.stored_fit(run["fit"]).test.labels
            curve = risk_coverage_curve(decisions.best_guess == labels, decisions.score)
            errors.append(curve.error[np.searchsorted(curve.coverage, COVERAGES)])
        return Line(label, COVERAGES, np.mean(errors, axis=0), style)

    note = "The error among answers as the threshold moves, averaged over seeds; lower is better."
    panels = _panels(results, results.best_rankers(), results.problem_keys, results.method_keys, line)
    return Chart("risk_coverage", "Risk-coverage curves", note, COVERAGE_AXIS, ERROR_AXIS, panels)


def ours_against_published(results: GroupedResults) -> Chart:
    panels, arms = {}, [(arm, figures) for arm in results.arms if (figures := published(arm))]
    for metric in ("accuracy", "coverage"):
        lines = []
        for index, same_data in enumerate(grouped(arms, lambda pair: pair[0].keys["data"])):
            points = [(figures[metric].mean, arm.mean(metric)) for arm, figures in same_data if metric in figures]
            if points:
                x, y = np.transpose(points)
                lines.append(Line(same_data[0][0].keys["data"], x, y, Style.nth(index).unjoined()))
        if lines:
            values = np.hstack([np.array([line.x, line.y]) for line in lines])
            ends = [np.nanmin(values), np.nanmax(values)]
            panels[METRIC_NAMES[metric]] = [*lines, Line("Equal", ends, ends, GUIDE_STYLE)]
    axes = Axis("Published (%)", percent=True), Axis("Ours (%)", percent=True)
    return Chart("published", "Ours against the published figures", "Each point is one cell's mean.", *axes, panels)


def _along(results: GroupedResults, arms: list[Arm], keys: Sequence[str]) -> list[Arm]:
    """No arms if `keys` never change and there is another axis to draw them along."""
    return [] if results.axis_keys and len(split_by(arms, keys)) < 2 else arms


def _panels(
    results: GroupedResults,
    arms: Sequence[Arm],
    facets: Sequence[str],
    series: Sequence[str],
    draw: Draw,
    trivial: Trivial | None = None,
) -> dict[str, list[Line]]:
    """A line for each value of the `series` keys. Those that colours and dashes cannot hold become panels."""
    coloured, dashed = _channels(results, series)
    facets = [*facets, *(key for key in series if key not in (*coloured, *dashed))]
    series = [key for key in series if key not in facets]
    # From all the results, so that a method looks the same in every chart.
    colours, dashes = ([same[0].values(keys) for same in split_by(results.arms, keys)] for keys in (coloured, dashed))

    def place(members: list[Arm]) -> tuple[int, int]:
        return colours.index(members[0].values(coloured)), dashes.index(members[0].values(dashed))

    panels = {}
    for panel in split_by(arms, facets):
        lines = [
            draw(
                describe_keys(members[0].keys, series) or results.method(members[0]),
                members,
                Style.nth(*place(members)),
            )
            for members in sorted(split_by(panel, series), key=place)
        ]
        panels[describe_keys(panel[0].keys, facets)] = lines + (trivial(panel) if trivial else [])
    return panels


def _channels(results: GroupedResults, series: Sequence[str]) -> tuple[list[str], list[str]]:
    """The keys that get colours, and those that get dashes."""

    def fit(keys: list[str], styles: Sequence[str]) -> bool:
        return len(split_by(results.arms, keys)) <= len(styles)

    dashed = [key for key in series[1:] if key in ("smoothing", "variant") and fit([key], DASHES)][:1]
    coloured: list[str] = []
    for key in sorted((key for key in series if key not in dashed), key=lambda key: key == "backbone"):
        if not coloured or fit([*coloured, key], COLOURS):
            coloured.append(key)
    return coloured, dashed


def _accuracy_coverage_line(results: GroupedResults) -> Draw:
    def draw(label: str, arms: list[Arm], style: Style) -> Line:
        arms = sorted((arm for arm in arms if not isnan(arm.mean("accuracy"))), key=lambda arm: arm.mean("coverage"))
        coverage = [arm.mean("coverage") for arm in arms]
        return _line(label, coverage, arms, "accuracy", style.unjoined() if results.swept_keys else style)

    return draw


def _metric_line(key: str, metric: str) -> Draw:
    def draw(label: str, arms: list[Arm], style: Style) -> Line:
        arms = sorted(arms, key=lambda arm: arm.keys[key])
        x = [arm.keys[key] for arm in arms]
        return _line(label, x, arms, metric, style if len(set(x)) == len(x) else style.unjoined())

    return draw


def _line(label: str, x: list[float], arms: list[Arm], metric: str, style: Style) -> Line:
    y, deviation = np.array([(arm.mean(metric), arm.deviation(metric)) for arm in arms]).reshape(-1, 2).T
    return Line(label, x, y, style, ((y - deviation).clip(0, 1), (y + deviation).clip(0, 1)))


def _trivial(results: GroupedResults, key: str) -> Trivial:
    def draw(arms: list[Arm]) -> list[Line]:
        arms = sorted((same[0] for same in split_by(arms, [key])), key=lambda arm: arm.keys[key])
        x = [arm.keys[key] for arm in arms]
        if key == RULE_COST:
            return _trivial_along_cost(x, results.answer_all(arms[0]))
        return [
            Line("Answer all", x, list(map(results.answer_all, arms)), ANSWER_ALL_STYLE),
            Line("Reject all", x, [arm.keys[RULE_COST] for arm in arms], GUIDE_STYLE),
        ]

    return draw


def _trivial_along_cost(costs: Sequence[float], error: float) -> list[Line]:
    # The whole diagonal would flatten the other lines on an easy graph, so only its start sets the axes.
    start = min(*costs, error)
    return [
        Line("Answer all", [start, max(*costs, error)], [error, error], ANSWER_ALL_STYLE),
        Line("Reject all", [0, 1], [0, 1], GUIDE_STYLE, guide=True),
        Line("", [start], [start], UNSEEN),
    ]
