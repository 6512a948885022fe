"""The choice of a device. A card that torch counts may have too old a driver or chip, so it is tried first."""

import logging
import os
import warnings
from functools import cache
from typing import get_args

import numpy as np
import torch
from scipy.sparse import csr_array

from nodecwr.core.arrays import GraphArrays
from nodecwr.core.config import TrainConfig
from nodecwr.core.devices import CPU, GPU, Device, standard_torch_settings
from nodecwr.core.training import Replica, train
from nodecwr.core.types import FloatArray, Labelled, Task
from nodecwr.core.views import Subgraphs
from nodecwr.errors import InputError, unknown
from nodecwr.findings import Finding

# The probe is only large enough to launch every kind of kernel. Its sizes were set by judgement.
PROBE_NODES = 48
PROBE_FEATURES = 32
PROBE_CLASSES = 3
PROBE_EPOCHS = 4
TOLERANCE = 1e-3  # by judgement: well above the rounding of four epochs, and well below what a wrong kernel does


def choose_device(asked: str | None) -> Device:
    """Return the device to use. By default that is the GPU if it works, and otherwise the CPU.

    Raises:
        InputError: If the name is unknown, or if the GPU was asked for and does not work.
    """
    if asked not in (None, *get_args(Device)):
        raise unknown("device", asked, get_args(Device))
    if asked == "cpu":
        return "cpu"
    if asked == "cuda":
        fault = gpu_fault()
        if fault:
            raise InputError.of("gpu_unusable", "Cannot use the GPU: {fault}", fault=fault)
        return "cuda"
    return "cuda" if torch.cuda.device_count() and gpu_works() else "cpu"


def gpu_works() -> bool:
    """Return whether the GPU can be used, and log the reason if it cannot."""
    fault = gpu_fault()
    if fault:
        warning = Finding("cpu_instead_of_gpu", "Using the CPU, because the GPU cannot be used: {fault}", fault=fault)
        logging.getLogger(__name__).warning(warning)
    return not fault


def gpu_fault() -> Finding | None:
    """Return the reason why this process cannot train on a GPU, or None if it can."""
    return _try_gpu(os.getpid())


@cache
def _try_gpu(process_id: int) -> Finding | None:
    """Train a tiny network on both devices. Dropout is the same on each, so their curves must agree.

    The verdict is cached for each process, because CUDA does not survive a fork.
    """
    if not torch.cuda.device_count():
        return Finding("no_gpu", "torch {version} sees none.", version=torch.__version__)
    with (
        warnings.catch_warnings(record=True, action="always", category=UserWarning) as torch_warnings,
        standard_torch_settings(1),
    ):
        try:
            gpu_curve = _learning_curve(GPU)
        except Exception as error:  # torch, the driver, Triton and the C compiler each have their own classes
            return _failed_probe(error, torch_warnings)
        cpu_curve = _learning_curve(CPU)
    if gpu_curve.shape == cpu_curve.shape and np.allclose(gpu_curve, cpu_curve, rtol=TOLERANCE, atol=TOLERANCE):
        return None
    return Finding("gpu_disagrees", "a trial run on it disagreed with the CPU.")


def _failed_probe(error: Exception, torch_warnings: list[warnings.WarningMessage]) -> Finding:
    reason = str(error).strip().partition("\n")[0]
    if torch_warnings:  # torch explains an unsupported chip in a warning, and then fails with a vaguer error
        reason += f" {torch_warnings[0].message}"
    on_one_line = " ".join(reason.split())
    return Finding("gpu_trial_failed", "{error_class}: {reason}", error_class=type(error).__name__, reason=on_one_line)


def _learning_curve(device: torch.device) -> FloatArray:
    """Train the default network on sparse features, which takes every kind of kernel."""
    rng = np.random.default_rng(0)
    x = csr_array(rng.standard_normal((PROBE_NODES, PROBE_FEATURES), np.float32).clip(min=0))
    edge_index = rng.integers(PROBE_NODES, size=(2, 4 * PROBE_NODES))
    train_nodes, val_nodes = np.split(np.arange(PROBE_NODES), 2)
    train_labels = Labelled(train_nodes, train_nodes % PROBE_CLASSES)
    val_labels = Labelled(val_nodes, val_nodes % PROBE_CLASSES)
    task = Task(0, PROBE_CLASSES, train_labels, val_labels)

    config = TrainConfig(max_epochs=PROBE_EPOCHS)
    subgraphs = Subgraphs.of(GraphArrays(x, edge_index), config, [task], device)
    (trained,) = train(config, subgraphs, [Replica(task, 0)], lambda epochs: None)
    return trained.curve
