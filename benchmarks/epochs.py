"""These parts of speed.py time an epoch, a training step plus a validation pass, beside PyG's, on one thread each."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from statistics import geometric_mean, median
from time import perf_counter
from typing import Any

import numpy as np
import torch
from generated import Shape, generated_task
from measuring import print_header, print_row, seconds_of
from peers import Epoch, Variant, stock_epoch, tuned_epoch

from nodecwr.core.arrays import GraphArrays
from nodecwr.core.devices import standard_torch_settings
from nodecwr.core.types import Task
from nodecwr.data.encoding import Encoding
from nodecwr.data.load import load_graph
from nodecwr.data.splits import SplitConfig, make_split
from nodecwr.learners import learner_from_keys
from nodecwr.learners.learner import Learner
from nodecwr.learners.seeds import fit_seeds

NUM_SEEDS = 10
NUM_ROUNDS = 5
SHAPES = [
    Shape(nodes=2_000, degree=4, features=2_000, classes=2, labelled=0.6, words=20),
    Shape(nodes=3_000, degree=60, features=300, classes=40, labelled=0.6),
    Shape(nodes=40_000, degree=5, features=100, classes=2, labelled=0.01),
    Shape(nodes=15_000, degree=30, features=1_000, classes=40, labelled=0.01, words=40),
]
BACKBONES: list[dict[str, Any]] = [
    {"backbone": "gat", "backbone.heads": 5, "backbone.hidden": 14},
    *({"backbone": kind} for kind in ("gcn", "sgc", "appnp", "sage", "mlp")),
]
OBJECTIVES = ("plain", "cost", "coverage")
LOSSES = ("ce", "mse", "mae", "hinge")


def time_our_epoch(
    graph: GraphArrays, config: Learner, task: Task, epochs: int, device: str = "cpu", num_seeds: int = NUM_SEEDS
) -> float:
    """Return the seconds per epoch of each of the seeds, with the set-up of their fits counted in."""
    config = config.model_copy(update={"max_epochs": epochs, "patience": epochs})
    started = perf_counter()
    fits = fit_seeds(graph, config, [replace(task, seed=seed) for seed in range(num_seeds)], device=device)
    assert [fit.epochs for fit in fits] == [epochs] * num_seeds
    return (perf_counter() - started) / (epochs * num_seeds)


def compile_our_kernels(graph: GraphArrays, config: Learner, task: Task, device: str = "cpu") -> None:
    """Train for one epoch, so that compiling is not timed afterwards. The peers get the same favour."""
    time_our_epoch(graph, config, task, epochs=1, device=device)


@standard_torch_settings(threads=1)
def time_peer_epoch(epoch: Epoch, seconds: float) -> float:
    """Run epochs for about `seconds`, and return their median time. The first is left out, as it warms up."""
    times: list[float] = []
    started = perf_counter()
    while len(times) < 3 or perf_counter() - started < seconds:
        times.append(seconds_of(epoch))
    return median(times[1:])


@standard_torch_settings(threads=1)
def quickest_tuned_peer(graph: GraphArrays, config: Learner, task: Task, try_compiling: bool) -> tuple[Variant, Epoch]:
    """Return the quickest way to run tuned PyG on this graph, and its epoch."""
    variants = [Variant(sparse=False, compiled=False)]
    if not isinstance(graph.x, np.ndarray):
        variants.append(Variant(sparse=True, compiled=False))
    epochs = {variant: tuned_epoch(graph, config, task, variant) for variant in variants}
    times = {variant: time_peer_epoch(epoch, seconds=0.2) for variant, epoch in epochs.items()}
    if try_compiling:
        torch.compiler.reset()
        compiled = replace(min(times, key=lambda variant: times[variant]), compiled=True)
        epochs[compiled] = tuned_epoch(graph, config, task, compiled)
        epochs[compiled]()  # The first call compiles.
        times[compiled] = time_peer_epoch(epochs[compiled], seconds=0.5)
    quickest = min(times, key=lambda variant: times[variant])
    return quickest, epochs[quickest]


def time_in_turns(*timers: Callable[[], float]) -> tuple[np.ndarray, np.ndarray]:
    """Return each timer's median milliseconds, and the others' median ratios to the first.

    They take turns, and ratios are taken within a round, because a shared machine's pace drifts.
    """
    rounds = np.array([[timer() for timer in timers] for _ in range(NUM_ROUNDS)])
    milliseconds = 1000 * np.median(rounds, axis=0)
    ratios = np.median(rounds[:, 1:] / rounds[:, :1], axis=0)
    return milliseconds, ratios


def benchmark_task(name: str) -> tuple[GraphArrays, Task]:
    """Return a benchmark graph's arrays, and the task of its default split."""
    graph = load_graph(name)
    return Encoding.fit(graph).apply(graph), make_split(graph, SplitConfig(), seed=0).task


