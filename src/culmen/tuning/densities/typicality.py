"""The default model's picture of the numeric columns, which says how typical a row is."""

from __future__ import annotations

import numpy as np

from culmen.families.normal.outliers import MANY_COLUMNS, fitted_tails
from culmen.families.normal.regularised import ComponentMoments, Shape
from culmen.families.registry import NORMAL
from culmen.model.components.normals import Choice, Picture
from culmen.model.extent import rows_with_typos
from culmen.tables.batch import Batch
from culmen.tuning.densities.shapes import ShapeSearch


def _holds_typo(sample: Batch) -> np.ndarray:
    found = np.zeros(sample.values.count, bool)
    found[rows_with_typos(sample.select(NORMAL.columns(sample.schema)))] = True
    return found


def picture(search: ShapeSearch, width: int) -> Picture:
    """Of the first `width` inputs: smoothed enough to be fair, and not to tell classes apart."""
    folded, validation = search.folded, search.folded.validation
    shape = Shape(width + 4.0, width / (width + validation.count), 1e-4, np.inf)

    def measure(fold: int) -> np.ndarray:
        parts, held = search.parts(fold), folded.held[fold].select(np.arange(width))
        numbers = ComponentMoments(
            parts.scatter.first_columns(width), parts.edges, folded.unit[:width]
        )
        distance, dimensions = numbers.elliptical(shape).distances(held)
        nearest = np.minimum.reduceat(distance, parts.edges[:-1], axis=0)
        codes = validation.sample.codes[validation.folds[fold]]
        if width > MANY_COLUMNS:  # There, a row far from its own class is often near another.
            codes = nearest.argmin(axis=0)
        return np.array([nearest[codes, np.arange(held.count)], dimensions])

    distance, q = np.concatenate(folded.each_fold(measure, range(validation.quick)), axis=1)
    counted = (q > 0) & (validation.sizes[validation.sample.codes[: len(q)]] > 1)
    # A typo says nothing of how far a sound row may lie.
    counted &= ~_holds_typo(validation.sample)[: len(q)]
    most = max(3.0, min(validation.count - len(validation.sizes), 200.0))
    tails = fitted_tails(distance[counted], q[counted], most)
    return Picture(width, Choice.of(search.depth, 0.0, shape), *tails)
