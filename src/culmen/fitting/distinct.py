"""A sample of a table in parts that neither the order of its rows nor its units change.

A row's lot is a hash of its cells, so its copies share one. Each class keeps the distinct rows with
the lowest lots, and counts their copies. That alone would lose or overstate a very common row, so
those are kept for certain. A sample by position says which they may be, and this pass counts them.
"""

from __future__ import annotations

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from culmen.families.base import ratio
from culmen.families.registry import NORMAL
from culmen.kernels.numbering import add_cell_hashes
from culmen.model.summary import Summary
from culmen.tables.batch import Batch, concatenated, conformed, trimmed
from culmen.tables.sampling import Draw, restored
from culmen.tables.schema import Label, Schema

_COMMON, _SEEN = 25, 3
"""A row is common if a sample by position should hold so many copies of it. That sample then holds
fewer than the second number once in 200 million times."""


@dataclass(frozen=True)
class Lottery:
    """The rules for one group's rows."""

    schema: Schema
    classes: tuple[Label, ...]
    totals: np.ndarray
    """The weight of each class."""
    sizes: np.ndarray
    """How many distinct rows each class keeps."""
    rates: np.ndarray
    """Those, as a share of the class's rows."""
    terms: np.ndarray
    """For each column, as `add_cell_hashes` takes them."""
    watched: np.ndarray
    """The lots of the rows that may be common."""

    @staticmethod
    def of(
        plain: Summary,
        totals: Mapping[Label, np.ndarray],
        sample: Batch,
        draw: Draw,
        rate: float,
        strata: int,
    ) -> Lottery:
        """Given the group's naive summary, `class_totals` and sample by position. That was drawn
        at `rate`, from a table of so many `strata`."""
        names = plain.schema.names
        low, high = np.zeros(len(names)), np.ones(len(names))
        if numeric := list(NORMAL.columns(plain.schema)):
            low[numeric], high[numeric] = np.nan_to_num(plain.moments.bounds, posinf=0, neginf=0)
        salts = [zlib.crc32(f"{draw.seed} {name}".encode()) for name in names]
        terms = np.column_stack([low, high, ratio(np.ones(len(names)), high - low), salts])
        rows = np.array([totals[label][0] for label in plain.classes])
        sizes = np.minimum(np.maximum(np.ceil(rows * rate), draw.least(strata)), rows)
        settings = plain.schema, plain.classes, plain.counts, sizes, sizes / rows, terms
        lottery = Lottery(*settings, np.empty(0, np.uint64))
        lots, copies = np.unique(lottery._lots(sample)[1], return_counts=True)
        return replace(lottery, watched=lots[copies >= _SEEN])

    def _lots(self, batch: Batch) -> tuple[Batch, np.ndarray]:
        """The labelled rows, coded as the whole table's are, and the lot of each."""
        batch = batch.with_classes(self.classes)
        batch = batch.take(np.flatnonzero(batch.row_weights))
        values = conformed(batch.values, batch.schema, self.schema)
        lots = batch.codes.astype(np.uint64)
        cells = values.dense()
        for j in map(self.schema.names.index, self.schema.texts):
            if values.documents is not None:  # A text's number differs from part to part.
                lots += values.documents.at(cells[:, j]).hash(j).to_numpy()
            cells[:, j] = 0.0
        add_cell_hashes(cells, self.terms, lots)
        return replace(batch, schema=self.schema, values=values), lots

    def summarize(self, batch: Batch, n_jobs: int | None = None) -> Distinct:
        batch, lots = self._lots(batch)
        weighted = replace(batch, weights=batch.row_weights)
        return Distinct(self, (weighted,), lots, np.ones(len(lots))).thinned()[0]


class Distinct(NamedTuple):
    """Rows that stand for their copies, and have the weight of them all."""

    lottery: Lottery
    batches: tuple[Batch, ...]
    lots: np.ndarray
    copies: np.ndarray

    @property
    def open_moments(self) -> None:
        return None

    def merge(self, other: Distinct) -> Distinct:
        lots, copies = np.append(self.lots, other.lots), np.append(self.copies, other.copies)
        merged = Distinct(self.lottery, self.batches + other.batches, lots, copies)
        room = 3 * (self.lottery.sizes.sum() + len(self.lottery.watched))
        return merged.thinned()[0] if len(lots) > room else merged

    def thinned(self) -> tuple[Distinct, np.ndarray]:
        """One batch in the order of the lots, with no row twice; and which have a winning lot."""
        lottery, batch = self.lottery, concatenated(self.batches)
        lots, firsts, places = np.unique(self.lots, return_index=True, return_inverse=True)
        codes = batch.codes[firsts]
        order, ranks = np.argsort(codes.astype(np.int16), kind="stable"), np.empty(len(lots))
        ranks[order] = np.arange(len(lots)) - np.searchsorted(codes[order], codes[order])
        wins = ranks < lottery.sizes[codes]
        kept = wins | np.isin(lots, lottery.watched)
        weights, copies = (np.bincount(places, x)[kept] for x in (batch.weights, self.copies))
        batch = replace(trimmed(batch.take(firsts[kept])), weights=weights * 1.0)
        return Distinct(lottery, (batch,), lots[kept], copies), wins[kept]

    def sample(self) -> Batch:
        """Rows whose weights add up to the table's. A common one is repeated, as it would be in a
        sample by position."""
        (lottery, (batch,), _, copies), wins = self.thinned()
        expected = copies * lottery.rates[batch.codes]
        common, weights = expected >= _COMMON, batch.weights.copy()
        rest = lottery.totals - np.bincount(batch.codes, weights * common, len(lottery.totals))
        drawn = wins & ~common
        weights[drawn] = restored(weights[drawn], batch.codes[drawn], np.maximum(rest, 1e-9))
        repeats = np.maximum(np.rint(expected * weights / batch.weights), 1) * (wins | common)
        rows = np.repeat(np.arange(len(weights)), repeats.astype(np.intp))
        return replace(batch.take(rows), weights=weights[rows] / repeats[rows])
