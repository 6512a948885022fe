"""A sweep is read back here: its tables from the manifest, and its scores and curves from the fit store.

This module imports neither torch nor Ray.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Self, TypeAlias

import pandas as pd

from nodecwr.core.types import FloatArray
from nodecwr.errors import InputError, NodecwrError
from nodecwr.experiment.measurement import METRIC_NAMES
from nodecwr.experiment.store.fits import FitStore, StoredFit
from nodecwr.experiment.store.manifest import (
    CellRecord,
    Manifest,
    MissingFit,
    NodeSetsRecord,
    PlanRecord,
    SearchRecord,
    TracebackRecord,
)
from nodecwr.experiment.store.migrations import split_from_fit
from nodecwr.experiment.store.node_sets import NodeSets, unpack
from nodecwr.files import write_csv
from nodecwr.rules import RULE_KEYS, RULES
from nodecwr.rules.protocol import evaluate
from nodecwr.rules.rule import Decisions, Rule, Threshold

# The columns of `Sweep.results`, after the keys.
RULE_VALUES = list(RULE_KEYS)
TEXT_RULE_VALUES = ["rule.score", "rule.positive", "rule.set_score", "rule.by"]
RULE_COLUMNS = ["rule", *RULE_VALUES]
FIT_COLUMNS = ["seed", "status", "epochs", "seconds", "device"]
METRICS = [f"{part}_{metric}" for part in ("val", "test") for metric in METRIC_NAMES]
ID_COLUMNS = ["cell", "grid_cell", "fit", "threshold", "positive_number", "jackknife"]

CACHED_FITS = 64  # a report reads the seeds of a few cells again and again; set by judgement, against memory

Row: TypeAlias = Mapping[str, Any] | pd.Series


@dataclass(frozen=True)
class CellResult:
    """This is one cell with all its seeds.

    Attributes:
        cell: An id that changes whenever its keys or any of its fits do.
        keys: Every key with the value that was used, defaults included.
        label: A short name, such as `cora d=0.5`.
        results: Its rows of `Sweep.results`.
        curves: The learning curve of each seed, of shape (epochs, 2).
    """

    cell: str
    keys: dict[str, Any]
    label: str
    results: pd.DataFrame
    curves: dict[int, FloatArray]

    @property
    def metric_columns(self) -> list[str]:
        """The columns of `results` that hold metrics, the user's own included."""
        return _metric_columns(column for column in self.results if column not in self.keys)

    @classmethod
    def from_record(cls, record: CellRecord, store: FitStore) -> Self:
        """Build it from its record in a manifest, with the curves that the store has."""
        fit_of_seed = {row["seed"]: row["fit"] for row in record.rows}
        results = _results_table([record], list(record.keys))
        return cls(record.cell, record.keys, record.label, results, store.curves(fit_of_seed))


@dataclass(frozen=True)
class TrialResult:
    """This is a trial of a search that has ended.

    Attributes:
        search: An id of its search, which stays the same when only the number of trials changes.
        search_label, search_keys: The name and the keys of the cell that was searched.
        goals: The validation metrics that the search optimises.
        identity: An id that changes whenever the trial does.
        state: "complete", "pruned" or "failed".
        params: The values that it tried.
        value: Its value of the goal. It is NaN in a search for a frontier.
        metrics: Its validation metrics, as means over its seeds.
        curves: The learning curve of each seed of its last stage.
    """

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


@dataclass(frozen=True)
class SearchResult:
    """This is a search that has ended. Its `winners` are its best trial, or those on its frontier."""

    num_trials: int
    winners: list[TrialResult]


Result: TypeAlias = CellResult | TrialResult | SearchResult


