"""Joint moments of rows with gaps, by expectation-maximisation.

Rows with gaps are held back until every batch is in, so that merging stays exact. When they pile
up, the rows of one class and pattern are replaced by a few that have the same moments.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from msgspec.structs import replace as replace_fields

from culmen.blocks import normal
from culmen.blocks.base import Context, Estimate, Placement, ratio
from culmen.blocks.gaps import GappyRows, Precision, pattern_order
from culmen.blocks.independent import ColumnMoments
from culmen.blocks.joint import JointMoments
from culmen.kernels import linalg
from culmen.kernels.threads import spans, spread
from culmen.tables.batch import Batch
from culmen.tables.labels import NO_WEIGHTS
from culmen.tables.values import Columns, as_columns

TOLERANCE = 1e-13
"""EM stops when no mean or covariance moves by more than this many deviations."""
_CYCLES = 200
_COMPRESS_FROM = 1 << 23

Held = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Rows, their class codes and their weights."""


@dataclass(frozen=True)
class OpenMoments:
    """The moments of complete rows, and rows with gaps. It holds rows, so it is never saved."""

    complete: JointMoments
    held: tuple[Held, ...] = ()
    columns: ColumnMoments | None = None
    """The moments of the observed cells of the held rows."""
    compressed_bytes: int = 0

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
        weights = batch.weights[gappy] if len(batch.weights) else np.ones(len(gappy))
        columns = ColumnMoments.of_rows(
            Columns.of_matrix(rows), batch.codes[gappy], weights, classes
        )
        return OpenMoments(complete, ((rows, batch.codes[gappy], weights),), columns)

    @property
    def held_bytes(self) -> int:
        return sum(rows.nbytes for rows, _, _ in self.held)

    @property
    def observed(self) -> np.ndarray:
        return self.complete.observed + (0.0 if self.columns is None else self.columns.observed)

    def merge(self, other: OpenMoments) -> OpenMoments:
        both = self.columns and other.columns and self.columns.merge(other.columns)
        merged = OpenMoments(
            self.complete.merge(other.complete),
            self.held + other.held,
            both or self.columns or other.columns,
            self.compressed_bytes + other.compressed_bytes,
        )
        if merged.held_bytes > max(_COMPRESS_FROM, 2 * merged.compressed_bytes):
            held = _compress(*merged._joined())
            return replace(merged, held=(held,), compressed_bytes=held[0].nbytes)
        return replace(merged, held=(merged._joined(),)) if len(merged.held) > 256 else merged

    def place(self, placement: Placement) -> OpenMoments:
        old, new = placement.classes, np.full(len(self.complete.weight), -1, np.int32)
        new[old[old >= 0]] = np.flatnonzero(old >= 0)
        held = tuple((rows, new[codes], weights) for rows, codes, weights in self.held)
        columns = self.columns and self.columns.place(placement)
        return replace(self, complete=self.complete.place(placement), held=held, columns=columns)

    def estimate(self, context: Context) -> Estimate:
        return self.settle().estimate(context)

    def _joined(self) -> Held:
        if len(self.held) == 1:
            return self.held[0]
        rows, codes, weights = (np.concatenate(parts) for parts in zip(*self.held, strict=True))
        return rows, codes, weights

    def settle(self, n_jobs: int | None = None, tolerance: float = TOLERANCE) -> JointMoments:
        """The expected moments of all rows, at the parameters where EM comes to rest."""
        if self.columns is None:
            return self.complete
        problem = _Problem(self, self.columns, n_jobs)
        return problem.finish(fixed_point(problem.step, problem.start, tolerance))

    def completed_by(self, guide: JointMoments) -> OpenMoments:
        """One E-step at the parameters of `guide`: a summary that holds no rows.

        This is for tables whose rows with gaps do not fit in memory, so that EM must pass over them.
        """
        if self.columns is None:
            return self
        problem = _Problem(self, self.columns, 1, guide)
        return OpenMoments(problem.finish(problem.step(guide), exact=False))


