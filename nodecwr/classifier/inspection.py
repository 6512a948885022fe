"""This module finds what a user should be told about the data: what was read, and what looks wrong."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain

import numpy as np

from nodecwr.classifier.periods import describe_timing, suggest_time
from nodecwr.data.encoding import Encoding
from nodecwr.data.graph import Graph
from nodecwr.data.splits import Split
from nodecwr.diagnostics.leaks import leaking_columns, leaking_words
from nodecwr.diagnostics.misreads import misread_warnings
from nodecwr.findings import Finding, Option
from nodecwr.phrases import listing
from nodecwr.rules import CertifiedRule
from nodecwr.rules.rule import Decisions, Rule

# This many labels show a leak as well as more would, and bound the time that the search takes.
LABELS_CHECKED_FOR_LEAKS = 20_000

_LIST_SEPARATORS = "[;,|]"
_ANY_SEPARATORS = r"[;,|/+&\s]+(?:and )?"


def summarise_data(graph: Graph, encoding: Encoding) -> tuple[Finding, ...]:
    """Return what was read and which columns are used, a line each."""
    class_sizes = np.bincount(graph.y[graph.y >= 0], minlength=graph.num_classes)
    template = "Nodes: {nodes:,}, of which {labelled:,} labelled"
    lines = [Finding("nodes", template, nodes=graph.num_nodes, labelled=int(class_sizes.sum()))]
    schema = graph.schema
    if schema:
        ids = "row numbers" if schema.id is None else f'column "{schema.id}"'
        lines.append(Finding("ids_and_labels", 'Ids: {ids}; labels: column "{label}"', ids=ids, label=schema.label))
    if schema and schema.time is not None:
        lines.append(Finding("time", 'Time: column "{column}"', column=schema.time))
    lines += describe_timing(graph)
    if graph.num_edges:
        lines.append(_describe_edges(graph))
    lines += _describe_keys(graph, encoding)

    classes = [f"{name} ({size:,})" for name, size in zip(graph.class_names, class_sizes, strict=True)]
    lines.append(Finding("classes", "Classes: {count:,}: {classes}", count=len(classes), classes=listing(classes)))
    # A user may have given the graph notes of their own, as plain text.
    return (*lines, *map(Finding.from_json, [*encoding.describe(), *graph.notes]))


def describe_calibration(graph: Graph, split: Split) -> Finding:
    """Return the line which says that `fit` drew a guarantee's calibration nodes itself."""
    template = "Calibration nodes for the guarantee: {count:,}, drawn at random from all labels"
    if graph.extra.any():
        template += " but the extra ones"
    if any(mask is not None for mask in (graph.train_mask, graph.val_mask, graph.test_mask)):
        template += ", whichever part the data's own split gives them"
    return Finding("calibration_drawn", template, count=split.sizes["calibration"])


def find_cautions(graph: Graph, encoding: Encoding, split: Split) -> tuple[Finding, ...]:
    """Return what looks wrong before any training."""
    cautions = [*_find_leaks(graph, encoding, split), *misread_warnings(graph, encoding), *suggest_time(graph)]
    if split.in_time:
        template = (
            "The test metrics describe the latest labelled nodes, which all come after the training nodes. "
            "Nodes that come later still may differ again."
        )
        cautions.append(Finding("split_by_time", template))

    combined_names = _names_of_several_classes(graph.class_names)
    if combined_names:
        template = (
            'Some labels, such as "{example}", seem to hold several classes. Each combination is read as a class '
            "of its own; to predict them apart, fit a model for each."
        )
        cautions.append(Finding("multi_label", template, example=combined_names[0]))

    untrained = np.setdiff1d(graph.y[graph.y >= 0], split.task.train.labels)
    if len(untrained):
        template = "These classes have no training node, so they are never predicted: {classes}."
        cautions.append(Finding("untrained_classes", template, classes=_class_listing(graph, untrained)))
    if not len(split.test.nodes):
        cautions.append(Finding("no_test_nodes", "No test node has a label, so there are no test metrics."))
    return tuple(cautions)


