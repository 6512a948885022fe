import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit, softmax
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.model_selection import cross_val_predict

from nodecwr import Graph, InputError, VoidGuaranteeWarning, calibrate, fit, load_model
from tests.scored import as_arrays, payments

TABLE, IS_FRAUD, TRUE_P = payments()
PROBABILITIES, LABELS = as_arrays(TABLE)
FRAUD = {"scores": "score", "positive": "fraud"}


def three_classes(count=900):
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 3, (count, 3))
    labels = np.array(["cat", "dog", "Eel"])[rng.multinomial(1, softmax(logits, axis=1)).argmax(axis=1)]
    table = pd.DataFrame(softmax(2 * logits, axis=1), columns=["p_cat", "p_dog", "p_eel"])
    return table.assign(id=[f"n{row}" for row in range(count)], label=np.where(np.arange(count) < 700, labels, None))


def test_calibrate_and_the_commands_import_neither_torch_nor_ray_nor_mlflow(tmp_path):
    script = (
        "import sys, numpy as np, nodecwr\n"
        "p = np.random.default_rng(0).random(300)\n"
        "model = nodecwr.calibrate(np.c_[1 - p, p], (p > 0.5).astype(int), risk=0.1)\n"
        "model.summary(), model.save(sys.argv[1]), nodecwr.load_model(sys.argv[1]).predict(np.c_[1 - p, p])\n"
        "from nodecwr.cli import main\n"
        "main('fit cases.csv --scores score --cost 0.2 --out fitted'.split())\n"
        "main('predict fitted cases.csv --out decided.csv'.split())\n"
        "print(sorted({'torch', 'ray', 'mlflow'} & set(sys.modules)))"
    )
    TABLE[3800:4200].to_csv(tmp_path / "cases.csv", index=False)
    printed = subprocess.run([sys.executable, "-c", script, "model"], cwd=tmp_path, capture_output=True, text=True)
    assert printed.stdout.endswith("\n[]\n"), printed.stderr


@pytest.mark.parametrize(
    "aim",
    [
        {"cost": 0.2},
        {"coverage": 0.8},
        {"risk": 0.08},
        {"sets": 0.95},
        {"reviews": 50},
        {"positive": 1, "cost": 0.3, "miss_cost": 10},
        {"positive": 1, "recall": 0.9, "precision": 0.7},
    ],
    ids=str,
)
def test_each_aim_gives_the_same_for_arrays_a_table_and_a_saved_model(aim, tmp_path):
    model = calibrate(PROBABILITIES, LABELS, **aim)
    table = pd.DataFrame({"p_0": PROBABILITIES[:, 0], "p_1": PROBABILITIES[:, 1], "label": LABELS})
    from_table = fit(Graph.from_pandas(table, unlabelled=-1), scores="p_", **aim)
    assert from_table.predictions["accepted"].equals(model.predictions["accepted"])
    assert 0 < model.workload.review < 2000 and model.certified is not False

    model.save(tmp_path / "model")
    loaded = load_model(tmp_path / "model")
    assert loaded.metrics() == model.metrics()
    if "reviews" not in aim:  # which an array without labels shares among all its rows
        decided = ["prediction", "accepted", "confidence", "p_1"]
        assert loaded.predict(PROBABILITIES)[decided].equals(model.predictions[decided])


@pytest.mark.parametrize(
    "distort",
    [lambda p: p, lambda p: p**3, lambda p: 300 + 550 * p, logit, lambda p: p / (1 - p), lambda p: p.round(2)],
    ids=["probability", "cubed", "points", "logit", "odds", "rounded"],
)
def test_any_scale_keeps_its_ranking_and_costs_about_what_the_true_probabilities_do(distort):
    rng = np.random.default_rng(0)
    p = 1 / (1 + np.exp(rng.normal(4, 2, 25_000)))
    amounts, score = rng.lognormal(3, 1.5, len(p)), distort(p)
    labels = np.where(np.arange(len(p)) < 10_000, rng.random(len(p)) < p, -1)
    table = calibrate(score, labels, positive=1, cost=0.3, miss_cost=amounts).predictions
    calibrated = table["p_1"].to_numpy()
    assert (np.diff(calibrated[score.argsort()]) >= 0).all()
    assert len(np.unique(calibrated)) > 0.99 * len(np.unique(score))
    if len(np.unique(score)) > 200:  # two decimals do not say enough about the rare positives
        cost = np.select([~table["accepted"], table["best_guess"] == "1"], [0.3, 1 - p], p * amounts)
        assert cost.mean() < 1.1 * np.minimum(np.minimum(1 - p, p * amounts), 0.3).mean()


