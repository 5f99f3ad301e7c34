"""Scoring a Dask frame or array lazily, partition by partition."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from operator import call
from typing import Any

import dask
import numpy as np
import polars as pl

from culmen.errors import CellError, DataError, located, warn
from culmen.fitting.partitions import blank_block, pieces, shared
from culmen.tables.cells import is_a
from culmen.tables.convert import Mismatches, scoring_values
from culmen.tables.frames import like
from culmen.tables.schema import Schema
from culmen.tables.values import Values

Scorer = Callable[[Values], Any]


def deferred(X: Any, schema: Schema, score: Scorer) -> Any:
    """`score` of every row: a Dask array if it gives an array, a Dask frame if a Polars frame."""
    # No rows are enough to check the columns and the settings, and to learn the result's types.
    blank = blank_block(X)
    example = score(scoring_values(blank, schema))
    work = partial(_scored, schema, score)
    if isinstance(example, np.ndarray):
        import dask.array as da

        blocks, starts, lengths = _placed(X)
        task, tail = shared(work), example.shape[1:]
        return da.concatenate(
            [
                da.from_delayed(
                    dask.delayed(call)(task, block, i, starts[i]),
                    (lengths[i], *tail),
                    example.dtype,
                )
                for i, block in enumerate(blocks)
            ]
        )
    import dask.dataframe as dd

    types = {name: _pandas_type(name, dtype) for name, dtype in example.schema.items()}
    table = partial(_table, work, types)
    meta = table(blank, 0, 0)
    if is_a(X, "dask.dataframe", "DataFrame"):
        return X.map_partitions(partial(_in_place, table), meta=meta)
    blocks, starts, _ = _placed(X)
    task = shared(table)
    tasks = [dask.delayed(call)(task, block, i, starts[i]) for i, block in enumerate(blocks)]
    return dd.from_delayed(tasks, meta=meta, verify_meta=False)


def _placed(X: Any) -> tuple[list[Any], list[Any], list[Any]]:
    """The blocks of X, where each starts or `None`, and the length of each or NaN."""
    # A result must be cut as X is, or the two could not be put side by side.
    blocks, lengths = pieces(X, alone=False)
    if lengths is None:
        return blocks, [None] * len(blocks), [np.nan] * len(blocks)
    return blocks, np.cumsum([0, *lengths]).tolist(), lengths


def _in_place(work: Callable[..., Any], block: Any, partition_info: Any = None) -> Any:
    return work(block, partition_info["number"] if partition_info else 0, None)


def _scored(schema: Schema, score: Scorer, block: Any, index: int, start: int | None) -> Any:
    noted = Mismatches()
    try:
        with located(start or 0):
            result = score(scoring_values(block, schema, noted, 1))
    except CellError as error:
        if start is None:
            raise DataError(f"Partition {index}: {error}") from None
        raise
    for message in Mismatches(unseen=noted.unseen).messages():
        warn(message)
    return result


def _pandas_type(name: str, dtype: pl.DataType) -> Any:
    """A type that fits every partition, whether or not it has an empty decision."""
    import pandas as pd

    if dtype == pl.String:
        return pd.Series([""]).dtype
    if dtype == pl.Boolean:
        return "boolean" if name == "decision" else bool
    if dtype.is_integer():
        return "Int64" if name == "decision" else np.int64
    return np.float64


def _table(
    work: Callable[..., Any], types: dict[str, Any], block: Any, index: int, start: int | None
) -> Any:
    import pandas as pd

    source = block
    if not isinstance(block, pd.DataFrame):
        source = pd.DataFrame(index=pd.RangeIndex(block.shape[0]) + (start or 0))
    return like(work(block, index, start), source, rows=True).astype(types)
