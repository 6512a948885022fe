"""This module makes sweeps with made-up scores in place of training. They are stored as real ones are."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from nodecwr.api import plan_sweep
from nodecwr.experiment.recorder import result_row
from nodecwr.experiment.results import Sweep
from nodecwr.experiment.space.cell import Cell
from nodecwr.experiment.store.fits import FitStore, StoredFit, digest
from nodecwr.experiment.store.manifest import CellRecord, Manifest, PlannedCell, PlanRecord

NUM_CLASSES = 7
NUM_VAL_NODES = 500
NUM_EPOCHS = 300
DIVERGED_FIT = StoredFit("diverged", 1, 0, 0.1, arrays={"curve": np.zeros((1, 2), np.float32)})


def generate_sweep(
    out: Path,
    name: str,
    space: Any,
    keys: dict[str, Any] | None = None,
    test_nodes: int = 1000,
    skill: Callable[[dict[str, Any], int], float] = lambda keys, seed: 2.5,
) -> Sweep:
    """Store a sweep of `space`, with `keys` replaced, and return it.

    `skill(keys, seed)` is how far the true class's logit stands out in a fit. NaN makes that fit diverge.
    """
    plan = plan_sweep(space, **(keys or {}))
    store = FitStore(out)
    planned_cells = [
        PlannedCell(grid_cell=digest(cell.keys)[:12], variant="", label=plan.label(cell)) for cell in plan.cells
    ]
    plan_record = PlanRecord(space={}, seeds=plan.space.seeds, varied_keys=plan.varied_keys, cells=planned_cells)
    manifest = Manifest.create(out, name, plan_record)
    for cell, planned in zip(plan.cells, planned_cells, strict=True):
        fits = {}
        for seed in range(plan.space.seeds):
            fit_skill = skill(cell.keys, seed)
            fit_hash = digest(cell.keys | {"method": None}, seed, str(fit_skill))  # A method's name changes no fit.
            fits[fit_hash] = DIVERGED_FIT if np.isnan(fit_skill) else _made_up_fit(cell, seed, fit_skill, test_nodes)
            store.save(fit_hash, fits[fit_hash])
        rows = [
            result_row(rule, cell.config.objective.kind, seed, fit_hash, fit, cell.metrics)
            for rule in cell.rules
            for seed, (fit_hash, fit) in enumerate(fits.items())
        ]
        stored_keys = cell.keys | {"split": cell.split.split or "given"}
        manifest.append(CellRecord(**dict(planned), cell=planned.grid_cell, keys=stored_keys, rows=rows, missing=[]))
    return Sweep(manifest)


def _made_up_fit(cell: Cell, seed: int, skill: float, num_test_nodes: int) -> StoredFit:
    keys = cell.keys
    num_scored = NUM_VAL_NODES + num_test_nodes
    num_nodes = 2 * num_scored

    # Every fit shares the nodes' labels and part of their logits, as it shares their difficulty on a real graph.
    graph_random = np.random.default_rng(0)
    labels = graph_random.integers(NUM_CLASSES, size=num_nodes)
    shared_logits = graph_random.normal(size=(num_nodes, NUM_CLASSES))
    split_seed = seed if keys["split"] == "random" else 0
    nodes = np.random.default_rng(split_seed).permutation(num_nodes)[:num_scored]

    # The numbers below only make the scores move the way real ones do: with noise, with labels and with d.
    fit_random = np.random.default_rng(int(digest(cell.written, seed), 16))
    labels_per_class = keys["labels_per_class"] or 20
    margin = skill * (1 - keys["noise"]) * (labels_per_class / 20) ** 0.2
    fit_noise = 0.4 * fit_random.normal(size=(num_scored, NUM_CLASSES))
    logits = shared_logits[nodes] + fit_noise + margin * np.eye(NUM_CLASSES)[labels[nodes]]
    columns = {"nodes": nodes, "labels": labels[nodes], "logits": logits.astype(np.float32)}
    if keys["objective"] != "plain":
        noisy_confidence = logits.max(axis=1) + 0.3 * fit_random.normal(size=num_scored)
        selection = noisy_confidence - 4.5 + 4 * keys.get("objective.cost", 0)
        columns["selection"] = selection.astype(np.float32)

    arrays = {"curve": np.zeros((NUM_EPOCHS, 2), np.float32)}
    for name, column in columns.items():
        arrays[f"val.{name}"] = column[:NUM_VAL_NODES]
        arrays[f"test.{name}"] = column[NUM_VAL_NODES:]
    return StoredFit("ok", NUM_EPOCHS, 200, 0.5, arrays=arrays)
