"""How kernels are compiled: lazily, without the GIL, and cached on disk where possible."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])

# `contract` alone: full fastmath would let the compiler assume that there are no gaps.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}}

# Numba's cache watches only a kernel's own file, so the files of shared callees go in its name.
_SHARED = zlib.crc32(
    b"".join(Path(__file__).with_name(name).read_bytes() for name in ("lanes.py", "strips.py"))
)


def kernel(function: F) -> F:
    """Compile a function that Python calls."""
    function.__qualname__ += f"_{_SHARED:08x}"
    try:
        return cast(F, numba.njit(cache=True, no_cfunc_wrapper=True, **_OPTIONS)(function))
    except RuntimeError:  # No folder is writable.
        return cast(F, numba.njit(**_OPTIONS)(function))


def helper(function: F) -> F:
    """Compile a function that only kernels call."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, **_OPTIONS}
    return cast(F, numba.njit(**options)(function))


def inlined(function: F) -> F:
    """Compile a small function into the kernels that call it."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, **_OPTIONS}
    return cast(F, numba.njit(forceinline=True, **options)(function))
