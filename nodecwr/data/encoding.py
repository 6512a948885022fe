"""An encoding turns a raw graph into the arrays that learners train on. It is stored with a model.

Without times it never reads a label. With them, a case's features hold what was known at its decision, labels included.
"""

from collections import defaultdict
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from itertools import product, takewhile
from typing import Annotated, Self, TypeVar

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from nodecwr.core.arrays import GraphArrays
from nodecwr.core.types import Features, IntArray
from nodecwr.data.encoders import hstack_features, unit_rows
from nodecwr.data.encoders.base import Encoder
from nodecwr.data.encoders.curves import Degree, Number
from nodecwr.data.encoders.history import Clock, History
from nodecwr.data.encoders.keys import KeyFeatures, required_keys, with_hubs
from nodecwr.data.encoders.kinds import LabelRoute, label_routes
from nodecwr.data.encoders.left_out import LEFT_OUT_WORDING, LeftOut
from nodecwr.data.encoders.matrices import Counts, Vectors
from nodecwr.data.encoders.means import KeyMeans, KindMeans, features_to_average
from nodecwr.data.encoders.related import Lookup, Summary, UsedColumns
from nodecwr.data.encoders.relation_selection import edge_encoders, key_encoders, key_means, kind_means
from nodecwr.data.encoders.selection import NodeEncoder, RowEncoder, node_encoders
from nodecwr.data.encoders.summaries import EdgeSummaries
from nodecwr.data.encoders.table_selection import MAX_FLAGS, TableEncoder, table_encoders
from nodecwr.data.encoders.text import Embedded, Text
from nodecwr.data.encoders.vocabularies import Category, Neighbours, SparseColumns
from nodecwr.data.graph import Graph
from nodecwr.data.joins import past_edges
from nodecwr.data.neighbours import NUM_NEIGHBOURS, nearest_neighbour_edges
from nodecwr.data.schema import NO_TABLES, ColumnType, Schema
from nodecwr.data.tables import CASES
from nodecwr.data.timing import Timing
from nodecwr.errors import InputError
from nodecwr.findings import Finding
from nodecwr.phrases import listing

_SomeEncoder = TypeVar("_SomeEncoder", bound=Encoder)


