"""The default model's picture of the numeric columns, which says how typical a row is."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from culmen.families.normal.common import SamplingError, Tails, log_constant
from culmen.families.normal.regularised import Normal, Shape
from culmen.families.registry import NORMAL
from culmen.model.decide import ATYPICAL
from culmen.model.extent import rows_with_typos
from culmen.tables.batch import Batch
from culmen.tuning.densities.shapes import ShapeSearch

_FALSE_ALARMS = 0.005
"""The share of held-out rows that may be atypical of their own class."""


class TailFit(NamedTuple):
    """How far from its class a held-out row lies: Student-t's degrees of freedom and stretch."""

    dof: float
    stretch: float

    def applied(self, components: Normal) -> Normal:
        if components.joint:
            ones = np.ones(len(components.mean))
            return replace(components, tails=Tails(self.dof * ones, self.stretch * ones))
        ones = np.ones_like(components.mean)
        return replace(components, doubt=SamplingError(self.dof * ones, self.stretch * ones))


def describing_shape(search: ShapeSearch) -> Shape:
    """Enough smoothing for a fair picture. It is not chosen to tell classes apart."""
    width, rows = search.folded.values.width, search.folded.validation.count
    return Shape(width + 4.0, width / (width + rows), 1e-4, np.inf)


def _holds_typo(sample: Batch) -> np.ndarray:
    found = np.zeros(sample.values.count, bool)
    found[rows_with_typos(sample.select(NORMAL.columns(sample.schema)))] = True
    return found


def fit_tails(search: ShapeSearch) -> TailFit:
    """The tails that fit held-out rows best, widened if too many would still be atypical."""
    from scipy.special import chdtri, fdtri

    folded, validation, shape = search.folded, search.folded.validation, describing_shape(search)

    def measure(fold: int) -> np.ndarray:
        parts, held, codes = (
            search.parts(fold),
            folded.held[fold],
            validation.sample.codes[validation.folds[fold]],
        )
        components = parts.components(shape)
        if (joint := components.joint) is None:
            variance = components.moments().spread
            squares = (held.dense() - components.mean[codes]) ** 2 / variance[codes]
            return np.array([np.nansum(squares, axis=1), (squares == squares).sum(axis=1)])
        distance, dimensions = joint.distances(held)
        nearest = np.minimum.reduceat(distance, np.cumsum(parts.sizes) - parts.sizes, axis=0)
        return np.array([nearest[codes, np.arange(held.count)], dimensions])

    distance, q = np.concatenate(folded.each_fold(measure, range(validation.quick)), axis=1)
    counted = (q > 0) & (validation.sizes[validation.sample.codes[: len(q)]] > 1)
    # A typo says nothing of how far a sound row may lie.
    counted &= ~_holds_typo(validation.sample)[: len(q)]
    distance, q = np.minimum(distance[counted], 1e12), q[counted]
    most = max(3.0, min(validation.count - len(validation.sizes), 200.0))
    if len(q) < 4:
        return TailFit(most, 1.0)
    sizes, size_of = np.unique(q, return_inverse=True)
    if not folded.full:
        tail_fit, cut = TailFit(most, float(np.median(distance / q))), chdtri(sizes, ATYPICAL)
    else:
        dof = np.minimum([4.0, 7.0, 12.0, 25.0, 60.0, 200.0], most)[:, None]
        # For each choice of tails, the stretch that puts the median in the right place.
        stretch = np.median(distance / (q * fdtri(sizes, dof, 0.5)[:, size_of]), axis=1)[:, None]
        stretch = np.maximum(stretch, 0.05)
        fits = log_constant(dof, sizes)[:, size_of] - q / 2 * np.log(stretch)
        fits -= (dof + q) / 2 * np.log1p(np.minimum(distance / (stretch * dof), 1e3))
        best = fits.sum(axis=1).argmax()
        tail_fit = TailFit(float(dof[best, 0]), float(stretch[best, 0]))
        cut = sizes * fdtri(sizes, tail_fit.dof, 1 - ATYPICAL)
    needed = np.quantile(distance / cut[size_of], 1 - _FALSE_ALARMS, method="lower")
    return tail_fit._replace(stretch=max(tail_fit.stretch, float(needed), 0.05))
