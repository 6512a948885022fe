"""What training runs on: the device, the number of threads, and the settings of torch that it needs meanwhile."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from numbers import Integral
from typing import Literal

import joblib
import torch

from nodecwr.core.forks import fork_guard, is_forked
from nodecwr.core.library_threads import native_pools_limited_to, torch_threads
from nodecwr.errors import InputError
from nodecwr.findings import Option

Device = Literal["cpu", "cuda"]
CPU = torch.device("cpu")
GPU = torch.device("cuda")

# More threads train more folds at once, but on a small table they mostly wait for each other and for the GIL.
# Both numbers were set by judgement. A table gets a ninth thread at about 18,000 rows, and a 24th at about 50,000.
SMALL_TABLE_THREADS = 8
ROWS_PER_THREAD = 2_048

PARALLEL_TENSOR_SIZE = 2**16  # twice torch's grain size, so that filling such a tensor starts its threads

_thread_limit: ContextVar[int | None] = ContextVar("thread_limit", default=None)


@dataclass(frozen=True)
class Hardware:
    """The device and threads that a fit may use.

    `gpu_share` is the part of the card's memory to plan for. Unless `gpu_required`, the CPU trains whatever does not
    fit on the card.
    """

    device: Device = "cpu"
    threads: int = 1
    gpu_share: float = 1
    gpu_required: bool = False


def any_gpu(devices: Iterable[str]) -> Device:
    """Return the device to report for a model whose parts trained on `devices`: the GPU if any part did."""
    return "cuda" if "cuda" in devices else "cpu"


def is_out_of_gpu_memory(error: RuntimeError) -> bool:
    """Return whether `error` means that the card is full."""
    if isinstance(error, torch.OutOfMemoryError):
        return True
    # Only torch's allocator has an error class. The driver, Triton and cuBLAS have nothing but their text.
    return "out of memory" in str(error) or "CUBLAS_STATUS_ALLOC_FAILED" in str(error)


def machine_cores() -> int:
    """Return the number of cores that this process may run on, given its affinity and its container's CPU quota."""
    return joblib.cpu_count()


def usable_cores() -> int:
    """Return the number of threads that the current call should use.

    That is the enclosing `thread_limit`. Outside one, it is `OMP_NUM_THREADS` or else all of `machine_cores()`.
    """
    return allowed_threads(_thread_limit.get() or _default_threads())


def allowed_threads(wanted: int) -> int:
    """Return `wanted`, or fewer if the enclosing `thread_limit` is lower. A forked process gets one thread."""
    if is_forked():
        return 1
    return min(wanted, _thread_limit.get() or wanted)


def _default_threads() -> int:
    # OpenMP takes a list, with a count for each level of nesting. Like OpenMP, ignore a value that is no count.
    setting = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if setting.isdecimal() and int(setting) > 0:
        return min(int(setting), machine_cores())
    return machine_cores()


@contextmanager
def thread_limit(threads: int | None, rows: int | None = None) -> Iterator[None]:
    """Limit the threads of the kernels, torch, BLAS, OpenMP and Arrow, and what `usable_cores()` returns.

    The libraries' settings are restored afterwards. A limit inside another can only lower it.

    Args:
        threads: The user's request, which overrides `OMP_NUM_THREADS` and is cut to `machine_cores()`.
            None stands for `usable_cores()`.
        rows: The size of the data, if it is known. A small table gets few threads, whatever was requested.

    Raises:
        InputError: If `threads` is not a positive whole number.
        NodecwrError: If this process was forked in the middle of another call.
    """
    limit = usable_cores() if threads is None else allowed_threads(min(_checked(threads), machine_cores()))
    if rows is not None:
        limit = min(limit, max(SMALL_TABLE_THREADS, rows // ROWS_PER_THREAD))
    # A caller who has slowed torch down keeps that setting, unless they now ask for a number.
    for_torch = min(limit, torch.get_num_threads()) if threads is None else limit
    with fork_guard(), thread_share(limit), torch_threads(for_torch), native_pools_limited_to(limit):
        yield


def _checked(threads: object) -> int:
    if isinstance(threads, bool) or not isinstance(threads, Integral) or int(threads) < 1:
        template = "{option}: the number of threads should be a whole number, at least 1."
        raise InputError.of("invalid_threads", template, option=Option("threads", threads))
    return int(threads)


@contextmanager
def thread_share(threads: int) -> Iterator[None]:
    """Limit the calling thread's own work to `threads`, and leave alone the pools that the whole process shares."""
    token = _thread_limit.set(threads)
    try:
        with torch_threads(threads):
            yield
    finally:
        _thread_limit.reset(token)


@contextmanager
def standard_torch_settings(threads: int | None = None) -> Iterator[None]:
    """Put torch in the state that training and scoring assume, whatever the caller chose, and then restore it.

    That state is torch's defaults: float32 on the CPU, with gradients and without autocast. Denormal numbers are also
    flushed to zero, because weight decay breeds them and they are slow. `threads` is torch's current count by default.
    """
    with ExitStack() as stack:
        stack.enter_context(fork_guard())
        stack.enter_context(torch_threads(allowed_threads(threads or torch.get_num_threads())))

        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        for device_type in ("cpu", "cuda"):
            if torch.is_autocast_enabled(device_type):
                stack.enter_context(torch.autocast(device_type, enabled=False))
        if torch.get_default_device() != CPU:  # entering a device slows every op, so do it only if needed
            stack.enter_context(CPU)
        stack.callback(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(torch.float32)

        # Start torch's threads first: one that started later would inherit the flushing, and keep it for good.
        torch.zeros(PARALLEL_TENSOR_SIZE)
        stack.callback(torch.set_flush_denormal, _flushes_denormals())
        torch.set_flush_denormal(True)
        yield


def _flushes_denormals() -> bool:
    """Find out by making one, since torch has no getter for this setting."""
    return sys.float_info.min / 2 == 0
