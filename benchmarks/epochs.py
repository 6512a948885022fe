"""The time of an epoch, a training step plus a validation pass, beside PyG's. One thread each."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from statistics import geometric_mean, median
from time import perf_counter
from typing import Any

import numpy as np
import torch
from generated import Shape, generated_task
from interfaces import timed
from peers import Variant, stock_epoch, tuned_epoch

from nodecwr.core.arrays import GraphArrays
from nodecwr.core.devices import arithmetic
from nodecwr.core.types import Task
from nodecwr.learners import Learner, learner_from_keys
from nodecwr.learners.seeds import fit_seeds

SEEDS, ROUNDS = 10, 5
SHAPES = [
    Shape(nodes=2_000, degree=4, features=2_000, classes=2, labelled=0.6, words=20),
    Shape(nodes=3_000, degree=60, features=300, classes=40, labelled=0.6),
    Shape(nodes=40_000, degree=5, features=100, classes=2, labelled=0.01),
    Shape(nodes=15_000, degree=30, features=1_000, classes=40, labelled=0.01, words=40),
]
# Each backbone meets every shape. Objectives and losses take turns, so that each meets several of both.
BACKBONES: list[dict[str, Any]] = [
    {"backbone": "gat", "backbone.heads": 5, "backbone.hidden": 14},
    *({"backbone": kind} for kind in ("gcn", "sgc", "appnp", "sage", "mlp")),
]
OBJECTIVES, LOSSES = ("plain", "cost", "coverage"), ("ce", "mse", "mae", "hinge")


def our_epoch(graph: GraphArrays, config: Learner, task: Task, epochs: int, device: str = "cpu") -> float:
    """Seconds per epoch of each of ten seeds, with the set-up of their fits counted in."""
    config = config.model_copy(update={"max_epochs": epochs, "patience": epochs})
    started = perf_counter()
    fits = fit_seeds(graph, config, [replace(task, seed=seed) for seed in range(SEEDS)], device=device)
    assert [fit.epochs for fit in fits] == [epochs] * SEEDS
    return (perf_counter() - started) / (epochs * SEEDS)


@arithmetic(threads=1)
def peer_epoch(epoch: Callable[[], float], seconds: float) -> float:
    """The median seconds per epoch once warm, so that neither set-up nor compilation counts."""
    times, started = [], perf_counter()
    while len(times) < 3 or perf_counter() - started < seconds:
        before = perf_counter()
        epoch()
        times.append(perf_counter() - before)
    return median(times[1:])


@arithmetic(threads=1)
def best_tuned(graph: GraphArrays, config: Learner, task: Task, compiled: bool) -> tuple[Variant, Callable[[], float]]:
    """The quickest way to run tuned PyG on this graph."""
    layouts = [False] if isinstance(graph.x, np.ndarray) else [False, True]
    epochs = {one: tuned_epoch(graph, config, task, one) for one in (Variant(sparse, False) for sparse in layouts)}
    times = {variant: peer_epoch(epoch, 0.2) for variant, epoch in epochs.items()}
    if compiled:
        torch.compiler.reset()
        variant = Variant(min(times, key=times.__getitem__).sparse, compiled=True)
        epochs[variant] = tuned_epoch(graph, config, task, variant)
        epochs[variant]()
        times[variant] = peer_epoch(epochs[variant], 0.5)
    best = min(times, key=times.__getitem__)
    return best, epochs[best]


def in_turns(*timers: Callable[[], float]) -> tuple[np.ndarray, np.ndarray]:
    """The median milliseconds of each, and median ratios to the first, since a shared machine's pace drifts."""
    rounds = np.array([[timer() for timer in timers] for _ in range(ROUNDS)])
    return 1000 * np.median(rounds, axis=0), np.median(rounds[:, 1:] / rounds[:, :1], axis=0)


def citation_graph(name: str) -> tuple[GraphArrays, Task]:
    from nodecwr.data.encoding import Encoding
    from nodecwr.data.load import load_graph
    from nodecwr.data.splits import SplitConfig, make_split

    graph = load_graph(name)
    return Encoding.fit(graph).apply(graph), make_split(graph, SplitConfig(), seed=0).task


