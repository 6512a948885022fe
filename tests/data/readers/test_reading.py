"""What cells mean, and what the user is told when that is not clear."""

import gzip

import numpy as np
import pandas as pd
import pytest

from nodecwr.data.graph import Graph
from nodecwr.data.load import load_graph
from nodecwr.data.readers import table
from nodecwr.errors import InputError

NODES = "id,size,label\na,1.5,x\nb,2.5,y\nc,3.5,\n"
MANY = "".join(f"n{row},{row}.5,x\n" for row in range(300))


def column_of(*cells):
    return "id;v\n" + "".join(f"n{row};{cell}\n" for row, cell in enumerate(cells))


@pytest.mark.parametrize(
    ("cells", "options", "values"),
    [
        (["1", "", "NA", "?", "-2e3"], {}, [1, np.nan, np.nan, np.nan, -2000]),
        (["Yes", "no", ""], {}, [1, 0, np.nan]),
        (["1,250", "0,5"], {}, [1.25, 0.5]),
        (["1,250", "0.5"], {}, [1250, 0.5]),
        (["1.250", "0,5"], {}, [1250, 0.5]),
        (["1,250", "3"], {"decimal": ","}, [1.25, 3]),
        (["1,250", "3"], {"decimal": "."}, [1250, 3]),
        (["50%", "$1 200", "−3", "+4"], {}, [0.5, 1200, -3, 4]),
        (["1700000001", "1700000002"], {}, [1700000001, 1700000002]),
        (["1970-01-02", "1970-01-01T00:01:00Z"], {}, [86400, 60]),
        (["13/01/1970", "01/02/1970"], {}, [12 * 86400, 31 * 86400]),
        (["01/13/1970", "01/02/1970"], {}, [12 * 86400, 86400]),
    ],
)
def test_numbers_as_people_write_them(read, cells, options, values):
    np.testing.assert_array_equal(read(column_of(*cells), **options).columns["v"], values)


def test_a_late_leading_zero_is_not_a_number(read):
    graph = read(column_of(*["7"] * 500, "007"))
    assert list(graph.columns["v"][-2:]) == ["7", "007"]
    assert "leading zero" in graph.notes[0]


def test_a_late_missing_mark_in_a_column_of_fractions(read):
    sizes = read("id,size,label\n" + MANY + "z,n/a,y\n").columns["size"]
    np.testing.assert_array_equal(sizes[-2:], [299.5, np.nan])


def test_ids_and_labels_that_look_like_numbers_stay_text(read):
    graph = read("id,label\n1.10,2.50\n1.1,NA\n007,\n7,reject\n", "from,to\n007,1.1\n", unlabelled="")
    assert list(graph.node_ids) == ["1.10", "1.1", "007", "7"]
    assert (graph.class_names, graph.y.tolist()) == (("2.50", "NA", "reject"), [0, 1, -1, 2])
    assert graph.edge_index.tolist() == [[1, 2], [2, 1]]


def test_typed_frames_keep_whole_numbers_whole():
    nodes = pd.DataFrame({"id": [2**60 + 1, 5], "label": [1.0, np.nan], "code": pd.Categorical([3, 4])})
    graph = Graph.from_pandas(nodes, pd.DataFrame({"a": [str(2**60 + 1)], "b": [5.0]}), directed=True)
    assert (list(graph.node_ids), graph.class_names) == ([2**60 + 1, 5], ("1",))
    assert graph.edge_index.tolist() == [[0], [1]]
    assert list(graph.columns["code"]) == ["3", "4"]


def test_repeats_are_kept_loops_are_counted_and_direction_is_kept_on_request(read):
    edges = "weight,dst,src\n1,b,a\n2,b,a\n3,a,b\n4,c,c\n5,c,b\n"
    assert read(edges=edges, directed=True).edge_index.tolist() == [[0, 1, 1], [1, 0, 2]]
    graph = read(edges=edges)
    assert graph.edge_tables["edges"].columns["weight"].tolist() == [1, 2, 3, 5]
    assert "Self-loops, which add nothing: 1" in graph.notes


