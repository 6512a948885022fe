"""Sparse features come as a list of feature ids for each node, or as a long table of node, feature and value."""

import json
from collections import Counter
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from nodecwr.core.types import IntArray
from nodecwr.data.columns import without_point_zero
from nodecwr.data.readers.delimited import open_text
from nodecwr.data.readers.node_lookup import node_rows
from nodecwr.data.readers.nodes import Nodes
from nodecwr.data.readers.roles import ID_NAMES
from nodecwr.data.readers.table import Table, first_true, matching, require_file
from nodecwr.data.schema import ColumnType
from nodecwr.errors import InputError

MAX_JSON = 2**30  # characters. Parsed, they take many times that in memory. Set by judgement
_FEATURE_NAMES = ("feature", "feature_id", "word", "word_id", "token", "term", "tag")
_VALUE_NAMES = ("value", "weight", "count")


class ListedFeatures(NamedTuple):
    """Sparse features are a matrix of shape (nodes, features), its columns' names, and how its values were written."""

    x: csr_array
    names: list[str]
    value_type: ColumnType


class FeatureListTable(Table):
    """This table has a row for each pair in `{node: [feature, ...]}` or `{node: {feature: value}}`."""

    def __init__(self, name: str, features_of_node: Any) -> None:
        if not isinstance(features_of_node, Mapping):
            template = '{table} must map each node id to a list of feature ids: {{"7": [3, 12], ...}}.'
            raise InputError.of("bad_features", template, table=name)
        for node, features in features_of_node.items():
            if not _are_feature_ids(features):
                template = (
                    '{table}, node "{node}": give a list of feature ids, which are whole numbers or text. '
                    "Measurements belong in columns of the node table."
                )
                raise InputError.of("bad_features", template, table=name, node=str(node))
        self._feature_lists = list(features_of_node.values())
        self._node_of_row = [str(node) for node, features in features_of_node.items() for _ in features]
        has_values = any(isinstance(features, dict) for features in self._feature_lists)
        super().__init__(name, ["node", "feature", "value"] if has_values else ["node", "feature"])

    @classmethod
    def from_json(cls, path: Path, encoding: str) -> Self:
        """Return the table of a JSON file, in which no id may stand twice."""

        def without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
            mapping = dict(pairs)
            if len(mapping) < len(pairs):
                [(repeated, _)] = Counter(key for key, _ in pairs).most_common(1)
                raise InputError.of("duplicate_id", '{path}: duplicate id "{id}".', path=str(path), id=repeated)
            return mapping

        require_file(path)
        with open_text(path, encoding) as stream:
            text = stream.read(MAX_JSON + 1)
        if len(text) > MAX_JSON:
            template = "{path} holds more than 1 GiB of JSON. Give so many features as a long table."
            raise InputError.of("too_large", template, path=str(path))
        try:
            return cls(str(path), json.loads(text, object_pairs_hook=without_duplicates))
        except json.JSONDecodeError as error:
            template = "{path}, line {line}, column {column}: not JSON ({cause})."
            fields = {"line": error.lineno, "column": error.colno, "cause": error.msg}
            raise InputError.of("unreadable_file", template, path=str(path), **fields) from None
        except RecursionError:
            template = "{path} is nested too deeply to be lists of feature ids."
            raise InputError.of("bad_features", template, path=str(path)) from None

    def read(self, numeric: Collection[int] = ()) -> list[pa.ChunkedArray]:
        """Return every column as text."""
        columns = [self._node_of_row, [str(feature) for features in self._feature_lists for feature in features]]
        if "value" in self.names:
            values: list[str] = []
            for features in self._feature_lists:
                values += map(str, features.values()) if isinstance(features, dict) else ["1"] * len(features)
            columns.append(values)
        return [pa.chunked_array([column], pa.string()) for column in columns]

    def place(self, row: int) -> str:
        """Return the entry of the row's node."""
        return f'entry "{self._node_of_row[row]}"'


def _are_feature_ids(features: Any) -> bool:
    if not isinstance(features, list | tuple | set | dict | np.ndarray):
        return False
    return all(isinstance(feature, int | str | np.integer) for feature in features)


