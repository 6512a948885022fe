"""This module calibrates a rule on a fit's scores and measures it, for `fit`, sweeps and searches alike."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import nan

import numpy as np

from nodecwr.core.types import BoolArray, IntArray, Labelled, Scores
from nodecwr.metrics import probability_metrics, selective_metrics
from nodecwr.rules.rule import Decisions, Evidence, Rule, Threshold

# Any other part of a split's held-out nodes is a fold that serves as a test.
ORDINARY_PARTS = ("val", "calibration", "test")
ONE_CLASS_METRICS = ("recall", "precision")


@dataclass(frozen=True, kw_only=True)
class LabelledDecisions:
    """These are a rule's decisions beside the true labels, with a row for each node."""

    labels: IntArray
    decisions: Decisions
    rule: Rule
    rare_class: int | None = None
    """The class whose average precision counts."""

    @property
    def cost(self) -> float | None:
        """The price of a rejection, if the rule has one."""
        return self.rule.cost

    @property
    def correct(self) -> BoolArray:
        """Whether each node's best guess is right, be it answered or not."""
        return self.decisions.best_guess == self.labels

    @property
    def flagged(self) -> BoolArray:
        """Whether each node is answered with the positive class."""
        return self.decisions.accepted & (self.decisions.best_guess == self.rule.positive)

    @property
    def positives_kept(self) -> BoolArray:
        """For each true positive, whether it is flagged or left for review. The mean of this is the recall."""
        kept = self.correct | ~self.decisions.accepted
        return kept[self.labels == self.rule.positive]

    def metrics(self) -> dict[str, float]:
        """Return the metrics by name, each NaN if it has no node. `error` is that of answering every node."""
        decisions = self.decisions
        metrics = selective_metrics(self.correct, decisions.accepted, decisions.score, self.cost)
        if decisions.probabilities is not None:
            metrics |= probability_metrics(decisions.probabilities, self.labels, self.rare_class)
        metrics["error"] = _mean(~self.correct)
        if self.rule.positive is not None:
            metrics["recall"] = _mean(self.positives_kept)
            metrics["precision"] = _mean(self.correct[self.flagged])
            costs = self.rule.costs(decisions, self.labels)
            metrics["risk"] = nan if costs is None else _mean(costs)
        return metrics


def evaluate(
    scores: Mapping[str, Scores], held_out: Mapping[str, Labelled], rule: Rule
) -> tuple[Threshold, dict[str, LabelledDecisions]]:
    """Calibrate `rule` without test labels, and return its threshold and its decisions on `val` and any `test`.

    `held_out` is a `Split.held_out`, and `scores` is what the pipeline returned for that split.
    """
    val = held_out["val"]
    calibration = None
    if "calibration" in held_out:
        calibration = (scores["calibration"], held_out["calibration"].labels)
    evidence = Evidence((scores["val"], val.labels), calibration, scores.get("covered"), scores.get("pool"))
    threshold = rule.calibrate(evidence)

    decisions = {"val": rule.decide(scores["val"], threshold)}
    if "test" in held_out and "test" in scores:
        decisions["test"] = rule.decide(scores["test"], threshold)
    elif "test" in held_out:
        decisions["test"] = _decide_test_folds(scores, held_out, rule, evidence)

    rare_class = rule.positive
    if rare_class is None:
        rare_class = _rarest_class(val.labels, scores["val"].logits.shape[1])
    return threshold, {
        part: LabelledDecisions(labels=held_out[part].labels, decisions=decided, rule=rule, rare_class=rare_class)
        for part, decided in decisions.items()
    }


def _decide_test_folds(
    scores: Mapping[str, Scores], held_out: Mapping[str, Labelled], rule: Rule, evidence: Evidence
) -> Decisions:
    """Decide on each test fold under a blend and a threshold that only the other folds chose.

    The scores under a fold's name are those of all the validation nodes, in the blend that the other folds chose.
    """
    val = held_out["val"]
    folds = [part for part in held_out if part not in ORDINARY_PARTS]
    fold_decisions = []
    for fold in folds:
        in_fold = np.isin(val.nodes, held_out[fold].nodes)
        other_folds = (scores[fold][~in_fold], val.labels[~in_fold])
        threshold = rule.calibrate(evidence._replace(val=other_folds))
        fold_decisions.append(rule.decide(scores[fold][in_fold], threshold))

    # A stored fit may list its folds in another order than its test nodes.
    nodes = np.concatenate([held_out[fold].nodes for fold in folds])
    by_node = nodes.argsort()
    rows = by_node[np.searchsorted(nodes, held_out["test"].nodes, sorter=by_node)]
    return Decisions.concatenate(fold_decisions)[rows]


def _rarest_class(labels: IntArray, num_classes: int) -> int:
    """Return the class with the fewest labels. Of several, it is the last, as 1 is the usual positive of 0 and 1."""
    counts = np.bincount(labels, minlength=num_classes)
    return int(np.flatnonzero(counts == counts.min())[-1])


def _mean(values: np.ndarray) -> float:
    return float(values.mean()) if len(values) else nan
