"""These are the main charts of a sweep's report. A chart has no panels if the results hold nothing for it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from math import isnan

import numpy as np

from nodecwr.flat_keys import RULE_COST
from nodecwr.metrics import risk_coverage_curve
from nodecwr.reporting.arms import Arm, distinct_values, judged_by_risk, split_by, varies
from nodecwr.reporting.charts import (
    ANSWER_ALL_STYLE,
    COVERAGE_AXIS,
    ERROR_AXIS,
    GUIDE_STYLE,
    Axis,
    Chart,
    Line,
    Style,
)
from nodecwr.reporting.grouping import MAX_LEVELS, GroupedResults
from nodecwr.reporting.panels import make_panels
from nodecwr.reporting.published import published_metrics
from nodecwr.reporting.wording import ANSWER_ALL, ANSWER_ALL_MEANS, METRIC_NAMES, REJECT_ALL, axis_name, key_name

ACCURACY_AXIS = Axis("Accuracy (%)", percent=True)
ANSWERED_ACCURACY_AXIS = Axis("Accuracy on answered nodes (%)", percent=True)
RISK_AXIS = Axis("0-d-1 risk")
COST_AXIS = Axis(axis_name(RULE_COST))
INVISIBLE_STYLE = Style("none")
BARS_NOTE = "Bars span one standard deviation over seeds."

# These were set by eye.
MAX_LINES = 6  # With more methods than this, accuracy against coverage is split into two charts.
LOG_SCALE_RATIO = 30  # An axis whose largest value is over this many times its smallest is logarithmic.
# Seeds' risk-coverage curves are averaged at each whole percent. At 1% they would rest on too few nodes.
CURVE_COVERAGES = np.linspace(0.02, 1, 99)


def accuracy_against_coverage(results: GroupedResults) -> list[Chart]:
    """Return one chart or, where that would be crowded, one for native rules and one for thresholds on confidence."""
    if not results.any_rejects or _is_better_drawn_elsewhere(results, results.arms, results.aim_keys):
        return []

    def chart(name: str, title: str, arms: Sequence[Arm]) -> Chart:
        note = f"Each point is one d or c. Higher and further right is better. {BARS_NOTE}"
        panels = _accuracy_coverage_panels(results, arms, results.problem_keys, results.method_keys)
        return Chart(name, title, note, COVERAGE_AXIS, ANSWERED_ACCURACY_AXIS, panels)

    native = [arm for arm in results.arms if arm.keys["rule"] == "native"]
    thresholded = [arm for arm in results.arms if arm.keys["rule"] != "native"]
    is_crowded = len(distinct_values(results.arms, results.method_keys)) > MAX_LINES
    if not (is_crowded and native and thresholded):
        return [chart("accuracy_coverage", "Accuracy against coverage", results.arms)]
    baselines = [arm for arm in thresholded if arm.keys["objective"] == "plain"]
    charts = [
        chart("accuracy_coverage", "Accuracy against coverage: native rules", native + baselines),
        chart("accuracy_coverage_thresholds", "Accuracy against coverage: thresholds on confidence", thresholded),
    ]
    return [replace(each, shares_limits_with=charts) for each in charts]


def frontiers(results: GroupedResults) -> Chart:
    """Return the chart of the frontiers that searches found on validation nodes, as they do on test nodes."""
    arms = results.frontier_search_arms()
    panels = _accuracy_coverage_panels(results, arms, results.problem_keys, results.method_keys)
    note = (
        "Each point of a frontier is a trial that no other beat in both accuracy and coverage on validation nodes. "
        f"On test nodes, as here, it may fall behind. Higher and further right is better. {BARS_NOTE}"
    )
    return Chart("frontier", "The tuned frontiers, on test nodes", note, COVERAGE_AXIS, ANSWERED_ACCURACY_AXIS, panels)


def risk_against_cost(results: GroupedResults) -> Chart:
    """Return the chart of each method's risk at the d that it aims at, with both trivial policies."""
    arms = judged_by_risk(results.arms)
    if _is_better_drawn_elsewhere(results, arms, [RULE_COST]):
        arms = []
    make_line = partial(_line_along_key, RULE_COST, "risk")
    make_baselines = partial(_trivial_lines, results, RULE_COST)
    panels = make_panels(results, arms, results.problem_keys, results.method_keys, make_line, make_baselines)
    note = (
        "Each method at the d that it was trained or set for. A wrong answer costs 1 and a rejection d, so lower is "
        f"better. A method is worth having only below both trivial policies. {ANSWER_ALL_MEANS} {BARS_NOTE}"
    )
    return Chart("risk_cost", "Risk against the cost of rejection", note, COST_AXIS, RISK_AXIS, panels)


