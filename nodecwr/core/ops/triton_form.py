"""The ops on a GPU: Triton's kernels, wrapped in autograd functions. `ops/__init__.py` says what each op computes.

None of them waits for the device, so an epoch can be recorded as a CUDA graph.
"""

from math import ceil
from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function
from torch.nn import functional

from nodecwr.core.ops.adam import Adam
from nodecwr.core.ops.dropout import Dropout
from nodecwr.core.ops.slicing import first_rows
from nodecwr.core.ops.sparse import DeviceRows, SparseRows
from nodecwr.core.ops.triton_launch import launch

# A larger tile has more loads in flight, but takes more registers and wastes more on padding. These sizes were set by
# judgement, and have run on an H100 only. Changing one changes the order of some sums.
PRODUCT_TILE_FLOATS = 2048  # that a program of the sparse product gathers at once
ATTENTION_TILE_FLOATS = 512  # fewer, since attention keeps several running sums for each
FLOATS_PER_WARP = 512
MAX_WARPS = 8
MAX_SLOTS = 256  # the entries that a program reads at once, over all its rows
MAX_SHORT_ROW_SLOTS = 4  # the entries that it reads at once of one short row
DENSE_TILE_ROWS = 32
MAX_PARTIAL_SUMS = 128  # of a weight's gradient; more of them use more of the card, and take longer to add up
ADAM_BLOCK_SIZE = 1024
DENSE_OPTIONS: dict[str, Any] = {"num_warps": 2, "num_stages": 1}  # staging in shared memory takes three times as long


