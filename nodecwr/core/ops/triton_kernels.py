"""The GPU's kernels, which `triton_form.py` launches. Axis 1 of a grid is the replica.

Each output has one writer and a fixed order of summing, so a kernel repeats to the bit. None of them stores anything
for each edge or sparse feature. As everywhere in Triton, `tl.load(pointers, mask, 0)` gives 0 where the mask is false.
"""

import math

import triton
import triton.language as tl

from nodecwr.core.ops import adam
from nodecwr.core.ops.dropout import HASH_ROUNDS as PLAIN_HASH_ROUNDS

HASH_ROUNDS = tl.constexpr(PLAIN_HASH_ROUNDS)
BETA1 = tl.constexpr(adam.BETA1)
BETA2 = tl.constexpr(adam.BETA2)
EPSILON = tl.constexpr(adam.EPSILON)
LOG_BETA1 = tl.constexpr(math.log(adam.BETA1))
LOG_BETA2 = tl.constexpr(math.log(adam.BETA2))
PRECISION = tl.constexpr("tf32x3")  # three products on the tensor cores, which are about as exact as one in float32
LOWEST_LOGIT = tl.constexpr(-1e38)  # finite, so that an empty slot's difference from itself is not NaN

# Triton would compile a kernel again whenever one of these arguments is 1 or a multiple of 16.
kernel = triton.jit(
    do_not_specialize=["num_rows", "num_columns", "num_long_rows", "tiles_per_part", "count", "offset", "threshold"]
)


@triton.jit
def _dropout_mask(positions, dropout):
    """Return `Dropout.mask` for this program's replica, or ones if there is no dropout."""
    keys, offset, threshold, scale = dropout
    if keys is None:
        mask = tl.full(positions.shape, 1, tl.float32)
    else:
        bits = positions.to(tl.int32) + tl.load(keys + tl.program_id(1)) + offset
        for i in tl.static_range(2):
            low_bits = (1 << (32 - HASH_ROUNDS[i][0])) - 1  # the shift copies the sign, so clear the top bits
            bits = (bits ^ ((bits >> HASH_ROUNDS[i][0]) & low_bits)) * HASH_ROUNDS[i][1]
        mask = tl.where(bits >= threshold, scale, 0.0)
    return mask


@triton.jit
def _tile_indices(tile_number, size: tl.constexpr):
    """Return the indices that a tile covers, along an axis that is cut into tiles of `size`."""
    return tile_number * size + tl.arange(0, size)


@triton.jit
def _replica(array, num_rows, width):
    """Return the pointer to this program's replica in an array of (replicas, num_rows, width)."""
    return array + tl.program_id(1).to(tl.int64) * num_rows * width


@triton.jit
def _sum(tile, axis: tl.constexpr):
    return tl.sum(tile, axis, keep_dims=True)


# Sparse matrices
#
# A tile has four axes: (rows, slots, channels, heads). A slot holds one entry of its row at a time, so a loop takes
# `slots` entries of each row in a step, and the slots' results are merged at the end. A row's rank is its place in
# `DeviceRows.row_table`. `matrix` is the tuple (row_table, entries, num_rows, num_columns).


@kernel
def for_each_row_tile(
    body: tl.constexpr, arguments, row_table, entries, num_rows, num_columns, num_long_rows,
    keys, offset, threshold, scale, rows_per_program: tl.constexpr, slots_per_row: tl.constexpr, sizes: tl.constexpr,
):  # fmt: skip
    """Call `body` on this program's rows: one long row with all the slots, or several short ones that share them."""
    program = tl.program_id(0)
    matrix = (row_table, entries, num_rows, num_columns)
    dropout = (keys, offset, threshold, scale)
    if program < num_long_rows:
        body(arguments, matrix, dropout, program + tl.arange(0, 1), rows_per_program * slots_per_row, sizes)
    else:
        ranks = num_long_rows + _tile_indices(program - num_long_rows, rows_per_program)
        body(arguments, matrix, dropout, ranks, slots_per_row, sizes)


@triton.jit
def _load_rows(matrix, ranks):
    """Return the number, first entry and length of the rows with these ranks, and which of them exist."""
    row_table, _, num_rows, _ = matrix
    table_row = row_table + 3 * ranks[:, None, None, None]
    is_row = ranks[:, None, None, None] < num_rows
    row = tl.load(table_row, is_row, 0)
    first_entry = tl.load(table_row + 1, is_row, 0)
    length = tl.load(table_row + 2, is_row, 0).to(tl.int32)
    return row, first_entry, length, is_row


