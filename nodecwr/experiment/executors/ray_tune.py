"""The Ray Tune executor runs each job as a Tune trial. Workers return their fits, and only this process writes."""

import logging
import pickle
from collections import Counter
from collections.abc import Callable, Collection
from contextlib import ExitStack
from itertools import count
from typing import Self

from nodecwr.child import Child
from nodecwr.errors import NodecwrError
from nodecwr.experiment.executors.executor import Executor
from nodecwr.experiment.executors.ray_settings import launch_settings
from nodecwr.experiment.executors.resources import Resources
from nodecwr.experiment.executors.scratch import marks, scratch_folder
from nodecwr.experiment.executors.tune_messages import (
    JobEnded,
    JobProgress,
    Notice,
    QueuedJob,
    StartRay,
    StartTrials,
    WorkerDied,
)
from nodecwr.experiment.schedule import Schedule
from nodecwr.experiment.trial import FitFailure, Job

# These three were set by judgement.
ATTEMPTS = 3  # a job outlasts the loss of two nodes, and one that kills its worker wastes only three starts
LEAVING_SECONDS = 10  # how long the child may take to give a shared cluster's resources back
LOG_TAIL_CHARACTERS = 1000


class RayTuneExecutor(Executor):
    """This starts a private Ray, or joins a cluster or the caller's own Ray, in a child process.

    Args:
        resources: Where to train, and what each trial gets.
        plugins: The import paths of the plug-ins, whose modules the workers must be able to import.
        while_ray_starts: It is called once the child has its first jobs.
    """

    def __init__(self, resources: Resources, plugins: Collection[str], while_ray_starts: Callable[[], None]) -> None:
        self.resources = resources
        self.plugins = plugins
        self._while_ray_starts = while_ray_starts
        self._job_numbers = count()
        self._sent_jobs: dict[int, Job] = {}
        self._deaths_by_fit: Counter[str] = Counter()
        self._deaths_in_a_row = 0

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self._scratch = stack.enter_context(scratch_folder())
            self._log = self._scratch / "tune.log"
            environment, self._ray_options = launch_settings(self._scratch, self.resources, self.plugins)
            self._child = Child(
                "nodecwr.experiment.executors.tune_process",
                environment | marks(self._scratch),
                stack.enter_context(self._log.open("ab")),
            )
            stack.callback(self._child.stop)
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        ended_well = error[0] is None
        with self._cleanup:
            if ended_well and self._ray_options["address"] != "local":
                self._child.stop(LEAVING_SECONDS)

    def run(self, schedule: Schedule) -> None:
        try:
            self._child.send(StartRay(self._scratch, self._ray_options))
            self._send_inputs(schedule)
            self._send_new_jobs(schedule)
            self._while_ray_starts()
            while self._sent_jobs:
                self._handle(self._child.receive(), schedule)
        except EOFError:
            log_tail = self._log.read_text(errors="replace")[-LOG_TAIL_CHARACTERS:].strip()
            raise NodecwrError.of(
                "ray_stopped",
                "Ray stopped unexpectedly. Finished fits are kept, and the same command carries on.\n{log}",
                log=log_tail,
            ) from None

    def _send_inputs(self, schedule: Schedule) -> None:
        inputs = {data: pickle.dumps(dataset.inputs) for data, dataset in schedule.datasets.items()}
        self._child.send(StartTrials(self.resources, inputs))

    def _send_new_jobs(self, schedule: Schedule) -> None:
        """Send all that the schedule has queued. The child waits for this list, even if it is empty."""
        queued = []
        while schedule.jobs:
            job = schedule.jobs.popleft()
            number = next(self._job_numbers)
            self._sent_jobs[number] = job
            queued.append(QueuedJob(number, pickle.dumps(job)))
        self._child.send(queued)

    def _handle(self, message: object, schedule: Schedule) -> None:
        match message:
            case NodecwrError():
                raise message
            case Notice(text):
                logging.getLogger(__name__).warning(text)
            case JobProgress(number, share):
                schedule.advance(self._sent_jobs[number], share)
            case JobEnded(number, outcomes):
                self._deaths_in_a_row = 0
                schedule.finish(self._sent_jobs.pop(number), pickle.loads(outcomes))
                self._send_new_jobs(schedule)
            case WorkerDied():
                self._retry_or_give_up(message, schedule)
                self._send_new_jobs(schedule)

    def _retry_or_give_up(self, death: WorkerDied, schedule: Schedule) -> None:
        job = self._sent_jobs.pop(death.number)
        self._deaths_in_a_row += 1
        # Losing every node at once, or a few jobs that always kill their workers, must stay below this.
        if self._deaths_in_a_row > ATTEMPTS * max(death.slots, ATTEMPTS):
            raise NodecwrError.of(
                "workers_keep_dying",
                "Workers keep dying, so the sweep stops. Finished fits are kept.\n{error}",
                error=death.error,
            )
        self._deaths_by_fit[job.first_fit] += 1
        if self._deaths_by_fit[job.first_fit] < ATTEMPTS:
            schedule.jobs.appendleft(job)
            return
        cause = death.error.splitlines()[-1]
        failure = FitFailure(f"its worker died {ATTEMPTS} times. {cause}", traceback=death.error)
        schedule.finish(job, [failure] * len(job.fits))
