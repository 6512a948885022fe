"""This scorer passes on another model's scores. With two classes, it first bends them into calibrated log-odds.

Such a score need only rank the nodes, so no scale can be assumed. Let s be the score and u its rank among the
validation nodes, from 0 to 1. Then

    log-odds = a s + b log u - c log(1 - u) + d,    with a, b, c > 0.

The first term is Platt scaling, and the next two are beta calibration (Kull et al., 2017) of the ranks, which no
increasing map of the scores can change. Each term rises with s, so the ranking is kept.
"""

from typing import Self

import numpy as np
import scipy  # loads scipy.special and scipy.optimize on first use
from pydantic import Field

from nodecwr.core.arrays import GraphArrays
from nodecwr.core.settings import Settings
from nodecwr.core.types import NO_LABELS, BoolArray, FloatArray, IntArray, Labelled, Scores
from nodecwr.learners.scorer import Scorer, StoredPart

# These were set by judgement. The ranks are exact at this many scores, which crowd towards both ends.
NUM_KNOTS = 33
MIN_WEIGHT = 0.01
# The normal prior on a, b, c and d is centred on changing nothing where the scores are log-odds already, and otherwise
# on the ranks alone. Its precisions keep a few labels from bending a curve that a straight line would do for.
PRIOR_FOR_LOG_ODDS = np.array([1.0, 0, 0, 0])
PRECISION_FOR_LOG_ODDS = np.array([1.0, 4, 4, 1])
PRIOR_FOR_RANKS = np.array([0.0, 1, 1, 0])
PRECISION_FOR_RANKS = np.array([1.0, 1, 1, 0.1])


class OddsCurve(Settings):
    """A score s has the log-odds `slope` s, plus a line through `knots` and `heights` that is level outside them."""

    slope: float = Field(gt=0)
    knots: list[float]
    heights: list[float]

    @classmethod
    def fit(cls, score: FloatArray, is_positive: BoolArray, is_log_odds: bool) -> Self:
        """Return the curve with the least log-loss, under a prior that depends on whether `score` `is_log_odds`."""
        ascending = np.sort(score)
        levels = scipy.special.expit(np.linspace(-1, 1, NUM_KNOTS) * np.log(len(score)))
        knots = np.unique(np.quantile(ascending, levels, method="nearest"))
        mid_ranks = (ascending.searchsorted(knots, "left") + ascending.searchsorted(knots, "right")) / (2 * len(score))
        terms_at_knots = np.column_stack([np.log(mid_ranks), -np.log1p(-mid_ranks), np.ones(len(knots))])
        terms = np.column_stack([score, *(np.interp(score, knots, term) for term in terms_at_knots.T)])
        prior = PRIOR_FOR_LOG_ODDS if is_log_odds else PRIOR_FOR_RANKS
        precision = PRECISION_FOR_LOG_ODDS if is_log_odds else PRECISION_FOR_RANKS

        def loss_and_gradient(weights: FloatArray) -> tuple[float, FloatArray]:
            odds = terms @ weights
            log_loss = np.logaddexp(0, odds).sum() - odds[is_positive].sum()
            residuals = scipy.special.expit(odds) - is_positive
            prior_gradient = precision * (weights - prior)
            return log_loss + prior_gradient @ (weights - prior) / 2, residuals @ terms + prior_gradient

        bounds = [(MIN_WEIGHT, None)] * 3 + [(None, None)]
        weights = scipy.optimize.minimize(loss_and_gradient, prior, jac=True, bounds=bounds).x
        return cls(slope=weights[0], knots=knots.tolist(), heights=(terms_at_knots @ weights[1:]).tolist())

    def log_odds(self, score: FloatArray) -> FloatArray:
        """Return the calibrated log-odds of each score."""
        return self.slope * score + np.interp(score, self.knots, self.heights)


class GivenScores(Settings, Scorer):
    """The features are the scores, on the scale of logits. With two classes, `curve` gives those of `ranked_class`."""

    curve: OddsCurve | None = None
    ranked_class: int = Field(1, ge=0, le=1)
    rule_reads_edges: bool = False

    def scores(
        self, graph: GraphArrays, nodes: IntArray | None = None, device: str = "cpu", known: Labelled = NO_LABELS
    ) -> Scores:
        x = np.asarray(graph.x if nodes is None else graph.x[nodes], float)
        if self.curve is None:
            return Scores(x)
        logits = np.zeros((len(x), 2))
        logits[:, self.ranked_class] = self.curve.log_odds(score_of_class(x, self.ranked_class))
        return Scores(logits)

    def describe(self) -> str:
        return "your own scores, calibrated"

    def parts(self) -> list[StoredPart]:
        """It has no weights, and is stored as it is."""
        return []

    def reads_edges(self) -> bool:
        return self.rule_reads_edges


def score_of_class(x: FloatArray, label: int) -> FloatArray:
    """Return what ranks one of two classes: the only column, or else the lead of its own over the other's."""
    return x[:, 0] if x.shape[1] == 1 else x[:, label] - x[:, 1 - label]
