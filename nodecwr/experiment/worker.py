"""The first thing that a Ray worker runs."""

import gc
from importlib import import_module


def import_quickly() -> None:
    """Torch and Tune make a million lasting objects, and collecting among them slows a worker's start."""
    gc.disable()
    import_module("nodecwr.experiment.tuner")
    gc.freeze()
    gc.enable()
