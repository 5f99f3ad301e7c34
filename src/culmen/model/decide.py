"""From probabilities to calls: certainty, costs and the statuses."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from culmen.errors import DataError, listing
from culmen.families.density import ATYPICAL
from culmen.model.calibration import log_odds
from culmen.model.certainty import required_odds
from culmen.model.recipe import class_places
from culmen.tables.batch import Batch, conformed
from culmen.tables.cells import is_a
from culmen.tables.schema import Label
from culmen.tables.values import Values

if TYPE_CHECKING:
    import polars as pl

    from culmen.model.model import Model


STATUSES = ("called", "undecided", "atypical", "no_data", "no_model")


def cost_matrix(costs: Any, classes: Sequence[Label]) -> np.ndarray:
    """costs[truth, call], from an array, a pandas frame or {truth: {call: cost}}.

    In a mapping, an error that is not listed costs 1 and a right call 0.
    """
    count = len(classes)
    if is_a(costs, "pandas", "DataFrame"):
        costs = costs.to_dict("index")
    try:
        if not isinstance(costs, Mapping):
            matrix = np.array(costs, np.float64)
        else:
            matrix = 1.0 - np.eye(count)
            for key, row in costs.items():
                truth, calls = (key[0], {key[1]: row}) if isinstance(key, tuple) else (key, row)
                places = np.array(class_places(list(calls), classes), np.intp)
                matrix[np.array(class_places([truth], classes)), places] = list(calls.values())
    except DataError:
        raise
    except (TypeError, ValueError, AttributeError):
        matrix = np.empty(0)
    if matrix.shape != (count, count) or not np.isfinite(matrix).all():
        raise DataError(
            f"costs must be {count} x {count} finite numbers, a row for each true class and a "
            f"column for each call, in the order {listing(classes)}; or a mapping "
            "{truth: {call: cost}}."
        )
    return matrix


def cheapest(probabilities: np.ndarray, costs: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """For each row, the `allowed` call with the least expected cost."""
    return np.asarray(np.where(allowed, probabilities @ costs, np.inf).argmin(axis=1))


class Verdicts(NamedTuple):
    """What a model makes of each row."""

    probabilities: np.ndarray
    typicality: np.ndarray
    """In the likeliest class; 0 if a cell is impossible in every class."""
    status: np.ndarray
    """An index into `STATUSES`."""


def is_sure(model: Model, probabilities: np.ndarray, certainty: float) -> np.ndarray:
    """Whether each row's likeliest class has the odds that the model needs for `certainty`."""
    required, likeliest = required_odds(model, certainty), probabilities.argmax(axis=1)
    sure = np.take_along_axis(probabilities, likeliest[:, None], axis=1)[:, 0] >= certainty
    if certainty > 0.5 and not model.is_given:
        sure &= log_odds(probabilities) >= required[likeliest]
    return np.asarray(sure)


def verdicts(
    model: Model, values: Values, certainty: float = 0.0, n_jobs: int | None = None
) -> Verdicts:
    probabilities = model.posterior(values, n_jobs=n_jobs)
    status = (~is_sure(model, probabilities, certainty)).astype(np.uint32)
    typicality = np.empty(values.count)

    def fill(part: Values, rows: slice) -> None:
        likeliest = probabilities[rows].argmax(axis=1)
        fit = model.typicality(part, 1)[np.arange(part.count), likeliest]
        typicality[rows] = np.where(model.impossible(part).any(axis=1), 0.0, fit)
        status[rows][typicality[rows] < ATYPICAL] = STATUSES.index("atypical")
        status[rows][~model.has_data(part)] = STATUSES.index("no_data")

    model.by_chunk(values, fill, n_jobs)
    return Verdicts(probabilities, typicality, status)


def are_typical(model: Model, batch: Batch, n_jobs: int | None) -> np.ndarray:
    """The others are not called, however sure the model is of them."""
    status = verdicts(
        model, conformed(batch.values, batch.schema, model.schema), 0.0, n_jobs
    ).status
    return np.asarray(status != STATUSES.index("atypical"))


def decision_table(
    classes: Sequence[Label], found: Verdicts, costs: Any, allowed: np.ndarray
) -> pl.DataFrame:
    """The table of `decide`. A row with no model has NaN probabilities.

    Whatever the costs, a call goes only to a class that is `allowed`.
    """
    import polars as pl

    probabilities, typicality, status = found
    likeliest = choice = probabilities.argmax(axis=1)
    if costs is not None:
        choice = cheapest(probabilities, cost_matrix(costs, classes), allowed)
    top = np.take_along_axis(probabilities, likeliest[:, None], axis=1)[:, 0]
    measured = status < STATUSES.index("no_data")
    labels = pl.Series([*classes, None], strict=False)
    return pl.DataFrame(
        {
            "decision": labels.gather(np.where(status == 0, choice, len(classes))),
            "status": pl.Series(STATUSES).gather(status),
            "likeliest": labels.gather(np.where(np.isnan(top), len(classes), likeliest)),
            "probability": top,
            "typicality": np.where(measured, typicality, np.nan),
            **{f"p_{label}": probabilities[:, c] for c, label in enumerate(classes)},
        },
        nan_to_null=True,
    )
