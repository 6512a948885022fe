"""Batch norm, an activation and a residual sum, in two passes over the rows forwards and two backwards."""

from functools import cache
from typing import Any

import numpy as np
from numpy import ndarray

from nodecwr.core.ops.compile import Kernel, kernel
from nodecwr.core.ops.dense_kernels import activated, pulled_through
from nodecwr.core.ops.vectors import add_to, load, store, zeros

EPSILON, MOMENTUM = 1e-5, 0.1  # torch's BatchNorm1d
RUN = 256  # rows; one long sum would lose the later ones to rounding


@cache
def forward(width: int, activation: int) -> Kernel:
    """Returns the mean and inverse deviation that it used. `onto` may have no rows, and then nothing is added."""

    @kernel
    def norm_forward(
        z: ndarray, onto: ndarray, scale: ndarray, shift: ndarray, running: Any, training: bool, out: ndarray
    ) -> tuple[ndarray, ndarray]:
        (means, variances), rows = running, z.shape[1]
        centres, inverses = means.copy(), variances.copy()
        for replica in range(len(z)):
            source, base, target, sums = z[replica], onto[replica], out[replica], np.zeros((2, width), np.float32)
            if training:
                pivot = load(source, 0, width)  # squares about 0 would cancel if the mean is far from it
                for first in range(0, rows, RUN):
                    total, squares = zeros(width), zeros(width)
                    for row in range(first, min(first + RUN, rows)):
                        gap = load(source, row * width, width) - pivot
                        total, squares = total + gap, squares + gap * gap
                    add_to(sums, 0, total)
                    add_to(sums, width, squares)
            for at in range(width):
                if training:
                    gap_mean = sums[0, at] / rows
                    centres[replica, at] = source[0, at] + gap_mean
                    inverses[replica, at] = variance = abs(sums[1, at] / rows - gap_mean**2)
                    means[replica, at] += MOMENTUM * (centres[replica, at] - means[replica, at])
                    variances[replica, at] += MOMENTUM * (variance * rows / max(rows - 1, 1) - variances[replica, at])
                inverses[replica, at] = 1 / np.sqrt(inverses[replica, at] + EPSILON)
            centre, offset = load(centres, replica * width, width), load(shift, replica * width, width)
            gain = load(scale, replica * width, width) * load(inverses, replica * width, width)
            for row in range(rows):
                value = activated((load(source, row * width, width) - centre) * gain + offset, activation)
                store(target, row * width, value + load(base, row * width, width) if len(base) else value)
        return centres, inverses

    return norm_forward


@cache
def backward(width: int, activation: int) -> Kernel:
    """Returns the gradients of the scale and the shift."""

    @kernel
    def norm_backward(
        z: ndarray, scale: ndarray, shift: ndarray, used: Any, training: bool, out_grad: ndarray, z_grad: ndarray
    ) -> tuple[ndarray, ndarray]:
        scale_grad, shift_grad, rows = np.zeros_like(scale), np.zeros_like(shift), z.shape[1]
        for replica in range(len(z)):
            source, above, target, own = z[replica], out_grad[replica], z_grad[replica], replica * width
            centre, inverse, offset = load(used[0], own, width), load(used[1], own, width), load(shift, own, width)
            gain = load(scale, own, width) * inverse
            for first in range(0, rows, RUN):
                total, along = zeros(width), zeros(width)
                for row in range(first, min(first + RUN, rows)):
                    gap = load(source, row * width, width) - centre
                    pull = pulled_through(load(above, row * width, width), gap * gain + offset, activation)
                    total, along = total + pull, along + pull * gap
                add_to(shift_grad, own, total)
                add_to(scale_grad, own, along * inverse)
            part = training / rows  # that a row has in the statistics
            mean, slope = load(shift_grad, own, width) * part, load(scale_grad, own, width) * inverse * part
            for row in range(rows):
                gap = load(source, row * width, width) - centre
                pull = pulled_through(load(above, row * width, width), gap * gain + offset, activation)
                store(target, row * width, gain * (pull - mean - gap * slope))
        return scale_grad, shift_grad

    return norm_backward
