"""The shares of one model's classes in a sample, of which only some rows may be at hand."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from culmen.families.base import ratio
from culmen.kernels import bayes
from culmen.model.model import Model
from culmen.shares.correction import Estimate, corrected
from culmen.shares.mixture import Mixture
from culmen.tables.values import SparseRows, Values

_OTHER_GAPS = 0.05, 0.3
"""Past these differences in the share that is measured, on average or in one column, the sample
is not like the rows that were held out."""


class Sums(NamedTuple):
    """Of every row's probabilities."""

    fitted: np.ndarray
    """Under the shares so far."""
    even: np.ndarray
    """Under equal priors."""

    def merge(self, other: Sums) -> Sums:
        return Sums(self.fitted + other.fitted, self.even + other.even)


class Tally(NamedTuple):
    """What a pass over the rows needs."""

    model: Model
    temper: float
    priors: np.ndarray

    def sums(self, values: Values, n_jobs: int | None) -> Sums:
        found: dict[int, np.ndarray] = {}
        logs = np.log(self.priors)

        def fill(part: Values, rows: slice) -> None:
            scores, out = self.model.scores(part, True), np.zeros((2, len(logs)))
            bayes.add_posteriors(scores, part.count, self.temper, logs, out[0])
            bayes.add_posteriors(scores, part.count, 1.0, 0 * logs, out[1])
            found[rows.start or 0] = out

        self.model.by_chunk(values, fill, n_jobs)
        return Sums(*np.sum([found[start] for start in sorted(found)], axis=0))


class Sample:
    """`values` are a fair draw from `rows` rows, or all of them."""

    def __init__(self, model: Model, values: Values, rows: int, n_jobs: int | None = None) -> None:
        self.model, self.values, self._n_jobs = model, values, n_jobs
        checked = model.calibration if model.recipe.kind != "auto" else None
        self._temper = checked.temper if checked else 1.0
        even = replace(model, priors=np.full(len(model.classes), 1 / len(model.classes)))
        self._logs = np.ascontiguousarray(even.posterior(values, True, n_jobs).T)
        self._even = np.exp(self._logs)
        self._mean = self._even.mean(axis=1)
        self.mixture = Mixture.of(np.exp(self._logs * self._temper), rows)
        self.cases = np.maximum(model.case_counts, 1.0) * (np.inf if model.is_given else 1.0)

    @property
    def tally(self) -> Tally:
        return Tally(self.model, self._temper, self.mixture.priors)

    def refine(self, sums: Sums) -> float:
        """Take in a pass over all the rows. Gives how many standard errors a share moved."""
        before, self.mixture = self.mixture.shares, self.mixture.refined(sums.fitted)
        self._mean = sums.even / self.mixture.rows
        errors = np.sqrt(self.mixture.covariance(self.cases).diagonal())
        return float((abs(self.mixture.shares - before) / errors).max())

    @cached_property
    def has_data(self) -> np.ndarray:
        return self.model.has_data(self.values)

    @property
    def _is_like_training(self) -> bool:
        model, used = self.model, self.model.used
        if isinstance(self.values, SparseRows) or not len(used):
            return bool(len(used))
        rows = np.flatnonzero(self.has_data)[:: max(self.values.count // 2_000, 1)]
        seen = (~np.isnan(self.values.select(used).dense(rows))).mean(axis=0)
        usual = self.mixture.shares @ ratio(model.observed[:, used], model.counts[:, None])
        return bool(
            abs(seen - usual).mean() < _OTHER_GAPS[0] and abs(seen - usual).max() < _OTHER_GAPS[1]
        )

    def estimate(self) -> Estimate:
        model, mixture = self.model, self.mixture
        found = Estimate(mixture.shares, mixture.covariance(self.cases, model.cut_error))
        held = model.calibration and model.calibration.confusion
        if held and held.weight.all() and not model.cut_error and self._is_like_training:
            # A row with no value has equal chances, and was not among those held out.
            some = float(self.has_data.mean())
            mean = (self._mean - (1 - some) / len(self.cases)) / some
            return corrected(found, mixture, held, self.cases, self._even, mean)
        if self._temper == 1:
            return found
        # All that is known of the model's bias is how much its overconfidence mattered.
        bias = Mixture.of(self._even, mixture.rows).shares - mixture.shares
        return found._replace(covariance=found.covariance + np.outer(bias, bias))
