"""One Optuna study inside one cell, judged on validation nodes only.

The study keeps no database. Its asks and tells come in one fixed order, however the workers are timed, so
the same command replays it exactly from the fit store, and a larger `trials` carries it on.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from math import inf, isnan, nan
from statistics import fmean
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.study import StudyDirection
from optuna.trial import TrialState

from nodecwr.experiment.executors.schedule import Schedule, SeedResult
from nodecwr.experiment.figures import val_figures
from nodecwr.experiment.space.plan import Cell
from nodecwr.experiment.space.sections import Keys, Range, Tuning, tidy
from nodecwr.experiment.store.fits import StoredFit

RANDOM_TRIALS = 10
STATES = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "failed": TrialState.FAIL}


@contextmanager
def _quiet() -> Iterator[None]:
    """Silence Optuna for one call, and not for the caller's own studies."""
    logger = logging.getLogger("optuna")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)


@dataclass
class Trial:
    """Its stages are the rungs, and then all its seeds in full."""

    asked: optuna.Trial
    params: Keys
    cell: Cell
    stages: int = 0  # that have ended
    spent: dict[str, float] = field(default_factory=dict)  # the seconds of each of its fits, by hash
    state: str | None = None
    # Of its latest stage:
    seeds: int = 0
    epochs: int = 0
    value: float = nan
    metrics: dict[str, float] = field(default_factory=dict)
    hashes: dict[int, str] = field(default_factory=dict)

    @property
    def number(self) -> int:
        return self.asked.number

    @property
    def fits(self) -> int:
        return len(self.spent)

    def row(self) -> Keys:
        """The same in every run, so without its time."""
        facts = {name: getattr(self, name) for name in ("number", "state", "value", "fits", "epochs")}
        return facts | self.params | self.metrics


