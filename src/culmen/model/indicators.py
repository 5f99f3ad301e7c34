"""Categories as 0/1 columns, which the linear model gives one covariance with the numbers.

As in R, the first level has no column. A category of one level, or none, keeps a column of
zeros all the same: it records which rows had a gap, for the day when a second level arrives.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np
from msgspec.structs import astuple

from culmen.families.normal.joint import Recoding
from culmen.families.registry import NORMAL
from culmen.model.term import Term
from culmen.model.transforms import UNCHANGED, Lookup, Transform
from culmen.tables.schema import Schema

MOST_LEVELS = 20
"""A category with more stays independent of the other columns: few rows would set each slope."""

Indicators: TypeAlias = dict[str, tuple[str, ...]]
"""The sorted levels that each such category's rows have had, in the order of the columns."""


def few_levels(schema: Schema, tallies: Sequence[np.ndarray]) -> Indicators:
    """From the counts by (class, level) of each categorical column."""
    names = [schema.names[j] for j in schema.categories]
    present = (np.flatnonzero(tally.any(axis=0)).tolist() for tally in tallies)
    return {
        name: tuple(schema.levels[name][code] for code in codes)
        for name, codes in zip(names, present, strict=True)
        if len(codes) <= MOST_LEVELS
    }


def union(first: Indicators, second: Indicators) -> Indicators:
    both = {
        name: tuple(sorted({*levels, *second[name]}))
        for name, levels in first.items()
        if name in second
    }
    return {name: levels for name, levels in both.items() if len(levels) <= MOST_LEVELS}


def coded(indicators: Mapping[str, Sequence[str]]) -> list[tuple[str, str | None]]:
    """The category and level of each 0/1 column; `None` for a column of zeros."""
    levels: dict[str, Sequence[str | None]] = {
        name: known[1:] for name, known in indicators.items()
    }
    return [(name, level) for name, known in levels.items() for level in known or [None]]


def inputs(schema: Schema, indicators: Indicators) -> tuple[list[int], list[Transform]]:
    """The columns behind the joint moments, numbers first, and the transform of each."""
    columns = list(NORMAL.columns(schema))
    transforms: list[Transform] = [UNCHANGED] * len(columns)
    for name, level in coded(indicators):
        columns.append(schema.names.index(name))
        transforms.append(Lookup(tuple(float(other == level) for other in schema.levels[name])))
    return columns, transforms


def places(schema: Schema, indicators: Indicators, term: Term) -> np.ndarray:
    """Where a term's inputs are among the joint moments."""
    every = [
        (j, astuple(transform)) for j, transform in zip(*inputs(schema, indicators), strict=True)
    ]
    wanted = zip(term.columns, term.transforms or (), strict=True)
    return np.array([every.index((j, astuple(transform))) for j, transform in wanted])


def recoding(numeric: int, old: Indicators, new: Indicators) -> Recoding:
    """From the joint columns of `old` to those of `new`: fewer categories, or more levels."""
    before, after = coded(old), coded(new)
    matrix = np.eye(numeric + len(after), numeric + len(before)) * (
        np.arange(numeric + len(before)) < numeric
    )
    shift, like = np.zeros(len(matrix)), np.arange(len(matrix))
    for at, (name, level) in enumerate(after, numeric):
        family = [j for j, (category, _) in enumerate(before, numeric) if category == name]
        like[at] = family[0]
        if level is not None and (name, level) in before:
            matrix[at, numeric + before.index((name, level))] = 1.0
        elif level in old[name][:1]:
            matrix[at, family], shift[at] = -1.0, 1.0
    varies = np.array([level is not None for _, level in after], bool)
    return Recoding(matrix, shift, like, numeric, varies)
