"""This module reads from the stored fits what each arm did on each node, for `paired.py` to compare."""

import json
from collections.abc import Sequence
from functools import cached_property
from math import nan

import numpy as np

from nodecwr.core.types import IntArray
from nodecwr.experiment.measurement import JACKKNIFE_GROUPS
from nodecwr.experiment.results import decide_again
from nodecwr.experiment.store.fits import StoredFit
from nodecwr.reporting.arms import Arm
from nodecwr.reporting.paired import Jackknife, Outcomes


class OutcomeReader:
    """An outcome reader puts the outcomes of one graph's arms on a common grid of seeds and nodes.

    `part` is "test" or "val". It reads no fit until it is first asked, since many reports compare nothing.
    """

    def __init__(self, arms: Sequence[Arm], part: str = "test") -> None:
        self._arms = arms
        self._part = part
        self._num_seeds = 1 + max(run["seed"] for arm in arms for run in arm.runs)
        self._cache: dict[Arm, Outcomes] = {}

    def outcomes(self, arm: Arm) -> Outcomes:
        """Return what an arm's rule decided on the part's nodes."""
        if arm not in self._cache:
            self._cache[arm] = self._read(arm)
        return self._cache[arm]

    def jackknife(self, arm: Arm, metric: str) -> Jackknife:
        """Return a test metric as the arm's rows recorded it, which is NaN for a seed that has no such record."""
        values = np.full(self._num_seeds, nan)
        left_out = np.full((self._num_seeds, JACKKNIFE_GROUPS), nan)
        for run in arm.finished_runs:
            recorded = json.loads(run["jackknife"]) if isinstance(run["jackknife"], str) else {}
            if metric in recorded:
                values[run["seed"]] = run[f"test_{metric}"]
                left_out[run["seed"]] = recorded[metric]
        return Jackknife(values, left_out)

    @cached_property
    def _fits(self) -> dict[str, StoredFit]:
        sweep_of_fit = {run["fit"]: arm.sweep for arm in self._arms for run in arm.finished_runs}
        return {fit_hash: sweep.stored_fit(fit_hash) for fit_hash, sweep in sweep_of_fit.items()}

    @cached_property
    def _column_of_node(self) -> IntArray:
        nodes_by_fit = [fit.held_out[self._part].nodes for fit in self._fits.values()]
        num_nodes = 1 + max(nodes.max(initial=0) for nodes in nodes_by_fit)
        ever_tested = np.zeros(num_nodes, dtype=bool)
        for nodes in nodes_by_fit:
            ever_tested[nodes] = True
        return np.cumsum(ever_tested) - 1

    def _read(self, arm: Arm) -> Outcomes:
        shape = (self._num_seeds, self._column_of_node[-1] + 1)
        tested = np.zeros(shape, dtype=bool)
        correct = np.zeros(shape, dtype=bool)
        accepted = np.zeros(shape, dtype=bool)
        score = np.full(shape, -np.inf)
        for run in arm.finished_runs:
            fit = self._fits[run["fit"]]
            decisions = decide_again(run, fit, self._part)
            labelled = fit.held_out[self._part]
            seed = run["seed"]
            columns = self._column_of_node[labelled.nodes]
            tested[seed, columns] = True
            correct[seed, columns] = decisions.best_guess == labelled.labels
            accepted[seed, columns] = decisions.accepted
            score[seed, columns] = decisions.score
        return Outcomes(tested, correct, accepted, score)
