"""Sweeps with made-up scores in place of training, stored and evaluated as real ones are."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from nodecwr.api import plan_sweep
from nodecwr.experiment.results import Sweep, result_row
from nodecwr.experiment.space.plan import Cell
from nodecwr.experiment.store.fits import FitStore, StoredFit, digest
from nodecwr.experiment.store.manifest import CellRecord, Manifest, PlannedCell, PlanRecord

CLASSES = 7
DIVERGED = StoredFit("diverged", 1, 0, 0.1, arrays={"curve": np.zeros((1, 2), np.float32)})


def generate_sweep(
    out: Path,
    name: str,
    space: Any,
    keys: dict[str, Any] | None = None,
    test_nodes: int = 1000,
    skill: Callable[[dict[str, Any], int], float] = lambda keys, seed: 2.5,
) -> Sweep:
    """`skill(keys, seed)` is how far the true class's logit stands out. NaN makes the fit diverge."""
    plan, store = plan_sweep(space, **(keys or {})), FitStore(out)
    ids = [digest(cell.keys)[:12] for cell in plan.cells]
    planned = [
        PlannedCell(grid_cell=id_, variant="", label=plan.label(cell))
        for id_, cell in zip(ids, plan.cells, strict=True)
    ]
    facts = PlanRecord(space={}, seeds=plan.space.seeds, varied_keys=plan.varied_keys, cells=planned)
    manifest = Manifest.create(out, name, facts)
    for cell, entry in zip(plan.cells, planned, strict=True):
        fits = {}
        for seed in range(plan.space.seeds):
            fit_hash = digest({**cell.keys, "method": None}, seed, str(lead := skill(cell.keys, seed)))
            fits[fit_hash] = DIVERGED if np.isnan(lead) else _fit(cell, seed, lead, test_nodes)
            store.save(fit_hash, fits[fit_hash])
        rows = [
            result_row(rule, cell.config.objective.kind, seed, fit_hash, fit)
            for rule in cell.rules
            for seed, (fit_hash, fit) in enumerate(fits.items())
        ]
        stored_keys = cell.keys | {"split": cell.split.split or "given"}
        manifest.append(CellRecord(**dict(entry), cell=entry.grid_cell, keys=stored_keys, rows=rows, missing=[]))
    return Sweep(manifest)


def _fit(cell: Cell, seed: int, skill: float, test_nodes: int) -> StoredFit:
    """Each node has a difficulty that every fit shares, as on a real graph."""
    keys, count = cell.keys, 500 + test_nodes
    graph, own = np.random.default_rng(0), np.random.default_rng(int(digest(cell.written, seed), 16))
    labels, shared = graph.integers(CLASSES, size=2 * count), graph.normal(size=(2 * count, CLASSES))
    nodes = np.random.default_rng(seed * (keys["split"] == "random")).permutation(2 * count)[:count]
    lead = skill * (1 - keys["noise"]) * ((keys["labels_per_class"] or 20) / 20) ** 0.2
    logits = shared[nodes] + 0.4 * own.normal(size=(count, CLASSES)) + lead * np.eye(CLASSES)[labels[nodes]]
    columns = {"nodes": nodes, "labels": labels[nodes], "logits": logits.astype(np.float32)}
    if keys["objective"] != "plain":
        selection = logits.max(axis=1) + 0.3 * own.normal(size=count) - 4.5 + 4 * keys.get("objective.cost", 0)
        columns["selection"] = selection.astype(np.float32)
    parts = {"val": slice(500), "test": slice(500, None)}
    arrays = {f"{part}.{name}": column[rows] for part, rows in parts.items() for name, column in columns.items()}
    return StoredFit("ok", 300, 200, 0.5, arrays={"curve": np.zeros((300, 2), np.float32), **arrays})
