"""How a raw graph becomes arrays to train on. It is chosen without labels, and stored with a model."""

from dataclasses import replace
from typing import Annotated, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field
from scipy.sparse import issparse

from nodecwr.core.arrays import GraphArrays
from nodecwr.core.types import Features
from nodecwr.data.columns import Column
from nodecwr.data.encoders import SPARSE_BELOW, side_by_side, unit_rows
from nodecwr.data.encoders.curves import Degree, Number
from nodecwr.data.encoders.keys import SharedKeys, keys_of, with_hubs
from nodecwr.data.encoders.matrices import Counts, Standardised, Vectors
from nodecwr.data.encoders.means import KeyMeans, KindMeans
from nodecwr.data.encoders.summaries import EdgeSummaries
from nodecwr.data.encoders.text import Embedded, Text
from nodecwr.data.encoders.vocabularies import Category, Listed, Neighbours, Words
from nodecwr.data.graph import Graph
from nodecwr.data.long_columns import long_column_encoders
from nodecwr.data.neighbours import NEIGHBOURS, nearest_neighbour_edges
from nodecwr.data.relation_encoders import edge_encoders, key_encoders, mean_encoders, own_features
from nodecwr.data.schema import NO_TABLES, ColumnType, Schema
from nodecwr.data.useless import why_useless
from nodecwr.errors import InputError

OfColumns = Number | Category | Words | Text | Embedded | Vectors
AnyEncoder = Counts | Standardised | Listed | OfColumns | Neighbours | Degree | EdgeSummaries | SharedKeys

_MIN_WORDS = 50


