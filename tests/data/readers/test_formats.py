"""Each format gives the graph that the same tables give as CSV."""

import gzip
import subprocess
import sys
import uuid
import zipfile
from datetime import datetime
from pathlib import Path

import networkx as nx
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nodecwr import Graph, load_graph
from nodecwr.data.readers import columnar, table, workbook
from nodecwr.data.readers import graphml as graphml_reader
from nodecwr.errors import InputError

NODES = pd.DataFrame(
    {
        "id": ["007", "7", "b", "c", "d", "e"],
        "size": [1.25, 2.5, None, 4.0, -5.125, 6.0],
        "town": ["Köln", "Lima", "Lima", "Köln", None, "Lima"],
        "label": ["x", "y", None, "x", "y", "y"],
    }
)
EDGES = pd.DataFrame({"source": ["007", "7", "b", "e"], "target": ["b", "c", "d", "007"]})


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def facts(graph):
    ids = list(map(str, graph.node_ids))
    labels = [graph.class_names[label] if label >= 0 else None for label in graph.y]
    columns = {name: list(map(str, graph.column(name))) for name in graph.schema.columns}
    return ids, labels, columns, graph.edge_index.tolist()


def as_csv(nodes=NODES, edges=EDGES, **options):
    nodes.to_csv("plain.csv", index=False)
    edges.to_csv("plain_edges.csv", index=False)
    return facts(load_graph("plain.csv", edges="plain_edges.csv", **options))


def book(name="book.xlsx", merged=(), **sheets):
    written = openpyxl.Workbook()
    written.remove(written.active)
    for title, rows in sheets.items():
        sheet = written.create_sheet(title)
        if isinstance(rows, pd.DataFrame):
            rows = [list(rows.columns), *rows.astype(object).where(rows.notna(), None).to_numpy().tolist()]
        for row in rows:
            sheet.append(row)
    for cells in merged:
        written.worksheets[0].merge_cells(cells)
    written.save(name)
    return name


def parts(frame, folder):
    Path(folder).mkdir(parents=True)
    Path(folder, "_SUCCESS").touch()
    Path(folder, ".part-0.parquet.crc").write_text("crc")
    for part, rows in enumerate([frame[:0], frame[:3], frame[3:]]):
        rows.to_parquet(f"{folder}/part-{part}.snappy.parquet", index=False)
    return folder


def network(kind=nx.DiGraph):
    graph = kind()
    graph.add_nodes_from((row.pop("id"), row.dropna().to_dict()) for _, row in NODES.iterrows())
    graph.add_edges_from(EDGES.to_numpy())
    return graph


def test_a_workbook_holds_all_tables_or_one():
    graph = load_graph(book(Notes=[["About"]], Edges=EDGES, NODES=NODES))
    assert facts(graph) == as_csv() and "Sheets that are not read: Notes" in graph.notes
    assert (
        facts(load_graph(book("a.XLSX", Sheet1=NODES), edges=book("b.xlsx", Notes=[["About"]], Calls=EDGES, Sheet3=[])))
        == as_csv()
    )
    apart = book(nodes=NODES.drop(columns="label"), edges=EDGES, labels=NODES[["id", "label"]][::-1])
    assert facts(load_graph(apart)) == as_csv()
    with pytest.raises(InputError, match=r'sheets people, calls\. Rename the one to read "nodes"'):
        load_graph(book(people=NODES, calls=EDGES))


def test_a_sheet_as_people_lay_it_out():
    rows = [
        [None, "Customers in May"],
        [],
        [None, "id", "label", "since", "share", "rate"],
        [None, 1, "x", datetime(2024, 2, 1), 1.234, 0.5],
        [],
        [None, "2 ", None, datetime(2024, 2, 1, 6), "#N/A", "0.25"],
        [None, 3, "y", None, 2, 1],
    ]
    graph = load_graph(book(nodes=rows, edges=[[1, 2], [2, "3"]], merged=["B1:H1"]))
    assert list(graph.node_ids) == ["1", "2", "3"] and graph.num_edges == 4
    np.testing.assert_array_equal(graph.columns["since"], [1706745600, 1706767200, np.nan])
    np.testing.assert_allclose(graph.columns["share"], [1.234, np.nan, 2])
    np.testing.assert_allclose(graph.columns["rate"], [0.5, 0.25, 1])
    rows[5][4] = "1,5"
    np.testing.assert_allclose(load_graph(book(nodes=rows), decimal=",", drop="rate").columns["share"], [1.234, 1.5, 2])
    rows[5][4] = "#DIV/0!"
    with pytest.raises(InputError, match='sheet "nodes", row 6, column "share": "#DIV/0!" is not a number'):
        load_graph(book(nodes=rows))


def test_a_merged_label_covers_its_rows():
    graph = load_graph(book(nodes=[["id", "label"], ["a", "x"], ["b", None], ["c", "y"]], merged=["B2:B3"]))
    assert graph.y.tolist() == [0, 0, 1]


