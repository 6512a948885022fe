"""This module reads the rows that a request adds to a held graph, with the readers that read whole graphs."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.sparse import issparse

from nodecwr.data import checks
from nodecwr.data.graph import Graph
from nodecwr.data.held.index import IdIndex, TableIndex
from nodecwr.data.npz import edge_column_arguments
from nodecwr.data.readers.assemble import node_arguments
from nodecwr.data.readers.context import ReadingContext
from nodecwr.data.readers.describing import list_ids, read_describing_tables
from nodecwr.data.readers.edges import read_edges
from nodecwr.data.readers.features import read_features
from nodecwr.data.readers.frames import FrameTable, is_frame
from nodecwr.data.readers.key_roles import DescribingTable, KeyRoles
from nodecwr.data.readers.keys import KeyReader
from nodecwr.data.readers.nodes import Nodes
from nodecwr.data.readers.opening import as_table, describing_frames_by_name, edge_frames_by_kind
from nodecwr.data.readers.options import TableOptions
from nodecwr.data.readers.table import Table
from nodecwr.data.relations import LONE_TABLE, Edges
from nodecwr.data.schema import Schema
from nodecwr.data.tables import CASES, TypedTable
from nodecwr.errors import InputError, unknown
from nodecwr.findings import Finding
from nodecwr.phrases import quoted

_NO_OPTIONS = TableOptions()
_NO_ROWS = pd.DataFrame()


class NewCases(Graph):
    """These are a request's cases, with nothing but their own rows and what their keys name."""

    is_whole = False
    latest_time: float | None = None
    """The time of the latest row, held or new."""


@dataclass(frozen=True, eq=False)
class NewRows:
    """These are the rows of a request.

    Attributes:
        tables: The new rows by table, those of the cases included. A key to the cases counts the held ones first, and
            the new ones after them. Any other key is a row of its table here, which may only stand for an id.
    """

    cases: NewCases
    tables: dict[str, TypedTable]


class _NodesBesideHeld(Nodes):
    """The other tables find their nodes through this, once `held_ids` is set, among the held and the new ones."""

    held_ids: IdIndex | None = None
    num_held = 0

    def rows_of(self, ids: pa.ChunkedArray, listed_in: Table) -> pa.ChunkedArray:
        new_rows = super().rows_of(ids, listed_in)
        if self.held_ids is None:
            return new_rows
        new_rows = new_rows.fill_null(-1).to_numpy()
        held_rows = self.held_ids.positions(ids.cast(pa.string()).to_pylist())
        rows = np.where(new_rows >= 0, self.num_held + new_rows, held_rows)
        return pa.chunked_array([pa.array(rows, pa.int32(), mask=rows < 0)])


def read_new_rows(
    index: TableIndex, reads: Schema, nodes: Any, edges: Any, tables: Any, features: Any, link_table: Any
) -> NewRows:
    """Read a request by a model's schema, or as arrays if the held graph was made of those."""
    if index.graph.schema is None:
        return _read_arrays(index, nodes, edges)
    try:
        return _read_frames(index, reads, nodes, edges, tables, features, link_table)
    except InputError as error:
        if error.kind != "unknown_node":
            raise
        # The usual advice is to list the old nodes too.
        advice = Finding("unknown_to_both", "Nor is it in the held graph. A node must be one or the other.")
        raise InputError.of(error.kind, error.finding.template, **error.finding.fields | {"advice": advice}) from None


