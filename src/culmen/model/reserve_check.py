"""Checking a fixed model's calls on the rows that its summary held in reserve."""

from collections.abc import Callable

import numpy as np

from culmen.model.calibration import MARKS, Calibration, Tallies
from culmen.model.decide import STATUSES, verdicts
from culmen.model.leave_out import closed_form
from culmen.model.model import Model
from culmen.model.reserve import Reserve
from culmen.tables.batch import Batch, conformed
from culmen.tables.values import SparseRows

_FOLDS = 10


def checked_tallies(model: Model, reserve: Reserve, refit: Callable[[Batch], Model]) -> Tallies:
    """The model's calibration, with the reserved rows added to it.

    Each is left out by a formula; or failing that, if the reserve has all the rows, in folds that
    `refit` learns. A larger table's model has seen them, but a wrong shape shows even so.
    """
    found = model.calibration or Calibration(Tallies(np.zeros((2, len(MARKS)))))
    model = model.with_priors(None)  # So that it holds whatever priors are given later.
    for batch in reserve.labelled(model.classes):
        values = conformed(batch.values, batch.schema, model.schema)
        removed = np.minimum(batch.row_weights, 1.0)
        probabilities, _, status = verdicts(model, values, n_jobs=1)
        if left_out := closed_form(model, values, batch.codes, removed, 1):
            probabilities = np.where(left_out[1][:, None], probabilities, left_out[0])
        elif np.allclose(batch.class_weights(), model.counts) and not isinstance(
            values, SparseRows
        ):
            _hold_out(model, batch, refit, probabilities, status)
        weights = batch.row_weights * (status != STATUSES.index("no_data"))
        rows = batch.codes, weights, status != STATUSES.index("atypical")
        found = found.merge(Calibration.of(probabilities, model.priors, *rows))
    return found.tallies


def _hold_out(
    model: Model,
    batch: Batch,
    refit: Callable[[Batch], Model],
    probabilities: np.ndarray,
    status: np.ndarray,
) -> None:
    """Put in each row's figures from a model of the other folds, where that has every class."""
    cells, priors = batch.values.dense(), dict(zip(model.classes, model.priors, strict=True))
    order = np.lexsort((*cells.T, batch.codes))  # So that the table's order does not matter.
    for fold in range(_FOLDS):
        rows = order[fold::_FOLDS]
        if len(rows) and (train := batch.hide(rows)).class_weights().all():
            other = refit(train).with_priors(priors)
            values = conformed(batch.values.take(rows), batch.schema, other.schema)
            probabilities[rows], _, status[rows] = verdicts(other, values, n_jobs=1)
