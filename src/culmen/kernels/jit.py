"""How kernels are compiled: lazily, without the GIL, and cached on disk where possible."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from llvmlite.binding import ffi
from numba.core import config
from numba.core.codegen import get_host_cpu_features
from numba.core.compiler_lock import global_compiler_lock

from culmen import forks
from culmen.kernels.cache import KernelCache

F = TypeVar("F", bound=Callable[..., Any])

# `contract` alone: full fastmath would let the compiler assume that there are no gaps.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}}

_FEATURES = config.CPU_FEATURES
if _FEATURES is None:
    _FEATURES = get_host_cpu_features()
WIDTH: int = 16 if "+avx512f" in _FEATURES else 8
"""Doubles in a vector. Another process may differ, so nothing padded to this may be pickled."""

# Numba's cache watches only a kernel's own file, so the files of shared callees go in its name.
_SHARED = zlib.crc32(
    b"".join(Path(__file__).with_name(name).read_bytes() for name in ("lanes.py", "strips.py"))
)

# A child forked in the middle of a compilation could never compile, or load from the cache.
forks.wait_for(ffi.lib._lock)
forks.wait_for(global_compiler_lock)


def kernel(function: F) -> F:
    """Compile a function that Python calls."""
    function.__qualname__ += f"_{_SHARED:08x}_{WIDTH}"
    compiled = numba.njit(no_cfunc_wrapper=True, **_OPTIONS)(function)
    with suppress(RuntimeError):  # No folder is writable.
        compiled._cache = KernelCache(function)
    return cast(F, compiled)


def helper(function: F) -> F:
    """Compile a function that only kernels call."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, **_OPTIONS}
    return cast(F, numba.njit(**options)(function))


def inlined(function: F) -> F:
    """Compile a small function into the kernels that call it."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, **_OPTIONS}
    return cast(F, numba.njit(forceinline=True, **options)(function))
