"""Categorical columns, independent within a class."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property, partial
from typing import ClassVar

import numpy as np

from culmen import limits
from culmen.expr import graph as g
from culmen.expr.graph import Cells, Value
from culmen.families.base import dirichlet, expect, named, new_scores, placed, ratio
from culmen.families.density import Cases, Linear, Tailless
from culmen.families.family import LEVELS, Family
from culmen.families.recipe import Recipe
from culmen.families.summary import (
    SAFE,
    BlockSummary,
    ColumnScorer,
    Context,
    Estimate,
    Placement,
    Scored,
)
from culmen.kernels import counts
from culmen.kernels.lanes import WIDTH
from culmen.tables.batch import Batch
from culmen.tables.values import Values, as_columns


def _edges(tables: tuple[np.ndarray, ...]) -> np.ndarray:
    return np.cumsum([0, *(table.shape[1] for table in tables)])


def _check_size(classes: int, levels: int) -> None:
    remedy = "Leave out identifiers and free text."
    limits.require(classes * levels, limits.TABLE_CELLS // 4, "classes x categories", remedy)


def _separates(tally: np.ndarray) -> bool:
    """Whether two or more classes had the column measured, and share none of its levels."""
    return bool(((tally > 0).sum(axis=0) == 1).all() and tally.any(axis=1).sum() > 1)


class Categorical(Tailless, frozen=True, tag="categorical"):
    """For each column, the probability of each level by class, and the weight of its evidence."""

    probability: tuple[np.ndarray, ...]
    evidence: np.ndarray | None = None

    notices_infinity: ClassVar[bool] = False

    @cached_property
    def log_tables(self) -> list[np.ndarray]:
        """Weighted log probabilities. The floor lets a row that rules out every class be scored."""
        weights = np.ones(len(self.probability)) if self.evidence is None else self.evidence
        pairs = zip(self.probability, weights, strict=True)
        return [weight * np.log(np.maximum(table, 1e-300)) for table, weight in pairs]

    @cached_property
    def _table(self) -> tuple[np.ndarray, np.ndarray]:
        logs = np.concatenate(self.log_tables, axis=1)
        table = np.zeros((logs.shape[1], -(-len(logs) // WIDTH) * WIDTH))
        table[:, : len(logs)] = logs.T
        return _edges(self.probability), table

    def log_likelihood(self, values: Values, relative: bool = False) -> np.ndarray:
        columns = as_columns(values)
        out = new_scores(len(self.probability[0]), columns.count)
        counts.score_levels(columns.layout, columns.start, columns.count, *self._table, out)
        return out

    def expression(self, cells: Cells) -> list[Value]:
        pairs = zip(cells, self.log_tables, strict=True)
        telling = [(cell, table.tolist()) for cell, table in pairs if table.any()]
        classes = range(len(self.probability[0]))
        return [g.total(g.entry(cell, table[c]) for cell, table in telling) for c in classes]

    @property
    def size(self) -> int:
        return sum(table.size for table in self.probability)

    def column(self, j: int) -> Categorical:
        evidence = None if self.evidence is None else self.evidence[[j]]
        return Categorical((self.probability[j],), evidence)

    def linear(self) -> Linear:
        return Linear(tables=self.log_tables)

    @property
    def level_shares(self) -> Sequence[np.ndarray]:
        return self.probability

    @property
    def is_tempered(self) -> bool:
        return self.evidence is not None

    def separation(self) -> tuple[np.ndarray, int]:
        overlaps = (np.sqrt(table) @ np.sqrt(table).T for table in self.probability)
        squares = sum(-8 * np.log(np.maximum(overlap, 1e-300)) for overlap in overlaps)
        return np.asarray(squares), sum(table.shape[1] - 1 for table in self.probability)

    def sample(self, c: int, count: int, rng: np.random.Generator) -> np.ndarray:
        draws = [rng.choice(len(t[c]), count, p=t[c] / t[c].sum()) for t in self.probability]
        return np.array(draws, np.float64).T

    def drawn(self, cases: Cases, rng: np.random.Generator) -> Categorical:
        pairs = zip(self.probability, cases.seen.T, strict=True)
        return Categorical(tuple(dirichlet(*pair, rng) for pair in pairs), self.evidence)

    def check(self, classes: int, width: int) -> None:
        if len(self.probability) != width:
            raise ValueError("`probability` needs a table for each column")
        for table in self.probability:
            expect("probability", table, (classes, table.shape[-1] if table.ndim else 0), 0.0)
            if not np.allclose(table.sum(axis=1), 1.0):
                raise ValueError("`probability` does not sum to 1")
        if self.evidence is not None:
            expect("evidence", self.evidence, (width,), 0.0)


class LevelCounts(BlockSummary, frozen=True, tag="level counts"):
    """For each column, the weight of each level by class."""

    counts: tuple[np.ndarray, ...]

    @staticmethod
    def of(batch: Batch) -> LevelCounts:
        sizes = [len(batch.schema.levels[name]) for name in batch.schema.names]
        return LevelCounts.of_rows(
            batch.values, batch.codes, batch.weights, len(batch.classes), sizes
        )

    @staticmethod
    def of_rows(
        values: Values, codes: np.ndarray, weights: np.ndarray, classes: int, sizes: list[int]
    ) -> LevelCounts:
        _check_size(classes, sum(sizes))
        columns, edges = as_columns(values), np.cumsum([0, *sizes])
        out = np.zeros((classes, edges[-1]))
        counts.tally_levels(columns.layout, columns.start, codes, weights, edges, out)
        return LevelCounts(tuple(np.split(out, edges[1:-1], axis=1)))

    @property
    def observed(self) -> np.ndarray:
        return np.array([table.sum(axis=1) for table in self.counts]).T

    def merge(self, other: LevelCounts) -> LevelCounts:
        return LevelCounts(tuple(a + b for a, b in zip(self.counts, other.counts, strict=True)))

    def place(self, placement: Placement) -> LevelCounts:
        _check_size(len(placement.classes), sum(map(len, placement.levels)))
        pairs = zip(self.counts, placement.levels, strict=True)
        return LevelCounts(tuple(placed(placed(t.T, old).T, placement.classes) for t, old in pairs))

    def estimate(self, context: Context) -> Estimate:
        notes = []
        sizes = np.array([table.shape[1] for table in self.counts])
        for left_out, why in [(sizes == 1, "never varies"), (sizes == 0, "is empty")]:
            if left_out.any():
                notes.append(f"Left out, since it {why}: {named(context.names, left_out)}.")
        used, tables, leaks, unique = np.flatnonzero(sizes > 1), [], [], []
        for j in used:
            tally = self.counts[j]
            smoothed = np.where(
                tally.any(axis=1, keepdims=True), tally + context.recipe.smoothing, 1.0
            )
            tables.append(ratio(smoothed, smoothed.sum(axis=1, keepdims=True)))
            if sizes[j] > 20 and sizes[j] > 0.9 * tally.sum():
                unique.append(j)
            elif tally.sum() > 4 * sizes[j] and _separates(tally):
                leaks.append(j)
        if leaks:
            notes.append(
                "Each of its values occurs in one class only, so it is a possible leak of the "
                f"answer: {named(context.names, np.array(leaks))}. It is used; leave it out if new "
                "rows will not have it."
            )
        if unique:
            shown = named(context.names, np.array(unique))
            notes.append(f"Nearly every value differs, as in an identifier: {shown}. Leave it out.")
        return Estimate(Categorical(tuple(tables)) if tables else None, used, notes)

    def column_scorer(self, column: int, recipe: Recipe) -> ColumnScorer:
        return partial(_left_out, self.counts[column], recipe.smoothing)

    @property
    def level_counts(self) -> Sequence[np.ndarray]:
        return self.counts

    def check(self, classes: int, width: int) -> None:
        if len(self.counts) != width:
            raise ValueError("`counts` needs a table for each column")
        for table in self.counts:
            expect("counts", table, (classes, table.shape[-1] if table.ndim else 0), 0.0)


def _left_out(
    tally: np.ndarray, smoothing: float, x: np.ndarray, codes: np.ndarray, removed: np.ndarray
) -> Scored:
    level, rows = np.nan_to_num(x).astype(np.intp), np.arange(len(x))
    by_level, seen = tally.sum(axis=0), tally.sum(axis=1)
    # A level that only this row has was never seen by the refit, and counts as a gap.
    known = (x == x) & (by_level[level] > removed)
    whole = seen + smoothing * np.count_nonzero(by_level)
    shares = np.where(
        seen[:, None] > 0, ratio(tally + smoothing, whole[:, None]), 1 / len(by_level)
    )
    scores = np.log(np.maximum(shares, 1e-300))[:, level]
    left = tally[codes, level] - removed
    without = np.log(np.maximum(ratio(left + smoothing, whole[codes] - removed), 1e-300))
    scores[codes, rows] = np.where(removed > 0, without, scores[codes, rows])
    lost = (left > 0) & (left + smoothing < SAFE * removed)
    return scores * known, (x == x) & (lost | (seen[codes] * (1 - SAFE) <= removed))


FAMILY = Family("categorical", "", LEVELS, (LevelCounts,), (Categorical,))
