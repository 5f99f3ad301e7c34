"""The review of columns that `culmen fit` makes of a file, for a table given in Python."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from culmen.errors import DataError
from culmen.families.registry import family_of
from culmen.tables.batch import Batch
from culmen.tables.cells import level_text
from culmen.tables.grouping import by_columns
from culmen.tables.labels import subject_names
from culmen.tables.roles.review import Review, review
from culmen.tables.roles.survey import Column, Survey
from culmen.tables.values import SparseRows

_ROWS, _STRETCH = 5_000, 250
"""A large table is judged on about so many rows, taken in unbroken stretches."""


class Reviewed(NamedTuple):
    kept: list[int]
    """The columns to learn from."""
    subjects: np.ndarray | None
    left_out: dict[str, str]
    notes: list[str]


def _surveyed_rows(count: int) -> np.ndarray:
    # Rows of one subject may lie anywhere, and this many hold some hundreds of its pairs.
    wanted = max(_ROWS, 30 * int(count**0.5))
    if count <= 2 * wanted:
        return np.arange(count)
    starts = np.linspace(0, count - _STRETCH, wanted // _STRETCH).astype(np.intp)
    return (starts[:, None] + np.arange(_STRETCH)).ravel()


def _review(batch: Batch, by: str | None, target: str | None) -> Review:
    schema, rows = batch.schema, _surveyed_rows(batch.values.count)
    grouping = by_columns(by, schema.names)
    cells = np.ascontiguousarray(batch.values.dense(rows).T)
    columns = [
        Column(name, cells[j], schema.levels.get(name))
        for j, name in enumerate(schema.names)
        if name not in grouping and not family_of(schema, j).is_composition
    ]
    weights = batch.weights[rows] if len(batch.weights) else np.ones(len(rows))
    codes = np.where((batch.codes[rows] >= 0) & (weights > 0), batch.codes[rows], np.nan)
    labels = Column(target or "", codes, [level_text(label) for label in batch.classes])
    return review(Survey(columns, labels, bool(weights.max(initial=0) > 1)))


def reviewed(
    batch: Batch, insisted: Collection[str], by: str | None, target: str | None, grouped: bool
) -> Reviewed:
    """Which columns a study should use. `grouped` says that the caller has settled the groups."""
    names = batch.schema.names
    grouping = by_columns(by, names)
    offered = [name for name in names if name not in grouping]
    if isinstance(batch.values, SparseRows):
        return Reviewed(list(range(len(names))), None, {}, [])
    found = _review(batch, by, target)
    # Whoever gives one column means that one.
    insisted = insisted if len(offered) > 1 else offered
    left_out: dict[str, str] = {k: v for k, v in found.set_aside.items() if k not in insisted}
    listed = ", ".join(f"{name!r} ({role})" for name, role in list(left_out.items())[:8])
    if offered and len(left_out) == len(offered):
        raise DataError(f"No column is left to learn from: {listed}. Name some with keep=.")
    used = [name for name in offered if name not in left_out]
    notes = found.notes(used, offered)
    if left_out:
        notes.insert(0, f"Left out: {listed}. To use one all the same, name it in keep=.")
    notes += [
        f"Column {name!r}: {code:g} lies far from the rest, and may be a code for a gap. It is "
        "learnt as a measurement: if it is none, make it NaN."
        for name, code in found.gap_codes.items()
        if name in used
    ]
    subjects = None
    if found.subjects is not None and not grouped:
        column = batch.column(names.index(found.subjects))
        if levels := batch.schema.levels.get(found.subjects):
            # By name, so that they are dealt as if the caller had given the column as `groups`.
            column = np.array([*levels, None], object)[
                np.nan_to_num(column, nan=-1).astype(np.intp)
            ]
        subjects = subject_names(column, len(column))
        notes.append(f"{found.held_out_together} If they are independent, give groups=False.")
    kept = [j for j, name in enumerate(names) if name not in left_out]
    return Reviewed(kept, subjects, left_out, notes)
