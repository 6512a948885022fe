"""These are the tables of a model's report: outcomes, thresholds, important columns and doubtful labels.

On this page a *missed* case is a positive that is cleared, and *recall* is the share of positives that are not.
"""

from collections import Counter
from collections.abc import Collection

import numpy as np
import pandas as pd

from nodecwr.classifier.classifier import Classifier
from nodecwr.classifier.evaluation import ClassOutcomes, Evaluation
from nodecwr.classifier.predictions import MOST_LISTED
from nodecwr.core.types import BoolArray, FloatArray
from nodecwr.phrases import quoted, shown_name
from nodecwr.reporting.tables import ReportTable, Row
from nodecwr.reporting.wording import UNDEFINED
from nodecwr.rules import CostsRule
from nodecwr.rules.positive import CertifiedRule, ProbabilityCuts

# These were set by judgement, so that each table fits on a screen, and the page stays small.
UNFOLDED_NODES = 20
MAX_IMPORTANT_COLUMNS = 15
MAX_CLASSES = 200
LONGEST_BAR = 12

# They crowd towards zero, because a rare class is worth a review even at a low probability.
THRESHOLDS = (0.9, 0.7, 0.5, 0.3, 0.2, 0.1, 0.05, 0.02, 0.01, 0.005)
COVERAGES = (1, 0.95, 0.9, 0.8, 0.7, 0.6, 0.5, 0.3)


def weakest_first(evaluation: Evaluation) -> list[ClassOutcomes]:
    """Return the tested classes, from the one that is answered rightly least often.

    One more right and one more wrong answer are counted, so that a class of one unlucky node does not lead.
    """
    tested = [outcome for outcome in evaluation.classes if outcome.nodes]
    return sorted(tested, key=lambda outcome: (outcome.found + 1) / (outcome.nodes + 2))


def outcome_table(evaluation: Evaluation, tinted_classes: Collection[str]) -> ReportTable:
    """Return the table of what became of each class's test nodes."""
    positive = evaluation.positive
    outcomes = weakest_first(evaluation) if positive is None else evaluation.classes_by_interest
    rows = []
    for outcome in outcomes[:MAX_CLASSES]:
        shown = {"True class": shown_name(outcome.name)}
        for heading, count in evaluation.fates_of(outcome).items():
            shown[heading.capitalize()] = f"{count:,} ({count / outcome.nodes:.0%})"
        rows.append(Row(shown, tone="bad" if outcome.name in tinted_classes else ""))

    if positive is None:
        note = "Test nodes, with the weakest class first."
    else:
        note = f"Test nodes. Missed means {quoted(positive)} but cleared, and recall is the share not missed."
    note += " metrics.json has every class, with intervals."
    return ReportTable("classes", "What became of each class", note, rows)


def coverage_table(evaluation: Evaluation) -> ReportTable:
    """Return the table of what answering other shares of the test nodes would give, beside the model's own."""
    decisions = evaluation.decisions
    num_nodes = len(evaluation.labels)
    surest_first = np.argsort(-decisions.score, kind="stable")
    current_row = _coverage_row(evaluation, decisions.accepted) | {"Now": "◀ this model"}
    rows_by_count = {int(decisions.accepted.sum()): Row(current_row, tone="current")}
    for coverage in COVERAGES:
        count = max(1, round(coverage * num_nodes))
        answered = np.zeros(num_nodes, bool)
        answered[surest_first[:count]] = True
        rows_by_count.setdefault(count, Row(_coverage_row(evaluation, answered)))
    rows = [rows_by_count[count] for count in sorted(rows_by_count, reverse=True)]
    note = "If it answered only the test nodes that it is surest of. Fit with --coverage to get another row's share."
    return ReportTable("coverages", "What other coverages would give", note, rows)


def _coverage_row(evaluation: Evaluation, answered: BoolArray) -> dict[str, str]:
    wrong = answered & ~evaluation.correct
    shown = {
        "Coverage": f"{answered.mean():.1%}",
        "Right, of those": f"{evaluation.correct[answered].mean():.1%}" if answered.any() else UNDEFINED,
        "Wrong per 100 cases": f"{100 * wrong.mean():.1f}",
    }
    if evaluation.cost is not None:
        cost = wrong.mean() + evaluation.cost * (~answered).mean()
        shown["Cost per 100 cases, in wrong answers"] = f"{100 * cost:.1f}"
    return shown


