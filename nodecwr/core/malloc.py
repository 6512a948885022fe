"""Tuning glibc's allocator. That cannot be undone, so it is for nodecwr's own processes and never for a caller's."""

import sys

# These are the parameters of mallopt(3).
M_TRIM_THRESHOLD = -1
M_TOP_PAD = -2
M_MMAP_THRESHOLD = -3

# They trade up to a few hundred megabytes of idle memory for fewer page faults. The first two were set by judgement.
MALLOC_SETTINGS = {
    M_TRIM_THRESHOLD: 256 * 2**20,  # keep this much free memory before returning any to the system
    M_TOP_PAD: 64 * 2**20,  # grow the heap by this much at a time
    M_MMAP_THRESHOLD: 32 * 2**20,  # take blocks up to this size from the heap; it is the documented maximum
}


def keep_freed_memory() -> None:
    """Make glibc keep freed memory for reuse.

    Left alone, it returns each epoch's activations to the system, and page faults then take a fifth of the time.
    """
    import ctypes  # here, so that --help does not wait for it

    if sys.platform != "linux":
        return
    libc = ctypes.CDLL(None)
    if hasattr(libc, "mallopt"):  # musl has none
        for parameter, size in MALLOC_SETTINGS.items():
            libc.mallopt(parameter, size)
