"""This module has the base of the encoders that work out named statistics for each case, from other rows."""

import hashlib
from collections.abc import Iterator
from typing import Self

import numpy as np

from nodecwr.core.types import Features, FloatArray, IntArray
from nodecwr.data.encoders.base import Encoder
from nodecwr.data.encoders.curves import ScalingCurve
from nodecwr.data.graph import Graph
from nodecwr.data.joins import Joins

# A statistic has a name, and a value for each case. NaN means unknown, and infinity means never.
Statistic = tuple[str, FloatArray]

# Equal differences disagree in their last bits with the order of the rows, and a curve would pull them apart.
DECIMALS = 7
# A count that keeps growing tells the date, by which trees would learn each period's labels by heart. So counts stop
# here, and means forget with this half-life in rows. Chosen on the tasks that docs/time.md lists.
MEMORY_ROWS = 100


class StatisticsEncoder(Encoder):
    """This encodes each statistic that its subclass yields, by a curve. An unknown one gets the usual value, 0."""

    curves: dict[str, ScalingCurve] = {}  # noqa: RUF012
    """A statistic has a curve, and so a feature, if it differed between the fit's cases and from those before it."""

    @property
    def title(self) -> str:
        """This is what the features' names start with, and what reasons call them together."""
        raise NotImplementedError

    def statistics(self, joins: Joins) -> Iterator[Statistic]:
        """Yield the statistics before scaling. None may depend on anything later than its case's decision."""
        raise NotImplementedError

    def fitted(self, joins: Joins, cases: IntArray, seen: set[bytes]) -> Self:
        """Return a copy with curves that are fitted to these cases. `seen` gathers the hashes of the statistics."""
        curves = {}
        for name, all_values in self.statistics(joins):
            values = all_values[cases].astype(np.float32)
            finite = values[np.isfinite(values)]
            digest = hashlib.sha256(values.data).digest()
            if len(finite) and np.ptp(finite) > 0 and digest not in seen:
                seen.add(digest)
                curves[name] = ScalingCurve.fit(finite)
        return self.model_copy(update={"curves": curves})

    @property
    def feature_names(self) -> list[str]:
        return [f"{self.title}: {name}" for name in sorted(self.curves)]

    @property
    def feature_sources(self) -> list[str]:
        return [self.title] * len(self.curves)

    def encode(self, graph: Graph) -> Features:
        positions = {name: position for position, name in enumerate(sorted(self.curves))}
        features = np.zeros((len(positions), graph.num_nodes), np.float32)
        for name, values in self.statistics(Joins(graph)):
            if name in positions:
                features[positions[name]] = np.nan_to_num(self.curves[name].transform(values.astype(np.float32)))
        return features.T


def difference(values: FloatArray, others: FloatArray) -> FloatArray:
    """Return the difference of two statistics of about unit size, without its rounding error."""
    return (values - others).round(DECIMALS)
