"""Splitting each class into clusters, by k-means."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from culmen.kernels import clusters
from culmen.kernels.lanes import WIDTH
from culmen.tables.values import Columns

SMALLEST = 4
"""The fewest rows with which a cluster survives k-means."""
SMALLEST_SAVED = 3
"""The rows of a smaller cluster could be worked out from its mean and covariance in a file."""


_ROUNDS, _PRUNING_ROUNDS = 8, (0, 5, 7)
"""Clusters need only be roughly right. Small ones go early enough for the rest to move over."""


def scaled(values: Columns, unit: np.ndarray) -> np.ndarray:
    """Rows in their columns' units, padded for the clustering kernels."""
    rows = np.zeros((values.count, -(-values.width // WIDTH) * WIDTH))
    np.divide(values.dense(), unit, out=rows[:, : values.width])
    return rows


class Clusters(NamedTuple):
    """Centres for each class: sizes[0] of them for the first, and so on.

    They travel to workers, so they lack their last columns of zeros, which is all that padding is.
    """

    centres: np.ndarray
    sizes: np.ndarray

    @staticmethod
    def learn(
        rows: np.ndarray, codes: np.ndarray, weights: np.ndarray, sizes: np.ndarray, seed: int
    ) -> Clusters:
        """k-means from random rows of each class, with clusters that stay too small dissolved."""
        order = np.random.default_rng(seed).permutation(len(rows))
        order = order[np.argsort(codes[order].astype(np.int16), kind="stable")]
        firsts = np.searchsorted(codes[order], np.arange(len(sizes)))
        within = np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)
        found = Clusters(
            rows[order[np.minimum(np.repeat(firsts, sizes) + within, len(rows) - 1)]], sizes
        )
        for round_ in range(_ROUNDS):
            centres, counts = np.zeros_like(found.centres), np.zeros(len(found.centres))
            clusters.recentre(rows, found.assign(rows, codes), weights, centres, counts)
            found = Clusters(centres, found.sizes)
            if round_ in _PRUNING_ROUNDS:
                found = found._without_small(counts, SMALLEST if round_ else 1)
        width = np.flatnonzero(found.centres.any(axis=0)).max(initial=0) + 1
        return Clusters(found.centres[:, :width].copy(), found.sizes)

    def recounted(self, rows: np.ndarray, codes: np.ndarray) -> Clusters:
        """With no cluster too small, which the last move of the centres may have made one."""
        parts = self.assign(rows, codes)
        counts = np.bincount(parts[parts >= 0], minlength=len(self.centres))
        return self._without_small(counts, SMALLEST_SAVED)

    def _without_small(self, counts: np.ndarray, least: int) -> Clusters:
        if counts.min() >= least:
            return self
        starts = np.cumsum(self.sizes) - self.sizes
        keep = counts >= least
        keep[starts[np.add.reduceat(keep, starts) == 0]] = True
        return Clusters(self.centres[keep], np.add.reduceat(keep, starts))

    def assign(self, rows: np.ndarray, codes: np.ndarray) -> np.ndarray:
        out, centres = np.empty(len(rows), np.int32), self.centres
        if centres.shape[1] != rows.shape[1]:
            centres = np.zeros((len(centres), rows.shape[1]))
            centres[:, : self.centres.shape[1]] = self.centres
        clusters.assign(rows, codes, centres, np.append(0, np.cumsum(self.sizes)), out)
        return out
