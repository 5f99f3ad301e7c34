"""A model's curves over one or two columns, with the other columns integrated out."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from culmen.families.family import REAL
from culmen.families.registry import composition_columns, family_of
from culmen.model.model import Model
from culmen.model.transforms import Power
from culmen.tables.values import Columns


def only(model: Model, columns: Sequence[int], points: Sequence[np.ndarray]) -> Columns:
    """Rows that hold `points` in `columns`, or the nearest possible values, and otherwise gaps."""
    arrays: list[np.ndarray | None] = [None] * len(model.schema.names)
    for j, array in zip(columns, points, strict=True):
        arrays[j] = family_of(model.schema, j).support.nearest(np.ravel(array).astype(np.float64))
    return Columns.of_arrays(arrays, points[0].size)


def described(model: Model) -> set[int]:
    """The columns that have a fitted distribution of their own."""
    columns = {j for term in model.terms if term.describes for j in term.columns}
    return columns - set(composition_columns(model.schema))


def density(model: Model, columns: Sequence[int], points: Sequence[np.ndarray]) -> np.ndarray:
    """Each class's density, or chance for counts, in the columns' own units: (points, classes).

    It is NaN where the model has no picture of a column, for one class or for all.
    """
    curved = has_curve(model, columns)
    if not curved.any():
        return np.full((points[0].size, len(curved)), np.nan)
    terms = [
        replace(t, weight=1.0) for t in model.terms if t.describes and set(columns) & set(t.columns)
    ]
    picture = replace(model, terms=tuple(terms), unmeasured=())
    logs = picture.log_likelihood(only(model, columns, points))
    at = dict(zip(columns, points, strict=True))
    for term in terms:
        for j, transform in zip(term.columns, term.transforms or (), strict=False):
            if j in at and isinstance(transform, Power):
                logs += transform.log_slope(at[j].ravel())[:, None]
    for j, x in at.items():
        logs[family_of(model.schema, j).support.excludes(x.ravel())] = -np.inf
    logs[:, ~curved] = np.nan
    return np.asarray(np.exp(logs))


def has_curve(model: Model, columns: Sequence[int]) -> np.ndarray:
    """Which classes the model can draw over these columns."""
    wanted, known = set(columns), set(columns) <= described(model)
    classes = range(len(model.classes))
    return np.array([known and wanted.isdisjoint(model.blind_columns(c)) for c in classes])


def cumulative(model: Model, column: int, nodes: np.ndarray) -> np.ndarray:
    """Each class's distribution function at sorted, closely spaced `nodes`: (nodes, classes)."""
    family = family_of(model.schema, column)
    for term in model.terms:
        if term.describes and column in term.columns and family.is_measurement:
            exact = term.density.cumulative(
                term.columns.index(column), family.support.nearest(nodes)
            )
            if exact is not None:
                exact[family.support.excludes(nodes) & (nodes <= family.support.least)] = 0.0
                return np.where(has_curve(model, [column]), exact, np.nan)
            if family.support != REAL:
                raise NotImplementedError(f"The family {family.name!r} needs `cumulative`.")
    reach = np.ptp(nodes) * np.geomspace(1e-4, 1e6, 1500)
    x = np.concatenate([nodes[0] - reach[::-1], nodes, nodes[-1] + reach])
    height = density(model, [column], [x])
    area = np.cumsum((height[1:] + height[:-1]) * np.diff(x)[:, None], axis=0)
    return np.asarray(area[len(reach) - 1 : -len(reach)] / np.maximum(area[-1], 1e-300))


def level_chances(model: Model, column: int) -> np.ndarray:
    """Each class's chance of each level of a categorical column: (levels, classes)."""
    levels = model.schema.levels[model.schema.names[column]]
    out = np.full((len(levels), len(model.classes)), np.nan)
    for term in model.terms:
        # The tables themselves, since the log likelihood carries each column's weight of evidence.
        if term.describes and column in term.columns and (shares := term.density.level_shares):
            out = shares[term.columns.index(column)].T
    return np.where(has_curve(model, [column]), out, np.nan)


def enclosing(height: np.ndarray, area: np.ndarray, shares: Sequence[float]) -> np.ndarray:
    """The heights above which a density holds the given shares of its class."""
    order = np.argsort(-height, axis=None)
    held = np.cumsum((height * area).ravel()[order])
    return np.asarray(height.ravel()[order[np.searchsorted(held[:-1], shares)]])
