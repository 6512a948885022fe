"""How kernels are compiled: once per layer width, and cached on disk."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numba
from numba.core.codegen import get_host_cpu_features
from numpy import ndarray

from nodecwr.child import home

Kernel = Callable[..., Any]
Span = tuple[int, int]  # the first row to work on, and the one after the last
Csr = tuple[ndarray, ndarray, ndarray, ndarray]  # `SparseRows.csr`
Mask = tuple[ndarray, int, float]  # a `Dropout`'s keys, threshold and scale

_FEATURES = os.environ.get("NUMBA_CPU_FEATURES", get_host_cpu_features())
REGISTER_FLOATS = 512 if "+avx512f" in _FEATURES else 128  # in all of a core's vector registers

_FOLDER = Path(__file__).parent
_SOURCE = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(_FOLDER.glob("*.py"))))

_jit: Any = partial(numba.njit, error_model="numpy", no_cfunc_wrapper=True)  # wrappers take time to compile
inlined: Callable[[Callable[..., Any]], Any] = _jit(forceinline=True, no_cpython_wrapper=True)


def kernel(function: Any) -> Kernel:
    """Compile a closure whose captured values are constants to specialise on.

    Each specialisation gets cache files of its own: Numba's shared index is not safe against two
    workers compiling at once, and it does not notice edits to the other files of this folder.
    """
    constants = "_".join(str(cell.cell_contents) for cell in function.__closure__ or ())
    function.__qualname__ = f"{function.__name__}_{constants}_{_SOURCE.hexdigest()[:12]}"
    compiled = _jit(function, nogil=True)
    if home() or os.access(_FOLDER, os.W_OK) or os.environ.get("NUMBA_CACHE_DIR"):  # else it makes a folder named ~
        with suppress(RuntimeError):  # there is nowhere to write, so each process compiles for itself
            compiled.enable_caching()
    return compiled
