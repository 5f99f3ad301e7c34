"""Columns that together count draws from one distribution, as words do in a message."""

from __future__ import annotations

from functools import cached_property, partial
from typing import Any

import numpy as np
from msgspec.structs import replace

from culmen import limits
from culmen.expr import graph as g
from culmen.expr.cells import held_count
from culmen.expr.graph import Cells, Value
from culmen.families.base import BadCell, dirichlet, expect, new_scores, placed, ratio
from culmen.families.density import Cases, Tailless
from culmen.families.family import COUNTS, Family
from culmen.families.normal.common import LARGEST, stand_in_means
from culmen.families.poisson import draw_counts
from culmen.families.recipe import Recipe
from culmen.families.summary import (
    SAFE,
    BlockSummary,
    Context,
    Estimate,
    Placement,
    Scored,
    Scorer,
    Yardsticks,
)
from culmen.kernels import counts
from culmen.kernels.lanes import WIDTH
from culmen.kernels.threads import spans
from culmen.tables.batch import Batch
from culmen.tables.values import SparseRows, Values


def _gaps(cells: tuple[np.ndarray, np.ndarray, np.ndarray], width: int) -> Any:
    """A sparse matrix with 1 for each gap, or `None` if there is none."""
    starts, columns, numbers = cells
    stored = slice(starts[0], starts[-1])
    if numbers.dtype.kind != "f" or not (missing := np.isnan(numbers[stored])).any():
        return None
    from scipy.sparse import csr_array

    at = np.flatnonzero(missing) + starts[0]
    rows = np.searchsorted(starts, at, "right") - 1
    return csr_array((np.ones(len(at)), (rows, columns[at])), (len(starts) - 1, width))


def _draws(cells: tuple[np.ndarray, np.ndarray, np.ndarray]) -> np.ndarray:
    starts, _, numbers = cells
    rows = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    return np.bincount(rows, np.nan_to_num(numbers[starts[0] : starts[-1]]), len(starts) - 1)


class Multinomial(Tailless, frozen=True, tag="multinomial"):
    """Each class's probability of each column, and its usual number of draws in a row.

    The likelihood is that of the draws in one given order, as in scikit-learn. With gaps, it is
    conditional on the draws having fallen in the columns that were counted.
    """

    probability: np.ndarray
    draws: np.ndarray
    damping: float = 0.0
    """A row's scores are divided by its draws to this power, since real draws are related."""

    @cached_property
    def log_probability(self) -> np.ndarray:
        return np.asarray(np.log(np.maximum(self.probability, 1e-300)))

    @cached_property
    def _table(self) -> np.ndarray:
        return np.concatenate([self.log_probability.T.ravel(), np.zeros(WIDTH)])

    def log_likelihood(self, values: Values, relative: bool = False) -> np.ndarray:
        out = new_scores(len(self.probability), values.count)
        out[:, values.count :] = 0.0
        cells = values.csr()
        if not counts.score_sparse(*cells, self._table, out):
            raise BadCell
        if (gaps := _gaps(cells, values.width)) is not None:
            counted = np.maximum(1 - gaps @ self.probability.T, 1e-15)
            out[:, : values.count] -= _draws(cells) * np.log(counted.T)
        if self.damping:
            out[:, : values.count] *= self.worth(cells)
        return out

    def worth(self, cells: tuple[np.ndarray, np.ndarray, np.ndarray]) -> np.ndarray:
        """What one draw counts for in each row."""
        return np.asarray(np.maximum(_draws(cells), 1.0) ** -self.damping)

    def parts(self, values: Values) -> np.ndarray:
        draws = np.nan_to_num(values.dense()).T * self.worth(values.csr())
        return np.asarray(draws[:, None] * self.log_probability.T[:, :, None])

    @property
    def is_tempered(self) -> bool:
        return bool(self.damping)

    def expression(self, cells: Cells) -> list[Value]:
        numbers, gaps = [held_count(cell) for cell in cells], [1.0 - cell.seen for cell in cells]
        draws, scores = g.total(numbers), []
        for chances, logs in zip(
            self.probability.tolist(), self.log_probability.tolist(), strict=True
        ):
            lost = g.total(gap * chance for gap, chance in zip(gaps, chances, strict=True))
            drawn = g.total(count * log for count, log in zip(numbers, logs, strict=True))
            scores.append(drawn - draws * g.log(g.largest([1.0 - lost, 1e-15])))
        worth = g.exp(g.log(g.largest([draws, 1.0])) * -self.damping) if self.damping else 1.0
        return [score * worth for score in scores]

    @property
    def size(self) -> int:
        return 2 * self.probability.size

    def sample(self, c: int, count: int, rng: np.random.Generator) -> np.ndarray:
        shares = self.probability[c] / self.probability[c].sum()
        return rng.multinomial(draw_counts(self.draws[c], (count,), rng), shares).astype(np.float64)

    def drawn(self, cases: Cases, rng: np.random.Generator) -> Multinomial:
        draws = self.draws * cases.seen.max(axis=1)
        return Multinomial(dirichlet(self.probability, draws, rng), self.draws, self.damping)

    def check(self, classes: int, width: int) -> None:
        expect("probability", self.probability, (classes, width), 0.0)
        expect("draws", self.draws, (classes,), 0.0)
        expect("damping", np.array([self.damping, 1 - self.damping]), (2,), 0.0)
        if not np.allclose(self.probability.sum(axis=1), 1.0):
            raise ValueError("`probability` does not sum to 1")


