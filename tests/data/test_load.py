import numpy as np
import pytest

import nodecwr
from nodecwr.data.encoding import Encoding
from nodecwr.data.load import load_graph
from nodecwr.errors import InputError
from tests.accounts import write_accounts


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ("coraa", {}, 'Did you mean "cora"'),
        ("missing.csv", {}, "no such file or folder"),
        ("digits", {"directed": True}, "directed= applies to tables"),
        (".", {}, "no file named nodes"),
        ("graph", {"edges": "links.csv"}, "links.csv: no such file"),
        ("graph", {"lable": "x"}, 'Did you mean "label"'),
    ],
)
def test_data_that_cannot_be_found(tmp_path, monkeypatch, data, options, message):
    monkeypatch.chdir(tmp_path)
    write_accounts(tmp_path / "graph", 20)
    with pytest.raises(InputError, match=message):
        load_graph(data, **options)


def test_a_folder_with_two_node_tables_is_ambiguous(tmp_path):
    (write_accounts(tmp_path, 20) / "nodes.parquet").touch()
    with pytest.raises(InputError, match=r"both nodes\.csv and nodes\.parquet"):
        load_graph(tmp_path)


PUBLISHED = {
    "tolokers": ("", {"label": "banned"}, (11_758, 519_000, 2, 11)),
    "twitch_ptbr": (
        "PTBR_target.csv",
        {"edges": "PTBR_edges.csv", "features": "PTBR.json", "id": "new_id", "label": "mature"},
        (1_912, 31_299, 2, 1_455),
    ),
    "lastfm_asia": ("lastfm_asia_target.csv", {"edges": "lastfm_asia_edges.csv"}, (7_624, 27_806, 18, 7_625)),
    "cora_linqs": ("cora.content", {"edges": "cora.cites", "no_header": True}, (2_708, 5_278, 7, 1_435)),
}


@pytest.mark.parametrize("name", PUBLISHED)
def test_published_tables_have_their_published_sizes(table_data, monkeypatch, name):
    monkeypatch.chdir(table_data / name)
    data, options, sizes = PUBLISHED[name]
    graph = load_graph(data or ".", **options)
    width = Encoding.fit(graph).features(graph).shape[1]
    assert (graph.num_nodes, graph.num_edges // 2, graph.num_classes, width) == sizes


def test_every_kind_of_data_gives_the_public_graph(tmp_path):
    np.savez(tmp_path / "g.npz", x=np.eye(2), edge_index=[[0], [1]])
    (tmp_path / "nodes.csv").write_text("id,size\na,1\nb,2\n")
    for data in "digits", tmp_path / "g.npz", tmp_path / "nodes.csv":
        assert isinstance(load_graph(data), nodecwr.Graph)


def test_a_models_schema_has_the_columns_that_it_encodes_as_they_were_written(tmp_path):
    rows = "a;0,5;13/01/2024;x;1\nb;1,5;02/01/2024;x;1\nc;2;03/01/2024;y;1\n"
    (tmp_path / "nodes.csv").write_text("id;size;born;team;constant\n" + rows)
    graph = load_graph(tmp_path)
    columns = Encoding.fit(graph).reads(graph.schema).columns
    assert {name: (column.kind, column.notation) for name, column in columns.items()} == {
        "size": ("number", ","),
        "born": ("number", "day first"),
        "team": ("category", None),
    }
