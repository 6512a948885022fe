"""This module chooses and fits the encoders of a graph's edge tables and shared keys, given those of its nodes."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from nodecwr.core.types import Features
from nodecwr.data.encoders import unit_rows
from nodecwr.data.encoders.base import Encoder
from nodecwr.data.encoders.curves import Number
from nodecwr.data.encoders.keys import KeyFeatures
from nodecwr.data.encoders.kinds import commonest_kinds
from nodecwr.data.encoders.left_out import LeftOut, reason_to_leave_out
from nodecwr.data.encoders.matrices import Counts
from nodecwr.data.encoders.means import KeyMeans, KindMeans, features_to_average
from nodecwr.data.encoders.summaries import EdgeSummaries
from nodecwr.data.encoders.vocabularies import Bag, Neighbours
from nodecwr.data.graph import Graph
from nodecwr.data.relations import MAX_EDGE_COLUMNS, Edges
from nodecwr.errors import InputError

MAX_KEY_MEANS = 64  # features that are averaged over a column of keys; by judgement, since each adds three dense ones
_MIN_STANDARD_ERRORS = 3  # between two kinds' similarities; fewer would average words where only chance differs


def key_encoders(graph: Graph) -> tuple[list[KeyFeatures], dict[str, LeftOut]]:
    """Return a fitted encoder for each column of keys that joins some nodes, and the reason for each other one."""
    encoders = []
    left_out = {}
    for name, keys in graph.keys.items():
        if keys.shared.nnz:
            encoders.append(KeyFeatures.fit(name, keys))
        else:
            left_out[name] = LeftOut.NO_SHARED_KEY
    return encoders, left_out


def edge_encoders(graph: Graph, node_encoders: Sequence[Encoder]) -> tuple[list[EdgeSummaries], dict[str, LeftOut]]:
    """Return a fitted encoder for each edge table, and the reason for each of their columns that is not used."""
    beside_words = any(_makes_words(encoder) for encoder in node_encoders)
    encoders = []
    left_out = {}
    for table, edges in graph.edge_tables.items():
        if len(edges.columns) > MAX_EDGE_COLUMNS:
            template = "The edges have {count:,} columns; the limit is {limit}."
            raise InputError.of("too_many_edge_columns", template, count=len(edges.columns), limit=MAX_EDGE_COLUMNS)
        if not len(edges):
            continue
        used = {}
        for name in sorted(edges.columns, key=str.casefold):
            reason = reason_to_leave_out(name, edges.columns[name])
            if reason:
                left_out[f"{name} of {table}"] = reason
            else:
                used[name] = edges.columns[name]
        if used or graph.schema:  # a graph of bare arrays gets no added feature
            encoders.append(EdgeSummaries.fit(graph, table, Edges(edges.ends, used), beside_words))
    return encoders, left_out


def kind_means(graph: Graph, node_encoders: Sequence[Encoder], tables: Sequence[EdgeSummaries]) -> list[KindMeans]:
    """Return the fitted means of the nodes' features along each kind of edge."""
    kinds = [KindMeans(**dict(kind), positions=[]) for kind in commonest_kinds(graph, tables)]
    if not kinds:
        return []
    blocks = []
    for encoder in node_encoders:
        block = encoder.encode(graph)
        # Thousands of words for each kind would only be more to overfit, unless the kinds differ in them.
        is_vocabulary = _makes_words(encoder) and not isinstance(encoder, Neighbours)
        if is_vocabulary and not _kinds_differ_in(block, graph, kinds):
            block = csr_array(block.shape, dtype=np.float32)
        blocks.append(block)
    x = features_to_average(graph, node_encoders, blocks)
    fitted = [kind.fit(graph, x, len(kinds)) for kind in kinds]
    return [kind for kind in fitted if kind.positions]


def key_means(node_encoders: Sequence[Encoder], links: Sequence[KeyFeatures]) -> list[KeyMeans]:
    """Return the means of the nodes' numeric columns over each column of keys."""
    is_number: list[bool] = []
    for encoder in node_encoders:
        is_number += [isinstance(encoder, Number)] * encoder.num_features
    positions = np.flatnonzero(is_number)[:MAX_KEY_MEANS].tolist()
    if not positions:
        return []
    return [KeyMeans(column=link.column, positions=positions) for link in links]


def _kinds_differ_in(words: Features, graph: Graph, kinds: Sequence[KindMeans]) -> bool:
    """Return whether neighbours' words are more alike along one kind than along another, by a z-test."""
    words = unit_rows(words)
    samples = [kind.cosine_similarities(graph, words) for kind in kinds]
    pooled_variance = np.concatenate(samples).var()
    means = np.array([sample.mean() for sample in samples])
    variances_of_means = np.array([pooled_variance / len(sample) for sample in samples])
    differences = means - means[:, None]
    standard_errors = np.sqrt(variances_of_means + variances_of_means[:, None])
    return bool((differences > _MIN_STANDARD_ERRORS * standard_errors).any())


def _makes_words(encoder: Encoder) -> bool:
    return isinstance(encoder, Bag | Counts)
