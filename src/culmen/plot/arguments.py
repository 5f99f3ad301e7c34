"""The ways in which a picture may be asked for: of a model, of a table, or of both."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from culmen.errors import DataError
from culmen.families.recipe import Kind, Recipe
from culmen.fitting.plan import learn
from culmen.model.grouped import Grouped
from culmen.model.model import Model
from culmen.model.training import training_batch
from culmen.tables.batch import Batch
from culmen.tables.convert import Mismatches, scoring_values
from culmen.tables.frames import in_memory, open_table
from culmen.tables.labels import encode_labels
from culmen.tables.schema import find

_ORDER = "The order is model, X, y, columns. Leave out the model, or X and y, if you have none."


class Request(NamedTuple):
    """The model to draw, the rows to draw with it, and the column or columns that were named."""

    model: Model
    batch: Batch | None
    columns: Any
    notes: tuple[str, ...] = ()


def understood(source: Any, X: Any, y: Any, columns: Any, kind: Kind) -> Request:
    """Sort out a picture's first four arguments. A table alone gets a model of this `kind`."""
    if hasattr(type(source), "shape") or isinstance(source, dict | list):
        if X is None:
            return _of_table(source, y, columns, kind)
        if y is not None:
            columns = y if columns is None else (y, columns)
        return _of_table(source, X, columns, kind)
    model = _engine_model(source)
    if _names_columns(X):
        if columns is not None or not (y is None or _names_columns(y)):
            raise DataError(_ORDER)
        X, y, columns = None, None, X if y is None else (X, y)
    if X is None:
        return Request(model, getattr(source, "batch", None), columns)
    X, y, _ = in_memory(_framed(X), y)
    # Nothing is scored, so a table of just the columns to show needs no warning.
    values = scoring_values(X, model.schema, Mismatches())
    classes, codes = ((), np.full(values.count, -1, np.int32)) if y is None else encode_labels(y)
    if len(codes) != values.count:
        raise DataError(f"There are {values.count:,} rows but {len(codes):,} labels.")
    return Request(model, Batch(model.schema, values, classes, codes), columns)


def _names_columns(given: Any) -> bool:
    keys = given if isinstance(given, list | tuple) else [given]
    return all(isinstance(key, str | int) for key in keys) and len(keys) in (1, 2)


def _framed(X: Any) -> Any:
    """One column as a table."""
    if len(getattr(X, "shape", ())) != 1:
        return X
    return X.to_frame() if hasattr(X, "to_frame") else np.asarray(X)[:, None]


def _of_table(X: Any, y: Any, columns: Any, kind: Kind) -> Request:
    if y is None:
        raise DataError("A picture of a table needs each row's class: give y after the table.")
    X, y, _ = in_memory(_framed(X), y)
    if columns is not None:
        if hasattr(columns, "shape") and len(columns) > 2:
            raise DataError(_ORDER)
        # The other columns may be notes or identifiers, which no model would take.
        table = open_table(X)
        places = [column_place(key, table.names) for key in as_keys(columns)]
        columns = [table.names[j] for j in places]
        X = {table.names[j]: table.column(j) for j in places}
    batch = training_batch(X, y)
    return Request(learn(batch, Recipe(kind)), batch, columns, (f"{kind} model",))


def as_keys(columns: Any) -> list[Any]:
    return [columns] if np.isscalar(columns) else list(columns)


def column_place(key: Any, names: tuple[str, ...]) -> int:
    """The column of this name, beginning of a name, or position."""
    by_place = isinstance(key, int | np.integer) and 0 <= key < len(names)
    return int(key) if by_place else find(str(key), names, prefix=True)


def _engine_model(source: Any) -> Model:
    """The model of an estimator, or of an evaluation."""
    model = source if isinstance(source, Model) else getattr(source, "fitted", None)
    model = getattr(source, "model_", source) if model is None else model
    if isinstance(model, Grouped):
        raise DataError(
            f"There is a model for each {model.by!r}. Plot one at a time: take it from `models_`, "
            "or from an evaluation's `parts`."
        )
    if isinstance(model, Model):
        return model
    if hasattr(source, "fit") and type(source).__module__.startswith("culmen."):
        raise DataError(f"This {type(source).__name__} is not fitted yet: call fit(X, y) first.")
    raise DataError(
        "The first argument must be a fitted culmen model, an evaluation or a table, "
        f"not {type(source).__name__}."
    )
