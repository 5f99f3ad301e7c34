"""Whether a sample is a mix of a model's classes, and if not, which columns are off.

Whatever the classes' shapes, a column's mean in a mix is the mean of theirs. A new class or a
changed instrument breaks that, or else shows as more atypical rows than held-out ones had.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from culmen.families.base import ratio
from culmen.families.registry import composition_columns, continuous_columns, measured_columns
from culmen.model import describe
from culmen.model.decide import STATUSES, verdicts
from culmen.model.explain import out_of_line
from culmen.model.model import Model
from culmen.shares.sample import Sample
from culmen.tables.sampling import scattered
from culmen.tables.values import Values, are_blank

_ROWS, _CELLS = 2_000, 1 << 20
"""More rows would only find differences that are too small to matter."""
_FALSE_ALARMS = 0.002
_MATTERS = 0.3
"""The least difference of a mean, in deviations within the classes."""
_FEWEST_CELLS, _MOST_LEVELS, _MOST_PARTS = 5, 20, 100
_REVIEWS = 3
"""How often the shares are found again, without the worst column, before the rest are blamed."""
_BLAMED_ROWS = 9
"""If no mean is off, a column is named that is out of line in most of so many atypical rows."""
_OFTEN_IMPOSSIBLE = 0.2
"""The share of a column's cells that must lie beyond its limits, for that alone to blame it."""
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
    """The measurements, the commonest parts of a composition, and a 0 or 1 for common
    categories."""
    schema, measured = model.schema, list(measured_columns(model.schema))
    mean, variance = np.full(model.observed.shape, np.nan), np.zeros(model.observed.shape)
    mean[:, measured], logged = describe.means(model), np.zeros(len(schema.names), bool)
    for family, block in model.plain.items():
        places = list(schema.groups.get(family, ()))
        if (known := block.yardsticks()) is not None:
            mean[:, places], variance[:, places] = (table[:, : len(places)] for table in known[:2])
            logged[places] = known.logged
    parts = np.array(composition_columns(schema), np.intp)
    commonest = parts[np.argsort(-np.nan_to_num(mean[:, parts]).sum(axis=0))[:_MOST_PARTS]]
    columns = np.intersect1d(model.used, [*measured, *commonest]).astype(np.intp).tolist()
    if model.size:  # The groups share all else, and may well differ in it.
        columns = [j for j in columns if j in continuous_columns(schema)]
    ends = [model.limits.get(schema.names[j], (-np.inf, np.inf)) for j in columns]
    # A typo counts as no more than the farthest value that could be real.
    numbers = np.clip(_cells(values, columns), *np.reshape(ends, (-1, 2)).T)
    numbers[:, logged[columns]] = np.log(numbers[:, logged[columns]])
    cells, means, variances = [numbers], [mean[:, columns]], [variance[:, columns]]
    for term in (term for term in model.terms if term.describes and not model.size):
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
    impossible = model.impossible(values).sum(axis=0)
    often = impossible >= max(
        _OFTEN_IMPOSSIBLE * values.count + values.count / model.counts.min(), min(values.count, 2)
    )
    off: list[int] = model.limited[0][often].tolist()
    reviewed = len(off) + _REVIEWS
    while len(figures.columns):
        rest = values.without(np.array(off)) if off else values
        if not model.has_data(rest).any():
            break
        excess = _excess(figures, Sample(model, rest, rest.count, n_jobs))
        excess[np.isin(figures.columns, off)] = 0.0
        worst = figures.columns[np.argsort(-excess)[: np.count_nonzero(excess > 1)]].tolist()
        if not worst or len(off) == reviewed:
            return list(dict.fromkeys([*off, *worst]))
        off.append(worst[0])
    return off


def _mostly_unseen(model: Model, values: Values, absent: Collection[str]) -> list[int]:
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
        if count >= max(_FEWEST_CELLS, usual * values.count) and name not in absent:
            found.append(j)
    return found


def find_drift(sample: Sample, absent: Collection[str], n_jobs: int | None) -> Drift:
    """`absent` are the columns that the sample's table lacks."""
    from scipy.special import bdtrc

    model, rows = sample.model, np.flatnonzero(sample.has_data)
    size = min(_ROWS, max(_CELLS // sample.values.width, 100))
    values = sample.values.take(rows[scattered(len(rows), size)])
    odd = np.flatnonzero(verdicts(model, values, 0.0, n_jobs).status == STATUSES.index("atypical"))
    atypical = len(odd)
    usual = _USUAL_ATYPICAL + sample.mixture.shares @ (2 / sample.cases)
    if held := model.calibration and model.calibration.confusion:
        usual += 2 * sample.mixture.shares @ ratio(held.atypical, held.weight)
    for term in model.terms:
        if term.describes and (found := term.density.degrees_of_freedom()) and found[1] > 1:
            # Training rows lie closer than new ones, by about the columns over the rows.
            usual += sample.mixture.shares @ (found[1] / found[0]) / 2
    too_many = atypical > 0 and bdtrc(atypical - 1, values.count, min(usual, 0.9)) < _FALSE_ALARMS
    off = dict.fromkeys(
        [*_columns_off(model, values, n_jobs), *_mostly_unseen(model, values, absent)]
    )
    names = [model.schema.names[j] for j in off]
    if too_many and not names:
        blamed = Counter(
            name for row in values.dense(odd[:_BLAMED_ROWS]) for name in out_of_line(model, row)
        )
        names = [
            name for name, count in blamed.most_common() if 2 * count > min(atypical, _BLAMED_ROWS)
        ]
    return Drift(tuple(names), atypical / values.count, bool(too_many))
