"""This module turns keys, their values and metrics into the text that reports show."""

from collections.abc import Iterable, Mapping
from math import isnan
from typing import Any

from nodecwr.flat_keys import (
    PUBLISHED_SPLIT,
    RULE_COST,
    RULE_COVERAGE,
    RULE_DELTA,
    RULE_RISK,
    SYMBOLS,
    TRAINED_COST,
    TRAINED_COVERAGE,
)

UNDEFINED = "–"
ANSWER_ALL = "Answer all"
REJECT_ALL = "Reject all"
ANSWER_ALL_MEANS = "Answer all is the model with the lowest validation error, rejecting no node."

# A difference below this is taken for floating-point error. It is far below one node in any test set.
ROUNDING_ERROR = 1e-12

KEY_NAMES = SYMBOLS | {
    RULE_COST: "d",
    RULE_COVERAGE: "c",
    RULE_RISK: "risk target",
    RULE_DELTA: "δ",
    "rule.miss_cost": "miss cost",
    "rule.recall": "recall target",
    "rule.precision": "precision target",
    "rule.positive": "positive class",
    "rule.reviews": "reviews",
    "rule.by": "groups",
    "rule.alpha": "alpha",
    "rule.set_score": "set score",
    TRAINED_COST: "trained d",
    TRAINED_COVERAGE: "trained c",
    "labels_per_class": "labels per class",
    "weight_decay": "weight decay",
    "unseen_classes": "unseen classes",
    PUBLISHED_SPLIT: "published split",
}
AXIS_NAMES = {
    RULE_COST: "Cost of rejection d",
    "noise": "Share of training labels flipped",
    "labels_per_class": "Labels per class",
    "smoothing": "Label smoothing ε",
}
METRIC_NAMES = {
    "accuracy": "Accuracy (%)",
    "coverage": "Coverage (%)",
    "risk": "0-d-1 risk",
    "aurc": "AURC",
    "augrc": "AUGRC",
    "ap": "AP",
    "roc_auc": "ROC-AUC",
    "recall": "Recall (%)",
    "precision": "Precision (%)",
    "set_coverage": "Set coverage (%)",
    "set_size": "Set size",
    "worst_group_coverage": "Worst group's coverage (%)",
    "worst_group_error": "Worst group's error (%)",
    "worst_group_recall": "Worst group's recall (%)",
    "ood_auroc": "OOD AUROC",
    "ood_fpr95": "OOD FPR95",
}
VALUE_NAMES = {
    "objective": {"cost": "NodeCwR-Cost", "coverage": "NodeCwR-Cov", "plain": "Plain"},
    "backbone": {name: name.upper() for name in ("gat", "gcn", "sgc", "appnp", "sage", "mlp")},
    "loss": {name: name.upper() for name in ("ce", "mse", "mae", "gce")},
    "rule.set_score": {name: name.upper() for name in ("lac", "aps", "daps")},
}
PERCENT_METRICS = tuple(metric for metric, name in METRIC_NAMES.items() if name.endswith("(%)"))
# The values of these keys are understood without the key: "GAT", not "backbone = GAT".
SELF_EXPLAINING_KEYS = {"data", "method", "objective", "backbone", "loss", "variant", "sweep", "rule.set_score"}


def key_name(key: str) -> str:
    """Return a key's short name, such as "d" for `rule.cost`."""
    return KEY_NAMES.get(key, key)


def axis_name(key: str) -> str:
    """Return the label of a chart's axis that runs along a key."""
    return AXIS_NAMES.get(key, key_name(key))


def value_name(key: str, value: Any) -> str:
    """Return a key's value as a report shows it, or an empty string for None."""
    if value is None:
        return ""
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() else f"{value:.4g}"
    return VALUE_NAMES.get(key, {}).get(value, str(value))


def describe_keys(values: Mapping[str, Any], keys: Iterable[str], separator: str = ", ") -> str:
    """Return a phrase such as "NodeCwR-Cost, chow rule, ε = 0.5" for those of `keys` that have a value."""
    return separator.join(_describe_key(key, values[key]) for key in keys if key in values)


def _describe_key(key: str, value: Any) -> str:
    if key == "rule":
        return f"{value} rule"
    if key in SELF_EXPLAINING_KEYS:
        return value_name(key, value)
    return f"{key_name(key)} = {value_name(key, value)}"


def metric_heading(metric: str) -> str:
    """Return the heading of a metric's column, with its unit. A user's metric keeps the name of its function."""
    return METRIC_NAMES.get(metric, metric)


def metric_phrase(metric: str) -> str:
    """Return a metric's name without its unit."""
    return metric_heading(metric).removesuffix(" (%)")


def format_metric(metric: str, value: float, signed: bool = False) -> str:
    """Return a metric's value in the unit that `METRIC_NAMES` gives it.

    A `signed` value is a difference. It gets as many more digits as it takes to show on which side of zero it lies.
    """
    if isnan(value):
        return UNDEFINED
    if metric in PERCENT_METRICS:
        value = 100 * value
        digits = 1
    else:
        digits = 3 if metric in ("risk", "set_size") else 4
    if not signed or abs(value) < ROUNDING_ERROR:
        return f"{value:z.{digits}f}"
    while round(value, digits) == 0:
        digits += 1
    return f"{value:+.{digits}f}"


def format_mean(metric: str, mean: float, deviation: float, separator: str = " ± ") -> str:
    """Return "mean ± deviation", or the mean alone if the deviation is undefined."""
    if isnan(deviation):
        return format_metric(metric, mean)
    return format_metric(metric, mean) + separator + format_metric(metric, deviation)


def format_interval(metric: str, low: float, high: float, signed: bool = False) -> str:
    """Return "low to high" for an interval of a metric."""
    if isnan(low):
        return UNDEFINED
    return f"{format_metric(metric, low, signed)} to {format_metric(metric, high, signed)}"
