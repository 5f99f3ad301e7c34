"""A Polars `LazyFrame` as a stream of parts."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from culmen.errors import CellError, DataError, warn
from culmen.fitting.inputs import is_dask
from culmen.fitting.parts import Roles, Stream
from culmen.tables.convert import Mismatches, scoring_values
from culmen.tables.labels import check_weights, encode_labels
from culmen.tables.schema import Schema, find
from culmen.tables.values import Values

PART_CELLS = 1 << 21


def spare_name(name: str, taken: Sequence[str]) -> str:
    while name in taken:
        name += "_"
    return name


def label_series(y: Any, n_jobs: int | None = None) -> pl.Series:
    """Labels of any library, checked, with null for none."""
    classes, codes = encode_labels(y, n_jobs)
    return pl.Series([None, *classes], strict=False).gather(codes + 1)


def weight_series(weights: Any) -> pl.Series:
    return pl.Series(check_weights(weights, len(weights)))


class _Batches:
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
    for part in _Batches(X, len(types)):
        try:
            results.append(score(scoring_values(part, schema, noted, n_jobs)))
        except CellError as error:
            raise CellError(start + error.row, error.column, error.problem) from None
        start += part.height
    for message in noted.messages():
        warn(message)
    return np.concatenate(results) if isinstance(results[0], np.ndarray) else pl.concat(results)


def stream(X: pl.LazyFrame, y: Any, weights: Any, n_jobs: int | None) -> tuple[Stream, Roles]:
    """The query with its target and weights beside it. Columns that they read are no features."""
    names = X.collect_schema().names()
    query, taken = X, set()

    def attach(column: Any, what: str) -> str:
        nonlocal query
        if isinstance(column, str):
            taken.add(name := names[find(column, names)])
            return name
        name = spare_name(what, names)
        if what != "y" and np.isscalar(column):
            column = pl.lit(check_weights(column, 1)[0])
        if isinstance(column, pl.Expr | pl.LazyFrame):
            own = X.select(column) if isinstance(column, pl.Expr) else column
            if (width := own.collect_schema().len()) != 1:
                raise DataError(f"{what} must be one column, not {width}.")
        if isinstance(column, pl.Expr):
            taken.update(column.meta.root_names())
            query = query.with_columns(column.alias(name))
            return name
        if not isinstance(column, pl.LazyFrame):
            column = column.compute() if is_dask(column) else column
            series = label_series(column, n_jobs) if what == "y" else weight_series(column)
            column = series.to_frame().lazy()
        query = pl.concat([query, column.select(pl.first().alias(name))], how="horizontal")
        return name

    target = attach(y, "y")
    weight = None if weights is None else attach(weights, "sample_weight")
    roles = Roles(target, [name for name in names if name not in taken], weight)
    return Stream(_Batches(query, len(names) + 1), target, n_jobs), roles