def threshold_table(classifier: Classifier, label: int, probabilities: FloatArray) -> ReportTable:
    """Return the table of what clearing the test nodes below each probability of `label` would find and miss."""
    evaluation = classifier.evaluation
    class_name = classifier.class_names[label]
    in_class = evaluation.labels == label
    weights = evaluation.weights
    unlabelled_probabilities = _unlabelled_probabilities(classifier.predictions, class_name)
    marks = _current_thresholds(classifier)
    thresholds = {f"{100 * threshold:.3g}%": threshold for threshold in (*THRESHOLDS, *marks.values())}
    rows = []
    for title, threshold in sorted(thresholds.items(), key=lambda item: -item[1]):
        kept = probabilities >= threshold
        num_kept = weights[kept].sum()
        num_finds = weights[in_class & kept].sum()
        shown = {
            "Threshold": title,
            "Not cleared": f"{num_kept:,.0f}",
            "Positives among them": f"{num_finds:,.0f}",
            "Missed": f"{weights[in_class & ~kept].sum():,.0f}",
            "Precision": f"{num_finds / num_kept:.0%}" if kept.any() else UNDEFINED,
            "Recall": f"{kept[in_class].mean():.0%}",
        }
        if len(unlabelled_probabilities):
            shown["Unlabelled, not cleared"] = f"{np.sum(unlabelled_probabilities >= threshold):,}"
        actions = [action for action, cut in marks.items() if f"{100 * cut:.3g}%" == title]
        shown["Now"] = f"◀ this model {' and '.join(actions)}" if actions else ""
        rows.append(Row(shown, tone="current" if actions else ""))

    note = (
        f"If each of the {len(in_class):,} test nodes were cleared when it is less likely than this to be "
        f"{quoted(class_name)}. Precision is that of flagging all the others."
    )
    if evaluation.rule.base_rate:
        note += " Counts are weighted to the base rate."
    if not marks:
        note += " This model has no one threshold to mark."
    return ReportTable("thresholds", "What other thresholds would give", note, rows, leading=("Threshold", "Now"))


def _current_thresholds(classifier: Classifier) -> dict[str, float]:
    """Return the probabilities of the positive class from which the model flags and below which it clears, if any."""
    rule = classifier.rule
    if isinstance(rule, CostsRule) and rule.cost_column is None:
        cuts = rule.probability_cuts()
    elif isinstance(rule, CertifiedRule) and rule.by is None:
        cuts = ProbabilityCuts.of(classifier.threshold)
    else:
        cuts = _observed_cuts(classifier)
    cut_of_action = {"flags from here": cuts.flag_from, "clears below here": cuts.clear_below}
    return {action: float(cut) for action, cut in cut_of_action.items() if 0 < cut < 1}


def _observed_cuts(classifier: Classifier) -> ProbabilityCuts:
    """Return the cuts that the decisions show. Each is NaN unless one probability parts all the nodes so."""
    predictions = classifier.predictions
    if predictions is None:
        return ProbabilityCuts(np.nan, np.nan)
    positive = classifier.evaluation.positive
    probabilities = predictions[f"p_{positive}"].to_numpy()
    flagged = (predictions["prediction"] == positive).to_numpy()

    def cut_under(is_above: BoolArray) -> float:
        if is_above.all() or not is_above.any():
            return np.nan
        lowest_above = probabilities[is_above].min()
        highest_below = probabilities[~is_above].max()
        return (lowest_above + highest_below) / 2 if highest_below <= lowest_above else np.nan

    not_cleared = flagged | ~predictions["accepted"].to_numpy()
    return ProbabilityCuts(clear_below=cut_under(not_cleared), flag_from=cut_under(flagged))


def _unlabelled_probabilities(predictions: pd.DataFrame | None, class_name: str) -> FloatArray:
    column = f"p_{class_name}"
    if predictions is None or column not in predictions:  # With very many classes, there is no column for each.
        return np.empty(0)
    return predictions.loc[predictions["label"].isna(), column].to_numpy()


def importance_table(classifier: Classifier) -> ReportTable:
    """Return the table of the columns that move the classifier's scores most."""
    effects = Counter(classifier.importance or {}).most_common(MAX_IMPORTANT_COLUMNS)
    largest_effect = max((effect for _, effect in effects), default=0)
    rows = []
    for column, effect in effects:
        if effect > 0:
            bar = "▇" * round(LONGEST_BAR * effect / largest_effect)
            rows.append(Row({"Column": shown_name(column), "Mean effect": f"{effect:.2f}", "Against the first": bar}))
    note = "How far the log-odds move when a column gets ordinary values everywhere. It shows use, not cause."
    return ReportTable("importance", "Important columns", note, rows)


def doubtful_label_tables(classifier: Classifier) -> list[ReportTable]:
    """Return the labels that the classifier finds least likely."""
    if classifier.doubtful is None:
        return []
    rows = []
    for node_id, label, probability, best_guess in classifier.doubtful.head(MOST_LISTED).itertuples(index=False):
        shown = {
            "Node": shown_name(node_id),
            "Label": shown_name(label),
            "Its probability": f"{probability:.1%}",
            "Likelier": shown_name(best_guess),
        }
        rows.append(Row(shown))
    note = "Labels that a model which did not see them finds least likely. Check them; some will be right but unusual."
    return [
        ReportTable("doubtful", "Doubtful labels", note, rows[:UNFOLDED_NODES]),
        ReportTable("doubtful_more", "The next ones", "", rows[UNFOLDED_NODES:], folded=True),
    ]
