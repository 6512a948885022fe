"""The parts of a model's report that a reviewer works from: outcomes, thresholds, and lists of nodes."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from nodecwr.classifier import Classifier
from nodecwr.classifier.evaluation import Evaluation
from nodecwr.classifier.predictions import MOST_LISTED, listed
from nodecwr.classifier.summary import outcomes
from nodecwr.reporting.charts import GUIDE, Axis, Chart, Line, Style
from nodecwr.reporting.tables import Row, Table
from nodecwr.reporting.wording import UNDEFINED

SHOWN_OPEN = 20  # rows of a list; the rest unfold
MOST_COLUMNS = 15
CURVE_POINTS = 300
THRESHOLDS = 0.9, 0.7, 0.5, 0.3, 0.2, 0.1, 0.05, 0.02, 0.01, 0.005
CHOSEN = Style(Style.nth(1).colour, "D", "none", size=8)
HOW_TO_READ = "A reason's number is how far it moves the log-odds of {}, against an ordinary value."


def focus(evaluation: Evaluation) -> int | None:
    """The class that thresholds are about: the positive one or, where classes are uneven, the rarest."""
    if evaluation.decisions.probabilities is None or not (evaluation.uneven and len(evaluation.labels)):
        return None
    name = outcomes(evaluation)[0].name
    return evaluation.class_names.index(name) if evaluation.positive in (None, name) else None


def outcome_table(evaluation: Evaluation, dropped: set[str]) -> Table:
    rows = [
        Row(
            {"True class": one.name}
            | {
                title: f"{count:,} ({count / one.nodes:.0%})"
                for title, count in {"Found": one.found, "Left for review": one.review, "Missed": one.missed}.items()
            },
            tone="bad" if one.name in dropped else "",
        )
        for one in outcomes(evaluation)
    ]
    note = "Test nodes. Found means answered rightly, and missed wrongly. metrics.json has intervals for each class."
    return Table("classes", "What became of each class", note, rows)


def threshold_table(classifier: Classifier, label: int) -> Table:
    evaluation, name = classifier.evaluation, classifier.class_names[label]
    chances, members, weights = _ranking(evaluation, label)
    table, rows = classifier.predictions, []
    unlabelled = table[f"p_{name}"][table["label"].isna()] if table is not None and f"p_{name}" in table else ()
    for threshold in THRESHOLDS:
        taken = chances >= threshold
        found = weights[taken & members].sum()
        shown = {
            "Threshold": f"{100 * threshold:g}%",
            "Reviews": f"{weights[taken].sum():,.0f}",
            "Finds": f"{found:,.0f}",
            "Misses": f"{weights[members & ~taken].sum():,.0f}",
            "Precision": f"{found / weights[taken].sum():.0%}" if taken.any() else UNDEFINED,
            "Recall": f"{taken[members].mean():.0%}",
            "Unlabelled to review": f"{np.sum(np.asarray(unlabelled) >= threshold):,}" if len(unlabelled) else "",
        }
        rows.append(Row(shown))
    note = f'If a person saw each of the {len(chances):,} test nodes that is at least this likely to be "{name}".'
    note += " Counts are weighted to the base rate." * bool(evaluation.rule.base_rate)
    return Table("thresholds", "Reviews, finds and misses at each threshold", note, rows)


def precision_recall(evaluation: Evaluation, label: int) -> Chart:
    chances, members, weights = _ranking(evaluation, label)
    order = np.argsort(-chances)
    ends = np.flatnonzero(np.diff(chances[order], append=-1))  # tied nodes enter together
    found, taken = ((weights * kept)[order].cumsum()[ends] for kept in (members, 1))
    recall, precision, share = found / found[-1], found / taken, found[-1] / taken[-1]
    steps = np.flatnonzero(np.diff(found, prepend=0))
    shown = steps[np.unique(np.linspace(0, len(steps) - 1, CURVE_POINTS).round().astype(int))]
    lines = [
        Line("Every threshold", recall[shown], precision[shown], Style(Style.nth(0).colour)),
        Line("Chance", [0, 1], [share, share], GUIDE),
    ]
    accepted = evaluation.decisions.accepted
    flagged = accepted & (evaluation.decisions.best_guess == label)
    for title, nodes, style in (
        ("Flagged", flagged, CHOSEN),
        ("Flagged or left for review", flagged | ~accepted, Style(Style.nth(2).colour, "s", "none", size=7)),
    ):
        if nodes.any():
            lines.append(
                Line(title, [nodes[members].mean()], [np.average(members[nodes], weights=weights[nodes])], style)
            )
    note = (
        f'For "{evaluation.class_names[label]}". The average precision is {np.diff(recall, prepend=0) @ precision:.2f}.'
    )
    axes = Axis("Recall (%)", percent=True), Axis("Precision (%)", percent=True)
    return Chart("precision_recall", "Precision against recall", note, *axes, {"": lines})


def queue_and_flags(classifier: Classifier) -> tuple[list[Table], list[Table]]:
    if (table := classifier.predictions) is None:
        return [], []
    positive, reasons = classifier.evaluation.positive, classifier.reasons
    queue, flags = listed(table, positive)

    def rows(nodes: pd.DataFrame, first: str) -> list[Row]:
        heading, column = (
            ("Confidence", "confidence") if positive is None else (f'Chance of "{positive}"', f"p_{positive}")
        )
        return [
            Row(
                {first: f"{place:,}", "Node": str(node["node_id"]), "Best guess": node["best_guess"]}
                | {heading: f"{node[column]:.1%}", "Reasons": "" if reasons is None else reasons.get(row, "")}
            )
            for place, (row, node) in enumerate(nodes.iterrows(), 1)
        ]

    how = HOW_TO_READ.format("the best guess" if positive is None else f'"{positive}"')
    order = "Least sure first" if positive is None else f'The likeliest to be "{positive}" first'
    rest = f"Up to {MOST_LISTED} are listed; predictions.csv has them all."
    return (
        _in_two("queue", "Review queue", f"{order}. {how} {rest}", rows(queue, "Priority")),
        _in_two("flags", f'Flagged as "{positive}"', f"The surest first. {how} {rest}", rows(flags, "Rank")),
    )


def important_columns(classifier: Classifier) -> Table:
    effects = Counter(classifier.importance).most_common(MOST_COLUMNS)
    rows = [
        Row(
            {
                "Column": name,
                "Mean effect": f"{effect:.2f}",
                "Against the first": "▇" * round(12 * effect / effects[0][1]),
            }
        )
        for name, effect in effects
        if effect > 0
    ]
    note = "How far the log-odds move when a column gets ordinary values everywhere. It shows use, not cause."
    return Table("importance", "Important columns", note, rows)


def doubtful_labels(classifier: Classifier) -> list[Table]:
    nodes = () if classifier.doubtful is None else classifier.doubtful.head(MOST_LISTED).itertuples(index=False)
    rows = [
        Row({"Node": str(node), "Label": label, "Its probability": f"{chance:.1%}", "Likelier": guess})
        for node, label, chance, guess in nodes
    ]
    note = "Labels that a model which did not see them finds least likely. Check them; some will be right but unusual."
    return _in_two("doubtful", "Doubtful labels", note, rows)


def _in_two(name: str, title: str, note: str, rows: Sequence[Row]) -> list[Table]:
    leading = "Priority", "Rank", "Node"
    return [
        Table(name, title, note, list(rows[:SHOWN_OPEN]), leading=leading),
        Table(f"{name}_more", "The next ones", "", list(rows[SHOWN_OPEN:]), folded=True, leading=leading),
    ]


def _ranking(evaluation: Evaluation, label: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    assert evaluation.decisions.probabilities is not None
    return evaluation.decisions.probabilities[:, label], evaluation.labels == label, evaluation.weights
