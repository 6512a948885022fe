"""Which nodes a cluster has, and which it could have.

Ray tells a driver nothing about an autoscaler's node types, so we ask for a trial's resources and watch what it does.
Its reports have no public interface: they are why pyproject.toml bounds Ray's version.
"""

import json
import time
from collections.abc import Callable
from typing import NamedTuple

import ray
from ray.autoscaler.v2.utils import is_autoscaler_v2
from ray.core.generated.autoscaler_pb2 import GetClusterStatusReply  # type: ignore[attr-defined]
from ray.experimental.internal_kv import internal_kv_get_gcs_client

from nodecwr.experiment.executors.resources import DEFAULT_GPU_SHARE, Node, Resources

SILENCE_SECONDS = 30  # an autoscaler reports every five
POLL_SECONDS = 0.2


class Report(NamedTuple):
    """One round of the autoscaler. `fixed` means that it only watches, as on a cluster started by hand."""

    round: float | None = None
    fixed: bool = False
    granted: bool = False
    refused: bool = False


def live_nodes() -> list[Node]:
    return [node["Resources"] for node in ray.nodes() if node["Alive"]]


def settle_share(asked: Resources, on_wait: Callable[[], None]) -> Resources:
    """`asked` with its GPU share decided. Raises `InputError` if no node, present or possible, can meet it.

    `on_wait` is called, perhaps often, if training has to wait for a node to start.
    """
    nodes = live_nodes()
    shares = [asked.gpu_share(nodes)]
    if asked.gpus_per_trial is None and not shares[0]:
        shares.insert(0, DEFAULT_GPU_SHARE)
    for resources in map(asked.with_share, shares):
        if resources.room(nodes) or _can_grow(resources, on_wait):
            return resources
    raise resources.refusal(live_nodes(), ", and no autoscaler can start one that does")


def _can_grow(resources: Resources, on_wait: Callable[[], None]) -> bool:
    read = _second_autoscaler if is_autoscaler_v2(fetch_from_server=True) else _first_autoscaler
    bundle = resources.bundle()
    # A task, since it reserves nothing that we would have to take back from a node that is just joining.
    demand = ray.remote(num_cpus=bundle["CPU"], num_gpus=bundle.get("GPU", 0))(lambda: None).remote()
    try:
        rounds, deadline = [read(bundle).round], time.monotonic() + SILENCE_SECONDS
        while time.monotonic() < deadline:
            report = read(bundle)
            if resources.room(live_nodes()):
                return True
            if report.round != rounds[-1]:
                rounds.append(report.round)
                deadline = time.monotonic() + SILENCE_SECONDS
            answered = len(rounds) > 2  # the first new round may have begun before we asked
            if report.fixed or (answered and report.refused):
                return False
            if answered:
                on_wait()
                if report.granted:
                    return True
            time.sleep(POLL_SECONDS)
        return False
    finally:
        ray.cancel(demand)


def _second_autoscaler(bundle: Node) -> Report:
    """The default of `ray up` and KubeRay. It lists the requests that it cannot meet."""
    state = GetClusterStatusReply.FromString(internal_kv_get_gcs_client().get_cluster_status()).autoscaling_state
    unmet = [dict(request.resources_bundle) for request in state.infeasible_resource_requests]
    starting = bool(state.pending_instance_requests or state.pending_instances or state.failed_instance_requests)
    return Report(state.last_seen_cluster_resource_state_version, granted=starting, refused=bundle in unmet)


def _first_autoscaler(bundle: Node) -> Report:
    """It does not say what it starts a node for, so only a node that arrives grants the request."""
    status = json.loads(internal_kv_get_gcs_client().internal_kv_get(b"__autoscaling_status", None) or "{}")
    if not (report := status.get("autoscaler_report")):
        return Report()
    watched = {f"node_{node['NodeID']}" for node in ray.nodes()}  # the types that it makes up when it has none
    starting = report["pending_nodes"] or any(report["pending_launches"].values())
    return Report(status["time"], fixed=not watched.isdisjoint(report["active_nodes"]), refused=not starting)
