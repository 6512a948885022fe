"""Reading a sweep back: its tables from the manifest, and scores and curves from the fit store."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from nodecwr.core.types import FloatArray, IntArray
from nodecwr.errors import InputError, NodecwrError
from nodecwr.experiment.figures import FIGURES, measure
from nodecwr.experiment.store.fits import FitStore, StoredFit
from nodecwr.experiment.store.manifest import CellRecord, Manifest, MissingFit, SearchRecord, SplitRecord
from nodecwr.experiment.store.node_sets import HELD_OUT, NodeSets, unpack
from nodecwr.files import write_csv
from nodecwr.rules import RULE_KEYS, RULES
from nodecwr.rules.rule import Decisions, Rule, Threshold

RULE_VALUES = list(RULE_KEYS)
RULE_COLUMNS = ["rule", *RULE_VALUES]
METRICS = [f"{part}_{metric}" for part in ("val", "test") for metric in FIGURES]
FIT_COLUMNS = ["seed", "status", "epochs", "seconds", "device"]
ID_COLUMNS = ["cell", "grid_cell", "fit", "threshold"]

Row: TypeAlias = Mapping[str, Any] | pd.Series


@dataclass(frozen=True)
class CellResult:
    """One cell with all its seeds. `cell` changes whenever its keys or any of its fits do."""

    cell: str
    keys: dict[str, Any]
    label: str
    results: pd.DataFrame
    curves: dict[int, FloatArray]

    @classmethod
    def from_record(cls, record: CellRecord, store: FitStore) -> "CellResult":
        hashes = {row["seed"]: row["fit"] for row in record.rows}
        curves = {seed: fit.curve for seed, fit_hash in hashes.items() if (fit := store.load(fit_hash))}
        results = _table([record], list(record.keys))
        return cls(record.cell, record.keys, record.label, results, curves)


@dataclass(frozen=True)
class TrialResult:
    """A trial that has ended. `identity` changes whenever it does, and `search` with all but the number of trials."""

    search: str
    search_label: str
    search_keys: dict[str, Any]
    goals: list[str]
    maximize: bool
    identity: str
    number: int
    state: str
    params: dict[str, Any]
    value: float
    metrics: dict[str, float]
    seconds: float
    epochs: int
    curves: dict[int, FloatArray]


class Sweep:
    """One invocation of a sweep.

    `results` has a row per cell, rule and seed, and `summary` one per cell and rule. `varied_keys` are the
    grid's axes that take more than one value. With `tune:`, each cell of the grid appears as two, of
    `variant` "untuned" and "tuned". They share a `grid_cell`: the `cell` of `trials` and `importance`.
    A search for a frontier has no tuned variant: its best trials are the rows of `frontier`.
    """

    def __init__(self, manifest: Manifest) -> None:
        self.manifest, self.folder = manifest, manifest.path.parents[1]
        self.out, self.name, self.invocation = self.folder.parent, self.folder.name, int(manifest.path.stem)
        self.plan, records = manifest.read()
        self.store = FitStore(self.out)
        self._load = lru_cache(maxsize=64)(self.store.load)
        self.varied_keys: list[str] = self.plan.varied_keys
        self.notes: list[str] = self.plan.notes
        self._splits = {record.split: record.nodes for record in records if isinstance(record, SplitRecord)}
        self._searches = {record.grid_cell: record for record in records if isinstance(record, SearchRecord)}
        cells = [record for record in records if isinstance(record, CellRecord)]
        self._ended = {(one.grid_cell, one.variant): one for one in cells}
        self._points = [one for one in cells if one.trial is not None]
        planned = [(cell.grid_cell, cell.variant) for cell in self.plan.cells]
        self._cells = [self._ended[cell] for cell in planned if cell in self._ended]
        self.key_columns: list[str] = list(dict.fromkeys(key for cell in self._cells for key in cell.keys))

    def __repr__(self) -> str:
        return f"Sweep({self.name}@{self.invocation}, {len(self._cells)} cells, in {self.out})"

    @cached_property
    def results(self) -> pd.DataFrame:
        return _table(self._cells, self.key_columns)

    @cached_property
    def summary(self) -> pd.DataFrame:
        """Means and sample deviations over seeds. `METRIC_n` counts the seeds for which it is defined."""
        return _summary(self.results, self.key_columns)

    @cached_property
    def frontier_results(self) -> pd.DataFrame:
        """As `results`, for the trials that no other beat on validation nodes."""
        order = {cell.grid_cell: place for place, cell in enumerate(self.plan.cells)}
        points = sorted(self._points, key=lambda one: (order[one.grid_cell], self._val_coverage(one)))
        return _table(points, self.key_columns)

    @cached_property
    def frontier(self) -> pd.DataFrame:
        """Their `summary`, with each one's `number`."""
        table = _summary(self.frontier_results, self.key_columns)
        return table.assign(number=table["cell"].map({point.cell: point.trial for point in self._points}))

    def _val_coverage(self, point: CellRecord) -> float:
        return self._searches[point.grid_cell].trials[point.trial or 0]["val_coverage"]

    @cached_property
    def trials(self) -> pd.DataFrame:
        return self._search_table("trials", ["number", "state", "value"])

    @cached_property
    def importance(self) -> pd.DataFrame:
        return self._search_table("importance", ["param", "importance"])

    @cached_property
    def missing(self) -> list[MissingFit]:
        """The planned fits that have no result, and why."""
        missing = [fit for search in self._searches.values() for fit in search.missing]
        for cell in self.plan.cells:
            if record := self._ended.get((cell.grid_cell, cell.variant)):
                missing += record.missing
            else:
                missing += [MissingFit(cell.label, seed, "the sweep stopped early") for seed in range(self.plan.seeds)]
        return missing + [fit for point in self._points for fit in point.missing]

    def cells(self) -> Iterator[CellResult]:
        return (CellResult.from_record(record, self.store) for record in self._cells if record.rows)

    def cell(self, cell: str) -> CellResult:
        return CellResult.from_record(next(record for record in self._cells if record.cell == cell), self.store)

    def stored_fit(self, fit_hash: str) -> StoredFit:
        if fit := self._load(fit_hash):
            return fit
        raise NodecwrError(f"{self.store.path(fit_hash)} is missing or damaged. Run the sweep again to train that fit.")

    def decisions(self, row: Row) -> Decisions:
        """What one row of `results` decided on its test nodes."""
        return decide_again(row, self.stored_fit(row["fit"]))

    def split(self, row: Row) -> NodeSets:
        """The row numbers of the nodes behind a row of `results`, under train, val, calibration and test.

        For a row of `trials`, each part holds the nodes that any of its seeds used so.
        """
        cell, seed, trial = (row.get(name, -1) for name in ("cell", "seed", "number"))
        ended = next((record for record in self._cells if record.cell == cell), None)
        if ended and seed in range(self.plan.seeds):
            return NodeSets.union([self._nodes(ended, int(seed))])
        search = self._searches.get(cell)
        if not search or trial not in range(len(search.trials)):
            raise InputError(f"split takes a row of results or of trials of the sweep {self.name}@{self.invocation}.")
        if search.splits:
            return NodeSets.union([self._nodes(search, own) for own in range(search.seeds_tried[int(trial)])])
        # In format 1, each seed of a trial had the nodes of that seed of the untuned cell.
        pruned = search.trials[int(trial)]["state"] == "pruned"
        seeds = range(1 if pruned else self.plan.space["tune"]["seeds"])
        return NodeSets.union([self._nodes(self._ended.get((cell, "untuned")), own) for own in seeds])

    def _nodes(self, record: CellRecord | SearchRecord | None, seed: int) -> dict[str, IntArray]:
        if record and record.splits:
            return unpack(self._splits[record.splits[seed]])
        hashed = next((row["fit"] for row in getattr(record, "rows", ()) if row["seed"] == seed), None)
        if not hashed:
            raise NodecwrError(
                f"{self.manifest.path} has format 1, and no record of seed {seed}'s nodes. Run the sweep again."
            )
        arrays = self.stored_fit(hashed).arrays
        return {part: arrays.get(f"{part}.nodes", arrays["val.nodes"][:0]) for part in HELD_OUT}

    def write_tables(self) -> None:
        write_csv(self.results.drop(columns="threshold"), self.folder / "results.csv")
        write_csv(self.summary, self.folder / "summary.csv")
        for name, records in ("trials", self._searches), ("frontier", self._points):
            if records:
                write_csv(getattr(self, name), self.folder / f"{name}.csv")
            else:
                (self.folder / f"{name}.csv").unlink(missing_ok=True)  # an earlier invocation's

    def _search_table(self, name: str, columns: list[str]) -> pd.DataFrame:
        searched = dict.fromkeys(cell.grid_cell for cell in self.plan.cells)
        rows = [{"cell": cell, **row} for cell in searched for row in getattr(self._searches.get(cell), name, [])]
        table = pd.DataFrame(rows) if rows else pd.DataFrame(columns=["cell", *columns])
        return table[sorted(table, key=lambda column: column.startswith("val_"))]


