"""A schedule's jobs as Ray Tune trials. Workers return their fits, and only this process writes."""

import logging
import pickle
from collections import Counter
from itertools import count

from nodecwr.child import Channel
from nodecwr.errors import NodecwrError
from nodecwr.experiment.executors.resources import Resources
from nodecwr.experiment.executors.schedule import Schedule
from nodecwr.experiment.trial import Job

ATTEMPTS = 3


def run_on_tune(schedule: Schedule, resources: Resources, tune: Channel) -> None:
    """Feed `tune_process` jobs, and answer each trial that ends with the jobs that follow from it."""
    numbers, sent, deaths = count(), dict[int, Job](), Counter[str]()
    deaths_in_a_row = 0

    def send_jobs() -> None:
        new = {next(numbers): schedule.jobs.popleft() for _ in range(len(schedule.jobs))}
        sent.update(new)
        tune.send([(number, pickle.dumps(job)) for number, job in new.items()])

    # All that is ours travels as bytes: Tune's process then needs no torch, and no array comes out read-only.
    tune.send((resources, {data: pickle.dumps(dataset.inputs) for data, dataset in schedule.datasets.items()}))
    send_jobs()
    while sent:
        match tune.receive():
            case NodecwrError() as error:
                raise error
            case "notice", text:
                logging.getLogger(__name__).warning(text)
            case "share", number, share:
                schedule.advance(sent[number], share)
            case "outcomes", number, outcomes:
                deaths_in_a_row = 0
                schedule.finish(sent.pop(number), pickle.loads(outcomes))
                send_jobs()
            case "died", number, error, slots:
                job = sent.pop(number)
                deaths.update(job.fits.keys())
                deaths_in_a_row += 1
                if deaths_in_a_row > ATTEMPTS * max(slots, ATTEMPTS):
                    raise NodecwrError(f"Workers keep dying, so the sweep stops. Finished fits are kept.\n{error}")
                if deaths[next(iter(job.fits))] < ATTEMPTS:
                    schedule.jobs.appendleft(job)
                else:
                    cause = error.splitlines()[-1]
                    schedule.finish(job, [f"its worker died {ATTEMPTS} times. {cause}"] * len(job.fits))
                send_jobs()
