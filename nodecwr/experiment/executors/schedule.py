"""Which fits are still to train, and what follows once they are in the store."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

from nodecwr.experiment.datasets import Dataset
from nodecwr.experiment.space.plan import Cell
from nodecwr.experiment.store.code_hash import training_code_hash
from nodecwr.experiment.store.fits import FitStore, StoredFit, fit_hash
from nodecwr.experiment.trial import Job, Outcome

SweepProgress = Callable[[float, int], None]  # fits trained, and fits to train


class SeedResult(NamedTuple):
    seed: int
    hashed: str
    outcome: Outcome


@dataclass
class _Request:
    fits: dict[int, str]
    then: Callable[[list[SeedResult]], None]
    awaited: int = 0


class Schedule:
    """A queue of jobs that knows nothing of who runs them. A stored or queued fit is never queued again."""

    def __init__(self, datasets: dict[str, Dataset], store: FitStore, planned: int, progress: SweepProgress) -> None:
        self.datasets, self.store = datasets, store
        self.jobs: deque[Job] = deque()
        self.trained = 0
        self._planned, self._progress = planned, progress
        self._waiting: dict[str, list[_Request]] = {}
        self._ready: deque[_Request] = deque()
        self._failures: dict[str, str] = {}
        self._under_way: dict[str, float] = {}
        self._code: dict[tuple[str, ...], str] = {}

    def job_for(self, cell: Cell, seeds: range) -> Job:
        plugins, keys = tuple(cell.config.plugins()), cell.config.to_keys()
        if plugins not in self._code:
            self._code[plugins] = training_code_hash(cell.config)
        code, dataset = self._code[plugins], self.datasets[cell.data]
        problems = [dataset.problem(cell.split, seed, cell.needs_calibration) for seed in seeds]
        return Job(cell.data, keys, code, {fit_hash(keys, code, name): name for name in problems})

    def require(self, cell: Cell, seeds: range, then: Callable[[list[SeedResult]], None]) -> None:
        """Queue the fits that are missing. `then` gets them all, from `settle`, once the last has ended."""
        job = self.job_for(cell, seeds)
        request, new = _Request(dict(zip(seeds, job.fits, strict=True)), then), {}
        for hashed, problem in job.fits.items():
            if hashed not in self._waiting and not self._outcome(hashed):
                new[hashed], self._waiting[hashed] = problem, []
            if hashed in self._waiting:
                self._waiting[hashed].append(request)
                request.awaited += 1
        self.expect(len(new) - len(seeds))
        if new:
            self.jobs.append(replace(job, fits=new))
        if not request.awaited:
            self._ready.append(request)

    def expect(self, more_fits: int) -> None:
        """Correct the number of fits to train, which starts as if none were stored."""
        self._planned += more_fits

    def settle(self) -> None:
        """Answer the requests whose fits have all ended. The answers may make new requests."""
        while self._ready:
            request = self._ready.popleft()
            request.then(
                [
                    SeedResult(seed, hashed, self._outcome(hashed) or "its file vanished from the store")
                    for seed, hashed in request.fits.items()
                ]
            )
        if self.jobs or self.trained:
            self._show_progress()

    def advance(self, job: Job, share: float) -> None:
        self._under_way[next(iter(job.fits))] = share * len(job.fits)
        self._show_progress()

    def finish(self, job: Job, outcomes: list[Outcome]) -> None:
        for (hashed, problem), outcome in zip(job.fits.items(), outcomes, strict=True):
            if isinstance(outcome, StoredFit):
                for part, held in self.datasets[job.data].splits[problem].held_out.items():
                    outcome.arrays.update({f"{part}.nodes": held.nodes, f"{part}.labels": held.labels})
                self.store.save(hashed, outcome)
            else:
                self._failures[hashed] = outcome
            for request in self._waiting.pop(hashed):
                request.awaited -= 1
                if not request.awaited:
                    self._ready.append(request)
            self._under_way.pop(hashed, None)
        self.trained += len(job.fits)
        self.settle()

    def _outcome(self, hashed: str) -> Outcome | None:
        return self._failures.get(hashed) or self.store.load(hashed)

    def _show_progress(self) -> None:
        self._progress(self.trained + sum(self._under_way.values()), self._planned)
