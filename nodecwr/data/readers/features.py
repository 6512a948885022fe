"""Sparse features, as lists of ids for each node or as a long table."""

import json
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from nodecwr.core.types import IntArray
from nodecwr.data.columns import without_point_zero
from nodecwr.data.readers.cells import read_column
from nodecwr.data.readers.delimited import open_text
from nodecwr.data.readers.links import node_rows
from nodecwr.data.readers.nodes import ID_NAMES, Nodes
from nodecwr.data.readers.sources import require_file
from nodecwr.data.readers.table import Table, first_true, matching
from nodecwr.data.schema import ColumnType
from nodecwr.errors import InputError

MAX_JSON = 2**30  # characters
_FEATURE_NAMES = ("feature", "feature_id", "word", "word_id", "token", "term", "tag")
_VALUE_NAMES = ("value", "weight", "count")


class FeatureLists(Table):
    """`{node: [feature, ...]}` or `{node: {feature: value}}`, as a table with a row for each pair."""

    def __init__(self, name: str, lists: Any) -> None:
        super().__init__(name, ["node", "feature"])
        if not isinstance(lists, Mapping):
            raise InputError(f'{name} must map each node id to a list of feature ids: {{"7": [3, 12], ...}}.')
        for node, features in lists.items():
            if not isinstance(features, list | tuple | set | dict | np.ndarray) or not all(
                isinstance(feature, int | str | np.integer) for feature in features
            ):
                raise InputError(
                    f'{name}, node "{node}": give a list of feature ids, which are whole numbers or text. '
                    "Measurements belong in columns of the node table."
                )
        self._lists = lists
        self._nodes = [str(node) for node, features in lists.items() for _ in features]
        if any(isinstance(features, dict) for features in lists.values()):
            self.names.append("value")

    @classmethod
    def from_json(cls, path: Path, encoding: str) -> "FeatureLists":
        def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
            if len(mapping := dict(pairs)) < len(pairs):
                keys = pd.Index([key for key, _ in pairs])
                raise InputError(f'{path}: duplicate id "{keys[keys.duplicated()][0]}".')
            return mapping

        require_file(path)
        with open_text(path, encoding) as stream:
            text = stream.read(MAX_JSON + 1)
        if len(text) > MAX_JSON:
            raise InputError(f"{path} holds more than 1 GiB of JSON. Give so many features as a long table.")
        try:
            return cls(str(path), json.loads(text, object_pairs_hook=unique))
        except json.JSONDecodeError as error:
            raise InputError(f"{path}, line {error.lineno}, column {error.colno}: not JSON ({error.msg}).") from None
        except RecursionError:
            raise InputError(f"{path} is nested too deeply to be lists of feature ids.") from None

    def read(self, numeric: Collection[int] = ()) -> list[pa.ChunkedArray]:
        lists = self._lists.values()
        columns = [self._nodes, [str(feature) for features in lists for feature in features]]
        if "value" in self.names:
            columns.append([str(one[key]) if isinstance(one, dict) else "1" for one in lists for key in one])
        return [pa.chunked_array([column], pa.string()) for column in columns]

    def place(self, row: int) -> str:
        return f'entry "{self._nodes[row]}"'


def read_features(table: Table, nodes: Nodes) -> tuple[csr_array, list[str], ColumnType]:
    """From rows of node, feature and maybe value: a matrix, the names of its columns, and the values' type."""
    node, feature, *value = _long_columns(table)
    cells = table.read()
    (rows,) = node_rows(table, {node: cells[node]}, nodes, "feature")
    features = without_point_zero(table.keys(cells[feature], feature).cast(pa.string()))
    if (blank := first_true(features.is_null())) is not None:
        raise table.error(blank, feature, "the feature is blank.")
    names = features.unique().sort()
    if not nodes.fitted or nodes.fitted.rules.refuses_measurements:
        _refuse_measurements(table, feature, names, rows, bool(value))
    pairs = rows, pc.index_in(features, names).to_numpy()
    shape = len(nodes.ids), len(names)
    if not value:
        present = csr_array((np.ones(len(rows), bool), pairs), shape=shape)
        return present, names.to_pylist(), ColumnType("number", "plain")
    wanted = nodes.fitted.feature_values if nodes.fitted else ColumnType("number")
    values, found = read_column(table, value[0], cells[value[0]], wanted, nodes.options.decimal)
    if np.isnan(values).any():
        raise table.error(np.isnan(values).argmax(), value[0], "the value is missing.")
    x = csr_array((values, pairs), shape=shape)
    if x.nnz < len(values):
        repeat = int(pd.MultiIndex.from_arrays(pairs).duplicated().argmax())
        raise table.error(repeat, feature, f'this node already has a value for "{features[repeat]}".')
    return x, names.to_pylist(), found


def _refuse_measurements(table: Table, column: int, names: pa.Array, rows: IntArray, has_values: bool) -> None:
    """A narrow table with a column for each feature, or a vector for each node, has the shape of sparse features."""

    def share(pattern: str) -> float:
        return matching(names, f"(?i){pattern}").sum() / max(len(names), 1)

    lengths, fractions = np.bincount(rows), share(r"^[-+]?\d*[.,]\d+(e[-+]?\d+)?$")
    lengths = lengths[lengths > 0]
    if len(lengths) < 2:
        return
    if isinstance(table, FeatureLists):
        vectors = lengths.min() == lengths.max() >= max(len(names), 3) and share(r"^\d+$") == 1
        dense = fractions > 0.5 or (vectors and not has_values)
    elif table.named(*_FEATURE_NAMES) == column:
        dense = fractions == 1 and len(names) > 1
    else:
        dense = fractions > 0.5 or (lengths.max() == 1 and (has_values or share(r"^[-+]?\d") > 0.5))
    if dense:
        raise table.error(
            0,
            column,
            "these look like measurements, which belong in columns of the node table. "
            "Sparse features are lists of ids, or a table with the columns node, feature and optionally value.",
        )


def _long_columns(table: Table) -> list[int]:
    """The positions of node, feature and, if there is one, value: by name, or else in that order."""
    named = [table.named(*names) for names in (ID_NAMES, _FEATURE_NAMES, _VALUE_NAMES)]
    columns = [at for at, name in enumerate(table.names) if name]
    if len(columns) > 3 and None not in named:
        table.notes.append(f"{table.name}: only the node, feature and value columns are used")
        columns = columns[:3]
    if len(columns) not in (2, 3):
        raise InputError(
            f"{table.name} has {len(columns)} columns, but sparse features are rows of node, feature "
            "and optionally value. A column for each feature belongs in the node table."
        )
    named = named[: len(columns)]
    rest = (at for at in columns if at not in named)
    return [next(rest) if at is None else at for at in named]
