"""A model's picture of each class: its means and covariances, and rows drawn from it."""

import numpy as np

from culmen.blocks.correlated import Correlated
from culmen.blocks.independent import Independent
from culmen.blocks.poisson import Poisson
from culmen.model.model import Model
from culmen.model.term import Power


def numeric_columns(model: Model) -> list[int]:
    """The columns that `means` and `covariances` cover: the normal and Poisson ones."""
    return [j for j, own in enumerate(model.schema.families) if own in ("normal", "poisson")]


def _draw(model: Model, c: int, count: int, rng: np.random.Generator) -> np.ndarray:
    rows = np.full((count, len(model.schema.names)), np.nan)
    for term in model.terms:
        if term.describes:
            rows[:, term.index] = term.density.sample(c, count, rng)
            for j, transform in zip(term.columns, term.transforms or (), strict=False):
                assert isinstance(transform, Power)
                rows[:, j] = transform.inverse(rows[:, j])
    rows[:, list(model.blind_columns(c))] = np.nan
    return rows


def sample(model: Model, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """New rows and their class codes. Columns that the model leaves out are gaps."""
    codes = rng.choice(len(model.classes), count, p=model.priors)
    rows = np.empty((count, len(model.schema.names)))
    order = np.argsort(codes, kind="stable")
    edges = np.searchsorted(codes[order], np.arange(len(model.classes) + 1))
    for c in np.flatnonzero(np.diff(edges)):
        rows[order[edges[c] : edges[c + 1]]] = _draw(model, int(c), edges[c + 1] - edges[c], rng)
    return rows, codes


def means(model: Model) -> np.ndarray:
    """The mean of each numeric column by class, in its own units; NaN if it was never measured."""
    out = np.full((len(model.classes), len(model.schema.names)), np.nan)
    for term in model.terms:
        if term.describes and term.transforms is None:
            if isinstance(term.density, Independent | Correlated):
                out[:, term.index] = term.density.mean
            elif isinstance(term.density, Poisson):
                out[:, term.index] = term.density.rate
    if (block := (model.learned or {}).get("normal")) is not None and hasattr(block, "mean"):
        seen = np.asarray(block.observed) > 0
        out[:, model.schema.groups["normal"]] = np.where(seen, block.mean, np.nan)
    return out[:, numeric_columns(model)]


def covariances(model: Model) -> np.ndarray:
    """Each class's covariance of the numeric columns; 0 for columns that are left out."""
    columns = numeric_columns(model)
    out = np.zeros((len(model.classes), len(columns), len(columns)))
    for term in model.terms:
        if not term.describes or term.transforms is not None:
            continue
        at = np.searchsorted(columns, term.index)
        if isinstance(term.density, Correlated):
            out[:, at[:, None], at] = term.density.covariance
        elif isinstance(term.density, Independent):
            out[:, at, at] = term.density.variance
        elif isinstance(term.density, Poisson):
            out[:, at, at] = term.density.rate
    return out
