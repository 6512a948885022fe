"""A schedule's jobs as Ray Tune trials. Workers return their fits, and only the driver writes."""

import pickle
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import ray
from ray import tune
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from nodecwr.experiment.cluster import live_nodes
from nodecwr.experiment.resources import Resources
from nodecwr.experiment.trial import Inputs, Job, run_job

if TYPE_CHECKING:
    from nodecwr.experiment.schedule import Schedule

ATTEMPTS = 3
REPORT_SECONDS = 1


def run_on_tune(schedule: "Schedule", resources: Resources, scratch: Path) -> None:
    nodes = live_nodes()
    slots, gpus = resources.slots(nodes), resources.gpu_share(nodes)
    # As bytes, since arrays come out of Ray's object store read-only.
    inputs = {data: ray.put(pickle.dumps(dataset.inputs)) for data, dataset in schedule.datasets.items()}
    trainable = tune.with_parameters(
        train_cell, inputs=inputs, device="cuda" if gpus else "cpu", threads=resources.cpus_per_trial
    )
    tuner = tune.Tuner(
        tune.with_resources(trainable, {"cpu": resources.cpus_per_trial, "gpu": gpus}),
        tune_config=tune.TuneConfig(
            search_alg=ScheduledJobs(schedule),
            scheduler=NewestFirst(),
            num_samples=-1,
            max_concurrent_trials=slots,
            reuse_actors=True,
            trial_dirname_creator=lambda trial: trial.trial_id,
        ),
        run_config=tune.RunConfig(name="sweep", storage_path=str(scratch), verbose=0),
    )
    try:
        tuner.fit()
    except tune.TuneError as error:
        # Tune wraps what the schedule raised, such as the message for a full disk.
        raise error.__context__ or error from None


def train_cell(
    config: dict[str, Any], inputs: dict[str, ray.ObjectRef], device: str, threads: int
) -> Iterator[dict[str, Any]]:
    """The trainable. A report waits for the driver, so training has a thread of its own."""
    job, shares = config["job"], [0.0]
    with ThreadPoolExecutor(1) as pool:
        outcomes = pool.submit(run_job, job, _fetch(inputs[job.data]), device, threads, shares.append)
        while not wait([outcomes], REPORT_SECONDS).done:
            yield {"share": shares[-1]}
    yield {"outcomes": outcomes.result()}


@lru_cache(maxsize=2)
def _fetch(inputs: ray.ObjectRef) -> Inputs:
    return pickle.loads(ray.get(inputs))


class ScheduledJobs(Searcher):
    """Suggests the schedule's next job, and hands it the results. A job whose worker died is queued again."""

    def __init__(self, schedule: "Schedule") -> None:
        super().__init__()
        self._schedule = schedule
        self._running: dict[str, Job] = {}
        self._deaths = Counter[str]()

    def suggest(self, trial_id: str) -> dict[str, Job] | str | None:
        if not self._schedule.jobs:
            return None if self._running else Searcher.FINISHED
        self._running[trial_id] = self._schedule.jobs.popleft()
        return {"job": self._running[trial_id]}

    def on_trial_result(self, trial_id: str, result: dict[str, Any]) -> None:
        if "share" in result:
            self._schedule.advance(self._running[trial_id], result["share"])
        else:
            self._schedule.finish(self._running.pop(trial_id), result["outcomes"])
            result["outcomes"].clear()  # Tune keeps each trial's last result

    def on_trial_complete(self, trial_id: str, result: dict | None = None, error: bool = False) -> None:
        if not (job := self._running.pop(trial_id, None)):
            return
        self._deaths.update(job.fits.keys())
        if self._deaths[next(iter(job.fits))] < ATTEMPTS:
            self._schedule.jobs.appendleft(job)
        else:
            reason = f"its worker died {ATTEMPTS} times; the usual cause is too little memory"
            self._schedule.finish(job, [reason] * len(job.fits))

    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles its searcher in order to resume, which is the fit store's job here."""
        return {}


class NewestFirst(FIFOScheduler):
    """Give a freed worker to the newest trial.

    Given to the oldest, it cancels the worker that was booting for that trial. While trials end faster than
    a worker boots, the slot of a dead worker would then never come back.
    """

    def choose_trial_to_run(self, tune_controller: Any) -> Trial | None:
        pending = (trial for trial in tune_controller.get_live_trials() if trial.status == Trial.PENDING)
        return max(pending, key=lambda trial: int(trial.experiment_tag.partition("_")[0]), default=None)
