"""A bounded sample of a table in parts, stratified by group and class."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from culmen.fitting.groups import GroupTotals, Key
from culmen.fitting.sources import Part
from culmen.tables.batch import Batch, concatenated, trimmed
from culmen.tables.grouping import group_codes
from culmen.tables.sampling import Draw, restored
from culmen.tables.schema import Label

ROWS = 100_000


CELLS = 4_000_000
"""A table of more than CELLS / ROWS columns gives fewer rows."""

_FEWEST_ROWS = 2_000


def sample_size(width: int) -> int:
    return min(ROWS, max(CELLS // width, _FEWEST_ROWS))


def _strata(batch: Batch, by: str | None) -> tuple[np.ndarray, list[tuple[Key, Label]]]:
    """Each row's stratum, or -1 if it has no weight or group; and the group and class of each."""
    keys, counted = batch.codes.astype(np.int64), batch.row_weights > 0
    groups: Sequence[Key] = [None]
    if by is not None:
        codes, groups = group_codes(batch.values, batch.schema, by)
        counted &= codes >= 0
        keys += np.maximum(codes, 0) * len(batch.classes)
    present = np.flatnonzero(np.bincount(keys[counted])) if by is None else np.unique(keys[counted])
    pairs = (divmod(key, len(batch.classes)) for key in present.tolist())
    strata = [(groups[group], batch.classes[c]) for group, c in pairs]
    return np.where(counted, np.searchsorted(present, keys), -1), strata


class Sample(NamedTuple):
    """Rows in the table's order, each with its lot."""

    draw: Draw
    by: str | None
    batches: tuple[Batch, ...]
    lots: np.ndarray
    labelled: int
    strata: int = 0

    @staticmethod
    def of(part: Part, by: str | None, draw: Draw) -> Sample:
        lots = draw.lots(part.start, part.batch.values.count)
        return Sample(draw, by, (part.batch,), lots, part.labelled).thinned()

    def merge(self, later: Sample) -> Sample:
        merged = self._replace(
            batches=self.batches + later.batches,
            lots=np.concatenate([self.lots, later.lots]),
            labelled=max(self.labelled, later.labelled),
            strata=max(self.strata, later.strata),
        )
        return (
            merged.thinned() if len(merged.lots) > 2 * (self.draw.size + merged.strata) else merged
        )

    def thinned(self) -> Sample:
        """As one batch, without the rows that later ones have beaten."""
        batch = concatenated(self.batches)
        codes, strata = _strata(batch, self.by)
        rows = self.draw.winners(self.lots, codes, len(strata), self.labelled)
        return self._replace(
            batches=(trimmed(batch.take(rows)),), lots=self.lots[rows], strata=len(strata)
        )

    def standing_for(self, totals: GroupTotals) -> Batch:
        """The rows, with weights that make each stratum as heavy as it is in the whole table."""
        (batch,) = self.thinned().batches
        codes, strata = _strata(batch, self.by)
        rows, weights = np.array([totals[key][label] for key, label in strata]).T
        if len(codes) == rows.sum():
            return batch
        return replace(batch, weights=restored(batch.row_weights, codes, weights))
