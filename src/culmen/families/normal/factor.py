"""One covariance for all classes, as a diagonal plus a matrix of low rank: for very many columns.

With loadings B in units of the noise, Woodbury's identity gives the squared distance of z as
|z|² - |L⁻¹ B z|², where L L' = I + B B'. For a row with gaps, B has only the columns that it holds.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import cast

import numpy as np
from msgspec.structs import replace

from culmen.expr.graph import Cells, Value
from culmen.families.base import expect, new_scores
from culmen.families.density import Cases, Density, Moments
from culmen.families.normal import common, posterior
from culmen.families.normal.common import Tails
from culmen.families.normal.correlated import Correlated
from culmen.families.normal.gaps import pattern_order
from culmen.kernels import linalg
from culmen.kernels.threads import serial_blas
from culmen.tables.values import Columns, Values

MOST_DENSE = 2048
"""Up to so many columns a whole covariance is affordable, and is quicker for rows with gaps."""


class Factor(Density, frozen=True, tag="factor"):
    """The covariance is `loadings.T @ loadings`, plus `noise` on its diagonal."""

    mean: np.ndarray
    loadings: np.ndarray
    noise: np.ndarray
    tails: Tails | None = None

    @cached_property
    def _white(self) -> tuple[np.ndarray, np.ndarray]:
        """B, and I + B B'."""
        if "white" in self.cache:
            return cast(tuple[np.ndarray, np.ndarray], self.cache["white"])
        white = self.loadings / np.sqrt(self.noise)
        return white, np.eye(len(white)) + linalg.product(white, white.T)

    @cached_property
    def _whole(self) -> np.ndarray:
        return np.asarray(linalg.cholesky(self._white[1][None])[0][0])

    @cached_property
    def _variance(self) -> np.ndarray:
        return np.asarray(self.noise + (self.loadings**2).sum(axis=0))

    def _patterns(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Rows with the same gaps, the columns that they hold, and L for those."""
        (white, whole), (order, fresh) = self._white, pattern_order(rows, None)
        held, inner = np.zeros(rows.shape[1], bool), np.eye(len(white))
        for members in np.split(order, np.flatnonzero(fresh)[1:]) if len(rows) else ():
            seen = ~np.isnan(rows[members[0]])
            if (held & ~seen).any():  # Otherwise it builds on the last, as an explanation does.
                held, inner = np.zeros_like(held), np.eye(len(white))
            if (seen & ~held).sum() <= (~seen).sum():
                inner = inner + (added := white[:, seen & ~held]) @ added.T
            else:
                inner = whole - (lacking := white[:, ~seen]) @ lacking.T
            held = seen
            yield members, seen, self._whole if seen.all() else linalg.cholesky(inner[None])[0][0]

    def _measure(self, values: Values) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Squared distances (classes, rows), and each row's number of cells and log determinant."""
        rows = common.held_in(values.dense(), self.mean, self.noise[None])
        centre, scale = np.sort(self.mean, axis=0)[len(self.mean) // 2], np.sqrt(self.noise)
        distance, log_det = np.empty((len(self.mean), len(rows))), np.empty(len(rows))
        points, targets = np.nan_to_num((rows - centre) / scale), (self.mean - centre) / scale
        with serial_blas():
            for members, seen, factor in self._patterns(rows):
                both = np.vstack([targets * seen, points[members]])
                common_part = linalg.solve_lower(factor, self._white[0] @ both.T).T
                distance[:, members] = _apart(both, len(targets)) - _apart(
                    common_part, len(targets)
                )
                log_det[members] = 2 * (np.log(factor.diagonal()).sum() + np.log(scale[seen]).sum())
        return np.maximum(distance, 0.0), (rows == rows).sum(axis=1), log_det

    def distances(self, values: Values) -> tuple[np.ndarray, np.ndarray]:
        """Squared Mahalanobis distances (classes, rows) over the observed cells; their number."""
        return self._measure(values)[:2]

    def log_likelihood(self, values: Values, relative: bool = False) -> np.ndarray:
        if len(self.noise) <= MOST_DENSE and np.isnan(values.dense()).any():
            return self._dense.log_likelihood(values, relative)
        distance, q, log_det = self._measure(values)
        if self.tails is None:
            scores = common.log_constant(None, q) - distance / 2
        else:
            dof, stretch = self.tails.dof[:, None], self.tails.stretch[:, None]
            scores = common.log_constant(dof, q) - q / 2 * np.log(stretch)
            scores -= (dof + q) / 2 * np.log1p(distance / (stretch * dof))
        out = new_scores(len(self.mean), values.count)
        out[:, : values.count], out[:, values.count :] = scores - log_det / 2, 0.0
        return out

    def completed(self, rows: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """The rows, with each gap at its conditional mean in the row's class."""
        filled, scale = self.mean[codes], np.sqrt(self.noise)
        pulls = linalg.product(self._white[0], np.nan_to_num((rows - filled) / scale).T)
        with serial_blas():
            for members, _, factor in self._patterns(rows):
                filled[members] += (
                    np.linalg.solve(factor @ factor.T, pulls[:, members]).T @ self.loadings
                )
        return np.where(np.isnan(rows), filled, rows)

    def typicality(self, values: Values) -> tuple[np.ndarray, np.ndarray]:
        distance, dimensions = self.distances(values)
        return common.tail_chance(distance, dimensions, self.tails), dimensions > 0

    @cached_property
    def _dense(self) -> Correlated:
        covariance = linalg.product(self.loadings.T, self.loadings) + np.diag(self.noise)
        return Correlated(self.mean, covariance[None], self.tails)

    def expression(self, cells: Cells) -> list[Value]:
        return self._dense.expression(cells)

    def typicality_expression(self, cells: Cells) -> list[Value]:
        return self._dense.typicality_expression(cells)

    @property
    def size(self) -> int:
        return int(self.mean.size * (self.mean.shape[1] + 5) // 2)

    def moments(self) -> Moments:
        return Moments(self.mean, self._variance + np.zeros_like(self.mean), loadings=self.loadings)

    def sample(self, c: int, count: int, rng: np.random.Generator) -> np.ndarray:
        noise = rng.standard_normal((count, len(self.loadings))) @ self.loadings
        noise += rng.standard_normal(noise.shape) * np.sqrt(self.noise)
        return np.asarray(self.mean[c] + common.with_tails(noise, self.tails, c, rng))

    def sample_given(
        self, c: int, row: np.ndarray, count: int, rng: np.random.Generator
    ) -> np.ndarray:
        free = self.sample(c, count, rng)
        both = np.vstack([row, np.where(np.isnan(row), np.nan, free)])
        expected = self.completed(both, np.full(count + 1, c))
        return np.asarray(free + expected[0] - expected[1:])

    @cached_property
    def _between(self) -> np.ndarray:
        return self.distances(Columns.of_matrix(self.mean))[0]

    def drawn(self, cases: Cases, rng: np.random.Generator) -> Factor:
        df = posterior.freedom(cases, None, True, 0)[0]
        rows = posterior.widened_rows(np.maximum(cases.seen.max(axis=1), 1.0), self._between, df)
        noise = rng.standard_normal(self.mean.shape) * np.sqrt(self.noise)
        noise += linalg.product(rng.standard_normal((len(rows), len(self.loadings))), self.loadings)
        other = replace(self, mean=self.mean + noise / np.sqrt(rows)[:, None])
        other.cache["white"] = self._white
        return other

    def check(self, classes: int, width: int) -> None:
        expect("mean", self.mean, (classes, width))
        expect("noise", self.noise, (width,), 1e-305)
        expect("loadings", self.loadings / np.sqrt(self.noise), (len(self.loadings), width))
        common.check_parts(self.mean, self.tails, None, (classes,))


def _apart(rows: np.ndarray, count: int) -> np.ndarray:
    """The squared distances between the first `count` rows and the others."""
    squares = np.einsum("ij,ij->i", rows, rows)
    return np.asarray(squares[:count, None] + squares[count:] - 2 * rows[:count] @ rows[count:].T)
