import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import pandas as pd
import pytest

from nodecwr.api import plan_sweep
from nodecwr.cli import main
from nodecwr.experiment.space.files import read_document, shipped_spaces
from nodecwr.learners import learner_for_fit

LAUNCHERS = Path(__file__).parents[2] / "sweeps"
PUBLISHED = pd.read_csv(files("nodecwr.reporting") / "published.csv", dtype={"table": str})


@pytest.mark.parametrize("name", shipped_spaces())
def test_every_shipped_space_is_valid_and_has_a_launcher(name):
    plan = plan_sweep(name)
    assert plan.cells and plan.space.about
    assert name.startswith("paper_") or plan.data == ["digits"], "it should run offline by default"
    assert f'main(["sweep", "{name}", *sys.argv[1:]])' in (LAUNCHERS / f"{name}.py").read_text()


def test_a_launcher_passes_its_arguments_on():
    command = [sys.executable, LAUNCHERS / "paper_loss_noise.py", "--data", "cora", "noise=0.3", "backbone=gat"]
    output = subprocess.run([*command, "seeds=3", "--dry-run"], capture_output=True, text=True, check=True).stdout
    assert "4 cells × 3 seeds = 12 fits" in output


@pytest.mark.parametrize(
    ("arguments", "cells"),
    [
        (["paper_cost", "objective=cost"], (17 + 17 + 13) * 2 * 3),  # costs per graph, ε, noise
        (["paper_cost"], (17 + 17 + 13) * 2 * 3 + 9),  # and a plain GAT per graph and noise
        (["paper_cost", "--data", "pubmed", "noise=0", "objective=cost"], 13 * 2),
        (["paper_coverage", "objective=coverage"], 3 * 9 * 2 * 3),
        (["paper_coverage"], 3 * 9 * 2 * 3 + 9),
        (["paper_loss_noise"], 5 * 3 * 4 * 6),  # graphs, backbones, losses, noise
        (["paper_loss_scarcity"], 3 * 3 * 4 * 5),
    ],
)
def test_a_dry_run_lists_the_cells_of_the_papers(arguments, cells, capsys):
    main(["sweep", *arguments, "--dry-run"])
    output = capsys.readouterr().out
    assert f"{cells} cells × 10 seeds" in output
    assert output.count(" rules=") == cells
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("name", "tables"),
    [("paper_cost", ["4", "5", "6"]), ("paper_coverage", ["1", "3"]), ("paper_loss_noise", ["I"])],
)
def test_every_published_figure_has_a_cell(name, tables):
    columns = ["data", "backbone", "loss", "objective", "cost", "coverage", "smoothing", "noise"]
    published = PUBLISHED.rename(columns=lambda column: column.removeprefix("objective."))
    wanted = set(published[published["table"].isin(tables)][columns].fillna(0).itertuples(index=False, name=None))
    keys = [f"objective.{column}" if column in ("cost", "coverage") else column for column in columns]
    planned = {tuple(cell.keys.get(key, 0) for key in keys) for cell in plan_sweep(name).cells}
    assert wanted and wanted <= planned


# lr and weight decay for CE and hinge, the same for MSE and MAE, heads, and width.
TABLE_III = {
    ("gat", "citation"): (5e-3, 5e-4, 1e-2, 5e-6, 8, 8),
    ("gat", "dblp"): (5e-3, 5e-4, 5e-3, 5e-6, 8, 8),
    ("gat", "wikics"): (7e-3, 5e-4, 5e-3, 0, 5, 14),
    ("gcn", "citation"): (1e-2, 5e-4, 1e-2, 5e-6, None, 16),
    ("gcn", "dblp"): (1e-2, 5e-4, 0.1, 5e-6, None, 16),
    ("gcn", "wikics"): (2e-2, 0, 5e-3, 0, None, 33),
    ("sgc", "citation"): (0.2, 5e-6, 0.1, 0, None, None),
    ("sgc", "dblp"): (0.2, 5e-6, 0.3, 0, None, None),
    ("sgc", "wikics"): (0.2, 5e-6, 5e-3, 0, None, None),
}


@pytest.mark.parametrize(
    ("name", "overrides"), [("paper_loss_noise", {}), ("paper_loss_scarcity", {}), ("tune_losses", {"data": "cora"})]
)
def test_the_loss_spaces_follow_table_iii(name, overrides):
    for keys in (cell.keys for cell in plan_sweep(name, **overrides).cells):
        row = TABLE_III[keys["backbone"], keys["data"] if keys["data"] in ("dblp", "wikics") else "citation"]
        assert (keys["lr"], keys["weight_decay"]) == (row[:2] if keys["loss"] in ("ce", "hinge") else row[2:4])
        assert (keys.get("backbone.heads"), keys.get("backbone.hidden")) == row[4:]
        assert keys["max_epochs"] == (10_000 if keys["backbone"] == "gat" else 500)
        assert keys.get("backbone.dropout", 0) == {"gat": 0.6, "gcn": 0.5, "sgc": 0}[keys["backbone"]]
        assert (keys["monitor"], keys["patience"]) == ("error", 100)
        assert (keys["train_size"] == 800) == (keys["data"] == "dblp")


def test_baselines_sets_the_default_of_fit_beside_the_other_methods():
    cells = {cell.keys["method"]: cell for cell in plan_sweep("baselines", data="cora").cells}
    assert {method: (cell.keys["objective"], {rule.name for rule in cell.rules}) for method, cell in cells.items()} == {
        "NodeCwR-Cost": ("cost", {"native"}),
        "NodeCwR-Cov": ("coverage", {"native"}),
        "softmax-response": ("plain", {"chow", "coverage"}),
        "default": ("plain", {"chow", "coverage"}),
    }
    assert cells["default"].config == learner_for_fit({})
    assert len(plan_sweep("baselines", method="default").cells) == 1


def test_spaces_lists_them_all_and_prints_one_to_copy(capsys):
    main(["spaces"])
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()] == list(shipped_spaces())
    main(["spaces", "tune_cost"])
    Path("mine.yaml").write_text(capsys.readouterr().out, encoding="utf-8")
    assert read_document(Path("mine.yaml")) == read_document(shipped_spaces()["tune_cost"])
