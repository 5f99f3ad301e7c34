"""Columns whose values name several rows at once: a subject measured again, or a batch.

A model that has seen one row of a subject knows the class of the others, whatever was measured.
"""

import re
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from culmen.tables.roles.survey import Column, Survey, runs

Nesting: TypeAlias = Literal["subject", "batch", "trait"]
"""A trait is a real measurement that was made once for each subject, and so tells them apart."""

_MANY = 8
"""Fewer words than this are a category, unless the measurements cluster by them."""
_PANEL = 20
"""The fewest subjects that are known by their layout alone, where they change class."""
_PER_CLASS = 3
"""With fewer in a class, subjects are held out only if the measurements cluster by them."""
_MIXED = 0.12
"""How much of chance's disagreement in class a subject's rows may show, for slips in labels."""
_RANGE = re.compile(r"[(\[]?\d\d?(\.\d+)? ?(-|to|,) ?[\d.]+[)\]]?( \w+)?|[<>].*|.*\d\+")


class _Pairs(NamedTuple):
    """How often two rows differ in class."""

    anywhere: float
    same_value: float
    next_value: float
    repeats: int
    """The rows that share their value with an earlier one."""
    classes: np.ndarray
    """The commonest class of each value."""


def _pairs(column: Column, codes: np.ndarray) -> _Pairs:
    width, sizes = int(codes.max()) + 1, column.counts
    keys, counts = np.unique(column.ranks * width + codes, return_counts=True)
    values = keys // width
    agreeing = np.bincount(values, counts * (counts - 1.0))
    repeats = len(codes) - len(sizes)
    # A value counts by its repeats and not by its pairs, or one common value would decide.
    same = 1 - (agreeing / sizes).sum() / repeats
    beside = np.minimum(np.searchsorted(keys, keys + width), len(keys) - 1)
    across = np.bincount(values, counts * counts[beside] * (keys[beside] == keys + width))
    weights = np.minimum(sizes[1:], sizes[:-1])
    following = 1 - np.average(across[:-1] / (sizes[1:] * sizes[:-1]), weights=weights)
    order = np.lexsort((counts, values))
    commonest = keys[order][np.flatnonzero(np.diff(values[order], append=-1))] % width
    shares = np.bincount(codes) / len(codes)
    return _Pairs(float(1 - shares @ shares), same, float(following), repeats, commonest)


def nesting(whole: Column, survey: Survey, may_change_class: bool) -> Nesting | None:
    """What a column's repeated values stand for, if they tie rows together."""
    column, codes = survey.labelled(whole)
    count, distinct = len(codes), len(column.distinct)
    if distinct <= max(survey.classes, 2) or count - distinct < max(5, count / 20):
        return None
    pairs = _pairs(column, codes)
    if pairs.same_value > _MIXED * pairs.anywhere or pairs.repeats * pairs.anywhere < 3:
        panel = may_change_class and _is_panel(whole, survey)
        return "subject" if panel and not _is_graded(whole, survey, pairs) else None
    if column.counts.max() > count / 2 and distinct >= _MANY:
        return None  # Mostly one value, such as 0 or "none".
    few = _are_few_subjects(whole, survey, pairs)
    if few and (column.is_text or _is_numbered(column)):
        return "subject"
    if column.is_text:
        labels = distinct >= _MANY or (not pairs.same_value and _are_codes(column))
    else:
        labels = _are_labels(whole, survey, pairs) and not _is_graded(whole, survey, pairs)
    if not labels:
        return None
    if not column.is_text and _is_measured(whole, survey):
        return "trait" if distinct >= _MANY else None
    usual = np.median(np.bincount(pairs.classes, minlength=survey.classes))
    return "subject" if few or usual >= _PER_CLASS else "batch"


def _are_few_subjects(column: Column, survey: Survey, pairs: _Pairs) -> bool:
    """Too few to be known by their number, but each has one class and measurements of its own."""
    spare = np.bincount(pairs.classes, minlength=survey.classes).min() > 1
    if (
        not spare
        or pairs.same_value
        or len(pairs.classes) >= max(_MANY, _PER_CLASS * survey.classes)
    ):
        return False
    return _rows_resemble(column, survey, fewest=4)


def _is_measured(column: Column, survey: Survey) -> bool:
    if not column.is_whole:
        return not _steps_evenly(column)
    return not _rises(column) and survey.varies_with_others(column) and survey.tapers(column)


def _steps_evenly(column: Column) -> bool:
    """As 1.1, 1.2, 1.3, 2.1 do."""
    steps = np.diff(column.distinct)
    return bool(np.mean(steps < 1.001 * steps.min()) >= 0.7)


def _rises(column: Column) -> bool:
    return bool((np.diff(column.cells) >= 0).all())


def _is_graded(whole: Column, survey: Survey, pairs: _Pairs) -> bool:
    """Whether the class changes by degrees along a column, as with a dose or an age.

    Subjects numbered class by class change at a stroke, and slips in their labels fall anywhere.
    """
    column, codes = survey.labelled(whole)
    if column.is_text or _rows_resemble(whole, survey):
        return False
    if pairs.same_value > _MIXED * pairs.anywhere:
        if pairs.same_value < 0.8 * pairs.next_value:
            return False  # Each value has a bent of its own.
        place = column.ranks - column.ranks.mean()
        trend = (np.bincount(codes, place) ** 2 / np.maximum(np.bincount(codes), 1)).sum()
        return bool(trend / place.var() > 3 * survey.classes + 5)
    strays = column.ranks[codes != pairs.classes[column.ranks]]
    borders = np.flatnonzero(np.diff(pairs.classes)) + 0.5
    if not len(strays) or not 0 < len(borders) <= survey.classes + 1:
        return False
    after = np.searchsorted(borders, strays)
    nearest = borders[np.clip([after - 1, after], 0, len(borders) - 1)]
    near = abs(nearest - strays).min(axis=0) < max(1.0, len(column.distinct) / 8)
    return bool(near.mean() >= 0.75 and (near.sum() > 1 or len(column.distinct) < _PANEL))


