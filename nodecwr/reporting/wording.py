"""How keys, values and figures read to people."""

from collections.abc import Iterable, Mapping, Sequence
from math import isnan
from typing import Any

from nodecwr.flat_keys import RULE_COST, RULE_COVERAGE, RULE_DELTA, RULE_RISK, SYMBOLS, TRAINED_COST, TRAINED_COVERAGE

UNDEFINED = "–"
ROUNDING_ERROR = 1e-12
ANSWER_ALL_MEANS = "Answer all is the model with the lowest validation error, rejecting no node."

KEY_NAMES = SYMBOLS | {
    RULE_COST: "d",
    RULE_COVERAGE: "c",
    RULE_RISK: "risk target",
    RULE_DELTA: "δ",
    TRAINED_COST: "trained d",
    TRAINED_COVERAGE: "trained c",
    "labels_per_class": "labels per class",
    "weight_decay": "weight decay",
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
}
VALUE_NAMES = {
    "objective": {"cost": "NodeCwR-Cost", "coverage": "NodeCwR-Cov", "plain": "Plain"},
    "backbone": {name: name.upper() for name in ("gat", "gcn", "sgc", "appnp", "sage", "mlp")},
    "loss": {name: name.upper() for name in ("ce", "mse", "mae")},
}
SELF_EXPLAINING = {"data", "method", "objective", "backbone", "loss", "variant", "sweep"}


def key_name(key: str) -> str:
    return KEY_NAMES.get(key, key)


def axis_name(key: str) -> str:
    return AXIS_NAMES.get(key, key_name(key))


def value_name(key: str, value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() else f"{value:.4g}"
    return VALUE_NAMES.get(key, {}).get(value, str(value))


def describe(values: Mapping[str, Any], keys: Iterable[str] | None = None) -> str:
    """For instance "NodeCwR-Cost, chow rule, ε = 0.5". Keys without a value are left out."""
    return ", ".join(_phrase(key, values[key]) for key in (values if keys is None else keys) if key in values)


def figure(metric: str, value: float, sign: str = "") -> str:
    """A metric in the unit that `METRIC_NAMES` gives it. With a `sign`, it takes the digits that show its side of 0."""
    if isnan(value):
        return UNDEFINED
    value, digits = (100 * value, 1) if metric in ("accuracy", "coverage") else (value, 3 if metric == "risk" else 4)
    if not sign or abs(value) < ROUNDING_ERROR:
        return f"{value:z.{digits}f}"
    while not round(value, digits):
        digits += 1
    return f"{value:{sign}.{digits}f}"


def mean_and_deviation(metric: str, mean: float, deviation: float) -> str:
    return figure(metric, mean) + ("" if isnan(deviation) else f" ± {figure(metric, deviation)}")


def interval(metric: str, low: float, high: float, sign: str = "") -> str:
    return UNDEFINED if isnan(low) else f"{figure(metric, low, sign)} to {figure(metric, high, sign)}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(items: Sequence[str]) -> str:
    """As in "a, b and c"."""
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def _phrase(key: str, value: Any) -> str:
    if key == "rule":
        return f"{value} rule"
    name = value_name(key, value)
    return name if key in SELF_EXPLAINING else f"{key_name(key)} = {name}"
