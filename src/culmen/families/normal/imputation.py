"""Filling gaps once and for all, where EM at every step would cost too much."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from culmen.families.base import ratio
from culmen.families.normal.common import stand_in_means
from culmen.families.normal.em import OpenMoments
from culmen.families.normal.factor import Factor
from culmen.families.normal.gaps import GappyRows, Precision
from culmen.families.normal.independent import ColumnMoments
from culmen.families.normal.regularised import ComponentMoments, Shape
from culmen.families.normal.scatter import Scatter
from culmen.tables.batch import Batch
from culmen.tables.schema import Schema, default_names
from culmen.tables.values import Columns

WIDE = 256
"""Past so many columns, gaps are filled from a few factors, since each gap costs a matrix row."""
_FACTORS, _ROUNDS = 32, 2


class Imputed(NamedTuple):
    """Complete rows, and the scatter, or its diagonal, that filling their gaps took away."""

    values: Columns
    lost: np.ndarray | None


class Imputer(NamedTuple):
    """Fills gaps with their conditional means under one covariance for all classes."""

    guide: Precision | Factor

    @staticmethod
    def of(scatter: Scatter, unit: np.ndarray) -> Imputer:
        """From the moments of the classes."""
        width, edges = len(unit), np.arange(len(scatter.weight) + 1)
        moments = ComponentMoments(scatter, edges, unit)
        if width > WIDE:
            return Imputer(moments.factor(Shape(np.inf, 0.02, 1e-4, np.inf), _FACTORS))
        guide = moments.correlated(
            Shape(np.inf, width / (width + scatter.weight.sum()), 1e-4, np.inf)
        )
        return Imputer(Precision.of(guide.mean, guide.whitener))

    @staticmethod
    def learn(
        values: Columns, codes: np.ndarray, weights: np.ndarray, classes: int, unit: np.ndarray
    ) -> Imputer:
        """From rows with gaps, by a rough EM."""
        if len(unit) > WIDE:
            return _wide(values, codes, weights, classes, unit)
        schema = Schema(default_names(len(unit)), ("normal",) * len(unit), {})
        batch = Batch(schema, values, tuple(range(classes)), codes, weights)
        found = OpenMoments.of(batch, pooled=True).settle(1, tolerance=0.02)
        mean = stand_in_means(found.observed, found.mean)
        squares = np.outer(found.weight / found.weight.sum(), found.scatter[0].diagonal())
        return Imputer.of(Scatter("pooled", found.weight, mean, squares, found.scatter), unit)

    def fill(self, values: Columns, codes: np.ndarray, weights: np.ndarray) -> Imputed:
        rows = values.dense()
        gappy = np.flatnonzero(np.isnan(rows).any(axis=1) & (weights > 0))
        if not len(gappy):
            return Imputed(values, None)
        if isinstance(self.guide, Factor):
            lost = weights[gappy] @ np.isnan(rows[gappy]) * self.guide.noise
            rows[gappy] = self.guide.completed(rows[gappy], codes[gappy])
            return Imputed(Columns.of_matrix(rows), lost)
        ordered = GappyRows.sorted(rows[gappy], codes[gappy])
        gappy, lost = gappy[ordered.order], np.zeros((1, values.width, values.width))
        rows[gappy] = self.guide.complete(ordered, codes[gappy], weights[gappy], lost)[0].dense()
        return Imputed(Columns.of_matrix(rows), (lost[0] + lost[0].T) / 2)


def _wide(
    values: Columns, codes: np.ndarray, weights: np.ndarray, classes: int, unit: np.ndarray
) -> Imputer:
    """Begin from the means, and fill again under the factors of the filled rows."""
    moments, width = ColumnMoments.of_rows(values, codes, weights, classes), len(unit)
    noise = ratio(moments.squares.sum(axis=0), moments.observed.sum(axis=0)) + 1e-4 * unit**2
    mean = stand_in_means(moments.observed, moments.mean)
    imputer = Imputer(Factor(mean, np.empty((0, width)), noise))
    counted = (weights if len(weights) else 1.0) * (codes >= 0)
    for _ in range(_ROUNDS):
        filled, lost = imputer.fill(values, codes, counted)
        scatter = Scatter.of(
            filled, codes, weights, classes, "pooled" if len(codes) > width else "low rank"
        )
        imputer = Imputer.of(scatter._replace(lost=lost), unit)
    return imputer
