from pathlib import Path

import pandas as pd
import pytest

from nodecwr import Graph, load_graph
from nodecwr.errors import InputError

NODES = "id,size\na,1.5\nb,2.5\nc,3.5\nd,4.5\n"


def labels(graph):
    return [graph.class_names[label] if label >= 0 else None for label in graph.y]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("id,label\nd,y\na,x\n", {}),
        ("d,y\na,x\n", {}),
        ("account;verdict\nd;y\na;x\na;x\nb;\n", {}),
        ("label,account\ny,d\nx,a\n", {}),
        ("by,verdict,ID\nAl,y,d\nBo,x,a\nBo,?,b\n", {"label": "verdict", "unlabelled": "?"}),
    ],
)
def test_labels_are_joined_by_id(read, text, options):
    Path("labels.csv").write_text(text)
    graph = read(NODES, **options)
    assert labels(graph) == ["x", None, None, "y"] and list(graph.columns) == ["size"]


def test_the_split_may_come_with_them(read):
    Path("labels.csv").write_text("id,split,verdict\nd,test,y\nb,train,y\na,train,x\nc,dev,x\n")
    graph = read(NODES)
    assert labels(graph) == ["x", "y", "x", "y"]
    assert [mask.nonzero()[0].tolist() for mask in (graph.train_mask, graph.val_mask, graph.test_mask)] == [
        [0, 1],
        [2],
        [3],
    ]
    with pytest.raises(InputError, match="give different splits"):
        read("id,split\na,test\nb,train\nc,val\nd,train\n")


def test_a_folders_labels_yield_to_the_node_table_unless_named(read):
    Path("labels.csv").write_text("id,label\na,new\nb,newer\n")
    graph = read("id,Label\na,x\nb,y\n")
    assert labels(graph) == ["x", "y"] and any("labels is not read" in note for note in graph.notes)
    graph = load_graph(".", labels="labels.csv")
    assert labels(graph) == ["new", "newer"] and not graph.columns  # the old labels are no feature


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("id,label\na,x\nb,y\na,y\n", 'line 2, column "id": node "a" has another label on line 4'),
        ("id,label\na,x\nz,y\n", 'line 3, column "id": node "z" is not in'),
        ("label\nx\ny\nx\ny\n", "needs a column of node ids and one of labels"),
        ("id,by,verdict\na,Al,x\n", "Name the labels with label="),
    ],
)
def test_labels_that_cannot_be_joined_are_refused(read, text, problem):
    Path("labels.csv").write_text(text)
    with pytest.raises(InputError, match=problem):
        read(NODES)


def test_labels_as_frames():
    nodes = pd.DataFrame({"id": [5, 0, 1], "size": [1.5, 2.5, 3.5]})
    series = pd.Series({1: "y", 5: "x"})
    filtered = pd.DataFrame({"account": [9, 1, 5], "label": ["z", "y", "x"]}).iloc[1:]
    for given in series, series.to_frame("verdict"), filtered:
        assert labels(Graph.from_pandas(nodes, labels=given)) == ["x", None, "y"]


def test_an_accent_is_the_same_however_it_is_stored(read):
    assert read("id,label\na,caf\u00e9\nb,cafe\u0301\nc,tea\n").y.tolist() == [0, 0, 1]


def test_unlabelled_nodes_need_a_time_too(read):
    Path("labels.csv").write_text("id,label\na,x\nc,y\n")
    assert read("id,day\na,1\nb,2\nc,3\n", time="day").time[2] == 3
    with pytest.raises(InputError, match='line 3, column "day": the time is blank'):
        read("id,day\na,1\nb,\nc,3\n", time="day")
