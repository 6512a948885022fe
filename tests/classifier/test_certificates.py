"""`certified` speaks of the unlabelled nodes, and is false wherever the calibration nodes are not like them."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

import nodecwr
from nodecwr.diagnostics.exchangeability import scores_differ

TREES = {"backbone": "trees", "max_epochs": 60}
NO_PROMISE = ("promise_for_none", "cannot_certify")


def graph_of(columns, labels, shown):
    table = pd.DataFrame({"id": np.arange(len(labels)), **columns, "label": np.where(shown, labels, "")})
    return nodecwr.Graph.from_pandas(table, pd.DataFrame({"source": [0], "target": [1]}))


def assert_refused_first(model):
    assert model.certified is False and model.metrics()["promise_covers"] is None
    assert model.summary()[1].startswith("Warning: Nothing is certified")
    assert model.metrics()["finding_kinds"][0] == "calibration_differs" and model.promise().kind in NO_PROMISE


def test_an_easy_validation_mask_does_not_calibrate_the_guarantee():
    rng, count = np.random.default_rng(0), 8000
    region, x, shown = rng.integers(4, size=count), rng.normal(size=count), rng.random(count) < 0.3
    labels = np.where((x > 0) ^ (rng.random(count) < np.where(region == 0, 0.01, 0.15)), "p", "q")
    split = np.where(shown, np.select([region == 0, region == 1], ["val", "test"], "train"), "")
    model = nodecwr.fit(graph_of({"x": x, "split": split}, labels, shown), risk=0.05, **TREES)
    assert model.certified is False and not model.predictions["accepted"].any()
    assert set(region[model.predictions["part"] == "calibration"]) == {0, 1, 2, 3}
    assert "calibration_drawn" in [line.kind for line in model.evaluation.data_summary]


def test_a_column_from_a_model_of_the_same_labels_gets_no_certificate():
    rng, count = np.random.default_rng(1), 8000
    x, shown = rng.normal(size=(count, 20)), rng.random(count) < 0.3
    is_fraud = rng.random(count) < expit(0.8 * x[:, :3].sum(axis=1) - 3)
    older = lightgbm.LGBMClassifier(n_estimators=60, verbose=-1, n_jobs=1).fit(x[shown], is_fraud[shown])
    graph = graph_of({"older": older.predict_proba(x)[:, 1]}, np.where(is_fraud, "fraud", "ok"), shown)
    model = nodecwr.fit(graph, positive="fraud", recall=0.9, **TREES)
    assert_refused_first(model)
    assert "a column from an older model" in model.summary()[1]


@pytest.mark.parametrize("jitter", [0, 0.01], ids=["copies", "near copies"])
@pytest.mark.parametrize("num_copied", [400, 40])
def test_copies_of_labelled_rows_get_no_certificate(jitter, num_copied):
    rng = np.random.default_rng(2)
    x = rng.normal(size=(1400, 8))
    labels = np.where(rng.random(1400) < expit(x[:, 0]), "a", "b")
    rows = np.concatenate([np.arange(num_copied).repeat(4), np.arange(num_copied, 1400)])
    x = x[rows] + jitter * rng.normal(size=(len(rows), 8))
    graph = graph_of({f"x{column}": x[:, column] for column in range(8)}, labels[rows], rows < 400)
    assert_refused_first(nodecwr.fit(graph, risk=0.1, **TREES))


def test_after_reviews_the_promise_says_whom_it_covers(tmp_path):
    rng, count = np.random.default_rng(0), 8000
    x, shown = rng.normal(size=count), rng.random(count) < 0.4
    labels = np.where(rng.random(count) < expit(3 * x - 4), "fraud", "ok")
    before = nodecwr.fit(graph_of({"x": x}, labels, shown), positive="fraud", recall=0.8, **TREES)
    assert before.certified and before.metrics()["promise_covers"] == "unlabelled"

    reviewed = (before.predictions["priority"] <= 300).fillna(False).to_numpy(bool)
    graph = graph_of({"x": x, "split": np.where(reviewed, "extra", "")}, labels, shown | reviewed)
    nodecwr.fit(graph, positive="fraud", recall=0.8, **TREES).save(tmp_path / "model")
    after = nodecwr.load_model(tmp_path / "model")
    assert after.certified is False and after.metrics()["promise_covers"] == "unlabelled_and_extra"
    assert "unlabelled and the 300 reviewed nodes taken together" in after.promise()
    is_cleared = (after.predict(graph)["prediction"] == "ok").to_numpy() & ~reviewed
    assert is_cleared[~shown & (labels == "fraud")].mean() <= 0.2


@pytest.mark.parametrize("levels", [None, 5], ids=["distinct", "tied"])
def test_random_labels_seldom_raise_the_alarm(levels):
    rng = np.random.default_rng(0)
    draw = rng.standard_normal if levels is None else lambda size: rng.integers(levels, size=size).astype(float)
    alarms = sum(scores_differ(draw(200), draw(1000)) for _ in range(100))
    assert alarms <= stats.binom.ppf(0.99, 100, 0.01)


@pytest.mark.parametrize("low", [0.98, 0.9], ids=["tail", "band"])
def test_a_small_missing_part_of_the_scores_is_seen(low):
    rng = np.random.default_rng(0)
    calibration, unlabelled = rng.random(800), rng.random(5000)
    unlabelled = unlabelled[(unlabelled < low) | (unlabelled > low + 0.04)]
    assert scores_differ(calibration, unlabelled)


def test_the_reported_coverage_is_that_of_the_unlabelled_nodes(tmp_path):
    rng, count = np.random.default_rng(0), 2000
    x, shown = rng.normal(size=count), np.arange(count) < 100
    model = nodecwr.fit(
        graph_of({"x": x}, np.where(rng.random(count) < expit(2 * x), "a", "b"), shown), cost=0.2, **TREES
    )
    coverage = model.predictions["accepted"][~shown].mean()
    model.save(tmp_path / "model")
    for stored in model, nodecwr.load_model(tmp_path / "model"):
        assert stored.metrics()["coverage"] == coverage
        (line,) = [line for line in stored.summary() if "coverage" in line.lower()]
        assert f"{coverage:.1%} of the 1,900 unlabelled" in line
    assert f"{coverage:.1%}" in (tmp_path / "model" / "report.html").read_text()
