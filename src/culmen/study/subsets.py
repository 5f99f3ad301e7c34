"""The held-out log loss of many subsets of columns, from one summary of them all."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from culmen import limits
from culmen.families.base import ratio
from culmen.families.categorical import LevelCounts
from culmen.families.family import Family
from culmen.families.normal.em import OpenMoments
from culmen.families.normal.gaps import pattern_order
from culmen.families.normal.leave_out import Scatters, steadied
from culmen.families.recipe import Recipe
from culmen.families.registry import NORMAL, blocks
from culmen.families.summary import Context
from culmen.kernels import holdout
from culmen.kernels.threads import spans, spread
from culmen.model import indicators
from culmen.model.transforms import Transformer
from culmen.study.folds import Design, deal, several_units
from culmen.study.held_out import FOLDS
from culmen.tables.batch import Batch, compact
from culmen.tables.values import Columns, Values

_FOLDS = 5
_TILE = 256
_TASK = 64
"""Tiles that one thread takes at a time."""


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
        joint = [] if recipe.kind == "naive" else list(NORMAL.columns(batch.schema))
        coding = {}
        if recipe.kind == "linear" and (categories := batch.schema.categories):
            tallies = LevelCounts.of(train.select(categories)).counts
            coding = indicators.few_levels(batch.schema, tallies)
            joint, transforms = indicators.inputs(batch.schema, coding)

        def inputs(values: Values) -> Values:
            picked = values.select(np.array(joint, np.int64))
            return Transformer(tuple(transforms))(picked) if coding else picked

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
        self.normal = Scatters(np.empty((classes, 0)), np.empty((1, 0, 0)), np.ones((2, classes)))
        if joint:
            unsettled = OpenMoments.of(
                replace(train, values=inputs(train.values)), recipe.kind == "linear"
            )
            # A ranking needs far fewer digits of EM than a model does.
            moments = unsettled.settle(design.n_jobs, 1e-5)
            parts = moments.weight, moments.observed, moments.mean, moments.scatter
            self.normal = steadied(*parts, depth)
        arranged, shared = list(joint), set(joint)
        additive: list[np.ndarray] = []
        for family, group in blocks(batch.schema):
            if columns := [j for j in group if j not in shared]:
                arranged += columns
                additive += self._alone(family, train.select(columns), recipe, cells[:, columns])
        self.additive = np.array(additive).reshape(len(additive), classes, len(rows))
        self.order = np.argsort(arranged, kind="stable")
        self.sizes = np.bincount(arranged)
        """The inputs that each column gives: several, for a category as 0/1 columns."""

    def _alone(
        self, family: Family, train: Batch, recipe: Recipe, cells: np.ndarray
    ) -> list[np.ndarray]:
        """The scores (classes, rows) of each of some columns that are independent of all others."""
        block, found = family.summarize(train, "naive"), []
        for j, x in enumerate(cells.T):
            if (scorer := block.column_scorer(j, recipe)) is not None:
                found.append(scorer(x, self.codes, self.removed)[0])
                continue
            # With no formula the rows are those of a fold, and a plain estimate scores them.
            column = train.select([j])
            context = Context(recipe, column.schema.names, train.classes)
            found.append(np.zeros((len(train.classes), len(x))))
            if density := family.summarize(column, "naive").estimate(context).density:
                found[-1] += density.log_likelihood(Columns.of_matrix(x[:, None]))[:, : len(x)]
        return found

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


def _has_formulas(batch: Batch, recipe: Recipe) -> bool:
    """Whether every family can leave a row out of one column."""
    empty = batch.slice(0, 0)
    return all(
        family.summarize(empty.select(columns[:1]), "naive").column_scorer(0, recipe)
        for family, columns in blocks(batch.schema)
    )


class SubsetScorer:
    """Scores subsets of up to `depth` columns under a fixed model, held out by row or by group."""

    def __init__(self, batch: Batch, recipe: Recipe, design: Design, depth: int) -> None:
        cells = len(batch.classes) * batch.values.width * batch.values.count
        what = "classes x columns x rows to rank columns by"
        limits.require(cells, limits.TABLE_CELLS, what, "Rank them on a sample of the rows.")
        folds: Sequence[np.ndarray | None] = [None]
        by_group = not design.by_row and several_units(batch, design.units)
        if by_group or not _has_formulas(batch, recipe):
            dealt = deal(batch, design._replace(frequencies=False), _FOLDS if by_group else FOLDS)
            folds = [fold.rows for fold in dealt]
        self._trials = [_Trial(batch, rows, recipe, design, depth) for rows in folds]
        self._n_jobs = design.n_jobs
        self.method = "leave-one-out"
        if len(folds) > 1:
            self.method = (
                f"{len(folds)}-fold cross-validation{' of whole groups' if by_group else ''}"
            )
        elif self._trials[0].gaps:
            self.method = "leave-one-out (approximate, because of gaps)"

    def __call__(self, nodes: np.ndarray) -> np.ndarray:
        """The log loss and the accuracy of each subset of a `tree`, as (subsets, 2)."""
        count = int(nodes[-1, 2]) + 1
        totals = sum(trial.totals(nodes, count, self._n_jobs) for trial in self._trials)
        return ratio(np.asarray(totals), np.sum([trial.weights.sum() for trial in self._trials]))
