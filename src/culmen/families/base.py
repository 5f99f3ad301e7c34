"""What every family provides, and the pieces that they share.

A family is a `Family`, a `BlockSummary` and a `Density`. A method that raises `NotImplementedError`
here must be written. One that gives `None` says what happens without it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self, TypeAlias

import numpy as np

from culmen.errors import DataError, listing
from culmen.expr.graph import Cells, Value
from culmen.families.recipe import Kind, Recipe
from culmen.kernels.lanes import WIDTH
from culmen.tables.batch import Batch
from culmen.tables.schema import Label, Record, Schema
from culmen.tables.values import Values

if TYPE_CHECKING:
    from culmen.families.normal.correlated import Correlated


class BadCell(Exception):
    """A kernel met a value that its family cannot take; the caller finds and names the cell."""


class Support(NamedTuple):
    """The values that a cell may have."""

    least: float = -np.inf
    strict: bool = False
    """Whether `least` itself is excluded."""
    problem: str = ""
    """What is wrong with a value below the support; it follows the value in a message."""
    discrete: bool = False

    def excludes(self, x: np.ndarray) -> np.ndarray:
        return np.asarray(x <= self.least if self.strict else x < self.least)

    def nearest(self, x: np.ndarray) -> np.ndarray:
        """Values moved into the support, as for the grid of a picture."""
        x = np.maximum(x, self.least + 1e-300 if self.strict else self.least)
        return np.asarray(x.round() if self.discrete else x)


REAL = Support()
POSITIVE = Support(0.0, True, "is not above 0, as every value of this column must be.")
COUNTS = Support(0.0, False, "is negative, and a count cannot be.", discrete=True)
LEVELS = Support(discrete=True)
"""The index of a category's level."""


class Moments(NamedTuple):
    """The means and spreads of a density's classes or, in a mixture, of its components."""

    mean: np.ndarray
    spread: np.ndarray
    """Variances, shaped as `mean`; or covariance matrices, one for each or one for all."""
    edges: np.ndarray | None = None
    """In a mixture, where each class's components begin, and the end."""
    share: np.ndarray | None = None

    @property
    def variances(self) -> np.ndarray:
        return self.spread if self.spread.ndim == 2 else self.spread.diagonal(0, 1, 2)


class Linear(NamedTuple):
    """Scores as `intercept`, plus `slopes @ x`, plus each category's entry in its table."""

    intercept: np.ndarray | float = 0.0
    slopes: np.ndarray | None = None
    tables: Sequence[np.ndarray] = ()


def not_linear(why: str = "this is not one") -> DataError:
    return DataError(
        f"Only a linear model has an equation, and {why}. "
        "Fit a LinearDiscriminant (--model linear), or export this model as SQL."
    )


