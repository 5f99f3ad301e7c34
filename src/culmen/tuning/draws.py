"""Evidence from the words of each text column, and from the counts of a sparse table."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from culmen.families.recipe import Recipe
from culmen.families.registry import MULTINOMIAL, TEXT
from culmen.families.summary import Context
from culmen.families.text import FEWEST_ROWS, bags_of, rows_with, word_totals
from culmen.model.basis import NO_BASIS
from culmen.model.components.draws import Draws
from culmen.tables.values import SparseRows
from culmen.tuning.learner import Chosen, Proposal
from culmen.tuning.validation import CrossValidation

_SMOOTHING = 0.2
_DAMPING = 0.5
"""The words of one text say much the same, so n of them count as the root of n."""


@dataclass
class _Proposal(Proposal):
    scores: list[np.ndarray]
    sources: dict[int, str]
    """For each candidate, its column and its name in the account."""

    def chosen(self, weights: np.ndarray, strengths: np.ndarray) -> Chosen:
        kept = {j: float(w) for j, w in zip(self.sources, weights, strict=True) if w}
        parts = [Draws(NO_BASIS, j, weight, _SMOOTHING, _DAMPING) for j, weight in kept.items()]
        return Chosen(parts, [self.sources[j] for j in kept])


def propose(validation: CrossValidation, seed: int) -> Proposal | None:
    sample, found = validation.sample, _Proposal([], {})
    for j in TEXT.columns(sample.schema):
        bags, documents = bags_of(sample.values, j)
        # As in the model. Which words are common owes nothing to the labels.
        common = np.flatnonzero(
            rows_with(bags, documents, np.ones(validation.count)) >= FEWEST_ROWS
        )
        if len(common):
            found.scores.append(_held_out(validation, bags.counts[documents][:, common]))
            found.sources[j] = f"the words of {sample.schema.names[j]}"
    if columns := MULTINOMIAL.columns(sample.schema):
        from scipy.sparse import csr_array

        starts, places, numbers = sample.select(columns).values.csr()
        counts = csr_array((numbers, places, starts), (validation.count, len(columns)))
        found.scores.append(_held_out(validation, counts))
        found.sources[columns[0]] = "the counts as draws from one distribution"
    return found if found.scores else None


def _held_out(validation: CrossValidation, counts: Any) -> np.ndarray:
    sample = validation.sample
    context = Context(Recipe("naive", smoothing=_SMOOTHING), (), sample.classes)
    scores = np.zeros((len(sample.classes), validation.count))
    for fold in validation.folds:
        found = word_totals(sample.hide(np.r_[fold]), counts).damped(context, _DAMPING)
        if found.density is not None:
            rows = SparseRows(counts).slice(fold.start, fold.stop)
            rows = rows if len(found.columns) == rows.width else rows.select(found.columns)
            scores[:, fold] = found.density.log_likelihood(rows)[:, : rows.count]
    return validation.relative(scores)
