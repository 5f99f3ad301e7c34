"""What a family's summary of rows provides. As in `density.py`, some methods must be written."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias

import numpy as np

from culmen.families.density import Density
from culmen.families.recipe import Kind, Recipe
from culmen.tables.batch import Batch
from culmen.tables.schema import Label, Record
from culmen.tables.values import Values


class Spares(NamedTuple):
    """Columns that follow from those of an `Estimate`, and can stand in where some are missing."""

    density: Density
    """Of the estimate's columns, then these."""
    columns: np.ndarray
    sources: tuple[tuple[int, ...], ...]
    """For each, the places among the estimate's columns of those that it follows from."""


class Estimate(NamedTuple):
    """A density over the block's columns that carry evidence, or `None` if none does."""

    density: Density | None
    columns: np.ndarray
    notes: list[str]
    spares: Spares | None = None


class Yardsticks(NamedTuple):
    """By (class, column), the mean of the training cells and their variance, or 0 if unknown."""

    mean: np.ndarray
    variance: np.ndarray
    logged: bool = False
    """Whether they are of the cells' logarithms."""


class Context(NamedTuple):
    """What `estimate` may know besides the summary: settings, and names for its notes."""

    recipe: Recipe
    names: Sequence[str]
    classes: Sequence[Label]


class Placement(NamedTuple):
    """For each class, and each level of each categorical column, its old index or -1 if new."""

    classes: np.ndarray
    levels: list[np.ndarray]


SAFE = 1e-3
"""A row that leaves less than this share of a sum behind is refitted: subtraction loses digits."""


Scored: TypeAlias = tuple[np.ndarray, np.ndarray]
"""Relative scores (classes, rows) without each row, and which rows need a real refit instead."""


Scorer: TypeAlias = Callable[[Values, np.ndarray, np.ndarray], Scored]
"""Takes rows, their class codes, and the weight to remove from each."""


ColumnScorer: TypeAlias = Callable[[np.ndarray, np.ndarray, np.ndarray], Scored]
"""The same for the cells of one column."""


class BlockSummary(Record, frozen=True):
    """All that a family needs to know of some rows. It holds data only, never settings.

    Its fields stand in the model file. Three more members are needed, as fields or properties:

    observed : the weight of observed cells by (class, column); `None` if there can be no gap
    bounds : for a continuous family, each column's lowest and highest value, as (2, columns).
        An empty column's are the wrong way round, and finite so that JSON holds them.
    of(batch) : a static method that summarises a batch of the family's columns. Only rows whose
        `row_weights` are above 0 count, and a bad cell in one of those raises `BadCell`.
    """

    is_open: ClassVar[bool] = False
    """Whether it may hold rows, which must be settled before it is saved."""

    def merge(self, other: Self) -> Self:
        """The summary of both sets of rows, which have the same classes and levels."""
        raise NotImplementedError

    def place(self, placement: Placement) -> Self:
        """The same summary over other classes and levels. A new class has no rows."""
        raise NotImplementedError

    def estimate(self, context: Context) -> Estimate:
        raise NotImplementedError

    def check(self, classes: int, width: int) -> None:
        """Raise `ValueError` unless the fields, read from a file, fit together."""
        raise NotImplementedError

    def column_scorer(self, column: int, recipe: Recipe) -> ColumnScorer | None:
        """Leave-one-out for one column, in closed form. Without it, rows are held out in folds."""
        return None

    def checked(self, found: Estimate, rows: Callable[[], Batch]) -> Estimate:
        """An estimate, mended if some of its training `rows` show that its typicality is off."""
        return found

    def leave_one_out(self, density: Any, used: np.ndarray, recipe: Recipe) -> Scorer | None:
        """The same for all the `used` columns, of which `density` is the estimate."""
        scorers = [scorer for j in used.tolist() if (scorer := self.column_scorer(j, recipe))]
        if len(scorers) < len(used):
            return None

        def by_column(values: Values, codes: np.ndarray, removed: np.ndarray) -> Scored:
            scores, unsafe = np.zeros((1, len(codes))), np.zeros(len(codes), bool)
            for scorer, x in zip(scorers, values.dense().T, strict=True):
                part, doubtful = scorer(x, codes, removed)
                scores, unsafe = scores + part, unsafe | doubtful
            return scores, unsafe

        return by_column

    def means(self) -> np.ndarray | None:
        """By (class, column), NaN where unknown. They also cover the columns that are left out."""
        return None

    def yardsticks(self) -> Yardsticks | None:
        """What a sample's columns are checked against. Without it, only by their typicality."""
        return None

    def settled(self) -> BlockSummary:
        """In the form that is saved, without whatever might give single rows away."""
        return self

    def opened(self) -> BlockSummary:
        """In the form that merges with the summary of new rows."""
        return self

    def suits(self, kind: Kind) -> bool:
        """Whether a saved model of this kind can have it."""
        return True

    @property
    def level_counts(self) -> Sequence[np.ndarray]:
        """For categories: each column's weight by (class, level)."""
        return ()
