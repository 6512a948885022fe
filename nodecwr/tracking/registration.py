"""A registration is what `registry` sends to its child process. It lies here so that the child need not load torch."""

from dataclasses import dataclass
from pathlib import Path

HELD_GRAPH = "graph.safetensors"  # the file beside the model's own, if it was registered with a graph


@dataclass(frozen=True)
class Registration:
    """A registration holds all that goes into one version of a registered model."""

    name: str
    description: str
    params: dict[str, str]
    files: list[Path]
    requirements: list[str]
    trust_code: bool
