"""`labels` may be repeated, and a table of verdicts adds to the other labels, wherever those are."""

import csv
import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nodecwr import Graph, load_graph
from nodecwr.data.readers.verdicts import as_csv_cell
from nodecwr.errors import InputError

NODES = "id,size\na,1.5\nb,2.5\nc,3.5\nd,4.5\n"
LABELLED_NODES = "id,size,status\na,1.5,ok\nb,2.5,\nc,3.5,\nd,4.5,bad\n"
AUDIT = "id,status\na,ok\nd,bad\n"
VERDICTS = "node_id,label,split\nb,bad,extra\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data").mkdir()
    Path("verdicts.csv").write_text(VERDICTS)


def write(**files):
    for name, text in files.items():
        Path(f"{name.replace('__', '/')}.csv").write_text(text)


def labels(graph):
    return [graph.class_names[label] if label >= 0 else None for label in graph.y]


@pytest.mark.parametrize(
    ("files", "options"),
    [
        ({"data__nodes": NODES, "audit": AUDIT}, {"labels": ["audit.csv", "verdicts.csv"]}),
        ({"data__nodes": NODES, "audit": AUDIT}, {"labels": ["verdicts.csv", "audit.csv"], "label": "status"}),
        ({"data__nodes": NODES, "data__labels": AUDIT}, {"labels": "verdicts.csv"}),
        ({"data__nodes": LABELLED_NODES}, {"labels": "verdicts.csv", "label": "status"}),
        ({"data__nodes": LABELLED_NODES}, {"labels": ["verdicts.csv"] * 2, "label": -1}),
        ({"data__nodes": LABELLED_NODES.split("\n", 1)[1]}, {"labels": "verdicts.csv", "no_header": True}),
    ],
)
def test_verdicts_add_to_the_other_labels(files, options):
    write(**files)
    graph = load_graph("data", **options)
    assert labels(graph) == ["ok", "bad", None, "bad"] and graph.class_names == ("bad", "ok")
    assert graph.extra.tolist() == [False, True, False, False] and len(graph.columns) == 1


def test_a_later_table_has_its_labels_under_the_first_ones_name():
    write(data__nodes=NODES, audit=AUDIT, later="id,remark,status\nb,called them,bad\n")
    assert labels(load_graph("data", labels=["audit.csv", "later.csv"])) == ["ok", "bad", None, "bad"]


def test_several_tables_read_as_one_would():
    write(data__nodes=NODES, one="id,label,split\na,ok,train\nb,Bad,train\nc,bad,test\nd,bad,val\n")
    write(first="id,label,split\na,ok,train\nb,Bad,train\n", second="id,class,split\nc,bad,test\nd,bad,val\n")
    whole = load_graph("data", labels="one.csv", merge_labels=True)
    parts = load_graph("data", labels=["first.csv", "second.csv"], merge_labels=True)
    assert parts.class_names == whole.class_names == ("bad", "ok")
    for name in "y", "train_mask", "val_mask", "test_mask":
        assert (getattr(parts, name) == getattr(whole, name)).all()


def test_an_audit_of_a_reviewed_node_stays_an_audit_and_may_not_disagree():
    write(data__nodes=NODES, data__labels=AUDIT + "b,bad\n")
    assert not load_graph("data", labels="verdicts.csv").extra.any()
    write(data__labels=AUDIT + "b,ok\n")
    with pytest.raises(InputError, match='csv labels the node "b" as "bad", but it already has the label "ok"'):
        load_graph("data", labels="verdicts.csv")


def test_a_fault_in_the_verdicts_names_its_line():
    write(data__nodes=NODES, data__labels=AUDIT, verdicts=VERDICTS + "z,ok,extra\n")
    with pytest.raises(InputError, match='line 3, column "node_id": node "z" is not in'):
        load_graph("data", labels="verdicts.csv")


def test_verdicts_on_row_numbers_leave_the_first_column_a_feature():
    write(rows="size,label\n1.5,ok\n2.5,\n3.5,bad\n", verdicts="node_id,label,split\n1,bad,extra\n")
    graph = load_graph("rows.csv", labels="verdicts.csv")
    assert labels(graph) == ["ok", "bad", "bad"] and list(graph.columns) == ["size"]


def test_verdicts_on_arrays():
    np.savez("graph.npz", x=np.eye(4), edge_index=[[0], [1]], y=[2, -1, 0, -1])
    write(verdicts="node_id,label,split\n3,1,extra\n")
    graph = load_graph("graph.npz", labels="verdicts.csv")
    assert graph.y.tolist() == [2, -1, 0, 1] and graph.extra.tolist() == [False, False, False, True]


def test_verdicts_are_utf8_beside_tables_that_are_not():
    Path("nodes.csv").write_text("id,size,label\nRené,1.5,\nb,2.5,ok\n", encoding="cp1252")
    for encoding in "utf-8-sig", "cp1252":
        Path("verdicts.csv").write_text("id,label,split\nRené,sûr,extra\n", encoding=encoding)
        assert labels(load_graph("nodes.csv", labels="verdicts.csv", encoding="cp1252")) == ["sûr", "ok"]


def test_verdicts_as_frames_and_for_a_model():
    nodes, audit, verdicts = (pd.read_csv(io.StringIO(text)) for text in (NODES, AUDIT, VERDICTS))
    fitted = Graph.from_pandas(nodes, labels=audit).schema
    graph = Graph.from_pandas(nodes, labels=[audit, verdicts], expected=fitted)
    assert labels(graph) == ["ok", "bad", None, "bad"] and graph.extra.sum() == 1


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.text("=+-@'\",; \t\n\xa01é", min_size=1, max_size=4).filter(str.strip), min_size=1, unique=True))
def test_any_id_comes_back_and_none_is_a_formula(ids):
    pd.DataFrame({"id": [*ids, "other"], "label": [None] * len(ids) + ["=ok"]}).to_parquet("nodes.parquet")
    lines = [f"{as_csv_cell(node)},{as_csv_cell('=ok')},extra\r\n" for node in ids]
    Path("verdicts.csv").write_bytes(("id,label,split\r\n" + "".join(lines)).encode())
    graph = load_graph("nodes.parquet", labels="verdicts.csv")
    assert graph.class_names == ("=ok",) and graph.extra.tolist() == [True] * len(ids) + [False]
    for cell, _, _ in csv.reader(io.StringIO("".join(lines), newline="")):
        assert cell.lstrip()[0] not in "=+-@" or float(cell) < 0


@pytest.mark.parametrize(("in_nodes", "in_verdicts"), [("\u00e9", "e\u0301"), ("e\u0301", "\u00e9")])
def test_an_id_is_found_in_either_unicode_form(in_nodes, in_verdicts):
    write(data__nodes=LABELLED_NODES.replace("\nb,", f"\n{in_nodes},"))
    write(verdicts=VERDICTS.replace("\nb,", f"\n{in_verdicts},"))
    assert labels(load_graph("data", label="status", labels="verdicts.csv")) == ["ok", "bad", None, "bad"]
