"""Sharing a large kernel's rows among the threads that torch has been given."""

import operator
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, reduce
from typing import Any

import torch
from numpy import ndarray

SPAN_ROWS = 16_384  # fixed, so that the number of threads changes no sum


def is_one_span(rows: int) -> bool:
    return rows <= SPAN_ROWS


def over_rows(work: Callable[..., Any], rows: int, *arguments: Any) -> list[Any]:
    """`work((first, end), *arguments)` for each span of rows."""
    if is_one_span(rows):
        return [work((0, rows), *arguments)]
    spans = [(first, min(first + SPAN_ROWS, rows)) for first in range(0, rows, SPAN_ROWS)]
    waiting, results = iter(spans), {}

    def take_spans() -> None:
        for span in waiting:
            results[span] = work(span, *arguments)

    helpers = [_pool(os.getpid()).submit(take_spans) for _ in spans[1 : torch.get_num_threads()]]
    take_spans()
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    return [results[span] for span in spans]


def summed_over_rows(work: Callable[..., ndarray], rows: int, *arguments: Any) -> ndarray:
    return reduce(operator.add, over_rows(work, rows, *arguments))


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Lasting threads, since new ones start on their parent's core. A forked process needs its own."""
    return ThreadPoolExecutor(os.cpu_count(), initializer=torch.set_flush_denormal, initargs=(True,))
