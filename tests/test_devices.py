"""Choosing a device, through the commands and Python."""

import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import nodecwr
from nodecwr.cli import main
from nodecwr.core import probe
from nodecwr.errors import InputError
from nodecwr.experiment.executors.resources import Resources
from tests.accounts import QUICK, QUICK_KEYS, write_accounts
from tests.core.forms import HAS_GPU, needs_gpu
from tests.experiment.support import GRID, furnish, runner_for

FIT = ["fit", "bank", "--cost", "0.2", "--out", "model", *QUICK_KEYS]
PREDICT = ["predict", "model", "bank", "--out", "again.csv"]


@pytest.fixture(autouse=True)
def in_a_users_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(furnish(tmp_path))
    write_accounts(tmp_path / "bank")
    probe._try_gpu.cache_clear()
    yield
    probe._try_gpu.cache_clear()


@pytest.fixture
def unusable_card(monkeypatch):
    """As with too old a driver: torch counts a card, and fails when it is used."""
    if HAS_GPU:
        pytest.skip("needs a machine without a GPU")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)


def device_of(model):
    return json.loads(Path(model, "metrics.json").read_text())["device"]


def sweep(**resources):
    return runner_for(GRID).run(Resources(**resources), lambda cell: None)


def test_the_defaults_leave_an_unusable_card_for_the_cpu_and_say_why(unusable_card, caplog):
    main(FIT)
    main(PREDICT)
    assert device_of("model") == "cpu" and set(sweep(inline=True).results["device"]) == {"cpu"}
    assert len(caplog.messages) == 2, "a model that the CPU trained is applied there"
    assert all("Using the CPU" in message and probe.gpu_fault() in message for message in caplog.messages)


def test_a_gpu_that_was_named_is_refused_before_any_work(unusable_card, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["fit", "no such data", *FIT[2:], "--device", "cuda"])
    assert "Cannot use the GPU" in capsys.readouterr().err
    graph = nodecwr.load_graph("bank")
    with pytest.raises(InputError, match="Cannot use the GPU"):
        nodecwr.fit(graph, cost=0.2, device="cuda")
    with pytest.raises(InputError, match="Cannot use the GPU"):
        nodecwr.fit(graph, cost=0.2, device="cpu", **QUICK).predict(graph, device="cuda")
    with pytest.raises(InputError, match="Cannot use the GPU"):
        sweep(gpus_per_trial=0.25)


def test_the_cpu_is_chosen_without_trying_the_card(unusable_card, caplog):
    main([*FIT, "--device", "cpu"])
    main([*PREDICT, "--device", "cpu"])
    sweep(inline=True, gpus_per_trial=0)
    assert not caplog.messages and not probe._try_gpu.cache_info().currsize


@pytest.mark.parametrize("error", [0, 0.01, np.nan])
def test_a_card_must_agree_with_the_cpu(error, monkeypatch):
    curve = probe._learning_curve(probe.CPU)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(probe, "_learning_curve", lambda device: curve + (error if device == probe.GPU else 0))
    assert probe.choose_device(None) == ("cpu" if error else "cuda")


def test_a_forked_process_tries_the_card_again(monkeypatch):
    parent, curve = os.getpid(), np.ones((4, 2))

    def learning_curve(device):
        if device == probe.GPU and os.getpid() != parent:
            raise RuntimeError("Cannot re-initialize CUDA in forked subprocess.")
        return curve

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(probe, "_learning_curve", learning_curve)
    assert probe.choose_device(None) == "cuda"
    monkeypatch.setattr(os, "getpid", lambda: parent + 1)
    assert probe.choose_device(None) == "cpu"
    with pytest.raises(InputError, match="forked subprocess"):
        probe.choose_device("cuda")


def test_an_unknown_device_is_named():
    with pytest.raises(InputError, match='Unknown device "gpu"'):
        nodecwr.fit(nodecwr.load_graph("bank"), cost=0.2, device="gpu")


@pytest.mark.skipif(HAS_GPU, reason="needs a machine without a GPU")
def test_export_says_when_it_lacks_the_sweeps_kind_of_device(capsys):
    manifest = sweep(inline=True).manifest.path
    manifest.write_text(manifest.read_text().replace('"device": "cpu"', '"device": "cuda"'))
    main(["export", "tiny", "objective.cost=0.3", "--to", "model"])
    assert "trained this fit on a GPU" in capsys.readouterr().out


@needs_gpu
@pytest.mark.parametrize(("device", "share"), [("cuda", None), ("cpu", 0)])
def test_export_trains_on_the_kind_of_device_that_the_sweep_did(device, share):
    row = sweep(inline=True, gpus_per_trial=share).results.iloc[0]
    main(["export", "tiny", "objective.cost=0.3", "--to", "model"])
    assert row["device"] == device_of("model") == device
    assert json.loads(Path("model/metrics.json").read_text())["test_coverage"] == pytest.approx(row["test_coverage"])


@needs_gpu
def test_a_model_from_the_gpu_gives_the_same_answers_on_the_cpu():
    main(FIT)
    main([*PREDICT, "--device", "cpu"])
    assert device_of("model") == "cuda"
    pd.testing.assert_frame_equal(pd.read_csv("again.csv"), pd.read_csv("model/predictions.csv"), atol=1e-4)
