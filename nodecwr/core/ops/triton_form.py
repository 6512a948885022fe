"""The ops on a GPU: Triton kernels under torch's autograd. None of them waits for the device."""

from math import ceil
from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function
from torch.nn import functional

from nodecwr.core.ops.adam import Adam
from nodecwr.core.ops.dropout import Dropout
from nodecwr.core.ops.sparse import DeviceRows, SparseRows
from nodecwr.core.ops.triton_launch import launch

PRODUCT_TILE, ATTENTION_TILE = 2048, 512  # floats that a program gathers at once
WARP_FLOATS = 512
SHORT_SLOTS = 4  # the most entries of a short row that are read at once
DENSE_ROWS = 32
DENSE_OPTIONS = {"num_warps": 2, "num_stages": 1}  # staging through shared memory takes three times as long
MOST_PARTS = 128  # of a weight's gradient, which are summed side by side
ADAM_BLOCK = 1024


def _mask(dropout: Dropout | None) -> tuple[Tensor | None, int, int, float]:
    return (dropout.keys, dropout.offset, dropout.threshold, dropout.scale) if dropout else (None, 0, 0, 1.0)


def _block(size: int, least: int = 1, most: int = 2**30) -> int:
    """A side of a tile, which must be a power of two."""
    return min(1 << (max(size, least) - 1).bit_length(), most)


