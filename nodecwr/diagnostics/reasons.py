"""Why nodes score as they do: how far their log-odds move when an input is taken away and the model is run again.

That treats the blend as a black box, so each effect is that of the very model that decided, through any number of hops.
A column is taken away from every node at once. What replaces it must look usual, also once it is averaged over
neighbours: so a measurement gets its mean, and a category, text or label that of a random ordinary node.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from nodecwr.core.arrays import GraphArrays
from nodecwr.core.types import BoolArray, Features, FloatArray, IntArray, Labelled
from nodecwr.data.encoders import dense, sampled
from nodecwr.data.encoding import Encoding
from nodecwr.data.graph import Graph
from nodecwr.diagnostics.feature_sources import EDGE_COUNT, Source, sources_of
from nodecwr.rules.sureness import log_odds

MOST_SOURCES = 12  # each takes a run of the model; the rest share one
CANDIDATES = 3  # of a node's words, each taking a run
MOST_REASONS = 3
SLIGHT = 0.05  # log-odds
FAIR_PART = 0.1
UNUSUAL = 1.5  # standard deviations
SHRINK = 10  # nodes' worth of doubt about a word's slope
TIED = 0.25  # a feature with this share of the nodes at its median is no measurement
RARE = 0.25  # the nodes of a smaller class are not ordinary
LONGEST_VALUE = 40
LABELS, OTHERS = "neighbours' labels", "other columns"

Run = Callable[[Features, IntArray, Labelled | None], FloatArray]  # features, nodes, other labels -> calibrated logits


@dataclass(frozen=True, eq=False)
class Explainer:
    """`chances` are every node's probabilities. They only suggest which words and columns to try."""

    graph: Graph
    encoding: Encoding
    arrays: GraphArrays
    known: Labelled | None
    class_names: tuple[str, ...]
    chances: FloatArray
    rare: int | None
    run: Run

    def explain(self, nodes: IntArray, classes: IntArray, described: int) -> tuple[list[str], dict[str, float]]:
        """Reasons for the odds of `classes` at the first `described` nodes, and each source's mean effect on all."""
        x, sources = self.arrays.x, self._sources(np.unique(classes))

        def odds(x: Features, labels: Labelled | None = None) -> FloatArray:
            return log_odds(self.run(x, nodes, labels), classes)

        base = odds(x)
        effects = {one.name: base - odds(self._without(one.features)) for one in sources}
        if self.known:
            nodes_known, labels = self.known.nodes, self.known.labels
            effects[LABELS] = base - odds(x, Labelled(nodes_known, labels[self._ordinary(labels)]))
        table = np.column_stack(list(effects.values()))
        importance = pd.Series(np.abs(table).mean(axis=0), list(effects)).sort_values(ascending=False).round(4)

        listed, table = nodes[:described], table[:described]
        strongest = np.argsort(-np.abs(table), axis=1, kind="stable")[:, :MOST_REASONS]
        reasons = np.full(strongest.shape, "", object)
        for place, source in enumerate([*sources, None][: len(effects)]):
            rows, turns = np.nonzero((strongest == place) & (np.abs(table[:, [place]]) >= SLIGHT))
            if not len(rows):
                continue
            if source is None:
                texts = self._neighbours(listed[rows], classes[rows], table[rows, place])
            elif len(source.items):
                signs = np.sign(table[rows, place])
                tried = self._candidates(source, listed[rows], classes[rows], signs)
                moved = [signs * (base - odds(self._without_own(listed[rows], own)))[rows] for own in tried.T]
                texts = self._items(source, tried, np.column_stack(moved), np.abs(table[rows, place]))
            else:
                texts = self._facts(source, listed[rows])
            reasons[rows, turns] = [f"{text} ({by:+.1f})" for text, by in zip(texts, table[rows, place], strict=True)]
        return ["; ".join(filter(None, own)) or "nothing stands out" for own in reasons], importance.to_dict()

    @cached_property
    def _sample(self) -> tuple[Features, FloatArray]:
        rows = sampled(np.arange(self.graph.num_nodes))
        return self.arrays.x[rows], self.chances[rows]

    @cached_property
    def _kinds(self) -> tuple[BoolArray, FloatArray]:
        """Which features are measurements, and each one's usual value: their mean, and the others' median."""
        x = self._sample[0]
        measured, usual = np.zeros(x.shape[1], bool), np.zeros(x.shape[1], np.float32)
        values = dense(x[:, filled := np.flatnonzero(2 * (x != 0).sum(axis=0) >= x.shape[0])])
        medians = np.quantile(values, 0.5, axis=0, method="lower")
        measured[filled] = (values == medians).mean(axis=0) < TIED
        usual[filled] = np.where(measured[filled], values.mean(axis=0, dtype=float), medians)
        return measured, usual

    @property
    def _usual(self) -> FloatArray:
        return self._kinds[1]

    @cached_property
    def _donors(self) -> IntArray:
        """For each row, an ordinary node. The rows of shared keys, after the nodes', keep their own."""
        drawn = self._ordinary(self.chances.argmax(axis=1))
        return np.append(drawn, np.arange(len(drawn), self.arrays.num_nodes))

    def _ordinary(self, classes: IntArray) -> IntArray:
        """For each place in `classes`, a random one that holds no rare class."""
        ordinary = classes != self.rare
        pool = np.flatnonzero(ordinary | (ordinary.mean() < 1 - RARE))
        return np.random.default_rng(0).permutation(np.resize(pool, len(classes)))

    @cached_property
    def _variances(self) -> FloatArray:
        x = self._sample[0]
        return np.maximum((x * x).mean(axis=0, dtype=float) - x.mean(axis=0, dtype=float) ** 2, 1e-12)

    @cached_property
    def _names(self) -> list[str]:
        return self.encoding.feature_names

    def _slopes(self, label: int) -> FloatArray:
        """Of a class's log-odds on each feature alone, shrunk where few nodes have the feature."""
        x, chances = self._sample
        p = chances[:, label].clip(1e-6, 1 - 1e-6)
        odds, counts = np.log(p / (1 - p)), (x != 0).sum(axis=0)
        return (odds - odds.mean()) @ x / len(p) / self._variances * counts / (counts + SHRINK)

    def _sources(self, classes: IntArray) -> list[Source]:
        sources = sources_of(self.encoding)
        if len(sources) <= MOST_SOURCES:
            return sources
        explained = np.max([self._slopes(label) ** 2 * self._variances for label in classes[:20]], axis=0)
        sources.sort(key=lambda one: (not len(one.items), -explained[one.features].max()))
        rest = np.concatenate([one.features for one in sources[MOST_SOURCES - 1 :]])
        return [*sources[: MOST_SOURCES - 1], Source(OTHERS, rest, rest)]

    def _without(self, features: IntArray) -> Features:
        x, count, (measured, usual) = self.arrays.x, self.graph.num_nodes, self._kinds
        level, swapped = features[measured[features]], features[~measured[features]]
        if isinstance(x, np.ndarray):
            other = x.copy()
            other[:count, level], other[:, swapped] = usual[level], x[self._donors[:, None], swapped]
            return other
        means = _cells(np.tile(usual[level], count), np.arange(count).repeat(len(level)), np.tile(level, count), x)
        return _only(x, np.delete(np.arange(x.shape[1]), features)) + _only(x, swapped)[self._donors] + means

    def _without_own(self, nodes: IntArray, features: IntArray) -> Features:
        x, usual = self.arrays.x, self._usual[features]
        if isinstance(x, np.ndarray):
            x = x.copy()
            x[nodes, features] = usual
            return x
        return x + _cells(usual - x[nodes, features], nodes, features, x)

    def _candidates(self, source: Source, nodes: IntArray, classes: IntArray, signs: FloatArray) -> IntArray:
        """(nodes, tries): the items that, by their slopes, do most to push each node the way that the source does."""
        cells = csr_array(self.arrays.x[nodes][:, source.items]).tocoo()
        rows, features = cells.row, source.items[cells.col]
        pushes = (cells.data - self._usual[features]) * signs[rows]
        for label in np.unique(classes):
            own = classes[rows] == label
            pushes[own] *= self._slopes(label)[features[own]]
        order = np.lexsort((-pushes, rows))
        places = np.arange(len(rows)) - rows.searchsorted(rows)
        tried = np.full((len(nodes), min(CANDIDATES, len(source.items))), source.items[0])  # any, for a node with few
        kept = places < tried.shape[1]
        tried[rows[kept], places[kept]] = features[order][kept]
        return tried

    def _items(self, source: Source, tried: IntArray, moved: FloatArray, effects: FloatArray) -> Iterator[str]:
        """Those that carry a fair part of their source's effect. It may be spread too thin, or be the neighbours'."""
        prefix = f"{source.name}: "
        for features, own, effect in zip(tried, moved, effects, strict=True):
            kept = (features[at] for at in np.argsort(-own) if own[at] >= max(SLIGHT, FAIR_PART * effect))
            names = [self._names[feature] for feature in dict.fromkeys(kept)]
            yield ", ".join(names[:1] + [name.removeprefix(prefix) for name in names[1:]]) or source.name

    def _facts(self, source: Source, nodes: IntArray) -> Iterator[str]:
        """The column's value, or else its most unusual summary. Only the effect is measured; these are for context."""
        graph, features, x = self.graph, source.features, self.arrays.x
        if source.name == EDGE_COUNT:
            return (f"{EDGE_COUNT} = {count:,}" for count in np.diff(self.arrays.neighbours.indptr)[nodes])
        column = graph.column(source.name)
        if isinstance(column, np.ndarray) and column.ndim == 1:
            own, near = x[nodes][:, features[:1]], self.arrays.mean[nodes] @ x[:, features[:1]]
            own, near = (dense(part)[:, 0] - self._usual[features[0]] for part in (own, near))
            notes = np.where(np.abs(near) > np.abs(own).clip(0.5), np.where(near > 0, "high", "low"), "")
            values = _numbers(column[nodes], graph.schema and graph.schema.columns.get(source.name))
            return (
                f"{source.name} = {value}" + f", {note} among neighbours" * bool(note)
                for value, note in zip(values, notes, strict=True)
            )
        if isinstance(column, pd.Categorical):
            return (f"{source.name} = {value[:LONGEST_VALUE] or 'blank'}" for value in column[nodes])
        if column is not None or source.name in graph.keys:
            return iter([source.name] * len(nodes))
        deviations = (dense(x[nodes][:, features]) - self._usual[features]) / np.sqrt(self._variances[features])
        return (
            f"{self._names[features[at]]} is {'high' if own[at] > 0 else 'low'}"
            if abs(own[at]) >= UNUSUAL
            else source.name
            for own, at in zip(deviations, np.abs(deviations).argmax(axis=1), strict=True)
        )

    def _neighbours(self, nodes: IntArray, classes: IntArray, effects: FloatArray) -> Iterator[str]:
        """Nodes that share a key are neighbours too, through its row."""
        assert self.known
        links, count = self.arrays.neighbours, self.graph.num_nodes
        cells = np.ones(len(self.known.nodes), np.float32), (self.known.nodes, self.known.labels)
        labels = csr_array(cells, (self.arrays.num_nodes, len(self.class_names)))
        keys = links[nodes][:, count:]
        near = links[nodes] @ labels + keys @ (links[count:] @ labels) - labels[nodes] * keys.sum(axis=1)[:, None]
        totals, alike = near.sum(axis=1), near.tocsr()[np.arange(len(nodes)), classes]
        for total, same, label, effect in zip(totals, alike, classes, effects, strict=True):
            counted = f'neighbours: {same:,.0f} of {total:,.0f} labelled are "{self.class_names[label]}"'
            # If the nearest labels all point the other way, they are hardly the reason.
            yield counted if (same if effect > 0 else total - same) else "neighbours: labels further away"


def _numbers(values: FloatArray, kind: object) -> list[str]:
    if getattr(kind, "is_date", False):
        return [
            text.replace("NaT", "blank") for text in values.astype("datetime64[s]").astype("datetime64[D]").astype(str)
        ]
    return [
        "blank" if np.isnan(value) else f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}" for value in values
    ]


def _only(x: csr_array, columns: IntArray) -> csr_array:
    kept = csr_array((x.data * np.isin(x.indices, columns), x.indices.copy(), x.indptr.copy()), x.shape)
    kept.eliminate_zeros()
    return kept


def _cells(values: FloatArray, rows: IntArray, columns: IntArray, like: csr_array) -> csr_array:
    return csr_array((values, (rows.astype(like.indices.dtype), columns.astype(like.indices.dtype))), like.shape)
