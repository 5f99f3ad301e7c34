"""What `fit` may be given: tables in memory or not, and targets by value, name or expression.

Nothing heavy is imported until a table needs it.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from culmen.errors import DataError
from culmen.families.recipe import Kind
from culmen.families.registry import CATEGORICAL
from culmen.fitting.sources import Layout, Memory, Parted, Source
from culmen.model.training import Families, choose_families, require_columns, training_batch
from culmen.tables.cells import is_a, is_dask
from culmen.tables.frames import in_memory, open_table
from culmen.tables.grouping import name_of_by
from culmen.tables.schema import Schema, column_name


def open_parts(X: Any, y: Any, weights: Any, n_jobs: int | None) -> Parted | None:
    """A Polars query or a Dask collection; `None` for any other table."""
    if y is None or type(X) is np.ndarray:
        return None
    if is_a(X, "polars", "LazyFrame"):
        from culmen.fitting.lazy import Query

        return Query(X, y, weights, n_jobs)
    if is_dask(X):
        from culmen.fitting.partitions import Partitions

        return Partitions(X, y, weights, n_jobs)
    return None


def open_source(
    X: Any,
    y: Any,
    weights: Any = None,
    *,
    families: Families = None,
    kind: Kind | None = None,
    like: Schema | None = None,
    by: Any = None,
    n_jobs: int | None = None,
) -> Source:
    """A training table. `by` is the name or position of a column; `like` is a schema to keep to."""
    grouping = 0 if by is None else len(by) if isinstance(by, list | tuple) else 1
    if (parts := open_parts(X, y, weights, n_jobs)) is None:
        X, y, weights = in_memory(X, y, weights)
        if by is not None:
            families, by = _with_group(families, by, open_table(X).names)
        batch = training_batch(
            X, y, weights, families=families, kind=kind, grouping=grouping, like=like, n_jobs=n_jobs
        )
        return Memory(batch, by, n_jobs)
    require_columns(head := parts.head())
    if by is not None:
        families, by = _with_group(families, by, head.names)
    schema, guessed = (like, set()) if like else choose_families(head, families, kind, grouping)
    read = partial(training_batch, like=schema, n_jobs=parts.part_jobs)
    return parts.source(read, Layout(schema, by, guessed))


def _with_group(families: Families, by: Any, names: Sequence[str]) -> tuple[Families, str]:
    """Families by which the column or columns `by` are categorical, and their name."""
    columns = [column_name(key, names) for key in (by if isinstance(by, list | tuple) else [by])]
    if not columns or len(set(columns)) < len(columns):
        raise DataError("by must name one column, or several different ones.")
    asked = families if isinstance(families, Mapping) else dict.fromkeys(names, families)
    families = {key: family for key, family in asked.items() if family}
    return families | dict.fromkeys(columns, CATEGORICAL.name), name_of_by(columns, names)
