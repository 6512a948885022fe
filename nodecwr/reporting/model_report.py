"""This module puts together the report on a fitted classifier, for the person who has to defend its decisions.

It words the top of the page, after the sentence of `classifier/headline.py`. The cases to review are in
`model_queue.py`, the tables in `model_tables.py`, and the charts in `model_charts.py`.
"""

from math import isnan

from nodecwr.classifier.classifier import Classifier
from nodecwr.classifier.evaluation import ClassOutcomes, Evaluation
from nodecwr.classifier.headline import cost_unit, headline, miss_cost_of
from nodecwr.classifier.predictions import Workload
from nodecwr.classifier.summary import base_rate_line, labels_line
from nodecwr.findings import with_flags
from nodecwr.metrics import Interval, proportion_interval
from nodecwr.phrases import clipped, counted, quoted, shown_name
from nodecwr.reporting import model_charts, model_tables
from nodecwr.reporting.model_groups import group_table
from nodecwr.reporting.model_queue import queue_widgets
from nodecwr.reporting.page import Block, Page, Paragraph, Section, Tile
from nodecwr.reporting.wording import UNDEFINED, format_interval, format_metric

# More warnings about single classes than this would push the metrics off the first screen. Set by judgement.
MAX_CLASS_WARNINGS = 8
# Findings quote the user's names, which may be any in number and length. These keep the page small all the same.
MAX_PARAGRAPHS = 40
MAX_PARAGRAPH_LENGTH = 1_000

LIMITS_OF_A_GUARANTEE = [
    Paragraph(
        "It is about a share, over the whole graph or each group of --by.",
        "It says nothing about one node or any other group, which may fare much worse.",
    ),
    Paragraph(
        "It can fail.",
        "The confidence is the share of draws of calibration nodes for which the promise holds. "
        "A finite test set may also miss the target by chance.",
    ),
    Paragraph(
        "It does not travel.",
        "New nodes, edges, features or labels void it, and so does fitting several times and keeping the best.",
    ),
]
NO_GUARANTEE = Paragraph(
    "There is no guarantee.",
    "The metrics above are estimates, for nodes like the labelled ones. --risk, --recall and --precision certify.",
)


def render_model_report(classifier: Classifier) -> str:
    """Return the HTML of a classifier's `report.html`."""
    evaluation = classifier.evaluation
    underserved_names = {outcome.name for outcome in _underserved_classes(evaluation)}
    sections = [
        Section("Outcomes", [model_tables.outcome_table(evaluation, underserved_names)]),
        Section("Groups", [group_table(classifier)]),
        Section("Cases to review", queue_widgets(classifier)),
        Section("Thresholds", _threshold_blocks(classifier)),
        Section("What it uses", [model_tables.importance_table(classifier)]),
        Section("Labels to check", model_tables.doubtful_label_tables(classifier)),
        Section("How good the answers are", _quality_blocks(evaluation)),
        Section("What is promised", _bounded(_promise_paragraphs(classifier))),
        Section("How it was made", _provenance_paragraphs(classifier)),
    ]
    title = f"Predicting {shown_name(classifier.reads.label or 'the class')}"
    if evaluation.positive is not None:
        title += f" = {quoted(evaluation.positive)}"
    label_counts = labels_line(evaluation.sizes, classifier.model.folds)
    page = Page(
        title=title,
        opening=headline(classifier),
        subtitle=f"In {shown_name(classifier.name or 'a graph')}. {label_counts}. "
        "Accuracy and cost are from test nodes, whose labels took no part in their scores.",
        tiles=_tiles(evaluation, classifier.workload),
        highlights=_bounded(_highlights(classifier)),
        warnings=_bounded(_warnings(classifier)),
        sections=sections,
        footer="Made by nodecwr. metrics.json holds these metrics, and predictions.csv every node's decision.",
    )
    return page.to_html()


def _bounded(paragraphs: list[Paragraph]) -> list[Paragraph]:
    """Return the first paragraphs, each cut to a length."""
    bounded = [
        Paragraph(*(clipped(with_flags(text), MAX_PARAGRAPH_LENGTH) for text in paragraph))
        for paragraph in paragraphs[:MAX_PARAGRAPHS]
    ]
    if len(paragraphs) > MAX_PARAGRAPHS:
        bounded.append(Paragraph("", f"There are {len(paragraphs) - MAX_PARAGRAPHS:,} more in model.json."))
    return bounded


def _is_tested(evaluation: Evaluation) -> bool:
    return len(evaluation.labels) > 0


def _warnings(classifier: Classifier) -> list[Paragraph]:
    evaluation = classifier.evaluation
    warnings = [Paragraph("Read this first.", warning) for warning in evaluation.warnings]
    if classifier.certified is False:  # It is None if no guarantee was asked for.
        lead = "Only part of the aim is certified." if classifier.guaranteed else "No guarantee could be given."
        warnings.append(Paragraph(lead, classifier.promise() or ""))
    if not _is_tested(evaluation):
        warnings.append(Paragraph("Nothing was tested.", "No test node has a label, so accuracy is unknown."))
    warnings += _class_warnings(evaluation)
    warnings += [Paragraph("Check the data.", caution) for caution in evaluation.cautions]
    return warnings


