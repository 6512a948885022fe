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
    half = inner // 2 if panel <= min(LANES, REGISTER_FLOATS // 16) else 0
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
    x: ndarray, nodes: ndarray, activation: int, dropping: bool, mask: tuple[Any, int, float], block: ndarray
) -> ndarray:
    """dropout(activation(x)), flat. If that changes anything it is written into `block`, which has `LANES` to spare."""
    if not (activation or dropping):
        return x.reshape(-1)
    key, threshold, scale = mask
    rows, inputs = x.shape
    for row in range(rows):
        for column in range(0, inputs, LANES):
            value = activated(load_part(x, row * inputs + column, LANES, inputs - column), activation)
            prefetch(x, (row + BLOCK) * inputs + column, LANES)
            if dropping:
                value = drop(value * scale, key + nodes[row] * inputs + column, threshold)
            store(block, row * inputs + column, value)
    return block


@cache
def forward(width: int) -> Kernel:
    panel = _panel(width)

    @kernel
    def dense_forward(
        span: Span,
        x: ndarray,
        weight: ndarray,
        nodes: ndarray,
        activation: int,
        dropping: bool,
        mask: Mask,
        out: ndarray,
    ) -> None:
        (start, end), (keys, threshold, scale), inputs = span, mask, x.shape[2]
        block = np.empty(BLOCK * inputs + LANES, np.float32)
        for replica in range(len(weight)):
            source, own_mask = x[replica % len(x)], (keys[replica % len(keys)], threshold, scale)
            for first in range(start, end, BLOCK):
                rows, target = min(BLOCK, end - first), out[replica, first:]
                own = _block(source[first : first + rows], nodes[first:], activation, dropping, own_mask, block)
                _product(own, (inputs, 1), weight[replica], target, (rows, inputs, width), panel, False)

    return dense_forward


@cache
def weight_backward(width: int) -> Kernel:
    panel = _panel(width)

    @kernel
    def dense_weight_backward(
        span: Span, x: ndarray, out_grad: ndarray, nodes: ndarray, activation: int, dropping: bool, mask: Mask
    ) -> ndarray:
        (start, end), (keys, threshold, scale), inputs = span, mask, x.shape[2]
        grad = np.zeros((len(out_grad), inputs, width), np.float32)
        block = np.empty(BLOCK * inputs + LANES, np.float32)
        for replica in range(len(grad)):
            source, own_mask = x[replica % len(x)], (keys[replica % len(keys)], threshold, scale)
            for first in range(start, end, BLOCK):
                rows = min(BLOCK, end - first)
                own = _block(source[first : first + rows], nodes[first:], activation, dropping, own_mask, block)
                _product(own, (1, inputs), out_grad[replica, first:], grad[replica], (inputs, rows, width), panel, True)
        return grad

    return dense_weight_backward


@cache
def input_backward(inputs: int) -> Kernel:
    panel = _panel(inputs)

    @kernel
    def dense_input_backward(
        span: Span,
        x: ndarray,
        out_grad: ndarray,
        transposed_weight: ndarray,
        nodes: ndarray,
        activation: int,
        dropping: bool,
        mask: Mask,
        grad: ndarray,
    ) -> None:
        (start, end), (keys, threshold, scale), width = span, mask, out_grad.shape[2]
        block = np.empty(BLOCK * inputs, np.float32)
        for replica in range(len(grad)):
            source, target, above = x[replica], grad[replica], out_grad[replica].reshape(-1)
            for first in range(start, end, BLOCK):
                rows = min(BLOCK, end - first)
                shape = rows, width, inputs
                _product(above[first * width :], (width, 1), transposed_weight[replica], block, shape, panel, False)
                for row in range(first, first + rows):
                    for column in range(0, inputs, LANES):
                        left = inputs - column
                        value = load_part(source, row * inputs + column, LANES, left)
                        pull = load_part(block, (row - first) * inputs + column, LANES, left)
                        pull = pulled_through(pull, value, activation)
                        if dropping:
                            pull = drop(pull * scale, keys[replica] + nodes[row] * inputs + column, threshold)
                        store_part(target, row * inputs + column, pull, left)

    return dense_input_backward
