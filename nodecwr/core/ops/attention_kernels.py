"""The CPU's kernels for graph attention, which fuse the scores, softmax, dropout and sum over each node's neighbours.

For each head, target i and source j:

    score_ij = a_source · h_j + a_target · h_i
    α_ij     = softmax_j(LeakyReLU(score_ij))
    out_i    = Σ_j dropout(α_ij) h_j

A row of h has `width` = channels × heads values, with the head innermost. So `tile` gives every channel its head's
value, and `fold` sums the channels of each head.

Nothing is stored for an edge. The backward pass computes α again from two saved arrays:

    source_scores  (replicas, sources, heads)       a_source · h_j
    target_stats   (replicas, targets, 3 × heads)   a_target · h_i, the largest logit, and 1 / the softmax's denominator
"""

from functools import cache

import numpy as np
from numpy import ndarray
from numpy import uint64 as uint

from nodecwr.core.compile import ByColumn, Csr, DropoutArgs, Kernel, RowChunk, kernel
from nodecwr.core.ops.activations import leaky_relu
from nodecwr.core.ops.vectors import add_to, drop, exp, fold, if_positive, load, prefetch, store, tile, zeros

SavedScores = tuple[ndarray, ndarray]  # `source_scores` and `target_stats`


@cache
def forward(width: int, heads: int) -> Kernel:
    """Return the kernel that scores the sources in one chunk, and then computes `out` for the targets in another.

    A target needs the scores of all its sources. Either chunk may be empty.
    """

    @kernel
    def attention_forward(
        target_chunk: RowChunk,
        source_chunk: RowChunk,
        csr: Csr,
        slope: float,
        has_dropout: bool,
        dropout: DropoutArgs,
        saved: SavedScores,
        hidden: ndarray,
        attention: ndarray,
        out: ndarray,
    ) -> None:
        indptr, sources, _, starts = csr
        keys, key_offset, threshold, scale = dropout
        for replica in range(len(hidden)):
            h = hidden[replica]
            replica_out = out[replica]
            source_scores = saved[0][replica]
            target_stats = saved[1][replica]
            a_source = load(attention, 2 * replica * width, width)
            a_target = load(attention, (2 * replica + 1) * width, width)
            key = keys[replica % len(keys)] + key_offset

            for node in range(source_chunk[0], source_chunk[1]):
                store(source_scores, node * heads, fold(load(h, node * width, width) * a_source, heads))

            for node in range(target_chunk[0], target_chunk[1]):
                start = indptr[node]
                end = indptr[node + 1]
                target_score = fold(load(h, node * width, width) * a_target, heads)

                # LeakyReLU keeps the order, so the best source has the largest logit. Start from the self-loop.
                max_score = load(source_scores, node * heads, heads)
                for edge in range(uint(start), uint(end)):
                    source_score = load(source_scores, sources[edge] * heads, heads)
                    prefetch(h, sources[edge] * width, width)
                    max_score = if_positive(source_score - max_score, source_score, max_score)
                max_logit = leaky_relu(max_score + target_score, slope)

                denominator = zeros(heads)
                weighted_sum = zeros(width)
                for edge in range(start, end):
                    source = sources[uint(edge)]
                    logit = leaky_relu(load(source_scores, source * heads, heads) + target_score, slope)
                    numerator = exp(logit - max_logit)
                    denominator += numerator
                    if has_dropout:
                        numerator = drop(numerator, key + (starts[node] + edge - start) * heads, threshold)
                    weighted_sum += tile(numerator, width) * load(h, source * width, width)

                inverse_denominator = 1 / denominator
                store(replica_out, node * width, weighted_sum * tile(inverse_denominator * scale, width))
                store(target_stats, 3 * node * heads, target_score)
                store(target_stats, (3 * node + 1) * heads, max_logit)
                store(target_stats, (3 * node + 2) * heads, inverse_denominator)

    return attention_forward


@cache
def backward(width: int, heads: int) -> Kernel:
    """Return the kernel that fills `hidden_grad` and `attention_grad`. Sources share targets, so it uses one thread.

    With g_i for the gradient at out_i, the message gives h_j the gradient dropout(α_ij) g_i, and the softmax gives

        logit_grad_ij = dropout(α_ij) (g_i · h_j) − α_ij (g_i · out_i)

    That goes through LeakyReLU to both terms of the score, and from them to h and to the attention weights. It takes
    the edges source by source, so that the wide gradient of h_j is summed in registers.
    """

    @kernel
    def attention_backward(
        by_source: ByColumn,
        slope: float,
        has_dropout: bool,
        dropout: DropoutArgs,
        saved: SavedScores,
        hidden: ndarray,
        attention: ndarray,
        out: ndarray,
        out_grad: ndarray,
        hidden_grad: ndarray,
        attention_grad: ndarray,
    ) -> None:
        indptr, targets, positions = by_source
        keys, key_offset, threshold, scale = dropout
        num_targets = out.shape[1]
        grads_dot_out = np.empty(num_targets * heads, np.float32)
        target_score_grads = np.empty(num_targets * heads, np.float32)
        for replica in range(len(hidden)):
            h = hidden[replica]
            h_grad = hidden_grad[replica]
            replica_out = out[replica]
            replica_out_grad = out_grad[replica]
            source_scores = saved[0][replica]
            target_stats = saved[1][replica]
            a_source = load(attention, 2 * replica * width, width)
            a_target = load(attention, (2 * replica + 1) * width, width)
            key = keys[replica % len(keys)] + key_offset

            for node in range(num_targets):
                grad = load(replica_out_grad, node * width, width)
                store(grads_dot_out, node * heads, fold(grad * load(replica_out, node * width, width), heads))
                store(target_score_grads, node * heads, zeros(heads))

            a_source_grad = zeros(width)
            for node in range(len(h)):
                source_row = load(h, node * width, width)
                source_score = load(source_scores, node * heads, heads)
                source_score_grad = zeros(heads)
                row_grad = zeros(width)
                for edge in range(uint(indptr[node]), uint(indptr[node + 1])):
                    target = targets[edge]
                    score = source_score + load(target_stats, 3 * target * heads, heads)
                    max_logit = load(target_stats, (3 * target + 1) * heads, heads)
                    inverse_denominator = load(target_stats, (3 * target + 2) * heads, heads)
                    alpha = exp(leaky_relu(score, slope) - max_logit) * inverse_denominator
                    kept_alpha = alpha * scale
                    if has_dropout:
                        kept_alpha = drop(kept_alpha, key + positions[edge] * heads, threshold)

                    grad = load(replica_out_grad, target * width, width)
                    row_grad += tile(kept_alpha, width) * grad
                    grad_dot_h = fold(grad * source_row, heads)
                    logit_grad = kept_alpha * grad_dot_h - alpha * load(grads_dot_out, target * heads, heads)
                    score_grad = if_positive(score, logit_grad, logit_grad * slope)
                    source_score_grad += score_grad
                    add_to(target_score_grads, target * heads, score_grad)
                store(h_grad, node * width, row_grad + tile(source_score_grad, width) * a_source)
                a_source_grad += tile(source_score_grad, width) * source_row

            a_target_grad = zeros(width)
            for node in range(num_targets):
                target_score_grad = tile(load(target_score_grads, node * heads, heads), width)
                add_to(h_grad, node * width, target_score_grad * a_target)
                a_target_grad += target_score_grad * load(h, node * width, width)

            store(attention_grad, 2 * replica * width, a_source_grad)
            store(attention_grad, (2 * replica + 1) * width, a_target_grad)

    return attention_backward