@triton.jit
def _load_entries(matrix, first_entry, length, entries_done, slots: tl.constexpr):
    """Return the column, value and position of each row's next `slots` entries, and which of them exist."""
    columns, values, positions = matrix[1]
    index_in_row = entries_done + tl.arange(0, slots)[None, :, None, None]
    entry = first_entry + index_in_row
    is_entry = index_in_row < length
    column = tl.load(columns + entry, is_entry, 0).to(tl.int64)
    return column, tl.load(values + entry, is_entry, 0), tl.load(positions + entry, is_entry, 0), is_entry


@triton.jit
def sparse_product(arguments, matrix, dropout, ranks, slots: tl.constexpr, sizes: tl.constexpr):
    """Set out[i] = Σ_j dropout(matrix[i, j]) × dense[j]. Axis 2 of the grid cuts the channels into tiles."""
    dense, out, width = arguments
    tile_width: tl.constexpr = sizes[0]
    num_rows = matrix[2]
    num_columns = matrix[3]
    dense = _replica(dense, num_columns, width)
    out = _replica(out, num_rows, width)
    row, first_entry, length, is_row = _load_rows(matrix, ranks)
    channel = tl.program_id(2) * tile_width + tl.arange(0, tile_width)[None, None, None, :]

    total = tl.zeros((ranks.shape[0], slots, 1, tile_width), tl.float32)
    entries_done = 0
    max_length = tl.max(length)
    while entries_done < max_length:
        column, value, position, _ = _load_entries(matrix, first_entry, length, entries_done, slots)
        value *= _dropout_mask(position, dropout)
        total += value * tl.load(dense + column * width + channel, (value != 0) & (channel < width), 0)
        entries_done += slots
    tl.store(out + row * width + channel, _sum(total, 1), is_row & (channel < width))


@triton.jit
def _load_attention(attention, channels, heads, padded_channels: tl.constexpr, padded_heads: tl.constexpr):
    """Return a tile's heads, its lanes (offsets in a row of h), which of those exist, a_source and a_target."""
    channel = tl.arange(0, padded_channels)[None, None, :, None]
    head = tl.arange(0, padded_heads)[None, None, None, :]
    lane = channel * heads + head
    is_lane = (channel < channels) & (head < heads)
    weights = _replica(attention, 2, channels * heads) + lane
    return head, lane, is_lane, tl.load(weights, is_lane, 0), tl.load(weights + channels * heads, is_lane, 0)


