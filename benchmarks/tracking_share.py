"""Measure MLflow's share of a sweep's CPU time, and how much of that is for trials and learning curves.

python benchmarks/tracking_share.py [SPACE] [KEY=VALUE ...]
"""

import os
from argparse import ArgumentParser
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import nodecwr
from nodecwr.cli.arguments import key_values
from nodecwr.experiment.space.files import parse_overrides
from nodecwr.tracking.tracker import Tracker


def training_cpu_seconds() -> float:
    """Return the CPU time of this process, which trains."""
    times = os.times()
    return times.user + times.system


def mlflow_cpu_seconds() -> float:
    """Return the CPU time of this process's ended children, of which MLflow's writer is the only one."""
    times = os.times()
    return times.children_user + times.children_system


def main() -> None:
    """Run a sweep, log its cells again without trials or curves, and print both costs."""
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("space", nargs="?", default="tune_cost")
    parser.add_argument("keys", nargs="*")
    options = parser.parse_args()
    keys = parse_overrides(key_values(options.keys))
    fits_done = []

    def on_progress(done: float, total: int) -> None:
        fits_done.append(done)

    with TemporaryDirectory() as out, TemporaryDirectory() as second_out:
        before_sweep = mlflow_cpu_seconds()
        sweep = nodecwr.sweep(options.space, out=out, inline=True, progress=on_progress, **keys)
        training = training_cpu_seconds()
        after_sweep = mlflow_cpu_seconds()
        with Tracker(Path(second_out), sweep.name) as tracker:
            for cell in sweep.cells():
                tracker.log(replace(cell, curves={}))
        cells_only = mlflow_cpu_seconds() - after_sweep
    tracking = after_sweep - before_sweep
    trials_and_curves = tracking - cells_only
    added_share = trials_and_curves / (training + cells_only)
    size = f"{fits_done[-1]:,.0f} fits and {len(sweep.trials):,} trials"
    print(f"{size}: {training:.1f} s of CPU, and {tracking:.1f} s for MLflow")
    print(f"Trials and curves take {trials_and_curves:.1f} s of that, and add {added_share:.1%} to the sweep")


if __name__ == "__main__":
    main()
