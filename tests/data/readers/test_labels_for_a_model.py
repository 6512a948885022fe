"""`extra` rows, and the labels that a fitted model reads."""

import numpy as np
import pandas as pd
import pytest

from nodecwr.data.graph import Graph
from nodecwr.data.load import load_graph
from nodecwr.errors import InputError

NODES = pd.DataFrame({"id": list("abcd"), "age": [3, 1, 4, 1], "status": ["ok", "bad", None, "ok"]})
READS = Graph.from_pandas(NODES, label="status").schema


@pytest.mark.parametrize("expected", [None, READS])
@pytest.mark.parametrize("apart", [False, True])
def test_extra_rows_are_no_split(expected, apart):
    nodes = NODES.assign(split=["", "Extra", "extra", None])
    own = {"labels": nodes[["id", "status", "split"]]} if apart else {}
    graph = Graph.from_pandas(NODES[["id", "age"]] if apart else nodes, label="status", expected=expected, **own)
    assert graph.extra.tolist() == [False, True, False, False]
    assert graph.train_mask is None and list(graph.columns) == ["age"]


def test_a_column_of_another_name_that_says_extra_is_a_feature():
    graph = Graph.from_pandas(NODES.assign(plan=["extra", "train", "extra", "train"]), label="status")
    assert "plan" in graph.columns and not graph.extra.any()


def test_labels_take_the_models_numbers_and_new_classes_none():
    graph = Graph.from_pandas(NODES.assign(status=["OK", "unknown", "bad.", "new"]), expected=READS)
    np.testing.assert_array_equal(graph.labels_among(("bad", "ok")), [1, -1, 0, -1])
    assert (Graph.from_pandas(NODES[["id", "age"]], expected=READS).labels_among(("bad", "ok")) == -1).all()


def test_labels_that_cannot_be_read_stop_a_model_only_if_they_were_named(tmp_path):
    NODES[["id", "age"]].to_csv(tmp_path / "nodes.csv", index=False)
    (tmp_path / "labels.csv").write_text("id,status\na,ok\nz,bad\n")
    graph = load_graph(tmp_path, expected=READS)
    assert (graph.y < 0).all() and any("no label is read" in note for note in graph.notes)
    with pytest.raises(InputError, match='"z"'):
        load_graph(tmp_path, expected=READS, labels=tmp_path / "labels.csv")
