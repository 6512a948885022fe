"""Sharing a large kernel's rows among the threads that torch has been given."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch

SPAN_ROWS = 16_384  # fixed, so that the number of threads changes no sum


def is_one_span(rows: int) -> bool:
    return rows <= SPAN_ROWS


def over_rows(work: Callable[..., Any], rows: int, *arguments: Any) -> list[Any]:
    """`work((first, end), *arguments)` for each span of rows."""
    if is_one_span(rows):
        return [work((0, rows), *arguments)]
    spans = [(first, min(first + SPAN_ROWS, rows)) for first in range(0, rows, SPAN_ROWS)]
    if (threads := torch.get_num_threads()) == 1:
        return [work(span, *arguments) for span in spans]
    with ThreadPoolExecutor(threads) as pool:  # new threads inherit this one's handling of denormals
        return list(pool.map(lambda span: work(span, *arguments), spans))
