"""Which rows are held out together, and how much of a row's weight is held out."""

from __future__ import annotations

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
    """Number the values of `groups`. Rows with none form one group, since they may belong together."""
    found = distinct(as_column(groups, "groups"))
    texts = [None if is_gap(value) else level_text(value) for value in found.values]
    index = {text: code for code, text in enumerate(sorted(set(texts), key=str))}
    codes = found.codes(np.array([index[text] for text in texts], np.int32))
    if len(codes) != count:
        raise DataError(f"There are {count:,} rows but {len(codes):,} values in groups.")
    return codes


def count_units(batch: Batch, units: np.ndarray) -> int:
    return int(np.count_nonzero(np.bincount(units[batch.row_weights > 0])))


def deal(batch: Batch, units: np.ndarray | None, count: int, seed: int) -> list[np.ndarray]:
    """The rows of up to `count` folds, each with about its share of every class."""
    rows = np.flatnonzero(batch.row_weights > 0)
    owner, kinds = np.arange(len(rows)), batch.codes[rows]
    if units is not None:
        owner = np.unique(units[rows], return_inverse=True)[1]
        # A unit is dealt as a member of its middle row's class.
        sizes = np.bincount(owner)
        kinds = kinds[np.lexsort((kinds, owner))][np.cumsum(sizes) - (sizes + 1) // 2]
    shuffled = np.random.default_rng(seed).permutation(len(kinds))
    fold = np.empty(len(kinds), np.intp)
    fold[shuffled[np.argsort(kinds[shuffled], kind="stable")]] = np.arange(len(kinds)) % count
    fold = fold[owner]
    return [rows[fold == f] for f in range(min(count, len(kinds)))]
