"""Canonical analysis: the few directions along which the class means of a linear model differ."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from culmen.errors import DataError
from culmen.families.normal.correlated import Correlated
from culmen.families.normal.gaps import GappyRows, Precision
from culmen.kernels import linalg
from culmen.model.faults import find_fault
from culmen.model.model import Model
from culmen.model.term import Term
from culmen.tables.frames import like
from culmen.tables.values import Values
from culmen.text.document import Section, Table
from culmen.text.render import Tabular
from culmen.text.words import number

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True, eq=False, repr=False)
class Canonical(Tabular):
    """Canonical functions, the strongest first. Arrays of coefficients are (features, functions).

    Classes count by their rows, as in SPSS and SAS, so priors change nothing here.
    """

    model: Model
    term: Term
    within: np.ndarray
    """The model's covariance."""
    means: np.ndarray
    weights: np.ndarray
    """The rows behind each class mean."""
    eigenvalues: np.ndarray
    """Of W⁻¹B: the scatter between classes over that within."""
    raw: np.ndarray
    """Scores have variance 1 within classes. Each function's largest standardised coefficient
    is positive."""
    source: Any = None
    """A table in the caller's frame library."""

    @property
    def features(self) -> list[str]:
        return [self.model.schema.names[j] for j in self.term.columns]

    @property
    def names(self) -> list[str]:
        return [f"LD{i + 1}" for i in range(len(self.eigenvalues))]

    @cached_property
    def centre(self) -> np.ndarray:
        return np.asarray(self.weights @ self.means / self.weights.sum())

    @property
    def constants(self) -> np.ndarray:
        """A row's scores are `row @ raw + constants`."""
        return np.asarray(-self.centre @ self.raw)

    @property
    def standardised(self) -> np.ndarray:
        """Coefficients for measurements in units of their pooled deviation."""
        return np.asarray(self.raw * np.sqrt(self.within.diagonal())[:, None])

    @property
    def structure(self) -> np.ndarray:
        """The correlation within classes of each measurement with each score."""
        return np.asarray(self.within @ self.raw / np.sqrt(self.within.diagonal())[:, None])

    @property
    def centroids(self) -> np.ndarray:
        """Each class's mean scores."""
        return np.asarray((self.means - self.centre) @ self.raw)

    @property
    def proportions(self) -> np.ndarray:
        """Each function's share of the trace."""
        return np.asarray(self.eigenvalues / max(self.eigenvalues.sum(), 1e-300))

    @property
    def correlations(self) -> np.ndarray:
        return np.asarray(np.sqrt(self.eigenvalues / (1 + self.eigenvalues)))

    @property
    def wilks_lambda(self) -> float:
        """Of all the functions together."""
        return float(np.exp(-np.log1p(self.eigenvalues).sum()))

    @property
    def table(self) -> Any:
        """A row for each function. Wilks' lambda and Bartlett's test are of it and all after it."""
        return like(self.functions, self.source)

    @cached_property
    def functions(self) -> pl.DataFrame:
        """`table` as a Polars frame."""
        import polars as pl
        from scipy.special import chdtrc

        logs = np.cumsum(np.log1p(self.eigenvalues)[::-1])[::-1]
        width, classes, steps = len(self.raw), np.count_nonzero(self.weights), np.arange(len(logs))
        rows, df = self.weights.sum(), (width - steps) * (classes - 1 - steps)
        # The test holds for the textbook covariance alone.
        plain = self.model.learned and not self.model.recipe.shrinkage and rows - classes >= width
        statistic = logs * (rows - 1 - (width + classes) / 2 if plain else np.nan)
        columns = {
            "function": self.names,
            "eigenvalue": self.eigenvalues,
            "proportion": self.proportions,
            "correlation": self.correlations,
            "wilks_lambda": np.exp(-logs),
            "chi_square": statistic,
            "df": df,
            "p_value": chdtrc(df, statistic),
        }
        return pl.DataFrame(columns, nan_to_null=True)

    @property
    def coefficients(self) -> pl.DataFrame:
        """A row for each function and column, with the function's constant as a last column."""
        import polars as pl

        names, blank = [*self.features, "(constant)"], np.full(len(self.names), np.nan)
        columns = {
            "function": np.repeat(self.names, len(names)),
            "column": names * len(self.names),
            "raw": np.vstack([self.raw, self.constants]).T.ravel(),
            "standardised": np.vstack([self.standardised, blank]).T.ravel(),
            "structure": np.vstack([self.structure, blank]).T.ravel(),
        }
        return pl.DataFrame(columns, nan_to_null=True)

    @property
    def class_scores(self) -> pl.DataFrame:
        """`centroids` as a frame."""
        import polars as pl

        columns = dict(zip(self.names, self.centroids.T, strict=True))
        return pl.DataFrame({"class": list(self.model.classes), **columns})

    def to_dict(self) -> dict[str, Any]:
        return {
            "rows": float(self.weights.sum()),
            "functions": self.functions.to_dicts(),
            "coefficients": self.coefficients.to_dicts(),
            "centroids": self.class_scores.to_dicts(),
        }

    @cached_property
    def _overall(self) -> Precision:
        centred = (self.means - self.centre) * np.sqrt(self.weights / self.weights.sum())[:, None]
        total = self.within + centred.T @ centred
        # The nudge keeps classes that lie very far apart from making this singular.
        total = total + 1e-12 * np.diag(total.diagonal())
        return Precision.of(self.centre[None], Correlated(self.centre[None], total[None]).whitener)

    def scores(self, values: Values, n_jobs: int | None = None) -> np.ndarray:
        """(rows, functions). A gap takes the value that the row's other measurements predict."""
        out = np.empty((values.count, len(self.eigenvalues)))

        def fill(part: Values, rows: slice) -> None:
            cells = self.term.inputs(part).dense()
            if not np.isfinite(cells).all():
                if np.isinf(cells).any():
                    raise find_fault(values, self.model.schema)
                gappy = GappyRows.sorted(cells)
                filled = self._overall.complete(gappy, np.zeros(len(cells), np.int32))[0]
                cells[gappy.order] = filled.dense()
            cells -= self.centre
            out[rows] = linalg.product(cells, self.raw)

        self.model.by_chunk(values, fill, n_jobs)
        return out

    def sections(self) -> list[Section]:
        def grid(title: str, labels: list[str], array: np.ndarray) -> Section:
            rows = [[name, *map(number, row)] for name, row in zip(labels, array, strict=True)]
            return [Table.of([title, *self.names[:8]], [row[:9] for row in rows]).shortened()]

        functions = [[row[0], *map(number, row[1:])] for row in self.functions.rows()]
        raw = np.vstack([self.raw, self.constants])
        return [
            [Table.of(self.functions.columns, functions).shortened()],
            grid("raw coefficients", [*self.features, "(constant)"], raw),
            grid("standardised", self.features, self.standardised),
            grid("structure", self.features, self.structure),
            grid("class means", [str(label) for label in self.model.classes], self.centroids),
        ]


