"""The CPU's kernels for dropout(activation(x)) @ weight, which work on one cache-sized block of rows at a time.

BLAS is slow on products this thin, and would need each replica's dropped copy of the input to be written out.

`x` is (1 or replicas, rows, in_channels). There may be several weights, each (replicas, in_channels, out_channels),
which share the work on `x`. Each has its own output, which may lack the last rows.
"""

import math
from functools import cache
from typing import Any

import numpy as np
from numpy import ndarray

from nodecwr.core.compile import REGISTER_FLOATS, DropoutArgs, Kernel, RowChunk, inlined, kernel
from nodecwr.core.ops.activations import NO_ACTIVATION, activate, activation_backward
from nodecwr.core.ops.vector_type import next_power_of_two
from nodecwr.core.ops.vectors import drop, load, load_part, prefetch, store, store_part, zeros

# A larger block loads and stores the weights' gradients less often, until it no longer fits in the first-level cache.
# The size was set by judgement, and changing it changes the rounding of those gradients.
BLOCK_ROWS = 32
LANES = 16  # the floats in a cache line, and in an AVX-512 register

PerWeight = tuple[ndarray, ...]
ReplicaDropout = tuple[Any, int, float]  # a replica's key plus the layer's offset, the threshold, and the scale


@cache
def forward(out_channels: int, num_weights: int) -> Kernel:
    """Return the kernel that fills a chunk of rows of each output."""
    panel = _panel_width(out_channels)

    @kernel
    def dense_forward(
        chunk: RowChunk,
        x: ndarray,
        weights: PerWeight,
        nodes: ndarray,
        activation: int,
        has_dropout: bool,
        dropout: DropoutArgs,
        outs: PerWeight,
    ) -> None:
        keys, key_offset, threshold, scale = dropout
        in_channels = x.shape[2]
        buffer = np.empty(BLOCK_ROWS * in_channels + LANES, np.float32)
        for replica in range(len(weights[0])):
            replica_x = x[replica % len(x)]
            replica_dropout = (keys[replica % len(keys)] + key_offset, threshold, scale)
            for start in range(chunk[0], chunk[1], BLOCK_ROWS):
                end = min(start + BLOCK_ROWS, chunk[1])
                inputs = _activate_and_drop(
                    replica_x[start:end], nodes[start:], activation, has_dropout, replica_dropout, buffer, buffer[:0]
                )
                for number in range(num_weights):
                    out = outs[number][replica, start:end]
                    shape = (len(out), in_channels, out_channels)
                    _matmul(inputs, (in_channels, 1), weights[number][replica], out, shape, panel, False)

    return dense_forward


@cache
def backward(out_channels: int, num_weights: int, x_grad_channels: int) -> Kernel:
    """Return the kernel that fills a chunk of `x_grad`, and returns that chunk's part of the weights' gradients.

    With inputs = dropout(activation(x)):

        weight_grad = inputs.T @ out_grad
        x_grad      = (Σ over the weights of out_grad @ weight.T) × the derivative of inputs by x

    `x_grad_channels` is `in_channels` if `x_grad` is wanted. Otherwise it is 0, and `x_grad` has no rows.
    """
    out_panel = _panel_width(out_channels)
    in_panel = _panel_width(max(x_grad_channels, 1))

    @kernel
    def dense_backward(
        chunk: RowChunk,
        x: ndarray,
        weights: PerWeight,
        nodes: ndarray,
        activation: int,
        has_dropout: bool,
        dropout: DropoutArgs,
        out_grads: PerWeight,
        x_grad: ndarray,
    ) -> ndarray:
        keys, key_offset, threshold, scale = dropout
        in_channels = x_grad_channels or x.shape[2]  # the first is a constant, which makes for quicker code
        weight_grads = np.zeros((num_weights, len(weights[0]), in_channels, out_channels), np.float32)
        buffer = np.empty(BLOCK_ROWS * in_channels + LANES, np.float32)
        transposed_weights = np.empty((num_weights, out_channels, x_grad_channels), np.float32)
        for replica in range(len(weights[0])):
            replica_x = x[replica % len(x)]
            replica_dropout = (keys[replica % len(keys)] + key_offset, threshold, scale)
            for number in range(num_weights):
                weight = weights[number][replica]
                for row in range(x_grad_channels):
                    for column in range(out_channels):
                        transposed_weights[number, column, row] = weight[row, column]

            for start in range(chunk[0], chunk[1], BLOCK_ROWS):
                end = min(start + BLOCK_ROWS, chunk[1])
                block_grad = x_grad[replica, start:end]
                for number in range(num_weights if x_grad_channels else 0):
                    out_grad = out_grads[number][replica, start:end]
                    shape = (len(out_grad), out_channels, in_channels)
                    weight = transposed_weights[number]
                    _matmul(out_grad.reshape(-1), (out_channels, 1), weight, block_grad, shape, in_panel, number > 0)
                inputs = _activate_and_drop(
                    replica_x[start:end], nodes[start:], activation, has_dropout, replica_dropout, buffer, block_grad
                )
                for number in range(num_weights):
                    out_grad = out_grads[number][replica, start:end]
                    shape = (in_channels, len(out_grad), out_channels)
                    _matmul(inputs, (1, in_channels), out_grad, weight_grads[number, replica], shape, out_panel, True)
        return weight_grads

    return dense_backward


