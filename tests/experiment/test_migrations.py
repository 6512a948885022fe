"""What each released format stored still opens, and says what those releases did."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from nodecwr.errors import NodecwrError
from nodecwr.experiment.results import load_sweep
from nodecwr.experiment.space.keys import training_keys
from nodecwr.experiment.store import fits, manifest
from nodecwr.learners import learner_from_keys

FIXTURES = Path(__file__).parents[1] / "fixtures"


def rows(table):
    return [row for _, row in table.iterrows()]


def test_todays_format_has_its_fixture():
    assert fits.FORMAT == manifest.FORMAT == load_sweep(FIXTURES / f"fit_store_v{fits.FORMAT}", "tiny").plan.format


@pytest.mark.parametrize("store", ["fit_store_v1", "fit_store_v2", "fit_store_v3"])
def test_the_committed_store_opens_without_the_training_code(store):
    script = """
import sys
from nodecwr.experiment.results import load_sweep
sweep = load_sweep(sys.argv[1], "tiny")
assert (len(sweep.results), len(sweep.trials), sweep.missing) == (8, 2, [])
assert [cell.curves[0].shape for cell in sweep.cells()] == [(5, 2)] * 2
for row in sweep.results.to_dict("records"):
    decisions = sweep.decisions(row)
    assert decisions.accepted.mean() == row["test_coverage"]
    assert (decisions.best_guess != sweep.stored_fit(row["fit"]).test.labels).mean() == row["test_error"]
    assert list(sweep.split(row)["test"]) == list(range(100, 150))
assert not {"torch", "ray", "optuna", "mlflow"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script, FIXTURES / store], check=True)


def test_format_1_gives_the_nodes_that_its_fits_hold_and_says_what_it_lacks():
    shutil.copytree(FIXTURES / "fit_store_v1", "old")
    sweep = load_sweep("old", "tiny")
    for row in [*rows(sweep.results), *rows(sweep.trials)]:
        split = sweep.split(row)
        np.testing.assert_equal(dict(split), {"val": range(50, 100), "calibration": [], "test": range(100, 150)})
        with pytest.raises(NodecwrError, match="format 1, which lists no training nodes"):
            split["train"]
    assert "did not set its test and calibration nodes aside" in sweep.notes[0]
    sweep.manifest.path.write_bytes(sweep.manifest.path.read_bytes()[:-20])
    with pytest.raises(NodecwrError, match="no record of seed 0's nodes"):
        load_sweep("old", "tiny").split(sweep.trials.iloc[0])


def test_format_2_lists_every_part():
    sweep = load_sweep(FIXTURES / "fit_store_v2", "tiny")
    split = sweep.split(sweep.trials.iloc[0])
    assert list(split["train"]) == list(range(50)) and len(split["calibration"]) == 25
    assert sorted([*split["val"], *split["calibration"]]) == list(range(50, 100))


@pytest.mark.parametrize(("version", "device"), [(1, None), (2, "cpu")])
def test_an_old_format_gets_the_keys_and_the_counts_that_came_later(version, device):
    old = load_sweep(FIXTURES / f"fit_store_v{version}", "tiny")
    new = load_sweep(FIXTURES / "fit_store_v3", "tiny")
    later_keys = ["inductive", "rescale", *(f"backbone.{name}" for name in ("layers", "residual", "norm", "labels"))]
    assert old.results[later_keys].iloc[0].to_dict() == new.results[later_keys].iloc[0].to_dict()
    assert list(old.trials["fits"]) == [2, 2]
    assert old.stored_fit(old.results["fit"][0]).device == device


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    ("keys", "monitor"),
    [
        ({"objective": "cost"}, "objective"),
        ({"objective": "plain"}, "objective"),
        ({"objective": "coverage"}, "loss"),
        ({"objective": "not_importable:Objective"}, "calibrated"),
        ({"objective": "coverage", "monitor": "error"}, "error"),
        ({"objective": "plain", "backbone": "trees"}, "loss"),
        ({"objective": "plain", "backbone": "propagation"}, None),
    ],
    ids=str,
)
def test_a_stored_cell_gets_the_monitor_that_its_release_used(version, keys, monitor):
    shutil.copytree(FIXTURES / f"fit_store_v{version}", "old")
    path = Path("old/tiny/manifests/1.jsonl")
    records = [json.loads(line) for line in path.read_text().splitlines()]
    for record in records:
        if "keys" in record:
            assert record["keys"]["monitor"] is None
            shared = {key: value for key, value in record["keys"].items() if "." not in key}
            record["keys"] = shared | keys
    path.write_text("".join(json.dumps(record) + "\n" for record in records))

    sweep = load_sweep("old", "tiny")
    assert set(sweep.results["monitor"]) == {monitor}
    assert learner_from_keys(training_keys(next(sweep.cells()).keys)).monitor_used == monitor
