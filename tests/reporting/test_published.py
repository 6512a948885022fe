import csv
from importlib.resources import files

import pytest

from nodecwr.api import plan_sweep
from nodecwr.reporting.arms import Arm
from nodecwr.reporting.published import TABLE_KEYS, paper_settings, published_metrics

PAPER_SPACES = ["paper_cost", "paper_coverage", "paper_loss_noise"]
ONE_CELL = {"data": "cora", "noise": 0, "objective": "cost", "smoothing": 0.5, "objective.cost": 0.5}


def planned_arms(space, **overrides):
    for cell in plan_sweep(space, **overrides).cells:
        for rule in cell.rules:
            keys = cell.keys | {"split": cell.split.split or ("random" if cell.split.train_size else "given")}
            keys |= rule.to_keys()
            yield Arm(None, {key: value for key, value in keys.items() if value is not None}, {}, {}, [])


@pytest.fixture(scope="module")
def matched():
    everything = {"data": ["cora", "citeseer", "pubmed", "dblp", "wikics"]}
    plans = [planned_arms(space, **(everything if "loss" in space else {})) for space in PAPER_SPACES]
    return [arm for arms in plans for arm in arms if published_metrics(arm)]


def test_the_paper_spaces_meet_every_published_figure_once(matched):
    with files("nodecwr.reporting").joinpath("published.csv").open() as file:
        means = [float(row["mean"]) for row in csv.DictReader(file)]
    assert sorted(metric.mean for arm in matched for metric in published_metrics(arm).values()) == sorted(means)


def test_the_papers_settings_cover_every_key(matched):
    """A new key needs its value in the papers, or a sweep that changes it would still show their figures."""
    unchecked = {key for arm in matched for key in arm.keys.keys() - paper_settings(arm.keys).keys() - set(TABLE_KEYS)}
    assert unchecked == {"noise_kind"}  # which means nothing without noise


def test_a_figure_is_the_papers():
    native, chow = planned_arms("paper_cost", **ONE_CELL)
    risk = published_metrics(native)["risk"]
    assert (risk.source, risk.mean, risk.deviation) == ("NodeCwR, Table 4", 0.286, 0.007)
    assert not published_metrics(chow)


@pytest.mark.parametrize(
    "change",
    [
        {"lr": 0.01},
        {"max_epochs": 50},
        {"split": "random"},
        {"labels_per_class": 5},
        {"backbone.heads": 4},
        {"monitor": "error"},
        {"rule.cost": 0.3},
        {"noise": 0.1, "noise_kind": "pair"},
        {"ensemble": 2},
    ],
)
def test_any_other_setting_has_no_published_figure(change):
    assert not any(map(published_metrics, planned_arms("paper_cost", **ONE_CELL | change)))
