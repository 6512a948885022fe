"""The figures that sweeps, searches and the trainable give for one fit under one rule."""

from collections.abc import Mapping

import scipy  # loads scipy.special on first use

from nodecwr.core.types import Labelled, Scores
from nodecwr.metrics import METRICS, PROBABILITY_METRICS
from nodecwr.rules.protocol import evaluate
from nodecwr.rules.rule import Rule, Threshold

FIGURES = (*METRICS, "error", *PROBABILITY_METRICS, "soft_coverage")


def measure(
    scores: Mapping[str, Scores], held_out: Mapping[str, Labelled], rule: Rule, objective: str
) -> tuple[Threshold, dict[str, float]]:
    """The `val_` figures, and the `test_` ones if `held_out` has those nodes.

    The soft coverage is φ, the selector's mean. A threshold meets the coverage even when φ has collapsed to 0 or 1.
    """
    threshold, graded = evaluate(scores, held_out, rule)
    figures: dict[str, float] = {}
    for part, own in graded.items():
        figures |= {f"{part}_{name}": value for name, value in own.metrics().items() if name in FIGURES}
        if objective == "coverage" and len(own.labels):
            figures[f"{part}_soft_coverage"] = float(scipy.special.expit(scores[part].selection).mean())
    return threshold, figures


def val_figures(
    scores: Mapping[str, Scores], held_out: Mapping[str, Labelled], rule: Rule, objective: str
) -> dict[str, float]:
    """All that a tuner may see."""
    figures = measure(scores, {part: own for part, own in held_out.items() if part != "test"}, rule, objective)[1]
    return figures | {"val_selective_error": 1 - figures["val_accuracy"]}