def _read_frames(
    index: TableIndex, reads: Schema, node_frame: Any, edges: Any, tables: Any, features: Any, link_table: Any
) -> NewRows:
    context = ReadingContext(_NO_OPTIONS, reads)
    node_table = FrameTable("nodes", node_frame, with_index=True)
    key_roles = KeyRoles(node_table, {}, context)
    nodes = _NodesBesideHeld(node_table, context, key_roles, needs_ids=False, with_labels=True)
    num_held = index.graph.num_nodes
    if nodes.id_name is None:
        if reads.id:
            raise InputError.of("missing_column", 'nodes has no column "{column}" of ids.', column=reads.id)
        nodes.ids = pa.chunked_array([num_held + np.arange(len(nodes))])
    for name in set(reads.links) - nodes.key_columns.keys():
        template = 'nodes has no column "{column}", which was a key in the fit. Leave it blank if there is none.'
        raise InputError.of("missing_column", template, column=name)
    _refuse_held_ids(index, node_table, nodes.ids.cast(pa.string()).to_pylist())

    arguments = node_arguments(nodes)
    if features is not None:
        listed = read_features(as_table("features", features), nodes)
        arguments |= {"x": listed.x, "feature_names": listed.names}

    nodes.held_ids = index.ids[CASES]
    nodes.num_held = num_held
    new_tables = {}
    for kind, frame in _edge_frames(reads, edges).items():
        listed_edges, _ = read_edges(kind, FrameTable(kind, frame), nodes)
        new_tables[kind] = Edges.of(listed_edges.ends, listed_edges.columns, listed_edges.time).as_table()

    keys = KeyReader(nodes)
    describing = _describing_tables(reads, tables)
    list_ids(describing, reads.tables, nodes, keys, has_link_table=reads.link_table is not None)
    keys.read_node_keys()
    for links in keys.links.values():  # these come from lists in the nodes' cells, and count only the new nodes
        links.keys["case"].rows[:] += num_held
    if link_table is not None and len(link_table):
        keys.read_link_table(as_table("link_table", link_table), reads.tables)
    described, _ = read_describing_tables(describing, reads.tables, nodes, keys)
    new_tables |= described | keys.links | keys.tables_of_ids()

    named_tables = {key.target: new_tables[key.target] for key in keys.foreign_keys.values() if key.target != CASES}
    cases = NewCases(**arguments, tables=named_tables, foreign_keys=keys.foreign_keys, schema=reads)
    cases.ids_are_positions = False  # they count on from the held ones
    return NewRows(cases, new_tables | {CASES: cases.tables[CASES]})


def _refuse_held_ids(index: TableIndex, node_table: Table, ids: list[str]) -> None:
    is_held = index.ids[CASES].positions(ids) >= 0
    if is_held.any():
        row = int(is_held.argmax())
        template = "{table}, {place}: the held graph has a node {id} already. Give only the new nodes."
        place = node_table.place(row)
        raise InputError.of("duplicate_id", template, table=node_table.name, place=place, id=quoted(ids[row]))


def _edge_frames(reads: Schema, edges: Any) -> dict[str, Any]:
    """Return the edge tables that have rows, by the model's names for them."""
    frames = edge_frames_by_kind(edges)
    frames = {kind: frame for kind, frame in frames.items() if not (isinstance(frame, pd.DataFrame) and frame.empty)}
    if frames and not reads.has_edges:
        raise InputError.of("unused_edges", "The model was fitted without edges, so it cannot use these.")
    kinds = list(reads.edge_tables) or [LONE_TABLE]
    if len(kinds) == len(frames) == 1:
        return dict(zip(kinds, frames.values(), strict=True))
    for kind in frames.keys() - kinds:
        raise unknown("edge table", kind, kinds)
    return frames


def _describing_tables(reads: Schema, tables: Any) -> dict[str, DescribingTable]:
    frames = describing_frames_by_name(tables)
    for name in frames.keys() - reads.tables.keys():
        raise unknown("table", name, reads.tables)
    return {
        name: DescribingTable(FrameTable(name, frames.get(name, _NO_ROWS), with_index=True)) for name in reads.tables
    }


def _read_arrays(index: TableIndex, nodes: Any, edges: Any) -> NewRows:
    """`nodes` is `x` or a mapping of `Graph`'s arguments, and `edges` is `edge_index` or a mapping of PyG's arrays."""
    held = index.graph
    if is_frame(nodes):
        template = "The held graph was made of arrays, so give the new nodes as a matrix, and not as a frame."
        raise InputError.of("wrong_type", template)
    arguments: dict[str, Any] = {"class_names": held.class_names, "feature_names": held.feature_names}
    arguments |= nodes if isinstance(nodes, Mapping) and not issparse(nodes) else {"x": nodes}
    cases = NewCases(**arguments)
    if "node_ids" not in arguments:
        cases.node_ids = held.num_nodes + cases.node_ids
        cases.ids_are_positions = False
    tables = {CASES: cases.tables[CASES]}

    arrays = edges if isinstance(edges, Mapping) else {"edge_index": edges}
    if arrays.get("edge_index") is not None:
        edge_index = checks.checked_edge_index(arrays["edge_index"], held.num_nodes + cases.num_nodes)
        columns = edge_column_arguments(edge_index, arrays)["edge_columns"] | dict(arrays.get("edge_columns", {}))
        tables[LONE_TABLE] = Edges.of(edge_index, columns).as_table()
    return NewRows(cases, tables)
