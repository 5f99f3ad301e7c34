"""Class labels and row weights."""

from __future__ import annotations

from collections.abc import Iterable
from decimal import Decimal
from typing import Any

import numpy as np

from culmen import limits
from culmen.errors import CellError, DataError, listing
from culmen.tables.cells import Distinct, distinct, is_a, is_gap, numbers, unmasked
from culmen.tables.schema import Label

NO_WEIGHTS = np.empty(0)
"""Stands for a weight of 1 on every row."""
_WHOLE = range(-(2**63), 2**63)
"""The labels that NumPy, Polars and SQL all hold exactly."""
_HEAVIEST = np.float64(1e100)


def as_column(data: Any, what: str) -> Any:
    """A Series or a one-dimensional array."""
    if is_a(data, "pandas", "Series") or is_a(data, "polars", "Series"):
        return data
    if is_a(data, "pyarrow", "ChunkedArray") or is_a(data, "pyarrow", "Array"):
        from culmen.tables.arrow import to_series

        return to_series(data)
    if isinstance(data, np.ma.MaskedArray):
        data = unmasked(data, object)
    array = np.asarray(data)
    if array.dtype.kind in "US" and isinstance(data, list | tuple):
        array = np.array(data, object)  # Or NaN would become the text "nan".
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise DataError(
            f"{what} should be a 1d array, one value a row, not of shape {array.shape}."
        )
    return array


def sort_classes(labels: Iterable[Any]) -> tuple[Label, ...]:
    classes = set(labels)
    limits.require(len(classes), limits.CLASSES, "classes", "Is the target an identifier?")
    try:
        return tuple(sorted(classes))
    except TypeError:
        shown = listing(sorted(classes, key=repr))
        raise DataError(f"The labels mix text and numbers: {shown}. Use one kind.") from None


def _plain(value: Any) -> Label | None:
    if is_gap(value):
        return None
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, Decimal | np.longdouble):
        value = int(value) if float(value).is_integer() else float(value)
    if isinstance(value, int) and int(value) not in _WHOLE:
        raise DataError(f"The label {value} is too large a number. Give the labels as text.")
    if isinstance(value, float) and not value.is_integer():
        raise DataError(
            f"Unknown label type: the target is continuous (it holds {value!r}). A classifier "
            "needs classes: choose another column, or cut this one into groups."
        )
    if isinstance(value, complex):
        raise DataError("Complex data not supported: the labels must be text or whole numbers.")
    if isinstance(value, bytes):
        return value.decode()
    if not isinstance(value, bool | int | float | str):
        raise DataError(f"Unknown label type: {type(value).__name__}. Use text or whole numbers.")
    return value


def encode_labels(y: Any, n_jobs: int | None = None) -> tuple[tuple[Label, ...], np.ndarray]:
    """The sorted classes, and each row's index among them; -1 where there is no label."""
    return label_codes(distinct(as_column(y, "y"), n_jobs))


def label_codes(found: Distinct) -> tuple[tuple[Label, ...], np.ndarray]:
    """As `encode_labels`, of a column whose distinct values are known."""
    labels = [_plain(value) for value in found.values]
    classes = sort_classes(label for label in labels if label is not None)
    index: dict[Label | None, int] = {label: code for code, label in enumerate(classes)}
    return classes, found.codes(np.array([index.get(label, -1) for label in labels], np.int32))


def check_weights(weights: Any, count: int, name: str = "sample_weight") -> np.ndarray:
    """Row weights as kernels take them."""
    if weights is None:
        return NO_WEIGHTS
    column = np.full(count, weights) if np.isscalar(weights) else as_column(weights, name)
    array = np.require(numbers(column, name), np.float64, ["C", "W", "A"])
    if len(array) != count:
        raise DataError(f"There are {count:,} rows but {len(array):,} weights.")
    # As unsigned integers, negative numbers, infinity and NaN all come after every valid weight.
    if count and array.view(np.uint64).max() > _HEAVIEST.view(np.uint64):
        bad = ~((array >= 0) & (array <= _HEAVIEST))
        if bad.any():
            row = int(bad.argmax())
            problem = f"the weight is {array[row]}, not a number from 0 to {_HEAVIEST}."
            raise CellError(row, name, problem)
    return array


def subject_names(groups: Any, count: int) -> np.ndarray:
    """Each row's group or subject as text, which is empty for a gap."""
    found = distinct(as_column(groups, "groups"))
    texts = np.array([text or "" for text in found.texts], object)
    codes = found.codes(np.arange(len(texts), dtype=np.int32))
    if len(codes) != count:
        raise DataError(f"There are {count:,} rows but {len(codes):,} values in groups.")
    return np.asarray(texts[codes])
