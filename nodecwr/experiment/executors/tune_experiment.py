"""This is the Tune experiment itself: a trial for each job that the parent sends, on every slot that the nodes have."""

import time
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from nodecwr.experiment.executors.ray_nodes import live_nodes, settle_on_cluster
from nodecwr.experiment.executors.resources import Resources
from nodecwr.experiment.executors.tune_messages import JobEnded, JobProgress, Notice, QueuedJob, StartTrials, WorkerDied
from nodecwr.experiment.executors.tune_worker import run_trial
from nodecwr.findings import Finding

# An autoscaler grows only for trials that wait for a slot, but each of those slows Tune's loop. Set by judgement.
WAITING_TRIALS_ON_A_CLUSTER = 64
RECOUNT_SECONDS = 1  # Tune asks for a trial many times a second, and counting the nodes is a call to the head

NO_NODE_LEFT = Finding(
    "no_node_left",
    "The cluster has lost every node that can run a trial, so the sweep waits for one. "
    "If you stop it, finished fits are kept and the same command carries on.",
)

Send = Callable[[object], None]
Receive = Callable[[], Any]


def run_trials(send: Send, receive: Receive, scratch: Path, is_private: bool) -> None:
    """Run trials until the parent has no more jobs. Unless the Ray is private, nodes may come and go."""
    start: StartTrials = receive()
    if is_private:
        settled = start.resources.settled_for(live_nodes())
        settled.require_slots(live_nodes())  # Ray may count fewer cores than the parent did
    else:
        settled = settle_on_cluster(start.resources, notify=lambda finding: send(Notice(finding)))

    input_references = {data: ray.put(inputs) for data, inputs in start.inputs.items()}
    start.inputs.clear()  # the object store has them now
    trainable = tune.with_parameters(
        run_trial, input_references=input_references, requested=start.resources, gpu_share=settled.gpus_per_trial
    )
    searcher = JobSearcher(receive(), settled, waiting_trials=0 if is_private else WAITING_TRIALS_ON_A_CLUSTER)
    tuner = tune.Tuner(
        tune.with_resources(trainable, tune.PlacementGroupFactory([settled.bundle()])),
        tune_config=tune.TuneConfig(
            search_alg=searcher,
            scheduler=NewestFirst(),
            num_samples=-1,
            reuse_actors=True,
            trial_dirname_creator=lambda trial: trial.trial_id,
        ),
        run_config=tune.RunConfig(
            name="sweep", storage_path=str(scratch), verbose=0, callbacks=[ReportToParent(searcher, send, receive)]
        ),
    )
    tuner.fit()


class JobSearcher(Searcher):
    """This searcher searches nothing: it gives Tune the next queued job while there is room for one.

    Attributes:
        queue: The jobs that have no trial yet.
        job_of_trial: The number of each job that has not ended, by the id of its trial.
    """

    def __init__(self, jobs: list[QueuedJob], resources: Resources, waiting_trials: int) -> None:
        super().__init__()
        self.queue = deque(jobs)
        self.job_of_trial: dict[str, int] = {}
        self._resources = resources
        self._waiting_trials = waiting_trials
        self._live_trials: set[str] = set()  # a trial holds its slot for a moment after its job has ended
        self._suggested = 0
        self._slots = 0
        self._next_recount = 0.0

    @property
    def slots(self) -> int:
        """How many trials the live nodes can run at once."""
        if time.monotonic() >= self._next_recount:
            self._slots = self._resources.count_slots(live_nodes())
            self._next_recount = time.monotonic() + RECOUNT_SECONDS
        return self._slots

    def suggest(self, trial_id: str) -> Any:
        """Return the next trial's config, or None if Tune should ask again later."""
        if not self.queue:
            return None if self.job_of_trial else Searcher.FINISHED
        if len(self._live_trials) >= max(self.slots + self._waiting_trials, 1):
            return None
        queued = self.queue.popleft()
        self.job_of_trial[trial_id] = queued.number
        self._live_trials.add(trial_id)
        self._suggested += 1
        return {"job": queued.job, "order": self._suggested}

    def on_trial_complete(self, trial_id: str, result: dict | None = None, error: bool = False) -> None:
        """Free the trial's slot. Its result goes to `ReportToParent`, which unlike a searcher is told of errors."""
        self._live_trials.discard(trial_id)

    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles its searcher in order to resume, which is the fit store's job here."""
        return {}


class ReportToParent(tune.Callback):
    """This callback tells the parent what became of each trial, and queues the jobs with which the parent answers."""

    def __init__(self, searcher: JobSearcher, send: Send, receive: Receive) -> None:
        self._searcher = searcher
        self._send = send
        self._receive = receive
        self._sent_notices: set[str] = set()

    def on_step_end(self, iteration: int, trials: list, **info: Any) -> None:
        """Say why nothing happens, if the last node that could run a trial is gone."""
        if not self._searcher.slots:
            self._notify_once(NO_NODE_LEFT)

    def on_trial_result(self, iteration: int, trials: list, trial: Trial, result: dict, **info: Any) -> None:
        """Pass on one report of `tune_worker.run_trial`."""
        if "share" in result:
            self._send(JobProgress(self._searcher.job_of_trial[trial.trial_id], result["share"]))
            return
        for notice in result["notices"]:
            self._notify_once(notice)
        number = self._searcher.job_of_trial.pop(trial.trial_id)
        outcomes = result.pop("outcomes")  # or Tune would keep every trial's in memory
        self._send(JobEnded(number, outcomes))
        self._searcher.queue.extend(self._receive())

    def on_trial_error(self, iteration: int, trials: list, trial: Trial, **info: Any) -> None:
        """Report a lost worker, unless its job had ended. A job that is tried again goes first."""
        number = self._searcher.job_of_trial.pop(trial.trial_id, None)
        if number is None:
            return
        error = Path(trial.error_file).read_text(errors="replace").strip()
        self._send(WorkerDied(number, error, self._searcher.slots))
        self._searcher.queue.extendleft(reversed(self._receive()))

    def _notify_once(self, notice: str) -> None:
        if notice not in self._sent_notices:
            self._sent_notices.add(notice)
            self._send(Notice(notice))

    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles its callbacks too."""
        return {}


class NewestFirst(FIFOScheduler):
    """This scheduler gives a freed worker to the newest trial.

    Given to the oldest, it cancels the worker that was booting for that trial. While trials end faster than
    a worker boots, a new node or the slot of a dead worker would then never come into use.
    """

    def choose_trial_to_run(self, tune_controller: Any) -> Trial | None:
        """Return the pending trial that was suggested last."""
        pending = [trial for trial in tune_controller.get_live_trials() if trial.status == Trial.PENDING]
        return max(pending, key=lambda trial: trial.config["order"], default=None)
