"""A schedule's jobs as Ray Tune trials. Workers return their fits, and only the driver writes."""

import pickle
from collections import Counter, deque
from concurrent.futures import ThreadPoolExecutor, wait
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import ray
from ray import tune
from ray.tune.experiment import Trial
from ray.tune.progress_reporter import TrialProgressCallback
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from nodecwr.errors import NodecwrError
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
    dispatcher = Dispatcher(schedule)
    tuner = tune.Tuner(
        tune.with_resources(trainable, {"cpu": resources.cpus_per_trial, "gpu": gpus}),
        tune_config=tune.TuneConfig(
            search_alg=dispatcher,
            scheduler=NewestFirst(),
            num_samples=-1,
            max_concurrent_trials=slots,
            reuse_actors=True,
            trial_dirname_creator=lambda trial: trial.trial_id,
        ),
        run_config=tune.RunConfig(
            name="sweep", storage_path=str(scratch), verbose=0, callbacks=[Collector(dispatcher, slots)]
        ),
    )
    try:
        tuner.fit()
    except tune.TuneError as error:
        # Tune wraps what the schedule raised, such as the message for a full disk.
        raise error.__context__ or error from None


def train_cell(config: dict[str, Any], inputs: dict[str, ray.ObjectRef], device: str, threads: int) -> None:
    """The trainable. A report waits for the driver, so training has a thread of its own."""
    job, shares = config["job"], deque([0.0], maxlen=1)
    with ThreadPoolExecutor(1) as pool:
        outcomes = pool.submit(run_job, job, _fetch(inputs[job.data]), device, threads, shares.append)
        while not wait([outcomes], REPORT_SECONDS).done:
            tune.report({"share": shares[-1]})
    tune.report({"outcomes": outcomes.result()})


@lru_cache(maxsize=2)
def _fetch(inputs: ray.ObjectRef) -> Inputs:
    return pickle.loads(ray.get(inputs))


class Dispatcher(Searcher):
    """Suggests the schedule's next job, and notes in `running` which trial has it."""

    def __init__(self, schedule: "Schedule") -> None:
        super().__init__()
        self.schedule, self.running = schedule, dict[str, Job]()

    def suggest(self, trial_id: str) -> Any:
        if not self.schedule.jobs:
            return None if self.running else Searcher.FINISHED
        self.running[trial_id] = self.schedule.jobs.popleft()
        return {"job": self.running[trial_id]}

    def on_trial_complete(self, trial_id: str, result: dict | None = None, error: bool = False) -> None:
        """Results go to the `Collector`, which unlike a searcher is told why a trial failed."""

    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles its searcher in order to resume, which is the fit store's job here."""
        return {}


class Collector(TrialProgressCallback):
    """Hands results to the schedule, and queues again a job whose worker died.

    It takes the place of Tune's own progress callback, which prints at any verbosity.
    """

    def __init__(self, dispatcher: Dispatcher, slots: int) -> None:
        super().__init__()
        self._dispatcher, self._slots = dispatcher, slots
        self._deaths, self._deaths_in_a_row = Counter[str](), 0

    def on_trial_result(self, iteration: int, trials: list, trial: Trial, result: dict, **info: Any) -> None:
        schedule, running = self._dispatcher.schedule, self._dispatcher.running
        if "share" in result:
            schedule.advance(running[trial.trial_id], result["share"])
        else:
            self._deaths_in_a_row = 0
            schedule.finish(running.pop(trial.trial_id), result.pop("outcomes"))  # Tune would keep them

    def on_trial_complete(self, iteration: int, trials: list, trial: Trial, **info: Any) -> None:
        pass

    def on_trial_error(self, iteration: int, trials: list, trial: Trial, **info: Any) -> None:
        if not (job := self._dispatcher.running.pop(trial.trial_id, None)):
            return
        error = Path(trial.error_file).read_text().strip()
        cause = error.splitlines()[-1]
        self._deaths.update(job.fits.keys())
        self._deaths_in_a_row += 1
        if self._deaths_in_a_row > ATTEMPTS * max(self._slots, ATTEMPTS):
            raise NodecwrError(f"Workers keep dying, so the sweep stops. Finished fits are kept.\n{error}")
        if self._deaths[next(iter(job.fits))] < ATTEMPTS:
            self._dispatcher.schedule.jobs.appendleft(job)
        else:
            self._dispatcher.schedule.finish(job, [f"its worker died {ATTEMPTS} times. {cause}"] * len(job.fits))


class NewestFirst(FIFOScheduler):
    """Give a freed worker to the newest trial.

    Given to the oldest, it cancels the worker that was booting for that trial. While trials end faster than
    a worker boots, the slot of a dead worker would then never come back.
    """

    def choose_trial_to_run(self, tune_controller: Any) -> Trial | None:
        pending = (trial for trial in tune_controller.get_live_trials() if trial.status == Trial.PENDING)
        return max(pending, key=lambda trial: int(trial.experiment_tag.partition("_")[0]), default=None)