class Encoding(BaseModel):
    """An encoding is a list of fitted encoders, like scikit-learn's `ColumnTransformer`, and a way to join the nodes.

    The features are each encoder's block, then each of the means, and last a flag for the hubs of each column of keys.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    encoders: list[Annotated[NodeEncoder | EdgeSummaries | KeyFeatures | TableEncoder, Field(discriminator="kind")]]
    left_out: dict[str, LeftOut]
    """These columns are not used, each for its reason."""
    joins_neighbours: bool
    """The fit had neither edges nor keys, so each node is joined to those with the nearest features."""
    keys_only: bool = False
    """The fit had no edges, and shared keys alone joined its nodes."""
    means: list[Annotated[KindMeans | KeyMeans, Field(discriminator="kind")]] = []
    routes: list[LabelRoute] = []
    """A model may read the known labels along each of these apart."""
    timing: Timing | None = None
    """With this, no feature of a case and no edge into it depends on anything later than its decision."""

    @classmethod
    def fit(cls, graph: Graph, cutoff: float = np.inf) -> Self:
        """Choose and fit an encoder for each part of the graph. With times, only what is known at `cutoff` counts."""
        if graph.time is not None:
            return cls._fit_in_time(graph, cutoff)
        of_nodes, unused_columns = node_encoders(graph)
        of_keys, unused_keys = key_encoders(graph)
        of_tables, unused_table_columns = table_encoders(graph, cutoff, _used_columns(of_nodes))
        if not (of_nodes or of_keys or of_tables):
            template = "{data} has neither features nor edges to learn from."
            raise InputError.of("nothing_to_learn_from", template, data=graph.name or "The graph")
        of_edges, unused_edge_columns = edge_encoders(graph, of_nodes)
        informative_edges = [table for table in of_edges if table.num_features or table.columns]
        return cls(
            encoders=[*of_nodes, *informative_edges, *of_keys, *of_tables],
            left_out={**unused_columns, **unused_edge_columns, **unused_keys, **unused_table_columns},
            joins_neighbours=not graph.num_edges and not of_keys,
            keys_only=not graph.num_edges and bool(of_keys),
            means=[*kind_means(graph, of_nodes, of_edges), *key_means(of_nodes, of_keys)],
            routes=label_routes(graph, informative_edges),
        )

    @classmethod
    def _fit_in_time(cls, graph: Graph, cutoff: float) -> Self:
        """Degrees, hubs and nearest neighbours all depend on later rows, so histories take their place."""
        assert graph.decision_time is not None
        past = _own_columns(graph, np.flatnonzero(graph.decision_time <= cutoff))
        # A rarer category needs no flag, since it has a history.
        of_nodes, unused_columns = node_encoders(past, max_categories=MAX_FLAGS)
        of_tables, unused_table_columns = table_encoders(graph, cutoff, _used_columns(of_nodes))
        return cls(
            encoders=[*of_nodes, *of_tables],
            left_out=unused_columns | unused_table_columns,
            joins_neighbours=False,
            timing=Timing.of(graph),
        )

    def timed(self, graph: Graph) -> Graph:
        """Return the graph with the fit's wait and label delay, or without times if the fit had none."""
        if self.timing:
            return self.timing.applied_to(graph)
        if graph.time is not None:
            graph = copy(graph)
            graph.time = None
        return graph

    def row_blocks(self, graph: Graph) -> list[Features]:
        """Return a block of features for each of `row_encoders`."""
        blocks = [encoder.encode(graph) for encoder in self.row_encoders]
        if self.edge_tables and isinstance(self.encoders[0], Counts):
            # A network rescales such shares if they stand alone. Beside other features that must be done here.
            blocks[0] = unit_rows(blocks[0])
        return blocks

    def features(self, graph: Graph, row_blocks: list[Features] | None = None) -> Features:
        """Return a row of features for each node, without the hubs' rows and flags. `row_blocks` may be known."""
        graph = self.timed(graph)
        if row_blocks is None:
            row_blocks = self.row_blocks(graph)
        blocks = row_blocks + [encoder.encode(graph) for encoder in self.encoders[len(row_blocks) :]]
        if self.means:
            x = features_to_average(graph, self.encoders, blocks)
            blocks += [means.encode(graph, x) for means in self.means]
        return blocks[0] if len(blocks) == 1 else hstack_features(blocks)

    def apply(self, graph: Graph, row_blocks: list[Features] | None = None) -> GraphArrays:
        """Return the features and edges to learn from. The nodes' rows come first, then a hub for each shared key."""
        x = self.features(graph, row_blocks)
        if self.timing:
            edge_index = past_edges(self.timed(graph)) if self.timing.has_edges else graph.edge_index[:, :0]
            monotone = np.array([sign for encoder in self.encoders for sign in encoder.monotone], np.int8)
            return GraphArrays(x, edge_index, time=graph.time, monotone=monotone)
        if self.joins_neighbours:
            return GraphArrays(x, nearest_neighbour_edges(x))
        edge_index = graph.edge_index[:, :0] if self.keys_only else graph.edge_index
        arrays = GraphArrays(x, edge_index, routes=tuple(route.edge_index(graph) for route in self.routes))
        if not self.links:
            return arrays
        return with_hubs(arrays, [required_keys(graph, link.column) for link in self.links])

    def reads(self, schema: Schema | None) -> Schema:
        """Return the schema of the fit's graph, cut down to the columns that are encoded."""
        schema = schema or NO_TABLES
        columns = {name: schema.columns.get(name, ColumnType("number")) for name in self.numeric_columns}
        columns |= {name: schema.columns.get(name, ColumnType("category")) for name in self.categorical_columns}
        for encoder in self.encoders:
            if isinstance(encoder, Text | Embedded):
                columns[encoder.column] = ColumnType("text")
            elif isinstance(encoder, Vectors):
                columns[encoder.column] = ColumnType("vector")

        columns_by_table = self.columns_by_table
        tables = {}
        for table, table_layout in schema.tables.items():
            used = {name: table_layout.columns[name] for name in columns_by_table.get(table, ())}
            tables[table] = replace(table_layout, columns=used)
        edge_tables = {}
        if schema.has_edges:
            for table, layout in schema.edge_tables.items():
                used = {name: layout.columns[name] for name in columns_by_table.get(table, ())}
                edge_tables[table] = replace(layout, columns=used)

        key_columns: set[str | None] = {link.column for link in self.links}
        if self.timing:
            key_columns = {*schema.links, schema.link_table}
        return replace(
            schema,
            columns=columns,
            text_model=None,
            tables=tables,
            edge_tables=edge_tables,
            links=tuple(name for name in schema.links if name in key_columns),
            link_table=schema.link_table if schema.link_table in key_columns else None,
        )

    @property
    def reads_edges(self) -> bool:
        """This is true if any feature depends on the edges."""
        if self.timing:
            return self.timing.has_edges
        return any(isinstance(encoder, Neighbours | Degree | EdgeSummaries) for encoder in self.encoders)

    @property
    def num_features(self) -> int:
        """This is the width of `apply(graph).x`."""
        num_encoded = sum(encoder.num_features for encoder in self.encoders)
        num_means = sum(len(means.positions) * len(means.statistics) for means in self.means)
        return num_encoded + num_means + len(self.links)

    @property
    def num_own_features(self) -> int:
        """The features start with so many that are made from a node's own row, and from its degree."""
        return sum(encoder.num_features for encoder in self.encoders if isinstance(encoder, NodeEncoder))

    @property
    def feature_names(self) -> list[str]:
        """These name the columns of `apply(graph).x`. Each starts with the column or word that it was made from."""
        names = [name for encoder in self.encoders for name in encoder.feature_names]
        for means in self.means:
            for statistic, position in product(means.statistics, means.positions):
                names.append(f"{names[position]}: {statistic}")
        return names + [f"{link.column}: is a key" for link in self.links]

    @property
    def row_encoders(self) -> list[Encoder]:
        """These are the leading encoders, each of which reads nothing but a node's own row."""
        return list(takewhile(lambda encoder: isinstance(encoder, RowEncoder), self.encoders))

    @property
    def edge_tables(self) -> list[EdgeSummaries]:
        """These are the encoders of the edge tables."""
        return self.encoders_of(EdgeSummaries)

    @property
    def links(self) -> list[KeyFeatures]:
        """These are the encoders of the columns of keys."""
        return self.encoders_of(KeyFeatures)

    @property
    def table_columns(self) -> dict[str, UsedColumns]:
        """These are the columns that are used of each table that a key leads to, but the cases' own."""
        of_rows = [encoder.columns for encoder in self.encoders if isinstance(encoder, Lookup | Summary)]
        return {columns.table: columns for columns in of_rows if columns.table != CASES}

    @property
    def columns_by_table(self) -> dict[str, list[str]]:
        """These are the names of the columns that are used of each table but the cases', edge tables included."""
        of_edges = {encoder.table: encoder.columns for encoder in self.edge_tables}
        return of_edges | {table: used.names for table, used in self.table_columns.items()}

    @property
    def numeric_columns(self) -> list[str]:
        """These are the names of the node columns that are used as numbers."""
        names = [encoder.column for encoder in self.encoders_of(Number)]
        for encoder in self.encoders_of(SparseColumns):
            names += encoder.names
        return names

    @property
    def categorical_columns(self) -> list[str]:
        """These are the names of the node columns that are used as categories."""
        return [encoder.column for encoder in self.encoders_of(Category)]

    def encoders_of(self, encoder_class: type[_SomeEncoder]) -> list[_SomeEncoder]:
        """Return the encoders of one class, in their order."""
        return [encoder for encoder in self.encoders if isinstance(encoder, encoder_class)]

    def describe(self) -> list[Finding]:
        """Return lines that tell a user what is used and what is left out."""
        lines = self._describe_columns()
        for encoder in self.encoders:
            if not isinstance(encoder, Neighbours):
                lines += encoder.describe()
            elif encoder is self.encoders[0]:
                lines.append(Finding("no_features", "No features: each node is described by its neighbours"))
            else:
                lines.append(Finding("neighbour_features", "Added features: each node's neighbours, by id"))

        kinds = [means.name for means in self.means if isinstance(means, KindMeans)]
        if kinds:
            template = "Kinds of edge, each with the mean of its neighbours' features: {kinds}"
            lines.append(Finding("edge_kinds", template, kinds="; ".join(kinds)))
        lines += self._describe_tables()
        lines += self._describe_left_out()
        if self.joins_neighbours:
            template = "No edges: each node is joined to its {count} nearest neighbours"
            lines.append(Finding("nearest_neighbours", template, count=NUM_NEIGHBOURS))
        return lines

    def _describe_columns(self) -> list[Finding]:
        lines = []
        numbers = [encoder.column for encoder in self.encoders_of(Number)]
        if numbers:
            lines.append(Finding("numeric_columns", "Numeric columns: {names}", names=listing(numbers)))
        if self.categorical_columns:
            names = listing(self.categorical_columns)
            lines.append(Finding("categorical_columns", "Categorical columns: {names}", names=names))
        for encoder in self.encoders_of(SparseColumns):
            lines.append(Finding("sparse_columns", "Sparse columns: {names}", names=listing(encoder.names, 4)))
        return lines

    def _describe_tables(self) -> list[Finding]:
        titles = {
            "Looked up": [encoder.title for encoder in self.encoders_of(Lookup)],
            "Summed up": [encoder.title for encoder in self.encoders_of(Summary)],
            "Earlier cases and their known labels, by": [
                encoder.grouping.title for encoder in self.encoders_of(History)
            ],
        }
        lines = [
            Finding("related_rows", "{how}: {names}", how=how, names=listing(names))
            for how, names in titles.items()
            if names
        ]
        for table, used in self.table_columns.items():
            if used.names:
                lines.append(
                    Finding("table_columns", "Columns of {table}: {names}", table=table, names=listing(used.names))
                )
        for clock in self.encoders_of(Clock):
            lines.append(Finding("clock", "From the time: {names}", names=listing(sorted(clock.curves))))
        return lines

    def _describe_left_out(self) -> list[Finding]:
        names_by_reason = defaultdict(list)
        for name, reason in self.left_out.items():
            names_by_reason[reason].append(name or "(unnamed)")
        lines = []
        for reason, names in names_by_reason.items():
            why = LEFT_OUT_WORDING[reason]
            lines.append(Finding("left_out", "Left out ({why}): {names}", reason=reason, why=why, names=listing(names)))
        return lines


def _used_columns(encoders: Sequence[Encoder]) -> UsedColumns:
    numbers = [encoder.column for encoder in encoders if isinstance(encoder, Number)]
    categories = {encoder.column: encoder.categories for encoder in encoders if isinstance(encoder, Category)}
    return UsedColumns(table=CASES, numbers=numbers, categories=categories)


def _own_columns(graph: Graph, nodes: IntArray) -> Graph:
    """Return a graph of these nodes with nothing but what each has itself, and no category that only others have."""
    columns = {name: column[nodes] for name, column in graph.columns.items()}
    for name, column in columns.items():
        if not isinstance(column, np.ndarray):
            columns[name] = column.remove_unused_categories()
    return Graph(
        name=graph.name,
        schema=graph.schema,
        feature_names=graph.feature_names,
        y=np.full(len(nodes), -1),
        x=None if graph.x is None else graph.x[nodes],
        columns=columns,
        vectors={name: vectors[nodes] for name, vectors in graph.vectors.items()},
    )
