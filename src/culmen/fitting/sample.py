"""A bounded sample of a table in parts, the same however the table is cut.

Each row draws a lot, a number from 0 to 1 that depends on its position alone. A row is kept if its
lot is below size / rows, or is among the lowest few of its stratum (its group and class). Either
way a stratum keeps its lowest lots, which are a simple random sample of it.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from culmen.fitting.parts import Part

ROWS = 100_000
CELLS = 4_000_000
"""A table of more than CELLS / ROWS columns gives fewer rows."""
_RARE = 500
"""A stratum keeps at least so many rows, unless there are very many strata."""


def sample_size(width: int) -> int:
    return min(ROWS, max(CELLS // width, 2_000))


class Draw(NamedTuple):
    """The settings of a sample."""

    size: int
    seed: int

    def lots(self, start: int, count: int) -> np.ndarray:
        """The SplitMix64 sequence, which can begin anywhere."""
        state = np.arange(start + 1, start + 1 + count, dtype=np.uint64)
        state *= np.uint64(0x9E3779B97F4A7C15)
        state += np.uint64(self.seed % 2**64)
        for shift, factor in [(30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)]:
            state ^= state >> np.uint64(shift)
            state *= np.uint64(factor)
        state >>= np.uint64(11)
        return state.view(np.int64) * 2.0**-53

    def winners(
        self, lots: np.ndarray, codes: np.ndarray, strata: int, labelled: int
    ) -> np.ndarray:
        """The positions to keep. More rows or strata only ever narrow this, so parts can merge."""
        least = min(_RARE, max(self.size // (2 * max(strata, 1)), 2))
        rate = self.size / max(labelled, 1)
        if rate >= 1:
            return np.flatnonzero(codes >= 0)
        counts = np.bincount(codes + 1, minlength=strata + 1)[1:]
        # Sorting is spared for all but the low lots; `reach` grows if a stratum had too few.
        reach, enough = 1.5 * least + 20, False
        while not enough:
            bar = np.append(np.maximum(reach / np.maximum(counts, 1), rate), -1.0)
            near = np.flatnonzero(lots < bar[codes])
            found = np.bincount(codes[near], minlength=strata)
            reach, enough = 2 * reach, bool((found >= np.minimum(counts, least)).all())
        keep = lots[near] < rate
        short = np.bincount(codes[near[keep]], minlength=strata) < least
        rivals = np.flatnonzero(short[codes[near]])
        rivals = rivals[np.lexsort((lots[near[rivals]], codes[near[rivals]]))]
        ranked = codes[near[rivals]]
        keep[rivals[np.arange(len(rivals)) - np.searchsorted(ranked, ranked) < least]] = True
        return near[keep]

    def sample(self, part: Part, codes: np.ndarray, strata: Sequence[Any]) -> Sample:
        """Draw from a part. `codes` index `strata`; a row with -1 is never drawn."""
        lots = self.lots(part.start, len(codes))
        rows = self.winners(lots, codes, len(strata), part.labelled)
        frame = part.frame if len(rows) == len(codes) else _rows(part.frame, rows)
        return Sample(self, frame, lots[rows], codes[rows], tuple(strata), part.labelled)


class Sample(NamedTuple):
    """Rows in the table's order, each with its lot and its index into `strata`."""

    draw: Draw
    frame: pl.DataFrame
    lots: np.ndarray
    codes: np.ndarray
    strata: tuple[Any, ...]
    labelled: int

    def merge(self, later: Sample) -> Sample:
        index = {key: code for code, key in enumerate(dict.fromkeys(self.strata + later.strata))}
        recoded = np.array([index[key] for key in later.strata], np.int32)[later.codes]
        merged = Sample(
            self.draw,
            pl.concat([self.frame, later.frame], how="vertical_relaxed", rechunk=False),
            np.concatenate([self.lots, later.lots]),
            np.concatenate([self.codes, recoded]),
            tuple(index),
            max(self.labelled, later.labelled),
        )
        return merged.thinned() if len(merged.lots) > 2 * (self.draw.size + len(index)) else merged

    def thinned(self) -> Sample:
        """Without the rows that later ones have beaten."""
        rows = self.draw.winners(self.lots, self.codes, len(self.strata), self.labelled)
        frame = _rows(self.frame, rows)
        return self._replace(frame=frame, lots=self.lots[rows], codes=self.codes[rows])


def _rows(frame: pl.DataFrame, rows: np.ndarray) -> pl.DataFrame:
    """A copy of some rows. Text is written anew, or it would keep all of its column alive."""
    taken = frame[rows].rechunk()
    return taken.with_columns(column + "" for column in taken if column.dtype == pl.String)
