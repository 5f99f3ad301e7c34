"""A model from published parameters, with no data."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from culmen.errors import DataError, listing
from culmen.families.normal.common import LARGEST, SMALLEST
from culmen.families.normal.correlated import Correlated
from culmen.families.normal.independent import Independent
from culmen.families.normal.joint import check_size
from culmen.families.recipe import Kind, Recipe
from culmen.families.registry import NORMAL
from culmen.model.estimate import ACCOUNTS, require_classes
from culmen.model.model import Model
from culmen.model.recipe import resolve_priors
from culmen.model.term import Term
from culmen.tables.cells import is_a, is_labelled
from culmen.tables.labels import encode_labels
from culmen.tables.schema import Label, default_names, positions


def _keys(value: Any) -> list[Any] | None:
    if is_labelled(value):
        return list(value.index)
    return list(value) if isinstance(value, Mapping) else None


def _stack(what: str, given: Any, classes: Sequence[Label], keys: list[Any] | None) -> np.ndarray:
    """One array for each class. Values that do not come by class serve for all."""
    if not isinstance(given, Mapping) or (keys and set(given) == set(keys) != set(classes)):
        given = dict.fromkeys(classes, given)
    if set(given) != set(classes):
        raise DataError(f"{what} must be given for exactly the classes {listing(classes)}.")
    rows = []
    for label in classes:
        value = given[label]
        if keys and is_a(value, "pandas", "DataFrame") and set(value.columns) == set(keys):
            value = value.loc[keys, keys]
        elif keys and (names := _keys(value)):
            if set(names) != set(keys):
                raise DataError(f"{what} of class {label!r} must name exactly {listing(keys)}.")
            value = [value[key] for key in keys]
        rows.append(value)
    try:
        return np.array(rows, np.float64)
    except (ValueError, TypeError):
        raise DataError(f"{what} must be numbers, in the same shape for every class.") from None


def _variances(
    sds: Any, classes: Sequence[Label], keys: list[Any] | None, width: int
) -> np.ndarray:
    sd = _stack("sds", sds, classes, keys).reshape(len(classes), -1)
    if sd.shape[1] not in (1, width) or not ((sd >= SMALLEST) & (sd <= LARGEST)).all():
        raise DataError(
            f"sds must be finite and above 0: one number, or one for each of the {width} means."
        )
    return np.asarray(sd**2 + np.zeros(width))


def _covariances(
    given: Any, classes: Sequence[Label], keys: list[Any] | None, width: int
) -> np.ndarray:
    covariance = _stack("covariances", given, classes, keys)
    if covariance[0].size != width**2 or (width > 1 and covariance.ndim != 3):
        raise DataError(f"Each covariance must be {width} x {width}, to match the means.")
    if not np.isfinite(covariance).all():
        raise DataError("covariances must be finite numbers.")
    return covariance.reshape(-1, width, width)


def _density(kind: Kind, mean: np.ndarray, spread: np.ndarray) -> Independent | Correlated:
    """`spread` holds each class's variances, or its covariance matrix."""
    if kind == "naive":
        variance = spread if spread.ndim == 2 else spread.diagonal(0, 1, 2).copy()
        if np.count_nonzero(spread) > np.count_nonzero(variance):
            raise DataError(
                "Naive Bayes has no correlations. Give sds, or use QuadraticDiscriminant."
            )
        return Independent(mean, variance)
    if kind == "linear":
        if (spread != spread[0]).any():
            raise DataError(
                "A linear model has one spread for all classes. Use QuadraticDiscriminant."
            )
        spread = spread[:1]
    check_size(*spread.shape[:2])
    return Correlated(mean, spread[..., None] * np.eye(len(mean.T)) if spread.ndim == 2 else spread)


def from_params(recipe: Recipe, means: Any, sds: Any = None, covariances: Any = None) -> Model:
    """A model with the given means and spreads. A class's means may be a mapping by column."""
    if not isinstance(means, Mapping):
        raise DataError("means must map each class to its means.")
    if (sds is None) == (covariances is None):
        raise DataError("Give either sds or covariances.")
    classes = encode_labels(list(means))[0]
    counts = np.ones(len(classes))
    require_classes(classes, counts)
    keys = _keys(means[classes[0]])
    mean = _stack("means", means, classes, keys).reshape(len(classes), -1)
    width = mean.shape[1]
    if not width:
        raise DataError("means must hold at least one number for each class.")
    if sds is None:
        spread = _covariances(covariances, classes, keys, width)
    else:
        spread = _variances(sds, classes, keys, width)
    density = _density(recipe.kind, mean, spread)
    try:
        density.check(len(classes), width)
    except ValueError as error:
        raise DataError(f"These parameters make no model: {error}.") from None
    names = tuple(map(str, keys)) if keys else default_names(width)
    schema = NORMAL.schema(names, named=bool(keys))
    priors, terms = resolve_priors(recipe, classes, counts), (Term(positions(width), density),)
    return Model(recipe, schema, classes, counts, priors, terms, account=ACCOUNTS[recipe.kind])