class Search:
    """`on_trial` hears of each trial that has ended, in their order, and `then` of the whole search."""

    def __init__(
        self,
        cell: Cell,
        tuning: Tuning,
        schedule: Schedule,
        on_trial: Callable[[Trial], None],
        then: Callable[["Search"], None],
    ) -> None:
        self.cell, self.trials = cell, list[Trial]()
        self.missing: list[tuple[int, int, str]] = []  # trial, seed, reason
        self.tuning, self._schedule, self._on_trial, self._then = tuning, schedule, on_trial, then
        self._distributions = {key: _distribution(cell, key, values) for key, values in cell.searched(tuning).items()}
        self._rungs = cell.rungs(tuning)
        self._sign = -1 if tuning.maximize else 1
        self._told = 0
        known_first = max(1, RANDOM_TRIALS - tuning.parallel + 1)
        with _quiet():
            sampler = optuna.samplers.TPESampler(seed=tuning.sampler_seed, n_startup_trials=known_first)
            directions = [StudyDirection.MAXIMIZE if tuning.maximize else StudyDirection.MINIMIZE] * len(tuning.goals)
            self._study = optuna.create_study(sampler=sampler, directions=directions)
        self._advance()

    def winners(self) -> list[Trial]:
        """The best trial, or those that no other beats in both accuracy and coverage. Of equals, the first."""
        distinct = {tuple(best.values): self.trials[best.number] for best in reversed(self._study.best_trials)}
        return sorted(distinct.values(), key=lambda trial: trial.metrics["val_coverage"])

    @_quiet()
    def importance(self) -> dict[str, float]:
        """Each parameter's share in what sets the best trials apart. Empty while all did equally well."""
        if self.tuning.is_frontier or len({trial.value for trial in self.trials if trial.state == "complete"}) < 2:
            return {}
        return optuna.importance.get_param_importances(self._study)

    def _advance(self) -> None:
        """Ask trial n with exactly the trials up to n - `parallel` told. Random ones need not wait."""
        while (number := len(self.trials)) < self.tuning.trials:
            if number >= RANDOM_TRIALS and not self._tell(number - self.tuning.parallel + 1):
                return
            self._ask()
        if self._tell(len(self.trials)):
            self._then(self)

    def _tell(self, count: int) -> bool:
        while self._told < count and (trial := self.trials[self._told]).state:
            # To answer no node is to have no accuracy, which every other point of a frontier beats.
            values = [0 if isnan(value := trial.metrics.get(goal, nan)) else value for goal in self.tuning.goals]
            with _quiet():
                if trial.state == "pruned":
                    trial.asked.report(trial.value, step=trial.stages)
                self._study.tell(trial.asked, values if trial.state == "complete" else None, STATES[trial.state])
            self._told += 1
            self._on_trial(trial)
        return self._told >= count

    @_quiet()
    def _ask(self) -> None:
        asked = self._study.ask(self._distributions)
        params = {
            key: tidy(value) if isinstance(self._distributions[key], FloatDistribution) else value
            for key, value in asked.params.items()
        }
        self.trials.append(Trial(asked, params, self.cell.with_keys(params)))
        self._train(self.trials[-1])

    def _train(self, trial: Trial) -> None:
        """An early rung is a fit with fewer `max_epochs`, and is stored as just that."""
        cell, seeds = trial.cell, range(self.tuning.seeds)
        if trial.stages < len(self._rungs):
            epochs = min(self._rungs[trial.stages].epochs or inf, cell.config.max_epochs)
            cell, seeds = cell.with_keys({"max_epochs": epochs}), range(1)
        self._schedule.require(cell, seeds, partial(self._end_stage, trial))

    def _end_stage(self, trial: Trial, results: list[SeedResult]) -> None:
        fits = [fit for *_, fit in results if isinstance(fit, StoredFit)]
        self.missing += [(trial.number, seed, why) for seed, _, why in results if isinstance(why, str)]
        trial.stages += 1
        trial.spent |= {hashed: getattr(fit, "seconds", 0) for _, hashed, fit in results}
        trial.seeds, trial.epochs = len(results), max((fit.epochs for fit in fits), default=0)
        trial.hashes = {seed: hashed for seed, hashed, _ in results}
        sound = sum(fit.status == "ok" for fit in fits) == len(results)
        trial.metrics = _mean_figures(trial.cell, fits) if sound else {}
        trial.value = nan if self.tuning.is_frontier else trial.metrics.get(self.tuning.goals[0], nan)
        if not sound or (isnan(trial.value) and not self.tuning.is_frontier):
            self._end(trial, "failed")
        elif trial.stages > len(self._rungs):
            self._end(trial, "complete")
        self._judge_rungs()
        self._advance()

    def _judge_rungs(self) -> None:
        """Each rung takes the trials in their order, so one may have to wait for an earlier one."""
        for stage, rung in enumerate(self._rungs):
            for trial in self.trials[rung.judged :]:
                if not trial.state and trial.stages <= stage:
                    break
                rung.judged += 1
                if trial.state:
                    continue
                if rung.passes(self._sign * trial.value):
                    self._train(trial)
                else:
                    self._end(trial, "pruned")

    def _end(self, trial: Trial, state: str) -> None:
        trial.state = state
        if (rungs_left := len(self._rungs) - trial.stages) >= 0:
            self._schedule.expect(-rungs_left - self.tuning.seeds)


def _mean_figures(cell: Cell, fits: list[StoredFit]) -> dict[str, float]:
    """Validation figures under the first rule, over the seeds for which each is defined."""
    seeds = [val_figures(fit.scores, fit.held_out, cell.rules[0], cell.config.objective.kind) for fit in fits]
    return {name: fmean([own[name] for own in seeds if not isnan(own[name])] or [nan]) for name in seeds[0]}


def _distribution(cell: Cell, key: str, values: Range | list[Any]) -> BaseDistribution:
    if not isinstance(values, Range):
        return CategoricalDistribution(values)
    if cell.counts(key, values):
        low, high = values.ends(whole=True)
        return IntDistribution(int(low), int(high), log=values.log)
    return FloatDistribution(values.low, values.high, log=values.log)
