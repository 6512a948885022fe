"""This module puts a classifier's result into words, for the terminal, a notebook and the report."""

from collections.abc import Iterable, Mapping
from math import isnan

import numpy as np

from nodecwr.classifier.evaluation import Evaluation
from nodecwr.classifier.groups import worst_first
from nodecwr.classifier.headline import headline, miss_cost_of
from nodecwr.classifier.periods import period_lines
from nodecwr.classifier.predictions import Workload
from nodecwr.classifier.promises import promise_text
from nodecwr.classifier.storage import StoredModel
from nodecwr.findings import Finding
from nodecwr.metrics import Interval

MOST_CLASSES = 10  # that a terminal lists; the report has them all
LABEL_WIDTH = 24
COUNT_WIDTH = 16
INTERVAL_WIDTH = 26


def summary_lines(stored: StoredModel) -> list[str]:
    """Return the lines that `fit` prints: the result in plain words, what makes it misleading, and the details."""
    evaluation = stored.evaluation
    # Where the classes are uneven, a table has already shown how each fares.
    neglected = [] if evaluation.uneven else evaluation.neglected[:MOST_CLASSES]
    lines = [
        headline(stored),
        *map(as_warning, evaluation.warnings),
        *metric_lines(evaluation, stored.workload),
        promise_text(stored.threshold, evaluation),
        f"Model: {stored.model.describe()}; it {stored.rule.describe(stored.threshold)}.",
        stored.model.describe_savings(),
        labels_line(evaluation.sizes, stored.model.folds),
        *(as_warning(f'class "{outcomes.name}" is seldom found. {outcomes.describe()}') for outcomes in neglected),
        *map(as_warning, evaluation.cautions),
        workload_line(stored.workload, evaluation.positive),
    ]
    return [line for line in lines if line]


def as_warning(finding: str) -> Finding:
    """Return the line that prints a finding as a warning."""
    return Finding("warning_line", "Warning: {finding}", finding=finding)


def metric_lines(evaluation: Evaluation, workload: Workload | None = None) -> list[str]:
    """Return the metrics of the test nodes.

    The share of the unlabelled nodes that is answered needs no estimate. So if there are any, it comes first, and
    takes the place of the test nodes' coverage.
    """
    lines = []
    has_exact_coverage = workload is not None and workload.coverage is not None
    if workload and has_exact_coverage:
        lines.append(f"Coverage: {workload.coverage:.1%} of the {workload.nodes:,} unlabelled nodes are answered.")
    if not len(evaluation.labels):
        return lines

    limit = "" if evaluation.representative else "; they do not stand for the unlabelled nodes"
    count = len(evaluation.labels)
    lines.append(f"On {count:,} test nodes, whose labels took no part in their scores (95% intervals){limit}:")
    if evaluation.uneven:
        lines += _outcome_lines(evaluation)
    rows = _metric_rows(evaluation)
    if has_exact_coverage:
        rows.pop("coverage", None)
    lines += [f"  {name:<{LABEL_WIDTH}} {text}" for name, text in rows.items()]
    if evaluation.rule.base_rate:
        lines.append(base_rate_line(evaluation))
    return lines + _group_lines(evaluation) + period_lines(evaluation.periods)


def base_rate_line(evaluation: Evaluation) -> str:
    """Return what to expect where the positives have the base rate."""
    weights = evaluation.weights
    flagged = evaluation.flagged
    expected = [f"{np.average(~evaluation.decisions.accepted, weights=weights):.1%} left for review"]
    if flagged.any():
        precision = np.average(evaluation.correct[flagged], weights=weights[flagged])
        expected.append(f"{np.average(flagged, weights=weights):.1%} flagged, {precision:.0%} of them rightly")

    costs = evaluation.rule.costs(evaluation.decisions, evaluation.labels)
    trivial_costs = evaluation.costs_of_answering(evaluation.commonest)
    if costs is not None and trivial_costs is not None:
        cost = np.average(costs, weights=weights)
        trivial_cost = np.average(trivial_costs, weights=weights)
        commonest = evaluation.class_names[evaluation.commonest]
        expected.append(f'a cost of {cost:.3f} a node (always answering "{commonest}" {trivial_cost:.3f})')
    return f"If the base rate is {100 * (evaluation.rule.base_rate or 0):.3g}%, expect {'; '.join(expected)}."


def labels_line(sizes: Mapping[str, int], folds: int) -> str:
    """Return how the labels were spent. In folds a label has several uses, so the counts overlap."""
    if folds == 1:
        return "Labels: " + ", ".join(f"{count:,} {part}" for part, count in sizes.items() if count)
    line = f"Labels: {sizes['training']:,} train in folds"
    if sizes.get("extra"):
        line += f" ({sizes['extra']:,} of them extra)"
    line += f", and {sizes['test']:,} test"
    if sizes["calibration"]:
        line += f"; {sizes['calibration']:,} others calibrate the guarantee"
    return line


