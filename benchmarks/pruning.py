"""Measure what pruning saves and costs, by the same searches with and without it, each in an empty fit store.

python benchmarks/pruning.py SPACE DATA,DATA SAMPLER_SEEDS [KEY=VALUE ...]
"""

import time
from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from nodecwr.api import plan_sweep
from nodecwr.cli.arguments import key_values
from nodecwr.experiment.executors.resources import Resources
from nodecwr.experiment.runner import Runner
from nodecwr.experiment.space.data_sources import find_sources
from nodecwr.experiment.space.files import parse_overrides


def run_search(space: str, keys: dict[str, Any]) -> dict[str, float]:
    """Run one cell's search, and return its CPU time and its goal's values under the first rule.

    "val" is the best trial's validation value. "tuned" and "untuned" are those cells' test values.
    """
    plan = plan_sweep(space, **keys)
    with TemporaryDirectory() as out:
        runner = Runner(plan, find_sources(plan.data, {}), Path(out), "pruning", lambda done, total: None)
        started = time.process_time()
        sweep = runner.run(Resources(inline=True, gpus_per_trial=0), lambda cell: None)
        seconds = time.process_time() - started
    results = sweep.results.assign(test_selective_error=1 - sweep.results["test_accuracy"])
    under_first_rule = results[results["rule"] == results["rule"][0]]
    test_metric = "test_" + sweep.plan.minimize.removeprefix("val_")
    test_values = under_first_rule.groupby("variant")[test_metric].mean()
    best_val_value = sweep.trials.query("state == 'complete'")["value"].min()
    return {"seconds": seconds, "val": best_val_value, **test_values}


def main() -> None:
    """Print each search as it ends, and then the means for each graph."""
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("space")
    parser.add_argument("graphs", help="with commas between them")
    parser.add_argument("sampler_seeds", type=int, help="how many times to repeat each search")
    parser.add_argument("keys", nargs="*")
    options = parser.parse_args()
    keys = parse_overrides(key_values(options.keys))
    rows = []
    for data in options.graphs.split(","):
        run_search(options.space, keys | {"data": data, "tune.trials": 1, "max_epochs": 2})  # This loads the kernels.
        for seed in range(options.sampler_seeds):
            for prune in (False, True):
                search_keys = {"data": data, "tune.sampler_seed": seed, "tune.prune": prune}
                rows.append(search_keys | run_search(options.space, keys | search_keys))
                print(rows[-1], flush=True)
    print(pd.DataFrame(rows).groupby(["data", "tune.prune"]).mean().drop(columns="tune.sampler_seed").round(4))


if __name__ == "__main__":
    main()
