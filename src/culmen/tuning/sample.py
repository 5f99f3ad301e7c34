"""The rows on which the default model is tuned."""

from dataclasses import replace

import numpy as np

from culmen import limits
from culmen.families.base import ratio
from culmen.families.registry import NORMAL
from culmen.kernels.numbering import add_fingerprints
from culmen.kernels.threads import spans
from culmen.model.summary import Summary
from culmen.tables.batch import Batch
from culmen.tables.labels import NO_WEIGHTS
from culmen.tables.roles.copies import finely_measured, numbered
from culmen.tables.sampling import Draw, restored
from culmen.tables.values import SparseRows

MOST_ROWS = 40_000
_MOST_SCORES = 4e6
"""Classes x rows. The search holds about a dozen such tables."""
_KEPT_OF_EACH = 200
"""Rows of a rare class that are kept however large the table is."""
_GRID, _HASHED_CELLS = 2.0**20, 1 << 16
_MANY_CLASSES = 1_000
_FEWEST_ROWS, _WORK, _CORRELATED = 3_000, 2e9, 400
"""The sample shrinks so that rows x classes x columns² stays within `_WORK`. Past `_CORRELATED`
columns the cost grows only as their number, since the classes then mostly share a covariance."""


def tuning_sample(batch: Batch, plain: Summary, seed: int) -> Batch:
    """A bounded sample of labelled rows, with weights of mean 1 that restore the class shares.

    `plain` is the naive model's summary of `batch`, every class of which has some weight.
    """
    weights = batch.row_weights
    width, classes = batch.values.width, len(batch.classes)
    remedy = "Use the linear, quadratic or naive model."
    limits.require(classes, limits.TUNED_CLASSES, "classes for the default model", remedy)
    if isinstance(batch.values, SparseRows):
        return _sparse_sample(batch, plain, seed)
    affordable = min(_WORK / (min(width, _CORRELATED) * width), _MOST_SCORES) / classes
    most = int(np.clip(affordable, _FEWEST_ROWS, MOST_ROWS))
    rows = np.flatnonzero(weights)
    weights = weights[rows]
    if len(rows) > most:
        draw = Draw(most, seed, _KEPT_OF_EACH, 10 if classes <= _MANY_CLASSES else 5)
        order = np.argsort(_fingerprints(batch, plain)[rows])
        drawn = order[draw.rows(batch.codes[rows[order]])]
        rows, weights = rows[drawn], weights[drawn]
    sample, weights = _with_repeats_settled(batch.take(rows), weights, most)
    return _weighted(sample, restored(weights, sample.codes, plain.counts))


def _sparse_sample(batch: Batch, plain: Summary, seed: int) -> Batch:
    """In an order that the table's does not change, and never made dense."""
    starts, columns, cells = batch.values.csr()
    stored, weights = slice(starts[0], starts[-1]), batch.row_weights
    keys = _mixed(
        _mixed(columns[stored].astype(np.uint64)) + cells[stored].astype(np.float64).view(np.uint64)
    )
    sums = np.append(np.uint64(0), np.cumsum(keys))
    hashes = np.diff(sums[starts - starts[0]]) + _mixed(batch.codes.astype(np.uint64))
    rows = np.flatnonzero(weights)
    rows = rows[np.argsort(hashes[rows], kind="stable")]
    most = int(np.clip(_MOST_SCORES / len(batch.classes), _FEWEST_ROWS, MOST_ROWS))
    sample = batch.take(rows := rows[Draw(most, seed, _KEPT_OF_EACH).rows(batch.codes[rows])])
    return _weighted(sample, restored(weights[rows], sample.codes, plain.counts))


def _weighted(sample: Batch, weights: np.ndarray) -> Batch:
    even = (weights == weights[0]).all()
    # A row far lighter than this is lost in the rounding of the others' sums of squares.
    scaled = np.maximum(weights / weights.mean(), 1e-6)
    return replace(sample, weights=NO_WEIGHTS if even else scaled)


