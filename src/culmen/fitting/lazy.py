"""A Polars `LazyFrame` as a stream of parts."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from culmen.errors import DataError, located, warn
from culmen.fitting.sources import Layout, Read, Source, Stream
from culmen.model.training import JUDGED
from culmen.tables.batch import Batch
from culmen.tables.cells import is_dask
from culmen.tables.convert import Mismatches, scoring_values
from culmen.tables.frames import Table, open_table
from culmen.tables.labels import check_weights, encode_labels
from culmen.tables.schema import Schema, find
from culmen.tables.values import Values

PART_CELLS = 1 << 21


def _spare_name(name: str, taken: Sequence[str]) -> str:
    while name in taken:
        name += "_"
    return name


def _label_series(y: Any, n_jobs: int | None = None) -> pl.Series:
    """Labels of any library, checked, with null for none."""
    classes, codes = encode_labels(y, n_jobs)
    return pl.Series([None, *classes], strict=False).gather(codes + 1)


class _Frames:
    """The parts of a query, which runs anew for each pass."""

    def __init__(self, query: pl.LazyFrame, width: int) -> None:
        self.query, self.rows = query, max(PART_CELLS // width, 256)

    def __iter__(self) -> Iterator[pl.DataFrame]:
        try:
            yield from self.query.collect_batches(chunk_size=self.rows, engine="streaming")
        except pl.exceptions.ShapeError as error:
            raise DataError(f"X, y and the weights must have the same rows: {error}") from None


def score_query(
    X: pl.LazyFrame, schema: Schema, score: Callable[[Values], Any], n_jobs: int | None
) -> Any:
    """`score` of a query's rows, part by part, so that only the result need fit in memory."""
    if schema.named and set(schema.names) <= set(X.collect_schema()):
        X = X.select(pl.selectors.by_name(schema.names))
    types, noted, start = X.collect_schema(), Mismatches(), 0
    # No rows are enough to check the columns and the settings before the query runs.
    results = [score(scoring_values(types.to_frame(), schema, noted, n_jobs))]
    for part in _Frames(X, len(types)):
        with located(start):
            results.append(score(scoring_values(part, schema, noted, n_jobs)))
        start += part.height
    for message in noted.messages():
        warn(message)
    return np.concatenate(results) if isinstance(results[0], np.ndarray) else pl.concat(results)


class Query:
    """A query with its target and weights beside it. Columns that they read are no features."""

    def __init__(self, X: pl.LazyFrame, y: Any, weights: Any, n_jobs: int | None) -> None:
        self.part_jobs, self._X, self._query = n_jobs, X, X
        self._types = X.collect_schema()
        self._features = self._types.names()
        self._target = self._attach(y, "y")
        self._weights = None if weights is None else self._attach(weights, "sample_weight")

    def _attach(self, column: Any, what: str) -> str:
        """Put a column, however it was given, into the query, and give its name there."""
        names = self._types.names()
        if isinstance(column, str):
            self._take([name := names[find(column, names)]])
            return name
        name = _spare_name(what, names)
        if what != "y" and np.isscalar(column):
            column = pl.lit(check_weights(column, 1)[0])
        if isinstance(column, pl.Expr | pl.LazyFrame):
            alone = self._X.select(column) if isinstance(column, pl.Expr) else column
            if (width := alone.collect_schema().len()) != 1:
                raise DataError(f"{what} must be one column, not {width}.")
        if isinstance(column, pl.Expr):
            self._take(column.meta.root_names())
            self._query = self._query.with_columns(column.alias(name))
            return name
        if not isinstance(column, pl.LazyFrame):
            column = column.compute() if is_dask(column) else column
            if what == "y":
                column = _label_series(column, self.part_jobs).to_frame().lazy()
            else:
                column = pl.LazyFrame(pl.Series(check_weights(column, len(column))))
        beside = column.select(pl.first().alias(name))
        self._query = pl.concat([self._query, beside], how="horizontal")
        return name

    def _take(self, names: Sequence[str]) -> None:
        self._features = [name for name in self._features if name not in names]

    def head(self) -> Table:
        """Types alone tell the families, but only rows tell sentences from categories."""
        if any(self._types[name] == pl.String for name in self._features):
            return open_table(self._X.select(self._features).head(JUDGED).collect())
        return open_table(self._types.to_frame()[self._features])

    def source(self, read: Read, layout: Layout) -> Source:
        return Stream(_Batches(self, read), layout, self.part_jobs)

    def tables(self) -> Iterator[tuple[pl.DataFrame, pl.Series, pl.Series | None]]:
        """X, y and the weights of each part."""
        for frame in _Frames(self._query, len(self._types) + 1):
            weights = None if self._weights is None else frame[self._weights]
            yield frame[self._features], frame[self._target], weights


class _Batches:
    def __init__(self, query: Query, read: Read) -> None:
        self._query, self._read = query, read

    def __iter__(self) -> Iterator[Batch]:
        start = 0
        for table in self._query.tables():
            with located(start):
                batch = self._read(*table)
            yield replace(batch, origin=start)
            start += batch.values.count
