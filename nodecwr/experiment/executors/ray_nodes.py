"""This module asks which nodes a Ray cluster has, and waits for one that can run a trial.

Ray has no public way to ask which nodes an autoscaler could start. So a sweep asks for one trial's resources, and
waits a limited time for them.
"""

import os
import time
from collections.abc import Callable

import ray
from ray.exceptions import RayError, TaskUnschedulableError

from nodecwr.errors import InputError
from nodecwr.experiment.executors.resources import DEFAULT_GPU_SHARE, NodeResources, Resources
from nodecwr.findings import Finding, Option

WAIT_VARIABLE = "NODECWR_NODE_WAIT_SECONDS"
# These trade a quick refusal against giving up on a node that is on its way. Both were set by judgement.
AUTOSCALER_WAIT_SECONDS = 1800  # a cloud machine must boot, pull an image and install torch
FIXED_CLUSTER_WAIT_SECONDS = 15
POLL_SECONDS = 0.2
NODE_GROUP_LABEL = "ray.io/node-group"  # Ray gives it to the nodes that `ray up` or KubeRay starts


def live_nodes() -> list[NodeResources]:
    """Return the total resources of each node that is alive."""
    return [node["Resources"] for node in ray.nodes() if node["Alive"]]


def settle_on_cluster(requested: Resources, notify: Callable[[Finding], None]) -> Resources:
    """Return the request with its GPU share decided, once a node of a shared cluster can meet it.

    Raises:
        InputError: No such node came in time.
    """
    can_grow = _seems_able_to_grow()
    if not requested.count_slots(live_nodes()):
        _wait_for_a_node(requested, _wait_seconds(can_grow), notify)
    settled = requested.settled_for(live_nodes())
    if can_grow and requested.gpus_per_trial is None and not settled.gpus_per_trial:
        notify(
            Finding(
                "no_live_gpu",
                "No running node has a GPU, so trials use the CPU. To have an autoscaler start one, pass {option}.",
                option=Option("gpus_per_trial", DEFAULT_GPU_SHARE),
            )
        )
    return settled


def _seems_able_to_grow() -> bool:
    """Return whether an autoscaler started the nodes, or they have no CPU and so must expect others to join."""
    labelled = any(NODE_GROUP_LABEL in node["Labels"] for node in ray.nodes())
    return labelled or not any(node.get("CPU") for node in live_nodes())


def _wait_seconds(can_grow: bool) -> int:
    text = os.environ.get(WAIT_VARIABLE)
    if not text:
        return AUTOSCALER_WAIT_SECONDS if can_grow else FIXED_CLUSTER_WAIT_SECONDS
    if not text.isdecimal():
        raise InputError.of(
            "bad_variable", "{name}={value}: it should be a whole number of seconds.", name=WAIT_VARIABLE, value=text
        )
    return int(text)


def _wait_for_a_node(requested: Resources, seconds: int, notify: Callable[[Finding], None]) -> None:
    bundle = requested.settled_for(live_nodes()).bundle()
    notify(
        Finding(
            "waiting_for_a_node",
            "No running node can give a trial what it needs. Waiting for the autoscaler, if there is one, for up to "
            "{seconds} seconds. {variable} sets another time.",
            seconds=seconds,
            variable=WAIT_VARIABLE,
        )
    )
    # A task makes an autoscaler grow. Unlike a placement group, it leaves nothing to take back from a joining node.
    demand = ray.remote(num_cpus=bundle["CPU"], num_gpus=bundle.get("GPU", 0))(lambda: None).remote()
    deadline = time.monotonic() + seconds
    try:
        while not requested.count_slots(live_nodes()):
            if _is_refused(demand):
                raise requested.refusal(live_nodes(), Finding("no_node_type", ", and no autoscaler can start one"))
            if time.monotonic() > deadline:
                waited = Finding("no_node_came", ", and none came in {seconds} seconds", seconds=seconds)
                raise requested.refusal(live_nodes(), waited)
            time.sleep(POLL_SECONDS)
    finally:
        ray.cancel(demand)


def _is_refused(demand: ray.ObjectRef) -> bool:
    """Ray fails a task that no possible node fits, on a cluster with RAY_enable_infeasible_task_early_exit=true."""
    try:
        ray.get(demand, timeout=0)
    except RayError as error:  # any other kind means that it is still waiting, or that its worker was lost
        return isinstance(error, TaskUnschedulableError)
    return False
