"""The multivariate normal, or Student-t, density."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from msgspec.structs import replace

from culmen.expr import graph as g
from culmen.expr.cells import held_columns
from culmen.expr.graph import Cells, Value
from culmen.expr.matrices import affine, if_complete, is_diagonal, mahalanobis
from culmen.expr.tails import upper_f, upper_gamma
from culmen.families.base import expect, new_scores
from culmen.families.density import Cases, Density, Linear, Moments
from culmen.families.normal import common, posterior
from culmen.families.normal.common import SamplingError, Tails
from culmen.families.normal.gaps import GappyRows, Precision, nested_groups
from culmen.kernels import linalg
from culmen.kernels import normal as kernels
from culmen.kernels.lanes import WIDTH
from culmen.tables.values import Columns, Values, as_columns

_NO_TARGETS = np.empty((0, 0))
_PAIRWISE_WORK = 2e9
"""Multiplications past which classes are compared under their average covariance."""
_WIDE = 64
"""Columns from which a row of mostly gaps costs more than a call from Python."""


def _present(columns: Columns) -> np.ndarray | None:
    """The columns that are not absent, if that is some but not all."""
    present = np.flatnonzero(~columns.absent)
    return present if 0 < len(present) < columns.width else None


class Correlated(Density, frozen=True, tag="correlated"):
    """A mean for each class, and a covariance for each or one for all."""

    mean: np.ndarray
    covariance: np.ndarray
    tails: Tails | None = None
    doubt: SamplingError | None = None
    outliers: Tails | None = None
    """If given, typicality goes by these tails alone."""

    @property
    def shared(self) -> bool:
        return len(self.covariance) < len(self.mean)

    @cached_property
    def factor(self) -> np.ndarray:
        """Lower Cholesky factors of the covariances."""
        if "factor" in self.cache:
            return np.asarray(self.cache["factor"])
        factor, shares = linalg.cholesky(self.covariance)
        if not shares.all():
            raise ValueError("a covariance is not positive definite")
        return factor

    @property
    def is_definite(self) -> bool:
        try:
            return bool(self.factor.size)
        except ValueError:
            return False

    @cached_property
    def whitener(self) -> np.ndarray:
        """Inverses of `factor`, with rows padded to a multiple of 4."""
        if "whitener" in self.cache:
            return np.asarray(self.cache["whitener"])
        return linalg.invert_lower(self.factor)

    @cached_property
    def log_det(self) -> np.ndarray:
        return np.asarray(2 * np.log(self.factor.diagonal(0, 1, 2)).sum(axis=1))

    @cached_property
    def _precision(self) -> Precision:
        return Precision.of(self.mean, self.whitener)

    @cached_property
    def _frame(self) -> tuple[np.ndarray, np.ndarray]:
        """Centres to subtract before whitening and, for a shared covariance, the whitened means."""
        if not self.shared:
            return np.ascontiguousarray(self.mean), _NO_TARGETS
        # The median, so that one wild class does not cost the others their digits.
        centre = np.sort(self.mean, axis=0)[len(self.mean) // 2]
        return centre[None], linalg.product(self.mean - centre, self.whitener[0].T)

    @cached_property
    def slopes(self) -> np.ndarray | None:
        """Relative scores as slopes @ (x - centre, 1), if they are linear and keep their digits."""
        if not self.shared or self.tails is not None:
            return None
        targets, (classes, width) = self._frame[1], self.mean.shape
        squares = (targets * targets).sum(axis=1)
        if classes > 2 and np.sort(squares)[-2] > 1e6:
            return None
        slopes = np.zeros((-(-classes // 4) * 4, width + 1))
        slopes[:classes, :width] = linalg.product(targets, self.whitener[0])
        slopes[:classes, width] = -0.5 * squares
        return slopes

    @property
    def centre(self) -> np.ndarray:
        """The origin of `slopes`."""
        return np.asarray(self._frame[0][0])

    def log_constant(self, log_det: np.ndarray, dimensions: np.ndarray | float) -> np.ndarray:
        """The log density at each class's mean, as (classes, 1 or rows)."""
        dof = None if self.tails is None else self.tails.dof[:, None]
        stretch = 1.0 if self.tails is None else self.tails.stretch[:, None]
        constant = common.log_constant(dof, dimensions) - 0.5 * dimensions * np.log(stretch)
        return np.asarray(constant - 0.5 * log_det)

    @cached_property
    def _terms(self) -> tuple[np.ndarray, np.ndarray]:
        terms = np.zeros((len(self.mean), 3))
        terms[:, :1] = self.log_constant(self.log_det[:, None], self.mean.shape[1])
        terms[:, 1] = 1.0 if self.tails is None else 1 / self.tails.stretch
        terms[:, 2] = 0.0 if self.tails is None else self.tails.dof
        return terms, np.full(WIDTH, float(self.mean.shape[1]))

    def marginal(self, columns: np.ndarray) -> Correlated:
        """The density of some columns. The last one is kept, since every chunk asks for it."""
        last: Correlated
        key, last = self.cache.get("marginal", (None, self))
        if key != columns.tolist():
            covariance = self.covariance[:, columns[:, None], columns]
            last = replace(self, mean=self.mean.take(columns, 1), covariance=covariance)
            self.cache["marginal"] = columns.tolist(), last
        return last

    def log_likelihood(self, values: Values, relative: bool = False) -> np.ndarray:
        columns = as_columns(values)
        if columns.partial and (present := _present(columns)) is not None:
            return self.marginal(present).log_likelihood(columns.select(present), relative)
        out = new_scores(len(self.mean), columns.count)
        if relative and (slopes := self.slopes) is not None:
            where = columns.layout, columns.start, columns.count
            if kernels.linear(*where, self._frame[0][0], slopes, out):
                return out
            # Far out, distances round to the same number for every class, and slopes still do not.
            near = common.held_in(columns.dense(), self.mean, self.covariance.diagonal(0, 1, 2))
            held = Columns.of_matrix(near)
            if kernels.linear(held.layout, 0, held.count, self._frame[0][0], slopes, out):
                return out
        else:
            finite = self._measure(columns, out)
            kernels.to_log_density(out, *self._terms)
            if finite:
                return out
        rows = np.flatnonzero(~np.isfinite(out[:, : columns.count]).all(axis=0))
        distance, log_det, dimensions = self._measure_with_gaps(columns.dense(rows))
        scores, padded = new_scores(len(out), len(rows)), new_scores(1, len(rows))[0]
        scores[:, len(rows) :], padded[len(rows) :] = 0.0, 0.0
        scores[:, : len(rows)], padded[: len(rows)] = distance, dimensions
        kernels.to_log_density(scores, self._terms[0] * [0.0, 1.0, 1.0], padded)
        constants = self.log_constant(np.zeros((1, 1)), np.arange(columns.width + 1.0))
        out[:, rows] = scores[:, : len(rows)] + constants[:, dimensions] - 0.5 * log_det
        return out

    def _present(self, cells: Cells) -> tuple[Correlated, list[Value]]:
        """Over the cells that are not always missing: the density, and the numbers."""
        columns = [j for j, cell in enumerate(cells) if cell is not g.GAP]
        density = self if len(columns) == len(cells) else self.marginal(np.array(columns))
        cells = [cells[j] for j in columns]
        return density, held_columns(cells, density.mean, density.covariance.diagonal(0, 1, 2))

    def _measured(self, cells: Cells, xs: list[Value]) -> tuple[list[Value], list[Value]]:
        numbers = iter(xs)
        every = [0.0 if cell is g.GAP else next(numbers) for cell in cells]
        return mahalanobis(self, every, [cell.seen for cell in cells])

    def expression(self, cells: Cells) -> list[Value]:
        density, xs = self._present(cells)
        (distance, log_det), dimensions = self._measured(cells, xs), g.count_seen(cells)
        scores = [(a + b) * -0.5 for a, b in zip(distance, log_det, strict=True)]
        if self.tails is not None:
            constants = self.log_constant(np.zeros((1, 1)), np.arange(len(xs) + 1.0)).tolist()
            for c, dof in enumerate(self.tails.dof.tolist()):
                excess = distance[c] * float(1 / (dof * self.tails.stretch[c]))
                decay = g.power_log1p(excess, dof) * (dimensions / dof + 1.0)
                any_row = g.pick(dimensions, constants[c])
                constant = if_complete(density, dimensions, constants[c][-1], any_row)
                scores[c] = constant - (log_det[c] + decay) * 0.5
        if density.slopes is None:
            return scores
        # Linear scores keep the digits of far rows.
        centred = [x - centre for x, centre in zip(xs, density.centre.tolist(), strict=True)]
        pairs = zip(affine(density.slopes[: len(scores)], centred), scores, strict=True)
        return [if_complete(density, dimensions, *pair) for pair in pairs]

    @property
    def size(self) -> int:
        return self.mean.size * (3 if is_diagonal(self) else (self.mean.shape[1] + 5) // 2)

    @property
    def joint(self) -> Correlated:
        return self

    def _measure(self, columns: Columns, out: np.ndarray) -> bool:
        centres, targets = self._frame
        where = columns.layout, columns.start, columns.count
        return kernels.distances(*where, centres, self.whitener, targets, out)

    def _measure_with_gaps(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Distances and log determinants (classes, rows) over the observed cells; their number.

        Each row takes the cheaper road: over its few gaps, or over its few values.
        """
        rows = common.held_in(rows, self.mean, self.covariance.diagonal(0, 1, 2))
        seen, width = ~np.isnan(rows), rows.shape[1]
        dimensions = seen.sum(axis=1)
        found = np.zeros((2, len(self.mean), len(rows)))
        rest = dimensions > 0
        for members, order in nested_groups(seen, dimensions) if width >= _WIDE else ():
            found[:, :, members] = self._over_values(rows[members], order, dimensions[members])
            rest[members] = False
        if rest.all():
            found = self._over_gaps(rows)
        elif rest.any():
            found[:, :, rest] = self._over_gaps(rows[rest])
        return found[0], found[1], dimensions

    def _over_gaps(self, rows: np.ndarray) -> np.ndarray:
        """A row's marginal distance is its full one, once each gap holds its conditional mean."""
        gappy, one = GappyRows.sorted(rows), new_scores(1, len(rows))
        found = np.empty((2, len(self.mean), len(rows)))
        for c in range(len(self.mean)):
            g = 0 if self.shared else c
            filled, lost = self._precision.complete(gappy, np.full(len(rows), c, np.int32))
            centre, whitener = self.mean[c : c + 1].copy(), self.whitener[g : g + 1]
            kernels.distances(filled.layout, 0, len(rows), centre, whitener, _NO_TARGETS, one)
            found[0, c, gappy.order] = one[0, : len(rows)]
            found[1, c, gappy.order] = self.log_det[g] + lost
        return found

    def _over_values(self, rows: np.ndarray, order: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """Rows that hold the first `sizes` columns of `order` share one factorisation."""
        marginal, found = self.marginal(order), np.empty((2, len(self.mean), len(rows)))
        held, values = np.arange(len(order)) < sizes[:, None], rows[:, order]
        log_dets = 2 * np.log(marginal.factor.diagonal(0, 1, 2)).cumsum(axis=1)
        found[1] = log_dets[:, sizes - 1]
        for c, mean in enumerate(marginal.mean):
            whitener = marginal.whitener[0 if marginal.shared else c, : len(order)]
            white = linalg.product(np.where(held, values - mean, 0.0), whitener.T) * held
            found[0, c] = np.einsum("ij,ij->i", white, white)
        return found

    def distances(self, values: Values) -> tuple[np.ndarray, np.ndarray]:
        """Squared Mahalanobis distances (classes, rows) over the observed cells; their number."""
        columns = as_columns(values)
        if columns.partial and (present := _present(columns)) is not None:
            return self.marginal(present).distances(columns.select(present))
        scores, dimensions = (
            new_scores(len(self.mean), columns.count),
            np.full(values.count, values.width),
        )
        out = scores[:, : columns.count]
        if not self._measure(columns, scores):
            rows = np.flatnonzero(~np.isfinite(out).all(axis=0))
            out[:, rows], _, dimensions[rows] = self._measure_with_gaps(columns.dense(rows))
        return out, dimensions

    def typicality(self, values: Values) -> tuple[np.ndarray, np.ndarray]:
        distance, dimensions = self.distances(values)
        return self.tail(distance, dimensions), dimensions > 0

    def tail(self, distance: np.ndarray, dimensions: np.ndarray) -> np.ndarray:
        """The chance that a new member of each class lies at least this far out."""
        from scipy.special import fdtrc

        if self.doubt is None or self.outliers:
            return common.tail_chance(distance, dimensions, self.outliers or self.tails)
        q, df = np.maximum(dimensions, 1), self.doubt.df[:, None]
        dof = np.maximum(df - q + 1, 1.0)
        return np.asarray(fdtrc(q, dof, distance / self.doubt.inflation[:, None] * dof / (df * q)))

    def typicality_expression(self, cells: Cells) -> list[Value]:
        distances = self._measured(cells, self._present(cells)[1])[0]
        q = g.largest([g.count_seen(cells), 1.0])
        if self.doubt is not None and not self.outliers:
            dofs = [g.largest([df + 1.0 - q, 1.0]) for df in self.doubt.df.tolist()]
            scales = self.doubt.df * self.doubt.inflation
        elif tails := self.outliers or self.tails:
            dofs, scales = tails.dof.tolist(), tails.dof * tails.stretch
        else:
            return [upper_gamma(q / 2.0, distance / 2.0) for distance in distances]
        each = zip(dofs, distances, scales.tolist(), strict=True)
        return [upper_f(q, dof, distance / scale) for dof, distance, scale in each]

    def deviations(self, values: Values, codes: np.ndarray) -> common.Deviations:
        assert self.doubt is not None
        distances, dimensions = self.distances(values)
        error = self.doubt.df[codes], self.doubt.inflation[codes]
        return common.Deviations(distances[codes, np.arange(len(codes))], dimensions, *error, 1)

    def residuals(self, x: np.ndarray, seen: np.ndarray, c: int) -> tuple[np.ndarray, np.ndarray]:
        """The `seen` cells of a row less what the others predict, and the variance of each."""
        whitener = self.marginal(seen).whitener[0 if self.shared else c]
        variance = 1 / (whitener * whitener).sum(axis=0)
        return whitener.T @ (whitener @ (x[seen] - self.mean[c, seen])) * variance, variance

    def moments(self) -> Moments:
        return Moments(self.mean, self.covariance)

    def linear(self) -> Linear:
        common.require_linear(self.covariance, self.tails)
        whitener = self.whitener[0, : self.mean.shape[1]]
        return common.discriminant(self.mean, lambda apart: apart @ whitener.T @ whitener)

    def separation(self) -> tuple[np.ndarray, int]:
        classes, width = self.mean.shape
        if self.shared:
            return common.squared_distances(self._frame[1]), width
        if classes**2 * width**3 > _PAIRWISE_WORK:
            return Correlated(self.mean, self.covariance.mean(axis=0)[None]).separation()
        squares, found = np.empty((classes, classes)), self.degrees_of_freedom()
        for c in range(classes):
            blend = Correlated(self.mean, (self.covariance + self.covariance[c]) / 2)
            spreads = 4 * (blend.log_det - (self.log_det + self.log_det[c]) / 2)
            squares[c] = blend.distances(Columns.of_matrix(self.mean[[c]]))[0][:, 0]
            squares[c] += common.beyond_chance(spreads, width * (width + 1), found, c)
        return squares, width

    def degrees_of_freedom(self) -> tuple[np.ndarray, int] | None:
        return None if self.doubt is None else (self.doubt.df, self.mean.shape[1])

    def sample(self, c: int, count: int, rng: np.random.Generator) -> np.ndarray:
        noise = common.with_tails(
            rng.standard_normal((count, self.mean.shape[1])), self.tails, c, rng
        )
        return np.asarray(self.mean[c] + noise @ self.factor[0 if self.shared else c].T)

    def sample_given(
        self, c: int, row: np.ndarray, count: int, rng: np.random.Generator
    ) -> np.ndarray:
        free, seen = self.sample(c, count, rng), ~np.isnan(row)
        matrix = self.covariance[0 if self.shared else c]
        slopes = np.linalg.solve(matrix[np.ix_(seen, seen)], matrix[seen])
        return np.asarray(free + (row - free)[:, seen] @ slopes)

    @cached_property
    def _own_variance(self) -> np.ndarray:
        """Of each column given some of the others: between that given all, and that given none."""
        variance = self.covariance.diagonal(0, 1, 2)
        return np.asarray(np.sqrt(variance) / np.sqrt((self.whitener**2).sum(axis=1)))

    @cached_property
    def _between(self) -> np.ndarray:
        return self.separation()[0]

    def drawn(self, cases: Cases, rng: np.random.Generator) -> Correlated:
        noise, seen = rng.standard_normal(self.mean.shape), np.maximum(cases.seen, 1.0)
        width, rows = noise.shape[1], seen.max(axis=1)
        df, bias = posterior.freedom(cases, self.doubt, self.shared, width)
        # Where a column has gaps, only what the other columns do not tell of it is less certain.
        lacking = np.sqrt((1 / seen - 1 / rows[:, None]) * self._own_variance)
        mean = self.mean + lacking * rng.standard_normal(noise.shape)
        if width > posterior.MOST_COLUMNS:
            factor, covariance = self.factor, self.covariance
            rows = posterior.widened_rows(rows, self._between, df)
        else:
            factor = posterior.drawn_factors(self.factor, df, bias, rng)
            covariance = linalg.product(factor, factor.transpose(0, 2, 1))
        mean += linalg.product(factor, noise[:, :, None])[:, :, 0] / np.sqrt(rows)[:, None]
        # Tails that came of the parameters' error give way to the draws.
        other = Correlated(mean, covariance, None if self.doubt else self.tails)
        other.cache["factor"] = factor
        if factor is self.factor:
            other.cache["whitener"] = self.whitener
        return other

    def in_units(self, shift: np.ndarray, scale: np.ndarray) -> Correlated:
        covariance = self.covariance * np.outer(scale, scale)
        return replace(self, mean=shift + scale * self.mean, covariance=covariance)

    def check(self, classes: int, width: int) -> None:
        expect("mean", self.mean, (classes, width))
        matrices = 1 if self.covariance.shape[:1] == (1,) else classes
        expect("covariance", self.covariance, (matrices, width, width))
        scale = np.sqrt(abs(self.covariance.diagonal(0, 1, 2)))
        lopsided = abs(self.covariance - self.covariance.transpose(0, 2, 1))
        if (lopsided > 1e-9 * scale[:, :, None] * scale[:, None]).any():
            raise ValueError("a covariance is not symmetric")
        expect("covariance", self.whitener, self.whitener.shape)
        common.check_parts(self.mean, self.tails, self.doubt, (classes,))
        if self.outliers:
            self.outliers.check((classes,))
