"""A training table as batches: one in memory, or many that are read as they are needed."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator
from functools import reduce
from operator import add
from typing import Any, NamedTuple, Protocol, TypeAlias, TypeVar

import numpy as np

from culmen.errors import DataError
from culmen.fitting.cluster import map_on
from culmen.tables.batch import Batch, concatenated
from culmen.tables.frames import Table
from culmen.tables.schema import Schema

R = TypeVar("R")
Read: TypeAlias = Callable[[Any, Any, Any], Batch]
"""Makes a batch of some rows' X, y and weights."""


class Part(NamedTuple):
    """Some consecutive rows of the table."""

    batch: Batch
    start: int
    """How many rows come before these."""
    labelled: int
    """At least so many rows of the table have a target; for the last part, exactly so many."""


class Layout(NamedTuple):
    """What is known of a table before its rows are read."""

    schema: Schema
    """Its columns and families. Each batch has levels of its own."""
    by: str | None = None
    """A categorical column, each of whose levels gets a model."""
    guessed: Collection[str] = ()
    """Text that is assumed to be categories, until all its levels are known."""


class Source:
    """A table that can be passed over, part by part, as often as need be."""

    layout: Layout
    n_jobs: int | None = None
    small = False
    """Whether all its rows may be held at once."""
    remote = False
    """Whether Dask does the work on its parts."""

    @property
    def part_jobs(self) -> int | None:
        """The threads that the work on one part may use."""
        return 1 if self.remote else self.n_jobs

    def fold(
        self, work: Callable[[Part], R], merge: Callable[[R, R], R], placed: bool = False
    ) -> R:
        """One pass: merge `work` over the parts, in an order that timing does not change.

        A part's `start` and `labelled` may be 0 unless `placed`. A bad cell that `work` names by
        its row's origin comes out named for the whole table either way.
        """
        raise NotImplementedError

    def collect(self) -> Batch:
        """All the rows, if it is known that they fit in memory."""
        return concatenated(self.fold(_listed, add, placed=True))


class Memory(Source):
    """A table that is one part."""

    small = True

    def __init__(self, batch: Batch, by: str | None = None, n_jobs: int | None = None) -> None:
        self.layout, self.n_jobs, self._batch = Layout(batch.schema, by), n_jobs, batch

    def fold(
        self, work: Callable[[Part], R], merge: Callable[[R, R], R], placed: bool = False
    ) -> R:
        return work(Part(self._batch, 0, _labelled(self._batch) if placed else 0))

    def collect(self) -> Batch:
        return self._batch


class Stream(Source):
    """Batches that this process reads, to work on here or to send to the cluster of `client`.

    `batches` is iterated once for each pass. Any of them may be empty, unlabelled or sorted.
    """

    def __init__(
        self,
        batches: Iterable[Batch],
        layout: Layout,
        n_jobs: int | None = None,
        client: Any = None,
        small: bool = False,
    ) -> None:
        self.layout, self.small, self.remote = layout, small, client is not None
        self.n_jobs = n_jobs
        self._batches, self._client = batches, client
        self._rows: int | None = None

    def _parts(self) -> Iterator[Part]:
        start = labelled = 0
        for batch in self._batches:
            if batch.values.count:
                labelled += _labelled(batch)
                yield Part(batch, start, labelled)
                start += batch.values.count
        if self._rows not in (None, start):
            raise DataError(
                f"This fit reads the data more than once, and found {start:,} rows this time. "
                "Give it data that can be read again and does not change, such as a file."
            )
        if not start:
            raise DataError("The table has no rows.")
        self._rows = start

    def fold(
        self, work: Callable[[Part], R], merge: Callable[[R, R], R], placed: bool = False
    ) -> R:
        return reduce(merge, map_on(self._client, work, self._parts()))

    def collect(self) -> Batch:
        return concatenated([part.batch for part in self._parts()])


def _listed(part: Part) -> list[Batch]:
    return [part.batch]


def _labelled(batch: Batch) -> int:
    return int(np.count_nonzero(batch.codes >= 0))


class Parted(Protocol):
    """A library's table that is not in memory, with its target and weights."""

    @property
    def part_jobs(self) -> int | None: ...

    def head(self) -> Table:
        """The features, with just enough cells to show each one's kind."""

    def source(self, read: Read, layout: Layout) -> Source: ...
