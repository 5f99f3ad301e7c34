"""Columns beside the classes of their rows, and the signs by which a measurement is known."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

_RELATED = 0.4
"""The least correlation within classes that counts. Parts of one body are usually well above it."""
_DEVIATIONS = 3.5
"""Standard errors by which it must stand out, as it is the largest of many."""
_COMPANIONS = 60
"""The most columns that one is compared with."""


@dataclass(frozen=True, eq=False)
class Column:
    """Numbers, or each row's index into `levels`, in the order of the table. A gap is NaN."""

    name: str
    values: np.ndarray
    levels: Sequence[str] | None = None

    def take(self, rows: np.ndarray) -> Column:
        return Column(self.name, self.values[rows], self.levels)

    @property
    def is_text(self) -> bool:
        return self.levels is not None

    @cached_property
    def present(self) -> np.ndarray:
        return np.asarray(np.isfinite(self.values))

    @cached_property
    def cells(self) -> np.ndarray:
        """The values without the gaps."""
        return np.asarray(self.values[self.present])

    @cached_property
    def _tally(self) -> tuple[np.ndarray, np.ndarray]:
        return np.unique(self.cells, return_counts=True)

    @property
    def distinct(self) -> np.ndarray:
        """In rising order."""
        return self._tally[0]

    @property
    def counts(self) -> np.ndarray:
        """How often each of `distinct` occurs."""
        return self._tally[1]

    @cached_property
    def ranks(self) -> np.ndarray:
        """Each cell's index into `distinct`."""
        return np.searchsorted(self.distinct, self.cells)

    @cached_property
    def is_whole(self) -> bool:
        return not self.is_text and bool((self.cells == np.floor(self.cells)).all())

    def texts(self, most: int) -> list[str]:
        """The text of up to about `most` cells, from all over the column."""
        levels, some = self.levels or (), self.cells[:: 1 + len(self.cells) // most]
        return [levels[code] for code in some.astype(np.intp).tolist()]


@dataclass(frozen=True, eq=False)
class Survey:
    """All the rows of a table, or enough of them in their order."""

    columns: Sequence[Column]
    target: Column
    """Always text."""
    weighted: bool = False
    """Whether a row may stand for many cases, so that a value need not recur to be common."""

    def take(self, rows: np.ndarray) -> Survey:
        columns = [column.take(rows) for column in self.columns]
        return Survey(columns, self.target.take(rows), self.weighted)

    @cached_property
    def codes(self) -> np.ndarray:
        """Each row's class from 0 up, none being skipped; -1 for no label."""
        codes = np.full(len(self.target.values), -1, np.intp)
        codes[self.target.present] = self.target.ranks
        return codes

    @property
    def classes(self) -> int:
        return len(self.target.distinct)

    def labelled(self, column: Column) -> tuple[Column, np.ndarray]:
        """The cells of a column whose rows have a label, and their classes."""
        rows = column.present & (self.codes >= 0)
        return (column, self.codes) if rows.all() else (column.take(rows), self.codes[rows])

    def residual(self, column: Column) -> np.ndarray:
        """A column less its class means, in units of its spread; 0 where there is no value."""
        rows, out = column.present & (self.codes >= 0), np.zeros(len(self.codes))
        if rows.any():
            codes, cells = self.codes[rows], column.values[rows]
            cells = cells / max(abs(cells).max(), 1e-300)
            apart = cells - (np.bincount(codes, cells)[codes] / np.bincount(codes)[codes])
            out[rows] = apart / max(apart.std(), 1e-14)
        return out

    @cached_property
    def _residuals(self) -> dict[Column, np.ndarray]:
        numeric = [column for column in self.columns if not column.is_text][:_COMPANIONS]
        return {column: self.residual(column) for column in numeric}

    def companions(self, column: Column) -> np.ndarray:
        """The residuals of the other numeric columns, as (columns, rows)."""
        others = [found for other, found in self._residuals.items() if other is not column]
        return np.array(others).reshape(len(others), len(self.codes))

    def varies_with_others(self, column: Column) -> bool:
        """Whether a column goes with another within the classes, as sizes do and labels do not."""
        residual, others = self.residual(column), self.companions(column)
        scale = np.sqrt((residual @ residual) * ((others * others) @ (residual != 0)))
        correlation = abs(others @ residual) / np.maximum(scale, 1e-300)
        # Two numberings of the same rows agree too, and far more closely than two measurements.
        steady = abs(np.sign(np.diff(others)).sum(axis=1)) > 0.7 * len(residual)
        correlation[steady & (correlation > 0.98)] = 0.0
        least = max(_RELATED, _DEVIATIONS / np.sqrt(max(len(column.distinct), 1)))
        return bool((correlation > min(least, 0.9)).any())

    def tapers(self, column: Column) -> bool:
        """Whether values thin out toward the ends of each class. Numberings stop short."""
        from scipy.special import ndtri

        labelled, codes = self.labelled(column)
        bell = flat = 0.0
        for c in np.unique(codes):
            cells = np.sort(labelled.cells[codes == c])
            if len(cells) > 4 and cells[0] < cells[-1]:
                cells = (cells - cells[0]) / (cells[-1] - cells[0])
                places = (np.arange(len(cells)) + 0.5) / len(cells)
                bell += len(cells) * np.corrcoef(cells, ndtri(places))[0, 1]
                flat += len(cells) * np.corrcoef(cells, places)[0, 1]
        return bell > flat


def runs(values: np.ndarray) -> int:
    """The number of stretches of equal values."""
    return 1 + int(np.count_nonzero(values[1:] != values[:-1]))
