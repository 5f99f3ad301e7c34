"""Each column's part of each row's evidence.

A set of columns is worth the scores that the model gives when the others are integrated out, and a
column's part is its Shapley value in that game. Terms add up, so each is a game of its own. Where a
term's columns are independent, or few, the values are exact. Otherwise a column gets the mean of
its worth when it comes first and when it comes last, which is exact if columns interact only in
pairs, and the remainder is shared by how much those two differ.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import combinations
from math import comb
from typing import TYPE_CHECKING

import numpy as np

from culmen import limits
from culmen.families.base import ratio
from culmen.kernels.threads import spans
from culmen.tables.values import Columns, Values, as_columns

if TYPE_CHECKING:
    from culmen.model.model import Model
    from culmen.model.term import Term

_EXACT = 5
"""The most related columns for which every subset is scored."""
_CELLS = 1 << 21


def contributions(model: Model, values: Values, n_jobs: int | None = None) -> np.ndarray:
    """(rows, columns, classes), each centred over the classes.

    Summed over the columns and added to the log priors, they are the log probabilities but for a
    constant in each row.
    """
    shape = values.count, len(model.schema.names), len(model.classes)
    what = "contributions (rows x columns x classes)"
    limits.require(int(np.prod(shape)), limits.TABLE_CELLS, what, "Take some rows at a time.")
    out = np.zeros(shape)

    def fill(chunk: Values, rows: slice) -> None:
        for span in spans(chunk.count, max(_CELLS // (shape[1] * shape[2]), 64)):
            found = _of_model(model, as_columns(chunk.slice(*span)))
            out[rows][slice(*span)] = found.transpose(2, 0, 1)

    model.by_chunk(values, fill, n_jobs)
    return out


def _of_model(model: Model, values: Columns) -> np.ndarray:
    """As (columns, classes, rows)."""
    model.scores(values, True)  # Refuses a bad cell, whichever terms read it.
    found = np.zeros((values.width, len(model.classes), values.count))
    if model.unmeasured:  # Its terms do not simply add up.
        found[model.used] = _shapley(partial(model.scores, relative=True), values, model.used)
        return found
    for term in model.terms:
        if term.weight:
            columns, parts = _of_term(term, values)
            for j, part in zip(columns.tolist(), parts, strict=True):
                found[j] += term.weight * part
    return found * model.has_data(values) if model.telling else found


def _of_term(term: Term, values: Columns) -> tuple[np.ndarray, np.ndarray]:
    """A column may be listed twice, under two transforms."""
    score = partial(term.log_likelihood, relative=True)
    if term.stand_ins or (parts := term.density.parts(term.inputs(values))) is None:
        columns = np.unique(term.widest.index)
        return columns, _shapley(score, values, columns)
    parts = _centred(parts)
    return term.index, _completed(parts, _centred(score(values)[:, : values.count]), parts)


def _centred(scores: np.ndarray) -> np.ndarray:
    return np.asarray(scores - scores.mean(axis=-2, keepdims=True))


def _shapley(
    score: Callable[[Columns], np.ndarray], values: Columns, columns: np.ndarray
) -> np.ndarray:
    width = len(columns)
    remedy = "Use fewer columns, or the naive model."
    limits.require(width, limits.EXPLAINED_COLUMNS, "related columns to explain", remedy)

    def worth(absent: np.ndarray) -> np.ndarray:
        return _centred(score(values.without(absent) if len(absent) else values)[:, : values.count])

    whole = worth(columns[:0])
    if width > _EXACT:
        first = np.array([worth(np.delete(columns, j)) for j in range(width)])
        last = np.array([whole - worth(columns[[j]]) for j in range(width)])
        return _completed((first + last) / 2, whole, first - last)
    parts = np.repeat(whole[None] / width, width, axis=0)
    for size in range(1, width):
        for members in combinations(range(width), size):
            # A subset's worth counts for its members, and against those that would join it.
            shares = np.full(width, -1 / (width * comb(width - 1, size)))
            shares[list(members)] = 1 / (width * comb(width - 1, size - 1))
            parts += shares[:, None, None] * worth(np.delete(columns, members))
    return parts


def _completed(parts: np.ndarray, whole: np.ndarray, claims: np.ndarray) -> np.ndarray:
    """With what `parts` lack of `whole` shared out by the size of each column's `claims`."""
    sizes = np.sqrt((claims**2).sum(axis=1)) + 1e-9 * abs(parts).sum(axis=1)
    shares = np.where(sizes.any(axis=0), ratio(sizes, sizes.sum(axis=0)), 1 / len(sizes))
    return np.asarray(parts + shares[:, None] * (whole - parts.sum(axis=0)))
