"""The time of whole jobs, through the command line and the Python API."""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

from generated import Shape, write_parquet

BACKBONES = ("gat", "gcn", "sgc", "appnp", "sage", "mlp", "auto")


def run(*arguments: object) -> tuple[float, float]:
    """The seconds and peak gigabytes of a command."""
    started = perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "nodecwr", *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, arguments
    return perf_counter() - started, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def commands() -> None:
    """Each backbone on Cora through each interface, once its kernels are compiled."""
    import nodecwr

    print(f"--help: {min(run('--help')[0] for _ in range(3)):.2f} s\n")
    print("| Seconds on Cora | `fit` | `predict` | `nodecwr.fit` | `model.predict` |", "|---" * 5 + "|", sep="\n")
    cora = nodecwr.load_graph("cora")
    with TemporaryDirectory() as folder:
        for backbone in BACKBONES:
            nodecwr.fit(cora, cost=0.3, backbone=backbone, max_epochs=2)
            started = perf_counter()
            model = nodecwr.fit(cora, cost=0.3, backbone=backbone)
            fitted = perf_counter()
            model.predict(cora)
            in_python = f"{fitted - started:.2f} | {perf_counter() - fitted:.3f}"
            saved = Path(folder, backbone)
            fit, _ = run("fit", "cora", "--cost", 0.3, f"backbone={backbone}", "--out", saved)
            predict, _ = run("predict", saved, "cora", "--out", saved.with_suffix(".csv"))
            print(f"| {backbone} | {fit:.1f} | {predict:.1f} | {in_python} |", flush=True)
        default, _ = run("fit", "pubmed", "--cost", 0.3, "--out", Path(folder, "pubmed"))
        first, again = (run("sweep", "cost_grid", "--out", Path(folder, "runs"))[0] for _ in range(2))
        print(f"\nThe default fit on PubMed: {default:.0f} s. sweep cost_grid: {first:.0f} s, and again {again:.1f} s")


def scale(backbone: str, sizes: list[int]) -> None:
    """`fit` from Parquet, with 10 edges per node, 100 features and 1% labelled, and no early stop."""
    print("| Nodes | Backbone | Seconds | Peak GB |", "|---" * 4 + "|", sep="\n")
    for nodes in sizes:
        with TemporaryDirectory() as folder:
            write_parquet(Shape(nodes, degree=20, features=100, classes=10, labelled=0.01), Path(folder))
            keys = f"backbone={backbone}", "patience=300"
            seconds, peak = run("fit", folder, "--label", "label", "--cost", 0.3, *keys, "--out", Path(folder, "model"))
            print(f"| {nodes:,} | {backbone} | {seconds:.0f} | {peak:.1f} |", flush=True)
