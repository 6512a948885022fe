"""The schedule knows which fits are still to train, and whom to tell once they are in the store."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from nodecwr.experiment.datasets import Dataset
from nodecwr.experiment.space.cell import Cell
from nodecwr.experiment.store.code_hash import CodeHasher
from nodecwr.experiment.store.fits import FitStore, StoredFit, fit_hash
from nodecwr.experiment.trial import FitFailure, Job, Outcome

SweepProgress = Callable[[float, int], None]  # it gets the number of fits trained, and the number to train


class SeedResult(NamedTuple):
    """This is what became of one seed of a cell."""

    seed: int
    fit_hash: str
    outcome: Outcome


@dataclass
class _Request:
    fit_of_seed: dict[int, str]
    on_done: Callable[[list[SeedResult]], None]
    unfinished: int = 0


class Schedule:
    """A schedule is a queue of jobs that knows nothing of who runs them. No stored or queued fit is queued again.

    Attributes:
        jobs: The jobs that no executor has taken yet.
        trained: How many fits have ended in this invocation, the failed ones included.
        code: What hashes the code of this sweep's plug-ins.
    """

    def __init__(
        self, datasets: dict[str, Dataset], store: FitStore, planned_fits: int, progress: SweepProgress
    ) -> None:
        self.datasets = datasets
        self.store = store
        self.code = CodeHasher()
        self.jobs: deque[Job] = deque()
        self.trained = 0
        self._fits_to_train = planned_fits
        self._progress = progress
        self._requests_by_fit: dict[str, list[_Request]] = {}  # of the fits that are queued or training
        self._ready: deque[_Request] = deque()
        self._failures: dict[str, FitFailure] = {}
        self._partly_trained: dict[str, float] = {}  # how many fits' worth each running job has done

    @property
    def any_refused(self) -> bool:
        """Whether a fit has failed because of something that the user gave."""
        return any(failure.is_refusal for failure in self._failures.values())

    def job_for(self, cell: Cell, seeds: range) -> Job:
        """Return the job that would train all these seeds of a cell, whether or not they are stored."""
        code = self.code.hash(cell.config.plugins())
        train_keys = cell.train_keys
        fits = {}
        for seed in seeds:
            problem = self.datasets[cell.data].problem(cell.split, seed, cell.rules, cell.published_split)
            fits[fit_hash(train_keys, code.digest, problem)] = problem
        return Job(cell.data, train_keys, code, fits)

    def request(self, cell: Cell, seeds: range, on_done: Callable[[list[SeedResult]], None]) -> None:
        """Queue those of a cell's fits that are missing. `deliver` calls `on_done` once the last has ended."""
        job = self.job_for(cell, seeds)
        request = _Request(dict(zip(seeds, job.fits, strict=True)), on_done)
        new_fits = {}
        for hashed, problem in job.fits.items():
            if hashed not in self._requests_by_fit:
                if self._outcome(hashed):
                    continue
                new_fits[hashed] = problem
                self._requests_by_fit[hashed] = []
            self._requests_by_fit[hashed].append(request)
            request.unfinished += 1

        self.correct_total(len(new_fits) - len(seeds))
        if new_fits:
            self.jobs.append(replace(job, fits=new_fits))
        if not request.unfinished:
            self._ready.append(request)

    def correct_total(self, more_fits: int) -> None:
        """Correct the number of fits to train, which starts as if none were stored and no trial were pruned."""
        self._fits_to_train += more_fits

    def deliver(self) -> None:
        """Answer the requests whose fits have all ended. An answer may make new requests."""
        vanished = FitFailure("its file vanished from the store")
        while self._ready:
            request = self._ready.popleft()
            results = [
                SeedResult(seed, hashed, self._outcome(hashed) or vanished)
                for seed, hashed in request.fit_of_seed.items()
            ]
            request.on_done(results)
        if self.jobs or self.trained:
            self._show_progress()

    def advance(self, job: Job, share: float) -> None:
        """Note that a running job has done this share of its work."""
        self._partly_trained[job.first_fit] = share * len(job.fits)
        self._show_progress()

    def finish(self, job: Job, outcomes: Sequence[Outcome]) -> None:
        """Store the outcome of each of a job's fits, and answer the requests that this completes."""
        for (hashed, problem), outcome in zip(job.fits.items(), outcomes, strict=True):
            if isinstance(outcome, FitFailure):
                self._failures[hashed] = outcome
            else:
                self.store.save(hashed, self._with_labels(outcome, job.data, problem))
            for request in self._requests_by_fit.pop(hashed):
                request.unfinished -= 1
                if not request.unfinished:
                    self._ready.append(request)
        self._partly_trained.pop(job.first_fit, None)
        self.trained += len(job.fits)
        self.deliver()

    def _with_labels(self, fit: StoredFit, data: str, problem: str) -> StoredFit:
        """Add the held-out nodes and their labels, and the columns that rules read, which the worker never had."""
        arrays = dict(fit.arrays)
        split = self.datasets[data].splits[problem]
        for part, scores in split.with_columns(fit.scores).items():
            arrays |= {f"{part}/{name}.column": column for name, column in scores.columns.items()}
        for part, labelled in split.held_out.items():
            arrays[f"{part}.nodes"] = labelled.nodes
            arrays[f"{part}.labels"] = labelled.labels
        return replace(fit, arrays=arrays)

    def _outcome(self, hashed: str) -> Outcome | None:
        return self._failures.get(hashed) or self.store.load(hashed)

    def _show_progress(self) -> None:
        self._progress(self.trained + sum(self._partly_trained.values()), self._fits_to_train)
