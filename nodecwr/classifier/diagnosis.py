"""This module runs the diagnostics that need a fitted model: reasons, doubtful labels and the checks on sampling."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from nodecwr.classifier.predictions import listed_nodes, names_of
from nodecwr.classifier.storage import StoredModel
from nodecwr.core.arrays import GraphArrays
from nodecwr.core.types import Features, FloatArray, IntArray, Labelled, Scores
from nodecwr.data.folds import NO_FOLD
from nodecwr.data.graph import Graph
from nodecwr.data.identity import ids_of
from nodecwr.data.splits import Split
from nodecwr.diagnostics.cases import CaseReader, ListedCases
from nodecwr.diagnostics.reasons import Explainer, Reason, join_reasons
from nodecwr.diagnostics.sampling import Sample, Sampling, check_guarantee, compare_means, sample_unlabelled
from nodecwr.diagnostics.shown_columns import ShownColumns
from nodecwr.learners.scoring import KnownLabels
from nodecwr.rules.rule import Decisions, Threshold, softmax

# This many random nodes join the listed ones, to tell which columns matter. More would take longer to explain.
IMPORTANCE_SAMPLE_SIZE = 200


@dataclass(frozen=True)
class PredictionContext:
    """These are a model's decisions on a graph, with what it takes to run the model again."""

    stored: StoredModel
    graph: Graph
    arrays: GraphArrays
    known: KnownLabels
    device: str
    decisions: Decisions

    @property
    def probabilities(self) -> FloatArray:
        """The calibrated probabilities of every node."""
        assert self.decisions.probabilities is not None
        return self.decisions.probabilities

    def explain_every_node(self) -> list[str]:
        """Return the reasons for each node's decision."""
        reasons, _ = self._explain(np.arange(self.graph.num_nodes), self.graph.num_nodes)
        return list(map(join_reasons, reasons))

    def describe_listed_nodes(self, predictions: pd.DataFrame) -> tuple[pd.Series, dict[str, float], ListedCases]:
        """Return the reasons for the nodes that the report lists, each column's importance, and those nodes' cases."""
        stored = self.stored
        listed = listed_nodes(predictions)
        # Nodes of one batch take only one run of the model for each column.
        candidates = self.known.largest_batch()
        sample_size = min(IMPORTANCE_SAMPLE_SIZE, len(candidates))
        sample = np.random.default_rng(0).choice(candidates, sample_size, replace=False)
        reasons, importance = self._explain(np.append(listed, np.setdiff1d(sample, listed)), len(listed))

        columns = ShownColumns(self.graph, stored.encoding, importance)
        reader = CaseReader(self.graph, stored.encoding, self.arrays, self.probabilities, stored.rule.positive, columns)
        lines = pd.Series(list(map(join_reasons, reasons)), listed, dtype="str")
        return lines, importance, reader.read(listed, reasons)

    def check_fit_sampling(self, split: Split, scores: Scores) -> Sampling:
        """Return whether the fit's labels stand for the unlabelled nodes, and whom any guarantee covers."""
        graph = self.graph
        rule = self.stored.rule
        means = self.compare_means(np.flatnonzero((graph.y >= 0) & ~graph.extra), split.test.nodes)
        if split.in_time:
            return Sampling(warning=means.warning, covers="calibration_period")
        if not rule.needs_calibration:
            return means
        ranking = rule.ranking(scores, self.stored.threshold)
        return check_guarantee(means, graph, self.arrays.x, split.held_out["calibration"].nodes, ranking, rule)

    def compare_means(self, labelled: IntArray, tested: IntArray) -> Sampling:
        """Compare `labelled` nodes with the unlabelled ones. Those among `tested` were scored without their labels."""
        class_names = self.stored.evaluation.class_names
        unlabelled = sample_unlabelled(self.graph)
        x = self.arrays.x
        if self.stored.encoding.timing:
            # Histories grow, and the unlabelled nodes are mostly the latest, so only their own columns should agree.
            x = x[:, : self.stored.encoding.num_own_features]
        return compare_means(
            x=x,
            feature_names=self.stored.encoding.feature_names,
            y=self.graph.labels_among(class_names),
            class_names=class_names,
            labelled=labelled,
            tested=Sample(tested, self.probabilities[tested]),
            unlabelled=Sample(unlabelled, self._probabilities_scored_like(unlabelled, tested)),
            rule=self.stored.rule,
        )

    def _probabilities_scored_like(self, nodes: IntArray, tested: IntArray) -> FloatArray:
        """Score each node by one fold's model if the tested nodes were, since the folds' mean is less spread out."""
        folds = np.setdiff1d(self.known.fold_of_node[tested], [NO_FOLD]).tolist()
        if not (folds and len(nodes)):
            return self.probabilities[nodes]
        known = self.known.as_if_in_folds(nodes[self.graph.y[nodes] < 0], folds)
        return softmax(self._calibrated_logits(self.arrays, known, nodes))

    def _calibrated_logits(self, arrays: GraphArrays, known: KnownLabels, nodes: IntArray) -> FloatArray:
        scores = known.scores(self.stored.model, arrays, self.device, nodes)
        return self.stored.rule.calibrated(scores, self.stored.threshold)

    def _explain(self, nodes: IntArray, num_described: int) -> tuple[list[list[Reason]], dict[str, float]]:
        """Return the reasons for the first `num_described` nodes, and each column's importance over all of them."""
        stored = self.stored

        def run_model(x: Features, nodes: IntArray, labels: Labelled | None) -> FloatArray:
            known = replace(self.known, labels=labels or self.known.labels)
            return self._calibrated_logits(self.arrays.with_x(x), known, nodes)

        reads_labels = stored.model.reads_labels() and len(self.known.labels.nodes) > 0
        explainer = Explainer(
            self.graph,
            stored.encoding,
            self.arrays,
            self.known.labels if reads_labels else None,
            stored.evaluation.class_names,
            self.probabilities,
            stored.evaluation.rare_class,
            run_model,
        )
        if stored.rule.positive is None:
            explained_classes = self.decisions.best_guess[nodes]
        else:
            explained_classes = np.full(len(nodes), stored.rule.positive)
        return explainer.explain(nodes, explained_classes, num_described)


def find_doubtful_labels(graph: Graph, split: Split, scores: Scores, threshold: Threshold) -> pd.DataFrame:
    """Return the held-out labels that the model disagrees with, the least likely first.

    Any base rate is left out of the probabilities, since it is no fact about labelled nodes.
    """
    nodes = np.unique(np.concatenate([labelled.nodes for labelled in split.held_out.values()]))
    probabilities = softmax(scores.logits[nodes].astype(float) / threshold.temperature)
    labels = graph.y[nodes]
    best_guess = probabilities.argmax(axis=1)
    table = pd.DataFrame(
        {
            "node_id": ids_of(graph, nodes).array,
            "label": names_of(labels, graph.class_names),
            "probability": probabilities[np.arange(len(nodes)), labels],
            "best_guess": names_of(best_guess, graph.class_names),
        }
    )
    return table.set_axis(nodes)[labels != best_guess].sort_values("probability", kind="stable")
