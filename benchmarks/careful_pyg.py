"""The 0-d-1 risk of `nodecwr.fit` beside careful PyG work and LightGBM, with 20% of the nodes labelled and d = 0.3.

python benchmarks/careful_pyg.py [GRAPH ...] [--seeds 3] [--tolokers FOLDER]

The first peer trains a GCN, a GraphSAGE and an MLP on 80% of the labels, keeps the best on the other 20%, fits a
temperature there, and applies Chow's rule. The second is in boosted_peer.py. All see the same labels, and are scored
on all other nodes.
"""

from argparse import ArgumentParser
from copy import deepcopy
from pathlib import Path

import numpy as np
import torch
from boosted_peer import boosted_probabilities
from known_labels import showing
from peers import Variant, epoch_of, tuned_network
from scipy.optimize import minimize_scalar
from scipy.sparse import csr_array, issparse
from torch.nn.functional import cross_entropy

import nodecwr
from nodecwr.core.arrays import GraphArrays
from nodecwr.core.types import Labelled, Task
from nodecwr.data.encoding import Encoding
from nodecwr.data.graph import Graph
from nodecwr.learners import learner_from_keys
from nodecwr.metrics import zero_d_one_risk

LABELLED, COST = 0.2, 0.3
MAX_EPOCHS, PATIENCE = 500, 50


def peer_risk(graph: Graph, known: np.ndarray, rest: Labelled, seed: int) -> float:
    torch.manual_seed(seed)
    train, val = (Labelled(nodes, graph.y[nodes]) for nodes in np.split(known, [len(known) * 4 // 5]))
    task = Task(seed, graph.num_classes, train, val)
    arrays = Encoding.fit(graph).apply(graph)
    if issparse(graph.x):  # raw counts: rows that sum to 1 underfit with this many labels
        arrays = GraphArrays(csr_array(graph.x, dtype=np.float32), arrays.edge_index)
    mostly_empty, candidates = arrays.x.size < 0.1 * np.prod(arrays.x.shape), []
    for backbone in "gcn", "sage", "mlp":
        # Dropping half of a handful of table columns would only hurt.
        keys = {"backbone.hidden": 64, "backbone.dropout": 0.5 if issparse(arrays.x) else 0.1, "lr": 0.01}
        config = learner_from_keys({"backbone": backbone, **keys})
        net, forward = tuned_network(arrays, config, task, Variant(mostly_empty, compiled=False))
        epoch, losses = epoch_of(net, forward, config, task, "cpu", fused=True), []
        while len(losses) < MAX_EPOCHS and (not losses or len(losses) - np.argmin(losses) <= PATIENCE):
            losses.append(epoch())
            if losses[-1] == min(losses):
                best = deepcopy(net.state_dict())
        net.load_state_dict(best)
        with torch.no_grad():
            candidates.append((min(losses), forward(val)(), forward(rest)()))
    _, val_logits, logits = min(candidates, key=lambda candidate: candidate[0])
    labels = torch.tensor(val.labels)
    temperature = minimize_scalar(lambda t: cross_entropy(val_logits / t, labels).item(), bounds=(0.05, 20)).x
    confidence, guess = (logits / temperature).softmax(1).max(1)
    return zero_d_one_risk(guess.numpy() == rest.labels, confidence.numpy() >= 1 - COST, COST)


def boosted_risk(graph: Graph, known: np.ndarray, rest: Labelled, seed: int) -> float:
    arrays, labelled = Encoding.fit(graph).apply(graph), Labelled(known, graph.y[known])
    chances = boosted_probabilities(arrays, labelled, graph.num_classes, seed)[rest.nodes]
    return zero_d_one_risk(chances.argmax(1) == rest.labels, chances.max(1) >= 1 - COST, COST)


def our_risk(graph: Graph, known: np.ndarray, rest: Labelled, seed: int) -> float:
    hidden = showing(graph, np.isin(np.arange(graph.num_nodes), known))
    decided = nodecwr.fit(hidden, cost=COST, seed=seed).predictions.iloc[rest.nodes]
    correct = decided["best_guess"].to_numpy() == np.asarray(graph.class_names)[rest.labels]
    return zero_d_one_risk(correct, decided["accepted"].to_numpy(), COST)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("graphs", nargs="*", default=["dblp", "cora_ml", "computers", "actor"])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--tolokers", type=Path, help="a folder with its nodes.tsv and edges.tsv")
    options = parser.parse_args()
    graphs = {name: nodecwr.load_graph(name) for name in options.graphs}
    if options.tolokers:
        graphs["tolokers"] = nodecwr.load_graph(options.tolokers, label="banned")
    print("| Graph | Careful PyG | LightGBM | nodecwr | Against the better |", "|---" * 5 + "|", sep="\n")
    for name, graph in graphs.items():
        risks = []
        for seed in range(options.seeds):
            nodes = np.random.default_rng(seed).permutation(np.flatnonzero(graph.y >= 0))
            known, others = np.split(nodes, [round(LABELLED * len(nodes))])
            rest = Labelled(others, graph.y[others])
            risks.append([risk(graph, known, rest, seed) for risk in (peer_risk, boosted_risk, our_risk)])
        *peers, ours = means = np.mean(risks, axis=0)
        cells = " | ".join(f"{mean:.3f} ± {spread:.3f}" for mean, spread in zip(means, np.std(risks, 0), strict=True))
        print(f"| {name} | {cells} | {ours / min(peers) - 1:+.0%} |", flush=True)


if __name__ == "__main__":
    main()
