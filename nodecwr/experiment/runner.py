"""Running a plan: train what the store lacks, and record each cell as it ends."""

import logging
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from nodecwr.data.split_strategies import published_splits
from nodecwr.errors import InputError
from nodecwr.experiment.datasets import Dataset
from nodecwr.experiment.executors.cluster import connected
from nodecwr.experiment.executors.resources import Resources
from nodecwr.experiment.executors.schedule import Schedule, SeedResult, SweepProgress
from nodecwr.experiment.executors.tuner import run_on_tune
from nodecwr.experiment.results import CellResult, Sweep, TrialResult, result_row
from nodecwr.experiment.space.data_sources import Sources, read_source
from nodecwr.experiment.space.plan import Cell, Plan
from nodecwr.experiment.space.sections import Keys
from nodecwr.experiment.space.winners import write_winners
from nodecwr.experiment.store.code_hash import modules_used, plugin_hash
from nodecwr.experiment.store.fits import FitStore, StoredFit, digest
from nodecwr.experiment.store.manifest import (
    CellRecord,
    Manifest,
    MissingFit,
    PlannedCell,
    PlanRecord,
    SearchRecord,
    SplitRecord,
    make_folder,
)
from nodecwr.experiment.store.node_sets import pack
from nodecwr.experiment.trial import run_job
from nodecwr.rules.sureness import sureness

if TYPE_CHECKING:
    from nodecwr.experiment.space.search import Search, Trial


