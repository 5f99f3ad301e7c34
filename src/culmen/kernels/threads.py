"""The thread pool that runs serial kernels side by side.

Numba's own parallel loops are not used: they are unsafe after a fork or under Python threads.
"""

import itertools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from numbers import Integral
from typing import Any, TypeVar

from culmen import forks
from culmen.errors import DataError

T = TypeVar("T")
R = TypeVar("R")


class _Shared:
    """Process-wide state, made anew in a forked child, where the parent's threads are gone."""

    def reset(self) -> None:
        self.pool = ThreadPoolExecutor(256, thread_name_prefix="culmen")
        self.blas_holders = 0
        self.blas_limit: Any = None


_BLAS_LOCK = threading.Lock()
# Its holder may be listing the loaded libraries, and a child forked then could load no more.
forks.wait_for(_BLAS_LOCK)

_shared = _Shared()
_shared.reset()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_shared.reset)


def thread_count(n_jobs: int | None) -> int:
    """Read `n_jobs` as scikit-learn does, except that `None` means every usable core."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise DataError(f"n_jobs must be None or a whole number other than 0, not {n_jobs!r}.")
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, (cores or 1) + 1 + (n_jobs or -1))


def spread(work: Callable[[T], R], items: Sequence[T], n_jobs: int | None = None) -> list[R]:
    """Return `[work(item) for item in items]`, or raise the error of the first item that fails.

    The caller works too and never waits for a task that has not begun, so calls may nest.
    """
    if len(items) < 2 or (threads := min(thread_count(n_jobs), len(items))) == 1:
        return [work(item) for item in items]
    results: list[Any] = [None] * len(items)
    failures: dict[int, BaseException] = {}
    tickets = itertools.count()

    def drain() -> None:
        while not failures and (index := next(tickets)) < len(items):
            try:
                results[index] = work(items[index])
            except BaseException as error:
                failures[index] = error

    tasks = [_shared.pool.submit(drain) for _ in range(threads - 1)]
    drain()
    for task in tasks:
        if not task.cancel():
            task.result()
    if failures:
        raise failures[min(failures)]
    return results


def spans(count: int, size: int) -> list[tuple[int, int]]:
    """Cut `range(count)` into (start, stop) pairs of at most `size`."""
    return [(start, min(start + size, count)) for start in range(0, count, size)]


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  The controller sees only libraries that are loaded.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread: its own threads spin against ours, and change the last bits."""
    with _BLAS_LOCK:
        if not _shared.blas_holders:
            _shared.blas_limit = _blas().limit(limits=1)
        _shared.blas_holders += 1
    try:
        yield
    finally:
        with _BLAS_LOCK:
            _shared.blas_holders -= 1
            if not _shared.blas_holders:
                _shared.blas_limit.restore_original_limits()
