"""A stratified sample that is the same however a table is cut into parts.

Each row draws a lot, a number from 0 to 1 that depends on its position alone. A row is kept if its
lot is below size / rows, or is among the lowest few of its stratum. Either way a stratum keeps its
lowest lots, which are a simple random sample of it.
"""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import numpy as np


class Draw(NamedTuple):
    """The settings of a sample."""

    size: int
    seed: int = 0
    rare: int = 500
    """A stratum keeps at least so many rows, unless the strata would then take half of `size`."""
    fewest: int = 2
    """It keeps so many even then."""

    def least(self, strata: int) -> int:
        """The rows that each of so many strata keeps, if it has them."""
        return min(self.rare, max(self.size // (2 * max(strata, 1)), self.fewest))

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
        least, rate = self.least(strata), self.size / max(labelled, 1)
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

    def rows(self, codes: np.ndarray) -> np.ndarray:
        """The positions to keep of a whole table. A row whose stratum is -1 is never drawn."""
        present = np.bincount(codes + 1)[1:] > 0
        dense = np.append(np.cumsum(present) - 1, -1)[codes]
        return self.winners(
            self.lots(0, len(codes)), dense, int(present.sum()), int((codes >= 0).sum())
        )


def restored(weights: np.ndarray, codes: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Sampled rows' weights, scaled so that each stratum has its total in the whole table."""
    return np.asarray(weights * (totals[codes] / np.bincount(codes, weights)[codes]))


@lru_cache(maxsize=8)
def scattered(count: int, size: int) -> np.ndarray:
    """`size` positions from all over `count` rows, in order, or all of them. Do not change it."""
    if count <= size:
        return np.arange(count)
    # Steps of the golden ratio fall in with no period that a table may have.
    return np.unique((np.arange(size) * 0.6180339887498949 % 1 * count).astype(np.intp))
