"""The default model's moments, of classes or of clusters, and the form in which they are saved."""

from __future__ import annotations

from itertools import pairwise
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from msgspec.structs import replace

from culmen.families.base import expect, placed, ratio
from culmen.families.normal import common
from culmen.families.normal.independent import ColumnMoments
from culmen.families.normal.joint import JointMoments, check_size
from culmen.kernels import clusters, linalg
from culmen.kernels.threads import serial_blas
from culmen.tables.schema import Record
from culmen.tables.values import Columns

Layout: TypeAlias = Literal["apart", "pooled", "low rank"]
"""A scatter matrix for each part; only their sum; or only the leading directions of that sum."""

SCALE = 100_000
"""Correlations are saved as whole numbers over this."""
_ROOT_CELLS = 1_000_000

_SPARE_ROWS = 8
"""Degrees of freedom beyond the coarse columns that a scatter matrix needs, to stand alone."""
_LONE = 1.05
"""If a part's mean is within so many (range / rows) of an end, one row holds all of its spread."""


def most_rank(width: int) -> int:
    """The directions that the layout "low rank" keeps."""
    return max(min(width, _ROOT_CELLS // width), 16)


def _leading(rows: np.ndarray, scale: np.ndarray, rank: int) -> np.ndarray:
    """At most `rank` rows with nearly the same products, strongest first in units of `scale`."""
    if not len(rows):
        return rows
    standard = ratio(rows, scale)
    with serial_blas():
        values, vectors = np.linalg.eigh(standard @ standard.T)
        kept = np.flatnonzero(values > 1e-9)[::-1][:rank]
        return np.asarray(vectors[:, kept].T @ rows)


def _short(numbers: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Rounded to about a millionth of `size`, so that they take half the room in a file."""
    places = 6 - np.floor(np.log10(np.maximum(size, 1e-300)) + 1e-4)
    power = 10.0 ** np.clip(places, 0, 15)
    rounded = np.rint(numbers * power * (1 + 1e-12)) / power
    return np.where((places <= 15) & (abs(numbers) * power < 1e10), rounded, numbers)


def _groups(df: np.ndarray, edges: np.ndarray, needed: float) -> np.ndarray:
    """A number for each part. Neighbours in a class share one until they have the `needed` degrees
    of freedom between them, and so do the classes that are too small for that."""
    groups, totals = np.empty(len(df), np.intp), np.add.reduceat(df, edges[:-1])
    small = totals < needed
    if small.any():
        by_size = np.argsort(totals, kind="stable")
        small[by_size[: np.searchsorted(np.cumsum(totals[by_size]), needed) + 1]] = True
    for (first, last), left, pooled in zip(pairwise(edges.tolist()), totals, small, strict=True):
        groups[first:last], start, held = len(df), first, 0.0
        for part, own in enumerate([] if pooled else df[first:last].tolist(), first):
            groups[part], held, left = start, held + own, left - own
            if held >= needed and left >= needed:
                start, held = part + 1, 0.0
    return np.unique(groups, return_inverse=True)[1]


def _summed(table: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """For each part, the sum over its group."""
    order = np.argsort(groups, kind="stable")
    starts = np.searchsorted(groups[order], np.arange(groups.max() + 1))
    return np.asarray(np.add.reduceat(table[order], starts)[groups])


class Scatter(NamedTuple):
    """By part: the weight, the means and the centred squares of rows that have no gaps."""

    layout: Layout
    weight: np.ndarray
    mean: np.ndarray
    squares: np.ndarray
    cross: np.ndarray
    """Scatter matrices; or, for "low rank", R such that R.T @ R is nearly their sum."""
    lost: np.ndarray | None = None
    """The scatter, or only its diagonal, that filling gaps took away from all parts together."""
    ends: np.ndarray | None = None
    """By (part, 2, column), the lowest cell and the highest negated. `packed` needs them."""

    @staticmethod
    def of(
        values: Columns, parts: np.ndarray, weights: np.ndarray, count: int, layout: Layout
    ) -> Scatter:
        """Of `count` parts, given each row's part."""
        if layout == "apart":
            joint = JointMoments.of_rows(values, parts, weights, count, False)[0]
            squares = joint.scatter.diagonal(0, 1, 2)
            return Scatter(layout, joint.weight, joint.mean, squares, joint.scatter)
        moments = ColumnMoments.of_rows(values, parts, weights, count)
        rows = np.flatnonzero((parts >= 0) & (weights > 0) if len(weights) else parts >= 0)
        centred = values.dense(rows) - moments.mean[parts[rows]]
        if len(weights):
            centred *= np.sqrt(weights[rows, None])
        if layout == "pooled":
            cross = linalg.product(centred.T, centred)[None]
        else:
            cross = _leading(centred, np.sqrt(moments.squares.sum(axis=0)), most_rank(values.width))
        return Scatter(layout, moments.observed[:, 0], moments.mean, moments.squares, cross)

    def with_ends(self, values: Columns, parts: np.ndarray, weights: np.ndarray) -> Scatter:
        ends = np.full((len(self.mean), 2, values.width), np.inf)
        clusters.extend_ends(values.dense(), parts, weights, ends)
        return self._replace(ends=ends)

    def merge(self, other: Scatter) -> Scatter:
        def paired(first: np.ndarray, second: np.ndarray) -> np.ndarray:
            return np.stack([first, second], axis=1).reshape(-1, *first.shape[1:])

        assert self.ends is not None and other.ends is not None
        join = paired if self.layout == "apart" else lambda a, b: np.concatenate([a, b])
        lost = [part.lost for part in (self, other) if part.lost is not None]
        both = Scatter(
            self.layout,
            paired(self.weight, other.weight),
            paired(self.mean, other.mean),
            paired(self.squares, other.squares),
            join(self.cross, other.cross),
            np.sum(lost, axis=0) if lost else None,
        )
        edges = np.arange(0, len(both.weight) + 1, 2)
        return both.joined(edges)._replace(ends=np.minimum(self.ends, other.ends))

    def joined(self, edges: np.ndarray) -> Scatter:
        """With the parts between each two `edges` taken as one."""
        if len(edges) > len(self.weight):
            return self
        starts, weight = edges[:-1], np.add.reduceat(self.weight, edges[:-1])
        share = ratio(self.weight, np.repeat(weight, np.diff(edges)))[:, None]
        mean = np.add.reduceat(share * self.mean, starts)
        step = (self.mean - np.repeat(mean, np.diff(edges), axis=0)) * np.sqrt(self.weight)[:, None]
        squares = np.add.reduceat(self.squares + step * step, starts)
        if self.layout == "apart":
            cross = np.add.reduceat(self.cross + step[:, :, None] * step[:, None], starts)
        elif self.layout == "pooled":
            cross = (self.cross.sum(axis=0) + linalg.product(step.T, step))[None]
        else:
            rows, scale = (
                np.vstack([self.cross, step[step.any(axis=1)]]),
                np.sqrt(squares.sum(axis=0)),
            )
            cross = _leading(rows, scale, most_rank(len(scale)))
        return Scatter(self.layout, weight, mean, squares, cross, self.lost)

    def first_columns(self, width: int) -> Scatter:
        cross = self.cross[:, :width] if self.cross.ndim == 2 else self.cross[:, :width, :width]
        return Scatter(
            self.layout, self.weight, self.mean[:, :width], self.squares[:, :width], cross
        )

    def restored(self) -> Scatter:
        """With what filling gaps took away shared out among the parts."""
        if self.lost is None:
            return self
        share, cross = (self.weight / self.weight.sum())[:, None], self.cross
        diagonal = self.lost if self.lost.ndim == 1 else self.lost.diagonal()
        if self.layout != "low rank":
            matrix = np.diag(self.lost) if self.lost.ndim == 1 else self.lost
            cross = cross + (share[:, None] * matrix if self.layout == "apart" else matrix)
        return self._replace(squares=self.squares + share * diagonal, cross=cross, lost=None)

    def root(self, rank: int) -> np.ndarray:
        """The leading directions of the summed scatter, as the layout "low rank" holds them."""
        if self.layout == "low rank":
            return self.cross[:rank]
        from scipy.linalg import eigh

        scale = np.sqrt(self.squares.sum(axis=0))
        matrix = ratio(self.cross.sum(axis=0), np.outer(scale, scale))
        with serial_blas():
            values, vectors = eigh(
                matrix, subset_by_index=(max(len(scale) - rank, 0), len(scale) - 1)
            )
        return np.asarray((vectors * np.sqrt(np.maximum(values, 0.0))).T[::-1] * scale)

    def _grouping(self, edges: np.ndarray, coarse: int) -> np.ndarray:
        if self.layout != "apart":
            return np.zeros(len(self.weight), np.intp)
        needed = coarse + _SPARE_ROWS - 1e-6
        return _groups(np.maximum(self.weight - 1, 0.0), edges, needed)

    def blurred(self, edges: np.ndarray, coarse: int) -> Scatter:
        """Without the products of so few rows that a search could find those from them.

        Products give rows up to a rotation, and `coarse` columns, of few values, can settle that.
        So small parts share one scatter, each at its own size, which leaves the sum as it was. If
        all the rows are too few, half their directions go. `edges` bound the classes.
        """
        if self.layout == "low rank":
            df = self.weight.sum() - len(self.weight)
            return self._replace(cross=self.cross[: max(int(df), 0) // 2]) if df < coarse else self
        if self.layout == "pooled" or (groups := self._grouping(edges, coarse)).max() + 1 == len(
            groups
        ):
            return self
        size = ratio(self.squares, _summed(self.squares, groups)).sum(axis=1)
        cross = ratio(size, _summed(size, groups))[:, None, None] * _summed(self.cross, groups)
        return self._replace(squares=cross.diagonal(0, 1, 2), cross=cross)

    def _shared_spread(self, groups: np.ndarray) -> np.ndarray:
        """By part, the columns whose spread in its group is owed to more than one row.

        Any other column's covariances are that row's distances from the means, times a number.
        """
        assert self.ends is not None
        empty = (self.weight == 0)[:, None]
        low, high = np.where(empty, 0.0, self.ends[:, 0]), np.where(empty, 0.0, -self.ends[:, 1])
        nearer = np.minimum(self.mean - low, high - self.mean) * self.weight[:, None]
        varies = high - low > 1e-9 * abs(high)
        return np.asarray(_summed(varies * (1 + (nearer > _LONE * (high - low))), groups) > 1)

    def packed(self, edges: np.ndarray, coarse: int) -> Packed:
        """The arguments are those of `blurred`."""
        layout, weight, mean, squares, cross, *_ = self.restored().blurred(edges, coarse)
        shared = self._shared_spread(self._grouping(edges, coarse))[
            : len(weight) if layout == "apart" else 1
        ]
        scale = np.sqrt(squares if layout == "apart" else squares.sum(axis=0, keepdims=True))
        inverse = ratio(shared * 1.0, scale)
        if layout == "low rank":
            standard = cross * inverse
        else:
            i, j = np.tril_indices(mean.shape[1], -1)
            standard = cross[:, i, j] * inverse[:, i] * inverse[:, j]
        # The excess settles ties the same in any unit.
        whole = np.clip(np.rint(standard * (SCALE + 1e-4)), -SCALE, SCALE) + 0.0
        spread = np.sqrt(squares.sum(axis=0) / max(weight.sum(), 1.0))
        mean, squares = _short(mean, spread), _short(squares, squares)
        return Packed(layout, weight, mean, squares, whole.ravel())


class Packed(Record, frozen=True):
    """A `Scatter` as it stands in a file."""

    layout: Layout
    weight: np.ndarray
    mean: np.ndarray
    squares: np.ndarray
    correlations: np.ndarray
    """Times `SCALE`: each matrix below its diagonal, or R over its columns' spreads, row by row."""

    def unpacked(self) -> Scatter:
        layout, width, standard = self.layout, self.mean.shape[1], self.correlations / SCALE
        scale = np.sqrt(self.squares if layout == "apart" else self.squares.sum(axis=0)[None])
        if layout == "low rank":
            cross = standard.reshape(-1, width) * scale
        else:
            cross, below = np.zeros((len(scale), width, width)), np.tri(width, k=-1, dtype=bool)
            cross[:, below] = standard.reshape(len(scale), -1)
            cross = cross + cross.transpose(0, 2, 1) + np.eye(width)
            cross *= scale[:, :, None] * scale[:, None]
        # The true ends are real cells, and were not kept. These pass for those of many rows.
        spread = np.sqrt(ratio(self.squares, self.weight[:, None]))
        ends = np.stack([self.mean - spread, -self.mean - spread], axis=1)
        ends[self.weight == 0] = np.inf
        return Scatter(layout, self.weight, self.mean, self.squares, cross, None, ends)

    def among(self, edges: np.ndarray) -> Packed:
        """With each part in the first place between two `edges`, and the other places empty."""
        old = np.full(edges[-1], -1)
        old[edges[:-1]] = np.arange(len(self.weight))
        weight, mean, squares = (
            placed(part, old) for part in (self.weight, self.mean, self.squares)
        )
        correlations = placed(self.correlations.reshape(len(self.weight), -1), old).ravel()
        return replace(self, weight=weight, mean=mean, squares=squares, correlations=correlations)

    def check(self, parts: int, width: int) -> None:
        expect("weight", self.weight, (parts,), 0.0)
        expect("mean", self.mean, (parts, width))
        expect("squares", self.squares, (parts, width), 0.0)
        common.check_moments(self.weight, self.mean, self.squares)
        size = min(self.correlations.size // width, most_rank(width)) * width
        if self.layout != "low rank":
            check_size(matrices := parts if self.layout == "apart" else 1, width)
            size = matrices * width * (width - 1) // 2
        expect("correlations", SCALE - abs(self.correlations), (size,), 0.0)
