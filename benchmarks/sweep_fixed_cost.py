"""Time what `make demo` costs besides its training, beside an earlier commit. Use an idle machine.

python benchmarks/sweep_fixed_cost.py [--against 67e1d96] [--rounds 5]

The two take turns, each time in a new folder. A first round compiles the kernels, and is not counted. The fixed cost is
the wall time less each core's share of the training. CPU time is the whole machine's, as Ray's processes are killed.
"""

import os
import subprocess
import sys
from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import psutil
from measuring import print_header, print_row, seconds_of

from nodecwr.core.devices import machine_cores

REPOSITORY = Path(__file__).resolve().parents[1]


def busy_seconds() -> float:
    """Return the CPU time that this machine has spent since it started."""
    times = psutil.cpu_times()
    return times.user + times.system + getattr(times, "nice", 0)


def time_demo(checkout: Path) -> dict[str, float]:
    """Run the demo from a checkout, and return its seconds by the table's headings."""
    with TemporaryDirectory() as out:
        command = [sys.executable, "sweeps/cost_grid.py", "--out", out]
        environment = os.environ | {"PYTHONPATH": str(checkout)}
        busy_before = busy_seconds()
        wall = seconds_of(subprocess.run, command, cwd=checkout, env=environment, check=True, stdout=subprocess.DEVNULL)
        busy = busy_seconds() - busy_before
        training = pd.read_csv(Path(out, "cost_grid", "results.csv")).query("rule == 'native'")["seconds"].sum()
    training_a_core = training / machine_cores()
    return {
        "Wall": wall,
        "Training, a core": training_a_core,
        "Fixed cost": wall - training_a_core,
        "CPU besides training": busy - training,
    }


def main() -> None:
    """Print the median seconds of both sides, and their ratios."""
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--against", default="67e1d96", help="a commit")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    with TemporaryDirectory() as earlier:
        archive = subprocess.check_output(["git", "archive", options.against], cwd=REPOSITORY)
        subprocess.run(["tar", "-x"], input=archive, cwd=earlier, check=True)
        rounds = [(time_demo(Path(earlier)), time_demo(REPOSITORY)) for _ in range(1 + options.rounds)]
    theirs, ours = (pd.DataFrame(side).median() for side in zip(*rounds[1:], strict=True))
    print_header("Seconds", *ours.index)
    print_row(options.against, *(f"{seconds:.1f}" for seconds in theirs))
    print_row("This checkout", *(f"{seconds:.1f}" for seconds in ours))
    print_row("Ratio", *(f"{ratio:.2f}x" for ratio in theirs / ours))


if __name__ == "__main__":
    main()
