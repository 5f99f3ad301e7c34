"""Sending parts to the workers of a Dask cluster, which need not see our files."""

from __future__ import annotations

import logging
import pkgutil
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar
from uuid import uuid4

from culmen.errors import DataError
from culmen.version import __version__

T = TypeVar("T")
R = TypeVar("R")

PATIENCE = 10.0
"""Seconds to wait for the scheduler to answer, and for a worker whenever there is none."""
MOST_IN_FLIGHT = 32
_LOOK_EVERY = 1.0
"""Seconds between looks at the workers, while a result is awaited."""


@contextmanager
def connect(scheduler: str | None) -> Iterator[Any]:
    """A client of the cluster at that address, or `None` for no address."""
    if scheduler is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError:
        raise DataError(
            "A scheduler needs Dask, which is not installed. In culmen's folder, run: "
            'pip install ".[dask]"'
        ) from None
    try:
        client = Client(scheduler, timeout=PATIENCE, set_as_default=False)
    except (OSError, ValueError) as error:
        raise DataError(
            f"No Dask scheduler answers at {scheduler!r} ({error}). Give the address that "
            "`dask scheduler` printed, such as tcp://127.0.0.1:8786."
        ) from None
    try:
        try:
            client.wait_for_workers(1, timeout=PATIENCE)
        except TimeoutError:
            raise DataError(
                f"The Dask scheduler at {scheduler!r} has no workers. Run `dask worker`."
            ) from None
        _require_culmen(client)
        yield client
    finally:
        _hang_up(client)


def _hang_up(client: Any) -> None:
    """A client that is still calling a lost scheduler would log a traceback as it closes."""
    log = logging.getLogger("distributed.client")
    disabled, log.disabled = log.disabled, True
    try:
        client.close()
    finally:
        log.disabled = disabled


def _require_culmen(client: Any) -> None:
    """Workers run our tasks and the scheduler unpickles them, so all need this same culmen."""
    # A function of ours could not even be unpickled where culmen is missing.
    ask = partial(pkgutil.resolve_name, "culmen:__version__")
    with _explained():
        answers = client.run(ask, on_error="return")
        found = {f"worker at {address}": answer for address, answer in answers.items()}
        try:
            found["scheduler"] = client.run_on_scheduler(ask)
        except (ImportError, AttributeError) as error:
            found["scheduler"] = error
    for who, version in found.items():
        # Any other error is a worker that has just been lost, which the rest can make up for.
        lacks = isinstance(version, ImportError | AttributeError)
        if lacks or (isinstance(version, str) and version != __version__):
            has = "does not have culmen" if lacks else f"has culmen {version}"
            raise DataError(
                f"The Dask {who} {has}. Install culmen {__version__} for the scheduler and for "
                "every worker, and start them again."
            )


@contextmanager
def _explained() -> Iterator[None]:
    """Turn the ways in which a cluster fails into a message."""
    from concurrent.futures import CancelledError

    from distributed import KilledWorker, client

    # Older versions of Dask have no class for this.
    closed = getattr(client, "ClosedClientError", OSError)
    try:
        yield
    except (KilledWorker, CancelledError, closed, OSError, ImportError, RuntimeError) as error:
        # `RuntimeError` is what the scheduler makes of a task that it cannot unpickle.
        cause = " ".join(str(error).split()) or type(error).__name__
        raise DataError(
            f"The Dask cluster could not finish ({cause}). Check that the scheduler is running, "
            "that it and every worker have this version of culmen, and that memory is enough."
        ) from error


def map_on(client: Any, work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """`map(work, items)`, on a client's cluster if there is one, with few items read ahead."""
    if client is None:
        yield from map(work, items)
        return
    import dask

    with _explained():
        window = min(2 * max(sum(client.nthreads().values()), 1), MOST_IN_FLIGHT)
    flying: deque[Any] = deque()
    for item in items:
        # The item rides inside its task, so the scheduler can give it to another worker if one is
        # lost; scattered data would be gone. `partial` keeps Dask from looking into it.
        quiet = {"distributed.admin.large-graph-warning-threshold": "1 TB"}
        with _explained(), dask.config.set(quiet):
            flying.append(client.submit(partial(_attempt, work, item), key=f"culmen-{uuid4()}"))
        if len(flying) >= window:
            yield _outcome(client, flying.popleft())
    while flying:
        yield _outcome(client, flying.popleft())


def _attempt(work: Callable[[T], R], item: T) -> R | DataError:
    """Bad data is an answer: were it raised, the worker would log the part that it was in."""
    try:
        return work(item)
    except DataError as error:
        return error


def _outcome(client: Any, future: Any) -> Any:
    with _explained():
        result = _awaited(client, future)
    if isinstance(result, DataError):
        raise result
    return result


def _awaited(client: Any, future: Any) -> Any:
    """The future's result. Left to itself, Dask would wait for ever for a worker to come."""
    wait, staffed = _LOOK_EVERY, time.monotonic()
    while True:
        ready = future.done()
        try:
            return future.result(timeout=wait)
        except TimeoutError:
            if ready and future.status == "error":
                raise
        # Fetching a result starts afresh each time, so a large one must get longer.
        wait = 2 * wait if ready else _LOOK_EVERY
        if client.nthreads():
            staffed = time.monotonic()
        elif time.monotonic() - staffed > PATIENCE:
            raise DataError(
                "The Dask cluster has lost all of its workers, and none has come back. Their logs "
                "say why: often it is memory. Run `dask worker`, and try again."
            )


def map_parts(
    work: Callable[[T], R], parts: Iterable[T], scheduler: str | None = None
) -> Iterator[R]:
    """`work(part)` for each part, in order, here or on the Dask cluster at `scheduler`.

    For a cluster, `work`, the parts and the results must pickle. Close the iterator to hang up.
    """
    with connect(scheduler) as client:
        yield from map_on(client, work, parts)