class Sweep:
    """A sweep holds the results of one invocation. `nodecwr.sweep` and `nodecwr.load_sweep` return one.

    With `tune:`, each cell of the grid appears as two, whose `variant` is "untuned" and "tuned". They share a
    `grid_cell`, which is the `cell` of `trials` and `importance`. A search for a frontier has no tuned variant: its
    best trials are the rows of `frontier`.

    Args:
        manifest: The file in which the invocation recorded its plan and its results.

    Attributes:
        name: The sweep's name.
        invocation: Its number among the invocations of that name, from 1.
        out: The folder of the fit store and of all sweeps.
        folder: This sweep's folder, which holds its report and its tables.
        key_columns: The columns of `results` that are keys of a cell.
        varied_keys: The grid's axes that take more than one value.
        notes: What the sweep said about its graphs and plug-ins.
        tracebacks: The distinct tracebacks of the fits that failed, as their workers formatted them.

    Example:
        >>> sweep = nodecwr.sweep("cost_grid", seeds=2, inline=True)
        >>> sweep.summary[["objective.cost", "rule", "test_risk_mean"]]
        >>> sweep.decisions(sweep.results.iloc[0]).accepted.mean()
    """

    def __init__(self, manifest: Manifest) -> None:
        plan, records = manifest.read()
        self.manifest: Manifest = manifest
        self.plan: PlanRecord = plan
        self.folder: Path = manifest.path.parents[1]
        self.out: Path = self.folder.parent
        self.name: str = self.folder.name
        self.invocation: int = int(manifest.path.stem)
        self.store: FitStore = FitStore(self.out)
        self.varied_keys: list[str] = plan.varied_keys
        self.notes: list[str] = plan.notes
        self.tracebacks: list[str] = []
        self._load_fit = lru_cache(maxsize=CACHED_FITS)(self.store.load)

        self._packed_splits: dict[str, str] = {}
        self._searches: dict[str, SearchRecord] = {}
        self._frontier_points: list[CellRecord] = []
        self._ended_cells: dict[tuple[str, str], CellRecord] = {}
        for record in records:
            if isinstance(record, NodeSetsRecord):
                self._packed_splits[record.split] = record.nodes
            elif isinstance(record, TracebackRecord):
                self.tracebacks.append(record.traceback)
            elif isinstance(record, SearchRecord):
                self._searches[record.grid_cell] = record
            elif record.trial is not None:
                self._frontier_points.append(record)
            else:
                self._ended_cells[record.grid_cell, record.variant] = record

        # Cells end in any order, and the tables follow the plan's.
        planned = [(cell.grid_cell, cell.variant) for cell in plan.cells]
        self._cells = [self._ended_cells[cell] for cell in planned if cell in self._ended_cells]
        self.key_columns: list[str] = list(dict.fromkeys(key for cell in self._cells for key in cell.keys))

    def __repr__(self) -> str:
        return f"Sweep({self.name}@{self.invocation}, {len(self._cells)} cells, in {self.out})"

    @cached_property
    def results(self) -> pd.DataFrame:
        """This table has a row for each cell, rule and seed: the keys, facts about the fit, and its metrics."""
        return _results_table(self._cells, self.key_columns)

    @property
    def metrics(self) -> list[str]:
        """These are the names of its metrics, the user's own included, without `val_` or `test_`."""
        columns = _metric_columns(column for column in self.results if column not in self.key_columns)
        return [column.removeprefix("test_") for column in columns if column.startswith("test_")]

    @cached_property
    def summary(self) -> pd.DataFrame:
        """This table has a row for each cell and rule, with each metric's `_mean`, sample `_std` and `_n` of seeds."""
        return _summary_table(self.results, self.key_columns)

    @cached_property
    def frontier_results(self) -> pd.DataFrame:
        """This table is as `results`, for the trials that no other beat on validation nodes."""
        place_in_plan = {cell.grid_cell: place for place, cell in enumerate(self.plan.cells)}

        def by_search_and_coverage(point: CellRecord) -> tuple[int, float]:
            assert point.trial is not None
            trial = self._searches[point.grid_cell].trials[point.trial]
            return place_in_plan[point.grid_cell], trial["val_coverage"]

        return _results_table(sorted(self._frontier_points, key=by_search_and_coverage), self.key_columns)

    @cached_property
    def frontier(self) -> pd.DataFrame:
        """This table is as `summary`, for the points of the frontiers, with the `number` of each one's trial."""
        table = _summary_table(self.frontier_results, self.key_columns)
        trial_of_cell = {point.cell: point.trial for point in self._frontier_points}
        return table.assign(number=table["cell"].map(trial_of_cell))

    @cached_property
    def trials(self) -> pd.DataFrame:
        """This table has a row for each trial of each search: its state, parameters and validation metrics."""
        rows = [{"cell": search.grid_cell, **trial} for search in self._searches_in_order() for trial in search.trials]
        if not rows:
            return pd.DataFrame(columns=["cell", "number", "state", "value"])
        table = pd.DataFrame(rows)
        metrics_last = sorted(table.columns, key=lambda column: column.startswith("val_"))
        return table[metrics_last]

    @cached_property
    def importance(self) -> pd.DataFrame:
        """This table has a row for each search and parameter, with its share in what sets the best trials apart."""
        rows = [{"cell": search.grid_cell, **row} for search in self._searches_in_order() for row in search.importance]
        return pd.DataFrame(rows, columns=["cell", "param", "importance"])

    @cached_property
    def missing(self) -> list[MissingFit]:
        """These are the planned fits that have no result, each as (label, seed, reason)."""
        missing = []
        for search in self._searches.values():
            missing += search.missing
        for cell in self.plan.cells:
            record = self._ended_cells.get((cell.grid_cell, cell.variant))
            if record:
                missing += record.missing
            else:
                missing += [MissingFit(cell.label, seed, "the sweep stopped early") for seed in range(self.plan.seeds)]
        for point in self._frontier_points:
            missing += point.missing
        return missing

    def cells(self) -> Iterator[CellResult]:
        """Yield each cell that has a result, with its learning curves."""
        return (CellResult.from_record(record, self.store) for record in self._cells if record.rows)

    def cell(self, cell: str) -> CellResult:
        """Return the cell whose id is in the column `cell` of a row of `results`."""
        record = self._cell_record(cell)
        if record is None:
            raise InputError.of("no_such_cell", "The sweep {name} has no cell {cell}.", name=self.name, cell=cell)
        return CellResult.from_record(record, self.store)

    def stored_fit(self, fit_hash: str) -> StoredFit:
        """Return the scores and the curve of the fit whose hash is in the column `fit` of a row of `results`."""
        fit = self._load_fit(fit_hash)
        if fit is None:
            raise NodecwrError.of(
                "fit_not_stored",
                "{path} is missing or damaged. Run the sweep again to train that fit.",
                path=self.store.path(fit_hash),
            )
        return fit

    def decisions(self, row: Row) -> Decisions:
        """Return what one row of `results` decided on its test nodes: its guesses, confidence and accepted nodes."""
        return decide_again(row, self.stored_fit(row["fit"]))

    def split(self, row: Row) -> NodeSets:
        """Return the row numbers of the nodes behind a row of `results`, under train, val, calibration and test.

        For a row of `trials`, each part holds the nodes that any of the trial's seeds used so.
        """
        cell = self._cell_record(row.get("cell", ""))
        if cell and row.get("seed") in range(self.plan.seeds):
            return self._nodes(cell, int(row["seed"]))
        search = self._searches.get(row.get("cell", ""))
        if search and row.get("number") in range(len(search.trials)):
            seeds = range(search.seeds_tried[int(row["number"])])
            first, *others = [self._nodes(search, seed) for seed in seeds]
            return first.union(others)
        raise InputError.of(
            "not_a_row",
            "split takes a row of results or of trials of the sweep {name}@{invocation}.",
            name=self.name,
            invocation=self.invocation,
        )

    def write_tables(self) -> None:
        """Write the tables as CSV files into `folder`, and remove those that only an earlier invocation had."""
        write_csv(self.results.drop(columns=["threshold", "positive_number", "jackknife"]), self.folder / "results.csv")
        write_csv(self.summary, self.folder / "summary.csv")
        if self._searches:
            write_csv(self.trials, self.folder / "trials.csv")
        else:
            (self.folder / "trials.csv").unlink(missing_ok=True)
        if self._frontier_points:
            write_csv(self.frontier, self.folder / "frontier.csv")
        else:
            (self.folder / "frontier.csv").unlink(missing_ok=True)

    def _cell_record(self, cell: str) -> CellRecord | None:
        return next((record for record in self._cells if record.cell == cell), None)

    def _searches_in_order(self) -> list[SearchRecord]:
        grid_cells = dict.fromkeys(cell.grid_cell for cell in self.plan.cells)
        return [self._searches[grid_cell] for grid_cell in grid_cells if grid_cell in self._searches]

    def _nodes(self, record: CellRecord | SearchRecord, seed: int) -> NodeSets:
        name = record.splits[seed]
        if name in self._packed_splits:
            return unpack(self._packed_splits[name])
        return split_from_fit(name, seed, lambda fit_hash: self.stored_fit(fit_hash).held_out)


