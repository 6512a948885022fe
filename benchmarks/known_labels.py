"""Is what the default `fit` reports true, and what happens when `predict` gets other labels?

python benchmarks/known_labels.py intervals [GRAPH ...] [--fits 100]
python benchmarks/known_labels.py densities [GRAPH ...]
"""

from argparse import ArgumentParser
from copy import copy

import numpy as np
import pandas as pd
from generated import Shape, generate

import nodecwr
from nodecwr.data.graph import MASKS, Graph
from nodecwr.learners import auto

COST = 0.3
FIGURES = ("coverage", "accuracy", "accuracy_answering_all", "risk")


def showing(graph: Graph, shown: np.ndarray) -> Graph:
    other = copy(graph)
    other.y = np.where(shown, graph.y, -1)
    for mask in MASKS:
        setattr(other, mask, None)
    return other


def on_hidden(predictions: pd.DataFrame, graph: Graph, hidden: np.ndarray) -> dict[str, float]:
    right = (predictions["best_guess"] == np.asarray(graph.class_names)[graph.y])[hidden]
    accepted, confidence = predictions["accepted"][hidden], predictions["confidence"][hidden]
    figures = accepted.mean(), right[accepted].mean(), right.mean(), np.where(accepted, ~right, COST).mean()
    overall = ((1 - confidence) ** 2 / 2 + ~right * confidence).mean()  # Chow's risk, averaged over every cost
    return dict(zip(FIGURES, figures, strict=True)) | {"overall": overall, "excess": confidence.mean() - right.mean()}


def intervals(fits: int, names: list[str]) -> None:
    """How often a 95% interval holds the figure on the hidden nodes, with 100 to 400 labels."""
    arrays, y = generate(Shape(nodes=2_000, degree=6, features=16, classes=2, labelled=1))
    graphs = {"generated": Graph(x=arrays.x, edge_index=arrays.edge_index, y=y)}
    graphs |= {name: nodecwr.load_graph(name) for name in names if name != "generated"}
    rows = []
    for seed in range(fits):
        name, labels = names[seed % len(names)], (100, 200, 400)[seed // len(names) % 3]
        shown = np.random.default_rng(seed).permutation(graphs[name].num_nodes) < labels
        model = nodecwr.fit(showing(graphs[name], shown), cost=COST, seed=seed)
        true, reported = on_hidden(model.predictions, graphs[name], ~shown), model.metrics()
        for figure in FIGURES:
            low, high = reported[f"test_{figure}_interval"] or (0, 1)
            bias = (reported[f"test_{figure}"] or np.nan) - true[figure]
            rows.append(
                {"figure": figure, "graph": name, "held": not (true[figure] < low or true[figure] > high), "bias": bias}
            )
    print(pd.DataFrame(rows).pivot_table(["held", "bias"], "figure", "graph", margins=True).round(3).to_string())


def densities(names: list[str]) -> None:
    """Risk against that of a fit whose members read no label, and in brackets confidence less accuracy."""
    shares = {"None": 0, "A tenth": 0.02, "A third": 0.067, "The fit's": 0.2, "Twice": 0.4}
    print(f"| Graph | {' | '.join(shares)} |", "|---" * (1 + len(shares)) + "|", sep="\n")
    every = auto.CANDIDATES
    blind = [
        one for one in every if not any("labels" in key for key in one.keys) and one.learner is not auto.Propagation
    ]
    for name in names:
        graph = nodecwr.load_graph(name)
        draws = np.random.default_rng(0).random(graph.num_nodes)
        hidden, models = (draws > 0.4) & (graph.y >= 0), []
        for auto.CANDIDATES in blind, every:
            models.append(nodecwr.fit(showing(graph, draws < 0.2), cost=COST))
        without = on_hidden(models[0].predictions, graph, hidden)["overall"]
        found = [
            on_hidden(models[1].predict(showing(graph, draws < share)), graph, hidden) for share in shares.values()
        ]
        cells = (f"{own['overall'] / without - 1:+.1%} ({own['excess']:+.3f})" for own in found)
        print(f"| {graph.name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["intervals", "densities"])
    parser.add_argument("graphs", nargs="*")
    parser.add_argument("--fits", type=int, default=100)
    options = parser.parse_args()
    if options.part == "intervals":
        intervals(options.fits, options.graphs or ["generated", "digits", "cora"])
    else:
        densities(options.graphs or ["dblp", "computers"])
