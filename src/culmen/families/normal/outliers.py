"""How far from its class a sound row may lie, going by rows that the density has not seen."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from msgspec.structs import replace

from culmen.families.base import ratio
from culmen.families.density import ATYPICAL
from culmen.families.normal.common import Tails, log_constant
from culmen.families.normal.correlated import Correlated
from culmen.tables.values import Values

if TYPE_CHECKING:
    from culmen.families.normal.joint import JointMoments

_FALSE_ALARMS = 0.005
"""The share of held-out rows that may be atypical of their own class."""
MANY_COLUMNS = 100
"""Past this, a distance varies more by its row's own scale than any normal theory allows for."""
_FEWEST_ROWS = 30
_REACH = 2.1
"""From the median to the 90th percentile, so many times over, passes 99.6% of a normal sample."""
_DOFS, _FINE_DOFS = np.array([4.0, 7.0, 12.0, 25.0, 60.0, 200.0]), np.geomspace(4, 1e4, 60)


def fitted_tails(distance: np.ndarray, q: np.ndarray, most: float) -> tuple[float, float]:
    """Student-t's dof and stretch for squared distances over `q` cells, with few false alarms.

    They fit best, with at most `most` dof. Among many columns the best fit would flag nothing,
    since real rows are bounded, so they are the lightest that keep the alarms few.
    """
    from scipy.special import fdtri

    if len(q) < 4:
        return most, 1.0
    distance, (sizes, size_of) = np.minimum(distance, 1e12), np.unique(q, return_inverse=True)
    wide = sizes[-1] > MANY_COLUMNS and len(q) >= _FEWEST_ROWS
    dof = (_FINE_DOFS if wide else np.minimum(_DOFS, most))[:, None]
    # For each choice of tails, the stretch that puts the median in the right place.
    middle, cut = (q * fdtri(sizes, dof, p)[:, size_of] for p in (0.5, 1 - ATYPICAL))
    stretch = np.maximum(np.median(distance / middle, axis=1), 0.05)[:, None]
    needed = np.quantile(distance / cut, 1 - _FALSE_ALARMS, axis=1, method="lower")
    if wide:
        usual, high = np.quantile(distance / cut, [0.5, 0.9], axis=1)
        needed = np.maximum(needed, usual + _REACH * (high - usual))
        best = np.flatnonzero(needed <= stretch[:, 0]).max(initial=0)
        return float(dof[best, 0]), max(float(needed[best]), 0.05)
    fits = log_constant(dof, sizes)[:, size_of] - q / 2 * np.log(stretch)
    fits -= (dof + q) / 2 * np.log1p(np.minimum(distance / (stretch * dof), 1e3))
    best = fits.sum(axis=1).argmax()
    return float(dof[best, 0]), float(max(stretch[best, 0], needed[best]))


def checked(
    density: Correlated, moments: JointMoments, values: Values, codes: np.ndarray
) -> Correlated:
    """With tails fitted to some training rows, if Hotelling's T² fails them or does not apply."""
    unsettled = bool((moments.df < values.width).any())
    if len(codes) < _FEWEST_ROWS or (unsettled and not moments.pooled):
        return density
    distances, q = density.distances(values)
    own = codes, np.arange(len(codes))
    # A row adds so many times its square to its covariance. Sherman-Morrison takes it out again.
    below = np.tri(values.width, k=-1, dtype=bool)
    scatter, covariance = (
        moments.scatter[:, below],
        density.covariance[: len(moments.scatter), below],
    )
    pull = ratio((scatter * covariance).sum(axis=1), (scatter * scatter).sum(axis=1))
    apart = ratio(moments.weight, moments.weight - 1)[codes]
    leverage = pull[codes % len(pull)] * apart * distances[own]
    distances[own] *= apart**2 / np.maximum(1 - leverage, 1e-3)
    counted = (q > 0) & (apart > 0)
    alarms = (density.tail(distances, q)[own] < ATYPICAL)[counted]
    if not unsettled and alarms.sum() <= 1 + 2 * _FALSE_ALARMS * len(alarms):
        return density
    dof, stretch = fitted_tails(distances[own][counted], q[counted], 200.0)
    ones = np.ones(len(density.mean))
    return replace(density, outliers=Tails(dof * ones, stretch * ones))
