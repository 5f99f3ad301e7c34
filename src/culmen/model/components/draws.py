"""Evidence from words, or from counts that are draws from one distribution."""

from __future__ import annotations

from typing import Self

import numpy as np

from culmen.families.base import expect
from culmen.families.categorical import LevelCounts
from culmen.families.recipe import Recipe
from culmen.families.registry import composition_columns, family_of
from culmen.families.summary import Context
from culmen.model.components.base import Component
from culmen.model.summary import Summary
from culmen.model.term import Term
from culmen.tables.batch import Batch
from culmen.tables.schema import Schema
from culmen.tables.values import Columns


class Draws(Component, frozen=True, tag="draws"):
    """Its basis is empty, since the naive model's summary has the counts."""

    column: int
    """A text column; or the first of the columns of counts, which stands for them all."""
    weight: float
    smoothing: float
    damping: float

    def summarize(self, inputs: Columns, batch: Batch) -> LevelCounts:
        return self.summary

    @property
    def summary(self) -> LevelCounts:
        return LevelCounts(())

    def having(self, summary: LevelCounts) -> Self:
        return self

    def terms(self, plain: Summary) -> list[Term]:
        family = family_of(plain.schema, self.column)
        columns = family.columns(plain.schema)
        names = [plain.schema.names[j] for j in columns]
        context = Context(Recipe("naive", smoothing=self.smoothing), names, plain.classes)
        found = plain.blocks[family.name].damped(context, self.damping)
        density, used = found.density, [columns[j] for j in found.columns.tolist()]
        if family.is_text and density is not None:
            density = density.column(used.index(self.column)) if self.column in used else None
            used = [self.column]
        return [] if density is None else [Term(tuple(used), density, weight=self.weight)]

    def check(self, classes: int, schema: Schema) -> None:
        expect("draws", np.array([self.weight, self.smoothing, self.damping]), (3,), 0.0)
        if self.column not in composition_columns(schema):
            raise ValueError("`draws` names a column that holds neither text nor counts")
