"""`load_graph` reads any DATA: a benchmark's name, the demo, an `.npz` file, or tables."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nodecwr.data.benchmarks import NAMES, read_benchmark
from nodecwr.data.demo import DEMO, demo_tables
from nodecwr.data.graph import Graph
from nodecwr.data.npz import read_npz
from nodecwr.data.readers.opening import read_files, read_folder_of_frames
from nodecwr.data.readers.options import ColumnName, FilePath, OneOrMore, Span, TableOptions, suggests_keywords
from nodecwr.data.readers.verdicts import EXTRA, SPLIT_COLUMN
from nodecwr.data.schema import DecimalMark, Schema
from nodecwr.errors import InputError, unknown
from nodecwr.findings import Option


@suggests_keywords
def load_graph(
    data: FilePath,
    *,
    edges: OneOrMore[FilePath] = (),
    table: OneOrMore[FilePath] = (),
    features: FilePath | None = None,
    labels: OneOrMore[FilePath] | None = (),
    link_table: FilePath | None = None,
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
) -> Graph:
    """Return the graph in a file or folder, or the one with this name.

    All arguments but `data` and `expected` are table options, which apply to tables only. A column is given by its
    name, in any letter case, or by its position: 0 is the first and -1 the last.

    Args:
        data: A node table, a folder of tables, a workbook, GraphML, an `.npz` file, a benchmark's name, or "demo".
            A name wins over a folder of the same name, unless table options are given: write "./cora" for the folder.
        edges: An edge table, or one for each kind of edge. Without any, nearest neighbours are joined.
        table: Other tables, each named by its file, whose rows describe the nodes, such as their merchants.
        features: Sparse features, as JSON lists of ids for each node, or as a table of node, feature and value.
        labels: One or more tables of node ids and their labels, which may hold the split too. They replace the
            labels of `data`, except that a table of verdicts, whose labels are all `extra`, adds to them.
        link_table: A table of node and key. Nodes with the same key are joined.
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

    Raises:
        InputError: If the data cannot be read, or could be read in two ways. The message names the place.

    Example:
        >>> load_graph("demo", drop="balance").class_names
        ('fraud', 'ok')
        >>> load_graph("accounts.csv", edges="payments.csv", label="status")  # doctest: +SKIP
    """
    options = TableOptions.among(locals(), with_files=True)
    given_options = list(options.given())
    path = Path(data)
    if data == DEMO and not path.exists():
        return Graph(name=DEMO, **read_folder_of_frames(demo_tables(), options, expected))

    is_benchmark = isinstance(data, str) and data.lower() in NAMES and not (given_options and path.exists())
    if not is_benchmark and not path.exists():
        raise _not_found(data)
    is_npz = path.suffix.lower() == ".npz"
    unfit_options = [name for name in given_options if not (is_npz and name == "labels")]
    if unfit_options and (is_benchmark or is_npz):
        template = "{option} applies to tables, which {data} is not."
        raise InputError.of("not_tables", template, option=Option(unfit_options[0]), data=str(data))

    if is_benchmark:
        name = str(data).lower()
        return Graph(name=name, **read_benchmark(name))
    if is_npz:
        graph = Graph(name=str(path), **read_npz(path, with_masks=expected is None))  # so a refusal names the file
        graph.name = path.stem
        return _with_verdicts(graph, options) if options.labels else graph
    name = path.resolve().name if path.is_dir() else path.name
    return Graph(name=name, **read_files(path, options, expected))


def _with_verdicts(graph: Graph, options: TableOptions) -> Graph:
    """Add verdicts to a graph of arrays, by reading its ids and labels as a node table."""
    labels = np.array([*graph.class_names, None], object)[graph.y]
    parts = np.where(graph.extra, EXTRA, "")
    nodes = pd.DataFrame({"id": graph.node_ids, "label": labels, SPLIT_COLUMN: parts})
    read = Graph(**read_folder_of_frames({"nodes": nodes}, replace(options, unlabelled=("",)), None))
    graph.class_names = tuple(dict.fromkeys([*graph.class_names, *read.class_names]))
    graph.y = read.labels_among(graph.class_names)
    graph.extra = read.extra
    graph.notes += read.notes
    return graph


def _not_found(data: FilePath) -> InputError:
    path = Path(data)
    is_bare_word = path.name == data and not path.suffix
    if is_bare_word:
        return unknown("data", data, [*NAMES, DEMO])
    return InputError.of("no_such_file", "{path}: no such file or folder.", path=str(data))


def load_again(source: Mapping[str, Any], overrides: Mapping[str, Any]) -> Graph:
    """Return the graph that a sweep read with the arguments `source`, with `overrides` replacing some of them."""
    arguments = dict(source)
    if source["data"] not in NAMES and Path(source["data"]).suffix.lower() != ".npz":
        # The sweep ran, so whatever it took for classes are classes: "" confirms that without asking.
        unlabelled = TableOptions.of({"unlabelled": source.get("unlabelled")}).unlabelled
        arguments["unlabelled"] = (*unlabelled, "")
    return load_graph(**{**arguments, **overrides})
