"""The rows on which the default model is tuned."""

from dataclasses import replace

import numpy as np

from culmen.kernels.numbering import Numbering
from culmen.tables.batch import Batch
from culmen.tables.labels import NO_WEIGHTS

MOST_ROWS = 20_000
_KEPT_OF_EACH = 200
"""Rows of a rare class that are kept however large the table is."""


def tuning_sample(batch: Batch, seed: int) -> Batch:
    """A bounded sample of labelled rows, with weights of mean 1 that restore the class shares.

    Every class of `batch` has some weight.
    """
    weights = batch.row_weights
    width, classes = batch.values.width, len(batch.classes)
    most = int(np.clip(2e9 / (classes * min(width, 400) * width), 3000, MOST_ROWS))
    rows = np.flatnonzero(weights)
    weights = weights[rows]
    if len(rows) > most:
        counts = np.bincount(batch.codes[rows], minlength=classes)
        kept = np.maximum(counts * (most / len(rows)), min(_KEPT_OF_EACH, max(most // classes, 10)))
        chance = np.minimum(kept / counts, 1.0)[batch.codes[rows]]
        drawn = np.random.default_rng(seed).random(len(rows)) < chance
        rows, weights = rows[drawn], (weights / chance)[drawn]
        return _weighted(batch.take(rows), weights)
    return _with_repeats_settled(batch.take(rows), weights, most)


def _weighted(sample: Batch, weights: np.ndarray) -> Batch:
    even = (weights == weights[0]).all()
    return replace(sample, weights=NO_WEIGHTS if even else weights / weights.mean())


def _with_repeats_settled(sample: Batch, weights: np.ndarray, most: int) -> Batch:
    """Treat a repeated row and a weighted one alike.

    Among fine measurements a repeat is the same subject again, and must not be split between
    folds. Where few rows are possible, repeats are different subjects, and folds should share them.
    """
    cells = sample.values.dense()
    numbering = Numbering(
        np.column_stack([np.nan_to_num(cells, nan=np.inf) + 0.0, sample.codes]), 1
    )
    if len(numbering.firsts) == len(cells) and weights.max() < 1.5:
        return _weighted(sample, weights)
    firsts, weights = numbering.firsts, np.bincount(numbering.codes(), weights)
    distinct = (np.diff(np.sort(cells[firsts], axis=0), axis=0) > 0).sum(axis=0) + 1
    if np.log(distinct).sum() > np.log(100 * len(firsts)):
        return _weighted(sample.take(firsts), weights)
    copies = np.maximum(np.rint(weights * min(1.0, most / weights.sum())), 1).astype(np.int64)
    return _weighted(sample.take(np.repeat(firsts, copies)), np.repeat(weights / copies, copies))
