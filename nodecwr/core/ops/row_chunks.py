"""Cutting a large kernel's rows into chunks, which as many threads share as torch has been given."""

import operator
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, reduce
from typing import Any

import torch
from numpy import ndarray

# The size is fixed, so that the number of threads changes no sum. Smaller chunks would share the work more evenly, at
# the price of more calls from Python. It was set by judgement, and changing it changes the rounding of large fits.
KERNEL_CHUNK_ROWS = 16_384


def is_one_chunk(num_rows: int) -> bool:
    """Return whether so few rows make a single chunk, which one thread works on alone."""
    return num_rows <= KERNEL_CHUNK_ROWS


def for_each_chunk(kernel: Callable[..., Any], num_rows: int, *arguments: Any) -> list[Any]:
    """Call `kernel((start, end), *arguments)` for each chunk of rows, and return the results in the rows' order."""
    if is_one_chunk(num_rows):
        return [kernel((0, num_rows), *arguments)]
    chunks = [(start, min(start + KERNEL_CHUNK_ROWS, num_rows)) for start in range(0, num_rows, KERNEL_CHUNK_ROWS)]
    unclaimed_chunks = iter(chunks)  # all the threads draw from this one iterator
    results = {}

    def work_until_none_is_left() -> None:
        for chunk in unclaimed_chunks:
            results[chunk] = kernel(chunk, *arguments)

    num_threads = min(torch.get_num_threads(), len(chunks))
    helpers = [_pool(os.getpid()).submit(work_until_none_is_left) for _ in range(num_threads - 1)]
    work_until_none_is_left()
    for helper in helpers:
        if not helper.cancel():  # a helper that has not started by now has nothing to do
            helper.result()
    return [results[chunk] for chunk in chunks]


def sum_over_chunks(kernel: Callable[..., ndarray], num_rows: int, *arguments: Any) -> ndarray:
    """Return the sum of what `kernel` returns for each chunk of rows, added in the rows' order."""
    return reduce(operator.add, for_each_chunk(kernel, num_rows, *arguments))


@cache
def _pool(process_id: int) -> ThreadPoolExecutor:
    """Return this process's pool, which starts threads only as they are needed.

    They last, because a new thread starts on its parent's core and so would not help a short kernel.
    """
    return ThreadPoolExecutor(os.cpu_count(), initializer=torch.set_flush_denormal, initargs=(True,))