def _panel_width(num_columns: int) -> int:
    """Return how many columns `_matmul` should sum at once.

    Its four rows of sums should fill whole registers, and leave a quarter of the registers for the operands.
    """
    if num_columns <= LANES:
        return next_power_of_two(num_columns)
    padded_columns = math.ceil(num_columns / LANES) * LANES
    if 4 * padded_columns <= 0.75 * REGISTER_FLOATS:
        return padded_columns
    return REGISTER_FLOATS // 8


@inlined
def _activate_and_drop(
    x: ndarray,
    nodes: ndarray,
    activation: int,
    has_dropout: bool,
    dropout: ReplicaDropout,
    buffer: ndarray,
    grad: ndarray,
) -> ndarray:
    """Return dropout(activation(x)) for a block of rows, as a flat array.

    If that differs from `x`, it is written into `buffer`, which must have `LANES` floats to spare. Unless `grad` is
    empty, it is changed in place from the gradient at the result to the gradient at `x`.
    """
    if activation == NO_ACTIVATION and not has_dropout:
        return x.reshape(-1)
    key, threshold, scale = dropout
    num_rows, in_channels = x.shape
    for row in range(num_rows):
        for column in range(0, in_channels, LANES):
            offset = row * in_channels + column
            columns_left = in_channels - column
            hash_input = key + nodes[row] * in_channels + column
            value = load_part(x, offset, LANES, columns_left)
            prefetch(x, offset + BLOCK_ROWS * in_channels, LANES)
            result = activate(value, activation)
            if has_dropout:
                result = drop(result * scale, hash_input, threshold)
            store(buffer, offset, result)  # lanes past the row's end are overwritten by the next row
            if len(grad):
                value_grad = activation_backward(load_part(grad, offset, LANES, columns_left), value, activation)
                if has_dropout:
                    value_grad = drop(value_grad * scale, hash_input, threshold)
                store_part(grad, offset, value_grad, columns_left)
    return buffer


@inlined
def _matmul(
    a: ndarray,
    a_strides: tuple[int, int],
    b: ndarray,
    out: ndarray,
    shape: tuple[int, int, int],
    panel: int,
    accumulate: bool,
) -> None:
    """Set out = a @ b, or out += a @ b if `accumulate`, with four rows by `panel` columns in registers at a time.

    `shape` is (rows, inner, columns). `a` is flat, with the strides of its rows and of its inner axis in `a_strides`,
    so it can be read transposed. `b` and `out` are contiguous.
    """
    num_rows, inner, num_columns = shape
    row_stride, inner_stride = a_strides
    # A panel may stick out into the next row of `b`, which does no harm. Only the last row needs a careful load.
    safe_rows = max(inner - 1, 0) if num_columns % panel else inner
    # Narrow sums wait for each other. Where there is room, the second half of the inner axis gets sums of its own.
    half = safe_rows // 2 if panel <= REGISTER_FLOATS // 16 else 0
    for row0 in range(0, num_rows, 4):
        # Past the last row, repeat it. That costs less than a second loop, and only stores the same sum again.
        row1 = min(row0 + 1, num_rows - 1)
        row2 = min(row0 + 2, num_rows - 1)
        row3 = min(row0 + 3, num_rows - 1)
        a_rows = (row0 * row_stride, row1 * row_stride, row2 * row_stride, row3 * row_stride)
        for column in range(0, num_columns, panel):
            # If the panels divide the columns evenly, saying so lets the compiler drop the masked loads and stores.
            columns_left = num_columns - column if num_columns % panel else panel
            sums = (zeros(panel), zeros(panel), zeros(panel), zeros(panel))
            second_sums = sums
            if accumulate:
                sums = (
                    load_part(out, row0 * num_columns + column, panel, columns_left),
                    load_part(out, row1 * num_columns + column, panel, columns_left),
                    load_part(out, row2 * num_columns + column, panel, columns_left),
                    load_part(out, row3 * num_columns + column, panel, columns_left),
                )
            for k in range(half):
                b_row = load(b, k * num_columns + column, panel)
                sums = _add_outer_product(sums, a, a_rows, k * inner_stride, b_row)
                b_row = load(b, (half + k) * num_columns + column, panel)
                second_sums = _add_outer_product(second_sums, a, a_rows, (half + k) * inner_stride, b_row)
            for k in range(2 * half, safe_rows):
                b_row = load(b, k * num_columns + column, panel)
                sums = _add_outer_product(sums, a, a_rows, k * inner_stride, b_row)
            for k in range(safe_rows, inner):
                b_row = load_part(b, k * num_columns + column, panel, columns_left)
                sums = _add_outer_product(sums, a, a_rows, k * inner_stride, b_row)
            store_part(out, row0 * num_columns + column, sums[0] + second_sums[0], columns_left)
            store_part(out, row1 * num_columns + column, sums[1] + second_sums[1], columns_left)
            store_part(out, row2 * num_columns + column, sums[2] + second_sums[2], columns_left)
            store_part(out, row3 * num_columns + column, sums[3] + second_sums[3], columns_left)


@inlined
def _add_outer_product(sums: Any, a: ndarray, a_rows: Any, a_offset: int, b_row: Any) -> Any:
    """Return sums[i] + a[i, k] × b[k] for four rows i, given where those rows start in `a` and the offset of k."""
    return (
        sums[0] + a[np.uint64(a_rows[0] + a_offset)] * b_row,
        sums[1] + a[np.uint64(a_rows[1] + a_offset)] * b_row,
        sums[2] + a[np.uint64(a_rows[2] + a_offset)] * b_row,
        sums[3] + a[np.uint64(a_rows[3] + a_offset)] * b_row,
    )