def _class_warnings(evaluation: Evaluation) -> list[Paragraph]:
    underserved = _underserved_classes(evaluation)
    warnings = []
    for outcome in underserved[:MAX_CLASS_WARNINGS]:
        fate = "mostly rejected" if outcome.coverage.estimate < 0.5 else "seldom found"
        warnings.append(Paragraph(f"Class {quoted(outcome.name)} is {fate}.", outcome.describe()))
    num_unnamed = len(underserved) - MAX_CLASS_WARNINGS
    if num_unnamed > 0:
        warnings.append(Paragraph(f"So are {num_unnamed:,} more classes.", "The class table tints them."))
    return warnings


def _underserved_classes(evaluation: Evaluation) -> list[ClassOutcomes]:
    """Return the classes that are seldom answered rightly, or answered less than half as often as all test nodes."""
    if evaluation.positive is not None:  # Sending that class to a person is then the aim.
        return []
    overall_coverage = evaluation.estimates["coverage"].estimate
    neglected_names = {outcome.name for outcome in evaluation.neglected}
    return [
        outcome
        for outcome in evaluation.classes
        if outcome.name in neglected_names or outcome.coverage.estimate < overall_coverage / 2
    ]


def _tiles(evaluation: Evaluation, workload: Workload | None) -> list[Tile]:
    if not _is_tested(evaluation):
        return []
    outcome = evaluation.classes_by_interest[0]
    tiles = _class_tiles(outcome) if outcome.name == evaluation.positive else []
    if evaluation.rule.base_rate:  # The other metrics depend on the classes' shares, which the test nodes lack.
        return tiles
    metrics = evaluation.estimates
    if evaluation.positive is None:
        tiles.append(_coverage_tile(metrics["coverage"], workload))
        tiles.append(_share_tile("Right, of those", metrics["accuracy"]))
        tiles.append(_share_tile("Right, answering all", metrics["accuracy_answering_all"]))
    elif evaluation.flagged.any():
        tiles.append(_share_tile("Flags that are right", metrics["precision"]))
    if "risk" in metrics:
        tiles.append(_risk_tile(evaluation))
    return tiles


def _coverage_tile(test_coverage: Interval, workload: Workload | None) -> Tile:
    """Return the share of the unlabelled nodes that is answered, which needs no estimate, or else the test nodes'."""
    if workload is None or workload.coverage is None:
        return _share_tile("Answered", test_coverage)
    return Tile("Answered", f"{workload.coverage:.1%}", f"Exactly, of {counted(workload.nodes, 'unlabelled node')}")


def _class_tiles(outcome: ClassOutcomes) -> list[Tile]:
    counts = {"flagged": outcome.found, "left for review": outcome.review, "missed": outcome.missed}
    return [
        _share_tile(f"{quoted(outcome.name)} {fate}", proportion_interval(count, outcome.nodes))
        for fate, count in counts.items()
    ]


def _share_tile(label: str, share: Interval) -> Tile:
    value = UNDEFINED if isnan(share.estimate) else f"{share.estimate:.1%}"
    if isnan(share.low):
        return Tile(label, value, "No answers")
    return Tile(label, value, f"95% interval {format_interval('accuracy', share.low, share.high)}%")


def _risk_tile(evaluation: Evaluation) -> Tile:
    rule = evaluation.rule
    risk = evaluation.estimates["risk"]
    detail = f"In {cost_unit(rule)}. 95% interval {format_interval('risk', risk.low, risk.high)}."
    if miss_cost_of(rule) is None:  # Where mistakes differ in cost, this is not the error rate.
        detail += f" Answer all: {format_metric('risk', 1 - evaluation.correct.mean())}."
    if rule.cost is not None:
        detail += f" Reject all: {format_metric('risk', rule.cost)}."
    return Tile("Cost a case", format_metric("risk", risk.estimate), detail)


def _highlights(classifier: Classifier) -> list[Paragraph]:
    evaluation = classifier.evaluation
    rule_description = classifier.rule.describe(classifier.threshold)
    highlights = [Paragraph(_workload(classifier), f"It {rule_description}.")]
    if _is_tested(evaluation):
        highlights += _weakest_class(evaluation)
        highlights += _unit_of_cost(evaluation)
        highlights.append(_baseline_paragraph(evaluation))
        highlights += _avoided_mistakes(evaluation)
    if classifier.guaranteed:
        for certificate in classifier.threshold.certificates:
            if certificate.certified:
                highlights.append(Paragraph("Certified.", certificate.describe()))
    return highlights


