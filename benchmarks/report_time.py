"""Time `nodecwr report`, start-up included, on generated sweeps of the shipped spaces' shapes.

python benchmarks/report_time.py
"""

import resource
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

from generated_sweeps import generate_sweep

SPACES = ["cost_grid", "paper_cost", "paper_loss_scarcity"]


def main() -> None:
    print(f"{'space':22}{'fits':>6}{'wall s':>8}{'CPU s':>7}{'page MB':>9}")
    with TemporaryDirectory() as folder:
        for space in SPACES:
            sweep = generate_sweep(Path(folder), space, space)
            start, cpu = perf_counter(), child_cpu_seconds()
            command = [sys.executable, "-m", "nodecwr", "report", space, "--out", folder]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            wall, cpu = perf_counter() - start, child_cpu_seconds() - cpu
            size = (sweep.folder / "report.html").stat().st_size / 1e6
            print(f"{space:22}{sweep.results['fit'].nunique():>6}{wall:>8.1f}{cpu:>7.1f}{size:>9.1f}")


def child_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


if __name__ == "__main__":
    main()
