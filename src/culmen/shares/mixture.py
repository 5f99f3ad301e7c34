"""The shares of a mixture whose classes' densities are known, or nearly.

With likelihoods L, the shares p maximise  sum_i log(L_i . p) + sum_c log p_c.  The second sum is a
pretend row of each class, which puts p near its posterior mean under a flat prior. The sample's own
shares are then the mean of the rows' probabilities under p.

Their error is that of the mean score L_i / (L_i . p) within each class. The sample has its own
rows' worth of that, and the model has that of the rows that it learnt from.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from culmen.families.base import ratio
from culmen.kernels.linalg import product

_STEPS, _SETTLED = 100, 1e-10


def likeliest_shares(
    likelihoods: np.ndarray, weight: float, pretend: np.ndarray, toll: np.ndarray, start: np.ndarray
) -> np.ndarray:
    """By Newton's method, for likelihoods (classes, rows), where each row counts `weight` times.

    `pretend` rows are added to each class, and `toll` times its share is taken off the objective.
    """
    shares, total = start, weight * likelihoods.shape[1] + pretend.sum() - toll @ start
    for step in range(_STEPS):
        scores = likelihoods / (shares @ likelihoods)
        pull = weight * scores.sum(axis=1) + pretend / shares
        if step < 2:  # EM is sure of its way from afar, and exact if the classes lie apart.
            shares = shares * pull / (total + toll)
            continue
        curvature = weight * product(scores, scores.T) + np.diag(pretend / shares**2)
        gradient = pull - total - toll
        move = shares * np.linalg.solve(curvature * np.outer(shares, shares), gradient * shares)
        shares = shares + move * min(1.0, 0.9 / max((-move / shares).max(), 1e-9))
        if gradient @ move < _SETTLED:
            break
    return np.asarray(shares / shares.sum())


def flat_precision(classes: int) -> np.ndarray:
    """That of shares under a flat prior."""
    return np.eye(classes) * classes * (classes + 1)


class Mixture(NamedTuple):
    """Some of a sample's rows, under the shares that suit them."""

    priors: np.ndarray
    chances: np.ndarray
    """The probabilities under those, as (classes, rows)."""
    shares: np.ndarray
    """Of the whole sample."""
    rows: int
    """In the whole sample."""

    @staticmethod
    def of(likelihoods: np.ndarray, rows: int) -> Mixture:
        ones = np.ones(len(likelihoods))
        weight = rows / likelihoods.shape[1]
        priors = likeliest_shares(likelihoods, weight, ones, 0 * ones, ones / len(ones))
        return Mixture._under(likelihoods, priors, rows)

    @staticmethod
    def _under(likelihoods: np.ndarray, priors: np.ndarray, rows: int) -> Mixture:
        chances = likelihoods * (priors[:, None] / (priors @ likelihoods))
        return Mixture(priors, chances, chances.mean(axis=1), rows)

    def refined(self, totals: np.ndarray) -> Mixture:
        """Given the sum of the probabilities of all the rows, under `priors`.

        What the rows at hand lack of that sum is carried into the objective, whose gradient at
        `priors` is then the whole sample's.
        """
        likelihoods, weight = self.chances / self.priors[:, None], self.rows / self.chances.shape[1]
        lacking = totals - weight * self.chances.sum(axis=1)
        pretend, toll = 1 + np.maximum(lacking, 0.0), np.maximum(-lacking, 0.0) / self.priors
        priors = likeliest_shares(likelihoods, weight, pretend, toll, self.priors)
        shares = np.maximum(priors * (self.rows + len(priors)) - 1, 0.0)
        return self._under(likelihoods, priors, self.rows)._replace(shares=shares / shares.sum())

    def doubt(self, cases: np.ndarray) -> np.ndarray:
        """What a unit of each class's variance adds to that of a mean over the sample, less what a
        model of so many `cases` expects of that mean."""
        return np.asarray(self.shares * (1 / self.rows + self.shares / cases))

    def within(self, figures: np.ndarray, factors: np.ndarray) -> np.ndarray:
        """The sum of each class's covariance of some figures (figures, rows), times its factor."""
        members = ratio(self.chances, self.chances.sum(axis=1, keepdims=True))
        means = product(figures, members.T)
        squares = product(figures * (factors @ members), figures.T)
        return np.asarray(squares - product(means * factors, means.T))

    def covariance(self, cases: np.ndarray, cut_error: float = 0.0) -> np.ndarray:
        """Of `shares`, about the true shares of these very rows.

        `cut_error` is a standard error of the log odds that all rows have in common.
        """
        scores, count = self.chances / self.priors[:, None], self.chances.shape[1]
        cross = product(scores, scores.T) / count
        inverse = np.linalg.inv(cross + flat_precision(len(cross)) / self.rows)
        overlap = np.diag(scores.mean(axis=1)) - cross * self.priors
        moves = inverse @ overlap * cut_error / np.sqrt(2)
        # A class may err once in as many rows as it has been seen in, though it never did.
        lost = (self.shares / cases) ** 2
        unseen = lost + (lost.sum() - lost) / max(len(lost) - 1, 1) + 0.25 / self.rows**2
        spread = inverse @ self.within(scores, self.doubt(cases)) @ inverse
        # The pretend rows hold a share away from 0, where it may well be.
        pull = inverse @ (1 / self.priors - len(self.priors)) / self.rows
        return np.asarray(spread + moves @ moves.T + np.diag(unseen + pull**2))
