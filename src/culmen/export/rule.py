"""A linear model as plain coefficients, rounded for writing down."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from culmen.errors import DataError, listing
from culmen.families.density import Linear, not_linear
from culmen.model.model import Model
from culmen.model.term import Term
from culmen.model.transforms import Lookup, Power
from culmen.tables.cells import is_gap, level_text
from culmen.tables.schema import Label, Schema


class Rule(NamedTuple):
    """For each class after the first, its log odds against the first. Numbers are as printed."""

    schema: Schema
    classes: tuple[Label, ...]
    """Those with a prior above 0."""
    intercepts: list[float]
    slopes: dict[str, list[float]]
    levels: dict[str, dict[str, list[float]]]
    """What each level of each categorical column adds."""
    closed: frozenset[str]
    """The categories for which another level gets no call. In the rest, it adds nothing."""
    bounds: dict[str, tuple[float, float]]
    """The rule makes no call for a measurement outside these."""
    example: dict[str, float | str]
    """A row that is typical of the last class."""
    tolerance: float
    """How far rounding moves any log odds within `bounds`, at most."""

    @property
    def columns(self) -> list[str]:
        return [name for name in self.schema.names if name in self.slopes or name in self.levels]

    def covers(self, row: Mapping[str, Any]) -> bool:
        """Whether a row is within the rule's bounds and levels."""
        known = all(
            self.schema.level_code(name, level_text(row[name])) >= 0 for name in self.closed
        )
        return known and all(a <= float(row[name]) <= b for name, (a, b) in self.bounds.items())

    def parts(self, row: Mapping[str, Any]) -> dict[str, list[float]]:
        """What each column of a row adds to the log odds."""
        if lacking := [name for name in self.columns if is_gap(row.get(name))]:
            raise DataError(f"The equation needs a value for {listing(lacking)}.")
        parts = {name: [b * float(row[name]) for b in slope] for name, slope in self.slopes.items()}
        for name, table in self.levels.items():
            code = self.schema.level_code(name, level_text(row[name]))
            parts[name] = list(table.values())[code] if code >= 0 else [0.0] * len(self.intercepts)
        return parts


def rounded(value: float, error: float) -> float:
    """`value` to the fewest decimal places that are sure to keep it within `error`."""
    return round(float(value), math.ceil(-math.log10(2 * error))) + 0.0


class Parts(NamedTuple):
    """Of each class's score, unrounded."""

    intercept: np.ndarray
    slopes: dict[str, Any]
    tables: dict[str, Any]
    """For each categorical column, by (class, level)."""


def exact_parts(model: Model) -> Parts:
    intercept, slopes, tables = model.log_priors.copy(), dict[str, Any](), dict[str, Any]()
    for term in (term for term in model.terms if term.weight):
        names, form = [model.schema.names[j] for j in term.columns], _linear(term)
        intercept += term.weight * form.intercept
        for name, table in zip(names, form.tables, strict=False):
            tables[name] = tables.get(name, 0.0) + term.weight * table
        for j, slope in enumerate(() if form.slopes is None else term.weight * form.slopes.T):
            if term.transforms and isinstance(coding := term.transforms[j], Lookup):
                tables[names[j]] = tables.get(names[j], 0.0) + np.outer(slope, coding.scores)
            else:
                slopes[names[j]] = slopes.get(names[j], 0.0) + slope
    return Parts(intercept, slopes, tables)


def linear_rule(model: Model) -> Rule:
    schema, kept = model.schema, np.flatnonzero(model.priors > 0)
    if model.unmeasured:
        blind = [schema.names[j] for group in model.unmeasured for j in group.columns]
        raise DataError(
            f"There is no equation, since some class never had {listing(blind)} measured. "
            "Fit again without it."
        )
    intercept, slopes, tables = exact_parts(model)
    bounds: dict[str, tuple[float, float]] = {}
    example: dict[str, float | str] = {}
    closed: set[str] = set()
    for term in (term for term in model.terms if term.weight):
        names, form = [schema.names[j] for j in term.columns], _linear(term)
        for name, table in zip(names, form.tables, strict=False):
            example[name] = schema.levels[name][table[kept[-1]].argmax()]
        if form.slopes is None or (moments := term.density.moments()) is None:
            continue
        mean, spread = moments.mean, np.sqrt(moments.variances[0])
        for j, name in enumerate(names):
            if term.transforms and isinstance(term.transforms[j], Lookup):
                example[name] = schema.levels[name][_commonest(model, name, kept[-1])]
                closed.add(name)
                continue
            usual = mean[:, j].min() - 3 * spread[j], mean[:, j].max() + 3 * spread[j]
            low, high = model.ranges.get(name, usual)
            # A new row may lie beyond a small sample's range, but not by half as much again.
            margin, error = max((high - low) / 2, 2 * spread[j]), spread[j] / 5
            floor, ceiling = model.limits.get(name, (-np.inf, np.inf))
            ends = max(low - margin, floor), min(high + margin, ceiling)
            # Rounding must not shut out a value that was measured.
            bounds[name] = min(rounded(ends[0], error), low), max(rounded(ends[1], error), high)
            example[name] = rounded(mean[kept[-1], j], error)
    # The more training rows there are, the nearer the nearest one lies to a cut-off.
    tolerance = min(1e-4, 0.01 / max(float(model.counts.sum()), 1.0))
    share = tolerance / (len(slopes) + len(tables) + 1)

    def odds(scores: np.ndarray, size: float = 1.0) -> list[float]:
        return [rounded(score - scores[kept[0]], share / size) for score in scores[kept[1:]]]

    return Rule(
        schema,
        tuple(model.classes[c] for c in kept),
        odds(intercept),
        {name: odds(slope, max(map(abs, bounds[name]))) for name, slope in slopes.items()},
        {
            name: {
                level: odds(scores) for level, scores in zip(schema.levels[name], t.T, strict=True)
            }
            for name, t in tables.items()
        },
        frozenset(closed),
        bounds,
        example,
        tolerance,
    )


def _commonest(model: Model, name: str, c: int) -> int:
    """The index of a category's commonest level in class `c`."""
    j = model.schema.names.index(name)
    for term in model.terms:
        if term.describes and j in term.columns and (shares := term.density.level_shares):
            return int(shares[term.columns.index(j)][c].argmax())
    return 0


def _linear(term: Term) -> Linear:
    for transform in term.transforms or ():
        if not (
            isinstance(transform, Lookup)
            or (isinstance(transform, Power) and transform.is_identity)
        ):
            raise not_linear()
    return term.density.linear()
