"""Time `nodecwr report`, start-up included, on generated sweeps of the shipped spaces' shapes.

python benchmarks/report_time.py
"""

import resource
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from generated_sweeps import generate_sweep
from measuring import seconds_of

SPACES = ["cost_grid", "paper_cost", "paper_loss_scarcity"]


def main() -> None:
    """Print a row for each space."""
    print(f"{'space':22}{'fits':>6}{'wall s':>8}{'CPU s':>7}{'page MB':>9}")
    with TemporaryDirectory() as folder:
        for space in SPACES:
            sweep = generate_sweep(Path(folder), space, space)
            command = [sys.executable, "-m", "nodecwr", "report", space, "--out", folder]
            cpu_before = child_cpu_seconds()
            wall_seconds = seconds_of(subprocess.run, command, check=True, stdout=subprocess.DEVNULL)
            cpu_seconds = child_cpu_seconds() - cpu_before
            num_fits = sweep.results["fit"].nunique()
            megabytes = (sweep.folder / "report.html").stat().st_size / 1e6
            print(f"{space:22}{num_fits:>6}{wall_seconds:>8.1f}{cpu_seconds:>7.1f}{megabytes:>9.1f}")


def child_cpu_seconds() -> float:
    """Return the CPU time of all child processes that have ended."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


if __name__ == "__main__":
    main()
