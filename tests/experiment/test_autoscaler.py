"""Sweeps on a head with no CPUs and no workers, whose autoscaler starts real nodes through Ray's fake provider."""

import json
import os
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from nodecwr.experiment.executors.ray_settings import PRIVATE, QUIET
from nodecwr.experiment.executors.scratch import marks, scratch_folder
from nodecwr.experiment.results import load_sweep
from tests.experiment.support import Command, wait_until, waiting_workers
from tests.tracking.helpers import unused_port

HEAD_ID = "f" * 51 + "00000"
SMALL = {"object_store_memory": 10**8}
CPU_NODES = {"resources": {"CPU": 1, **SMALL}, "max_workers": 2}
GPU_NODES = {"resources": {"CPU": 2, "GPU": 1, **SMALL}, "max_workers": 1}


@contextmanager
def autoscaled(version, **node_types):
    """Yields a way to sweep there. Ray's `AutoscalingCluster` would stop every other Ray on the machine."""
    address = f"127.0.0.1:{unused_port()}"
    types = node_types | {"ray.head.default": {"resources": {"CPU": 0}, "max_workers": 0}}
    config = {
        "cluster_name": "fake",
        "max_workers": 3,
        "provider": {
            "type": "external",
            "module": "tests.experiment.held_provider.HeldProvider",
            "gcs_address": address,
            "launch_multiple": True,
            **dict.fromkeys(["use_node_id_as_ip", "disable_node_updaters", "disable_launch_config_check"], True),
        },
        "head_node_type": "ray.head.default",
        "available_node_types": {name: {"node_config": {}, **kind} for name, kind in types.items()},
        "upscaling_speed": 1.0,
        "idle_timeout_minutes": 5,
        "auth": {},
        "docker": {},
        "file_mounts": {},
        "cluster_synced_files": [],
        **{f"{step}_commands": [] for step in ("initialization", "setup", "head_setup", "worker_setup")},
        **{f"{node}_start_ray_commands": [] for node in ("head", "worker")},
    }
    env = os.environ | QUIET | PRIVATE
    with scratch_folder() as home, (home / "head.log").open("w") as log:
        (home / "ray_bootstrap_config.yaml").write_text(json.dumps(config))
        head = {"HOME": str(home), "RAY_TMPDIR": str(home), "PYTHONPATH": str(Path(__file__).parents[2]), **marks(home)}
        head |= {"RAY_FAKE_CLUSTER": "1", "AUTOSCALER_UPDATE_INTERVAL_S": "1", "RAY_CLOUD_INSTANCE_ID": HEAD_ID}
        head |= {"RAY_enable_autoscaler_v2": str(version - 1), "RAY_OVERRIDE_NODE_ID_FOR_TESTING": HEAD_ID}
        options = f"--head --num-cpus=0 --include-dashboard=false --port={address.partition(':')[2]}".split()
        options += ["--object-store-memory=100000000", f"--autoscaling-config={home}/ray_bootstrap_config.yaml"]
        start = [Path(sys.executable).with_name("ray"), "start", *options]
        done = subprocess.run(start, cwd=home, env=env | head, stdout=log, stderr=log)
        assert done.returncode == 0, Path(log.name).read_text()
        yield lambda *arguments: Command("grid.yaml", *arguments, "--address", address, env=env)


@pytest.mark.slow
@pytest.mark.parametrize("version", [2, 1])
def test_a_sweep_grows_a_cluster_from_nothing_and_uses_every_node_that_joins(version):
    Path("gate").write_text("0")
    Path("booting").touch()
    with (
        autoscaled(version, cpu=CPU_NODES) as sweep,
        sweep("loss=sweep_plugins:gated", "objective.cost=0.2,0.4,0.6") as command,
    ):
        wait_until(lambda: "Waiting for the autoscaler" in command.output(), command)
        Path("booting").unlink()
        workers = wait_until(lambda: len(found := waiting_workers()) == 2 and found, command)
        Path("gate").unlink()
        command.finished()
    assert len({worker["node"] for worker in workers} - {HEAD_ID}) == 2
    assert [worker["gpus"] for worker in workers] == [[], []]
    assert len(load_sweep("runs", "grid").results) == 3 * 2 * 2


@pytest.mark.slow
def test_the_default_share_follows_the_node_that_comes_and_ray_may_refuse_what_no_node_type_has(monkeypatch):
    """Importing this plug-in holds a worker at the gate, before it looks for the card that is not there."""
    Path("held.py").write_text("from sweep_plugins import plain, wait_if_worker\n\nwait_if_worker()\n")
    Path("gate").write_text("0")
    monkeypatch.setenv("RAY_enable_infeasible_task_early_exit", "true")
    with autoscaled(2, gpu=GPU_NODES) as sweep:
        refusal = sweep("--cpus-per-trial", "3").finished(code=2)
        assert re.search("No node can give a trial 3 CPU .* no autoscaler can start one", refusal)
        with sweep("loss=held:plain") as command:
            workers = wait_until(lambda: len(found := waiting_workers()) == 2 and found, command)
    assert [worker["gpus"] for worker in workers] == [["0"], ["0"]]


@pytest.mark.slow
def test_a_share_of_a_gpu_that_never_comes_is_refused_after_the_wait(monkeypatch):
    monkeypatch.setenv("NODECWR_NODE_WAIT_SECONDS", "3")
    with autoscaled(2, cpu=CPU_NODES) as sweep:
        refusal = sweep("--gpus-per-trial", "0.57").finished(code=2)
    assert "No node can give a trial 1 CPU and 0.57 GPU, and none came in 3 seconds" in refusal
