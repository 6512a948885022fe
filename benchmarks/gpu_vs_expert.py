"""Time an epoch on a GPU against the expert's PyG of gpu_peer.py, on the same card.

python benchmarks/gpu_vs_expert.py [citation] [large] [--device cpu --epochs 3 --nodes 2000]

`citation` is ten seeds of GAT with the cost objective on each citation graph. `large` is one network of three layers,
256 wide, on a generated graph of ogbn-arxiv's size. With `--device cpu`, everything but the capture runs.
"""

from argparse import ArgumentParser
from collections.abc import Iterator
from functools import partial
from math import isfinite
from time import perf_counter
from typing import NamedTuple

import torch
from epochs import NUM_SEEDS, benchmark_task, time_in_turns, time_our_epoch
from generated import Shape, generated_task
from gpu_peer import ExpertPeer, variants
from measuring import print_header, print_row
from peers import Variant

from nodecwr.core.arrays import GraphArrays
from nodecwr.core.config import TrainConfig
from nodecwr.core.types import Task
from nodecwr.learners import learner_from_keys

LARGE_BACKBONES = [
    {"backbone": "gcn", "backbone.hidden": 256},
    {"backbone": "sage", "backbone.hidden": 256},
    {"backbone": "gat", "backbone.hidden": 32, "backbone.heads": 8},
]
TRIAL_EPOCHS = 20  # for choosing among the peer's variants


class Case(NamedTuple):
    """A case is one row of the table."""

    name: str
    graph: GraphArrays
    task: Task
    config: TrainConfig
    num_seeds: int


def citation_cases() -> Iterator[Case]:
    """Yield the papers' GAT on each citation graph."""
    config = learner_from_keys({"backbone": "gat", "objective": "cost"})
    for name in ("cora", "citeseer", "pubmed"):
        yield Case(name, *benchmark_task(name), config, NUM_SEEDS)


def large_cases(num_nodes: int) -> Iterator[Case]:
    """Yield each backbone on a graph with the degree, features, classes and share of labels of ogbn-arxiv."""
    graph, task = generated_task(Shape(nodes=num_nodes, degree=14, features=128, classes=40, labelled=0.7))
    for keys in LARGE_BACKBONES:
        config = learner_from_keys(keys | {"backbone.layers": 3, "objective": "plain"})
        yield Case(f"{num_nodes:,} nodes", graph, task, config, num_seeds=1)


def time_expert_epoch(peer: ExpertPeer, num_epochs: int) -> float:
    """Return the seconds per epoch of each of the peer's seeds. Its set-up is not counted, although ours is."""
    started = perf_counter()
    val_losses = peer.train(num_epochs)
    seconds = perf_counter() - started
    assert all(map(isfinite, val_losses))
    return seconds / (num_epochs * len(val_losses))


def time_case(case: Case, num_epochs: int, device: str) -> None:
    """Print the row of one case, against the quickest variant of the peer."""

    def make_peer(variant: Variant) -> ExpertPeer:
        return ExpertPeer(case.graph, case.config, case.task, variant, case.num_seeds, device)

    def trial_time(variant: Variant) -> float:
        return time_expert_epoch(make_peer(variant), min(num_epochs, TRIAL_EPOCHS))

    torch.compiler.reset()  # Torch stops compiling a function for which it has met too many shapes.
    quickest = min(variants(case.graph, case.config), key=trial_time)
    time_ours = partial(time_our_epoch, case.graph, case.config, case.task, device=device, num_seeds=case.num_seeds)
    time_ours(1)  # This compiles our kernels.
    milliseconds, ratios = time_in_turns(
        partial(time_ours, num_epochs), partial(time_expert_epoch, make_peer(quickest), num_epochs)
    )
    our_ms, peer_ms = milliseconds
    model = f"{case.config.backbone.kind} × {case.num_seeds}"
    print_row(case.name, model, f"{our_ms:.3f}", f"{peer_ms:.3f} ({quickest})", f"{ratios[0]:.1f}x")


def main() -> None:
    """Run the parts that the command line names."""
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["citation", "large"])
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--epochs", type=int, default=500)
    parser.add_argument("--nodes", type=int, default=170_000, help="for large")
    options = parser.parse_args()
    cases_of_part = {"citation": citation_cases(), "large": large_cases(options.nodes)}
    print_header("Graph", "Networks", "nodecwr, ms", "Expert's PyG, ms", "Ratio")
    for part in options.parts:
        for case in cases_of_part[part]:
            time_case(case, options.epochs, options.device)


if __name__ == "__main__":
    main()