class Tiling:
    """How the rows of a sparse matrix are dealt to programs, when an entry gathers `lanes` floats."""

    def __init__(self, matrix: DeviceRows, lanes: int, floats: int) -> None:
        slots = _block(floats // lanes, most=256)
        self.matrix, self.slots = matrix, _block(slots // 4, most=SHORT_SLOTS)
        self.warps = _block(max(lanes, floats) // WARP_FLOATS, most=8)
        self.rows = slots // self.slots
        self.programs = matrix.long_rows + ceil((matrix.shape[0] - matrix.long_rows) / self.rows)

    def run(self, body: str, grid: tuple[int, ...], arguments: tuple, dropout: Dropout | None, *sizes: int) -> None:
        matrix, grid = self.matrix, (self.programs, *grid)
        rows = matrix.spans, matrix.entries, *matrix.shape, matrix.long_rows, *_mask(dropout), self.rows, self.slots
        launch(matrix.spans.device, "over_rows", grid, body, arguments, *rows, sizes=sizes, num_warps=self.warps)


class SparseProduct(Function):
    @staticmethod
    def forward(context: Any, sparse: SparseRows, dense: Tensor, dropout: Dropout | None) -> Tensor:
        context.inputs = sparse, dropout
        return _sparse_product(sparse.on_device, dense, dropout)

    @staticmethod
    def backward(context: Any, out_grad: Tensor) -> tuple[Tensor | None, ...]:
        sparse, dropout = context.inputs
        return None, _sparse_product(sparse.on_device.transposed, out_grad, dropout), None


def _sparse_product(matrix: DeviceRows, dense: Tensor, dropout: Dropout | None) -> Tensor:
    replicas, _, width = dense.shape
    out, lanes = dense.new_empty(replicas, matrix.shape[0], width), _block(width, 8, 64)
    grid, arguments = (replicas, ceil(width / lanes)), (dense.contiguous(), out, width)
    Tiling(matrix, lanes, PRODUCT_TILE).run("sparse_product", grid, arguments, dropout, lanes)
    return out


class Attend(Function):
    @staticmethod
    def forward(
        context: Any, edges: SparseRows, h: Tensor, attention: Tensor, slope: float, dropout: Dropout | None
    ) -> Tensor:
        h, attention, (replicas, _, channels, heads) = h.contiguous(), attention.contiguous(), attention.shape
        out = h.new_empty(replicas, edges.shape[0], channels * heads)
        learning = any(context.needs_input_grad)
        saved = (h.new_empty(*out.shape[:2], 3 * heads), torch.empty_like(out)) if learning else (None, None)
        sizes = channels, heads, _block(channels), _block(heads)
        context.save_for_backward(h, attention, out, *saved)
        context.inputs = edges, float(slope), dropout, sizes
        tiling = Tiling(edges.on_device, sizes[2] * sizes[3], ATTENTION_TILE)
        tiling.run("attend", (replicas,), (float(slope), h, attention, out, *saved), dropout, *sizes)
        return out

    @staticmethod
    def backward(context: Any, out_grad: Tensor) -> tuple[Tensor | None, ...]:
        (h, attention, *saved), (edges, slope, dropout, sizes) = context.saved_tensors, context.inputs
        tiling = Tiling(edges.on_device.transposed, sizes[2] * sizes[3], ATTENTION_TILE)
        h_grad, parts = torch.empty_like(h), h.new_empty(len(h), tiling.programs, *attention.shape[1:])
        arguments = slope, h, attention, *saved, out_grad.contiguous(), h_grad, parts
        tiling.run("attend_backward", (len(h),), arguments, dropout, *sizes)
        return None, h_grad, parts.sum(1), None, None


class DenseProduct(Function):
    @staticmethod
    def forward(
        context: Any, x: Tensor, weight: Tensor, nodes: Tensor, activation: str, dropout: Dropout | None
    ) -> Tensor:
        x, weight, (replicas, inputs, outputs), rows = x.contiguous(), weight.contiguous(), weight.shape, x.shape[1]
        context.tile = tile = DENSE_ROWS, _block(inputs, 16, 32), _block(outputs, 16, 64)
        context.save_for_backward(x, weight)
        context.blocks = [ceil(size / side) for size, side in zip((rows, inputs, outputs), tile, strict=True)]
        context.options = nodes, rows, inputs, outputs, *_mask(dropout), activation, len(x) < replicas
        out = x.new_empty(replicas, rows, outputs)
        grid = context.blocks[0], replicas, context.blocks[2]
        launch(x.device, "dense_forward", grid, weight, out, x, *context.options, sizes=context.tile, **DENSE_OPTIONS)
        return out

    @staticmethod
    def backward(context: Any, out_grad: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), (row_blocks, input_blocks, output_blocks) = context.saved_tensors, context.blocks
        (replicas, inputs, outputs), out_grad, x_grad = weight.shape, out_grad.contiguous(), None
        span = ceil(max(inputs / DENSE_ROWS, row_blocks / MOST_PARTS))  # the parts take no more room than `out_grad`
        parts = x.new_empty(replicas, ceil(row_blocks / span), inputs, outputs)
        grid = parts.shape[1] * input_blocks, replicas, output_blocks
        launch(
            x.device,
            "dense_weight_backward",
            grid,
            out_grad,
            parts,
            span,
            x,
            *context.options,
            sizes=context.tile,
            **DENSE_OPTIONS,
        )
        if context.needs_input_grad[0]:
            x_grad, grid = x.new_empty(replicas, *x.shape[1:]), (row_blocks, replicas, input_blocks)
            launch(
                x.device,
                "dense_input_backward",
                grid,
                out_grad,
                weight,
                x_grad,
                x,
                *context.options,
                sizes=context.tile,
                **DENSE_OPTIONS,
            )
        return x_grad, parts.sum(1), None, None, None


def sparse_product(sparse: SparseRows, dense: Tensor, dropout: Dropout | None, onto: Tensor | None) -> Tensor:
    out = SparseProduct.apply(sparse, dense, dropout)
    return out if onto is None else out.add_(onto)


def dense_products(
    x: Tensor, nodes: Tensor, activation: str, dropout: Dropout | None, rows: tuple[int, ...], *weights: Tensor
) -> list[Tensor]:
    heads = [x if own == x.shape[1] else x[:, :own] for own in rows]
    return [DenseProduct.apply(*pair, nodes, activation, dropout) for pair in zip(heads, weights, strict=True)]


def attend(edges: SparseRows, h: Tensor, attention: Tensor, slope: float, dropout: Dropout | None) -> Tensor:
    """A `Function` is told that weights need gradients even where none is being recorded."""
    return Attend.apply(edges, h, attention if torch.is_grad_enabled() else attention.detach(), slope, dropout)


def batch_norm(
    z: Tensor,
    scale: Tensor,
    shift: Tensor,
    running: tuple[Tensor, Tensor],
    training: bool,
    activation: str,
    onto: Tensor | None,
) -> Tensor:
    """By torch's own kernels, which take one replica at a time."""
    replicas = zip(z, *running, scale.squeeze(1), shift.squeeze(1), strict=True)
    out = torch.stack([functional.batch_norm(*own, training) for own in replicas])
    out = out if activation == "none" else getattr(functional, activation)(out)
    return out if onto is None else out + onto


def adam_step(adam: Adam, grads: list[Tensor]) -> None:
    settings = adam.step, float(adam.lr), float(adam.weight_decay)
    for tensors in zip(adam.weights, adam.momenta, adam.variances, grads, strict=True):
        count = tensors[0].numel()
        launch(
            adam.step.device,
            "adam_update",
            (ceil(count / ADAM_BLOCK),),
            *tensors,
            count,
            *settings,
            sizes=(ADAM_BLOCK,),
        )


def native_view(tensor: Tensor) -> Tensor:
    return tensor.detach()


def copy_replicas(targets: list[Tensor], sources: list[Tensor], chosen: Tensor) -> None:
    for target, source in zip(targets, sources, strict=True):
        torch.where(chosen.view(-1, *[1] * (source.dim() - 1)), source, target, out=target)
