"""The inline executor trains one job at a time in the caller's process, without Ray."""

from functools import partial

from nodecwr.experiment.executors.executor import Executor
from nodecwr.experiment.executors.resources import Resources
from nodecwr.experiment.schedule import Schedule
from nodecwr.experiment.trial import run_job


class InlineExecutor(Executor):
    """This is a plain loop over the jobs, in which a plug-in's breakpoints work."""

    def __init__(self, resources: Resources) -> None:
        self.resources = resources

    def run(self, schedule: Schedule) -> None:
        gpu_share = self.resources.gpus_per_trial
        if gpu_share is None:
            gpu_share = 1.0  # no other trial needs the card
        while schedule.jobs:
            job = schedule.jobs.popleft()
            inputs = schedule.datasets[job.data].inputs
            outcomes = run_job(job, inputs, self.resources, gpu_share, partial(schedule.advance, job))
            schedule.finish(job, outcomes)
