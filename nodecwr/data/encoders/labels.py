"""This module turns the labels that were known at each decision into rates. They are the only labels in any feature."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from nodecwr.core.settings import Settings
from nodecwr.core.types import FloatArray, IntArray
from nodecwr.data.columns import name_positions
from nodecwr.data.encoders.statistics import DECIMALS, MEMORY_ROWS, Statistic
from nodecwr.data.graph import Graph
from nodecwr.data.joins import JoinedPairs, Joins
from nodecwr.data.timeline import Timeline

# These were set by judgement. Each class adds several features for every key.
MAX_CLASSES = 8
# The base rate follows about so many of the latest labels. Fewer would follow change sooner, and be noisier.
BASE_RATE_HALF_LIFE = 1_000
# A key's rate is drawn towards the base rate as if by so many labels.
PRIOR_LABELS = 2


class RatedClasses(Settings):
    """`known` names the fit's classes, whose labels count. Those in `rated` have their rates as features."""

    known: list[str]
    rated: list[str]

    @classmethod
    def fit(cls, graph: Graph, cases: IntArray) -> "RatedClasses":
        """Choose the commonest classes among these cases. Of two, the rarer one's rate says all."""
        labels = graph.y[cases]
        by_size = np.argsort(-np.bincount(labels[labels >= 0], minlength=graph.num_classes), kind="stable")
        rated = by_size[1:] if graph.num_classes == 2 else by_size[:MAX_CLASSES]
        return cls(known=list(graph.class_names), rated=[graph.class_names[label] for label in rated])

    def monotone(self, statistics: Iterable[str]) -> list[int]:
        """Return each statistic's entry in `GraphArrays.monotone`: a class's rate can only speak for that class."""
        if len(self.known) != 2:
            return [0 for _ in statistics]
        (name,) = self.rated
        sign = 1 if name == self.known[1] else -1
        return [sign if rate_name(name, np.inf) in statistic else 0 for statistic in statistics]


class _Known(NamedTuple):
    """These are the labelled members of some keys, when each label counts from, and each asker's moment among them."""

    cases: IntArray
    times: FloatArray
    timeline: Timeline
    moments: IntArray


class LabelHistory:
    """This holds a graph's labels with the times at which they are known, and each class's base rate at each case."""

    def __init__(self, joins: Joins, classes: RatedClasses) -> None:
        graph = joins.graph
        self._joins = joins
        assert graph.label_time is not None
        assert graph.decision_time is not None
        self._labels = graph.labels_among(classes.known)
        self._label_times = graph.label_time
        self._decision_times = graph.decision_time
        self._num_classes = len(classes.known)
        self._rated = dict(zip(classes.rated, name_positions(classes.rated, classes.known), strict=True))

        with_one_key = replace(joins.each_case(), rows=np.zeros(graph.num_nodes, int), row_ids=np.zeros(1, int))
        self._overall = self._known(with_one_key, with_one_key)
        self._base_rates = self.overall_rates(BASE_RATE_HALF_LIFE)

    def overall_rates(self, half_life: float) -> dict[str, FloatArray]:
        """Return each class's rate among the labels that are known at each decision. The half-life is in labels."""
        cases, _, timeline, moments = self._overall
        labels = self._labels[cases]
        weights = timeline.sum(np.ones(len(labels)), moments, half_life)
        rates = {}
        for name, label in self._rated.items():
            in_class = timeline.sum(labels == label, moments, half_life)
            rates[name] = (in_class + 1 / self._num_classes) / (weights + 1)
        return rates

    def statistics(self, members: JoinedPairs, askers: JoinedPairs, half_lives: Sequence[float]) -> Iterator[Statistic]:
        """Yield what each of `askers` knows, at its decision, of the labels of the `members` that have its key.

        The `rows` of both are keys. Each half-life, in labels, gives a rate for each class.
        """
        known = self._known(members, askers)
        timeline = known.timeline
        decision_times = self._decision_times[askers.cases]
        counts = timeline.count(known.moments)
        yield "known labels", counts.clip(max=MEMORY_ROWS)
        yield "time since a label", decision_times - timeline.time_before(known.moments, 0)
        for half_life in half_lives:
            yield from self._rates(known, askers, half_life)

        for name, label in self._rated.items():
            in_class = self._labels[known.cases] == label
            # A rate mixes periods with different base rates. This compares each label with that of its own time.
            excess = timeline.sum(in_class - self._base_rates[name][known.cases], known.moments)
            yield f"{rate_name(name, np.inf)} above the base rate", (excess / (counts + PRIOR_LABELS)).round(DECIMALS)
            latest = timeline.maximum(np.where(in_class, known.times, -np.inf), known.moments)
            yield f'time since "{name}"', np.where(np.isnan(latest), np.inf, decision_times - latest)

    def rates(self, members: JoinedPairs, askers: JoinedPairs, half_life: float) -> Iterator[Statistic]:
        """Yield only the rates among `statistics`, for one half-life."""
        return self._rates(self._known(members, askers), askers, half_life)

    def _known(self, members: JoinedPairs, askers: JoinedPairs) -> _Known:
        labelled = members.where(self._labels[members.cases] >= 0)
        labelled = labelled.no_earlier_than(self._label_times[labelled.cases])
        timeline = self._joins.timeline(labelled)
        moments = timeline.moments_at(askers.rows, self._decision_times[askers.cases])
        return _Known(labelled.cases, labelled.times, timeline, moments)

    def _rates(self, known: _Known, askers: JoinedPairs, half_life: float) -> Iterator[Statistic]:
        labels = self._labels[known.cases]
        weights = known.timeline.sum(np.ones(len(labels)), known.moments, half_life) + PRIOR_LABELS
        for name, label in self._rated.items():
            in_class = known.timeline.sum(labels == label, known.moments, half_life)
            prior = PRIOR_LABELS * self._base_rates[name][askers.cases]
            yield rate_name(name, half_life), logit((in_class + prior) / weights)


def rate_name(class_name: str, half_life: float) -> str:
    """Return the name of the statistic that holds a class's rate."""
    among = "" if np.isinf(half_life) else f" in the last {half_life:g} or so"
    return f'rate of "{class_name}"{among}'