def load_sweep(out: Path | str, name: str) -> Sweep:
    """Open a sweep that has been run, by this or an earlier version. It needs neither torch nor Ray.

    Args:
        out: The folder that the sweep was given as `out`.
        name: The sweep's name, for its latest invocation, or NAME@NUMBER for an earlier one.

    Raises:
        InputError: There is no such sweep, or its manifest cannot be read.

    Example:
        >>> sweep = nodecwr.load_sweep("runs", "cost_grid@1")
        >>> sweep.summary.sort_values("test_risk_mean").head()
    """
    return Sweep(Manifest.find(Path(out), name))


def rule_of(row: Row) -> Rule:
    """Return the rule by which a row of `Sweep.results` was judged."""
    values = {field: row[key] for key, field in RULE_KEYS.items() if pd.notna(row[key])}
    if pd.notna(row["positive_number"]):
        values["positive"] = int(row["positive_number"])
    return RULES[row["rule"]](**values)


def decide_again(row: Row, fit: StoredFit, part: str = "test") -> Decisions:
    """Apply a row's rule, with its stored threshold, to a fit's scores of the "test" or the "val" nodes."""
    # Each test fold had a threshold of its own, and a user's score may have to be fitted again.
    if part not in fit.scores or rule_of(row).plugins():
        _, evaluated = evaluate(fit.scores, fit.held_out, rule_of(row))
        return evaluated[part].decisions
    threshold = Threshold.model_validate_json(row["threshold"])
    return rule_of(row).decide(fit.scores[part], threshold)


