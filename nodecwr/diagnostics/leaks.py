"""This module finds inputs that give the label away, such as a review's outcome or the rest of a one-hot label."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from math import log

import numpy as np
from scipy.sparse import csr_array

from nodecwr.core.types import BoolArray, FloatArray, IntArray
from nodecwr.data.encoders.related import Lookup, Summary
from nodecwr.data.encoders.text import Text
from nodecwr.data.encoders.vocabularies import SparseColumns, most_common
from nodecwr.data.encoding import Encoding
from nodecwr.data.graph import Graph
from nodecwr.data.joins import Joins
from nodecwr.data.tables import CASES

# Looser limits would find weaker leaks, and also accuse columns that are merely good. All were set by judgement.
_MAX_LABEL_CHANGES = 0.1  # between neighbours in a column's order, as a share of those in a random order
_MIN_RANDOM_CHANGES = 10  # with fewer labels than give so many, nothing is tested
_MIN_PURITY = 0.98  # the share of the nodes that a column marks which are in one class; see `_purity_needed`
_MIN_RECALL = 0.2  # the share of that class which it marks
_WORD_STRICTNESS = 3  # a factor on that share and on the log p-value: a topic has words of its own, which are no leak
_SIGNIFICANCE = 1e-5  # for all the columns together
_MAX_TESTED_CATEGORIES = 20  # of an edge column, or keys of a link table


def leaking_columns(graph: Graph, encoding: Encoding, nodes: IntArray) -> list[str]:
    """Return the columns of nodes, edges, keys or other tables that give away the labels of `nodes`.

    A column does so if sorting by it sorts the classes, if it is set for much of one class and for nothing else,
    or if it is one of several flags that share a class out among them.
    """
    labels = graph.y[nodes]
    class_sizes = np.bincount(labels)
    random_changes = len(nodes) - class_sizes @ class_sizes / len(nodes)
    if random_changes < _MIN_RANDOM_CHANGES:
        return []

    node_columns = encoding.numeric_columns + encoding.categorical_columns
    word_columns = {name for encoder in encoding.encoders_of(SparseColumns) for name in encoder.names}
    node_values = ((name, _as_numbers(graph, name, nodes)) for name in node_columns)
    related_values = [*_edge_values(graph, encoding, nodes), *_key_values(graph, encoding, nodes)]
    related_values += _table_values(graph, encoding, nodes)
    max_log_p = log(_SIGNIFICANCE / max(len(node_columns) + len(related_values), 1))

    leaking = set()
    flag_families: dict[tuple[str, int], dict[str, BoolArray]] = defaultdict(dict)
    for name, values in chain(node_values, related_values):
        if _excess_label_changes(values, labels) < _MAX_LABEL_CHANGES * random_changes:
            leaking.add(name)
        strictness = _WORD_STRICTNESS if name in word_columns else 1
        for is_marked in _markings(values):
            marked_per_class = np.bincount(labels[is_marked])
            label = int(marked_per_class.argmax())
            num_marked = marked_per_class[label]
            if num_marked < _purity_needed(class_sizes)[label] * marked_per_class.sum():
                continue
            log_p = num_marked * log(class_sizes[label] / len(nodes))  # that so many random nodes have this class
            if log_p < strictness * max_log_p and num_marked >= strictness * _MIN_RECALL * class_sizes[label]:
                leaking.add(name)
            is_flag = np.array_equal(values, is_marked)
            if is_flag:
                flag_families[_without_last_word(name), label][name] = is_marked

    for (_, label), family in flag_families.items():
        if _partitions(list(family.values()), labels == label):
            leaking.update(family)
    tested = dict.fromkeys([*node_columns, *(name for name, _ in related_values)])
    return [name for name in tested if name in leaking]


def leaking_words(graph: Graph, encoding: Encoding, nodes: IntArray) -> dict[str, str]:
    """Return, for each text column that has one, a word that marks most of a class and hardly any other node."""
    labels = graph.y[nodes]
    class_sizes = np.bincount(labels)
    nodes_of_class = csr_array((np.ones(len(nodes)), (labels, np.arange(len(nodes)))))
    word_of_column = {}
    for text in encoding.encoders_of(Text):
        users = nodes_of_class @ (text.counts(graph, nodes) > 0)  # (classes, words)
        users_in_top_class = users.max(axis=0).toarray()
        top_class = users.argmax(axis=0)
        top_class_size = class_sizes[top_class]

        log_p = users_in_top_class * np.log(top_class_size / len(nodes))
        is_significant = log_p < _WORD_STRICTNESS * log(_SIGNIFICANCE / len(text.names))
        is_pure = users_in_top_class >= _purity_needed(class_sizes)[top_class] * users.sum(axis=0)
        is_widespread = users_in_top_class >= _WORD_STRICTNESS * _MIN_RECALL * top_class_size
        is_leak = is_significant & is_pure & is_widespread
        if is_leak.any():
            word_of_column[text.column] = text.names[np.where(is_leak, users_in_top_class, 0).argmax()]
    return word_of_column


def _purity_needed(class_sizes: IntArray) -> FloatArray:
    """Return, for each class, the share of some marked nodes that must be in it.

    Any set of nodes is nearly pure in a class that nearly all nodes have. So beyond half of the nodes, the impurity
    that is allowed shrinks with the share of the other classes.
    """
    share_of_others = 1 - class_sizes / class_sizes.sum()
    return 1 - (1 - _MIN_PURITY) * np.minimum(2 * share_of_others, 1)


def _as_numbers(graph: Graph, name: str, nodes: IntArray) -> FloatArray:
    """Return a column's values at these nodes, with categories as their codes and blanks as NaN."""
    column = graph.columns[name]
    if isinstance(column, np.ndarray):
        return column[nodes]
    codes = column.codes[nodes]
    is_blank = np.asarray(column.categories == "")[codes]
    return np.where(is_blank, np.nan, codes)