def test_most_labels_calibrate_a_guarantee_and_none_trains():
    model = fit(Graph.from_pandas(TABLE), **FRAUD, recall=0.9)
    assert model.metrics()["nodes"] == {"training": 0, "validation": 600, "calibration": 2800, "test": 600}
    assert model.certified and model.threshold.recall.pool_size == 2000


def test_rows_marked_for_training_are_not_used():
    split = np.where(np.arange(len(TABLE)) < 3000, "train", "test")
    seen = TABLE.assign(split=split, score=np.where(split == "train", IS_FRAUD, TABLE["score"]))
    model = fit(Graph.from_pandas(seen), **FRAUD, recall=0.8)
    assert model.certified and set(model.predictions["part"][:3000]) == {"unused"}


def test_scores_of_a_model_that_trained_on_the_labels_get_no_certificate_and_out_of_fold_ones_do():
    x = np.column_stack([logit(TRUE_P), np.random.default_rng(0).normal(size=(len(TABLE), 10))])
    trees = ExtraTreesClassifier(15, min_samples_leaf=3, random_state=0)
    probabilities = trees.fit(x[:4000], LABELS[:4000]).predict_proba(x)
    model = calibrate(probabilities, LABELS, positive=1, recall=0.9)
    assert model.certified is False and not model.metrics()["recall_certificate"]["certified"]
    assert "out-of-fold" in model.summary()[1] and model.metrics()["finding_kinds"][0] == "scores_differ"
    assert "out-of-fold" in calibrate(probabilities, LABELS, cost=0.2).summary()[1]

    probabilities[:4000] = cross_val_predict(trees, x[:4000], LABELS[:4000], method="predict_proba")
    assert calibrate(probabilities, LABELS, positive=1, recall=0.9).certified


def test_scores_that_suit_their_labels_too_well_are_pointed_out_even_if_no_test_tells_the_rows_apart():
    x = np.column_stack([logit(TRUE_P), np.random.default_rng(0).normal(size=len(TABLE))])
    trees = ExtraTreesClassifier(15, min_samples_leaf=3, random_state=0).fit(x[:4000], LABELS[:4000])
    assert "scores_too_good" in calibrate(trees.predict_proba(x), LABELS, cost=0.2).metrics()["finding_kinds"]
    certified = calibrate(trees.predict_proba(x), LABELS, risk=0.05)
    assert certified.certified and "only if your model never trained on these labels" in certified.summary()[0]
    assert not calibrate(PROBABILITIES, LABELS, cost=0.2).evaluation.cautions


def test_several_classes_keep_their_best_guess_and_get_a_temperature():
    table = three_classes()
    model = fit(Graph.from_pandas(table), scores="p_", cost=0.2)
    assert model.threshold.temperature == pytest.approx(2, rel=0.2)
    likeliest = table.filter(like="p_").idxmax(axis=1).str.removeprefix("p_")
    assert model.predictions["best_guess"].str.lower().equals(likeliest)


def test_a_class_with_a_column_and_no_label_is_a_class():
    table = three_classes()
    table["label"] = table["label"].where(table["label"] != "Eel")
    assert fit(Graph.from_pandas(table), scores="p_", cost=0.2).class_names == ("cat", "dog", "eel")
    assert fit(Graph.from_pandas(three_classes().assign(p_value=0.4)), scores="p_", cost=0.2).classes_.size == 3


def test_without_a_positive_class_the_labels_say_which_one_the_column_ranks():
    for score in TABLE["score"], -TABLE["score"]:
        model = fit(Graph.from_pandas(TABLE.assign(score=score)), scores="score", cost=0.2)
        assert np.corrcoef(model.predictions["p_fraud"], TABLE["score"])[0, 1] > 0.95


def test_predict_needs_only_the_scores_and_says_when_a_guarantee_is_void(recwarn):
    edges = pd.DataFrame({"source": TABLE["id"][:50], "target": TABLE["id"][50:100].array})
    model = fit(Graph.from_pandas(TABLE, edges), **FRAUD, recall=0.9)
    again = model.predict(Graph.from_pandas(TABLE[["id", "score", "label"]], expected=model.reads))
    assert again.equals(model.predictions) and not recwarn
    with pytest.warns(VoidGuaranteeWarning):
        model.predict(Graph.from_pandas(TABLE[:3000], expected=model.reads))


def test_evaluate_takes_an_array_with_its_labels():
    table, _, _ = payments(labelled=6000, seed=1)
    probabilities, labels = as_arrays(table)
    model = calibrate(PROBABILITIES, LABELS, cost=0.2)
    with pytest.warns(match="only positions"):
        metrics = model.evaluate(probabilities, labels=labels).to_json()
    assert metrics["test_coverage"] == model.predict(probabilities)["accepted"].mean()


