"""Weighing the learners' candidates: one ridge regression of the true class on held-out scores.

No single candidate is picked, since on a small table that choice is mostly noise.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from culmen.tuning.validation import CrossValidation

TOO_FEW_ROWS = 8
"""Held-out rows below which a run of right calls is often luck."""
_RIDGE, _OFFSET_RIDGE = 1.0, 2.0
"""In units of log loss: a weight of 1 must win back about so many rows."""
_CAUTION, _CAUTION_ROWS = 0.05, 10
"""The ridge for each squared margin: a candidate that deals in large ones is seldom wrong, but
ruinously. It grows on tables of about so few rows, where a clean record may well be luck."""
_PULL, _LIKENESS = 20.0, 6.0
"""The ridge toward an average of the candidates, and how many standard errors of the loss one may
be behind the best before its part in that average falls by e."""
_LEAST_SHARE = 0.05
"""A candidate with less of the evidence is not worth its time and its room in the file."""
_OFFSET_CLASSES = 32
"""Past this, an offset for each class costs more time than it gains."""
_FAINT = 0.05
"""The least margin of a wide table's first candidate, so that it still ranks the classes."""
_BARRED = 1e30


class Stack(NamedTuple):
    weights: np.ndarray
    strengths: np.ndarray
    """Each weight times its candidate's usual margin."""
    offset: np.ndarray
    """For each class. It stands for the normalising constant of the product of densities."""

    def scores(self, validation: CrossValidation, scores: Sequence[np.ndarray]) -> np.ndarray:
        """The weighted sum, with the log priors, as (classes, rows)."""
        start = np.log(validation.sample.class_weights()) + self.offset
        total = np.repeat(start[:, None], validation.count, axis=1)
        for weight, candidate in zip(self.weights, scores, strict=True):
            if weight:
                total += weight * candidate[:, : validation.count]
        return total


def stack(validation: CrossValidation, scores: list[np.ndarray], floors: Sequence[float]) -> Stack:
    classes, count = len(validation.sizes), len(scores)
    if not scores:
        return Stack(np.empty(0), np.empty(0), np.zeros(classes))
    margins, rows = np.array([validation.margin(s) for s in scores]), max(validation.judged, 1)
    free = classes if classes <= _OFFSET_CLASSES else 0
    offsets = [np.outer(row, np.ones(validation.count)) for row in np.eye(free)]
    inputs = np.array([*scores, *map(validation.relative, offsets)])
    caution = _CAUTION + _CAUTION_ROWS**2 / rows**2
    ridge = np.append(_RIDGE + caution * margins**2, np.full(free, _OFFSET_RIDGE))
    if any(floors):  # Those take the place of what so few rows cannot show.
        ridge *= (TOO_FEW_ROWS / rows) ** 2
    floor = np.append(floors, np.full(free, -np.inf))
    start = np.maximum(np.append(1 / (count * (1 + margins)), np.zeros(free)), floor)
    pull = np.zeros((len(ridge), len(ridge)))
    if not any(floors):
        pull[:count, :count] = _toward_average(validation, inputs[:count], ridge, start)
    weights = validation.weigh(inputs, pull + np.diag(ridge), start, 1e-3, floor=floor)[0]
    strengths = weights[:count] * margins
    ridge[:count][(strengths < _LEAST_SHARE * strengths.sum()) & (floor[:count] == 0)] = _BARRED
    start_again = weights * (ridge < _BARRED)
    weights, loss = validation.weigh(inputs, pull + np.diag(ridge), start_again, floor=floor)
    weights[ridge == _BARRED] = 0.0
    if validation.is_wide and not any(floors):
        # The first candidate, a shrunk linear one, stands alone unless the blend is clearly better.
        faint = _FAINT / (1 + margins[:1])
        alone, least = validation.weigh(inputs[:1], ridge[:1, None], faint, floor=faint)
        if not validation.better(loss, least):
            weights = np.append(alone, np.zeros(len(weights) - 1))
    offset = weights[count:] if free else np.zeros(classes)
    return Stack(weights[:count], weights[:count] * margins, offset)


def _toward_average(
    validation: CrossValidation, scores: np.ndarray, ridge: np.ndarray, start: np.ndarray
) -> np.ndarray:
    """A penalty on shares of the evidence that stray from those of a plain average.

    Candidates say much the same, so few rows cannot tell their weights apart. A candidate's share
    is its weight over the one that it would get alone.
    """
    fits = [
        validation.weigh(one[None], ridge[i, None, None], start[i : i + 1], 0.01)
        for i, one in enumerate(scores)
    ]
    alone, losses = np.array([(max(weight[0], 1e-3), loss) for weight, loss in fits]).T
    shares = np.exp((losses.min() - losses) / (_LIKENESS * np.sqrt(losses.min() + 1)))
    apart = (np.eye(len(shares)) - shares[:, None] / shares.sum()) / alone
    return np.asarray(_PULL * apart.T @ apart)
