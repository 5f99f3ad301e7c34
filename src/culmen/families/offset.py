"""The normalising constant of a product of weighted densities."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from culmen.expr import graph as g
from culmen.expr.graph import Cells, Value
from culmen.families.base import BadCell, expect, new_scores
from culmen.families.density import Cases, Linear, Tailless
from culmen.kernels import normal as kernels
from culmen.tables.values import SparseRows, Values, as_columns


class Offset(Tailless, frozen=True, tag="offset"):
    """Each observed cell adds log_factor[class, column], so a row with no data keeps its prior."""

    log_factor: np.ndarray

    @cached_property
    def _terms(self) -> np.ndarray:
        zero = np.zeros_like(self.log_factor)
        return np.stack([zero, zero, self.log_factor], axis=2)

    def log_likelihood(self, values: Values, relative: bool = False) -> np.ndarray:
        out = new_scores(len(self.log_factor), values.count)
        if isinstance(values, SparseRows) and np.isfinite(values.csr()[2]).all():
            out[:] = self.log_factor.sum(axis=1)[:, None]
            return out
        columns = as_columns(values)
        if not kernels.independent(columns.layout, columns.start, values.count, self._terms, out):
            raise BadCell
        return out

    def expression(self, cells: Cells) -> list[Value]:
        return [
            g.total(cell.seen * factor for cell, factor in zip(cells, factors, strict=True))
            for factors in self.log_factor.tolist()
        ]

    @property
    def size(self) -> int:
        return self.log_factor.size

    def parts(self, values: Values) -> np.ndarray:
        return np.asarray(~np.isnan(values.dense()).T[:, None] * self.log_factor.T[:, :, None])

    def linear(self) -> Linear:
        return Linear(self.log_factor.sum(axis=1))

    def sample(self, c: int, count: int, rng: np.random.Generator) -> np.ndarray:
        return np.full((count, self.log_factor.shape[1]), np.nan)

    def drawn(self, cases: Cases, rng: np.random.Generator) -> Offset:
        return self

    def in_units(self, shift: np.ndarray, scale: np.ndarray) -> Offset:
        return self

    def check(self, classes: int, width: int) -> None:
        expect("log_factor", self.log_factor, (classes, width))
