"""Trying shapes on held-out rows."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, reduce
from typing import NamedTuple, TypeVar

import numpy as np

from culmen.families.normal import clusters
from culmen.families.normal.clusters import Hierarchy
from culmen.families.normal.factor import MOST_DENSE
from culmen.families.normal.imputation import WIDE, Imputed, Imputer
from culmen.families.normal.regularised import FEW_COLUMNS, LADDERS, ComponentMoments, Shape
from culmen.families.normal.scatter import Layout, Scatter, most_rank
from culmen.kernels.threads import spread
from culmen.model.basis import Basis
from culmen.tuning.validation import CrossValidation

T = TypeVar("T")
_FEW_CELLS, _MOST_CELLS = 1e6, 1e7
"""Classes x columns x columns. Each class may have a covariance of its own up to the first, and up
to the second if it has twice as many rows as columns."""
_COARSE, _COUNTED_ROWS = 20, 1_000
"""A column is coarse if so many rows show no more values than that, and repeat them."""
_ROW_COST, _THREADED_WORK = 400, 2e6
"""In multiplications: a row's cost besides its covariances, and the work that repays threads."""
_FEW_GAPS, _FEW_IN_A_COLUMN = 0.05, 0.25


def _layout(validation: CrossValidation, width: int, coarse: int) -> Layout:
    """The richest moments that are worth their time and their room in the file."""
    classes = len(validation.sizes)
    if validation.table_rows - classes < coarse:
        return "low rank"
    cells, many = classes * width * width, validation.table_rows >= 2 * width * classes
    if cells <= (_MOST_CELLS if many else _FEW_CELLS) and (many or width <= WIDE):
        return "apart"
    few = width > FEW_COLUMNS and validation.table_rows <= min(most_rank(width), width / 2)
    return "low rank" if few or width > MOST_DENSE else "pooled"


