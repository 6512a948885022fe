"""What a reviewer gets beside the decisions: reasons, doubtful labels, and whether the labels are a fair sample."""

from copy import copy
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from nodecwr.classifier.predictions import listed, named
from nodecwr.classifier.scoring import TURNS, Inputs
from nodecwr.classifier.storage import StoredModel
from nodecwr.core.arrays import GraphArrays
from nodecwr.core.types import Features, FloatArray, IntArray, Labelled, Scores
from nodecwr.data.graph import Graph
from nodecwr.data.splits import Split
from nodecwr.diagnostics.reasons import Explainer
from nodecwr.diagnostics.sampling import Sampling, check_sampling
from nodecwr.rules.rule import Decisions, Threshold, probabilities

SAMPLE = 200  # random nodes that join the listed ones, to tell which columns matter


@dataclass(frozen=True)
class Decided:
    """A model's decisions on a graph, with what it takes to run it again."""

    stored: StoredModel
    graph: Graph
    arrays: GraphArrays
    inputs: Inputs
    device: str
    decisions: Decisions

    def reasons(self) -> list[str]:
        """For every node."""
        return self._explain(np.arange(self.graph.num_nodes), self.graph.num_nodes)[0]

    def for_the_report(self, predictions: pd.DataFrame) -> tuple[pd.Series, dict[str, float]]:
        """The listed nodes' reasons, and each column's importance."""
        nodes = np.concatenate([own.index for own in listed(predictions, self.stored.evaluation.positive)])
        turns = self.inputs.turns  # the nodes of one turn are scored in one run
        alike = np.flatnonzero(turns == np.bincount(turns + 1).argmax() - 1)
        sample = np.random.default_rng(0).choice(alike, min(SAMPLE, len(alike)), replace=False)
        reasons, importance = self._explain(np.append(nodes, np.setdiff1d(sample, nodes)), len(nodes))
        return pd.Series(reasons, nodes, dtype="str"), importance

    def sampling(self, drawn: IntArray, tested: IntArray) -> Sampling:
        """Whether the labelled nodes `drawn` stand for the unlabelled ones. Of those, `tested` were scored blindly."""
        stored, chances, graph = self.stored, self.decisions.probabilities, copy(self.graph)
        assert chances is not None
        graph.class_names = stored.evaluation.class_names
        graph.y = self.graph.labels_among(graph.class_names)

        def chances_of(nodes: IntArray) -> FloatArray:
            """By one fold's model each, as the tested nodes were: the mean of all the folds is less spread out."""
            turns, unlabelled = self.inputs.turns.copy(), nodes[self.graph.y[nodes] < 0]
            if (like := np.unique(turns[tested] // TURNS * TURNS)).max(initial=-1) < 0:
                return chances[nodes]
            turns[unlabelled] = np.resize(like.clip(-1), len(unlabelled))
            scores = replace(self.inputs, turns=turns).scores(stored.model, self.arrays, self.device, nodes)
            return probabilities(stored.rule.calibrated(scores, stored.threshold))

        x, names = self.arrays.x, stored.encoding.feature_names
        return check_sampling(graph, x, names, drawn, (chances[tested], graph.y[tested]), chances_of, stored.rule)

    def _explain(self, nodes: IntArray, described: int) -> tuple[list[str], dict[str, float]]:
        stored, inputs, rule = self.stored, self.inputs, self.stored.rule

        def run(x: Features, nodes: IntArray, labels: Labelled | None) -> FloatArray:
            own = replace(inputs, known=labels or inputs.known)
            return rule.calibrated(
                own.scores(stored.model, self.arrays.with_x(x), self.device, nodes), stored.threshold
            )

        known = inputs.known if stored.model.reads_labels() and len(inputs.known.nodes) else None
        chances, names = self.decisions.probabilities, stored.evaluation.class_names
        assert chances is not None
        classes = self.decisions.best_guess[nodes] if rule.positive is None else np.full(len(nodes), rule.positive)
        explainer = Explainer(
            self.graph, stored.encoding, self.arrays, known, names, chances, stored.evaluation.rare, run
        )
        return explainer.explain(nodes, classes, described)


def doubtful_labels(graph: Graph, split: Split, scores: Scores, threshold: Threshold) -> pd.DataFrame:
    """Of the labels that their own scores never saw. A base rate is left out: it is no fact about labelled nodes."""
    nodes = np.unique(np.concatenate([own.nodes for own in split.held_out.values()]))
    chances = probabilities(scores.logits[nodes].astype(float) / threshold.temperature)
    labels, guesses = graph.y[nodes], chances.argmax(axis=1)
    table = pd.DataFrame(
        {
            "node_id": pd.Series(graph.node_ids).iloc[nodes].array,
            "label": named(labels, graph.class_names),
            "probability": chances[np.arange(len(nodes)), labels],
            "best_guess": named(guesses, graph.class_names),
        }
    )
    return table.set_axis(nodes)[labels != guesses].sort_values("probability", kind="stable")
