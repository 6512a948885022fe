import subprocess
import sys

import pytest
from hypothesis import given, strategies

from nodecwr.errors import InputError
from nodecwr.learners import learner_from_keys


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
        ({"backbone": "auto", "weight_decay": 0.1}, "sets weight_decay"),
        ({"objective": "cost", "consistency": 1}, "reject output"),
        ({"objective": "coverage", "backbone.labels": 0.5}, "still take for targets"),
        ({"objective": "mine:Own", "backbone.labels": 0.5}, "still take for targets"),
    ],
)
def test_bad_keys_are_named(keys, message):
    with pytest.raises(InputError, match=message):
        learner_from_keys(keys)


def test_core_needs_no_sweep_library():
    code = "import sys, nodecwr.learners.seeds; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"ray", "mlflow", "optuna", "pandas", "torch_geometric", "sklearn", "matplotlib"} & set(loaded)
