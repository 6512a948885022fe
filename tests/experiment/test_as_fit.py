import numpy as np
import pytest

import nodecwr
from nodecwr.experiment.retrain import retrain
from tests.experiment.support import SEARCH, run, tiny_graph


def write_graph(labelled, masks):
    parts = {name: part for name, part in tiny_graph(600).items() if name in ("x", "edge_index", "y", *masks)}
    parts["y"][labelled:] = -1
    np.savez("own.npz", **parts)
    return nodecwr.load_graph("own.npz")


@pytest.mark.parametrize(("labelled", "masks"), [(350, ()), (600, ()), (400, ("train_mask", "val_mask"))])
@pytest.mark.parametrize(("rule", "aim"), [("chow", "cost"), ("coverage", "coverage"), ("risk", "risk")])
def test_a_sweep_measures_exactly_what_fit_does(labelled, masks, rule, aim):
    graph, keys = write_graph(labelled, masks), {"backbone": "gcn", "max_epochs": 9, "split": "fit"}
    model = nodecwr.fit(graph, **{aim: 0.45}, seed=1, device="cpu", **keys)
    keys = model.keys | {"data": "own.npz", "split": "fit", f"rule.{aim}": 0.45}
    sweep, _ = run({"seeds": 2, "base": keys, "rules": [rule]})
    row, reported = sweep.results.iloc[1], model.metrics()

    assert row["threshold"] == model.threshold.model_dump_json(exclude={"fitted_score"})
    np.testing.assert_equal(vars(sweep.decisions(row)), vars(model.evaluation.decisions))
    for name in "test_coverage", "test_accuracy", "test_risk", "test_aurc", "test_augrc":
        np.testing.assert_equal(row[name], np.float64(reported[name]))
    assert [len(nodes) for nodes in sweep.split(row).values()] == list(reported["nodes"].values())
    exported, unchanged = retrain(sweep, row)
    assert unchanged and exported.predictions.equals(model.predictions)


ONE_CLASS = {"positive": "1", "cost": 0.3, "miss_cost": 5}


@pytest.mark.parametrize(
    ("rule", "aim"),
    [("chow", {"cost": 0.3}), ("costs", ONE_CLASS), ("certified", {"positive": "1", "recall": 0.6})],
)
def test_seed_0_of_the_default_models_space_is_fit(rule, aim):
    graph = write_graph(350, ())
    model = nodecwr.fit(graph, **aim, device="cpu", max_epochs=12)
    keys = {f"rule.{name}": value for name, value in aim.items()} | {"data": "own.npz", "max_epochs": 12}
    sweep = nodecwr.sweep("default_model", inline=True, gpus_per_trial=0, seeds=1, rules=[rule], **keys)
    row, reported = sweep.results.iloc[0], model.metrics()

    assert model.model.folds == 5 and row["threshold"] == model.threshold.model_dump_json(exclude={"fitted_score"})
    np.testing.assert_equal(vars(sweep.decisions(row)), vars(model.evaluation.decisions))
    for name in reported.keys() & set(row.index) - {"rule", "data"}:
        if reported[name] is not None:
            assert row[name] == pytest.approx(reported[name]), name
    exported, unchanged = retrain(sweep, row)
    assert unchanged and exported.predictions.equals(model.predictions)


def test_a_search_in_folds_never_trains_on_its_test_nodes():
    write_graph(400, ())
    keys = {"data": "own.npz", "split": "fit", "folds": "auto", "tune.trials": 1}
    sweep, _ = run(SEARCH, backbone="gcn", **keys)
    for row in sweep.results.to_dict("records"):
        split = sweep.split(row)
        assert np.isin(split["val"], split["train"]).all() and not np.isin(split["test"], split["train"]).any()


def test_a_positive_class_that_the_graph_lacks_is_refused_before_training():
    write_graph(400, ())
    with pytest.raises(nodecwr.InputError, match="no node has that label"):
        run({"base": {"data": "own.npz", "rule.positive": "x", "rule.recall": 0.9}, "rules": ["certified"]})


@pytest.mark.parametrize("masks", [(), ("train_mask",), ("train_mask", "val_mask")])
def test_a_search_on_fits_split_still_sets_its_test_nodes_aside(masks):
    write_graph(200 * max(len(masks), 1), masks)
    keys = {"data": "own.npz", "split": "fit", "rules": ["risk"], "rule.risk": 0.5, "tune.trials": 1}
    sweep, _ = run(SEARCH, backbone="gcn", **keys)
    first, *others = (sweep.split(row) for row in sweep.results.to_dict("records"))
    for split in others:
        assert list(map(len, split.values())) == list(map(len, first.values()))
        assert len(set().union(*split.values())) == sum(map(len, split.values()))
        for part in "test", "calibration":
            np.testing.assert_array_equal(split[part], first[part])
