"""A reader decides for itself only where no other reading is possible. Otherwise it names the way out."""

import json
import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nodecwr.data.graph import Graph
from nodecwr.data.load import load_graph
from nodecwr.errors import InputError

RNG = np.random.default_rng(0)
COUNT = 60
Y = np.arange(COUNT) % 3
NODES = pd.DataFrame(
    {
        "id": range(COUNT),
        "depth": RNG.normal(5, 1, COUNT).round(2),
        "reeds": RNG.integers(50, size=COUNT),
        "label": np.array(["heron", "otter", "vole"])[Y],
    }
)
NAMED = NODES.assign(id=[f"p{row}" for row in range(COUNT)])
A, B = RNG.integers(COUNT, size=(2, 200))
FEW, MANY = RNG.integers(1, 4, 200), RNG.integers(COUNT, size=200)
PAIRS = {(a, b) for a, b in zip(A, B, strict=True) if a != b}
MATRIX = pd.DataFrame(RNG.random((COUNT, COUNT)) < 0.1).astype(int)
NEAREST = RNG.integers(COUNT, size=(COUNT, 3))


def pairs(graph):
    return set(map(tuple, graph.edge_index.T))


def bare(*columns, sep=","):
    return pd.DataFrame(dict(enumerate(columns))).to_csv(index=False, header=False, sep=sep)


@pytest.mark.parametrize(
    "edges",
    [
        pd.DataFrame({"weight": FEW, "node_1": A, "node_2": B}),
        pd.DataFrame({"Edge Weight": MANY, "u": A, "v": B}),
        pd.DataFrame({"head": A, "relation": FEW, "tail": B}),
        pd.DataFrame({"payer": A, "payee": B, "amount": MANY, "channel": FEW}),
        pd.DataFrame({"id": range(200), "a": A, "b": B}),
        pd.DataFrame({"memo": "x", "a": A, "b": B, "share": MANY + 0.5}),
        bare(A, B, FEW, 1_700_000_000 + MANY, sep=" "),
        bare(range(200), A, B),
    ],
    ids=lambda edges: str(edges)[:30],
)
def test_the_only_two_columns_that_can_be_the_ends_are_found(read, edges):
    assert pairs(read(NODES, edges, directed=True)) == PAIRS


@pytest.mark.parametrize(
    ("edges", "ends"),
    [
        (pd.DataFrame({"calls": FEW, "a": A, "b": B}), "a,b"),
        (pd.DataFrame({"b": B, "approver": MANY, "a": A}), ("A", "B")),
        (bare(FEW, A, B), "1, -1"),
        (bare(A, FEW, B), [0, 2]),
    ],
    ids=lambda value: str(value)[:20],
)
def test_ends_that_could_be_other_columns_must_be_named(read, edges, ends):
    with pytest.raises(InputError, match="ends="):
        read(NODES, edges)
    assert pairs(read(NODES, edges, ends=ends, directed=True)) == PAIRS


def test_the_sorted_sources_of_a_long_table_are_not_taken_for_row_numbers():
    source = np.arange(15_000).repeat(2)
    edges = pd.DataFrame({"id": source, "b": (source + np.resize([1, 7], len(source))) % 15_000, "calls": 1})
    for first in "id", "a":
        graph = Graph.from_pandas(
            pd.DataFrame({"id": range(15_000)}), edges.rename(columns={"id": first}), directed=True
        )
        assert pairs(graph) == set(zip(source, edges["b"], strict=True))


@given(st.permutations(["a", "b", "calls", "memo"]))
def test_no_order_of_columns_is_misread(order):
    edges = pd.DataFrame({"a": A, "b": B, "calls": FEW, "memo": "x"})[order]
    try:
        assert pairs(Graph.from_pandas(NODES, edges)) == PAIRS | {(b, a) for a, b in PAIRS}
    except InputError as error:
        assert "ends=" in str(error) and order.index("calls") < max(map(order.index, "ab"))


