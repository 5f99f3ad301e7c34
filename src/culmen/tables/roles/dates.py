"""Dates and times, written as text or as whole numbers."""

import re
from datetime import date

import numpy as np

from culmen.tables.roles.names import hints_at_date
from culmen.tables.roles.survey import Column, Survey

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_YEAR, _WORD = r"(1[89]|20)\d\d", r"[^\W\d_]"
_CLOCK = r"\d{1,2}:\d\d(:\d\d([.,]\d+)?)? ?([ap]m)? ?(z|utc|[-+]\d\d:?\d\d)?"
_DAYS = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?",
    r"\d\d?[-/.]\d\d?[-/.](\d\d|\d{4})",
    rf"{_YEAR}-(0\d|1[012])",
    rf"\d\d?\.?[- ]?{_MONTH}([- ,]*\d{{2,4}})?",
    rf"{_MONTH}[- ]\d\d?(,? \d{{4}})?",
    # Any language: a day, words and a year; or a year, month and day, each with its sign.
    rf"\d\d?\.?([-. ]+{_WORD}+){{1,3}}[-., ]+{_YEAR}",
    rf"{_YEAR} ?{_WORD} ?\d\d? ?{_WORD}( ?\d\d? ?{_WORD})?",
)
_DATE = re.compile(rf"(?i)({'|'.join(_DAYS)})([ t]+{_CLOCK})?|{_CLOCK}")

FIRST_YEAR, LAST_YEAR = 1850, 2040
"""A measurement that never leaves so narrow a band, so far from 0, is rare."""
_UNIX_SECONDS = (9e8, 2.2e9)
"""From 1998 to 2039."""


def is_written_date(column: Column) -> bool:
    texts = column.texts(300)
    return sum(_DATE.fullmatch(text[:60]) is not None for text in texts) >= 0.8 * len(texts) > 0


def is_numbered_date(column: Column, survey: Survey) -> bool:
    """Of whole numbers: years, 20240317, Unix time, or the months and days beside the years."""
    if hints_at_date(column) or _is_year_month_day(column.distinct):
        return True
    if _is_unix_time(column):
        return len(column.distinct) <= 12 or not survey.tapers(column)
    if _is_year(column):
        if len(column.distinct) <= 12:
            return True
        to_come = LAST_YEAR >= column.distinct[-1] > date.today().year + 1
        return not (to_come or (survey.tapers(column) and survey.varies_with_others(column)))
    return _orders_the_years(column, survey)


def _is_year(column: Column) -> bool:
    if not (column.is_whole and len(column.distinct)):
        return False
    return bool(column.distinct[0] >= FIRST_YEAR and column.distinct[-1] <= LAST_YEAR)


def _is_unix_time(column: Column) -> bool:
    low, high = _UNIX_SECONDS
    first, last = column.distinct[[0, -1]]
    return any(low * unit < first and last < high * unit for unit in (1, 1e3, 1e6, 1e9))


def _is_year_month_day(distinct: np.ndarray) -> bool:
    if not (distinct[0] >= FIRST_YEAR * 1e4 and distinct[-1] <= LAST_YEAR * 1e4):
        return False
    month, day = distinct // 100 % 100, distinct % 100
    return bool(((month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)).all())


def _orders_the_years(column: Column, survey: Survey) -> bool:
    """Whether a column runs through part of the calendar within each year of a table in order."""
    if not (column.distinct[0] >= 1 and column.distinct[-1] <= 12 and len(column.distinct) > 2):
        return False
    at = survey.columns.index(column)
    for year in filter(_is_year, survey.columns[max(at - 2, 0) : at + 3]):
        rows = year.present & column.present
        years, steps = np.diff(year.values[rows]), np.diff(column.values[rows])
        within = steps[(years == 0) & (steps != 0)]
        if (years >= 0).all() and len(within) >= 8 and (within > 0).all():
            return True
    return False
