"""Clusters within the classes, made by cutting each class in two, and each half again.

Every coarser cluster is a union of the finest ones. So no sum or difference of their moments
isolates fewer rows than one of those has, as it would between two separate clusterings.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from culmen.families.base import expect
from culmen.kernels import clusters
from culmen.kernels.lanes import WIDTH
from culmen.tables.schema import Record
from culmen.tables.values import Columns

FEWEST_ROWS = 4
"""The rows of a smaller cluster could be worked out from its mean and covariance."""


def scaled(values: Columns, unit: np.ndarray) -> np.ndarray:
    """Rows in their columns' units, padded for the kernels."""
    rows = np.zeros((values.count, -(-values.width // WIDTH) * WIDTH))
    np.divide(values.dense(), unit, out=rows[:, : values.width])
    return rows


class Split(Record, frozen=True):
    """One round of cuts. Each of `cut` becomes two neighbours: below its plane, then above."""

    cut: tuple[int, ...]
    directions: np.ndarray
    thresholds: np.ndarray

    @staticmethod
    def learn(
        rows: np.ndarray, parts: np.ndarray, weights: np.ndarray, count: int, width: int
    ) -> Split:
        """Of the `count` clusters in `parts`, as far as they have the rows."""
        order = np.argsort(parts.astype(np.int16) if count < 1 << 15 else parts, kind="stable")
        edges = np.searchsorted(parts[order], np.arange(count + 1))
        directions, cuts = np.zeros((count, rows.shape[1])), np.full(count, np.inf)
        clusters.bisect(rows[order], weights[order], edges, FEWEST_ROWS, directions, cuts)
        cut = np.flatnonzero(cuts < np.inf)
        return Split(tuple(cut.tolist()), directions[cut, :width], cuts[cut])

    def firsts(self, count: int) -> np.ndarray:
        """The new place of each of `count` clusters, and then the new count."""
        return np.arange(count + 1) + np.searchsorted(self.cut, np.arange(count + 1))

    def applied(self, rows: np.ndarray, parts: np.ndarray, count: int) -> np.ndarray:
        directions, cuts = np.zeros((count, rows.shape[1])), np.full(count, np.inf)
        directions[list(self.cut), : self.directions.shape[1]] = self.directions
        cuts[list(self.cut)], parts = self.thresholds, parts.copy()
        clusters.descend(rows, directions, cuts, self.firsts(count), parts)
        return parts

    def check(self, count: int, width: int) -> None:
        if not self.cut or list(self.cut) != sorted(set(self.cut) & set(range(count))):
            raise ValueError("a split names a cluster that there is not")
        expect("directions", self.directions, (len(self.cut), width))
        expect("thresholds", self.thresholds, (len(self.cut),))


def edges(splits: Sequence[Split], count: int) -> np.ndarray:
    """Where the pieces of each of `count` clusters begin after some splits, and the end."""
    found = np.arange(count + 1)
    for split in splits:
        found = split.firsts(int(found[-1]))[found]
    return found


def assigned(
    splits: Sequence[Split], rows: np.ndarray, codes: np.ndarray, count: int
) -> np.ndarray:
    """The finest cluster of each row, given which of `count` classes it is in."""
    for split in splits:
        codes, count = split.applied(rows, codes, count), count + len(split.cut)
    return codes


class Hierarchy:
    """The splits of some rows, which are made as they are asked for."""

    def __init__(
        self,
        values: Columns,
        unit: np.ndarray,
        codes: np.ndarray,
        weights: np.ndarray,
        classes: int,
    ) -> None:
        self._rows, self._weights, self._width = scaled(values, unit), weights, values.width
        self._splits: list[Split] = []
        self._parts, self._count = [codes], classes

    def at(self, depth: int) -> tuple[tuple[Split, ...], np.ndarray]:
        """Up to `depth` splits, and the cluster of each row after them."""
        while len(self._splits) < depth:
            split = Split.learn(
                self._rows, self._parts[-1], self._weights, self._count, self._width
            )
            if not split.cut:
                break
            self._parts.append(split.applied(self._rows, self._parts[-1], self._count))
            self._splits.append(split)
            self._count += len(split.cut)
        return tuple(self._splits[:depth]), self._parts[: depth + 1][-1]
