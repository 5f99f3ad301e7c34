"""Measurements that nearly follow from each other, and what that does to an equation."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from culmen.kernels import linalg
from culmen.model.model import Model
from culmen.text.words import amount, series

NOTABLE, SEVERE = 10.0, 50.0
"""Variance inflation past which a coefficient means little, and past which the rule is fragile."""


class Collinearity(NamedTuple):
    names: Sequence[str]
    inflation: np.ndarray
    """For each column, 1 / (1 - R²) of its regression on the others, within the classes."""

    @staticmethod
    def of(names: Sequence[str], covariance: np.ndarray) -> Collinearity:
        """`covariance` must be positive definite."""
        whitener = linalg.invert_lower(linalg.cholesky(covariance[None])[0])[0]
        return Collinearity(names, (whitener**2).sum(axis=0) * covariance.diagonal())

    @property
    def worst(self) -> float:
        return float(self.inflation.max(initial=1.0))

    @property
    def finding(self) -> str:
        mark = SEVERE if self.worst > SEVERE else NOTABLE
        names = [self.names[j] for j in np.flatnonzero(self.inflation > mark).tolist()]
        how = "nearly" if self.worst > SEVERE else "largely"
        what = "follow from each other" if len(names) > 1 else "follows from the other columns"
        return f"{series(names, 6)} {how} {what} (variance inflation up to {amount(self.worst)})."

    @property
    def caution(self) -> str | None:
        """For whoever would use an equation of these columns."""
        if self.worst <= NOTABLE:
            return None
        if self.worst <= SEVERE:
            return f"{self.finding} The calls hold, but do not read meaning into one coefficient."
        return (
            f"{self.finding} An equation of them all is not sound: its coefficients cancel, so a "
            f"small slip in one measurement swings the call. Fit again without "
            f"{self.names[int(self.inflation.argmax())]}, or select fewer columns."
        )


def of_equation(model: Model) -> Collinearity:
    """Among the numbers of a linear model. Its 0/1 columns are related by their very coding."""
    for term in model.terms:
        if term.weight and (density := term.density.joint) is not None:
            names = [model.schema.names[j] for j in term.columns]
            numeric = [i for i, name in enumerate(names) if name not in model.schema.levels]
            if numeric:
                covariance = density.covariance[0][np.ix_(numeric, numeric)]
                return Collinearity.of([names[i] for i in numeric], covariance)
    return Collinearity((), np.empty(0))
