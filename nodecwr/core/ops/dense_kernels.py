"""Activation, dropout and a matrix product, a cache-sized block of rows at a time.

BLAS is slow on products this thin, and would need each replica's dropped copy of the input written out.
"""

from functools import cache
from typing import Any

import numpy as np
from numpy import ndarray

from nodecwr.core.ops.compile import Kernel, Mask, inlined, kernel
from nodecwr.core.ops.vectors import drop, exp, if_positive, load_part, store, store_part, zeros

ACTIVATIONS = {"none": 0, "relu": 1, "elu": 2}
RELU, ELU = ACTIVATIONS["relu"], ACTIVATIONS["elu"]
BLOCK = 32  # rows
LANES = 16


def _panel(width: int) -> int:
    """How many output columns to sum at once: four rows of them should fit in registers."""
    return width if width <= 96 else 64


@inlined
def _add_product(
    a: ndarray, a_steps: tuple[int, int], b: ndarray, out: ndarray, shape: tuple[int, int, int], panel: int
) -> None:
    """out += a @ b on flat arrays, for `shape` (rows, inner, columns) and `a` strided by (row, inner)."""
    rows, inner, columns = shape
    for row in range(0, rows, 4):
        # Past the last row, repeat it: that costs less than a second loop, and stores the same sum again.
        r0, r1, r2, r3 = row, min(row + 1, rows - 1), min(row + 2, rows - 1), min(row + 3, rows - 1)
        for column in range(0, columns, panel):
            left = columns - column
            s0 = load_part(out, r0 * columns + column, panel, left)
            s1 = load_part(out, r1 * columns + column, panel, left)
            s2 = load_part(out, r2 * columns + column, panel, left)
            s3 = load_part(out, r3 * columns + column, panel, left)
            for k in range(inner):
                line = load_part(b, k * columns + column, panel, left)
                s0 += a[np.uint64(r0 * a_steps[0] + k * a_steps[1])] * line
                s1 += a[np.uint64(r1 * a_steps[0] + k * a_steps[1])] * line
                s2 += a[np.uint64(r2 * a_steps[0] + k * a_steps[1])] * line
                s3 += a[np.uint64(r3 * a_steps[0] + k * a_steps[1])] * line
            store_part(out, r0 * columns + column, s0, left)
            store_part(out, r1 * columns + column, s1, left)
            store_part(out, r2 * columns + column, s2, left)
            store_part(out, r3 * columns + column, s3, left)


@inlined
def _clear(flat: ndarray, count: int) -> None:
    for offset in range(0, count, LANES):
        store_part(flat, offset, zeros(LANES), count - offset)


@inlined
def _fill_block(
    x: ndarray, nodes: ndarray, activation: int, dropping: bool, mask: tuple[Any, int, float], block: ndarray
) -> None:
    """Write dropout(activation(x)) into `block`, which has `LANES` to spare."""
    key, threshold, scale = mask
    rows, inputs = x.shape
    for row in range(rows):
        for column in range(0, inputs, LANES):
            value = load_part(x, row * inputs + column, LANES, inputs - column)
            if activation == RELU:
                value = if_positive(value, value, 0)
            elif activation == ELU:
                value = if_positive(value, value, exp(value) - 1)
            if dropping:
                value = drop(value * scale, key + nodes[row] * inputs + column, threshold)
            store(block, row * inputs + column, value)


@cache
def forward(width: int) -> Kernel:
    panel = _panel(width)

    @kernel
    def dense_forward(
        x: ndarray, weight: ndarray, nodes: ndarray, activation: int, dropping: bool, mask: Mask, out: ndarray
    ) -> None:
        keys, threshold, scale = mask
        _, count, inputs = x.shape
        block = np.empty(BLOCK * inputs + LANES, np.float32)
        for replica in range(len(weight)):
            source, own_mask = x[replica % len(x)], (keys[replica % len(keys)], threshold, scale)
            for first in range(0, count, BLOCK):
                rows, target = min(BLOCK, count - first), out[replica, first:]
                _fill_block(source[first : first + rows], nodes[first:], activation, dropping, own_mask, block)
                _clear(target, rows * width)
                _add_product(block, (inputs, 1), weight[replica], target, (rows, inputs, width), panel)

    return dense_forward


@cache
def weight_backward(width: int) -> Kernel:
    panel = _panel(width)

    @kernel
    def dense_weight_backward(
        x: ndarray,
        out_grad: ndarray,
        nodes: ndarray,
        activation: int,
        dropping: bool,
        mask: Mask,
        grad: ndarray,
    ) -> None:
        keys, threshold, scale = mask
        _, count, inputs = x.shape
        block = np.empty(BLOCK * inputs + LANES, np.float32)
        for replica in range(len(grad)):
            source, own_mask = x[replica % len(x)], (keys[replica % len(keys)], threshold, scale)
            _clear(grad[replica], inputs * width)
            for first in range(0, count, BLOCK):
                rows = min(BLOCK, count - first)
                _fill_block(source[first : first + rows], nodes[first:], activation, dropping, own_mask, block)
                _add_product(block, (1, inputs), out_grad[replica, first:], grad[replica], (inputs, rows, width), panel)

    return dense_weight_backward


@cache
def input_backward(inputs: int) -> Kernel:
    panel = _panel(inputs)

    @kernel
    def dense_input_backward(
        x: ndarray,
        out_grad: ndarray,
        transposed_weight: ndarray,
        nodes: ndarray,
        activation: int,
        dropping: bool,
        mask: Mask,
        grad: ndarray,
    ) -> None:
        keys, threshold, scale = mask
        _, count, width = out_grad.shape
        block = np.empty(BLOCK * inputs, np.float32)
        for replica in range(len(grad)):
            source, target, above = x[replica], grad[replica], out_grad[replica].reshape(-1)
            for first in range(0, count, BLOCK):
                rows = min(BLOCK, count - first)
                _clear(block, rows * inputs)
                shape = rows, width, inputs
                _add_product(above[first * width :], (width, 1), transposed_weight[replica], block, shape, panel)
                for row in range(first, first + rows):
                    for column in range(0, inputs, LANES):
                        left = inputs - column
                        value = load_part(source, row * inputs + column, LANES, left)
                        pull = load_part(block, (row - first) * inputs + column, LANES, left)
                        if activation == RELU:
                            pull = if_positive(value, pull, 0)
                        elif activation == ELU:
                            pull = if_positive(value, pull, pull * exp(value))
                        if dropping:
                            pull = drop(pull * scale, keys[replica] + nodes[row] * inputs + column, threshold)
                        store_part(target, row * inputs + column, pull, left)

    return dense_input_backward