class _Problem:
    """EM's step for one set of held rows."""

    def __init__(
        self,
        data: OpenMoments,
        columns: ColumnMoments,
        n_jobs: int | None,
        guide: JointMoments | None = None,
    ) -> None:
        self.complete, self.n_jobs = data.complete, n_jobs
        self.observed = data.observed
        rows, codes, weights = data._joined()
        self.gappy = GappyRows.sorted(rows, codes)
        self.codes, self.weights = codes[self.gappy.order], weights[self.gappy.order]
        self.unweighted = bool((weights == 1).all())
        self.start = self._uncorrelated(columns) if guide is None else guide
        self.spread = self.start.spread
        # With few rows the likelihood has no maximum, so one pretend row of uncorrelated values joins.
        width, seen = rows.shape[1], self.start.observed
        whole = self.complete.weight if guide is None else np.zeros(len(seen))
        if self.complete.pooled:
            whole, seen = whole.sum(keepdims=True) - len(whole) + 1, seen.sum(axis=0, keepdims=True)
        fewest = np.where(self.spread, seen, np.inf).min(axis=1)
        self.pretend = ((whole <= width) & (fewest < 10 * width)).astype(float)
        self.variance = np.where(self.spread, _variances(self.start), 1.0)

    def _uncorrelated(self, columns: ColumnMoments) -> JointMoments:
        """The starting point: each column's observed mean and variance."""
        complete = self.complete
        pair = complete.weight[:, None], columns.observed
        mean, step = normal.merged_mean(pair, (complete.mean, columns.mean))
        squares, seen = columns.squares + step * step, pair[0] + pair[1]
        weight = complete.weight + np.bincount(self.codes, self.weights, len(mean))
        total = weight[:, None]
        if complete.pooled:
            squares, seen, total = (a.sum(axis=0, keepdims=True) for a in (squares, seen, total))
        squares = ratio(squares + complete.scatter.diagonal(0, 1, 2), seen) * total
        scatter = squares[:, :, None] * np.eye(mean.shape[1])
        mean = normal.stand_in_means(self.observed, mean)
        return JointMoments(complete.pooled, weight, mean, scatter, self.observed, complete.bounds)

    def step(self, current: JointMoments) -> JointMoments:
        """The expected moments, given the parameters that `current` implies."""
        weight = _totals(current) + self.pretend
        covariance = ratio(current.scatter, weight[:, None, None])
        covariance *= self.spread[:, :, None] & self.spread[:, None]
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
        precision = Precision.of(current.mean, linalg.invert_lower(factor))

        def expect(span: tuple[int, int]) -> JointMoments:
            codes, weights = self.codes[slice(*span)], self.weights[slice(*span)]
            doubt = np.zeros_like(covariance)
            filled, _ = precision.complete(self.gappy.slice(*span), codes, weights, doubt)
            weights = NO_WEIGHTS if self.unweighted else weights
            part, _ = JointMoments.of_rows(
                filled, codes, weights, len(current.mean), current.pooled
            )
            doubt *= self.spread[:, :, None] & self.spread[:, None]
            part.scatter[...] += (doubt + doubt.transpose(0, 2, 1)) / 2
            return part

        size = max((1 << 18) // len(eye), 8 * covariance.size // len(eye))
        result = self.complete
        for part in spread(expect, spans(len(self.codes), size), self.n_jobs):
            result = result.merge(part)
        return result

    def finish(self, result: JointMoments, exact: bool = True) -> JointMoments:
        """Restore what filled-in values must not change: what was observed, and its range."""
        scatter = result.scatter * (self.spread[:, :, None] & self.spread[:, None])
        scatter = scatter if exact else result.scatter
        return replace_fields(
            result, scatter=scatter, observed=self.observed, bounds=self.complete.bounds
        )


def _totals(moments: JointMoments) -> np.ndarray:
    return moments.weight.sum(keepdims=True) if moments.pooled else moments.weight


def _variances(moments: JointMoments) -> np.ndarray:
    return ratio(moments.scatter.diagonal(0, 1, 2), _totals(moments)[:, None])


def fixed_point(
    step: Callable[[JointMoments], JointMoments], start: JointMoments, tolerance: float = TOLERANCE
) -> JointMoments:
    """Iterate EM's `step` to rest, with Varadhan and Roland's squared extrapolation."""
    unit = ratio(np.ones(1), np.sqrt(_variances(start) * start.spread))
    square = ratio(unit[:, :, None] * unit[:, None], _totals(start)[:, None, None])
    # A mean cannot settle more finely than its own rounding.
    tolerance = max(tolerance, 4e-16 * float((abs(start.mean) * unit).max()))

    def change(new: JointMoments, old: JointMoments) -> np.ndarray:
        moved = (new.mean - old.mean) * unit, (new.scatter - old.scatter) * square
        return np.concatenate([part.ravel() for part in moved])

    current, longest, least, stalls = step(start), 4.0, np.inf, 0
    for _ in range(_CYCLES):
        once = step(current)
        first = change(once, current)
        size = abs(first).max()
        # Rounding sets a floor when columns are nearly dependent.
        least, stalls = (size, 0) if size < 0.9 * least else (least, stalls + 1)
        if size <= tolerance or (stalls > 4 and size < 1e-7):
            return once
        twice = step(once)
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
            leap = replace_fields(twice, mean=mean, scatter=scatter)
            current = step(leap)
            if abs(change(current, leap)).max() > 10 * size:
                raise np.linalg.LinAlgError
        except np.linalg.LinAlgError:
            current, longest = twice, max(2.0, reach / 4)
    return step(current)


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