def read_features(table: Table, nodes: Nodes) -> ListedFeatures:
    """Return the features in a table of node, feature and maybe value. Without values, each is 1."""
    context = nodes.context
    node_column, feature_column, value_column = _column_roles(table)
    cells = table.read()
    [rows] = node_rows(table, {node_column: cells[node_column]}, nodes, "feature")
    features = without_point_zero(table.as_ids(cells[feature_column], feature_column).cast(pa.string()))
    blank_row = first_true(features.is_null())
    if blank_row is not None:
        raise table.cell_error(blank_row, feature_column, "blank_id", "the feature is blank.")
    names = features.unique().sort()
    if context.rules.refuses_measurements and _are_measurements(table, feature_column, names, rows, value_column):
        template = (
            "these look like measurements, which belong in columns of the node table. "
            "Sparse features are lists of ids, or a table with the columns node, feature and optionally value."
        )
        raise table.cell_error(0, feature_column, "dense_features", template)

    coordinates = rows, pc.index_in(features, names).to_numpy()
    shape = len(nodes), len(names)
    if value_column is None:
        x = csr_array((np.ones(len(rows), bool), coordinates), shape=shape)
        return ListedFeatures(x, names.to_pylist(), ColumnType("number", "plain"))
    wanted = context.fitted.feature_values if context.fitted else ColumnType("number")
    values, value_type = context.read_column(table, value_column, cells[value_column], wanted)
    if np.isnan(values).any():
        raise table.cell_error(np.isnan(values).argmax(), value_column, "blank_value", "the value is missing.")
    x = csr_array((values, coordinates), shape=shape)
    if x.nnz < len(values):  # SciPy has summed repeated pairs
        row = int(pd.MultiIndex.from_arrays(coordinates).duplicated().argmax())
        template = 'this node already has a value for "{feature}".'
        raise table.cell_error(row, feature_column, "rows_disagree", template, feature=str(features[row]))
    return ListedFeatures(x, names.to_pylist(), value_type)


def _are_measurements(
    table: Table, feature_column: int, names: pa.Array, rows: IntArray, value_column: int | None
) -> bool:
    """Return whether these are dense features in disguise: a narrow table of them, or a vector for each node."""
    features_per_node = np.bincount(rows)
    features_per_node = features_per_node[features_per_node > 0]
    if len(features_per_node) < 2:
        return False
    share_of_fractions = matching(names, r"(?i)^[-+]?\d*[.,]\d+(e[-+]?\d+)?$").mean()
    if isinstance(table, FeatureListTable):
        # A vector of counts is as long as every other, and has more entries than distinct values.
        have_one_length = features_per_node.min() == features_per_node.max()
        are_vectors = have_one_length and features_per_node[0] >= max(len(names), 3) and matching(names, r"^\d+$").all()
        return bool(share_of_fractions > 0.5 or (are_vectors and value_column is None))
    if table.position(*_FEATURE_NAMES) == feature_column:  # the user has called them features
        return share_of_fractions == 1 and len(names) > 1
    if share_of_fractions > 0.5:
        return True
    has_one_row_a_node = features_per_node.max() == 1
    return bool(has_one_row_a_node and (value_column is not None or matching(names, r"^[-+]?\d").mean() > 0.5))


def _column_roles(table: Table) -> tuple[int, int, int | None]:
    """Return the columns of node, feature and value, if there is one: by their names, or else in that order."""
    named_columns = [table.position(*names) for names in (ID_NAMES, _FEATURE_NAMES, _VALUE_NAMES)]
    columns = [column for column, name in enumerate(table.names) if name]
    if len(columns) > 3 and None not in named_columns:
        table.note("unused_columns", "{table}: only the node, feature and value columns are used", table=table.name)
    elif len(columns) not in (2, 3):
        template = (
            "{table} has {count} columns, but sparse features are rows of node, feature and optionally value. "
            "A column for each feature belongs in the node table."
        )
        raise InputError.of("dense_features", template, table=table.name, count=len(columns))
    named_columns = named_columns[: len(columns)]
    unnamed_columns = iter([column for column in columns if column not in named_columns])
    chosen = [next(unnamed_columns) if column is None else column for column in named_columns]
    return chosen[0], chosen[1], chosen[2] if len(chosen) == 3 else None