def noise_and_rejection(results: GroupedResults) -> Chart:
    """Return the chart of accuracy against coverage with a line for each level of label noise."""
    arms = [arm for arm in results.arms if arm.rejects]
    if "noise" not in results.keys or _is_better_drawn_elsewhere(results, arms, results.aim_keys):
        arms = []
    native = [arm for arm in arms if arm.keys["rule"] == "native"]
    title = "The effect of label noise"
    line_keys = ["noise"]
    if "smoothing" in results.method_keys:
        title += ", with and without smoothing"
        line_keys.append("smoothing")
    panel_keys = [key for key in (*results.problem_keys, *results.method_keys) if key not in line_keys]
    panels = _accuracy_coverage_panels(results, native or arms, panel_keys, line_keys)
    note = f"Each point is one d or c. {BARS_NOTE}"
    return Chart("noise_coverage", title, note, COVERAGE_AXIS, ANSWERED_ACCURACY_AXIS, panels)


def metric_against(results: GroupedResults, key: str) -> Chart:
    """Return the chart along noise, labels per class or a swept key: of risk if every arm has a d, else of accuracy."""
    arms = [arm for arm in results.arms if key in arm.keys]
    aim_keys = [other for other in results.aim_keys if other != key]
    if key in results.problem_keys and len(distinct_values(arms, aim_keys)) > MAX_LEVELS:
        # A panel for each d or c would be too many, and the charts along d or c already show the rejecting arms.
        arms = [arm for arm in arms if not arm.rejects]
        aim_keys = []
    panel_keys = [other for other in results.problem_keys if other != key] + aim_keys
    arms = [arm for panel_arms in split_by(arms, panel_keys) if varies(panel_arms, [key]) for arm in panel_arms]

    if all(arm.cost and arm.rejects for arm in arms):
        metric = "risk"
        y_axis = RISK_AXIS
        note = f"{ANSWER_ALL_MEANS} {BARS_NOTE}"
        make_baselines = partial(_trivial_lines, results, key)
    else:
        metric = "accuracy"
        y_axis = ANSWERED_ACCURACY_AXIS if any(arm.rejects for arm in arms) else ACCURACY_AXIS
        note = BARS_NOTE
        make_baselines = None
    make_line = partial(_line_along_key, key, metric)
    panels = make_panels(results, arms, panel_keys, results.method_keys, make_line, make_baselines)

    values = [arm.keys[key] for arm in arms]
    is_log = 0 < LOG_SCALE_RATIO * min(values, default=0) < max(values, default=0)
    x_axis = Axis(axis_name(key), log=is_log)
    return Chart(f"{metric}_{key}", f"{metric.capitalize()} against {key_name(key)}", note, x_axis, y_axis, panels)


def risk_coverage_curves(results: GroupedResults) -> Chart:
    """Return the chart of each method's error among answers at every coverage. It reads the stored fits."""
    arms = results.best_rankers()
    panels = make_panels(results, arms, results.problem_keys, results.method_keys, _mean_risk_coverage_line)
    note = "The error among answers as the threshold moves, averaged over seeds; lower is better."
    return Chart("risk_coverage", "Risk-coverage curves", note, COVERAGE_AXIS, ERROR_AXIS, panels)


def ours_against_published(results: GroupedResults) -> Chart:
    """Return the scatter plots of our accuracy and coverage against the papers', with a colour for each graph."""
    published = {arm: published_metrics(arm) for arm in results.arms}
    arms_by_graph = split_by([arm for arm in results.arms if published[arm]], ["data"])
    panels = {}
    for metric in ("accuracy", "coverage"):
        lines = []
        for index, graph_arms in enumerate(arms_by_graph):
            arms = [arm for arm in graph_arms if metric in published[arm]]
            if arms:
                theirs = [published[arm][metric].mean for arm in arms]
                ours = [arm.mean(metric) for arm in arms]
                lines.append(Line(arms[0].keys["data"], theirs, ours, Style.nth(index).unjoined()))
        if lines:
            values = np.hstack([np.array([line.x, line.y]) for line in lines])
            ends = [np.nanmin(values), np.nanmax(values)]
            panels[METRIC_NAMES[metric]] = [*lines, Line("Equal", ends, ends, GUIDE_STYLE)]
    title = "Ours against the published figures"
    x_axis = Axis("Published (%)", percent=True)
    y_axis = Axis("Ours (%)", percent=True)
    return Chart("published", title, "Each point is one cell's mean.", x_axis, y_axis, panels)


