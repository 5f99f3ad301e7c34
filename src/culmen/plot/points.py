"""New rows to mark on a picture: one, or several."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from culmen import limits
from culmen.errors import DataError, listing
from culmen.model.explain import BayesTable
from culmen.plot import style, tags
from culmen.plot.arguments import column_place
from culmen.tables.convert import scoring_values
from culmen.tables.frames import open_table
from culmen.tables.schema import Schema, match

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST = 30


def each(given: Any, width: int) -> list[Any]:
    """The rows of `point=`. A flat list is one row of `width` values, unless that is 1."""
    if given is None:
        return []
    rows = [given]
    if hasattr(given, "columns") or (isinstance(given, dict) and any(map(np.ndim, given.values()))):
        table = open_table(given)
        limits.require(table.count, MOST, "new points", "Draw more as X, with no labels.")
        columns = [list(table.column(j)) for j in range(len(table.names))]
        rows = [_Row(zip(table.names, row, strict=True)) for row in zip(*columns, strict=True)]
    elif isinstance(given, list | tuple | np.ndarray) or _is_column(given):
        nested = any(isinstance(one, BayesTable | dict) or np.ndim(one) for one in given)
        rows = list(given) if nested or width == 1 else rows
    limits.require(len(rows), MOST, "new points", "Draw more as X, with no labels.")
    return rows


class _Row(dict[str, Any]):
    """Of a table, which may have columns that the model lacks."""


def _is_column(given: Any) -> bool:
    """A series that is not indexed by the names of columns."""
    keys = given.keys() if hasattr(given, "keys") else ()
    return getattr(given, "ndim", len(getattr(given, "shape", ()))) == 1 and not any(
        isinstance(key, str) for key in keys
    )


def known(row: Any, schema: Schema) -> Any:
    """A row of a table, without the columns that the model lacks."""
    if not isinstance(row, _Row):
        return row
    places = match(schema.names, list(row))
    cells = list(row.values())
    return {name: cells[j] for name, j in zip(schema.names, places, strict=True) if j is not None}


def cells(given: Any, schema: Schema, columns: Sequence[int]) -> np.ndarray:
    """(points, columns). A point is a mapping by column, or its values in that order."""
    found = [_cells(known(row, schema), schema, columns) for row in each(given, len(columns))]
    return np.reshape(found, (-1, len(columns)))


def _cells(row: Any, schema: Schema, columns: Sequence[int]) -> np.ndarray:
    if hasattr(row, "keys"):
        by_column = {column_place(key, schema.names): cell for key, cell in dict(row).items()}
        row = [by_column.get(j) for j in columns]
    row = [row] if np.ndim(row) == 0 else list(row)
    if len(row) == len(columns):
        raw = np.full((1, len(schema.names)), None, object)
        raw[0, list(columns)] = row
        values = scoring_values(raw, schema).dense()[0, list(columns)]
        if np.isfinite(values).all():
            return np.asarray(values)
    raise DataError(f"point needs a value for {listing([schema.names[j] for j in columns])}.")


def lines(
    ax: Axes, values: np.ndarray, valued: bool = True, dashes: str = ":"
) -> list[style.Entry]:
    """Mark new values of the horizontal axis, whose limits are set; several by their numbers."""
    drawn = [ax.axvline(value, color=style.INK, lw=1, ls=dashes) for value in values]
    if len(drawn) < 2:
        return [(line, f"new: {values[0]:.6g}" if valued else "new row") for line in drawn]
    top = ax.get_ylim()[1]
    tags.place(ax, [tags.Tag(str(i + 1), value, top) for i, value in enumerate(values)])
    return [(drawn[0], "new rows")]


def stars(ax: Axes, points: np.ndarray) -> tuple[list[style.Entry], list[tags.Tag]]:
    """Mark new rows on a plane. Several get numbers, which are for the caller to place."""
    if not len(points):
        return [], []
    several = len(points) > 1
    look: dict[str, Any] = {"color": style.INK, "mec": "white", "zorder": 5}
    (star,) = ax.plot(*points.T, "*", markersize=12 if several else 15, **look)
    numbers = [tags.Tag(str(i + 1), x, y, beside=True) for i, (x, y) in enumerate(points)]
    return [(star, "new rows" if several else "new row")], numbers if several else []
