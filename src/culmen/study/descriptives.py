"""Each column in each class: how many rows have it, and what they show."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from culmen.families.base import ratio
from culmen.families.categorical import LevelCounts
from culmen.families.normal.independent import ColumnMoments
from culmen.families.registry import as_normal
from culmen.study.scores import tidy
from culmen.tables.batch import Batch, members
from culmen.tables.labels import NO_WEIGHTS


class Measurements(NamedTuple):
    """Each is (classes, columns), and NaN where too few rows were measured."""

    n: np.ndarray
    mean: np.ndarray
    sd: np.ndarray
    min: np.ndarray
    max: np.ndarray

    @staticmethod
    def of(batch: Batch) -> Measurements:
        """`batch` holds numbers alone."""
        batch = as_normal(batch, range(batch.values.width))
        moments, codes = ColumnMoments.of(batch), np.where(batch.row_weights > 0, batch.codes, -1)
        seen, ends = moments.observed, np.full((2, *moments.mean.shape), np.nan)
        for c, rows in enumerate(members(codes, len(batch.classes))):
            if len(rows):
                ends[:, c] = ColumnMoments.of(batch.take(rows)).bounds
        mean, (low, high) = (
            np.where(seen > 0, moments.mean, np.nan),
            np.where(seen > 0, ends, np.nan),
        )
        sd = np.where(seen > 1, np.sqrt(ratio(moments.squares, seen - 1)), np.nan)
        return Measurements(seen, mean, sd, low, high)


def rows_of(batch: Batch, sample_of: float | None) -> Batch:
    """A sample is described as itself, since its range is not that of the whole table."""
    return batch if sample_of is None else replace(batch, weights=NO_WEIGHTS)


def number_columns(batch: Batch) -> list[int]:
    return [j for j, name in enumerate(batch.schema.names) if batch.schema.is_number(name)]


def measurement_columns(batch: Batch) -> dict[str, object]:
    """A row for each number column and class."""
    columns, classes = number_columns(batch), list(batch.classes)
    found = Measurements.of(batch.select(columns)) if columns else np.empty((5, 0, 0))
    arrays = {
        name: array.T.ravel() for name, array in zip(Measurements._fields, found, strict=True)
    }
    names = [batch.schema.names[j] for j in columns for _ in classes]
    return {"measurement": names, "class": classes * len(columns), **arrays, "n": tidy(arrays["n"])}


def category_columns(batch: Batch) -> dict[str, object]:
    """A row for each level that a class has. `share` is of the `n` rows that have the column."""
    found: dict[str, list[object]] = {
        name: [] for name in ("category", "class", "n", "level", "rows", "share")
    }
    columns = batch.schema.categories
    tallies = LevelCounts.of(batch.select(columns)).counts if columns else ()
    for j, tally in zip(columns, map(tidy, tallies), strict=True):
        name, seen = batch.schema.names[j], tally.sum(axis=1).tolist()
        for c, level in np.argwhere(tally).tolist():
            rows = tally[c, level].item()
            cells = name, batch.classes[c], seen[c], batch.schema.levels[name][level], rows
            for column, cell in zip(found.values(), (*cells, rows / seen[c]), strict=True):
                column.append(cell)
    return dict(found)