class Totals(BlockSummary, frozen=True, tag="totals"):
    """Summed counts by (class, column), and the weight of the rows that they came from."""

    totals: np.ndarray
    weight: np.ndarray
    missing: np.ndarray | None = None
    """The weight of the gaps by (class, column), if there were any."""

    @staticmethod
    def of(batch: Batch) -> Totals:
        shape = len(batch.classes), batch.values.width
        remedy = "Use a smaller vocabulary."
        limits.require(shape[0] * shape[1], limits.TABLE_CELLS, "classes x columns", remedy)
        totals, cells, missing = np.zeros(shape), batch.values.csr(), None
        if not counts.tally_sparse(*cells, batch.codes, batch.weights, totals):
            raise BadCell
        if totals.max() > LARGEST**2:
            raise BadCell
        if (gaps := _gaps(cells, shape[1])) is not None:
            missing = np.zeros(shape)
            counts.tally_sparse(*SparseRows(gaps).csr(), batch.codes, batch.weights, missing)
        return Totals(totals, batch.class_weights(), missing)

    @property
    def observed(self) -> np.ndarray | None:
        if self.missing is None:
            return None
        weight = self.weight[:, None]
        return np.where(self.missing < weight * (1 - 1e-12), weight - self.missing, 0.0)

    def merge(self, other: Totals) -> Totals:
        gaps = [part.missing for part in (self, other) if part.missing is not None]
        missing = np.sum(gaps, axis=0) if gaps else None
        return Totals(self.totals + other.totals, self.weight + other.weight, missing)

    def place(self, placement: Placement) -> Totals:
        old = placement.classes
        missing = None if self.missing is None else placed(self.missing, old)
        return Totals(placed(self.totals, old), placed(self.weight, old), missing)

    def estimate(self, context: Context) -> Estimate:
        totals, used = self.totals, np.arange(self.totals.shape[1])
        if (seen := self.observed) is not None:
            # Each gap counts as its column's mean, or columns with gaps would seem rare.
            used = np.flatnonzero(seen.any(axis=0))
            totals = (stand_in_means(seen, ratio(totals, seen)) * self.weight[:, None])[:, used]
            if not len(used):
                return Estimate(None, used, [])
        drawn = totals.sum(axis=1)
        smoothed = totals + np.where(drawn > 0, context.recipe.smoothing, 1.0)[:, None]
        smoothed /= smoothed.sum(axis=1, keepdims=True)
        return Estimate(Multinomial(smoothed, ratio(drawn, self.weight)), used, [])

    def damped(self, context: Context, damping: float) -> Estimate:
        found = self.estimate(context)
        assert isinstance(found.density, Multinomial | None)
        return found._replace(density=found.density and replace(found.density, damping=damping))

    def yardsticks(self) -> Yardsticks:
        mean = ratio(self.totals, self.weight[:, None] if self.observed is None else self.observed)
        return Yardsticks(mean, mean)

    def leave_one_out(self, density: Multinomial, used: np.ndarray, recipe: Recipe) -> Scorer:
        if (seen := self.observed) is None:
            return partial(_left_out, self, recipe.smoothing, density)
        return partial(
            _left_out_with_gaps,
            self.totals[:, used],
            seen[:, used],
            self.weight,
            recipe.smoothing,
            density,
        )

    def check(self, classes: int, width: int) -> None:
        expect("totals", self.totals, (classes, width), 0.0)
        expect("weight", self.weight, (classes,), 0.0)
        if self.missing is not None:
            expect("missing", self.missing, (classes, width), 0.0)


