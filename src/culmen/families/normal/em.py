"""Joint moments of rows with gaps, by expectation-maximisation.

Rows with gaps are held back until every batch is in, so that merging stays exact. When they pile
up, the rows of one class and pattern are replaced by a few that have the same moments. When even
those are too many they are let go, and EM asks for the rows again at each step: see `Rounds`.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Mapping
from functools import reduce
from typing import ClassVar, NamedTuple, TypeAlias, TypeVar

import numpy as np
from msgspec.structs import replace

from culmen.errors import DataError
from culmen.families.base import placed, ratio
from culmen.families.normal import common
from culmen.families.normal.gaps import GappyRows, Precision, pattern_order
from culmen.families.normal.independent import ColumnMoments
from culmen.families.normal.joint import JointMoments, Recoding
from culmen.families.summary import BlockSummary, Context, Estimate, Placement
from culmen.kernels import linalg
from culmen.kernels.threads import serial_blas, spans, spread
from culmen.tables.batch import Batch
from culmen.tables.labels import NO_WEIGHTS
from culmen.tables.values import Columns, as_columns

TOLERANCE = 1e-13
"""EM stops when no mean or covariance moves by more than this many deviations."""
_STALE = 1e-3
"""The error from stored gaps up to which probabilities on real tables moved by under 0.02."""
_CYCLES = 200
_COMPRESS_FROM = 1 << 23

K = TypeVar("K")
Held = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Rows, their class codes and their weights."""


class Guide(NamedTuple):
    """The parameters by which one E-step fills gaps."""

    precision: Precision
    varies: np.ndarray
    """Which entries of each scatter matrix are between columns that vary."""


Rounds: TypeAlias = Generator[Guide, JointMoments, JointMoments]
"""EM without its rows: it yields guides, and is sent the expected moments of the gappy rows."""


class Seen(NamedTuple):
    """What rows with gaps say without EM: the weight of each class, and each column's moments."""

    weight: np.ndarray
    columns: ColumnMoments

    def merge(self, other: Seen) -> Seen:
        return Seen(self.weight + other.weight, self.columns.merge(other.columns))

    def place(self, placement: Placement) -> Seen:
        return Seen(placed(self.weight, placement.classes), self.columns.place(placement))

    def recoded(self, recoding: Recoding) -> Seen:
        old, first = self.columns, recoding.numeric
        observed, squares = old.observed[:, recoding.like], old.squares[:, recoding.like]
        mean = recoding.rows(old.mean) * (observed > 0)
        squares[:, first:] = np.maximum(observed * mean * (1 - mean), 0.0)[:, first:]
        return Seen(
            self.weight, ColumnMoments(observed, mean, squares, recoding.bounds(old.bounds))
        )


