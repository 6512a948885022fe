"""Measure how often the checks on sampling take a certificate away although the labels were drawn at random.

    python benchmarks/sampling_alarms.py [--fits 100]

Each fit is a real one, on a small generated graph of its own.
"""

import argparse
from typing import Any

import numpy as np
import pandas as pd

import nodecwr

NUM_NODES = 1_500
LABELLED_SHARE = 0.4
POSITIVE_SHARE = 0.25
# Each node starts this many edges, of which this share is sure to stay within its class.
EDGES_PER_NODE = 3
SAME_CLASS_EDGE_SHARE = 0.5

# Few rounds keep the fits quick. The checks must keep their level whatever the model is worth.
TREES = {"backbone": "trees", "max_epochs": 15}
CASES: dict[str, dict[str, Any]] = {
    "Trees, one split, a risk": TREES | {"risk": 0.15, "folds": 1},
    "Trees that read labels, five folds, a recall": TREES
    | {"positive": 1, "recall": 0.8, "backbone.reads_labels": True},
    "Label propagation, five folds, a risk": {"backbone": "propagation", "risk": 0.15},
}


def generate_graph(rng: np.random.Generator) -> nodecwr.Graph:
    """Return a graph whose columns and edges both hint at the class, with labels for a random share of its nodes."""
    classes = (rng.random(NUM_NODES) < POSITIVE_SHARE).astype(int)
    is_labelled = rng.random(NUM_NODES) < LABELLED_SHARE
    nodes = pd.DataFrame(
        {
            "id": np.arange(NUM_NODES),
            "normal": rng.normal(classes),
            "skewed": rng.lognormal(classes / 2),
            "kind": rng.choice(list("abcd"), NUM_NODES),
            "label": pd.Series(classes).astype(str).where(is_labelled),
        }
    )

    sources = np.arange(NUM_NODES).repeat(EDGES_PER_NODE)
    targets = rng.integers(NUM_NODES, size=len(sources))
    stays_in_class = rng.random(len(sources)) < SAME_CLASS_EDGE_SHARE
    for label in 0, 1:
        is_redrawn = stays_in_class & (classes[sources] == label)
        targets[is_redrawn] = rng.choice(np.flatnonzero(classes == label), is_redrawn.sum())
    return nodecwr.Graph.from_pandas(nodes, pd.DataFrame({"source": sources, "target": targets}))


def count_alarms(case_number: int, arguments: dict[str, Any], num_fits: int) -> int:
    """Return the number of fits in which either check says that the labels do not stand for the unlabelled nodes."""
    alarms = 0
    for seed in range(num_fits):
        graph = generate_graph(np.random.default_rng([case_number, seed]))
        model = nodecwr.fit(graph, seed=seed, **arguments)
        alarms += not model.evaluation.representative
    return alarms


def main() -> None:
    """Print a row for each case."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--fits", type=int, default=100, help="the number of fits for each case")
    options = parser.parse_args()
    print("| Fit | Fits | False alarms |\n|---|---|---|")
    for case_number, (case, arguments) in enumerate(CASES.items()):
        print(f"| {case} | {options.fits} | {count_alarms(case_number, arguments, options.fits)} |", flush=True)


if __name__ == "__main__":
    main()