def _left_out(
    block: Totals,
    smoothing: float,
    density: Multinomial,
    values: Values,
    codes: np.ndarray,
    removed: np.ndarray,
) -> Scored:
    from scipy.sparse import csr_array

    starts, columns, cells = values.csr()
    span, count = slice(starts[0], starts[-1]), len(codes)
    parts = np.nan_to_num(cells[span]), columns[span].copy(), starts - starts[0]
    matrix = csr_array(parts, shape=(count, values.width))
    matrix.sum_duplicates()
    rows, x = np.repeat(np.arange(count), np.diff(matrix.indptr)), matrix.data
    drawn, length = block.totals.sum(axis=1)[codes], np.bincount(rows, x, count)
    left = np.maximum(block.totals[codes[rows], matrix.indices] - removed[rows] * x, 0.0)
    whole = drawn - removed * length + smoothing * values.width
    logs = np.log(np.maximum(ratio(left + smoothing, whole[rows]), 1e-300))
    scores = density.log_likelihood(values)
    scores[codes, np.arange(count)] = np.bincount(rows, x * logs, count)
    lost = np.bincount(rows, (left > 0) & (left + smoothing < SAFE * x * removed[rows]), count)
    return scores, (lost > 0) | (drawn * (1 - SAFE) < removed * length)


def _left_out_with_gaps(
    sums: np.ndarray,
    seen: np.ndarray,
    weight: np.ndarray,
    smoothing: float,
    density: Multinomial,
    values: Values,
    codes: np.ndarray,
    removed: np.ndarray,
) -> Scored:
    """A gap counts as its column's mean, so a row that leaves moves every total of its class."""
    scores, unsafe = density.log_likelihood(values), np.empty(len(codes), bool)
    for start, stop in spans(len(codes), max(1, (1 << 20) // values.width)):
        x, classes = values.slice(start, stop).dense(), codes[start:stop]
        known, x = x == x, np.nan_to_num(x)
        taken = removed[start:stop, None] * known
        left, rest = np.maximum(sums[classes] - taken * x, 0.0), seen[classes] - taken
        totals = ratio(left, rest) * (weight[classes] - removed[start:stop])[:, None]
        shares = totals + smoothing
        shares = ratio(shares, (shares * known).sum(axis=1, keepdims=True))
        scores[classes, np.arange(start, stop)] = (x * np.log(np.maximum(shares, 1e-300))).sum(
            axis=1
        )
        lost = (rest <= SAFE * seen[classes]) | ((left > 0) & (left < SAFE * sums[classes]))
        unsafe[start:stop] = lost.any(axis=1) | ~left.any(axis=1)
    return scores, unsafe


FAMILY = Family(
    "multinomial",
    "multinomial counts",
    COUNTS,
    (Totals,),
    (Multinomial,),
    is_composition=True,
    takes_sparse=True,
)