class Density(Record, frozen=True):
    """How some columns are distributed within each class. Its fields stand in the model file."""

    notices_infinity: ClassVar[bool] = True
    """Whether `log_likelihood` raises `BadCell` for an infinite value."""

    def log_likelihood(self, values: Values, relative: bool = False) -> np.ndarray:
        """Scores as `new_scores` lays them out, with gaps integrated out.

        With `relative`, a row's scores may all be off by the same amount. A value that is infinite,
        or outside the family's support, raises `BadCell`.
        """
        raise NotImplementedError

    def expression(self, cells: Cells) -> list[Value]:
        """The relative `log_likelihood` of one row in each class, for SQL and JavaScript.

        It must be safe to compute for any cells. Rows outside the support are refused elsewhere.
        """
        raise NotImplementedError

    @property
    def size(self) -> int:
        """About how many numbers `expression` holds."""
        raise NotImplementedError

    def typicality(self, values: Values) -> tuple[np.ndarray, np.ndarray] | None:
        """Tail chances (classes, rows) and which rows had a value; `None` if there is no 'far'."""
        raise NotImplementedError

    def typicality_expression(self, cells: Cells) -> list[Value] | None:
        """The tail chances of one row, as `typicality` gives them."""
        raise NotImplementedError

    def moments(self) -> Moments | None:
        """In the columns' own units; `None` if the columns are no measurements."""
        raise NotImplementedError

    def sample(self, c: int, count: int, rng: np.random.Generator) -> np.ndarray:
        """Rows drawn from class `c`."""
        raise NotImplementedError

    def check(self, classes: int, width: int) -> None:
        """Raise `ValueError` unless the fields, read from a file, fit together."""
        raise NotImplementedError

    def cumulative(self, column: int, x: np.ndarray) -> np.ndarray | None:
        """A column's distribution function, as (points, classes), at points in the support.

        Without it a plot integrates the density, which will not do for a discrete family.
        """
        return None

    def separation(self) -> tuple[np.ndarray, int] | None:
        """Squared distances between the classes, and the number of means behind each class's.

        The distance is eight times Bhattacharyya's: Mahalanobis's, where spreads are equal. Without
        it, calls allow for few rows but not for the noise in that distance.
        """
        return None

    def degrees_of_freedom(self) -> tuple[np.ndarray, int] | None:
        """By class, those of an estimated spread, and how many columns draw on them together.

        Without it, calls go by the rows of each class.
        """
        return None

    def linear(self) -> Linear:
        """The scores as an equation. Most densities have none, and say so."""
        raise not_linear()

    @property
    def level_shares(self) -> Sequence[np.ndarray]:
        """For categories: each column's probabilities by (class, level)."""
        return ()

    @property
    def is_tempered(self) -> bool:
        """Whether the scores are weighted evidence, and no density."""
        return False

    @property
    def joint(self) -> Correlated | None:
        """This density, if it has a full covariance."""
        return None

    @property
    def unmixed(self) -> Density:
        """For a mixture, the density that has a class for each of its components."""
        return self

    @property
    def component_count(self) -> int:
        """For a mixture, how many scores it computes for a row."""
        return 0


class Tailless(Density, frozen=True):
    """A density of things that are no measurements, so that no row lies far out."""

    def typicality(self, values: Values) -> None:
        return None

    def typicality_expression(self, cells: Cells) -> None:
        return None

    def moments(self) -> None:
        return None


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
    bounds : for a continuous family, each column's lowest and highest value, as (2, columns)
    of(batch) : a static method that summarises the labelled rows of a batch of the family's columns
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
        """Of number columns that are all of this family."""
        return Schema(tuple(names), (self.name,) * len(names), {}, named)


def new_scores(classes: int, count: int) -> np.ndarray:
    """Room for a score for each class and row. Rows are padded to whole lanes.

    The padding may hold anything, NaN included: slice it off before NumPy does arithmetic on it.
    """
    return np.empty((classes, -(-count // WIDTH) * WIDTH))


def placed(array: np.ndarray, old: np.ndarray) -> np.ndarray:
    """The rows of `array` at `old`, with zeros where that is -1."""
    out = np.zeros((len(old), *array.shape[1:]))
    out[old >= 0] = array[old[old >= 0]]
    return out


def ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """`top / bottom`, and 0 where there is nothing to divide by."""
    return np.asarray(top / np.where(bottom > 0, bottom, np.inf))


def expect(
    name: str,
    array: np.ndarray,
    shape: tuple[int, ...],
    least: float = -np.inf,
    strict: bool = False,
) -> None:
    """Check an array from a model file: its shape, and that it is finite and not too small."""
    if array.shape != shape:
        raise ValueError(f"`{name}` has the shape {array.shape}, not {shape}")
    if not (np.isfinite(array) & (array > least if strict else array >= least)).all():
        raise ValueError(f"`{name}` holds a number that it cannot have")


def named(names: Sequence[object], which: np.ndarray) -> str:
    """List the names that a mask, or an array of positions, picks."""
    places = np.flatnonzero(which) if which.dtype == bool else which
    return listing(list(dict.fromkeys(names[j] for j in places.tolist())))


def fisher(log_tails: np.ndarray, tests: np.ndarray) -> np.ndarray:
    """One tail chance from the summed logs of independent ones; 1 where there are no `tests`."""
    from scipy.special import gammaincc

    return np.asarray(gammaincc(np.maximum(tests, 1), abs(log_tails)))
