"""These parts of speed.py and gpu.py time whole jobs, through the command line and through the Python API."""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any, NamedTuple

import pandas as pd
from generated import Shape, generated_task, write_parquet
from measuring import print_header, print_row, seconds_of

import nodecwr
from nodecwr.core.devices import usable_cores
from nodecwr.data.demo import demo_tables
from nodecwr.data.graph import Graph
from nodecwr.learners import learner_from_keys
from nodecwr.learners.seeds import fit_seeds

NETWORKS = ("gat", "gcn", "sgc", "appnp", "sage", "mlp")
COST = 0.3
LARGE_GRAPH_CLASSES = 10
# A child's peak memory starts at its parent's, so a small process does the measuring.
LAUNCHER = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
BYTES_PER_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


class Usage(NamedTuple):
    """A usage holds a command's wall time and peak memory."""

    seconds: float
    peak_gigabytes: float


def run_command(*arguments: object) -> Usage:
    """Run `nodecwr` with these arguments, and return what it used."""
    command = [sys.executable, "-c", LAUNCHER, sys.executable, "-m", "nodecwr", *map(str, arguments)]
    seconds, peak_rss = map(float, subprocess.check_output(command).split())
    return Usage(seconds, peak_rss * BYTES_PER_RSS_UNIT / 1e9)


def timed_fit(graph: Graph, **keywords: Any) -> tuple[float, Any]:
    """Return the seconds of `nodecwr.fit` and its model, after a short fit that compiles the kernels."""
    nodecwr.fit(graph, max_epochs=2, **keywords)
    started = perf_counter()
    model = nodecwr.fit(graph, **keywords)
    return perf_counter() - started, model


def large_shape(num_nodes: int, degree: int = 20, num_features: int = 100) -> Shape:
    """Return the shape of a large graph, with 10 classes and 1% of its nodes labelled."""
    return Shape(num_nodes, degree, num_features, classes=LARGE_GRAPH_CLASSES, labelled=0.01)


def commands() -> None:
    """Time each backbone on Cora through each interface, once its kernels are compiled."""
    help_seconds = min(run_command("--help").seconds for _ in range(3))
    print(f"--help: {help_seconds:.2f} s\n")
    print_header("Seconds on Cora", "`fit`", "`predict`", "`nodecwr.fit`", "`model.predict`")
    cora = nodecwr.load_graph("cora")
    with TemporaryDirectory() as folder:
        for backbone in (*NETWORKS, "auto"):
            python_fit, model = timed_fit(cora, cost=COST, backbone=backbone)
            python_predict = seconds_of(model.predict, cora)
            saved = Path(folder, backbone)
            fit = run_command("fit", "cora", "--cost", COST, f"backbone={backbone}", "--out", saved).seconds
            predict = run_command("predict", saved, "cora", "--out", saved.with_suffix(".csv")).seconds
            print_row(backbone, f"{fit:.1f}", f"{predict:.1f}", f"{python_fit:.2f}", f"{python_predict:.3f}")
        pubmed = run_command("fit", "pubmed", "--cost", COST, "--out", Path(folder, "pubmed")).seconds
        first = run_command("sweep", "cost_grid", "--out", Path(folder, "runs")).seconds
        again = run_command("sweep", "cost_grid", "--out", Path(folder, "runs")).seconds
        print(f"\nThe default fit on PubMed: {pubmed:.0f} s. sweep cost_grid: {first:.0f} s, and again {again:.1f} s")


def combinations() -> None:
    """Time every backbone with every objective and loss, as one sweep on Cora."""
    grid = [f"backbone={','.join(NETWORKS)}", "objective=plain,cost,coverage", "loss=ce,mse,mae,hinge,gce"]
    with TemporaryDirectory() as folder:
        space = Path(folder, "all.yaml")
        space.write_text("base: {data: cora, max_epochs: 100, patience: 100}")
        run_command("sweep", space, *grid, "max_epochs=1", "--out", folder)  # This compiles the kernels.
        seconds = run_command("sweep", space, *grid, "max_epochs=100", "--out", folder).seconds
        fits = pd.read_csv(Path(folder, "all", "results.csv"))
    fits["ms"] = 1000 * fits["seconds"] / fits["epochs"]
    print(f"{len(fits)} fits of 100 epochs in {seconds:.0f} s. Milliseconds an epoch:\n")
    print(fits.pivot_table("ms", ["objective", "loss"], "backbone").round(2).to_string())


