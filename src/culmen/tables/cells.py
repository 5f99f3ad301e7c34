"""One column from NumPy, pandas or Polars, as numbers or as numbered distinct values."""

import sys
from collections.abc import Callable, Sequence
from datetime import date, time, timedelta
from decimal import Decimal
from numbers import Real
from typing import Any, Literal, NamedTuple

import numpy as np

from culmen import forks
from culmen.errors import CellError, DataError
from culmen.kernels.numbering import Numbering, renumber
from culmen.tables.values import Reader

_WORTH_A_COPY = 1 << 17
"""Rows up to which a column is simply converted whole."""
_NUMBERED = "culmen.numbers"
"""Polars' categories can only be text. Those in this namespace stand for numbers."""


def is_a(value: object, library: str, kind: str) -> bool:
    """`isinstance`, without importing a library that the caller has not.

    Every Polars table is recognised here, so here it is refused if a fork would make it hang.
    """
    found = isinstance(value, getattr(sys.modules.get(library), kind, ()))
    if found and library == "polars" and kind != "Series":
        forks.require_polars()
    return found


def is_labelled(value: Any) -> bool:
    """Whether this is a pandas Series whose index says more than 0, 1, 2 and so on."""
    if not is_a(value, "pandas", "Series"):
        return False
    # `value_counts` may give a range too, such as 1, 0.
    index = value.index
    return not is_a(index, "pandas", "RangeIndex") or (index.start, index.step) != (0, 1)


def unmasked(array: Any, dtype: type) -> np.ndarray:
    """A masked array with NaN for its masked cells."""
    return np.asarray(array.astype(dtype).filled(np.nan))


def is_gap(value: Any) -> bool:
    if isinstance(value, str):
        return not value.strip()
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return True
    return isinstance(value, Real | Decimal) and value != value


def level_text(value: Any) -> str:
    """A category as text, the same for 1 and 1.0."""
    if isinstance(value, float | np.floating | Decimal) and float(value).is_integer():
        return str(int(value))
    return value.decode() if isinstance(value, bytes) else str(value)


def as_categories(column: Any) -> Any:
    """A Polars column of numbers as categories, whose `distinct` values are still numbers."""
    import polars as pl

    found = distinct(column, 1)
    kind = pl.Categorical(pl.Categories.random(namespace=_NUMBERED))
    texts = found.texts
    codes = found.codes(np.arange(len(texts), dtype=np.int32))
    return pl.Series(column.name, texts, kind).gather(codes)


def _number(text: str | None) -> float | None:
    if text is None:
        return None
    return int(text) if text.lstrip("-").isdigit() else float(text)


def kind_of(column: Any) -> Literal["number", "category", "strings", "other"]:
    """What a column's type says of it. Python objects are numbers if all of them are."""
    dtype = column.dtype
    if is_a(column, "polars", "Series"):
        import polars as pl

        if dtype.is_numeric() or dtype == pl.Null:
            return "number"
        if isinstance(dtype, pl.Boolean | pl.Categorical | pl.Enum):
            return "category"
        return "strings" if dtype == pl.String else "other"
    if dtype.kind in "iuf" or dtype.name.startswith("decimal"):
        return "number"
    if dtype.name.startswith("period"):
        return "other"
    if dtype.kind == "b" or dtype.name == "category":
        return "category"
    if dtype.name == "object":
        kinds = {kind for kind in set(map(type, np.asarray(column))) if kind is not type(None)}
        kinds = {kind for kind in kinds if kind.__name__ not in ("NAType", "NaTType")}
        if kinds & {bool, np.bool_} and kinds <= {bool, np.bool_, float}:
            return "category"
        if any(kind.__hash__ is None for kind in kinds):
            return "other"
        if any(issubclass(kind, str | bytes) for kind in kinds):
            return "strings"
        if all(issubclass(kind, Real | Decimal) for kind in kinds):
            return "number"
        return "other"
    return "strings" if dtype.kind in "OUST" else "other"


class Distinct(NamedTuple):
    """A column's values, perhaps with repeats, gaps and unused ones, and how to code its rows."""

    values: list[Any]
    codes: Callable[[np.ndarray], np.ndarray]
    """Given an int32 entry for each value, the entry of each row. Call it once."""

    @property
    def texts(self) -> list[str | None]:
        """Each value as a category, or `None` for a gap."""
        return [None if is_gap(value) else level_text(value) for value in self.values]


def _indexed(values: list[Any], codes: np.ndarray) -> Distinct:
    def recode(table: np.ndarray) -> np.ndarray:
        renumber(codes, table)
        return codes

    return Distinct(values, recode)


def _fits_numpy(column: Any) -> bool:
    """Whether a Polars column is numbers that NumPy can hold as they are."""
    return column.dtype.is_numeric() and not column.has_nulls() and "128" not in str(column.dtype)


