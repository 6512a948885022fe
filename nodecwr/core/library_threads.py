"""Limits on the threads that torch, BLAS, OpenMP and Arrow start, each of which is undone afterwards."""

import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache

import pyarrow
import torch
from threadpoolctl import ThreadpoolController

_shared_pools_lock = threading.RLock()


@contextmanager
def torch_threads(threads: int) -> Iterator[None]:
    """Give torch, and the kernels that follow its setting, exactly `threads` threads on the calling thread."""
    callers_threads = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        yield
    finally:
        torch.set_num_threads(callers_threads)


@contextmanager
def native_pools_limited_to(threads: int) -> Iterator[None]:
    """Lower the thread counts of OpenMP, BLAS and Arrow to `threads`, and leave those that are lower already.

    OpenMP has a count for each thread, but BLAS and Arrow have one for the whole process. If calls on several threads
    each saved and restored that, the last to end could restore another's limit for good. So only the first sets it.
    """
    with ExitStack() as stack:
        _limit_libraries("openmp", threads, stack)
        if _shared_pools_lock.acquire(blocking=False):
            stack.callback(_shared_pools_lock.release)
            _limit_libraries("blas", threads, stack)
            if pyarrow.cpu_count() > threads:
                stack.callback(pyarrow.set_cpu_count, pyarrow.cpu_count())
                pyarrow.set_cpu_count(threads)
        yield


def _limit_libraries(user_api: str, threads: int, stack: ExitStack) -> None:
    libraries = _loaded_libraries(len(sys.modules)).select(user_api=user_api)
    too_wide = [library["filepath"] for library in libraries.info() if library["num_threads"] > threads]
    if too_wide:
        stack.enter_context(libraries.select(filepath=too_wide).limit(limits=threads))


@lru_cache(maxsize=1)
def _loaded_libraries(num_imported_modules: int) -> ThreadpoolController:
    """Search again only after an import: a search takes milliseconds, as does a small prediction."""
    return ThreadpoolController()
