"""These are the charts of a model's report. All of them are drawn from its test nodes."""

import numpy as np

from nodecwr.classifier.evaluation import Evaluation
from nodecwr.core.types import BoolArray, FloatArray, IntArray
from nodecwr.metrics import proportion_interval, risk_coverage_curve
from nodecwr.reporting.charts import (
    BLUE,
    COVERAGE_AXIS,
    ERROR_AXIS,
    GREEN,
    GUIDE_STYLE,
    ORANGE,
    Axis,
    Chart,
    Line,
    Style,
)
from nodecwr.reporting.wording import ANSWER_ALL

# A curve is thinned to this many points, about one for each pixel of a panel, so that the page stays small.
MAX_CURVE_POINTS = 300
# More bins show more of the shape of miscalibration, and larger bins have narrower intervals. Set by judgement.
MAX_CALIBRATION_BINS = 10
MIN_NODES_PER_BIN = 15

CHOSEN_STYLE = Style.scatter(ORANGE, "D", size=8)


def risk_coverage_chart(evaluation: Evaluation) -> Chart:
    """Return the chart of the error among answers at every coverage, with the model's own threshold marked."""
    curve = risk_coverage_curve(evaluation.correct, evaluation.decisions.score)
    shown = _evenly_spaced(len(curve.error))
    lines = [
        Line("Every threshold", curve.coverage[shown], curve.error[shown], Style(BLUE)),
        Line(ANSWER_ALL, [1], curve.error[-1:], Style.scatter("#222222", "s", size=6)),
        Line("Reject all (no answers to be wrong)", [0], [0], Style.scatter("#888888", "o", size=6)),
    ]
    coverage = evaluation.estimates["coverage"].estimate
    accuracy = evaluation.estimates["accuracy"]
    if coverage > 0:
        error_bars = ([1 - accuracy.high], [1 - accuracy.low])
        label = "Chosen, with its 95% interval"
        lines.append(Line(label, [coverage], [1 - accuracy.estimate], CHOSEN_STYLE, error_bars))
    note = "Answering fewer nodes buys fewer mistakes. The far left rests on few nodes."
    return Chart("risk_coverage", "Risk against coverage", note, COVERAGE_AXIS, ERROR_AXIS, {"": lines})


def calibration_chart(evaluation: Evaluation) -> Chart:
    """Return the reliability diagram: accuracy against confidence, in bins of equally many nodes."""
    confidence = evaluation.decisions.confidence
    correct = evaluation.correct
    num_bins = np.clip(len(correct) // MIN_NODES_PER_BIN, 1, MAX_CALIBRATION_BINS)
    bins = np.array_split(np.argsort(confidence), num_bins)
    mean_confidence = np.array([confidence[nodes].mean() for nodes in bins])
    intervals = [proportion_interval(int(correct[nodes].sum()), len(nodes)) for nodes in bins]
    accuracy, low, high = np.transpose(intervals)
    mean_gap = np.average(abs(mean_confidence - accuracy), weights=[len(nodes) for nodes in bins])
    lines = [
        Line("Test nodes in equal groups, with 95% intervals", mean_confidence, accuracy, Style.nth(0), (low, high)),
        Line("Perfect", [0, 1], [0, 1], GUIDE_STYLE, guide=True),
    ]
    note = f"Whether 80% confident means right 80% of the time. The mean gap is {100 * mean_gap:.1f} points."
    x_axis = Axis("Confidence (%)", percent=True)
    y_axis = Axis("Best guess is right (%)", percent=True)
    return Chart("calibration", "Calibration", note, x_axis, y_axis, {"": lines})


def precision_recall_chart(evaluation: Evaluation, label: int, probabilities: FloatArray) -> Chart:
    """Return the precision-recall curve of the class `label`, from each test node's probability of that class."""
    in_class = evaluation.labels == label
    weights = evaluation.weights
    precision, recall = _precision_and_recall(in_class, probabilities, weights)
    recall_gains = np.diff(recall, prepend=0)
    steps = np.flatnonzero(recall_gains)
    shown = steps[_evenly_spaced(len(steps))]
    class_share = precision[-1]
    lines = [
        Line("Every threshold", recall[shown], precision[shown], Style(BLUE)),
        Line("Chance", [0, 1], [class_share, class_share], GUIDE_STYLE),
    ]

    accepted = evaluation.decisions.accepted
    flagged = accepted & (evaluation.decisions.best_guess == label)
    operating_points = [
        ("This model's flags", flagged, CHOSEN_STYLE),
        ("All that it does not clear, which gives its recall", flagged | ~accepted, Style.scatter(GREEN, "s", size=7)),
    ]
    for title, selected, style in operating_points:
        if selected.any():
            point_recall = selected[in_class].mean()
            point_precision = np.average(in_class[selected], weights=weights[selected])
            lines.append(Line(title, [point_recall], [point_precision], style))

    note = f"If all below a threshold were cleared. The average precision is {recall_gains @ precision:.2f}."
    x_axis = Axis("Recall (%)", percent=True)
    y_axis = Axis("Precision (%)", percent=True)
    return Chart("precision_recall", "Precision against recall", note, x_axis, y_axis, {"": lines})


def _precision_and_recall(
    in_class: BoolArray, probabilities: FloatArray, weights: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the precision and the recall at each distinct probability, from the highest down.

    scikit-learn has this curve too, but importing it for these lines would slow down every such `fit`.
    """
    order = np.argsort(-probabilities)
    last_of_ties = np.flatnonzero(np.diff(probabilities[order], append=-1))
    true_positives = (weights * in_class)[order].cumsum()[last_of_ties]
    predicted_positives = weights[order].cumsum()[last_of_ties]
    return true_positives / predicted_positives, true_positives / true_positives[-1]


def _evenly_spaced(num_points: int) -> IntArray:
    """Return the indices of up to `MAX_CURVE_POINTS` of a curve's points, with the first and the last."""
    return np.unique(np.linspace(0, num_points - 1, MAX_CURVE_POINTS).round().astype(int))