@pytest.mark.parametrize(
    ("nodes", "edges", "options", "message"),
    [
        (NODES, bare(*MATRIX.T.to_numpy()), {}, "adjacency matrix"),
        (NODES, bare(*MATRIX.T.to_numpy(float), sep=" "), {}, "adjacency matrix"),
        (NODES, MATRIX.to_csv(), {}, "adjacency matrix"),
        (NODES[:8], bare(*MATRIX.to_numpy()[:8, :8] | np.eye(8, dtype=int)), {}, "adjacency matrix"),
        (NODES, bare(*MATRIX.to_numpy()[:30]), {}, "matrices"),
        (NAMED, MATRIX.rename(index="p{}".format).add_prefix("p").to_csv(sep=";"), {}, "adjacency matrix"),
        (NODES, bare(*np.stack([A, B], 1)), {}, "one row for each edge"),
        (NODES, bare(NODES["id"], *NEAREST.T, sep=" "), {}, "Lists of neighbours"),
        (NODES, pd.DataFrame({"id": NODES["id"], "n1": NEAREST[:, 0], "n2": NEAREST[:, 1]}), {}, "Lists of neighb"),
        (NODES, bare(NODES["id"], NEAREST[:, 0], ["7", *[""] * 59]), {}, "Lists of neighbours"),
        (NODES, "0 1 2\n1 2\n2 3\n3 4 5 6\n4 5\n", {}, "Lists of neighbours"),
        (NAMED, 'node,friends\np0,"[p1, p2]"\np1,[p3]\n', {}, "lists of neighbours"),
        (NODES, pd.DataFrame({"user": A, "film": B + 100, "stars": FEW}), {}, "ends="),
        (NODES, "a,b\n0,1\n", {"ends": "a"}, "two columns"),
        (NODES, "a,b\n0,1\n", {"ends": "a,a"}, "both are"),
        (NODES, "a,b\n0,1\n", {"ends": "a,c"}, 'Unknown column "c"'),
        (NODES, None, {"ends": "a,b"}, "edges="),
    ],
    ids=lambda value: value[:15] if isinstance(value, str) else "",
)
def test_what_is_not_one_edge_a_row_is_refused(read, nodes, edges, options, message):
    with pytest.raises(InputError, match=message):
        read(nodes, edges, **options)


@pytest.mark.parametrize("word", ["unknown", "Unlabeled", "UNLABELLED", "NA", "n/a", "?", "-1", "-1.0", "<unk>"])
def test_a_label_that_may_mean_no_label_must_be_settled(read, word):
    nodes = NODES.assign(label=NODES["label"].mask(NODES["id"] < 20, word))
    with pytest.raises(InputError, match=r"line 2.*unlabelled=''"):
        read(nodes)
    graph = read(nodes, unlabelled=word.swapcase())
    assert (graph.class_names, graph.y.tolist()) == (("heron", "otter", "vole"), [-1] * 20 + Y[20:].tolist())
    assert word in read(nodes, unlabelled="").class_names


def test_each_doubtful_label_is_settled_and_two_classes_need_nothing():
    nodes = pd.DataFrame({"label": ["a", "b", "?", "NA", "0"]}).rename_axis("id")
    with pytest.raises(InputError, match='"NA"'):
        Graph.from_pandas(nodes, unlabelled="?")
    assert Graph.from_pandas(nodes, unlabelled=["?", "na", 0]).class_names == ("a", "b")
    assert Graph.from_pandas(nodes, unlabelled=["?", ""]).class_names == ("a", "b", "NA", "0")
    assert Graph.from_pandas(nodes.assign(label=[-1, 1, 1, 0, 0]), unlabelled=-1).y.tolist() == [-1, 1, 1, 0, 0]
    assert Graph.from_pandas(nodes.assign(label=[-1, 1, 1, -1, 1])).class_names == ("-1", "1")


PART = np.repeat([0, 1, 2], [30, 20, 10])


def words(*parts):
    return np.array(parts)[PART]


@pytest.mark.parametrize(
    "columns",
    [
        {"split": words("train", "dev", "test")},
        {"Set": words("TRAINING", "Development", "Testing")},
        {"which": words("train", "val", "test")},
        {"train_mask": PART == 0, "valid_mask": PART == 1, "test_mask": PART == 2},
        {"is_train": PART == 0, "is_dev": PART == 1, "is_test": PART == 2},
        {"train": PART == 0, "val": PART == 1, "test": PART == 2},
    ],
    ids=lambda columns: next(iter(columns)),
)
def test_a_split_is_never_a_feature(read, columns):
    graph = read(NODES.assign(**columns))
    assert (np.array([graph.train_mask, graph.val_mask, graph.test_mask]) == np.eye(3)[:, PART]).all()
    assert list(graph.columns) == ["depth", "reeds"]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"split": words("train", "tune", "test")}, 'line 32, column "split": "tune" is not a part'),
        ({"split": words("a", "b", "c")}, '"a" is not a part'),
        ({"split": PART}, '"0" is not a part'),
        ({"partition": words("train", "holdout", "holdout")}, '"holdout" is not a part'),
        ({"split_0": words("train", "val", "test"), "split_1": words("test", "val", "train")}, "different splits"),
        ({"train_mask": words("x", "", "")}, "true or false"),
        ({"train_mask": Y != 0}, 'outside train_mask are "heron"'),
    ],
)
def test_a_split_that_is_not_understood_is_refused(read, columns, message):
    with pytest.raises(InputError, match=message):
        read(NODES.assign(**columns))


