"""Evidence from one column at a time: a histogram for each class, with a weight for each column."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from culmen.families.categorical import Categorical, LevelCounts
from culmen.model.summary import Summary
from culmen.model.term import Term
from culmen.tables.batch import Batch
from culmen.tables.values import Columns
from culmen.tuning.bases import NO_BASIS, Basis
from culmen.tuning.learner import Component, Proposal
from culmen.tuning.validation import CrossValidation

_MOST_WEIGHTS, _MOST_SCORES = 64, 2e7
"""Past so many columns, or columns x classes x rows, they share one weight."""
_MOST_NUMBERS = 256
"""Past this, histograms cost more time than they gain."""
_BINS_FACTOR, _BINS = 1.5, (3, 24)
"""Bins grow as the cube root of a class's rows, as in Rice's rule, within these bounds."""
_PULL = 10.0
"""The ridge that draws the columns' weights toward each other."""


def smoothed(counts: LevelCounts, evidence: np.ndarray | None = None) -> Categorical:
    """Each class's shares, drawn toward everyone's, so that a rare level is weak evidence."""
    tables = []
    for tally in counts.counts:
        overall, rows = tally.sum(axis=0) + 0.5, tally.sum(axis=1, keepdims=True) + 1e-9
        # In proportion to the class, so that a level that nobody has favours nobody.
        prior_rows = rows * (len(overall) * len(rows) / rows.sum())
        table = tally + prior_rows * (overall / overall.sum())
        tables.append(table / table.sum(axis=1, keepdims=True))
    return Categorical(tuple(tables), evidence)


@dataclass(frozen=True)
class _Histograms(Component):
    """Categorical columns, then binned numeric ones, and the weight of each."""

    categories: tuple[int, ...]
    bins: Basis
    evidence: np.ndarray
    structures = ("a histogram of each column",)

    def summarize(self, batch: Batch) -> LevelCounts:
        """Of the bins. The naive model's summary has the categories."""
        if not self.bins.columns:
            return LevelCounts(())
        rows = batch.codes, batch.weights, len(batch.classes), self.bins.bin_counts
        return LevelCounts.of_rows(self.bins.of(batch.values), *rows)

    def terms(self, summary: LevelCounts, plain: Summary) -> list[Term]:
        tallies = dict(zip(plain.schema.categories, plain.level_counts, strict=True))
        first, terms = len(self.categories), []
        for columns, transforms, tables, weights in [
            (self.categories, None, [tallies[j] for j in self.categories], self.evidence[:first]),
            (self.bins.columns, self.bins.transforms, summary.counts, self.evidence[first:]),
        ]:
            if kept := np.flatnonzero(weights).tolist():
                density = smoothed(LevelCounts(tuple(tables[i] for i in kept)), weights[kept])
                chosen = transforms and tuple(transforms[i] for i in kept)
                terms.append(
                    Term(tuple(columns[i] for i in kept), density, chosen, describes=False)
                )
        return terms


@dataclass
class _Proposal(Proposal):
    scores: list[np.ndarray]
    histograms: _Histograms

    def component(self, weights: np.ndarray, strengths: np.ndarray) -> Component | None:
        evidence = self.histograms.evidence * weights[0]
        return replace(self.histograms, evidence=evidence) if weights[0] else None


def propose(validation: CrossValidation, seed: int) -> Proposal | None:
    """Fit the column weights, and score each fold with weights that were fitted without it."""
    numbers, categories, bins = validation.numbers, validation.categories, NO_BASIS
    if not (numbers or categories) or (numbers and len(numbers.columns) > _MOST_NUMBERS):
        return None
    if numbers:
        rows = validation.count / len(validation.sizes)
        bins = numbers.binned(int(np.clip(round(_BINS_FACTOR * rows ** (1 / 3)), *_BINS)))
    sample, schema = validation.sample, validation.sample.schema
    sizes = [len(schema.levels[schema.names[j]]) for j in categories] + bins.bin_counts
    cells = sample.values.select(np.array(categories, np.int64)).dense()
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
    return _Proposal([held_out], _Histograms(categories, bins, evidence))
