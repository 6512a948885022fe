"""A sparse matrix times each replica's dense one, skipping the entries that dropout removes."""

from functools import cache

import numpy as np
from numpy import ndarray
from numpy import uint64 as uint

from nodecwr.core.ops.compile import REGISTER_FLOATS, Csr, Kernel, Mask, Span, inlined, kernel
from nodecwr.core.ops.vectors import add_to, kept_bits, load, lowest_bit, store, zeros

RUN = 64  # entries of a row whose dropout is decided at once


@inlined
def _kept_runs(span: Span, csr: Csr, key: int, threshold: int) -> ndarray:
    """The bits of each run of each row. Hashing them all first spares the sums a wait at every row."""
    pointers, _, _, starts = csr
    runs, count = np.empty(span[1] - span[0] + (pointers[span[1]] - pointers[span[0]]) // RUN, np.int64), 0
    for row in range(span[0], span[1]):
        length = pointers[row + 1] - pointers[row]
        for offset in range(0, length, RUN):
            runs[count] = kept_bits(key + starts[row] + offset, threshold, RUN, length - offset)
            count += 1
    return runs


@cache
def product(width: int) -> Kernel:
    """Its gradient is the product with the transposed matrix. `onto` may be empty, or have one row for all."""

    paired = 4 * width <= REGISTER_FLOATS  # with two sums, an addition need not wait for the last

    @kernel
    def sparse_product(span: Span, csr: Csr, dense: ndarray, out: ndarray, onto: ndarray) -> None:
        (pointers, columns, values, _), step = csr, width if onto.shape[1] > 1 else 0
        for replica in range(len(dense)):
            source, target = dense[replica], out[replica]
            for row in range(span[0], span[1]):
                first, end = pointers[row], pointers[row + 1]
                total, other = zeros(width), zeros(width)
                rest = end - (end - first) % 2 if paired else first
                for entry in range(first, rest, 2):
                    total += values[uint(entry)] * load(source, columns[uint(entry)] * width, width)
                    other += values[uint(entry + 1)] * load(source, columns[uint(entry + 1)] * width, width)
                for entry in range(rest, end):
                    total += values[uint(entry)] * load(source, columns[uint(entry)] * width, width)
                total += other
                if len(onto):
                    total += load(onto, replica * onto.shape[1] * width + row * step, width)
                store(target, row * width, total)

    return sparse_product


@cache
def dropped_product(width: int, transposed: bool) -> Kernel:
    """If `transposed`, it gives the gradient, in one span: rows then write to each other's part of `out`."""

    @kernel
    def sparse_dropped_product(span: Span, csr: Csr, dense: ndarray, out: ndarray, mask: Mask) -> None:
        (pointers, columns, values, _), (keys, threshold, scale) = csr, mask
        for replica in range(len(dense)):
            source, target = dense[replica], out[replica]
            runs, count = _kept_runs(span, csr, keys[replica], threshold), 0
            if transposed:
                for column in range(len(target)):
                    store(target, column * width, zeros(width))
            for row in range(span[0], span[1]):
                own = load(source, row * width, width) * scale if transposed else zeros(width)
                for run in range(pointers[row], pointers[row + 1], RUN):
                    kept, count = runs[count], count + 1
                    while kept:
                        entry, kept = uint(run + lowest_bit(kept)), kept & (kept - 1)
                        if transposed:
                            add_to(target, columns[entry] * width, values[entry] * own)
                        else:
                            own += values[entry] * load(source, columns[entry] * width, width)
                if not transposed:
                    store(target, row * width, own * scale)

    return sparse_dropped_product
