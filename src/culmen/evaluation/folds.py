"""Which rows are held out together, and how much of a row's weight is held out."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from culmen.errors import DataError
from culmen.tables.batch import Batch
from culmen.tables.cells import distinct, is_gap, level_text
from culmen.tables.labels import as_column


class Design(NamedTuple):
    """How some rows are to be held out."""

    priors: np.ndarray
    """Those of the whole sample. A fold's own frequencies would lean against its test rows."""
    frequencies: bool
    """Whether weights count repeated rows, so that one repeat is left out at a time."""
    units: np.ndarray | None
    """A number for each row; rows that share one are held out together."""
    seed: int = 0
    n_jobs: int | None = None

    def removed(self, batch: Batch) -> np.ndarray:
        """The weight that leave-one-out takes from each row."""
        weights = batch.row_weights
        return np.minimum(weights, 1.0) if self.frequencies and len(batch.weights) else weights


def are_frequencies(batch: Batch) -> bool:
    return bool((batch.weights == np.round(batch.weights)).all())


def unit_codes(groups: Any, count: int) -> np.ndarray:
    """Number the values of `groups`. Rows with none may belong together, so they form one."""
    found = distinct(as_column(groups, "groups"))
    texts = [None if is_gap(value) else level_text(value) for value in found.values]
    index = {text: code for code, text in enumerate(sorted(set(texts), key=str))}
    codes = found.codes(np.array([index[text] for text in texts], np.int32))
    if len(codes) != count:
        raise DataError(f"There are {count:,} rows but {len(codes):,} values in groups.")
    return codes


def several_units(batch: Batch, units: np.ndarray | None) -> bool:
    """Whether there are groups, and enough of them to hold one out."""
    return units is not None and bool(np.ptp(units[batch.row_weights > 0]) > 0)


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
    owner, kinds = np.arange(len(rows)), batch.codes[rows]
    if design.units is not None:
        owner = np.unique(design.units[rows], return_inverse=True)[1]
        # A unit is dealt as a member of its middle row's class.
        sizes = np.bincount(owner)
        kinds = kinds[np.lexsort((kinds, owner))][np.cumsum(sizes) - (sizes + 1) // 2]
    repeats = design.frequencies and design.units is None and weights.max() > 1
    cards = weights[rows] if repeats else np.ones(len(kinds))
    order = np.random.default_rng(design.seed).permutation(len(kinds))
    order = order[np.argsort(kinds[order], kind="stable")]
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
