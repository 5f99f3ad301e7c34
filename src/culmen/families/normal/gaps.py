"""Filling gaps with their conditional means under a multivariate normal."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from culmen.kernels import gaps, linalg
from culmen.kernels.lanes import WIDTH
from culmen.kernels.numbering import Numbering
from culmen.tables.labels import NO_WEIGHTS
from culmen.tables.schema import Record
from culmen.tables.values import Columns

_NO_DOUBT = np.empty((0, 0, 0))


def _padded(array: np.ndarray) -> np.ndarray:
    """A copy with zeros after each row, up to whole lanes. It is for this process alone."""
    out = np.zeros((*array.shape[:-1], -(-array.shape[-1] // WIDTH) * WIDTH))
    out[..., : array.shape[-1]] = array
    return out


def pattern_order(rows: np.ndarray, codes: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """An order that brings rows of one class and pattern together, and where each run begins."""
    width = rows.shape[1]
    bits = np.zeros((len(rows), -(-width // 64) * 8), np.uint8)
    bits[:, : -(-width // 8)] = np.packbits(np.isnan(rows), axis=1)
    keys = Numbering(bits, 1).codes().astype(np.int64)
    if codes is not None:
        keys += codes.astype(np.int64) << 32
    order = np.argsort(keys, kind="stable")
    return order, np.diff(keys[order], prepend=-1) != 0


def nested_groups(seen: np.ndarray, sizes: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Rows that are cheaper over their values than their gaps, as (rows, columns in order).

    Each row of a group has its values in the first `sizes[row]` of the group's columns.
    """
    width, some = seen.shape[1], np.flatnonzero(sizes)
    order = np.argsort(-seen.sum(axis=0), kind="stable")
    if (seen[:, order] == (np.arange(width) < sizes[:, None])).all():
        # The steps of an explanation are like this, and so is a survey that people abandon.
        if len(some) and ((width - np.unique(sizes[some])) ** 3.0).sum() > sizes.max() ** 3.0:
            yield some, order[: sizes.max()]
    elif len(sparse := some[sizes[some] * 4 <= width]):
        order, fresh = pattern_order(np.where(seen[sparse], 0.0, np.nan), None)
        for members in np.split(sparse[order], np.flatnonzero(fresh)[1:]):
            yield members, np.flatnonzero(seen[members[0]])


class GappyRows(NamedTuple):
    """Rows in `pattern_order`, padded for the kernel, so that each pattern is factorised once."""

    rows: np.ndarray
    fresh: np.ndarray
    order: np.ndarray

    @staticmethod
    def sorted(rows: np.ndarray, codes: np.ndarray | None = None) -> GappyRows:
        order, fresh = pattern_order(rows, codes)
        return GappyRows(_padded(rows[order]), fresh, order)

    def slice(self, start: int, stop: int) -> GappyRows:
        return GappyRows(self.rows[start:stop], self.fresh[start:stop], self.order[start:stop])


class Precision(Record, frozen=True):
    """Means and inverse covariances. They travel to workers, so each process pads its own."""

    mean: np.ndarray
    matrix: np.ndarray

    @staticmethod
    def of(mean: np.ndarray, whitener: np.ndarray) -> Precision:
        return Precision(mean, linalg.product(whitener.transpose(0, 2, 1), whitener))

    @cached_property
    def _in_lanes(self) -> tuple[np.ndarray, np.ndarray]:
        return _padded(self.mean), _padded(self.matrix)

    def complete(
        self,
        gappy: GappyRows,
        codes: np.ndarray,
        weights: np.ndarray = NO_WEIGHTS,
        doubt: np.ndarray = _NO_DOUBT,
    ) -> tuple[Columns, np.ndarray]:
        """Filled rows, and what each one's gaps add to the log determinant of the covariance.

        With `weights`, the conditional covariances of the gaps are added to `doubt`.
        """
        filled, log_dets = np.empty_like(gappy.rows), np.empty(len(gappy.rows))
        gaps.complete(
            gappy.rows, gappy.fresh, codes, weights, *self._in_lanes, filled, log_dets, doubt
        )
        return Columns.of_matrix(filled[:, : self.matrix.shape[1]]), log_dets
