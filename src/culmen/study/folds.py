"""Which rows are held out together, and how much of a row's weight is held out."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from culmen.study.units import Units
from culmen.tables.batch import Batch
from culmen.tables.folds import shuffled_units


class Design(NamedTuple):
    """How some rows are to be held out."""

    priors: np.ndarray
    """Those of the whole sample. A fold's own frequencies would lean against its test rows."""
    frequencies: bool
    """Whether weights count repeated rows, so that one repeat is left out at a time."""
    units: Units | None
    seed: int = 0
    n_jobs: int | None = None

    @property
    def by_row(self) -> bool:
        """Whether all that is held out at a time is some weight of one row, or of its copies."""
        return self.units is None or self.units.identical

    def removed(self, batch: Batch) -> np.ndarray:
        """The weight that leave-one-out takes from each row."""
        weights = batch.row_weights
        if self.units is not None and self.by_row:
            totals = np.bincount(self.units.codes, weights)
            return np.where(weights > 0, totals[self.units.codes], 0.0)
        return np.minimum(weights, 1.0) if self.frequencies and len(batch.weights) else weights


def are_frequencies(batch: Batch) -> bool:
    return bool((batch.weights == np.round(batch.weights)).all())


def several_units(batch: Batch, units: Units | None) -> bool:
    """Whether there are groups, and enough of them to hold one out."""
    return units is not None and (len(np.unique(units.codes[batch.row_weights > 0])) > 1)


class Fold(NamedTuple):
    train: Batch
    rows: np.ndarray
    """The rows that are held out."""
    share: np.ndarray
    """How much of each one's weight is."""


def deal(batch: Batch, design: Design, count: int) -> Iterator[Fold]:
    """Up to `count` folds, each with about its share of every class.

    The repeats that a frequency stands for are dealt one by one, as repeated rows would be.
    """
    weights = batch.row_weights
    rows = np.flatnonzero(weights > 0)
    units = None if design.units is None else design.units.codes[rows]
    owner, kinds, order = shuffled_units(batch.codes[rows], units, design.seed)
    repeats = design.frequencies and design.units is None and weights.max() > 1
    cards = weights[rows] if repeats else np.ones(len(kinds))
    spare, first = cards % count, np.empty(len(kinds))
    first[order] = (np.cumsum(spare[order]) - spare[order]) % count
    for fold in range(int(min(count, cards.sum()))):
        taken = (cards // count + ((fold - first) % count < spare))[owner]
        held, taken = rows[taken > 0], taken[taken > 0]
        if repeats:
            left = weights.copy()
            left[held] -= taken
            yield Fold(replace(batch, weights=left), held, taken / weights[held])
        else:
            yield Fold(batch.hide(held), held, taken)
