"""This module finds the papers' metrics for an arm, if it was run exactly as the papers ran theirs.

`published.csv` holds the NodeCwR paper's Tables 1 and 3 to 6 and the loss study's Table I, as fractions.
`published_settings.csv` holds the loss study's Table III, which gives its hyperparameters.
"""

import csv
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from math import nan
from typing import Any

from nodecwr.flat_keys import RULE_COST, RULE_COVERAGE, TRAINED_COST, TRAINED_COVERAGE
from nodecwr.reporting.arms import Arm

PAPER_NAMES = {"nodecwr": "NodeCwR", "loss-functions": "Loss study"}
# The papers' tables vary these keys. The constants below give their value of every other key.
TABLE_KEYS = ["data", "backbone", "loss", "objective", TRAINED_COST, TRAINED_COVERAGE, "smoothing", "noise"]

COMMON_SETTINGS = {
    "rule": "native",
    "split": "given",
    "labels_per_class": None,
    "train_size": None,
    "val_size": None,
    "test_size": None,
    "noisy_validation": False,
    "inductive": False,
    "folds": 1,
    "unseen_classes": 0,
    "patience": 100,
    "ensemble": 1,
    "consistency": 0,
    "rescale": False,
}
TWO_LAYERS = {"backbone.layers": 2, "backbone.residual": False, "backbone.norm": "none", "backbone.labels": 0}
SETTINGS_BY_BACKBONE: dict[str, dict[str, Any]] = {
    "gat": {**TWO_LAYERS, "backbone.dropout": 0.6, "backbone.slope": 0.2, "max_epochs": 10_000},
    "gcn": {**TWO_LAYERS, "backbone.dropout": 0.5, "max_epochs": 500},
    "sgc": {"max_epochs": 500},
}
NODECWR_SETTINGS = {"lr": 5e-3, "weight_decay": 5e-4, "backbone.heads": 8, "backbone.hidden": 8}
SETTINGS_BY_OBJECTIVE: dict[str, dict[str, Any]] = {
    "cost": {**NODECWR_SETTINGS, "monitor": "objective"},
    "coverage": {**NODECWR_SETTINGS, "monitor": "loss", "objective.penalty": 32, "objective.mix": 0.5},
    "plain": {"monitor": "error"},
}
DBLP_SPLIT = {"split": "random", "train_size": 800, "val_size": 400}


@dataclass(frozen=True)
class PublishedMetric:
    """A published metric is one entry of a paper's table, which `source` names."""

    source: str
    mean: float
    deviation: float


def published_metrics(arm: Arm) -> dict[str, PublishedMetric]:
    """Return a paper's metrics for the arm, by name, or none if any of the arm's settings is not the paper's."""
    keys = arm.keys | arm.tuned
    metrics = _metrics_by_cell().get(tuple(map(keys.get, TABLE_KEYS)))
    if not metrics:
        return {}
    is_as_published = all(keys.get(key) == value for key, value in paper_settings(keys).items())
    return metrics if is_as_published else {}


def paper_settings(keys: Mapping[str, Any]) -> dict[str, Any]:
    """Return what a paper fixed, beyond `TABLE_KEYS`, for a cell that it gives metrics for."""
    objective = keys["objective"]
    settings = COMMON_SETTINGS | SETTINGS_BY_BACKBONE[keys["backbone"]] | SETTINGS_BY_OBJECTIVE[objective]
    if objective == "cost":
        settings[RULE_COST] = keys[TRAINED_COST]
    elif objective == "coverage":
        settings[RULE_COVERAGE] = keys[TRAINED_COVERAGE]
    else:
        settings |= _loss_study_hyperparameters()[keys["data"], keys["backbone"], keys["loss"]]
    if keys["data"] == "dblp":
        settings |= DBLP_SPLIT
    if keys["noise"]:
        settings["noise_kind"] = "symmetric"
    if keys["loss"] == "hinge":
        settings["loss.margin"] = 1
    return settings


@cache
def _metrics_by_cell() -> dict[tuple, dict[str, PublishedMetric]]:
    """Return the published metrics by the values of `TABLE_KEYS`."""
    metrics: dict[tuple, dict[str, PublishedMetric]] = defaultdict(dict)
    for row in _read_rows("published.csv"):
        names = [row[column] for column in ("data", "backbone", "loss", "objective")]
        numbers = [float(row[column]) if row[column] else None for column in ("cost", "coverage", "smoothing", "noise")]
        source = f"{PAPER_NAMES[row['paper']]}, Table {row['table']}"
        deviation = float(row["std"]) if row["std"] else nan
        metrics[*names, *numbers][row["metric"]] = PublishedMetric(source, float(row["mean"]), deviation)
    return metrics


@cache
def _loss_study_hyperparameters() -> dict[tuple[str, str, str], dict[str, float]]:
    """Return the loss study's hyperparameters by data, backbone and loss."""
    hyperparameters = {}
    for row in _read_rows("published_settings.csv"):
        cell = (row.pop("data"), row.pop("backbone"), row.pop("loss"))
        hyperparameters[cell] = {key: float(value) for key, value in row.items() if value}
    return hyperparameters


def _read_rows(file_name: str) -> list[dict[str, str]]:
    text = files(__package__).joinpath(file_name).read_text(encoding="utf-8")
    return list(csv.DictReader(text.splitlines()))
