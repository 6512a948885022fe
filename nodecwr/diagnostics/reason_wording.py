"""This module puts a reason into words for each node, with a value that can be looked up in the tables.

Only an input's effect was measured. Where it has many features, the value is that of the one which, by its slope
alone, pushes the node furthest in the direction of the effect.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from nodecwr.core.types import FloatArray, IntArray
from nodecwr.data.encoders import dense
from nodecwr.data.encoders.base import Encoder
from nodecwr.data.encoders.curves import EDGE_COUNT
from nodecwr.data.encoders.history import Clock, History, RecentLabels
from nodecwr.data.encoders.keys import KeyFeatures
from nodecwr.data.encoders.matrices import Counts, Standardised, Vectors
from nodecwr.data.encoders.related import Lookup, Summary
from nodecwr.data.encoders.summaries import EdgeSummaries
from nodecwr.data.encoding import Encoding
from nodecwr.data.graph import Graph
from nodecwr.data.joins import Joins
from nodecwr.data.schema import NO_TABLES, ColumnType
from nodecwr.diagnostics.ablation import Ablation
from nodecwr.diagnostics.feature_sources import Source
from nodecwr.diagnostics.label_wording import LabelWording
from nodecwr.diagnostics.value_wording import (
    BLANK,
    DURATION,
    as_written,
    format_cells,
    format_median,
    format_statistics,
)

# A lower limit would mention more, and more that is ordinary. It is in standard deviations, and set by judgement.
_UNUSUAL_AMONG_NEIGHBOURS = 0.5
_MAX_TEXT_LENGTH = 40
_WEEKDAYS = "Thursday", "Friday", "Saturday", "Sunday", "Monday", "Tuesday", "Wednesday"  # from 1 January 1970
_DEGREE = "degree"  # the name of its feature
_SECONDS_IN_DAY = 86_400
# A summary's other statistics are decayed or on another scale, so nobody could work them out by hand.
_PLAIN_STATISTICS = "mean of", "maximum of", "minimum of", "sum of", "latest"


class Subjects(NamedTuple):
    """These are the nodes to word one reason for, each with the class that it is about and the measured effect."""

    nodes: IntArray
    classes: IntArray
    effects: FloatArray

    def where(self, rows: IntArray) -> "Subjects":
        """Return some of them."""
        return Subjects(self.nodes[rows], self.classes[rows], self.effects[rows])


class _Statistic(NamedTuple):
    """These are one feature's values for every node, before scaling. A flag's name already says its value."""

    feature_name: str
    values: np.ndarray
    type: ColumnType | None = None
    is_flag: bool = False


@dataclass(frozen=True, eq=False)
class ReasonWording:
    """Each method returns one text for each of the subjects."""

    graph: Graph
    encoding: Encoding
    ablation: Ablation
    class_names: Sequence[str]

    def of_labels(self, subjects: Subjects) -> list[str]:
        """Word the effect of the known labels."""
        return self._labels.of_neighbours(*subjects, keys=[link.column for link in self.encoding.links])

    def of_items(self, source: Source, subjects: Subjects, items_of_nodes: Sequence[IntArray]) -> list[str]:
        """Name each node's decisive items, such as `note: "prize", "winner"`. Without any, describe the source."""
        texts = self.of_source(source, subjects)
        for row, (node, items) in enumerate(zip(subjects.nodes, items_of_nodes, strict=True)):
            names = [self._item_name(source, node, feature) for feature in dict.fromkeys(items)]
            if names:
                texts[row] = f"{source.name}: {', '.join(names)}"
        return texts

    def of_source(self, source: Source, subjects: Subjects) -> list[str]:
        """Word the effect of one input."""
        nodes, classes, _ = subjects
        encoder = self._encoder_of(source)
        column = self.graph.column(source.name)
        match encoder:
            case History():
                return self._labels.of_history(encoder, nodes, classes)
            case RecentLabels():
                return [f"{source.name}: {text}" for text in self._labels.of_all_cases(nodes, classes)]
            case KeyFeatures():
                return self._labels.of_key(encoder.column, nodes, classes)
            case Clock():
                return self._times(nodes)
            case Summary() if encoder.classes:
                statistics = self._most_telling(source, subjects)
                shares = self._labels.of_far_ends(encoder.path, nodes, classes)
                return [f"{statistic}, {share}" for statistic, share in zip(statistics, shares, strict=True)]
            case Lookup() | Summary() | EdgeSummaries() | Vectors():
                return self._most_telling(source, subjects)
            case Standardised():
                assert self.graph.x is not None
                position = source.features[0]
                return self._numbers(source, dense(self.graph.x[:, [position]])[:, 0], nodes)
        if isinstance(column, pd.Categorical):
            cells = format_cells(as_written(self.graph, source.name, column), nodes, None, _MAX_TEXT_LENGTH)
            return [f"{source.name} = {cell}" for cell in cells]
        if column is not None:
            return self._numbers(source, column, nodes)
        if source.name == EDGE_COUNT:
            return self._most_telling(source, subjects)
        counts = np.diff(csr_array(self.ablation.arrays.x[nodes][:, source.items]).indptr)
        return [f"{source.name}: all {count:,} together" if count else f"{source.name}: it has 0" for count in counts]

    def _item_name(self, source: Source, node: int, feature: int) -> str:
        name = self._feature_names[feature].removeprefix(f"{source.name}: ")
        if isinstance(self._encoder_of(source), Counts):  # its features are the columns of x, in their order
            assert self.graph.x is not None
            return f"{name} = {self.graph.x[node, feature]:g}"
        return name

    @cached_property
    def _labels(self) -> LabelWording:
        return LabelWording(self.graph, self.ablation.arrays, self.class_names)

    @cached_property
    def _feature_names(self) -> list[str]:
        return self.encoding.feature_names

    @cached_property
    def _types(self) -> dict[str, ColumnType]:
        return (self.graph.schema or NO_TABLES).types

    @cached_property
    def _encoder_ends(self) -> IntArray:
        return np.cumsum([encoder.num_features for encoder in self.encoding.encoders])

    def _encoder_of(self, source: Source) -> Encoder:
        """Return the encoder of the source's first feature."""
        return self.encoding.encoders[self._encoder_ends.searchsorted(source.features[0], "right")]

    def _numbers(self, source: Source, column: FloatArray, nodes: IntArray) -> list[str]:
        """Give the value and the column's median, and the neighbours' mean where that is the more unusual."""
        column_type = self._types.get(source.name)
        median = format_median(column, column_type)
        values = format_cells(column, nodes, column_type, _MAX_TEXT_LENGTH)
        texts = [f"{source.name} = {value} against a median of {median}" for value in values]
        if self.graph.time is not None:  # which neighbours count then depends on when they came
            return texts

        adjacency = self.ablation.arrays.neighbours[nodes][:, : self.graph.num_nodes].astype(float)
        feature = source.features[0]
        offsets = dense(self.ablation.arrays.x[:, [feature]])[: len(column), 0] - self.ablation.usual_values[feature]
        neighbour_offsets = adjacency @ offsets / adjacency.sum(axis=1).clip(1)
        num_filled = adjacency @ ~np.isnan(column)
        stands_out = np.abs(neighbour_offsets) > np.abs(offsets[nodes]).clip(_UNUSUAL_AMONG_NEIGHBOURS)
        rows = np.flatnonzero(stands_out & (num_filled > 0))
        means = adjacency[rows] @ np.nan_to_num(column) / num_filled[rows]
        for row, mean in zip(rows, format_statistics(means, column_type), strict=True):
            texts[row] += f", and its neighbours' mean is {mean}"
        return texts

    def _times(self, nodes: IntArray) -> list[str]:
        assert self.graph.time is not None
        schema = self.graph.schema or NO_TABLES
        seconds = self.graph.time[nodes]
        weekdays = (seconds // _SECONDS_IN_DAY % len(_WEEKDAYS)).astype(int)
        moments = format_statistics(seconds, schema.time_type)
        return [f"{schema.time} = {moment}, a {_WEEKDAYS[day]}" for moment, day in zip(moments, weekdays, strict=True)]

    def _most_telling(self, source: Source, subjects: Subjects) -> list[str]:
        """Give the value of the statistic that pushes each node furthest, among those that have one for it."""
        nodes, classes, effects = subjects
        position_of_name = {self._feature_names[feature]: column for column, feature in enumerate(source.features)}
        offsets = dense(self.ablation.arrays.x[nodes][:, source.features]) - self.ablation.usual_values[source.features]
        pushes = offsets * np.sign(effects)[:, None]
        for label in np.unique(classes):
            pushes[classes == label] *= self.ablation.slopes(label)[source.features]

        best_pushes = np.full(len(nodes), -np.inf)
        best_values = np.zeros(len(nodes))
        best_wording = np.full(len(nodes), -1)
        wordings: list[Callable[[FloatArray], list[str]]] = []
        for statistic in self._statistics(source):
            values = statistic.values[nodes]
            has_value = values == 1 if statistic.is_flag else np.isfinite(values)
            # One that only repeats another has no feature, and serves where nothing else has a value.
            push = np.full(len(nodes), np.finfo(float).min)
            if statistic.feature_name in position_of_name:
                push = pushes[:, position_of_name[statistic.feature_name]]
            rows = np.flatnonzero(has_value & (push > best_pushes))
            if len(rows):
                best_pushes[rows] = push[rows]
                best_values[rows] = values[rows]
                best_wording[rows] = len(wordings)
                wordings.append(_wording_of(statistic))

        texts = np.full(len(nodes), f"{source.name}: no rows", object)
        for number, word in enumerate(wordings):
            texts[best_wording == number] = word(best_values[best_wording == number])
        return texts.tolist()

    def _statistics(self, source: Source) -> Iterator[_Statistic]:
        encoder = self._encoder_of(source)
        if isinstance(encoder, Lookup | Summary):
            yield from self._row_statistics(encoder)
        elif isinstance(encoder, Vectors):
            for position, values in enumerate(encoder.vectors(self.graph).T):
                yield _Statistic(f"{encoder.column}[{position}]", values)
        else:
            if source.name == EDGE_COUNT:
                yield _Statistic(_DEGREE, self.graph.in_degrees)
            for table in self.encoding.edge_tables:
                if source.name in table.feature_sources:
                    yield from self._edge_statistics(table, source)

    def _edge_statistics(self, table: EdgeSummaries, source: Source) -> Iterator[_Statistic]:
        features = zip(table.feature_names, table.feature_sources, strict=True)
        names = [name for name, source_name in features if source_name == source.name]
        if names[0] in table.curves:
            for column, name, values in table.summaries(self.graph):
                title, _, statistic = name.rpartition(": ")
                if title != names[0].rpartition(": ")[0] or statistic.startswith("deviation"):  # too hard to check
                    continue
                if column is None:
                    yield _Statistic(name, np.expm1(values).round())
                    continue
                column_type = self._types.get(column)
                if statistic.startswith("blank share"):
                    column_type = None
                elif column in table.dates and statistic.startswith("span"):
                    column_type = DURATION
                yield _Statistic(name, values, column_type)
            return
        category_names = iter(table.feature_names[len(table.curves) :])
        for _, counts in table.category_counts(self.graph):
            by_category = counts.tocsc()
            for category in range(counts.shape[1]):
                name = next(category_names)
                if name in names:
                    yield _Statistic(name, by_category[:, [category]].toarray()[:, 0])

    def _row_statistics(self, encoder: Lookup | Summary) -> Iterator[_Statistic]:
        """Yield those of an encoder's statistics that are plain values, sums or counts of the rows."""
        columns = encoder.columns
        flags = [f"{name} = {category}" for name, categories in columns.categories.items() for category in categories]
        span_type = DURATION if (self.graph.schema or NO_TABLES).has_times_in_seconds else None
        types: dict[str, ColumnType | None]
        if isinstance(encoder, Lookup):
            types = {name: self._types.get(name) for name in columns.numbers} | {"age": span_type}
            flags += ["not found", *(f"{name} is blank" for name in columns.numbers)]
        else:
            types = {f"{how} {name}": self._types.get(name) for name in columns.numbers for how in _PLAIN_STATISTICS}
            types["time since the last"] = span_type
            is_own_rows = not encoder.path[0].is_forward  # the counts behind a shared key are capped and decayed
            if is_own_rows or self.graph.time is None:
                types |= dict.fromkeys(["count", *(f"share of {flag}" for flag in flags)])
            flags = [f"latest {flag}" for flag in flags]
        for name, values in encoder.statistics(Joins(self.graph)):
            if name in types or name in flags:
                yield _Statistic(f"{encoder.title}: {name}", values, types.get(name), is_flag=name in flags)


def _wording_of(statistic: _Statistic) -> Callable[[FloatArray], list[str]]:
    """Return a function that words some of a statistic's values, and does not keep them all in memory."""
    name = "number of neighbours" if statistic.feature_name == _DEGREE else statistic.feature_name
    if statistic.is_flag:
        return lambda values: [name] * len(values)
    column_type = statistic.type
    median = format_median(statistic.values, column_type)
    usual = "" if median == BLANK else f" against a median of {median}"
    return lambda values: [f"{name} is {text}{usual}" for text in format_statistics(values, column_type)]
