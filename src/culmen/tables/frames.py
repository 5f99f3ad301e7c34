"""The caller's table, whatever its library, and results in the same library."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from culmen import forks
from culmen.errors import DataError, listing
from culmen.tables.cells import is_a, is_dask, kind_of, unmasked
from culmen.tables.schema import default_names, find
from culmen.tables.values import Columns, SparseRows, Values

if TYPE_CHECKING:
    import polars as pl

_SMALL = 1 << 15
"""Cells below which copying a frame whole beats visiting its columns."""


@dataclass(slots=True)
class Table:
    """An input table, not yet converted."""

    names: tuple[str, ...]
    named: bool
    count: int
    column: Callable[[int], Any]
    numbers: Values | None
    """Every column at once, if all are plain numbers."""


def open_table(data: Any, wanted: Collection[str] = ()) -> Table:
    """Accept an array, a sparse matrix, a frame, an Arrow table, or a mapping of columns.

    The index that pandas stored in an Arrow table is no column, unless it is `wanted`.
    """
    if type(data) is not np.ndarray:
        if is_a(data, "pandas", "DataFrame"):
            return _from_pandas(data)
        if is_a(data, "polars", "DataFrame"):
            return _from_polars(data)
        if hasattr(data, "tocsr"):
            return _from_sparse(data)
        if _is_frame_like(data):
            return _from_polars(_to_polars(data, wanted))
        if hasattr(data, "to_frame") and kind_of(data) == "strings":
            return open_table(data.to_frame())
        if hasattr(data, "to_frame"):
            raise DataError("Expected a table, but got one Series. Pass X.to_frame().")
        data = _to_array(data)
    if data.ndim == 1 and len(data) and kind_of(data) == "strings":
        data = data[:, None]  # A list of texts, as scikit-learn's vectorisers take.
    if data.ndim != 2:
        raise DataError(
            f"Expected a table of rows by columns, but got {data.ndim} dimensions. Reshape your "
            "data: X.reshape(-1, 1) for one column, or X.reshape(1, -1) for one row."
        )
    numbers = Columns.of_matrix(data) if data.dtype.kind in "iuf" else None
    return Table(default_names(data.shape[1]), False, len(data), data.T.__getitem__, numbers)


def _is_frame_like(data: Any) -> bool:
    if is_a(data, "pandas", "Series") or is_a(data, "polars", "Series"):
        return False
    if isinstance(data, list | tuple):
        return bool(data) and isinstance(data[0], Mapping)
    structured = isinstance(data, np.ndarray) and data.dtype.names is not None
    lazy = is_a(data, "polars", "LazyFrame")
    return structured or lazy or isinstance(data, Mapping) or hasattr(data, "__arrow_c_stream__")


def _to_polars(data: Any, wanted: Collection[str]) -> pl.DataFrame:
    import polars as pl

    from culmen.tables import arrow

    if isinstance(data, pl.LazyFrame):
        return data.collect()
    if not isinstance(data, Mapping | list | tuple):
        forks.require_polars()
    if is_a(data, "pyarrow", "RecordBatchReader"):
        data = data.read_all()
    if hasattr(data, "column_names"):
        _refuse_repeats(tuple(data.column_names))
    try:
        if is_a(data, "pyarrow", "Table") or is_a(data, "pyarrow", "RecordBatch"):
            return arrow.to_frame(data, wanted)
        return pl.DataFrame(data, strict=False, infer_schema_length=None)
    except (pl.exceptions.PolarsError, TypeError) as error:
        raise DataError(f"This cannot be read as a table: {error}") from None


def _to_array(data: Any) -> np.ndarray:
    if isinstance(data, np.ma.MaskedArray):
        return unmasked(data, np.float64 if data.dtype.kind in "iuf" else object)
    if isinstance(data, list | tuple) and data and isinstance(data[0], str):
        return np.array(data, object)  # Fixed-width text would give each the room of the longest.
    try:
        array = np.asarray(data)
    except ValueError:
        raise DataError("Every row must have the same number of values.") from None
    # NumPy would turn the numbers of mixed rows into text.
    mixed = array.dtype.kind in "US" and isinstance(data, list | tuple)
    return np.array(data, object) if mixed else array


def _refuse_repeats(names: tuple[str, ...]) -> None:
    if len(set(names)) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise DataError(f"The column name {listing(repeated)} is repeated. Rename one of them.")


def _from_pandas(frame: Any) -> Table:
    labels = frame.columns.tolist()
    named = not all(isinstance(label, int) for label in labels)
    names = tuple(str(label) if named else f"x{label}" for label in labels)
    _refuse_repeats(names)
    numbers = None
    # A frame of one block gives its array for nothing, and mixing in booleans gives objects.
    small = frame.size <= _SMALL
    head = (frame if small else frame.iloc[:1]).to_numpy()
    if head.dtype.kind in "iuf" and head.size and not _has_categories(frame):
        if small:
            numbers = Columns.of_matrix(head)
        elif not head.flags.writeable and np.may_share_memory(head, frame.iloc[:1].to_numpy()):
            numbers = Columns.of_matrix(frame.to_numpy())
    return Table(names, named, len(frame), lambda j: frame[labels[j]], numbers)


def _has_categories(frame: Any) -> bool:
    return any(dtype.name == "category" for dtype in set(frame.dtypes.to_numpy()))


def _from_polars(frame: pl.DataFrame) -> Table:
    import polars as pl

    numbers = None
    small = 0 < frame.height * frame.width <= _SMALL
    if small and not forks.polars_lost() and set(frame.dtypes) <= {pl.Float64, pl.Int64}:
        numbers = Columns.of_matrix(frame.to_numpy())
    return Table(tuple(frame.columns), True, frame.height, frame.to_series, numbers)


def _check_pointers(matrix: Any) -> None:
    """SciPy takes these on trust from whoever builds a matrix, and a wrong one is a crash."""
    starts, places = matrix.indptr, matrix.indices
    lines, reach = matrix.shape if matrix.format == "csr" else matrix.shape[::-1]
    fine = len(starts) == lines + 1 and starts[0] == 0 and (starts[1:] >= starts[:-1]).all()
    fine = fine and starts[-1] <= min(len(places), len(matrix.data))
    # As unsigned numbers, negative indices are too large.
    if not fine or (starts[-1] and places[: starts[-1]].view(f"u{places.itemsize}").max() >= reach):
        raise DataError("The sparse matrix is damaged: its indices point outside it.")


def _from_sparse(data: Any) -> Table:
    if data.ndim != 2 or data.dtype.kind not in "iufb":
        raise DataError("A sparse matrix must have two dimensions and hold real numbers.")
    if data.format in ("csr", "csc"):
        _check_pointers(data)
    matrix = data.tocsr()
    if matrix.dtype not in (np.float64, np.int64):
        matrix = matrix.astype(np.float64)

    def column(index: int) -> Any:
        raise DataError("A sparse matrix holds counts, not categories. Pass a dense table.")

    return Table(default_names(matrix.shape[1]), False, matrix.shape[0], column, SparseRows(matrix))


def library_of(data: Any) -> Any:
    """A frame with nothing in it, from which `like` can later tell the library of `data`."""
    if is_a(data, "pandas", "DataFrame"):
        return type(data)()
    return data.from_pydict({}) if is_a(data, "pyarrow", "Table") else None


def like(result: pl.DataFrame, source: Any, rows: bool = False) -> Any:
    """A result in the frame library of `source`. With `rows`, it also takes a pandas index."""
    if is_a(source, "pandas", "DataFrame"):
        import pandas as pd

        def cells(column: pl.Series) -> Any:
            if column.has_nulls() and column.dtype.is_integer():
                return pd.array(column.to_list(), "Int64")
            return column.to_numpy()

        columns = {column.name: cells(column) for column in result}
        return pd.DataFrame(columns, index=source.index if rows else None)
    if is_a(source, "pyarrow", "Table") or is_a(source, "pyarrow", "RecordBatch"):
        return result.to_arrow()
    return result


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
