"""A search is one Optuna study inside one cell, judged on validation nodes only.

The study keeps no database. Its asks and tells come in one fixed order, however the workers are timed, so
the same command replays it exactly from the fit store, and a larger `trials` carries it on.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from math import isnan, nan
from statistics import fmean
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.study import StudyDirection
from optuna.trial import TrialState

from nodecwr.core.config import EpochConfig
from nodecwr.experiment.measurement import val_metrics
from nodecwr.experiment.schedule import Schedule, SeedResult
from nodecwr.experiment.space.cell import Cell
from nodecwr.experiment.space.sections import Keys, Range, Tuning, tidy
from nodecwr.experiment.store.fits import StoredFit
from nodecwr.experiment.trial import FitFailure
from nodecwr.rules import Rule

RANDOM_TRIALS = 10  # before TPE takes over; this is Optuna's own default


@contextmanager
def _quiet_optuna() -> Iterator[None]:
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
    """A trial is one setting of the parameters. Its stages are the rungs, and then a whole fit of all its seeds.

    Attributes:
        cell: The searched cell with `params` filled in.
        state: None while it is under way, and then "complete", "pruned" or "failed".
        seconds_by_fit: The time of each fit of all its stages, by the fit's hash.
        failures: Why a seed has no fit. A trial ends with the first stage that has one.
        fit_of_seed, epochs, value, metrics: These are of its latest stage: the fits' hashes, the longest one's
            epochs, and the means of the goal and of all the validation metrics.
    """

    optuna_trial: optuna.Trial
    params: Keys
    cell: Cell
    state: str | None = None
    stages_done: int = 0
    seconds_by_fit: dict[str, float] = field(default_factory=dict)
    failures: dict[int, FitFailure] = field(default_factory=dict)
    fit_of_seed: dict[int, str] = field(default_factory=dict)
    epochs: int = 0
    value: float = nan
    metrics: dict[str, float] = field(default_factory=dict)

    @property
    def number(self) -> int:
        """Its place in the search, from 0."""
        return self.optuna_trial.number

    def row(self) -> Keys:
        """Return its row of `Sweep.trials`. That is the same in every run, so it leaves the time out."""
        return {
            "number": self.number,
            "state": self.state,
            "value": self.value,
            "fits": len(self.seconds_by_fit),
            "epochs": self.epochs,
            **self.params,
            **self.metrics,
        }

    def record_stage(self, results: list[SeedResult], rule: Rule) -> None:
        """Take in the fits of a stage. Unless every seed trained well, the trial has no metrics."""
        fits = []
        for seed, fit_hash, outcome in results:
            if isinstance(outcome, FitFailure):
                self.failures[seed] = outcome
                self.seconds_by_fit[fit_hash] = 0
            else:
                fits.append(outcome)
                self.seconds_by_fit[fit_hash] = outcome.seconds
        self.stages_done += 1
        self.fit_of_seed = {result.seed: result.fit_hash for result in results}
        self.epochs = max((fit.epochs for fit in fits), default=0)
        all_trained = not self.failures and all(fit.status == "ok" for fit in fits)
        self.metrics = _mean_val_metrics(self.cell, rule, fits) if all_trained else {}


class Search:
    """A search asks the schedule for its trials' fits, and moves on each time that some have ended.

    Args:
        cell: The cell whose keys the trials change.
        tuning: The space's `tune` section.
        schedule: What has the fits trained.
        on_trial: It gets each trial that has ended, in the order of their numbers.
        on_done: It gets the search, after the last trial.
    """

    def __init__(
        self,
        cell: Cell,
        tuning: Tuning,
        schedule: Schedule,
        on_trial: Callable[[Trial], None],
        on_done: Callable[["Search"], None],
    ) -> None:
        self.cell = cell
        self.tuning = tuning
        self.trials: list[Trial] = []
        self._schedule = schedule
        self._on_trial = on_trial
        self._on_done = on_done
        self._rungs = cell.rungs(tuning)
        self._num_told = 0
        params = cell.searched_params(tuning)
        self._distributions = {key: _distribution(cell, key, values) for key, values in params.items()}

        # The first trial after the random ones is asked for while `parallel` - 1 of those may still be under way.
        told_before_tpe = max(1, RANDOM_TRIALS - tuning.parallel + 1)
        direction = StudyDirection.MAXIMIZE if tuning.maximize else StudyDirection.MINIMIZE
        with _quiet_optuna():
            sampler = optuna.samplers.TPESampler(seed=tuning.sampler_seed, n_startup_trials=told_before_tpe)
            self._study = optuna.create_study(sampler=sampler, directions=[direction] * len(tuning.goals))

    def start(self) -> None:
        """Request the fits of the first trials."""
        self._advance()

    def winners(self) -> list[Trial]:
        """Return the best trial, or those that no other beats in both accuracy and coverage. Of equals, the first."""
        trial_by_values: dict[tuple[float, ...], Trial] = {}
        for best in self._study.best_trials:
            trial_by_values.setdefault(tuple(best.values), self.trials[best.number])
        return sorted(trial_by_values.values(), key=lambda trial: trial.metrics["val_coverage"])

    def importance(self) -> dict[str, float]:
        """Return each parameter's share in what sets the best trials apart, or nothing if all did equally well."""
        distinct_values = {trial.value for trial in self.trials if trial.state == "complete"}
        if self.tuning.is_frontier or len(distinct_values) < 2:
            return {}
        with _quiet_optuna():
            return optuna.importance.get_param_importances(self._study)

    def _advance(self) -> None:
        """Ask for trial n when exactly the trials up to n - `parallel` are told. The random ones need not wait."""
        while len(self.trials) < self.tuning.trials:
            number = len(self.trials)
            if number >= RANDOM_TRIALS:
                must_be_told = number - self.tuning.parallel + 1
                self._tell_ended_trials(must_be_told)
                if self._num_told < must_be_told:
                    return
            self._ask()
        self._tell_ended_trials(len(self.trials))
        if self._num_told == len(self.trials):
            self._on_done(self)

    def _ask(self) -> None:
        with _quiet_optuna():
            optuna_trial = self._study.ask(self._distributions)
        params = {}
        for key, value in optuna_trial.params.items():
            params[key] = tidy(value) if isinstance(self._distributions[key], FloatDistribution) else value
        trial = Trial(optuna_trial, params, self.cell.with_keys(params))
        self.trials.append(trial)
        self._request_next_stage(trial)

    def _tell_ended_trials(self, limit: int) -> None:
        """Tell the study of trials in their order, until `limit` are told or one is still under way."""
        while self._num_told < limit:
            trial = self.trials[self._num_told]
            if trial.state is None:
                return
            self._tell(trial)
            self._num_told += 1
            self._on_trial(trial)

    @_quiet_optuna()
    def _tell(self, trial: Trial) -> None:
        if trial.state == "failed":
            self._study.tell(trial.optuna_trial, state=TrialState.FAIL)
        elif trial.state == "pruned":
            trial.optuna_trial.report(trial.value, step=trial.stages_done)
            self._study.tell(trial.optuna_trial, state=TrialState.PRUNED)
        else:
            values = [trial.metrics[goal] for goal in self.tuning.goals]
            # To answer no node is to have no accuracy, which every other point of a frontier beats.
            self._study.tell(trial.optuna_trial, [0 if isnan(value) else value for value in values])

    def _request_next_stage(self, trial: Trial) -> None:
        """An early rung is a fit with fewer `max_epochs`, and is stored as just that."""
        cell = trial.cell
        seeds = range(self.tuning.seeds)
        if trial.stages_done < len(self._rungs):
            seeds = range(1)
            rung_epochs = self._rungs[trial.stages_done].epochs
            if rung_epochs and isinstance(cell.config, EpochConfig):
                cell = cell.with_keys({"max_epochs": min(rung_epochs, cell.config.max_epochs)})
        self._schedule.request(cell, seeds, partial(self._end_stage, trial))

    def _end_stage(self, trial: Trial, results: list[SeedResult]) -> None:
        trial.record_stage(results, self._schedule.datasets[self.cell.data].resolve(trial.cell.rules[0]))
        if self.tuning.is_frontier:
            has_failed = not trial.metrics
        else:
            trial.value = trial.metrics.get(self.tuning.goals[0], nan)
            has_failed = isnan(trial.value)
        if has_failed:
            self._end_trial(trial, "failed")
        elif trial.stages_done > len(self._rungs):
            self._end_trial(trial, "complete")
        self._judge_rungs()
        self._advance()

    def _judge_rungs(self) -> None:
        """Each rung takes the trials in their order, so one that has got there may have to wait for an earlier one."""
        for stage, rung in enumerate(self._rungs):
            for trial in self.trials[rung.next_trial :]:
                has_ended = trial.state is not None
                if not has_ended and trial.stages_done <= stage:
                    break
                rung.next_trial += 1
                if has_ended:
                    continue
                loss = -trial.value if self.tuning.maximize else trial.value
                if rung.judge(loss):
                    self._request_next_stage(trial)
                else:
                    self._end_trial(trial, "pruned")

    def _end_trial(self, trial: Trial, state: str) -> None:
        trial.state = state
        stopped_at_a_rung = trial.stages_done <= len(self._rungs)
        if stopped_at_a_rung:
            skipped_fits = len(self._rungs) - trial.stages_done + self.tuning.seeds
            self._schedule.correct_total(-skipped_fits)


def _mean_val_metrics(cell: Cell, rule: Rule, fits: list[StoredFit]) -> dict[str, float]:
    """Return each validation metric under the rule, as a mean over the seeds for which it is defined."""
    by_seed = [val_metrics(fit.scores, fit.held_out, rule, cell.config.objective.kind, cell.metrics) for fit in fits]
    means = {}
    for name in by_seed[0]:
        defined = [metrics[name] for metrics in by_seed if not isnan(metrics[name])]
        means[name] = fmean(defined) if defined else nan
    return means


def _distribution(cell: Cell, key: str, values: Range | list[Any]) -> BaseDistribution:
    if not isinstance(values, Range):
        return CategoricalDistribution(values)
    if cell.takes_integers(key, values):
        low, high = values.ends(integers=True)
        return IntDistribution(int(low), int(high), log=values.log)
    return FloatDistribution(values.low, values.high, log=values.log)
