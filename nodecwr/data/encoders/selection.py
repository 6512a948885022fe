"""This module chooses and fits the encoders of what each node has itself: its matrix row, columns, text and vectors."""

from collections.abc import Mapping
from typing import TypeAlias

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from nodecwr.core.types import FloatArray
from nodecwr.data.columns import Column
from nodecwr.data.encoders import MAX_SPARSE_DENSITY
from nodecwr.data.encoders.curves import Degree, Number, log_degrees
from nodecwr.data.encoders.left_out import LeftOut, filled_category_counts, reason_to_leave_out
from nodecwr.data.encoders.matrices import Counts, Matrix, Standardised, Vectors
from nodecwr.data.encoders.scores import ScoreColumns
from nodecwr.data.encoders.text import Embedded, Text
from nodecwr.data.encoders.vocabularies import (
    MAX_CATEGORIES,
    Category,
    NamedFeatures,
    Neighbours,
    SparseColumns,
    most_common,
)
from nodecwr.data.graph import Graph
from nodecwr.data.schema import NO_TABLES
from nodecwr.data.words import are_tags, is_wordy
from nodecwr.errors import InputError
from nodecwr.findings import Option

ColumnEncoder: TypeAlias = Number | Category | SparseColumns | Text | Embedded | Vectors
RowEncoder: TypeAlias = Counts | Standardised | NamedFeatures | ColumnEncoder | ScoreColumns
NodeEncoder: TypeAlias = RowEncoder | Neighbours | Degree

# These three were set by judgement.
_MIN_BAG_COLUMNS = 50  # Fewer mostly empty columns are a table's flags, which are better scaled one by one.
_MAX_WORD_COUNT = 256  # A column with larger values holds measurements.
_MIN_CATEGORISED_SHARE = 0.75  # If fewer cells have a category of their own, their words will tell more.


def node_encoders(graph: Graph, max_categories: int = MAX_CATEGORIES) -> tuple[list[NodeEncoder], dict[str, LeftOut]]:
    """Return the fitted encoders of the nodes, and the reason for each column that has none."""
    text_names = [name for name in graph.columns if _holds_text(graph, name)]
    text_encoders, unused_texts = _text_encoders(graph, text_names)
    vector_encoders, unused_vectors = _vector_encoders(graph)
    plain_names = graph.columns.keys() - text_names
    plain_columns = {name: column for name, column in graph.columns.items() if name in plain_names}
    plain_encoders, unused_plain = _plain_encoders(plain_columns, max_categories)

    encoders = [*_matrix_encoders(graph), *plain_encoders, *text_encoders, *vector_encoders]
    if graph.num_edges:
        if not encoders or (graph.schema and graph.schema.neighbour_features):
            encoders.append(Neighbours.fit(graph))
        if not isinstance(encoders[0], Matrix):  # a bare matrix is used as PyG would use it, with nothing added
            encoders.append(Degree.fit(log_degrees(graph)))
    return encoders, unused_texts | unused_vectors | unused_plain


def _matrix_encoders(graph: Graph) -> list[NodeEncoder]:
    x = graph.x
    if x is None or not x.shape[1]:
        return []
    if graph.feature_names is not None:
        return [NamedFeatures(names=list(graph.feature_names))]
    is_bag = issparse(x) or (x.shape[1] >= _MIN_BAG_COLUMNS and _is_mostly_zero(x))
    if is_bag and x.min() >= 0:
        return [Counts(width=x.shape[1])]
    return [Standardised.fit(x)]


def _plain_encoders(columns: Mapping[str, Column], max_categories: int) -> tuple[list[NodeEncoder], dict[str, LeftOut]]:
    """Encode numbers and categories in the order of their names, so that the table's order does not matter."""
    reasons = {name: reason_to_leave_out(name, column) for name, column in columns.items()}
    left_out = {name: reason for name, reason in reasons.items() if reason}
    used = {name: columns[name] for name in sorted(columns, key=str.casefold) if name not in left_out}

    encoders: list[NodeEncoder] = []
    bag_names = _bag_of_words_columns(used)
    if bag_names:
        encoders.append(SparseColumns(names=bag_names))
    for name in bag_names:
        del used[name]
    for name, column in used.items():
        if isinstance(column, np.ndarray):
            encoders.append(Number.fit(column, column=name, flags_missing=bool(np.isnan(column).any())))
        else:
            encoders.append(Category.fit(name, column, max_categories))
    return encoders, left_out


def _bag_of_words_columns(columns: Mapping[str, Column]) -> list[str]:
    """Return the columns that together are a bag of words: many rare counts, and any flags beside them."""
    counts = {
        name: column
        for name, column in columns.items()
        if isinstance(column, np.ndarray) and column.min() == 0 and column.max() < _MAX_WORD_COUNT
    }
    rare = {name for name, column in counts.items() if _is_mostly_zero(column)}
    if len(rare) < _MIN_BAG_COLUMNS:
        return []
    return [name for name, column in counts.items() if name in rare or column.max() == 1]


def _is_mostly_zero(values: FloatArray) -> bool:
    return bool(np.count_nonzero(values) < MAX_SPARSE_DENSITY * values.size)


def _holds_text(graph: Graph, name: str) -> bool:
    """Return whether a column is encoded by its words: because an option says so, or else by its cells."""
    column_type = (graph.schema or NO_TABLES).columns.get(name)
    if column_type and column_type.asked:
        return column_type.kind == "text"
    column = graph.columns[name]
    if not isinstance(column, pd.Categorical):
        return False
    if are_tags(column.categories, "|"):
        return True
    # Spaces and commas also stand in plain categories, such as "Paris, France".
    counts = filled_category_counts(column)
    num_categorised = counts[most_common(counts, MAX_CATEGORIES)].sum()
    if num_categorised >= _MIN_CATEGORISED_SHARE * counts.sum():
        return False
    return is_wordy(column.categories) or are_tags(column.categories, ",;")


def _text_encoders(graph: Graph, names: list[str]) -> tuple[list[NodeEncoder], dict[str, LeftOut]]:
    text_model = (graph.schema or NO_TABLES).text_model
    if text_model and not names:
        template = "{text_model}: no column holds free text. Name one with {text}."
        raise InputError.of("no_text_column", template, text_model=Option("text_model"), text=Option("text"))

    encoders: list[NodeEncoder] = []
    left_out = {}
    for name in sorted(names, key=str.casefold):
        words = Text.fit(graph, name)
        if words.names:
            encoders.append(words)
        if text_model:
            encoders.append(Embedded.fit(graph, name, text_model))
        elif not words.names:
            left_out[name] = LeftOut.NO_REPEATED_WORD
    return encoders, left_out


def _vector_encoders(graph: Graph) -> tuple[list[NodeEncoder], dict[str, LeftOut]]:
    encoders: list[NodeEncoder] = []
    left_out = {}
    for name in sorted(graph.vectors, key=str.casefold):
        if np.isnan(graph.vectors[name]).all():
            left_out[name] = LeftOut.CONSTANT
        else:
            encoders.append(Vectors.from_vectors(graph.vectors[name], column=name))
    return encoders, left_out
