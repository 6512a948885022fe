import json
from pathlib import Path

import pandas as pd
import pytest

import nodecwr
from nodecwr.cli import main
from tests.accounts import accounts

SPACE = "base: {backbone: gcn, max_epochs: 3}\nseeds: 1\n"


def test_a_sweep_and_its_export_read_tables_alike(tables_only):
    nodes, edges = accounts(120)
    nodes.fillna({"label": "?"}).replace({"label": {"new": "NA"}}).to_csv("nodes.csv", index=False)
    pd.DataFrame({"by": edges["source"][::-1].array, "a": edges["source"], "b": edges["target"]}).to_csv("edges.csv")
    Path("tiny.yaml").write_text(SPACE)
    options = ["--edges", "edges.csv", "--ends", "a,b", "--unlabelled", "?", "--unlabelled", ""]
    main(["sweep", "tiny.yaml", "--data", "nodes.csv", "--inline", *options])
    main(["export", "tiny", "--to", "model"])
    model = nodecwr.load_model("model")
    assert (model.class_names, model.reads.ends) == (("NA", "ok", "reject"), ("a", "b"))

    # A sweep that was stored before these options existed read every label as a class.
    manifest = Path("runs/tiny/manifests/1.jsonl")
    first, rest = manifest.read_text().split("\n", 1)
    plan = json.loads(first)
    for key in "ends", "unlabelled":
        del plan["sources"]["nodes.csv"][key]
    manifest.write_text(f"{json.dumps(plan)}\n{rest}")
    with pytest.raises(SystemExit):
        main(["export", "tiny", "--to", "older"])
    main(["export", "tiny", "--to", "older", "--ends", "a,b"])
    assert nodecwr.load_model("older").class_names == ("?", "NA", "ok", "reject")
