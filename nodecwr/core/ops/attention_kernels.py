"""Graph attention (score, softmax, dropout and sum) in one pass over each node's neighbours.

A row holds its channels with the head innermost, so `tile` gives every channel its head's value and
`fold` sums each head's channels. The backward pass recomputes the shares from three saved numbers
per node and head, so nothing is kept per edge.
"""

from functools import cache
from typing import Any

import numpy as np
from numpy import ndarray
from numpy import uint64 as uint

from nodecwr.core.ops.compile import Csr, Kernel, Mask, Span, inlined, kernel
from nodecwr.core.ops.vectors import add_to, drop, exp, fold, if_positive, load, prefetch, store, tile, zeros

Saved = tuple[ndarray, ndarray]  # each source's score; each target's score, top logit and 1 / softmax total


@inlined
def _leaky(x: Any, slope: float) -> Any:
    return if_positive(x, x, x * slope)


@cache
def forward(width: int, heads: int) -> Kernel:
    """Scores the sources in `to_score`, and then works out the targets in `span`, which need every score."""

    @kernel
    def attention_forward(
        span: Span,
        to_score: Span,
        csr: Csr,
        slope: float,
        dropping: bool,
        mask: Mask,
        saved: Saved,
        hidden: ndarray,
        attention: ndarray,
        out: ndarray,
    ) -> None:
        pointers, sources, _, starts = csr
        keys, threshold, scale = mask
        for replica in range(len(hidden)):
            h, result = hidden[replica], out[replica]
            as_source, as_target = saved[0][replica], saved[1][replica]
            source_weight = load(attention, 2 * replica * width, width)
            target_weight = load(attention, (2 * replica + 1) * width, width)
            for node in range(to_score[0], to_score[1]):
                store(as_source, node * heads, fold(load(h, node * width, width) * source_weight, heads))
            for node in range(span[0], span[1]):
                first, end = pointers[node], pointers[node + 1]
                own = fold(load(h, node * width, width) * target_weight, heads)
                top = load(as_source, node * heads, heads)
                for edge in range(uint(first), uint(end)):
                    score = load(as_source, sources[edge] * heads, heads)
                    prefetch(h, sources[edge] * width, width)
                    top = if_positive(score - top, score, top)
                top = _leaky(top + own, slope)
                total, message = zeros(heads), zeros(width)
                for edge in range(first, end):
                    source = sources[uint(edge)]
                    share = exp(_leaky(load(as_source, source * heads, heads) + own, slope) - top)
                    total += share
                    if dropping:
                        share = drop(share, keys[replica] + (starts[node] + edge - first) * heads, threshold)
                    message += tile(share, width) * load(h, source * width, width)
                inverse = 1 / total
                store(result, node * width, message * tile(inverse * scale, width))
                store(as_target, 3 * node * heads, own)
                store(as_target, (3 * node + 1) * heads, top)
                store(as_target, (3 * node + 2) * heads, inverse)

    return attention_forward


@cache
def backward(width: int, heads: int) -> Kernel:
    @kernel
    def attention_backward(
        csr: Csr,
        slope: float,
        dropping: bool,
        mask: Mask,
        saved: Saved,
        hidden: ndarray,
        attention: ndarray,
        out: ndarray,
        out_grad: ndarray,
        hidden_grad: ndarray,
        attention_grad: ndarray,
    ) -> None:
        pointers, sources, _, starts = csr
        keys, threshold, scale = mask
        source_grad = np.empty(hidden.shape[1] * heads, np.float32)
        for replica in range(len(hidden)):
            h, h_grad, result, result_grad = (
                hidden[replica],
                hidden_grad[replica],
                out[replica],
                out_grad[replica],
            )
            as_source, as_target = saved[0][replica], saved[1][replica]
            source_weight = load(attention, 2 * replica * width, width)
            target_weight = load(attention, (2 * replica + 1) * width, width)
            source_weight_grad, target_weight_grad = zeros(width), zeros(width)
            for node in range(len(h)):
                prefetch(h, node * width, width)  # in order now is quicker than at random below
                store(h_grad, node * width, zeros(width))
                store(source_grad, node * heads, zeros(heads))
            for node in range(len(result)):
                first, end = pointers[node], pointers[node + 1]
                own = load(as_target, 3 * node * heads, heads)
                top = load(as_target, (3 * node + 1) * heads, heads)
                inverse = load(as_target, (3 * node + 2) * heads, heads)
                grad = load(result_grad, node * width, width)
                mean_pull = fold(grad * load(result, node * width, width), heads)
                own_grad = zeros(heads)
                for edge in range(first, end):
                    source = sources[uint(edge)]
                    score = load(as_source, source * heads, heads) + own
                    share = exp(_leaky(score, slope) - top) * inverse
                    kept = share * scale
                    if dropping:
                        kept = drop(kept, keys[replica] + (starts[node] + edge - first) * heads, threshold)
                    add_to(h_grad, source * width, tile(kept, width) * grad)
                    logit_grad = kept * fold(grad * load(h, source * width, width), heads) - share * mean_pull
                    score_grad = if_positive(score, logit_grad, logit_grad * slope)
                    add_to(source_grad, source * heads, score_grad)
                    own_grad += score_grad
                add_to(h_grad, node * width, tile(own_grad, width) * target_weight)
                target_weight_grad += tile(own_grad, width) * load(h, node * width, width)
            for node in range(len(h)):
                spread = tile(load(source_grad, node * heads, heads), width)
                add_to(h_grad, node * width, spread * source_weight)
                source_weight_grad += spread * load(h, node * width, width)
            store(attention_grad, 2 * replica * width, source_weight_grad)
            store(attention_grad, (2 * replica + 1) * width, target_weight_grad)

    return attention_backward
