"""A node's reasons say how far its log-odds move when an input is taken away and the model is run again.

That treats the blend as a black box, so each effect is that of the very model that decided, through any number of hops.
`ablation` takes inputs away, and `reason_wording` puts each reason into words.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from nodecwr.core.arrays import GraphArrays
from nodecwr.core.types import Features, FloatArray, IntArray, Labelled
from nodecwr.data.encoding import Encoding
from nodecwr.data.graph import Graph
from nodecwr.diagnostics.ablation import Ablation
from nodecwr.diagnostics.feature_sources import Source, sources_of
from nodecwr.diagnostics.reason_wording import ReasonWording, Subjects
from nodecwr.rules.confidence_scores import log_odds

# Each source and each candidate costs a run of the model, so these trade detail for time. All were set by judgement.
MAX_SOURCES = 12  # the rest share one run
MAX_CANDIDATES = 3  # of a node's words
MAX_CLASSES_FOR_RANKING = 20
# These keep a node's reasons short.
MAX_REASONS = 3
MIN_EFFECT = 0.05  # in log-odds
MIN_SHARE_OF_EFFECT = 0.1  # that a word must carry of its source's effect, to be named

LABELS = "neighbours' labels"
OTHER_COLUMNS = "other columns"

# It takes features, the nodes to score, and labels to read in place of the true ones. It returns calibrated logits.
RunModel = Callable[[Features, IntArray, Labelled | None], FloatArray]


class Reason(NamedTuple):
    """A reason says what an input holds for a node, and how far that input moves the node's log-odds."""

    text: str
    effect: float


def join_reasons(reasons: list[Reason]) -> str:
    """Return a node's reasons as one line."""
    return "; ".join(f"{text} ({effect:+.1f})" for text, effect in reasons) or "nothing stands out"


