"""Edge columns, kinds of edge and shared keys, from the tables to the decisions."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import Data

from nodecwr import Graph, InputError, fit, load_model
from nodecwr.cli import main
from nodecwr.errors import ChangedGraphWarning
from nodecwr.tracking.serving import ServedModel
from tests import planted
from tests.accounts import QUICK, QUICK_KEYS

FIXTURES = Path(__file__).parents[1] / "fixtures"


def quick(tables, **options):
    return fit(Graph.from_pandas(**tables, **options), coverage=0.8, **QUICK)


def everything():
    """Two edge tables with columns, a column of keys and a link table."""
    paid = planted.amounts()[0]["edges"].join(planted.dates()[0]["edges"]["when"])
    edges = {"paid": paid, "knows": planted.kind_column()[0]["edges"].rename(columns={"source": "a", "target": "b"})}
    return planted.link_table()[0] | planted.link_column()[0] | {"edges": edges}


@pytest.mark.slow
@pytest.mark.parametrize("make", planted.PLANTED)
def test_the_default_finds_an_answer_that_lies_in_one_input(make):
    tables, y = make()
    assert planted.accuracy(fit(Graph.from_pandas(**tables), cost=0.3).predictions, tables, y) > 0.88


@pytest.mark.slow
@pytest.mark.parametrize("name", ["edge_weight", "edge_attr"])
def test_the_default_finds_an_answer_in_pygs_edge_values(name):
    tables, y = planted.amounts()
    nodes, edges = tables["nodes"], torch.tensor(tables["edges"].to_numpy())
    data = Data(
        torch.tensor(nodes[["noise"]].to_numpy()), edges[:, :2].T.long(), y=np.where(nodes["label"].isna(), -1, y)
    )
    data[name] = edges[:, 2] if name == "edge_weight" else edges[:, 2:]
    model = fit(Graph.from_pyg(data, class_names=["no", "yes"]), cost=0.3)
    assert planted.accuracy(model.predictions, tables, y) > 0.88


def test_fit_predict_sweep_export_and_serving_agree(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tables = everything()
    data = planted.write(tables, tmp_path / "data")
    main(["fit", *data, "--link", "card", "--coverage", "0.8", "--out", "model", *QUICK_KEYS])
    printed = capsys.readouterr().out
    assert all(name in printed for name in ("amount", "when", "tie = rival", '"card"', '"device"', "Nodes: 400,"))
    fitted = pd.read_csv("model/predictions.csv")
    assert fitted["node_id"].tolist() == list(range(400))
    assert fitted["accepted"][tables["nodes"]["label"].isna()].mean() == pytest.approx(0.8, abs=0.01)
    model = load_model("model")
    assert model.evaluation.sizes["training"] == tables["nodes"]["label"].count()

    main(["predict", "model", data[0], *data[3:], *data[1:3], "--out", "again.csv"])  # the edges in another order
    pd.testing.assert_frame_equal(pd.read_csv("again.csv"), fitted)

    def records(frame):
        return json.loads(frame.to_json(orient="records"))

    request = {name: records(tables[name]) for name in ("nodes", "link_table")}
    request["edges"] = {name: records(rows) for name, rows in tables["edges"].items()}
    np.testing.assert_allclose(ServedModel(model).predict(request)["confidence"], fitted["confidence"], atol=1e-4)

    Path("tiny.yaml").write_text("base: {backbone: gcn, max_epochs: 3}\nseeds: 1\n")
    main(["sweep", "tiny.yaml", "--data", *data, "--link", "card", "--inline"])
    main(["export", "tiny", "--to", "exported"])
    assert load_model("exported").encoding == model.encoding
    assert len(pd.read_csv("exported/predictions.csv")) == 400


def test_predict_names_the_input_that_is_missing():
    tables = everything()
    model, edges = quick(tables), tables["edges"]
    for change, cause in [
        ({"edges": edges["paid"]}, "edge tables knows, paid"),
        ({"edges": edges | {"paid": edges["paid"].drop(columns="amount")}}, 'lack the column "amount"'),
        ({"edges": edges | {"paid": edges["paid"].assign(amount="lots")}}, "is not a number"),
        ({"nodes": tables["nodes"].drop(columns="card")}, 'the key "card"'),
        ({"link_table": None}, "link_table="),
    ]:
        with pytest.raises(InputError, match=cause):
            model.predict(Graph.from_pandas(**tables | change, expected=model.reads))


def test_one_new_node_without_edges_or_known_keys_is_decided():
    model = quick(everything())
    request = {"nodes": [{"id": "new", "noise": 0, "card": "unseen"}], "edges": {"paid": [], "knows": []}}
    answer = ServedModel(model).predict(request | {"link_table": [], "whole_graph": True})
    assert answer["node_id"].tolist() == ["new"] and 0.5 <= answer["confidence"][0] <= 1


def test_a_model_of_keys_alone_needs_no_edges_and_uses_none():
    tables, _ = planted.link_beside_edges()
    model = quick(tables | {"edges": None})
    with pytest.warns(ChangedGraphWarning, match="same key"):
        pd.testing.assert_frame_equal(model.predict(Graph.from_pandas(**tables)), model.predictions)


def test_a_model_that_uses_direction_warns_when_it_is_gone():
    tables, _ = planted.direction()
    model, in_order = quick(tables), pd.DataFrame(np.sort(tables["edges"]), columns=["source", "target"])
    with pytest.warns(ChangedGraphWarning, match="direction"):
        model.predict(Graph.from_pandas(tables["nodes"], in_order, expected=model.reads))


@pytest.mark.parametrize("leak", ["disputed", "refund", "case", "ring"])
def test_an_edge_or_key_column_that_gives_the_label_away_is_named_and_can_be_dropped(leak):
    tables, y = planted.amounts()
    rng, edges, nodes = np.random.default_rng(1), tables["edges"], tables["nodes"]
    edges["amount"], nodes["card"] = rng.random(len(edges)), rng.integers(100, size=len(y))
    tables["link"], guilty = ["card"], (y[edges["source"]] == 1) & (rng.random(len(edges)) < 0.3)
    if leak == "disputed":
        edges[leak] = np.where(guilty, "upheld", "never")
    elif leak == "refund":
        edges[leak] = np.where(guilty, rng.random(len(edges)), np.nan)
    elif leak == "case":
        nodes[leak], tables["link"] = np.where(y, rng.integers(80, size=len(y)), np.nan), ["card", leak]
    else:
        tables["link_table"] = pd.DataFrame({"node": np.flatnonzero(y), leak: rng.integers(80, size=y.sum())})

    def warned(model):
        return [caution.split('"')[1] for caution in model.evaluation.cautions if "gives the label away" in caution]

    assert warned(quick(tables)) == [leak]
    dropped = quick(tables, drop=leak)
    assert not warned(dropped) and not [name for name in dropped.encoding.feature_names if leak in name]


def test_a_version_1_model_ignores_edge_columns_repeats_and_direction():
    model, nodes = load_model(FIXTURES / "model"), pd.read_csv(FIXTURES / "model_data/nodes.csv", dtype=str)
    edges = pd.read_csv(FIXTURES / "model_data/edges.csv", dtype=str)
    busier = pd.concat([edges, edges.set_axis(edges.columns[::-1], axis=1)[:50]]).assign(amount="1.5", weight="?!")
    decided = model.predict(Graph.from_pandas(nodes, busier, expected=model.reads))
    stored = pd.read_csv(FIXTURES / "model/predictions.csv")
    np.testing.assert_allclose(decided["confidence"], stored["confidence"], atol=1e-4)
