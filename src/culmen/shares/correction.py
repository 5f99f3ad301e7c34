"""Shares, corrected by what a model made of rows that were held out.

A model of the wrong shape gives biased shares however large the sample is. But the sample's mean
probabilities must be the true shares times each class's mean on held-out rows, whatever the shape.
That second estimate is noisier, so the first moves toward it only as far as they disagree.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from culmen.families.base import ratio
from culmen.model.calibration import Confusion
from culmen.shares.mixture import Mixture, flat_precision

_CAUTION = 2.0
"""How many times its expected size that noise is taken to be."""


class Estimate(NamedTuple):
    shares: np.ndarray
    covariance: np.ndarray


def corrected(
    first: Estimate,
    mixture: Mixture,
    held: Confusion,
    cases: np.ndarray,
    chances: np.ndarray,
    mean: np.ndarray,
) -> Estimate:
    """`chances` (classes, rows) are under equal priors. `mean` is theirs over all rows."""
    classes, shares = len(cases), first.shares
    cases, expected = np.minimum(cases, held.weight), ratio(held.chances, held.weight[:, None])
    floor = ((shares / cases) ** 2).sum() + 1 / mixture.rows**2
    precision = np.linalg.inv(
        mixture.within(chances, mixture.doubt(cases)) + floor * np.eye(classes)
    )
    excess, centring = mean - shares @ expected, np.eye(classes) - 1 / classes
    signal = expected @ precision @ expected.T
    # The classes' means differ a little by chance, which tells nothing of the shares.
    members = ratio(mixture.chances, mixture.chances.sum(axis=1, keepdims=True))
    centres = members @ chances.T
    noise = members @ (chances * (precision @ chances)).sum(axis=0)
    noise = (noise - (centres @ precision * centres).sum(axis=1)) / cases
    values, vectors = np.linalg.eigh(centring @ (signal - _CAUTION * np.diag(noise)) @ centring)
    spread = (
        centring
        @ (vectors / (np.maximum(values, 0.0) + flat_precision(classes).diagonal()))
        @ vectors.T
    )
    told = np.linalg.inv(centring @ signal @ centring + flat_precision(classes))
    bias = centring @ told @ centring @ expected @ precision @ excess
    trust = max(
        1 - (classes - 1) / max(excess @ precision @ excess, 1e-9), 0.0
    )  # James and Stein's.
    moved = np.maximum(shares + trust * bias, 0.0)
    wider = np.sqrt(np.maximum(spread.diagonal() / first.covariance.diagonal(), 1.0))
    covariance = first.covariance * np.outer(wider, wider) + (1 - trust) * np.outer(bias, bias)
    return Estimate(moved / moved.sum(), covariance)
