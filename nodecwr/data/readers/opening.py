"""Opening all the tables of a graph, as files or as frames."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from nodecwr.data.graph import Parts
from nodecwr.data.readers import links
from nodecwr.data.readers.assemble import assemble
from nodecwr.data.readers.delimited import Delimited, RaggedRows
from nodecwr.data.readers.features import FeatureLists
from nodecwr.data.readers.finding import Found, Opener, find_tables, inputs_of, opened
from nodecwr.data.readers.label_table import join_labels
from nodecwr.data.readers.nodes import LABEL_NAMES, Nodes, starts_with_header
from nodecwr.data.readers.options import TableOptions
from nodecwr.data.readers.sources import Frame
from nodecwr.data.readers.table import Table
from nodecwr.data.schema import Schema
from nodecwr.errors import InputError


def read_files(data: Path, options: TableOptions, fitted: Schema | None) -> Parts:
    if fitted and options.encoding is None:
        options = replace(options, encoding=fitted.encoding)
    found, name = find_tables(data, options), str(inputs_of(data, options)[0])
    table = found.tables.pop("nodes")(options, lambda rows: starts_with_header(rows, name, options, fitted))
    if fitted and options.encoding == fitted.encoding != "utf-8" and isinstance(table, Delimited):
        table.notes.append(f"Text is read as {fitted.encoding}, as in the fit; --encoding names another")
    if fitted and options.no_header is None:  # the node table's own names have settled it for that one
        options = replace(options, no_header=fitted.no_header_given)
    if not options.labels and "labels" in found.tables and _has_labels(table, options, fitted):
        del found.tables["labels"]
        found.notes.append(f"Warning: the table of labels is not read, since {table.name} has its own; see --labels")
    parts = _read(table, found, options, fitted, linked=bool(found.tables or found.edges))
    pa.default_memory_pool().release_unused()
    return parts


def read_frames(nodes: Table, edges: Any, features: Any, keywords: Mapping[str, Any], fitted: Schema | None) -> Parts:
    """`edges` are one frame, a list or a mapping of them. Of the options in `keywords`, tables are frames too."""
    options = dict(keywords)
    frames = {role: options.pop(role, None) for role in ("labels", "link_table")} | {"features": features}
    found = Found({role: opened(_frame(role, frame)) for role, frame in frames.items() if frame is not None})
    if isinstance(edges, list | tuple):
        edges = {f"edges {at}": frame for at, frame in enumerate(edges)}
    elif not (isinstance(edges, Mapping) and all(isinstance(frame, pd.DataFrame) for frame in edges.values())):
        edges = {} if edges is None else {"edges": edges}
    found.edges = {str(name): opened(_frame(str(name), frame)) for name, frame in edges.items()}
    return _read(nodes, found, TableOptions.of(options), fitted, linked=False)


def _frame(role: str, frame: Any) -> Table:
    if isinstance(frame, Table):
        return frame
    if role == "features" and not isinstance(frame, pd.DataFrame):
        return FeatureLists(role, frame)
    if role == "labels" and isinstance(frame, pd.Series):
        frame = frame.to_frame(frame.name or "label").reset_index()
    return Frame(role, frame, with_index=role == "labels")


def _has_labels(table: Table, options: TableOptions, fitted: Schema | None) -> bool:
    if options.label is None:
        return table.named(*([str(fitted.label)] if fitted else LABEL_NAMES)) is not None
    return table.named(str(options.label)) is not None or str(options.label).removeprefix("-").isdigit()


def _read(table: Table, found: Found, options: TableOptions, fitted: Schema | None, *, linked: bool) -> Parts:
    if table.id_name:
        if options.id not in (None, table.id_name):
            raise InputError(f"{table.name}: its edges refer to the nodes' own ids, so --id cannot name others.")
        options = replace(options, id=table.id_name)
    nodes = Nodes(table, options, fitted, linked=linked, labelled="labels" not in found.tables)
    table.notes += found.notes

    def open_(opener: Opener) -> Table:
        return opener(options, lambda rows: links.starts_with_header(rows, nodes))

    if "labels" in found.tables:
        with nodes.optional_labels(asked=bool(options.labels) or not linked):  # a frame is always asked for
            join_labels(open_(found.tables["labels"]), nodes)
    try:
        edges = {name: open_(opener) for name, opener in found.edges.items()}
        rest = {role: open_(opener) for role, opener in found.tables.items() if role != "labels"}
        return assemble(nodes, edges, rest.get("features"), rest.get("link_table"))
    except RaggedRows as error:
        raise InputError(f"{error} Lists of neighbours or features are not read: give a row for each pair.") from None
