"""Columns that number, name or describe single rows."""

import numpy as np

from culmen.tables.roles.names import hints_at_identifier, hints_at_remarks
from culmen.tables.roles.survey import Column, Survey, runs

_FEWEST = 8
"""Fewer values than this fall in order, or miss each other, by chance."""
_CHANCE = 1e-5
"""How seldom a measurement may pass for a numbering. A table can have thousands."""


def is_free_text(column: Column) -> bool:
    if hints_at_remarks(column):
        return True
    texts = column.texts(2000)
    wordy = sum(len(text.split()) - 1 for text in texts) >= 2 * len(texts)
    sparse = 2 * len(column.cells) < len(column.values) and len(column.distinct) >= 4
    return wordy and (sparse or _seldom_repeats(column))


def names_rows(column: Column) -> bool:
    """Of text."""
    distinct = len(column.distinct)
    many = distinct > 12 or 2 * distinct > len(column.cells)
    return _seldom_repeats(column) or (many and hints_at_identifier(column))


def _seldom_repeats(column: Column) -> bool:
    """Values that seldom come twice say nothing about a new row."""
    distinct = len(column.distinct)
    return 2 * distinct > len(column.cells) and (
        distinct >= 10 or distinct == len(column.values) >= 5
    )


def numbers_rows(column: Column, survey: Survey) -> bool:
    """Whether numbers were handed out to the rows, and not measured on them."""
    cells = column.cells
    if len(cells) >= _FEWEST and cells[0] != cells[1] and not column.is_whole:
        # A clock, or a position along a transect.
        step = cells[1] - cells[0]
        if abs(cells[2] - cells[1] - step) < 1e-6 * abs(step) and _is_even(np.diff(cells)):
            return True
    if _follows_the_sheet(column, survey):
        return True
    if not column.is_whole or hints_at_identifier(column):
        return column.is_whole
    if len(column.distinct) < _FEWEST:
        return False
    if _only_rises(column, survey) or _never_meet(_in_units(np.diff(np.sort(cells)))):
        return True
    # In a table of counts, a measurement too has each of its values once in each class.
    return not survey.weighted and (_counts_up(column) or _never_meet_in_a_class(column, survey))


def _is_even(steps: np.ndarray) -> bool:
    return bool(np.mean(abs(steps - steps[0]) < 1e-6 * abs(steps[0])) >= 0.9)


def _in_units(steps: np.ndarray) -> np.ndarray:
    """Rows may be numbered 10, 20, 30."""
    unit = steps[steps > 0].min()
    return steps / unit if not (steps % unit).any() else steps


def _follows_the_sheet(column: Column, survey: Survey) -> bool:
    """A clock, or numbers with ties, that run on while the classes come one after another."""
    steps = np.diff(column.cells)
    if len(steps) < 2 * _FEWEST or min((steps < 0).mean(), (steps > 0).mean()) > 0.02:
        return False
    if 2 * np.count_nonzero(steps) < len(steps) or not _is_sorted_by_class(survey):
        return False
    return not (survey.varies_with_others(column) or survey.tapers(column))


def _is_sorted_by_class(survey: Survey) -> bool:
    return runs(survey.codes[survey.codes >= 0]) <= 2 * survey.classes


def _only_rises(column: Column, survey: Survey) -> bool:
    """Or only falls. The other way to look so is to be what the table was sorted by."""
    steps = np.diff(column.cells)
    onward = max(np.count_nonzero(steps > 0), np.count_nonzero(steps < 0))
    if onward < 0.98 * len(steps):
        return False
    if np.mean(abs(steps) == 1) >= 0.7:
        return True
    if survey.varies_with_others(column):
        return False
    # Where the classes come one after another, the order alone would tell them apart.
    return _is_sorted_by_class(survey) or not survey.tapers(column)


def _never_meet(steps: np.ndarray) -> bool:
    """Whether sorted values are too often neighbours, for how seldom they are equal.

    Measured whole numbers coincide at least half as often as they differ by 1. Numbers that were
    handed out never do, however the rows were shuffled or thinned since.
    """
    equal, beside = np.count_nonzero(steps == 0), np.count_nonzero(steps == 1)
    if beside == len(steps):
        return len(steps) >= 11
    if equal > 0.05 * len(steps) or 2 * equal >= beside:
        return False
    from scipy.special import bdtr

    return bool(bdtr(equal, equal + beside, 1 / 3) < _CHANCE)


def _never_meet_in_a_class(column: Column, survey: Survey) -> bool:
    if column.counts.max() > survey.classes + 1:
        return False
    labelled, codes = survey.labelled(column)
    order = np.lexsort((labelled.cells, codes))
    return _never_meet(np.diff(labelled.cells[order])[np.diff(codes[order]) == 0])


def _counts_up(column: Column) -> bool:
    """A count that starts again a few times. One that does so for every subject is a time."""
    steps = np.diff(column.cells)
    restarts = np.count_nonzero(steps < 0)
    return bool(np.mean(steps == 1) >= 0.85 and 3 * restarts < len(column.distinct))