def _mixed(keys: np.ndarray) -> np.ndarray:
    keys = (keys + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    keys = (keys ^ (keys >> np.uint64(31))) * np.uint64(0xD6E8FEB86659FD93)
    return np.asarray(keys ^ (keys >> np.uint64(29)))


def _fingerprints(batch: Batch, plain: Summary) -> np.ndarray:
    """A hash of each row that the table's order, column order and units do not change.

    A number counts by its distance from its column's mean, in a fine grid over the column's range.
    """
    centre, scale = np.full(batch.values.width, -1.0), np.ones(batch.values.width)
    salt = np.zeros(batch.values.width)
    if numeric := list(NORMAL.columns(batch.schema)):
        moments = plain.moments
        seen, reach = (
            moments.observed.sum(axis=0),
            np.maximum(moments.bounds[1] - moments.bounds[0], 0.0),
        )
        centre[numeric] = ratio((moments.observed * moments.mean).sum(axis=0), seen)
        scale[numeric] = ratio(np.full(len(numeric), _GRID), reach * (reach > 1e-290))
        salt[numeric] = np.sqrt(ratio(moments.squares.sum(axis=0), seen)) * scale[numeric]
    for j, table in zip(batch.schema.categories, plain.level_counts, strict=True):
        salt[j] = ((table / table.sum(initial=1e-300)) ** 2).sum() * _GRID
    out = _mixed(batch.codes.astype(np.uint64))
    if len(batch.weights):
        out += _mixed(np.ascontiguousarray(batch.weights, np.float64).view(np.uint64))
    terms = np.column_stack([centre, scale, np.floor(salt + 0.4987)])
    for start, stop in spans(len(out), max(_HASHED_CELLS // len(terms), 1)):
        add_fingerprints(batch.values.slice(start, stop).dense(), terms, out[start:stop])
    return out


def _ranks(cells: np.ndarray, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """By (column, row): each cell's rank and class as a number, and that plus its column's hash."""
    gaps, labels = np.isnan(cells).T, _mixed(codes.astype(np.uint64))
    columns = np.where(gaps, np.inf, cells.T)
    order = np.argsort(columns, axis=1)
    ordered, ranks = np.take_along_axis(columns, order, axis=1), np.zeros(order.shape, np.uint64)
    rises = (ordered[:, 1:] > ordered[:, :-1]) & (ordered[:, 1:] < np.inf)
    np.put_along_axis(ranks, order[:, 1:], np.cumsum(rises, axis=1, dtype=np.uint64), axis=1)
    # A unit may be negative, so each column is ranked from whichever end hashes lower.
    both = np.array([ranks, ranks.max(axis=1, keepdims=True) - ranks])
    both = np.where(gaps, np.uint64(len(cells)), both) + labels
    sums = _mixed(both).sum(axis=2, keepdims=True)
    ranks = np.where(sums[0] <= sums[1], both[0], both[1])
    return ranks, sums.min(axis=0) + ranks


def _own_order(cells: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """An order of distinct rows that the table's order, column order and units do not change.

    Folds follow it, so sorting a spreadsheet leaves the model alone. Rows are ordered by a hash of
    their ranks, in which a column is known by its ranks and classes, not by its place.
    """
    ranks, keys = np.empty((2, *cells.T.shape), np.uint64)
    chunks = spans(len(ranks), max(_HASHED_CELLS // len(cells), 1))
    for start, stop in chunks:
        ranks[start:stop], keys[start:stop] = _ranks(cells[:, start:stop], codes)
    # Columns with the same tallies are told apart by what else their rows hold.
    rows = np.sum([_mixed(keys[slice(*span)]).sum(axis=0) for span in chunks], axis=0)
    hashes = np.zeros_like(rows)
    for part in (ranks[slice(*span)] for span in chunks):
        hashes += _mixed(_mixed(rows + part).sum(axis=1, keepdims=True) + part).sum(axis=0)
    return np.argsort(hashes, kind="stable")


def _with_repeats_settled(
    sample: Batch, weights: np.ndarray, most: int
) -> tuple[Batch, np.ndarray]:
    """Treat a repeated row and a weighted one alike.

    Among fine measurements a repeat is the same subject again, and must not be split between
    folds. Where few rows are possible, repeats are different subjects, and folds should share them.
    """
    cells = sample.values.dense()
    numbering = numbered(np.column_stack([cells, sample.codes]))
    firsts, weights = numbering.firsts, np.bincount(numbering.codes(), weights)
    order = _own_order(cells[firsts], sample.codes[firsts])
    firsts, weights = firsts[order], weights[order]
    numeric = NORMAL.columns(sample.schema)
    if weights.max() < 1.5 or finely_measured(cells[firsts], numeric):
        return sample.take(firsts), weights
    copies = np.maximum(np.rint(weights * min(1.0, most / weights.sum())), 1).astype(np.int64)
    return sample.take(np.repeat(firsts, copies)), np.repeat(weights / copies, copies)
