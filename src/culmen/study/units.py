"""Which rows stand or fall together, and so must be held out together."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from culmen.errors import DataError
from culmen.families.registry import continuous_columns
from culmen.tables.batch import Batch
from culmen.tables.cells import distinct
from culmen.tables.roles import copies
from culmen.tables.values import SparseRows

_LIKENESS_ROWS = 100_000
"""The most rows among which near copies are looked for."""


class Units(NamedTuple):
    codes: np.ndarray
    """A number for each row. It is -1 where the caller's groups are blank."""
    name: str = "whole groups"
    given: bool = False
    """Whether the caller named the groups, and so asks how the model does on a new one."""
    identical: bool = False
    """Whether the rows of a unit are copies, so that to hold one out is to take weight away."""

    def take(self, rows: np.ndarray) -> Units:
        return self._replace(codes=self.codes[rows])


def find_units(batch: Batch, groups: bool | None, frequencies: bool) -> Units | None:
    """The batch's subjects; or else rows that repeat.

    `groups` is true if the caller gave those subjects, and false if every row is independent.
    """
    if groups is False:
        return None
    if batch.subjects is not None:
        codes = _numbered(batch.subjects)
        if not groups:
            return Units(_with_blanks_placed(batch, codes))
        if not (codes[batch.row_weights > 0] >= 0).any():
            raise DataError("The groups are blank in every labelled row. Fill them in.")
        return Units(codes, given=True)
    if isinstance(batch.values, SparseRows):
        return None
    if batch.schema.texts:
        rows = copies.numbered(batch.values.dense())
        repeated = len(rows.firsts) < batch.values.count
        return (
            Units(rows.codes(), "whole sets of identical rows", identical=True)
            if repeated
            else None
        )
    if (alike := _near_copies(batch)) is not None:
        return Units(alike, "whole sets of nearly identical rows")
    if (same := _exact_copies(batch, frequencies)) is not None:
        return Units(same, "whole sets of identical rows", identical=True)
    return None


def _numbered(names: np.ndarray) -> np.ndarray:
    """In sorted order; -1 for a blank."""
    found = distinct(names)
    index = {name: code for code, name in enumerate(sorted(set(found.values) - {""}))}
    return found.codes(np.array([index.get(name, -1) for name in found.values], np.int32))


def _with_blanks_placed(batch: Batch, codes: np.ndarray) -> np.ndarray:
    """A row with no ring is a subject of its own, unless it nearly copies another row."""
    blank, count = codes < 0, len(codes)
    if not blank.any():
        return codes
    codes = np.where(blank, codes.max() + np.cumsum(blank), codes)
    if (alike := _near_copies(batch)) is None:
        return codes
    firsts = [np.unique(units, return_index=True)[1][units] for units in (codes, alike)]
    return copies.connected(count, np.array([np.tile(np.arange(count), 2), np.concatenate(firsts)]))


def _near_copies(batch: Batch) -> np.ndarray | None:
    numeric = np.array(continuous_columns(batch.schema)[:200], np.int64)
    if len(numeric) < 2 or batch.values.count > _LIKENESS_ROWS:
        return None
    codes = np.where(batch.row_weights > 0, batch.codes, -1)
    return copies.near_copies(batch.values.select(numeric).dense(), codes)


def _exact_copies(batch: Batch, frequencies: bool) -> np.ndarray | None:
    numeric, count = continuous_columns(batch.schema), batch.values.count
    weighted = frequencies and batch.weights.max(initial=0) > 1
    if count > 10_000 and not weighted:
        # So many rows, drawn at random, hold several pairs of copies if copies matter at all.
        rows = np.unique(np.random.default_rng(0).integers(count, size=30 * int(count**0.5)))
        cells = batch.values.dense(rows)
        firsts = copies.numbered(cells).firsts
        if len(firsts) > len(rows) - 3 or not copies.finely_measured(cells[firsts], numeric):
            return None
    weights = batch.row_weights if frequencies else (batch.row_weights > 0) * 1.0
    return copies.exact_copies(batch.values.dense(), batch.codes, weights, numeric)


def with_subjects(batch: Batch, units: Units | None) -> Batch:
    """The batch, telling the default model's search which rows its own folds must keep together.

    Otherwise it would learn to recognise subjects, and be sure of itself on strangers.
    """
    if units is None or units.identical:  # The search knows copies when it sees them.
        return replace(batch, subjects=None)
    return replace(batch, subjects=units.codes)


def cases(batch: Batch, units: Units) -> np.ndarray | None:
    """The units in each class, if each is of one class: its rows are then one case between them."""
    rows, classes = (batch.row_weights > 0) & (units.codes >= 0), len(batch.classes)
    pairs = np.unique(units.codes[rows] * np.int64(classes) + batch.codes[rows])
    if len(pairs) > 1.1 * len(np.unique(pairs // classes)):
        return None
    return np.bincount(pairs % classes, minlength=classes).astype(np.float64)
