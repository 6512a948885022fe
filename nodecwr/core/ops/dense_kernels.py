"""Activation, dropout and a matrix product, a cache-sized block of rows at a time.

BLAS is slow on products this thin, and would need each replica's dropped copy of the input written out.
"""

from functools import cache
from typing import Any

import numpy as np
from numpy import ndarray

from nodecwr.core.ops.compile import REGISTER_FLOATS, Kernel, Mask, Span, inlined, kernel
from nodecwr.core.ops.vector_type import power_of_two
from nodecwr.core.ops.vectors import drop, exp, if_positive, load_part, prefetch, store, store_part, zeros

ACTIVATIONS = {"none": 0, "relu": 1, "elu": 2}
RELU, ELU = ACTIVATIONS["relu"], ACTIVATIONS["elu"]
BLOCK = 32  # rows
LANES = 16
Each = tuple[ndarray, ...]  # an array for each weight
OwnMask = tuple[Any, int, float]  # one replica's


def _panel(width: int) -> int:
    """How many output columns to sum at once: four rows of them should fill whole registers, and fit."""
    if width <= LANES:
        return power_of_two(width)
    whole = -(-width // LANES) * LANES
    return whole if 4 * whole <= 0.75 * REGISTER_FLOATS else REGISTER_FLOATS // 8


@inlined
def activated(x: Any, activation: int) -> Any:
    if activation == RELU:
        return if_positive(x, x, 0)
    return if_positive(x, x, exp(x) - 1) if activation == ELU else x


@inlined
def pulled_through(pull: Any, x: Any, activation: int) -> Any:
    """The gradient at `x`, from that at `activated(x)`."""
    if activation == RELU:
        return if_positive(x, pull, 0)
    return if_positive(x, pull, pull * exp(x)) if activation == ELU else pull


@inlined
def _add_line(sums: Any, a: ndarray, starts: Any, at: int, line: Any) -> Any:
    """Add to each of four rows' sums its own multiple of `line`."""
    return (
        sums[0] + a[np.uint64(starts[0] + at)] * line,
        sums[1] + a[np.uint64(starts[1] + at)] * line,
        sums[2] + a[np.uint64(starts[2] + at)] * line,
        sums[3] + a[np.uint64(starts[3] + at)] * line,
    )


@inlined
def _product(
    a: ndarray, a_steps: tuple[int, int], b: ndarray, out: ndarray, shape: tuple[int, int, int], panel: int, adds: bool
) -> None:
    """out = a @ b, or += if it `adds`, for `shape` (rows, inner, columns) and `a` strided by (row, inner)."""
    (rows, inner, columns), (row_step, step) = shape, a_steps
    # Narrow sums wait on each other, so two halves run side by side where there is room.
    half = inner // 2 if panel <= REGISTER_FLOATS // 16 else 0
    for row in range(0, rows, 4):
        # Past the last row, repeat it: that costs less than a second loop, and stores the same sum again.
        r0, r1, r2, r3 = row, min(row + 1, rows - 1), min(row + 2, rows - 1), min(row + 3, rows - 1)
        starts = r0 * row_step, r1 * row_step, r2 * row_step, r3 * row_step
        for column in range(0, columns, panel):
            left = columns - column if columns % panel else panel  # so that the compiler knows
            sums = others = zeros(panel), zeros(panel), zeros(panel), zeros(panel)
            if adds:
                sums = (
                    load_part(out, r0 * columns + column, panel, left),
                    load_part(out, r1 * columns + column, panel, left),
                    load_part(out, r2 * columns + column, panel, left),
                    load_part(out, r3 * columns + column, panel, left),
                )
            for k in range(half):
                sums = _add_line(sums, a, starts, k * step, load_part(b, k * columns + column, panel, left))
                line = load_part(b, (half + k) * columns + column, panel, left)
                others = _add_line(others, a, starts, (half + k) * step, line)
            for k in range(2 * half, inner):
                sums = _add_line(sums, a, starts, k * step, load_part(b, k * columns + column, panel, left))
            store_part(out, r0 * columns + column, sums[0] + others[0], left)
            store_part(out, r1 * columns + column, sums[1] + others[1], left)
            store_part(out, r2 * columns + column, sums[2] + others[2], left)
            store_part(out, r3 * columns + column, sums[3] + others[3], left)


@inlined
def _block(
    x: ndarray, nodes: ndarray, activation: int, dropping: bool, mask: OwnMask, block: ndarray, pulls: ndarray
) -> ndarray:
    """dropout(activation(x)), flat. If that changes anything it is written into `block`, which has `LANES` to spare.

    `pulls`, unless it is empty, goes from the gradient at the result to that at `x`.
    """
    if not (activation or dropping):
        return x.reshape(-1)
    key, threshold, scale = mask
    rows, inputs = x.shape
    for row in range(rows):
        for column in range(0, inputs, LANES):
            at, left, position = row * inputs + column, inputs - column, key + nodes[row] * inputs + column
            value = load_part(x, at, LANES, left)
            prefetch(x, at + BLOCK * inputs, LANES)
            result = activated(value, activation)
            store(block, at, drop(result * scale, position, threshold) if dropping else result)
            if len(pulls):
                pull = pulled_through(load_part(pulls, at, LANES, left), value, activation)
                store_part(pulls, at, drop(pull * scale, position, threshold) if dropping else pull, left)
    return block


@cache
def forward(width: int, count: int) -> Kernel:
    """For `count` weights. An output may lack the last rows."""
    panel = _panel(width)

    @kernel
    def dense_forward(
        span: Span, x: ndarray, weights: Each, nodes: ndarray, activation: int, dropping: bool, mask: Mask, outs: Each
    ) -> None:
        (start, end), (keys, threshold, scale), inputs = span, mask, x.shape[2]
        block = np.empty(BLOCK * inputs + LANES, np.float32)
        for replica in range(len(weights[0])):
            source, own_mask = x[replica % len(x)], (keys[replica % len(keys)], threshold, scale)
            for first in range(start, end, BLOCK):
                last = min(first + BLOCK, end)
                own = _block(source[first:last], nodes[first:], activation, dropping, own_mask, block, block[:0])
                for which in range(count):
                    out = outs[which][replica, first:last]
                    _product(own, (inputs, 1), weights[which][replica], out, (len(out), inputs, width), panel, False)

    return dense_forward


@cache
def backward(width: int, count: int, pulled: int) -> Kernel:
    """Returns the weights' gradients. `pulled` is the width of `x_grad`, or 0 if it has no rows and is not wanted."""
    panel, input_panel = _panel(width), _panel(max(pulled, 1))

    @kernel
    def dense_backward(
        span: Span,
        x: ndarray,
        weights: Each,
        nodes: ndarray,
        activation: int,
        dropping: bool,
        mask: Mask,
        out_grads: Each,
        x_grad: ndarray,
    ) -> ndarray:
        (start, end), (keys, threshold, scale), inputs = span, mask, pulled or x.shape[2]
        grads = np.zeros((count, len(weights[0]), inputs, width), np.float32)
        block, transposed = np.empty(BLOCK * inputs + LANES, np.float32), np.empty((count, width, pulled), np.float32)
        for replica in range(len(weights[0])):
            source, own_mask = x[replica % len(x)], (keys[replica % len(keys)], threshold, scale)
            for which, column, row in np.ndindex(transposed.shape):
                transposed[which, column, row] = weights[which][replica, row, column]
            for first in range(start, end, BLOCK):
                last = min(first + BLOCK, end)
                pulls = x_grad[replica, first:last]
                for which in range(count if pulled else 0):
                    above = out_grads[which][replica, first:last]
                    shape = len(above), width, inputs
                    _product(above.reshape(-1), (width, 1), transposed[which], pulls, shape, input_panel, which > 0)
                own = _block(source[first:last], nodes[first:], activation, dropping, own_mask, block, pulls)
                for which in range(count):
                    above = out_grads[which][replica, first:last]
                    _product(own, (1, inputs), above, grads[which, replica], (inputs, len(above), width), panel, True)
        return grads

    return dense_backward
