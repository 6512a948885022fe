"""The table that `predictions.csv` holds."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from nodecwr.core.types import BoolArray, FloatArray, IntArray
from nodecwr.data.graph import Graph
from nodecwr.rules.rule import Decisions

MOST_CLASSES = 100  # that get a column of probabilities
MOST_LISTED = 200


def decision_table(
    graph: Graph, class_names: Sequence[str], decisions: Decisions, positive: int | None, parts: pd.Series
) -> pd.DataFrame:
    """`parts` says what the fit used each node's label for."""
    assert decisions.probabilities is not None
    best_guess, chances = named(decisions.best_guess, class_names), decisions.probabilities
    urgency = -decisions.score if positive is None else chances[:, positive]
    shown = range(len(class_names)) if len(class_names) <= MOST_CLASSES else [] if positive is None else [positive]
    return pd.DataFrame(
        {
            "node_id": pd.Series(graph.node_ids).array,
            "prediction": best_guess.where(decisions.accepted),
            "best_guess": best_guess,
            "confidence": decisions.confidence,
            "accepted": decisions.accepted,
            "label": named(graph.y, graph.class_names),
            "part": parts,
            "priority": _ranks(urgency, ~decisions.accepted & (graph.y < 0)),
            **{f"p_{class_names[label]}": chances[:, label] for label in shown},
        }
    )


def named(numbers: IntArray, names: Sequence[str]) -> pd.Series:
    """Missing where a number is -1."""
    return pd.Series(pd.array([*names, None], dtype="str").take(numbers))


def tally(predictions: pd.DataFrame, positive: str | None) -> dict[str, int | None]:
    """What became of the nodes without a label."""
    open_ = predictions[predictions["label"].isna()]
    answered = int(open_["accepted"].sum())
    flagged = None if positive is None else int((open_["prediction"] == positive).sum())
    cleared = None if flagged is None else answered - flagged
    return {"nodes": len(open_), "flagged": flagged, "review": len(open_) - answered, "cleared": cleared}


def listed(predictions: pd.DataFrame, positive: str | None) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The head of the review queue, and the surest flags among the nodes without a label."""
    queue = predictions[(predictions["priority"] <= MOST_LISTED).fillna(False)].sort_values("priority")
    flagged = predictions["label"].isna() & (predictions["prediction"] == positive)
    return queue, predictions.loc[predictions["confidence"][flagged].nlargest(MOST_LISTED).index]


def _ranks(urgency: FloatArray, waiting: BoolArray) -> pd.arrays.IntegerArray:
    rows, ranks = np.flatnonzero(waiting), np.zeros(len(waiting), np.int64)
    ranks[rows[np.argsort(-urgency[rows], kind="stable")]] = 1 + np.arange(len(rows))
    return pd.arrays.IntegerArray(ranks, ~waiting)
