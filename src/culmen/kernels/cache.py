"""Compiled kernels on disk. Whatever is wrong there costs a compilation, and nothing else.

Numba's own files are numbered by a shared index. Processes that compile at once, or a disk that
fills between the two writes, can leave it pointing at another kernel's code. So here each file is
named after what it holds, and begins with a checksum: damaged machine code would be a crash.
"""

import hashlib
import pickle
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps

from culmen.atomic import replacing

_CHECK_BYTES = 16


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:_CHECK_BYTES]


class _Files:
    """A file for each of Numba's keys: argument types, processor and bytecode."""

    def __init__(self, folder: str, name: str, source_stamp: Any) -> None:
        self._folder, self._name = folder, name
        # Checked with the contents, so code from an older source counts as damaged.
        self._stamp = repr(source_stamp).encode()

    def _path(self, key: Any) -> Path:
        tag = _digest(repr((numba.__version__, key)).encode()).hex()
        # Half of it, since Windows allows only short paths.
        return Path(self._folder, f"{self._name}.{tag[:_CHECK_BYTES]}.nbc")

    def _check(self, path: Path, body: bytes) -> bytes:
        return _digest(path.name.encode() + self._stamp + body)

    def load(self, key: Any) -> Any:
        """`None` makes Numba compile, and then save over whatever is there."""
        path = self._path(key)
        try:
            stored = path.read_bytes()
        except OSError:
            return None
        check, body = stored[:_CHECK_BYTES], stored[_CHECK_BYTES:]
        return pickle.loads(body) if check == self._check(path, body) else None

    def save(self, key: Any, compiled: Any) -> None:
        path, body = self._path(key), dumps(compiled)
        with replacing(path) as draft:
            draft.write_bytes(self._check(path, body) + body)


class KernelCache(FunctionCache):  # type: ignore[misc]
    """Raises `RuntimeError` if no folder is writable."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file: Any = _Files(self.cache_path, self._impl.filename_base, stamp)

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # With no room, the kernel stays in memory.
            super().save_overload(sig, data)
