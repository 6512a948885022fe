"""The ops in plain torch, an entry at a time: what both forms must compute, under dropout too."""

import numpy as np
import torch
from torch.nn import functional

ACTIVATIONS = {"none": lambda x: x, "relu": functional.relu, "elu": functional.elu}


def dense_products(x, nodes, activation, dropout, rows, *weights):
    x = ACTIVATIONS[activation](x)
    if dropout:
        width = x.shape[2]
        x = x * dropout.mask(nodes[: x.shape[1], None] * width + torch.arange(width))
    return [x[:, :num_rows] @ weight for num_rows, weight in zip(rows, weights, strict=True)]


def sparse_product(sparse, dense, onto):
    rows, columns, values, _ = _entries(sparse)
    sums = _sum_by_row(dense[:, columns] * values[..., None], rows, sparse.shape[0])
    return sums if onto is None else sums + onto


def dropped_sparse_product(sparse, dense, dropout):
    rows, columns, values, positions = _entries(sparse)
    kept_values = values * dropout.mask(positions)
    return _sum_by_row(dense[:, columns] * kept_values[..., None], rows, sparse.shape[0])


def attend(edges, h, attention, slope, dropout):
    targets, sources, _, positions = _entries(edges)
    count, heads = edges.shape[0], attention.shape[3]
    h = h.unflatten(2, (-1, heads))
    as_source, as_target = (h[:, None] * attention[:, :, None]).sum(3).unbind(1)
    score = functional.leaky_relu(as_source[:, sources] + as_target[:, targets], slope)
    scores_by_target = score.split(np.diff(edges.matrix.indptr).tolist(), 1)
    alpha = torch.cat([scores.softmax(1) for scores in scores_by_target], 1)
    if dropout:
        alpha = alpha * dropout.mask(positions[:, None] * heads + torch.arange(heads))
    return _sum_by_row(h[:, sources] * alpha[:, :, None], targets, count).flatten(2)


def batch_norm(z, scale, shift, running, training, activation, onto):
    mean, variance = (z.mean(1), z.var(1, correction=0)) if training else running
    if training:
        running[0].lerp_(mean.detach(), 0.1)
        running[1].lerp_(z.detach().var(1), 0.1)
    out = ACTIVATIONS[activation]((z - mean[:, None]) / (variance[:, None] + 1e-5).sqrt() * scale + shift)
    return out if onto is None else out + onto


def _entries(sparse):
    """The row, column, value and position in the whole matrix of each entry."""
    matrix = sparse.matrix
    rows = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
    positions = np.arange(len(rows)) + (sparse.starts - matrix.indptr[:-1])[rows]
    return map(torch.tensor, (rows, matrix.indices.astype(np.int64), matrix.data, positions))


def _sum_by_row(entries, rows, count):
    return entries.new_zeros(len(entries), count, *entries.shape[2:]).index_add_(1, rows, entries)
