"""A model's picture of each class: its means and covariances, and rows drawn from it."""

import math
from typing import NamedTuple

import numpy as np
from numpy.polynomial import hermite_e

from culmen import limits
from culmen.blocks.correlated import Correlated
from culmen.blocks.independent import ColumnMoments, Independent
from culmen.blocks.joint import JointMoments
from culmen.blocks.mixture import Mixture
from culmen.blocks.poisson import CountMoments, Poisson
from culmen.model.model import Model
from culmen.model.term import Lookup, Power, Term, Transform
from culmen.tables.values import Columns

_ORDERS = 16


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
    for term in model.terms if model.indicators else ():
        if term.transforms is not None:
            _follow_categories(term, c, rows, rng)
    rows[:, list(model.blind_columns(c))] = np.nan
    return rows


def _follow_categories(term: Term, c: int, rows: np.ndarray, rng: np.random.Generator) -> None:
    """Draw the numbers again, given the categories, under a joint term of both."""
    assert isinstance(term.density, Correlated) and term.transforms is not None
    coded = np.array([isinstance(own, Lookup) for own in term.transforms])
    matrix = term.density.covariance[0 if term.density.shared else c]
    slopes = np.linalg.solve(matrix[np.ix_(coded, coded)], matrix[np.ix_(coded, ~coded)])
    free, given = (
        term.density.sample(c, len(rows), rng),
        term.inputs(Columns.of_matrix(rows)).dense(),
    )
    rows[:, term.index[~coded]] = free[:, ~coded] + (given - free)[:, coded] @ slopes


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
        if (parts := _parts(term)) is not None:
            for c in range(len(out)):
                out[c, term.index] = parts.share[parts.of(c)] @ parts.series[0, parts.of(c)]
    # A summary also knows the columns that the model leaves out.
    for family, block in (model.learned or {}).items():
        moments = block.moments if isinstance(block, CountMoments) else block
        if isinstance(moments, ColumnMoments | JointMoments):
            columns = list(model.schema.groups.get(family, ()))
            out[:, columns] = np.where(moments.observed, moments.mean, np.nan)[:, : len(columns)]
    for group in model.unmeasured:
        out[np.ix_(group.classes, group.columns)] = np.nan
    return out[:, numeric_columns(model)]


def covariances(model: Model) -> np.ndarray:
    """Each class's covariance of the numeric columns; 0 for columns that are left out."""
    columns = numeric_columns(model)
    shape = len(model.classes), len(columns), len(columns)
    what = "covariance entries (classes x columns x columns)"
    limits.require(math.prod(shape), limits.TABLE_CELLS, what, "Use fewer columns.")
    out = np.zeros(shape)
    for term in model.terms:
        if (parts := _parts(term)) is not None:
            at = np.searchsorted(columns, term.index)
            for c in range(len(out)):
                out[c, at[:, None], at] = parts.covariance(c)
    return out


class _Parts(NamedTuple):
    """A term's components, each a normal seen through the inverse of the term's transforms.

    Student-t tails are ignored: under a logarithm they would have no mean.
    """

    edges: np.ndarray
    share: np.ndarray
    density: Independent | Correlated
    series: np.ndarray
    """By (order, component, column): a column in its own units, as a Hermite series in the
    component's standard score. Order 0 is the mean, and the only one without transforms."""

    def of(self, c: int) -> slice:
        return slice(self.edges[c], self.edges[c + 1])

    def covariance(self, c: int) -> np.ndarray:
        share, mean = self.share[self.of(c)], self.series[0, self.of(c)]
        apart = mean - share @ mean
        within = sum(w * self._within(m) for m, w in enumerate(share, self.edges[c]))
        return np.asarray(within + apart.T * share @ apart)

    def _within(self, m: int) -> np.ndarray:
        density = self.density
        if isinstance(density, Independent):
            matrix = np.diag(density.variance[m])
        else:
            matrix = density.covariance[0 if density.shared else m]
        if len(self.series) == 1:
            return matrix
        # Mehler's formula: terms of order n covary as the n-th power of the correlation.
        sd = np.sqrt(matrix.diagonal())
        rho, terms = matrix / np.outer(sd, sd), enumerate(self.series[1:, m], 1)
        return np.asarray(sum(np.outer(a, a) * rho**order for order, a in terms))


def _parts(term: Term) -> _Parts | None:
    density = term.density
    if isinstance(density, Poisson):
        density = Independent(density.rate, density.rate)
    if not term.describes or not isinstance(density, Mixture | Independent | Correlated):
        return None
    if isinstance(density, Mixture):
        edges, share, density = density.edges, density.share, density.components
    else:
        edges, share = np.arange(len(density.mean) + 1), np.ones(len(density.mean))
    if term.transforms is None:
        return _Parts(edges, share, density, density.mean[None])
    return _Parts(edges, share, density, _hermite_series(density, term.transforms))


def _hermite_series(
    density: Independent | Correlated, transforms: tuple[Transform, ...]
) -> np.ndarray:
    if isinstance(density, Independent):
        sd = np.sqrt(density.variance)
    else:
        sd = np.sqrt(density.covariance.diagonal(0, 1, 2))
    nodes, weights = hermite_e.hermegauss(48)
    norms = np.sqrt([float(math.factorial(order)) for order in range(_ORDERS)])
    basis = (hermite_e.hermevander(nodes, _ORDERS - 1) / norms).T * weights / weights.sum()
    series = np.empty((_ORDERS, *density.mean.shape))
    for j, transform in enumerate(transforms):
        assert isinstance(transform, Power)
        series[:, :, j] = basis @ transform.inverse(density.mean[:, j] + nodes[:, None] * sd[:, j])
    return series
