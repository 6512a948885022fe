"""The time of whole jobs, through the command line and the Python API."""

import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import pandas as pd
from generated import Shape, generated_task, write_parquet

BACKBONES = ("gat", "gcn", "sgc", "appnp", "sage", "mlp", "auto")
# A child's peak memory starts at its parent's, so a small process does the measuring.
LAUNCHER = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def run(*arguments: object) -> tuple[float, float]:
    """The seconds and peak gigabytes of a command."""
    command = [sys.executable, "-c", LAUNCHER, sys.executable, "-m", "nodecwr", *map(str, arguments)]
    seconds, peak = map(float, subprocess.check_output(command).split())
    return seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e9


def timed(call: Callable[..., Any], *arguments: Any, **keywords: Any) -> tuple[float, Any]:
    started = perf_counter()
    result = call(*arguments, **keywords)
    return perf_counter() - started, result


def commands() -> None:
    """Each backbone on Cora through each interface, once its kernels are compiled."""
    import nodecwr

    print(f"--help: {min(run('--help')[0] for _ in range(3)):.2f} s\n")
    print("| Seconds on Cora | `fit` | `predict` | `nodecwr.fit` | `model.predict` |", "|---" * 5 + "|", sep="\n")
    cora = nodecwr.load_graph("cora")
    with TemporaryDirectory() as folder:
        for backbone in BACKBONES:
            nodecwr.fit(cora, cost=0.3, backbone=backbone, max_epochs=2)
            fitting, model = timed(nodecwr.fit, cora, cost=0.3, backbone=backbone)
            in_python = f"{fitting:.2f} | {timed(model.predict, cora)[0]:.3f}"
            saved = Path(folder, backbone)
            fit, _ = run("fit", "cora", "--cost", 0.3, f"backbone={backbone}", "--out", saved)
            predict, _ = run("predict", saved, "cora", "--out", saved.with_suffix(".csv"))
            print(f"| {backbone} | {fit:.1f} | {predict:.1f} | {in_python} |", flush=True)
        default, _ = run("fit", "pubmed", "--cost", 0.3, "--out", Path(folder, "pubmed"))
        first, again = (run("sweep", "cost_grid", "--out", Path(folder, "runs"))[0] for _ in range(2))
        print(f"\nThe default fit on PubMed: {default:.0f} s. sweep cost_grid: {first:.0f} s, and again {again:.1f} s")


def combinations() -> None:
    """Every backbone with every objective and loss, as one sweep on Cora."""
    grid = [f"backbone={','.join(BACKBONES[:-1])}", "objective=plain,cost,coverage", "loss=ce,mse,mae,hinge,gce"]
    with TemporaryDirectory() as folder:
        space = Path(folder, "all.yaml")
        space.write_text("base: {data: cora, max_epochs: 100, patience: 100}")
        for epochs in 1, 100:  # the first compiles the kernels
            seconds, _ = run("sweep", space, *grid, f"max_epochs={epochs}", "--out", folder)
        fits = pd.read_csv(Path(folder, "all", "results.csv"))
    fits["ms"] = 1000 * fits["seconds"] / fits["epochs"]
    print(f"{len(fits)} fits of 100 epochs in {seconds:.0f} s. Milliseconds an epoch:\n")
    print(fits.pivot_table("ms", ["objective", "loss"], "backbone").round(2).to_string())


def weekly() -> None:
    """The weekly loop on the demo's accounts, with their edge columns and rare class, and on 60 times as many."""
    import nodecwr
    from nodecwr.data.demo import demo_tables

    print("| Accounts | Seconds | `fit` | `predict` | With reasons | `evaluate` |", "|---" * 6 + "|", sep="\n")
    aims = {"positive": "fraud", "cost": 0.3, "miss_cost": 20}
    for times in 1, 60:
        with TemporaryDirectory() as folder:
            weeks, saved = [Path(folder, f"week{week}") for week in (1, 2)], Path(folder, "model")
            for number, week in enumerate(weeks, 1):
                week.mkdir()
                for name, table in demo_tables(number, times).items():
                    table.to_csv(week / f"{name}.csv", index=False)
            graph = nodecwr.load_graph(weeks[0])
            nodecwr.fit(graph, max_epochs=2, **aims)  # compiles the kernels
            fitting, model = timed(nodecwr.fit, graph, **aims)
            later = nodecwr.load_graph(weeks[1], expected=model.reads)
            calls = timed(model.predict, later), timed(model.predict, later, explain=True), timed(model.evaluate, later)
            predict = "predict", saved, weeks[1], "--out", Path(folder, "predictions.csv")
            flags = (f"--{key.replace('_', '-')}={value}" for key, value in aims.items())
            fit, evaluate = ("fit", weeks[0], *flags, "--out", saved), ("evaluate", saved, weeks[1])
            ran = [run(*command) for command in (fit, predict, (*predict, "--explain"), evaluate)]
            for interface, found in {"Command": ran, "Python": [(fitting, model), *calls]}.items():
                cells = " | ".join(f"{seconds:.1f}" for seconds, _ in found)
                print(f"| {graph.num_nodes:,} | {interface} | {cells} |", flush=True)