def _workload(classifier: Classifier) -> str:
    """Return a sentence on how many unlabelled nodes are answered, and how many are left for a person."""
    workload = classifier.workload
    if workload is None:
        return ""
    if not workload.nodes:
        return "Every node here has a label, so the queue is empty until predict is given new ones."
    if classifier.evaluation.positive is None:
        action = f"answers {workload.answered:,}"
    else:
        action = f"flags {workload.flagged:,} and clears {workload.cleared:,}"
    return f"It {action} of {counted(workload.nodes, 'unlabelled node')} and leaves {workload.review:,} for a person."


def _weakest_class(evaluation: Evaluation) -> list[Paragraph]:
    outcomes = model_tables.weakest_first(evaluation)
    if evaluation.positive is not None or len(outcomes) < 2 or not evaluation.decisions.accepted.any():
        return []
    weakest = next((outcome for outcome in outcomes if outcome.found < outcome.nodes), None)
    return [Paragraph(f"Its weakest class is {quoted(weakest.name)}.", weakest.describe())] if weakest else []


def _unit_of_cost(evaluation: Evaluation) -> list[Paragraph]:
    if "risk" not in evaluation.estimates:
        return []
    rule = evaluation.rule
    miss_cost = miss_cost_of(rule)
    prices = [f"A wrong {'answer' if miss_cost is None else 'flag'} costs 1"]
    if miss_cost is not None:
        price = f"its {quoted(miss_cost)}" if isinstance(miss_cost, str) else f"{miss_cost:g}"
        prices.append(f"a missed {quoted(evaluation.positive)} case {price}")
    prices.append("and reviews are not priced" if rule.cost is None else f"and a review {rule.cost:g}")
    return [Paragraph(f"Costs are counted in {cost_unit(rule)}.", f"{', '.join(prices)}.")]


def _baseline_paragraph(evaluation: Evaluation) -> Paragraph:
    if evaluation.rule.base_rate:
        return Paragraph("", base_rate_line(evaluation))
    baseline = evaluation.baseline()
    text = f"would be right for {baseline['accuracy']:.1%} of the test nodes"
    if baseline["risk"] is not None:
        text += f", and cost {format_metric('risk', baseline['risk'])} {cost_unit(evaluation.rule)} a case"
    return Paragraph(f"Always answering {quoted(baseline['name'])}", f"{text}.")


def _avoided_mistakes(evaluation: Evaluation) -> list[Paragraph]:
    wrong = ~evaluation.correct
    rejected = ~evaluation.decisions.accepted
    if evaluation.positive is not None or not wrong.any() or rejected.all() or not rejected.any():
        return []
    lead = f"Rejecting {rejected.mean():.1%} of the test nodes avoids {rejected[wrong].mean():.0%} of the mistakes:"
    return [Paragraph(lead, f"{(wrong & rejected).sum():,} of {wrong.sum():,}.")]


def _threshold_blocks(classifier: Classifier) -> list[Block]:
    """Return what other thresholds would find of the positive class or, without one, what other coverages give."""
    evaluation = classifier.evaluation
    label = evaluation.rule.positive
    if not _is_tested(evaluation):
        return []
    if label is None:
        return [model_tables.coverage_table(evaluation)]
    if evaluation.decisions.probabilities is None or not (evaluation.labels == label).any():
        return []
    probabilities = evaluation.decisions.probabilities[:, label]
    return [
        model_tables.threshold_table(classifier, label, probabilities),
        model_charts.precision_recall_chart(evaluation, label, probabilities),
    ]


def _quality_blocks(evaluation: Evaluation) -> list[Block]:
    # These charts depend on the classes' shares, and with a base rate the test nodes have the wrong ones.
    if not _is_tested(evaluation) or evaluation.rule.base_rate:
        return []
    return [model_charts.risk_coverage_chart(evaluation), model_charts.calibration_chart(evaluation)]


def _promise_paragraphs(classifier: Classifier) -> list[Paragraph]:
    if classifier.guaranteed:
        return [Paragraph("The promise.", classifier.promise() or ""), *LIMITS_OF_A_GUARANTEE]
    if classifier.certified is None:
        promise_of_sets = classifier.promise()
        return [Paragraph("Prediction sets.", promise_of_sets) if promise_of_sets else NO_GUARANTEE]
    return []  # A guarantee was refused, which the warnings have said.


def _provenance_paragraphs(classifier: Classifier) -> list[Paragraph]:
    settings = classifier.keys | classifier.rule.to_keys()
    settings["seed"] = classifier.seed
    assignments = [f"{key}={value}" for key, value in settings.items() if value is not None]
    return [
        *_bounded([Paragraph("", line) for line in classifier.evaluation.data_summary]),
        Paragraph("Model:", f"{classifier.model.describe()}. {classifier.model.describe_savings()}".strip()),
        Paragraph("Settings:", clipped(" ".join(assignments), 10 * MAX_PARAGRAPH_LENGTH)),
    ]
