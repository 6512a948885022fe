"""These encoders take one number for each node: a numeric column, or the node's degree."""

from typing import Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, model_validator
from scipy.special import ndtri

from nodecwr.core.types import Features, FloatArray
from nodecwr.data.encoders import CLIP, sampled
from nodecwr.data.encoders.base import Encoder, numeric_columns
from nodecwr.data.graph import Graph
from nodecwr.findings import Finding

EDGE_COUNT = "number of edges"  # the source of every feature that only counts a node's edges

# A straight line keeps a column's distances, and a quantile map keeps its tails from squeezing the rest together.
# The limits lie, by judgement, between a normal column (skew 0, kurtosis 3) and an exponential one (2 and 9).
_MAX_SKEW = 1.0
_MAX_KURTOSIS = 8.0
_NUM_KNOTS = 64  # by judgement; more would follow the distribution more closely, in a larger model.json


class ScalingCurve(BaseModel):
    """A curve maps a number to about unit variance. It is piecewise linear, increasing, and level outside its knots.

    It is a straight line, unless skew or heavy tails would squeeze most values together: then it maps quantiles
    to those of a normal distribution, as scikit-learn's `QuantileTransformer` does.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    knots: list[float]
    heights: list[float]

    @model_validator(mode="after")
    def _require_increasing(self) -> Self:
        in_order = self.knots == sorted(self.knots) and self.heights == sorted(self.heights)
        if not (in_order and 0 < len(self.knots) == len(self.heights)):
            raise ValueError("knots and heights should be as many as each other, and increase")
        return self

    @classmethod
    def fit(cls, values: FloatArray, **fields: Any) -> Self:
        """Fit the curve to the values that are not NaN. `fields` are those of a subclass."""
        values = sampled(values[~np.isnan(values)]).astype(np.float64)
        unit = np.abs(values).max() or 1.0  # keeps the squares inside `std` from overflowing
        mean = (values / unit).mean() * unit
        deviation = (values / unit).std() * unit or 1.0

        z = (values - mean) / deviation
        skew = np.mean(z * z * z)
        kurtosis = np.mean(np.square(z * z))
        if abs(skew) < _MAX_SKEW and kurtosis < _MAX_KURTOSIS:
            return cls(knots=[mean - CLIP * deviation, mean + CLIP * deviation], heights=[-CLIP, CLIP], **fields)

        values.sort()
        knots = np.unique(values[np.linspace(0, len(values) - 1, _NUM_KNOTS).astype(int)])
        below = values.searchsorted(knots, "left")
        up_to = values.searchsorted(knots, "right")
        mid_ranks = (below + up_to) / (2 * len(values))
        return cls(knots=knots.tolist(), heights=ndtri(mid_ranks).tolist(), **fields)

    def transform(self, values: FloatArray) -> FloatArray:
        """Return the curve's height at each value, in float32. NaN stays NaN."""
        return np.interp(values, self.knots, self.heights).astype(np.float32)


class Number(Encoder, ScalingCurve):
    """This encodes a numeric column. A missing value becomes 0, beside a flag if the fit saw any."""

    kind: Literal["number"] = "number"
    column: str
    flags_missing: bool

    @property
    def feature_names(self) -> list[str]:
        if self.flags_missing:
            return [self.column, f"{self.column}: blank"]
        return [self.column]

    @property
    def feature_sources(self) -> list[str]:
        return [self.column] * self.num_features

    def encode(self, graph: Graph) -> Features:
        (column,) = numeric_columns(graph, [self.column])
        values = self.transform(column)
        missing = np.isnan(values)
        values[missing] = 0
        if self.flags_missing:
            return np.column_stack([values, missing])
        return values[:, None]


class Degree(Encoder, ScalingCurve):
    """This encodes the logarithm of a node's in-degree, which averaging over neighbours would hide."""

    kind: Literal["degree"] = "degree"

    @property
    def feature_names(self) -> list[str]:
        return ["degree"]

    @property
    def feature_sources(self) -> list[str]:
        return [EDGE_COUNT]

    def encode(self, graph: Graph) -> Features:
        return self.transform(log_degrees(graph))[:, None]

    def describe(self) -> list[Finding]:
        return [Finding("degree_feature", "Added feature: each node's degree")]


def log_degrees(graph: Graph) -> FloatArray:
    """Return log(1 + the number of incoming edges) for each node."""
    return np.log1p(graph.in_degrees)
