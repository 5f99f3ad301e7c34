"""Whether a column's cells are numbers or text."""

from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import polars as pl

from culmen.files.notation import DRESSED, FAILED, NO_NUMBER, NUMBER, common_unit
from culmen.tables.roles.names import hints_at_identifier
from culmen.tables.roles.review import FEATURES, role_alone, role_of_text
from culmen.tables.roles.survey import Column, Survey

Kind: TypeAlias = Literal["number", "category", "label", "date", "empty"]
"""A label is text to be left just as it was typed: a name, a remark, a date in words."""


class Profile(NamedTuple):
    kind: Kind
    numeric: bool
    """Whether its cells are numbers, whatever they stand for."""
    note: str = ""


def text_column(cells: pl.Series) -> Column:
    text = cells.cast(pl.String)
    codes = text.rank("dense").cast(pl.Float64).to_numpy() - 1
    return Column(cells.name, codes, text.drop_nulls().unique().sort().to_list())


def profile(column: pl.Series) -> Profile:
    """Judge a column of trimmed text, or one that its file gave a type. Gaps are null."""
    cells = column.drop_nulls()
    if column.dtype.is_temporal():
        return Profile("date", False)
    if column.dtype.is_numeric():
        values = cells.cast(pl.Float64).drop_nans()
        return Profile("number" if len(values) else "empty", True)
    values = cells.cast(pl.Float64, strict=False)
    if values.has_nulls():
        telling = ~cells.is_in(NO_NUMBER + FAILED)
        values, filled = values.filter(telling), cells.filter(telling)
    else:
        filled = cells
    if not len(filled):
        return Profile("empty", True)
    odd = filled.filter(values.is_null())
    odd = odd.filter(~odd.str.contains(NUMBER)) if len(odd) else odd
    if 2 * len(odd) >= len(filled) + (len(filled) < 3):
        some = filled.head(200)
        dressed = some.str.contains(DRESSED).sum() > 0.8 * len(some) and some.n_unique() > 12
        if dressed or common_unit(some.to_list()):
            return Profile("number", True)
        return Profile(_text_kind(column), False)
    known = values.drop_nulls()
    whole = len(known) + len(odd) == len(filled) and bool((known == known.floor()).all())
    if whole and filled.str.contains(r"^0\d+$|^\d{16,}$").any():
        return Profile(_text_kind(column), False)
    if len(odd) and (_are_names(column, odd) or (whole and _are_labels(known))):
        return Profile("label", False)
    if len(odd) and whole and known.n_unique() <= min(12, len(known) / 3):
        # Grades such as 1, 2 and 3+, or doubts such as 1?, are no slips of the finger.
        regular = len(odd) >= max(3 * odd.n_unique(), len(filled) / 20)
        if regular or odd.str.contains(r"^\d+\?$").all():
            note = f"Column {column.name!r} holds {odd[0]!r} among its numbers: read as categories."
            return Profile("category", False, note)
    return Profile("number", True)


def _text_kind(column: pl.Series) -> Kind:
    return "category" if role_of_text(text_column(column)) == "category" else "label"


def _are_names(column: pl.Series, odd: pl.Series) -> bool:
    """Whether so many cells are no numbers, each in a way of its own, that the rest name too."""
    varied = odd.filter(~odd.str.contains(DRESSED)).n_unique() >= max(10, column.count() / 10)
    return varied or hints_at_identifier(text_column(column))


def _are_labels(numbers: pl.Series) -> bool:
    """Whether whole numbers name or date their rows, so that 12a among them is no slip."""
    column = Column(numbers.name, numbers.to_numpy())
    unlabelled = Column("", np.full(len(numbers), np.nan), ())
    steps = np.diff(column.values)
    if len(column.distinct) >= 20 and np.isin(steps, (0, 1)).mean() > 0.9:
        return True
    return role_alone(column, Survey([column], unlabelled)) not in FEATURES