@triton.jit
def attend(arguments, matrix, dropout, ranks, slots: tl.constexpr, sizes: tl.constexpr):
    """Set out_i = Σ_j dropout(α_ij) h_j, as `attention_kernels.py` defines it. A row is a target i.

    Each slot keeps an online softmax (Milakov and Gimelshein, 2018), which rescales its sums when its maximum grows.

    Unless `target_stats` is None, it saves for the backward pass each target's score, its largest logit and 1 / its
    softmax's denominator. It then also saves the derivative of out_i by the target's score, which spares the backward
    pass a second loop over the edges. With s_ij for LeakyReLU's slope at score_ij, that is

        out_derivative_i = Σ_j s_ij dropout(α_ij) h_j − out_i Σ_j s_ij α_ij
    """
    slope, hidden, attention, out, target_stats, out_derivative = arguments
    heads: tl.constexpr = sizes[1]
    width: tl.constexpr = sizes[0] * heads
    num_targets = matrix[2]
    num_sources = matrix[3]
    hidden = _replica(hidden, num_sources, width)
    head, lane, is_lane, a_source, a_target = _load_attention(attention, sizes[0], heads, sizes[2], sizes[3])
    row, first_entry, length, is_row = _load_rows(matrix, ranks)
    target_score = _sum(tl.load(hidden + row * width + lane, is_row & is_lane, 0) * a_target, 2)

    denominator = tl.zeros((ranks.shape[0], slots, 1, head.shape[3]), tl.float32)
    weighted_sum = tl.zeros((ranks.shape[0], slots, lane.shape[2], lane.shape[3]), tl.float32)
    max_logit = denominator + LOWEST_LOGIT
    sloped_denominator = denominator  # these two sums have a factor s_ij in each term
    sloped_sum = weighted_sum
    entries_done = 0
    max_length = tl.max(length)
    while entries_done < max_length:
        source, _, position, is_entry = _load_entries(matrix, first_entry, length, entries_done, slots)
        h = tl.load(hidden + source * width + lane, is_entry & is_lane, 0)
        score = _sum(h * a_source, 2) + target_score
        local_slope = tl.where(score > 0, 1.0, slope)
        logit = tl.where(is_entry, score * local_slope, float("-inf"))
        previous_max = max_logit
        max_logit = tl.maximum(max_logit, logit)
        rescale = tl.exp(previous_max - max_logit)
        numerator = tl.exp(logit - max_logit)
        message = numerator * _dropout_mask(position * heads + head, dropout) * h
        denominator = rescale * denominator + numerator
        weighted_sum = rescale * weighted_sum + message
        sloped_denominator = rescale * sloped_denominator + local_slope * numerator
        sloped_sum = rescale * sloped_sum + local_slope * message
        entries_done += slots

    row_max_logit = tl.max(max_logit, 1, keep_dims=True)
    slot_weight = tl.exp(max_logit - row_max_logit)
    inverse_denominator = 1 / tl.where(is_row, _sum(slot_weight * denominator, 1), 1)
    result = _sum(slot_weight * weighted_sum, 1) * inverse_denominator
    tl.store(_replica(out, num_targets, width) + row * width + lane, result, is_row & is_lane)
    if target_stats is not None:
        derivative = _sum(slot_weight * (sloped_sum - sloped_denominator * result), 1) * inverse_denominator
        tl.store(_replica(out_derivative, num_targets, width) + row * width + lane, derivative, is_row & is_lane)
        stats = _replica(target_stats, num_targets, 3 * heads) + row * 3 * heads + head
        tl.store(stats, target_score, is_row & (head < heads))
        tl.store(stats + heads, row_max_logit, is_row & (head < heads))
        tl.store(stats + 2 * heads, inverse_denominator, is_row & (head < heads))


@triton.jit
def attend_backward(arguments, matrix, dropout, ranks, slots: tl.constexpr, sizes: tl.constexpr):
    """Fill `hidden_grad`, and this program's part of the attention's gradient.

    It runs over the transposed edges, so a row is a source j. With g_i for the gradient at out_i:

        source_score_grad_j = Σ_i s_ij g_i · (dropout(α_ij) h_j − α_ij out_i)
        target_score_grad_j = g_j · out_derivative_j, if j is also a target
        h_grad_j            = Σ_i dropout(α_ij) g_i + source_score_grad_j a_source + target_score_grad_j a_target
    """
    slope, hidden, attention, out, target_stats, out_derivative, out_grad, hidden_grad, attention_grad_parts = arguments
    heads: tl.constexpr = sizes[1]
    width: tl.constexpr = sizes[0] * heads
    num_sources = matrix[2]
    num_targets = matrix[3]
    out = _replica(out, num_targets, width)
    out_grad = _replica(out_grad, num_targets, width)
    head, lane, is_lane, a_source, a_target = _load_attention(attention, sizes[0], heads, sizes[2], sizes[3])
    row, first_entry, length, is_row = _load_rows(matrix, ranks)
    h = tl.load(_replica(hidden, num_sources, width) + row * width + lane, is_row & is_lane, 0)
    source_score = _sum(h * a_source, 2)

    message_grad = tl.zeros((ranks.shape[0], slots, lane.shape[2], lane.shape[3]), tl.float32)
    score_grad_terms = message_grad
    entries_done = 0
    max_length = tl.max(length)
    while entries_done < max_length:
        target, _, position, is_entry = _load_entries(matrix, first_entry, length, entries_done, slots)
        stats = _replica(target_stats, num_targets, 3 * heads) + target * 3 * heads + head
        has_stats = is_entry & (head < heads)
        score = source_score + tl.load(stats, has_stats, 0)
        local_slope = tl.where(score > 0, 1.0, slope)
        shifted_logit = tl.where(has_stats, score * local_slope - tl.load(stats + heads, has_stats, 0), 0)
        alpha = tl.exp(shifted_logit) * tl.load(stats + 2 * heads, has_stats, 0)
        kept_alpha = alpha * _dropout_mask(position * heads + head, dropout)
        grad = tl.load(out_grad + target * width + lane, is_entry & is_lane, 0)
        message_grad += kept_alpha * grad
        sloped_grad = local_slope * grad
        message = kept_alpha * h
        target_out = tl.load(out + target * width + lane, is_entry & is_lane, 0)
        score_grad_terms += sloped_grad * (message - alpha * target_out)
        entries_done += slots

    element = row * width + lane
    is_target = is_row & is_lane & (row < num_targets)
    derivative = tl.load(_replica(out_derivative, num_targets, width) + element, is_target, 0)
    source_score_grad = _sum(_sum(score_grad_terms, 1), 2)
    target_score_grad = _sum(tl.load(out_grad + element, is_target, 0) * derivative, 2)
    h_grad = _sum(message_grad, 1) + source_score_grad * a_source + target_score_grad * a_target
    tl.store(_replica(hidden_grad, num_sources, width) + element, h_grad, is_row & is_lane)

    replica_parts = _replica(attention_grad_parts, tl.num_programs(0), 2 * width)
    part = replica_parts + tl.program_id(0).to(tl.int64) * 2 * width + lane
    tl.store(part, _sum(source_score_grad * h, 0), is_lane)
    tl.store(part + width, _sum(target_score_grad * h, 0), is_lane)


