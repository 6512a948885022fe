"""Node classification with a reject option. Names load on first use, so that start-up stays quick."""

from importlib import import_module
from typing import Any

_HOMES = {
    "Graph": "nodecwr.data.load",
    "InputError": "nodecwr.errors",
    "fit": "nodecwr.model",
    "load_graph": "nodecwr.data.load",
    "load_model": "nodecwr.model",
    "register_model": "nodecwr.tracking.registry",
    "sweep": "nodecwr.api",
    "trainable": "nodecwr.experiment.trainable",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'nodecwr' has no attribute '{name}'")
    return getattr(import_module(_HOMES[name]), name)
