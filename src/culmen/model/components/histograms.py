"""A histogram of each column in each class, with a weight for each column."""

from __future__ import annotations

from typing import Self

import numpy as np
from msgspec.structs import replace

from culmen.families.base import expect
from culmen.families.categorical import Categorical, LevelCounts
from culmen.model.components.base import Component
from culmen.model.summary import Summary
from culmen.model.term import Term
from culmen.model.transforms import Bins, Blank
from culmen.tables.batch import Batch
from culmen.tables.schema import Schema
from culmen.tables.values import Columns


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


class Histograms(Component, frozen=True, tag="histograms"):
    """The basis has bins and blanks. The naive model's summary has the counts of `categories`."""

    categories: tuple[int, ...]
    evidence: np.ndarray
    """The weight of each category, and then of each input."""
    counts: LevelCounts

    def summarize(self, inputs: Columns, batch: Batch) -> LevelCounts:
        if not self.basis.columns:
            return self.counts
        rows = batch.codes, batch.weights, len(batch.classes), self.basis.bin_counts
        return LevelCounts.of_rows(inputs, *rows)

    @property
    def summary(self) -> LevelCounts:
        return self.counts

    def having(self, summary: LevelCounts) -> Self:
        return replace(self, counts=summary)

    def terms(self, plain: Summary) -> list[Term]:
        tallies = dict(zip(plain.schema.categories, plain.level_counts, strict=True))
        first, terms = len(self.categories), []
        if kept := [i for i, j in enumerate(self.categories) if tallies[j].shape[1] > 1]:
            columns = tuple(self.categories[i] for i in kept)
            density = smoothed(LevelCounts(tuple(tallies[j] for j in columns)), self.evidence[kept])
            terms.append(Term(columns, density, describes=False))
        if self.basis.columns:
            terms.append(self.basis.term(smoothed(self.counts, self.evidence[first:])))
        return terms

    def check(self, classes: int, schema: Schema) -> None:
        width = len(self.basis.columns)
        expect("evidence", self.evidence, (len(self.categories) + width,), 0.0)
        self.counts.check(classes, width)
        if (
            not set(self.categories) <= set(schema.categories)
            or not all(isinstance(t, Bins | Blank) for t in self.basis.transforms)
            or [table.shape[1] for table in self.counts.counts] != self.basis.bin_counts
        ):
            raise ValueError("a histogram does not match its column")
