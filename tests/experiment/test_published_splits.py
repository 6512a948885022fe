"""`published_split` gives each of a graph's own splits a search of its own."""

from pathlib import Path

import numpy as np
import pytest
from scipy.stats import ttest_rel

from nodecwr.errors import InputError
from nodecwr.experiment.retrain import retrain, select_row
from nodecwr.experiment.space.files import read_document
from nodecwr.reporting.sweep_report import sweep_page
from tests.experiment.support import run, runner_for, tiny_graph
from tests.reporting.conftest import blocks, printed

SEARCH = {
    "seeds": 1,
    "base": {"data": "three.npz", "backbone": "gcn", "max_epochs": 5, "lr": 1e-4},
    "grid": {"published_split": {"low": 0, "high": 2, "samples": 3}},
    "tune": {"minimize": "val_error", "trials": 3, "seeds": 1, "params": {"lr": {"low": 0.01, "high": 0.3}}},
}


@pytest.fixture(autouse=True)
def masks(folder):
    graph = tiny_graph()
    masks = {key: np.stack([np.roll(graph[key], 50 * turn) for turn in range(3)], 1) for key in graph if "mask" in key}
    np.savez("three.npz", **graph | masks)
    return masks


def test_each_split_is_searched_and_tested_on_its_own_nodes(masks):
    sweep, _ = run(SEARCH, seeds=2)
    assert sweep.notes == []
    assert len(sweep.results) == 3 * 2 * 2
    split_of_cell = dict(zip(sweep.results["grid_cell"], sweep.results["published_split"], strict=True))
    for row in [*sweep.results.to_dict("records"), *sweep.trials.to_dict("records")]:
        number = split_of_cell[row.get("grid_cell", row["cell"])]
        for part in ("train", "val", "test"):
            np.testing.assert_array_equal(sweep.split(row)[part], np.flatnonzero(masks[f"{part}_mask"][:, number]))


def test_the_winners_of_each_split_can_be_swept_and_exported():
    sweep, _ = run(SEARCH)
    tuned = sweep.results.query("variant == 'tuned'")
    again, trained = run(read_document(Path("runs/tiny/winners.yaml")))
    assert trained == 0
    assert list(again.results["fit"]) == list(tuned["fit"])

    with pytest.raises(InputError, match="published_split=0,1,2"):
        select_row(sweep, {})
    row = select_row(sweep, {"published_split": 2})
    classifier, unchanged = retrain(sweep, row)
    assert unchanged
    test_nodes = sweep.split(row)["test"]
    confidence = classifier.predictions["confidence"].to_numpy()[test_nodes]
    np.testing.assert_allclose(confidence, sweep.decisions(row).confidence, atol=1e-4)


def test_the_report_averages_the_splits_and_pairs_them():
    sweep, _ = run(SEARCH)
    accuracy = sweep.results.pivot(index="published_split", columns="variant", values="test_accuracy")
    tables = blocks(sweep_page([sweep]))
    for row in tables["split_means"].rows:
        values = accuracy[row.exact["variant"]]
        assert (row.exact["accuracy_mean"], row.exact["accuracy_std"]) == pytest.approx((values.mean(), values.std()))
        assert f"{100 * values.mean():.1f}±{100 * values.std():.1f}" in printed(sweep)

    [verdict] = tables["verdicts_variant"].rows
    expected = ttest_rel(accuracy["tuned"], accuracy["untuned"]).confidence_interval()
    assert (verdict.exact["seeds_only_low"], verdict.exact["seeds_only_high"]) == pytest.approx(tuple(expected))
    assert verdict.shown["Seeds"] == "3 splits"


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"published_split": 3}, "has 3 splits of its own"),
        ({"published_split": -1}, "whole number from 0"),
        ({"published_split": "all"}, "whole number from 0"),
        ({"split": "random"}, "needs split=given"),
    ],
)
def test_a_split_that_the_graph_lacks_is_refused(keys, message):
    with pytest.raises(InputError, match=message):
        runner_for(SEARCH, **keys)
