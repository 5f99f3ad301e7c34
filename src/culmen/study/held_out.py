"""Each row's probabilities from a model that never saw it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from culmen.errors import DataError
from culmen.families.recipe import Recipe
from culmen.fitting.plan import learn
from culmen.model.leave_out import closed_form
from culmen.model.model import Model
from culmen.model.recipe import set_priors
from culmen.study.folds import Design, deal, several_units
from culmen.tables.batch import Batch, compact, conformed, widened
from culmen.tables.schema import Label

LEAVE_ONE_OUT = "exact leave-one-out"
FOLDS, TUNED_FOLDS = 10, 5

Chooser = Callable[[Batch], Sequence[int]]
"""Picks columns from the rows that have labels."""


class HeldOut(NamedTuple):
    probabilities: np.ndarray
    """(rows, classes). Rows with no label or no weight are the caller's to fill."""
    method: str


def held_out(
    batch: Batch,
    recipe: Recipe,
    design: Design,
    model: Model | None = None,
    choose: Chooser | None = None,
) -> HeldOut:
    """Exact leave-one-out where there is a formula, and folds otherwise.

    `model`, if given, was fitted to this batch under the design's priors.
    """
    of_units = "" if design.units is None else f" of {design.units.name}"
    if recipe.kind != "auto" and design.by_row and choose is None:
        model = model or learn(batch, set_priors(recipe, design.priors), design.n_jobs)
        if (probabilities := _leave_one_out(batch, model, design)) is not None:
            return HeldOut(probabilities, LEAVE_ONE_OUT + of_units)
    require_units(batch, design)
    out, folds = np.zeros((batch.values.count, len(batch.classes))), 0
    for train, rows, share in deal(batch, design, TUNED_FOLDS if recipe.kind == "auto" else FOLDS):
        train = train if choose is None else train.select(choose(train))
        out[rows] += share[:, None] * refitted(train, recipe, design)(batch.take(rows))
        folds += 1
    method = f"{folds}-fold cross-validation{of_units}"
    repeated = ["the choice of columns"] if choose else []
    if recipe.kind == "auto":
        repeated.append("the tuning")
    if repeated:
        method += f", with {' and '.join(repeated)} repeated in each fold"
    return HeldOut(out, method)


def require_units(batch: Batch, design: Design) -> None:
    if design.units is not None and not several_units(batch, design.units):
        raise DataError("Holding out whole groups needs two or more, and these rows are of one.")


def _leave_one_out(batch: Batch, model: Model, design: Design) -> np.ndarray | None:
    values, removed = conformed(batch.values, batch.schema, model.schema), design.removed(batch)
    found = closed_form(model, values, batch.codes, removed, design.n_jobs)
    if found is None:
        return None
    out, unsafe = found[0], np.flatnonzero(found[1])
    # Each refit reads every row, so only a bounded number of them keeps the cost linear.
    if len(unsafe) > max(20, min(200, 2_000_000 // (values.count * values.width))):
        return None
    for row in unsafe.tolist():
        weights = batch.row_weights
        if design.units is None:
            weights[row] -= removed[row]
        else:
            weights[design.units.codes == design.units.codes[row]] = 0.0
        train = replace(batch, weights=weights)
        out[row] = refitted(train, model.recipe, design)(batch.slice(row, row + 1))[0]
    return out


def refitted(train: Batch, recipe: Recipe, design: Design) -> Callable[[Batch], np.ndarray]:
    """Scores rows by a new fit to `train`. A class that it lacks has probability 0."""
    classes, train = train.classes, compact(train)[0]
    if len(train.classes) < 2:
        return lambda rows: widened(np.ones((rows.values.count, 1)), train.classes, classes)
    model = learn(train, with_priors_of(design, recipe, classes, train.classes), design.n_jobs)

    def score(rows: Batch) -> np.ndarray:
        values = conformed(rows.values, rows.schema, model.schema)
        return widened(model.posterior(values, n_jobs=design.n_jobs), model.classes, classes)

    return score


def with_priors_of(
    design: Design, recipe: Recipe, classes: Sequence[Label], present: Sequence[Label]
) -> Recipe:
    """The design's priors are of `classes`, and only some are `present` in a fold."""
    priors = widened(design.priors[None], classes, present)[0]
    return set_priors(recipe, priors if priors.any() else "uniform")
