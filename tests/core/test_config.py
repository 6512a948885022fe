import subprocess
import sys

import pytest
from hypothesis import given, strategies

from nodecwr.errors import InputError
from nodecwr.learners import drop_inapplicable_keys, learner_for_fit, learner_from_keys, learner_keys
from nodecwr.rules import ChowRule


@given(
    backbone=strategies.sampled_from(["gat", "gcn", "sgc", "appnp", "sage", "mlp", "my.models:Net"]),
    loss=strategies.sampled_from(["ce", "mse", "mae", "hinge", "mine:loss"]),
    objective=strategies.sampled_from(["plain", "cost", "coverage"]),
    lr=strategies.floats(1e-6, 10),
)
def test_keys_survive_a_round_trip_as_text(backbone, loss, objective, lr):
    config = learner_from_keys({"backbone": backbone, "loss": loss, "objective": objective, "lr": lr})
    as_text = {key: str(value) for key, value in config.to_keys().items() if value is not None}
    assert learner_from_keys(as_text) == config


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"smothing": 0.1}, 'Unknown key "smothing". Did you mean "smoothing"'),
        ({"backbone": "gatt"}, 'Did you mean "gat"'),
        ({"objective": "cost", "objective.cost": 1.5}, "objective.cost=1.5: it should be less than or equal to 1"),
        ({"objective": "coverage", "objective.coverage": 0}, "objective.coverage=0"),
        ({"backbone": "sgc", "backbone.heads": 2}, "backbone.heads means nothing for backbone sgc"),
        ({"lr": "nan"}, "lr=nan"),
        ({"lr": True}, "lr=True"),
        ({"backbone.heads": 64, "backbone.hidden": 64}, "4096"),
        ({"loss": "my losses:x"}, "import path"),
        ({"backbone": "auto", "objective": "cost"}, "name a backbone"),
        ({"backbone": "auto", "weight_decay": 0.1}, "weight_decay means nothing for backbone auto"),
        ({"backbone": "trees", "lr": 0.005}, "lr means nothing for backbone trees"),
        ({"backbone": "trees", "loss.power": 0.5}, "loss.power means nothing for backbone trees"),
        ({"backbone": "trees", "objective": "mine:Own"}, "objective=mine:Own means nothing for backbone trees"),
        ({"backbone": "trees", "backbone.hidden": 8}, "backbone.hidden means nothing for backbone trees"),
        ({"backbone": "trees", "backbone.leafs": 8}, 'Did you mean "backbone.leaves"'),
        ({"backbone": "sign", "rescale": True}, "rescale means nothing for backbone sign"),
        ({"backbone": "propagation", "monitor": "loss"}, "monitor means nothing for backbone propagation"),
        ({"backbone": "auto", "lr": 0}, "lr=0: it should be greater than 0"),
        ({"objective": "cost", "consistency": 1}, "reject output"),
        ({"objective": "coverage", "backbone.labels": 0.5}, "still take for targets"),
        ({"objective": "mine:Own", "backbone.labels": 0.5}, "still take for targets"),
    ],
)
def test_bad_keys_are_named(keys, message):
    with pytest.raises(InputError, match=message):
        learner_from_keys(keys)


SCHEDULE = {"max_epochs", "patience", "ensemble"}


@pytest.mark.parametrize(
    ("backbone", "expected"),
    [
        ("propagation", set()),
        ("trees", SCHEDULE),
        ("auto", SCHEDULE | {"smoothing", "lr", "monitor", "effort"}),
        ("sign", SCHEDULE | {"loss", "smoothing", "lr", "weight_decay", "monitor"}),
        ("gcn", SCHEDULE | {"loss", "smoothing", "consistency", "lr", "weight_decay", "monitor", "rescale"}),
    ],
)
def test_a_learner_has_only_the_keys_that_mean_something_for_it(backbone, expected):
    learner = learner_for_fit({"backbone": backbone})
    keys = learner.to_keys()
    assert {key for key in keys if "." not in key} == expected | {"backbone", "objective"}
    assert set(learner_keys({"backbone": backbone})) == set(keys) | SCHEDULE
    assert learner_from_keys(keys) == learner


def test_fit_has_the_defaults_that_the_manual_lists_and_auto_has_them_everywhere():
    keys = learner_for_fit({"backbone": "gcn"}).to_keys()
    documented = {"lr": 0.02, "weight_decay": 5e-4, "max_epochs": 300, "patience": 100, "monitor": "calibrated"}
    assert keys.items() >= (documented | {"ensemble": 2, "rescale": True}).items()
    assert learner_from_keys({"backbone": "auto"}) == learner_for_fit({})


def test_a_learner_without_epochs_takes_limits_on_them_and_is_the_same():
    limited = learner_from_keys({"backbone": "propagation", "max_epochs": 5, "patience": 2, "ensemble": 3})
    assert limited == learner_from_keys({"backbone": "propagation"})


def test_dropping_inapplicable_keys_keeps_all_others():
    kept = {"data": "cora", "backbone": "trees", "backbone.leaves": 4, "objective": "plain", "max_epochs": 7}
    assert drop_inapplicable_keys(kept | {"lr": 0.005, "loss": "not.importable:loss", "loss.gamma": 2}) == kept


@pytest.mark.parametrize(
    ("keys", "monitor"),
    [
        ({}, "objective"),
        ({"objective": "coverage"}, "loss"),
        ({"objective": "coverage", "monitor": "error"}, "error"),
        ({"backbone": "sign"}, "objective"),
        ({"backbone": "auto"}, "calibrated"),
        ({"backbone": "trees"}, "loss"),
        ({"backbone": "propagation"}, None),
    ],
)
def test_the_monitor_used_has_its_default_resolved(keys, monitor):
    assert learner_from_keys(keys).monitor_used == monitor


def test_a_bad_option_is_worded_for_python_and_for_the_shell():
    with pytest.raises(InputError) as raised:
        ChowRule.from_fields({"cost": -1}, "rule.", flags=["cost"])
    assert raised.value.kind == "invalid_option"
    assert str(raised.value).startswith("cost=-1: it should be")
    assert raised.value.finding.with_flags().startswith("--cost -1: it should be")


def test_a_validators_error_keeps_its_kind_and_a_users_braces_stay_text():
    with pytest.raises(InputError) as raised:
        learner_from_keys({"objective": "cost", "consistency": 1})
    assert raised.value.kind == "consistency_with_cost"
    with pytest.raises(InputError, match=r"lr=\{oops\}: it should be"):
        learner_from_keys({"lr": "{oops}"})


def test_core_needs_no_sweep_library():
    code = "import sys, nodecwr.learners.stored; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"ray", "mlflow", "optuna", "pandas", "torch_geometric", "sklearn", "matplotlib"} & set(loaded)
