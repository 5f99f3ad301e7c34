"""Blurring the rows that would otherwise stand in a default model's file as a class's mean."""

from __future__ import annotations

from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from culmen.errors import listing
from culmen.families.base import ratio
from culmen.families.normal.independent import ColumnMoments
from culmen.families.registry import NORMAL, composition_columns
from culmen.tables.batch import Batch
from culmen.tables.schema import Label
from culmen.tables.values import NOT_GIVEN, Columns, SparseRows, as_columns

FEWEST_KEPT = 3
"""Rows without which a category is not kept, since it may be somebody's name, nor an exact mean."""
_SHIFT, _SHIFT_ALONE = 0.5, 0.25
"""In deviations within the classes; or over all rows, if the classes are too small to show those.
The mean of one row is already a whole deviation from the truth."""
_FEWEST_RESIDUALS = 3


class Veil(NamedTuple):
    """What happens to a few classes' rows before they are learnt. It is never saved."""

    classes: tuple[Label, ...]
    shifts: np.ndarray
    """By (class, column), what is added to a cell. It is NaN where the cell is left out."""
    scarce: tuple[Label, ...]
    """Those that have too few rows, and not just too few cells in some column."""

    @staticmethod
    def of(sample: Batch, seed: int) -> Veil | None:
        """For a sample that holds every row of the small classes, in an order of its own.

        A shift is a random sum of the rows' residuals. So it runs along the columns' correlations,
        and cannot be made again without the rows.
        """
        classes, codes = len(sample.classes), sample.codes
        scarce = np.bincount(codes, minlength=classes) < FEWEST_KEPT
        shifts = np.zeros((classes, sample.values.width))
        unblurred = [*sample.schema.categories, *composition_columns(sample.schema)]
        shifts[np.ix_(scarce, np.array(unblurred, np.intp))] = np.nan
        if numeric := list(NORMAL.columns(sample.schema)):
            numbers = as_columns(sample.select(numeric).values)
            moments = ColumnMoments.of_rows(numbers, codes, np.empty(0), classes)
            few = (moments.observed > 0) & (moments.observed < FEWEST_KEPT)
            if len(some := np.flatnonzero(few.any(axis=1))):
                signs = np.random.default_rng(seed).normal(size=(len(some), len(codes)))
                shifts[np.ix_(some, np.array(numeric))] = few[some] * (
                    signs @ _steps(numbers, codes, moments)
                )
        if not (veiled := (shifts != 0).any(axis=1)).any():
            return None
        every, small = (
            tuple(compress(sample.classes, which)) for which in (veiled, scarce & veiled)
        )
        return Veil(every, shifts[veiled], small)

    def over(self, batch: Batch) -> Batch:
        codes = batch.with_classes(self.classes).codes
        if not len(rows := np.flatnonzero(codes >= 0)):
            return batch
        if isinstance(batch.values, SparseRows):  # Counts cannot be blurred, so they are left out.
            counts = batch.values.matrix().multiply((codes < 0)[:, None] * 1.0)
            return replace(batch, values=SparseRows(counts.tocsr()))
        cells, shifts = batch.values.dense(), self.shifts[codes[rows]]
        moved = np.where(np.isnan(cells[rows]), cells[rows], cells[rows] + shifts)
        cells[rows] = np.where(np.isnan(shifts), NOT_GIVEN, moved)
        return replace(batch, values=Columns.of_matrix(cells, batch.values.documents))

    @property
    def notes(self) -> tuple[str, ...]:
        if not self.scarce:
            return ()
        left_out = ", with its categories as never measured" if np.isnan(self.shifts).any() else ""
        return (
            f"A class of one or two rows is learnt a little blurred{left_out}, so that the model "
            f"does not give those rows away: {listing(self.scarce)}.",
        )


def _steps(numbers: Columns, codes: np.ndarray, moments: ColumnMoments) -> np.ndarray:
    """The residuals, scaled so that a sum of them with standard normal factors is a shift."""
    cells, seen = numbers.dense(), moments.observed.sum(axis=0)
    df = np.maximum(moments.observed - 1, 0).sum(axis=0)
    centre = ratio((moments.observed * moments.mean).sum(axis=0), seen)
    within = (cells - moments.mean[codes]) * (_SHIFT / np.sqrt(np.maximum(df, 1)))
    overall = (cells - centre) * (_SHIFT_ALONE / np.sqrt(np.maximum(seen, 1)))
    # A column that is constant within the classes has no residuals to hide a cell among.
    shown = (df >= _FEWEST_RESIDUALS) & (
        np.nansum(within**2, axis=0) > 1e-12 * np.nansum(overall**2, axis=0)
    )
    return np.asarray(np.nan_to_num(np.where(shown, within, overall)))
