"""Numbers that stand for "not measured"."""

import re

import numpy as np

from culmen.tables.roles.survey import Column, Survey

_NOTORIOUS = (-99.0, -99.9, -999.0, -999.9, -9999.0, -99999.0)
"""One of these is a code even if it occurs once."""
_CODE = re.compile(r"-1|-?(9+(\.9+)?|9+[78]|88+|77+)|-10+|-11+")
_FAR = 3.5
"""Deviations from the middle of a class beyond which a tight column has next to no values."""
_CLEAR = 1.25
"""Deviations of empty space between a code and the nearest real value."""
_OFTEN = 0.22
"""The share of zeros from which a column is taken to be truly 0 at times."""


def gap_code(whole: Column, survey: Survey) -> float | None:
    """A repeated value far outside an otherwise tight column, if there is one."""
    if whole.is_text or len(whole.distinct) < 5:
        return None
    for end, inner in ((0, 1), (-1, -2)):
        value, count = float(whole.distinct[end]), whole.counts[end]
        if value in _NOTORIOUS or (count > 1 and (not value or _CODE.fullmatch(f"{value:.12g}"))):
            # A sheet may use two codes, for "not measured" and "does not apply".
            beside = float(whole.distinct[inner])
            codes = [value, beside] if _CODE.fullmatch(f"{beside:.12g}") else [value]
            if _stands_apart(whole, survey, [value]) or _stands_apart(whole, survey, codes):
                return value
    return None


def _spread(cells: np.ndarray) -> float:
    """The standard deviation, as the middle four fifths of the values show it."""
    low, high = np.quantile(cells, [0.1, 0.9])
    return float(high - low) / 2.563


def _stands_apart(whole: Column, survey: Survey, codes: list[float]) -> bool:
    value, coded = codes[0], np.isin(whole.values, codes)
    rest, classes = survey.labelled(Column(whole.name, np.where(coded, np.nan, whole.values)))
    if len(rest.distinct) < (4 if value else 10):
        return False
    gap, step = abs(rest.distinct - value).min(), np.median(np.diff(rest.distinct))
    if gap < 3 * step:
        return False
    if value < 0 <= rest.distinct[0] and np.median(rest.cells) > 0:
        return value in _NOTORIOUS or coded.sum() > 2 or gap > _spread(rest.cells)
    if abs(value) < 10 and coded.sum() < 3:
        return False
    if not value and _is_truly_zero(coded, whole, survey):
        return False
    holders = np.unique(survey.codes[coded])
    members = [
        cells_of_class for c in holders if len(cells_of_class := rest.cells[classes == c]) >= 10
    ]
    members = members or [rest.cells]
    spreads = np.maximum([_spread(rows) for rows in members], step / 2)
    middles = np.array([np.median(rows) for rows in members])
    far = np.median(abs(middles - value) / spreads) > _FAR
    # A long tail toward the value would reach it by itself.
    reach = (abs(middles - value).min() - gap) / spreads.max()
    return bool(
        far and reach < 2 * _FAR and gap > _CLEAR * np.median(spreads) * max(1.0, reach / _FAR) ** 2
    )


def _is_truly_zero(coded: np.ndarray, whole: Column, survey: Survey) -> bool:
    """Whether zeros are common, or are the rule in some class."""
    classes = survey.codes[whole.present] + 1
    sizes, zeros = np.bincount(classes), np.bincount(classes, coded[whole.present])
    return bool(zeros.sum() > _OFTEN * sizes.sum() or ((zeros > 0.6 * sizes) & (zeros > 2)).any())
