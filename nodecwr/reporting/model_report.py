"""The report on a fitted classifier, for the person who has to defend its decisions."""

from math import isnan

import numpy as np
import pandas as pd

from nodecwr.classifier import Classifier
from nodecwr.classifier.evaluation import ClassFigures, Evaluation
from nodecwr.learners import learner_from_keys
from nodecwr.metrics import Interval, proportion_interval, risk_coverage_curve
from nodecwr.reporting.charts import COVERAGE, ERROR, GUIDE, Axis, Chart, Line, Style
from nodecwr.reporting.page import Finding, Page, Section, Tile
from nodecwr.reporting.tables import Row, Table
from nodecwr.reporting.wording import UNDEFINED, counted, figure, interval

MOST_REJECTED = 200
MOST_NAMED = 8
CURVE_POINTS = 300
MOST_BINS, FEWEST_PER_BIN = 10, 15
CHOSEN = Style(Style.nth(1).colour, "D", "none", size=8)

NOT_PROMISED = [
    Finding(
        "It is about all the answers together.",
        "It says nothing about one node, one class or one group, which may be wrong much more often.",
    ),
    Finding(
        "It can fail.",
        "The confidence is the share of draws of calibration nodes for which the promise holds. "
        "The error on a finite test set may also exceed the target by chance.",
    ),
    Finding(
        "It does not travel.",
        "New nodes, edges or features void it, and so does fitting several times and keeping the best.",
    ),
]
NO_GUARANTEE = Finding(
    "There is no guarantee.",
    "The figures above are estimates, for nodes like the labelled ones. To certify an error rate, fit with --risk.",
)


def render_model_report(classifier: Classifier) -> str:
    predictions, noun = classifier.predictions, "node"
    if predictions is None:
        predictions = pd.DataFrame({"node_id": [], "best_guess": [], "confidence": [], "accepted": np.zeros(0, bool)})
    elif (unlabelled := predictions["label"].isna()).any():
        predictions, noun = predictions[unlabelled], "unlabelled node"
    evaluation, tested = classifier.evaluation, len(classifier.evaluation.labels)
    charts = [_risk_coverage(evaluation), _calibration(evaluation)] if tested else []
    sections = [
        Section("How good the answers are", charts),
        Section("Class by class", [_classes(evaluation)] if tested else []),
        Section("Left for a person", [_rejected(predictions, noun)]),
        Section("What is promised", _promises(classifier)),
        Section("How it was made", _account(classifier)),
    ]
    return Page(
        title=f"Classifier for {classifier.name or 'a graph'}",
        subtitle=f"Labelled nodes: {evaluation.describe_sizes()}. "
        "Figures are from test nodes, whose labels took no part in any choice.",
        tiles=_tiles(evaluation) if tested else [],
        findings=_findings(classifier, predictions, noun),
        warnings=_warnings(classifier),
        sections=sections,
        footer="Made by nodecwr. metrics.json holds these figures, and predictions.csv every node's decision.",
    ).to_html()


def _tiles(evaluation: Evaluation) -> list[Tile]:
    labels = {"coverage": "Answered", "accuracy": "Right, of those", "accuracy_answering_all": "Right, answering all"}
    figures = evaluation.figures
    tiles = [_share_tile(label, figures[name]) for name, label in labels.items()]
    if evaluation.cost is not None:
        risk, low, high = figures["risk"]
        detail = (
            f"95% interval {interval('risk', low, high)}. Answer all: {figure('risk', 1 - evaluation.correct.mean())}."
            f" Reject all: {figure('risk', evaluation.cost)}."
        )
        tiles.append(Tile("0-d-1 risk", figure("risk", risk), detail))
    return tiles


def _share_tile(label: str, share: Interval) -> Tile:
    return Tile(label, _percent(share), "No answers" if isnan(share.low) else f"95% interval {_range(share)}")


def _findings(classifier: Classifier, predictions: pd.DataFrame, noun: str) -> list[Finding]:
    answered, evaluation = int(predictions["accepted"].sum()), classifier.evaluation
    left = len(predictions) - answered
    lead = f"It answers {answered:,} of {counted(len(predictions), noun)} and leaves {left:,} for a person."
    found = [Finding(lead, f"It {classifier.rule.describe(classifier.threshold)}." if answered else "")]
    wrong, rejected = ~evaluation.correct, ~evaluation.decisions.accepted
    if wrong.any() and 0 < rejected.mean() < 1:
        lead = f"Rejecting {rejected.mean():.1%} of the test nodes avoids {rejected[wrong].mean():.0%} of the mistakes:"
        found.append(Finding(lead, f"{(wrong & rejected).sum():,} of {wrong.sum():,}."))
    if (certificate := classifier.threshold.certificate) and certificate.certified:
        found.append(Finding("The error rate is certified.", certificate.describe()))
    return found


def _warnings(classifier: Classifier) -> list[Finding]:
    evaluation, found = classifier.evaluation, []
    if (certificate := classifier.threshold.certificate) and not certificate.certified:
        found.append(Finding("No guarantee could be given.", classifier.promise() or ""))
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


def _classes(evaluation: Evaluation) -> Table:
    dropped = {one.name for one in _dropped(evaluation)}
    classes = sorted(evaluation.classes, key=lambda one: one.coverage.estimate if one.nodes else 2)
    rows = [
        Row(
            {
                "True class": one.name,
                "Test nodes": f"{one.nodes:,}",
                "Answered": _percent(one.coverage),
                "Answered, 95%": _range(one.coverage),
                "Wrong, of those": _percent(one.error),
                "Wrong, 95%": _range(one.error),
            },
            tone="bad" if one.name in dropped else "",
        )
        for one in classes
    ]
    note = "Least answered first. Good overall figures can hide a class that is mostly rejected or mistaken."
    return Table("classes", "Coverage and error for each class", note, rows)


def _rejected(predictions: pd.DataFrame, noun: str) -> Table:
    rejected = predictions[~predictions["accepted"]]
    listed = rejected.nsmallest(MOST_REJECTED, "confidence")
    rows = [
        Row({"Node": str(node), "Best guess": str(guess), "Confidence": f"{confidence:.1%}"})
        for node, guess, confidence in zip(listed["node_id"], listed["best_guess"], listed["confidence"], strict=True)
    ]
    which = f"The {len(rows)} least sure of {len(rejected):,}" if len(rows) < len(rejected) else "Least sure first"
    return Table("rejected", f"Rejected {noun}s", f"{which}. predictions.csv has them all.", rows)


def _promises(classifier: Classifier) -> list[Finding]:
    certificate, promise = classifier.threshold.certificate, classifier.promise()
    if certificate and certificate.certified and promise:
        return [Finding("The promise.", promise), *NOT_PROMISED]
    return [] if certificate else [NO_GUARANTEE]


def _account(classifier: Classifier) -> list[Finding]:
    settings = classifier.keys | classifier.rule.to_keys() | {"seed": classifier.seed}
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
