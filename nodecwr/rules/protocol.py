"""This module calibrates a rule on a fit's scores and measures it, for `fit`, sweeps and searches alike."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import nan

import numpy as np

from nodecwr.core.types import BoolArray, FloatArray, IntArray, Labelled, Scores, has_output
from nodecwr.metrics import probability_metrics, roc_auc, selective_metrics
from nodecwr.rules.rule import Decisions, Evidence, Rule, Threshold

# Any other part of a split's held-out nodes is a fold that serves as a test.
ORDINARY_PARTS = ("val", "calibration", "test")
ONE_CLASS_METRICS = ("recall", "precision")
SET_METRICS = ("set_coverage", "set_size")
GROUP_METRICS = ("worst_group_coverage", "worst_group_error", "worst_group_recall")
UNSEEN_CLASS_METRICS = ("ood_auroc", "ood_fpr95")


@dataclass(frozen=True, kw_only=True)
class LabelledDecisions:
    """These are a rule's decisions beside the true labels, with a row for each node."""

    labels: IntArray
    decisions: Decisions
    rule: Rule
    rare_class: int | None = None
    """The class whose average precision counts."""
    absent_classes: tuple[int, ...] = ()
    """The classes that the model has no output for."""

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

    @property
    def set_holds_label(self) -> BoolArray:
        """Whether each node's prediction set holds its true class."""
        assert self.decisions.sets is not None
        return self.decisions.sets[np.arange(len(self.labels)), self.labels]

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
        if decisions.sets is not None:
            metrics["set_coverage"] = _mean(self.set_holds_label)
            metrics["set_size"] = _mean(decisions.sets.sum(axis=1))
        if decisions.groups is not None:
            metrics |= self._worst_group_metrics(decisions.groups)
        if self.absent_classes:
            metrics |= _unseen_class_metrics(decisions.score, np.isin(self.labels, self.absent_classes))
        return metrics

    def _worst_group_metrics(self, groups: IntArray) -> dict[str, float]:
        accepted = self.decisions.accepted
        metrics = {
            "worst_group_coverage": _lowest_mean(accepted, groups),
            "worst_group_error": 1 - _lowest_mean(self.correct[accepted], groups[accepted]),
        }
        if self.rule.positive is not None:
            metrics["worst_group_recall"] = _lowest_mean(self.positives_kept, groups[self.labels == self.rule.positive])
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
    elif "test" in held_out:  # the test nodes are in folds, and were scored under the folds' names
        decisions["test"] = _decide_test_folds(scores, held_out, rule, evidence, threshold)

    rare_class = rule.positive
    if rare_class is None:
        rare_class = _rarest_class(val.labels, scores["val"].logits.shape[1])
    absent_classes = tuple(np.flatnonzero(~has_output(scores["val"].logits)).tolist())
    evaluated = {}
    for part, decided in decisions.items():
        evaluated[part] = LabelledDecisions(
            labels=held_out[part].labels,
            decisions=decided,
            rule=rule,
            rare_class=rare_class,
            absent_classes=absent_classes,
        )
    return threshold, evaluated


def _decide_test_folds(
    scores: Mapping[str, Scores], held_out: Mapping[str, Labelled], rule: Rule, evidence: Evidence, of_model: Threshold
) -> Decisions:
    """Decide on each test fold under a blend and a threshold that only the other folds chose.

    A guarantee's cuts are the calibration nodes' choice, so the folds keep those of the model.
    The scores under a fold's name are those of all the validation nodes, in the blend that the other folds chose.
    If the folds run forwards they end with that fold's nodes, so that only earlier folds choose.
    """
    folds = [part for part in held_out if part not in ORDINARY_PARTS]
    fold_decisions = []
    for fold in folds:
        val = held_out["val"][: len(scores[fold].logits)]
        in_fold = np.isin(val.nodes, held_out[fold].nodes)
        other_folds = (scores[fold][~in_fold], val.labels[~in_fold])
        threshold = rule.calibrate_for_fold(evidence._replace(val=other_folds), of_model)
        fold_decisions.append(rule.decide(scores[fold][in_fold], threshold))

    # A stored fit may list its folds in another order than its test nodes.
    nodes = np.concatenate([held_out[fold].nodes for fold in folds])
    by_node = nodes.argsort()
    rows = by_node[np.searchsorted(nodes, held_out["test"].nodes, sorter=by_node)]
    return Decisions.concatenate(fold_decisions)[rows]


def _unseen_class_metrics(score: FloatArray, is_unseen: BoolArray) -> dict[str, float]:
    """Return how well low scores find the nodes of unseen classes.

    `ood_auroc` is the probability that a node of a seen class scores above one of an unseen class. `ood_fpr95` is the
    share of the unseen ones that are still answered at the highest cut which answers 95% of the seen ones.
    """
    seen = np.sort(score[~is_unseen])
    unseen = score[is_unseen]
    if not (len(seen) and len(unseen)):
        return dict.fromkeys(UNSEEN_CLASS_METRICS, nan)
    cut = seen[len(seen) // 20]
    return {"ood_auroc": roc_auc(score, ~is_unseen), "ood_fpr95": _mean(unseen >= cut)}


def _rarest_class(labels: IntArray, num_classes: int) -> int:
    """Return the class with the fewest labels. Of several, it is the last, as 1 is the usual positive of 0 and 1."""
    counts = np.bincount(labels, minlength=num_classes)
    return int(np.flatnonzero(counts == counts.min())[-1])


def _lowest_mean(values: BoolArray, groups: IntArray) -> float:
    """Return the lowest of the groups' means of `values`."""
    sizes = np.bincount(groups)
    means = np.bincount(groups, values)[sizes > 0] / sizes[sizes > 0]
    return float(means.min()) if len(means) else nan


def _mean(values: np.ndarray) -> float:
    return float(values.mean()) if len(values) else nan
