"""A format's own rules hold, but a stored model reads its tables as its fit did."""

import inspect
import json
from dataclasses import fields, replace
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from nodecwr import Graph, InputError, load_graph
from nodecwr.data.readers.options import TableOptions
from nodecwr.data.schema import NO_TABLES, ColumnType, ReadingRules

NODES = pd.DataFrame({"id": ["a", "b", "c"], "size": [2.5, 1.5, 3.5], "label": ["x", "y", "x"]})
EDGES = pd.DataFrame({"source": ["a", "b"], "target": ["b", "c"]})


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def facts(graph):
    columns = {name: list(column) for name, column in graph.columns.items()}
    return list(graph.node_ids), columns, graph.class_names, graph.y.tolist(), graph.edge_index.tolist()


class Stream:
    """A frame that has nothing but Arrow's stream interface, with text stored as Polars stores it."""

    def __init__(self, frame):
        columns = {name: pa.array(frame[name].tolist()) for name in frame}
        views = {name: cells.cast(pa.string_view()) for name, cells in columns.items() if cells.type == pa.string()}
        self._table = pa.table(columns | views)

    def __arrow_c_stream__(self, requested_schema=None):
        return self._table.__arrow_c_stream__(requested_schema)


@pytest.mark.parametrize("convert", [pa.table, Stream])
def test_any_frame_with_arrows_stream_interface_is_read(convert):
    frames = {
        "nodes": NODES.drop(columns="label").assign(town=["Lima", "Oslo", "Lima"]),
        "labels": NODES[["id", "label"]],
        "features": pd.DataFrame({"node": ["a", "c"], "feature": ["f", "g"]}),
        "link_table": pd.DataFrame({"node": ["a", "c"], "key": ["k", "k"]}),
    }
    converted = {role: convert(frame) for role, frame in frames.items()}
    graph = Graph.from_pandas(**converted, edges={"calls": convert(EDGES), "mails": convert(EDGES)})
    assert facts(graph) == facts(Graph.from_pandas(**frames, edges=EDGES))
    assert graph.x.toarray().tolist() == [[1, 0], [0, 0], [0, 1]] and graph.keys["key"].sizes.tolist() == [2]


@pytest.mark.parametrize("not_a_frame", [NODES["size"], "nodes.csv", {"id": ["a"]}])
def test_what_is_no_frame_is_named(not_a_frame):
    with pytest.raises(InputError, match=f"not {type(not_a_frame).__name__}"):
        Graph.from_pandas(not_a_frame)


def test_feather_is_read():
    NODES.to_feather("nodes.feather")
    EDGES.to_feather("edges.arrow")
    assert facts(load_graph(".")) == facts(Graph.from_pandas(NODES, EDGES))


@pytest.mark.parametrize(
    ("write", "cause"), [("to_feather", "Feather"), ("to_parquet", "Parq"), ("to_pickle", "pickle")]
)
def test_a_binary_file_is_not_blamed_on_its_encoding(write, cause):
    getattr(NODES, write)("nodes.dat")
    with pytest.raises(InputError, match=f"not text, but .*{cause}"):
        load_graph("nodes.dat")


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(1001, 1004, name="id"),
        pd.RangeIndex(10, 40, 10),
        pd.Index([7, 3, 5]),
        pd.Index(["p", "q", "r"], name="account"),
    ],
)
def test_a_pandas_index_in_a_file_holds_the_ids(index):
    nodes = NODES.drop(columns="id").set_axis(index)
    nodes.to_parquet("nodes.parquet")
    edges = pd.DataFrame({"source": index[:1], "target": index[2:]})
    edges.to_csv("links.csv", index=False)
    assert facts(load_graph("nodes.parquet")) == facts(Graph.from_pandas(nodes))
    assert facts(load_graph("nodes.parquet", edges="links.csv")) == facts(Graph.from_pandas(pa.table(nodes), edges))
    assert list(load_graph("nodes.parquet").node_ids) == list(index)


@pytest.mark.parametrize("rows", [[0, 2], [1, 2], [2, 0, 1]])
def test_the_index_of_a_filtered_frame_yields_to_a_first_column_of_ids(rows):
    nodes = NODES.rename(columns={"id": "account"}).iloc[rows]
    nodes.to_parquet("nodes.parquet")
    graph = load_graph("nodes.parquet")
    assert list(graph.node_ids) == list(nodes["account"])


@pytest.mark.parametrize("keeps_key_in_file", [False, True])
def test_partition_values_are_text(keeps_key_in_file):
    nodes = NODES.assign(label=["01", "02", "01"])
    for row, postcode in enumerate(["00501", "10001", "10001"]):
        folder = Path(f"people/label={nodes['label'][row]}/zip={postcode}")
        folder.mkdir(parents=True)
        part = nodes if keeps_key_in_file else nodes.drop(columns="label")
        part[row : row + 1].to_parquet(folder / "0.parquet", index=False)
    graph = load_graph("people")
    assert graph.class_names == ("01", "02") and sorted(graph.columns["zip"]) == ["00501", "10001", "10001"]


