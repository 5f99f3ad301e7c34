"""A model's picture of each class: its means and covariances, and rows drawn from it."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.polynomial import hermite_e

from culmen import limits
from culmen.families.density import Moments
from culmen.families.registry import measured_columns
from culmen.model.term import Term
from culmen.model.transforms import Lookup, Power, Transform
from culmen.tables.batch import members
from culmen.tables.values import Columns, Values

if TYPE_CHECKING:
    from culmen.model.model import Model

_ORDERS, _NODES = 16, 48
"""Of the Hermite series of a transformed column, and of the quadrature that finds it."""


def _draw(
    model: Model, c: int, count: int, rng: np.random.Generator, given: np.ndarray | None = None
) -> np.ndarray:
    rows = np.full((count, len(model.schema.names)), np.nan)
    for term in model.terms:
        if not term.describes:
            continue
        if given is None:
            rows[:, term.index] = term.density.sample(c, count, rng)
        else:
            known = term.inputs(Columns.of_matrix(given[None])).dense()[0]
            rows[:, term.index] = term.density.sample_given(c, known, count, rng)
        for j, transform in zip(term.columns, term.transforms or (), strict=False):
            assert isinstance(transform, Power)
            rows[:, j] = transform.inverse(rows[:, j])
    if given is not None:
        rows = np.where(np.isnan(given), rows, given)
    for term in model.terms if model.indicators else ():
        if term.transforms is not None:
            _follow_categories(term, c, rows, rng, given)
    rows[:, list(model.blind_columns(c))] = np.nan
    return rows


def _follow_categories(
    term: Term, c: int, rows: np.ndarray, rng: np.random.Generator, given: np.ndarray | None
) -> None:
    """Draw the numbers again, given the categories, under a joint term of both."""
    joint = term.density.joint
    assert joint is not None and term.transforms is not None
    held = np.array([isinstance(transform, Lookup) for transform in term.transforms])
    held |= given is not None and ~np.isnan(given[term.index])
    matrix = joint.covariance[0 if joint.shared else c]
    slopes = np.linalg.solve(matrix[np.ix_(held, held)], matrix[np.ix_(held, ~held)])
    free, cells = (
        term.density.sample(c, len(rows), rng),
        term.inputs(Columns.of_matrix(rows)).dense(),
    )
    rows[:, term.index[~held]] = free[:, ~held] + (cells - free)[:, held] @ slopes


def sample(model: Model, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """New rows and their class codes. Columns that the model leaves out are gaps."""
    codes = rng.choice(len(model.classes), count, p=model.priors)
    return rows_of(model, codes, rng), codes


def rows_of(
    model: Model, codes: np.ndarray, rng: np.random.Generator, given: np.ndarray | None = None
) -> np.ndarray:
    """A new row of each of these classes; or else the gaps of the row `given`, filled anew."""
    rows = np.empty((len(codes), len(model.schema.names)))
    for c, places in enumerate(members(codes, len(model.classes))):
        if len(places):
            rows[places] = _draw(model, c, len(places), rng, given)
    return rows


def distances(model: Model, values: Values) -> np.ndarray:
    """Mahalanobis distances (rows, classes) over the measurements; NaN if there are none."""
    squares, measured = np.zeros((len(model.classes), values.count)), np.zeros(values.count)
    for term in model.terms:
        if term.describes and (found := term.density.distances(term.inputs(values))):
            squares, measured = squares + found[0], measured + found[1]
    return np.where(measured > 0, np.sqrt(squares), np.nan).T


def means(model: Model) -> np.ndarray:
    """The mean of each numeric column by class, in its own units; NaN if it was never measured."""
    out = np.full((len(model.classes), len(model.schema.names)), np.nan)
    for term in model.terms:
        if (parts := _components(term)) is not None:
            for c in range(len(out)):
                out[c, term.index] = parts.share[parts.of(c)] @ parts.series[0, parts.of(c)]
    # A summary also knows the columns that the model leaves out.
    for family, block in model.plain.items():
        if (known := block.means()) is not None:
            columns = list(model.schema.groups.get(family, ()))
            known = known[:, : len(columns)]
            out[:, columns] = np.where(np.isnan(known), out[:, columns], known)
    for group in model.unmeasured:
        out[np.ix_(group.classes, group.columns)] = np.nan
    return out[:, list(measured_columns(model.schema))]


def covariances(model: Model) -> np.ndarray:
    """Each class's covariance of the numeric columns; 0 for columns that are left out."""
    columns = measured_columns(model.schema)
    shape = len(model.classes), len(columns), len(columns)
    what = "covariance entries (classes x columns x columns)"
    limits.require(math.prod(shape), limits.TABLE_CELLS, what, "Use fewer columns.")
    out = np.zeros(shape)
    for term in model.terms:
        if (parts := _components(term)) is not None:
            at = np.searchsorted(columns, term.index)
            for c in range(len(out)):
                out[c, at[:, None], at] = parts.covariance(c)
    return out


class _Components(NamedTuple):
    """A term's components, each seen through the inverse of the term's transforms.

    Student-t tails are ignored: under a logarithm they would have no mean.
    """

    edges: np.ndarray
    share: np.ndarray
    spread: np.ndarray
    series: np.ndarray
    """By (order, component, column): a column in its own units, as a Hermite series in the
    component's standard score. Order 0 is the mean, and the only one without transforms."""
    loadings: np.ndarray | None

    def of(self, c: int) -> slice:
        return slice(self.edges[c], self.edges[c + 1])

    def covariance(self, c: int) -> np.ndarray:
        share, mean = self.share[self.of(c)], self.series[0, self.of(c)]
        apart = mean - share @ mean
        within = sum(w * self._within(m) for m, w in enumerate(share, self.edges[c]))
        return np.asarray(within + apart.T * share @ apart)

    def _within(self, m: int) -> np.ndarray:
        spread = self.spread[m % len(self.spread)]
        matrix = np.diag(spread) if spread.ndim == 1 else spread
        if self.loadings is not None:
            matrix = np.where(matrix > 0, matrix, self.loadings.T @ self.loadings)
        if len(self.series) == 1:
            return matrix
        # Mehler's formula: terms of order n covary as the n-th power of the correlation.
        sd = np.sqrt(matrix.diagonal())
        rho, terms = matrix / np.outer(sd, sd), enumerate(self.series[1:, m], 1)
        return np.asarray(sum(np.outer(a, a) * rho**order for order, a in terms))


def _components(term: Term) -> _Components | None:
    if not term.describes or (moments := term.density.moments()) is None:
        return None
    count = len(moments.mean)
    edges = np.arange(count + 1) if moments.edges is None else moments.edges
    share = np.ones(count) if moments.share is None else moments.share
    if term.transforms is None:
        return _Components(edges, share, moments.spread, moments.mean[None], moments.loadings)
    return _Components(
        edges, share, moments.spread, _hermite_series(moments, term.transforms), moments.loadings
    )


def _hermite_series(moments: Moments, transforms: tuple[Transform, ...]) -> np.ndarray:
    mean, sd = moments.mean, np.sqrt(moments.variances)
    nodes, weights = hermite_e.hermegauss(_NODES)
    norms = np.sqrt([float(math.factorial(order)) for order in range(_ORDERS)])
    basis = (hermite_e.hermevander(nodes, _ORDERS - 1) / norms).T * weights / weights.sum()
    series = np.empty((_ORDERS, *mean.shape))
    for j, transform in enumerate(transforms):
        assert isinstance(transform, Power)
        series[:, :, j] = basis @ transform.inverse(mean[:, j] + nodes[:, None] * sd[:, j])
    return series
