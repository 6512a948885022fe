"""The CPU's kernels for batch norm, fused with an activation and a residual. Each reads the rows twice.

    out = onto + activation(scale × (z − mean) / std + shift)

`z` is (replicas, rows, width), and the statistics are taken over the rows.
"""

from functools import cache

import numpy as np
from numpy import ndarray

from nodecwr.core.compile import Kernel, kernel
from nodecwr.core.ops.activations import activate, activation_backward
from nodecwr.core.ops.vectors import add_to, load, store, zeros

# These are the defaults of `torch.nn.BatchNorm1d`.
EPSILON = 1e-5
MOMENTUM = 0.1

# Rows are summed in blocks, because one long float32 sum would lose the later rows to rounding. A block's size trades
# the rounding within blocks against that between them, and was set by judgement.
SUM_BLOCK_ROWS = 256

ArrayPair = tuple[ndarray, ndarray]


@cache
def forward(width: int, activation: int) -> Kernel:
    """Return the kernel that fills `out`, and returns the means and the inverse standard deviations that it used.

    In training it also updates the `running` means and variances. If `onto` has no rows, nothing is added.
    """

    @kernel
    def norm_forward(
        z: ndarray, onto: ndarray, scale: ndarray, shift: ndarray, running: ArrayPair, training: bool, out: ndarray
    ) -> ArrayPair:
        running_means, running_variances = running
        num_rows = z.shape[1]
        means = running_means.copy()
        variances = running_variances.copy()
        inverse_stds = np.empty_like(variances)
        for replica in range(len(z)):
            replica_z = z[replica]
            residual = onto[replica]
            replica_out = out[replica]

            if training:
                # Sum the differences from the first row, since squares about 0 would cancel if the mean is far from 0.
                first_row = load(replica_z, 0, width)
                sums = np.zeros((2, width), np.float32)  # of the differences, and of their squares
                for block_start in range(0, num_rows, SUM_BLOCK_ROWS):
                    block_sum = zeros(width)
                    block_squares = zeros(width)
                    for row in range(block_start, min(block_start + SUM_BLOCK_ROWS, num_rows)):
                        difference = load(replica_z, row * width, width) - first_row
                        block_sum += difference
                        block_squares += difference * difference
                    add_to(sums, 0, block_sum)
                    add_to(sums, width, block_squares)
                for channel in range(width):
                    mean_difference = sums[0, channel] / num_rows
                    variance = abs(sums[1, channel] / num_rows - mean_difference**2)
                    unbiased_variance = variance * num_rows / max(num_rows - 1, 1)
                    means[replica, channel] = replica_z[0, channel] + mean_difference
                    variances[replica, channel] = variance
                    mean_change = means[replica, channel] - running_means[replica, channel]
                    variance_change = unbiased_variance - running_variances[replica, channel]
                    running_means[replica, channel] += MOMENTUM * mean_change
                    running_variances[replica, channel] += MOMENTUM * variance_change
            for channel in range(width):
                inverse_stds[replica, channel] = 1 / np.sqrt(variances[replica, channel] + EPSILON)

            mean = load(means, replica * width, width)
            bias = load(shift, replica * width, width)
            gain = load(scale, replica * width, width) * load(inverse_stds, replica * width, width)
            for row in range(num_rows):
                value = activate((load(replica_z, row * width, width) - mean) * gain + bias, activation)
                if len(residual):
                    value += load(residual, row * width, width)
                store(replica_out, row * width, value)
        return means, inverse_stds

    return norm_forward


@cache
def backward(width: int, activation: int) -> Kernel:
    """Return the kernel that fills `z_grad`, and returns the gradients of the scale and the shift.

    With g for the gradient before the activation, n rows, and ẑ = (z − mean) / std:

        shift_grad = Σ g,   scale_grad = Σ g ẑ,   z_grad = scale / std × (g − shift_grad / n − ẑ × scale_grad / n)

    The two terms in 1 / n come from the batch's statistics, so they vanish outside training.
    """

    @kernel
    def norm_backward(
        z: ndarray, scale: ndarray, shift: ndarray, stats: ArrayPair, training: bool, out_grad: ndarray, z_grad: ndarray
    ) -> ArrayPair:
        means, inverse_stds = stats
        num_rows = z.shape[1]
        scale_grad = np.zeros_like(scale)
        shift_grad = np.zeros_like(shift)
        for replica in range(len(z)):
            replica_z = z[replica]
            replica_out_grad = out_grad[replica]
            replica_z_grad = z_grad[replica]
            offset = replica * width
            mean = load(means, offset, width)
            inverse_std = load(inverse_stds, offset, width)
            bias = load(shift, offset, width)
            gain = load(scale, offset, width) * inverse_std

            for block_start in range(0, num_rows, SUM_BLOCK_ROWS):
                grad_sum = zeros(width)
                grad_dot_centred = zeros(width)
                for row in range(block_start, min(block_start + SUM_BLOCK_ROWS, num_rows)):
                    centred = load(replica_z, row * width, width) - mean
                    row_grad = load(replica_out_grad, row * width, width)
                    grad = activation_backward(row_grad, centred * gain + bias, activation)
                    grad_sum += grad
                    grad_dot_centred += grad * centred
                add_to(shift_grad, offset, grad_sum)
                add_to(scale_grad, offset, grad_dot_centred * inverse_std)

            row_weight = 1 / num_rows if training else 0.0
            mean_term = load(shift_grad, offset, width) * row_weight
            variance_term = load(scale_grad, offset, width) * inverse_std * row_weight
            for row in range(num_rows):
                centred = load(replica_z, row * width, width) - mean
                row_grad = load(replica_out_grad, row * width, width)
                grad = activation_backward(row_grad, centred * gain + bias, activation)
                store(replica_z_grad, row * width, gain * (grad - mean_term - centred * variance_term))
        return scale_grad, shift_grad

    return norm_backward
