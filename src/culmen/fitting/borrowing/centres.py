"""Where each group lies, if all groups share their classes' differences and one covariance.

A row of class c in group g is normal about centre[g] + origin + stretch[g] * step[c]. The centres
are normal about 0, with a covariance that is estimated too, so they shrink to nothing if the groups
do not differ. The stretches are near 1, since classes lie further apart in some groups than in
others.

A row with no label is of each class by its group's own shares, which are free: so a group of mostly
males is not taken for a large one. All is found by EM.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from culmen.families.base import ratio
from culmen.families.normal.common import squared_distances
from culmen.families.normal.correlated import Correlated
from culmen.families.normal.gaps import GappyRows, Precision
from culmen.model.veil import FEWEST_KEPT
from culmen.tables.values import Columns

_PRETEND_ROWS, _AS_USUAL, _USUAL_ODDS = 1.5, 50.0, 2.0
"""Of each class, in a group's shares: if they are its own, and if they are about those of the
labelled rows. The last is the prior odds of that."""
_PRETEND_GROUPS = 2.0
"""That differ as much as the real ones do, but in the directions in which rows do."""
_STRETCH, _LEAST_STRETCH = 0.2, 0.2
"""The prior standard deviation of a stretch, and its floor."""
_SETTLED = 2e-3
"""EM stops when no mean or centre moves by more deviations than this."""
_RIDGE, _SHRINKAGE = 1e-6, 2.0
"""The second, times columns over rows, is about how far correlations are drawn toward 0."""
_START_SHARE, _MOST_STARTS, _LOCAL_STEPS = 0.95, 10, 25
_WARY = 0.4
"""The factor on the evidence between those places, in judging how far off a centre may be. That
evidence rests on a few rows in the tails, where the normal shape is least to be trusted."""
_PURE_ODDS, _UNANCHORED = 0.25, 0.2
"""The prior odds that a group is all of one class, and the factor on that risk for each label."""
_OWN_SPREAD, _MIXED, _OWN_MIX = 0.3, 0.85, 0.4
"""How much the log variance of a class differs between groups; the share of the usual variance
between classes that a mixed group has; and how much the log of its variance differs."""
_REVERSED, _REFUTED = 2.0, 6.0
"""Standard errors below 0, and below 1. One wrong label among a few does not reach them."""
_LEAST_INFORMATION = 0.1
"""The share of what its labels would tell of a group's centre, that its rows tell without them."""


class Rows(NamedTuple):
    """`cells` have about mean 0 and variance 1, and each row has some. -1 is no class."""

    cells: np.ndarray
    codes: np.ndarray
    groups: np.ndarray
    weights: np.ndarray


