"""The learner of normal and Student-t densities, and of mixtures of them.

It also gives the model's picture of the numeric columns, which says how typical a row is.
"""

from __future__ import annotations

import numpy as np

from culmen.tuning.densities.component import Chosen, Densities
from culmen.tuning.densities.search import candidates, describing
from culmen.tuning.densities.shapes import Candidate
from culmen.tuning.densities.typicality import describing_shape, fit_tails
from culmen.tuning.learner import Component, Proposal
from culmen.tuning.stacking import TOO_FEW_ROWS
from culmen.tuning.validation import CrossValidation


class _Proposal(Proposal):
    def __init__(self, validation: CrossValidation, found: list[Candidate]) -> None:
        self._validation, self._found = validation, found
        self.scores = [candidate.scores() for candidate in found]

    @property
    def floors(self) -> list[float]:
        floors, rows = super().floors, self._validation.judged
        if rows < TOO_FEW_ROWS:
            # Trust the heavy-tailed density a little. Chance alone gives it margins that grow with
            # the columns.
            floors[1] = 1 / ((1 + rows) * self._found[1].search.folded.values.width)
        return floors

    def component(self, weights: np.ndarray, strengths: np.ndarray) -> Component:
        order = [i for i in np.argsort(-strengths.round(6), kind="stable") if weights[i] > 0]
        kept = [self._found[i] for i in order]
        chosen = [
            Chosen(c.search, c.shape, w) for c, w in zip(kept, weights[order].tolist(), strict=True)
        ]
        if numbers := self._validation.numbers:
            picture = describing(self._validation, numbers, self._found)
            chosen.append(Chosen(picture, describing_shape(picture), 0.0, fit_tails(picture)))
        return Densities(self._validation.sample, chosen, kept)


def propose(validation: CrossValidation, seed: int) -> Proposal | None:
    found = candidates(validation, seed)
    return _Proposal(validation, found) if found else None
