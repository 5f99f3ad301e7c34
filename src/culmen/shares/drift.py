"""Whether a sample is a mix of a model's classes, and if not, which columns are off.

Whatever the classes' shapes, a column's mean in a mix is the mean of theirs. A new class or a
changed instrument breaks that, or else shows as more atypical rows than held-out ones had.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from culmen.families.base import ratio
from culmen.families.registry import measured_columns
from culmen.model import describe
from culmen.model.decide import STATUSES, verdicts
from culmen.model.model import Model
from culmen.shares.sample import Sample
from culmen.tables.sampling import scattered
from culmen.tables.values import Values, are_blank

_ROWS, _CELLS = 2_000, 1 << 20
"""More rows would only find differences that are too small to matter."""
_FALSE_ALARMS = 0.002
_MATTERS = 0.3
"""The least difference of a mean, in deviations within the classes."""
_FEWEST_CELLS, _MOST_LEVELS = 5, 20
_REVIEWS = 3
"""How often the shares are found again, without the worst column, before the rest are blamed."""
_USUAL_ATYPICAL, _USUAL_UNSEEN = 0.015, 0.1
"""Beyond what training rows had: the shares of atypical rows, and of unknown categories."""


class Drift(NamedTuple):
    columns: tuple[str, ...]
    """Those that are off, the worst first."""
    atypical: float
    """The share of the rows that fit no class."""
    too_many: bool
    """Whether that is more than the known classes would give."""


class _Figures(NamedTuple):
    """Numbers of a row whose mean the model knows in each class."""

    columns: np.ndarray
    cells: np.ndarray
    mean: np.ndarray
    variance: np.ndarray


def _figures(model: Model, values: Values) -> _Figures:
    """The measurements, and a 0 or 1 for each common category."""
    columns, spreads = list(measured_columns(model.schema)), np.zeros(model.observed.shape)
    for family, block in model.plain.items():
        if (known := block.variances()) is not None:
            places = list(model.schema.groups.get(family, ()))
            spreads[:, places] = known[:, : len(places)]
    ends = [model.limits.get(model.schema.names[j], (-np.inf, np.inf)) for j in columns]
    # A typo counts as no more than the farthest value that could be real.
    cells = [np.clip(_cells(values, columns), *np.reshape(ends, (-1, 2)).T)]
    means, variances = [describe.means(model)], [spreads[:, columns]]
    for term in (term for term in model.terms if term.describes):
        for j, table in zip(term.columns, term.density.level_shares, strict=False):
            common, codes = np.argsort(-table.sum(axis=0))[:_MOST_LEVELS], _cells(values, [j])
            cells.append((codes == common) + 0 * codes)
            means.append(table[:, common])
            variances.append(table[:, common] * (1 - table[:, common]))
            columns += [j] * len(common)
    return _Figures(np.array(columns, np.intp), *map(np.hstack, (cells, means, variances)))


def _cells(values: Values, columns: list[int]) -> np.ndarray:
    return values.select(np.array(columns)).dense() if columns else np.empty((values.count, 0))


def _excess(figures: _Figures, sample: Sample) -> np.ndarray:
    """How far each figure's mean is off, as a multiple of what chance and `_MATTERS` allow."""
    from scipy.special import ndtri

    model, mixture, (shares, covariance) = sample.model, sample.mixture, sample.estimate()
    cases = (ratio(model.observed, model.counts[:, None]) * sample.cases[:, None].clip(max=1e12))[
        :, figures.columns
    ]
    centre = np.nan_to_num(figures.mean[shares.argmax()])
    mean, known = np.nan_to_num(figures.mean - centre), ~np.isnan(figures.mean) & (cases > 0)
    # A row may be of a class that never had the column measured.
    counted = ~np.isnan(figures.cells) & (mixture.chances.T @ ~known < 0.05)
    residuals = np.where(counted, figures.cells - centre - mixture.chances.T @ mean, 0.0)
    rows = counted.sum(axis=0)
    offset = ratio(residuals.sum(axis=0), rows)
    variance = np.maximum(
        ratio((residuals**2).sum(axis=0), rows) - offset**2, shares @ figures.variance
    )
    offset -= (shares - mixture.shares) @ mean
    mean = mean - shares @ mean
    noise = variance * ratio(np.ones(len(rows)), rows) + (covariance @ mean * mean).sum(axis=0)
    noise += shares**2 @ ratio(np.maximum(figures.variance, variance), cases)
    chance = -ndtri(_FALSE_ALARMS / 2 / len(rows)) * np.sqrt(np.maximum(noise, 0.0))
    allowed = np.maximum(chance, _MATTERS * np.sqrt(variance))
    return np.where(rows < _FEWEST_CELLS, 0.0, ratio(abs(offset), allowed + 1e-9 * abs(centre)))


def _columns_off(model: Model, values: Values, n_jobs: int | None) -> list[int]:
    """One wrong column moves the shares, and so makes others look wrong. It is set aside first."""
    figures = _figures(model, values)
    off: list[int] = []
    while len(figures.columns):
        rest = values.without(np.array(off)) if off else values
        if not model.has_data(rest).any():
            break
        excess = _excess(figures, Sample(model, rest, rest.count, n_jobs))
        excess[np.isin(figures.columns, off)] = 0.0
        worst = figures.columns[np.argsort(-excess)[: np.count_nonzero(excess > 1)]].tolist()
        if not worst or len(off) == _REVIEWS:
            return list(dict.fromkeys([*off, *worst]))
        off.append(worst[0])
    return off


def _mostly_unseen(model: Model, values: Values) -> list[int]:
    """The categories in which many rows have a level that the model has not seen."""
    cells = _cells(values, columns := list(model.schema.categories))
    unseen = (np.isnan(cells) & ~are_blank(cells)).sum(axis=0)
    found = []
    for j, count in zip(columns, unseen.tolist(), strict=True):
        name, seen = model.schema.names[j], model.observed[:, j].sum()
        # Levels that were too rare to keep are unseen too, as often as in training.
        usual = (
            _USUAL_UNSEEN
            + len(model.schema.levels[name]) / max(seen, 1.0)
            + 1
            - seen / model.counts.sum()
        )
        # A column that the table lacks is not given in any row.
        if max(_FEWEST_CELLS, usual * values.count) <= count < values.count:
            found.append(j)
    return found


def find_drift(sample: Sample, n_jobs: int | None) -> Drift:
    from scipy.special import bdtrc

    model, rows = sample.model, np.flatnonzero(sample.has_data)
    size = min(_ROWS, max(_CELLS // sample.values.width, 100))
    values = sample.values.take(rows[scattered(len(rows), size)])
    atypical = int(
        (verdicts(model, values, 0.0, n_jobs).status == STATUSES.index("atypical")).sum()
    )
    usual = _USUAL_ATYPICAL + sample.mixture.shares @ (2 / sample.cases)
    if held := model.calibration and model.calibration.confusion:
        usual += 2 * sample.mixture.shares @ ratio(held.atypical, held.weight)
    for term in model.terms:
        if term.describes and (found := term.density.degrees_of_freedom()) and found[1] > 1:
            # Training rows lie closer than new ones, by about the columns over the rows.
            usual += sample.mixture.shares @ (found[1] / found[0]) / 2
    too_many = atypical > 0 and bdtrc(atypical - 1, values.count, min(usual, 0.9)) < _FALSE_ALARMS
    off = dict.fromkeys([*_columns_off(model, values, n_jobs), *_mostly_unseen(model, values)])
    return Drift(tuple(model.schema.names[j] for j in off), atypical / values.count, bool(too_many))
