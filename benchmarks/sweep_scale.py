"""Measure the driver's CPU time and memory per fit as a sweep grows. Fits are one epoch long, so it is the limit.

python benchmarks/sweep_scale.py [--fits 10000]
"""

from argparse import ArgumentParser
from itertools import pairwise
from tempfile import TemporaryDirectory
from time import perf_counter, process_time
from typing import NamedTuple

import psutil

import nodecwr

NUM_SEEDS = 10
NUM_STAGES = 10


class Snapshot(NamedTuple):
    """A snapshot holds the driver's clocks and memory after some number of fits."""

    fits: float
    wall_seconds: float
    cpu_seconds: float
    resident_bytes: int


def main() -> None:
    """Run one large sweep, and print what each tenth of it cost."""
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--fits", type=int, default=10_000)
    num_fits = parser.parse_args().fits
    snapshots: list[Snapshot] = []

    def on_progress(done: float, total: int) -> None:
        # The first snapshot waits for the first cell, so that starting Ray is not counted.
        next_stage = max(NUM_SEEDS, len(snapshots) * num_fits // NUM_STAGES)
        if done >= next_stage:
            snapshots.append(Snapshot(done, perf_counter(), process_time(), psutil.Process().memory_info().rss))

    space = {
        "seeds": NUM_SEEDS,
        "base": {"backbone": "sgc", "objective": "cost", "max_epochs": 1},
        "grid": {"objective.cost": [(cell + 1) * NUM_SEEDS / num_fits for cell in range(num_fits // NUM_SEEDS)]},
    }
    with TemporaryDirectory() as out:
        started = perf_counter()
        nodecwr.sweep(space, out=out, gpus_per_trial=0, progress=on_progress)
        wall_seconds = perf_counter() - started

    print(f"{'up to fit':>10}{'wall ms/fit':>13}{'CPU ms/fit':>12}{'driver MB':>11}{'kB/fit':>8}")
    for before, after in pairwise(snapshots):
        stage_fits = after.fits - before.fits
        wall_ms = 1e3 * (after.wall_seconds - before.wall_seconds) / stage_fits
        cpu_ms = 1e3 * (after.cpu_seconds - before.cpu_seconds) / stage_fits
        megabytes = after.resident_bytes / 1e6
        growth_kb = (after.resident_bytes - before.resident_bytes) / 1e3 / stage_fits
        print(f"{after.fits:>10,.0f}{wall_ms:>13.1f}{cpu_ms:>12.1f}{megabytes:>11.0f}{growth_kb:>8.1f}")
    print(f"{num_fits:,} fits in {wall_seconds:.0f} s, with MLflow and the report")


if __name__ == "__main__":
    main()
