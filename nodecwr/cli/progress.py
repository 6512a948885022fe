"""This module shows progress, as one bar on a terminal and as an occasional line in a log."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from time import monotonic

from nodecwr.cli.terminal import say
from nodecwr.phrases import counted

LOG_LINE_SECONDS = 30  # often enough to show life, and seldom enough to keep a long log short


@contextmanager
def fit_progress() -> Iterator[Callable[[float], None]]:
    """Yield a function that takes the share of a fit that is done."""
    with _bar() as show:
        yield lambda share: show(share, f"Training: {share:.0%}")


@contextmanager
def sweep_progress() -> Iterator[Callable[[float, int], None]]:
    """Yield a function that takes the fits done and their total, and end by saying how many were trained."""
    started = monotonic()
    trained = 0
    with _bar() as show:

        def advance(done: float, total: int) -> None:
            nonlocal trained
            trained = int(done)
            show(done / max(total, 1), f"{trained:,}/{total:,} fits")

        yield advance
    ending = f" in {monotonic() - started:.0f} s." if trained else ": all were stored."
    say(f"Trained {counted(trained, 'fit')}{ending}")


@contextmanager
def _bar() -> Iterator[Callable[[float, str], None]]:
    """Yield a function of the share done and a status. Nothing shows until it is first called."""
    from rich.progress import BarColumn, Progress

    on_terminal = sys.stdout.isatty()
    bar = Progress(BarColumn(), "{task.description}", refresh_per_second=2, transient=True)
    task = bar.add_task("", total=1)
    last_logged = monotonic()
    work_started = monotonic()

    def show(share: float, status: str) -> None:
        nonlocal last_logged, work_started
        now = monotonic()
        if share:
            seconds_left = (now - work_started) * (1 - share) / share
            status += f", about {timedelta(seconds=round(seconds_left))} left"
        else:
            work_started = now  # start-up says nothing about the pace
        if on_terminal:
            bar.update(task, completed=share, description=status)
            bar.start()
        elif share and now - last_logged > LOG_LINE_SECONDS:
            last_logged = now
            say(status)

    try:
        yield show
    finally:
        if on_terminal:
            bar.stop()