class RowTiling:
    """A tiling deals the rows of a sparse matrix to programs, given that each entry gathers `entry_floats` floats.

    A program reads `rows_per_program` × `slots_per_row` entries at once. Short rows share a program, and a long row has
    all the slots of one.
    """

    def __init__(self, matrix: DeviceRows, entry_floats: int, tile_floats: int) -> None:
        self.matrix = matrix
        slots = _tile_side(tile_floats // entry_floats, at_most=MAX_SLOTS)
        self.slots_per_row = _tile_side(slots // 4, at_most=MAX_SHORT_ROW_SLOTS)  # which leaves room for four rows
        self.rows_per_program = slots // self.slots_per_row
        self.num_warps = _tile_side(max(entry_floats, tile_floats) // FLOATS_PER_WARP, at_most=MAX_WARPS)
        num_short_rows = matrix.shape[0] - matrix.num_long_rows
        self.num_programs = matrix.num_long_rows + ceil(num_short_rows / self.rows_per_program)

    def run(
        self, body: str, grid: tuple[int, ...], arguments: tuple, dropout: Dropout | None, sizes: tuple[int, ...]
    ) -> None:
        """Run the function named `body` on every row. `grid` has the further axes, of which the replica is first."""
        matrix = self.matrix
        launch(
            matrix.row_table.device,
            "for_each_row_tile",
            (self.num_programs, *grid),
            arguments,
            matrix.row_table,
            matrix.entries,
            *matrix.shape,
            matrix.num_long_rows,
            *_dropout_args(dropout),
            self.rows_per_program,
            self.slots_per_row,
            sizes=sizes,
            body=body,
            num_warps=self.num_warps,
        )


class SparseProduct(Function):
    """This computes dropout(sparse) @ dense."""

    @staticmethod
    def forward(ctx: Any, sparse: SparseRows, dense: Tensor, dropout: Dropout | None) -> Tensor:
        ctx.sparse = sparse
        ctx.dropout = dropout
        return _multiply_sparse(sparse.on_device, dense, dropout)

    @staticmethod
    def backward(ctx: Any, out_grad: Tensor) -> tuple[Tensor | None, ...]:
        return None, _multiply_sparse(ctx.sparse.on_device.transposed, out_grad, ctx.dropout), None


def _multiply_sparse(matrix: DeviceRows, dense: Tensor, dropout: Dropout | None) -> Tensor:
    num_replicas, _, width = dense.shape
    out = dense.new_empty(num_replicas, matrix.shape[0], width)
    tile_width = _tile_side(width, at_least=8, at_most=64)
    grid = (num_replicas, ceil(width / tile_width))
    tiling = RowTiling(matrix, tile_width, PRODUCT_TILE_FLOATS)
    tiling.run("sparse_product", grid, (dense.contiguous(), out, width), dropout, (tile_width,))
    return out


class Attend(Function):
    """This computes `ops.attend`."""

    @staticmethod
    def forward(
        ctx: Any, edges: SparseRows, h: Tensor, attention: Tensor, slope: float, dropout: Dropout | None
    ) -> Tensor:
        h = h.contiguous()
        attention = attention.contiguous()
        num_replicas, _, channels, heads = attention.shape
        num_targets = edges.shape[0]
        out = h.new_empty(num_replicas, num_targets, channels * heads)
        needs_grad = any(ctx.needs_input_grad)
        target_stats = h.new_empty(num_replicas, num_targets, 3 * heads) if needs_grad else None
        out_derivative = torch.empty_like(out) if needs_grad else None

        ctx.save_for_backward(h, attention, out, target_stats, out_derivative)
        ctx.edges = edges
        ctx.slope = float(slope)
        ctx.dropout = dropout
        ctx.sizes = (channels, heads, _tile_side(channels), _tile_side(heads))
        ctx.entry_floats = _tile_side(channels) * _tile_side(heads)

        tiling = RowTiling(edges.on_device, ctx.entry_floats, ATTENTION_TILE_FLOATS)
        arguments = (ctx.slope, h, attention, out, target_stats, out_derivative)
        tiling.run("attend", (num_replicas,), arguments, dropout, ctx.sizes)
        return out

    @staticmethod
    def backward(ctx: Any, out_grad: Tensor) -> tuple[Tensor | None, ...]:
        h, attention, *saved = ctx.saved_tensors
        num_replicas = len(h)
        tiling = RowTiling(ctx.edges.on_device.transposed, ctx.entry_floats, ATTENTION_TILE_FLOATS)
        h_grad = torch.empty_like(h)
        attention_grad_parts = h.new_empty(num_replicas, tiling.num_programs, *attention.shape[1:])
        arguments = (ctx.slope, h, attention, *saved, out_grad.contiguous(), h_grad, attention_grad_parts)
        tiling.run("attend_backward", (num_replicas,), arguments, ctx.dropout, ctx.sizes)
        return None, h_grad, attention_grad_parts.sum(1), None, None


class DenseProduct(Function):
    """This computes dropout(activation(x)) @ weight."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, nodes: Tensor, activation: str, dropout: Dropout | None) -> Tensor:
        x = x.contiguous()
        weight = weight.contiguous()
        num_replicas, in_channels, out_channels = weight.shape
        num_rows = x.shape[1]
        # `tl.dot` needs sides of at least 16.
        in_side = _tile_side(in_channels, at_least=16, at_most=32)
        out_side = _tile_side(out_channels, at_least=16, at_most=64)
        x_is_shared = len(x) < num_replicas

        ctx.save_for_backward(x, weight)
        ctx.tile = (DENSE_TILE_ROWS, in_side, out_side)
        ctx.num_tiles = (ceil(num_rows / DENSE_TILE_ROWS), ceil(in_channels / in_side), ceil(out_channels / out_side))
        ctx.options = (nodes, num_rows, in_channels, out_channels, *_dropout_args(dropout), activation, x_is_shared)

        row_tiles, _, out_tiles = ctx.num_tiles
        out = x.new_empty(num_replicas, num_rows, out_channels)
        _launch_dense(ctx, "dense_forward", (row_tiles, num_replicas, out_tiles), (weight, out), x)
        return out

    @staticmethod
    def backward(ctx: Any, out_grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        out_grad = out_grad.contiguous()
        num_replicas, in_channels, out_channels = weight.shape
        row_tiles, in_tiles, out_tiles = ctx.num_tiles

        # Each part covers at least `in_channels` rows, so that the parts take no more memory than `out_grad`.
        tiles_per_part = ceil(max(in_channels / DENSE_TILE_ROWS, row_tiles / MAX_PARTIAL_SUMS))
        num_parts = ceil(row_tiles / tiles_per_part)
        weight_grad_parts = x.new_empty(num_replicas, num_parts, in_channels, out_channels)
        grid = (num_parts * in_tiles, num_replicas, out_tiles)
        _launch_dense(ctx, "dense_weight_backward", grid, (out_grad, weight_grad_parts, tiles_per_part), x)

        x_grad = None
        if ctx.needs_input_grad[0]:
            x_grad = x.new_empty(num_replicas, *x.shape[1:])
            grid = (row_tiles, num_replicas, in_tiles)
            _launch_dense(ctx, "dense_input_backward", grid, (out_grad, weight, x_grad), x)
        return x_grad, weight_grad_parts.sum(1), None, None, None


def _launch_dense(ctx: Any, name: str, grid: tuple[int, ...], leading_arguments: tuple, x: Tensor) -> None:
    """Launch one of the three dense kernels, whose arguments are the same from `x` on."""
    launch(x.device, name, grid, *leading_arguments, x, *ctx.options, sizes=ctx.tile, **DENSE_OPTIONS)


def sparse_product(sparse: SparseRows, dense: Tensor, onto: Tensor | None) -> Tensor:
    """Return onto + sparse @ dense."""
    out = SparseProduct.apply(sparse, dense, None)
    return out if onto is None else out.add_(onto)


def dropped_sparse_product(sparse: SparseRows, dense: Tensor, dropout: Dropout) -> Tensor:
    """Return dropout(sparse) @ dense."""
    return SparseProduct.apply(sparse, dense, dropout)


def dense_products(
    x: Tensor, nodes: Tensor, activation: str, dropout: Dropout | None, rows: tuple[int, ...], *weights: Tensor
) -> list[Tensor]:
    """Return dropout(activation(x[:, :n])) @ weight, for each weight and its number of rows n."""
    return [
        DenseProduct.apply(first_rows(x, num_rows), weight, nodes, activation, dropout)
        for num_rows, weight in zip(rows, weights, strict=True)
    ]


def attend(edges: SparseRows, h: Tensor, attention: Tensor, slope: float, dropout: Dropout | None) -> Tensor:
    """Return `ops.attend`, and save nothing for a backward pass that will not come."""
    if not torch.is_grad_enabled():  # `needs_input_grad` is true for a weight even then
        attention = attention.detach()
    return Attend.apply(edges, h, attention, slope, dropout)


def batch_norm(
    z: Tensor,
    scale: Tensor,
    shift: Tensor,
    running: tuple[Tensor, Tensor],
    training: bool,
    activation: str,
    onto: Tensor | None,
) -> Tensor:
    """Return `ops.batch_norm` by torch's own kernels, which take one replica at a time."""
    replicas = zip(z, *running, scale.squeeze(1), shift.squeeze(1), strict=True)
    out = torch.stack([functional.batch_norm(*tensors, training) for tensors in replicas])
    if activation != "none":
        out = getattr(functional, activation)(out)
    return out if onto is None else out + onto


def adam_step(adam: Adam, grads: list[Tensor]) -> None:
    """Update each weight with one launch of the kernel."""
    settings = (adam.step, float(adam.lr), float(adam.weight_decay))
    for tensors in zip(adam.weights, adam.momenta, adam.variances, grads, strict=True):
        count = tensors[0].numel()
        grid = (ceil(count / ADAM_BLOCK_SIZE),)
        launch(adam.step.device, "adam_update", grid, *tensors, count, *settings, sizes=(ADAM_BLOCK_SIZE,))


def native_view(tensor: Tensor) -> Tensor:
    """Return the tensor's memory, which stays on the device."""
    return tensor.detach()


def copy_replicas(targets: list[Tensor], sources: list[Tensor], chosen: Tensor) -> None:
    """Copy the chosen replicas by `torch.where`, since indexing with a mask would wait for the device."""
    for target, source in zip(targets, sources, strict=True):
        is_chosen = chosen.view(-1, *[1] * (source.dim() - 1))
        torch.where(is_chosen, source, target, out=target)


def _dropout_args(dropout: Dropout | None) -> tuple[Tensor | None, int, int, float]:
    if dropout is None:
        return None, 0, 0, 1.0
    return dropout.keys, dropout.offset, dropout.threshold, dropout.scale


def _tile_side(size: int, at_least: int = 1, at_most: int = 2**30) -> int:
    """Return `size` rounded up to a power of two, as Triton requires of a tile's sides, within the bounds."""
    power_of_two = 1 << (max(size, at_least) - 1).bit_length()
    return min(power_of_two, at_most)
