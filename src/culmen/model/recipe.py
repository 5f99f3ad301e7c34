"""Checking a user's settings, and turning a statement of priors into numbers."""

from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any, cast, get_args

import numpy as np
from msgspec.structs import replace

from culmen.errors import DataError, listing
from culmen.families.recipe import Estimator, Kind, Recipe
from culmen.tables.cells import is_labelled, level_text
from culmen.tables.schema import Label, match, nearest


def make_recipe(
    kind: Kind,
    *,
    priors: Any = None,
    estimate: str = "unbiased",
    shrinkage: float | str | None = 0.0,
    pooling: float = 0.0,
    smoothing: float = 1.0,
    random_state: Any = 0,
) -> Recipe:
    if estimate not in get_args(Estimator):
        raise DataError(
            f"estimate must be one of {listing(get_args(Estimator))}, not {estimate!r}."
        )
    # Until rows settle it, it is only known to be some.
    auto, shrinkage = (
        (True, 0.5)
        if str(shrinkage) == "auto"
        else (False, 0.0 if shrinkage is None else shrinkage)
    )
    for name, value in [("shrinkage", shrinkage), ("pooling", pooling)]:
        if not isinstance(value, Real) or not 0 <= value <= 1:
            also = ", or 'auto'" if name == "shrinkage" else ""
            raise DataError(f"{name} must be a number from 0 to 1{also}, not {value!r}.")
    if not isinstance(smoothing, Real) or not 0 <= smoothing < np.inf:
        raise DataError(f"smoothing must be a number, 0 or more, not {smoothing!r}.")
    if not isinstance(random_state, Integral):
        random_state = np.random.default_rng(random_state).integers(2**31)
    if random_state < 0:
        raise DataError(f"random_state must be 0 or more, not {random_state!r}.")
    numbers = float(shrinkage), float(pooling), float(smoothing)
    # A grid of settings gives NumPy's own strings, which a model file cannot hold.
    plain = cast(Estimator, str(estimate))
    return set_priors(Recipe(kind, plain, *numbers, int(random_state), auto_shrinkage=auto), priors)


def set_priors(recipe: Recipe, priors: Any) -> Recipe:
    """The recipe with `priors`: None, "uniform", a mapping, a labelled Series or a sequence."""
    if priors is None or (isinstance(priors, str) and priors == "uniform"):
        return replace(
            recipe, priors="frequency" if priors is None else "uniform", prior_classes=None
        )
    priors = getattr(priors, "priors", priors)  # As estimated shares have.
    if is_labelled(priors):
        priors = dict(priors.items())
    names = None
    if isinstance(priors, Mapping):
        names = tuple(key.item() if isinstance(key, np.generic) else key for key in priors)
        priors = list(priors.values())
    try:
        weights = np.array(priors, np.float64)
    except (ValueError, TypeError):
        weights = np.empty(())
    if weights.ndim != 1:
        raise DataError(
            "priors must be None, 'uniform', a mapping from class to weight, or a list, "
            f"not {priors!r}."
        )
    if not (np.isfinite(weights) & (weights >= 0)).all() or not weights.any():
        raise DataError(
            f"Priors must be 0 or more, and not all 0, but they are {weights.tolist()}."
        )
    return replace(recipe, priors=tuple(weights.tolist()), prior_classes=names)


def user_priors(recipe: Recipe) -> Any:
    """The inverse of `set_priors`."""
    if isinstance(recipe.priors, str):
        return None if recipe.priors == "frequency" else recipe.priors
    if recipe.prior_classes is None:
        return list(recipe.priors)
    return dict(zip(recipe.prior_classes, recipe.priors, strict=True))


def class_places(
    names: Sequence[Any], classes: Sequence[Label], strict: bool = True
) -> list[int | None]:
    """The index of each class that the user named. If `strict`, an unknown name is an error."""
    texts = [level_text(label) for label in classes]
    places = match([level_text(name) for name in names], texts)
    if strict and None in places:
        name = names[places.index(None)]
        close = nearest(level_text(name), texts)
        hint = f"Did you mean {close!r}?" if close else f"The classes are {listing(classes, 12)}."
        raise DataError(f"There is no class {name!r}. {hint}")
    return places


def resolve_priors(
    recipe: Recipe, classes: Sequence[Label], counts: np.ndarray, strict: bool = True
) -> np.ndarray:
    """A probability for each class. Unless `strict`, priors may name classes yet to come."""
    if isinstance(recipe.priors, str):
        weights = counts if recipe.priors == "frequency" else (counts > 0) * 1.0
    elif recipe.prior_classes is None:
        if len(recipe.priors) != len(classes):
            raise DataError(
                f"There are {len(recipe.priors)} priors for {len(classes)} classes: "
                f"{listing(classes)}."
            )
        weights = np.array(recipe.priors)
    else:
        weights = np.full(len(classes), np.nan)
        places = class_places(recipe.prior_classes, classes, strict)
        for place, weight in zip(places, recipe.priors, strict=True):
            if place is not None:
                weights[place] = weight
        if np.isnan(weights).any():
            lacking = [classes[c] for c in np.flatnonzero(np.isnan(weights)).tolist()]
            raise DataError(f"No prior is given for class {listing(lacking)}.")
        if not weights.any():
            raise DataError("Every class that has rows has a prior of 0.")
    weights = weights / weights.max()
    return np.asarray(weights / weights.sum())
