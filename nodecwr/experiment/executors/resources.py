"""Resources say where a sweep trains, and what each trial gets.

This module imports no Ray, so that a bad request is refused before Ray starts. Tune's own process imports it and needs
no torch, so that is imported only inside functions.
"""

import os
import socket
import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self
from urllib.parse import urlsplit

from nodecwr.errors import InputError
from nodecwr.findings import Option

DEFAULT_GPU_SHARE = 0.25  # one trial seldom fills a card, and each one more takes its memory; set by judgement
SMALLEST_GPU_SHARE = 0.01
CONNECT_SECONDS = 5
# Ray's head speaks gRPC, so it answers the greeting of HTTP/2 with a frame whose fourth byte says SETTINGS.
HTTP2_GREETING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
HTTP2_FRAME_HEADER_BYTES = 9
HTTP2_SETTINGS = b"\x04"

NodeResources = Mapping[str, float]  # a node's counts under Ray's names, "CPU" and "GPU"


@dataclass(frozen=True)
class Resources:
    """These are the options of a sweep that choose its hardware.

    Attributes:
        inline: Whether to train in this process, without Ray.
        address: A running Ray cluster, as HOST:PORT or "auto".
        cpus_per_trial: The cores, and threads, of each trial.
        gpus_per_trial: Each trial's share of a card. None is a quarter where there are cards, and otherwise none.
    """

    inline: bool = False
    address: str | None = None
    cpus_per_trial: int = 1
    gpus_per_trial: float | None = None

    def __post_init__(self) -> None:
        if self.inline and self.address:
            raise InputError.of(
                "conflicting_options",
                "{inline} trains in this process, so it cannot be combined with {address}.",
                inline=Option("inline", True),
                address=Option("address", self.address),
            )
        if self.cpus_per_trial < 1:
            raise InputError.of(
                "bad_option", "{option}: it should be at least 1.", option=Option("cpus_per_trial", self.cpus_per_trial)
            )
        if self.gpus_per_trial and not SMALLEST_GPU_SHARE <= self.gpus_per_trial <= 1:
            raise InputError.of(
                "bad_option",
                "{option}: a trial trains on one card, so give 0 or a share from {smallest} to 1.",
                option=Option("gpus_per_trial", self.gpus_per_trial),
                smallest=SMALLEST_GPU_SHARE,
            )

    def check(self) -> None:
        """Raise `InputError` if this machine is too small for a trial, or if no cluster answers at the address."""
        if not self.inline and callers_ray():
            return
        if not self.address:
            self.require_slots([this_machine()])
        elif self.address != "auto":
            _require_reachable(self.address)

    def without_unusable_gpu(self) -> Self:
        """Try this machine's GPU, and give up the share of it if it fails. A cluster's workers try their own."""
        on_a_cluster = self.address or (callers_ray() and not self.inline)
        if on_a_cluster or self.gpus_per_trial == 0:
            return self
        from nodecwr.core.probe import choose_device

        device = choose_device("cuda" if self.gpus_per_trial else None)
        return self if device == "cuda" else replace(self, gpus_per_trial=0)

    def settled_for(self, nodes: list[NodeResources]) -> Self:
        """Return these resources with the default GPU share decided for these nodes."""
        if self.gpus_per_trial is not None:
            return self
        has_gpu = any(node.get("GPU") for node in nodes)
        return replace(self, gpus_per_trial=DEFAULT_GPU_SHARE if has_gpu else 0)

    def bundle(self) -> dict[str, float]:
        """Return what a trial asks Ray for, once its share is settled."""
        bundle = {"CPU": float(self.cpus_per_trial)}
        if self.gpus_per_trial:
            bundle["GPU"] = self.gpus_per_trial
        return bundle

    def count_slots(self, nodes: list[NodeResources]) -> int:
        """Return how many trials these nodes can run at once."""
        gpu_share = self.settled_for(nodes).gpus_per_trial
        total = 0
        for node in nodes:
            slots = int(node.get("CPU", 0) // self.cpus_per_trial)
            if gpu_share:
                trials_per_card = int(1 / gpu_share)
                slots = min(slots, int(node.get("GPU", 0)) * trials_per_card)
            total += slots
        return total

    def require_slots(self, nodes: list[NodeResources]) -> None:
        """Raise `InputError` unless one of these nodes can run a trial."""
        if not self.count_slots(nodes):
            raise self.refusal(nodes)

    def refusal(self, nodes: list[NodeResources], after_waiting: str = "") -> InputError:
        """Return the error for a request that these nodes cannot meet. On a cluster, it says how the wait ended."""
        return InputError.of(
            "no_node_fits",
            "No node can give a trial {needed}{after_waiting}: {holder} {available}. Lower {cpus} or {gpus}.",
            needed=_describe(self.settled_for(nodes).bundle()),
            after_waiting=after_waiting,
            holder="the nodes have" if after_waiting else "this machine has",
            available=", or ".join(dict.fromkeys(_describe(node) for node in nodes)),
            cpus=Option("cpus_per_trial"),
            gpus=Option("gpus_per_trial"),
        )


def this_machine() -> NodeResources:
    """Return the cores and cards on which this machine can run trials."""
    import torch

    from nodecwr.core.devices import machine_cores

    return {"CPU": machine_cores(), "GPU": torch.cuda.device_count()}


def callers_ray() -> Any:
    """Return the runtime context of a Ray that this process has already started or joined, or None."""
    ray = sys.modules.get("ray")
    if ray and ray.is_initialized():
        return ray.get_runtime_context()
    return None


def _describe(node: NodeResources) -> str:
    return f"{node.get('CPU', 0):g} CPU and {node.get('GPU', 0):g} GPU"


def _require_reachable(address: str) -> None:
    """Greet the cluster's head, since Ray itself would keep trying a wrong address for minutes."""
    uses_tls = os.environ.get("RAY_USE_TLS", "0").lower() in ("1", "true")
    host_and_port = _split_address(address)
    try:
        with socket.create_connection(host_and_port, timeout=CONNECT_SECONDS) as connection:
            if uses_tls:
                return
            connection.sendall(HTTP2_GREETING)
            if connection.recv(HTTP2_FRAME_HEADER_BYTES)[3:4] != HTTP2_SETTINGS:
                raise ConnectionError("something else listens there")
    except OSError as error:
        raise InputError.of(
            "cluster_unreachable",
            "No Ray cluster answers at {address}: {cause}. The head's port is usually 6379.",
            address=address,
            cause=error.strerror or str(error),
        ) from None


def _split_address(address: str) -> tuple[str, int]:
    try:
        parts = urlsplit(f"//{address}")
        if parts.hostname and parts.port and "/" not in address:
            return parts.hostname, parts.port
    except ValueError:  # the port is no number
        pass
    raise InputError.of(
        "bad_option",
        "{option}: give the head node as HOST:PORT, or auto on a cluster node.",
        option=Option("address", address),
    )
