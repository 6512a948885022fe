"""What the user should be told about the data: what was understood, and what looks wrong."""

import numpy as np

from nodecwr.classifier.split import Split
from nodecwr.core.types import IntArray
from nodecwr.data.encoding import Encoding, listing
from nodecwr.data.graph import Graph
from nodecwr.rules import Decisions

_SAMPLE = 5_000
_TELLING = 0.1  # of the disagreements that chance would give
_MIN_DISAGREEMENTS = 10


def understood(graph: Graph, encoding: Encoding) -> tuple[str, ...]:
    counts = np.bincount(graph.y[graph.y >= 0], minlength=graph.num_classes)
    classes = [f"{name} ({count:,})" for name, count in zip(graph.class_names, counts, strict=True)]
    lines = [f"Nodes: {graph.num_nodes:,}, of which {counts.sum():,} labelled"]
    if graph.layout:
        ids = "row numbers" if graph.layout.id is None else f'column "{graph.layout.id}"'
        lines.append(f'Ids: {ids}; labels: column "{graph.layout.label}"')
    if graph.num_edges:
        lines.append(_edges(graph))
    lines.append(f"Classes: {graph.num_classes:,}: {listing(classes)}")
    return (*lines, *encoding.describe(), *graph.notes)


def _edges(graph: Graph) -> str:
    joined = np.zeros(graph.num_nodes, bool)
    joined[graph.edge_index] = True
    if graph.layout is None:
        edges = f"{graph.num_edges:,}, counting each direction"
    elif graph.layout.directed:
        edges = f"{graph.num_edges:,}, directed"
    else:
        edges = f"{graph.num_edges // 2:,}, undirected"
    return f"Edges: {edges}" + ("" if joined.all() else f"; isolated nodes: {(~joined).sum():,}")


def cautions(graph: Graph, encoding: Encoding, split: Split) -> tuple[str, ...]:
    task = split.task
    found = [
        f'Column "{name}" gives the label away. Unless it is known for new nodes too, pass --drop "{name}".'
        for name in _telling_columns(graph, encoding, np.concatenate([task.train.nodes, task.val.nodes]))
    ]
    if len(untrained := np.setdiff1d(graph.y[graph.y >= 0], task.train.labels)):
        names = listing([graph.class_names[label] for label in untrained])
        found.append(f"These classes have no training node, so they are never predicted: {names}.")
    if not len(split.test.nodes):
        found.append("No test node has a label, so there are no test figures.")
    return tuple(found)


def unanswered(graph: Graph, decisions: Decisions) -> tuple[str, ...]:
    """A caution about classes that no node is given, which a rare class's few test nodes may not show."""
    absent = np.setdiff1d(graph.y[graph.y >= 0], decisions.best_guess[decisions.accepted])
    if not (len(absent) and decisions.accepted.any()):
        return ()
    return (f"No node is answered with these classes: {listing([graph.class_names[label] for label in absent])}.",)


def _telling_columns(graph: Graph, encoding: Encoding, labelled: IntArray) -> list[str]:
    """Columns in whose order the next node almost always has the same label."""
    nodes = np.random.default_rng(0).permutation(labelled)[:_SAMPLE]
    labels = graph.y[nodes]
    shares = np.unique(labels, return_counts=True)[1] / len(nodes)
    by_chance = len(nodes) * (1 - shares @ shares)
    if by_chance < _MIN_DISAGREEMENTS:
        return []

    def disagreements(name: str) -> int:
        column = graph.columns[name]
        values = (column if isinstance(column, np.ndarray) else column.codes)[nodes]
        return int(np.count_nonzero(np.diff(labels[np.argsort(values, kind="stable")]))) - (len(shares) - 1)

    used = encoding.numeric_columns + encoding.categorical_columns
    return [name for name in used if disagreements(name) < _TELLING * by_chance]
