"""Check whether the metrics that the default `fit` reports are true, and what happens when `predict` gets other labels.

python benchmarks/known_labels.py intervals [GRAPH ...] [--fits 100]
python benchmarks/known_labels.py densities [GRAPH ...]
"""

from argparse import ArgumentParser
from copy import copy
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pandas as pd
from generated import Shape, generate
from measuring import print_header, print_row

import nodecwr
from nodecwr.data.graph import Graph
from nodecwr.data.schema import MASKS
from nodecwr.learners import auto
from nodecwr.learners.candidates import STATIC
from nodecwr.learners.portfolio import Candidate

COST = 0.3
REPORTED_METRICS = ("coverage", "accuracy", "accuracy_answering_all", "risk")
LABEL_COUNTS = (100, 200, 400)
# These are the shares of nodes that are labelled in `fit` and, by their column's heading, in `predict`.
FIT_SHARE = 0.2
PREDICT_SHARES = {"None": 0, "A tenth": 0.02, "A third": 0.067, "The fit's": FIT_SHARE, "Twice": 0.4}


def with_only_labels_of(graph: Graph, shown: np.ndarray) -> Graph:
    """Return a copy of the graph that has no split, and labels only where the mask `shown` is true."""
    partly_labelled = copy(graph)
    partly_labelled.y = np.where(shown, graph.y, -1)
    for mask in MASKS:
        setattr(partly_labelled, mask, None)
    return partly_labelled


def true_metrics(predictions: pd.DataFrame, graph: Graph, hidden: np.ndarray) -> dict[str, float]:
    """Return the metrics of the predictions on the nodes whose labels were hidden."""
    correct = (predictions["best_guess"] == np.asarray(graph.class_names)[graph.y])[hidden]
    accepted = predictions["accepted"][hidden]
    confidence = predictions["confidence"][hidden]
    return {
        "coverage": accepted.mean(),
        "accuracy": correct[accepted].mean(),
        "accuracy_answering_all": correct.mean(),
        "risk": np.where(accepted, ~correct, COST).mean(),
        # Chow's rule rejects a node at each d below 1 - confidence, so this is its risk averaged over d from 0 to 1.
        "risk_over_all_costs": ((1 - confidence) ** 2 / 2 + ~correct * confidence).mean(),
        "overconfidence": confidence.mean() - correct.mean(),
    }


def intervals(num_fits: int, names: list[str]) -> None:
    """Print how often a 95% interval holds the metric's value on the hidden nodes, with 100 to 400 labels."""
    arrays, y = generate(Shape(nodes=2_000, degree=6, features=16, classes=2, labelled=1))
    graphs = {"generated": Graph(x=arrays.x, edge_index=arrays.edge_index, y=y)}
    graphs |= {name: nodecwr.load_graph(name) for name in names if name != "generated"}
    rows = []
    for seed in range(num_fits):
        round_number, graph_index = divmod(seed, len(names))
        name = names[graph_index]
        graph = graphs[name]
        num_labels = LABEL_COUNTS[round_number % len(LABEL_COUNTS)]
        shown = np.random.default_rng(seed).permutation(graph.num_nodes) < num_labels
        model = nodecwr.fit(with_only_labels_of(graph, shown), cost=COST, seed=seed)
        truth = true_metrics(model.predictions, graph, ~shown)
        reported = model.metrics()
        for metric in REPORTED_METRICS:
            low, high = reported[f"test_{metric}_interval"] or (0, 1)
            missed = truth[metric] < low or truth[metric] > high  # An undefined truth misses no interval.
            bias = (reported[f"test_{metric}"] or np.nan) - truth[metric]
            rows.append({"metric": metric, "graph": name, "held": not missed, "bias": bias})
    print(pd.DataFrame(rows).pivot_table(["held", "bias"], "metric", "graph", margins=True).round(3).to_string())


def densities(names: list[str]) -> None:
    """Print the risk against that of a fit whose members read no label, and in brackets confidence less accuracy."""
    print_header("Graph", *PREDICT_SHARES)
    for name in names:
        graph = nodecwr.load_graph(name)
        draws = np.random.default_rng(0).random(graph.num_nodes)
        hidden = (draws > max(PREDICT_SHARES.values())) & (graph.y >= 0)
        training_graph = with_only_labels_of(graph, draws < FIT_SHARE)
        baseline = _fit_without_label_inputs(training_graph)
        baseline_risk = true_metrics(baseline.predictions, graph, hidden)["risk_over_all_costs"]
        model = nodecwr.fit(training_graph, cost=COST)
        cells = []
        for share in PREDICT_SHARES.values():
            metrics = true_metrics(model.predict(with_only_labels_of(graph, draws < share)), graph, hidden)
            change = metrics["risk_over_all_costs"] / baseline_risk - 1
            cells.append(f"{change:+.1%} ({metrics['overconfidence']:+.3f})")
        print_row(graph.name, *cells)


def _fit_without_label_inputs(graph: Graph) -> nodecwr.Model:
    """Return the default model, less the candidates that read the known labels as inputs."""
    label_free = replace(
        STATIC,
        usual=[candidate for candidate in STATIC.usual if not _reads_labels(candidate)],
        further=[candidate for candidate in STATIC.further if not _reads_labels(candidate)],
    )
    with patch.object(auto, "STATIC", label_free):
        return nodecwr.fit(graph, cost=COST)


def _reads_labels(candidate: Candidate) -> bool:
    keys = candidate.keys
    return keys["backbone"] == "propagation" or "backbone.reads_labels" in keys or "backbone.labels" in keys


def main() -> None:
    """Run the part that the command line names."""
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["intervals", "densities"])
    parser.add_argument("graphs", nargs="*")
    parser.add_argument("--fits", type=int, default=100)
    options = parser.parse_args()
    if options.part == "intervals":
        intervals(options.fits, options.graphs or ["generated", "digits", "cora"])
    else:
        densities(options.graphs or ["dblp", "computers"])


if __name__ == "__main__":
    main()
