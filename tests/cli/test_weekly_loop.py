"""The manual's weekly loop, run as it is written but with a small model."""

import json
import shlex
from pathlib import Path

import pandas as pd
import pytest

from nodecwr.cli import main
from tests.test_docs import ROOT, blocks, commands


def test_the_weekly_loop(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    results = {}
    card_results = {}
    for _, text in blocks(ROOT / "docs" / "weekly-loop.md"):
        for _, command, *words in map(shlex.split, commands(text)):
            extra = ["backbone=trees", "max_epochs=30"] * (command == "fit") + ["--json"] * (command != "demo")
            capsys.readouterr()
            main([command, *words, *(word for word in extra if word not in words)])
            section = card_results if "--table" in words else results
            section[command] = command == "demo" or json.loads(capsys.readouterr().out)

    first, second = (pd.read_csv(f"bank/week{week}/labels.csv") for week in (1, 2))
    verdicts = pd.read_csv("bank/verdicts.csv")
    reviewed = verdicts["id"][~verdicts["id"].isin(second["id"])]
    assert results["evaluate"]["test_nodes"] == len(second) - len(first) > 100
    assert results["evaluate"]["test_risk"] < results["evaluate"]["commonest_class"]["risk"] / 2

    scored = pd.read_csv("week2.csv").set_index("node_id").join(pd.read_csv("bank/truth.csv", index_col="id"))
    flags = scored[(scored["prediction"] == "fraud") & scored["label"].isna()]
    assert results["predict"]["unlabelled"]["flagged"] == len(flags) and results["predict"]["warnings"] == []
    assert (flags["status"] == "fraud").mean() > 0.7 and scored["reasons"].notna().all()
    assert scored.loc[reviewed, ["part", "priority"]].isna().all(axis=None)

    refitted = pd.read_csv("model2/predictions.csv").set_index("node_id")
    assert results["fit"] == json.loads(Path("model2/metrics.json").read_text())
    assert set(refitted["part"][reviewed]) == {"extra"} and results["fit"]["nodes"]["extra"] == len(reviewed) == 100
    assert results["fit"]["nodes"]["validation"] <= len(second) and results["fit"]["representative"]

    known_before, known_now = (pd.read_csv(f"bank/cards/week{week}.csv")["status"].notna().sum() for week in (1, 2))
    assert card_results["evaluate"]["test_nodes"] == known_now - known_before > 500
    assert card_results["evaluate"]["test_ap"] > 0.5 and card_results["predict"]["nodes"] == 9_000

    for command, cause in ("evaluate model2 bank/week2", "no label that the fit did not"), ("demo bank", "new one"):
        with pytest.raises(SystemExit):
            main(command.split())
        assert cause in capsys.readouterr().err
