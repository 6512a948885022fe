"""These are the tables of a model's report, which a reviewer works from: outcomes, thresholds and lists of nodes."""

from collections import Counter
from collections.abc import Collection

import numpy as np
import pandas as pd

from nodecwr.classifier.classifier import Classifier
from nodecwr.classifier.evaluation import Evaluation
from nodecwr.classifier.predictions import MOST_LISTED, listed_nodes
from nodecwr.core.types import FloatArray
from nodecwr.reporting.tables import ReportTable, Row
from nodecwr.reporting.wording import UNDEFINED

# These were set by judgement, so that each table fits on a screen.
UNFOLDED_NODES = 20
MAX_IMPORTANT_COLUMNS = 15
LONGEST_BAR = 12

# They crowd towards zero, because a rare class is worth a review even at a low probability.
THRESHOLDS = (0.9, 0.7, 0.5, 0.3, 0.2, 0.1, 0.05, 0.02, 0.01, 0.005)


def outcome_table(evaluation: Evaluation, tinted_classes: Collection[str]) -> ReportTable:
    """Return the table of how many test nodes of each class are found, left for review and missed."""
    rows = []
    for outcome in evaluation.classes_by_interest:
        counts = {"Found": outcome.found, "Left for review": outcome.review, "Missed": outcome.missed}
        shown = {"True class": outcome.name}
        for heading, count in counts.items():
            shown[heading] = f"{count:,} ({count / outcome.nodes:.0%})"
        rows.append(Row(shown, tone="bad" if outcome.name in tinted_classes else ""))
    note = "Test nodes. Found means answered rightly, and missed wrongly. metrics.json has intervals for each class."
    return ReportTable("classes", "What became of each class", note, rows)


def threshold_table(classifier: Classifier, label: int, probabilities: FloatArray) -> ReportTable:
    """Return the table of reviews, finds and misses at each threshold on the test nodes' probability of `label`."""
    evaluation = classifier.evaluation
    class_name = classifier.class_names[label]
    in_class = evaluation.labels == label
    weights = evaluation.weights
    unlabelled_probabilities = _unlabelled_probabilities(classifier.predictions, class_name)
    rows = []
    for threshold in THRESHOLDS:
        reviewed = probabilities >= threshold
        num_reviews = weights[reviewed].sum()
        num_finds = weights[in_class & reviewed].sum()
        num_misses = weights[in_class & ~reviewed].sum()
        shown = {
            "Threshold": f"{100 * threshold:g}%",
            "Reviews": f"{num_reviews:,.0f}",
            "Finds": f"{num_finds:,.0f}",
            "Misses": f"{num_misses:,.0f}",
            "Precision": f"{num_finds / num_reviews:.0%}" if reviewed.any() else UNDEFINED,
            "Recall": f"{reviewed[in_class].mean():.0%}",
        }
        if len(unlabelled_probabilities):
            shown["Unlabelled to review"] = f"{np.sum(unlabelled_probabilities >= threshold):,}"
        rows.append(Row(shown))
    note = (
        f'If a person saw each of the {len(in_class):,} test nodes that is at least this likely to be "{class_name}".'
    )
    if evaluation.rule.base_rate:
        note += " Counts are weighted to the base rate."
    return ReportTable("thresholds", "Reviews, finds and misses at each threshold", note, rows)


def _unlabelled_probabilities(predictions: pd.DataFrame | None, class_name: str) -> FloatArray:
    column = f"p_{class_name}"
    if predictions is None or column not in predictions:  # With very many classes, there is no column for each.
        return np.empty(0)
    return predictions.loc[predictions["label"].isna(), column].to_numpy()


def queue_tables(classifier: Classifier) -> list[ReportTable]:
    """Return the head of the review queue: the unlabelled nodes that a person should see first."""
    if classifier.predictions is None:
        return []
    positive = classifier.evaluation.positive
    queue, _ = listed_nodes(classifier.predictions, positive)
    order = "Least sure first." if positive is None else f'The likeliest to be "{positive}" first.'
    note = f"{order} {_how_to_read_nodes(positive)}"
    return _head_and_rest("queue", "Review queue", note, _node_rows(classifier, queue, "Priority"))


def flag_tables(classifier: Classifier) -> list[ReportTable]:
    """Return the unlabelled nodes that are flagged as positive with the most confidence."""
    positive = classifier.evaluation.positive
    if classifier.predictions is None or positive is None:
        return []
    _, flags = listed_nodes(classifier.predictions, positive)
    note = f"The surest first. {_how_to_read_nodes(positive)}"
    return _head_and_rest("flags", f'Flagged as "{positive}"', note, _node_rows(classifier, flags, "Rank"))


def _how_to_read_nodes(positive: str | None) -> str:
    explained_class = "the best guess" if positive is None else f'"{positive}"'
    return (
        f"A reason's number is how far it moves the log-odds of {explained_class}, against an ordinary value. "
        f"Up to {MOST_LISTED} are listed; predictions.csv has them all."
    )


def _node_rows(classifier: Classifier, predictions: pd.DataFrame, rank_heading: str) -> list[Row]:
    positive = classifier.evaluation.positive
    score_heading = "Confidence" if positive is None else f'Chance of "{positive}"'
    score_column = "confidence" if positive is None else f"p_{positive}"
    rows = []
    for rank, (node, prediction) in enumerate(predictions.iterrows(), start=1):
        shown = {
            rank_heading: f"{rank:,}",
            "Node": str(prediction["node_id"]),
            "Best guess": prediction["best_guess"],
            score_heading: f"{prediction[score_column]:.1%}",
        }
        if classifier.reasons is not None:
            shown["Reasons"] = classifier.reasons.get(node, "")
        rows.append(Row(shown))
    return rows


def importance_table(classifier: Classifier) -> ReportTable:
    """Return the table of the columns that move the classifier's scores most."""
    effects = Counter(classifier.importance).most_common(MAX_IMPORTANT_COLUMNS)
    largest_effect = max((effect for _, effect in effects), default=0)
    rows = []
    for column, effect in effects:
        if effect > 0:
            bar = "▇" * round(LONGEST_BAR * effect / largest_effect)
            rows.append(Row({"Column": column, "Mean effect": f"{effect:.2f}", "Against the first": bar}))
    note = "How far the log-odds move when a column gets ordinary values everywhere. It shows use, not cause."
    return ReportTable("importance", "Important columns", note, rows)


def doubtful_label_tables(classifier: Classifier) -> list[ReportTable]:
    """Return the labels that the classifier finds least likely."""
    if classifier.doubtful is None:
        return []
    rows = [
        Row({"Node": str(node_id), "Label": label, "Its probability": f"{probability:.1%}", "Likelier": best_guess})
        for node_id, label, probability, best_guess in classifier.doubtful.head(MOST_LISTED).itertuples(index=False)
    ]
    note = "Labels that a model which did not see them finds least likely. Check them; some will be right but unusual."
    return _head_and_rest("doubtful", "Doubtful labels", note, rows)


def _head_and_rest(name: str, title: str, note: str, rows: list[Row]) -> list[ReportTable]:
    """Return a list of nodes as two tables, of which the second opens on a click."""
    leading = ("Priority", "Rank", "Node")
    return [
        ReportTable(name, title, note, rows[:UNFOLDED_NODES], leading=leading),
        ReportTable(f"{name}_more", "The next ones", "", rows[UNFOLDED_NODES:], folded=True, leading=leading),
    ]
