"""Fits and manifests of earlier formats are brought up to date here as they are loaded. No other module knows of them.

The tables below state what those releases did, so they must not follow today's defaults.

| Format | What it lacks |
|---|---|
| 1 | A fit's device, and the nodes of each split |
| 1 and 2 | The monitor that a cell used by default; in the older ones, later keys and the count of a trial's fits |
"""

from collections.abc import Callable, Mapping
from typing import Any, NoReturn

import numpy as np

from nodecwr.core.types import Labelled
from nodecwr.errors import NodecwrError
from nodecwr.experiment.store.node_sets import NodeSets
from nodecwr.findings import Finding

Line = dict[str, Any]  # one record of a manifest, as JSON

# Keys that came later, with the values that describe what was done before them.
LATER_KEYS = {"folds": 1, "unseen_classes": 0, "inductive": False, "rescale": False}
LATER_LAYER_KEYS = {
    "backbone.layers": 2,
    "backbone.residual": False,
    "backbone.norm": "none",
    "backbone.labels": 0.0,
}
BACKBONES_WITH_LAYERS = ("gat", "gcn", "sage")

DEFAULT_MONITORS_IN_2 = {"plain": "objective", "cost": "objective", "coverage": "loss"}
PLUGIN_MONITOR_IN_2 = "calibrated"
FIXED_MONITORS_IN_2 = {"trees": "loss", "propagation": None}  # by backbone

UNRECORDED_SPLIT = ""
NOTHING_SET_ASIDE = Finding(
    "search_set_nothing_aside",
    "This search did not set its test and calibration nodes aside. With random or several splits, or the risk rule, "
    "its tuned figures may be too good and its certificates are void. Run it again.",
)


def upgrade_fit(version: int, facts: dict[str, Any]) -> dict[str, Any]:
    """Return the facts of a stored fit as today's format has them."""
    if version == 1:
        return {"device": None} | facts
    return facts


def upgrade_manifest(plan: Line, records: list[Line]) -> None:
    """Change a manifest's plan and records, in place, to what today's format would hold."""
    if plan["format"] <= 1:
        _from_1_to_2(plan, records)
    if plan["format"] <= 2:
        _from_2_to_3(records)


def _from_1_to_2(plan: Line, records: list[Line]) -> None:
    if plan.get("minimize"):
        plan["notes"] = [NOTHING_SET_ASIDE]

    untuned_splits = {}
    for cell in _cells(records):
        # Each seed's split is named after its fit, from which `split_from_fit` reads the nodes on request.
        fit_of_seed = {row["seed"]: row["fit"] for row in cell["rows"]}
        cell["splits"] = [fit_of_seed.get(seed, UNRECORDED_SPLIT) for seed in range(plan["seeds"])]
        if cell["variant"] == "untuned":
            untuned_splits[cell["grid_cell"]] = dict(enumerate(cell["splits"]))

    for search in _searches(records):
        trial_seeds = plan["space"]["tune"]["seeds"]
        # Each seed of a trial had the nodes of that seed of the untuned cell.
        split_of_seed = untuned_splits.get(search["grid_cell"], {})
        search["splits"] = [split_of_seed.get(seed, UNRECORDED_SPLIT) for seed in range(trial_seeds)]
        # A pruned trial had trained its first seed, once.
        search["seeds_tried"] = [1 if trial["state"] == "pruned" else trial_seeds for trial in search["trials"]]


def _from_2_to_3(records: list[Line]) -> None:
    for search in _searches(records):
        # Trials that do not count their fits had no early rung, and so one fit for each seed that they tried.
        for trial, seeds_tried in zip(search["trials"], search["seeds_tried"], strict=True):
            trial.setdefault("fits", seeds_tried)

    for cell in _cells(records):
        _add_keys(cell, LATER_KEYS)
        if cell["keys"]["backbone"] in BACKBONES_WITH_LAYERS:
            _add_keys(cell, LATER_LAYER_KEYS)
        keys = cell["keys"]
        if keys["backbone"] in FIXED_MONITORS_IN_2:
            keys["monitor"] = FIXED_MONITORS_IN_2[keys["backbone"]]
        elif keys.get("monitor") is None:
            keys["monitor"] = DEFAULT_MONITORS_IN_2.get(keys["objective"], PLUGIN_MONITOR_IN_2)


def _cells(records: list[Line]) -> list[Line]:
    return [record for record in records if "rows" in record]


def _searches(records: list[Line]) -> list[Line]:
    return [record for record in records if "trials" in record]


def _add_keys(cell: Line, keys: Mapping[str, Any]) -> None:
    for key, value in keys.items():
        cell["keys"].setdefault(key, value)


class _HeldOutNodeSets(NodeSets):
    def __missing__(self, part: str) -> NoReturn:
        if part == "train":
            raise NodecwrError.of(
                "split_not_recorded",
                "This sweep's manifest has format 1, which lists no training nodes. Run it again.",
            )
        raise KeyError(part)


def split_from_fit(name: str, seed: int, held_out_of_fit: Callable[[str], Mapping[str, Labelled]]) -> NodeSets:
    """Return the nodes of a split that its manifest does not list. A fit holds all but the training nodes."""
    if name == UNRECORDED_SPLIT:
        raise NodecwrError.of(
            "split_not_recorded",
            "This sweep's manifest has format 1, and no record of seed {seed}'s nodes. Run the sweep again.",
            seed=seed,
        )
    nodes = _HeldOutNodeSets({part: np.zeros(0, np.int64) for part in ("val", "calibration", "test")})
    for part, labelled in held_out_of_fit(name).items():
        nodes[part] = labelled.nodes
    return nodes
