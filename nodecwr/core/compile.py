"""How the CPU's kernels are compiled: by Numba, once for each layer width, with a cache on disk.

A kernel is usually a closure that a factory makes for one width. Numba treats captured values as constants, so the
kernel can hold a row of that width in registers.
"""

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

# Kernels take plain tuples, which cost Numba least to dispatch on.
Kernel = Callable[..., Any]
RowChunk = tuple[int, int]  # a chunk of rows: the first one to work on, and the one after the last
Csr = tuple[ndarray, ndarray, ndarray, ndarray]  # see `SparseRows.csr`
ByColumn = tuple[ndarray, ndarray, ndarray]  # see `SparseRows.by_column`
DropoutArgs = tuple[ndarray, int, int, float]  # a `Dropout`'s keys, offset, threshold and scale

# This many floats fit in a core's vector registers: 32 registers of 16 with AVX-512, and 16 of 8 with AVX2.
_CPU_FEATURES = os.environ.get("NUMBA_CPU_FEATURES", get_host_cpu_features())
REGISTER_FLOATS = 512 if "+avx512f" in _CPU_FEATURES else 128

_FOLDER = Path(__file__).parent
_SOURCES = [Path(__file__), *sorted(_FOLDER.glob("ops/*.py"))]
_SOURCE_HASH = hashlib.sha256(b"".join(path.read_bytes() for path in _SOURCES)).hexdigest()[:12]

# NumPy's error model divides by zero without a check. Wrappers that nothing calls would only take time to compile.
_jit: Any = partial(numba.njit, error_model="numpy", no_cfunc_wrapper=True)


def inlined(function: Callable[..., Any]) -> Any:
    """Compile a helper that only kernels call. It becomes part of each caller, so it may take and return vectors."""
    return _jit(function, forceinline=True, no_cpython_wrapper=True)


def kernel(function: Any) -> Kernel:
    """Compile a function, which releases the GIL, for the values that it captures."""
    # Numba names cache files after the function. Its shared index is not safe against two workers that compile at
    # once, and it does not notice edits to the other files in ops/. So each variant gets a name of its own.
    constants = "_".join(str(cell.cell_contents) for cell in function.__closure__ or ())
    function.__qualname__ = f"{function.__name__}_{constants}_{_SOURCE_HASH}"
    compiled = _jit(function, nogil=True)
    if _has_a_cache_folder():
        with suppress(RuntimeError):  # no folder can be written, so each process compiles for itself
            compiled.enable_caching()
    return compiled


def _has_a_cache_folder() -> bool:
    """Without any of these, Numba would make a folder named "~" in the working directory."""
    return bool(home() or os.access(_FOLDER, os.W_OK) or os.environ.get("NUMBA_CACHE_DIR"))
