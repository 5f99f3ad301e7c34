"""Leave-one-out in closed form, block by block.

Each block scores a row as if the weight `removed` had been taken from it, and says which rows
that formula cannot be trusted for: those that nearly define their class's spread on their own.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from culmen.blocks import normal
from culmen.blocks.base import Recipe, new_scores, ratio
from culmen.blocks.correlated import Correlated
from culmen.blocks.independent import ColumnMoments, Independent
from culmen.blocks.joint import JointMoments
from culmen.blocks.multinomial import Totals
from culmen.kernels import bayes, holdout, linalg
from culmen.kernels.threads import spans
from culmen.model import indicators
from culmen.model.model import Model
from culmen.model.term import Term
from culmen.tables.values import Columns, Values

SAFE = 1e-3
"""A row that leaves less than this share of a sum behind is refitted: subtraction loses digits."""

Scored: TypeAlias = tuple[np.ndarray, np.ndarray]
"""Relative scores (classes, rows), and which rows need a real refit."""
Scorer: TypeAlias = Callable[[Values, np.ndarray, np.ndarray], Scored]
"""Takes rows, their class codes, and the weight to remove from each."""


def closed_form(
    model: Model, values: Values, codes: np.ndarray, removed: np.ndarray, n_jobs: int | None = None
) -> Scored | None:
    """Held-out probabilities (rows, classes) of the rows that `model` was fitted to, and which
    rows need a refit; `None` if the model has no exact formula."""
    if model.learned is None or model.unmeasured:
        return None
    terms = [term for term in model.terms if term.weight]
    scorers = [(term, own) for term in terms if (own := _scorer(model, term))]
    if len(scorers) < len(terms):
        return None
    out, unsafe = np.empty((values.count, len(model.classes))), np.zeros(values.count, bool)
    smallest = model.counts.min()

    def fill(part: Values, rows: slice) -> None:
        total = new_scores(len(model.classes), part.count)
        total[:] = 0.0
        own, taken = codes[rows], removed[rows]
        if smallest * (1 - SAFE) <= taken.max():
            unsafe[rows] = model.counts[own] * (1 - SAFE) <= taken
        with np.errstate(all="ignore"):  # Only rows that will be refitted meet such values.
            for term, scorer in scorers:
                scores, doubtful = scorer(term.inputs(part), own, taken)
                total[:, : part.count] += scores[:, : part.count]
                unsafe[rows] |= doubtful
        bayes.posterior(total, model.log_priors, False, out[rows])

    model.by_chunk(values, fill, n_jobs)
    return out, unsafe & (removed > 0)


def _scorer(model: Model, term: Term) -> Scorer | None:
    if term.transforms is not None and isinstance(term.density, Correlated):
        places = indicators.places(model.schema, model.indicators, term)
        joint: Any = (model.learned or {})["normal"]
        return _correlated(term.density, joint, places, model.recipe)
    family = model.schema.families[term.columns[0]]
    block: Any = (model.learned or {})[family]
    used = np.searchsorted(model.schema.groups[family], term.index)
    if isinstance(term.density, Correlated):
        return _correlated(term.density, block, used, model.recipe)
    if isinstance(term.density, Independent):
        return _independent(term.density, block, used, model.recipe)
    if isinstance(block, Totals) and block.observed is not None:
        return lambda *rows: _draws_with_gaps(block, used, model.recipe, term.density, *rows)
    if isinstance(block, Totals):
        return lambda *rows: _draws(block, model.recipe.smoothing, term.density, *rows)

    def by_column(values: Values, codes: np.ndarray, removed: np.ndarray) -> Scored:
        scores, unsafe = np.zeros((len(model.classes), len(codes))), np.zeros(len(codes), bool)
        for j, x in zip(used, values.dense().T, strict=True):
            own, doubtful = column_scores(block, j, model.recipe, x, codes, removed)
            scores += own
            unsafe |= doubtful
        return scores, unsafe

    return by_column


def _correlated(
    density: Correlated, block: JointMoments, used: np.ndarray, recipe: Recipe
) -> Scorer | None:
    own, width = block.select(used), len(used)
    gaps = ~np.isclose(block.observed, block.weight[:, None], 1e-12, 0.0).all(axis=0)
    if (gaps & block.observed.any(axis=0)).any():
        return None
    if recipe.shrinkage or (recipe.pooling and not own.pooled):
        return None
    classes = len(own.weight)
    totals = np.full(classes, own.weight.sum()) if own.pooled else own.weight
    count = (totals if recipe.estimate == "mle" else own.df + np.zeros(classes))[:, None]
    textbook = own.scatter / count[: len(own.scatter), :, None]
    if textbook.shape != density.covariance.shape or not np.allclose(
        textbook, density.covariance, 1e-12, 0.0
    ):
        return None  # Spread was borrowed, and what is lent changes with every row.
    between = np.empty((0, 0))
    if own.pooled:
        between = np.ascontiguousarray(density.distances(Columns.of_matrix(own.mean))[0] / count)
    log_det = density.log_det + width * np.log(count[:, 0])
    sizes, estimate = np.array([own.weight, totals]), holdout.ESTIMATES[recipe.estimate]
    # The weight that can go before a class is empty, or the engine would begin to borrow.
    needed = classes + width if own.pooled else max(width + 1, 2.5)
    spare = np.minimum(totals - needed, own.weight * (1 - SAFE))
    variances = density.covariance.diagonal(0, 1, 2)
    weakest = (density.factor.diagonal(0, 1, 2) ** 2 / variances).min()
    least = max(SAFE, 2 * linalg.DEPENDENT / weakest)

    def scorer(values: Values, codes: np.ndarray, removed: np.ndarray) -> Scored:
        distances, dimensions = density.distances(values)
        out, shares = np.empty(distances.shape), np.empty(len(codes))
        squares = np.ascontiguousarray(distances / count)
        state = squares, log_det, between, float(width), sizes, estimate
        holdout.correlated(*state, codes, removed, out, shares)
        unsafe = ~(shares >= least)
        if spare.min() < removed.max():
            unsafe |= spare[codes] < removed
        if not dimensions.all():
            out[:, dimensions == 0], unsafe[dimensions == 0] = 0.0, False
        return out, unsafe

    return scorer


def _independent(
    density: Independent, block: ColumnMoments, used: np.ndarray, recipe: Recipe
) -> Scorer | None:
    moments = np.array([block.observed[:, used], block.mean[:, used], block.squares[:, used]])
    if not (normal.has_spread(moments[2], moments[0], moments[1]) & (moments[0] > 2)).all():
        return None
    estimate = holdout.ESTIMATES[recipe.estimate]

    def scorer(values: Values, codes: np.ndarray, removed: np.ndarray) -> Scored:
        out, shares = density.log_likelihood(values), np.empty(len(codes))
        holdout.independent(values.dense(), moments, estimate, codes, removed, out, shares)
        return out, shares < SAFE

    return scorer


def column_scores(
    block: Any, j: int, recipe: Recipe, x: np.ndarray, codes: np.ndarray, removed: np.ndarray
) -> Scored:
    """The scores of column `j` of a categorical or a Poisson block, whose cells are `x`."""
    if hasattr(block, "counts"):
        return _levels(block.counts[j], recipe.smoothing, x, codes, removed)
    return _counts(block.observed[:, j], block.moments.mean[:, j], x, codes, removed)


def _levels(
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
    own = np.log(np.maximum(ratio(left + smoothing, whole[codes] - removed), 1e-300))
    scores[codes, rows] = np.where(removed > 0, own, scores[codes, rows])
    lost = (left > 0) & (left + smoothing < SAFE * removed)
    return scores * known, (x == x) & (lost | (seen[codes] * (1 - SAFE) <= removed))


def _counts(
    seen: np.ndarray, mean: np.ndarray, x: np.ndarray, codes: np.ndarray, removed: np.ndarray
) -> Scored:
    known, x, sums = x == x, np.nan_to_num(x), seen * mean
    taken = (np.arange(len(seen))[:, None] == codes) * removed
    weight, total = seen[:, None] - taken, np.maximum(sums[:, None] - taken * x, 0.0)
    rate = ratio(total, weight)
    if not total.all():
        overall = ratio(total.sum(axis=0), weight.sum(axis=0))
        rate = np.where(total > 0, rate, np.minimum(0.5 / np.maximum(weight, 1.0), overall))
    scores = x * np.log(np.maximum(rate, 1e-300)) - rate
    unsafe = (seen[codes] * (1 - SAFE) <= removed) | (sums[codes] * (1 - SAFE) < removed * x)
    return scores * known, known & unsafe


def _draws(
    block: Totals,
    smoothing: float,
    density: Any,
    values: Values,
    codes: np.ndarray,
    removed: np.ndarray,
) -> Scored:
    from scipy.sparse import csr_array

    starts, columns, cells = values.csr()
    span, count = slice(starts[0], starts[-1]), len(codes)
    parts = np.nan_to_num(cells[span]), columns[span].copy(), starts - starts[0]
    matrix = csr_array(parts, shape=(count, values.width))
    matrix.sum_duplicates()
    rows, x = np.repeat(np.arange(count), np.diff(matrix.indptr)), matrix.data
    drawn, length = block.totals.sum(axis=1)[codes], np.bincount(rows, x, count)
    left = np.maximum(block.totals[codes[rows], matrix.indices] - removed[rows] * x, 0.0)
    whole = drawn - removed * length + smoothing * values.width
    logs = np.log(np.maximum(ratio(left + smoothing, whole[rows]), 1e-300))
    scores = density.log_likelihood(values)
    scores[codes, np.arange(count)] = np.bincount(rows, x * logs, count)
    lost = np.bincount(rows, (left > 0) & (left + smoothing < SAFE * x * removed[rows]), count)
    return scores, (lost > 0) | (drawn * (1 - SAFE) < removed * length)


def _draws_with_gaps(
    block: Any,
    used: np.ndarray,
    recipe: Recipe,
    density: Any,
    values: Values,
    codes: np.ndarray,
    removed: np.ndarray,
) -> Scored:
    """A gap counts as its column's mean, so a row that leaves moves every total of its class."""
    scores, unsafe = density.log_likelihood(values), np.empty(len(codes), bool)
    sums, seen = block.totals[:, used], block.observed[:, used]
    for start, stop in spans(len(codes), max(1, (1 << 20) // values.width)):
        x, own = values.slice(start, stop).dense(), codes[start:stop]
        known, x = x == x, np.nan_to_num(x)
        taken = removed[start:stop, None] * known
        left, rest = np.maximum(sums[own] - taken * x, 0.0), seen[own] - taken
        totals = ratio(left, rest) * (block.weight[own] - removed[start:stop])[:, None]
        shares = totals + recipe.smoothing
        shares = ratio(shares, (shares * known).sum(axis=1, keepdims=True))
        scores[own, np.arange(start, stop)] = (x * np.log(np.maximum(shares, 1e-300))).sum(axis=1)
        lost = (rest <= SAFE * seen[own]) | ((left > 0) & (left < SAFE * sums[own]))
        unsafe[start:stop] = lost.any(axis=1) | ~left.any(axis=1)
    return scores, unsafe
