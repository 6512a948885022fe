"""A sparse matrix times each replica's dense one, skipping the entries that dropout removes."""

from functools import cache

from numpy import ndarray
from numpy import uint64 as uint

from nodecwr.core.ops.compile import Csr, Kernel, Mask, kernel
from nodecwr.core.ops.vectors import add_to, kept_bits, load, lowest_bit, store, zeros

RUN = 32  # entries whose dropout is decided at once


@cache
def forward(width: int, dropping: bool) -> Kernel:
    @kernel
    def sparse_forward(csr: Csr, dense: ndarray, mask: Mask, out: ndarray) -> None:
        pointers, columns, values, starts = csr
        keys, threshold, scale = mask
        for replica in range(len(dense)):
            source, target = dense[replica], out[replica]
            for row in range(len(target)):
                first, end = pointers[row], pointers[row + 1]
                total = zeros(width)
                if dropping:
                    for run in range(first, end, RUN):
                        kept = kept_bits(keys[replica] + starts[row] + run - first, threshold, RUN, end - run)
                        while kept:
                            entry = run + lowest_bit(kept)
                            total += values[uint(entry)] * load(source, columns[uint(entry)] * width, width)
                            kept &= kept - 1
                    total *= scale
                else:
                    other = zeros(width)  # with two sums, an addition need not wait for the one before
                    for entry in range(first, end - 1, 2):
                        total += values[uint(entry)] * load(source, columns[uint(entry)] * width, width)
                        other += values[uint(entry + 1)] * load(source, columns[uint(entry + 1)] * width, width)
                    if (end - first) & 1:
                        total += values[uint(end - 1)] * load(source, columns[uint(end - 1)] * width, width)
                    total += other
                store(target, row * width, total)

    return sparse_forward


@cache
def backward(width: int, dropping: bool) -> Kernel:
    @kernel
    def sparse_backward(csr: Csr, out_grad: ndarray, mask: Mask, dense_grad: ndarray) -> None:
        pointers, columns, values, starts = csr
        keys, threshold, scale = mask
        for replica in range(len(out_grad)):
            source, target = out_grad[replica], dense_grad[replica]
            for row in range(len(target)):
                store(target, row * width, zeros(width))
            for row in range(len(source)):
                first, end = pointers[row], pointers[row + 1]
                grad = load(source, row * width, width) * scale
                if dropping:
                    for run in range(first, end, RUN):
                        kept = kept_bits(keys[replica] + starts[row] + run - first, threshold, RUN, end - run)
                        while kept:
                            entry = run + lowest_bit(kept)
                            add_to(target, columns[uint(entry)] * width, values[uint(entry)] * grad)
                            kept &= kept - 1
                else:
                    for entry in range(first, end):
                        add_to(target, columns[uint(entry)] * width, values[uint(entry)] * grad)

    return sparse_backward
