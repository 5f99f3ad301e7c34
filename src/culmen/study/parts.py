"""Parts of a batch, which may lack some of its classes, and a model for each group."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from culmen import limits
from culmen.errors import CellError, DataError
from culmen.families.recipe import Recipe
from culmen.fitting.groups import Roster, roster
from culmen.fitting.plan import learn
from culmen.model.estimate import require_classes
from culmen.model.grouped import Grouped, members
from culmen.model.model import Model
from culmen.tables.batch import Batch
from culmen.tables.schema import find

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

    roster: Roster
    columns: tuple[str, ...]
    parts: list[Part]

    def grouped(self, models: Sequence[Model]) -> Grouped:
        """The record of a model for each part."""
        return self.roster.grouped(models, self.columns)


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
    require_classes(batch.classes, batch.class_weights())
    codes, features, levels = column_of(batch, place), batch.select(rest), schema.levels[by]
    found = {
        name: (rows, compact(features.take(rows))[0])
        for name, rows in zip(levels, members(codes, len(levels)), strict=True)
        if len(rows)
    }
    lost = int((np.isnan(codes) & (batch.row_weights > 0)).sum())
    chosen = roster(by, recipe, {name: own.classes for name, (_, own) in found.items()}, lost)
    parts = [Part(name, *found[name], own) for name, own in chosen.recipes.items()]
    return Split(chosen, schema.names, parts)


def learn_groups(batch: Batch, recipe: Recipe, by: str, n_jobs: int | None = None) -> Grouped:
    """Fit a model for each level of the categorical column `by`."""
    cut, models = split(batch, recipe, by), []
    for part in cut.parts:
        with part.located():
            models.append(learn(part.batch, part.recipe, n_jobs))
    return cut.grouped(models)
