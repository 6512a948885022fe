"""The runner carries out a plan: it has the fits trained that the store lacks, and records each cell as it ends."""

import logging
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nodecwr.errors import InputError
from nodecwr.experiment.datasets import Dataset
from nodecwr.experiment.executors.executor import Executor
from nodecwr.experiment.executors.inline import InlineExecutor
from nodecwr.experiment.executors.ray_tune import RayTuneExecutor
from nodecwr.experiment.executors.resources import Resources
from nodecwr.experiment.notes import graph_notes
from nodecwr.experiment.plugin_metrics import try_metric
from nodecwr.experiment.recorder import Recorder
from nodecwr.experiment.results import CellResult, Result, SearchResult, Sweep
from nodecwr.experiment.schedule import Schedule, SeedResult, SweepProgress
from nodecwr.experiment.space.cell import Cell
from nodecwr.experiment.space.data_sources import Sources, read_source
from nodecwr.experiment.space.plan import Plan
from nodecwr.experiment.space.sections import TWO_CLASS_GOALS, Keys, Tuning
from nodecwr.experiment.space.winners import write_winners
from nodecwr.experiment.store.fits import FitStore
from nodecwr.experiment.store.manifest import make_folder
from nodecwr.experiment.trial import FitFailure
from nodecwr.rules.plugin_score import PluginScore

if TYPE_CHECKING:
    from nodecwr.experiment.space.search import Search, Trial


