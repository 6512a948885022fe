"""The same tables, saved in other ways, are the same graph."""

import csv
import gzip
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nodecwr.data.encoding import Encoding
from nodecwr.data.graph import Graph
from nodecwr.data.load import load_graph
from tests.accounts import accounts

NODES, EDGES = accounts(60)


def essence(graph):
    x = Encoding.fit(graph).features(graph)
    x = x if isinstance(x, np.ndarray) else x.toarray()
    return list(graph.node_ids), graph.class_names, graph.y.tolist(), graph.edge_index.tolist(), x.tolist()


def text(table, **options):
    return table.to_csv(**{"index": False} | options)


FORMS = {
    "plain": text,
    "tabs": lambda table: text(table, sep="\t"),
    "pipes": lambda table: text(table, sep="|"),
    "semicolons and decimal commas": lambda table: text(table, sep=";", decimal=","),
    "quoted decimal commas": lambda table: text(table, decimal=","),
    "all quoted": lambda table: text(table, quoting=csv.QUOTE_ALL),
    "byte-order mark and CRLF": lambda table: "\ufeff" + text(table, lineterminator="\r\n"),
    "CR": lambda table: text(table, lineterminator="\r"),
    "upper-case header": lambda table: text(table.rename(columns=str.upper)),
    "upper-case booleans": lambda table: text(table).replace("True", "TRUE").replace("False", "FALSE"),
    "empty rows": lambda table: "\n" + text(table, lineterminator="\n\n  \n" + "," * (table.shape[1] - 1) + "\n"),
    "title": lambda table: "Export of 3 May\n\n" + text(table),
    "title with a comma": lambda table: "Accounts, as of May\n" + text(table),
    "padded title": lambda table: "Accounts" + "," * (table.shape[1] - 1) + "\n" + text(table),
    "comments": lambda table: "# one, two, three\n# four\n" + text(table),
    "separator line": lambda table: "sep=;\n" + text(table, sep=";"),
    "spaces around cells": lambda table: text(table, sep=";").replace(";", " ; "),
    "trailing separator": lambda table: text(table, lineterminator=",\n"),
    "empty columns": lambda table: text(table, lineterminator="," * 8 + "\n"),
    "trailing separator on rows only": lambda table: text(table, lineterminator=",\n").replace(",\n", "\n", 1),
    "row numbers": lambda table: text(table, index=True),
    "reversed columns": lambda table: text(table.iloc[:, ::-1]),
    "no last newline": lambda table: text(table).rstrip(),
}


@pytest.mark.parametrize("form", FORMS)
def test_text_forms(tmp_path, form):
    for name, table in (("nodes", NODES), ("edges", EDGES)):
        (tmp_path / f"{name}.csv").write_bytes(FORMS[form](table).encode())
    assert essence(load_graph(tmp_path)) == essence(Graph.from_pandas(NODES, EDGES))


def test_gzip_parquet_an_index_and_another_encoding(tmp_path):
    wanted = essence(Graph.from_pandas(NODES, EDGES))
    assert essence(Graph.from_pandas(NODES.set_index("id"), EDGES)) == wanted
    assert essence(Graph.from_pandas(NODES.set_index("id").rename_axis(None), EDGES)) == wanted
    NODES.set_index("id").to_parquet(tmp_path / "nodes.parquet")
    (tmp_path / "edges.tsv.gz").write_bytes(gzip.compress(text(EDGES, sep="\t").encode()))
    assert essence(load_graph(tmp_path)) == wanted
    (tmp_path / "windows.txt").write_bytes(text(NODES).encode("cp1252"))
    assert essence(load_graph(tmp_path / "windows.txt", edges=tmp_path / "edges.tsv.gz", encoding="cp1252")) == wanted


@pytest.mark.parametrize("separator", [",", " ", "\t"])
def test_an_edge_table_without_a_header_keeps_its_first_edge(tmp_path, separator):
    NODES.to_csv(tmp_path / "nodes.csv", index=False)
    (tmp_path / "edges.txt").write_text("# links\n" + text(EDGES, header=False, sep=separator))
    assert essence(load_graph(tmp_path)) == essence(Graph.from_pandas(NODES, EDGES))


def test_sparse_features_as_lists_or_a_long_table(tmp_path):
    lists = {node: [row % 7, 7 + row % 5, row % 7] for row, node in enumerate(NODES["id"])}
    long = pd.DataFrame([(node, feature) for node in lists for feature in set(lists[node])], columns=["who", "what"])
    graph = Graph.from_pandas(NODES, EDGES, lists)
    assert {graph.feature_names[column] for column in graph.x[[8]].indices} == {"1", "10"}
    assert graph.x.max() == 1
    (tmp_path / "lists.json").write_text(json.dumps(lists))
    (tmp_path / "long.csv").write_text(text(long))
    (tmp_path / "bare.csv").write_text(text(long, header=False))
    (tmp_path / "named.csv").write_text(text(pd.DataFrame({"value": 1, "feature": long.what, "node": long.who})))
    NODES.to_csv(tmp_path / "nodes.csv", index=False)
    EDGES.to_csv(tmp_path / "edges.csv", index=False)
    for name in ("lists.json", "long.csv", "bare.csv", "named.csv"):
        assert essence(load_graph(tmp_path, features=tmp_path / name)) == essence(graph), name


WORDS = st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1, max_size=6).filter(
    lambda word: word == word.strip()
)


@given(st.dictionaries(WORDS, WORDS | st.just(""), min_size=1, max_size=8), st.sampled_from(",;\t"))
def test_any_ids_and_labels_come_back_exactly(tmp_path_factory, labels, separator):
    path = tmp_path_factory.mktemp("any") / "nodes.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator).writerows([("id", "label"), *labels.items()])
    graph = load_graph(path, unlabelled="")
    assert dict(zip(graph.node_ids, [(*graph.class_names, "")[label] for label in graph.y], strict=True)) == labels