class Centres:
    """EM's state. `trust` is the weight of an unlabelled row in what the groups share."""

    def __init__(self, rows: Rows, classes: int, groups: int) -> None:
        from scipy.sparse import csr_array

        self.rows, self.trust, self._free = rows, 0.0, rows.codes < 0
        count, width = rows.cells.shape
        self._summing = csr_array((rows.weights, (rows.groups, np.arange(count))), (groups, count))
        self._gappy = np.flatnonzero(np.isnan(rows.cells).any(axis=1))
        self.sizes = self._sums(np.ones(count))
        self.chances = np.eye(classes + 1, classes)[rows.codes]
        self._usual = (totals := rows.weights @ self.chances + 0.5) / totals.sum()
        self.shares = np.tile(self._usual, (groups, 1))
        self.chances[self._free] = self._usual
        seen, self._filled = ~np.isnan(rows.cells), np.nan_to_num(rows.cells)
        self.seen = self._summing @ seen
        self.centres = self._summing @ self._filled / (self.seen + 1)
        self._lost = np.zeros((width, width))
        self._filled = np.where(seen, self._filled, self.centres[rows.groups])
        self._doubts, self._axes = 1 / (self.seen + 1) / 10, np.eye(width)
        self.stretch, self._firmness = np.ones(groups), np.full(groups, _AS_USUAL)
        self._share()

    def _sums(self, figures: np.ndarray) -> np.ndarray:
        """By group, weighted."""
        return np.asarray(self._summing @ figures)

    def settle(self, steps: int) -> None:
        for _ in range(steps):
            before = np.vstack([self.steps, self.centres])
            self._expect()
            self._place()
            self._share()
            if (
                abs(np.vstack([self.steps, self.centres]) - before)
                < _SETTLED * np.sqrt(self.within.diagonal())
            ).all():
                break
        self._expect()
        self._place()

    def log_likelihoods(self, centres: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
        """As (rows, classes), for some of the rows, each at its entry of `centres`."""
        cells = self.rows.cells[rows] - centres
        scores = self._density.log_likelihood(Columns.of_matrix(cells))[:, : len(cells)].T
        # A score is a parabola in the stretch, so those at 0, 1 and -1 give it for any.
        middle, (ahead, behind) = scores[:, :1], np.hsplit(scores[:, 1:], 2)
        stretch = self.stretch[self.rows.groups[rows], None]
        slope, bend = (ahead - behind) / 2, (ahead + behind) / 2 - middle
        return np.asarray(middle + stretch * (slope + stretch * bend))

    def _expect(self) -> np.ndarray:
        """Each unlabelled row's class, and each gap. Gives those rows' log likelihoods."""
        rows, free = self.rows, np.flatnonzero(self._free)
        joint = self.log_likelihoods(self.centres[rows.groups[free]], free)
        joint = joint + np.log(self.shares[rows.groups[free]])
        evidence = np.logaddexp.reduce(joint, axis=1)
        self.chances[free] = np.exp(joint - evidence[:, None])
        totals = self._sums(self.chances * self._free[:, None]) + self._pretend
        self.shares = totals / totals.sum(axis=1, keepdims=True)
        if len(gappy := self._gappy):
            expected = self._class_means()[gappy] + self.centres[rows.groups[gappy]]
            residuals, lost = (
                GappyRows.sorted(rows.cells[gappy] - expected),
                np.zeros((1, *self.within.shape)),
            )
            order, precision = (
                residuals.order,
                Precision.of(0 * self.steps[:1], self._density.whitener),
            )
            codes, weights = np.zeros(len(gappy), np.int32), self._teaching[gappy[order]]
            filled = precision.complete(residuals, codes, weights, lost)[0].dense()
            self._filled[gappy[order]], self._lost = (
                filled + expected[order],
                (lost[0] + lost[0].T) / 2,
            )
        return np.asarray(evidence)

    @property
    def _pretend(self) -> np.ndarray:
        return np.outer(self._firmness * len(self._usual), self._usual)

    @property
    def _teaching(self) -> np.ndarray:
        return np.asarray(self.rows.weights * np.where(self._free, self.trust, 1.0))

    def _class_means(self) -> np.ndarray:
        """Each row's, as far as its class is known, before its group's centre is added."""
        return np.asarray(
            self.origin + self.stretch[self.rows.groups, None] * (self.chances @ self.steps)
        )

    def _residuals(self) -> np.ndarray:
        """Rows less their classes' means, along the axes in which the centres are independent."""
        return np.asarray((self._filled - self._class_means()) @ self._onto)

    def _place(self) -> None:
        """The posterior of each centre, and the likeliest stretch."""
        self._doubts = self._spread / (1 + self.sizes[:, None] * self._spread)
        self.centres = (self._doubts * self._sums(self._residuals())) @ self._axes
        steps = self.steps @ self._onto
        cells = (self._filled - self.origin - self.centres[self.rows.groups]) @ self._onto
        along = self._sums((cells @ steps.T * self.chances).sum(axis=1)) + _STRETCH**-2
        squares = self._sums(self.chances @ (steps**2).sum(axis=1)) + _STRETCH**-2
        self.stretch = np.maximum(along / squares, _LEAST_STRETCH)

    def _share(self) -> None:
        """All that the groups have in common."""
        placed = self.sizes > 0
        # The centres average to 0. One of a row or two is no part of that sum, which would show it.
        counted = self.seen >= FEWEST_KEPT
        counted |= placed[:, None] & ~counted.any(axis=0)
        self.centres[placed] -= (self.centres * counted).sum(axis=0) / counted.sum(axis=0)
        self.stretch = self.stretch / self.stretch[placed].mean()
        self._fit_within(self._fit_steps())
        self._fit_between(placed)

    def _fit_steps(self) -> np.ndarray:
        """A regression on each row's expected class. Gives the scatter that it leaves."""
        groups, weights = self.rows.groups, self._teaching
        cells, stretch = self._filled - self.centres[groups], self.stretch[groups, None]
        design = np.hstack([np.ones_like(stretch), stretch * (self.chances - self._usual)])
        members = self.chances * (weights * stretch[:, 0] ** 2)[:, None]
        unsure = np.diag(members.sum(axis=0)) - members.T @ self.chances
        normal = design.T * weights @ design
        normal[1:, 1:] += unsure
        found = np.linalg.lstsq(normal, design.T * weights @ cells, rcond=1e-12)[0]
        self.origin, self.steps = found[0], found[1:] - self._usual @ found[1:]
        residuals = cells - self._class_means()
        return np.asarray(residuals.T * weights @ residuals + self.steps.T @ unsure @ self.steps)

    def _doubt(self, factors: np.ndarray) -> np.ndarray:
        """The sum of the centres' posterior covariances, each times its factor."""
        return np.asarray(self._axes.T * (factors @ self._doubts) @ self._axes)

    def _fit_within(self, scatter: np.ndarray) -> None:
        taught = np.bincount(self.rows.groups, self._teaching, len(self.sizes))
        scatter = scatter + self._lost + self._doubt(taught)
        df = max(taught.sum() - len(self.steps), 1.0)
        self.within = scatter / (df + _SHRINKAGE * len(scatter))
        np.fill_diagonal(self.within, scatter.diagonal() / df + _RIDGE)
        means = self.origin + np.vstack([0 * self.origin, self.steps, -self.steps])
        self._density = Correlated(means, self.within[None])

    def _fit_between(self, placed: np.ndarray) -> None:
        """The axes along which rows have variance 1 and centres `_spread`, both independently."""
        whitener = self._density.whitener[0, : len(self.within)]
        between = (self.centres.T @ self.centres + self._doubt(placed * 1.0)) / placed.sum()
        values, vectors = np.linalg.eigh(whitener @ between @ whitener.T)
        pull = _PRETEND_GROUPS / (placed.sum() + _PRETEND_GROUPS)
        self._spread = np.maximum((1 - pull) * values + pull * values.mean(), 1e-9)
        self._onto, self._axes = whitener.T @ vectors, vectors.T @ self._density.factor[0].T

    def fit(self) -> float:
        """The log likelihood of the rows, less what the centres' freedom gains by chance."""
        rows, known = self.rows, np.flatnonzero(~self._free)
        scores = self.log_likelihoods(self.centres[rows.groups[known]], known)
        labelled = rows.weights[known] @ scores[np.arange(len(known)), rows.codes[known]]
        freedom = np.log1p(self.sizes[:, None] * self._spread).sum() + self._strain().sum()
        return float(labelled + rows.weights[self._free] @ self._expect() - freedom / 2)

    def _strain(self) -> np.ndarray:
        """Each group's squared distance from the usual centre and stretch."""
        return np.asarray(
            ((self.centres @ self._onto) ** 2 / self._spread).sum(axis=1)
            + ((self.stretch - 1) / _STRETCH) ** 2
        )

    def without_each(self) -> tuple[np.ndarray, np.ndarray]:
        """For each row, its group's centre as the other rows place it; and that's mean variance."""
        rows, residuals = self.rows, self._residuals()
        doubts = self._spread / (
            1 + (self.sizes[rows.groups] - rows.weights)[:, None] * self._spread
        )
        others = self._sums(residuals)[rows.groups] - residuals * rows.weights[:, None]
        return (doubts * others) @ self._axes, doubts.mean(axis=1)

    def held_out_losses(self) -> np.ndarray:
        """Of each labelled row, at the centre that the other rows give."""
        known = np.flatnonzero(~self._free)
        joint = self.log_likelihoods(self.without_each()[0][known], known) + np.log(self._usual)
        own = joint[np.arange(len(known)), self.rows.codes[known]]
        return np.asarray(np.logaddexp.reduce(joint, axis=1) - own)

    @property
    def _cuts(self) -> np.ndarray:
        """How the log odds between each class and its nearest rival change along each axis."""
        means = self.steps @ self._onto
        apart = squared_distances(means) + np.diag(np.full(len(means), np.inf))
        return np.asarray(means - means[apart.argmin(axis=1)])

    @property
    def separation(self) -> float:
        """The usual squared distance between a class and its nearest rival."""
        return float((self._cuts**2).sum(axis=1).mean())

    def cut_variances(self, blind: np.ndarray | None = None) -> np.ndarray:
        """Of each group's log odds, for want of rows and of their labels, by Louis's formula."""
        doubts = (
            self._doubts if blind is None else np.where(blind[:, None], self._spread, self._doubts)
        )
        known, rivals = doubts @ (self._cuts**2).mean(axis=0), 2 * (len(self.steps) - 1)
        hidden = self._sums(1 - (self.chances**2).sum(axis=1)) / rivals
        rows = self._sums(self._free * 1.0) + self._pretend.sum(axis=1)
        whole = rows * (1 - (self.shares**2).sum(axis=1)) / rivals
        hidden = hidden * whole / np.maximum(whole - hidden, 1e-9)
        return np.asarray(known / np.maximum(1 - known * hidden, _LEAST_INFORMATION))

    def averaged(self) -> tuple[np.ndarray, np.ndarray]:
        """Each centre over the places at which EM may rest, and what that adds to `cut_variances`.

        Without labels, large females look like small males. So each group starts again with the
        usual shares, and as if it were nearly all of one class. It is left at the best place found.
        """
        from scipy.special import softmax

        if not self._free.any():
            return self.centres, np.zeros(len(self.sizes))
        classes = len(self.steps)
        lopsided = np.eye(classes) * _START_SHARE + (1 - _START_SHARE) / classes
        starts = [self._usual, *lopsided[: classes if classes <= _MOST_STARTS else 0]]
        found = [
            self._rest(self._usual, _AS_USUAL),
            *(self._rest(s, _PRETEND_ROWS) for s in starts),
        ]
        fits, *states = map(np.array, zip(*found, strict=True))
        offsets = states[0] @ self._onto @ self._cuts.T
        # Starts that came to the same place count once.
        fits[1:] -= np.log((abs(offsets[1:, None] - offsets[1:]).max(axis=3) < 1).sum(axis=1))
        fits[0] += np.log(_USUAL_ODDS)
        odds, wary = (softmax(fits * factor, axis=0)[:, :, None] for factor in (1.0, _WARY))
        best = fits.argmax(axis=0), np.arange(len(self.sizes))
        self.centres, self.shares, self.stretch, self._firmness = (state[best] for state in states)
        self._expect()
        spread = (wary * (offsets - (odds * offsets).sum(axis=0)) ** 2).sum(axis=0).mean(axis=1)
        return (odds * states[0]).sum(axis=0), spread

    def _rest(self, shares: np.ndarray, firmness: float) -> tuple[np.ndarray, ...]:
        """From these shares: each group's log evidence, and the state at which it has that."""
        rows, ones = self.rows, np.ones(len(self.sizes))
        self.chances[self._free], self.shares = shares, np.outer(ones, shares)
        self.stretch, self._firmness = ones, firmness * ones
        for _ in range(_LOCAL_STEPS):
            before = self.centres
            self._place()
            self._expect()
            if abs((self.centres - before) @ self._onto).max() < 5 * _SETTLED:
                break
        scores = self.log_likelihoods(self.centres[rows.groups], slice(None))
        mixed = np.logaddexp.reduce(scores + np.log(self.shares[rows.groups]), axis=1)
        each = np.where(self._free, mixed, scores[np.arange(len(scores)), rows.codes])
        prior = (np.log(self.shares / self._usual) * self._pretend).sum(axis=1) - self._strain() / 2
        # Laplace's price for shares that were free to move.
        price = np.log1p(self._sums(self._free * 1.0) / self._pretend.sum(axis=1)) * (
            len(shares) - 1
        )
        return (
            self._sums(each) + prior - price / 2,
            self.centres,
            self.shares,
            self.stretch,
            self._firmness,
        )

    def mistaken(self) -> np.ndarray:
        """The chance that each group is all of one class, and has been taken for another.

        Such a group varies no more along the classes' differences than one class does. Nothing in
        its rows then says which class it is, unless groups hardly differ in size.
        """
        steps, sizes = self.steps @ self._onto, np.maximum(self.sizes, 1e-9)
        roots = steps * np.sqrt(self._usual)[:, None]
        between, scores = max((roots**2).sum(), 1e-12), self._filled @ self._onto @ roots.T
        scores -= (self._sums(scores) / sizes[:, None])[self.rows.groups]
        df = np.maximum(sizes - 1, 0.1)
        found = np.log(np.maximum(self._sums((scores**2).sum(axis=1)) / df / between, 1.0))
        mixed, noise = (
            np.log1p(_MIXED * ((roots @ roots.T) ** 2).sum() / between),
            _OWN_SPREAD**2 + 2 / df,
        )
        wider = noise + _OWN_MIX**2
        odds = (
            _PURE_ODDS
            * np.sqrt(wider / noise)
            * np.exp(((found - mixed) ** 2 / wider - found**2 / noise) / 2)
        )
        apart = (self._cuts**2).mean(axis=0)
        unclear = np.exp(-(apart.sum() ** 2) / (8 * apart @ self._spread + 1e-300))
        return np.asarray(
            odds / (1 + odds) * unclear * _UNANCHORED ** self._sums(~self._free * 1.0) / 2
        )

    def contradicted(self) -> np.ndarray:
        """The groups whose labelled classes clearly differ the other way round."""
        known, groups = ~self._free[:, None], self.rows.groups
        expected = self.chances @ self.steps @ self._onto * known
        expected -= ratio(self._sums(expected), self._sums(known * 1.0))[groups] * known
        along = self._sums((expected * (self._filled @ self._onto)).sum(axis=1))
        # Each is in standard errors: of a regression on the expected step, whose slope should be 1.
        unit = np.sqrt(self._sums((expected**2).sum(axis=1)))
        return np.asarray(
            (along < -_REVERSED * unit) & (along < unit * (unit - _REFUTED)) & (unit > _REFUTED / 2)
        )

    def completed(self, centres: np.ndarray, known: np.ndarray) -> np.ndarray:
        """With each (group, column) that is not `known` at what the group's other columns imply."""
        between, out = self._axes.T * self._spread @ self._axes, centres.copy()
        for group in np.flatnonzero(~known.all(axis=1)):
            some = known[group]
            out[group] = between[:, some] @ np.linalg.solve(
                between[np.ix_(some, some)], out[group, some]
            )
        return out
