"""Transformed columns, in which the default model's sources of evidence work."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from msgspec import field

from culmen.families.registry import AnyDensity
from culmen.model.term import Term
from culmen.model.transforms import Bins, Lookup, Power, Transform, Transformer
from culmen.tables.schema import Record, Schema
from culmen.tables.values import Columns, Values


class Basis(Record, frozen=True):
    """Columns, each under a transform. A column may appear more than once."""

    columns: tuple[int, ...]
    transforms: tuple[Transform, ...]
    units: np.ndarray = field(default_factory=lambda: np.empty(0))
    """A yardstick for each result that one wild cell cannot move: a quarter of its usual range."""

    def join(self, other: Basis) -> Basis:
        units = np.append(self.units, other.units)
        return Basis(self.columns + other.columns, self.transforms + other.transforms, units)

    def of(self, values: Values) -> Columns:
        if not self.columns:
            return Columns.of_arrays([], values.count)
        return Transformer(self.transforms)(values.select(np.array(self.columns, np.int64)))

    @property
    def bin_counts(self) -> list[int]:
        """The values that each input can take, if all are `Bins` or `Blank`."""
        return [len(t.edges) + 1 if isinstance(t, Bins) else 2 for t in self.transforms]

    @property
    def skewed(self) -> int:
        """How many columns have more than their origin and unit changed."""
        return sum(isinstance(t, Power) and t.power != 1.0 for t in self.transforms)

    def over(self, old: Schema, new: Schema) -> Basis:
        """The same basis for a table with other levels."""
        if old.levels == new.levels:
            return self
        transforms = list(self.transforms)
        for i, (j, transform) in enumerate(zip(self.columns, self.transforms, strict=True)):
            if isinstance(transform, Lookup):
                scores = dict(zip(old.levels[old.names[j]], transform.scores, strict=True))
                transforms[i] = Lookup(tuple(scores.get(v, 0.0) for v in new.levels[new.names[j]]))
        return Basis(self.columns, tuple(transforms), self.units)

    def take(self, places: Sequence[int]) -> Basis:
        columns, transforms = (
            [self.columns[i] for i in places],
            [self.transforms[i] for i in places],
        )
        return Basis(
            tuple(columns),
            tuple(transforms),
            self.units[list(places)] if len(self.units) else self.units,
        )

    def term(self, density: AnyDensity, weight: float = 1.0, describes: bool = False) -> Term:
        return Term(self.columns, density, self.transforms, weight, describes)

    def check(self, schema: Schema) -> None:
        if len(self.transforms) != len(self.columns) or not set(self.columns) <= set(
            range(len(schema.names))
        ):
            raise ValueError("a basis names a column that the model lacks")
        for j, transform in zip(self.columns, self.transforms, strict=True):
            levels = schema.levels.get(schema.names[j])
            if isinstance(transform, Lookup) and (
                levels is None or len(levels) != len(transform.scores)
            ):
                raise ValueError("a lookup does not match its column's levels")


NO_BASIS = Basis((), ())