def write_spark_timestamps():
    until = pa.array([datetime(9999, 12, 31), datetime(1970, 1, 2)], pa.timestamp("us"))
    table = pa.table({"until": until})
    pq.write_table(table, "nodes.parquet", use_deprecated_int96_timestamps=True, store_schema=False)


def test_sparks_timestamps_do_not_wrap_round():
    write_spark_timestamps()
    assert load_graph("nodes.parquet").columns["until"].tolist() == [253402214400, 86400]


def test_sparks_vectors_get_advice_that_works():
    vectors = [{"type": 1, "size": None, "indices": None, "values": [0.5, 1.5]}] * 3
    with pytest.raises(InputError, match=r"Save each as a list, with .*vector_to_array"):
        Graph.from_pandas(NODES.assign(features=vectors))
    assert Graph.from_pandas(NODES.assign(features=[[0.5, 1.5]] * 3)).vectors["features"].shape == (3, 2)


def test_a_list_of_keys_joins_nodes():
    table = pa.table({"id": list("abcd"), "mail": pa.chunked_array([[["p", "q"], None], [[], ["q", "NA"]]])})
    keys = Graph.from_pandas(table, link="mail").keys["mail"]
    assert list(keys.names) == ["p", "q"] and keys.members.toarray().tolist() == [[1, 1], [0, 0], [0, 0], [0, 1]]


