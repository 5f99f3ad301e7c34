"""Each group's size, and the rows as they would be if all groups had the same."""

from __future__ import annotations

import copy
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from culmen import limits
from culmen.families.registry import continuous_columns, family_of
from culmen.fitting.borrowing.centres import Centres, Rows
from culmen.model.size import Size
from culmen.tables.batch import Batch, concatenated, members
from culmen.tables.values import NOT_GIVEN, Columns

_TRIAL_STEPS, _STEPS = 8, 60
_MOST_TRUST = 4.0
"""The unlabelled rows together weigh at most so many times the labelled ones."""
_ADRIFT = 1.5
"""A row whose group the other rows place no better than this, in variances, teaches nothing."""
_WILD, _FEWEST_JUDGED = 3.5, 4
"""A cell so many times farther from its group's median than most is no guide to the group's
size."""
_CONTRADICTED = 0.02
"""The weight of the shared rule in a group whose labels contradict it."""
_UNLIKELY = 0.02
"""An unlabelled row is not learnt as a class that is less likely than this."""


class Scale(NamedTuple):
    """From some columns' cells to those in which groups differ by a shift."""

    columns: np.ndarray
    logged: np.ndarray
    origin: np.ndarray
    unit: np.ndarray

    @staticmethod
    def of(cells: np.ndarray, columns: np.ndarray, logged: np.ndarray) -> tuple[Scale, np.ndarray]:
        cells = np.where(logged, np.log(np.where(logged, cells, 1.0)), cells)
        scale = Scale(columns, logged, np.nanmean(cells, axis=0), np.nanstd(cells, axis=0))
        return scale, (cells - scale.origin) / scale.unit

    def log_slope(self, standard: np.ndarray) -> np.ndarray:
        """By row, what turns a log density of `standard` cells into one of the measurements."""
        slopes = np.log(self.unit) + self.logged * (standard * self.unit + self.origin)
        return np.asarray(-np.nansum(slopes, axis=1))

    def moves(self, centres: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
        """For each centre, the shift and the scale of all of a table's columns."""
        shift, scale = np.zeros((len(centres), width)), np.ones((len(centres), width))
        shift[:, self.columns] = centres * self.unit * ~self.logged
        scale[:, self.columns] = np.exp(centres * self.unit * self.logged)
        return shift, scale


class Sizing:
    """`batch` has the features alone, and `groups` has each row's index into so many."""

    def __init__(self, batch: Batch, groups: np.ndarray, count: int) -> None:
        self._batch, self._count = batch, count
        self._weights = batch.weights if len(batch.weights) else np.ones(len(groups))
        columns = np.array(continuous_columns(batch.schema), np.intp)
        what = "measurements for groups that borrow"
        limits.require(len(columns), limits.BORROWED_COLUMNS, what, "Use fewer.")
        groups, self._cells = np.where(self._weights > 0, groups, -1), batch.values.dense()
        self._groups = groups
        wild, of_groups = _oddities(self._cells[:, columns], groups, count)
        # Such a column, as an altitude is, says nothing within a group.
        self._cells[:, columns[of_groups]] = 1.0
        self._tame = np.where(wild, np.nan, self._cells[:, columns])
        taught = self._tame[(groups >= 0) & (batch.codes >= 0)]
        varies = np.fmax.reduce(taught) > np.fmin.reduce(taught)
        self._tame = self._tame[:, varies]
        self.rows = np.flatnonzero((groups >= 0) & ~np.isnan(self._tame).all(axis=1))
        self._tame = self._tame[self.rows]
        self.centres: Centres | None = None
        self.contradicted = np.zeros(count, bool)
        if varies.any():
            self._scale, self.centres = self._best_scale(columns[varies], groups[self.rows])
            self.centres = _with_unlabelled(self.centres)
            self._averaged, self._torn = self.centres.averaged()
            self.contradicted = self.centres.contradicted()

    def _best_scale(self, columns: np.ndarray, groups: np.ndarray) -> tuple[Scale, Centres]:
        """Groups may differ by an amount, or in the positive columns by a factor."""
        batch, cells, found = self._batch, self._tame, []
        weights = self._weights[self.rows]
        weights = weights / min(weights.mean(), 1.0)
        must = np.array([family_of(batch.schema, j).support.strict for j in columns])
        for logged in np.unique([must, ~(cells <= 0).any(axis=0)], axis=0):
            scale, standard = Scale.of(cells, columns, logged)
            rows = Rows(standard, batch.codes[self.rows], groups, weights)
            centres = Centres(rows, len(batch.classes), self._count)
            centres.settle(_TRIAL_STEPS)
            found.append((centres.fit() + weights @ scale.log_slope(standard), scale, centres))
        return max(found, key=lambda trial: trial[0])[1:]

    def aligned(self) -> tuple[Batch, Batch]:
        """At the common size: the labelled rows; and those with the others under each likely class.

        A row is moved by the size that the other rows give its group, as a new one would be.
        """
        batch, centres = self._batch, self.centres
        if centres is None:
            return batch, batch
        cells, codes = self._cells.copy(), batch.codes.copy()
        places, doubts = centres.without_each()
        shift, scale = self._scale.moves(places, batch.values.width)
        moved = cells[self.rows]
        cells[self.rows] = np.where(np.isnan(moved), moved, (moved - shift) / scale)
        kept = codes.copy()
        kept[self.rows[doubts > _ADRIFT]] = -1
        if (2 * np.bincount(kept + 1, minlength=len(batch.classes) + 1) > np.bincount(codes + 1))[
            1:
        ].all():
            codes = kept
        whole = replace(batch, values=Columns.of_matrix(cells, batch.values.documents), codes=codes)
        labelled = whole.take(np.flatnonzero(whole.row_weights))
        free = (centres.rows.codes < 0) & (doubts <= _ADRIFT)
        rows, classes = np.nonzero(
            (centres.chances > _UNLIKELY) & free[:, None] & bool(centres.trust)
        )
        if not len(rows):
            return labelled, labelled
        # Only the measurements had a say in those rows' classes.
        numbers = np.full((len(rows), cells.shape[1]), NOT_GIVEN)
        moved = cells[np.ix_(self.rows[rows], self._scale.columns)]
        numbers[:, self._scale.columns] = np.where(np.isnan(self._tame[rows]), NOT_GIVEN, moved)
        weights = self._weights[self.rows[rows]] * centres.chances[rows, classes] * centres.trust
        guessed = replace(
            whole.take(self.rows[rows]),
            values=Columns.of_matrix(numbers),
            codes=classes.astype(np.int32),
            weights=weights,
        )
        both = concatenated([replace(labelled, weights=labelled.row_weights), guessed])
        if both.subjects is not None:
            return labelled, both
        # One row under several classes must stay in one fold, whatever the order of the rows.
        every = np.append(np.flatnonzero(whole.row_weights), self.rows[rows])
        own = np.nan_to_num(np.column_stack([self._cells[every], self._groups[every]]), nan=np.inf)
        return labelled, replace(both, subjects=np.unique(own, axis=0, return_inverse=True)[1])

    def sizes(self, fewest: int) -> list[Size]:
        """A group's mean of a column counts only if it has so many cells."""
        width, centres = self._batch.values.width, self.centres
        if centres is None:
            return [Size(np.zeros(width), np.ones(width), 0.0, 1.0)] * self._count
        known = centres.seen > fewest - 1
        shifts, scales = self._scale.moves(centres.completed(self._averaged, known), width)
        variances = centres.cut_variances(~known.any(axis=1)) + self._torn
        # The rule was learnt on rows with the usual error, so it has allowed for that much.
        usual = np.median(variances[centres.rows.groups[centres.rows.codes >= 0]])
        weights = (1 + np.pi / 8 * np.maximum(variances - usual, 0.0)) ** -0.5
        weights *= centres.stretch / np.average(centres.stretch, weights=centres.sizes)
        mistaken = centres.mistaken()
        weights = np.where(self.contradicted, _CONTRADICTED, weights * (1 - 2 * mistaken) ** 2)
        errors = np.sqrt(variances + mistaken * centres.separation**2)
        figures = errors.round(3), weights.round(3).clip(0.001), mistaken.round(4)
        return list(map(Size, shifts, scales, *(figure.tolist() for figure in figures)))


def _oddities(cells: np.ndarray, groups: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The cells that lie wildly far from their group's, and the columns that vary in no group."""
    apart, reach = np.full(cells.shape, np.nan), np.zeros(cells.shape)
    for rows in members(groups, count):
        if len(rows) >= _FEWEST_JUDGED:
            apart[rows] = abs(cells[rows] - _quantile(cells[rows], 0.5))
            reach[rows] = 2 * _quantile(apart[rows], 0.7)
    reach = np.fmax(reach, _quantile(apart, 0.9))
    # Most of a column's cells may be alike, and the others are then no typos.
    return (apart > _WILD * reach) & (reach > 0), np.fmax.reduce(apart) == 0


def _quantile(cells: np.ndarray, share: float) -> np.ndarray:
    """Of each column's values, or NaN if it has none."""
    places = (share * np.maximum((cells == cells).sum(axis=0) - 1, 0)).astype(np.intp)
    return np.asarray(np.take_along_axis(np.sort(cells, axis=0), places[None], axis=0)[0])


def _with_unlabelled(centres: Centres) -> Centres:
    """Settled, with the unlabelled rows teaching too unless that spoils the labelled ones' calls.

    It would if the rows fall into clusters other than the classes, such as species.
    """
    centres.averaged()
    centres.settle(_STEPS)
    weights, free = centres.rows.weights, centres.rows.codes < 0
    if not free.any():
        return centres
    trusting = copy.deepcopy(centres)
    trusting.trust = min(_MOST_TRUST * weights[~free].sum() / weights[free].sum(), 1.0)
    trusting.settle(_STEPS)
    harm = weights[~free] @ (trusting.held_out_losses() - centres.held_out_losses())
    # The first fit has seen those rows, which is worth about one for each coefficient.
    classes, width = centres.steps.shape
    return trusting if harm < (classes - 1) * (width + 1) + 3 else centres