def test_edge_ends_are_found_among_other_columns(read):
    assert read(edges="when,payer,payee\nmay,a,c\n", directed=True).edge_index.tolist() == [[0], [2]]


def test_header_settles_an_edge_table_headed_0_and_1(read):
    nodes, edges = "id,label\n0,x\n1,y\n2,x\n", "0,1\n1,2\n"
    assert (read(nodes, edges).num_edges, read(nodes, edges, no_header=False).num_edges) == (4, 2)


def test_columns_by_position_and_a_first_row_without_a_label(read):
    graph = read("a,\nb,x\nc,y\n", no_header=True)
    assert (list(graph.node_ids), graph.y.tolist()) == (["a", "b", "c"], [-1, 0, 1])
    graph = read("x,1,9,a\ny,2,9,b\n", no_header=True, id="-1", label=0, drop=["2"], categorical="1")
    assert (list(graph.node_ids), graph.class_names, list(graph.columns["1"])) == (["a", "b"], ("x", "y"), ["1", "2"])
    assert list(graph.columns) == ["1"]


def test_a_first_column_of_measurements_is_not_taken_for_ids(read):
    graph = read("income,label\n5200,x\n3100,y\n4800,x\n")
    assert (list(graph.node_ids), list(graph.columns)) == ([0, 1, 2], ["income"])


def test_names_that_differ_only_in_case_are_two_columns(read):
    graph = read("id,US,us,x,y\na,1,2,3,4\n", drop="us")
    assert {name: column[0] for name, column in graph.columns.items()} == {"US": 1, "x": 3, "y": 4}


def test_respelled_labels_are_pointed_out_and_merged_on_request(read):
    nodes = "id,label\na,spam\nb,Spam\nc,spam\nd,ham\n"
    graph = read(nodes)
    assert graph.class_names == ("ham", "spam", "Spam") and "merge_labels=True" in graph.notes[0]
    graph = read(nodes, merge_labels=True)
    assert (graph.class_names, graph.y.tolist()) == (("ham", "spam"), [1, 1, 1, 0])