def trivial_lines_along_cost(costs: Sequence[float], answer_all_risk: float) -> list[Line]:
    """Return the lines of both trivial policies for a chart along d: a level line, and the diagonal."""
    start = min(*costs, answer_all_risk)
    end = max(*costs, answer_all_risk)
    return [
        Line(ANSWER_ALL, [start, end], [answer_all_risk, answer_all_risk], ANSWER_ALL_STYLE),
        # The whole diagonal would flatten the other lines on an easy graph, so only its start widens the axes.
        Line(REJECT_ALL, [0, 1], [0, 1], GUIDE_STYLE, guide=True),
        Line("", [start], [start], INVISIBLE_STYLE),
    ]


def _is_better_drawn_elsewhere(results: GroupedResults, arms: Sequence[Arm], keys: Sequence[str]) -> bool:
    """Return whether `keys` never change among the arms, while another key gives them an axis to be drawn along."""
    return bool(results.axis_keys) and not varies(arms, keys)


def _accuracy_coverage_panels(
    results: GroupedResults, arms: Sequence[Arm], panel_keys: Sequence[str], line_keys: Sequence[str]
) -> dict[str, list[Line]]:
    def make_line(label: str, line_arms: list[Arm], style: Style) -> Line:
        answering = [arm for arm in line_arms if not isnan(arm.mean("accuracy"))]
        answering.sort(key=lambda arm: arm.mean("coverage"))
        coverages = [arm.mean("coverage") for arm in answering]
        if results.swept_keys:  # Points of different settings do not lie on one curve.
            style = style.unjoined()
        return _line_of_means(label, coverages, answering, "accuracy", style)

    return make_panels(results, arms, panel_keys, line_keys, make_line)


def _line_along_key(key: str, metric: str, label: str, arms: list[Arm], style: Style) -> Line:
    arms = sorted(arms, key=lambda arm: arm.keys[key])
    x = [arm.keys[key] for arm in arms]
    if len(set(x)) < len(x):  # With several points at one x, there is no one curve through them.
        style = style.unjoined()
    return _line_of_means(label, x, arms, metric, style)


def _line_of_means(label: str, x: list[float], arms: list[Arm], metric: str, style: Style) -> Line:
    means = np.array([arm.mean(metric) for arm in arms])
    deviations = np.array([arm.deviation(metric) for arm in arms])
    low = (means - deviations).clip(0, 1)
    high = (means + deviations).clip(0, 1)
    return Line(label, x, means, style, error_bars=(low, high))


def _mean_risk_coverage_line(label: str, arms: list[Arm], style: Style) -> Line:
    [arm] = arms
    errors_by_seed = []
    for run in arm.finished_runs:
        decisions = arm.sweep.decisions(run)
        labels = arm.sweep.stored_fit(run["fit"]).test.labels
        curve = risk_coverage_curve(decisions.best_guess == labels, decisions.score)
        errors_by_seed.append(curve.error[np.searchsorted(curve.coverage, CURVE_COVERAGES)])
    return Line(label, CURVE_COVERAGES, np.mean(errors_by_seed, axis=0), style)


def _trivial_lines(results: GroupedResults, key: str, panel_arms: list[Arm]) -> list[Line]:
    one_per_value = [same_value[0] for same_value in split_by(panel_arms, [key])]
    arms = sorted(one_per_value, key=lambda arm: arm.keys[key])
    x = [arm.keys[key] for arm in arms]
    if key == RULE_COST:
        return trivial_lines_along_cost(x, results.answer_all_risk(arms[0]))
    return [
        Line(ANSWER_ALL, x, [results.answer_all_risk(arm) for arm in arms], ANSWER_ALL_STYLE),
        Line(REJECT_ALL, x, [arm.keys[RULE_COST] for arm in arms], GUIDE_STYLE),
    ]
