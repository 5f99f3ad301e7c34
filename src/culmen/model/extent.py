"""The range of each numeric column without its typos, and the limits of what is possible in it.

Moments cannot tell that: one typo widens a class until it takes in a bird that weighs -5 g.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from culmen.families.base import placed
from culmen.kernels import extremes
from culmen.kernels.threads import spans
from culmen.tables.batch import Batch
from culmen.tables.sampling import scattered

DEPTH = 8
"""The values kept at each end of a class. Fewer typos than this, at one end, can be set apart."""
_CELLS, _ROWS, _CLASS_ROWS = 1 << 14, 1_200, 32
"""A large batch is sampled, to the largest of so many cells, rows, and rows of each class."""
_COPIED_CELLS = 1 << 20
_TABLE = 4_096
"""Past so many classes x columns, nobody typed the table and its bounds will do."""


class Extent(NamedTuple):
    """By column: the lowest and highest sound value, and the limits beyond which none can lie."""

    low: np.ndarray
    high: np.ndarray
    floor: np.ndarray
    ceiling: np.ndarray

    @staticmethod
    def of_bounds(bounds: np.ndarray, count: float) -> Extent:
        """From no more than the lowest and highest of `count` values."""
        ends = np.ascontiguousarray([bounds[0], -bounds[1]])[:, None, :, None]
        return Extremes(np.full((1, bounds.shape[1]), count), ends).settle()[0]

    def merge(self, other: Extent) -> Extent:
        """Rows too few to have limits of their own take the other part's margins."""
        low, high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        with np.errstate(invalid="ignore"):
            below = np.array([part.low - part.floor for part in (self, other)])
            above = np.array([part.ceiling - part.high for part in (self, other)])
        below, above = (np.where(np.isfinite(margin), margin, np.inf) for margin in (below, above))
        least, most = np.where(low <= high, [low, high], 0.0)  # A column may have no values.
        floor = np.where(np.isinf(below), least - below.min(axis=0), [self.floor, other.floor])
        ceiling = np.where(np.isinf(above), most + above.min(axis=0), [self.ceiling, other.ceiling])
        return Extent(low, high, floor.min(axis=0), ceiling.max(axis=0))

    def narrowed(self, count: float) -> Extent:
        """Within the limits that its range has among `count` values. Small parts had wide ones."""
        whole = Extent.of_bounds(np.array([self.low, self.high]), count)
        floor, ceiling = (
            np.maximum(self.floor, whole.floor),
            np.minimum(self.ceiling, whole.ceiling),
        )
        return self._replace(floor=floor, ceiling=ceiling)

    def reaching(self, bounds: np.ndarray) -> Extent:
        """With the true bounds as its range, where sound. A sample may have missed them."""
        low = np.where(bounds[0] >= self.floor, np.minimum(bounds[0], self.low), self.low)
        high = np.where(bounds[1] <= self.ceiling, np.maximum(bounds[1], self.high), self.high)
        return self._replace(low=low, high=high)