def canonical(model: Model) -> Canonical:
    """The canonical analysis of a linear model's numeric columns."""
    term = next((term for term in model.terms if term.describes and term.density.joint), None)
    if model.recipe.kind != "linear" or term is None:
        raise DataError(
            "Canonical analysis needs a linear model with a numeric column that varies."
        )
    density, block = term.density.joint, None if model.summary is None else model.summary.moments
    assert density is not None
    if model.unmeasured and not density.shared:
        raise DataError("Canonical analysis needs every column to be measured in every class.")
    weights, count = model.counts, model.counts.sum()
    if block is not None:
        weights = block.weight
        count = weights.sum() if model.recipe.estimate == "mle" else block.df[0]
    within, width = density.covariance[0], len(term.columns)
    whitener = density.whitener[0, :width]
    centred = density.mean - weights @ density.mean / weights.sum()
    white = (centred * np.sqrt(weights / count)[:, None]) @ whitener.T
    _, singular, directions = np.linalg.svd(white, full_matrices=False)
    kept = min(width, int(np.count_nonzero(weights)) - 1)
    raw = whitener.T @ directions[:kept].T
    largest = abs(raw * np.sqrt(within.diagonal())[:, None]).argmax(axis=0)
    raw *= np.sign(raw[largest, np.arange(kept)])
    return Canonical(model, term, within, density.mean, weights, singular[:kept] ** 2, raw)
