"""Measure the 0-d-1 risk of `nodecwr.fit` beside careful PyG work and LightGBM, with 20% of labels and d = 0.3.

python benchmarks/careful_pyg.py [GRAPH ...] [--seeds 3] [--tolokers FOLDER]

The first peer trains a GCN, a GraphSAGE and an MLP on 80% of the labels, keeps the best on the other 20%, fits a
temperature there, and applies Chow's rule. The second is in boosted_peer.py. All see the same labels, and are scored
on all other nodes.
"""

from argparse import ArgumentParser
from copy import deepcopy
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from boosted_peer import boosted_probabilities
from known_labels import with_only_labels_of
from measuring import print_header, print_row
from peers import Variant, make_epoch, tuned_network
from scipy.optimize import minimize_scalar
from scipy.sparse import csr_array, issparse
from torch import Tensor
from torch.nn.functional import cross_entropy

import nodecwr
from nodecwr.core.arrays import GraphArrays
from nodecwr.core.types import Labelled, Task
from nodecwr.data.encoding import Encoding
from nodecwr.data.graph import Graph
from nodecwr.learners import learner_from_keys
from nodecwr.metrics import zero_d_one_risk

LABELLED_SHARE = 0.2
COST = 0.3
MAX_EPOCHS = 500
PATIENCE = 50


class TrainedPeer(NamedTuple):
    """A trained peer holds a network's validation loss and logits at its best epoch."""

    val_loss: float
    val_logits: Tensor
    test_logits: Tensor


def pyg_risk(graph: Graph, known: np.ndarray, test: Labelled, seed: int) -> float:
    """Return the risk of the best of three PyG networks, with a fitted temperature and Chow's rule."""
    torch.manual_seed(seed)
    train_nodes, val_nodes = np.split(known, [len(known) * 4 // 5])
    train = Labelled(train_nodes, graph.y[train_nodes])
    val = Labelled(val_nodes, graph.y[val_nodes])
    task = Task(seed, graph.num_classes, train, val)
    arrays = Encoding.fit(graph).apply(graph)
    if issparse(graph.x):  # The peer gets raw counts, because rows that sum to 1 underfit with this many labels.
        arrays = GraphArrays(csr_array(graph.x, dtype=np.float32), arrays.edge_index)

    candidates = [_train_peer(backbone, arrays, task, test) for backbone in ("gcn", "sage", "mlp")]
    best = min(candidates, key=lambda candidate: candidate.val_loss)
    val_labels = torch.tensor(val.labels)

    def val_loss(temperature: float) -> float:
        return cross_entropy(best.val_logits / temperature, val_labels).item()

    temperature = minimize_scalar(val_loss, bounds=(0.05, 20)).x
    return _chow_risk((best.test_logits / temperature).softmax(dim=1).numpy(), test.labels)


def _train_peer(backbone: str, arrays: GraphArrays, task: Task, test: Labelled) -> TrainedPeer:
    dropout = 0.5 if issparse(arrays.x) else 0.1  # Dropping half of a handful of table columns would only hurt.
    config = learner_from_keys({"backbone": backbone, "backbone.hidden": 64, "backbone.dropout": dropout, "lr": 0.01})
    is_mostly_empty = arrays.x.size < 0.1 * np.prod(arrays.x.shape)
    network, forward_for = tuned_network(arrays, config, task, Variant(sparse=is_mostly_empty, compiled=False))
    run_epoch = make_epoch(network, forward_for, config, task, "cpu", fused=True)

    val_losses = []
    for epoch in range(MAX_EPOCHS):
        val_losses.append(float(run_epoch()))
        if val_losses[-1] == min(val_losses):
            best_weights = deepcopy(network.state_dict())
        if epoch - np.argmin(val_losses) >= PATIENCE:
            break
    network.load_state_dict(best_weights)
    with torch.no_grad():
        return TrainedPeer(min(val_losses), forward_for(task.val)(), forward_for(test)())


def boosted_risk(graph: Graph, known: np.ndarray, test: Labelled, seed: int) -> float:
    """Return the risk of LightGBM on neighbourhood features, with Chow's rule."""
    arrays = Encoding.fit(graph).apply(graph)
    probabilities = boosted_probabilities(arrays, Labelled(known, graph.y[known]), graph.num_classes, seed)
    return _chow_risk(probabilities[test.nodes], test.labels)


def _chow_risk(probabilities: np.ndarray, labels: np.ndarray) -> float:
    correct = probabilities.argmax(axis=1) == labels
    accepted = probabilities.max(axis=1) >= 1 - COST
    return zero_d_one_risk(correct, accepted, COST)


def our_risk(graph: Graph, known: np.ndarray, test: Labelled, seed: int) -> float:
    """Return the risk of the default `nodecwr.fit`."""
    is_known = np.isin(np.arange(graph.num_nodes), known)
    model = nodecwr.fit(with_only_labels_of(graph, is_known), cost=COST, seed=seed)
    predictions = model.predictions.iloc[test.nodes]
    correct = predictions["best_guess"].to_numpy() == np.asarray(graph.class_names)[test.labels]
    return zero_d_one_risk(correct, predictions["accepted"].to_numpy(), COST)


def main() -> None:
    """Print a row of risks for each graph."""
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("graphs", nargs="*", default=["dblp", "cora_ml", "computers", "actor"])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--tolokers", type=Path, help="a folder with its nodes.tsv and edges.tsv")
    options = parser.parse_args()
    graphs = {name: nodecwr.load_graph(name) for name in options.graphs}
    if options.tolokers:
        graphs["tolokers"] = nodecwr.load_graph(options.tolokers, label="banned")

    print_header("Graph", "Careful PyG", "LightGBM", "nodecwr", "Against the better")
    for name, graph in graphs.items():
        risks_by_seed = []
        for seed in range(options.seeds):
            nodes = np.random.default_rng(seed).permutation(np.flatnonzero(graph.y >= 0))
            known, test_nodes = np.split(nodes, [round(LABELLED_SHARE * len(nodes))])
            test = Labelled(test_nodes, graph.y[test_nodes])
            risks_by_seed.append([risk(graph, known, test, seed) for risk in (pyg_risk, boosted_risk, our_risk)])
        means = np.mean(risks_by_seed, axis=0)
        deviations = np.std(risks_by_seed, axis=0)
        cells = [f"{mean:.3f} ± {deviation:.3f}" for mean, deviation in zip(means, deviations, strict=True)]
        pyg, boosted, ours = means
        print_row(name, *cells, f"{ours / min(pyg, boosted) - 1:+.0%}")


if __name__ == "__main__":
    main()