class Runner:
    """Building a runner reads the data and makes every split, so that bad input is refused before any training.

    Args:
        plan: The cells to run.
        sources: How to read each graph.
        out: The folder of the fit store and of all sweeps.
        name: The sweep's name.
        progress: It gets the number of fits trained, and the number to train.
        graphs: The graphs that were given in memory, by name.
    """

    def __init__(
        self,
        plan: Plan,
        sources: Sources,
        out: Path,
        name: str,
        progress: SweepProgress,
        graphs: Mapping[str, Any] = {},
    ) -> None:
        self.plan = plan
        self.name = name
        self.store = FitStore(out)
        datasets = {}
        for cell in plan.cells:
            if cell.data not in datasets:
                data = cell.keys["data"]
                graph = read_source(sources[data], graphs.get(data), cell.keys)
                datasets[cell.data] = Dataset(graph, plan.plugins, plan.sets_aside)
        self.schedule = Schedule(datasets, self.store, plan.fits, progress)
        self._seeds = range(plan.space.seeds)
        self._winners: dict[str, dict[int, Keys]] = {}  # by grid cell: the settings of its best trials, by number

        self._try_users_scores()
        for path in plan.space.metrics:
            for dataset in datasets.values():
                try_metric(path, dataset.graph.num_classes)
        self._prepare_fits()
        self.notes = [*graph_notes(plan, datasets), *self.schedule.code.notes]
        self.recorder = Recorder(plan, self.schedule, sources, self.notes, out, name)
        make_folder(out, name)

    def _try_users_scores(self) -> None:
        """Have each of the user's confidence scores rank some made-up logits, so that a broken one fails now."""
        uses: set[tuple[str, int]] = set()
        for cell in self.plan.cells:
            num_classes = self.schedule.datasets[cell.data].graph.num_classes
            uses.update((path, num_classes) for path in cell.rule_plugins)
        for path, num_classes in sorted(uses):
            PluginScore(path).check(num_classes)

    def _prepare_fits(self) -> None:
        """Hash every plug-in, find every positive class, and build every problem. Workers get those up front."""
        for path in sorted(self.plan.plugins):
            self.schedule.code.hash([path])
        tuning = self.plan.space.tune
        for cell in self.plan.cells:
            self.schedule.job_for(cell, self._seeds)
            for rule in cell.rules:
                self.schedule.datasets[cell.data].resolve(rule)
            if not tuning:
                continue
            self.schedule.job_for(cell, range(tuning.seeds))
            num_classes = self.schedule.datasets[cell.data].graph.num_classes
            if tuning.goals[0] in TWO_CLASS_GOALS and num_classes != 2:
                raise InputError.of(
                    "goal_needs_two_classes",
                    "tune.maximize={goal} needs two classes, and {data} has {count}.",
                    goal=tuning.goals[0],
                    data=cell.data,
                    count=num_classes,
                )

    def run(
        self,
        resources: Resources,
        on_result: Callable[[Result], None],
        on_end: Callable[[Sweep], None] = lambda sweep: None,
        while_ray_starts: Callable[[], None] = lambda: None,
    ) -> Sweep:
        """Train what is missing, write the tables, and return the sweep.

        Args:
            resources: Where to train.
            on_result: It gets each cell that has all its fits, whether they are new or stored. It also gets each trial
                of a search as that ends, and then the search if it has a winner.
            on_end: It gets the whole sweep.
            while_ray_starts: It is called in the seconds for which this process would only wait.
        """
        self._on_result = on_result
        for note in self.notes:
            logging.getLogger(__name__).warning(note)

        for grid_cell, cell in self.recorder.grid.items():
            if self.plan.space.tune:
                self._start_search(grid_cell, cell, self.plan.space.tune)
            self._request_cell(grid_cell, cell, self.plan.variants[0])
        self.schedule.deliver()

        if not self.schedule.jobs:
            return self._end_sweep(on_end)
        with self._executor(resources.without_unusable_gpu(), while_ray_starts) as executor:
            executor.run(self.schedule)
            return self._end_sweep(on_end)  # meanwhile Ray winds down, which takes over a second

    def _executor(self, resources: Resources, while_ray_starts: Callable[[], None]) -> Executor:
        if resources.inline:
            return InlineExecutor(resources)
        return RayTuneExecutor(resources, self.plan.plugins, while_ray_starts)

    def _request_cell(self, grid_cell: str, cell: Cell, variant: str, trial: int | None = None) -> None:
        self.schedule.request(cell, self._seeds, partial(self._end_cell, grid_cell, cell, variant, trial))

    def _end_cell(self, grid_cell: str, cell: Cell, variant: str, trial: int | None, results: list[SeedResult]) -> None:
        record = self.recorder.record_cell(grid_cell, cell, variant, trial, results)
        if not record.missing:
            self._on_result(CellResult.from_record(record, self.store))

    def _start_search(self, grid_cell: str, cell: Cell, tuning: Tuning) -> None:
        from nodecwr.experiment.space.search import Search  # a sweep without a search need not import Optuna

        on_trial = partial(self._end_trial, grid_cell)
        on_done = partial(self._end_search, grid_cell)
        Search(cell, tuning, self.schedule, on_trial, on_done).start()

    def _end_trial(self, grid_cell: str, trial: "Trial") -> None:
        self._on_result(self.recorder.trial_result(grid_cell, trial))

    def _end_search(self, grid_cell: str, search: "Search") -> None:
        """Record the search, and have its winners trained on all the seeds."""
        self.recorder.record_search(grid_cell, search)
        winners = search.winners()
        self._winners[grid_cell] = {trial.number: trial.params for trial in winners}
        if winners:
            winning_trials = [self.recorder.trial_result(grid_cell, trial) for trial in winners]
            self._on_result(SearchResult(len(search.trials), winning_trials))
        planned_fits = search.tuning.winners_fits(len(self._seeds))
        self.schedule.correct_total(len(winners) * len(self._seeds) - planned_fits)

        if search.tuning.is_frontier:
            for trial in winners:
                self._request_cell(grid_cell, trial.cell, "frontier", trial.number)
        elif winners:
            self._request_cell(grid_cell, winners[0].cell, "tuned")
        else:
            failure = FitFailure("every trial of its search diverged or failed")
            results = [SeedResult(seed, "", failure) for seed in self._seeds]
            self._end_cell(grid_cell, search.cell, "tuned", None, results)

    def _end_sweep(self, on_end: Callable[[Sweep], None]) -> Sweep:
        sweep = Sweep(self.recorder.manifest)
        sweep.write_tables()
        winners = []
        for grid_cell, cell in self.recorder.grid.items():
            if self._winners.get(grid_cell):
                winners.append((cell, self._winners[grid_cell]))
        write_winners(self.plan, self.name, winners, sweep.folder / "winners.yaml")
        on_end(sweep)
        return sweep
