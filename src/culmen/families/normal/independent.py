"""Normal columns that are independent within a class."""

from __future__ import annotations

from functools import cached_property, partial

import numpy as np
from msgspec.structs import replace

from culmen import limits
from culmen.expr import graph as g
from culmen.expr.cells import held_columns
from culmen.expr.graph import Cells, Value
from culmen.expr.tails import upper_gamma
from culmen.families.base import expect, named, new_scores, placed, ratio
from culmen.families.density import Cases, Density, Linear, Moments
from culmen.families.normal import common, leave_out, posterior
from culmen.families.normal.common import SamplingError, Tails
from culmen.families.recipe import Kind, Recipe
from culmen.families.summary import (
    BlockSummary,
    ColumnScorer,
    Context,
    Estimate,
    Placement,
    Scorer,
    Yardsticks,
)
from culmen.kernels import moments
from culmen.kernels import normal as kernels
from culmen.tables.batch import Batch
from culmen.tables.values import Columns, Values, as_columns


class Independent(Density, frozen=True, tag="independent"):
    """A normal, or a Student-t, for each (class, column)."""

    mean: np.ndarray
    variance: np.ndarray
    tails: Tails | None = None
    doubt: SamplingError | None = None

    @cached_property
    def terms(self) -> np.ndarray:
        """By (class, column): the mean, then a, b and c of `b - z²` or `b - c log(1 + z²)`,
        where z = a (x - mean)."""
        if self.tails is None:
            constant = common.log_constant(None, 1.0) - 0.5 * np.log(self.variance)
            return np.stack([self.mean, np.sqrt(0.5 / self.variance), constant], axis=2)
        dof, square = self.tails.dof, self.variance * self.tails.stretch
        constant = common.log_constant(dof, 1.0) - 0.5 * np.log(square)
        return _student_terms(self.mean, dof * square, constant, (dof + 1) / 2)

    def log_likelihood(self, values: Values, relative: bool = False) -> np.ndarray:
        return self._run(as_columns(values), self.terms)

    def _run(self, values: Columns, terms: np.ndarray) -> np.ndarray:
        kernel = kernels.independent if terms.shape[2] == 3 else kernels.independent_student
        out = new_scores(len(terms), values.count)
        if not kernel(values.layout, values.start, values.count, terms, out):
            near = Columns.of_matrix(common.held_in(values.dense(), self.mean, self.variance))
            kernel(near.layout, 0, near.count, terms, out)
        return out

    def column(self, j: int) -> Independent:
        tails = self.tails and Tails(self.tails.dof[:, [j]], self.tails.stretch[:, [j]])
        return Independent(self.mean[:, [j]], self.variance[:, [j]], tails)

    def expression(self, cells: Cells) -> list[Value]:
        return self._sums(cells, self.terms)

    def _sums(self, cells: Cells, terms: np.ndarray) -> list[Value]:
        """What `_run` makes of `terms`, as an expression."""
        present = [j for j, cell in enumerate(cells) if cell is not g.GAP]
        xs = held_columns(cells, self.mean, self.variance)

        def part(x: Value, mean: float, factor: float, constant: float, *tail: float) -> Value:
            square = g.square((x - mean) * factor)
            return constant - (g.power_log1p(square, tail[0]) if tail else square)

        return [
            g.total(cells[j].seen * part(xs[j], *row[j]) for j in present) for row in terms.tolist()
        ]

    @property
    def size(self) -> int:
        return 3 * self.mean.size

    @cached_property
    def chi_square_terms(self) -> np.ndarray:
        zero = np.zeros_like(self.mean)
        if self.doubt is None:
            return np.stack([self.mean, self.variance**-0.5, zero], axis=2)
        df = np.maximum(self.doubt.df, 1.0)
        return _student_terms(self.mean, df * self.doubt.inflation * self.variance, zero, df - 0.5)

    def typicality(self, values: Values) -> tuple[np.ndarray, np.ndarray]:
        """Each column's t becomes a normal score, z² = (df - ½) log(1 + t²/df); they add to χ²."""
        from scipy.special import chdtrc

        columns = as_columns(values)
        squares = -self._run(columns, self.chi_square_terms)[:, : values.count]
        dimensions = (~np.isnan(columns.dense())).sum(axis=1)
        return chdtrc(np.maximum(dimensions, 1), abs(squares)), dimensions > 0

    def typicality_expression(self, cells: Cells) -> list[Value]:
        half = g.largest([g.count_seen(cells), 1.0]) / 2.0
        return [
            upper_gamma(half, total * -0.5) for total in self._sums(cells, self.chi_square_terms)
        ]

    def deviations(self, values: Values, codes: np.ndarray) -> common.Deviations:
        """Those of each row's farthest cell."""
        assert self.doubt is not None
        squares = np.nan_to_num((values.dense() - self.mean[codes]) ** 2 / self.variance[codes])
        worst = squares.argmax(axis=1)
        error = self.doubt.df[codes, worst], self.doubt.inflation[codes, worst]
        farthest = squares[np.arange(len(codes)), worst]
        return common.Deviations(farthest, np.ones_like(codes), *error, values.width)

    def residuals(self, x: np.ndarray, seen: np.ndarray, c: int) -> tuple[np.ndarray, np.ndarray]:
        """The `seen` cells of a row less what class `c` expects, and the variance of each."""
        return x[seen] - self.mean[c, seen], self.variance[c, seen]

    def moments(self) -> Moments:
        return Moments(self.mean, self.variance)

    def linear(self) -> Linear:
        common.require_linear(self.variance, self.tails)
        return common.discriminant(self.mean, lambda apart: apart / self.variance[0])

    def separation(self) -> tuple[np.ndarray, int]:
        width, logs = self.mean.shape[1], np.log(self.variance).sum(axis=1)
        squares = np.empty((len(logs), len(logs)))
        for c, (mean, variance) in enumerate(zip(self.mean, self.variance, strict=True)):
            blend = (self.variance + variance) / 2
            spreads = 4 * (np.log(blend).sum(axis=1) - (logs + logs[c]) / 2)
            squares[c] = ((self.mean - mean) ** 2 / blend).sum(axis=1)
            squares[c] += common.beyond_chance(spreads, 2 * width, self.degrees_of_freedom(), c)
        return squares, width

    def degrees_of_freedom(self) -> tuple[np.ndarray, int] | None:
        return None if self.doubt is None else (self.doubt.df.mean(axis=1), 1)

    def sample(self, c: int, count: int, rng: np.random.Generator) -> np.ndarray:
        shape = count, self.mean.shape[1]
        if self.tails is None:
            noise = rng.standard_normal(shape)
        else:
            noise = rng.standard_t(self.tails.dof[c], shape) * np.sqrt(self.tails.stretch[c])
        return np.asarray(self.mean[c] + noise * np.sqrt(self.variance[c]))

    def drawn(self, cases: Cases, rng: np.random.Generator) -> Independent:
        noise = rng.standard_normal(self.mean.shape)
        df, bias = posterior.freedom(cases, self.doubt, False, 1)
        df, bias = (np.broadcast_to(a.reshape(len(noise), -1), noise.shape) for a in (df, bias))
        if self.doubt is None and (self.variance == self.variance[0]).all():
            df, bias = df.sum(axis=0), bias[0]
        variance = self.variance * (bias * df / np.maximum(rng.chisquare(df), 1e-6))
        mean = self.mean + noise * np.sqrt(variance / np.maximum(cases.seen, 1.0))
        return Independent(mean, variance, None if self.doubt else self.tails)

    def distances(self, values: Values) -> tuple[np.ndarray, np.ndarray]:
        terms = np.stack([self.mean, self.variance**-0.5, np.zeros_like(self.mean)], axis=2)
        squares = -self._run(as_columns(values), terms)[:, : values.count]
        return squares, (~np.isnan(values.dense())).sum(axis=1)

    def in_units(self, shift: np.ndarray, scale: np.ndarray) -> Independent:
        return replace(self, mean=shift + scale * self.mean, variance=self.variance * scale**2)

    def check(self, classes: int, width: int) -> None:
        expect("mean", self.mean, (classes, width))
        expect("variance", self.variance, (classes, width), 1e-305)
        common.check_parts(self.mean, self.tails, self.doubt, (classes, width))


