"""The driver's CPU time and memory per fit as a sweep grows. Fits are one epoch long, so the driver is the limit.

python benchmarks/sweep_scale.py [--fits 10000]
"""

from argparse import ArgumentParser
from itertools import pairwise
from tempfile import TemporaryDirectory
from time import perf_counter, process_time

import psutil

import nodecwr

SEEDS, STAGES = 10, 10


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--fits", type=int, default=10_000)
    fits = parser.parse_args().fits
    marks: list[tuple[float, float, float, int]] = []

    def mark(done: float, total: int) -> None:
        if done >= max(SEEDS, len(marks) * fits // STAGES):
            marks.append((done, perf_counter(), process_time(), psutil.Process().memory_info().rss))

    space = {
        "seeds": SEEDS,
        "base": {"backbone": "sgc", "objective": "cost", "max_epochs": 1},
        "grid": {"objective.cost": [(cell + 1) * SEEDS / fits for cell in range(fits // SEEDS)]},
    }
    with TemporaryDirectory() as out:
        started = perf_counter()
        nodecwr.sweep(space, out=out, gpus_per_trial=0, progress=mark)
        wall = perf_counter() - started
    print(f"{'up to fit':>10}{'wall ms/fit':>13}{'CPU ms/fit':>12}{'driver MB':>11}{'kB/fit':>8}")
    for before, after in pairwise(marks):
        count, seconds, cpu, grown = (new - old for old, new in zip(before, after, strict=True))
        print(
            f"{after[0]:>10,.0f}{1e3 * seconds / count:>13.1f}{1e3 * cpu / count:>12.1f}"
            f"{after[3] / 1e6:>11.0f}{grown / 1e3 / count:>8.1f}"
        )
    print(f"{fits:,} fits in {wall:.0f} s, with MLflow and the report")


if __name__ == "__main__":
    main()
