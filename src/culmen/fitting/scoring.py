"""Scoring a table, whether it is in memory, a Polars query or a Dask collection."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from operator import add
from typing import Any

import numpy as np

from culmen.errors import DataError
from culmen.fitting.inputs import open_parts
from culmen.fitting.sources import Layout, Memory, Part, Source
from culmen.model.grouped import Fitted
from culmen.model.posterior import check_level
from culmen.tables.batch import Batch, of_one_class
from culmen.tables.cells import is_a, is_dask
from culmen.tables.convert import scoring_values
from culmen.tables.frames import in_memory
from culmen.tables.labels import check_weights, encode_labels
from culmen.tables.schema import Schema


def scored(
    X: Any, model: Fitted, score: Callable[..., Any], n_jobs: int | None, **options: Any
) -> Any:
    """`score(model, values, n_jobs=, ...)` of the rows: now, or lazily for a Dask table."""
    if type(X) is not np.ndarray:
        if is_dask(X):
            from culmen.fitting.deferred import deferred

            return deferred(X, model.schema, partial(score, model, n_jobs=1, **options))
        if is_a(X, "polars", "LazyFrame"):
            from culmen.fitting.lazy import score_query

            work = partial(score, model, n_jobs=n_jobs, **options)
            return score_query(X, model.schema, work, n_jobs)
    return score(model, scoring_values(X, model.schema, None, n_jobs), n_jobs=n_jobs, **options)


def accuracy(model: Fitted, X: Any, y: Any, weights: Any, n_jobs: int | None) -> float:
    """The share of labelled rows whose likeliest class is the right one."""
    source: Source
    if (parts := open_parts(X, y, weights, n_jobs)) is None:
        source = Memory(_to_score(model.schema, n_jobs, *in_memory(X, y, weights)), None, n_jobs)
    else:
        source = parts.source(
            partial(_to_score, model.schema, parts.part_jobs), Layout(model.schema)
        )
    right, total = source.fold(partial(_hits, model, source.part_jobs), add)
    if not total:
        raise DataError("There are no rows to score: none has a label and a weight above zero.")
    return float(right / total)


def _to_score(schema: Schema, n_jobs: int | None, X: Any, y: Any, weights: Any) -> Batch:
    values = scoring_values(X, schema, None, n_jobs)
    classes, codes = encode_labels(y, n_jobs)
    if len(codes) != values.count:
        raise DataError(f"There are {values.count:,} rows but {len(codes):,} labels.")
    return Batch(schema, values, classes, codes, check_weights(weights, len(codes)))


def _hits(model: Fitted, n_jobs: int | None, part: Part) -> np.ndarray:
    """The weight of the labelled rows that are called right, and of all of them."""
    batch = part.batch
    with batch.located():
        calls = model.likeliest(batch.values, n_jobs)
    index = {label: c for c, label in enumerate(model.classes)}
    # Dask cannot tell the booleans from the words True and False.
    index |= {label == "True": c for label, c in index.items() if label in ("True", "False")}
    # A row with no model has the call -1, which must not match a class that the model lacks.
    right = np.array([*(index.get(label, -2) for label in batch.classes), -2])[batch.codes] == calls
    counted = batch.row_weights
    return np.array([counted[right].sum(), counted.sum()])


def interval_ends(X: Any, model: Fitted, level: float, n_jobs: int | None) -> tuple[Any, Any]:
    """The low ends of the probabilities' intervals, and the high ones."""
    check_level(level)
    both = scored(X, model, type(model).intervals, n_jobs, level=level)
    return both[:, :, 0], both[:, :, 1]


def unlabelled_source(X: Any, schema: Schema, n_jobs: int | None) -> Source:
    """A table to score, as rows that are all of class 0."""
    zero: Any = 0
    if is_a(X, "polars", "LazyFrame"):
        import polars as pl

        zero = pl.lit(0)
    if (parts := open_parts(X, zero, None, n_jobs)) is None:
        return Memory(_unlabelled(schema, n_jobs, X), None, n_jobs)
    return parts.source(partial(_unlabelled, schema, parts.part_jobs), Layout(schema))


def _unlabelled(schema: Schema, n_jobs: int | None, X: Any, *_: Any) -> Batch:
    return of_one_class(schema, scoring_values(X, schema, None, n_jobs))
