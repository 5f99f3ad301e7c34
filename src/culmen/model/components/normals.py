"""Normal and Student-t densities in one basis, and mixtures of them, from one set of moments."""

from __future__ import annotations

from functools import cache, cached_property
from typing import Self

import numpy as np
from msgspec.structs import replace

from culmen.families.base import expect
from culmen.families.normal import clusters
from culmen.families.normal.clusters import Split
from culmen.families.normal.common import Tails
from culmen.families.normal.imputation import Imputed, Imputer
from culmen.families.normal.regularised import ComponentMoments, Shape
from culmen.families.normal.scatter import Packed, Scatter, most_rank
from culmen.model.components.base import Component
from culmen.model.summary import Summary
from culmen.model.term import Term
from culmen.tables.batch import Batch
from culmen.tables.schema import Record, Schema
from culmen.tables.values import Columns


class Choice(Record, frozen=True):
    """A `Shape` for the clusters after `depth` splits, and its weight. `None` is infinity."""

    depth: int
    weight: float
    prior_rows: float | None
    shrinkage: float
    ridge: float
    dof: float | None
    threshold: float

    @staticmethod
    def of(depth: int, weight: float, shape: Shape) -> Choice:
        prior_rows, dof = (None if x == np.inf else x for x in (shape.prior_rows, shape.dof))
        return Choice(depth, weight, prior_rows, shape.shrinkage, shape.ridge, dof, shape.threshold)

    @property
    def shape(self) -> Shape:
        rows, dof = self.prior_rows or np.inf, self.dof or np.inf
        return Shape(rows, self.shrinkage, self.ridge, dof, self.threshold)


class Picture(Record, frozen=True):
    """The density of the first `width` inputs that says how typical a row is."""

    width: int
    choice: Choice
    dof: float
    stretch: float


class Normals(Component, frozen=True, tag="normals"):
    """`moments` are those of the finest clusters."""

    coarse: int
    """How many inputs have so few values that a search could try them all."""
    splits: tuple[Split, ...]
    moments: Packed
    choices: tuple[Choice, ...]
    picture: Picture | None = None

    @cached_property
    def summary(self) -> Scatter:
        return self.moments.unpacked()

    @cached_property
    def _classes(self) -> int:
        return len(self.moments.weight) - sum(len(split.cut) for split in self.splits)

    @property
    def cells(self) -> int:
        parts, width = self.moments.mean.shape
        if self.moments.layout == "low rank":
            return (
                most_rank(width) * int(width) // 4
            )  # Its cost grows as the cube of a chunk's rows.
        return int(width * (parts + width * (parts if self.moments.layout == "apart" else 1)))

    def _at(self, depth: int) -> tuple[Scatter, np.ndarray]:
        """The moments after `depth` splits, and where each class's clusters begin."""
        edges = clusters.edges(self.splits[:depth], self._classes)
        return self.summary.joined(clusters.edges(self.splits[depth:], edges[-1])), edges

    @cached_property
    def _imputer(self) -> Imputer:
        return Imputer.of(self._at(0)[0], self.basis.units)

    def filled(self, inputs: Columns, batch: Batch) -> Imputed:
        if not np.isnan(inputs.dense()).any():
            return Imputed(inputs, None)
        return self._imputer.fill(inputs, batch.codes, batch.row_weights)

    def summarize(self, inputs: Columns, batch: Batch) -> Scatter:
        (values, lost), weights = self.filled(inputs, batch), batch.row_weights
        parts = np.where(weights > 0, batch.codes, np.int32(-1))
        if self.splits:
            rows = clusters.scaled(values, self.basis.units)
            parts = clusters.assigned(self.splits, rows, parts, self._classes)
        count = len(self.moments.weight)
        scatter = Scatter.of(values, parts, batch.weights, count, self.moments.layout)
        return scatter._replace(lost=lost).with_ends(values, parts, weights)

    def having(self, summary: Scatter) -> Self:
        return replace(
            self, moments=summary.packed(clusters.edges(self.splits, self._classes), self.coarse)
        )

    def terms(self, plain: Summary) -> list[Term]:
        at, basis = cache(self._at), self.basis
        terms = [
            basis.term(ComponentMoments(*at(c.depth), basis.units).density(c.shape), c.weight)
            for c in self.choices
        ]
        if (picture := self.picture) is None:
            return terms
        (scatter, edges), basis = at(picture.choice.depth), basis.take(range(picture.width))
        moments = ComponentMoments(scatter.first_columns(picture.width), edges, basis.units)
        ones = np.ones(edges[-1])
        tails = Tails(picture.dof * ones, picture.stretch * ones)
        density = moments.mixed(replace(moments.elliptical(picture.choice.shape), tails=tails))
        return [*terms, basis.term(density, 0.0, describes=True)]

    def check(self, classes: int, schema: Schema) -> None:
        width, parts = len(self.basis.columns), classes
        expect("units", self.basis.units, (max(width, 1),), 0.0, strict=True)
        for split in self.splits:
            split.check(parts, width)
            parts += len(split.cut)
        self.moments.check(parts, width)
        choices = [*self.choices, *([self.picture.choice] if self.picture else [])]
        if (
            not all(0 <= c.depth <= len(self.splits) and 0 <= c.shrinkage <= 1 for c in choices)
            or (self.splits and self.moments.layout != "apart")
            or (self.picture and not 0 < self.picture.width <= width)
        ):
            raise ValueError("a density's shape does not suit its moments")
