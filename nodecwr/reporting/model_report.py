"""The report on a fitted classifier, for the person who has to defend its decisions."""

from math import isnan

import numpy as np

from nodecwr.classifier import Classifier
from nodecwr.classifier.evaluation import ClassFigures, Evaluation
from nodecwr.classifier.predictions import tally
from nodecwr.classifier.summary import at_base_rate, first_warnings, labels_line, outcomes
from nodecwr.learners import learner_from_keys
from nodecwr.metrics import Interval, proportion_interval, risk_coverage_curve
from nodecwr.reporting import model_review as review
from nodecwr.reporting.charts import COVERAGE, ERROR, GUIDE, Axis, Chart, Line, Style
from nodecwr.reporting.model_review import CHOSEN, CURVE_POINTS
from nodecwr.reporting.page import Finding, Page, Section, Tile
from nodecwr.reporting.tables import Table
from nodecwr.reporting.wording import UNDEFINED, counted, figure, interval

MOST_NAMED = 8
MOST_BINS, FEWEST_PER_BIN = 10, 15

NOT_PROMISED = [
    Finding(
        "It is about a share, over the whole graph.",
        "It says nothing about one node or one group, which may fare much worse.",
    ),
    Finding(
        "It can fail.",
        "The confidence is the share of draws of calibration nodes for which the promise holds. "
        "A finite test set may also miss the target by chance.",
    ),
    Finding(
        "It does not travel.",
        "New nodes, edges, features or labels void it, and so does fitting several times and keeping the best.",
    ),
]
NO_GUARANTEE = Finding(
    "There is no guarantee.",
    "The figures above are estimates, for nodes like the labelled ones. --risk, --recall and --precision certify.",
)


def render_model_report(classifier: Classifier) -> str:
    evaluation, tested = classifier.evaluation, len(classifier.evaluation.labels)
    label, (queue, flags) = review.focus(evaluation), review.queue_and_flags(classifier)
    trade: list[Table | Chart] = (
        [] if label is None else [review.threshold_table(classifier, label), review.precision_recall(evaluation, label)]
    )
    overall = tested and not evaluation.rule.base_rate  # these charts depend on the classes' shares
    sections = [
        Section("Outcomes", [review.outcome_table(evaluation, {one.name for one in _dropped(evaluation)})]),
        Section("Left for a person", queue),
        Section("Flags", flags),
        Section("Thresholds", trade),
        Section("What it uses", [review.important_columns(classifier)]),
        Section("Labels to check", review.doubtful_labels(classifier)),
        Section("How good the answers are", [_risk_coverage(evaluation), _calibration(evaluation)] if overall else []),
        Section("What is promised", _promises(classifier)),
        Section("How it was made", _account(classifier)),
    ]
    column = classifier.reads.label or "the class"
    return Page(
        title=f"Predicting {column}" + ("" if evaluation.positive is None else f' = "{evaluation.positive}"'),
        subtitle=f"In {classifier.name or 'a graph'}. {labels_line(evaluation.sizes, classifier.model.folds)}. "
        "Figures are from test nodes, whose labels took no part in their scores.",
        tiles=_tiles(evaluation) if tested else [],
        findings=_findings(classifier),
        warnings=_warnings(classifier),
        sections=sections,
        footer="Made by nodecwr. metrics.json holds these figures, and predictions.csv every node's decision.",
    ).to_html()


def _tiles(evaluation: Evaluation) -> list[Tile]:
    figures, tiles = evaluation.figures, []
    if evaluation.uneven:
        one = outcomes(evaluation)[0]
        counts = {"found": one.found, "left for review": one.review, "missed": one.missed}
        tiles += [_share_tile(f'"{one.name}" {how}', proportion_interval(n, one.nodes)) for how, n in counts.items()]
    if evaluation.rule.base_rate:
        return tiles
    if evaluation.positive is None:
        tiles += [_share_tile("Answered", figures["coverage"]), _share_tile("Right, of those", figures["accuracy"])]
    elif evaluation.flagged.any():
        tiles.append(_share_tile("Flags that are right", figures["precision"]))
    if not evaluation.uneven:
        tiles.append(_share_tile("Right, answering all", figures["accuracy_answering_all"]))
    if evaluation.cost is not None:
        (risk, low, high), priced = figures["risk"], evaluation.rule.name == "costs"
        detail = f"95% interval {interval('risk', low, high)}."
        detail += "" if priced else f" Answer all: {figure('risk', 1 - evaluation.correct.mean())}."
        detail += f" Reject all: {figure('risk', evaluation.cost)}."
        tiles.append(Tile("Cost a node" if priced else "0-d-1 risk", figure("risk", risk), detail))
    return tiles


def _share_tile(label: str, share: Interval) -> Tile:
    return Tile(label, _percent(share), "No answers" if isnan(share.low) else f"95% interval {_range(share)}")


def _findings(classifier: Classifier) -> list[Finding]:
    evaluation = classifier.evaluation
    found = [Finding(_workload(classifier), f"It {classifier.rule.describe(classifier.threshold)}.")]
    wrong, rejected = ~evaluation.correct, ~evaluation.decisions.accepted
    if evaluation.rule.base_rate and len(wrong):
        found.append(Finding("", at_base_rate(evaluation)))
    elif len(wrong):
        baseline = evaluation.baseline()
        cost = "" if baseline["risk"] is None else f", and cost {figure('risk', baseline['risk'])} a node"
        text = f"would be right for {baseline['accuracy']:.1%} of the test nodes{cost}."
        found.append(Finding(f'Always answering "{baseline["name"]}"', text))
    if evaluation.positive is None and wrong.any() and 0 < rejected.mean() < 1:
        lead = f"Rejecting {rejected.mean():.1%} of the test nodes avoids {rejected[wrong].mean():.0%} of the mistakes:"
        found.append(Finding(lead, f"{(wrong & rejected).sum():,} of {wrong.sum():,}."))
    certificates = classifier.threshold.certificates if classifier.guaranteed else []
    return found + [Finding("Certified.", one.describe()) for one in certificates if one.certified]


