"""This is what runs in a Ray worker. Tune's own process imports it too, so torch is imported only inside functions."""

import gc
import logging
import pickle
import sys
from collections import deque
from concurrent.futures import ThreadPoolExecutor, wait
from functools import lru_cache
from importlib import import_module
from logging.handlers import BufferingHandler
from typing import Any

from nodecwr.core.malloc import keep_freed_memory
from nodecwr.experiment.executors.resources import Resources

REPORT_SECONDS = 1  # a report costs some milliseconds, and moves the progress bar
CACHED_GRAPHS = 2  # jobs come in the order of their graphs, so a worker seldom goes back to an older one


def import_quickly() -> None:
    """Import torch and Tune with the garbage collector off. They make a million objects that all stay in use."""
    gc.disable()
    import_module("ray.tune")
    import_module("nodecwr.experiment.trial")
    gc.freeze()
    gc.enable()


def run_trial(config: dict[str, Any], input_references: dict[str, Any], requested: Resources, gpu_share: float) -> None:
    """Run one job as a Tune trainable. It reports its `share` done as it goes, and then `outcomes` and `notices`."""
    from ray import tune

    from nodecwr.experiment.trial import run_job

    keep_freed_memory()
    job = pickle.loads(config["job"])
    inputs = _fetch_inputs(input_references[job.data])
    latest_share = deque([0.0], maxlen=1)

    # No one reads a worker's own output, so its warnings go back with the outcomes.
    logger = logging.getLogger("nodecwr")
    log = BufferingHandler(capacity=sys.maxsize)
    logger.addHandler(log)
    # A report waits for the driver, so training has a thread of its own.
    with ThreadPoolExecutor(1) as pool:
        training = pool.submit(run_job, job, inputs, requested, gpu_share, latest_share.append)
        while not wait([training], REPORT_SECONDS).done:
            tune.report({"share": latest_share[0]})
    logger.removeHandler(log)

    notices = [record.getMessage() for record in log.buffer]
    tune.report({"outcomes": pickle.dumps(training.result()), "notices": notices})


@lru_cache(maxsize=CACHED_GRAPHS)
def _fetch_inputs(reference: Any) -> Any:
    import ray

    return pickle.loads(ray.get(reference))
