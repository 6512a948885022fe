"""A rare class: the aims that are about it, and what `fit` says when its figures would mislead."""

import json

import numpy as np
import pandas as pd
import pytest

import nodecwr
from nodecwr.data.graph import Graph
from nodecwr.errors import InputError
from tests.accounts import QUICK

COUNT, RATE = 12_000, 0.05
RNG = np.random.default_rng(0)
BAD = RNG.random(COUNT) < RATE
X = RNG.normal(size=(COUNT, 3)) + 2.5 * BAD[:, None] * [1, 0, 0]
AT_RANDOM, SOUGHT_OUT = RNG.random(COUNT) < 0.4, RNG.random(COUNT) < np.where(BAD, 0.4, 0.04)


def fitted(shown=AT_RANDOM, x=X, time=None, **aim):
    """By a linear model, as the truth is."""
    graph = Graph(x=x, edge_index=[[0], [1]], y=np.where(shown, BAD, -1), class_names=["ok", "bad"], time=time)
    return nodecwr.fit(graph, **aim, **QUICK | {"backbone": "sgc", "max_epochs": 100, "lr": 0.2})


@pytest.fixture(scope="module")
def priced():
    return fitted(positive="BAD", cost=0.3, miss_cost=20)


def test_costs_are_near_the_best_in_hindsight_and_are_reported_truly(priced):
    table = priced.predictions[~AT_RANDOM]
    bad, p = BAD[~AT_RANDOM], table["p_bad"].to_numpy()
    paid = np.select([~table["accepted"], table["prediction"] == "bad"], [0.3, ~bad], 20 * bad).mean()
    cuts = np.quantile(p, np.linspace(0, 1, 101))
    best = min(np.select([p < low, p >= high], [20 * bad, ~bad], 0.3).mean() for low in cuts for high in cuts[-12:])
    low, high = priced.metrics()["test_risk_interval"]
    assert paid < 1.1 * best and low < paid < high


def test_the_likeliest_positives_without_a_label_are_reviewed_first(priced):
    table = priced.predictions
    assert list(table)[5:] == ["label", "part", "priority", "p_ok", "p_bad"]
    assert table["priority"].notna().equals((table["prediction"] != "ok") & ~AT_RANDOM)
    assert table["part"].notna().equals(pd.Series(AT_RANDOM)) and table["label"].notna().equals(pd.Series(AT_RANDOM))
    queue = table.dropna(subset="priority").sort_values("priority")
    assert queue["p_bad"].is_monotonic_decreasing and list(queue["priority"]) == list(range(1, len(queue) + 1))


def test_the_summary_gives_outcomes_first_and_survives_saving(priced, tmp_path):
    metrics, (opening, _, *lines) = priced.metrics(), priced.summary()
    assert opening.startswith('Of 100 "bad" cases it flags')
    bad = metrics["classes"][1]
    assert lines[1].split()[0] == "flagged" and lines[2].split()[:2] == ["bad", str(bad["found"])]
    assert metrics["test_recall"] == pytest.approx(1 - bad["missed"] / bad["nodes"])
    assert metrics["commonest_class"]["risk"] == pytest.approx(20 * bad["nodes"] / metrics["test_nodes"])
    assert metrics["representative"] and metrics["certified"] is None and metrics["warnings"] == []
    assert "left for review" in priced._repr_html_()
    priced.save(tmp_path / "model")
    assert "Cases to review" in (tmp_path / "model" / "report.html").read_text()
    assert nodecwr.load_model(tmp_path / "model").metrics() == json.loads((tmp_path / "model/metrics.json").read_text())


def test_recall_and_precision_are_certified_and_met():
    model = fitted(positive="bad", recall=0.85, precision=0.5)
    answers = model.predictions["prediction"][~AT_RANDOM]
    assert model.metrics()["certified"] and (answers == "ok").mean() > 0.5
    assert (answers[BAD[~AT_RANDOM]] != "ok").mean() > 0.85 and BAD[~AT_RANDOM][answers == "bad"].mean() > 0.5


@pytest.mark.parametrize("aim", [{"risk": 0.1}, {"cost": 0.3}, {"coverage": 0.9}])
def test_an_aim_that_the_commonest_class_meets_is_said_first(aim):
    first = fitted(x=X[:, 1:], **aim).summary()[1]
    assert first.startswith('Warning: Always answering "ok"') and "positive='bad' with recall=" in first
    assert "--positive bad with --recall" in first.with_flags()


def test_labels_that_were_sought_out_are_noticed_and_void_a_guarantee():
    model = fitted(SOUGHT_OUT, positive="bad", precision=0.6)
    assert "do not look like the unlabelled" in model.summary()[1] and "base_rate=" in model.summary()[1]
    metrics = model.metrics()
    assert model.threshold.precision.certified and "nothing is certified for those" in model.promise()
    assert not (metrics["certified"] or metrics["precision_certificate"]["certified"] or metrics["representative"])


def test_a_base_rate_mends_the_probabilities_and_keeps_a_recall():
    rate = BAD[~SOUGHT_OUT].mean()
    model = fitted(SOUGHT_OUT, positive="bad", recall=0.8, base_rate=rate)
    assert model.predictions["p_bad"][~SOUGHT_OUT].mean() == pytest.approx(rate, rel=0.3)
    assert model.certified and not any("Warning" in line or "accuracy" in line for line in model.summary())


def test_no_base_rate_excuses_labels_that_were_picked_by_a_column():
    model = fitted(X[:, 1] > 0, positive="bad", recall=0.8, base_rate=RATE)
    assert '"x[1]" is higher' in model.summary()[1] and model.certified is False


def test_nothing_is_certified_for_later_nodes():
    model = fitted(time=np.arange(COUNT), risk=0.03)
    assert model.threshold.certificate.certified and model.certified is False and "later nodes" in model.promise()


@pytest.mark.parametrize(
    ("aim", "message"),
    [
        ({"recall": 0.9}, "--recall is about one class"),
        ({"positive": "bad"}, "exactly one aim"),
        ({"positive": "bad", "recall": 0.9, "cost": 0.3}, "exactly one aim"),
        ({"positive": "bad", "recall": 1}, "--recall 1"),
        ({"positive": "bad", "risk": 0.1, "miss_cost": 5}, "--miss-cost needs --cost"),
        ({"positive": "bad", "cost": 0.1, "miss_cost": -5}, "--miss-cost -5"),
        ({"positive": "bad", "cost": 0.1, "base_rate": 4}, "--base-rate 4"),
        ({"positive": "bad", "precision": 0.9, "base_rate": 0.04}, "precision cannot be certified"),
        ({"positive": "bad", "risk": 0.1, "base_rate": 0.04}, "risk cannot be certified"),
        ({"positive": "evil", "cost": 0.1}, "Classes: ok, bad"),
    ],
)
def test_an_aim_that_means_nothing_is_refused(aim, message):
    with pytest.raises(InputError) as refusal:
        fitted(**aim)
    assert message in refusal.value.finding.with_flags() and "--" not in str(refusal.value)