def load_sweep(out: Path | str, name: str) -> Sweep:
    """The latest invocation of a sweep, or an earlier one named as NAME@NUMBER."""
    return Sweep(Manifest.find(Path(out), name))


def result_row(rule: Rule, objective: str, seed: int, fit_hash: str, fit: StoredFit) -> dict[str, Any]:
    row = rule.to_keys() | {"seed": seed, "status": fit.status, "epochs": fit.epochs, "seconds": fit.seconds}
    row |= {"device": fit.device, "fit": fit_hash}
    if fit.status == "ok":
        threshold, figures = measure(fit.scores, fit.held_out, rule, objective)
        row |= figures | {"threshold": threshold.model_dump_json()}
    return row


def rule_of(row: Row) -> Rule:
    return RULES[row["rule"]](**{field: row[key] for key, field in RULE_KEYS.items() if pd.notna(row[key])})


def decide_again(row: Row, fit: StoredFit) -> Decisions:
    return rule_of(row).decide(fit.scores["test"], Threshold.model_validate_json(row["threshold"]))


def _table(records: list[CellRecord], key_columns: list[str]) -> pd.DataFrame:
    rows = [
        {**record.keys, "variant": record.variant, "cell": record.cell, "grid_cell": record.grid_cell, **row}
        for record in records
        for row in record.rows
    ]
    columns = [*key_columns, "variant", *RULE_COLUMNS, *FIT_COLUMNS, *METRICS, *ID_COLUMNS]
    types = dict.fromkeys([*RULE_VALUES, *METRICS], "float") | {"rule.score": "str"}
    return pd.DataFrame(rows, columns=columns).astype(types)


def _summary(results: pd.DataFrame, key_columns: list[str]) -> pd.DataFrame:
    by = ["cell", *RULE_COLUMNS]
    groups = results.assign(diverged=results["status"] == "diverged").groupby(by, dropna=False, sort=False)
    metrics = groups[METRICS]  # whole blocks at once: column by column, this took most of a small sweep's time
    moments = [metrics.mean().add_suffix("_mean"), metrics.std().add_suffix("_std"), metrics.count().add_suffix("_n")]
    parts = [groups.size().rename("seeds"), groups["diverged"].sum(), *moments]
    figures = pd.concat([part.reset_index(drop=True) for part in parts], axis="columns")
    figures = figures[["seeds", "diverged", *(f"{name}_{how}" for name in METRICS for how in ("mean", "std", "n"))]]
    names = results.drop_duplicates(by)[[*key_columns, "variant", *RULE_COLUMNS, "cell", "grid_cell"]]
    return pd.concat([names.reset_index(drop=True), figures], axis="columns").copy()
