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
from nodecwr.data.readers.key_roles import DescribingTable, KeyRoles
from nodecwr.data.readers.label_table import join_labels, join_verdicts
from nodecwr.data.readers.locating import Opener, UnopenedTables, already_open, find_tables, inputs_of
from nodecwr.data.readers.nodes import Nodes
from nodecwr.data.readers.options import TableOptions
from nodecwr.data.readers.roles import names_labels
from nodecwr.data.readers.row_times import refuse_spans_without_time
from nodecwr.data.readers.sniffing import TextRows
from nodecwr.data.readers.table import Table
from nodecwr.data.readers.verdicts import VerdictTable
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

    arguments = _read_tables(node_table, tables, context, are_files=True)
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
    for role, frame in {"link_table": link_table, "features": features}.items():
        if frame is not None:
            tables.by_role[role] = already_open(as_table(role, frame))
    tables.named_labels = [already_open(table) for table in _label_tables(labels)]
    for kind, frame in edge_frames_by_kind(edges).items():
        tables.edges[kind] = already_open(frame if isinstance(frame, Table) else FrameTable(kind, frame))
    for name, frame in describing_frames_by_name(describing).items():
        tables.describing[name] = already_open(FrameTable(name, frame, with_index=True))
    return _read_tables(node_table, tables, ReadingContext(options, fitted), are_files=False)


def read_folder_of_frames(
    frames: Mapping[str, pd.DataFrame], options: TableOptions, fitted: Schema | None
) -> GraphArguments:
    """Read frames of `nodes`, `edges` and `labels` as if they were a folder, so that options may replace them."""
    context = ReadingContext(options, fitted)
    others = {role: already_open(FrameTable(role, frames[role])) for role in ("edges", "labels") if role in frames}
    tables = UnopenedTables(others)
    tables.add_named_files(options, context.rules)
    return _read_tables(FrameTable("nodes", frames["nodes"]), tables, context, are_files=True)


def edge_frames_by_kind(edges: Any) -> dict[str, Any]:
    """Return the frames of edges, which are as `Graph.from_pandas` takes them, under the names of their kinds."""
    if edges is None:
        return {}
    if isinstance(edges, list | tuple):
        return {f"edges {position}": frame for position, frame in enumerate(edges)}
    if isinstance(edges, Mapping) and all(map(is_frame, edges.values())):
        return {str(kind): frame for kind, frame in edges.items()}
    return {"edges": edges}


def describing_frames_by_name(tables: Any) -> dict[str, Any]:
    """Return the frames that were given as `tables`, or raise `InputError` if they have no names."""
    if not isinstance(tables, Mapping | None):
        template = "{option} takes a mapping from names to frames, not {type}."
        raise InputError.of("wrong_type", template, option=Option("tables"), type=type(tables).__name__)
    return {str(name): frame for name, frame in (tables or {}).items()}


def as_table(role: str, frame: Any) -> Table:
    """Return a frame as a table. Features may also be a mapping from each node to its own."""
    if role == "features" and not is_frame(frame):
        return FeatureListTable(role, frame)
    return FrameTable(role, frame)


def _label_tables(labels: Any) -> list[Table]:
    if labels is None:
        return []
    if isinstance(labels, list | tuple):
        frames = {f"labels {position}": frame for position, frame in enumerate(labels)}
    else:
        frames = {"labels": labels}
    tables: list[Table] = []
    for name, frame in frames.items():
        if isinstance(frame, pd.Series):
            frame = frame.to_frame(frame.name or "label").reset_index()
        tables.append(FrameTable(name, frame, with_index=True))
    return tables


def _sort_named_labels(openers: list[Opener], options: TableOptions) -> tuple[list[Opener], list[VerdictTable]]:
    """Return the tables that replace DATA's own labels, and the tables of verdicts, which add to any."""
    replacing = []
    verdict_tables = []
    for open_table in openers:
        verdicts = VerdictTable.open(open_table, options)
        if verdicts:
            verdict_tables.append(verdicts)
        else:
            replacing.append(open_table)
    return replacing, verdict_tables


def _own_label_tables(node_table: Table, open_labels: Opener | None, context: ReadingContext) -> list[Opener]:
    """Return DATA's own table of labels, if it has one and the node table has no labels."""
    if open_labels is None:
        return []
    if not names_labels(node_table, context):
        return [open_labels]
    template = "Warning: the table of labels is not read, since {table} has its own; see {option}"
    node_table.note("labels_not_read", template, table=node_table.name, option=Option("labels"))
    return []


def _read_tables(
    node_table: Table, tables: UnopenedTables, context: ReadingContext, *, are_files: bool
) -> GraphArguments:
    """Read the nodes, and then the tables that refer to them. In files, only verdicts may use row numbers."""
    open_own_labels = tables.by_role.pop("labels", None)
    named_labels, verdict_tables = _sort_named_labels(tables.named_labels, context.options)
    label_openers = named_labels or _own_label_tables(node_table, open_own_labels, context)
    if named_labels and open_own_labels:
        template = "The data's own table of labels is not read, since {option} replaces it. Only verdicts add to it"
        node_table.note("labels_replaced", template, option=Option("labels"))
    needs_ids = are_files and bool(label_openers or tables.by_role or tables.edges)
    refuse_spans_without_time(context)
    check_table_names(tables.describing, tables.edges, context.fitted)
    if not label_openers:
        _refuse_label_in_other_table(node_table, tables, context)
    describing = {}
    for name, open_table in sorted(tables.describing.items()):
        describing[name] = DescribingTable(open_table(context.options, _has_names))
    key_roles = KeyRoles(node_table, describing, context)
    nodes = Nodes(node_table, context, key_roles, needs_ids=needs_ids, with_labels=not label_openers)
    node_table.notes += tables.notes
    has_header = partial(linked_table_has_header, nodes=nodes)
    if label_openers:
        with nodes.reading_labels(were_named=bool(named_labels)):
            join_labels([open_table(context.options, has_header) for open_table in label_openers], nodes)
    if verdict_tables:
        join_verdicts(verdict_tables, nodes)
    try:
        edge_tables = {kind: open_table(context.options, has_header) for kind, open_table in tables.edges.items()}
        others = {role: open_table(context.options, has_header) for role, open_table in tables.by_role.items()}
        return assemble(nodes, key_roles, edge_tables, describing, others.get("features"), others.get("link_table"))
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