# Dense matrices
#
# These compute out = inputs @ weight and its gradients, where inputs = dropout(activation(x)) is never written out.
# `tile` holds a tile's sides: (rows, input channels, output channels). If `x_is_shared`, all replicas read one `x`.


@triton.jit
def _load_tile(array, rows, num_rows, columns, num_columns):
    """Return array[rows][:, columns], with 0 outside the array."""
    is_inside = (rows[:, None] < num_rows) & (columns[None, :] < num_columns)
    return tl.load(array + rows[:, None].to(tl.int64) * num_columns + columns[None, :], is_inside, 0)


@triton.jit
def _store_tile(array, rows, num_rows, columns, num_columns, values):
    is_inside = (rows[:, None] < num_rows) & (columns[None, :] < num_columns)
    tl.store(array + rows[:, None].to(tl.int64) * num_columns + columns[None, :], values, is_inside)


@triton.jit
def _load_inputs(
    x, nodes, rows, num_rows, columns, in_channels, dropout, activation: tl.constexpr, x_is_shared: tl.constexpr
):
    """Return a tile of dropout(activation(x)), and its derivative by x."""
    value = _load_tile(x if x_is_shared else _replica(x, num_rows, in_channels), rows, num_rows, columns, in_channels)
    node = tl.load(nodes + rows, rows < num_rows, 0).to(tl.int32)
    mask = _dropout_mask(node[:, None] * in_channels + columns[None, :], dropout)
    activated = value
    derivative = mask
    if activation == "relu":
        activated = tl.where(value <= 0, 0, value)
        derivative = tl.where(value <= 0, 0, mask)
    if activation == "elu":
        exponential = tl.exp(tl.minimum(value, 0))
        activated = tl.where(value <= 0, exponential - 1, value)
        derivative = exponential * mask
    return activated * mask, derivative


@kernel
def dense_forward(
    weight, out, x, nodes, num_rows, in_channels, out_channels, keys, offset, threshold, scale,
    activation: tl.constexpr, x_is_shared: tl.constexpr, tile: tl.constexpr,
):  # fmt: skip
    """Set one tile of out = inputs @ weight. The grid is (row tiles, replicas, output tiles)."""
    dropout = (keys, offset, threshold, scale)
    rows = _tile_indices(tl.program_id(0), tile[0])
    out_columns = _tile_indices(tl.program_id(2), tile[2])
    total = tl.zeros((tile[0], tile[2]), tl.float32)
    for in_tile in range(tl.cdiv(in_channels, tile[1])):
        in_columns = _tile_indices(in_tile, tile[1])
        inputs, _ = _load_inputs(x, nodes, rows, num_rows, in_columns, in_channels, dropout, activation, x_is_shared)
        replica_weight = _replica(weight, in_channels, out_channels)
        weight_tile = _load_tile(replica_weight, in_columns, in_channels, out_columns, out_channels)
        total = tl.dot(inputs, weight_tile, total, PRECISION)
    _store_tile(_replica(out, num_rows, out_channels), rows, num_rows, out_columns, out_channels, total)


