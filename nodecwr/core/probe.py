"""Choosing the device. A card that torch counts may still have too old a driver or chip, so it is tried first."""

import logging
import warnings
from functools import cache
from typing import get_args

import numpy as np
import torch
from scipy.sparse import csr_array

from nodecwr.core.arrays import GraphArrays
from nodecwr.core.config import TrainConfig
from nodecwr.core.devices import CPU, GPU, Device, arithmetic
from nodecwr.core.training import Replica, train
from nodecwr.core.types import FloatArray, Labelled, Task
from nodecwr.core.views import Subgraphs
from nodecwr.errors import InputError, unknown

NODES, FEATURES, CLASSES, EPOCHS = 48, 32, 3, 4
TOLERANCE = 1e-3


def choose_device(asked: str | None) -> Device:
    """By default the GPU if it works, and otherwise the CPU. A GPU that was asked for must work."""
    if asked not in (None, *get_args(Device)):
        raise unknown("device", asked, get_args(Device))
    if asked == "cuda" and (fault := gpu_fault()):
        raise InputError(f"Cannot use the GPU: {fault}")
    return "cuda" if asked != "cpu" and torch.cuda.device_count() and gpu_works() else "cpu"


def gpu_works() -> bool:
    """For a caller that can do without it, and is then told why it must."""
    if fault := gpu_fault():
        logging.getLogger(__name__).warning(f"Using the CPU, because the GPU cannot be used: {fault}")
    return not fault


@cache
def gpu_fault() -> str | None:
    """Why this process cannot train on a GPU, if it cannot. Dropout is the same everywhere, so curves must agree."""
    if not torch.cuda.device_count():
        return f"torch {torch.__version__} sees none."
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as hints, arithmetic(1):
        try:
            on_gpu = _learning_curve(GPU)
        except Exception as error:  # torch, the driver, Triton and the C compiler each have their own
            # torch explains an unsupported chip in a warning, and then fails with less to go on.
            reasons = [str(error).strip().partition("\n")[0], *(str(hint.message) for hint in hints[:1])]
            return " ".join(f"{type(error).__name__}: {' '.join(reasons)}".split())
        on_cpu = _learning_curve(CPU)
    agree = on_gpu.shape == on_cpu.shape and np.allclose(on_gpu, on_cpu, TOLERANCE, TOLERANCE)
    return None if agree else "a trial run on it disagreed with the CPU."


def _learning_curve(device: torch.device) -> FloatArray:
    """The default network on sparse features, which takes every kind of kernel."""
    random, config = np.random.default_rng(0), TrainConfig(max_epochs=EPOCHS)
    x = csr_array(random.standard_normal((NODES, FEATURES), np.float32).clip(0))
    graph = GraphArrays(x, random.integers(NODES, size=(2, 4 * NODES)))
    task = Task(0, CLASSES, *(Labelled(nodes, nodes % CLASSES) for nodes in np.split(np.arange(NODES), 2)))
    return train(config, Subgraphs.of(graph, config, [task], device), [Replica(task, 0)], lambda epochs: None)[0].curve
