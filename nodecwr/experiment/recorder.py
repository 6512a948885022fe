"""The recorder turns the cells and searches of a running sweep into the records of its manifest."""

import json
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nodecwr.experiment.measurement import jackknife, measure
from nodecwr.experiment.results import TrialResult
from nodecwr.experiment.schedule import Schedule, SeedResult
from nodecwr.experiment.space.cell import Cell
from nodecwr.experiment.space.data_sources import Sources
from nodecwr.experiment.space.plan import Plan
from nodecwr.experiment.space.sections import Keys
from nodecwr.experiment.store.fits import StoredFit, digest
from nodecwr.experiment.store.manifest import (
    CellRecord,
    Manifest,
    MissingFit,
    NodeSetsRecord,
    PlannedCell,
    PlanRecord,
    SearchRecord,
    TracebackRecord,
)
from nodecwr.experiment.store.node_sets import PARTS, pack
from nodecwr.experiment.trial import FitFailure
from nodecwr.rules.rule import Rule

if TYPE_CHECKING:
    from nodecwr.experiment.space.search import Search, Trial

# What a user's score was fitted on is in the fit, and too large to repeat in every row.
REFITTED_FIELDS = {"fitted_score"}


def short_id(*parts: object) -> str:
    """Return a hash that is short enough for a table. Its 48 bits leave a clash in 100,000 cells at 2 in 100,000."""
    return digest(*parts)[:12]


