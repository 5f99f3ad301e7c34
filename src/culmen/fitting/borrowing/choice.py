"""Which groups of the default model borrow, if the user has not said."""

from __future__ import annotations

import numpy as np

from culmen.families.registry import continuous_columns
from culmen.fitting.borrowing.rule import Table
from culmen.fitting.borrowing.sizes import Sizing
from culmen.fitting.groups import Key, Roster
from culmen.fitting.plan import learn
from culmen.model.calibration import MIDDLES
from culmen.model.model import Model
from culmen.tables.batch import Batch

_ENOUGH, _TESTABLE = 100, 10
"""Rows of each of two classes with which a group needs no help, and can show its own rule
better."""
_MOST_COLUMNS = 100
_CLEARLY = 2.5
"""Standard errors by which its own rule must be better."""


def is_worth_trying(table: Table, parts: dict[Key, Batch]) -> bool:
    width = len(continuous_columns(table.batch.schema))
    needy = any(_second_class(parts[key]) < _ENOUGH for key in table.keys)
    return needy and len(table.keys) > 1 and 0 < width <= _MOST_COLUMNS


def _second_class(batch: Batch) -> float:
    """The weight of the second largest class."""
    return float(np.sort(np.append(batch.class_weights(), [0.0, 0.0]))[-2])


def better_apart(
    table: Table, sizing: Sizing, parts: dict[Key, Batch], apart: Roster, n_jobs: int | None
) -> dict[str, Model] | None:
    """The groups whose own models are clearly better; `None` if the shared rule does not hold.

    It holds if, over the groups that could have a model, it gains at least half of what theirs do.
    """
    if (centres := sizing.centres) is None:
        return None
    known = centres.rows.codes >= 0
    losses, groups, weights = (
        centres.held_out_losses().clip(max=10.0),
        *(a[known] for a in centres.rows[2:]),
    )
    own, total = {}, np.zeros(3)
    for code, key in enumerate(table.keys):
        if key not in apart.recipes or not (members := groups == code).any():
            continue
        rows, counts = weights[members].sum(), parts[key].class_weights()
        shares = counts / counts.sum()
        guess = alone = -rows * shares @ np.log(shares) + (len(counts) - 1) / 2
        together = weights[members] @ losses[members]
        if _second_class(parts[key]) >= _TESTABLE or sizing.contradicted[code]:
            with parts[key].located():
                model = learn(parts[key], apart.recipes[key], n_jobs)
            alone = rows * _mean_loss(model)
            if together - alone > _CLEARLY * np.sqrt(alone + 1) or sizing.contradicted[code]:
                own[key] = model
        total += guess, alone, together
    guess, alone, together = total
    return own if together < max((guess + alone) / 2, alone) + np.sqrt(alone + 1) else None


def _mean_loss(model: Model) -> float:
    """About the log loss of a default model's held-out rows."""
    assert model.calibration is not None
    (right, wrong), odds = model.calibration.tally, np.minimum(MIDDLES, 10.0)
    total = right @ np.logaddexp(0, -odds) + wrong @ np.logaddexp(
        np.log(len(model.classes) - 1), odds
    )
    return float(total / max(right.sum() + wrong.sum(), 1e-300))
