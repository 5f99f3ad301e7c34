"""Held-out probabilities for groups that share a rule."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from culmen.families.recipe import Recipe
from culmen.fitting.borrowing.rule import Table, shared_rule
from culmen.study.folds import Design, deal
from culmen.study.held_out import FOLDS, TUNED_FOLDS, refitted, require_units, with_priors_of
from culmen.tables.batch import Batch, compact, conformed, members, widened


class HeldOutGroups(NamedTuple):
    """Both tables are (rows, classes), and NaN for a row that was not held out."""

    probabilities: np.ndarray
    method: str
    unlabelled: np.ndarray | None
    """With all the labels of the row's group hidden, if there are groups enough for that."""


def held_out_groups(table: Table, recipe: Recipe, design: Design) -> HeldOutGroups:
    """A row that is held out loses only its label, so it is called as the unlabelled ones are."""
    batch, count = table.batch, TUNED_FOLDS if recipe.kind == "auto" else FOLDS
    require_units(batch, design)
    out, folds = np.zeros((batch.values.count, len(batch.classes))), 0
    for train, rows, share in deal(batch, design, count):
        out[rows] += share[:, None] * refitted_groups(table, train, rows, recipe, design)(
            batch.take(rows)
        )
        folds += 1
    out[batch.row_weights == 0] = np.nan
    of_units = "" if design.units is None else f" of {design.units.name}"
    method = f"{folds}-fold cross-validation{of_units}, with the shared rule and each group's size "
    method += "found again in each fold"
    return HeldOutGroups(out, method, _by_group(table, recipe, design, count))


def _by_group(table: Table, recipe: Recipe, design: Design, count: int) -> np.ndarray | None:
    batch, labelled = table.batch, table.batch.row_weights > 0
    sizes = np.bincount(table.groups[labelled])
    order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    out = np.full((batch.values.count, len(batch.classes)), np.nan)
    for fold in range(min(count, len(order))):
        rows = np.flatnonzero(np.isin(table.groups, order[fold::count]) & labelled)
        if (train := batch.hide(rows)).class_weights().all():
            out[rows] = refitted_groups(table, train, rows, recipe, design)(batch.take(rows))
    return None if np.isnan(out).all() else out


def refitted_groups(
    table: Table, train: Batch, rows: np.ndarray, recipe: Recipe, design: Design
) -> Callable[[Batch], np.ndarray]:
    """As `refitted`. The batch to score has a row for each of the table's `rows`."""
    classes, table = train.classes, table._replace(batch=compact(train)[0])
    if len(present := table.batch.classes) < 2:
        return refitted(train, recipe, design)
    recipe = with_priors_of(design, recipe, classes, present)
    models = shared_rule(table, table.sizing(), recipe, design.n_jobs)[1]

    def score(tested: Batch) -> np.ndarray:
        out = np.zeros((len(rows), len(present)))
        for key, places in zip(
            table.keys, members(table.groups[rows], len(table.keys)), strict=True
        ):
            if len(places):
                values = conformed(tested.values.take(places), tested.schema, models[key].schema)
                out[places] = models[key].posterior(values, n_jobs=design.n_jobs)
        return widened(out, present, classes)

    return score