def test_columns_that_only_resemble_a_split_are_features(read):
    columns = {"mode": words("train", "bus", "car"), "env": words("dev", "test", "dev"), "is_test": PART == 2}
    graph = read(NODES.assign(**columns, split=words("left", "right", "left")), categorical="split")
    assert graph.train_mask is None and graph.test_mask is None and graph.columns.keys() > {*columns, "split"}


@pytest.mark.parametrize(
    "features",
    [
        NODES[["id", "depth", "reeds"]].assign(depth=[3, *NODES["depth"][1:].astype(str)]),
        NODES[["id", "reeds", "depth"]],
        NODES[["id", "reeds"]],
        NODES[["id", "label", "reeds"]],
        json.dumps(dict(enumerate(MATRIX.to_numpy().tolist()))),
    ],
    ids=lambda features: "",
)
def test_a_column_for_each_feature_is_not_read_as_sparse(read, features):
    with pytest.raises(InputError, match="measurements"):
        read(NODES, None, features)


def test_one_sparse_feature_a_node_is_read_under_its_names(read):
    graph = read(NODES, None, pd.DataFrame({"node": NODES["id"], "feature": Y, "value": 2}))
    assert (graph.x.toarray() == 2 * np.eye(3)[Y]).all()


def with_summary(nodes, name, how="sum", at=COUNT):
    row = pd.DataFrame([{"id": name, **nodes[["depth", "reeds"]].agg(how).round(2)}])
    return pd.concat([nodes[:at], row, nodes[at:]], ignore_index=True)


@pytest.mark.parametrize(
    ("nodes", "line"),
    [
        (with_summary(NODES, "Total"), 62),
        (with_summary(NAMED, "Grand Total:", "max"), 62),
        (with_summary(NAMED, "Gesamt", at=0), 2),
        (with_summary(NAMED, "All ponds", at=30), 32),
        (with_summary(NAMED, "Average", "mean"), 62),
        (with_summary(NODES, "Subtotal", "max", at=30), 32),
        (with_summary(NODES, "").drop(columns="id"), 62),
    ],
    ids=lambda value: "",
)
def test_a_row_of_totals_is_no_node(read, nodes, line):
    with pytest.raises(InputError, match=f"line {line}: .* looks like a total"):
        read(nodes)


def test_signed_columns_that_add_up_by_chance_are_no_total(read):
    assert read(NODES[["id"]].assign(change=[3, 1, *[1, -1] * 28, 1, 1])).num_nodes == COUNT


def test_a_node_may_be_called_total(read):
    assert read(with_summary(NAMED, "total", "median", at=30)).num_nodes == COUNT + 1
    assert read(with_summary(NAMED, "Total"), "source,target\nTotal,p1\n").num_nodes == COUNT + 1


@pytest.mark.parametrize("kind", [pa.uuid(), pa.binary(16)])
def test_parquet_uuids_and_half_floats(tmp_path, kind):
    ids = [uuid.UUID(bytes=np.random.default_rng(seed).bytes(16)) for seed in range(3)]
    cells = pa.array([one.bytes for one in ids], kind)
    halves = np.array([[1, 0, np.nan], [0.5, np.nan, -2]], np.float16)
    pq.write_table(pa.table({"id": cells, "label": halves[0], "size": halves[1]}), tmp_path / "nodes.parquet")
    pq.write_table(pa.table({"source": cells[:2], "target": cells[1:]}), tmp_path / "edges.parquet")
    frame = pd.DataFrame({"id": ids, "label": halves[0], "size": halves[1]})
    edges = pd.DataFrame({"source": ids[:2], "target": map(str, ids[1:])})
    for graph in load_graph(tmp_path, directed=True), Graph.from_pandas(frame, edges, directed=True):
        assert list(graph.node_ids) == list(map(str, ids)) and pairs(graph) == {(0, 1), (1, 2)}
        assert (graph.class_names, graph.y.tolist()) == (("0", "1"), [1, 0, -1])
        np.testing.assert_array_equal(graph.columns["size"], halves[1])
