"""Evidence from one column at a time: a histogram for each class, with a weight for each column."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from culmen.families.categorical import LevelCounts
from culmen.model.basis import NO_BASIS, Basis
from culmen.model.components.histograms import Histograms, smoothed
from culmen.model.veil import FEWEST_KEPT
from culmen.tables.batch import Batch
from culmen.tables.values import Columns
from culmen.tuning.bases import Numbers
from culmen.tuning.learner import Chosen, Proposal
from culmen.tuning.validation import CrossValidation

_MOST_WEIGHTS, _MOST_SCORES = 64, 2e7
"""Past so many columns, or columns x classes x rows, they share one weight."""
_MOST_NUMBERS = 256
"""Past this, histograms cost more time than they gain."""
_BINS_FACTOR, _BINS = 1.5, (3, 24)
"""Bins grow as the cube root of a class's rows, as in Rice's rule, within these bounds."""
_PULL = 10.0
"""The ridge that draws the columns' weights toward each other."""


@dataclass
class _Proposal(Proposal):
    scores: list[np.ndarray]
    sample: Batch
    categories: tuple[int, ...]
    basis: Basis
    evidence: np.ndarray
    words: str

    def chosen(self, weights: np.ndarray, strengths: np.ndarray) -> Chosen:
        if not (evidence := self.evidence * weights[0]).any():
            return Chosen()
        first = len(self.categories)
        categories = tuple(self.categories[i] for i in np.flatnonzero(evidence[:first]))
        basis = self.basis.take(np.flatnonzero(evidence[first:]).tolist())
        empty = LevelCounts(
            tuple(np.zeros((len(self.sample.classes), n)) for n in basis.bin_counts)
        )
        return Chosen([Histograms(basis, categories, evidence[evidence > 0], empty)], [self.words])


def histogram_bins(numbers: Numbers, rows: float) -> Basis:
    """For classes of about so many `rows`."""
    return numbers.binned(int(np.clip(round(_BINS_FACTOR * rows ** (1 / 3)), *_BINS)))


def propose(validation: CrossValidation, seed: int) -> Proposal | None:
    numbers, categories, bins = validation.numbers, validation.categories, NO_BASIS
    if not (numbers or categories) or (numbers and len(numbers.columns) > _MOST_NUMBERS):
        return None
    if numbers:
        bins = histogram_bins(numbers, validation.count / len(validation.sizes))
    return weighed(validation, categories, bins, "a histogram of each column")


def weighed(
    validation: CrossValidation, categories: tuple[int, ...], bins: Basis, words: str
) -> Proposal:
    """Fit the column weights, and score each fold with weights that were fitted without it."""
    sample, schema = validation.sample, validation.sample.schema
    sizes = [len(schema.levels[schema.names[j]]) for j in categories] + bins.bin_counts
    cells = sample.values.select(np.array(categories, np.int64)).dense()
    for column in cells.T:  # As in the model, which will not keep a rare level.
        levels = np.nan_to_num(column + 1).astype(np.intp)
        column[np.bincount(levels)[levels] < FEWEST_KEPT] = np.nan
    if bins.columns:
        cells = np.hstack([cells, bins.of(sample.values).dense()])
    values, classes, width = Columns.of_matrix(cells), len(sample.classes), len(sizes)
    apart = width <= _MOST_WEIGHTS and width * classes * validation.count <= _MOST_SCORES
    edges = np.cumsum([0, *sizes])
    places = np.where(np.isnan(cells), edges[-1], cells + edges[:-1]).astype(np.intp).T
    scores = np.empty((width if apart else 1, classes, validation.count))
    for codes, fold in zip(validation.training_codes, validation.folds, strict=True):
        density = smoothed(LevelCounts.of_rows(values, codes, sample.weights, classes, sizes))
        if apart:
            table = np.concatenate([*density.log_tables, np.zeros((classes, 1))], axis=1)
            scores[:, :, fold] = table[:, places[:, fold]].transpose(1, 0, 2)
        else:
            held = values.slice(fold.start, fold.stop)
            scores[0, :, fold] = density.log_likelihood(held)[:, : held.count]
    stack = np.array([validation.relative(column) for column in scores])
    # Weights are drawn toward each other, and hardly toward zero.
    count = len(stack)
    ridge = _PULL * (np.eye(count) - 1 / count) + 1 / count**2
    weights, fitted, held_out = np.full(count, 0.2), [], np.zeros(stack.shape[1:])
    for fold in validation.folds:
        weights = validation.weigh(stack, ridge, weights, 0.01, without=fold)[0]
        held_out[:, fold] = np.einsum("a,acr->cr", weights, stack[:, :, fold])
        fitted.append(weights)
    evidence = np.mean(fitted, axis=0) + np.zeros(width)
    return _Proposal([held_out], sample, categories, bins, evidence, words)
