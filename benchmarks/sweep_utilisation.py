"""Measure the share of a sweep's wall time that the cores spend training, from typing the command to its report.

python benchmarks/sweep_utilisation.py [--costs 25] [KEY=VALUE ...]
"""

import subprocess
import sys
from argparse import ArgumentParser
from tempfile import TemporaryDirectory
from time import perf_counter

import pandas as pd

from nodecwr.experiment.executors.resources import this_machine
from nodecwr.experiment.results import load_sweep


def timed_sweep(*keys: str) -> tuple[float, pd.DataFrame]:
    """Sweep NodeCwR-Cost on Cora with 10 seeds in new stores. Return the wall time, and a row for each fit."""
    with TemporaryDirectory() as out:
        command = [sys.executable, "-m", "nodecwr", "sweep", "cost_grid", "--data", "cora", "--gpus-per-trial", "0"]
        warm_up = ["--inline", "--out", f"{out}/warm-up", "max_epochs=1", "objective.cost=0.5", "seeds=10"]
        subprocess.run([*command, *warm_up], check=True, stdout=subprocess.DEVNULL)  # This compiles the kernels.
        started = perf_counter()
        subprocess.run([*command, "--out", out, "seeds=10", *keys], check=True, stdout=subprocess.DEVNULL)
        seconds = perf_counter() - started
        return seconds, load_sweep(out, "cost_grid").results.drop_duplicates("fit")


def main() -> None:
    """Run one sweep, and print the share."""
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--costs", type=int, default=25, help="each makes 20 fits")
    parser.add_argument("keys", nargs="*")
    options = parser.parse_args()
    wall, fits = timed_sweep(f"objective.cost={{low: 0.1, high: 1, samples: {options.costs}}}", *options.keys)
    cores = this_machine()["CPU"]
    print(f"{len(fits):,} fits of {fits['epochs'].mean():.0f} epochs on average, in {wall:.1f} s on {cores} cores")
    print(f"training: {fits['seconds'].sum() / (cores * wall):.1%} of the cores' time")


if __name__ == "__main__":
    main()