def _workload(classifier: Classifier) -> str:
    if classifier.predictions is None:
        return ""
    nodes, flagged, left, cleared = tally(classifier.predictions, classifier.evaluation.positive).values()
    if not nodes:
        return "Every node has a label, so none is left for a person."
    done = f"answers {nodes - (left or 0):,}" if flagged is None else f"flags {flagged:,} and clears {cleared:,}"
    return f"It {done} of {counted(nodes, 'unlabelled node')} and leaves {left:,} for a person."


def _warnings(classifier: Classifier) -> list[Finding]:
    evaluation = classifier.evaluation
    found = [Finding("Read this first.", warning) for warning in first_warnings(evaluation)]
    if classifier.certified is False:
        lead = "Only part of the aim is certified." if classifier.guaranteed else "No guarantee could be given."
        found.append(Finding(lead, classifier.promise() or ""))
    if not len(evaluation.labels):
        found.append(Finding("Nothing was tested.", "No test node has a label, so accuracy is unknown."))
    dropped = _dropped(evaluation)
    for one in dropped[:MOST_NAMED]:
        lead = f'Class "{one.name}" is {"mostly rejected" if one.coverage.estimate < 0.5 else "seldom found"}.'
        found.append(Finding(lead, one.describe()))
    if dropped[MOST_NAMED:]:
        found.append(Finding(f"So are {len(dropped) - MOST_NAMED:,} more classes.", "The class table tints them."))
    return found + [Finding("Check the data.", caution) for caution in evaluation.cautions]


def _dropped(evaluation: Evaluation) -> list[ClassFigures]:
    """Classes that are seldom answered rightly, or answered less than half as often as the test nodes are."""
    if evaluation.positive is not None:  # sending that class to a person is the aim
        return []
    overall, neglected = evaluation.figures["coverage"].estimate, {one.name for one in evaluation.neglected}
    return [one for one in evaluation.classes if one.name in neglected or one.coverage.estimate < overall / 2]


def _risk_coverage(evaluation: Evaluation) -> Chart:
    curve = risk_coverage_curve(evaluation.correct, evaluation.decisions.score)
    shown = np.unique(np.linspace(0, len(curve.error) - 1, CURVE_POINTS).round().astype(int))
    coverage, accuracy = (evaluation.figures[name] for name in ("coverage", "accuracy"))
    lines = [
        Line("Every threshold", curve.coverage[shown], curve.error[shown], Style(Style.nth(0).colour)),
        Line("Answer all", [1], curve.error[-1:], Style("#222222", "s", "none", size=6)),
        Line("Reject all (no answers to be wrong)", [0], [0], Style("#888888", "o", "none", size=6)),
    ]
    if coverage.estimate:
        spread = [1 - accuracy.high], [1 - accuracy.low]
        lines.append(
            Line("Chosen, with its 95% interval", [coverage.estimate], [1 - accuracy.estimate], CHOSEN, spread)
        )
    note = "Answering fewer nodes buys fewer mistakes. The far left rests on few nodes."
    return Chart("risk_coverage", "Risk against coverage", note, COVERAGE, ERROR, {"": lines})


def _calibration(evaluation: Evaluation) -> Chart:
    confidence, correct = evaluation.decisions.confidence, evaluation.correct
    bins = np.array_split(np.argsort(confidence), np.clip(len(correct) // FEWEST_PER_BIN, 1, MOST_BINS))
    claimed = np.array([confidence[nodes].mean() for nodes in bins])
    seen, low, high = np.transpose([proportion_interval(int(correct[nodes].sum()), len(nodes)) for nodes in bins])
    gap = np.average(abs(claimed - seen), weights=[len(nodes) for nodes in bins])
    lines = [
        Line("Test nodes in equal groups, with 95% intervals", claimed, seen, Style.nth(0), (low, high)),
        Line("Perfect", [0, 1], [0, 1], GUIDE, guide=True),
    ]
    note = f"Whether 80% confident means right 80% of the time. The mean gap is {100 * gap:.1f} points."
    axes = Axis("Confidence (%)", percent=True), Axis("Best guess is right (%)", percent=True)
    return Chart("calibration", "Calibration", note, *axes, {"": lines})


def _promises(classifier: Classifier) -> list[Finding]:
    if classifier.guaranteed:
        return [Finding("The promise.", classifier.promise() or ""), *NOT_PROMISED]
    return [NO_GUARANTEE] if classifier.certified is None else []


def _account(classifier: Classifier) -> list[Finding]:
    settings = (
        classifier.keys | classifier.rule.to_keys() | {"base_rate": classifier.rule.base_rate, "seed": classifier.seed}
    )
    unused = learner_from_keys(classifier.keys).sets_itself
    keys = " ".join(f"{key}={value}" for key, value in settings.items() if value is not None and key not in unused)
    return [
        *(Finding("", line) for line in classifier.evaluation.understood),
        Finding("Model:", f"{classifier.model.describe()}."),
        Finding("Settings:", keys),
    ]


def _percent(share: Interval) -> str:
    return UNDEFINED if isnan(share.estimate) else f"{share.estimate:.1%}"


def _range(share: Interval) -> str:
    return UNDEFINED if isnan(share.low) else f"{interval('accuracy', share.low, share.high)}%"
