"""What a forked process may still do.

A fork copies the parent's memory and only one of its threads. That can hang the child in two ways:

- GNU OpenMP, which torch and LightGBM use, waits for the parent's worker threads. A region with one thread waits for
  nobody, so a forked process computes on one thread.
- A lock that another thread held at the fork is never released. Numba's compiler, Python's imports and this package
  all take locks, so a process that was forked in the middle of a call refuses to work.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from nodecwr.errors import NodecwrError

PF_FORKNOEXEC = 0x40  # Linux's flag for a process that was forked and has not run a new program since
PROCESS_STATUS = Path("/proc/self/stat")

_importing_process = os.getpid()
_processes_of_running_calls: list[int] = []


def is_forked() -> bool:
    """Return whether this process is a fork of another, and so may have inherited a dead pool of threads."""
    return os.getpid() != _importing_process or _was_forked_before_import()


@cache
def _was_forked_before_import() -> bool:
    """Ask Linux, because the parent may have used torch or LightGBM without ever importing this module."""
    if sys.platform != "linux" or not PROCESS_STATUS.exists():
        return False
    # The program's name is in brackets and may hold spaces. The flags are the seventh field after it: see proc(5).
    fields_after_name = PROCESS_STATUS.read_bytes().rpartition(b")")[2].split()
    return bool(int(fields_after_name[6]) & PF_FORKNOEXEC)


@contextmanager
def fork_guard() -> Iterator[None]:
    """Mark a call that may hold locks, and raise `NodecwrError` if this process was forked during such a call."""
    this_process = os.getpid()
    if set(_processes_of_running_calls) - {this_process}:
        raise NodecwrError.of(
            "forked_during_a_call",
            "This process was forked while nodecwr was training or scoring in its parent, so it could wait for ever "
            'for a lock that the parent held. Fork between calls, or use multiprocessing\'s "spawn" start method.',
        )
    _processes_of_running_calls.append(this_process)
    try:
        yield
    finally:
        _processes_of_running_calls.remove(this_process)
