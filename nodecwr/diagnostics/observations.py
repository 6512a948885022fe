"""This module measures every input in the same terms: how much is filled, how much recognised, and its scale.

The fit's measurements are stored as a `ColumnProfile`, with which those at `predict` are compared.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from nodecwr.core.settings import Settings
from nodecwr.core.types import BoolArray, Features, FloatArray, IntArray
from nodecwr.data.columns import Column, category_positions
from nodecwr.data.encoders import dense, sampled
from nodecwr.data.encoders.base import numeric_columns, required_column
from nodecwr.data.encoders.curves import Number
from nodecwr.data.encoders.history import History
from nodecwr.data.encoders.keys import KeyFeatures, required_keys
from nodecwr.data.encoders.matrices import Counts, Standardised, Vectors
from nodecwr.data.encoders.related import Lookup, Summary
from nodecwr.data.encoders.scores import ScoreColumns
from nodecwr.data.encoders.summaries import EdgeSummaries
from nodecwr.data.encoders.text import Embedded, Text
from nodecwr.data.encoders.vocabularies import Category, NamedFeatures, SparseColumns, most_common
from nodecwr.data.encoding import Encoding
from nodecwr.data.graph import Graph
from nodecwr.data.joins import Joins
from nodecwr.data.schema import ColumnType, Schema, folded
from nodecwr.data.words import words_of
from nodecwr.diagnostics import input_kinds
from nodecwr.diagnostics.input_kinds import InputKind
from nodecwr.diagnostics.near_misses import NearMisses, near_misses
from nodecwr.diagnostics.subspace import Subspace

# The first four trade the checks' precision for their time. All of these constants were set by judgement.
_MAX_RECOGNISED_ROWS = 2_000
_MAX_RECOGNISED_TEXTS = 300  # each has many words
_MAX_MATRIX_COLUMNS = 256  # that are compared one by one
_MAX_COMMON_COLUMNS = 256
_MIN_COMMON_USERS = 5  # The fit's own rows overrate a rarer word or column, since they made it known.
_MIN_EMBEDDING_WIDTH = 32

_DATE_NAME = re.compile(r"time|(.* )?(\w*stamp|date|datetime|step|day|week|month|quarter|year|epoch|period|at|ts)")
_MATRIX_TITLE = "The feature matrix"
_SPARSE_COLUMNS_TITLE = "The block of sparse columns"


@dataclass(frozen=True)
class Observation:
    """This is what a sample of one input shows. A measurement that its kind does not have is None."""

    kind: InputKind
    rows: int
    filled: float
    """This share of the rows is not blank."""
    recognised: float | None = None
    """The model recognises this share of the rows. A row with several words, keys or entries may count in part."""
    near_misses: NearMisses | None = None
    magnitudes: FloatArray | None = None
    """These give the scale: absolute values, or the lengths of vectors or texts. None of them is 0."""
    values: FloatArray | None = None
    category_shares: dict[str, float] = field(default_factory=dict)


class References(Settings):
    """These tell what is recognised in the inputs that have no vocabulary. They stand under the inputs' titles."""

    subspaces: dict[str, Subspace] = {}  # noqa: RUF012
    common_columns: dict[str, list[int]] = {}  # noqa: RUF012


def column_title(name: str) -> str:
    """Return the name under which messages and profiles know a column of the node table."""
    return f'Column "{name}"'


def observe_column(column: Column, categories: Sequence[str] | None, is_date: bool = False) -> Observation:
    """Measure a column of numbers, or else of categories, of which the model knows `categories`."""
    column = sampled(column)
    if categories is not None:
        return _observe_categories(column, categories, input_kinds.PERIODS if is_date else input_kinds.CATEGORIES)
    values = np.asarray(column, float)
    values = values[~np.isnan(values)]
    return Observation(
        input_kinds.DATES if is_date else input_kinds.NUMBERS,
        rows=len(column),
        filled=len(values) / len(column),
        magnitudes=np.abs(values[values != 0]),
        values=values,
    )


