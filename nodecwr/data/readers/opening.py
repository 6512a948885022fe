"""These functions open all the tables of a graph, as files or as frames, and return the arguments of `Graph`."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from nodecwr.data.readers import GraphArguments
from nodecwr.data.readers.assemble import assemble
from nodecwr.data.readers.context import ReadingContext
from nodecwr.data.readers.delimited import DelimitedTable, RaggedRows
from nodecwr.data.readers.describing import check_table_names
from nodecwr.data.readers.features import FeatureListTable
from nodecwr.data.readers.frames import FrameTable, is_frame
from nodecwr.data.readers.headers import linked_table_has_header, node_table_has_header
from nodecwr.data.readers.joins import DescribingTable, JoinedTables
from nodecwr.data.readers.label_table import join_labels
from nodecwr.data.readers.locating import UnopenedTables, already_open, find_tables, inputs_of
from nodecwr.data.readers.nodes import Nodes
from nodecwr.data.readers.options import TableOptions
from nodecwr.data.readers.roles import names_labels
from nodecwr.data.readers.row_times import refuse_spans_without_time
from nodecwr.data.readers.sniffing import TextRows
from nodecwr.data.readers.table import Table
from nodecwr.data.schema import Schema
from nodecwr.data.tables import labels_in_other_table
from nodecwr.errors import InputError
from nodecwr.findings import Option


def read_files(data: Path, options: TableOptions, fitted: Schema | None) -> GraphArguments:
    """Read DATA and the files that the options name. `fitted` is the schema of a model that is to read them."""
    if fitted and options.encoding is None:
        options = replace(options, encoding=fitted.encoding)
    context = ReadingContext(options, fitted)
    tables = find_tables(data, options, context.rules)
    node_file = str(inputs_of(data, options)[0])
    open_nodes = tables.by_role.pop("nodes")
    node_table = open_nodes(options, partial(node_table_has_header, name=node_file, context=context))

    if fitted:
        uses_encoding_of_fit = options.encoding == fitted.encoding and fitted.encoding != "utf-8"
        if uses_encoding_of_fit and isinstance(node_table, DelimitedTable):
            template = "Text is read as {encoding}, as in the fit; {option} names another"
            node_table.note("encoding_of_fit", template, encoding=fitted.encoding, option=Option("encoding"))
        if options.no_header is None:  # for the other tables. The node table's own names have settled it for that one
            context = ReadingContext(replace(options, no_header=fitted.no_header_given), fitted)
    if "labels" in tables.by_role and not options.labels and names_labels(node_table, context):
        del tables.by_role["labels"]
        template = "Warning: the table of labels is not read, since {table} has its own; see {option}"
        node_table.note("labels_not_read", template, table=node_table.name, option=Option("labels"))

    arguments = _read_tables(
        node_table,
        tables,
        context,
        needs_ids=bool(tables.by_role or tables.edges),
        labels_were_named=bool(options.labels),
    )
    pa.default_memory_pool().release_unused()  # training needs the memory that the text took
    return arguments


def read_frames(
    node_table: Table,
    edges: Any,
    features: Any,
    labels: Any,
    link_table: Any,
    describing: Any,
    options: TableOptions,
    fitted: Schema | None,
) -> GraphArguments:
    """Read frames, which are as `Graph.from_pandas` takes them. Any but the node table may be None."""
    tables = UnopenedTables()
    for role, frame in {"labels": labels, "link_table": link_table, "features": features}.items():
        if frame is not None:
            tables.by_role[role] = already_open(_as_table(role, frame))
    for kind, frame in _edge_frames_by_kind(edges).items():
        tables.edges[kind] = already_open(frame if isinstance(frame, Table) else FrameTable(kind, frame))
    if not isinstance(describing, Mapping | None):
        template = "{option} takes a mapping from names to frames, not {type}."
        raise InputError.of("wrong_type", template, option=Option("tables"), type=type(describing).__name__)
    for name, frame in (describing or {}).items():
        tables.describing[str(name)] = already_open(FrameTable(str(name), frame, with_index=True))
    return _read_tables(node_table, tables, ReadingContext(options, fitted), needs_ids=False, labels_were_named=True)


def read_folder_of_frames(
    frames: Mapping[str, pd.DataFrame], options: TableOptions, fitted: Schema | None
) -> GraphArguments:
    """Read frames of `nodes`, `edges` and `labels` as if they were a folder, so that options may replace them."""
    context = ReadingContext(options, fitted)
    tables = UnopenedTables({role: already_open(FrameTable(role, frames[role])) for role in ("edges", "labels")})
    tables.add_named_files(options, context.rules)
    return _read_tables(FrameTable("nodes", frames["nodes"]), tables, context, needs_ids=True, labels_were_named=True)


def _edge_frames_by_kind(edges: Any) -> dict[str, Any]:
    if edges is None:
        return {}
    if isinstance(edges, list | tuple):
        return {f"edges {position}": frame for position, frame in enumerate(edges)}
    if isinstance(edges, Mapping) and all(map(is_frame, edges.values())):
        return {str(kind): frame for kind, frame in edges.items()}
    return {"edges": edges}


def _as_table(role: str, frame: Any) -> Table:
    if role == "features" and not is_frame(frame):
        return FeatureListTable(role, frame)
    if role == "labels" and isinstance(frame, pd.Series):
        frame = frame.to_frame(frame.name or "label").reset_index()
    return FrameTable(role, frame, with_index=role == "labels")


def _read_tables(
    node_table: Table, tables: UnopenedTables, context: ReadingContext, *, needs_ids: bool, labels_were_named: bool
) -> GraphArguments:
    """Read the nodes, and then the tables that refer to them. With `needs_ids`, row numbers cannot be the ids."""
    open_labels = tables.by_role.pop("labels", None)
    refuse_spans_without_time(context)
    check_table_names(tables.describing, tables.edges, context.fitted)
    if open_labels is None:
        _refuse_label_in_other_table(node_table, tables, context)
    describing = {}
    for name, open_table in sorted(tables.describing.items()):
        describing[name] = DescribingTable(open_table(context.options, _has_names))
    joins = JoinedTables(node_table, describing, context)
    nodes = Nodes(node_table, context, joins, needs_ids=needs_ids, with_labels=open_labels is None)
    node_table.notes += tables.notes
    has_header = partial(linked_table_has_header, nodes=nodes)
    if open_labels:
        with nodes.reading_labels(were_named=labels_were_named):
            join_labels(open_labels(context.options, has_header), nodes)
    try:
        edge_tables = {kind: open_table(context.options, has_header) for kind, open_table in tables.edges.items()}
        others = {role: open_table(context.options, has_header) for role, open_table in tables.by_role.items()}
        return assemble(nodes, joins, edge_tables, describing, others.get("features"), others.get("link_table"))
    except RaggedRows as error:
        template = "{problem} Lists of neighbours or features are not read: give a row for each pair."
        raise InputError.of(error.kind, template, problem=error.finding) from None


def _has_names(rows: TextRows) -> bool:
    """A table that is joined by its columns' names must have a header."""
    return True


def _refuse_label_in_other_table(node_table: Table, tables: UnopenedTables, context: ReadingContext) -> None:
    label = context.options.label
    if label is None or names_labels(node_table, context):
        return
    for open_table in *tables.edges.values(), *tables.describing.values():
        table = open_table(context.options, _has_names)
        if table.position(label) is not None:
            raise InputError(labels_in_other_table(label, table.name))
