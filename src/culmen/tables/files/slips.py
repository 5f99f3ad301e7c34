"""Habits of field sheets that would spoil a fit without a sign: codes for gaps, and recaptures."""

from collections.abc import Iterable, Sequence

import polars as pl

from culmen.errors import DataError
from culmen.tables.files.chunk import Chunk
from culmen.tables.files.features import survey
from culmen.tables.files.kinds import names_subjects

_GAP_CODES = (-99.0, -99.9, -999.0, -999.9, -9999.0, -99999.0)


def refuse_gap_codes(head: Sequence[Chunk], name: str) -> None:
    """Refuse a code such as -999 in a column that is otherwise positive."""
    least = (chunk.frame[name].cast(pl.Float64, strict=False).min() for chunk in head)
    if not any(value in _GAP_CODES for value in least):
        return
    parts = [chunk.numbers(name) for chunk in head]
    values = pl.concat(parts).drop_nulls()
    rest = values.filter(~values.is_in(_GAP_CODES))
    if (rest < 0).any() or 2 * (rest > 0).sum() <= len(rest):
        return
    for chunk, part in zip(head, parts, strict=True):
        for row in part.is_in(_GAP_CODES).arg_true().head(1):
            raise DataError(
                f"{chunk.places.of(row)}, column {name!r}: {part[row]:g} looks like a code for a "
                f"gap, as nothing else there is negative. Add --missing={part[row]:g}, or "
                "correct it."
            )


def recaptured(head: Sequence[Chunk], names: Iterable[str], labels: pl.Series) -> str | None:
    """The column, if any, that names subjects which were measured more than once.

    A subject keeps its class, whereas numbers that were merely used again do not.
    """
    for name in filter(names_subjects, names):
        pairs = pl.DataFrame({"subject": survey(head, name), "class": labels}).drop_nulls()
        subjects = pairs["subject"].n_unique()
        repeats, changes = pairs.height - subjects, pairs.n_unique() - subjects
        if subjects > 12 and repeats >= max(10, pairs.height / 20) and changes <= repeats / 50:
            return name
    return None
