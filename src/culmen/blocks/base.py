"""What every family provides, and the pieces that they share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple, Protocol, Self

import numpy as np

from culmen.kernels.lanes import WIDTH
from culmen.tables.schema import Label, Record
from culmen.tables.values import Values

Kind = Literal["auto", "naive", "linear", "quadratic"]
Estimator = Literal["unbiased", "mle", "predictive"]


class Recipe(Record, frozen=True):
    """The settings of a fit. `model.recipe.make_recipe` checks a user's and builds this."""

    kind: Kind
    estimate: Estimator = "unbiased"
    shrinkage: float = 0.0
    pooling: float = 0.0
    smoothing: float = 1.0
    random_state: int = 0
    priors: Literal["frequency", "uniform"] | tuple[float, ...] = "frequency"
    prior_classes: tuple[Label, ...] | None = None
    """Whom the numbers in `priors` are for; `None` means the classes in order."""


class BadCell(Exception):
    """A kernel met a value that its family cannot take; the caller finds and names the cell."""


class Density(Protocol):
    """How some columns are distributed within each class."""

    def log_likelihood(self, values: Values, relative: bool = False) -> np.ndarray:
        """Scores as `new_scores` lays them out, with gaps integrated out.

        With `relative`, a row's scores may all be off by the same amount.
        """

    def typicality(self, values: Values) -> tuple[np.ndarray, np.ndarray] | None:
        """Tail chances (classes, rows) and which rows had a value; `None` if there is no 'far'."""

    def separation(self) -> tuple[np.ndarray, int] | None:
        """Squared distances between the classes, and the number of means behind each class's.

        The distance is eight times Bhattacharyya's: Mahalanobis's, where spreads are equal. It is
        `None` for a density that has no formula.
        """

    def degrees_of_freedom(self) -> tuple[np.ndarray, int] | None:
        """By class, those of an estimated spread, and how many columns draw on them together."""

    def sample(self, c: int, count: int, rng: np.random.Generator) -> np.ndarray:
        """Rows drawn from class `c`."""

    def check(self, classes: int, width: int) -> None:
        """Raise `ValueError` unless the fields, read from a file, fit together."""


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


class BlockSummary(Protocol):
    """All that a family needs to know of some rows. It holds data only, never settings."""

    def merge(self, other: Self) -> Self:
        """The summary of both sets of rows, which have the same classes and levels."""

    def place(self, placement: Placement) -> Self:
        """The same summary over other classes and levels."""

    @property
    def observed(self) -> np.ndarray | None:
        """The weight of observed cells by (class, column); `None` if the family has no gaps."""

    def estimate(self, context: Context) -> Estimate: ...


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
