"""The tutorials run exactly as they are written, and what their text says of the results is true."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from tests.test_docs import ROOT, blocks, commands

pytestmark = pytest.mark.slow


def follow(page):
    """Save each file that the page names and run each of its commands and scripts. Return what each one printed."""
    printed = {}
    for language, text in blocks(ROOT / "docs" / page):
        if named := re.match(r"# (\w+\.(yaml|py))\n", text):
            Path(named[1]).write_text(text)
        elif language == "python":
            printed["python"] = python("-c", text)
        elif language == "sh":
            for line in commands(text):
                if line != "nodecwr ui":  # it runs until Ctrl-C, and has tests of its own
                    printed[line] = python("-m", *shlex.split(line))
    return printed


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.PIPE, text=True).stdout


def test_the_sweep_tutorial(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    printed = follow("tutorial-sweep.md")

    grid = pd.read_csv("runs/cost_grid/summary.csv").set_index(["smoothing", "objective.cost", "rule"])
    native, chow = (grid.loc[0, 0.2, rule] for rule in ("native", "chow"))
    assert chow["test_risk_mean"] < chow["test_error_mean"] < native["test_risk_mean"]

    assert "Trained 10 fits" in printed["nodecwr sweep losses.yaml loss=ce,gce,mine:focal"]
    noisy = pd.read_csv("runs/losses/summary.csv").query("noise > 0").sort_values("test_risk_mean")
    assert noisy["loss"].tolist() == ["gce", "ce", "mine:focal"]
    assert "Paired comparisons" in Path("runs/losses/report.html").read_text()

    risk = pd.read_csv("runs/tuned/summary.csv").set_index(["loss", "variant"])["test_risk_mean"]
    gap = risk["ce"] - risk["gce"]
    assert gap["tuned"] < gap["untuned"]

    predictions = pd.read_csv("predictions.csv")
    assert len(predictions) == 1_797 and 0 < predictions["prediction"].isna().mean() < 0.5


def test_the_tutorial_on_tables(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    printed = follow("tutorial-tables.md")

    by_costs = json.loads(Path("model/metrics.json").read_text())
    assert by_costs["test_risk"] < 0.3 < by_costs["commonest_class"]["risk"]
    assert "Cases to review" in Path("model/report.html").read_text()

    truth = pd.read_csv("bank/truth.csv", index_col="id")
    certified = pd.read_csv("certified/predictions.csv", index_col="node_id").join(truth)
    unlabelled_frauds = certified[certified["label"].isna() & (certified["status"] == "fraud")]
    assert json.loads(Path("certified/metrics.json").read_text())["certified"]
    assert (unlabelled_frauds["prediction"] != "ok").mean() >= 0.8

    next_week = pd.read_csv("week2.csv")
    assert len(next_week) == 5_500 and next_week["reasons"].notna().all()

    # Python fits the same model as the command, so it prints the same opening sentence.
    first_fit = next(text for line, text in printed.items() if line.startswith("nodecwr fit"))
    assert printed["python"].splitlines()[0] in first_fit
