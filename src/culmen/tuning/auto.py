"""The default model's plan: what the learners and the stacker chose, to be fitted on every row."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import reduce
from importlib import import_module
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from msgspec import structs

from culmen.errors import DataError
from culmen.families.offset import Offset
from culmen.families.recipe import Recipe
from culmen.kernels.threads import serial_blas, spans
from culmen.model.estimate import estimate, require_classes
from culmen.model.model import Model
from culmen.model.recipe import resolve_priors
from culmen.model.summarize import merge_chunks, summarize
from culmen.model.summary import Summary
from culmen.model.term import Term
from culmen.tables.batch import Batch
from culmen.tables.schema import Label
from culmen.text.words import series
from culmen.tuning.learner import Component, Proposal
from culmen.tuning.sample import tuning_sample
from culmen.tuning.stacking import stack
from culmen.tuning.validation import CrossValidation

LEARNERS = (
    "densities",
    "histograms",
)
"""Each is a module of this package, as `learner.py` describes. The account names them in order."""

_PIECE_CELLS = 1 << 18
"""A learner makes several copies of its rows, so it takes a chunk in pieces of about this size."""


class TunedSummary(NamedTuple):
    """The naive model's summary, and that of each component."""

    plain: Summary
    components: list[Any]

    @property
    def open_moments(self) -> None:
        """It never holds rows."""
        return None

    def merge(self, other: TunedSummary) -> TunedSummary:
        pairs = zip(self.components, other.components, strict=True)
        return TunedSummary(self.plain.merge(other.plain), [a.merge(b) for a, b in pairs])


@dataclass(frozen=True)
class TunedPlan:
    """Sources of evidence with their weights. It holds no rows."""

    recipe: Recipe
    classes: tuple[Label, ...]
    components: list[Component]
    offset: np.ndarray
    scale: float
    """What weights are multiplied by, so that a usual row counts as at least one."""

    def summarize(self, batch: Batch, n_jobs: int | None = None) -> TunedSummary:
        batch = batch.with_classes(self.classes)
        if self.scale != 1.0:
            batch = replace(batch, weights=batch.row_weights * self.scale)
        # The plain summary goes first, since it names any bad cell.
        plain, nothing = summarize(batch, "naive", n_jobs), summarize(batch.slice(0, 0), "naive")
        cells = sum(component.cells for component in self.components)
        size = max(max(_PIECE_CELLS, 8 * cells) // batch.values.width, 64)

        def of_piece(piece: Batch) -> TunedSummary:
            return TunedSummary(nothing, [part.summarize(piece) for part in self.components])

        def of_chunk(chunk: Batch) -> TunedSummary:
            pieces = spans(chunk.values.count, size) or [(0, 0)]
            return reduce(TunedSummary.merge, (of_piece(chunk.slice(*span)) for span in pieces))

        return merge_chunks(batch, of_chunk, cells, n_jobs)._replace(plain=plain)

    def estimate(self, summary: TunedSummary, n_jobs: int | None = None) -> Model:
        plain = estimate(summary.plain, self.recipe)
        if plain.classes != self.classes:
            raise DataError("The rows changed between the two passes over them. Fit again.")
        pairs = zip(self.components, summary.components, strict=True)
        terms = [term for part, found in pairs for term in part.terms(found, summary.plain)]
        # The naive model's tables are the picture of the categories.
        terms += [structs.replace(t, weight=0.0) for t in plain.terms if t.density.level_shares]
        columns = tuple(sorted({j for term in terms if term.weight for j in term.columns}))
        if columns and self.offset.any():
            shares = np.outer(self.offset, np.full(len(columns), 1 / len(columns)))
            terms.append(Term(columns, Offset(shares), describes=False))
        return structs.replace(
            plain,
            counts=plain.counts / self.scale,
            terms=tuple(terms),
            account=self._account(),
            notes=(*plain.notes, *(note for part in self.components for note in part.notes)),
            learned=None,
        )

    def _account(self) -> str:
        """The first source of evidence, then those that it is blended with."""
        if not (speaking := [part for part in self.components if part.structures]):
            return "the priors alone: no column helped on held-out rows"
        _, *rest = dict.fromkeys(words for part in speaking for words in part.structures)
        return speaking[0].headline + (f"; blended with {series(rest)}" if rest else "")


def tune(recipe: Recipe, batch: Batch, n_jobs: int | None = None) -> TunedPlan:
    """Search a bounded sample of `batch` for the default model's shape."""
    plain = summarize(batch, "naive", n_jobs)
    require_classes(plain.classes, plain.counts)
    resolve_priors(recipe, plain.classes, plain.counts)
    batch, seed = batch.with_classes(plain.classes), recipe.random_state
    with serial_blas():
        validation = CrossValidation(tuning_sample(batch, seed), seed, n_jobs)
        learners = [import_module(f"culmen.tuning.{name}") for name in LEARNERS]
        offered: list[Proposal | None] = [learner.propose(validation, seed) for learner in learners]
        proposals = [proposal for proposal in offered if proposal is not None]
        stacked = stack(
            validation,
            [scores for proposal in proposals for scores in proposal.scores],
            [floor for proposal in proposals for floor in proposal.floors],
        )
        edges = pairwise(np.cumsum([0, *(len(proposal.scores) for proposal in proposals)]))
        components = [
            proposal.component(stacked.weights[start:stop], stacked.strengths[start:stop])
            for proposal, (start, stop) in zip(proposals, edges, strict=True)
        ]
    scale = 1.0
    if len(batch.weights):
        scale = max(1.0, np.count_nonzero(batch.row_weights) / plain.counts.sum())
    kept = [component for component in components if component is not None]
    return TunedPlan(recipe, plain.classes, kept, stacked.offset, scale)
