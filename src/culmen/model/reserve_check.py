"""Checking a fixed model's calls on the rows that its summary held in reserve."""

import numpy as np

from culmen.model.calibration import MARKS
from culmen.model.certainty import calibration
from culmen.model.decide import STATUSES, verdicts
from culmen.model.leave_out import closed_form
from culmen.model.model import Model
from culmen.model.reserve import Reserve
from culmen.tables.batch import conformed


def checked_tally(model: Model, reserve: Reserve) -> np.ndarray:
    """The model's calibration, with the reserved rows added to it.

    Each is left out if there is a formula for that. A wrong shape shows even if it is not.
    """
    tally = np.zeros((2, len(MARKS))) if model.calibration is None else model.calibration.tally
    model = model.with_priors(None)  # So that it holds whatever priors are given later.
    for batch in reserve.labelled(model.classes):
        values, removed = (
            conformed(batch.values, batch.schema, model.schema),
            np.minimum(batch.row_weights, 1.0),
        )
        probabilities, _, status = verdicts(model, values, n_jobs=1)
        if left_out := closed_form(model, values, batch.codes, removed, 1):
            probabilities = np.where(left_out[1][:, None], probabilities, left_out[0])
        weights = batch.row_weights * (status == STATUSES.index("called"))
        tally = tally + calibration(probabilities, batch.codes, weights).tally
    return tally
