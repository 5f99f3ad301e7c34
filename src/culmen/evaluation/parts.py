"""Parts of a batch, which may lack some of its classes, and a model for each group."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from culmen import limits
from culmen.blocks.base import Recipe
from culmen.errors import CellError, DataError, listing
from culmen.model.estimate import require_classes
from culmen.model.grouped import Grouped, members, narrowed
from culmen.model.model import Model
from culmen.model.recipe import resolve_priors, set_priors
from culmen.tables.batch import Batch
from culmen.tables.schema import find
from culmen.tuning.plan import learn

GROUPS = 10_000
"""The most models that `by` may ask for."""


def compact(batch: Batch) -> tuple[Batch, np.ndarray]:
    """The batch without the classes that have no weight, and where the others were."""
    present = np.flatnonzero(batch.class_weights() > 0)
    if len(present) == len(batch.classes):
        return batch, present
    table = np.full(len(batch.classes) + 1, -1, np.int32)
    table[present] = np.arange(len(present))
    classes = tuple(batch.classes[c] for c in present)
    return replace(batch, classes=classes, codes=table[batch.codes]), present


def column_of(batch: Batch, place: int) -> np.ndarray:
    """A copy of one column."""
    return batch.values.select(np.array([place])).dense()[:, 0]


class Part(NamedTuple):
    """One group's rows, without the column that names the group."""

    name: str
    rows: np.ndarray
    batch: Batch
    recipe: Recipe

    @contextmanager
    def located(self) -> Iterator[None]:
        """Restate the place of a bad cell as a row of the whole table."""
        try:
            yield
        except CellError as error:
            raise CellError(int(self.rows[error.row]), error.column, error.problem) from None


class Split(NamedTuple):
    """A batch cut by the levels of a column."""

    by: str
    columns: tuple[str, ...]
    recipe: Recipe
    parts: list[Part]
    notes: list[str]

    def grouped(self, models: Sequence[Model]) -> Grouped:
        """The record of a model for each part."""
        names = tuple(part.name for part in self.parts)
        notes = [
            f"{self.by} {name!r}: {note}"
            for name, model in zip(names, models, strict=True)
            for note in model.notes
        ]
        recipe, kept = self.recipe, {label for model in models for label in model.classes}
        if recipe.prior_classes is not None:
            recipe = narrowed(recipe, recipe.prior_classes, sorted(kept))
        return Grouped(self.by, names, tuple(models), recipe, self.columns, (*self.notes, *notes))


def split(batch: Batch, recipe: Recipe, by: str) -> Split:
    """Cut a batch by a categorical column. A group with nothing to tell apart is left out."""
    schema = batch.schema
    place = find(by, schema.names)
    by, rest = schema.names[place], [j for j in range(len(schema.names)) if j != place]
    if by not in schema.levels:
        raise DataError(f"Rows are grouped by {by!r}, so it must be a categorical column.")
    if not rest:
        raise DataError(f"There is no column to learn from besides {by!r}.")
    limits.require(len(schema.levels[by]), GROUPS, f"groups in {by!r}", "Is it an identifier?")
    counts = batch.class_weights()
    require_classes(batch.classes, counts)
    if not isinstance(recipe.priors, str):
        priors = resolve_priors(recipe, batch.classes, counts)
        recipe = set_priors(recipe, dict(zip(batch.classes, priors, strict=True)))
    codes, features = column_of(batch, place), batch.select(rest)
    parts, lone = [], []
    for name, rows in zip(schema.levels[by], members(codes, len(schema.levels[by])), strict=True):
        own = compact(features.take(rows))[0]
        if len(own.classes) > 1:
            parts.append(Part(name, rows, own, narrowed(recipe, batch.classes, own.classes)))
        elif len(rows):
            lone.append(name)
    if not parts:
        raise DataError(f"No group of {by!r} holds two classes, so there is nothing to tell apart.")
    notes = []
    if lone:
        notes.append(f"No model, and so no calls, for {by} {listing(lone)}: under two classes.")
    if lost := int((np.isnan(codes) & (batch.row_weights > 0)).sum()):
        notes.append(f"Left out, since {by!r} is missing: {lost:,} of the labelled rows.")
    return Split(by, schema.names, recipe, parts, notes)


def learn_groups(batch: Batch, recipe: Recipe, by: str, n_jobs: int | None = None) -> Grouped:
    """Fit a model for each level of the categorical column `by`."""
    cut, models = split(batch, recipe, by), []
    for part in cut.parts:
        with part.located():
            models.append(learn(part.batch, part.recipe, n_jobs))
    return cut.grouped(models)