class Observer:
    """An observer measures all the inputs that an encoding takes from a graph.

    Args:
        reads: how the fit's tables were read.
        fitted_nodes: the number of nodes in the fit.
        references: the fit's. If there are none, this graph is the fit's, and `observe` learns them.
    """

    def __init__(
        self, graph: Graph, encoding: Encoding, reads: Schema, fitted_nodes: int, references: References | None = None
    ) -> None:
        self._graph = graph
        self._encoding = encoding
        self._reads = reads
        self._fitted_nodes = fitted_nodes
        self._is_fitting = references is None
        self.references = References() if references is None else references

    def observe(self) -> Iterator[tuple[str, Observation]]:
        """Yield the title and the observation of each input."""
        for encoder in self._encoding.encoders:
            match encoder:
                case Number():
                    yield column_title(encoder.column), self._node_column(encoder.column, None)
                case ScoreColumns():
                    yield from ((column_title(name), self._node_column(name, None)) for name in encoder.columns)
                case Category():
                    yield column_title(encoder.column), self._node_column(encoder.column, encoder.categories)
                case Vectors():
                    yield column_title(encoder.column), self._vectors(encoder)
                case KeyFeatures():
                    yield column_title(encoder.column), self._keys(encoder)
                case EdgeSummaries():
                    yield from self._edge_columns(encoder)
                case Standardised(centres=list()):
                    yield from self._dense_matrix(encoder)
                case Standardised() | Counts():
                    yield _MATRIX_TITLE, self._sparse_matrix(encoder)
                case NamedFeatures():
                    yield _MATRIX_TITLE, self._named_features(encoder)
                case SparseColumns():
                    yield _SPARSE_COLUMNS_TITLE, self._sparse_columns(encoder)
        yield from self._text_columns()
        yield from self._related_tables()

    def _node_column(self, name: str, categories: Sequence[str] | None) -> Observation:
        return observe_column(required_column(self._graph, name), categories, _is_date(name, self._reads.columns))

    def _edge_columns(self, table: EdgeSummaries) -> Iterator[tuple[str, Observation]]:
        if not table.columns:
            return
        layout = self._reads.edge_tables.get(table.table)
        for name, column in table.edges(self._graph).columns.items():
            if len(column):
                is_date = _is_date(name, layout.columns if layout else {})
                observation = observe_column(column, table.categories.get(name), is_date)
                yield f"{column_title(name)} of {table.table}", observation

    def _related_tables(self) -> Iterator[tuple[str, Observation]]:
        """Yield the columns of the tables that keys lead to, and the keys, which are recognised if they find a row."""
        encoders = [encoder for encoder in self._encoding.encoders if isinstance(encoder, Lookup | Summary | History)]
        if not encoders:
            return
        joins = Joins(self._graph)
        for table, used in self._encoding.table_columns.items():
            num_listed = joins.table(table).num_listed
            for name in used.names if num_listed else ():
                column = used.column(joins, name)[:num_listed]
                observation = observe_column(column, used.categories.get(name), _is_date(name, self._reads.types))
                yield f"{column_title(name)} of {table}", observation

        paths = [encoder.grouping.path if isinstance(encoder, History) else encoder.path for encoder in encoders]
        for step in dict.fromkeys(replace(step, is_forward=True) for path in paths for step in path):
            source = joins.table(step.table)
            rows = sampled(joins.key(step).rows[: source.num_listed])
            if source.role in ("cases", "described") and len(rows):
                is_found = (rows >= 0) & (rows < joins.table(step.target).num_listed)
                observation = Observation(
                    input_kinds.FOREIGN_KEYS, len(rows), filled=1, recognised=float(is_found.mean())
                )
                yield f'Key "{step.column}" of {step.table}', observation

    def _keys(self, encoder: KeyFeatures) -> Observation:
        """A key is recognised if it has a flag."""
        keys = required_keys(self._graph, encoder.column)
        presence, rows = _sample_filled(input_kinds.KEYS, np.diff(keys.members.indptr) > 0, _MAX_RECOGNISED_ROWS)
        if not len(rows):
            return presence
        members = keys.members[rows]
        keys_per_row = np.diff(members.indptr)
        weights = (presence.filled / len(rows) / keys_per_row).repeat(keys_per_row)
        codes, code_of_entry = np.unique(members.indices, return_inverse=True)
        row_shares = np.bincount(code_of_entry, weights).astype(float)

        names = keys.names[codes]
        is_known = encoder.recognises(names.tolist())
        misses = near_misses(names[~is_known].tolist(), row_shares[~is_known], encoder.recognises)
        return replace(presence, recognised=float(row_shares[is_known].sum()), near_misses=misses)

    def _text_columns(self) -> Iterator[tuple[str, Observation]]:
        """A column may have an encoder of its words, of its embedding, or both, and is observed once."""
        words = {encoder.column: encoder for encoder in self._encoding.encoders_of(Text)}
        embedded = [encoder.column for encoder in self._encoding.encoders_of(Embedded)]
        for name in dict.fromkeys([*words, *embedded]):
            kind = input_kinds.EMBEDDED_TEXT if name in embedded else input_kinds.TEXT
            yield column_title(name), self._text(required_column(self._graph, name), kind, words.get(name))

    def _text(self, column: pd.Categorical, kind: InputKind, encoder: Text | None) -> Observation:
        """A word is recognised if several of the fit's nodes used it, which its IDF tells."""
        presence, rows = _sample_filled(kind, np.asarray(column != ""), _MAX_RECOGNISED_TEXTS)
        if not len(rows) or encoder is None:
            return presence
        max_idf = np.log1p(self._fitted_nodes / _MIN_COMMON_USERS).round(3)
        common_words = pa.array(encoder.names, pa.large_string()).filter(np.array(encoder.idf) <= max_idf)
        texts = column.categories[column.codes[rows]]
        row_of_word, words = words_of(pa.array(texts.to_numpy(), pa.large_string()))
        is_common = pc.is_in(words, common_words).to_numpy(zero_copy_only=False)
        lengths = np.bincount(row_of_word)
        recognised = presence.filled * _mean_share_by_row(row_of_word, is_common, len(rows))
        return replace(presence, recognised=recognised, magnitudes=lengths[lengths > 0].astype(float))

    def _vectors(self, encoder: Vectors) -> Observation:
        vectors = encoder.vectors(self._graph)
        is_embedding = encoder.standard.width >= _MIN_EMBEDDING_WIDTH
        kind = input_kinds.VECTORS if is_embedding else input_kinds.COORDINATES
        is_filled = np.asarray(~np.isnan(vectors).all(axis=1))
        presence, rows = _sample_filled(kind, is_filled, _MAX_RECOGNISED_ROWS)
        if not len(rows):
            return presence
        norms = np.linalg.norm(np.nan_to_num(vectors[rows]).astype(float), axis=1)
        share = self._share_in_subspace(column_title(encoder.column), encoder.standard, vectors[rows])
        recognised = None if share is None else presence.filled * share
        return replace(presence, recognised=recognised, magnitudes=norms[norms > 0])

    def _dense_matrix(self, encoder: Standardised) -> Iterator[tuple[str, Observation]]:
        """Its first columns are observed as numbers, and its rows as vectors."""
        x = encoder.matrix(self._graph)
        first_columns = dense(sampled(x[:, :_MAX_MATRIX_COLUMNS])).T
        for name, column in zip(encoder.feature_names, first_columns, strict=False):
            yield column_title(name), observe_column(column, None)
        presence, rows = _sample_filled(input_kinds.COORDINATES, np.ones(x.shape[0], bool), _MAX_RECOGNISED_ROWS)
        yield _MATRIX_TITLE, replace(presence, recognised=self._share_in_subspace(_MATRIX_TITLE, encoder, x[rows]))

    def _share_in_subspace(self, title: str, standard: Standardised, vectors: Features) -> float | None:
        """A vector is recognised if it lies near the fit's principal subspace."""
        standardised = np.nan_to_num(dense(standard.transform(vectors)))
        if self._is_fitting:
            learnt = Subspace.fit(standardised)
            if learnt:
                self.references.subspaces[title] = learnt
        subspace = self.references.subspaces.get(title)
        return float(subspace.contains(standardised).mean()) if subspace else None

    def _sparse_matrix(self, encoder: Standardised | Counts) -> Observation:
        x = csr_array(sampled(encoder.matrix(self._graph), _MAX_RECOGNISED_ROWS))
        observation = _observe_entries(x, self._is_common_column(_MATRIX_TITLE, x))
        if isinstance(encoder, Counts):  # each row is divided by its sum, so its scale does not matter
            return observation
        return replace(observation, magnitudes=np.abs(x.data[x.data != 0]).astype(float))

    def _sparse_columns(self, encoder: SparseColumns) -> Observation:
        rows = sampled(np.arange(self._graph.num_nodes), _MAX_RECOGNISED_ROWS)
        is_set = np.array([np.abs(column[rows]) > 0 for column in numeric_columns(self._graph, encoder.names)])
        x = csr_array(is_set.T)
        return _observe_entries(x, self._is_common_column(_SPARSE_COLUMNS_TITLE, x))

    def _named_features(self, encoder: NamedFeatures) -> Observation:
        """An entry is recognised if the fit knew its column's name."""
        x = csr_array(sampled(self._graph.x, _MAX_RECOGNISED_ROWS))
        is_known = pd.Index(self._graph.feature_names).astype("str").isin(encoder.names)
        return _observe_entries(x, is_known)

    def _is_common_column(self, title: str, x: csr_array) -> BoolArray:
        """Columns that are matched by position are recognised if they were among the fit's commonest quarter."""
        if self._is_fitting:
            users = np.bincount(x.indices[x.data != 0], minlength=x.shape[1])
            users[users < _MIN_COMMON_USERS] = 0
            limit = min(_MAX_COMMON_COLUMNS, x.shape[1] // 4)
            self.references.common_columns[title] = most_common(users, limit).tolist()
        return np.isin(np.arange(x.shape[1]), self.references.common_columns.get(title, []))


def _is_date(name: str, column_types: Mapping[str, ColumnType]) -> bool:
    """Return whether a column moves on with time: by the way that it was written, or else by its name."""
    column_type = column_types.get(name)
    if column_type and (column_type.is_date or column_type.is_duration):
        return column_type.is_date
    return bool(_DATE_NAME.fullmatch(folded(name)))


def _observe_categories(column: Column, categories: Sequence[str], kind: InputKind) -> Observation:
    """A category is recognised if it has a flag. Numbers may stand for the categories that spell them."""
    is_filled = ~np.isnan(column) if isinstance(column, np.ndarray) else np.asarray(column != "")
    positions = category_positions(column, categories)
    counts = np.bincount(positions[positions >= 0], minlength=len(categories))
    shares = {name: count / len(column) for name, count in zip(categories, counts.tolist(), strict=True) if name}

    misses = None
    is_unknown = is_filled & (positions < 0)
    if isinstance(column, pd.Categorical) and is_unknown.any():
        unknown_codes = sampled(column.codes[is_unknown], _MAX_RECOGNISED_ROWS)
        codes, code_counts = np.unique(unknown_codes, return_counts=True)
        row_shares = is_unknown.mean() * code_counts / len(unknown_codes)
        names = column.categories[codes].tolist()
        misses = near_misses(names, row_shares, lambda spellings: np.array([name in shares for name in spellings]))
    return Observation(
        kind,
        rows=len(column),
        filled=float(is_filled.mean()),
        recognised=sum(shares.values()),
        near_misses=misses,
        category_shares=shares,
    )


def _observe_entries(x: csr_array, is_recognised_column: BoolArray) -> Observation:
    rows, columns = x.nonzero()
    num_rows = x.shape[0]
    return Observation(
        input_kinds.SPARSE_FEATURES,
        rows=num_rows,
        filled=len(np.unique(rows)) / num_rows,
        recognised=_mean_share_by_row(rows, is_recognised_column[columns], num_rows),
    )


def _sample_filled(kind: InputKind, is_filled: BoolArray, limit: int) -> tuple[Observation, IntArray]:
    """Return an observation of the blanks alone, and up to `limit` filled rows on which to measure the rest."""
    sample = sampled(is_filled)
    observation = Observation(kind, rows=len(sample), filled=float(sample.mean()))
    return observation, sampled(np.flatnonzero(is_filled), limit)


def _mean_share_by_row(row_of_item: IntArray, is_recognised: BoolArray, num_rows: int) -> float:
    """Return the mean over all rows of the share of a row's items that are recognised, which is 0 if it has none."""
    num_items = np.bincount(row_of_item, minlength=num_rows)
    num_recognised = np.bincount(row_of_item[is_recognised], minlength=num_rows)
    return float((num_recognised / num_items.clip(1)).mean())
