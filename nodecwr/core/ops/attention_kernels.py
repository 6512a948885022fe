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

from nodecwr.core.compile import Csr, DropoutArgs, Kernel, RowChunk, kernel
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
        keys, threshold, scale = dropout
        for replica in range(len(hidden)):
            h = hidden[replica]
            replica_out = out[replica]
            source_scores = saved[0][replica]
            target_stats = saved[1][replica]
            a_source = load(attention, 2 * replica * width, width)
            a_target = load(attention, (2 * replica + 1) * width, width)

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
                        numerator = drop(numerator, keys[replica] + (starts[node] + edge - start) * heads, threshold)
                    weighted_sum += tile(numerator, width) * load(h, source * width, width)

                inverse_denominator = 1 / denominator
                store(replica_out, node * width, weighted_sum * tile(inverse_denominator * scale, width))
                store(target_stats, 3 * node * heads, target_score)
                store(target_stats, (3 * node + 1) * heads, max_logit)
                store(target_stats, (3 * node + 2) * heads, inverse_denominator)

    return attention_forward


@cache
def backward(width: int, heads: int) -> Kernel:
    """Return the kernel that fills `hidden_grad` and `attention_grad`. Targets share sources, so it uses one thread.

    With g_i for the gradient at out_i, the message gives h_j the gradient dropout(α_ij) g_i, and the softmax gives

        logit_grad_ij = dropout(α_ij) (g_i · h_j) − α_ij (g_i · out_i)

    That goes through LeakyReLU to both terms of the score, and from them to h and to the attention weights.
    """

    @kernel
    def attention_backward(
        csr: Csr,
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
        indptr, sources, _, starts = csr
        keys, threshold, scale = dropout
        source_score_grads = np.empty(hidden.shape[1] * heads, np.float32)
        for replica in range(len(hidden)):
            h = hidden[replica]
            h_grad = hidden_grad[replica]
            replica_out = out[replica]
            replica_out_grad = out_grad[replica]
            source_scores = saved[0][replica]
            target_stats = saved[1][replica]
            a_source = load(attention, 2 * replica * width, width)
            a_target = load(attention, (2 * replica + 1) * width, width)
            a_source_grad = zeros(width)
            a_target_grad = zeros(width)

            for node in range(len(h)):
                prefetch(h, node * width, width)  # fetching rows in order now is quicker than at random below
                store(h_grad, node * width, zeros(width))
                store(source_score_grads, node * heads, zeros(heads))

            for node in range(len(replica_out)):
                start = indptr[node]
                end = indptr[node + 1]
                target_score = load(target_stats, 3 * node * heads, heads)
                max_logit = load(target_stats, (3 * node + 1) * heads, heads)
                inverse_denominator = load(target_stats, (3 * node + 2) * heads, heads)
                grad = load(replica_out_grad, node * width, width)
                grad_dot_out = fold(grad * load(replica_out, node * width, width), heads)
                target_score_grad = zeros(heads)
                for edge in range(start, end):
                    source = sources[uint(edge)]
                    score = load(source_scores, source * heads, heads) + target_score
                    alpha = exp(leaky_relu(score, slope) - max_logit) * inverse_denominator
                    kept_alpha = alpha * scale
                    if has_dropout:
                        kept_alpha = drop(kept_alpha, keys[replica] + (starts[node] + edge - start) * heads, threshold)
                    add_to(h_grad, source * width, tile(kept_alpha, width) * grad)
                    grad_dot_h = fold(grad * load(h, source * width, width), heads)
                    logit_grad = kept_alpha * grad_dot_h - alpha * grad_dot_out
                    score_grad = if_positive(score, logit_grad, logit_grad * slope)
                    add_to(source_score_grads, source * heads, score_grad)
                    target_score_grad += score_grad
                add_to(h_grad, node * width, tile(target_score_grad, width) * a_target)
                a_target_grad += tile(target_score_grad, width) * load(h, node * width, width)

            for node in range(len(h)):
                source_score_grad = tile(load(source_score_grads, node * heads, heads), width)
                add_to(h_grad, node * width, source_score_grad * a_source)
                a_source_grad += source_score_grad * load(h, node * width, width)

            store(attention_grad, 2 * replica * width, a_source_grad)
            store(attention_grad, (2 * replica + 1) * width, a_target_grad)

    return attention_backward
