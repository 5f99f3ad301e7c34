"""A table that comes in parts, and which of its columns does what."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import reduce
from itertools import chain
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
import polars as pl

from culmen.errors import CellError, DataError
from culmen.fitting.cluster import map_on
from culmen.model.training import Families, training_batch
from culmen.tables.batch import Batch
from culmen.tables.schema import Schema, match

R = TypeVar("R")


class Roles(NamedTuple):
    """The names of the columns that a fit reads. Any others just travel with the sample."""

    target: str
    features: Sequence[str] | str
    """Several columns, or the one that holds a whole matrix as a Polars `Array`."""
    weights: str | None = None
    by: str | None = None
    line: str | None = None
    """Whole numbers that name the rows in errors, in place of their positions."""
    families: Families = None
    named: bool = True
    """False if the features' names are ours, as in `Schema`."""
    subjects: str | None = None
    """Says which rows the default model's search must hold out together."""

    def columns(self, frame: pl.DataFrame) -> tuple[Any, pl.Series, pl.Series | None]:
        """X, y and the weights."""
        names = self.features
        X = frame[names].to_numpy() if isinstance(names, str) else frame[list(names)]
        return X, frame[self.target], None if self.weights is None else frame[self.weights]

    def batch(
        self, frame: pl.DataFrame, like: Schema | None = None, n_jobs: int | None = None
    ) -> Batch:
        """The rows of a part or a sample, ready for the engine."""
        columns = self.columns(frame)
        return training_batch(*columns, families=self.families, like=like, n_jobs=n_jobs)

    def blank(self, heads: Iterable[pl.DataFrame]) -> pl.DataFrame:
        """No rows, and each feature with its type in the first part that gives it one."""
        names = [self.features] if isinstance(self.features, str) else list(self.features)
        types: dict[str, Any] = dict.fromkeys(names, pl.Null)
        for head in heads:
            types |= {name: own for name, own in head.schema.items() if types.get(name) == pl.Null}
            if pl.Null not in types.values():
                break
        return pl.DataFrame(schema={self.target: pl.Int64} | types)

    def review_text(self, schema: Schema, text: Sequence[str]) -> None:
        """Check, on all of their levels, text columns that were only assumed to be categories."""
        if isinstance(self.families, str):
            return
        asked = [str(name) for name in self.families] if isinstance(self.families, Mapping) else []
        for name, levels in schema.levels.items():
            if levels and name in text and match([name], asked) == [None]:
                try:
                    training_batch(pl.DataFrame({name: levels}), np.zeros(len(levels), int))
                except CellError as error:
                    raise DataError(f"Column {name!r}: {error.problem}") from None


class Part(NamedTuple):
    """Some consecutive rows of the table."""

    frame: pl.DataFrame
    start: int
    """How many rows come before these."""
    labelled: int
    """At least so many rows of the table have a target; for the last part, exactly so many."""


class Source(Protocol):
    """A table that can be passed over, part by part, as often as need be."""

    n_jobs: int | None
    """The threads that the work on one part may use."""

    def heads(self) -> Iterator[pl.DataFrame]:
        """Frames with the types of the parts, in order; the first is cheap."""

    def fold(
        self, work: Callable[[Part], R], merge: Callable[[R, R], R], placed: bool = False
    ) -> R:
        """One pass: merge `work` over the parts, in an order that timing does not change.

        A part's `start` and `labelled` may be 0 unless `placed`. A `CellError` that counts from
        `start` comes out counting from the first row of the table either way.
        """


class Stream:
    """Parts that this process reads, to work on here or to send to a cluster."""

    def __init__(
        self,
        frames: Iterable[pl.DataFrame],
        target: str,
        n_jobs: int | None = None,
        client: Any = None,
    ) -> None:
        self.n_jobs = n_jobs if client is None else 1
        self._frames, self._target, self._client = frames, target, client
        self._begun: list[pl.DataFrame] = []
        self._rest: Iterator[pl.DataFrame] | None = None
        self._rows: int | None = None

    def _read(self) -> Iterator[pl.DataFrame]:
        return (frame for frame in self._frames if frame.height)

    def heads(self) -> Iterator[pl.DataFrame]:
        # The pass that shows the first part goes on in `fold`, unless more than that was looked at.
        rest = self._read()
        first = next(rest, None)
        if first is None:
            raise DataError("There are no rows to learn from.")
        self._begun, self._rest = [first], rest
        yield first.clear()
        self._begun, self._rest = [], None
        yield from rest

    def _parts(self) -> Iterator[Part]:
        frames = self._read() if self._rest is None else chain([self._begun.pop()], self._rest)
        self._rest, start, labelled = None, 0, 0
        for frame in frames:
            labelled += frame[self._target].count()
            yield Part(frame, start, labelled)
            start += frame.height
        if not start or self._rows not in (None, start):
            raise DataError(
                f"This fit reads the data more than once, and found {start:,} rows this time. "
                "Give it data that can be read again and does not change, such as a file."
            )
        self._rows = start

    def fold(
        self, work: Callable[[Part], R], merge: Callable[[R, R], R], placed: bool = False
    ) -> R:
        return reduce(merge, map_on(self._client, work, self._parts()))