@dataclass(frozen=True, eq=False)
class Explainer:
    """An explainer measures what each input does to a model's scores on one graph."""

    graph: Graph
    encoding: Encoding
    arrays: GraphArrays
    known_labels: Labelled | None
    """These are the labels that the model reads as inputs, if any."""
    class_names: tuple[str, ...]
    probabilities: FloatArray
    """These are every node's. They only suggest which words and columns to try."""
    rare_class: int | None
    run_model: RunModel

    def explain(
        self, nodes: IntArray, classes: IntArray, num_described: int
    ) -> tuple[list[list[Reason]], dict[str, float]]:
        """Explain the log-odds of one class for each of `nodes`.

        Returns:
            The reasons of the first `num_described` nodes, and each input's mean absolute effect on all the nodes.
        """

        def log_odds_with(x: Features, labels: Labelled | None = None) -> FloatArray:
            return log_odds(self.run_model(x, nodes, labels), classes)

        actual = log_odds_with(self.arrays.x)

        def effect_of(x: Features, labels: Labelled | None = None) -> FloatArray:
            return actual - log_odds_with(x, labels)

        sources = self._sources(np.unique(classes))
        names = [source.name for source in sources]
        columns = [effect_of(self._ablation.without_features(source.features)) for source in sources]
        if self.known_labels:
            names.append(LABELS)
            columns.append(effect_of(self.arrays.x, self._ablation.shuffled_labels(self.known_labels)))
        effects = np.column_stack(columns)  # (nodes, inputs)

        importance = pd.Series(np.abs(effects).mean(axis=0), names).sort_values(ascending=False).round(4)
        reasons = self._reasons(sources, nodes, classes, effects[:num_described], effect_of)
        return reasons, importance.to_dict()

    def _reasons(
        self,
        sources: list[Source],
        nodes: IntArray,
        classes: IntArray,
        effects: FloatArray,
        effect_of: Callable[[Features], FloatArray],
    ) -> list[list[Reason]]:
        """Word the strongest effects in each row of `effects`. A column after the sources' is that of the labels."""
        strongest = np.argsort(-np.abs(effects), axis=1, kind="stable")[:, :MAX_REASONS]
        reasons = np.full(strongest.shape, None, object)
        for column in range(effects.shape[1]):
            is_noticeable = np.abs(effects[:, [column]]) >= MIN_EFFECT
            rows, ranks = np.nonzero((strongest == column) & is_noticeable)
            if not len(rows):
                continue
            subjects = Subjects(nodes[rows], classes[rows], effects[rows, column])
            if column == len(sources):
                texts = self._wording.of_labels(subjects)
            elif not len(sources[column].items):
                texts = self._wording.of_source(sources[column], subjects)
            else:
                source = sources[column]
                items = self._decisive_items(source, nodes, classes, rows, subjects.effects, effect_of)
                describe = self._describe_other_columns if source.name == OTHER_COLUMNS else self._wording.of_items
                texts = describe(source, subjects, items)
            for row, rank, text, effect in zip(rows, ranks, texts, subjects.effects.tolist(), strict=True):
                reasons[row, rank] = Reason(text, effect)
        return [list(filter(None, node_reasons)) for node_reasons in reasons.tolist()]

    @cached_property
    def _ablation(self) -> Ablation:
        return Ablation(self.arrays, self.probabilities, self.rare_class)

    @cached_property
    def _wording(self) -> ReasonWording:
        return ReasonWording(self.graph, self.encoding, self._ablation, self.class_names)

    def _sources(self, classes: IntArray) -> list[Source]:
        """Return the sources to measure. If there are too many, those that go least with the scores become one."""
        sources = sources_of(self.encoding)
        if len(sources) <= MAX_SOURCES:
            return sources
        slopes = np.array([self._ablation.slopes(label) for label in classes[:MAX_CLASSES_FOR_RANKING]])
        explained_variance = (slopes**2 * self._ablation.variances).max(axis=0)
        sources.sort(key=lambda source: (not len(source.items), -explained_variance[source.features].max()))
        other_features = np.concatenate([source.features for source in sources[MAX_SOURCES - 1 :]])
        return [*sources[: MAX_SOURCES - 1], Source(OTHER_COLUMNS, other_features, other_features)]

    def _describe_other_columns(self, source: Source, subjects: Subjects, items: list[IntArray]) -> list[str]:
        """Describe each node by the column of its most decisive feature, or else of its likeliest one."""
        likeliest = self._candidates(source, subjects.nodes, subjects.classes, np.sign(subjects.effects))[:, 0]
        features = np.array([[*decisive, other][0] for decisive, other in zip(items, likeliest, strict=True)])
        texts = np.full(len(features), "", object)
        for column in sources_of(self.encoding):
            rows = np.flatnonzero(np.isin(features, column.features))
            if len(rows):
                described = self._wording.of_source(column, subjects.where(rows))
                texts[rows] = [f"{OTHER_COLUMNS}, such as {text}" for text in described]
        return texts.tolist()

    def _decisive_items(
        self,
        source: Source,
        nodes: IntArray,
        classes: IntArray,
        rows: IntArray,
        source_effects: FloatArray,
        effect_of: Callable[[Features], FloatArray],
    ) -> list[IntArray]:
        """Return for each of `nodes[rows]` the items that carry a fair part of the source's effect, strongest first.

        There may be none: the effect may be spread too thin, or come from the neighbours' items.
        """
        signs = np.sign(source_effects)
        candidates = self._candidates(source, nodes[rows], classes[rows], signs)
        item_effects = np.column_stack(
            [signs * effect_of(self._ablation.without_cells(nodes[rows], items))[rows] for items in candidates.T]
        )
        decisive = []
        for items, effects, source_effect in zip(candidates, item_effects, np.abs(source_effects), strict=True):
            order = np.argsort(-effects)
            is_decisive = effects[order] >= max(MIN_EFFECT, MIN_SHARE_OF_EFFECT * source_effect)
            decisive.append(items[order][is_decisive])
        return decisive

    def _candidates(self, source: Source, nodes: IntArray, classes: IntArray, signs: FloatArray) -> IntArray:
        """Return the items that, by their slopes, push each node furthest in the direction of its sign.

        The shape is (nodes, candidates). A node with too few items is padded with the source's first.
        """
        cells = csr_array(self.arrays.x[nodes][:, source.items]).tocoo()
        rows = cells.row
        features = source.items[cells.col]
        pushes = (cells.data - self._ablation.usual_values[features]) * signs[rows]
        for label in np.unique(classes):
            of_class = classes[rows] == label
            pushes[of_class] *= self._ablation.slopes(label)[features[of_class]]

        by_row_then_push = features[np.lexsort((-pushes, rows))]
        rank_in_row = np.arange(len(rows)) - rows.searchsorted(rows)
        num_candidates = min(MAX_CANDIDATES, len(source.items))
        is_candidate = rank_in_row < num_candidates
        candidates = np.full((len(nodes), num_candidates), source.items[0])
        candidates[rows[is_candidate], rank_in_row[is_candidate]] = by_row_then_push[is_candidate]
        return candidates
