"""A graph as its owner gave it: raw features, edges, labels, and the names of things."""

from collections import Counter
from collections.abc import Mapping, Sequence
from copy import copy
from functools import cached_property
from typing import Any, Self

import numpy as np

from nodecwr.core.types import BoolArray, IntArray
from nodecwr.data import checks
from nodecwr.data.checks import MAX_NODES, require
from nodecwr.data.columns import Column, as_column, name_positions
from nodecwr.data.relations import LONE_TABLE, Edges, Keys
from nodecwr.data.schema import Schema, folded
from nodecwr.errors import InputError

MASKS = ("train_mask", "val_mask", "test_mask")

Parts = dict[str, Any]  # keyword arguments of `Graph`, which is what every reader returns


class Graph:
    """Nodes, edges and what is known about them. Raises `InputError` if the parts do not fit together.

    Args:
        x: (nodes, features), dense or sparse, before any scaling.
        edge_index: (2, edges); messages go from row 0 to row 1. Without edges, nearest neighbours are joined.
        y: each node's class, or -1 or NaN where it is unknown.
        train_mask, val_mask, test_mask: (nodes,), or (nodes, splits) for several published splits.
        extra: (nodes,), true for labels that were picked, not drawn. They train, and enter no estimate.
        node_ids: by default the row numbers.
        ids_are_positions: whether the ids say nothing but each node's row. By default, true without `node_ids`.
        class_names: by default the class numbers, as text.
        feature_names: names for the columns of a sparse `x`, by which another graph's are matched.
        columns: a table's feature columns by name, each a float array or a `pandas.Categorical`.
        edge_columns: the same for edges, each with a value for every column of `edge_index`.
        edge_tables, keys: from the table reader: the edges as they were listed, and the nodes' shared keys.
        vectors: more columns by name, each (nodes, length).
        time: when each node came, as numbers. Later nodes then validate and test.
        schema: how it was read, if from tables.
        notes: what the reader decided on the user's behalf, in sentences.
    """

    def __init__(
        self,
        *,
        x: Any = None,
        edge_index: Any = None,
        y: Any = None,
        train_mask: Any = None,
        val_mask: Any = None,
        test_mask: Any = None,
        extra: Any = None,
        name: str = "",
        node_ids: Any = None,
        ids_are_positions: bool | None = None,
        class_names: Sequence[str] | None = None,
        feature_names: Sequence[str] | None = None,
        columns: Mapping[str, Column] | None = None,
        edge_columns: Mapping[str, Column] | None = None,
        edge_tables: Mapping[str, Edges] | None = None,
        keys: Mapping[str, Keys] | None = None,
        vectors: Mapping[str, Any] | None = None,
        time: Any = None,
        schema: Schema | None = None,
        notes: Sequence[str] = (),
    ) -> None:
        self.name = name
        self.feature_names = feature_names
        self.schema = schema
        self.notes = tuple(notes)
        self.ids_are_positions = node_ids is None if ids_are_positions is None else ids_are_positions
        self.edges_given = edge_index is not None
        try:
            self.columns = {str(key): as_column(key, column) for key, column in (columns or {}).items()}
            self.vectors = {str(key): np.asarray(own, np.float32) for key, own in (vectors or {}).items()}
            self.time = None if time is None else np.asarray(time, np.float64)
            per_node = [part for part in (x, y, node_ids, *self.columns.values()) if np.shape(part)]
            require(per_node, "give x, y or node_ids, with a row for each node")
            self.num_nodes = nodes = int(np.shape(per_node[0])[0])
            require(0 < nodes <= MAX_NODES, f"{nodes:,} nodes; give 1 to {MAX_NODES:,}")
            self.node_ids = np.arange(nodes) if node_ids is None else node_ids
            for key, part in {"node_ids": self.node_ids, **self.columns}.items():
                checks.require_rows(key, part, nodes)
            for key, part in self.vectors.items():
                checks.require_rows(key, part, nodes, (2,))
            if self.time is not None:
                checks.require_rows("time", self.time, nodes)
            if node_ids is not None and schema is None:  # the table reader has checked, and can name the line
                ((commonest, count),) = Counter(np.asarray(node_ids).tolist()).most_common(1)
                require(count == 1, f'node_ids holds the duplicate id "{commonest}"')
            self.x = None if x is None else checks.features(x, nodes)
            self.edge_index = checks.edges([] if edge_index is None else edge_index, nodes)
            self.edge_tables, self.keys = dict(edge_tables or {}), dict(keys or {})
            if edge_columns:
                self.edge_tables[LONE_TABLE] = Edges.of(self.edge_index, edge_columns)
            self.y = np.full(nodes, -1) if y is None else checks.labels(y, nodes)
            self.train_mask = checks.mask("train_mask", train_mask, nodes)
            self.val_mask = checks.mask("val_mask", val_mask, nodes)
            self.test_mask = checks.mask("test_mask", test_mask, nodes)
            self.extra = np.zeros(nodes, bool) if extra is None else np.asarray(checks.mask("extra", extra, nodes))
            checks.require_rows("extra", self.extra, nodes)
            self.extra &= self.y >= 0
            self.class_names = tuple(map(str, range(self.y.max() + 1) if class_names is None else class_names))
            require(self.y.max() < self.num_classes, f"y holds class {self.y.max()}, which has no name")
            masks = {key: mask.reshape(nodes, -1) for key in MASKS if (mask := getattr(self, key)) is not None}
            checks.require_a_split(masks, np.where(self.extra, -1, self.y), self.class_names)
        except InputError as problem:
            raise InputError(f"{name or 'Graph'}: {problem}.") from None

    @property
    def num_classes(self) -> int:
        return len(self.class_names)

    @property
    def num_edges(self) -> int:
        """Entries of `edge_index`: an undirected edge counts twice."""
        return self.edge_index.shape[1]

    @property
    def is_directed(self) -> bool:
        """Whether messages follow the edges as listed, as they do in any graph made of arrays."""
        return self.schema is None or self.schema.directed

    def labels_among(self, class_names: Sequence[str]) -> IntArray:
        """`y` as a model with these classes numbers them, and -1 for a class that it lacks."""
        return np.append(name_positions(self.class_names, class_names), -1)[self.y]

    def without_labels(self, hidden: BoolArray) -> Self:
        """The same graph, where these nodes have no label."""
        other = copy(self)
        other.y, other.extra = np.where(hidden, -1, self.y), self.extra & ~hidden
        return other

    def column(self, name: str) -> Column | None:
        """By its name, or else by that name in another letter case or with other word separators."""
        return self.columns[name] if name in self.columns else self._respelled.get(folded(name))

    @cached_property
    def _respelled(self) -> dict[str, Column]:
        return {folded(name): column for name, column in (self.columns | self.vectors).items()}

    def __repr__(self) -> str:
        sizes = f"nodes={self.num_nodes}, edges={self.num_edges}, classes={self.num_classes}"
        return f"Graph({self.name!r}, {sizes})"