def test_with_times_the_earliest_labels_calibrate_and_nothing_is_certified_for_later_nodes(recwarn):
    timed = TABLE.assign(day=np.arange(len(TABLE)) // 10)
    model = fit(Graph.from_pandas(timed, time="day"), **FRAUD, recall=0.9)
    assert set(model.predictions["part"][:600]) == {"validation"}
    assert model.metrics()["promise_covers"] == "calibration_period" and not model.certified
    latest = model.predict(Graph.from_pandas(timed[4000:], expected=model.reads))
    assert np.array_equal(latest["p_fraud"], model.predictions["p_fraud"][4000:]) and not recwarn


def changed(table, column, value):
    values = table[column].astype(object)
    values[6] = value
    return table.assign(**{column: values.infer_objects() if isinstance(value, float) else values.astype(str)})


@pytest.mark.parametrize(
    ("table", "options", "kind", "words"),
    [
        (changed(TABLE, "score", np.nan), FRAUD, "blank_score", ['row 7 (id "s0-6")', 'column "score"']),
        (changed(TABLE, "score", "high"), FRAUD, None, ["score", "high"]),
        (changed(three_classes(), "p_dog", 0.6), {"scores": "p_"}, "bad_score_sum", ['(id "n6")', '"p_dog"']),
        (changed(three_classes(), "p_dog", -0.1), {"scores": "p_"}, "bad_score", ['row 7 (id "n6"), column "p_dog"']),
        (three_classes().drop(columns="p_dog"), {"scores": "p_"}, "class_without_scores", ['"dog"', '"p_dog"']),
        (changed(three_classes(), "label", "DOG"), {"scores": "p_"}, "class_without_scores", ["DOG", "merge_labels"]),
        (three_classes(), {"scores": "p_dog"}, "one_score_column", ["scores='p_'"]),
        (changed(TABLE, "label", "OK"), FRAUD, "one_score_column", ["OK", "merge_labels"]),
        (TABLE, {"scores": "scor_"}, "unknown_column", ["scor_", "amount, score"]),
        (TABLE, FRAUD | {"positive": "ok"}, "reversed_scores", ['higher for "ok"']),
        (TABLE, FRAUD | {"backbone": "gcn"}, "inapplicable_key", ["backbone"]),
        (changed(TABLE, "amount", -5.0), FRAUD | {"miss_cost": "amount"}, "negative_cost", ["row 7", '"amount"', "-5"]),
        (changed(TABLE, "amount", np.nan), FRAUD | {"miss_cost": "amount"}, "blank_cost", ["row 7", '"amount"']),
        (TABLE, FRAUD | {"miss_cost": "country"}, "bad_cost", ["row 1", '"country"']),
        (TABLE, FRAUD | {"miss_cost": "amont"}, "unknown_column", ["miss_cost='amont'"]),
        (TABLE, FRAUD | {"by": "amount"}, "too_many_groups", ["by='amount'"]),
    ],
)
def test_bad_input_is_refused_with_its_place(table, options, kind, words):
    with pytest.raises(InputError) as error:
        fit(Graph.from_pandas(table), cost=0.3, **options)
    assert kind in (None, error.value.kind) and all(word in str(error.value) for word in words), error.value


@pytest.mark.parametrize(
    ("probabilities", "labels", "words"),
    [
        (np.where(np.arange(6000)[:, None] == 9, np.nan, PROBABILITIES), LABELS, 'row 9, column "p_0"'),
        (np.where(np.arange(6000)[:, None] == 9, np.inf, PROBABILITIES), LABELS, "row 9, column 0"),
        (0.9 * PROBABILITIES, LABELS, "row 0, .* sum to 0.9,"),
        (PROBABILITIES, np.where(np.arange(6000) == 9, 2, LABELS), "row 9: the class 2 has no column"),
        (PROBABILITIES, LABELS[:-1], "labels should have a value for each of the 6,000 rows"),
        (PROBABILITIES, np.array(["ok", "fraud", None])[LABELS], "not names"),
        (PROBABILITIES[None], LABELS, r"shape \(nodes, classes\)"),
        ([["a", "b"]], [0], "array of numbers"),
    ],
)
def test_bad_arrays_are_refused_with_their_place(probabilities, labels, words):
    with pytest.raises(InputError, match=words):
        calibrate(probabilities, labels, cost=0.3)


def test_predict_refuses_bad_scores_too():
    model = calibrate(PROBABILITIES, LABELS, cost=0.3)
    for probabilities, words in (np.ones((4, 3)) / 3, r"\(nodes, 2\)"), ([[0.5, 0.5], [0.2, 0.2]], "row 1"):
        with pytest.raises(InputError, match=words):
            model.predict(probabilities)
    with pytest.raises(InputError, match="does not know their reasons"):
        model.predict(PROBABILITIES, explain=True)