def weekly() -> None:
    """Time the weekly loop on the demo's accounts, with their edge columns and rare class, and on 60 times as many."""
    print_header("Accounts", "Seconds", "`fit`", "`predict`", "With reasons", "`evaluate`")
    aim = {"positive": "fraud", "cost": COST, "miss_cost": 20}
    aim_flags = [f"--{key.replace('_', '-')}={value}" for key, value in aim.items()]
    for multiple in (1, 60):
        with TemporaryDirectory() as folder:
            first_week = _write_demo_week(Path(folder), 1, multiple)
            second_week = _write_demo_week(Path(folder), 2, multiple)

            graph = nodecwr.load_graph(first_week)
            fit_seconds, model = timed_fit(graph, **aim)
            later_graph = nodecwr.load_graph(second_week, expected=model.reads)
            python_seconds = [
                fit_seconds,
                seconds_of(model.predict, later_graph),
                seconds_of(model.predict, later_graph, explain=True),
                seconds_of(model.evaluate, later_graph),
            ]

            saved = Path(folder, "model")
            predict = ("predict", saved, second_week, "--out", Path(folder, "predictions.csv"))
            command_seconds = [
                run_command("fit", first_week, *aim_flags, "--out", saved).seconds,
                run_command(*predict).seconds,
                run_command(*predict, "--explain").seconds,
                run_command("evaluate", saved, second_week).seconds,
            ]
        print_row(f"{graph.num_nodes:,}", "Command", *(f"{seconds:.1f}" for seconds in command_seconds))
        print_row(f"{graph.num_nodes:,}", "Python", *(f"{seconds:.1f}" for seconds in python_seconds))


def _write_demo_week(parent: Path, week: int, multiple: int) -> Path:
    folder = parent / f"week{week}"
    folder.mkdir()
    for name, table in demo_tables(week, multiple).items():
        table.to_csv(folder / f"{name}.csv", index=False)
    return folder


def scale(backbone: str, sizes: list[int], edges_per_node: int, num_features: int) -> None:
    """Measure the time and memory of `fit` and `predict` on large graphs in Parquet."""
    print_header("Nodes", "Backbone", "`fit`, s", "Peak GB", "Error", "`predict`, s", "Peak GB")
    for num_nodes in sizes:
        with TemporaryDirectory() as folder:
            write_parquet(large_shape(num_nodes, 2 * edges_per_node, num_features), Path(folder))
            saved = Path(folder, "model")
            predictions = Path(folder, "predictions.parquet")
            fit = run_command("fit", folder, "--cost", COST, f"backbone={backbone}", "--out", saved)
            predict = run_command("predict", saved, folder, "--out", predictions)
            guesses = pd.read_parquet(predictions, columns=["best_guess"])["best_guess"].astype(int)
        labels = guesses.index % LARGE_GRAPH_CLASSES  # This is how `generate` deals the classes.
        error = (guesses != labels).mean()
        fit_cells = (f"{fit.seconds:.0f}", f"{fit.peak_gigabytes:.1f}")
        predict_cells = (f"{predict.seconds:.0f}", f"{predict.peak_gigabytes:.1f}")
        print_row(f"{num_nodes:,}", backbone, *fit_cells, f"{error:.1%}", *predict_cells)


def devices(sizes: list[int]) -> None:
    """Time the default model on the GPU and on every core, on Cora and on large graphs of these sizes."""
    print_header("Seconds", "Device", "`fit`", "`predict`", "`nodecwr.fit`", "`model.predict`")
    with TemporaryDirectory() as folder:
        _time_on_each_device("cora", Path(folder))
    for num_nodes in sizes:
        with TemporaryDirectory() as folder:
            write_parquet(large_shape(num_nodes), Path(folder))
            _time_on_each_device(folder, Path(folder))


def _time_on_each_device(data: str, out: Path) -> None:
    graph = nodecwr.load_graph(data)
    for device in ("cuda", "cpu"):
        python_fit, model = timed_fit(graph, cost=COST, device=device)
        python_predict = seconds_of(model.predict, graph, device=device)
        saved = out / device
        fit = run_command("fit", data, "--cost", COST, "--device", device, "--out", saved).seconds
        predict = run_command("predict", saved, data, "--device", device, "--out", saved / "again.parquet").seconds
        times = (f"{fit:.1f}", f"{predict:.1f}", f"{python_fit:.1f}", f"{python_predict:.2f}")
        print_row(f"{graph.num_nodes:,} nodes", device, *times)


def cores() -> None:
    """Time one network on a large graph, with one thread and with all."""
    graph, task = generated_task(large_shape(300_000))
    num_cores = usable_cores()
    print_header("Backbone", "1 thread, s", f"{num_cores} threads, s", "Ratio")
    for backbone in ("gat", "gcn", "sage"):
        fit_seeds(graph, learner_from_keys({"backbone": backbone, "max_epochs": 1}), [task])  # This compiles.
        config = learner_from_keys({"backbone": backbone, "max_epochs": 40})
        [serial] = fit_seeds(graph, config, [task], threads=1)
        [parallel] = fit_seeds(graph, config, [task], threads=num_cores)
        speed_up = serial.seconds / parallel.seconds
        print_row(backbone, f"{serial.seconds:.1f}", f"{parallel.seconds:.1f}", f"{speed_up:.1f}x")
