"""How a fit's scores are calibrated and measured, for `fit`, sweeps and searches alike."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import nan

import numpy as np

from nodecwr.core.types import BoolArray, IntArray, Labelled, Scores
from nodecwr.metrics import probability_metrics, selective_metrics
from nodecwr.rules.rule import Decisions, Evidence, Rule, Threshold


@dataclass(frozen=True)
class Graded:
    """Decisions beside the true labels, a row for each node. With no node, every figure is NaN."""

    labels: IntArray
    decisions: Decisions
    cost: float | None
    rare: int | None = field(default=None, kw_only=True)
    """The class whose average precision counts."""

    @property
    def correct(self) -> BoolArray:
        return self.decisions.best_guess == self.labels

    def metrics(self) -> dict[str, float]:
        """`error` is that of answering every node."""
        correct = self.correct
        figures = selective_metrics(correct, self.decisions.accepted, self.decisions.score, self.cost)
        if self.decisions.probabilities is not None:
            figures |= probability_metrics(self.decisions.probabilities, self.labels, self.rare)
        return figures | {"error": float((~correct).mean()) if len(correct) else nan}


def evaluate(
    scores: Mapping[str, Scores], split: Mapping[str, Labelled], rule: Rule
) -> tuple[Threshold, dict[str, Graded]]:
    """Calibrate `rule` without test labels, and grade it on the `val` and any `test` nodes.

    `split` is a `Split.held_out`, and `scores` has the scores of each part of that `Split.scored`.
    """
    known = {part: (scores[part], split[part].labels) for part in split}
    threshold = rule.calibrate(Evidence(known["val"], known.get("calibration"), scores.get("covered")))
    graded = [part for part in ("val", "test") if part in split]
    counts = np.bincount(split["val"].labels, minlength=scores["val"].logits.shape[1])
    rare = len(counts) - 1 - int(counts[::-1].argmin()) if rule.positive is None else rule.positive
    return threshold, {
        part: Graded(split[part].labels, rule.decide(scores[part], threshold), rule.cost, rare=rare) for part in graded
    }
