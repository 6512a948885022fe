"""What pruning saves, and what it costs: the same searches with and without it, each in an empty fit store.

python benchmarks/pruning.py SPACE DATA,DATA SAMPLER_SEEDS [KEY=VALUE ...]
"""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from nodecwr.api import plan_sweep
from nodecwr.experiment.executors.resources import Resources
from nodecwr.experiment.runner import Runner
from nodecwr.experiment.space.data_sources import find_sources
from nodecwr.experiment.space.files import parse_overrides


def search(space: str, keys: dict[str, Any]) -> dict[str, float]:
    """The CPU time of one cell's search, with its winner and untuned cell, and their figures under the first rule."""
    plan = plan_sweep(space, **keys)
    with TemporaryDirectory() as out:
        runner = Runner(plan, find_sources(plan.data, {}), Path(out), "pruning", lambda done, total: None)
        started = time.process_time()
        sweep = runner.run(Resources(inline=True, gpus_per_trial=0), lambda cell: None)
        seconds = time.process_time() - started
    results = sweep.results.assign(test_selective_error=1 - sweep.results["test_accuracy"])
    tested = results[results["rule"] == results["rule"][0]].groupby("variant")[
        sweep.plan.minimize.replace("val", "test")
    ]
    return {"seconds": seconds, "val": sweep.trials.query("state == 'complete'")["value"].min(), **tested.mean()}


if __name__ == "__main__":
    space, graphs, sampler_seeds, *texts = sys.argv[1:]
    keys, rows = parse_overrides(dict(text.split("=", 1) for text in texts)), []
    for data in graphs.split(","):
        search(space, keys | {"data": data, "tune.trials": 1, "max_epochs": 2})  # loads the kernels
        for seed in range(int(sampler_seeds)):
            for prune in False, True:
                own = {"data": data, "tune.sampler_seed": seed, "tune.prune": prune}
                rows.append(own | search(space, keys | own))
                print(rows[-1], flush=True)
    print(pd.DataFrame(rows).groupby(["data", "tune.prune"]).mean().drop(columns="tune.sampler_seed").round(4))
