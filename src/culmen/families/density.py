"""What a family's density provides.

A method that raises `NotImplementedError` here must be written. Each of the others says what
happens without it.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np

from culmen.errors import DataError
from culmen.expr.graph import Cells, Value
from culmen.tables.schema import Record
from culmen.tables.values import Values

if TYPE_CHECKING:
    from culmen.families.normal.correlated import Correlated


ATYPICAL = 0.001
"""A row is not called if its typicality in its likeliest class is below this."""


class Moments(NamedTuple):
    """The means and spreads of a density's classes or, in a mixture, of its components."""

    mean: np.ndarray
    spread: np.ndarray
    """Variances, shaped as `mean`; or covariance matrices, one for each or one for all."""
    edges: np.ndarray | None = None
    """In a mixture, where each class's components begin, and the end."""
    share: np.ndarray | None = None
    loadings: np.ndarray | None = None
    """Beside variances: a matrix whose columns' products are the covariances."""

    @property
    def variances(self) -> np.ndarray:
        return self.spread if self.spread.ndim == 2 else self.spread.diagonal(0, 1, 2)


class Cases(NamedTuple):
    """What a density's estimates rest on."""

    seen: np.ndarray
    """By (class, column), how many independent cases were measured."""
    worth: float = 1.0
    """Cases for each unit of weight: below 1 if subjects were repeated."""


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

    def drawn(self, cases: Cases, rng: np.random.Generator) -> Density:
        """The density at one draw of its parameters from their posterior."""
        raise NotImplementedError

    def check(self, classes: int, width: int) -> None:
        """Raise `ValueError` unless the fields, read from a file, fit together."""
        raise NotImplementedError

    def column(self, j: int) -> Density | None:
        """The density of one column, if the columns are independent.

        Without it, each column's part of the evidence takes two passes over all of them.
        """
        return None

    def parts(self, values: Values) -> np.ndarray | None:
        """Relative scores by (column, class, row), if the columns' simply add up."""
        if self.column(0) is None:
            return None
        each = (self.column(j) for j in range(values.width))
        scores = [
            one.log_likelihood(values.select(np.array([j])), True)[:, : values.count]
            for j, one in enumerate(each)
            if one is not None
        ]
        return np.array(scores)

    def words(
        self, values: Values, called: np.ndarray, rival: np.ndarray, most: int
    ) -> list[list[list[tuple[str, float]]]] | None:
        """For text, by column and row: the words that most favour `called` over `rival`, or the
        reverse, each with its log odds."""
        return None

    def sample_given(
        self, c: int, row: np.ndarray, count: int, rng: np.random.Generator
    ) -> np.ndarray:
        """As `sample`, where the gaps of `row` are drawn given its other cells.

        Without it, the columns are taken to be independent.
        """
        return self.sample(c, count, rng)

    def distances(self, values: Values) -> tuple[np.ndarray, np.ndarray] | None:
        """Squared Mahalanobis distances (classes, rows) over the observed cells; their number.

        Without it, an explanation's distances leave these columns out.
        """
        return None

    def in_units(self, shift: np.ndarray, scale: np.ndarray) -> Density:
        """The density of `shift + scale * x`. Without it, groups cannot differ in these columns."""
        raise DataError("Groups cannot borrow from each other under this family of measurements.")

    def cumulative(self, column: int, x: np.ndarray) -> np.ndarray | None:
        """A column's distribution function, as (points, classes), at points in the support.

        Without it a plot integrates the density, which will do only if its support is `REAL`.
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
    def is_tabular(self) -> bool:
        """Whether `expression` holds its numbers in a table, and does not spell each one out."""
        return False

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
