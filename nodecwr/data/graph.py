"""A graph holds what its owner gave: raw features, edges, labels, and the names of things."""

from collections.abc import Mapping, Sequence
from copy import copy
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from nodecwr.core.types import BoolArray, FloatArray, IntArray
from nodecwr.data import checks
from nodecwr.data.columns import Column, as_column, name_positions
from nodecwr.data.readers.frames import AnyFrame, FeatureListMapping, FrameTable
from nodecwr.data.readers.opening import read_frames
from nodecwr.data.readers.options import ColumnName, OneOrMore, Span, TableOptions, suggests_keywords
from nodecwr.data.relations import LONE_TABLE, Edges, KeyMembership, key_memberships
from nodecwr.data.schema import MASKS, DecimalMark, Schema, folded
from nodecwr.data.tables import CASES, ForeignKey, TypedTable, with_cases_renumbered
from nodecwr.errors import InputError

if TYPE_CHECKING:
    from nodecwr.data.aggregator import Aggregator


class Graph:
    """A graph holds nodes, edges and what is known about them. Its arguments have PyG's names.

    To read tables, use `Graph.from_pandas` or `nodecwr.load_graph`. There are also `from_pyg` and `from_networkx`.

    Args:
        x: Features of shape (nodes, features), dense or in any of SciPy's sparse formats, before any scaling.
        edge_index: Edges of shape (2, edges). Messages go from row 0 to row 1. Without it, nearest neighbours
            are joined.
        y: Each node's class, from 0, or -1 or NaN where it is unknown.
        train_mask: The training nodes, of shape (nodes,), or (nodes, splits) for several published splits.
        val_mask: The validation nodes, in the same form.
        test_mask: The test nodes, in the same form.
        extra: True for each label that was picked, not drawn at random. These train, and enter no estimate.
        name: What messages and reports call the graph.
        node_ids: Each node's id. By default, its row number.
        ids_are_positions: Whether the ids say nothing but each node's row. By default, true without `node_ids`.
        class_names: Each class's name. By default, its number as text.
        feature_names: Names for the columns of a sparse `x`, by which another graph's are matched to them.
        columns: More features by name, each with a number or a category for every node.
        spellings: For columns of a few categories, how each was first written. The readers give this.
        edge_columns: The same as `columns` for edges, each with a value for every column of `edge_index`.
        tables: The other tables by name, those of edges included. The readers give this.
        foreign_keys: The nodes' keys to those tables, by the names of their columns. The readers give this.
        vectors: More features by name, each of shape (nodes, length).
        time: When each node came, as numbers. A node's score then depends on nothing later than its decision.
        wait: How long after its time a node is decided, in the unit of `time`.
        label_delay: How long after its node's time a label is known. By default, just after the decision.
        schema: How the graph was read, if it came from tables.
        notes: What the reader decided on the user's behalf, as findings.

    Raises:
        InputError: If the arguments do not fit together.

    Example:
        >>> Graph(x=[[0.5], [1.5], [2.5]], edge_index=[[0, 1], [1, 2]], y=[0, 1, -1], name="path")
        Graph('path', nodes=3, edges=2, classes=2)
    """

    is_whole = True
    """Whether the graph stands alone. Otherwise it is a few rows of a held one, or rows to add to that."""
    aggregator: "Aggregator | None" = None
    """What sums up groups of rows for the encoders, if that takes more than the graph's own rows."""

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
        spellings: Mapping[str, Sequence[str]] | None = None,
        edge_columns: Mapping[str, Column] | None = None,
        tables: Mapping[str, TypedTable] | None = None,
        foreign_keys: Mapping[str, ForeignKey] | None = None,
        vectors: Mapping[str, Any] | None = None,
        time: Any = None,
        wait: float = 0.0,
        label_delay: float | None = None,
        schema: Schema | None = None,
        notes: Sequence[str] = (),
    ) -> None:
        self.name = name
        self.feature_names = feature_names
        self.spellings = dict(spellings or {})
        self.schema = schema
        self.notes = tuple(notes)
        self.ids_are_positions = node_ids is None if ids_are_positions is None else ids_are_positions
        self.edges_given = edge_index is not None
        self.wait = wait
        self.label_delay = label_delay
        try:
            self.columns = {str(title): as_column(title, values) for title, values in (columns or {}).items()}
            self.vectors = {str(title): np.asarray(values, np.float32) for title, values in (vectors or {}).items()}
            self.time = None if time is None else np.asarray(time, np.float64)
            self.num_nodes = num_nodes = checks.count_nodes([x, y, node_ids, *self.columns.values()])
            self.node_ids = np.arange(num_nodes) if node_ids is None else node_ids
            self._check_row_counts()
            if node_ids is not None and schema is None:  # the table reader has checked, and can name the line
                checks.require_distinct_ids(node_ids)
            self.x = None if x is None else checks.checked_features(x, num_nodes)

            self.edge_index = checks.checked_edge_index([] if edge_index is None else edge_index, num_nodes)
            cases = TypedTable("cases", num_nodes, self.columns, dict(foreign_keys or {}), time=self.time)
            self.tables = {**(tables or {}), CASES: cases}
            if edge_columns:
                self.tables[LONE_TABLE] = Edges.of(self.edge_index, edge_columns).as_table()

            self.y = np.full(num_nodes, -1) if y is None else checks.checked_labels(y, num_nodes)
            self.class_names = tuple(map(str, range(self.y.max() + 1) if class_names is None else class_names))
            self.train_mask = checks.checked_mask("train_mask", train_mask, num_nodes)
            self.val_mask = checks.checked_mask("val_mask", val_mask, num_nodes)
            self.test_mask = checks.checked_mask("test_mask", test_mask, num_nodes)
            self.extra = self._checked_extra(extra)
            self._check_labels_and_split()
        except InputError as error:
            raise InputError.of(
                error.kind, "{graph}: {problem}.", graph=name or "Graph", problem=error.finding
            ) from None

    def _check_row_counts(self) -> None:
        checks.require_rows("node_ids", self.node_ids, self.num_nodes)
        for title, column in self.columns.items():
            checks.require_rows(title, column, self.num_nodes)
        for title, vectors in self.vectors.items():
            checks.require_rows(title, vectors, self.num_nodes, dimensions=(2,))
        if self.time is not None:
            checks.require_rows("time", self.time, self.num_nodes)
        checks.require_times(self.time, self.wait, self.label_delay)

    def _checked_extra(self, extra: Any) -> BoolArray:
        mask = checks.checked_mask("extra", extra, self.num_nodes)
        if mask is None:
            return np.zeros(self.num_nodes, bool)
        checks.require_rows("extra", mask, self.num_nodes)
        return mask & (self.y >= 0)

    def _check_labels_and_split(self) -> None:
        if self.y.max() >= self.num_classes:
            raise InputError.of("bad_label", "y holds class {label}, which has no name", label=int(self.y.max()))
        masks = {}
        for mask_name in MASKS:
            mask = getattr(self, mask_name)
            if mask is not None:
                masks[mask_name] = mask.reshape(self.num_nodes, -1)
        checks.require_disjoint_masks(masks)
        checks.refuse_placeholder_labels(masks, np.where(self.extra, -1, self.y), self.class_names)

    @classmethod
    def from_pyg(cls, data: Any, **arguments: Any) -> Self:
        """Return the graph of a PyG `Data`, with its masks and edge attributes. Edges keep their direction.

        Args:
            data: One homogeneous `torch_geometric.data.Data`, such as `dataset[0]`.
            **arguments: Arguments of `Graph` that the data lacks, such as `name`, `node_ids` or `class_names`.

        Example:
            >>> from torch_geometric.datasets import KarateClub
            >>> Graph.from_pyg(KarateClub()[0], name="karate")
            Graph('karate', nodes=34, edges=156, classes=4)
        """
        from nodecwr.data.pyg import read_pyg  # imports torch

        arguments.setdefault("ids_are_positions", "node_ids" not in arguments)
        return cls(**(read_pyg(data) | arguments))

    @classmethod
    @suggests_keywords
    def from_pandas(
        cls,
        nodes: AnyFrame,
        edges: AnyFrame | Sequence[AnyFrame] | Mapping[str, AnyFrame] | None = None,
        features: AnyFrame | FeatureListMapping | None = None,
        *,
        tables: Mapping[str, AnyFrame] | None = None,
        labels: AnyFrame | Sequence[AnyFrame] | None = None,
        link_table: AnyFrame | None = None,
        label: ColumnName | None = None,
        id: ColumnName | None = None,
        ends: OneOrMore[ColumnName] | None = None,
        unlabelled: OneOrMore[str | int] = (),
        drop: OneOrMore[ColumnName] = (),
        categorical: OneOrMore[ColumnName] = (),
        text: OneOrMore[ColumnName] = (),
        text_model: str | None = None,
        link: OneOrMore[ColumnName] = (),
        time: ColumnName | None = None,
        wait: Span | None = None,
        label_delay: Span | None = None,
        merge_labels: bool = False,
        directed: bool = False,
        neighbour_features: bool = False,
        no_header: bool | None = None,
        decimal: DecimalMark | None = None,
        encoding: str | None = None,
        expected: Schema | None = None,
    ) -> Self:
        """Return the graph of frames that are laid out as the table files are.

        A frame may be from pandas, Polars, Arrow or any library with Arrow's stream interface. A column is given
        by its name, in any letter case, or by its position.

        Args:
            nodes: A row for each node. Its index holds the ids, unless a column does or it only counts the rows.
            edges: A row for each edge. Several frames are kinds of edge, named by a mapping's keys or by their
                places in a list. Without any, nearest neighbours are joined.
            features: Sparse features, as rows of node, feature and value, or a mapping from nodes to their features.
            tables: Other frames by name, whose rows describe the nodes, such as their merchants.
            labels: Node ids and their labels, as a frame or as a series indexed by id. A frame may hold the split too.
                In a list of several, one of verdicts, whose labels are all `extra`, adds to any other labels.
            link_table: Rows of node and key. Nodes with the same key are joined.
            label: The column of classes. Blank cells are unlabelled.
            id: The column of node ids.
            ends: The edges' columns of source and target, as a pair or as "payer,payee".
            unlabelled: Labels that mean "no label", such as "unknown" or -1. Give "" to keep such words as classes.
            drop: Columns to leave out.
            categorical: Columns to read as categories, even where their cells are numbers.
            text: Columns to read as free text, even where their cells repeat.
            text_model: A sentence-transformers model, by name or folder, that also embeds the text.
            link: Columns of keys, such as a card. Nodes with the same key are joined. "origin=airports" is a key
                to a table, and "visits.shop" is a column of another table.
            time: The column that says when, in every table that has it. No score then depends on anything later
                than its decision.
            wait: How long after its time a node is decided: "90s", "8h", "14d", or a number for times in numbers.
            label_delay: How long after its node's time a label is known. By default, just after the decision.
            merge_labels: Whether labels that differ only in spelling, such as Spam and spam, are one class.
            directed: Whether messages pass only from each edge's source to its target.
            neighbour_features: Whether to describe each node by its neighbours' ids too, which ties the model to them.
            no_header: Whether the first row of a file holds data, where that is not plain to see.
            decimal: The decimal mark of numbers written as text, where they leave it open.
            encoding: The character encoding of text files, such as "cp1252", if it is not UTF-8.
            expected: A model's `reads`, with which the tables are read as they were for its fit.

        Example:
            >>> import pandas as pd
            >>> nodes = pd.DataFrame({"id": ["a", "b", "c"], "age": [34, 51, 28], "status": ["ok", "fraud", None]})
            >>> edges = pd.DataFrame({"source": ["a", "b"], "target": ["b", "c"]})
            >>> Graph.from_pandas(nodes, edges, label="status").class_names
            ('fraud', 'ok')
        """
        options = TableOptions.among(locals(), with_files=False)
        node_table = FrameTable("nodes", nodes, with_index=True)
        return cls(**read_frames(node_table, edges, features, labels, link_table, tables, options, expected))

    @classmethod
    @suggests_keywords
    def from_networkx(
        cls,
        graph: Any,
        *,
        edges: AnyFrame | Sequence[AnyFrame] | Mapping[str, AnyFrame] | None = None,
        features: AnyFrame | FeatureListMapping | None = None,
        tables: Mapping[str, AnyFrame] | None = None,
        labels: AnyFrame | Sequence[AnyFrame] | None = None,
        link_table: AnyFrame | None = None,
        label: ColumnName | None = None,
        id: ColumnName | None = None,
        ends: OneOrMore[ColumnName] | None = None,
        unlabelled: OneOrMore[str | int] = (),
        drop: OneOrMore[ColumnName] = (),
        categorical: OneOrMore[ColumnName] = (),
        text: OneOrMore[ColumnName] = (),
        text_model: str | None = None,
        link: OneOrMore[ColumnName] = (),
        time: ColumnName | None = None,
        wait: Span | None = None,
        label_delay: Span | None = None,
        merge_labels: bool = False,
        directed: bool = False,
        neighbour_features: bool = False,
        no_header: bool | None = None,
        decimal: DecimalMark | None = None,
        encoding: str | None = None,
        expected: Schema | None = None,
    ) -> Self:
        """Return the graph of a networkx graph, whose attributes of nodes and edges are read as columns.

        Args:
            graph: Any networkx graph. Its nodes are the ids, unless `id` names an attribute.
            edges: Frames of edges that replace the graph's own.
            features: Sparse features, as for `from_pandas`.
            tables: Other frames by name, whose rows describe the nodes, such as their merchants.
            labels: Node ids and their labels, as for `from_pandas`.
            link_table: Rows of node and key. Nodes with the same key are joined.
            label: The column of classes. Blank cells are unlabelled.
            id: The column of node ids.
            ends: The edges' columns of source and target, as a pair or as "payer,payee".
            unlabelled: Labels that mean "no label", such as "unknown" or -1. Give "" to keep such words as classes.
            drop: Columns to leave out.
            categorical: Columns to read as categories, even where their cells are numbers.
            text: Columns to read as free text, even where their cells repeat.
            text_model: A sentence-transformers model, by name or folder, that also embeds the text.
            link: Columns of keys, such as a card. Nodes with the same key are joined. "origin=airports" is a key
                to a table, and "visits.shop" is a column of another table.
            time: The column that says when, in every table that has it. No score then depends on anything later
                than its decision.
            wait: How long after its time a node is decided: "90s", "8h", "14d", or a number for times in numbers.
            label_delay: How long after its node's time a label is known. By default, just after the decision.
            merge_labels: Whether labels that differ only in spelling, such as Spam and spam, are one class.
            directed: Whether messages pass only from each edge's source to its target.
            neighbour_features: Whether to describe each node by its neighbours' ids too, which ties the model to them.
            no_header: Whether the first row of a file holds data, where that is not plain to see.
            decimal: The decimal mark of numbers written as text, where they leave it open.
            encoding: The character encoding of text files, such as "cp1252", if it is not UTF-8.
            expected: A model's `reads`, with which the tables are read as they were for its fit.

        Example:
            >>> import networkx as nx
            >>> Graph.from_networkx(nx.karate_club_graph(), label="club").class_names
            ('Mr. Hi', 'Officer')
        """
        options = TableOptions.among(locals(), with_files=False)
        from nodecwr.data.readers.networks import network_tables  # imports networkx

        node_table, edge_table = network_tables(graph)
        chosen_edges = edge_table if edges is None else edges
        return cls(**read_frames(node_table, chosen_edges, features, labels, link_table, tables, options, expected))

    @property
    def num_classes(self) -> int:
        """The number of classes."""
        return len(self.class_names)

    @property
    def num_edges(self) -> int:
        """The number of columns of `edge_index`, in which an undirected edge counts twice."""
        return self.edge_index.shape[1]

    @property
    def in_degrees(self) -> IntArray:
        """The number of edges into each node."""
        return np.bincount(self.edge_index[1], minlength=self.num_nodes)

    @property
    def is_directed(self) -> bool:
        """Whether messages follow the edges as they are listed, as they do in any graph made of arrays."""
        return self.schema is None or self.schema.directed

    @cached_property
    def edge_tables(self) -> dict[str, Edges]:
        """The edges as their tables listed them, by the name of their kind."""
        return {name: Edges.in_table(table) for name, table in self.tables.items() if table.role == "edges"}

    @cached_property
    def keys(self) -> dict[str, KeyMembership]:
        """The keys that nodes can share, by the name of their column. Those of a link table come last."""
        memberships = key_memberships(self.tables)
        link_table = self.schema.link_table if self.schema else None
        names = sorted(memberships, key=lambda name: (name == link_table, name))
        return {name: memberships[name] for name in names}

    @property
    def decision_time(self) -> FloatArray | None:
        """When each node is decided. Its score may use rows up to and including that moment."""
        return None if self.time is None else self.time + self.wait

    @property
    def label_time(self) -> FloatArray | None:
        """When each node's label is known. That is always after its decision, so equal times hide their labels."""
        if self.time is None:
            return None
        just_after_decision = np.nextafter(self.time + self.wait, np.inf)
        return np.maximum(self.time + (self.label_delay or 0.0), just_after_decision)

    @property
    def latest_time(self) -> float | None:
        """The time of the latest row in any table."""
        times = [table.time[: table.num_listed] for table in self.tables.values() if table.time is not None]
        return max((float(time.max()) for time in times if len(time) > 0), default=None)

    def subgraph(self, nodes: IntArray) -> "Graph":
        """Return the graph of these nodes in this order, with the edges between them, and without labels or masks."""
        row_of_node = np.full(self.num_nodes, -1, np.int32)
        row_of_node[nodes] = np.arange(len(nodes))
        ends = row_of_node[self.edge_index]
        tables = {name: with_cases_renumbered(table, row_of_node) for name, table in self.tables.items()}
        return Graph(
            name=self.name,
            schema=self.schema,
            feature_names=self.feature_names,
            node_ids=np.asarray(self.node_ids)[nodes],
            x=None if self.x is None else self.x[nodes],
            columns={name: column[nodes] for name, column in self.columns.items()},
            vectors={name: vectors[nodes] for name, vectors in self.vectors.items()},
            edge_index=ends[:, (ends >= 0).all(axis=0)] if self.edges_given else None,
            tables=tables,
            foreign_keys={name: ForeignKey(key.target, key.rows[nodes]) for name, key in tables[CASES].keys.items()},
            time=None if self.time is None else self.time[nodes],
            wait=self.wait,
            label_delay=self.label_delay,
        )

    def labels_among(self, class_names: Sequence[str]) -> IntArray:
        """Return `y` as a model with these classes numbers them, with -1 for a class that the model lacks."""
        new_numbers = name_positions(self.class_names, class_names)
        return np.append(new_numbers, -1)[self.y]  # an unlabelled node indexes the appended -1

    def without_labels(self, hidden: BoolArray) -> Self:
        """Return the same graph, but with no label for the nodes where `hidden` is true."""
        graph = copy(self)
        graph.y = np.where(hidden, -1, self.y)
        graph.extra = self.extra & ~hidden
        return graph

    def column(self, name: str) -> Column | None:
        """Return the column or vectors of this name, even in another letter case or with other word separators."""
        if name in self.columns:
            return self.columns[name]
        return self._columns_by_folded_name.get(folded(name))

    @cached_property
    def _columns_by_folded_name(self) -> dict[str, Column]:
        return {folded(name): column for name, column in (self.columns | self.vectors).items()}

    def __repr__(self) -> str:
        return f"Graph({self.name!r}, nodes={self.num_nodes}, edges={self.num_edges}, classes={self.num_classes})"
