"""What runs in a Ray worker. Tune's own process imports this too, so torch is imported only inside functions."""

import gc
import logging
import pickle
from collections import deque
from concurrent.futures import ThreadPoolExecutor, wait
from functools import lru_cache
from importlib import import_module
from logging.handlers import BufferingHandler
from typing import Any

from nodecwr.core.malloc import keep_freed_memory
from nodecwr.experiment.executors.resources import Resources

REPORT_SECONDS = 1
MOST_NOTICES = 100_000


def import_quickly() -> None:
    """Torch and Tune make a million lasting objects, and collecting among them slows a worker's start."""
    gc.disable()
    import_module("ray.tune")
    import_module("nodecwr.experiment.trial")
    gc.freeze()
    gc.enable()


def train_cell(config: dict[str, Any], inputs: dict[str, Any], asked: Resources, gpu_share: float) -> None:
    """The trainable. A report waits for the driver, so training has a thread of its own."""
    from ray import tune

    from nodecwr.experiment.trial import run_job

    keep_freed_memory()
    job, shares = pickle.loads(config["job"]), deque([0.0], maxlen=1)
    logger, log = logging.getLogger("nodecwr"), BufferingHandler(MOST_NOTICES)  # no one reads a worker's own output
    logger.addHandler(log)
    with ThreadPoolExecutor(1) as pool:
        outcomes = pool.submit(run_job, job, _fetch(inputs[job.data]), asked, gpu_share, shares.append)
        while not wait([outcomes], REPORT_SECONDS).done:
            tune.report({"share": shares[-1]})
    logger.removeHandler(log)
    tune.report({"outcomes": pickle.dumps(outcomes.result()), "notices": [one.getMessage() for one in log.buffer]})


@lru_cache(maxsize=2)
def _fetch(reference: Any) -> Any:
    import ray

    return pickle.loads(ray.get(reference))
