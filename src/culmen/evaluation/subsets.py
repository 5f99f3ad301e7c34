"""The held-out log loss of many subsets of columns, from one summary of them all."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from culmen import limits
from culmen.blocks import normal
from culmen.blocks.base import Recipe, ratio
from culmen.blocks.categorical import LevelCounts
from culmen.blocks.em import OpenMoments
from culmen.blocks.families import summarizer
from culmen.blocks.gaps import pattern_order
from culmen.blocks.independent import ColumnMoments
from culmen.evaluation.folds import Design, deal, several_units
from culmen.evaluation.leave_out import column_scores
from culmen.evaluation.parts import compact
from culmen.kernels import holdout
from culmen.kernels.threads import spans, spread
from culmen.model import indicators
from culmen.model.term import Transformer
from culmen.tables.batch import Batch
from culmen.tables.values import Columns, Values

_TILE = 256
_TASK = 64
"""Tiles that one thread takes at a time."""
_UNPOOLED = np.empty((0, 0))


def tree(subsets: Sequence[Sequence[int]]) -> np.ndarray:
    """(depth, column, subset or -1), depth first. Neighbours share their common beginning."""
    nodes: list[tuple[int, int, int]] = []
    path: Sequence[int] = ()
    for index, subset in enumerate(subsets):
        depth, last = 0, len(subset) - 1
        while depth < min(last, len(path)) and path[depth] == subset[depth]:
            depth += 1
        nodes += [(d, subset[d], index if d == last else -1) for d in range(depth, last + 1)]
        path = subset
    return np.array(nodes, np.int64)


class _Normal(NamedTuple):
    """Means, scatter matrices and their weights, as the kernels take them."""

    mean: np.ndarray
    scatter: np.ndarray
    sizes: np.ndarray


def _steadied(
    weight: np.ndarray, seen: np.ndarray, mean: np.ndarray, scatter: np.ndarray, depth: int
) -> _Normal:
    """Moments in which a scatter that cannot stand on its own has pretend rows of the usual spread.

    The engine borrows in the same cases. Here the loan is fixed, so that leaving a row out stays
    a rank-one change.
    """
    pooled = len(scatter) < len(weight)
    totals = weight.sum(keepdims=True) if pooled else weight
    df = totals - (len(weight) if pooled else 1)
    squares = scatter.diagonal(0, 1, 2)
    size = abs(mean).max(axis=0, keepdims=True) if pooled else mean
    varies = normal.has_spread(squares, totals[:, None], size)
    few, mean = df < depth + 1, normal.stand_in_means(seen, mean)
    if few.any() or not varies.all():
        variance = ratio(squares * varies, np.maximum(df, 1.0)[:, None])
        lent = normal.reference_variance(variance, seen, mean, [""] * mean.shape[1], [])
        # A column that is the same everywhere keeps a scatter of 0, which the kernels pass over.
        lent *= varies.any(axis=0) | (np.ptp(mean, axis=0) > 1e-15 * abs(mean).max(axis=0))
        scatter = scatter * varies[:, :, None] * varies[:, None]
        at = np.arange(mean.shape[1])
        scatter[:, at, at] += lent * np.where(few[:, None], depth + 1.0, ~varies)
        totals = totals + few * (depth + 1.0)
    sizes = np.array([weight, totals + np.zeros(len(weight))])
    return _Normal(np.ascontiguousarray(mean), np.ascontiguousarray(scatter), sizes)


class _Trial:
    """A summary of the rows that have labels, and the rows to score against it."""

    def __init__(
        self, batch: Batch, rows: np.ndarray | None, recipe: Recipe, design: Design, depth: int
    ) -> None:
        """Score `rows` as new ones or, if `None`, leave each labelled row out in turn."""
        train, present = compact(batch if rows is None else batch.hide(rows))
        place = np.full(len(batch.classes) + 1, -1, np.int32)
        place[present] = np.arange(len(present))
        codes, weights, counts = place[batch.codes], batch.row_weights, train.class_weights()
        removed = design.removed(batch) * (rows is None)
        rows = np.flatnonzero(weights) if rows is None else rows
        # A row that has no class left to belong to says nothing about any column.
        rows = rows[
            (codes[rows] >= 0) & (np.append(counts, 0)[codes[rows]] > removed[rows] * 1.001)
        ]
        groups = batch.schema.groups
        joint = [] if recipe.kind == "naive" else list(groups.get("normal", ()))
        coding = {}
        if recipe.kind == "linear" and (categories := groups.get("categorical")):
            tallies = LevelCounts.of(train.select(categories)).counts
            coding = indicators.few_levels(batch.schema, tallies)
            joint, transforms = indicators.inputs(batch.schema, coding)

        def inputs(values: Values) -> Values:
            own = values.select(np.array(joint, np.int64))
            return Transformer(tuple(transforms))(own) if coding else own

        cells = batch.values.dense(rows)
        measured = ~np.isnan(cells).all(axis=1)
        if measured.any() and not measured.all():
            rows, cells = rows[measured], cells[measured]
        starts = np.array([0])
        together = inputs(Columns.of_matrix(cells)).dense() if joint else cells[:, :0]
        lacking = np.isnan(together)
        some = lacking[~lacking.all(axis=1)]
        self.gaps = bool((some.any(axis=0) & ~some.all(axis=0)).any())
        if lacking.any():
            order, fresh = pattern_order(together, None)
            rows, cells, together = rows[order], cells[order], together[order]
            starts = np.flatnonzero(fresh)
        self.edges = np.union1d(np.append(starts, len(rows)), np.arange(0, len(rows), _TILE))
        self.codes, self.removed, self.weights = codes[rows], removed[rows], weights[rows]
        self.columns = np.ascontiguousarray(together.T)
        self.estimate = holdout.ESTIMATES[recipe.estimate]
        self.log_priors = np.log(np.maximum(design.priors[present], 1e-300))
        classes = len(present)
        self.normal = _Normal(np.empty((classes, 0)), np.empty((1, 0, 0)), np.ones((2, classes)))
        if joint:
            own = OpenMoments.of(
                replace(train, values=inputs(train.values)), recipe.kind == "linear"
            )
            # A ranking needs far fewer digits of EM than a model does.
            moments = own.settle(design.n_jobs, 1e-5)
            parts = moments.weight, moments.observed, moments.mean, moments.scatter
            self.normal = _steadied(*parts, depth)
        arranged, additive, shared = list(joint), [], set(joint)
        for family, group in groups.items():
            if columns := [j for j in group if j not in shared]:
                block = summarizer(family, "naive")(train.select(columns))
                arranged += columns
                additive += [
                    self._alone(block, i, recipe, cells[:, j]) for i, j in enumerate(columns)
                ]
        self.additive = np.array(additive).reshape(len(additive), classes, len(rows))
        self.order = np.argsort(arranged, kind="stable")
        self.sizes = np.bincount(arranged)
        """The inputs that each column gives: several, for a category as 0/1 columns."""

    def _alone(self, block: Any, j: int, recipe: Recipe, x: np.ndarray) -> np.ndarray:
        """The scores (classes, rows) of a column that is independent of the others."""
        if not isinstance(block, ColumnMoments):
            return column_scores(block, j, recipe, x, self.codes, self.removed)[0]
        seen, known = block.observed[:, [j]], x == x
        own = _steadied(seen[:, 0], seen, block.mean[:, [j]], block.squares[:, j, None, None], 1)
        scatter, out = own.scatter[:, 0], np.zeros((len(seen), len(x)))
        if scatter.all():
            squares = np.minimum(abs(np.nan_to_num(x - own.mean)) / np.sqrt(scatter), 1e100) ** 2
            removed = self.removed * (known & (seen[self.codes, 0] > self.removed * 1.001))
            state = squares, np.log(scatter[:, 0]), _UNPOOLED, 1.0, own.sizes, self.estimate
            holdout.correlated(*state, self.codes, removed, out, np.empty(len(x)))
        return np.asarray(out * known)

    def _of_inputs(self, nodes: np.ndarray) -> np.ndarray:
        """A tree of columns as one of inputs, where a column of several is a chain of them."""
        depths, columns, subsets = nodes.T
        sizes, starts = self.sizes[columns], depths.copy()
        if sizes.max() > 1:
            reached = [0] * (depths.max() + 2)
            for at, (depth, size) in enumerate(zip(depths.tolist(), sizes.tolist(), strict=True)):
                starts[at], reached[depth + 1] = reached[depth], reached[depth] + size
        node = np.repeat(np.arange(len(nodes)), sizes)
        step = np.arange(len(node)) - (np.cumsum(sizes) - sizes)[node]
        inputs = self.order[(np.cumsum(self.sizes) - self.sizes)[columns[node]] + step]
        ends = np.where(step == sizes[node] - 1, subsets[node], -1)
        return np.column_stack([starts[node] + step, inputs, ends])

    def totals(self, nodes: np.ndarray, count: int, n_jobs: int | None) -> np.ndarray:
        """Summed log loss and right calls, by subset."""
        nodes = self._of_inputs(nodes)
        model = *self.normal, self.estimate, self.additive, self.log_priors

        def work(span: tuple[int, int]) -> np.ndarray:
            out, edges = np.zeros((count, 2)), self.edges[span[0] : span[1] + 1]
            holdout.walk(
                nodes, self.columns, edges, *model, self.codes, self.removed, self.weights, out
            )
            return out

        tasks = spans(len(self.edges) - 1, 1 if count > 500 and len(self.edges) < _TASK else _TASK)
        return sum(spread(work, tasks, n_jobs), np.zeros((count, 2)))


class Judge:
    """Scores subsets of up to `depth` columns under a fixed model, held out by row or by group."""

    def __init__(self, batch: Batch, recipe: Recipe, design: Design, depth: int) -> None:
        cells = len(batch.classes) * batch.values.width * batch.values.count
        what = "classes x columns x rows to rank columns by"
        limits.require(cells, limits.TABLE_CELLS, what, "Rank them on a sample of the rows.")
        folds: Sequence[np.ndarray | None] = [None]
        if not design.by_row and several_units(batch, design.units):
            folds = [fold.rows for fold in deal(batch, design, 5)]
        self._trials = [_Trial(batch, rows, recipe, design, depth) for rows in folds]
        self._n_jobs = design.n_jobs
        self.method = "leave-one-out"
        if len(folds) > 1:
            self.method = f"{len(folds)}-fold cross-validation of whole groups"
        elif self._trials[0].gaps:
            self.method = "leave-one-out (approximate, because of gaps)"

    def __call__(self, nodes: np.ndarray) -> np.ndarray:
        """The log loss and the accuracy of each subset of a `tree`, as (subsets, 2)."""
        count = int(nodes[-1, 2]) + 1
        totals = sum(trial.totals(nodes, count, self._n_jobs) for trial in self._trials)
        return ratio(np.asarray(totals), np.sum([trial.weights.sum() for trial in self._trials]))