class Runner:
    """Building one reads the data and makes every split, so that bad input is refused before any training."""

    def __init__(
        self,
        plan: Plan,
        sources: Sources,
        out: Path,
        name: str,
        progress: SweepProgress,
        graphs: Mapping[str, Any] = {},
    ) -> None:
        self.plan, self.sources, self.out, self.name = plan, sources, out, name
        self.store = FitStore(out)
        datasets = {
            data: Dataset(read_source(source, graphs.get(data)), plan.plugins, plan.sets_aside)
            for data, source in sources.items()
        }
        self.schedule = Schedule(datasets, self.store, plan.fits, progress)
        self._seeds, tuning = range(plan.space.seeds), plan.space.tune
        self._variants = [""] if not tuning else ["untuned"] if tuning.is_frontier else ["untuned", "tuned"]
        self._scores = self._tried_scores()
        self._grid = {self._cell_id(cell, self._variants[0]): cell for cell in plan.cells}
        if tuning:
            for cell in plan.cells:
                self.schedule.job_for(cell, range(tuning.seeds))
                if "val_ap" in tuning.goals and (classes := datasets[cell.data].graph.num_classes) != 2:
                    raise InputError(f"tune.maximize=val_ap needs two classes, and {cell.data} has {classes}.")
        self._winners: dict[str, dict[int, Keys]] = {}  # the settings of each search's best trials, by number
        self._recorded_splits: dict[str, str] = {}  # the name of each problem's nodes
        make_folder(out, name)

    def run(
        self,
        resources: Resources,
        on_cell: Callable[[CellResult], None],
        on_end: Callable[[Sweep], None] = lambda sweep: None,
        on_trial: Callable[[TrialResult], None] = lambda trial: None,
    ) -> Sweep:
        """`on_cell` gets each cell that has all its fits, new or stored, `on_trial` each trial, and `on_end` all."""
        self._on_cell, self._on_trial = on_cell, on_trial
        for note in self._notes():
            logging.getLogger(__name__).warning(note)
        for grid_cell, cell in self._grid.items():
            if self.plan.space.tune:
                from nodecwr.experiment.space.search import Search

                hear = partial(self._end_trial, grid_cell), partial(self._end_search, grid_cell)
                Search(cell, self.plan.space.tune, self.schedule, *hear)
            self._train_cell(grid_cell, cell, self._variants[0])
        self.schedule.settle()
        resources = resources.with_card_tried() if self.schedule.jobs else resources
        if resources.inline:
            self._run_inline(resources)
        elif self.schedule.jobs:
            with ThreadPoolExecutor(1) as pool, connected(resources, modules_used(self.plan.plugins)) as scratch:
                run_on_tune(self.schedule, resources, scratch)
                ending = pool.submit(self._end, on_end)  # Ray spends over a second waiting to stop
            return ending.result()
        return self._end(on_end)

    def _end(self, on_end: Callable[[Sweep], None]) -> Sweep:
        sweep = Sweep(self._manifest)
        sweep.write_tables()
        winners = [(cell, self._winners[name]) for name, cell in self._grid.items() if self._winners.get(name)]
        write_winners(self.plan, self.name, winners, sweep.folder / "winners.yaml")
        on_end(sweep)
        return sweep

    def _run_inline(self, resources: Resources) -> None:
        gpu_share = resources.gpus_per_trial or float(resources.gpus_per_trial is None)  # by default the whole card
        while self.schedule.jobs:
            job = self.schedule.jobs.popleft()
            inputs, progress = self.schedule.datasets[job.data].inputs, partial(self.schedule.advance, job)
            self.schedule.finish(job, run_job(job, inputs, resources, gpu_share, progress))

    @cached_property
    def _manifest(self) -> Manifest:
        """Begun with the first record, so that a sweep that never gets going hides no earlier one."""
        space = self.plan.space
        plan = PlanRecord(
            space=space.to_document(),
            seeds=space.seeds,
            minimize=space.tune.minimize if space.tune else None,
            maximize=(space.tune and space.tune.maximize) or [],
            set_aside=self.plan.sets_aside,
            notes=self._notes(),
            varied_keys=self.plan.varied_keys,
            directory=str(Path.cwd()),
            sources=self.sources,
            cells=[self._planned(grid_cell, variant) for grid_cell in self._grid for variant in self._variants],
        )
        return Manifest.create(self.out, self.name, plan)

    def _notes(self) -> list[str]:
        graphs = ((cell, self.schedule.datasets[cell.data].graph) for cell in self.plan.cells)
        counts = {cell.data: published_splits(graph) for cell, graph in graphs if cell.split.follows_masks(graph)}
        return [
            f"{data} has {count} splits of its own. Every seed uses the first, so that no test node judges a search."
            for data, count in counts.items()
            if count > 1 and self.plan.sets_aside
        ]

    def _record_splits(self, cell: Cell, seeds: range) -> list[str]:
        """The name of each seed's nodes, which are written to the manifest once."""
        dataset, known = self.schedule.datasets[cell.data], self._recorded_splits
        problems = [dataset.problem(cell.split, seed, cell.needs_calibration) for seed in seeds]
        for problem in problems:
            if problem not in known:
                split = dataset.splits[problem]
                nodes = pack({part: own.nodes for part, own in {"train": split.task.train, **split.held_out}.items()})
                if (name := digest(nodes)[:12]) not in known.values():
                    self._manifest.append(SplitRecord(split=name, nodes=nodes))
                known[problem] = name
        return [known[problem] for problem in problems]

    def _cell_id(self, cell: Cell, variant: str) -> str:
        """A user's score trains nothing, so its code is in no fit's hash. It changes the cell's figures, though."""
        scores = [self._scores[path] for rule in cell.rules for path in rule.plugins()]
        return digest(cell.keys, variant, list(self.schedule.job_for(cell, self._seeds).fits), *scores)[:12]

    def _tried_scores(self) -> dict[str, str]:
        """The code hash of each of the user's scores, once it has ranked some made-up logits."""
        classes = {data: dataset.graph.num_classes for data, dataset in self.schedule.datasets.items()}
        uses = {
            (path, classes[cell.data]) for cell in self.plan.cells for rule in cell.rules for path in rule.plugins()
        }
        for path, count in uses:
            sureness(path, np.random.default_rng(0).normal(size=(count + 1, count)))
        return {path: plugin_hash(path) for path, _ in uses}

    def _planned(self, grid_cell: str, variant: str) -> PlannedCell:
        label = f"{self.plan.label(self._grid[grid_cell])} {variant}".strip()
        return PlannedCell(grid_cell=grid_cell, variant=variant, label=label)

    def _train_cell(self, grid_cell: str, cell: Cell, variant: str, trial: int | None = None) -> None:
        self.schedule.require(cell, self._seeds, partial(self._end_cell, grid_cell, cell, variant, trial))

    def _end_cell(self, grid_cell: str, cell: Cell, variant: str, trial: int | None, results: list[SeedResult]) -> None:
        planned = self._planned(grid_cell, variant)
        if trial is not None:
            planned.label = f"{self.plan.label(cell)} frontier trial {trial}"
        fits = [(seed, hashed, fit) for seed, hashed, fit in results if isinstance(fit, StoredFit)]
        record = CellRecord(
            **dict(planned),
            cell=self._cell_id(cell, variant),
            keys=self._keys(cell),
            trial=trial,
            splits=self._record_splits(cell, self._seeds),
            rows=[result_row(rule, cell.config.objective.kind, *fit) for rule in cell.rules for fit in fits],
            missing=[MissingFit(planned.label, seed, why) for seed, _, why in results if isinstance(why, str)],
        )
        self._manifest.append(record)
        if not record.missing:
            self._on_cell(CellResult.from_record(record, self.store))

    def _keys(self, cell: Cell) -> Keys:
        return cell.keys | {"split": cell.split.kind_for(self.schedule.datasets[cell.data].graph)}

    def _end_trial(self, grid_cell: str, trial: "Trial") -> None:
        cell, tuning = self._grid[grid_cell], self.plan.space.tune
        assert tuning
        search = digest(grid_cell, tuning.model_dump(exclude={"trials"}), cell.rules[0].to_keys())[:12]
        self._on_trial(
            TrialResult(
                search=search,
                goals=tuning.goals,
                maximize=bool(tuning.maximize),
                search_label=self.plan.label(cell, without=trial.params),
                search_keys=self._keys(cell),
                identity=digest(search, trial.row(), trial.hashes)[:12],
                curves={seed: fit.curve for seed, hashed in trial.hashes.items() if (fit := self.store.load(hashed))},
                number=trial.number,
                state=str(trial.state),
                params=trial.params,
                value=trial.value,
                metrics=trial.metrics,
                seconds=sum(trial.spent.values()),
                epochs=trial.epochs,
            )
        )

    def _end_search(self, grid_cell: str, search: "Search") -> None:
        label, tuning, winners = self.plan.label(search.cell), search.tuning, search.winners()
        record = SearchRecord(
            grid_cell=grid_cell,
            trials=[trial.row() for trial in search.trials],
            splits=self._record_splits(search.cell, range(tuning.seeds)),
            seeds_tried=[trial.seeds for trial in search.trials],
            importance=[{"param": key, "importance": share} for key, share in search.importance().items()],
            missing=[MissingFit(f"{label} trial {number}", seed, why) for number, seed, why in search.missing],
        )
        self._manifest.append(record)
        self._winners[grid_cell] = {trial.number: trial.params for trial in winners}
        self.schedule.expect(len(winners) * len(self._seeds) - tuning.winners_fits(len(self._seeds)))
        for trial in winners:
            variant, number = ("frontier", trial.number) if tuning.is_frontier else ("tuned", None)
            self._train_cell(grid_cell, trial.cell, variant, number)
        if not winners and not tuning.is_frontier:
            none = [SeedResult(seed, "", "every trial of its search diverged or failed") for seed in self._seeds]
            self._end_cell(grid_cell, search.cell, "tuned", None, none)
