"""The Tune experiment itself: a trial for each job that `tuner` sends, on as many slots as the nodes have."""

import time
from collections import deque
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from nodecwr.experiment.executors.autoscaler import live_nodes, settle_share
from nodecwr.experiment.executors.resources import Resources
from nodecwr.experiment.executors.worker import train_cell

SPARE_TRIALS = 64  # an autoscaler grows only for trials that are waiting for a slot
RECOUNT_SECONDS = 1


def run_trials(tell: Callable[[Any], None], hear: Callable[[], Any], scratch: Path, shared: bool) -> None:
    """`shared` says that the Ray is not the sweep's own, so that nodes may come and go."""
    asked, inputs = hear()
    if shared:
        resources = settle_share(asked, cache(lambda: tell(("notice", "Waiting for the autoscaler to start a node."))))
    else:
        resources = asked.with_share(asked.gpu_share(live_nodes()))
        resources.slots(live_nodes())  # Ray may count fewer cores than we did
    trainable = tune.with_parameters(
        train_cell,
        inputs={data: ray.put(inputs.pop(data)) for data in list(inputs)},
        asked=asked,
        gpu_share=resources.gpus_per_trial,
    )
    dispatcher = Dispatcher(hear(), resources, SPARE_TRIALS if shared else 0)
    tune.Tuner(
        tune.with_resources(trainable, tune.PlacementGroupFactory([resources.bundle()])),
        tune_config=tune.TuneConfig(
            search_alg=dispatcher,
            scheduler=NewestFirst(),
            num_samples=-1,
            reuse_actors=True,
            trial_dirname_creator=lambda trial: trial.trial_id,
        ),
        run_config=tune.RunConfig(
            name="sweep", storage_path=str(scratch), verbose=0, callbacks=[Collector(dispatcher, tell, hear)]
        ),
    ).fit()


class Dispatcher(Searcher):
    """Suggests the next job while there is room, and notes in `running` which trial has it."""

    def __init__(self, jobs: list[tuple[int, bytes]], resources: Resources, spare: int) -> None:
        super().__init__()
        self.jobs, self.running = deque(jobs), dict[str, int]()
        self._resources, self._spare = resources, spare
        self._live, self._suggested = set[str](), 0
        self._slots, self._recount_at = 0, 0.0

    @property
    def slots(self) -> int:
        if time.monotonic() >= self._recount_at:
            self._slots, self._recount_at = self._resources.room(live_nodes()), time.monotonic() + RECOUNT_SECONDS
        return self._slots

    def suggest(self, trial_id: str) -> Any:
        if not self.jobs:
            return None if self.running else Searcher.FINISHED
        if len(self._live) >= max(self.slots + self._spare, 1):
            return None
        self.running[trial_id], job = self.jobs.popleft()
        self._live.add(trial_id)
        self._suggested += 1
        return {"job": job, "order": self._suggested}

    def on_trial_complete(self, trial_id: str, result: dict | None = None, error: bool = False) -> None:
        """Results go to the `Collector`, which unlike a searcher is told why a trial failed."""
        self._live.discard(trial_id)

    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles its searcher in order to resume, which is the fit store's job here."""
        return {}


class Collector(tune.Callback):
    """Tells the parent what became of each trial, and queues the jobs with which it answers."""

    def __init__(self, dispatcher: Dispatcher, tell: Callable[[Any], None], hear: Callable[[], Any]) -> None:
        self._dispatcher, self._tell, self._hear = dispatcher, tell, hear
        self._noticed = set[str]()

    def on_trial_result(self, iteration: int, trials: list, trial: Trial, result: dict, **info: Any) -> None:
        running = self._dispatcher.running
        if "share" in result:
            self._tell(("share", running[trial.trial_id], result["share"]))
        else:
            for notice in sorted(set(result["notices"]) - self._noticed):
                self._noticed.add(notice)
                self._tell(("notice", notice))
            self._tell(("outcomes", running.pop(trial.trial_id), result.pop("outcomes")))  # Tune would keep them
            self._dispatcher.jobs.extend(self._hear())

    def on_trial_error(self, iteration: int, trials: list, trial: Trial, **info: Any) -> None:
        if (number := self._dispatcher.running.pop(trial.trial_id, None)) is not None:
            self._tell(
                ("died", number, Path(trial.error_file).read_text(errors="replace").strip(), self._dispatcher.slots)
            )
            self._dispatcher.jobs.extendleft(reversed(self._hear()))

    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles its callbacks too."""
        return {}


class NewestFirst(FIFOScheduler):
    """Give a freed worker to the newest trial.

    Given to the oldest, it cancels the worker that was booting for that trial. While trials end faster than
    a worker boots, a new node or the slot of a dead worker would then never come into use.
    """

    def choose_trial_to_run(self, tune_controller: Any) -> Trial | None:
        pending = (trial for trial in tune_controller.get_live_trials() if trial.status == Trial.PENDING)
        return max(pending, key=lambda trial: trial.config["order"], default=None)