def workload_line(workload: Workload | None, positive: str | None) -> str | None:
    """Return what became of the unlabelled nodes, if there are any."""
    if not (workload and workload.nodes):
        return None
    line = f"Left for a person: {workload.review:,} of the {workload.nodes:,} without a label"
    if positive is None:
        return line
    return f'{line}; flagged as "{positive}": {workload.flagged:,}; cleared: {workload.cleared:,}'


def _worst_group_line(evaluation: Evaluation) -> str | None:
    """Return the sentence that names the group which fares worst, if there are several."""
    worst = evaluation.worst_group
    if worst is None or len(evaluation.groups) < 2:
        return None
    metric = evaluation.group_metric
    line = f'The worst group is "{worst.title}", whose {metric} is {with_interval(getattr(worst, metric))}.'
    return line if evaluation.worst_group_stands_out else f"{line} With so few test nodes, that may be chance."


def _metric_rows(evaluation: Evaluation) -> dict[str, str]:
    """Return each metric's text by its title. With a base rate, only the recall holds as it is."""
    estimates = evaluation.estimates
    rows = {}
    if "set_coverage" in estimates:
        rows["sets with the true class"] = with_interval(estimates["set_coverage"])
        rows["classes in a set"] = f"{evaluation.metrics()['set_size']:.2f} on average"
    if evaluation.positive is not None:
        rows["recall (not cleared)"] = with_interval(estimates["recall"])
    if evaluation.rule.base_rate:
        return rows
    if evaluation.flagged.any():
        rows["precision of the flags"] = with_interval(estimates["precision"])

    baseline = evaluation.baseline()
    always = f'always answering "{baseline["name"]}"'
    answering_all = with_interval(estimates["accuracy_answering_all"])
    rows["coverage"] = with_interval(estimates["coverage"])
    rows["accuracy of the answers"] = with_interval(estimates["accuracy"])
    rows["accuracy, answering all"] = f"{answering_all}; {always} {baseline['accuracy']:.1%}"
    if "risk" in estimates:
        risk = with_interval(estimates["risk"], ".3f")
        rule = evaluation.rule
        rejecting_all = f"rejecting all {rule.cost or 0:.3f}"
        if miss_cost_of(rule) is None:
            rows["0-d-1 risk"] = f"{risk}; answering all {1 - evaluation.correct.mean():.3f}, {rejecting_all}"
        elif rule.cost is None:
            rows["cost a node"] = f"{risk}, of the mistakes alone; {always} {baseline['risk']:.3f}"
        else:
            rows["cost a node"] = f"{risk}; {always} {baseline['risk']:.3f}, {rejecting_all}"
    return rows


def _outcome_lines(evaluation: Evaluation) -> list[str]:
    """Return a table of what became of each class."""
    classes = evaluation.classes_by_interest
    shown = classes[:MOST_CLASSES]
    width = max(LABEL_WIDTH, *(len(outcomes.name) for outcomes in shown))

    def row(name: str, cells: Iterable[str]) -> str:
        return f"  {name:<{width}} " + " ".join(cell.rjust(COUNT_WIDTH) for cell in cells)

    lines = [row("", evaluation.fates_of(shown[0]))]
    for outcomes in shown:
        counts = evaluation.fates_of(outcomes).values()
        lines.append(row(outcomes.name, [f"{count:,} ({count / outcomes.nodes:.0%})" for count in counts]))
    if len(classes) > len(shown):
        lines.append(f"  and {len(classes) - len(shown):,} larger classes, which the report lists")
    return lines


def _group_lines(evaluation: Evaluation) -> list[str]:
    """Return a table of the groups that have test nodes, the worst first."""
    groups = worst_first([group for group in evaluation.groups if group.nodes], evaluation.group_metric)
    if not groups:
        return []
    shown = groups[:MOST_CLASSES]
    width = max(len(group.title) for group in shown)
    headings = {"coverage": "coverage", "error": "error of the answers"}
    if evaluation.recalled_class is not None:
        headings["recall"] = f'recall of "{evaluation.class_names[evaluation.recalled_class]}"'

    def row(name: str, nodes: str, cells: Iterable[str]) -> str:
        return f"  {name:<{width}} {nodes:>8}" + "".join(f" {cell:>{INTERVAL_WIDTH}}" for cell in cells)

    lines = [f'By "{evaluation.rule.by}":', row("", "nodes", headings.values())]
    for group in shown:
        cells = [with_interval(getattr(group, metric)) for metric in headings]
        lines.append(row(group.title, f"{group.nodes:,}", cells))
    if len(groups) > len(shown):
        lines.append(f"  and {len(groups) - len(shown):,} more groups, which the JSON lists")
    worst = _worst_group_line(evaluation)
    return [*lines, worst] if worst else lines


def with_interval(interval: Interval, number_format: str = ".1%") -> str:
    """Return an estimate with its interval, such as "80.0% (75.2% to 84.1%)"."""
    if isnan(interval.estimate):
        return "undefined"
    estimate = format(interval.estimate, number_format)
    if isnan(interval.low):
        return estimate
    return f"{estimate} ({interval.low:{number_format}} to {interval.high:{number_format}})"