def _student_terms(
    mean: np.ndarray, square: np.ndarray, constant: np.ndarray, power: np.ndarray
) -> np.ndarray:
    begins = np.ones(power.shape, bool)
    begins[:, 1:] = power[:, 1:] != power[:, :-1]
    begins[:, ::64] = True
    firsts, (length, summed) = np.flatnonzero(begins), np.zeros((2, *power.shape))
    length[begins] = np.diff(firsts, append=power.size)
    summed[begins] = np.add.reduceat(constant.ravel(), firsts)
    return np.stack([mean, square**-0.5, constant, power, length, summed], axis=2)


class ColumnMoments(BlockSummary, frozen=True, tag="column moments"):
    """Weight, mean and centred squares by (class, column), and each column's lowest and highest."""

    observed: np.ndarray
    mean: np.ndarray
    squares: np.ndarray
    bounds: np.ndarray

    @staticmethod
    def of(batch: Batch) -> ColumnMoments:
        return ColumnMoments.of_rows(batch.values, batch.codes, batch.weights, len(batch.classes))

    @staticmethod
    def of_rows(
        values: Values, codes: np.ndarray, weights: np.ndarray, classes: int
    ) -> ColumnMoments:
        what, remedy = "classes x columns", "Use fewer columns."
        limits.require(classes * values.width, limits.TABLE_CELLS // 4, what, remedy)
        columns = as_columns(values)
        out, bounds = np.empty((3, classes, columns.width)), np.empty((2, columns.width))
        moments.column_moments(columns.layout, columns.start, codes, weights, out, bounds)
        common.check_range(bounds, out)
        return ColumnMoments(out[0], out[1], np.maximum(out[2], 0.0), bounds)

    def merge(self, other: ColumnMoments) -> ColumnMoments:
        mean, step = common.merged_mean((self.observed, other.observed), (self.mean, other.mean))
        squares = self.squares + other.squares + step * step
        bounds = common.merged_bounds(self.bounds, other.bounds)
        return ColumnMoments(self.observed + other.observed, mean, squares, bounds)

    def place(self, placement: Placement) -> ColumnMoments:
        parts = self.observed, self.mean, self.squares
        observed, mean, squares = (placed(part, placement.classes) for part in parts)
        return ColumnMoments(observed, mean, squares, self.bounds)

    def estimate(self, context: Context) -> Estimate:
        notes: list[str] = []
        used = common.varying(self.bounds, context, notes)
        if not len(used):
            return Estimate(None, used, notes)
        seen, mean, squares = (a.take(used, 1) for a in (self.observed, self.mean, self.squares))
        # The default model takes only its notes from here; it allows for copies and flat classes.
        naive = context.recipe.kind == "naive"
        if naive:
            self._note_copies(used, squares, context, notes)
        spread = common.has_spread(squares, seen, mean)
        df = common.divisor(seen, 1.0)
        count = seen if context.recipe.estimate == "mle" else df
        variance = ratio(squares, count)
        borrows = ~spread | (seen == 2)
        if borrows.any():
            names = [context.names[j] for j in used]
            lent = common.reference_variance(variance * spread, seen, mean, names, notes)
            # The lent variance counts as one more row.
            df = np.where(borrows, np.maximum(seen, 1.0), df)
            count = np.where(borrows, df, count)
            variance = np.where(borrows, ratio(squares * spread + lent, df), variance)
            df = np.where(borrows, np.maximum(df, 3.0), df)
            few = (seen > 0) & (seen <= 2) & borrows
            few = few.any(axis=1) if naive else few.any(axis=1) & (seen <= 2).all(axis=1)
            common.note_borrowing(few, "only one or two values were measured", context, notes)
            flat = (seen > 2) & ~spread & spread.any(axis=0) & naive
            why = f"no variation in {named(names, flat.any(axis=0))}"
            common.note_borrowing(flat.any(axis=1), why, context, notes)
        inflation = (1 + 1 / np.maximum(seen, 1.0)) * np.where(borrows, 1.0, count / df)
        # As for a covariance: weights too light to give one degree of freedom get a few.
        df = np.where(df < 1, 3.0, df)
        tails = Tails(df, inflation) if context.recipe.estimate == "predictive" else None
        mean = common.stand_in_means(seen, mean)
        variance = np.maximum(variance, 1e-300)
        return Estimate(
            Independent(mean, variance, tails, SamplingError(df, inflation)), used, notes
        )

    def _note_copies(
        self, used: np.ndarray, squares: np.ndarray, context: Context, notes: list[str]
    ) -> None:
        """Name columns with the very moments of an earlier one. No other copy can be seen here."""
        if len(set(squares.sum(axis=0).tolist())) == len(used):
            return
        # Columns of a few small whole numbers, or with few rows that differ, agree by chance.
        reach = np.ptp(self.bounds[:, used], axis=0)
        whole = (self.bounds[:, used] % 1 == 0).all(axis=0) & (reach < 20)
        varied = ((squares > 0) | (self.observed[:, used] < 2)).all(axis=0)
        rich = used[~whole & varied & (squares.sum(axis=0) > reach**2)]
        keys = np.concatenate([self.mean[:, rich], self.squares[:, rich], self.bounds[:, rich]])
        copies = np.delete(rich, np.unique(keys, axis=1, return_index=True)[1])
        if len(copies):
            notes.append(
                "It seems to be a copy of another column, so its evidence may count "
                f"twice: {named(context.names, copies)}. Leave it out."
            )

    def leave_one_out(
        self, density: Independent, used: np.ndarray, recipe: Recipe
    ) -> Scorer | None:
        return leave_out.independent(density, self, used, recipe)

    def column_scorer(self, column: int, recipe: Recipe) -> ColumnScorer:
        return partial(leave_out.one_column, self, column, recipe)

    def means(self) -> np.ndarray:
        return np.where(self.observed > 0, self.mean, np.nan)

    def yardsticks(self) -> Yardsticks:
        return Yardsticks(self.means(), ratio(self.squares, self.observed - 1))

    def suits(self, kind: Kind) -> bool:
        return kind == "naive"

    def check(self, classes: int, width: int) -> None:
        expect("observed", self.observed, (classes, width), 0.0)
        expect("mean", self.mean, (classes, width))
        expect("squares", self.squares, (classes, width), 0.0)
        expect("bounds", self.bounds, (2, width))
        common.check_moments(self.observed, self.mean, self.squares)
