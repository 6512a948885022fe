"""What the user should be told about the data: what was understood, and what looks wrong."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain

import numpy as np

from nodecwr.data.encoding import Encoding, listing
from nodecwr.data.graph import Graph
from nodecwr.data.splits import Split
from nodecwr.diagnostics.leaks import telling_columns, telling_words
from nodecwr.rules.rule import Decisions, Rule

MOST_CHECKED = 20_000  # labels, for columns that give them away


def understood(graph: Graph, encoding: Encoding) -> tuple[str, ...]:
    counts = np.bincount(graph.y[graph.y >= 0], minlength=graph.num_classes)
    classes = [f"{name} ({count:,})" for name, count in zip(graph.class_names, counts, strict=True)]
    lines = [f"Nodes: {graph.num_nodes:,}, of which {counts.sum():,} labelled"]
    if graph.schema:
        ids = "row numbers" if graph.schema.id is None else f'column "{graph.schema.id}"'
        lines.append(f'Ids: {ids}; labels: column "{graph.schema.label}"')
    if graph.schema and graph.schema.time is not None:
        lines.append(f'Time: column "{graph.schema.time}", which is no feature')
    if graph.num_edges:
        lines.append(_edges(graph))
    averaged = any(means.kind == "key" for means in encoding.means)
    for link in encoding.links:
        sizes = graph.keys[link.column].sizes
        lines.append(
            f'Nodes are joined by "{link.column}": {(sizes > 1).sum():,} shared keys, with up to {sizes.max():,} '
            f"nodes each. Features: the key, how many share it{', and the means of their numbers' * averaged}"
        )
    lines.append(f"Classes: {graph.num_classes:,}: {listing(classes)}")
    return (*lines, *encoding.describe(), *graph.notes)


def _edges(graph: Graph) -> str:
    joined = np.zeros(graph.num_nodes, bool)
    joined[graph.edge_index] = True
    for keys in graph.keys.values():
        joined |= np.diff(keys.shared.indptr) > 0
    if graph.schema is None:
        edges = f"{graph.num_edges:,}, counting each direction"
    elif graph.schema.directed:
        edges = f"{graph.num_edges:,}, directed"
    else:
        edges = f"{graph.num_edges // 2:,}, undirected"
    return f"Edges: {edges}" + ("" if joined.all() else f"; isolated nodes: {(~joined).sum():,}")


def cautions(graph: Graph, encoding: Encoding, split: Split) -> tuple[str, ...]:
    task = split.task
    labelled = np.random.default_rng(0).permutation(np.concatenate([task.train.nodes, task.val.nodes]))[:MOST_CHECKED]
    found = [
        f'Column "{name}" gives the label away. Unless it is known for new nodes too, pass --drop "{name}".'
        for name in telling_columns(graph, encoding, labelled)
    ]
    found += [
        f'The word "{word}" in column "{name}" gives the label away. Unless new nodes have it, pass --drop "{name}".'
        for name, word in telling_words(graph, encoding, labelled).items()
    ]
    if split.in_time:
        found.append(
            "The test figures describe the latest labelled nodes, which all come after the "
            "training nodes. Nodes that come later still may differ again."
        )
    if several := _several_classes(graph.class_names):
        found.append(
            f'Some labels, such as "{several[0]}", seem to hold several classes. Each combination is read as a class '
            "of its own; to predict them apart, fit a model for each."
        )
    if len(untrained := np.setdiff1d(graph.y[graph.y >= 0], task.train.labels)):
        names = listing([graph.class_names[label] for label in untrained])
        found.append(f"These classes have no training node, so they are never predicted: {names}.")
    if not len(split.test.nodes):
        found.append("No test node has a label, so there are no test figures.")
    return tuple(found)


def unanswered(graph: Graph, decisions: Decisions, rule: Rule) -> tuple[str, ...]:
    """A caution about classes that no node is given, which a rare class's few test nodes may not show."""
    absent = np.setdiff1d(
        graph.y[(graph.y >= 0) & (graph.y != rule.positive)], decisions.best_guess[decisions.accepted]
    )
    if not (len(absent) and decisions.accepted.any()) or rule.name == "certified":  # which says so itself
        return ()
    return (f"No node is answered with these classes: {listing([graph.class_names[label] for label in absent])}.",)


def _several_classes(names: Sequence[str]) -> list[str]:
    """Names that are lists of two or more others, or of words that other lists hold too."""

    def items(separators: str) -> dict[str, set[str]]:
        return {name: {item.strip(" []{}()'\"") for item in re.split(separators, name.casefold())} for name in names}

    listed, joined = items("[;,|]"), items(r"[;,|/+&\s]+(?:and )?")
    alone, mentions = {name.casefold() for name in names}, Counter(chain(*listed.values()))
    return [
        name
        for name in names
        if len(joined[name] & alone) == len(joined[name]) > 1 or sum(mentions[item] > 1 for item in listed[name]) > 1
    ]
