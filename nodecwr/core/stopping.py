"""This module decides early stopping for each replica, without reading a value back from the device."""

from math import inf

import numpy as np
import torch
from torch import Tensor

from nodecwr.core.config import TrainConfig
from nodecwr.core.ops import NativeArray, copy_replicas, native_view
from nodecwr.core.types import FloatArray


class Stopping:
    """This class keeps the learning curves of a batch's replicas, and tells which of them are still running.

    Its arrays are NumPy's on the CPU and torch's on a GPU, so it uses only the operators that the two share.
    """

    def __init__(self, config: TrainConfig, num_replicas: int, device: torch.device) -> None:
        self.patience = config.patience
        self.max_epochs = config.max_epochs
        # A replica that has stopped goes on writing to the place after its last epoch, hence the spare one.
        self.curves = native_view(torch.zeros(num_replicas, config.max_epochs + 1, 2, device=device))
        # `curves` is large, so it keeps the rows of dropped replicas, and this says where the others' are.
        self.curve_rows = native_view(torch.arange(num_replicas, device=device))
        self.running = native_view(torch.ones(num_replicas, dtype=torch.bool, device=device))
        self.epochs = native_view(torch.zeros(num_replicas, dtype=torch.int64, device=device))
        self.best_epoch = native_view(torch.zeros(num_replicas, dtype=torch.int64, device=device))
        self.best_value = native_view(torch.full((num_replicas,), inf, device=device))

    def record(self, objective: Tensor, monitored: Tensor) -> NativeArray:
        """Record an epoch's training objective and monitored value, and return which replicas improved.

        A replica that has stopped may stay in the batch for a few more epochs, which leave no trace.
        """
        objective = native_view(objective)
        monitored = native_view(monitored)
        self.curves[self.curve_rows, self.epochs, 0] = objective
        self.curves[self.curve_rows, self.epochs, 1] = monitored
        self.epochs += self.running

        improved = self.running & (monitored < self.best_value)
        copy_replicas([self.best_value, self.best_epoch], [monitored, self.epochs], improved)

        has_patience = self.epochs - self.best_epoch < self.patience
        has_epochs = self.epochs < self.max_epochs
        is_finite = (abs(objective) < inf) & (abs(monitored) < inf)
        self.running &= has_patience & has_epochs & is_finite
        return improved

    def curve(self, row: int) -> FloatArray:
        """Return a replica's training objective and monitored value in each epoch, as (epochs, 2)."""
        epochs = int(self.epochs[row])
        return np.array(self.curves[self.curve_rows[row], :epochs].tolist(), np.float32)

    def drop_stopped(self) -> None:
        """Forget the replicas that have stopped."""
        running = self.running
        self.curve_rows = self.curve_rows[running]
        self.epochs = self.epochs[running]
        self.best_epoch = self.best_epoch[running]
        self.best_value = self.best_value[running]
        self.running = running[running]
