"""Progress: one bar on a terminal, and an occasional line in a log."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from time import monotonic

from nodecwr.cli.terminal import say
from nodecwr.reporting.wording import counted

LOG_LINE_SECONDS = 30


@contextmanager
def fit_progress() -> Iterator[Callable[[float], None]]:
    with _bar() as show:
        yield lambda share: show(share, f"Training: {share:.0%}")


@contextmanager
def sweep_progress() -> Iterator[Callable[[float, int], None]]:
    """It ends with a line that says how many fits were trained."""
    started, trained = monotonic(), 0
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
    """Yields a function of the share done and a status. Nothing shows until it is first called."""
    from rich.progress import BarColumn, Progress

    on_terminal = sys.stdout.isatty()
    bar = Progress(BarColumn(), "{task.description}", refresh_per_second=2, transient=True)
    task = bar.add_task("", total=1)
    logged = idle_until = monotonic()

    def show(share: float, status: str) -> None:
        nonlocal logged, idle_until
        now = monotonic()
        if share:
            status += f", about {timedelta(seconds=round((now - idle_until) * (1 - share) / share))} left"
        else:
            idle_until = now  # start-up says nothing about the pace
        if on_terminal:
            bar.update(task, completed=share, description=status)
            bar.start()
        elif share and now - logged > LOG_LINE_SECONDS:
            logged = now
            say(status)

    try:
        yield show
    finally:
        if on_terminal:
            bar.stop()
