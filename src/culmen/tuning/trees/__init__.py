"""The learner of thresholds and interactions: boosted trees, stopped early on held-out rows."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from culmen.families.base import new_scores
from culmen.families.trees import Trees
from culmen.kernels import boosting
from culmen.kernels.threads import spread
from culmen.model.basis import Basis
from culmen.model.components.trees import Boosted
from culmen.tables.batch import Batch
from culmen.tuning.learner import Chosen, Proposal
from culmen.tuning.stacking import stack
from culmen.tuning.trees.binned import Binned
from culmen.tuning.validation import CrossValidation

_FEWEST_ROWS, _MOST_CLASSES = 40, 32
"""On fewer rows trees do more harm than good, and with more classes they are slow to learn."""
_MOST_CELLS = 50_000
"""Columns x classes, past which the sums of a tree's leaves would take too much memory."""
_RATE, _RIDGE, _LEAST_CURVATURE = 0.12, 1.2, 0.15
_ROW_SHARE, _COLUMN_SHARE, _MOST_COLUMNS, _NOISE = 0.9, 0.8, 300, 1.5
"""What each tree sees, and how far a column's gain may be raised at random."""
_LEAVES = 4, 32
"""Leaves grow as half the square root of the rows, within these bounds."""
_MOST_TREES, _MOST_VALUES = 300, 60_000
"""The second bounds trees x leaves x classes, and so the file."""
_BLOCK, _TOLERANCE = 10, 0.001
"""Boosting stops once so many more trees gain less than this share of the loss."""
_MORE_TREES = 1.2
"""The whole sample bears more trees than a fold's rows do."""
_REVIEWS, _REVIEWED_WORK = (20, 40, 80, 160), 3e6
"""After so many trees, and trees x cells x classes, it is asked whether to go on."""
_BEHIND, _LEAST_GAIN = 0.01, 0.03
"""Trees whose loss is so much higher must save this share of that shortfall in a blend."""


class _Boosting:
    """Trees that learn from all rows but those that are `held`."""

    def __init__(
        self, validation: CrossValidation, binned: Binned, start: np.ndarray, held: slice, seed: int
    ) -> None:
        classes, count = start.shape
        self._binned, self.scores = binned, np.zeros_like(new_scores(classes, count))
        self.scores[:, :count] = start
        self._rows = np.zeros_like(new_scores(3, count))
        truth, weights, judged = self._rows
        truth[:count], weights[:count] = validation.sample.codes, validation.weights
        judged[:count][held], weights[held] = validation.judged_weights[held], 0.0
        self._state = np.array([seed % 2**64], np.uint64)
        least = _LEAST_CURVATURE * 2 / classes
        columns = min(_COLUMN_SHARE, _MOST_COLUMNS / len(binned.bins))
        self._settings = np.array([_RATE, _RIDGE, least, _ROW_SHARE, columns, _NOISE])
        self._shape = int(np.clip(count**0.5 / 2, *_LEAVES)), 1 if classes == 2 else classes
        self.most = min(_MOST_TREES, _MOST_VALUES // math.prod(self._shape))
        self._splits: list[np.ndarray] = []
        self._values: list[np.ndarray] = []

    def grow(self, count: int) -> np.ndarray:
        """Add trees, and return the held-out loss after each."""
        binned, losses, (truth, weights, judged) = self._binned, np.empty(count), self._rows
        self._splits.append(np.full((count, self._shape[0] - 1, 4), -1.0))
        self._values.append(np.zeros((count, *self._shape)))
        table = binned.bins, binned.places, binned.starts, binned.exact, truth, weights, judged
        found = self.scores, self._splits[-1], self._values[-1], losses
        boosting.grow(*table, self._settings, self._state, *found)
        return losses

    def trees(self, count: int) -> tuple[Basis, Trees] | None:
        """The first `count` of them."""
        splits, values = (np.concatenate(parts)[:count] for parts in (self._splits, self._values))
        return self._binned.trees(splits, values)


@dataclass
class _Proposal(Proposal):
    scores: list[np.ndarray]
    sample: Batch
    whole: _Boosting
    count: int

    def chosen(self, weights: np.ndarray, strengths: np.ndarray) -> Chosen:
        if not weights[0]:
            return Chosen()
        self.whole.grow(self.count)
        if (found := self.whole.trees(self.count)) is None:
            return Chosen()
        (basis, trees), sample = found, self.sample
        counts = trees.tally(basis.of(sample.values), sample.codes, sample.row_weights)
        return Chosen([Boosted(basis, trees, float(weights[0]), counts)], ["boosted trees"])


def propose(validation: CrossValidation, seed: int) -> Proposal | None:
    sample, classes = validation.sample, len(validation.sizes)
    if validation.judged < _FEWEST_ROWS or classes > _MOST_CLASSES:
        return None
    if (
        not (validation.numbers or validation.categories)
        or classes * sample.values.width > _MOST_CELLS
    ):
        return None
    binned = Binned(validation)
    start = np.repeat(np.log(sample.class_weights())[:, None], validation.count, axis=1)
    folds = [
        _Boosting(validation, binned, start, fold, seed + i)
        for i, fold in enumerate(validation.folds)
    ]
    losses = np.empty(0)
    while len(losses) < folds[0].most:
        more = np.sum(spread(lambda fold: fold.grow(_BLOCK), folds, validation.n_jobs), axis=0)
        before, losses = losses.min(initial=np.inf), np.append(losses, more)
        if more.min() > before * (1 - _TOLERANCE):
            break
        costly = len(losses) * binned.bins.size * classes > _REVIEWED_WORK
        if len(losses) in _REVIEWS and costly and _is_hopeless(validation, folds, start):
            return None
    count, scores = int(losses.argmin()) + 1, np.zeros_like(start)
    for boosted, fold in zip(folds, validation.folds, strict=True):
        if found := boosted.trees(count):
            basis, trees = found
            held = basis.of(sample.values.slice(fold.start, fold.stop))
            scores[:, fold] = trees.log_likelihood(held)[:, : held.count] + trees.average[:, None]
    whole = _Boosting(validation, binned, start, slice(0), seed)
    return _Proposal([validation.relative(scores)], sample, whole, int(count * _MORE_TREES))


def _is_hopeless(validation: CrossValidation, folds: list[_Boosting], start: np.ndarray) -> bool:
    """Whether the trees are behind the other learners, and add little to them."""
    held = [boosted.scores[:, fold] for boosted, fold in zip(folds, validation.folds, strict=True)]
    others = stack(validation, validation.candidates, [0.0] * len(validation.candidates))
    rival, own = (
        validation.relative(scores - start)
        for scores in (others.scores(validation, validation.candidates), np.hstack(held))
    )
    before = validation.loss(rival)
    both = validation.weigh(np.array([rival, own]), np.eye(2), np.array([0.7, 0.3]), 0.01)[1]
    behind = validation.loss(own) / before - 1
    return behind > _BEHIND and 1 - both / before < _LEAST_GAIN * behind
