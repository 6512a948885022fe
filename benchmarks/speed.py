"""Measure every speed figure in docs/performance.md, with the peers timed in the same run. Use an idle machine.

python benchmarks/speed.py [PART ...]
"""

import os
import subprocess
import sys
from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory

import epochs
import interfaces

from nodecwr.core.malloc import keep_freed_memory

# These hold Numba, torch and MKL to the instructions of an x86 CPU without AVX-512. Each is read once, on import.
ONLY_AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}


def run_script(name: str, *arguments: str, **environment: str) -> None:
    """Run another benchmark in a process of its own, with these variables added to its environment."""
    command = [sys.executable, str(Path(__file__).with_name(name)), *arguments]
    subprocess.run(command, env=os.environ | environment, check=True)


def citation_with_only_avx2() -> None:
    """Time the citation graphs as on a CPU without AVX-512."""
    # torch.compile would take the peer's AVX-512 kernels from its usual cache, and crash.
    with TemporaryDirectory() as cache:
        run_script("speed.py", "citation", TORCHINDUCTOR_CACHE_DIR=cache, **ONLY_AVX2)


def main() -> None:
    """Run the parts that the command line names."""
    parts = {
        "citation": epochs.citation,
        "avx2": citation_with_only_avx2,
        "shapes": epochs.shapes,
        "deep": epochs.deep,
        "splits": epochs.splits,
        "commands": interfaces.commands,
        "weekly": interfaces.weekly,
        "combinations": interfaces.combinations,
        "sweep": lambda: run_script("sweep_vs_peer.py"),
        "fixed": lambda: run_script("sweep_fixed_cost.py"),
        "report": lambda: run_script("report_time.py"),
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
    unknown_parts = set(options.parts) - set(parts)
    if unknown_parts:
        parser.error(f"no such part: {', '.join(unknown_parts)}")
    keep_freed_memory()  # The commands and their workers do this too, and the peers also gain from it.
    for name in options.parts or parts:
        print(f"\n## {name}\n", flush=True)
        parts[name]()


if __name__ == "__main__":
    main()
