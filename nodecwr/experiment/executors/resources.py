"""What a trial gets, and where. This imports no Ray, so a bad request is refused before Ray starts.

Tune's own process imports it and needs no torch, so that is imported only inside functions.
"""

import os
import socket
import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import urlsplit

from nodecwr.errors import InputError

DEFAULT_GPU_SHARE = 0.25
CONNECT_SECONDS = 5
HTTP2_GREETING, HTTP2_SETTINGS = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", b"\x04"  # Ray's head speaks gRPC
Node = Mapping[str, float]  # its CPU and GPU counts, as Ray names them


@dataclass(frozen=True)
class Resources:
    """`gpus_per_trial` is by default a quarter of a card where there are cards, and otherwise none."""

    inline: bool = False
    address: str | None = None
    cpus_per_trial: int = 1
    gpus_per_trial: float | None = None

    def __post_init__(self) -> None:
        if self.inline and self.address:
            raise InputError("--inline trains in this process, so it cannot be combined with --address.")
        if self.cpus_per_trial < 1:
            raise InputError(f"--cpus-per-trial {self.cpus_per_trial}: it should be at least 1.")
        if self.gpus_per_trial and not 0.01 <= self.gpus_per_trial <= 1:
            raise InputError(
                f"--gpus-per-trial {self.gpus_per_trial:g}: a trial trains on one card, "
                "so give 0 or a share from 0.01 to 1."
            )

    def check(self) -> None:
        if not self.inline and callers_ray():
            return
        if not self.address:
            self.slots([this_machine()])
        elif self.address != "auto":
            _check_reachable(self.address)

    def with_card_tried(self) -> "Resources":
        """Without a share of this machine's GPU, if that cannot be used. A cluster's workers try their own."""
        if self.gpus_per_trial == 0 or self.address or (callers_ray() and not self.inline):
            return self
        from nodecwr.core.probe import choose_device

        return self if choose_device("cuda" if self.gpus_per_trial else None) == "cuda" else self.with_share(0)

    def gpu_share(self, nodes: list[Node]) -> float:
        if self.gpus_per_trial is None:
            return DEFAULT_GPU_SHARE if any(node.get("GPU") for node in nodes) else 0
        return self.gpus_per_trial

    def with_share(self, gpus: float) -> "Resources":
        return replace(self, gpus_per_trial=gpus)

    def bundle(self) -> dict[str, float]:
        """What a trial asks Ray for, once its share is settled."""
        return {"CPU": float(self.cpus_per_trial)} | ({"GPU": self.gpus_per_trial} if self.gpus_per_trial else {})

    def room(self, nodes: list[Node]) -> int:
        """How many trials these nodes can run at once."""
        gpus = self.gpu_share(nodes)
        slots = 0
        for node in nodes:
            by_cpu = int(node.get("CPU", 0) // self.cpus_per_trial)
            slots += min(by_cpu, int(node.get("GPU", 0)) * int(1 / gpus)) if gpus else by_cpu
        return slots

    def slots(self, nodes: list[Node]) -> int:
        """`room`, where having none is an error."""
        if slots := self.room(nodes):
            return slots
        raise self.refusal(nodes)

    def refusal(self, nodes: list[Node], more: str = "") -> InputError:
        have = ", or ".join(dict.fromkeys(map(_amounts, nodes)))
        return InputError(
            f"No node can give a trial {_amounts(self.with_share(self.gpu_share(nodes)).bundle())}{more}: "
            f"{'the nodes have' if self.address or more else 'this machine has'} {have}. "
            "Lower --cpus-per-trial or --gpus-per-trial."
        )


def this_machine() -> Node:
    import torch

    from nodecwr.core.devices import usable_cores

    return {"CPU": usable_cores(), "GPU": torch.cuda.device_count()}


def callers_ray() -> Any:
    """The runtime context of a Ray that this process has already started or joined, or None."""
    ray = sys.modules.get("ray")
    return ray.get_runtime_context() if ray and ray.is_initialized() else None


def _amounts(node: Node) -> str:
    return f"{node.get('CPU', 0):g} CPU and {node.get('GPU', 0):g} GPU"


def _check_reachable(address: str) -> None:
    """Ray itself would keep trying for minutes."""
    try:
        parts = urlsplit(f"//{address}")
        host, port = parts.hostname, parts.port
    except ValueError:
        host = port = None
    if not (host and port) or "/" in address:
        raise InputError(f"--address {address}: give the head node as HOST:PORT, or auto on a cluster node.")
    try:
        with socket.create_connection((host, port), timeout=CONNECT_SECONDS) as connection:
            if os.environ.get("RAY_USE_TLS", "0").lower() not in ("1", "true"):
                connection.sendall(HTTP2_GREETING)
                if connection.recv(9)[3:4] != HTTP2_SETTINGS:
                    raise ConnectionError("something else listens there")
    except OSError as error:
        raise InputError(
            f"No Ray cluster answers at {address}: {error.strerror or error}. The head's port is usually 6379."
        ) from None
