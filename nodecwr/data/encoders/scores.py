"""This encoder reads another model's scores, and puts them on the scale of logits. It refuses any that are unusable."""

from collections.abc import Sequence
from typing import Literal, Self

import numpy as np

from nodecwr.core.types import FloatArray, IntArray
from nodecwr.data.checked_columns import filled_numbers, refuse_rows
from nodecwr.data.encoders.base import Encoder
from nodecwr.data.graph import Graph
from nodecwr.findings import Finding

# A row of probabilities may miss 1 by as much as rounding each to two decimals can explain, up to a limit.
ROUNDING_PER_CLASS = 0.00501
MOST_ROUNDING = 0.05
# A probability that was worked out in float32 can leave the range from 0 to 1 by this much.
FLOAT_ERROR = 1e-6


class ScoreColumns(Encoder):
    """`columns` hold each class's probability, in the order of the classes, or one column ranks one of two classes.

    A probability p becomes log(p + `floor`), so that a 0 is not infinitely sure, and a lone column of them becomes
    log-odds. Any other lone column has no floor, and is standardised. Each map keeps a column's order.
    """

    kind: Literal["scores"] = "scores"
    columns: list[str]
    floor: float | None
    centre: float = 0
    scale: float = 1

    @classmethod
    def fit(cls, graph: Graph, columns: Sequence[str], nodes: IntArray) -> Self:
        """Return the encoder that suits the scores of `nodes`. They are probabilities if all nodes' are."""
        every_score = np.column_stack([filled_numbers(graph, name, "score") for name in columns])
        scores = every_score[nodes]
        if len(columns) == 1 and _is_out_of_range(every_score).any():
            return cls(columns=list(columns), floor=None, centre=np.median(scores), scale=scores.std() or 1)
        distances_from_ends = np.minimum(scores, 1 - scores)
        smallest = distances_from_ends[distances_from_ends > 0].min(initial=0.02)
        return cls(columns=list(columns), floor=smallest / 2)

    @property
    def feature_names(self) -> list[str]:
        return self.columns

    @property
    def feature_sources(self) -> list[str]:
        return self.columns

    def encode(self, graph: Graph) -> FloatArray:
        scores = np.column_stack([filled_numbers(graph, name, "score") for name in self.columns])
        if self.floor is None:
            return ((scores - self.centre) / self.scale).astype(np.float32)

        self._require_probabilities(graph, scores)
        scores = scores.clip(0, 1)
        logits = np.log(scores + self.floor)
        if len(self.columns) == 1:
            logits -= np.log(1 - scores + self.floor)
        return logits.astype(np.float32)

    def describe(self) -> list[Finding]:
        template = "Nothing is trained. These scores are calibrated: {names}"
        return [Finding("score_columns", template, names=self._title())]

    def _require_probabilities(self, graph: Graph, scores: FloatArray) -> None:
        for name, column in zip(self.columns, scores.T, strict=True):
            problem = "{value:g} is no probability, which lies between 0 and 1"
            refuse_rows(graph, _is_out_of_range(column), f'column "{name}"', "bad_score", problem, column)
        if len(self.columns) > 1:
            sums = scores.sum(axis=1)
            tolerance = min(ROUNDING_PER_CLASS * len(self.columns), MOST_ROUNDING)
            problem = "the probabilities sum to {value:.4g}, and not to 1"
            refuse_rows(graph, np.abs(sums - 1) > tolerance, f"columns {self._title()}", "bad_score_sum", problem, sums)

    def _title(self) -> str:
        if len(self.columns) > 3:
            return f'"{self.columns[0]}" to "{self.columns[-1]}"'
        return ", ".join(f'"{name}"' for name in self.columns)


def _is_out_of_range(scores: FloatArray) -> np.ndarray:
    return (scores < -FLOAT_ERROR) | (scores > 1 + FLOAT_ERROR)
