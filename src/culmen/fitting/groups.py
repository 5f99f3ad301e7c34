"""Cutting a batch into groups, and which of those get a model."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np

from culmen import limits
from culmen.errors import DataError, listing
from culmen.families.recipe import Recipe
from culmen.model.estimate import require_classes
from culmen.model.grouped import Fitted, Grouped, narrowed
from culmen.model.model import Model
from culmen.model.recipe import resolve_priors, set_priors
from culmen.model.veil import FEWEST_KEPT
from culmen.tables.batch import Batch, compact, members
from culmen.tables.grouping import by_columns, group_codes
from culmen.tables.labels import sort_classes
from culmen.tables.schema import Label

Key: TypeAlias = str | None
"""A level of the column `by`; `None` if it is missing, or there is no such column."""


class Group(NamedTuple):
    """One group's rows, without the column that names it and the classes that it lacks."""

    key: Key
    rows: np.ndarray | None
    """Where they are in the batch; `None` if they are all of it."""
    batch: Batch


def check_groups(by: str | None, count: int) -> None:
    remedy = "Is it an identifier or a measurement?"
    limits.require(count, limits.GROUPS, f"groups in column {by!r}", remedy)


def features_of(batch: Batch, by: str) -> Batch:
    names = batch.schema.names
    if len(columns := by_columns(by, names)) == len(names):
        raise DataError(f"There is no column to learn from besides {by!r}.")
    return batch.select([j for j, name in enumerate(names) if name not in columns])


def split(batch: Batch, by: str | None) -> Iterator[Group]:
    """The groups that have rows, in order, and then the rows that have no group."""
    if by is None:
        yield Group(None, None, batch)
        return
    features, (codes, levels) = features_of(batch, by), group_codes(batch.values, batch.schema, by)
    check_groups(by, len(levels))
    # NumPy sorts 16-bit numbers in linear time.
    codes = np.where(codes < 0, len(levels), codes).astype(np.int16)
    for key, rows in zip([*levels, None], members(codes, len(levels) + 1), strict=True):
        if len(rows):
            yield Group(key, rows, compact(features.take(rows))[0])


def class_totals(batch: Batch) -> dict[Label, np.ndarray]:
    """For each class that has weight: the number of rows that have any, and their weight."""
    rows = weights = batch.class_weights()
    if len(batch.weights):
        rows = replace(batch, weights=(batch.weights > 0) * 1.0).class_weights()
    pairs = zip(batch.classes, np.column_stack([rows, weights]), strict=True)
    return {label: total for label, total in pairs if total[0]}


GroupTotals: TypeAlias = Mapping[Key, Mapping[Label, np.ndarray]]
"""The `class_totals` of each group."""


class Roster(NamedTuple):
    """The groups that have something to tell apart, in order, each with its recipe."""

    by: str | None
    recipe: Recipe
    recipes: dict[Key, Recipe]
    notes: list[str]
    """On the groups that have no model."""
    left_out: Sequence[str] = ()
    """On the rows that have no group."""

    def fitted(self, models: Mapping[Key, Model], columns: Sequence[str]) -> Fitted:
        """The record of a model for each of `recipes`; `columns` has `by` among them."""
        if self.by is None:
            return models[None]
        notes, recipe = [*self.notes, *self.left_out], self.recipe
        for key, model in models.items():
            notes += [f"{self.by} {key!r}: {note}" for note in model.notes]
        if recipe.prior_classes is not None:
            kept = sort_classes(label for model in models.values() for label in model.classes)
            recipe = narrowed(recipe, recipe.prior_classes, kept)
        names = tuple(map(str, models))
        return Grouped(self.by, names, tuple(models.values()), recipe, tuple(columns), tuple(notes))


def roster(by: str | None, recipe: Recipe, totals: GroupTotals) -> Roster:
    classes = sort_classes(label for found in totals.values() for label in found)
    require_classes(classes, np.ones(len(classes)))
    if by is None:
        return Roster(None, recipe, {None: recipe}, [])
    held = {key: sort_classes(totals[key]) for key in sorted(k for k in totals if k is not None)}
    lone = [key for key, present in held.items() if len(present) < 2]
    # The default model's file must not hold rows, and so few are all that their model could be.
    tiny = [
        key
        for key in held.keys() - lone
        if recipe.kind == "auto"
        and sum(map(np.max, totals[key].values())) < len(held[key]) + FEWEST_KEPT
    ]
    tiny = sorted(tiny) if len(lone) + len(tiny) < len(held) else []
    held = {key: present for key, present in held.items() if key not in tiny}
    if len(lone) == len(held):
        raise DataError(f"No group of {by!r} holds two classes, so there is nothing to tell apart.")
    classes = sort_classes(label for key in [*held, *tiny] for label in totals[key])
    if not isinstance(recipe.priors, str):
        priors = resolve_priors(recipe, classes, np.ones(len(classes)))
        recipe = set_priors(recipe, dict(zip(classes, priors, strict=True)))
    recipes: dict[Key, Recipe] = {
        key: narrowed(recipe, classes, present) for key, present in held.items() if len(present) > 1
    }
    notes, left_out = [], []
    if lone:
        notes.append(f"No model, and so no calls, for {by} {listing(lone)}: under two classes.")
    if tiny:
        notes.append(f"No model for {by} {listing(tiny)}: it would give away so few rows.")
    if lost := sum(int(total[0]) for total in totals.get(None, {}).values()):
        left_out.append(f"Left out, since {by!r} is missing: {lost:,} of the labelled rows.")
    return Roster(by, recipe, recipes, notes, left_out)
