"""Which groups get a model, and with what priors, from no more than the classes that each holds."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from culmen.errors import DataError, listing
from culmen.families.recipe import Recipe
from culmen.model.estimate import require_classes
from culmen.model.grouped import Grouped, narrowed
from culmen.model.model import Model
from culmen.model.recipe import resolve_priors, set_priors
from culmen.tables.labels import sort_classes
from culmen.tables.schema import Label


class Roster(NamedTuple):
    """The groups that have something to tell apart, in order, each with its recipe."""

    by: str
    recipe: Recipe
    recipes: dict[str, Recipe]
    notes: list[str]

    def grouped(self, models: Sequence[Model], columns: Sequence[str]) -> Grouped:
        """The record of a model for each of `recipes`; `columns` has `by` among them."""
        notes, recipe = list(self.notes), self.recipe
        for name, model in zip(self.recipes, models, strict=True):
            notes += [f"{self.by} {name!r}: {note}" for note in model.notes]
        if recipe.prior_classes is not None:
            kept = sort_classes(label for model in models for label in model.classes)
            recipe = narrowed(recipe, recipe.prior_classes, kept)
        names = tuple(self.recipes)
        return Grouped(self.by, names, tuple(models), recipe, tuple(columns), tuple(notes))


def roster(by: str, recipe: Recipe, held: Mapping[str, Sequence[Label]], lost: int) -> Roster:
    """`held` has each group's sorted classes; `lost` counts labelled rows that have no group."""
    classes = sort_classes(label for own in held.values() for label in own)
    if held or not lost:
        require_classes(classes, np.ones(len(classes)))
    lone = [name for name, own in held.items() if len(own) < 2]
    if len(lone) == len(held):
        raise DataError(f"No group of {by!r} holds two classes, so there is nothing to tell apart.")
    if not isinstance(recipe.priors, str):
        priors = resolve_priors(recipe, classes, np.ones(len(classes)))
        recipe = set_priors(recipe, dict(zip(classes, priors, strict=True)))
    recipes = {name: narrowed(recipe, classes, own) for name, own in held.items() if len(own) > 1}
    notes = []
    if lone:
        notes.append(f"No model, and so no calls, for {by} {listing(lone)}: under two classes.")
    if lost:
        notes.append(f"Left out, since {by!r} is missing: {lost:,} of the labelled rows.")
    return Roster(by, recipe, recipes, notes)
