"""Limiting the threads imports torch. A user's own scores take one thread anyway, and should not wait for that."""

from contextlib import AbstractContextManager, nullcontext


def limit_threads(threads: int | None, has_own_scores: bool, rows: int | None = None) -> AbstractContextManager[None]:
    """Return `thread_limit`, unless the model has a user's own scores and no limit was asked for."""
    if has_own_scores and threads is None:
        return nullcontext()
    from nodecwr.core.devices import thread_limit

    return thread_limit(threads, rows)
