"""Evidence from one column at a time: a histogram for each class, with a weight for each column."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from culmen.families.categorical import Categorical, LevelCounts
from culmen.tables.values import Columns
from culmen.tuning.judge import Judge
from culmen.tuning.views import View

_MOST_WEIGHTS = 64
"""Past this many columns, they share one weight."""


def smoothed(counts: LevelCounts, evidence: np.ndarray | None = None) -> Categorical:
    """Each class's shares, drawn toward everyone's, so that a rare level is weak evidence."""
    tables = []
    for tally in counts.counts:
        overall, rows = tally.sum(axis=0) + 0.5, tally.sum(axis=1, keepdims=True) + 1e-9
        # In proportion to the class, so that a level that nobody has favours nobody.
        pretend = rows * (len(overall) * len(rows) / rows.sum())
        table = tally + pretend * (overall / overall.sum())
        tables.append(table / table.sum(axis=1, keepdims=True))
    return Categorical(tuple(tables), evidence)


class Histograms(NamedTuple):
    """Categorical columns, then binned numeric ones, and the weight of each."""

    categories: tuple[int, ...]
    bins: View
    evidence: np.ndarray


def weigh_histograms(
    judge: Judge, categories: tuple[int, ...], bins: View
) -> tuple[Histograms, np.ndarray]:
    """Fit the column weights, and score each fold with weights that were fitted without it."""
    sample, schema = judge.sample, judge.sample.schema
    sizes = [len(schema.levels[schema.names[j]]) for j in categories] + bins.bin_counts
    cells = sample.values.select(np.array(categories, np.int64)).dense()
    if bins.columns:
        cells = np.hstack([cells, bins.of(sample.values).dense()])
    values, classes, width = Columns.of_matrix(cells), len(sample.classes), len(sizes)
    apart = width <= _MOST_WEIGHTS and width * classes * judge.count <= 2e7
    edges = np.cumsum([0, *sizes])
    places = np.where(np.isnan(cells), edges[-1], cells + edges[:-1]).astype(np.intp).T
    scores = np.empty((width if apart else 1, classes, judge.count))
    for codes, fold in zip(judge.training_codes, judge.folds, strict=True):
        density = smoothed(LevelCounts.of_rows(values, codes, sample.weights, classes, sizes))
        if apart:
            table = np.concatenate([*density.log_tables, np.zeros((classes, 1))], axis=1)
            scores[:, :, fold] = table[:, places[:, fold]].transpose(1, 0, 2)
        else:
            held = values.slice(fold.start, fold.stop)
            scores[0, :, fold] = density.log_likelihood(held)[:, : held.count]
    stack = np.array([judge.relative(own) for own in scores])
    # Weights are drawn toward each other, and hardly toward zero.
    count = len(stack)
    ridge = 10.0 * (np.eye(count) - 1 / count) + 1 / count**2
    weights, fitted, held_out = np.full(count, 0.2), [], np.zeros(stack.shape[1:])
    for fold in judge.folds:
        weights = judge.weigh(stack, ridge, weights, 0.01, without=fold)[0]
        held_out[:, fold] = np.einsum("a,acr->cr", weights, stack[:, :, fold])
        fitted.append(weights)
    return Histograms(categories, bins, np.mean(fitted, axis=0) + np.zeros(width)), held_out
