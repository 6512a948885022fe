"""The papers' figures, for arms that were run exactly as the papers ran theirs.

`published.csv` holds NodeCwR's Tables 1 and 3 to 6 and the loss study's Table I, as fractions.
`published_settings.csv` is the loss study's Table III.
"""

import csv
from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

from nodecwr.flat_keys import TRAINED_COST, TRAINED_COVERAGE
from nodecwr.reporting.grouping import Arm

PAPERS = {"nodecwr": "NodeCwR", "loss-functions": "Loss study"}
CELL_KEYS = ["data", "backbone", "loss", "objective", TRAINED_COST, TRAINED_COVERAGE, "smoothing", "noise"]

BOTH_PAPERS = {
    "rule": "native",
    "split": "given",
    "labels_per_class": None,
    "train_size": None,
    "val_size": None,
    "test_size": None,
    "noisy_validation": False,
    "inductive": False,
    "patience": 100,
    "ensemble": 1,
    "consistency": 0,
    "rescale": False,
}
TWO_LAYERS = {"backbone.layers": 2, "backbone.residual": False, "backbone.norm": "none", "backbone.labels": 0}
BY_BACKBONE: dict[str, dict[str, Any]] = {
    "gat": {**TWO_LAYERS, "backbone.dropout": 0.6, "backbone.slope": 0.2, "max_epochs": 10_000},
    "gcn": {**TWO_LAYERS, "backbone.dropout": 0.5, "max_epochs": 500},
    "sgc": {"max_epochs": 500},
}
NODECWR = {"lr": 5e-3, "weight_decay": 5e-4, "backbone.heads": 8, "backbone.hidden": 8}
BY_OBJECTIVE: dict[str, dict[str, Any]] = {
    "cost": {**NODECWR, "monitor": "objective"},
    "coverage": {**NODECWR, "monitor": "loss", "objective.penalty": 32, "objective.mix": 0.5},
    "plain": {"monitor": "error"},
}
DBLP_SPLIT = {"split": "random", "train_size": 800, "val_size": 400}


@dataclass(frozen=True)
class Published:
    source: str
    mean: float
    deviation: float


def published(arm: Arm) -> dict[str, Published]:
    """The paper's figures by metric, or nothing if any setting of `arm` is not the paper's."""
    keys = {**TWO_LAYERS, "inductive": False, **arm.keys, **arm.tuned}  # a manifest of format 1 has no such keys
    figures = _figures().get(tuple(map(keys.get, CELL_KEYS)))
    if not figures:
        return {}
    setting = paper_setting(keys)
    if keys["objective"] != "plain":  # for these, stopping as the paper does is the default
        keys.setdefault("monitor", setting["monitor"])
    return figures if all(keys.get(key) == value for key, value in setting.items()) else {}


def paper_setting(keys: dict[str, Any]) -> dict[str, Any]:
    """What the paper fixed for a cell that it has figures for, beyond `CELL_KEYS`."""
    data, backbone, loss, objective, cost, coverage, _, noise = map(keys.get, CELL_KEYS)
    return {
        **BOTH_PAPERS,
        **BY_BACKBONE[str(backbone)],
        **BY_OBJECTIVE[str(objective)],
        **(_table_three()[data, backbone, loss] if objective == "plain" else {}),
        **({f"rule.{objective}": cost or coverage} if objective != "plain" else {}),
        **(DBLP_SPLIT if data == "dblp" else {}),
        **({"noise_kind": "symmetric"} if noise else {}),
        **({"loss.margin": 1} if loss == "hinge" else {}),
    }


@cache
def _figures() -> dict[tuple, dict[str, Published]]:
    figures: dict[tuple, dict[str, Published]] = defaultdict(dict)
    for row in _read("published.csv"):
        numbers = (float(row[key]) if row[key] else None for key in ("cost", "coverage", "smoothing", "noise"))
        cell = (*(row[key] for key in CELL_KEYS[:4]), *numbers)
        source = f"{PAPERS[row['paper']]}, Table {row['table']}"
        figures[cell][row["metric"]] = Published(source, float(row["mean"]), float(row["std"] or "nan"))
    return figures


@cache
def _table_three() -> dict[tuple, dict[str, float]]:
    settings = {}
    for row in _read("published_settings.csv"):
        cell = tuple(row.pop(key) for key in CELL_KEYS[:3])
        settings[cell] = {key: float(value) for key, value in row.items() if value}
    return settings


def _read(name: str) -> list[dict[str, str]]:
    return list(csv.DictReader(files(__package__).joinpath(name).read_text(encoding="utf-8").splitlines()))
