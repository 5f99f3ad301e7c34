"""Filling gaps once and for all, where EM at every step would cost too much."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from culmen.families.normal.em import OpenMoments
from culmen.families.normal.gaps import GappyRows, Precision
from culmen.families.normal.regularised import ComponentMoments, Shape
from culmen.tables.batch import Batch
from culmen.tables.schema import Schema, default_names
from culmen.tables.values import Columns


class Imputed(NamedTuple):
    """Complete rows, and the scatter that filling their gaps took away."""

    values: Columns
    lost: np.ndarray | None


class Imputer(NamedTuple):
    """Fills gaps with their conditional means under one covariance for all classes."""

    precision: Precision

    @staticmethod
    def learn(
        values: Columns, codes: np.ndarray, weights: np.ndarray, classes: int, unit: np.ndarray
    ) -> Imputer:
        schema = Schema(default_names(len(unit)), ("normal",) * len(unit), {})
        batch = Batch(schema, values, tuple(range(classes)), codes, weights)
        moments = OpenMoments.of(batch, pooled=True).settle(1, tolerance=0.02)
        width, sizes = len(unit), np.ones(len(batch.classes), np.int64)
        shape = Shape(np.inf, width / (width + moments.weight.sum()), 1e-4, np.inf)
        guide = ComponentMoments(moments, sizes, unit).components(shape).joint
        assert guide is not None
        return Imputer(Precision.of(guide.mean, guide.whitener))

    def fill(self, values: Columns, codes: np.ndarray, weights: np.ndarray) -> Imputed:
        rows = values.dense()
        gappy = np.flatnonzero(np.isnan(rows).any(axis=1) & (weights > 0))
        if not len(gappy):
            return Imputed(values, None)
        ordered = GappyRows.sorted(rows[gappy], codes[gappy])
        gappy, lost = gappy[ordered.order], np.zeros((1, values.width, values.width))
        rows[gappy] = self.precision.complete(ordered, codes[gappy], weights[gappy], lost)[
            0
        ].dense()
        return Imputed(Columns.of_matrix(rows), (lost[0] + lost[0].T) / 2)