def _edge_values(graph: Graph, encoding: Encoding, nodes: IntArray) -> Iterator[tuple[str, FloatArray]]:
    """Yield each number that the nodes get from an edge column, with the column's name."""
    for table in encoding.edge_tables:
        if not table.columns:
            continue
        for summary in table.summaries(graph):
            if summary.column is not None and summary.name in table.curves:
                yield summary.column, summary.values[nodes]
        for column, counts in table.category_counts(graph):
            for flags in _commonest_flags(counts[nodes]):
                yield column, flags


def _table_values(graph: Graph, encoding: Encoding, nodes: IntArray) -> Iterator[tuple[str, FloatArray]]:
    """Yield each number that the nodes get from a column of a table that their keys lead to, with its name."""
    for encoder in encoding.encoders:
        if not isinstance(encoder, Lookup | Summary) or encoder.columns.table == CASES or not encoder.columns.names:
            continue
        joins = Joins(graph)
        without_columns = encoder.model_copy(update={"columns": encoder.columns.only()})
        of_columns = encoder.curves.keys() - {name for name, _ in without_columns.statistics(joins)}
        for column in encoder.columns.names:
            for name, values in encoder.model_copy(update={"columns": encoder.columns.only(column)}).statistics(joins):
                if name in of_columns:
                    yield column, values[nodes]


def _key_values(graph: Graph, encoding: Encoding, nodes: IntArray) -> Iterator[tuple[str, FloatArray]]:
    """Yield a code for one key of each node, and flags for common keys where nodes have several."""
    for link in encoding.links:
        members = graph.keys[link.column].members[nodes]
        random_codes = np.random.default_rng(0).permutation(members.shape[1]) + 1.0  # the keys' order is no feature
        code_of_node = members.multiply(random_codes).max(axis=1).toarray()
        yield link.column, np.where(code_of_node > 0, code_of_node, np.nan)
        if np.diff(members.indptr).max() > 1:
            for flags in _commonest_flags(members):
                yield link.column, flags


def _commonest_flags(counts: csr_array) -> FloatArray:
    """Return whether each node has each of the commonest categories, with shape (categories, nodes)."""
    commonest = most_common((counts > 0).sum(axis=0), _MAX_TESTED_CATEGORIES)
    return (counts[:, commonest] > 0).T.toarray().astype(np.float32)


def _excess_label_changes(values: FloatArray, labels: IntArray) -> int:
    """Return how much more often the label changes in the order of the values than it would in the classes' order."""
    num_changes = np.count_nonzero(np.diff(labels[np.argsort(values, kind="stable")]))
    num_classes = np.count_nonzero(np.bincount(labels))
    return int(num_changes - (num_classes - 1))


def _markings(values: FloatArray) -> Iterator[BoolArray]:
    """Yield the sets of nodes that a column may mark: those off its usual value, those at it, or those left blank."""
    distinct, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    if len(distinct) < 2:
        return
    is_usual = codes == counts.argmax()
    yield ~is_usual
    if len(distinct) == 2:
        yield is_usual
    elif np.isnan(distinct[-1]):
        yield np.isnan(values)


def _without_last_word(name: str) -> str:
    """Return what the columns of one one-hot encoding share, such as `label_` for `label_fraud`."""
    return re.sub(r"[^\W_]*$", "", name)


def _partitions(flags: Sequence[BoolArray], in_class: BoolArray) -> bool:
    """Return whether nearly every node of the class has exactly one of the flags."""
    flags_per_node = np.sum(flags, axis=0)
    return bool((flags_per_node[in_class] == 1).mean() >= _MIN_PURITY)
