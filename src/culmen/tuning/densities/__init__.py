"""The learner of normal and Student-t densities, and of mixtures of them.

It also gives the model's picture of the numeric columns, which says how typical a row is.
"""

from __future__ import annotations

import numpy as np
from msgspec.structs import replace

from culmen.families.normal import clusters
from culmen.families.normal.clusters import Hierarchy
from culmen.families.normal.scatter import Scatter
from culmen.model.components.normals import Choice, Normals, Picture
from culmen.tuning.densities import account
from culmen.tuning.densities.search import candidates, describing
from culmen.tuning.densities.shapes import Candidate, FoldedBasis
from culmen.tuning.densities.typicality import picture
from culmen.tuning.learner import Chosen, Proposal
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

    def chosen(self, weights: np.ndarray, strengths: np.ndarray) -> Chosen:
        order = [i for i in np.argsort(-strengths.round(6), kind="stable") if weights[i] > 0]
        kept = [self._found[i] for i in order]
        choices: dict[FoldedBasis, list[Choice]] = {}
        for (search, shape, *_), weight in zip(kept, weights[order].tolist(), strict=True):
            choices.setdefault(search.folded, []).append(Choice.of(search.depth, weight, shape))
        pictures = {}
        if numbers := self._validation.numbers:
            search = describing(numbers, self._found)
            pictures[search.folded] = picture(search, len(numbers.columns))
            choices.setdefault(search.folded, [])
        return Chosen(
            [_normals(folded, some, pictures.get(folded)) for folded, some in choices.items()],
            list(map(account.structure, kept)),
            account.headline(kept[0]) if kept else "",
            account.note_copies(self._validation.sample),
        )


def _normals(folded: FoldedBasis, choices: list[Choice], picture: Picture | None) -> Normals:
    """The moments of the whole sample, which will fill gaps, and its clusters."""
    sample, basis, layout = folded.validation.sample, folded.basis, folded.layout
    classes, weights = len(sample.classes), folded.validation.weights
    depth = max(choice.depth for choice in [*choices, *([picture.choice] if picture else [])])
    shared = all(c.prior_rows is None and c.shrinkage < 1 for c in choices)
    if layout == "apart" and shared and not (depth or picture):
        layout = "pooled"
    values, lost = folded.fill(sample.codes)
    scatter = Scatter.of(values, sample.codes, sample.weights, classes, layout)._replace(lost=lost)
    found = Normals(
        basis,
        folded.coarse,
        (),
        scatter.with_ends(values, sample.codes, weights).packed(
            np.arange(classes + 1), folded.coarse
        ),
        (),
    )
    # The rows just as the component will sort them, so that no cluster comes out too small.
    if depth:
        rows = found.filled(basis.of(sample.values), sample).values
        splits = Hierarchy(rows, basis.units, sample.codes, weights, classes).at(depth)[0]
        found = replace(
            found, splits=splits, moments=found.moments.among(clusters.edges(splits, classes))
        )

    def within(choice: Choice) -> Choice:
        return replace(choice, depth=min(choice.depth, len(found.splits)))

    picture = picture and replace(picture, choice=within(picture.choice))
    return replace(found, choices=tuple(map(within, choices)), picture=picture)


def propose(validation: CrossValidation, seed: int) -> Proposal | None:
    found = candidates(validation)
    return _Proposal(validation, found) if found else None