def shape_cases() -> Iterator[tuple[Shape, dict[str, Any]]]:
    """Yield every backbone on every shape. Objectives and losses take turns, so that each meets several of both."""
    for shape_index, shape in enumerate(SHAPES):
        for backbone_index, backbone_keys in enumerate(BACKBONES):
            turn = shape_index + backbone_index
            objective = OBJECTIVES[turn % len(OBJECTIVES)]
            loss = LOSSES[turn % len(LOSSES)]
            yield shape, backbone_keys | {"objective": objective, "loss": loss}


def citation() -> None:
    """Time GAT with the cost objective on the citation graphs, against stock and tuned PyG."""
    config = learner_from_keys({"objective": "cost"})
    print_header("Graph", "nodecwr, ms", "Stock PyG, ms", "Tuned PyG, ms", "Against stock", "Against tuned")
    for name in ("cora", "citeseer", "pubmed"):
        graph, task = benchmark_task(name)
        stock = stock_epoch(graph, config, task)
        variant, tuned = quickest_tuned_peer(graph, config, task, try_compiling=True)
        compile_our_kernels(graph, config, task)
        milliseconds, ratios = time_in_turns(
            partial(time_our_epoch, graph, config, task, epochs=500),
            partial(time_peer_epoch, stock, seconds=1.5),
            partial(time_peer_epoch, tuned, seconds=1.5),
        )
        our_ms, stock_ms, tuned_ms = milliseconds
        stock_ratio, tuned_ratio = ratios
        times = (f"{our_ms:.2f}", f"{stock_ms:.0f}", f"{tuned_ms:.1f} ({variant})")
        print_row(name, *times, f"{stock_ratio:.0f}x", f"{tuned_ratio:.1f}x")


def shapes() -> None:
    """Time every backbone, objective and loss on generated graphs, against tuned PyG."""
    print_header("Graph", "Model", "nodecwr, ms", "Tuned PyG, ms", "Ratio")
    ratios = []
    for shape, keys in shape_cases():
        graph, task = generated_task(shape)
        config = learner_from_keys(keys)
        # torch.compile cannot trace the sparse adjacency that makes the other backbones quick.
        variant, epoch = quickest_tuned_peer(graph, config, task, try_compiling=keys["backbone"] == "gat")
        tuned_seconds = time_peer_epoch(epoch, seconds=1)
        compile_our_kernels(graph, config, task)
        num_epochs = int(np.clip(1.5 / tuned_seconds, 10, 200))
        our_seconds = time_our_epoch(graph, config, task, num_epochs)
        ratios.append(tuned_seconds / our_seconds)
        model = f"{keys['backbone']}, {keys['objective']}, {keys['loss']}"
        times = (f"{1000 * our_seconds:.2f}", f"{1000 * tuned_seconds:.1f} ({variant})")
        print_row(shape, model, *times, f"{ratios[-1]:.1f}x")
    print(f"\nGeometric mean {geometric_mean(ratios):.1f}x, worst {min(ratios):.1f}x")


def deep() -> None:
    """Time six residual SAGE layers of 32 with batch norm, against tuned PyG."""
    keys = {"layers": 6, "residual": True, "norm": "batch", "hidden": 32, "dropout": 0.2}
    config = learner_from_keys({"backbone": "sage"} | {f"backbone.{key}": value for key, value in keys.items()})
    print_header("Graph", "nodecwr, ms", "Tuned PyG, ms", "Ratio")
    for shape in (Shape(nodes=10_000, degree=8, features=16, classes=2, labelled=0.5), *SHAPES[:2]):
        graph, task = generated_task(shape)
        _, tuned = quickest_tuned_peer(graph, config, task, try_compiling=False)
        compile_our_kernels(graph, config, task)
        milliseconds, ratios = time_in_turns(
            partial(time_our_epoch, graph, config, task, epochs=10), partial(time_peer_epoch, tuned, seconds=1.5)
        )
        our_ms, tuned_ms = milliseconds
        print_row(shape, f"{our_ms:.1f}", f"{tuned_ms:.1f}", f"{ratios[0]:.1f}x")


def splits() -> None:
    """Time ten seeds with a random split each, as a multiple of ten that share one."""
    backbones = ("gat", "gcn", "sage")
    print_header("Graph", *backbones)
    for name in ("digits", "cora", "actor"):
        graph = load_graph(name)
        arrays = Encoding.fit(graph).apply(graph)
        separate_tasks = [make_split(graph, SplitConfig(split="random"), seed).task for seed in range(NUM_SEEDS)]
        shared_tasks = [replace(separate_tasks[0], seed=seed, pooled=False) for seed in range(NUM_SEEDS)]
        cells = []
        for backbone in backbones:
            config = learner_from_keys({"backbone": backbone, "max_epochs": 100})
            fit_seeds(arrays, config.model_copy(update={"max_epochs": 1}), separate_tasks[:1])  # This compiles.
            _, ratios = time_in_turns(
                partial(seconds_of, fit_seeds, arrays, config, shared_tasks),
                partial(seconds_of, fit_seeds, arrays, config, separate_tasks),
            )
            cells.append(f"{ratios[0]:.2f}")
        print_row(name, *cells)
