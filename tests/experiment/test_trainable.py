import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import nodecwr
from nodecwr.errors import InputError, NodecwrError
from nodecwr.experiment.datasets import Dataset
from nodecwr.experiment.executors.ray_settings import private_ray
from nodecwr.experiment.executors.resources import Resources
from nodecwr.experiment.executors.scratch import scratch_folder
from nodecwr.experiment.trainable import train_one
from tests.experiment.support import HANG_SECONDS, run, tiny_graph

ROOT = Path(__file__).parents[2]
KEYS = {"objective": "coverage", "lr": 0.02, "max_epochs": 25, "split": "random", "rule.cost": 0.4}
SCRIPT = """
import json, runpy, sys
import ray, nodecwr
from ray import tune

def squared(logits, power=2):
    return (1 - logits.softmax(1)) ** power

ray.init(address="local", num_cpus=1, num_gpus=1, include_dashboard=False)
example = runpy.run_path(sys.argv[1])["search"]("tiny.npz", 6, 0.5)
trainable = nodecwr.trainable("tiny.npz", loss="__main__:squared", max_epochs=12)
own = tune.Tuner(trainable, param_space={"loss.power": 3}).fit()
with open("found.json", "w") as file:
    json.dump([one.metrics for one in [*example, *own]], file, default=str)
"""


def reports(config, every=10, graph=None):
    heard = []
    train_one(
        Dataset(nodecwr.Graph(**graph or tiny_graph()), set_aside=True), config, every, heard.append, Resources(), 0
    )
    return pd.DataFrame(heard).set_index("epoch")


def swept(**keys):
    return run({"seeds": 2, "set_aside": "test"}, data="tiny.npz", **KEYS | keys)[0].results.iloc[1]


def answered(probabilities, labels, accepted):
    return accepted.mean()


def test_it_reports_a_users_metric():
    heard = reports(KEYS | {"metrics": f"{__name__}:answered"})
    assert list(heard["val_answered"]) == list(heard["val_coverage"])


def test_it_reports_as_it_trains_what_a_sweep_finds():
    heard = reports(KEYS | {"seed": np.int64(1)})
    assert list(heard.index) == [10, 20, 25]
    assert all(name.startswith("val_") for name in heard) and {"val_risk", "val_soft_coverage"} <= set(heard)
    shared = [name for name in heard if name != "val_selective_error"]
    assert heard.loc[25, shared].to_dict() == swept()[shared].to_dict()
    # The validation loss still falls in every epoch, so the latest is the best.
    assert heard.loc[10, shared].to_dict() == pytest.approx(swept(max_epochs=10)[shared].to_dict(), abs=1e-5)


def test_test_labels_change_no_report():
    graph = tiny_graph()
    changed = graph | {"y": np.where(graph["test_mask"], 0, graph["y"])}
    pd.testing.assert_frame_equal(*(reports({"max_epochs": 4}, 2, own) for own in (graph, changed)))


@pytest.mark.parametrize("keys", [{"backbone": "trees"}, {"ensemble": 2}])
def test_what_is_no_single_network_reports_at_its_end(keys):
    heard = reports(keys | {"max_epochs": 12}, every=2)
    assert list(heard.index) == [12] and "val_risk" not in heard


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"smothing": 0.1}, 'Did you mean "smoothing"'),
        ({"seed": -1}, "seed=-1"),
        ({"seeds": 3}, "one fit"),
        ({"lr": [0.1, 0.2]}, "one value for each key"),
        ({"rules": "risk", "rule.risk": 0.1}, "calibration nodes"),
    ],
)
def test_a_bad_config_is_named(config, message):
    with pytest.raises(InputError, match=message):
        reports(config)


def test_a_trial_that_diverges_fails():
    with pytest.raises(NodecwrError, match="diverged"):
        reports({"backbone": "gcn", "lr": 1e30})


@pytest.mark.slow
def test_the_example_runs_with_optuna_asha_and_half_a_gpu():
    with scratch_folder() as scratch:
        environment, _ = private_ray(scratch, Resources(), [ROOT / "nodecwr"])
        for name in "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS", "TUNE_MAX_PENDING_TRIALS_PG", "RAY_CHDIR_TO_TRIAL_DIR":
            del environment[name]  # a user's own Tune has its defaults
        command = [sys.executable, "-c", SCRIPT, ROOT / "sweeps" / "own_tuner.py"]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=HANG_SECONDS)
    assert done.returncode == 0, done.stdout + done.stderr
    *example, own = json.loads(Path("found.json").read_text())
    epochs = [trial["epoch"] for trial in example]
    assert len(example) == 6 and min(epochs) == 30 and max(epochs) > 100, "ASHA should stop some trials"
    assert not [name for trial in example for name in trial if "test" in name]
    keys = {"loss": "sweep_plugins:cubed", "max_epochs": 12}
    assert own["val_aurc"] == pytest.approx(reports(keys).loc[12, "val_aurc"], abs=1e-6)