def find_unanswered_classes(graph: Graph, decisions: Decisions, rule: Rule) -> tuple[Finding, ...]:
    """Return a caution about classes that no node is given, which a rare class's few test nodes may not show."""
    # A certificate already says what its rule does not settle.
    if isinstance(rule, CertifiedRule) or not decisions.accepted.any():
        return ()
    expected = graph.y[(graph.y >= 0) & (graph.y != rule.positive)]
    absent = np.setdiff1d(expected, decisions.best_guess[decisions.accepted])
    if not len(absent):
        return ()
    template = "No node is answered with these classes: {classes}."
    return (Finding("unanswered_classes", template, classes=_class_listing(graph, absent)),)


def _describe_edges(graph: Graph) -> Finding:
    if graph.schema is None:
        template = "Edges: {count:,}, counting each direction"
    elif graph.schema.directed:
        template = "Edges: {count:,}, directed"
    else:
        template = "Edges: {count:,}, undirected"
    count = graph.num_edges if graph.is_directed else graph.num_edges // 2

    is_joined = np.zeros(graph.num_nodes, bool)
    is_joined[graph.edge_index] = True
    for keys in graph.keys.values():
        is_joined |= np.diff(keys.shared.indptr) > 0
    if not is_joined.all():
        template += "; isolated nodes: {isolated:,}"
    return Finding("edges", template, count=count, isolated=int((~is_joined).sum()))


def _describe_keys(graph: Graph, encoding: Encoding) -> list[Finding]:
    template = (
        'Nodes are joined by "{column}": {shared:,} shared keys, with up to {largest:,} nodes each. '
        "Features: the key, how many share it"
    )
    if any(means.kind == "key" for means in encoding.means):
        template += ", and the means of their numbers"
    lines = []
    for link in encoding.links:
        key_sizes = graph.keys[link.column].sizes
        num_shared = int((key_sizes > 1).sum())
        lines.append(Finding("keys", template, column=link.column, shared=num_shared, largest=int(key_sizes.max())))
    return lines


def _find_leaks(graph: Graph, encoding: Encoding, split: Split) -> list[Finding]:
    seen = np.concatenate([split.task.train.nodes, split.task.val.nodes])
    checked = np.random.default_rng(0).permutation(seen)[:LABELS_CHECKED_FOR_LEAKS]
    leaks = []
    for column in leaking_columns(graph, encoding, checked):
        template = 'Column "{column}" gives the label away. Unless it is known for new nodes too, pass {drop}.'
        leaks.append(Finding("leaking_column", template, column=column, drop=Option("drop", column)))
    for column, word in leaking_words(graph, encoding, checked).items():
        template = 'The word "{word}" in column "{column}" gives the label away. Unless new nodes have it, pass {drop}.'
        leaks.append(Finding("leaking_word", template, word=word, column=column, drop=Option("drop", column)))
    return leaks


def _class_listing(graph: Graph, labels: np.ndarray) -> str:
    return listing([graph.class_names[label] for label in labels])


def _names_of_several_classes(names: Sequence[str]) -> list[str]:
    """Return the names that are lists of two or more other names, or of words that other lists hold too."""
    plain_names = {name.casefold() for name in names}
    mentions = Counter(chain.from_iterable(_items(name, _LIST_SEPARATORS) for name in names))
    combined = []
    for name in names:
        words = _items(name, _ANY_SEPARATORS)
        joins_classes = len(words) > 1 and words <= plain_names
        shared_items = [item for item in _items(name, _LIST_SEPARATORS) if mentions[item] > 1]
        if joins_classes or len(shared_items) > 1:
            combined.append(name)
    return combined


def _items(name: str, separators: str) -> set[str]:
    return {item.strip(" []{}()'\"") for item in re.split(separators, name.casefold())}