@kernel
def dense_weight_backward(
    out_grad, weight_grad_parts, tiles_per_part, x, nodes, num_rows, in_channels, out_channels,
    keys, offset, threshold, scale, activation: tl.constexpr, x_is_shared: tl.constexpr, tile: tl.constexpr,
):  # fmt: skip
    """Set one tile of one part of weight_grad = inputs.T @ out_grad. Each part sums `tiles_per_part` tiles of rows.

    `weight_grad_parts` is (replicas, parts, in_channels, out_channels). The grid is (parts × input tiles, replicas,
    output tiles).
    """
    dropout = (keys, offset, threshold, scale)
    num_in_tiles = tl.cdiv(in_channels, tile[1])
    num_parts = tl.cdiv(num_rows, tiles_per_part * tile[0])
    part = tl.program_id(0) // num_in_tiles
    in_columns = _tile_indices(tl.program_id(0) % num_in_tiles, tile[1])
    out_columns = _tile_indices(tl.program_id(2), tile[2])
    total = tl.zeros((tile[1], tile[2]), tl.float32)
    for row_tile in range(part * tiles_per_part, tl.minimum((part + 1) * tiles_per_part, tl.cdiv(num_rows, tile[0]))):
        rows = _tile_indices(row_tile, tile[0])
        inputs, _ = _load_inputs(x, nodes, rows, num_rows, in_columns, in_channels, dropout, activation, x_is_shared)
        grad_tile = _load_tile(_replica(out_grad, num_rows, out_channels), rows, num_rows, out_columns, out_channels)
        total = tl.dot(inputs.T, grad_tile, total, PRECISION)
    replica_parts = _replica(weight_grad_parts, num_parts, in_channels * out_channels)
    part_grad = replica_parts + part.to(tl.int64) * in_channels * out_channels
    _store_tile(part_grad, in_columns, in_channels, out_columns, out_channels, total)


@kernel
def dense_input_backward(
    out_grad, weight, x_grad, x, nodes, num_rows, in_channels, out_channels, keys, offset, threshold, scale,
    activation: tl.constexpr, x_is_shared: tl.constexpr, tile: tl.constexpr,
):  # fmt: skip
    """Set one tile of x_grad = (out_grad @ weight.T) × the derivative of inputs by x.

    The grid is (row tiles, replicas, input tiles).
    """
    dropout = (keys, offset, threshold, scale)
    rows = _tile_indices(tl.program_id(0), tile[0])
    in_columns = _tile_indices(tl.program_id(2), tile[1])
    total = tl.zeros((tile[0], tile[1]), tl.float32)
    for out_tile in range(tl.cdiv(out_channels, tile[2])):
        out_columns = _tile_indices(out_tile, tile[2])
        grad_tile = _load_tile(_replica(out_grad, num_rows, out_channels), rows, num_rows, out_columns, out_channels)
        replica_weight = _replica(weight, in_channels, out_channels)
        weight_tile = _load_tile(replica_weight, in_columns, in_channels, out_columns, out_channels)
        total = tl.dot(grad_tile, weight_tile.T, total, PRECISION)
    _, derivative = _load_inputs(x, nodes, rows, num_rows, in_columns, in_channels, dropout, activation, x_is_shared)
    _store_tile(_replica(x_grad, num_rows, in_channels), rows, num_rows, in_columns, in_channels, total * derivative)


# The optimiser


@kernel
def adam_update(weights, momenta, variances, grads, count, steps, lr, decay, tile: tl.constexpr):
    """Update one tile of `count` flat weights and their moments in place, by the equations in `adam.py`."""
    index = _tile_indices(tl.program_id(0).to(tl.int64), tile[0])
    step = tl.load(steps)
    is_inside = index < count
    weight = tl.load(weights + index, is_inside, 0)
    momentum = tl.load(momenta + index, is_inside, 0)
    grad = tl.load(grads + index, is_inside, 0) + decay * weight
    new_momentum = momentum + (1 - BETA1) * (grad - momentum)
    new_variance = BETA2 * tl.load(variances + index, is_inside, 0) + (1 - BETA2) * grad * grad
    denominator = tl.sqrt(new_variance / (1 - tl.exp(step * LOG_BETA2))) + EPSILON
    step_size = lr / (1 - tl.exp(step * LOG_BETA1))
    tl.store(weights + index, weight - step_size * new_momentum / denominator, is_inside)
    tl.store(momenta + index, new_momentum, is_inside)
    tl.store(variances + index, new_variance, is_inside)