class FoldedBasis:
    """The sample in one basis, with what each fold's training rows make of it."""

    def __init__(self, validation: CrossValidation, basis: Basis) -> None:
        self.validation, self.basis, sample = validation, basis, validation.sample
        self.values = basis.of(sample.values)
        self.unit, width = basis.units, len(basis.columns)
        cells = len(sample.classes) * width * width
        rows = self.values.dense()
        ordered = np.sort(rows[:_COUNTED_ROWS], axis=0)
        distinct = (np.diff(ordered, axis=0) > 0).sum(axis=0) + 1
        self.coarse = int((distinct <= min(_COARSE, (len(ordered) + 1) // 2)).sum())
        self.layout = _layout(validation, width, self.coarse)
        self._n_jobs = (
            validation.n_jobs if validation.count * (cells + _ROW_COST) > _THREADED_WORK else 1
        )
        missing = np.isnan(rows).mean(axis=0)
        self.gaps = bool(missing.any())
        few = missing.mean() < _FEW_GAPS and missing.max() < _FEW_IN_A_COLUMN
        if self.gaps and (few or width > WIDE):
            # A few gaps hardly sway the search, and among very many columns they are slow to
            # integrate out. So they are filled once, blind to the classes.
            codes = np.zeros(validation.count, np.int32)
            imputer = Imputer.learn(self.values, codes, sample.weights, 1, self.unit)
            self.values, self.gaps = (
                imputer.fill(self.values, codes, validation.weights).values,
                False,
            )
        self.held = [self.values.slice(fold.start, fold.stop) for fold in validation.folds]
        self.filled = self.each_fold(lambda fold: self.fill(validation.training_codes[fold]))

    def each_fold(self, work: Callable[[int], T], folds: range | None = None) -> list[T]:
        return spread(work, range(len(self.held)) if folds is None else folds, self._n_jobs)

    def fill(self, codes: np.ndarray) -> Imputed:
        if not self.gaps:
            return Imputed(self.values, None)
        sample = self.validation.sample
        imputer = Imputer.learn(self.values, codes, sample.weights, len(sample.classes), self.unit)
        return imputer.fill(self.values, codes, self.validation.weights * (codes >= 0))

    @cached_property
    def hierarchies(self) -> list[Hierarchy]:
        """The clusters of each fold's training rows."""
        weights, classes = self.validation.weights, len(self.validation.sizes)
        pairs = zip(self.filled, self.validation.training_codes, strict=True)
        return [Hierarchy(rows.values, self.unit, codes, weights, classes) for rows, codes in pairs]


class Candidate(NamedTuple):
    search: ShapeSearch
    shape: Shape
    loss: float
    quick_scores: np.ndarray

    def scores(self) -> np.ndarray:
        """Held-out scores of every row."""
        validation = self.search.folded.validation
        if validation.quick == len(validation.folds):
            return self.quick_scores
        rest = self.search.score(self.shape, range(validation.quick, len(validation.folds)))
        first = self.quick_scores[:, : validation.folds[validation.quick].start]
        return validation.relative(np.concatenate([first, rest], axis=1))


class ShapeSearch:
    """A basis and a number of splits of each class, under which shapes are compared."""

    def __init__(self, folded: FoldedBasis, depth: int = 0) -> None:
        self.folded, self.depth = folded, depth
        self._hierarchies = folded.hierarchies if depth else None
        self._parts: dict[int, ComponentMoments] = {}
        # Scores are large, so only those of the shapes that won a climb are kept.
        self._losses: dict[Shape, float] = {}
        self._winners: dict[Shape, np.ndarray] = {}

    def parts(self, fold: int) -> ComponentMoments:
        """The moments of a fold's training rows."""
        if fold not in self._parts:
            folded, validation = self.folded, self.folded.validation
            codes, classes = validation.training_codes[fold], len(validation.sizes)
            splits, codes = (
                self._hierarchies[fold].at(self.depth) if self._hierarchies else ((), codes)
            )
            edges, (values, lost) = clusters.edges(splits, classes), folded.filled[fold]
            scatter = Scatter.of(values, codes, validation.sample.weights, edges[-1], folded.layout)
            self._parts[fold] = ComponentMoments(
                scatter._replace(lost=lost).restored().blurred(edges, folded.coarse),
                edges,
                folded.unit,
            )
        return self._parts[fold]

    def score(self, shape: Shape, folds: range) -> np.ndarray:
        def one(fold: int) -> np.ndarray:
            held = self.folded.held[fold]
            return self.parts(fold).density(shape).log_likelihood(held, True)[:, : held.count]

        return np.concatenate(self.folded.each_fold(one, folds), axis=1)

    def _run(self, shape: Shape) -> Candidate:
        if shape in self._winners:
            return Candidate(self, shape, self._losses[shape], self._winners[shape])
        validation = self.folded.validation
        scores = validation.relative(self.score(shape, range(validation.quick)))
        self._losses[shape] = validation.loss(scores)
        return Candidate(self, shape, self._losses[shape], scores)

    def _challenge(self, holder: Candidate, shape: Shape) -> Candidate:
        """The result of `shape` if that is clearly better, and otherwise `holder`."""
        better = self.folded.validation.better
        if not better(self._losses.get(shape, -np.inf), holder.loss):
            return holder
        return other if better((other := self._run(shape)).loss, holder.loss) else holder

    def climb(self, starts: list[Shape], settings: tuple[str, ...]) -> Candidate:
        """From the best start, move each setting along its ladder while that clearly helps."""
        best = reduce(self._challenge, starts[1:], self._run(starts[0]))
        for name in settings:
            if name == "shrinkage" and self.folded.values.width == 1:
                continue
            ladder, before = LADDERS[name], best.shape
            for direction in (1, -1):
                while (
                    0 <= (rung := ladder.index(getattr(best.shape, name)) + direction) < len(ladder)
                ):
                    other = self._challenge(best, best.shape._replace(**{name: ladder[rung]}))
                    if other is best:
                        break
                    best = other
                if best.shape != before:
                    break
        self._winners[best.shape] = best.quick_scores
        return best
