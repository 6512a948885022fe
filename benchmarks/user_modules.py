"""Time PyG's models as plug-ins beside a plain PyG script that trains the same class, in CPU time on one thread.

python benchmarks/user_modules.py [--epochs 200] [--rounds 3]

Both sides train one seed with a validation pass in each epoch, and keep the best weights. Ours is a whole fit, with
its trial of the sparse path and its round trip through saving.
"""

import copy
from argparse import ArgumentParser
from collections.abc import Callable
from functools import partial
from statistics import median
from time import process_time
from typing import Any

import torch
from epochs import benchmark_task
from measuring import print_header, print_row
from torch.nn.functional import cross_entropy
from torch_geometric.nn import models

from nodecwr.core.arrays import GraphArrays
from nodecwr.core.malloc import keep_freed_memory
from nodecwr.core.types import Task
from nodecwr.learners import learner_from_keys
from nodecwr.learners.seeds import fit_seeds

LR = 0.01
WEIGHT_DECAY = 5e-4
MODELS: list[tuple[str, dict[str, Any]]] = [
    ("GCN", {"hidden_channels": 16, "num_layers": 2, "dropout": 0.5}),
    ("GCN", {"hidden_channels": 64, "num_layers": 2, "dropout": 0.5}),
    ("GAT", {"hidden_channels": 64, "num_layers": 2, "dropout": 0.6, "heads": 8}),
]


def plain_script(graph: GraphArrays, task: Task, name: str, keywords: dict[str, Any], epochs: int) -> None:
    """Train as PyG's examples do, on dense features."""
    x = torch.tensor(graph.x.toarray())
    edge_index = torch.tensor(graph.edge_index, dtype=torch.int64)
    train_labels = torch.tensor(task.train.labels, dtype=torch.int64)
    val_labels = torch.tensor(task.val.labels, dtype=torch.int64)
    model = getattr(models, name)(in_channels=x.shape[1], out_channels=task.classes, **keywords)
    optimiser = torch.optim.Adam(model.parameters(), LR, weight_decay=WEIGHT_DECAY)
    best_loss = torch.inf
    best_weights = model.state_dict()
    for _ in range(epochs):
        model.train()
        optimiser.zero_grad()
        cross_entropy(model(x, edge_index)[task.train.nodes], train_labels).backward()
        optimiser.step()
        model.eval()
        with torch.no_grad():
            val_loss = cross_entropy(model(x, edge_index)[task.val.nodes], val_labels).item()
        if val_loss < best_loss:
            best_loss = val_loss
            best_weights = copy.deepcopy(model.state_dict())
    model.load_state_dict(best_weights)


def as_plugin(graph: GraphArrays, task: Task, name: str, keywords: dict[str, Any], epochs: int) -> None:
    """Train the same class by its name."""
    keys = {f"backbone.{keyword}": value for keyword, value in keywords.items()}
    keys |= {"backbone": f"torch_geometric.nn.models:{name}", "lr": LR, "weight_decay": WEIGHT_DECAY}
    fit_seeds(graph, learner_from_keys(keys | {"max_epochs": epochs, "patience": epochs}), [task])


def milliseconds_per_epoch(train: Callable[[int], None], epochs: int) -> float:
    """Return the CPU time of a whole fit, divided by its epochs."""
    started = process_time()
    train(epochs)
    return 1000 * (process_time() - started) / epochs


def main() -> None:
    """Print a row for each graph and model."""
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    torch.set_num_threads(1)
    keep_freed_memory()  # The commands and their workers do this too, and the plain script also gains from it.

    print_header("Graph", "Model", "Plain script, ms an epoch", "By name, ms an epoch", "Times as quick")
    for data in ("cora", "citeseer"):
        graph, task = benchmark_task(data)
        for name, keywords in MODELS:
            plain = partial(plain_script, graph, task, name, keywords)
            ours = partial(as_plugin, graph, task, name, keywords)
            plain(2)  # these import and compile
            ours(2)
            plain_times = []
            our_times = []
            for _ in range(options.rounds):
                plain_times.append(milliseconds_per_epoch(plain, options.epochs))
                our_times.append(milliseconds_per_epoch(ours, options.epochs))
            plain_time = median(plain_times)
            our_time = median(our_times)
            model = f"{name}, {keywords['hidden_channels']} channels"
            print_row(data, model, f"{plain_time:.1f}", f"{our_time:.1f}", f"{plain_time / our_time:.1f}")


if __name__ == "__main__":
    main()
