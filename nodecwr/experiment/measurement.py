"""This module measures one fit under one rule, for sweeps, searches and the trainable."""

from collections.abc import Mapping

import scipy  # loads scipy.special on first use

from nodecwr.core.types import Labelled, Scores
from nodecwr.metrics import METRICS, PROBABILITY_METRICS
from nodecwr.rules.protocol import ONE_CLASS_METRICS, evaluate
from nodecwr.rules.rule import Rule, Threshold

METRIC_NAMES = (*METRICS, "error", *PROBABILITY_METRICS, *ONE_CLASS_METRICS, "soft_coverage")


def measure(
    scores: Mapping[str, Scores], held_out: Mapping[str, Labelled], rule: Rule, objective: str
) -> tuple[Threshold, dict[str, float]]:
    """Return the rule's threshold with the `val_` metrics, and the `test_` ones if `held_out` has those nodes.

    The soft coverage is φ, the selector's mean. A threshold meets the coverage even when φ has collapsed to 0 or 1.
    """
    threshold, evaluated = evaluate(scores, held_out, rule)
    metrics: dict[str, float] = {}
    for part, decisions in evaluated.items():
        metrics |= {f"{part}_{name}": value for name, value in decisions.metrics().items()}
        if objective == "coverage" and len(decisions.labels) and part in scores:
            metrics[f"{part}_soft_coverage"] = float(scipy.special.expit(scores[part].selection).mean())
    return threshold, metrics


def val_metrics(
    scores: Mapping[str, Scores], held_out: Mapping[str, Labelled], rule: Rule, objective: str
) -> dict[str, float]:
    """Return the metrics that a tuner may see, which no test node enters."""
    without_test = {part: labelled for part, labelled in held_out.items() if part != "test"}
    _, metrics = measure(scores, without_test, rule, objective)
    return metrics | {"val_selective_error": 1 - metrics["val_accuracy"]}
