"""A family: its name, the values that its cells may have, and its records."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from culmen.expr import graph as g
from culmen.expr.cells import LARGEST_CELL
from culmen.expr.graph import Node, Value
from culmen.families.density import Density
from culmen.families.recipe import Kind
from culmen.families.summary import BlockSummary
from culmen.tables.batch import Batch
from culmen.tables.schema import Schema

_LARGEST_FLOAT = 1.79e308


class Support(NamedTuple):
    """The values that a cell may have."""

    least: float = -np.inf
    strict: bool = False
    """Whether `least` itself is excluded."""
    problem: str = ""
    """What is wrong with a value outside the support; it follows the value in a message."""
    discrete: bool = False
    """Whether the density is a probability of whole numbers."""
    most: float = np.inf
    """It is included. For an open end, give `np.nextafter(end, -np.inf)`."""
    whole: bool = False
    """Whether a fraction is refused. Counts may be fractions, as weighted word counts are."""

    shown: tuple[float, float] | None = None
    """The ends of the values that mean different things, if others are taken for those."""

    def excludes(self, x: np.ndarray) -> np.ndarray:
        outside = (x <= self.least if self.strict else x < self.least) | (x > self.most)
        return np.asarray(outside | (x > np.floor(x)) if self.whole else outside)

    def expression(self, x: Value) -> Value:
        """As `excludes`: 1 or 0. A number that is too large to score is excluded too."""
        found: Value = 0.0
        if getattr(x, "largest", np.inf) > LARGEST_CELL:
            largest = LARGEST_CELL if self.discrete else _LARGEST_FLOAT
            found = g.below(largest, g.absolute(x), 1.0, 0.0)
        if self.strict:
            found = g.below(self.least, x, found, 1.0)
        elif self.least > -np.inf:
            found = g.below(x, self.least, 1.0, found)
        if self.most < np.inf:
            found = g.below(self.most, x, 1.0, found)
        return g.below(Node("floor", x), x, 1.0, found) if self.whole else found

    def nearest(self, x: np.ndarray) -> np.ndarray:
        """Values moved into the support, as for the grid of a picture."""
        x = np.clip(x, *self.shown or (self.least + 1e-300 * self.strict, self.most))
        return np.asarray(x.round() if self.discrete else x)


REAL = Support()


POSITIVE = Support(0.0, True, "is not above 0, as every value of this column must be.")


COUNTS = Support(0.0, False, "is negative, and a count cannot be.", discrete=True)


LEVELS = Support(discrete=True)
"""The index of a category's level."""


@dataclass(frozen=True, eq=False)
class Family:
    """A way for columns to be distributed. Its module holds one, as `FAMILY`."""

    name: str
    """As `families=` takes it."""
    title: str
    """For the report's methods paragraph, after "The fit used"; empty if that need not say it."""
    support: Support
    summaries: tuple[type[BlockSummary], ...]
    """Those that a file may hold. The first one's `of` summarises rows."""
    densities: tuple[type[Density], ...]
    is_composition: bool = False
    """Whether the columns count parts of one whole, so that 0 means only that none was drawn."""

    takes_sparse: bool = False
    """Whether sparse rows are read as they are, with no dense copy."""

    is_text: bool = False
    """Whether a cell stands for a document."""

    def summarize(self, batch: Batch, kind: Kind) -> Any:
        """The `BlockSummary` of a batch of this family's columns, for a model of this kind."""
        summary: Any = self.summaries[0]
        return summary.of(batch)

    @property
    def has_levels(self) -> bool:
        return self.support is LEVELS

    @property
    def is_measurement(self) -> bool:
        """Whether a column has a mean and a distribution of its own."""
        return not (self.has_levels or self.is_composition)

    def columns(self, schema: Schema) -> tuple[int, ...]:
        return schema.groups.get(self.name, ())

    def schema(self, names: Sequence[str], named: bool = True) -> Schema:
        """Of columns that have no levels, and are all of this family."""
        names = tuple(names)
        return Schema(
            names, (self.name,) * len(names), {}, named, (), names if self.is_text else ()
        )
