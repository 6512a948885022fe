"""This module makes the table that `predictions.csv` holds, and counts what became of the unlabelled nodes."""

import csv
import io
from collections.abc import Sequence

import numpy as np
import pandas as pd
from pydantic import NonNegativeInt

from nodecwr.classifier.split_record import NO_PART, NodeParts
from nodecwr.core.settings import Settings
from nodecwr.core.types import BoolArray, FloatArray, IntArray
from nodecwr.data.graph import Graph
from nodecwr.data.timing import is_provisional
from nodecwr.rules.rule import Decisions

# Both were set by judgement. With more classes, their probabilities would swamp the table, and only a positive
# class gets a column.
MOST_PROBABILITY_COLUMNS = 100
# The report lists this many nodes of each kind. Each needs reasons, which take time.
MOST_LISTED = 200


class Workload(Settings):
    """This counts what became of the nodes without a label. Only a positive class has flagged and cleared ones."""

    nodes: NonNegativeInt
    flagged: NonNegativeInt | None
    review: NonNegativeInt
    cleared: NonNegativeInt | None

    @classmethod
    def of(cls, predictions: pd.DataFrame, positive: str | None) -> "Workload":
        """Return the counts for a table of predictions."""
        is_unlabelled = predictions["label"].isna()
        nodes = int(is_unlabelled.sum())
        answered = int(predictions["accepted"][is_unlabelled].sum())
        if positive is None:
            return cls(nodes=nodes, flagged=None, review=nodes - answered, cleared=None)
        flagged = int((predictions["prediction"][is_unlabelled] == positive).sum())
        return cls(nodes=nodes, flagged=flagged, review=nodes - answered, cleared=answered - flagged)

    @property
    def answered(self) -> int:
        """The number that need no person."""
        return self.nodes - self.review

    @property
    def coverage(self) -> float | None:
        """The share that is answered, which is known exactly. It is None if every node has a label."""
        return self.answered / self.nodes if self.nodes else None


def decision_table(
    graph: Graph,
    class_names: Sequence[str],
    decisions: Decisions,
    positive: int | None,
    parts: NodeParts,
    group_names: Sequence[str] = (),
) -> pd.DataFrame:
    """Return a row for each node. `parts` says what the fit used each node's label for."""
    probabilities = decisions.probabilities
    assert probabilities is not None
    best_guess = names_of(decisions.best_guess, class_names)
    columns = {
        "node_id": pd.Series(graph.node_ids).array,
        "prediction": best_guess.where(decisions.accepted),
        "best_guess": best_guess,
        "confidence": decisions.confidence,
        "accepted": decisions.accepted,
        "label": names_of(graph.y, graph.class_names),
        "part": names_of(np.where(graph.y >= 0, parts.part_of_node, NO_PART), parts.names),
        "priority": _priorities(decisions, positive, graph.y < 0),
    }
    if graph.time is not None:
        columns["provisional"] = is_provisional(graph)
    if decisions.groups is not None and group_names:
        columns["group"] = names_of(decisions.groups, group_names)
    if decisions.sets is not None:
        columns["prediction_set"] = _set_names(decisions.sets, class_names)
    for label, name in enumerate(class_names):
        if len(class_names) <= MOST_PROBABILITY_COLUMNS or label == positive:
            columns[f"p_{name}"] = probabilities[:, label]
    return pd.DataFrame(columns)


def names_of(numbers: IntArray, names: Sequence[str]) -> pd.Series:
    """Return the name of each number, which is missing where the number is -1."""
    return pd.Series(pd.array([*names, None], dtype="str").take(numbers))


def listed_rows(predictions: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the head of the review queue, and the first flags among the nodes without a label."""
    ranked = predictions["priority"].dropna()
    is_flagged = predictions["accepted"][ranked.index]
    queue = ranked[~is_flagged].nsmallest(MOST_LISTED).index
    flags = ranked[is_flagged].nsmallest(MOST_LISTED).index
    return predictions.loc[queue], predictions.loc[flags]


def listed_nodes(predictions: pd.DataFrame) -> IntArray:
    """Return the nodes of both of the `listed_rows`, the queue's first."""
    queue, flags = listed_rows(predictions)
    return np.concatenate([queue.index, flags.index])


def _set_names(sets: BoolArray, class_names: Sequence[str]) -> pd.Series:
    """Return each set as its classes joined by a bar. As in CSV, a name that holds a bar or a quote is quoted."""
    distinct_sets, set_of_node = np.unique(np.packbits(sets, axis=1), axis=0, return_inverse=True)
    texts = []
    for members in np.unpackbits(distinct_sets, axis=1):
        text = io.StringIO()
        names = [class_names[label] for label in np.flatnonzero(members).tolist()]
        csv.writer(text, delimiter="|", lineterminator="").writerow(names)
        texts.append(text.getvalue())
    return names_of(set_of_node, texts)


def _priorities(decisions: Decisions, positive: int | None, is_unlabelled: BoolArray) -> pd.arrays.IntegerArray:
    """Number the unlabelled nodes that wait or are flagged from 1, the most urgent first. The others have no rank."""
    ranked = np.flatnonzero(is_unlabelled & (~decisions.accepted | (decisions.best_guess == positive)))
    queue = ranked[np.argsort(-_urgency(decisions, positive)[ranked], kind="stable")]
    ranks = np.zeros(len(is_unlabelled), np.int64)
    ranks[queue] = 1 + np.arange(len(queue))
    return pd.arrays.IntegerArray(ranks, ranks == 0)


def _urgency(decisions: Decisions, positive: int | None) -> FloatArray:
    """Return what each node is expected to cost if nobody looks at it, or without a positive class how unsure it is."""
    assert decisions.probabilities is not None
    if positive is None:
        return -decisions.score
    p_positive = decisions.probabilities[:, positive]
    return p_positive if decisions.miss_costs is None else p_positive * decisions.miss_costs
