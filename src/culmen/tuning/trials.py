"""Trying shapes on held-out rows."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, reduce
from typing import NamedTuple, TypeVar

import numpy as np

from culmen.families.normal.regularised import LADDERS, Parts, Shape
from culmen.kernels.threads import spread
from culmen.tuning.judge import Judge
from culmen.tuning.sorter import Clusters, Filled, Filler, moments_of, scaled
from culmen.tuning.views import View

T = TypeVar("T")


class Bench:
    """A view of the sample, with what each fold's training rows make of it."""

    def __init__(self, judge: Judge, view: View) -> None:
        self.judge, self.view, sample = judge, view, judge.sample
        self.values = view.of(sample.values)
        self.unit, width = view.units, len(view.columns)
        cells = len(sample.classes) * width * width
        self.full = cells <= 1e7 and (width <= 256 or judge.count >= 2 * width)
        """Whether correlations are affordable, and could be learnt."""
        self._n_jobs = judge.n_jobs if judge.count * (cells + 400) > 2e6 else 1
        missing = np.isnan(self.values.dense()).mean(axis=0)
        self.gaps = self.full and bool(missing.any())
        if self.gaps and missing.mean() < 0.05 and missing.max() < 0.25:
            # A few gaps hardly sway the search, so they are filled once, blind to the classes.
            codes = np.zeros(judge.count, np.int32)
            filler = Filler.learn(self.values, codes, sample.weights, 1, self.unit)
            self.values, self.gaps = filler.fill(self.values, codes, judge.weights).values, False
        self.held = [self.values.slice(fold.start, fold.stop) for fold in judge.folds]
        self.filled = self.each_fold(lambda fold: self.fill(judge.training_codes[fold]))

    def each_fold(self, work: Callable[[int], T], folds: range | None = None) -> list[T]:
        return spread(work, range(len(self.held)) if folds is None else folds, self._n_jobs)

    def filler(self, codes: np.ndarray) -> Filler:
        sample = self.judge.sample
        return Filler.learn(self.values, codes, sample.weights, len(sample.classes), self.unit)

    def fill(self, codes: np.ndarray) -> Filled:
        if not self.gaps:
            return Filled(self.values, None)
        return self.filler(codes).fill(self.values, codes, self.judge.weights * (codes >= 0))

    @cached_property
    def scaled(self) -> list[np.ndarray]:
        if not self.gaps:
            return [scaled(self.values, self.unit)] * len(self.filled)
        return [scaled(filled.values, self.unit) for filled in self.filled]


class Result(NamedTuple):
    trial: Trial
    shape: Shape
    loss: float
    quick_scores: np.ndarray

    def scores(self) -> np.ndarray:
        """Held-out scores of every row."""
        judge = self.trial.bench.judge
        if judge.quick == len(judge.folds):
            return self.quick_scores
        rest = self.trial.score(self.shape, range(judge.quick, len(judge.folds)))
        first = self.quick_scores[:, : judge.folds[judge.quick].start]
        return judge.relative(np.concatenate([first, rest], axis=1))


class Trial:
    """A view and a number of clusters for each class, under which shapes are compared."""

    def __init__(self, bench: Bench, sizes: np.ndarray, seed: int = 0) -> None:
        self.bench, self.sizes, self.seed = bench, sizes, seed
        self._scaled = bench.scaled if sizes.max() > 1 else None
        self._parts: dict[int, Parts] = {}
        # Scores are large, so only those of the shapes that won a climb are kept.
        self._losses: dict[Shape, float] = {}
        self._winners: dict[Shape, Result] = {}

    def parts(self, fold: int) -> Parts:
        """The moments of a fold's training rows."""
        if fold not in self._parts:
            bench, judge = self.bench, self.bench.judge
            codes, sizes = judge.training_codes[fold], self.sizes
            if self._scaled is not None:
                rows = self._scaled[fold]
                clusters = Clusters.learn(rows, codes, judge.weights, sizes, self.seed)
                codes, sizes = clusters.assign(rows, codes), clusters.sizes
            weights, (values, lost) = judge.sample.weights, bench.filled[fold]
            moments = moments_of(values, codes, weights, int(sizes.sum()), bench.full)
            self._parts[fold] = Parts(moments, sizes, bench.unit, lost)
        return self._parts[fold]

    def score(self, shape: Shape, folds: range) -> np.ndarray:
        def one(fold: int) -> np.ndarray:
            held = self.bench.held[fold]
            return self.parts(fold).density(shape).log_likelihood(held, True)[:, : held.count]

        return np.concatenate(self.bench.each_fold(one, folds), axis=1)

    def _run(self, shape: Shape) -> Result:
        if shape in self._winners:
            return self._winners[shape]
        judge = self.bench.judge
        scores = judge.relative(self.score(shape, range(judge.quick)))
        self._losses[shape] = judge.loss(scores)
        return Result(self, shape, self._losses[shape], scores)

    def _challenge(self, holder: Result, shape: Shape) -> Result:
        """The result of `shape` if that is clearly better, and otherwise `holder`."""
        if not better(self._losses.get(shape, -np.inf), holder.loss):
            return holder
        return other if better((other := self._run(shape)).loss, holder.loss) else holder

    def climb(self, starts: list[Shape], settings: tuple[str, ...]) -> Result:
        """From the best start, move each setting along its ladder while that clearly helps."""
        best = reduce(self._challenge, starts[1:], self._run(starts[0]))
        for name in settings:
            if name == "shrinkage" and not (self.bench.full and self.bench.values.width > 1):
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
        self._winners[best.shape] = best
        return best


def better(challenger: float, holder: float) -> bool:
    """Whether a loss is lower by enough to be worth a change."""
    return challenger < holder * 0.999 - 0.1