def _are_codes(column: Column) -> bool:
    """Labels such as B12 were handed out; words such as "forest", and 10-19, describe."""
    texts = column.texts(100)
    coded = sum(bool(re.search(r"\d", text)) and not _RANGE.fullmatch(text) for text in texts)
    return coded > 0.8 * len(texts)


def _are_labels(whole: Column, survey: Survey, pairs: _Pairs) -> bool:
    """Whether numbers that keep their class name things, and are no good measurement of it."""
    column, _ = survey.labelled(whole)
    distinct, changes = len(column.distinct), runs(pairs.classes) - 1
    # A measurement says nearly the same at the next value. A label says nothing of the next.
    erratic = changes >= survey.classes + 2 and pairs.next_value > 0.4 * pairs.anywhere
    if erratic and pairs.next_value > 5 * pairs.same_value:
        return pairs.repeats * pairs.next_value >= 6
    if not column.is_whole:
        if distinct < _MANY or not _steps_evenly(column) or survey.varies_with_others(whole):
            return False
        return _rows_resemble(whole, survey) or (_rises(column) and not survey.tapers(whole))
    if _lie_apart(column, pairs.classes) and not _is_contiguous(column):
        return _rows_resemble(whole, survey)
    if _is_balanced(column) and distinct >= _MANY:
        return True
    if not pairs.same_value and _are_batch_numbers(column, pairs.classes):
        return True
    if survey.varies_with_others(whole):
        return False
    if _rows_resemble(whole, survey):
        return True
    from_one = distinct >= _MANY and _is_numbered(column)
    from_one = from_one and column.counts.max() <= 4 * np.quantile(column.counts, 0.25)
    laid_out = _is_contiguous(column) and not pairs.same_value
    return (laid_out or from_one) and not (distinct >= _MANY and survey.tapers(whole))


def _lie_apart(column: Column, classes: np.ndarray) -> bool:
    """Small counts, with a gap between the classes that no numbering would have left."""
    steps, between = np.diff(column.distinct), np.diff(classes) != 0
    if column.distinct[-1] >= 100 or not 0 < between.sum() < len(np.unique(classes)):
        return False
    return bool((steps[between] > 1).all() and (steps[~between] == 1).all())


def _are_batch_numbers(column: Column, classes: np.ndarray) -> bool:
    """A measurement of three digits does not keep to a handful of values in each class."""
    sizes, stretches = np.bincount(classes), runs(classes)
    if len(column.cells) < 3 * len(column.distinct):
        return False
    if stretches > np.count_nonzero(sizes) + 1:
        return True
    steps, between = np.diff(column.distinct), np.diff(classes) != 0
    if column.distinct[0] < 100 or not between.any():
        return False
    uneven = len(np.unique(steps[~between])) > 2 and steps[~between].min() > 1
    return bool(sizes.max() <= 4 or (uneven and column.counts.min() >= 3))


def _is_panel(column: Column, survey: Survey) -> bool:
    """Subjects whose class changes from row to row, but whose rows stand together."""
    if len(column.distinct) < _PANEL or 2 * len(column.distinct) > len(column.cells):
        return False
    if not _is_contiguous(column):
        return False
    if column.is_text:
        return _are_codes(column) or bool(np.median(column.counts) <= 10)
    numbered = _is_balanced(column) or _is_numbered(column)
    return column.is_whole and numbered and not survey.varies_with_others(column)


def _is_balanced(column: Column) -> bool:
    """Whether nearly all values occur equally often, as by design and never by chance."""
    tally = np.bincount(column.counts)
    return bool(tally.argmax() > 1 and tally.max() >= 0.75 * len(column.counts))


def _is_contiguous(column: Column) -> bool:
    repeats = len(column.cells) - len(column.distinct)
    return runs(column.cells) - len(column.distinct) <= repeats / 10


def _is_numbered(column: Column) -> bool:
    """From 0 or 1 up, with hardly a hole."""
    return bool(column.distinct[0] in (0, 1) and np.mean(np.diff(column.distinct) == 1) >= 0.9)


def _rows_resemble(column: Column, survey: Survey, fewest: int = _MANY) -> bool:
    """Whether rows that share a value share their other measurements too, class aside."""
    rows = column.present & (survey.codes >= 0)
    labelled, others = column.take(rows), survey.companions(column)[:, rows]
    others = others[others.any(axis=1)]
    groups, count = len(labelled.distinct), len(labelled.cells)
    if not len(others) or groups < fewest:
        return False
    between = np.array(
        [(np.bincount(labelled.ranks, x) ** 2 / labelled.counts).sum() for x in others]
    )
    within = np.maximum((others * others).sum(axis=1) - between, 1e-300)
    ratio = between / (groups - survey.classes) / (within / (count - groups))
    # Half of the variance, or more, lies between subjects.
    return bool(np.median(ratio) > 1 + count / groups)