def test_parquet_parts_are_one_table():
    assert facts(load_graph(parts(NODES, "people"), edges=parts(EDGES, "calls"))) == as_csv()
    parts(NODES.drop(columns="label"), "all/nodes.parquet")
    parts(EDGES, "all/edges")
    parts(NODES[["id", "label"]], "all/labels.parquet")
    assert facts(load_graph("all")) == as_csv()


def test_a_partition_is_a_column():
    nodes = NODES.dropna(subset="label").sort_values("label")
    nodes.to_parquet("people", partition_cols=["label"], index=False)
    assert facts(load_graph("people"))[:3] == as_csv(nodes, EDGES[:0])[:3]


def test_parts_may_differ_in_type_but_not_in_columns():
    Path("people").mkdir()
    pd.DataFrame({"id": ["a"], "size": [1], "town": [None]}).to_parquet("people/0.parquet")
    pd.DataFrame({"id": ["b"], "size": [2.5], "town": ["Lima"]}).to_parquet("people/1.parquet")
    assert load_graph("people").columns["size"].tolist() == [1, 2.5]
    pd.DataFrame({"id": ["c"], "size": [2.5], "town": ["Lima"], "label": ["x"]}).to_parquet("people/2.parquet")
    with pytest.raises(InputError, match='not parts of one table: only one has the column "label"'):
        load_graph("people")
    Path("people/_delta_log").mkdir()
    with pytest.raises(InputError, match="Delta table"):
        load_graph("people")


@pytest.mark.parametrize("stored", [pa.uuid(), pa.binary(16), pa.binary()], ids=str)
def test_uuids_match_their_text_in_every_table(stored):
    ids = [uuid.uuid5(uuid.NAMESPACE_OID, str(number)) for number in range(3)]
    pq.write_table(pa.table({"id": pa.array([one.bytes for one in ids], stored), "size": [1, 2, 3]}), "nodes.parquet")
    edges, labels = pd.DataFrame({"source": ids[:2], "target": ids[1:]}), pd.DataFrame({"id": ids[1:], "y": ["x", "z"]})
    edges.to_csv("edges.csv", index=False)
    labels.to_csv("labels.csv", index=False)
    framed = Graph.from_pandas(pd.DataFrame({"id": ids, "size": [1, 2, 3]}), edges, labels=labels)
    assert facts(load_graph(".")) == facts(framed)
    assert facts(framed)[:2] == (list(map(str, ids)), [None, "x", "z"]) and framed.num_edges == 4


@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph, nx.MultiGraph, nx.MultiDiGraph])
def test_networkx_and_graphml(kind):
    nx.write_graphml(network(kind), "graph.graphml")
    nx.write_graphml(network(kind), "graph.graphml.gz")
    for graph in Graph.from_networkx(network(kind)), load_graph("graph.graphml"), load_graph("graph.graphml.gz"):
        assert facts(graph) == as_csv()


@settings(max_examples=20, derandomize=True, deadline=None, database=None)
@given(st.sampled_from([nx.MultiGraph, nx.MultiDiGraph]), st.lists(st.tuples(*[st.integers(0, 5)] * 2), min_size=1))
def test_directed_edges_are_those_of_networkx(kind, edges):
    graph = kind(edges)
    expected = nx.to_numpy_array(graph) > 0
    np.fill_diagonal(expected, False)
    read = Graph.from_networkx(graph, directed=True)
    assert sorted(read.edge_index.T.tolist()) == np.argwhere(expected).tolist()


def test_edge_attributes_are_columns_whichever_node_came_first():
    edges = [("a", "b", {"amount": 2}), ("a", "b", {"amount": 5}), ("c", "a", {})]
    for kind, ends, amounts in [
        (nx.MultiDiGraph, [[0, 0, 2], [1, 1, 0]], [2, 5, np.nan]),
        (nx.MultiGraph, [[0, 0, 0, 1, 1, 2], [1, 1, 2, 0, 0, 0]], [2, 5, np.nan] * 2),
    ]:
        (read,) = Graph.from_networkx(kind(edges)).edge_tables.values()
        assert read.ends.tolist() == ends
        np.testing.assert_array_equal(read.columns["amount"], amounts)


def test_any_node_and_any_attribute_name():
    graph = nx.DiGraph()
    graph.add_node((0, 1), id=5, node_id=7, club="a")
    graph.add_node(2**70, id=5, node_id=8, club="b")
    graph.add_edge((0, 1), 2**70, source="survey", target=0.5)
    read = Graph.from_networkx(graph, label="club")
    assert list(read.node_ids) == ["(0, 1)", str(2**70)] and read.y.tolist() == [0, 1] and read.num_edges == 2
    assert read.columns["node_id attribute"].tolist() == [7, 8]
    renamed = Graph.from_networkx(graph, id="node_id attribute", directed=True)
    assert list(renamed.node_ids) == [7, 8] and renamed.edge_index.tolist() == [[0], [1]]


def graphml(body, keys=""):
    Path("graph.graphml").write_text(f'<graphml>{keys}<graph edgedefault="directed">{body}</graph></graphml>')
    return "graph.graphml"