def citation() -> None:
    """GAT with the cost objective."""
    config = learner_from_keys({"objective": "cost"})
    print(
        "| Graph | nodecwr, ms | Stock PyG, ms | Tuned PyG, ms | Against stock | Against tuned |",
        "|---" * 6 + "|",
        sep="\n",
    )
    for name in ("cora", "citeseer", "pubmed"):
        graph, task = citation_graph(name)
        stock, (variant, tuned) = stock_epoch(graph, config, task), best_tuned(graph, config, task, compiled=True)
        our_epoch(graph, config, task, 1)
        peers = (partial(peer_epoch, epoch, 1.5) for epoch in (stock, tuned))
        (ours, stock_ms, tuned_ms), against = in_turns(partial(our_epoch, graph, config, task, 500), *peers)
        ratios = f"{against[0]:.0f}x | {against[1]:.1f}x"
        print(f"| {name} | {ours:.2f} | {stock_ms:.0f} | {tuned_ms:.1f} ({variant}) | {ratios} |", flush=True)


def shape_cases() -> Iterator[tuple[Shape, dict[str, Any]]]:
    for row, shape in enumerate(SHAPES):
        for column, keys in enumerate(BACKBONES):
            yield shape, {**keys, "objective": OBJECTIVES[(row + column) % 3], "loss": LOSSES[(row + column) % 4]}


def shapes() -> None:
    """Every backbone, objective and loss on generated graphs, against tuned PyG."""
    print("| Graph | Model | nodecwr, ms | Tuned PyG, ms | Ratio |", "|---" * 5 + "|", sep="\n")
    ratios = []
    for shape, keys in shape_cases():
        (graph, task), config = generated_task(shape), learner_from_keys(keys)
        # torch.compile cannot trace the sparse adjacency that makes the other backbones quick.
        variant, epoch = best_tuned(graph, config, task, compiled=keys["backbone"] == "gat")
        tuned = peer_epoch(epoch, 1)
        our_epoch(graph, config, task, 1)
        ours = our_epoch(graph, config, task, int(np.clip(1.5 / tuned, 10, 200)))
        ratios.append(tuned / ours)
        model = f"{keys['backbone']}, {keys['objective']}, {keys['loss']}"
        times = f"{1000 * ours:.2f} | {1000 * tuned:.1f} ({variant})"
        print(f"| {shape} | {model} | {times} | {ratios[-1]:.1f}x |", flush=True)
    print(f"\nGeometric mean {geometric_mean(ratios):.1f}x, worst {min(ratios):.1f}x")


def deep() -> None:
    """Six residual SAGE layers of 32 with batch norm, against tuned PyG."""
    keys = {"layers": 6, "residual": True, "norm": "batch", "hidden": 32, "dropout": 0.2}
    config = learner_from_keys({"backbone": "sage"} | {f"backbone.{key}": value for key, value in keys.items()})
    print("| Graph | nodecwr, ms | Tuned PyG, ms | Ratio |", "|---" * 4 + "|", sep="\n")
    for shape in Shape(10_000, 8, 16, 2, labelled=0.5), SHAPES[0], SHAPES[1]:
        graph, task = generated_task(shape)
        peer = partial(peer_epoch, best_tuned(graph, config, task, compiled=False)[1], 1.5)
        our_epoch(graph, config, task, 1)
        (ours, tuned), (ratio,) = in_turns(partial(our_epoch, graph, config, task, 10), peer)
        print(f"| {shape} | {ours:.1f} | {tuned:.1f} | {ratio:.1f}x |", flush=True)


def splits() -> None:
    """The time of ten seeds with a random split each, over that of ten which share one."""
    from nodecwr.data.load import load_graph
    from nodecwr.data.splits import SplitConfig, make_split

    def seconds(graph: GraphArrays, config: Learner, tasks: list[Task]) -> float:
        return timed(fit_seeds, graph, config, tasks)[0]

    print("| Graph | " + " | ".join(kinds := ("gat", "gcn", "sage")) + " |", "|---" * 4 + "|", sep="\n")
    for name in "digits", "cora", "actor":
        arrays, graph, ratios = citation_graph(name)[0], load_graph(name), []
        own = [make_split(graph, SplitConfig(split="random"), seed).task for seed in range(SEEDS)]
        for kind in kinds:
            config = learner_from_keys({"backbone": kind, "max_epochs": 100})
            fit_seeds(arrays, config.model_copy(update={"max_epochs": 1}), own[:1])
            shared = [replace(own[0], seed=seed, pooled=False) for seed in range(SEEDS)]
            _, (ratio,) = in_turns(*(partial(seconds, arrays, config, tasks) for tasks in (shared, own)))
            ratios.append(f"{ratio:.2f}")
        print(f"| {name} | {' | '.join(ratios)} |", flush=True)
