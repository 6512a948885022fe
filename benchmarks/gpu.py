"""Time an epoch on a GPU against stock PyG on the same card: alone, and with four processes sharing it.

python benchmarks/gpu.py [citation] [shapes] [commands] [--processes 1 4]

It needs neither Ray nor MLflow, and `shapes` needs no download. `pytest tests/core` checks the card's results.
"""

from argparse import ArgumentParser
from multiprocessing import get_context
from statistics import geometric_mean
from threading import Barrier
from time import perf_counter
from typing import Any

import numpy as np
from epochs import benchmark_task, compile_our_kernels, shape_cases, time_our_epoch, time_peer_epoch
from generated import Shape, generated_task
from interfaces import devices
from measuring import print_header, print_row
from peers import stock_epoch

from nodecwr.learners import learner_from_keys

NUM_EPOCHS = 500
# Each case is a graph's name or shape, and a model's keys.
CASES = {
    "citation": [
        (name, {"backbone": "gat", "objective": "cost"}) for name in ("cora", "citeseer", "pubmed", "computers")
    ],
    "shapes": list(shape_cases()),
}


def time_case(source: str | Shape, keys: dict[str, Any], seconds: float, barrier: Barrier) -> tuple[float, float]:
    """Return the seconds of our epoch and of the peer's. The barrier keeps all processes on the same side at once."""
    graph, task = benchmark_task(source) if isinstance(source, str) else generated_task(source)
    config = learner_from_keys(keys)
    stock = stock_epoch(graph, config, task, "cuda")
    stock()
    compile_our_kernels(graph, config, task, "cuda")

    barrier.wait()
    our_times = []
    started = perf_counter()
    while perf_counter() - started < seconds:
        our_times.append(time_our_epoch(graph, config, task, NUM_EPOCHS, "cuda"))
    barrier.wait()
    return float(np.mean(our_times)), time_peer_epoch(stock, seconds)


def time_parts(parts: list[str], num_processes: int, seconds: float) -> None:
    """Print a table for each part, with every case run by `num_processes` processes at once."""
    context = get_context("spawn")
    with context.Manager() as manager, context.Pool(num_processes) as pool:
        for part in parts:
            print(f"\n## {part}, {num_processes} at once\n")
            print_header("Graph", "Model", "nodecwr, ms", "Stock PyG, ms", "Ratio")
            ratios = []
            for source, keys in CASES[part]:
                job = (source, keys, seconds, manager.Barrier(num_processes))
                times_by_process = pool.starmap(time_case, [job] * num_processes, chunksize=1)
                our_ms, stock_ms = 1000 * np.mean(times_by_process, axis=0)
                ratios.append(stock_ms / our_ms)
                model = ", ".join(value for value in keys.values() if isinstance(value, str))
                print_row(source, model, f"{our_ms:.3f}", f"{stock_ms:.1f}", f"{ratios[-1]:.0f}x")
            print(f"\nGeometric mean {geometric_mean(ratios):.0f}x, worst {min(ratios):.0f}x")


def main() -> None:
    """Run the parts that the command line names."""
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=[*CASES, "commands"])
    parser.add_argument("--nodes", type=int, nargs="*", default=[100_000], help="for commands")
    parser.add_argument("--processes", type=int, nargs="+", default=[1, 4])
    parser.add_argument("--seconds", type=float, default=2, help="for each side of each case")
    options = parser.parse_args()
    if "commands" in options.parts:
        devices(options.nodes)
    epoch_parts = [part for part in options.parts if part != "commands"]
    if epoch_parts:
        for num_processes in options.processes:
            time_parts(epoch_parts, num_processes, options.seconds)


if __name__ == "__main__":
    main()
