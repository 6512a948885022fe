"""The CPU's kernels for a sparse matrix times each replica's dense one.

The sparse matrix is (rows, columns), and the dense one is (replicas, columns, width). Each function returns a kernel
that is compiled for one `width`, so that a row's sum stays in registers. Indices are cast to `uint` because Numba
checks every signed index for being negative.
"""

from functools import cache

import numpy as np
from numpy import ndarray
from numpy import uint64 as uint

from nodecwr.core.compile import REGISTER_FLOATS, Csr, DropoutArgs, Kernel, RowChunk, inlined, kernel
from nodecwr.core.ops.vectors import add_to, kept_bits, load, lowest_bit, store, zeros

MASK_BITS = 64  # one integer holds the dropout mask of this many entries of a row


@cache
def product(width: int) -> Kernel:
    """Return the kernel for out[i] = onto[i] + Σ_j sparse[i, j] × dense[j], for the rows i in a chunk.

    `onto` is (replicas, rows, width), or (replicas, 1, width) for a bias, or empty. The gradient at `dense` is the same
    product with the transposed matrix.
    """
    # With two sums, an addition need not wait for the one before it. That pays while both fit well in the registers.
    sums_in_pairs = 4 * width <= REGISTER_FLOATS

    @kernel
    def sparse_product(chunk: RowChunk, csr: Csr, dense: ndarray, out: ndarray, onto: ndarray) -> None:
        indptr, columns, values, _ = csr
        onto_row_stride = width if onto.shape[1] > 1 else 0
        for replica in range(len(dense)):
            replica_dense = dense[replica]
            replica_out = out[replica]
            for row in range(chunk[0], chunk[1]):
                start = indptr[row]
                end = indptr[row + 1]
                total = zeros(width)
                odd_total = zeros(width)
                pairs_end = end - (end - start) % 2 if sums_in_pairs else start
                for entry in range(start, pairs_end, 2):
                    total += values[uint(entry)] * load(replica_dense, columns[uint(entry)] * width, width)
                    odd_total += values[uint(entry + 1)] * load(replica_dense, columns[uint(entry + 1)] * width, width)
                for entry in range(pairs_end, end):
                    total += values[uint(entry)] * load(replica_dense, columns[uint(entry)] * width, width)
                total += odd_total
                if len(onto):
                    total += load(onto, replica * onto.shape[1] * width + row * onto_row_stride, width)
                store(replica_out, row * width, total)

    return sparse_product


@cache
def dropped_product(width: int) -> Kernel:
    """Return the kernel for out[i] = scale × Σ_j sparse[i, j] × dense[j], over the entries that dropout keeps.

    It works on the rows i in a chunk, and never reads an entry that is dropped.
    """

    @kernel
    def sparse_dropped_product(chunk: RowChunk, csr: Csr, dense: ndarray, out: ndarray, dropout: DropoutArgs) -> None:
        indptr, columns, values, _ = csr
        keys, key_offset, threshold, scale = dropout
        for replica in range(len(dense)):
            replica_dense = dense[replica]
            replica_out = out[replica]
            masks = _dropout_masks(chunk, csr, keys[replica] + key_offset, threshold)
            next_mask = 0
            for row in range(chunk[0], chunk[1]):
                total = zeros(width)
                for first_entry in range(indptr[row], indptr[row + 1], MASK_BITS):
                    kept = masks[next_mask]
                    next_mask += 1
                    while kept:
                        entry = uint(first_entry + lowest_bit(kept))
                        kept &= kept - 1  # this clears the lowest bit
                        total += values[entry] * load(replica_dense, columns[entry] * width, width)
                store(replica_out, row * width, total * scale)

    return sparse_dropped_product


@cache
def dropped_product_backward(width: int) -> Kernel:
    """Return the kernel for dense_grad[j] = scale × Σ_i sparse[i, j] × out_grad[i], over the same kept entries.

    Different rows add to the same dense_grad[j], so it takes all the rows on one thread.
    """

    @kernel
    def sparse_dropped_product_backward(csr: Csr, out_grad: ndarray, dense_grad: ndarray, dropout: DropoutArgs) -> None:
        indptr, columns, values, _ = csr
        keys, key_offset, threshold, scale = dropout
        num_rows = len(indptr) - 1
        for replica in range(len(out_grad)):
            replica_out_grad = out_grad[replica]
            replica_dense_grad = dense_grad[replica]
            masks = _dropout_masks((0, num_rows), csr, keys[replica] + key_offset, threshold)
            next_mask = 0
            for column in range(len(replica_dense_grad)):
                store(replica_dense_grad, column * width, zeros(width))
            for row in range(num_rows):
                row_grad = load(replica_out_grad, row * width, width) * scale
                for first_entry in range(indptr[row], indptr[row + 1], MASK_BITS):
                    kept = masks[next_mask]
                    next_mask += 1
                    while kept:
                        entry = uint(first_entry + lowest_bit(kept))
                        kept &= kept - 1
                        add_to(replica_dense_grad, columns[entry] * width, values[entry] * row_grad)

    return sparse_dropped_product_backward


@inlined
def _dropout_masks(chunk: RowChunk, csr: Csr, key: int, threshold: int) -> ndarray:
    """Return an integer for each `MASK_BITS` entries of each row, whose bits say which of them are kept.

    Hashing them all beforehand spares the sums a wait at the start of every row.
    """
    indptr, _, _, starts = csr
    num_rows = chunk[1] - chunk[0]
    num_entries = indptr[chunk[1]] - indptr[chunk[0]]
    masks = np.empty(num_rows + num_entries // MASK_BITS, np.int64)
    num_masks = 0
    for row in range(chunk[0], chunk[1]):
        row_length = indptr[row + 1] - indptr[row]
        for offset in range(0, row_length, MASK_BITS):
            masks[num_masks] = kept_bits(key + starts[row] + offset, threshold, MASK_BITS, row_length - offset)
            num_masks += 1
    return masks
