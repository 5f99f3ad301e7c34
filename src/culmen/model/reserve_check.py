"""Checking a fixed model's calls on the rows that its summary held in reserve."""

import numpy as np

from culmen.model.calibration import MARKS, Calibration, Tallies
from culmen.model.decide import STATUSES, verdicts
from culmen.model.leave_out import closed_form
from culmen.model.model import Model
from culmen.model.reserve import Reserve
from culmen.tables.batch import conformed


def checked_tallies(model: Model, reserve: Reserve) -> Tallies:
    """The model's calibration, with the reserved rows added to it.

    Each is left out if there is a formula for that. A wrong shape shows even if it is not.
    """
    found = model.calibration or Calibration(Tallies(np.zeros((2, len(MARKS)))))
    model = model.with_priors(None)  # So that it holds whatever priors are given later.
    for batch in reserve.labelled(model.classes):
        values = conformed(batch.values, batch.schema, model.schema)
        removed = np.minimum(batch.row_weights, 1.0)
        probabilities, _, status = verdicts(model, values, n_jobs=1)
        if left_out := closed_form(model, values, batch.codes, removed, 1):
            probabilities = np.where(left_out[1][:, None], probabilities, left_out[0])
        weights = batch.row_weights * (status != STATUSES.index("no_data"))
        rows = batch.codes, weights, status != STATUSES.index("atypical")
        found = found.merge(Calibration.of(probabilities, model.priors, *rows))
    return found.tallies
