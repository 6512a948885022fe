"""MLflow's share of a sweep's CPU time, and how much of that is for trials and learning curves.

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


def cpu_seconds() -> tuple[float, float]:
    """Of this process, which trains, and of its children, of which MLflow's writer is the only one."""
    times = os.times()
    return times.user + times.system, times.children_user + times.children_system


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("space", nargs="?", default="tune_cost")
    parser.add_argument("keys", nargs="*")
    options = parser.parse_args()
    keys, counts = parse_overrides(key_values(options.keys)), []
    with TemporaryDirectory() as out, TemporaryDirectory() as bare:
        _, before = cpu_seconds()
        sweep = nodecwr.sweep(options.space, out=out, inline=True, progress=lambda done, _: counts.append(done), **keys)
        own, between = cpu_seconds()
        with Tracker(Path(bare), sweep.name) as tracker:
            for cell in sweep.cells():
                tracker.log(replace(cell, curves={}))
        whole, cells_only = between - before, cpu_seconds()[1] - between
    added = whole - cells_only
    print(f"{counts[-1]:,.0f} fits and {len(sweep.trials):,} trials: {own:.1f} s of CPU, and {whole:.1f} s for MLflow")
    print(f"Trials and curves take {added:.1f} s of that, and add {added / (own + cells_only):.1%} to the sweep")


if __name__ == "__main__":
    main()
