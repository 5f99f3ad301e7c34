"""A few of the training rows, which a summary holds back so that a model's calls can be checked."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from culmen.tables.batch import Batch, concatenated
from culmen.tables.sampling import Draw, scattered
from culmen.tables.schema import Label
from culmen.tables.values import SparseRows

_CELLS, _FEWEST, _MOST = 1 << 15, 200, 2_000
"""The rows are as many as hold so many cells, within these bounds."""


def _size(batch: Batch) -> int:
    if isinstance(batch.values, SparseRows):
        return _MOST
    return min(max(_CELLS // batch.values.width, _FEWEST), _MOST)


class Reserve(NamedTuple):
    """Copies of rows, and the share of its table that each batch of them is. It is never saved."""

    batches: tuple[Batch, ...]
    rates: tuple[float, ...]
    rows: int
    size: int
    """How many are wanted."""

    @staticmethod
    def of(batch: Batch, size: int | None = None) -> Reserve:
        count, size = batch.values.count, size or _size(batch)
        if count > size and (labelled := batch.codes >= 0).sum() < count:
            rows = np.flatnonzero(labelled)
            count, rows = len(rows), rows[scattered(len(rows), size)]
        else:
            rows = scattered(count, size)
        return Reserve((batch.take(rows),), (len(rows) / max(count, 1),), len(rows), size)

    def merge(self, other: Reserve) -> Reserve:
        both = self.batches + other.batches, self.rates + other.rates, self.rows + other.rows
        merged = Reserve(*both, self.size)
        return merged.thinned() if merged.rows > 2 * self.size else merged

    def labelled(self, classes: tuple[Label, ...]) -> list[Batch]:
        """The rows that have some weight in one of `classes`."""
        batches = (batch.with_classes(classes) for batch in self.thinned().batches)
        return [batch.take(np.flatnonzero(batch.row_weights)) for batch in batches]

    def columns(self, classes: tuple[Label, ...], columns: Sequence[int]) -> Batch:
        """Some columns of those rows, as one batch."""
        return concatenated(self.labelled(classes)).select(columns)

    def thinned(self) -> Reserve:
        """With every row of the whole table equally likely to be in it, in few batches."""
        counts, size = [batch.values.count for batch in self.batches], self.size
        if len(counts) == 1 or not self.rows:
            return self
        rates = np.array([rate or 1.0 for rate in self.rates])
        rate = min(size / (counts / rates).sum(), rates.min())
        lots = Draw(size, int(1 / rate)).lots(0, self.rows) * np.repeat(rates, counts)
        each = zip(self.batches, np.split(lots < rate, np.cumsum(counts)[:-1]), strict=True)
        kept = [batch.take(np.flatnonzero(won)) for batch, won in each if won.any()]
        if not any(isinstance(batch.values, SparseRows) for batch in kept):
            kept = [concatenated([replace(batch, weights=batch.row_weights) for batch in kept])]
        return Reserve(tuple(kept), (rate,) * len(kept), int((lots < rate).sum()), size)
