"""These are the stopwatch and the Markdown tables that the benchmarks share."""

from collections.abc import Callable
from time import perf_counter
from typing import Any


def seconds_of(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> float:
    """Call a function, and return the wall time that it took."""
    started = perf_counter()
    function(*arguments, **keywords)
    return perf_counter() - started


def print_header(*headings: str) -> None:
    """Print the head of a Markdown table."""
    print_row(*headings)
    print("|---" * len(headings) + "|")


def print_row(*cells: object) -> None:
    """Print a row of a Markdown table at once, since the next may take minutes."""
    print(f"| {' | '.join(map(str, cells))} |", flush=True)