@pytest.mark.parametrize(
    "nodes",
    ["id,split\na,Train\nb,valid\nc,test\nd,\n", "id,train_mask,val_mask,test_mask\na,1,0,0\nb,0,1,0\nc,0,0,1\nd,,,\n"],
)
def test_a_split_in_the_table_becomes_masks(read, nodes):
    graph = read(nodes)
    assert (np.array([graph.train_mask, graph.val_mask, graph.test_mask]) == np.eye(3, 4)).all()
    assert not graph.columns


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"edges": "s,t\na,b\n\nb,q\nq,r\n"}, r'edges.csv, line 4, column "t": node "q" is not in nodes.csv \(2 such'),
        ({"edges": "a,q\na,b\n"}, 'line 1, column "1": node "q"'),
        ({"edges": "s,t\na,\n"}, 'line 2, column "t": the node is blank'),
        ({"edges": "s,t\na,\na,b\n"}, 'line 2, column "t": the node is blank'),
        ({"edges": "s\na\n"}, "edges need two"),
        ({"nodes": "id,new_id\n70,0\n80,1\n", "edges": "s,t\n0,1\n"}, "pass id='new_id'"),
        ({"nodes": "id\n007\n8\n", "edges": "s,t\n7,8\n"}, 'There is a node "007"'),
        ({"nodes": NODES + '"d\ne",1,x\n\nb,1,x\n'}, 'line 8, column "id": duplicate id "b", first seen on line 3'),
        ({"nodes": NODES + ",1,x\n"}, 'line 5, column "id": the id is blank'),
        ({"nodes": NODES + "d,-inf,x\n"}, 'line 5, column "size": the value is infinite'),
        ({"nodes": NODES + "d,1e999,x\n"}, 'line 5, column "size": the value is infinite'),
        ({"nodes": NODES + MANY + "d,12 kg,x\n"}, 'line 305, column "size": "12 kg" is not a number.*categorical='),
        ({"nodes": NODES + "d,1,x,extra\n"}, "line 5: other rows have 3 cells, but this has 4"),
        ({"nodes": NODES + MANY + "d,1\n"}, "line 305: other rows have 3 cells, but this has 2"),
        ({"nodes": "size,label\n" + MANY}, "line 1: other rows have 3 cells, but this has 2"),
        ({"nodes": NODES + 'd,1,"x\n' + MANY}, "line 5: a quote"),
        ({"nodes": NODES + 'd,1,"x\ne,1,y\nf,1,"y"\n'}, "line 5: a quote"),
        ({"nodes": column_of("1,250", "2,500")}, 'line 2, column "v": "1,250".*decimal='),
        ({"nodes": column_of("0.5", "0,5", "0.25")}, "decimal="),
        ({"nodes": column_of("0.5", "1.5"), "decimal": ","}, '"0.5" has no ","'),
        ({"nodes": column_of("01/02/2024", "03/04/2024")}, "day or the month"),
        ({"nodes": column_of("2024-01-31", "2024-02-31")}, 'line 3, column "v": "2024-02-31" is not a date'),
        ({"nodes": MANY}, "Pass no_header=True"),
        ({"nodes": "id,a,a\nx,1,2\n"}, 'both named "a"'),
        ({"nodes": "the id,label\n" + MANY}, "line 1: other rows have 3 cells, but this has 2"),
        ({"edges": "a\na,b\nb,c\n"}, "line 1: other rows have 2 cells, but this has 1"),
        ({"nodes": "id,class,target\nx,1,2\n"}, "Name it with label="),
        ({"nodes": "id,label\n"}, "has no rows"),
        ({"nodes": "\n"}, "is empty"),
        ({"nodes": "id\né\n".encode("cp1252")}, "encoding="),
        ({"nodes": (NODES + MANY * 100).encode() + b"\xe9,1,x\n"}, "encoding="),
        ({"nodes": NODES.encode("utf-16-le")}, "encoding="),
        ({"nodes": "id\n" + "x" * 2**22}, "line 2: a line may hold at most"),
        ({"encoding": "nope"}, "no such text encoding"),
        ({"label": "lable"}, 'nodes.csv, label=: Unknown column "lable". Did you mean "label"'),
        ({"id": "3"}, "positions run from 0 to 2"),
        ({"id": "label"}, "cannot be both"),
        ({"features": '{"a": [1], "q": [2]}'}, 'node "q" is not in'),
        ({"features": '{"a": [1], "a": [2]}'}, 'duplicate id "a"'),
        ({"features": '{"a": [0.5]}'}, "Measurements belong"),
        ({"features": '{"a": [1],\n}'}, "not JSON"),
        ({"features": "[[1]]"}, "must map each node"),
        ({"features": "id,f,v\na,1,2\na,1,3\n"}, 'line 3, column "f": this node already has a value'),
        ({"features": "id,f,v\na,0.5,2\nb,0.7,3\n"}, "measurements"),
        ({"features": "id,p,q,r\na,1,2,3\n"}, "belongs in the node table"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_named(read, given, message):
    with pytest.raises(InputError, match=message):
        read(**given)


@pytest.mark.parametrize("name", ["nodes.parquet", "nodes.csv.gz"])
def test_a_cut_off_file_is_refused(tmp_path, name):
    (tmp_path / name).write_bytes(gzip.compress((NODES + MANY).encode())[:-40])
    with pytest.raises(InputError, match="cannot be read"):
        load_graph(tmp_path)


def test_the_size_limit_counts_unpacked_bytes(tmp_path, monkeypatch):
    monkeypatch.setattr(table, "MAX_BYTES", 2**16)
    (tmp_path / "nodes.csv.gz").write_bytes(gzip.compress((NODES + "a,1,x\n" * 10**5).encode()))
    with pytest.raises(InputError, match="the limit for one table"):
        load_graph(tmp_path)


def test_a_column_of_records_is_refused_unless_dropped():
    nodes = pd.DataFrame({"id": [1, 2], "v": [{"a": 0.5}, {"a": 1.5}]})
    with pytest.raises(InputError, match="drop="):
        Graph.from_pandas(nodes)
    assert not Graph.from_pandas(nodes, drop="v").columns