class Encoding(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    encoders: list[Annotated[AnyEncoder, Field(discriminator="kind")]]
    left_out: dict[str, str]
    """Columns that are not used, each with the reason."""
    joins_neighbours: bool
    keys_only: bool = False
    """The fit had no edges, and shared keys alone joined its nodes."""
    means: list[Annotated[KindMeans | KeyMeans, Field(discriminator="kind")]] = []

    @classmethod
    def fit(cls, graph: Graph) -> Self:
        long, left_out = long_column_encoders(graph)
        taken = {*left_out, *(encoder.column for encoder in long)}
        short = {name: column for name, column in graph.columns.items() if name not in taken}
        left_out |= {name: why for name, column in short.items() if (why := why_useless(name, column))}
        used = {name: short[name] for name in sorted(short.keys() - left_out, key=str.casefold)}
        encoders = [*_matrix_encoders(graph), *_column_encoders(used), *long]
        links, unshared = key_encoders(graph)
        if not (encoders or links or graph.num_edges):
            raise InputError(f"{graph.name or 'The graph'} has neither features nor edges to learn from.")
        if graph.num_edges and (not encoders or (graph.schema and graph.schema.neighbour_features)):
            encoders.append(Neighbours.fit(graph))
        if graph.num_edges and not isinstance(encoders[0], Counts | Standardised):
            encoders.append(Degree.fit(Degree.of(graph)))
        tables, unused = edge_encoders(graph, encoders)
        return cls(
            encoders=[*encoders, *(table for table in tables if table.num_features or table.columns), *links],
            left_out=left_out | unused | unshared,
            joins_neighbours=not (graph.num_edges or links),
            keys_only=bool(links and not graph.num_edges),
            means=mean_encoders(graph, encoders, tables, links),
        )

    def features(self, graph: Graph) -> Features:
        """A row for each node."""
        blocks = [encoder.encode(graph) for encoder in self.encoders]
        if self.edge_tables and isinstance(self.encoders[0], Counts):
            blocks[0] = unit_rows(blocks[0])  # as networks rescale shares that stand alone
        if self.means:
            own = own_features(graph, self.encoders, blocks)
            blocks += [means.encode(graph, own) for means in self.means]
        return blocks[0] if len(blocks) == 1 else side_by_side(blocks)

    def apply(self, graph: Graph) -> GraphArrays:
        """The nodes' rows come first, then one for each shared key."""
        x = self.features(graph)
        if self.joins_neighbours:
            return GraphArrays(x, nearest_neighbour_edges(x))
        arrays = GraphArrays(x, graph.edge_index[:, :0] if self.keys_only else graph.edge_index)
        return with_hubs(arrays, [keys_of(graph, link.column) for link in self.links]) if self.links else arrays

    def reads(self, schema: Schema | None) -> Schema:
        """The schema of the fit's graph, with just the columns that are encoded."""
        schema = schema or NO_TABLES
        used = dict.fromkeys(self.numeric_columns, ColumnType("number"))
        used |= dict.fromkeys(self.categorical_columns, ColumnType("category"))
        columns = {name: schema.columns.get(name, bare) for name, bare in used.items()}
        columns |= {one.column: ColumnType("text") for one in self.encoders if isinstance(one, Text | Embedded)}
        columns |= {one.column: ColumnType("vector") for one in self.encoders if isinstance(one, Vectors)}
        links, summed = {link.column for link in self.links}, {own.table: own.columns for own in self.edge_tables}
        return replace(
            schema,
            columns=columns,
            text_model=None,
            edge_tables={
                table: replace(layout, columns={name: layout.columns[name] for name in summed.get(table, ())})
                for table, layout in schema.edge_tables.items()
                if schema.has_edges
            },
            links=tuple(name for name in schema.links if name in links),
            link_table=schema.link_table if schema.link_table in links else None,
        )

    @property
    def reads_edges(self) -> bool:
        return any(isinstance(encoder, Neighbours | Degree | EdgeSummaries) for encoder in self.encoders)

    @property
    def num_features(self) -> int:
        means = sum(len(means.positions) * len(means.statistics) for means in self.means)
        return sum(encoder.num_features for encoder in self.encoders) + means + len(self.links)

    @property
    def feature_names(self) -> list[str]:
        """Of the columns of `apply(graph).x`. Each starts with the column or word that it was made from."""
        names = [name for encoder in self.encoders for name in encoder.feature_names]
        means = [f"{names[at]}: {what}" for means in self.means for what in means.statistics for at in means.positions]
        return names + means + [f"{link.column}: is a key" for link in self.links]

    @property
    def edge_tables(self) -> list[EdgeSummaries]:
        return [encoder for encoder in self.encoders if isinstance(encoder, EdgeSummaries)]

    @property
    def links(self) -> list[SharedKeys]:
        return [encoder for encoder in self.encoders if isinstance(encoder, SharedKeys)]

    @property
    def numeric_columns(self) -> list[str]:
        words = [name for encoder in self.encoders if isinstance(encoder, Words) for name in encoder.names]
        return [encoder.column for encoder in self.encoders if isinstance(encoder, Number)] + words

    @property
    def categorical_columns(self) -> list[str]:
        return [encoder.column for encoder in self.encoders if isinstance(encoder, Category)]

    def describe(self) -> list[str]:
        """What is used and what is left out, a line each."""
        numbers = [encoder.column for encoder in self.encoders if isinstance(encoder, Number)]
        lines = [f"Numeric columns: {listing(numbers)}"] if numbers else []
        if self.categorical_columns:
            lines.append(f"Categorical columns: {listing(self.categorical_columns)}")
        for encoder in self.encoders:
            match encoder:
                case Counts():
                    lines.append(f"Features: {encoder.width:,} sparse counts, divided by each node's sum")
                case Standardised():
                    lines.append(f"Features: {encoder.width:,} numbers, standardised")
                case Words():
                    lines.append(f"Sparse columns: {listing(encoder.names, 4)}")
                case Listed():
                    lines.append(f"Sparse features: {len(encoder.names):,}")
                case Text():
                    lines.append(f'Text: column "{encoder.column}", as {len(encoder.names):,} weighted words')
                case Embedded():
                    lines.append(f'Text: column "{encoder.column}", embedded by {encoder.model}')
                case Vectors():
                    lines.append(f'Vectors: column "{encoder.column}", of {encoder.standard.width:,} numbers')
                case Neighbours() if encoder is not self.encoders[0]:
                    lines.append("Added features: each node's neighbours, by id")
                case Neighbours():
                    lines.append("No features: each node is described by its neighbours")
                case Degree():
                    lines.append("Added feature: each node's degree")
                case EdgeSummaries():
                    lines += encoder.describe()
        if kinds := [means.name for means in self.means if isinstance(means, KindMeans)]:
            lines.append(f"Kinds of edge, each with the mean of its neighbours' features: {'; '.join(kinds)}")
        for reason in dict.fromkeys(self.left_out.values()):
            names = [name or "(unnamed)" for name, why in self.left_out.items() if why == reason]
            lines.append(f"Left out ({reason}): {listing(names)}")
        if self.joins_neighbours:
            lines.append(f"No edges: each node is joined to its {NEIGHBOURS} nearest neighbours")
        return lines


def listing(names: list[str], limit: int = 20) -> str:
    rest = f" and {len(names) - limit:,} more" if names[limit:] else ""
    return ", ".join(names[:limit]) + rest


def _matrix_encoders(graph: Graph) -> list[AnyEncoder]:
    x = graph.x
    if x is None or not x.shape[1]:
        return []
    if graph.feature_names is not None:
        return [Listed(names=list(graph.feature_names))]
    sparse = issparse(x) or (x.shape[1] >= _MIN_WORDS and np.count_nonzero(x) < SPARSE_BELOW * x.size)
    return [Counts(width=x.shape[1]) if sparse and x.min() >= 0 else Standardised.fit(x)]


def _column_encoders(columns: dict[str, Column]) -> list[AnyEncoder]:
    numbers = {name: column for name, column in columns.items() if isinstance(column, np.ndarray)}
    counts = {name: column for name, column in numbers.items() if column.min() == 0 and column.max() < 256}
    rare = {name for name, column in counts.items() if np.count_nonzero(column) < SPARSE_BELOW * len(column)}
    encoders: list[AnyEncoder] = []
    if len(rare) >= _MIN_WORDS:
        words = [name for name, column in counts.items() if name in rare or column.max() == 1]
        encoders.append(Words(names=words))
        taken = set(words)
        columns = {name: column for name, column in columns.items() if name not in taken}
    for name, column in columns.items():
        if isinstance(column, np.ndarray):
            encoders.append(Number.fit(column, column=name, flags_missing=bool(np.isnan(column).any())))
        else:
            encoders.append(Category.fit(name, column))
    return encoders
