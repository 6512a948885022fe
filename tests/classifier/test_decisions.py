"""Costs by row, a number of reviews and groups, from the fit to `predict`, `evaluate` and a saved model."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

from nodecwr import ChangedGraphWarning, Graph, InputError, VoidGuaranteeWarning, calibrate, fit, load_model
from nodecwr.classifier.groups import GroupOutcomes, worst_first
from nodecwr.core.types import Labelled
from nodecwr.metrics import Interval
from nodecwr.rules import RiskRule
from nodecwr.rules.protocol import evaluate
from tests.accounts import QUICK, accounts
from tests.rules.simulated import simulated
from tests.scored import as_arrays, payments

TABLE, IS_FRAUD, _ = payments()
GRAPH = Graph.from_pandas(TABLE)
NEXT_WEEK, NEXT_FRAUD, _ = payments(3000, labelled=0, seed=1)
FRAUD = {"scores": "score", "positive": "fraud"}


def read(table, model):
    return Graph.from_pandas(table, expected=model.reads)


def with_truth(table, is_fraud):
    return table.assign(label=np.where(is_fraud, "fraud", "ok"))


def test_the_amount_orders_the_queue_with_its_flags_and_is_what_a_miss_costs():
    model = fit(GRAPH, **FRAUD, cost=0.3, miss_cost="amount")
    table = model.predictions
    assert table["priority"].notna().equals(table["label"].isna() & (table["prediction"] != "ok"))
    queue = table.assign(loss=table["p_fraud"] * TABLE["amount"]).dropna(subset="priority").sort_values("priority")
    assert queue["accepted"].any() and (np.diff(queue["loss"]) < 1e-4).all()

    tested = table["part"] == "test"
    costs = np.select(
        [~table["accepted"], table["prediction"] == table["label"], IS_FRAUD], [0.3, 0, TABLE["amount"]], 1
    )
    assert model.metrics()["test_risk"] == pytest.approx(costs[tested].mean())
    assert model.metrics()["commonest_class"]["risk"] == pytest.approx((IS_FRAUD * TABLE["amount"])[tested].mean())


@pytest.mark.parametrize("costs", [{}, {"miss_cost": "amount"}, {"miss_cost": 20, "cost": 0.3}], ids=str)
def test_fit_predict_and_evaluate_each_leave_exactly_so_many(costs):
    model = fit(GRAPH, **FRAUD, reviews=200, **costs)
    assert model.workload.review == 200
    assert model.metrics()["test_coverage"] == pytest.approx(0.9, abs=0.03)
    for count in 3000, 500, 120:
        assert (~model.predict(read(NEXT_WEEK[:count], model))["accepted"]).sum() == min(count, 200)
    evaluation = model.evaluate(read(with_truth(NEXT_WEEK, NEXT_FRAUD), model))
    assert np.array_equal(evaluation.decisions.accepted, model.predict(read(NEXT_WEEK, model))["accepted"])


def test_each_group_gets_its_figures_and_the_worst_is_named():
    model = fit(GRAPH, **FRAUD, cost=0.3, miss_cost=5, by="Country")
    metrics = model.metrics()
    table = model.predictions
    assert table["group"].tolist() == TABLE["country"].tolist()
    india = table[(table["part"] == "test") & (table["group"] == "India")]
    answers = india[india["accepted"]]
    counts = {
        "coverage": india["accepted"],
        "error": answers["prediction"] != answers["label"],
        "recall": india["prediction"][india["label"] == "fraud"] != "ok",
    }
    (reported,) = (group for group in metrics["groups"] if group["name"] == "India")
    for name, is_true in counts.items():
        assert reported[name] == pytest.approx(is_true.mean())
        interval = binomtest(int(is_true.sum()), len(is_true)).proportion_ci()
        assert reported[f"{name}_interval"] == pytest.approx(interval)
    assert metrics["worst_group"] == "India" and 'The worst group is "India"' in "".join(model.summary())
    assert table["accepted"].equals(fit(GRAPH, **FRAUD, cost=0.3, miss_cost=5).predictions["accepted"])


def test_a_guarantee_leaves_small_and_new_groups_to_people_and_says_so(tmp_path):
    fit(GRAPH, **FRAUD, recall=0.8, by="country").save(tmp_path / "model")
    model = load_model(tmp_path / "model")
    groups = {group["name"]: (group["certified"], group["too_few_labels"]) for group in model.metrics()["groups"]}
    assert groups == dict.fromkeys(["France", "Ghana", "India"], (True, False)) | {"Nauru": (False, True)}
    assert model.guaranteed and not model.certified
    assert "too few labels, and are left to people: Nauru" in model.promise()

    renamed = NEXT_WEEK.assign(country=NEXT_WEEK["country"].replace({"Ghana": "Peru", "France": "FRANCE"}))
    with pytest.warns(ChangedGraphWarning) as caught:
        table = model.predict(read(renamed, model))
    assert [warning.message.finding.kind for warning in caught] == ["void_guarantee", "new_groups"]
    assert table.groupby("group")["accepted"].any().to_dict() == {
        "France": True,
        "India": True,
        "Nauru": False,
        "Peru": False,
    }
    with pytest.warns(ChangedGraphWarning, match="Peru"):
        evaluation = model.evaluate(read(with_truth(renamed, NEXT_FRAUD), model))
    assert evaluation.worst_group.name == "Peru"

    with pytest.warns(VoidGuaranteeWarning):
        model.predict(read(TABLE.assign(country=TABLE["country"][::-1].array), model))
    with pytest.raises(InputError, match='lacks the column "country"'):
        model.predict(read(TABLE.drop(columns="country"), model))


def test_groups_may_be_numbers_keys_or_blank():
    numbers = TABLE["country"].map({"France": 33, "Ghana": 233})
    assert fit(Graph.from_pandas(TABLE.assign(code=numbers)), **FRAUD, cost=0.3, by="code").evaluation.group_names == (
        "",
        "233",
        "33",
    )
    model = fit(Graph.from_pandas(TABLE, link="country"), **FRAUD, recall=0.8, by="country")
    assert model.predict(read(TABLE, model)).equals(model.predictions)


def test_dates_name_groups_as_dates_and_are_no_costs():
    months = np.array(["2024-01-01", "2024-02-01", None])[np.arange(len(TABLE)) % 3]
    graph = Graph.from_pandas(TABLE.assign(month=months))
    assert fit(graph, **FRAUD, cost=0.3, by="month").evaluation.group_names == ("", "2024-01-01", "2024-02-01")
    with pytest.raises(InputError, match="holds dates"):
        fit(graph, **FRAUD, cost=0.3, miss_cost="month")


def test_of_many_small_groups_that_are_alike_none_is_blamed():
    model = fit(Graph.from_pandas(TABLE.assign(shop=np.arange(len(TABLE)) % 300)), **FRAUD, cost=0.3, by="shop")
    summary = model.summary()
    assert "does worst" not in summary[0] and "that may be chance" in "".join(summary)


def test_groups_whose_intervals_all_reach_the_best_are_ordered_by_their_estimates():
    recalls = {"perfect": Interval(1, 0, 1), "poor": Interval(0.2, 0, 1), "surely poor": Interval(0.5, 0.4, 0.6)}
    groups = [GroupOutcomes(name, 5, recall, recall, recall) for name, recall in recalls.items()]
    assert [group.name for group in worst_first(groups, "recall")] == ["surely poor", "poor", "perfect"]


def test_arrays_of_groups_and_costs_go_with_an_array_of_scores():
    probabilities, labels = as_arrays(TABLE)
    columns = {"by": TABLE["country"], "miss_cost": TABLE["amount"].to_numpy()}
    model = calibrate(probabilities, labels, positive=1, cost=0.3, **columns)
    from_table = fit(GRAPH, **FRAUD, cost=0.3, miss_cost="amount", by="country")
    predicted = model.predict(probabilities, **columns)
    assert (predicted["accepted"] != from_table.predictions["accepted"]).mean() < 0.001
    assert predicted["group"].equals(from_table.predictions["group"])
    assert np.array_equal(model.predict_proba(probabilities)[:, 1], predicted["p_1"])
    with pytest.raises(InputError, match="miss_cost="):
        model.predict(probabilities, by=TABLE["country"])


@pytest.mark.parametrize(
    "aim",
    [{"reviews": 20, "positive": "reject", "miss_cost": "balance", "by": "verified"}, {"risk": 0.3, "by": "country"}],
    ids=str,
)
def test_a_trained_model_decides_alike_once_saved(aim, tmp_path):
    nodes, edges = accounts(700)
    model = fit(Graph.from_pandas(nodes, edges), **aim, **QUICK)
    model.save(tmp_path / "model")
    loaded = load_model(tmp_path / "model")
    pd.testing.assert_frame_equal(
        loaded.predict(Graph.from_pandas(nodes, edges, expected=loaded.reads)), model.predictions
    )
    assert loaded.metrics() == model.metrics() and 0 < model.workload.review < model.workload.nodes
    assert "reviews" not in aim or model.workload.review == 20


@pytest.mark.parametrize(
    ("aim", "words"),
    [
        ({"reviews": 10, "risk": 0.1}, "exactly one aim"),
        ({"reviews": -1}, "reviews=-1"),
        ({"reviews": 2.5}, "reviews=2.5"),
        ({"reviews": 10, "miss_cost": 5}, "positive="),
        ({"cost": 0.3, "positive": "fraud", "miss_cost": -5}, "miss_cost=-5.*greater than 0"),
        ({"by": "country"}, "exactly one aim"),
    ],
)
def test_aims_that_make_no_sense_are_refused(aim, words):
    with pytest.raises(InputError, match=words):
        fit(GRAPH, scores="score", **aim)


def test_each_test_fold_is_decided_under_the_models_own_guarantee():
    """The folds here have the model's own scores, so only a threshold of their own could change their coverage."""
    folds = {f"fold {fold}": np.arange(fold, 200, 4) for fold in range(1, 4)}
    val_scores, val_labels = simulated(200, spread=4)
    held_out = {name: Labelled(nodes, val_labels[nodes]) for name, nodes in folds.items()}
    tested = np.concatenate(list(folds.values()))
    held_out |= {"val": Labelled(np.arange(200), val_labels), "test": Labelled(tested, val_labels[tested])}
    rule = RiskRule(risk=0.12)
    for seed in range(1, 25):
        calibration_scores, labels = simulated(120, seed=seed, spread=4)
        held_out["calibration"] = Labelled(200 + np.arange(120), labels)
        scores = dict.fromkeys([*folds, "val"], val_scores) | {"calibration": calibration_scores}
        threshold, evaluated = evaluate(scores, held_out, rule)
        of_model = rule.decide(val_scores[tested], threshold).accepted.mean()
        assert evaluated["test"].decisions.accepted.mean() == pytest.approx(of_model, abs=0.05)
