"""All that a default model has learnt, from which its terms follow."""

from __future__ import annotations

from typing import TypeAlias

import numpy as np

from culmen.families.base import expect
from culmen.families.normal.common import LARGEST
from culmen.families.recipe import Recipe
from culmen.families.registry import CATEGORICAL, AnySummary
from culmen.families.summary import Context
from culmen.model.components.draws import Draws
from culmen.model.components.histograms import Histograms
from culmen.model.components.normals import Normals
from culmen.model.components.trees import Boosted
from culmen.model.summary import Summary
from culmen.model.term import Term, offset_term
from culmen.tables.schema import Record, Schema

AnyComponent: TypeAlias = Normals | Histograms | Boosted | Draws


class Blend(Record, frozen=True):
    components: tuple[AnyComponent, ...]
    offset: np.ndarray
    """For each class. It stands for the normalising constant of the product of densities."""
    scale: float
    """What weights are multiplied by, so that a usual row counts as at least one."""
    notes: tuple[str, ...]
    """What the search noticed."""
    plain: dict[str, AnySummary]
    """The naive model's summaries."""

    def terms(self, plain: Summary) -> tuple[Term, ...]:
        terms = [term for component in self.components for term in component.terms(plain)]
        columns = tuple(sorted({j for term in terms if term.weight for j in term.columns}))
        if categories := plain.schema.categories:
            # The naive model's tables are the picture of the categories.
            context = Context(
                Recipe("naive"), [plain.schema.names[j] for j in categories], plain.classes
            )
            found = plain.blocks[CATEGORICAL.name].estimate(context)
            if found.density is not None:
                terms.append(
                    Term(tuple(categories[j] for j in found.columns), found.density, weight=0.0)
                )
        if columns and self.offset.any():
            terms.append(offset_term(columns, self.offset))
        return tuple(terms)

    def check(self, classes: int, schema: Schema) -> None:
        expect("offset", self.offset, (classes,))
        expect("scale", np.array([self.scale - 1, LARGEST - self.scale]), (2,), 0.0)
        for component in self.components:
            component.basis.check(schema)
            component.check(classes, schema)
