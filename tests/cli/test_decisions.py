import json

import numpy as np
import pandas as pd

from nodecwr import load_model
from nodecwr.cli import main
from nodecwr.tracking.serving import ServedModel
from tests.scored import payments


def test_own_scores_costs_reviews_and_groups_from_fit_to_serving(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    payments()[0].to_csv("payments.csv", index=False)
    new, is_fraud, _ = payments(1000, labelled=0, seed=1)
    new.drop(columns="label").to_csv("new.csv", index=False)
    new.assign(label=np.where(is_fraud, "fraud", "ok")).to_csv("checked.csv", index=False)

    def run(command):
        main([*command.split(), "--json"])
        return json.loads(capsys.readouterr().out)

    aim = "--scores score --positive fraud --reviews 80 --miss-cost amount --by country"
    fitted = run(f"fit payments.csv {aim} --out model")
    assert fitted["unlabelled"]["review"] == 80 and fitted["rule"]["miss_cost"] == "amount"
    assert [group["name"] for group in fitted["groups"]] == ["France", "Ghana", "India", "Nauru"]
    assert run("predict model new.csv --out new_predictions.csv")["unlabelled"]["review"] == 80
    evaluated = run("evaluate model checked.csv")
    assert evaluated["test_coverage"] == 0.92 and sum(group["nodes"] for group in evaluated["groups"]) == 1000

    served = ServedModel(load_model("model")).predict({"nodes": new.drop(columns="label").to_dict("records")})
    assert served["accepted"].equals(pd.read_csv("new_predictions.csv")["accepted"])
