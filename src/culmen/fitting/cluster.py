"""Sending parts to the workers of a Dask cluster, which need not see our files."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar
from uuid import uuid4

from culmen.errors import DataError

T = TypeVar("T")
R = TypeVar("R")

PATIENCE = 10.0
"""Seconds to wait for the scheduler to answer, and again for a first worker."""
MOST_IN_FLIGHT = 32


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
        yield client
    finally:
        client.close()


def map_on(client: Any, work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """`map(work, items)`, on a client's cluster if there is one, with few items read ahead."""
    if client is None:
        yield from map(work, items)
        return
    import dask

    window = min(2 * max(sum(client.nthreads().values()), 1), MOST_IN_FLIGHT)
    flying: deque[Any] = deque()
    for item in items:
        # The item rides inside its task, so the scheduler can give it to another worker if one is
        # lost; scattered data would be gone. `partial` keeps Dask from looking into it.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
            flying.append(client.submit(partial(_attempt, work, item), key=f"culmen-{uuid4()}"))
        if len(flying) >= window:
            yield _outcome(flying.popleft())
    while flying:
        yield _outcome(flying.popleft())


def _attempt(work: Callable[[T], R], item: T) -> R | DataError:
    """Bad data is an answer: were it raised, the worker would log the part that it was in."""
    try:
        return work(item)
    except DataError as error:
        return error


def _outcome(future: Any) -> Any:
    from concurrent.futures import CancelledError

    from distributed import KilledWorker

    try:
        result = future.result()
    except (KilledWorker, CancelledError) as error:
        raise DataError(
            f"The Dask cluster could not finish ({error}). Check that the scheduler is running, "
            "and that every worker has enough memory and this version of culmen."
        ) from None
    if isinstance(result, DataError):
        raise result
    return result


def map_parts(
    work: Callable[[T], R], parts: Iterable[T], scheduler: str | None = None
) -> Iterator[R]:
    """`work(part)` for each part, in order, here or on the Dask cluster at `scheduler`.

    For a cluster, `work`, the parts and the results must pickle. Close the iterator to hang up.
    """
    with connect(scheduler) as client:
        yield from map_on(client, work, parts)