class Recorder:
    """A recorder writes the manifest of one invocation.

    Attributes:
        grid: The plan's cells, by the id that is their `grid_cell` in the tables.
    """

    def __init__(
        self, plan: Plan, schedule: Schedule, sources: Sources, notes: Sequence[str], out: Path, name: str
    ) -> None:
        self._plan = plan
        self._schedule = schedule
        self._sources = sources
        self._notes = notes
        self._out = out
        self._name = name
        self._seeds = range(plan.space.seeds)
        self._split_of_problem: dict[str, str] = {}
        self._written_tracebacks: set[str] = set()
        self.grid = {self._cell_id(cell, plan.variants[0]): cell for cell in plan.cells}

    @cached_property
    def manifest(self) -> Manifest:
        """The manifest is begun with its first record, so that a sweep that never gets going hides no earlier one."""
        space = self._plan.space
        record = PlanRecord(
            space=space.to_document(),
            seeds=space.seeds,
            set_aside=self._plan.sets_aside,
            notes=list(self._notes),
            varied_keys=self._plan.varied_keys,
            directory=str(Path.cwd()),
            sources=self._sources,
            cells=[self._planned(grid_cell, variant) for grid_cell in self.grid for variant in self._plan.variants],
        )
        if space.tune:
            record.minimize = space.tune.minimize
            record.maximize = space.tune.maximize or []
        return Manifest.create(self._out, self._name, record)

    def record_cell(
        self, grid_cell: str, cell: Cell, variant: str, trial: int | None, results: list[SeedResult]
    ) -> CellRecord:
        """Judge each of a cell's fits by each of its rules, and write and return its record."""
        label = self._planned(grid_cell, variant).label
        if trial is not None:
            label = f"{self._plan.label(cell)} frontier trial {trial}"
        rows = []
        for rule in map(self._schedule.datasets[cell.data].resolve, cell.rules):
            for seed, fit_hash, outcome in results:
                if isinstance(outcome, StoredFit):
                    rows.append(result_row(rule, cell.config.objective.kind, seed, fit_hash, outcome, cell.metrics))
        missing = []
        for seed, _, outcome in results:
            if isinstance(outcome, FitFailure):
                missing.append(self._record_failure(label, seed, outcome))

        record = CellRecord(
            grid_cell=grid_cell,
            variant=variant,
            label=label,
            cell=self._cell_id(cell, variant),
            keys=self._resolved_keys(cell),
            trial=trial,
            splits=self._record_splits(cell, self._seeds),
            rows=rows,
            missing=missing,
        )
        self.manifest.append(record)
        return record

    def record_search(self, grid_cell: str, search: "Search") -> None:
        """Write the record of a search whose trials have all ended."""
        label = self._plan.label(search.cell)
        missing = []
        for trial in search.trials:
            for seed, failure in trial.failures.items():
                missing.append(self._record_failure(f"{label} trial {trial.number}", seed, failure))
        record = SearchRecord(
            grid_cell=grid_cell,
            trials=[trial.row() for trial in search.trials],
            splits=self._record_splits(search.cell, range(search.tuning.seeds)),
            seeds_tried=[len(trial.fit_of_seed) for trial in search.trials],
            importance=[{"param": key, "importance": share} for key, share in search.importance().items()],
            missing=missing,
        )
        self.manifest.append(record)

    def trial_result(self, grid_cell: str, trial: "Trial") -> TrialResult:
        """Return a trial that has ended as tracking takes it."""
        cell = self.grid[grid_cell]
        tuning = self._plan.space.tune
        assert tuning
        search_id = short_id(grid_cell, tuning.model_dump(exclude={"trials"}), cell.rules[0].to_keys())
        return TrialResult(
            search=search_id,
            search_label=self._plan.label(cell, without=trial.params),
            search_keys=self._resolved_keys(cell),
            goals=tuning.goals,
            maximize=bool(tuning.maximize),
            identity=short_id(search_id, trial.row(), trial.fit_of_seed),
            number=trial.number,
            state=str(trial.state),
            params=trial.params,
            value=trial.value,
            metrics=trial.metrics,
            seconds=sum(trial.seconds_by_fit.values()),
            epochs=trial.epochs,
            curves=self._schedule.store.curves(trial.fit_of_seed),
        )

    def _planned(self, grid_cell: str, variant: str) -> PlannedCell:
        label = f"{self._plan.label(self.grid[grid_cell])} {variant}".strip()
        return PlannedCell(grid_cell=grid_cell, variant=variant, label=label)

    def _cell_id(self, cell: Cell, variant: str) -> str:
        fit_hashes = list(self._schedule.job_for(cell, self._seeds).fits)
        # A user's score or metric trains nothing, so its code is in no fit's hash. It does change the cell's rows.
        code_hashes = [self._schedule.code.hash([path]).digest for path in (*cell.rule_plugins, *cell.metrics)]
        return short_id(cell.keys, variant, fit_hashes, *code_hashes, *cell.metrics)

    def _resolved_keys(self, cell: Cell) -> Keys:
        """Return the cell's keys with the kind of split that its graph really got."""
        graph = self._schedule.datasets[cell.data].graph
        return cell.keys | {"split": cell.split.kind_for(graph)}

    def _record_failure(self, label: str, seed: int, failure: FitFailure) -> MissingFit:
        if failure.traceback and failure.traceback not in self._written_tracebacks:
            self._written_tracebacks.add(failure.traceback)
            self.manifest.append(TracebackRecord(traceback=failure.traceback))
        return MissingFit(label, seed, failure.reason)

    def _record_splits(self, cell: Cell, seeds: range) -> list[str]:
        """Return the name of each seed's split, after writing the nodes of those that the manifest lacks."""
        dataset = self._schedule.datasets[cell.data]
        names = []
        for seed in seeds:
            problem = dataset.problem(cell.split, seed, cell.rules, cell.published_split)
            if problem not in self._split_of_problem:
                split = dataset.splits[problem]
                parts = {"train": split.task.train, **split.held_out}
                nodes = pack({part: parts[part].nodes for part in PARTS if part in parts})
                name = short_id(nodes)
                if name not in self._split_of_problem.values():
                    self.manifest.append(NodeSetsRecord(split=name, nodes=nodes))
                self._split_of_problem[problem] = name
            names.append(self._split_of_problem[problem])
        return names


def result_row(
    rule: Rule, objective: str, seed: int, fit_hash: str, fit: StoredFit, plugin_metrics: Sequence[str] = ()
) -> dict[str, Any]:
    """Calibrate a rule on one fit's scores, and return its row of `Sweep.results` without the cell's keys."""
    row = rule.to_keys() | {
        "seed": seed,
        "status": fit.status,
        "epochs": fit.epochs,
        "seconds": fit.seconds,
        "device": fit.device,
        "fit": fit_hash,
        "positive_number": rule.positive,
    }
    if fit.status == "ok":
        measurement = measure(fit.scores, fit.held_out, rule, objective, plugin_metrics)
        row |= measurement.metrics
        row["threshold"] = measurement.threshold.model_dump_json(exclude=REFITTED_FIELDS)
        left_out = jackknife(measurement, fit.test.nodes, plugin_metrics)
        if left_out:
            row["jackknife"] = json.dumps(left_out)
    return row