def scale(backbone: str, sizes: list[int], edges: int, features: int) -> None:
    """`fit` from Parquet, with 10 classes and 1% labelled."""
    print("| Nodes | Backbone | `fit`, s | Peak GB | Error | `predict`, s | Peak GB |", "|---" * 7 + "|", sep="\n")
    for nodes in sizes:
        with TemporaryDirectory() as folder:
            write_parquet(Shape(nodes, 2 * edges, features, classes=10, labelled=0.01), Path(folder))
            model, out = Path(folder, "model"), Path(folder, "predictions.parquet")
            fit = run("fit", folder, "--cost", 0.3, f"backbone={backbone}", "--out", model)
            predict = run("predict", model, folder, "--out", out)
            guesses = pd.read_parquet(out, columns=["best_guess"])["best_guess"].astype(int)
            error = (guesses != guesses.index % 10).mean()  # as `generate` deals the classes
            first, second = (f"{seconds:.0f} | {peak:.1f}" for seconds, peak in (fit, predict))
            print(f"| {nodes:,} | {backbone} | {first} | {error:.1%} | {second} |", flush=True)


def devices(sizes: list[int]) -> None:
    """The default model on the GPU and on every core, once the kernels are compiled. The graphs are `scale`'s."""
    import nodecwr

    print("| Seconds | Device | `fit` | `predict` | `nodecwr.fit` | `model.predict` |", "|---" * 6 + "|", sep="\n")
    for nodes in [0, *sizes]:
        with TemporaryDirectory() as folder:
            if nodes:
                write_parquet(Shape(nodes, degree=20, features=100, classes=10, labelled=0.01), Path(folder))
            graph = nodecwr.load_graph(data := folder if nodes else "cora")
            for device in "cuda", "cpu":
                nodecwr.fit(graph, cost=0.3, device=device, max_epochs=2)
                fitting, model = timed(nodecwr.fit, graph, cost=0.3, device=device)
                in_python, saved = f"{fitting:.1f} | {timed(model.predict, graph, device)[0]:.2f}", Path(folder, device)
                fit, _ = run("fit", data, "--cost", 0.3, "--device", device, "--out", saved)
                predict, _ = run("predict", saved, data, "--device", device, "--out", saved / "again.parquet")
                print(f"| {graph.num_nodes:,} nodes | {device} | {fit:.1f} | {predict:.1f} | {in_python} |", flush=True)


def cores() -> None:
    """One network on a large graph, with one thread and with all."""
    from nodecwr.core.devices import usable_cores
    from nodecwr.learners import learner_from_keys
    from nodecwr.learners.seeds import fit_seeds

    graph, task = generated_task(Shape(300_000, degree=20, features=100, classes=10, labelled=0.01))
    print(f"| Backbone | 1 thread, s | {usable_cores()} threads, s | Ratio |", "|---" * 4 + "|", sep="\n")
    for backbone in ("gat", "gcn", "sage"):
        fit_seeds(graph, learner_from_keys({"backbone": backbone, "max_epochs": 1}), [task])
        config = learner_from_keys({"backbone": backbone, "max_epochs": 40})
        one, every = (fit_seeds(graph, config, [task], threads=threads)[0].seconds for threads in (1, usable_cores()))
        print(f"| {backbone} | {one:.1f} | {every:.1f} | {one / every:.1f}x |", flush=True)
