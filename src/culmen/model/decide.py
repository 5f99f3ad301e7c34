"""From probabilities to calls: certainty, costs and the statuses."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from culmen.errors import DataError, listing
from culmen.model.model import Model
from culmen.model.recipe import class_places
from culmen.tables.cells import is_a
from culmen.tables.schema import Label
from culmen.tables.values import Values

if TYPE_CHECKING:
    import polars as pl

ATYPICAL = 0.001
"""A row fits no class if its typicality is below this for every class with a prior above 0."""

STATUSES = ("called", "undecided", "atypical", "no_data")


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


def fit_and_presence(
    model: Model, values: Values, n_jobs: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's typicality in the class that it fits best, and whether it has any value."""
    best, measured = np.empty(values.count), np.zeros(values.count, bool)
    possible = (model.priors > 0) & (model.counts > 0)
    possible = possible if possible.any() else model.priors > 0

    def fill(part: Values, rows: slice) -> None:
        best[rows] = model.typicality(part, 1).T[possible].max(axis=0)
        measured[rows] = model.has_data(part)

    model.by_chunk(values, fill, n_jobs)
    return best, measured


def decide(
    model: Model,
    values: Values,
    certainty: float = 0.0,
    costs: Any = None,
    n_jobs: int | None = None,
) -> pl.DataFrame:
    """decision, status, likeliest, probability, typicality and p_<class> for each row."""
    probabilities = model.posterior(values, n_jobs=n_jobs)
    best, measured = fit_and_presence(model, values, n_jobs)
    allowed = model.priors > 0
    return decision_table(model.classes, probabilities, best, measured, certainty, costs, allowed)


def decision_table(
    classes: Sequence[Label],
    probabilities: np.ndarray,
    typicality: np.ndarray,
    measured: np.ndarray,
    certainty: float = 0.0,
    costs: Any = None,
    allowed: np.ndarray | bool = True,
) -> pl.DataFrame:
    """The table of `decide`, from its ingredients. A row with no model has NaN probabilities.

    Whatever the costs, a call goes only to a class that is `allowed`.
    """
    import polars as pl

    if not isinstance(certainty, Real) or not 0 <= certainty <= 1:
        raise DataError(f"certainty must be from 0 to 1, such as 0.95, not {certainty!r}.")
    likeliest = choice = probabilities.argmax(axis=1)
    if costs is not None:
        expected = probabilities @ cost_matrix(costs, classes)
        choice = np.where(allowed, expected, np.inf).argmin(axis=1)
    top = np.take_along_axis(probabilities, likeliest[:, None], axis=1)[:, 0]
    status = (top < certainty).astype(np.uint32)
    status[typicality < ATYPICAL] = STATUSES.index("atypical")
    status[~measured] = STATUSES.index("no_data")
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