class Extremes(NamedTuple):
    """By (class, column): how many values were looked at, and the `DEPTH` at each end.

    These are real cells, so they are never saved.
    """

    seen: np.ndarray
    ends: np.ndarray
    """As `kernels.extremes.gather` fills it."""
    sampled: bool = False

    @staticmethod
    def affordable(classes: int, width: int) -> bool:
        return width <= extremes.WIDEST and classes * width <= _TABLE

    @staticmethod
    def of(batch: Batch) -> Extremes | None:
        """Of a batch of numeric columns, or a sample of it; `None` if it is too wide."""
        classes, width = len(batch.classes), batch.values.width
        if not Extremes.affordable(classes, width):
            return None
        most = max(_CELLS // (classes * width), _ROWS // classes, _CLASS_ROWS)
        found = Extremes.of_rows(batch, _some_rows(batch, most))
        return found._replace(sampled=batch.values.count > most * classes)

    @staticmethod
    def of_rows(batch: Batch, rows: np.ndarray) -> Extremes:
        """Of the labelled rows at these positions."""
        shape = len(batch.classes), batch.values.width
        if len(rows) * shape[1] > _COPIED_CELLS:
            halves = np.array_split(rows, 2)
            return Extremes.of_rows(batch, halves[0]).merge(Extremes.of_rows(batch, halves[1]))
        repeats = np.ones(len(rows))
        if len(batch.weights):
            repeats = np.maximum(np.rint(batch.weights[rows]), batch.weights[rows] > 0)
        seen, ends = np.zeros(shape), np.empty((2, *shape, DEPTH))
        extremes.gather(batch.values.dense(rows), batch.codes[rows], repeats, seen, ends)
        return Extremes(seen, ends)

    def merge(self, other: Extremes) -> Extremes:
        ends = np.sort(np.concatenate([self.ends, other.ends], axis=3))[..., :DEPTH]
        return Extremes(
            self.seen + other.seen, np.ascontiguousarray(ends), self.sampled or other.sampled
        )

    def place(self, old: np.ndarray) -> Extremes:
        """Over other classes, given the old place of each."""
        ends = np.full((2, len(old), *self.ends.shape[2:]), np.inf)
        ends[:, old >= 0] = self.ends[:, old[old >= 0]]
        return Extremes(placed(self.seen, old), ends, self.sampled)

    def settle(self) -> tuple[Extent, np.ndarray]:
        """The extent, and each class's own sound range as (2, classes, columns)."""
        sound, out = np.empty((2, *self.seen.shape)), np.empty((4, self.seen.shape[1]))
        extremes.settle(self.seen, self.ends, sound, out)
        return Extent(*out), sound


def rows_with_typos(batch: Batch) -> np.ndarray:
    """The rows of a numeric batch that have a cell beyond the sound range of their class."""
    if not Extremes.affordable(len(batch.classes), batch.values.width):
        return np.empty(0, np.intp)
    rows = np.flatnonzero(batch.row_weights)
    low, high = Extremes.of_rows(batch, rows).settle()[1]
    found = [np.empty(0, np.intp)]
    for span in spans(len(rows), max(1, _COPIED_CELLS // batch.values.width)):
        some = rows[slice(*span)]
        cells, codes = batch.values.dense(some), batch.codes[some]
        found.append(some[((cells < low[codes]) | (cells > high[codes])).any(axis=1)])
    gross = np.concatenate(found)
    # A class must not lose most of its rows.
    sizes = np.bincount(batch.codes[rows])
    return np.asarray(
        gross[
            (4 * np.bincount(batch.codes[gross], minlength=len(sizes)) <= sizes)[batch.codes[gross]]
        ]
    )


def by_name(
    names: Sequence[str], low: np.ndarray, high: np.ndarray
) -> dict[str, tuple[float, float]]:
    """The two ends of each column in which they are finite, and differ."""
    known = np.flatnonzero((low < high) & np.isfinite(low) & np.isfinite(high)).tolist()
    ends = zip(low[known].tolist(), high[known].tolist(), strict=True)
    return dict(zip((names[j] for j in known), ends, strict=True))


def rounded_outward(
    ends: dict[str, tuple[float, float]], ranges: dict[str, tuple[float, float]]
) -> dict[str, tuple[float, float]]:
    """To round numbers, within a tenth of each column's range and of their own size.

    The exact ends are cells, and one specimen may be the smallest in every column.
    """

    def down(x: float, span: float) -> float:
        places = -math.floor(math.log10(min(span / 10, abs(x) / 10 or span) + 1e-300))
        near = round(x, places)
        return near if near <= x else round(near - 10.0**-places, places)

    widths = {name: high - low for name, (low, high) in (ends | ranges).items()}
    return {
        name: (down(low, widths[name]), 0.0 - down(-high, widths[name]))
        for name, (low, high) in ends.items()
    }


def _some_rows(batch: Batch, most: int) -> np.ndarray:
    """Labelled rows from all over the batch: all of a small class, about `most` of a large one."""
    codes, count = batch.codes, batch.values.count
    if count <= most * len(batch.classes):
        return np.flatnonzero(codes >= 0)
    rows = scattered(count, most * len(batch.classes))
    rows = rows[codes[rows] >= 0]
    rare = np.bincount(codes[rows], minlength=len(batch.classes)) < most // 8
    if not rare.any():
        return np.asarray(rows)
    others = np.flatnonzero(np.append(rare, False)[codes])
    return np.concatenate([rows[~rare[codes[rows]]], others])