def _metric_columns(columns: Iterable[str]) -> list[str]:
    """Return the built-in metrics, and then any others among these columns. No key, such as `val_size`, may be one."""
    others = [column for column in dict.fromkeys(columns) if column.startswith(("val_", "test_"))]
    return list(dict.fromkeys([*METRICS, *others]))


def _results_table(records: list[CellRecord], key_columns: list[str]) -> pd.DataFrame:
    rows = []
    for record in records:
        shared = record.keys | {"variant": record.variant, "cell": record.cell, "grid_cell": record.grid_cell}
        rows += [shared | row for row in record.rows]
    metrics = _metric_columns(column for record in records for row in record.rows for column in row)
    columns = [*key_columns, "variant", *RULE_COLUMNS, *FIT_COLUMNS, *metrics, *ID_COLUMNS]
    # A column that no row fills would otherwise have no useful type.
    types = dict.fromkeys([*RULE_VALUES, *metrics], "float") | dict.fromkeys(TEXT_RULE_VALUES, "str")
    if any(isinstance(row.get("rule.miss_cost"), str) for row in rows):  # it names a column
        types["rule.miss_cost"] = "object"
    # The copy joins the columns' blocks. Otherwise pandas would warn whoever adds a column to the table.
    return pd.DataFrame(rows, columns=columns).astype(types).copy()


def _summary_table(results: pd.DataFrame, key_columns: list[str]) -> pd.DataFrame:
    metrics = _metric_columns(column for column in results if column not in key_columns)
    cell_and_rule = ["cell", *RULE_COLUMNS]
    names = results.drop_duplicates(cell_and_rule)[[*key_columns, "variant", *RULE_COLUMNS, "cell", "grid_cell"]]
    diverged = (results["status"] == "diverged").rename("diverged")
    groups = pd.concat([results, diverged], axis="columns").groupby(cell_and_rule, dropna=False, sort=False)
    # Each statistic is taken of all the metrics at once. Column by column, this took most of a small sweep's time.
    blocks = [
        names,
        groups.size().rename("seeds"),
        groups["diverged"].sum(),
        groups[metrics].mean().add_suffix("_mean"),
        groups[metrics].std().add_suffix("_std"),
        groups[metrics].count().add_suffix("_n"),
    ]
    table = pd.concat([block.reset_index(drop=True) for block in blocks], axis="columns")
    statistics = [f"{metric}_{statistic}" for metric in metrics for statistic in ("mean", "std", "n")]
    return table[[*names.columns, "seeds", "diverged", *statistics]].copy()