def test_graphml_defaults_fill_absent_values():
    key = '<key id="k" for="node" attr.name="size" attr.type="double"><default>2.5</default></key>'
    graph = load_graph(graphml('<node id="a"/><node id="b"><data key="k">1</data></node>', key))
    assert graph.columns["size"].tolist() == [2.5, 1]


@pytest.mark.parametrize(
    ("body", "problem"),
    [
        ('<node id="a"/><node id="a"/>', 'duplicate node id "a"'),
        ('<node id="a"/><edge source="a" target="z"/>', 'names the node "z"'),
        ('<node id="a"/></graph><graph><node id="b"/>', "2 graphs"),
        ('<node id="a"><graph><node id="b"/></graph></node>', 'node "a" holds a graph'),
        ('<node id="a"><data key="k">maybe</data></node>', "maybe"),
        ("<node/>", "has no id"),
        ('<node id="a">', "mismatched tag: line 1"),
    ],
)
def test_bad_graphml_is_refused(body, problem):
    with pytest.raises(InputError, match=problem):
        load_graph(graphml(body, '<key id="k" for="node" attr.name="ok" attr.type="boolean"/>'))


def test_limits_count_what_a_file_unpacks_to(monkeypatch):
    monkeypatch.setattr(graphml_reader, "MAX_GRAPHML", 10_000)
    Path("big.graphml.gz").write_bytes(gzip.compress(b" " * 10_001))
    Path("laughs.graphml").write_text('<!DOCTYPE graphml [<!ENTITY a "ha">]><graphml>&a;</graphml>')
    monkeypatch.setattr(workbook, "MAX_UNPACKED", 100_000)
    with zipfile.ZipFile(book("big.xlsx", nodes=NODES), "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/more.xml", " " * 100_000)
    monkeypatch.setattr(workbook, "MAX_CELLS", 20)
    monkeypatch.setattr(table, "MAX_BYTES", 100_000)
    pd.DataFrame({"note": ["x" * 1_000] * 200}).to_parquet("big.parquet")
    monkeypatch.setattr(columnar, "MAX_PARTS", 2)
    for data, problem in {
        "big.graphml.gz": "the limit",
        "laughs.graphml": "entities",
        "big.xlsx": "limit for a workbook",
        book(nodes=NODES): "spans 28 cells",
        "big.parquet": "limit for one table",
        parts(NODES, "people"): "3 Parquet parts",
    }.items():
        with pytest.raises(InputError, match=problem):
            load_graph(data)


@pytest.mark.parametrize(
    "edges",
    [
        "% sym positive\n% 2 3 3\n1 2 1 1500000000\n2 3 1 1500000000\n",
        "% sym unweighted\n% 2 3 3\n1 2 7\n2 3 7\n",
        "# 2 edges\n# 3 nodes\n1 2 0.5\n2 3 0.5\n",
        "1     2\n2     3\n",
        "  source  target\r\n       1       2 \r\n\r\n       2       3\r\n",
        "source kind target\n1  2\n2 x 3\n",
    ],
)
def test_comments_and_padding(read, edges):
    assert read("id,label\n1,x\n2,y\n3,\n", edges).edge_index.T.tolist() == [[0, 1], [1, 0], [1, 2], [2, 1]]


def test_padded_cells_may_be_quoted_but_not_missing(read):
    nodes = 'id  town        label\na   "New York"  x\nb   Lima        y\n'
    assert list(read(nodes).columns["town"]) == ["new york", "lima"]
    with pytest.raises(InputError, match="line 4: other rows have 3 cells"):
        read(nodes + "c               y\nd   Lima        y\n")


def test_rounded_ids_are_refused_wherever_they_stand(read):
    ids = [1200465281612489146, 1200465281612489147]
    whole = pd.DataFrame({"id": ids, "label": ["x", "y"]})
    for attempt in [
        lambda: read("id,label\n1.20047E+18,x\n1.20047E+18,y\n"),
        lambda: read(whole, "source,target\n1.20047E+18,1.20047E+18\n"),
        lambda: Graph.from_pandas(whole, pd.DataFrame({"source": ids, "target": [ids[0], np.nan]})),
        lambda: load_graph(book(nodes=[["id", "label"], [4000123412341234, "x"], [1, "y"]])),
    ]:
        with pytest.raises(InputError, match="a spreadsheet, or a column of floats, has rounded"):
            attempt()
    with pytest.raises(InputError, match=r"is not in .* as if a spreadsheet rounded it"):
        read(whole, "source,target\n1200465281612480000,1200465281612480000\n")
    assert read(whole, f"a,bytes,b\n{ids[0]},1.5E+12,{ids[1]}\n").num_edges == 2


def test_reading_leaves_the_limit_of_csv_alone():
    Path("nodes.csv").write_text(f"id,note\na,{'x' * 200_000}\nb,y\n")
    script = "import csv; n = csv.field_size_limit(); import nodecwr; nodecwr.load_graph('nodes.csv')"
    subprocess.run([sys.executable, "-c", f"{script}; assert csv.field_size_limit() == n"], check=True)


def test_a_time_in_utc(read):
    assert read("id,seen\na,1970-01-02 00:00:05 UTC\nb,\n").columns["seen"][0] == 86405
