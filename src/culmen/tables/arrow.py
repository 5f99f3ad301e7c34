"""Arrow's tables and columns as Polars', meaning what they would in pandas."""

from __future__ import annotations

import json
from collections.abc import Collection
from typing import Any, cast

import polars as pl

from culmen.tables import cells


def index_columns(metadata: str | bytes | None) -> frozenset[str]:
    """The columns that hold the index, by the "pandas" entry of an Arrow or Parquet schema."""
    try:
        # A range is described there too, but takes no column.
        described = json.loads(metadata or "{}").get("index_columns", ())
        return frozenset(name for name in described if isinstance(name, str))
    except (ValueError, AttributeError, TypeError):
        return frozenset()


def to_frame(table: Any, wanted: Collection[str] = ()) -> pl.DataFrame:
    """A table or record batch without the index that pandas put in it, unless that is `wanted`."""
    import pyarrow as pa

    index = index_columns((table.schema.metadata or {}).get(b"pandas")).difference(wanted)
    columns = []
    for name, column in zip(table.column_names, table.columns, strict=True):
        if name not in index:
            series = to_series(column).alias(name)
            coded = pa.types.is_dictionary(column.type) and series.dtype.is_numeric()
            columns.append(cells.as_categories(series) if coded else series)
    return pl.DataFrame(columns)


def to_series(column: Any) -> pl.Series:
    """One column's values."""
    import pyarrow as pa

    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    if pa.types.is_decimal256(kind):
        # Polars has no such type. Whole numbers stay exact if they can, as they may be labels.
        column = column.cast(kind)
        try:
            column = column.cast(pa.int64())
        except pa.ArrowInvalid:
            column = column.cast(pa.float64())
    return cast(pl.Series, pl.from_arrow(column, rechunk=False))
