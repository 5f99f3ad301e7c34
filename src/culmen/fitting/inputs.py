"""What `fit` may be given: tables in memory or not, and targets by value, name or expression.

Nothing heavy is imported until a table needs it.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from culmen.errors import DataError
from culmen.model.training import Families
from culmen.tables.cells import is_a
from culmen.tables.frames import open_table
from culmen.tables.schema import find

if TYPE_CHECKING:
    from culmen.fitting.parts import Roles, Source


def is_dask(data: Any) -> bool:
    return (
        is_a(data, "dask.array", "Array")
        or is_a(data, "dask.dataframe", "DataFrame")
        or is_a(data, "dask.dataframe", "Series")
    )


def open_source(
    X: Any, y: Any, weights: Any, families: Families, n_jobs: int | None
) -> tuple[Source, Roles] | None:
    """A table that is not in memory, as a source of parts; `None` for any other."""
    source: Source
    if y is None:
        return None
    if is_a(X, "polars", "LazyFrame"):
        from culmen.fitting.lazy import stream

        source, roles = stream(X, y, weights, n_jobs)
    elif is_dask(X):
        from culmen.fitting.partitions import Partitions

        source = own = Partitions(X, y, weights)
        roles = own.roles
    else:
        return None
    return source, roles._replace(families=families)


def in_memory(X: Any, y: Any, weights: Any = None) -> tuple[Any, Any, Any]:
    """The features, target and weights as values. A column that is named is no feature."""
    if y is None:
        return X, y, weights  # The caller refuses this, so a large table is not read for nothing.
    if is_a(X, "polars", "LazyFrame"):
        X = X.collect()
    X = X.compute() if is_dask(X) else X
    given, taken = [], set()
    for column in (y, weights):
        if isinstance(column, str):
            table = open_table(X)
            place = find(column, table.names)
            taken.add(table.names[place])
            column = table.column(place)
        elif is_a(column, "polars", "Expr"):
            if not is_a(X, "polars", "DataFrame"):
                raise DataError("A Polars expression needs a Polars frame. Give a column's name.")
            taken.update(column.meta.root_names())
            column = X.select(column)
        elif is_a(column, "polars", "LazyFrame"):
            column = column.collect()
        given.append(column.compute() if is_dask(column) else column)
    return _without(X, taken) if taken else X, given[0], given[1]


def _without(X: Any, taken: set[str]) -> Any:
    table = open_table(X)
    kept = [j for j, name in enumerate(table.names) if name not in taken]
    if is_a(X, "pandas", "DataFrame"):
        return X.iloc[:, kept]
    if not table.named:
        raise DataError("X has no column names. Pass the target and the weights as arrays.")
    import polars as pl

    return pl.DataFrame([table.column(j) for j in kept])
