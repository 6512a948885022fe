"""These encoders have a feature for each name that the fit knew: of a category, a word or a neighbour."""

from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from pydantic import field_validator
from scipy.sparse import csr_array, eye_array

from nodecwr.core.types import Features, IntArray
from nodecwr.data.columns import category_positions
from nodecwr.data.encoders import unit_rows
from nodecwr.data.encoders.base import Encoder, numeric_columns, required_column
from nodecwr.data.graph import Graph
from nodecwr.errors import InputError
from nodecwr.findings import Finding, Option

# Each name costs a row of weights in every network, and the rarest say least. Both limits were set by judgement.
MAX_CATEGORIES = 1_000  # of a column
MAX_VOCABULARY = 50_000  # neighbours, or keys of a column

SPARSE_FEATURES = "sparse features"  # the source of features that come from no single column


class Category(Encoder):
    """This one-hot encodes the categories that the fit saw twice or more, blank included. Any other sets no flag."""

    kind: Literal["category"] = "category"
    column: str
    categories: list[str]

    @field_validator("categories")
    @classmethod
    def _require_sorted(cls, categories: list[str]) -> list[str]:
        if categories != sorted(set(categories)):
            raise ValueError("they should be distinct and sorted")
        return categories

    @classmethod
    def fit(cls, column: str, values: pd.Categorical, limit: int = MAX_CATEGORIES) -> Self:
        """Choose at most `limit` categories of the column `column`, which holds `values`."""
        counts = np.bincount(values.codes, minlength=len(values.categories))
        return cls(column=column, categories=sorted(values.categories[most_common(counts, limit)]))

    @property
    def num_features(self) -> int:
        return len(self.categories)

    @property
    def feature_names(self) -> list[str]:
        return [f"{self.column} = {category}" for category in self.categories]

    @property
    def feature_sources(self) -> list[str]:
        return [self.column] * self.num_features

    def encode(self, graph: Graph) -> Features:
        positions = category_positions(required_column(graph, self.column), self.categories)
        return _one_hot(positions, len(self.categories))


class Bag(Encoder):
    """This is the base of the encoders that make a bag of words: sparse counts, with each row of length 1."""

    names: list[str]

    @field_validator("names")
    @classmethod
    def _require_distinct(cls, names: list[str]) -> list[str]:
        if len(set(names)) < len(names):
            raise ValueError("they should be distinct")
        return names

    @property
    def feature_names(self) -> list[str]:
        return self.names

    @property
    def feature_sources(self) -> list[str]:
        return [SPARSE_FEATURES] * self.num_features

    def counts(self, graph: Graph) -> csr_array:
        """Return the counts before scaling, of shape (nodes, names)."""
        raise NotImplementedError

    def encode(self, graph: Graph) -> Features:
        return unit_rows(self.counts(graph))

    def align(self, x: csr_array, column_names: Any) -> csr_array:
        """Return `x` with the fit's columns in the fit's order, given the names of its own columns."""
        positions = self._index.get_indexer(pd.Index(column_names).astype("str").astype(object))
        return x @ _one_hot(positions, len(self.names))

    @cached_property
    def _index(self) -> pd.Index:
        """This is kept, since building it takes longer than encoding a few nodes."""
        index = pd.Index(self.names, dtype=object)
        assert index.is_unique  # which builds its hash table now, before several threads can share it
        return index


class SparseColumns(Bag):
    """This encodes many mostly empty columns of a table together, such as one for each word."""

    kind: Literal["words"] = "words"

    def counts(self, graph: Graph) -> csr_array:
        columns = numeric_columns(graph, self.names)
        filled_rows = [np.flatnonzero(np.abs(column) > 0) for column in columns]  # false for NaN too
        values = np.concatenate([column[rows] for column, rows in zip(columns, filled_rows, strict=True)])
        starts = np.cumsum([0, *map(len, filled_rows)])
        transposed = csr_array((values, np.concatenate(filled_rows), starts), shape=(len(columns), graph.num_nodes))
        return transposed.T.tocsr()


class NamedFeatures(Bag):
    """This encodes a sparse `graph.x` whose columns came with names, and are matched by them."""

    kind: Literal["listed"] = "listed"

    def counts(self, graph: Graph) -> csr_array:
        if graph.feature_names is None:
            template = "The model was fitted with sparse features; pass them with {option}."
            raise InputError.of("missing_sparse_features", template, option=Option("features"))
        counts = self.align(csr_array(graph.x), graph.feature_names)
        if graph.is_whole and graph.feature_names and not counts.nnz:
            template = 'The model knows none of the sparse features, such as "{example}".'
            raise InputError.of("unknown_sparse_features", template, example=graph.feature_names[0])
        return counts

    def describe(self) -> list[Finding]:
        return [Finding("sparse_features", "Sparse features: {count:,}", count=len(self.names))]


class Neighbours(Bag):
    """This encodes which well-connected nodes a node is joined to, by id. A graph without features has only these."""

    kind: Literal["neighbours"] = "neighbours"

    @classmethod
    def fit(cls, graph: Graph) -> Self:
        """Choose the nodes that send the most edges."""
        out_degrees = np.bincount(graph.edge_index[0], minlength=graph.num_nodes)
        mentions = out_degrees + 1  # a node's own row has its id too
        node_ids = np.asarray(graph.node_ids)[most_common(mentions, MAX_VOCABULARY)]
        return cls(names=[str(node_id) for node_id in node_ids])

    @property
    def num_features(self) -> int:
        return len(self.names)

    @property
    def feature_names(self) -> list[str]:
        return [f"neighbour {name}" for name in self.names]

    @property
    def feature_sources(self) -> list[str]:
        return ["neighbours"] * self.num_features

    def counts(self, graph: Graph) -> csr_array:
        source, target = graph.edge_index
        shape = graph.num_nodes, graph.num_nodes
        adjacency = csr_array((np.ones(len(source), bool), (target, source)), shape=shape)
        counts = self.align(adjacency + eye_array(graph.num_nodes, dtype=bool), graph.node_ids)
        if graph.is_whole and not counts.nnz:
            raise InputError.of(
                "unknown_neighbours",
                "The model knows nodes by the ids of their neighbours, but none of these ids was in its graph. "
                "It suits that graph as it grows; fit another model for this one.",
            )
        return counts


def most_common(counts: IntArray, limit: int) -> IntArray:
    """Return the positions of the `limit` largest counts, in increasing order. A count under 2 is never chosen."""
    largest = np.argsort(-counts, kind="stable")[:limit]
    return np.sort(largest[counts[largest] > 1])


def _one_hot(positions: IntArray, width: int) -> csr_array:
    """Return a row for each position, which is empty where that is -1."""
    is_known = positions >= 0
    starts = np.concatenate([[0], is_known.cumsum()])
    ones = np.ones(starts[-1], np.float32)
    return csr_array((ones, positions[is_known], starts), shape=(len(positions), width))
