"""Scoring a table, whether it is in memory, a Polars query or a Dask collection."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from operator import add
from typing import TYPE_CHECKING, Any

import numpy as np

from culmen.errors import CellError, DataError
from culmen.fitting.inputs import in_memory, is_dask, open_source
from culmen.tables.cells import is_a
from culmen.tables.convert import scoring_values
from culmen.tables.labels import check_weights, encode_labels

if TYPE_CHECKING:
    from culmen.fitting.parts import Part, Roles
    from culmen.model.grouped import Grouped
    from culmen.model.model import Model


def scored(
    X: Any, model: Model | Grouped, score: Callable[..., Any], n_jobs: int | None, **options: Any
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


def accuracy(model: Model | Grouped, X: Any, y: Any, weights: Any, n_jobs: int | None) -> float:
    """The share of labelled rows whose likeliest class is the right one."""
    if (parts := open_source(X, y, weights, None, n_jobs)) is None:
        right, total = _hits(model, *in_memory(X, y, weights), n_jobs)
    else:
        source, roles = parts
        right, total = source.fold(partial(_part_hits, model, roles, source.n_jobs), add)
    if not total:
        raise DataError("There are no rows to score: none has a label and a weight above zero.")
    return float(right / total)


def _hits(model: Model | Grouped, X: Any, y: Any, weights: Any, n_jobs: int | None) -> np.ndarray:
    """The weight of the labelled rows that are called right, and of all of them."""
    calls = model.likeliest(scoring_values(X, model.schema, None, n_jobs), n_jobs)
    classes, codes = encode_labels(y, n_jobs)
    if len(codes) != len(calls):
        raise DataError(f"There are {len(calls):,} rows but {len(codes):,} labels.")
    index = {label: c for c, label in enumerate(model.classes)}
    # Dask cannot tell the booleans from the words True and False.
    index |= {label == "True": c for label, c in index.items() if label in ("True", "False")}
    # A row with no model has the call -1, which must not match a class that the model lacks.
    right = np.array([*(index.get(label, -2) for label in classes), -2])[codes] == calls
    given = check_weights(weights, len(codes))
    counted = (codes >= 0) * (given if len(given) else 1.0)
    return np.array([counted[right].sum(), counted.sum()])


def _part_hits(model: Model | Grouped, roles: Roles, n_jobs: int | None, part: Part) -> np.ndarray:
    try:
        return _hits(model, *roles.columns(part.frame), n_jobs)
    except CellError as error:
        raise CellError(part.start + error.row, error.column, error.problem) from None
