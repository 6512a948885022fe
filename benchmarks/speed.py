"""Every speed figure in docs/performance.md, with the peers timed in the same run. Use an idle machine.

python benchmarks/speed.py [PART ...]
"""

import subprocess
import sys
from argparse import ArgumentParser
from collections.abc import Callable
from pathlib import Path

import epochs
import interfaces

from nodecwr.core.malloc import keep_freed_memory


def script(name: str) -> Callable[[], object]:
    return lambda: subprocess.run([sys.executable, Path(__file__).with_name(name)], check=True)


def main() -> None:
    parts = {
        "citation": epochs.citation,
        "shapes": epochs.shapes,
        "deep": epochs.deep,
        "splits": epochs.splits,
        "commands": interfaces.commands,
        "weekly": interfaces.weekly,
        "combinations": interfaces.combinations,
        "sweep": script("sweep_vs_peer.py"),
        "report": script("report_time.py"),
        "scale": lambda: interfaces.scale(options.backbone, options.nodes, options.edges, options.features),
        "cores": interfaces.cores,
    }
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(parts)}; all by default")
    parser.add_argument("--backbone", default="auto", help="for scale")
    parser.add_argument("--nodes", type=int, nargs="+", default=[300_000, 1_000_000], help="for scale")
    parser.add_argument("--edges", type=int, default=10, help="a node, for scale")
    parser.add_argument("--features", type=int, default=100, help="for scale")
    options = parser.parse_args()
    if stray := set(options.parts) - set(parts):
        parser.error(f"no such part: {', '.join(stray)}")
    keep_freed_memory()  # as in the commands and their workers; the peers gain from it too
    for name in options.parts or parts:
        print(f"\n## {name}\n", flush=True)
        parts[name]()


if __name__ == "__main__":
    main()