class OpenMoments(BlockSummary, frozen=True):
    """The moments of complete rows, and rows with gaps. It holds rows, so it is never saved."""

    complete: JointMoments
    held: tuple[Held, ...] = ()
    seen: Seen | None = None
    """`None` if no row had a gap."""
    compressed_bytes: int = 0

    is_open: ClassVar[bool] = True

    @staticmethod
    def of(batch: Batch, pooled: bool) -> OpenMoments:
        values, classes = as_columns(batch.values), len(batch.classes)
        complete, gappy = JointMoments.of_rows(values, batch.codes, batch.weights, classes, pooled)
        if not len(gappy):
            return OpenMoments(complete)
        rows = values.dense(gappy)
        some = ~np.isnan(rows).all(axis=1)
        if not some.any():
            return OpenMoments(complete)
        rows, gappy = rows[some], gappy[some]
        codes = batch.codes[gappy]
        weights = batch.weights[gappy] if len(batch.weights) else np.ones(len(gappy))
        columns = ColumnMoments.of_rows(Columns.of_matrix(rows), codes, weights, classes)
        seen = Seen(np.bincount(codes, weights, classes), columns)
        return OpenMoments(complete, ((rows, codes, weights),), seen)

    @property
    def held_bytes(self) -> int:
        return sum(array.nbytes for held in self.held for array in held)

    @property
    def lacks_rows(self) -> bool:
        """Whether rows with gaps were let go, so that only `rounds` can settle it."""
        return self.seen is not None and not self.held

    @property
    def observed(self) -> np.ndarray:
        gappy = 0.0 if self.seen is None else self.seen.columns.observed
        return np.asarray(self.complete.observed + gappy)

    def misled(self) -> np.ndarray:
        """The columns whose gaps, filled before a model was stored, would now matter.

        Those cells count as measured, though more rows would have filled them otherwise. A row's
        log odds then err by about p sqrt(f / n) / n, for f such cells in n rows of p columns.
        """
        stored, observed = self.complete, self.observed
        filled = np.where(observed > 0, stored.weight[:, None] - stored.observed, 0.0)
        filled[filled < 1e-9 * stored.weight[:, None]] = 0.0
        rows = stored.weight + (0.0 if self.seen is None else self.seen.weight)
        # However many rows there are, a mean must not rest mostly on cells that were made up.
        invented = ratio(filled, rows[:, None]) ** 2 * observed > 4 * stored.observed + 0.25
        if invented.any():
            return np.asarray(invented.any(axis=0))
        cells = filled.sum(axis=1)
        if stored.pooled:
            rows, cells = rows.sum(keepdims=True), cells.sum(keepdims=True)
        error = observed.shape[1] * ratio(np.sqrt(ratio(cells, rows)), rows)
        return np.asarray(((error > _STALE)[:, None] & (filled > 0)).any(axis=0))

    def without_rows(self) -> OpenMoments:
        """The same summary at a fixed size. All that it merges with will lack rows too."""
        return OpenMoments(self.complete, (), self.seen)

    def merge(self, other: OpenMoments) -> OpenMoments:
        both = self.seen and other.seen and self.seen.merge(other.seen)
        merged = OpenMoments(
            self.complete.merge(other.complete),
            self.held + other.held,
            both or self.seen or other.seen,
            self.compressed_bytes + other.compressed_bytes,
        )
        if self.lacks_rows or other.lacks_rows:
            return merged.without_rows()
        if merged.held_bytes > max(_COMPRESS_FROM, 2 * merged.compressed_bytes):
            return merged.compressed()
        return replace(merged, held=(merged._joined(),)) if len(merged.held) > 256 else merged

    def compressed(self) -> OpenMoments:
        """The same summary in as few rows as will do."""
        if not self.held or (len(self.held) == 1 and self.held_bytes == self.compressed_bytes):
            return self
        with serial_blas():  # Once here costs far less than once for each pattern.
            packed = replace(self, held=(_compress(*self._joined()),))
        return replace(packed, compressed_bytes=packed.held_bytes)

    def place(self, placement: Placement) -> OpenMoments:
        old, new = placement.classes, np.full(len(self.complete.weight), -1, np.int32)
        new[old[old >= 0]] = np.flatnonzero(old >= 0)
        held = tuple((rows, new[codes], weights) for rows, codes, weights in self.held)
        seen = self.seen and self.seen.place(placement)
        return replace(self, complete=self.complete.place(placement), held=held, seen=seen)

    def recoded(self, recoding: Recoding) -> OpenMoments:
        complete, seen = self.complete.recoded(recoding), self.seen and self.seen.recoded(recoding)
        if not self.held:
            return OpenMoments(complete, (), seen)
        rows, codes, weights = self._joined()
        rows = recoding.rows(rows)
        # A row may have had nothing but a category that is now dropped.
        if not (some := ~np.isnan(rows).all(axis=1)).any():
            return OpenMoments(complete)
        return OpenMoments(complete, ((rows[some], codes[some], weights[some]),), seen)

    def estimate(self, context: Context) -> Estimate:
        return self.settle().estimate(context)

    def _joined(self) -> Held:
        if len(self.held) == 1:
            return self.held[0]
        rows, codes, weights = (np.concatenate(parts) for parts in zip(*self.held, strict=True))
        return rows, codes, weights

    def settle(self, n_jobs: int | None = None, tolerance: float = TOLERANCE) -> JointMoments:
        """The expected moments of all rows, at the parameters where EM comes to rest."""
        if self.seen is None:
            return self.complete
        expect = self.expectation(n_jobs)
        return run_rounds({0: self.rounds(tolerance)}, lambda guides: {0: expect(guides[0])})[0]

    def rounds(self, tolerance: float = TOLERANCE) -> Rounds:
        """As `settle`, for a caller that takes each E-step itself, wherever the rows are."""
        if self.seen is None:
            return self.complete
        problem = _Problem(self, self.seen)
        try:
            result = yield from _fixed_point(problem.step, problem.start, tolerance)
        except np.linalg.LinAlgError:
            raise DataError(
                "The gaps cannot be filled, since no covariance fits the values. Check them for "
                "typos, or use the naive model."
            ) from None
        # Filled-in values must not change what was observed, nor its range.
        scatter, bounds = result.scatter * problem.varies, self.complete.bounds
        return replace(result, scatter=scatter, observed=self.observed, bounds=bounds)

    def expectation(self, n_jobs: int | None = None) -> Callable[[Guide], JointMoments]:
        """The E-step: from a guide to the expected moments of the held rows, which must be some."""
        rows, codes, weights = self._joined()
        gappy = GappyRows.sorted(rows, codes)
        codes, weights = codes[gappy.order], weights[gappy.order]
        unweighted = bool((weights == 1).all())
        (classes, width), pooled = self.complete.mean.shape, self.complete.pooled
        edges = spans(len(codes), max(1 << 18, 8 * self.complete.scatter.size) // width)

        def expect(guide: Guide, span: tuple[int, int]) -> JointMoments:
            members, weight = codes[slice(*span)], weights[slice(*span)]
            doubt = np.zeros(guide.varies.shape)
            filled, _ = guide.precision.complete(gappy.slice(*span), members, weight, doubt)
            weight = NO_WEIGHTS if unweighted else weight
            part, _ = JointMoments.of_rows(filled, members, weight, classes, pooled)
            doubt *= guide.varies
            part.scatter[...] += (doubt + doubt.transpose(0, 2, 1)) / 2
            return part

        return lambda guide: reduce(
            JointMoments.merge, spread(lambda span: expect(guide, span), edges, n_jobs)
        )


def run_rounds(
    rounds: Mapping[K, Rounds], expect: Callable[[dict[K, Guide]], Mapping[K, JointMoments]]
) -> dict[K, JointMoments]:
    """Bring several EMs to rest in step, so that one pass over the rows serves them all."""
    settled: dict[K, JointMoments] = {}
    answers: Mapping[K, JointMoments | None] = dict.fromkeys(rounds)
    while True:
        guides = {}
        for key, answer in answers.items():
            try:
                guides[key] = next(rounds[key]) if answer is None else rounds[key].send(answer)
            except StopIteration as stop:
                settled[key] = stop.value
        if not guides:
            return settled
        answers = expect(guides)


class _Problem:
    """EM's starting point and its M-step."""

    def __init__(self, data: OpenMoments, gappy: Seen) -> None:
        self.complete = data.complete
        self.start = self._uncorrelated(gappy, data.observed)
        self.spread = self.start.spread
        self.varies = self.spread[:, :, None] & self.spread[:, None]
        # With few rows the likelihood has no maximum, so an uncorrelated pretend row joins.
        whole, seen = self.complete.weight, self.start.observed
        width = seen.shape[1]
        if self.complete.pooled:
            means = np.count_nonzero(self.start.weight)
            whole, seen = whole.sum(keepdims=True) - means + 1, seen.sum(axis=0, keepdims=True)
        fewest = np.where(self.spread, seen, np.inf).min(axis=1)
        self.pretend = ((whole <= width) & (fewest < 10 * width)).astype(float)
        self.variance = np.where(self.spread, _variances(self.start), 1.0)

    def _uncorrelated(self, gappy: Seen, observed: np.ndarray) -> JointMoments:
        """The starting point: each column's observed mean and variance."""
        complete, columns = self.complete, gappy.columns
        pair = complete.weight[:, None], columns.observed
        mean, step = common.merged_mean(pair, (complete.mean, columns.mean))
        squares, seen = columns.squares + step * step, pair[0] + pair[1]
        weight = complete.weight + gappy.weight
        total = weight[:, None]
        if complete.pooled:
            squares, seen, total = (a.sum(axis=0, keepdims=True) for a in (squares, seen, total))
        squares = ratio(squares + complete.scatter.diagonal(0, 1, 2), seen) * total
        scatter = squares[:, :, None] * np.eye(mean.shape[1])
        mean = common.stand_in_means(observed, mean)
        return JointMoments(complete.pooled, weight, mean, scatter, observed, complete.bounds)

    def step(self, current: JointMoments) -> Rounds:
        """The expected moments, given the parameters that `current` implies."""
        weight = _totals(current) + self.pretend
        covariance = ratio(current.scatter, weight[:, None, None]) * self.varies
        eye = np.eye(covariance.shape[1])
        extra = np.where(self.spread, ratio(self.pretend, weight)[:, None], 1.0) * self.variance
        covariance += extra[:, :, None] * eye
        factor, shares = linalg.cholesky(covariance)
        if (weak := (shares < 1e-11).any(axis=1)).any():
            # Exactly dependent columns need a floor, set below what `estimate` calls dependent.
            covariance[weak] += 3e-12 * covariance[weak] * eye
            factor, shares = linalg.cholesky(covariance)
            if not shares.all():
                raise np.linalg.LinAlgError
        expected = yield Guide(Precision.of(current.mean, linalg.invert_lower(factor)), self.varies)
        return self.complete.merge(expected)


def _totals(moments: JointMoments) -> np.ndarray:
    return moments.weight.sum(keepdims=True) if moments.pooled else moments.weight


def _variances(moments: JointMoments) -> np.ndarray:
    return ratio(moments.scatter.diagonal(0, 1, 2), _totals(moments)[:, None])


def _fixed_point(
    step: Callable[[JointMoments], Rounds], start: JointMoments, tolerance: float
) -> Rounds:
    """Iterate EM's `step` to rest, with Varadhan and Roland's squared extrapolation."""
    unit = ratio(np.ones(1), np.sqrt(_variances(start) * start.spread))
    square = ratio(unit[:, :, None] * unit[:, None], _totals(start)[:, None, None])
    # A mean cannot settle more finely than its own rounding.
    tolerance = max(tolerance, 4e-16 * float((abs(start.mean) * unit).max()))

    def change(new: JointMoments, old: JointMoments) -> np.ndarray:
        moved = (new.mean - old.mean) * unit, (new.scatter - old.scatter) * square
        return np.concatenate([part.ravel() for part in moved])

    current = yield from step(start)
    longest, least, stalls = 4.0, np.inf, 0
    for _ in range(_CYCLES):
        once = yield from step(current)
        first = change(once, current)
        size = float(abs(first).max())
        # Rounding sets a floor when columns are nearly dependent.
        least, stalls = (size, 0) if size < 0.9 * least else (least, stalls + 1)
        if size <= tolerance or (stalls > 4 and size < 1e-7):
            return once
        twice = yield from step(once)
        bend = change(twice, once) - first
        reach = min(
            longest, max(1.0, float(np.sqrt((first**2).sum() / ((bend**2).sum() + 1e-300))))
        )
        longest *= 2 if reach == longest else 1
        mean, scatter = (
            a + 2 * reach * (b - a) + reach**2 * ((c - b) - (b - a))
            for a, b, c in zip(*((m.mean, m.scatter) for m in (current, once, twice)), strict=True)
        )
        try:
            leap = replace(twice, mean=mean, scatter=scatter)
            current = yield from step(leap)
            if abs(change(current, leap)).max() > 10 * size:
                raise np.linalg.LinAlgError
        except np.linalg.LinAlgError:
            current, longest = twice, max(2.0, reach / 4)
    return (yield from step(current))


def _compress(rows: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> Held:
    """Replace each large group of one class and pattern by 2q rows with the same moments."""
    order, fresh = pattern_order(rows, codes)
    edges = np.append(np.flatnonzero(fresh), len(rows))
    large = np.diff(edges) > 4 * rows.shape[1]
    kept = order[~np.repeat(large, np.diff(edges))]
    parts = [(rows[kept], codes[kept], weights[kept])]
    for group in np.flatnonzero(large):
        members = order[edges[group] : edges[group + 1]]
        seen = np.flatnonzero(~np.isnan(rows[members[0]]))
        values, share = rows[members][:, seen], weights[members] / weights[members].sum()
        shifted = values - values[0]
        offset = (shifted * share[:, None]).sum(axis=0)
        root = linalg.triangle((shifted - offset) * np.sqrt(share * len(seen))[:, None])
        points = np.full((2 * len(seen), rows.shape[1]), np.nan)
        points[:, seen] = values[0] + (offset + np.concatenate([root, -root]))
        each = np.full(len(points), weights[members].sum() / len(points))
        parts.append((points, np.full(len(points), codes[members[0]]), each))
    rows, codes, weights = (np.concatenate(part) for part in zip(*parts, strict=True))
    return rows, codes, weights
