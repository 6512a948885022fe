"""This module measures one fit under one rule, for sweeps, searches and the trainable."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from math import isnan, nan
from typing import NamedTuple

import numpy as np
import scipy  # loads scipy.special on first use

from nodecwr.core.types import IntArray, Labelled, Scores
from nodecwr.errors import InputError
from nodecwr.experiment.plugin_metrics import call_metric, metric_name
from nodecwr.metrics import METRICS, PROBABILITY_METRICS
from nodecwr.rules.protocol import (
    GROUP_METRICS,
    ONE_CLASS_METRICS,
    SET_METRICS,
    UNSEEN_CLASS_METRICS,
    LabelledDecisions,
    evaluate,
)
from nodecwr.rules.rule import Rule, Threshold

METRIC_NAMES = (
    *METRICS,
    "error",
    *PROBABILITY_METRICS,
    *ONE_CLASS_METRICS,
    *SET_METRICS,
    *GROUP_METRICS,
    *UNSEEN_CLASS_METRICS,
    "soft_coverage",
)
# Any other metric is an extra one, which only some graphs, rules or sweeps have. A report shows those that it finds.
GENERAL_METRICS = (*METRICS, "error", "ece", "brier", "macro_f1", "soft_coverage")
# More groups would narrow an interval by up to 13%, and each costs one more pass over the metrics. Set by judgement.
JACKKNIFE_GROUPS = 10


class Measurement(NamedTuple):
    """A measurement holds a rule's threshold, its metrics by column name, and its decisions by part."""

    threshold: Threshold
    metrics: dict[str, float]
    decisions: dict[str, LabelledDecisions]


def measure(
    scores: Mapping[str, Scores],
    held_out: Mapping[str, Labelled],
    rule: Rule,
    objective: str,
    plugin_metrics: Sequence[str] = (),
) -> Measurement:
    """Return the rule's threshold with the `val_` metrics, and the `test_` ones if `held_out` has those nodes.

    The soft coverage is φ, the selector's mean. A threshold meets the coverage even when φ has collapsed to 0 or 1.
    """
    threshold, evaluated = evaluate(scores, held_out, rule)
    metrics: dict[str, float] = {}
    for part, decisions in evaluated.items():
        metrics |= {f"{part}_{name}": value for name, value in decisions.metrics().items()}
        metrics |= {f"{part}_{metric_name(path)}": _plugin_value(path, decisions) for path in plugin_metrics}
        if objective == "coverage" and len(decisions.labels) and part in scores:
            metrics[f"{part}_soft_coverage"] = float(scipy.special.expit(scores[part].selection).mean())
    return Measurement(threshold, metrics, evaluated)


def val_metrics(
    scores: Mapping[str, Scores],
    held_out: Mapping[str, Labelled],
    rule: Rule,
    objective: str,
    plugin_metrics: Sequence[str] = (),
) -> dict[str, float]:
    """Return the metrics that a tuner may see, which no test or calibration node enters."""
    without_test = {part: labelled for part, labelled in held_out.items() if part != "test"}
    if "calibration" in held_out:
        # Calibration nodes may choose nothing else, so the validation nodes stand in for them.
        without_test["calibration"] = held_out["val"]
        scores = {**scores, "calibration": scores["val"]}
    metrics = measure(scores, without_test, rule, objective, plugin_metrics).metrics
    return metrics | {"val_selective_error": 1 - metrics["val_accuracy"]}


def jackknife(measurement: Measurement, test_nodes: IntArray, plugin_metrics: Sequence[str]) -> dict[str, list[float]]:
    """Return each extra test metric as it is without each group of the test nodes, with risk and coverage beside them.

    From these a report tells how much any metric owes to the luck of the test nodes, without running a user's code.
    A node is in the same group for every method and seed.
    """
    defined = [column for column, value in measurement.metrics.items() if not isnan(value)]
    test_metrics = [column.removeprefix("test_") for column in defined if column.startswith("test_")]
    extra_metrics = [name for name in test_metrics if name not in GENERAL_METRICS]
    if not extra_metrics:
        return {}
    test = measurement.decisions["test"]
    draws = np.random.default_rng(0).random(test_nodes.max() + 1)
    group_of_node = (JACKKNIFE_GROUPS * draws[test_nodes]).astype(int)
    by_group = []
    for group in range(JACKKNIFE_GROUPS):
        kept = group_of_node != group
        without_group = replace(test, labels=test.labels[kept], decisions=test.decisions[kept])
        metrics = without_group.metrics()
        for path in plugin_metrics:
            with suppress(InputError):  # it worked on all the nodes, so here it is merely undefined
                metrics[metric_name(path)] = _plugin_value(path, without_group)
        by_group.append(metrics)
    return {name: [metrics.get(name, nan) for metrics in by_group] for name in [*extra_metrics, "risk", "coverage"]}


def _plugin_value(path: str, labelled: LabelledDecisions) -> float:
    decisions = labelled.decisions
    assert decisions.probabilities is not None, "a rule's decisions come with probabilities"
    return call_metric(path, decisions.probabilities, labelled.labels, decisions.accepted)
