"""An aggregator sums up groups of rows for the encoders, so that the same encoders serve a graph and an excerpt of it.

A group may be any size: a shop's payments, or all the labels. An excerpt cannot hold all of such rows. So the encoders
run once on the whole graph, where their timelines are recorded. On an excerpt they then continue those.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from nodecwr.core.types import BoolArray, FloatArray, IntArray
from nodecwr.data.tables import TypedTable
from nodecwr.data.timeline import ContinuedTimeline, RecordedTimeline, Timeline


class Aggregator:
    """This is the aggregator of a graph that stands alone."""

    def row_ids(self, name: str, table: TypedTable) -> IntArray:
        """Return each row's number in the whole table."""
        return np.arange(table.num_rows)

    def is_new(self, name: str, table: TypedTable) -> BoolArray:
        """Return whether each row was added to a held graph."""
        return np.zeros(table.num_rows, bool)

    def timeline(self, keys: IntArray, times: FloatArray, key_ids: IntArray, is_new: BoolArray) -> Timeline:
        """Return the timeline of some rows. The arguments are those of `ContinuedTimeline`."""
        return Timeline(keys, times)


class RecordingAggregator(Aggregator):
    """This keeps every timeline of a whole graph, in the order in which the encoders ask for them."""

    def __init__(self) -> None:
        self.timelines: list[RecordedTimeline] = []

    def timeline(self, keys: IntArray, times: FloatArray, key_ids: IntArray, is_new: BoolArray) -> Timeline:
        self.timelines.append(RecordedTimeline(keys, times, key_ids))
        return self.timelines[-1]


class ContinuingAggregator(Aggregator):
    """This adds an excerpt's new rows to the recorded timelines. It serves one run of the same encoders."""

    def __init__(
        self, timelines: Sequence[RecordedTimeline], row_ids: Mapping[str, IntArray], is_new: Mapping[str, BoolArray]
    ) -> None:
        self._timelines = iter(timelines)
        self._row_ids = row_ids
        self._is_new = is_new

    def row_ids(self, name: str, table: TypedTable) -> IntArray:
        return self._row_ids[name]

    def is_new(self, name: str, table: TypedTable) -> BoolArray:
        return self._is_new[name]

    def timeline(self, keys: IntArray, times: FloatArray, key_ids: IntArray, is_new: BoolArray) -> Timeline:
        return ContinuedTimeline(next(self._timelines), keys, times, key_ids, is_new)
