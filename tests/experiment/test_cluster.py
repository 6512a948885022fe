"""`--address`, against real Ray nodes that run in another folder and cannot import the user's plug-ins."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from nodecwr.experiment.executors.ray_settings import PRIVATE, QUIET
from nodecwr.experiment.results import load_sweep
from tests.experiment.support import GRID, Command, assert_same_results, run, wait_until, waiting_workers

GATED = "loss=sweep_plugins:gated"
FOUR_CELLS = "objective.cost=0.1,0.2,0.3,0.4"


@contextmanager
def two_nodes(head, other, command=Command):
    """Yields a way to sweep on the cluster, the second node's id, and a way to lose that node."""
    env = os.environ | QUIET | PRIVATE
    # Ray lets workers import from the driver's working folder, which on a real cluster they would not have.
    Path("private").mkdir()
    for module in Path().glob("*.py"):
        module.rename("private" / module)
    driver = env | {"PYTHONPATH": os.pathsep.join([str(Path("private").resolve()), env.get("PYTHONPATH", "")])}
    with tempfile.TemporaryDirectory(dir="/tmp") as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        script = [sys.executable, Path(__file__).with_name("two_nodes.py"), json.dumps([head, other])]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(script, cwd=home, env=env | {"HOME": home, "RAY_TMPDIR": home}, **pipes) as cluster:
            address, node = cluster.stdout.readline().split()
            try:
                yield (
                    lambda *arguments: command("grid.yaml", *arguments, "--address", address, env=driver),
                    node,
                    lambda: print(file=cluster.stdin, flush=True),
                )
            finally:
                cluster.stdin.close()


@pytest.mark.slow
def test_both_nodes_train_shipped_code_and_a_lost_node_costs_only_its_own_work():
    inline, _ = run(GRID, out="inline", loss="sweep_plugins:gated", **{"objective.cost": [0.1, 0.2, 0.3, 0.4]})
    Path("gate").write_text("0")
    with two_nodes({"num_cpus": 1}, {"num_cpus": 1}) as (sweep, other, lose_other), sweep(GATED, FOUR_CELLS) as command:
        workers = wait_until(lambda: len(found := waiting_workers()) == 2 and found, command)
        (lost,) = (worker for worker in workers if worker["node"] == other)
        lose_other()
        wait_until(lambda: not Path(f"/proc/{lost['pid']}/cwd").exists())
        Path("gate").unlink()
        command.finished()
    for worker in workers:
        assert "runtime_resources" in worker["plugin"] and "runtime_resources" in worker["package"]
        assert worker["threads"] == 1
    assert_same_results(load_sweep("runs", "grid"), inline)


@pytest.mark.slow
def test_four_trials_share_one_logical_gpu_and_leave_it_for_the_cpu_unless_it_was_named():
    """Importing this plug-in holds a worker at the gate. After it, the worker finds that the card is absent."""
    Path("held.py").write_text("from sweep_plugins import plain, wait_if_worker\n\nwait_if_worker()\n")
    Path("gate").write_text("0")
    with two_nodes({"num_cpus": 1}, {"num_cpus": 5, "num_gpus": 1}) as (sweep, other, _):
        assert "No node can give a trial 6 CPU" in sweep("--cpus-per-trial", "6").finished(code=2)
        with sweep("loss=held:plain", f"{FOUR_CELLS},0.5") as command:
            workers = wait_until(lambda: len(found := waiting_workers()) >= 4 and found, command)
            assert [(worker["node"], worker["gpus"]) for worker in workers] == [(other, ["0"])] * 4
            Path("gate").unlink()
            assert command.finished().count("Using the CPU, because the GPU cannot be used: torch") == 1
        output = sweep("--gpus-per-trial", "0.25").finished(code=1)
    assert "Missing fits: 4" in output and "Cannot use the GPU: torch" in output


@pytest.mark.slow
def test_a_share_that_ray_cuts_to_four_decimals_gets_a_card_and_never_waits_unseen_once_that_is_gone():
    Path("held.py").write_text("from sweep_plugins import plain, wait_if_worker\n\nwait_if_worker()\n")
    Path("gate").write_text("0")
    with two_nodes({"num_cpus": 1}, {"num_cpus": 1, "num_gpus": 1}) as (sweep, _, lose_the_card):
        with sweep("loss=held:plain", "--gpus-per-trial", str(1 / 3)) as command:
            (worker,) = wait_until(waiting_workers, command)
            assert worker["gpus"] == ["0"]
            lose_the_card()
            wait_until(lambda: "lost every node that can run a trial" in command.output(), command)
        refusal = sweep("--gpus-per-trial", "0.57").finished(code=2)
    assert "No node can give a trial 1 CPU and 0.57 GPU, and none came in 15 seconds" in refusal


THREE_RAYS = """
import os, sys, nodecwr, ray
address, token = sys.argv[-1], os.environ.pop("RAY_AUTH_TOKEN")
nodecwr.sweep("grid.yaml", out="private_ray", gpus_per_trial=0)
os.environ["RAY_AUTH_TOKEN"] = token
nodecwr.sweep("grid.yaml", out="joined", address=address)
ray.init(address=address, runtime_env={"env_vars": {"CALLERS": "own"}})
nodecwr.sweep("grid.yaml", out="callers", loss="callers:plain")
assert ray.get(ray.put(1)) == 1
"""


@pytest.mark.slow
def test_one_process_sweeps_on_a_private_ray_then_on_a_cluster_then_on_its_own_connection():
    Path("callers.py").write_text(
        "import os\nfrom sweep_plugins import plain\n\n"
        "assert 'RAY_JOB_ID' not in os.environ or (os.environ['CALLERS'] and 'runtime_resources' in __file__)\n"
    )

    def script(*arguments, env):
        return subprocess.run([sys.executable, "-c", THREE_RAYS, *arguments], env=env, capture_output=True, text=True)

    with two_nodes({"num_cpus": 1}, {"num_cpus": 0}, script) as (sweep_thrice, _, _):
        done = sweep_thrice()
    assert done.returncode == 0, done.stderr
    assert_same_results(load_sweep("joined", "grid"), load_sweep("private_ray", "grid"))


@pytest.mark.slow
def test_a_worker_with_other_code_refuses():
    """This plug-in rewrites the copy that a worker imports."""
    Path("drifting.py").write_text(
        "from sweep_plugins import plain\n\n"
        "if 'runtime_resources' in __file__:\n"
        "    print('# edited', file=open(__file__, 'a'), flush=True)\n"
    )
    with two_nodes({"num_cpus": 1}, {"num_cpus": 0}) as (sweep, _, _):
        assert "training code differs from the driver's" in sweep("loss=drifting:plain").finished(code=1)
    assert not Path("runs/fits").exists()
