"""Measure the default model's risk on both sides of the sizes at which it trains in another way.

    python benchmarks/switches.py nodes FOLDER    # the graph in FOLDER, among more and more unlabelled nodes
    python benchmarks/switches.py labels          # a generated graph, at the numbers of labels that change the folds
    python benchmarks/switches.py classes         # the time for 1,000 classes on 30,000 nodes

The risk is Chow's on the hidden labels, averaged over every d.
"""

import argparse
import time

import numpy as np
from portfolio import mean_chow_risk

import nodecwr
from nodecwr.core.arrays import LARGE_NODES
from nodecwr.core.types import IntArray
from nodecwr.data import folds
from nodecwr.data.encoding import Encoding
from nodecwr.data.graph import Graph


def report(name: str, graph: Graph, truth: IntArray, seeds: int) -> None:
    """Fit with each seed, and print the risk on the nodes whose true label the graph hides."""
    hidden = np.flatnonzero((truth >= 0) & (graph.y < 0))
    risks = []
    start = time.perf_counter()
    for seed in range(seeds):
        model = nodecwr.fit(graph, cost=0.3, seed=seed)
        probabilities = model.predict_proba(graph)[hidden]
        risks.append(mean_chow_risk(np.log(probabilities + 1e-12), truth[hidden]))
    seconds = (time.perf_counter() - start) / seeds
    print(f"{name:>16}: risk {np.mean(risks):.4f} ± {np.std(risks):.4f}, {seconds:.0f} s a fit", flush=True)
    print(f"{'':>18}{model.model.describe()}", flush=True)


def nodes(folder: str, seeds: int) -> None:
    """Show half of a graph's labels, and pad it with unlabelled copies of itself, the last one in part."""
    source = nodecwr.load_graph(folder)
    features = Encoding.fit(source).apply(source).x
    size = source.num_nodes
    is_shown = np.random.default_rng(1).random(size) < 0.5
    for total in size, 50_000, 50_001, LARGE_NODES, LARGE_NODES + 1, size + 120_000:
        edges = np.hstack([source.edge_index + first for first in range(0, total, size)])
        truth = np.concatenate([source.y, np.full(total - size, -1)])
        shown = np.where(np.resize(is_shown, total), truth, -1)
        x = features[np.arange(total) % size]
        report(f"{total:,} nodes", Graph(x=x, edge_index=edges[:, edges.max(axis=0) < total], y=shown), truth, seeds)


def generated(num_nodes: int, num_labels: int, num_classes: int, noise: float) -> tuple[Graph, IntArray]:
    """Return a graph whose features and edges both say something about the class, and every node's class."""
    random = np.random.default_rng(0)
    truth = random.permutation(num_nodes) % num_classes
    x = random.normal(size=(num_classes, 32))[truth] + noise * random.normal(size=(num_nodes, 32))
    by_class = truth.argsort()
    alike = np.stack([by_class, np.roll(by_class, 1)])
    edges = np.hstack([alike, random.integers(num_nodes, size=(2, 2 * num_nodes))])
    shown = np.where(np.arange(num_nodes) < num_labels, truth, -1)
    return Graph(x=x.astype(np.float32), edge_index=np.hstack([edges, edges[::-1]]), y=shown), truth


def labels(seeds: int) -> None:
    """Give one label fewer and one more than the numbers at which a stopping fold, or any fold, is left out."""
    one_stopping_fold = folds.DEFAULT_FOLDS * folds.LABELS_FOR_ONE_STOPPING_FOLD
    all_folds = folds.LABELS_FOR_ALL_FOLDS
    for switch in one_stopping_fold, all_folds, folds.DEFAULT_FOLDS * all_folds // 3:
        for count in switch - 1, switch + 1:
            graph, truth = generated(60_000, num_labels=count, num_classes=3, noise=8)
            report(f"{count:,} labels", graph, truth, seeds)


def classes(seeds: int) -> None:
    """Label half of 30,000 nodes in 1,000 classes."""
    graph, truth = generated(30_000, num_labels=15_000, num_classes=1_000, noise=1.5)
    report("1,000 classes", graph, truth, seeds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=["nodes", "labels", "classes"])
    parser.add_argument("folder", nargs="?")
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    if args.part == "nodes":
        nodes(args.folder, args.seeds)
    elif args.part == "labels":
        labels(args.seeds)
    else:
        classes(args.seeds)


if __name__ == "__main__":
    main()
