"""Surviving a fork. The child has none of the parent's other threads, but has what they held."""

# Both take a lock of their own for a fork. Imported first, they take it after ours, so the threads
# that we wait for can still use them.
import concurrent.futures.thread  # noqa: F401
import logging  # noqa: F401
import os
import re
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AbstractContextManager, ExitStack, suppress
from functools import cached_property, partial, wraps
from pathlib import Path
from traceback import walk_stack
from typing import Any

from culmen.errors import DataError

IMPORT_PATIENCE = 10.0
"""Seconds that a fork waits for other threads' imports, which may in turn be waiting for it."""
QUERY_PATIENCE = 5.0
"""Seconds that a query gets where Polars has no threads. Those that need none are quick."""
_POLARS_LOST = (
    "This process was forked from one that had used Polars, as culmen.read does, and Polars would "
    'hang here. Start processes with multiprocessing.get_context("spawn"), or only fit and score '
    "in them, on NumPy arrays or pandas frames."
)
_POLARS_WORKER = re.compile(rb"polars-\d|async-executor")

_locks: list[AbstractContextManager[Any]] = []
_forking = threading.local()
_polars_lost = False


def wait_for(lock: AbstractContextManager[Any]) -> None:
    """Make a fork wait until `lock` is free. Its holder may take only locks named earlier."""
    _locks.append(lock)


def polars_lost() -> bool:
    """Whether Polars' threads were left in a parent, so that work given to them never ends."""
    return _polars_lost


def require_polars() -> None:
    if _polars_lost:
        raise DataError(_POLARS_LOST)


def _polars_has_threads() -> bool:
    """Polars starts them when first used. Where threads cannot be listed, assume that it has."""
    if "polars" not in sys.modules:
        return False
    names = []
    for path in Path("/proc/self/task").glob("*/comm"):
        with suppress(OSError):  # The thread has just ended.
            names.append(path.read_bytes())
    return not names or any(map(_POLARS_WORKER.match, names))


def _lose_polars() -> None:
    """From now on, watch our queries. Most Polars methods make one, and only some need threads."""
    global _polars_lost
    _polars_lost = True
    queries = getattr(sys.modules.get("polars"), "LazyFrame", None)
    for name in ("collect", "_collect_eager"):
        if hasattr(queries, name):
            setattr(queries, name, _watching_ours(getattr(queries, name)))


def _watching_ours(run: Callable[..., Any]) -> Callable[..., Any]:
    """The program's own use of Polars is not ours to change."""

    @wraps(run)
    def checked(*args: Any, **kwargs: Any) -> Any:
        stack = (frame.f_globals.get("__name__", "") for frame, _ in walk_stack(sys._getframe(1)))
        caller = next((name for name in stack if not name.startswith(("polars.", __name__))), "")
        query = partial(run, *args, **kwargs)
        return _in_time(query) if caller.startswith("culmen.") else query()

    return checked


def _in_time(query: Callable[[], Any]) -> Any:
    outcome: Future[Any] = Future()

    def attempt() -> None:
        try:
            outcome.set_result(query())
        except BaseException as error:
            outcome.set_exception(error)

    # A daemon, since a query that hangs cannot be stopped, and must not keep the process alive.
    threading.Thread(target=attempt, daemon=True).start()
    try:
        return outcome.result(QUERY_PATIENCE)
    except TimeoutError:
        raise DataError(_POLARS_LOST) from None


def _import_locks() -> dict[str, Any]:
    """Python's own table: a weak reference to the lock of each module that is being imported."""
    return getattr(sys.modules["_frozen_importlib"], "_module_locks", {})


def _others_imports() -> list[str]:
    owners = {name: getattr(ref(), "owner", None) for name, ref in _import_locks().copy().items()}
    return [name for name, owner in owners.items() if owner not in (None, threading.get_ident())]


def _before() -> None:
    _forking.held = ExitStack()
    deadline = time.monotonic() + IMPORT_PATIENCE
    while True:
        for lock in _locks[::-1]:
            _forking.held.enter_context(lock)
        if not _others_imports() or time.monotonic() > deadline:
            break
        _forking.held.close()  # The import may need them.
        time.sleep(0.01)
    _forking.polars_lost = _polars_has_threads()


def _release() -> None:
    # There is nothing if this module was imported in the middle of the fork.
    getattr(_forking, "held", ExitStack()).close()


def _in_child() -> None:
    _release()
    if not _polars_lost and getattr(_forking, "polars_lost", "polars" in sys.modules):
        _lose_polars()
    for name in _others_imports():
        # As after an import that failed: the next one starts again.
        del _import_locks()[name]
        sys.modules.pop(name, None)
    if sys.version_info < (3, 12):
        _free_cached_properties()


def _free_cached_properties() -> None:
    """In Python 3.11 each has one lock for all instances, held while a value is worked out."""
    modules = [module for name, module in sys.modules.items() if name.startswith("culmen.")]
    classes = {
        kind for module in modules for kind in vars(module).values() if isinstance(kind, type)
    }
    for member in (member for kind in classes for member in vars(kind).values()):
        if isinstance(member, cached_property):
            vars(member)["lock"] = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_parent=_release, after_in_child=_in_child)
