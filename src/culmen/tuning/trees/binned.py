"""The tuning sample as the boosting kernel takes it, and that kernel's trees as a density."""

from __future__ import annotations

import numpy as np

from culmen.families.trees import Trees
from culmen.model.basis import NO_BASIS, Basis
from culmen.model.transforms import UNCHANGED, Bins, Lookup
from culmen.tables.batch import Batch
from culmen.tuning.bases import commonest, level_tally
from culmen.tuning.validation import CrossValidation

_BINS_FACTOR, _BINS = 3.0, (8, 220)
"""Bins grow as the square root of the rows, within these bounds."""
_MOST_SUMS = 60_000
"""Bins x columns x classes. Each leaf holds so many sums, and searches them all."""
_LEVELS = 100
"""The most levels of one category that a split may ask for."""


class Binned:
    """The inputs are in an order that their values settle, so the table's order changes nothing."""

    def __init__(self, validation: CrossValidation) -> None:
        sample, numbers = validation.sample, validation.numbers
        affordable = _MOST_SUMS / (sample.values.width * len(sample.classes))
        count = int(np.clip(min(_BINS_FACTOR * validation.count**0.5, affordable), *_BINS))
        bins = numbers.binned(count) if numbers else NO_BASIS
        levels = [_numbered(sample, j) for j in validation.categories]
        basis = bins.join(Basis(validation.categories, tuple(levels))).join(validation.blanks)
        cells = np.nan_to_num(basis.of(sample.values).dense().T + 1).astype(np.uint16)
        exact = np.array([isinstance(transform, Lookup) for transform in basis.transforms])
        # A unit may be negative, so each number is binned from the end that the rows' order says.
        mirrored = np.where(cells > 0, cells.max(axis=1, keepdims=True) + 1 - cells, 0)
        keys = [(a.tobytes(), b.tobytes()) for a, b in zip(cells, mirrored, strict=True)]
        falls = np.array([b < a for a, b in keys]) & (np.arange(len(keys)) < len(bins.columns))
        cells[falls] = mirrored[falls]
        order = sorted(range(len(cells)), key=lambda j: keys[j][int(falls[j])])
        self.basis, self.bins = basis.take(order), cells[order]
        self.exact, self._falls = exact[order], falls[order]
        self.starts = np.append(0, np.cumsum(self.bins.max(axis=1) + np.int64(1)))
        self.places = np.ascontiguousarray(self.bins.T + self.starts[:-1], np.uint32)

    def trees(self, splits: np.ndarray, value: np.ndarray) -> tuple[Basis, Trees] | None:
        """The kernel's trees, over the inputs that they use as those are measured."""
        made = splits[:, :, 0] >= 0
        sizes = made.sum(axis=1)
        if not sizes.any():
            return None
        parent, column, bin_, share = splits[made].T
        used, inputs = np.unique(column.astype(np.intp), return_inverse=True)
        basis = self.basis.take(used.tolist())
        thresholds = np.arange(bin_.max() + 1) - 1 + np.zeros((len(used), 1))
        for row, transform, falls in zip(
            thresholds, basis.transforms, self._falls[used], strict=True
        ):
            if isinstance(transform, Bins):
                edges = transform.edges[:: -1 if falls else 1][: len(row) - 1]
                row[1 : len(edges) + 1] = edges
        tests = np.select([self.exact, self._falls], ["=", ">"], "<=")
        leaves = np.arange(value.shape[1]) < np.where(sizes, sizes + 1, 0)[:, None]
        found = Trees(
            tuple(tests[used].tolist()),
            tuple(sizes[sizes > 0].tolist()),
            parent,
            inputs * 1.0,
            thresholds[inputs, bin_.astype(np.intp)],
            (share + 1e-7).round(2),
            np.ascontiguousarray(value[leaves].T),
        )
        raw = tuple(UNCHANGED if isinstance(t, Bins) else t for t in basis.transforms)
        return Basis(basis.columns, raw), found


def _numbered(sample: Batch, column: int) -> Lookup:
    """Numbers a category's common levels from 1. The rest are 0."""
    tally = level_tally(sample, column)
    common, numbers = commonest(tally, _LEVELS), np.zeros(len(tally))
    numbers[common] = 1 + np.arange(len(common))
    return Lookup(tuple(numbers.tolist()))