def distinct(column: Any, n_jobs: int | None = None) -> Distinct:
    """Find the distinct values of a column without sorting its rows."""
    if is_a(column, "polars", "Series"):
        import polars as pl

        if isinstance(column.dtype, pl.Categorical | pl.Enum):
            numbering = Numbering(
                column.to_physical().cast(pl.Int64).fill_null(-1).to_numpy(), n_jobs
            )
            values = column.gather(numbering.firsts).to_list()
            categorical = column.dtype
            if (
                isinstance(categorical, pl.Categorical)
                and categorical.categories.namespace() == _NUMBERED
            ):
                values = [_number(text) for text in values]
            return Distinct(values, numbering.codes)
        if column.dtype == pl.Boolean:
            return _indexed(
                [False, True, None], column.cast(pl.Int32).fill_null(2).to_numpy().copy()
            )
        if _fits_numpy(column):
            return distinct(column.to_numpy(), n_jobs)
        if len(column) > 64 and column.dtype == pl.String and not forks.polars_lost():
            categorical = pl.Categorical(pl.Categories.random())
            return distinct(column.cast(categorical), n_jobs)
        column = np.fromiter(column.to_list(), object, len(column))
    elif not isinstance(column.dtype, np.dtype):
        codes, values = column.factorize()
        return _indexed([None, *values.tolist()], np.add(codes, 1, dtype=np.int32))
    array = np.ascontiguousarray(column) if column.dtype.kind != "T" else column.astype(object)
    if array.dtype.kind != "O":
        numbering = Numbering(array, n_jobs)
        found = array[numbering.firsts]
        return Distinct(
            list(found) if array.dtype.kind in "mM" else found.tolist(), numbering.codes
        )
    # Repeated objects are mostly the very same object, so their addresses number them quickly.
    if len(set(map(id, array[:2048]))) < 512:
        numbering = Numbering(np.frombuffer(array.tobytes(), np.uintp), n_jobs)
        return Distinct(array[numbering.firsts].tolist(), numbering.codes)
    cells = array.tolist()
    index = {value: code for code, value in enumerate(dict.fromkeys(cells))}
    return _indexed(list(index), np.fromiter(map(index.__getitem__, cells), np.int32, len(cells)))


def as_number(value: Any) -> float | None:
    """A cell as a float: NaN for a gap, and `None` if it is no number."""
    try:
        return np.nan if is_gap(value) else float(value)
    except (ValueError, TypeError, OverflowError):
        return None


def numbers(column: Any, name: str) -> np.ndarray:
    """A column as an array of numbers with NaN for gaps, copied only if it has to be."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iufb":
        return np.asarray(column)
    kind = kind_of(column)
    if kind == "other":
        raise unusable(column, name)
    if kind == "number" and is_a(column, "polars", "Series"):
        array: np.ndarray = column.to_numpy() if column.dtype.is_float() else np.empty(0, object)
        if column.dtype.is_integer() and _fits_numpy(column):
            array = column.to_numpy()
        return array if array.dtype.kind != "O" else np.asarray(column.cast(float).to_numpy())
    if kind == "number" and not isinstance(column, np.ndarray):
        return np.asarray(column.to_numpy(np.float64, na_value=np.nan))
    found = distinct(column)
    parsed = [as_number(value) for value in found.values]
    codes = found.codes(np.arange(len(parsed), dtype=np.int32))
    refuse_text(found.values, parsed, codes, name, "Correct it, or leave the cell empty.")
    return np.asarray(np.array(parsed, np.float64)[codes])


def number_source(column: Any, name: str) -> np.ndarray | Reader:
    """As `numbers`, but a long Polars column with nulls or in pieces is read on demand."""
    long = len(column) > _WORTH_A_COPY and is_a(column, "polars", "Series")
    if long and column.dtype.is_numeric() and (column.has_nulls() or column.n_chunks() > 1):
        return lambda rows: numbers(column[rows], name)
    return numbers(column, name)


def refuse_text(
    values: Sequence[Any], parsed: Sequence[float | None], codes: np.ndarray, name: str, remedy: str
) -> None:
    """Raise for the first row whose value is no number, if there is one."""
    bad = np.array([number is None for number in parsed], bool)[codes]
    if bad.any():
        row = int(bad.argmax())
        raise CellError(row, name, f"{values[codes[row]]!r} is not a number. {remedy}")


class DataTypeError(DataError, TypeError):
    """scikit-learn's conventions ask for a `TypeError` here."""


def unusable(column: Any, name: str) -> DataError:
    if getattr(column.dtype, "kind", "") == "c":
        return DataError(f"Complex data not supported: column {name!r}.")
    return DataTypeError(
        f"Column {name!r} holds {column.dtype} values, but each cell of the argument must be a "
        "string, a boolean or a number. Leave the column out, or turn it into numbers."
    )


def is_dask(data: Any) -> bool:
    return (
        is_a(data, "dask.array", "Array")
        or is_a(data, "dask.dataframe", "DataFrame")
        or is_a(data, "dask.dataframe", "Series")
    )


def as_strings(column: Any) -> Any:
    """A column as Polars strings. Any other value is taken as it would be written."""
    import polars as pl

    if isinstance(column, pl.Series) and column.dtype == pl.String:
        return column
    cells = np.asarray(column, object).tolist() if not isinstance(column, pl.Series) else None
    if cells is not None and set(map(type, cells)) <= {str, type(None)}:
        # Half of a surrogate pair, as in a cut emoji, is no text that Polars can hold.
        whole = (
            text if not text or text.isascii() else text.encode(errors="replace").decode()
            for text in cells
        )
        return pl.Series(list(whole), dtype=pl.String)
    found = distinct(column)
    codes = found.codes(np.arange(len(found.values), dtype=np.int32))
    return pl.Series(found.texts, dtype=pl.String).gather(codes)


def holds_dates(column: Any) -> bool:
    """Dates, times or durations, by the column's type or that of its first value."""
    if is_a(column, "polars", "Series"):
        return bool(column.dtype.is_temporal())
    if column.dtype.kind in "mM" or column.dtype.name.startswith("period"):
        return True
    first = next((cell for cell in column if not is_gap(cell)), None)
    return isinstance(first, date | time | timedelta)
