"""Tables and spans reach a model in the same way from `fit`, from a sweep, and from a served request."""

import json
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

import nodecwr
from nodecwr.cli import main
from nodecwr.data.demo_cards import card_tables
from nodecwr.tracking.request import whole_graph_of, worded_for_request

TABLES = ["--table", "cards.csv", "--table", "merchants.csv"]


@pytest.fixture
def tables(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tables = card_tables()
    tables["payments"] = tables["payments"][:1_500]
    for name, table in tables.items():
        table.to_csv(f"{name}.csv", index=False)
    return tables


def test_a_request_gives_the_predictions_of_the_files(tables, capsys):
    options = ["--time", "time", "--label-delay", "1h", "--label", "status", "--cost", "0.3", "--out", "model"]
    main(["fit", "payments.csv", *TABLES, *options, "backbone=trees", "max_epochs=10"])
    assert 'Key "card_id" of the cases to cards: 100.0% matched' in capsys.readouterr().out
    main(["predict", "model", "payments.csv", *TABLES, "--out", "predictions.csv"])
    with pytest.raises(SystemExit):
        main(["predict", "model", "payments.csv", *TABLES, "--out", "cards.csv"])
    assert pd.read_csv("cards.csv").equals(tables["cards"])

    model = nodecwr.load_model("model")
    records = {name: json.loads(table.to_json(orient="records", date_format="iso")) for name, table in tables.items()}
    nodes = records.pop("payments")
    served = model.predict(whole_graph_of({"nodes": nodes, "tables": np.array(records)}, model))
    np.testing.assert_allclose(served["p_fraud"], pd.read_csv("predictions.csv")["p_fraud"], atol=1e-5)
    with pytest.raises(nodecwr.InputError) as raised:
        whole_graph_of({"nodes": nodes}, model)
    assert 'Pass each with "tables"' in worded_for_request(raised.value.finding)


def test_a_sweep_stores_its_tables_and_spans_for_export(tables):
    options = {"table": ["cards.csv", "merchants.csv"], "label": "status", "time": "time", "wait": timedelta(days=1)}
    space = {"seeds": 1, "base": {"backbone": "trees", "max_epochs": 10}, "grid": {"data": ["payments.csv"]}}
    nodecwr.sweep(space, name="cards", tables=options, inline=True)
    main(["export", "cards", "--to", "model"])
    reads = nodecwr.load_model("model").reads
    assert list(reads.tables) == ["cards", "merchants"] and reads.wait == 86_400