def write_book(hidden=(), **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        sheet.sheet_state = "hidden" if title in hidden else "visible"
        for row in rows:
            sheet.append(row)
    book.save("book.xlsx")
    return "book.xlsx"


def test_a_hidden_sheet_is_not_read():
    graph = load_graph(write_book(Accounts=[["id", "size"], ["new", 1]], Nodes=[["id"], ["old"]], hidden=["Nodes"]))
    assert list(graph.node_ids) == ["new"] and [note.fields for note in graph.notes] == [{"sheet": "Nodes"}]
    as_before = load_graph("book.xlsx", expected=stored_schema())
    assert list(as_before.node_ids) == ["old"] and "though it is hidden" in as_before.notes[-1]


def test_a_row_of_group_names_stands_above_the_header():
    vertices = [[None, "Visual", None, "Other"], ["Vertex", "Color", "Shape", "label"], ["a"], ["b", None, None, "x"]]
    edges = [[None, None, "Visual"], ["Vertex 1", "Vertex 2", "Color"], ["b", "a"]]
    graph = load_graph(write_book(Edges=edges, Vertices=vertices), directed=True)
    assert (list(graph.node_ids), graph.y.tolist(), graph.edge_index.tolist()) == (["a", "b"], [-1, 0], [[1], [0]])


def test_a_sheets_durations_are_seconds():
    rows = [["id", "wait"], ["a", timedelta(hours=2)], ["b", timedelta(days=2, seconds=1)]]
    assert load_graph(write_book(nodes=rows)).columns["wait"].tolist() == [7200, 172801]


@pytest.mark.parametrize("header", ["~id,~from,~to,hops", "id,:START_ID,:END_ID,hops", "_key,_from,_to,hops"])
def test_graph_databases_name_their_ends(read, header):
    graph = read("~id,size\n0,5\n1,6\n2,7\n", f"{header}\n0,2,1,0\n1,0,1,2\n", directed=True)
    assert graph.edge_index.tolist() == [[0, 2], [1, 1]]


@pytest.mark.parametrize("last_row", ["Total,,30", ",Grand total:,30", ",,30"])
def test_a_total_below_the_edges_is_named(read, last_row):
    with pytest.raises(InputError, match=r"line 4.*looks like a total.*Remove it\.$"):
        read(edges=f"source,target,amount\na,b,10\nb,c,20\n{last_row}\n")


def write_graphml(keys, *nodes, edges=""):
    body = "".join(f'<node id="n{row}">{data}</node>' for row, data in enumerate(nodes))
    text = f'<graphml xmlns:y="http://www.yworks.com/xml/graphml">{keys}<graph>{body}{edges}</graph></graphml>'
    Path("graph.graphml").write_text(text)
    return "graph.graphml"


LABEL_KEY = '<key id="l" for="node" attr.name="label" attr.type="string"/>'


@pytest.mark.parametrize("domain", ["", 'for="all"'])
def test_a_graphml_key_for_all_elements_has_its_default(domain):
    key = f'<key id="l" {domain} attr.name="label" attr.type="string"><default>ok</default></key>'
    assert load_graph(write_graphml(key, '<data key="l">fraud</data>', "")).class_names == ("fraud", "ok")


def test_graphml_booleans():
    key = '<key id="new" for="node" attr.type="boolean"><default> false </default></key>'
    cells = [f'<data key="new">{text}</data>' for text in ("\n true\n", "1", "FALSE", " ")]
    np.testing.assert_array_equal(load_graph(write_graphml(key, *cells, "")).columns["new"], [1, 1, 0, np.nan, 0])


def test_neo4js_lists_and_undeclared_keys():
    key = '<key id="e" for="node" attr.name="emb" attr.type="double" attr.list="double"/>'
    graph = load_graph(write_graphml(key, '<data key="labels">:Account</data><data key="e">[0.5,-2]</data>'))
    assert graph.vectors["emb"].tolist() == [[0.5, -2]] and list(graph.columns["labels"]) == [":account"]


def write_yed():
    drawing = '<y:ShapeNode><y:Geometry x="1.0" y="2.0"/><y:NodeLabel>Item</y:NodeLabel></y:ShapeNode>'
    keys = LABEL_KEY + '<key id="g" for="node" yfiles.type="nodegraphics"/>'
    return write_graphml(keys, f'<data key="l">a</data><data key="g">{drawing}</data>')


def test_a_drawing_is_no_data():
    graph = load_graph(write_yed())
    assert graph.class_names == ("a",) and not graph.columns


def test_an_attribute_may_name_the_nodes_as_the_refusal_advises():
    key = '<key id="v" for="node" attr.name="name" attr.type="string"/>'
    names = [f'<data key="v">{name}</data>' for name in ("n1", "n0", "u")]
    data = write_graphml(key, *names, edges='<edge source="n0" target="n2"/>')
    Path("labels.csv").write_text("name,label\nu,x\nn0,y\n")
    with pytest.raises(InputError, match="pass id='name'"):
        load_graph(data, labels="labels.csv")
    graph = load_graph(data, labels="labels.csv", id="name")
    for read in graph, load_graph(data, labels="labels.csv", expected=graph.schema):
        assert facts(read) == (["n1", "n0", "u"], {}, ("x", "y"), [-1, 1, 0], [[0, 2], [2, 0]])
        assert not read.ids_are_positions


def stored_schema(**columns):
    return replace(NO_TABLES, columns=columns, rules=ReadingRules())


def test_a_model_that_states_no_rules_reads_as_its_fit_did():
    number = ColumnType("number", "plain")
    waits = pd.DataFrame({"wait": pd.to_timedelta([1, 2], "s").as_unit("ms"), "day": ["05-Mar-24", "9999-12-31"]})
    waits.set_axis(pd.RangeIndex(5, 7, name="id")).to_parquet("waits.parquet")
    graph = load_graph("waits.parquet", expected=stored_schema(wait=number, day=ColumnType("category")))
    assert facts(graph)[:2] == ([0, 1], {"wait": [1000, 2000], "day": ["05-mar-24", "9999-12-31"]})
    assert load_graph(write_yed(), expected=stored_schema(y=number)).columns["y"].tolist() == [2]
    write_spark_timestamps()
    assert (
        load_graph("nodes.parquet", expected=stored_schema(until=ColumnType("number", "date"))).columns["until"][0] < 0
    )


@pytest.mark.parametrize(
    ("read", "data"), [(load_graph, "demo"), (Graph.from_pandas, NODES), (Graph.from_networkx, None)]
)
def test_each_table_option_is_a_documented_keyword(read, data):
    parameters = inspect.signature(read).parameters
    assert {option.name for option in fields(TableOptions)} - {"table"} < parameters.keys()
    assert ("table" if read is load_graph else "tables") in parameters
    assert all(f"{name}: " in read.__doc__ for name in parameters)
    for misspelt, meant in {"lable": "label", "lables": "labels", "edge": "edges", "expect": "expected"}.items():
        with pytest.raises(InputError, match=f'Did you mean "{meant}"'):
            read(data, **{misspelt: "x"})


def test_files_replace_the_demos_tables():
    Path("few.json").write_text(json.dumps({"a0001": [3]}))
    Path("links.csv").write_text("source,target\na0001,a0002\n")
    graph = load_graph("demo", edges="links.csv", features="few.json")
    assert graph.edge_index.tolist() == [[1, 2], [2, 1]] and graph.feature_names == ["3"]


@pytest.mark.parametrize(
    ("nodes", "keywords", "flags"),
    [
        ("1,2\n3,4\n", "no_header=True if it is data, or no_header=False", "--no-header if it is data, or --header"),
        ("label\nx\ny\n?\nNA\n", "unlabelled=['?', 'NA'] for", "--unlabelled '?' --unlabelled NA for"),
    ],
)
def test_advice_is_worded_for_python_and_for_the_shell(read, nodes, keywords, flags):
    with pytest.raises(InputError) as refusal:
        read(nodes)
    assert keywords in str(refusal.value) and flags in refusal.value.finding.with_flags()
