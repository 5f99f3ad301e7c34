"""Bases: the transformed columns in which the default model's learners work."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from culmen.families.normal.independent import ColumnMoments
from culmen.model.basis import Basis
from culmen.model.transforms import Bins, Lookup, Power, powered
from culmen.model.veil import FEWEST_KEPT
from culmen.tables.batch import Batch
from culmen.tables.labels import NO_WEIGHTS
from culmen.tables.values import Columns, Values, as_columns

_FEW_ROWS, _FEW_SHARE, _SLACK = 20, 0.04, 100.0
"""A column that is constant but for so few rows gets a unit so many times larger. A normal curve
would take its next odd value for overwhelming evidence, and folds see too few to show that."""
_NEAR_AN_END, _BEYOND = 4, 1 / 8
"""An origin lies past an end by this share of the mean distance of so many values from it."""
_INDICATORS_A_COLUMN, _INDICATORS = 12, 256
"""The most levels that get an input of their own, in one column and in all."""


class Numbers:
    """The bases of a sample's numeric columns, all of which vary."""

    def __init__(self, sample: Batch, columns: tuple[int, ...]) -> None:
        self._sample, self.columns = sample, columns
        self._values = as_columns(sample.values.select(np.array(columns)))
        self._ordered = np.sort(self._values.dense(), axis=0)
        last = (~np.isnan(self._ordered)).sum(axis=0) - 1
        trim = np.where(last > 8, np.maximum(last // 200, 1), 0)
        places = np.array([0 * last, trim, last - trim, last, (last - 1) // 2, last // 2 + 1])
        least, low, high, most, *middle = np.take_along_axis(self._ordered, places, axis=0)
        self._middle = middle[0] / 2 + middle[1] / 2
        self._ends = least, most
        # A transform's origin stands in the model file, so it must not be one row's own cell.
        near = np.minimum(np.arange(_NEAR_AN_END)[:, None], last)
        lowest, highest = (np.take_along_axis(self._ordered, at, 0) for at in (near, last - near))
        self._origins = (
            least - (lowest - least).mean(axis=0) * _BEYOND,
            most + (most - highest).mean(axis=0) * _BEYOND,
        )
        # Past its end a log turns steep, so its scale must cover where a new extreme would land.
        inner = np.take_along_axis(
            self._ordered, np.array([0 * last + 4, last - 4]).clip(0, last), 0
        )
        step = np.fmin.reduce(np.where(self._ordered > least, self._ordered, np.nan)) - least
        back = most - np.fmax.reduce(np.where(self._ordered < most, self._ordered, np.nan))
        self._overshoot = np.maximum([inner[0] - least, most - inner[1]], [step, back])
        self._usual = np.where(high > low, [low, high], [least, most])
        # A transform may square a wild cell, and its moments square it again.
        self._unit = np.maximum((self._usual[1] - self._usual[0]) / 4, (most - least) * 1e-60)
        odd = last + 1 - (self._ordered == self._middle).sum(axis=0)
        self._slack = np.where(odd <= np.minimum(_FEW_ROWS, _FEW_SHARE * last), _SLACK, 1.0)
        self._bases: dict[bytes, Basis] = {}

    @cached_property
    def _options(self) -> tuple[np.ndarray, np.ndarray]:
        """Transforms as (option, column, 3), and the log likelihood a row that each gains."""
        (low, high), middle, unit = self._origins, self._middle, self._unit
        options: list[tuple[np.ndarray, Any, float]] = [
            (middle, 1.0, power) for power in (1.0, 0.5, 1.5, 0.0, 2.0)
        ]
        # Logs and roots measured from an end of the range, for amounts that pile up against it.
        for share, power in [(1.0, 0.0), (0.2, 0.0), (0.04, 0.0), (0.1, 0.5)]:
            below, above = np.maximum(share, self._overshoot / unit)
            options += [(low, below, power), (high, above, 2.0 - power)]
        terms = np.empty((len(options), len(unit), 3))
        for option, (centre, share, power) in zip(terms, options, strict=True):
            option[:, 0], option[:, 1], option[:, 2] = centre, unit * share, power
        step = 1 + self._values.count // 2000
        cells, codes = self._values.dense()[::step], self._sample.codes[::step].copy()
        values, fits = Columns.of_matrix(cells), np.empty(terms.shape[:2])
        for option, fit in zip(terms, fits, strict=True):
            # Each column's log likelihood, with the Jacobian, under normal classes of one variance.
            moments = ColumnMoments.of_rows(
                powered(values, option), codes, NO_WEIGHTS, int(codes.max()) + 1
            )
            seen = np.maximum(moments.observed.sum(axis=0), 1.0)
            z = (cells - option[:, 0]) / option[:, 1]
            slope = (option[:, 2] - 1) * np.nansum(np.copysign(np.log1p(abs(z)), z), axis=0)
            variance = moments.squares.sum(axis=0) / seen * (option[:, 1] / unit) ** 2
            fit[:] = slope / seen - 0.5 * np.log(np.maximum(variance, 1e-12))
        # A transform must earn its parameter, by Schwarz's criterion.
        fits[0] += 0.5 * np.log(seen + 1) / seen
        return terms, fits - fits[0]

    def plain(self) -> Basis:
        return self.powered(np.inf)

    def powered(self, least_gain: float) -> Basis:
        """Each column under the transform that makes it most nearly normal within the classes, if
        that gains `least_gain` in log likelihood a row."""
        terms, gains = self._options
        best = (gains > gains.max(axis=0) - 1e-8).argmax(axis=0) * (gains.max(axis=0) > least_gain)
        if best.tobytes() not in self._bases:
            chosen = terms[best, np.arange(len(best))]
            marks = Columns.of_matrix(np.vstack([self._usual, self._ends]))
            low, high, least, most = powered(marks, chosen).dense()
            transforms = tuple(Power(*fields) for fields in chosen.tolist())
            units = np.maximum((high - low) / 4, (most - least) * 1e-60) * self._slack
            self._bases[best.tobytes()] = Basis(self.columns, transforms, units)
        return self._bases[best.tobytes()]

    def binned(self, bins: int) -> Basis:
        """Each column cut into bins of about equal counts. A value that fills a bin has its own."""
        # An odd number, counted from the middle outward, so that a negative unit mirrors them.
        transforms, bins = [], (bins - 1) | 1
        for column in self._ordered.T:
            ends = np.flatnonzero(column[1:] > column[:-1]) + 1
            if len(ends) >= bins:
                bounds = np.concatenate([[0], ends, [np.searchsorted(column, np.inf)]])
                sizes = bounds[1:] - bounds[:-1]
                heavy = sizes > bounds[-1] / bins
                light = sizes * ~heavy
                share = max(light.sum() / max(bins - heavy.sum(), 1), bounds[-1] / bins / 4)
                place = (light.cumsum() - light / 2 - light.sum() / 2) / share
                place = np.sign(place) * np.floor(abs(place) + 0.4999)
                ends = ends[(place[1:] > place[:-1]) | heavy[1:] | heavy[:-1]]
            # Not quite halfway, where a new value on the same grid could fall either side.
            edges = column[ends - 1] + (column[ends] - column[ends - 1]) * 0.49871
            transforms.append(Bins(tuple(edges.tolist())))
        return Basis(self.columns, tuple(transforms))


def level_tally(sample: Batch, column: int) -> np.ndarray:
    """The rows that have each level of a category."""
    levels, size = sample.column(column), len(sample.schema.levels[sample.schema.names[column]])
    return np.bincount(levels[levels == levels].astype(np.intp), minlength=size)


def commonest(tally: np.ndarray, most: int, least_share: float = 0.0) -> np.ndarray:
    """Up to `most` levels, the commonest first, of those that a model would keep."""
    common = np.argsort(-tally, kind="stable")[:most]
    return np.asarray(common[tally[common] >= max(FEWEST_KEPT, least_share * tally.sum())])


def varies(values: Values) -> np.ndarray:
    """Which columns hold more than one value."""
    cells = values.dense()
    return np.asarray(np.fmax.reduce(cells, axis=0) > np.fmin.reduce(cells, axis=0))


def indicators(sample: Batch, categories: tuple[int, ...]) -> Basis:
    """A 0/1 input for each common level, so that categories can correlate with other columns."""
    wanted = []
    for j in categories:
        size = len(tally := level_tally(sample, j))
        common = commonest(tally, _INDICATORS_A_COLUMN, 0.01)
        # Of two levels, one says it all.
        wanted += [
            (tally[level], j, level, size) for level in common[int((tally > 0).sum() == 2) :]
        ]
    counts = sorted((entry[0] for entry in wanted), reverse=True)
    wanted = [
        entry for entry in wanted if len(counts) <= _INDICATORS or entry[0] > counts[_INDICATORS]
    ]
    transforms = tuple(
        Lookup(tuple(np.eye(1, size, level)[0].tolist())) for _, _, level, size in wanted
    )
    return Basis(tuple(entry[1] for entry in wanted), transforms, np.full(len(wanted), 0.25))
