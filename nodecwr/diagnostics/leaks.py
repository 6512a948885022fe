"""Columns that give the label away, such as a review's outcome or the other columns of a one-hot label."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import chain
from math import log

import numpy as np
from scipy.sparse import csr_array

from nodecwr.core.types import BoolArray, FloatArray, IntArray
from nodecwr.data.encoders.text import Text
from nodecwr.data.encoders.vocabularies import Words, commonest
from nodecwr.data.encoding import Encoding
from nodecwr.data.graph import Graph

_CATEGORIES = 20
_TELLING = 0.1  # of the disagreements that chance would give
_MIN_DISAGREEMENTS = 10
_PURE = 0.98  # of the nodes that a column marks, the share in one class
_MIN_MARKED = 0.2  # of that class
_WORD_BAR = 3  # times as strict: a topic has words of its own, and they are no leak
_BY_CHANCE = 1e-5  # for the whole table


def telling_columns(graph: Graph, encoding: Encoding, nodes: IntArray) -> list[str]:
    names = encoding.numeric_columns + encoding.categorical_columns
    words = {name for encoder in encoding.encoders if isinstance(encoder, Words) for name in encoder.names}
    labels = graph.y[nodes]
    sizes = np.bincount(labels)
    by_chance = len(nodes) - sizes @ sizes / len(nodes)
    if by_chance < _MIN_DISAGREEMENTS:
        return []
    telling = set()
    flags: dict[tuple[str, int], dict[str, BoolArray]] = defaultdict(dict)
    related = list(_related_values(graph, encoding, nodes))
    tests = len(names) + len(related)
    for name, values in chain(((name, _values(graph, name, nodes)) for name in names), related):
        # In the column's order, the next node almost always has the same label.
        changes = np.count_nonzero(np.diff(labels[np.argsort(values, kind="stable")]))
        if changes - (np.count_nonzero(sizes) - 1) < _TELLING * by_chance:
            telling.add(name)
        for marked in _marks(values):
            counts = np.bincount(labels[marked])
            if (count := counts[label := int(counts.argmax())]) < _PURE * counts.sum():
                continue
            bar = _WORD_BAR if name in words else 1
            unlikely = count * log(sizes[label] / len(nodes)) < bar * log(_BY_CHANCE / tests)
            if unlikely and count >= bar * _MIN_MARKED * sizes[label]:
                telling.add(name)
            if np.array_equal(values, marked):
                flags[re.sub(r"[^\W_]*$", "", name), label][name] = marked
    for (_, label), family in flags.items():
        telling.update(family if _divide(family, labels == label) else ())
    return [name for name in dict.fromkeys([*names, *dict(related)]) if name in telling]


def _values(graph: Graph, name: str, nodes: IntArray) -> FloatArray:
    """Categories by their codes, and blanks as NaN."""
    column = graph.columns[name]
    if isinstance(column, np.ndarray):
        return column[nodes]
    codes = column.codes[nodes]
    return np.where(np.asarray(column.categories == "")[codes], np.nan, codes)


def _related_values(graph: Graph, encoding: Encoding, nodes: IntArray) -> Iterator[tuple[str, FloatArray]]:
    """For edge columns and keys, each number that a node gets from one, under the column's name."""
    for table in encoding.edge_tables:
        for column, name, values in table.summaries(graph) if table.columns else ():
            if column is not None and name in table.curves:
                yield column, values[nodes]
        for column, counts in table.counts(graph):
            yield from ((column, flags) for flags in _commonest_flags(counts[nodes]))
    for link in encoding.links:
        members = graph.keys[link.column].members[nodes]
        shuffled = np.random.default_rng(0).permutation(members.shape[1]) + 1.0  # their order is no feature
        some_key = members.multiply(shuffled).max(axis=1).toarray()
        yield link.column, np.where(some_key > 0, some_key, np.nan)
        if np.diff(members.indptr).max() > 1:
            yield from ((link.column, flags) for flags in _commonest_flags(members))


def _commonest_flags(counts: csr_array) -> FloatArray:
    """(categories, nodes): whether a node has each of the commonest."""
    return (counts[:, commonest((counts > 0).sum(axis=0), _CATEGORIES)] > 0).T.toarray().astype(np.float32)


def _marks(values: FloatArray) -> Iterator[BoolArray]:
    """The nodes for which a column is set, as opposed to blank or at its usual value, and those left blank."""
    distinct, rows, counts = np.unique(values, return_inverse=True, return_counts=True)
    if len(distinct) > 1:
        yield rows != counts.argmax()
        if len(distinct) == 2:
            yield rows == counts.argmax()
        elif np.isnan(distinct[-1]):
            yield np.isnan(values)


def _divide(family: Mapping[str, BoolArray], members: BoolArray) -> bool:
    """Whether flags named alike share a class out among them, as the rest of a one-hot label do."""
    return bool((np.sum(list(family.values()), axis=0)[members] == 1).mean() >= _PURE)


def telling_words(graph: Graph, encoding: Encoding, nodes: IntArray) -> dict[str, str]:
    """For each text column that has one, a word that marks most of a class and hardly any other node."""
    sizes, found = np.bincount(graph.y[nodes]), {}
    classes = csr_array((np.ones(len(nodes)), (graph.y[nodes], np.arange(len(nodes)))))
    for text in (encoder for encoder in encoding.encoders if isinstance(encoder, Text)):
        counts = classes @ (text.counts(graph, nodes) > 0)
        most, own = counts.max(axis=0).toarray(), sizes[counts.argmax(axis=0)]
        unlikely = most * np.log(own / len(nodes)) < _WORD_BAR * log(_BY_CHANCE / len(text.names))
        telling = unlikely & (most >= _PURE * counts.sum(axis=0)) & (most >= _WORD_BAR * _MIN_MARKED * own)
        if telling.any():
            found[text.column] = text.names[(most * telling).argmax()]
    return found
